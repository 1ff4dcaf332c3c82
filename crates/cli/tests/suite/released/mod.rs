//! What a user of a release has must open whole, and must not be paid for again.
//!
//! The archive was made by that release, against the simulator. It is never edited.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::Command;

use memsweep_testkit::{Simulator, eventually, needs};
use serde_json::Value;

use crate::project::{Project, finish};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/released/d1ce084.tar.xz");
/// A provider's address is in its calls' keys.
const PORT: u16 = 47811;

fn unpacked() -> Project {
    let project = Project::new();
    let tar = Command::new("tar").args(["xf", ARCHIVE]).current_dir(project.path("")).status();
    assert!(tar.unwrap().success());
    project
}

/// A later release may add fields, and may change none.
#[track_caller]
fn assert_holds(now: &Value, released: &Value, path: &str) {
    match (now, released) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields {
                assert_holds(&now[name], value, &format!("{path}/{name}"));
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            assert_eq!(ours.len(), theirs.len(), "{path}");
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                assert_holds(ours, theirs, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(now, released, "{path}"),
    }
}

/// It may also add rows of scores, notes and papers' figures.
#[track_caller]
fn assert_same_report(mut now: Value, released: &Value) {
    let subject = |row: &Value| {
        ["benchmark", "horizon", "system", "setting", "answer_model", "slice", "metric"]
            .map(|it| row[it].clone())
    };
    let had = |list: &str| released[list].as_array().unwrap();
    now["scores"]
        .as_array_mut()
        .unwrap()
        .retain(|row| had("scores").iter().any(|it| subject(it) == subject(row)));
    // The release called every shared rank a tie.
    let notes = now["notes"].to_string().replace("one that the evidence leaves open", "a tie");
    now["notes"] = notes.parse().unwrap();
    for list in ["notes", "published"] {
        now[list].as_array_mut().unwrap().retain(|item| had(list).contains(item));
    }
    assert_holds(&now, released, "");
}

#[track_caller]
fn assert_same_export(project: &Project, sweep: &str) {
    let rows = |lines: &str| lines.lines().map(|it| it.parse::<Value>().unwrap()).collect();
    let export = project.run(&format!("export {sweep} --store store")).exits(0).stdout;
    assert_holds(&rows(&export), &rows(&project.read(&format!("expected/{sweep}.jsonl"))), sweep);
}

fn expected_report(project: &Project, sweep: &str) -> Value {
    project.read(&format!("expected/{sweep}.json")).parse().unwrap()
}

#[needs("xz")]
#[test]
fn its_store_opens_with_the_same_figures() {
    let project = unpacked();
    for sweep in ["done", "paused"] {
        let report = project.report(&format!("{sweep} --store store"));
        assert_same_report(report, &expected_report(&project, sweep));
        assert_same_export(&project, sweep);
    }
}

#[needs("xz")]
#[test]
fn its_sweeps_are_in_the_books_with_no_owner_before_and_after_the_upgrade() {
    let project = unpacked();
    let books = || {
        let spend =
            project.run("spend --by sweep,owner --format json --store store").exits(0).json();
        let status = project.run("status --json --store store").exits(0).json();
        for (at, sweep) in ["done", "paused"].into_iter().enumerate() {
            let (row, cost) = (&spend[at], &expected_report(&project, sweep)["cost"]);
            let shown = &status["sweeps"][at]["progress"]["spending"];
            assert!(row["sweep"] == sweep && row["owner"].is_null(), "{row}");
            assert!(
                ["usd", "calls"].iter().all(|it| row[it] == cost[it] && shown[it] == cost[it]),
                "{row} {shown}"
            );
        }
    };
    let file = || std::fs::read(project.path("store/ledger.sqlite")).unwrap();
    let released = file();
    books();
    project.run("backup one --sweep done --store store").exits(0);
    assert_eq!(project.export("done --store one"), project.export("done --store store"));
    assert!(file() == released, "reading changes nothing");

    project.run("run --store store").exits(0);
    books();
    project.run("run --store new").exits(0);
    assert_eq!(schema(&project, "store"), schema(&project, "new"));
    project.run("delete paused --yes --store store").exits(0);
    assert_same_export(&project, "done");
}

/// Every table's columns, and the names of all indexes and triggers.
fn schema(project: &Project, store: &str) -> Vec<String> {
    let ledger =
        rusqlite::Connection::open(project.path(&format!("{store}/ledger.sqlite"))).unwrap();
    let sql =
        "SELECT concat_ws(' ', it.name, field.name, field.type, field.[notnull], field.dflt_value)
               FROM sqlite_schema AS it LEFT JOIN pragma_table_info(it.name) AS field ORDER BY 1";
    ledger
        .prepare(sql)
        .unwrap()
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[needs("xz")]
#[test]
fn its_bundle_verifies_and_seeds() {
    let project = unpacked();
    assert_eq!(project.run("verify done.bundle --json").exits(0).json()["fault_count"], 0);
    project.run("seed done.bundle").exits(0);
    assert_eq!(project.report("done")["scores"], project.report("done --store store")["scores"]);
}

#[needs("xz")]
#[test]
fn its_flags_are_still_there() {
    let project = unpacked();
    let commands: BTreeMap<String, Vec<String>> =
        serde_json::from_str(&project.read("expected/flags.json")).unwrap();
    for (command, flags) in commands {
        let help = project.run(&format!("{command} --help")).exits(0).stdout;
        for flag in flags {
            assert!(help.contains(&flag), "`{command}` has lost {flag}");
        }
    }
}

#[needs("python3", "xz")]
#[test]
fn its_finished_sweep_makes_no_call_and_its_paused_one_resumes() {
    let project = unpacked();
    // The system gives this port to outgoing connections too.
    eventually("the simulator's port", || TcpListener::bind(("127.0.0.1", PORT)).ok());
    let simulator = Simulator::start(&format!("--port {PORT}"));
    let run = |args: &str| {
        let mut command = project.command(&format!("run {args} --format json"));
        finish(command.env("PATH", std::env::var_os("PATH").unwrap())).exits(0).json()
    };

    assert_same_report(run("done.toml --store store"), &expected_report(&project, "done"));
    // Another window makes every answer and verdict a new job, which finds its reply by its key.
    project.edit("done.toml", "concurrency = 8", "concurrency = 8\ncontext_window = 100_000");
    assert_eq!(run("done.toml --store store")["revision"], 2);
    assert_same_export(&project, "done");
    assert_eq!(simulator.count("calls"), 0);

    let resumed = run("paused.toml --store store");
    let paid_before = expected_report(&project, "paused")["cost"]["calls"].as_u64().unwrap();
    assert_eq!(resumed["cost"]["calls"], paid_before + simulator.count("calls"));
    let at_once = run("paused.toml --store empty");
    // A new sweep has today's prompts, whose lengths differ.
    let figures = |it: &Value| [it["scores"].clone(), it["cost"]["calls"].clone()];
    assert_eq!(figures(&resumed), figures(&at_once));
}
