//! A sweep keeps the defaults that it has used, until `--upgrade`.

use std::process::Command;

use memsweep_testkit::{Server, needs};
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, Ran, SAMPLE};
use crate::stand_in::{self, asked, prompt};

const OLD_PROMPT: &str = "An older wording. {{ context }} {{ question }}";
const RAG: &str = "[[systems]]\nname = 'naive-rag'";

fn project(server: &Server, systems: &str) -> Project {
    let openai = format!("[providers.openai]\nbase_url = '{}'\napi_key_env = ''", server.url);
    Project::with_sweep(&server.url, &format!("{openai}\n{SAMPLE}\njudges = 'p/judge'\n{systems}"))
}

fn edit_stored_plan(project: &Project, change: impl FnOnce(&mut Value)) {
    let ledger = rusqlite::Connection::open(project.path(".memsweep/ledger.sqlite")).unwrap();
    let stored: String =
        ledger.query_row("SELECT plan FROM revisions", [], |it| it.get(0)).unwrap();
    let mut plan = stored.parse().unwrap();
    change(&mut plan);
    ledger.execute("UPDATE revisions SET plan = ?", [plan.to_string()]).unwrap();
}

/// Has begun `s` as a version with other defaults would have, and has made no answer yet.
fn begun_by_an_older_version(server: &Server) -> Project {
    let project = project(server, &format!("{BM25}\n{RAG}"));
    project.run("run s.toml --stages inject").exits(0);
    edit_stored_plan(&project, |plan| {
        for (subject, name, value) in [
            ("benchmark atlas", "answer prompt `standard`", json!(OLD_PROMPT)),
            ("benchmark atlas", "top_k", json!(1)),
            ("model reader", "refuses_temperature", json!(true)),
            ("system bm25", "option unit", json!("session")),
            ("system naive-rag", "option model", json!("openai/old-embedder")),
        ] {
            *plan["defaults"][subject].get_mut(name).unwrap() = value;
        }
    });
    project
}

fn keeps_its_defaults_until_upgraded(
    project: &Project,
    server: &Server,
    run: impl Fn(&str) -> Ran,
) {
    let calls_of = |args: &str| {
        let before = server.requests().len();
        run(args).exits(0);
        server.requests().split_off(before)
    };
    let plan = |flags: &str| run(&format!("plan s.toml --json {flags}")).exits(0).json();
    calls_of("run s.toml");
    assert!(!asked(server, "old-embedder").is_empty());
    assert!(calls_of("run s.toml").is_empty());
    // A system that is left out of one revision has its defaults in the next.
    assert!(calls_of("run s.toml --system bm25").is_empty());
    assert!(calls_of("run s.toml").is_empty());

    let outdated = json!([
        "benchmark atlas: answer prompt `standard`, top_k",
        "model reader: refuses_temperature",
        "system bm25: option unit",
        "system naive-rag: option model",
    ]);
    let kept = plan("");
    assert_eq!(
        [&kept["calls"], &kept["changes"], &kept["upgrades"]],
        [&json!(0), &json!([]), &outdated]
    );
    assert!(
        run("plan s.toml").exits(0).stdout.contains("--upgrade would change\n  benchmark atlas")
    );

    project.edit("s.toml", BM25, &format!("[[systems]]\nname = 'no-context'\n{BM25}"));
    assert_eq!(plan("")["changes"], json!(["system no-context is new"]));
    let added = calls_of("run s.toml");
    // `bm25` found nothing for two of the 24 questions, so those requests have replies already.
    assert_eq!(added.iter().filter(|it| it.json["model"] == "reader").count(), 22);
    for request in asked(server, "reader") {
        assert!(prompt(&request).starts_with("An older wording."));
        assert!(request.json.get("temperature").is_none());
    }
    run("bundle s --out s.gz").exits(0);

    let changes = json!([
        "benchmark atlas: answer prompt, default top_k",
        "model p/reader: temperature",
        "system bm25: search options",
        "system naive-rag: models",
    ]);
    let upgraded = plan("--upgrade");
    assert_eq!([&upgraded["changes"], &upgraded["upgrades"]], [&changes, &json!([])]);
    let again = calls_of("run s.toml --upgrade");
    assert!(!again.is_empty() && again.iter().all(|it| !prompt(it).contains("older wording")));
    assert!(calls_of("run s.toml").is_empty());
    assert_eq!(plan("")["upgrades"], json!([]));
}

#[test]
fn a_reports_notes_are_about_the_defaults_that_the_sweep_used() {
    let server = stand_in::start();
    let project = project(&server, BM25);
    project.run("run s.toml").exits(0);
    edit_stored_plan(&project, |plan| {
        plan["protocol"] = json!("paper");
        plan["systems"][0]["can"]["max_hits"] = json!(20);
        plan["benchmarks"][0]["answer_prompt"]["template"] = json!(OLD_PROMPT);
        let recorded = &mut plan["defaults"]["benchmark atlas"];
        *recorded.get_mut("answer prompt `standard`").unwrap() = json!(OLD_PROMPT);
        *recorded.get_mut("top_k").unwrap() = json!(30);
    });
    let notes = project.report("s")["notes"].to_string();
    assert!(notes.contains("at most 20 hits of a kind, which is fewer than `top_k`"), "{notes}");
    assert!(notes.contains("The prompts give the reference's rules"), "{notes}");
}

#[test]
fn in_a_store() {
    let server = stand_in::start();
    let project = begun_by_an_older_version(&server);
    keeps_its_defaults_until_upgraded(&project, &server, |args| project.run(args));
}

#[needs("redis-server")]
#[test]
fn through_a_coordinator() {
    let server = stand_in::start();
    let cluster = Cluster::with_workers(begun_by_an_older_version(&server), 1);
    keeps_its_defaults_until_upgraded(&cluster.project, &server, |args| cluster.run(args));
}

#[test]
fn what_the_user_writes_wins_over_a_kept_default() {
    let server = stand_in::start();
    let project = begun_by_an_older_version(&server);
    project.write("standard.jinja", "Mine. {{ context }} {{ question }}");
    project.edit("s.toml", "judges", "prompts = 'standard.jinja'\njudges");
    project.edit("s.toml", RAG, &format!("{RAG}\noptions.embedding_model = 'p/mine'"));
    project.edit("s.toml", "[answer]", "models.'p/reader'.refuses_temperature = false\n[answer]");
    project.run("run s.toml").exits(0);
    assert!(asked(&server, "old-embedder").is_empty() && !asked(&server, "mine").is_empty());
    let last = asked(&server, "reader").pop().unwrap();
    assert!(prompt(&last).starts_with("Mine.") && last.json["temperature"] == 0.0);
}

#[test]
fn what_the_user_removes_is_not_inherited_even_from_a_plan_that_records_no_defaults() {
    for is_recorded in [true, false] {
        let server = stand_in::start();
        let project = project(&server, BM25);
        let plain = project.read("s.toml");
        project.write("standard.jinja", OLD_PROMPT);
        project.edit("s.toml", "judges", "prompts = 'standard.jinja'\njudges");
        project.edit("s.toml", BM25, &format!("{BM25}\noptions.unit = 'session'"));
        project.edit("s.toml", "[answer]", "models.'p/reader'.context_window = 9000\n[answer]");
        project.run("run s.toml --stages search").exits(0);
        if !is_recorded {
            edit_stored_plan(&project, |plan| _ = plan.as_object_mut().unwrap().remove("defaults"));
        }
        project.write("s.toml", plain);
        let changes = &project.run("plan s.toml --json").exits(0).json()["changes"];
        let expected = [
            "benchmark atlas: answer prompt, judges",
            "model p/judge is new",
            "model p/reader: context_window",
            "system bm25: search options",
            "the sweep: stages",
        ];
        assert_eq!(*changes, json!(expected));
    }
}

/// A finished sweep of the first rules, whose first stored result of a stage is changed.
fn misread(server: &Server, stage: &str, pointer: &str, text: &str) -> Project {
    let project = project(server, BM25);
    project.run("run s.toml").exits(0);
    edit_stored_plan(&project, |plan| plan["rules"] = 1.into());
    let ledger = rusqlite::Connection::open(project.path(".memsweep/ledger.sqlite")).unwrap();
    let sql = "UPDATE results SET output = json_set(output, ?2, ?3) WHERE job =
               (SELECT job FROM results WHERE output -> ?1 IS NOT NULL LIMIT 1)";
    assert_eq!(ledger.execute(sql, [stage, pointer, text]).unwrap(), 1);
    project
}

#[test]
fn a_verdict_that_was_misread_is_read_again_with_no_call() {
    for (reply, code, unscored) in [("Verdict: NO", 0, 0), ("YES\nWait.\nVerdict: NO", 3, 1)] {
        let server = Server::start(|_| stand_in::chat("YES"));
        let project = misread(&server, "votes", "$.votes[0].Ok.grounds", reply);
        let calls = server.requests().len();
        let plan = project.run("plan s.toml --json").exits(0).json();
        assert_eq!(plan["calls"], 0);
        assert_eq!(plan["changes"], json!(["stored results that are now read otherwise: 1"]));

        let report = project.run("run s.toml --format json").exits(code).json();
        assert_eq!((server.requests().len(), &report["revision"]), (calls, &json!(1)));
        let rows = project.export("s");
        let count = |field, value: Value| rows.iter().filter(|row| row[field] == value).count();
        assert_eq!(count("score", json!(1.0)), 23);
        assert_eq!(count("reason", json!("unreadable_verdict")), unscored);
        project.run("run s.toml").exits(0);
    }
}

#[test]
fn a_stored_answer_loses_its_reasoning_and_is_judged_again() {
    let server = stand_in::start();
    let project = misread(&server, "answer", "$.answer.text", "<reasoning>Hm.</reasoning>Oslo");
    let calls = server.requests().len();
    for _ in 0..2 {
        project.run("run s.toml").exits(0);
        let [again] = &server.requests().split_off(calls)[..] else { panic!("one call") };
        assert!(again.json["model"] == "judge" && prompt(again).contains("<answer>\nOslo\n"));
    }
    assert_eq!(project.export("s").iter().filter(|row| row["answer"] == "Oslo").count(), 1);
}

#[needs("xz")]
#[test]
fn a_released_sweep_needs_no_call_but_those_of_a_system_that_is_added() {
    let project = Project::new();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/released/d1ce084.tar.xz");
    let tar = Command::new("tar").args(["xf", archive]).current_dir(project.path("")).status();
    assert!(tar.unwrap().success());
    let plan = || project.run("plan done.toml --store store --json").exits(0).json();
    assert_eq!(plan()["calls"], 0);

    project.write("done.toml", project.read("done.toml") + "[[systems]]\nname = 'no-context'");
    let plan = plan();
    assert_eq!(plan["changes"], json!(["system no-context is new"]));
    for line in plan["lines"].as_array().unwrap() {
        assert_eq!(line["jobs"] == line["cached_jobs"], line["system"] != "no-context", "{line}");
    }
}
