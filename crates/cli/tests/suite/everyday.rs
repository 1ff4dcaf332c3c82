//! What a new user types, and what they see.

use std::collections::BTreeSet;

use memsweep_testkit::{Reply, Server, needs, shared};
use serde_json::json;

use crate::project::{BM25, Project, SAMPLE, column, finish, overall, untimed};
use crate::stand_in;

#[test]
fn a_bare_run_takes_the_sample_through_all_four_stages() {
    let project = Project::new();
    let ran = project.run("run").exits(0);
    insta::assert_snapshot!(
        "sample",
        format!("{}\n--- stderr\n{}", untimed(&ran.stdout), ran.stderr)
    );
    assert_eq!(project.run("report sample").exits(0).stdout, ran.stdout);
    insta::assert_snapshot!(
        "markdown",
        untimed(&project.run("report sample --format md").exits(0).stdout)
    );
    assert!(project.run("run").exits(0).stderr.starts_with("sample@1: 183 jobs, 183 of them done"));
}

#[test]
fn show_gives_one_question_from_retrieval_to_verdict() {
    let server = stand_in::start();
    let project = Project::with_sweep(
        &server.url,
        &format!("{SAMPLE}\njudges = 'p/judge'\n{BM25}\ntop_k = 2"),
    );
    project.run("run s.toml").exits(0);
    let shown = project.run("show s PROBE-1").exits(0).stdout;
    insta::assert_snapshot!(shown);

    let sent = stand_in::asked(&server, "reader").iter().map(stand_in::prompt).collect::<Vec<_>>();
    let sent = sent.iter().find(|prompt| prompt.contains("Who keeps the books")).unwrap();
    assert!(sent.lines().all(|line| shown.contains(line)));
}

#[test]
fn a_score_has_its_numerator_and_show_has_the_evidence_that_search_missed() {
    let project = Project::new();
    let said = |text| json!({"messages": [{"role": "user", "content": text}]}).to_string();
    project.write("d/sessions.jsonl", ["I live in Tromso.", "Kettle marker."].map(said).join("\n"));
    let asked = [("Tromso", 1), ("Tromso", 1), ("Kettle", 2)].map(|(answer, evidence)| {
        json!({"question": "Where do I live?", "answer": answer, "evidence": [evidence]})
            .to_string()
    });
    project.write("d/questions.jsonl", asked.join("\n"));
    let run = "run --benchmark custom --path d --system bm25 --model builtin/extractive --name s";
    assert!(project.run(run).exits(0).stdout.contains("(2/3)"));
    let report = project.report("s");
    let score = overall(&report, "accuracy")[0];
    assert_eq!([&score["numerator"], &score["denominator"]], [2.0, 3.0]);

    let shown = |id| project.run(&format!("show s {id}")).exits(0).stdout;
    assert!(shown(3).ends_with("Missed evidence: session 2\n  User: Kettle marker.\n"));
    assert!(!shown(1).contains("Missed evidence"));
}

#[needs("shared")]
#[test]
fn flags_alone_make_a_sweep_and_the_key_comes_from_dotenv() {
    let shared = shared();
    let (project, server) = (Project::new(), Server::start(|_| stand_in::chat("Yes")));
    let file = "\u{feff}# keys\r\nexport OPENAI_API_KEY=\"from-the-file\"\r\nOPENAI_BASE_URL=";
    project.write(".env", format!("{file}{}\r\n", server.url));
    let run = |more: &str| {
        let args = "run --benchmark Memora --system BM25 --model OpenAI/gpt-4o-mini --limit 5";
        let mut command = project.command(&format!("{args} {more}"));
        command.env_remove("OPENAI_BASE_URL").env("MEMSWEEP_PATH", shared.join("datasets/memora"));
        finish(&mut command).exits(0).stdout
    };

    assert!(run("").contains("Limited run"));
    assert!(server.requests().iter().all(|r| r.headers["authorization"] == "Bearer from-the-file"));
    let distinct = |pointer| {
        project
            .export("memora")
            .iter()
            .map(|row| row.pointer(pointer).unwrap().to_string())
            .collect::<BTreeSet<_>>()
            .len()
    };
    assert_eq!((distinct(""), distinct("/history")), (5, 5));

    assert!(run("--smoke").contains("Smoke run"));
    assert_eq!((distinct("/history"), distinct("/slices/0")), (1, 3));
    let sessions =
        |sweep| project.report(sweep)["provenance"]["benchmarks"][0]["sessions"].as_u64();
    assert!(sessions("memora@2") < sessions("memora@1"));
    assert_eq!(column(&project.export("memora"), "question_id").as_array().unwrap().len(), 5);
    assert_eq!(project.report("memora")["sampling"], json!({"limit": 5, "seed": 0, "smoke": true}));
}

#[needs("shared")]
#[test]
fn the_file_that_init_writes_runs_with_every_line_of_it_switched_on() {
    let shared = shared();
    let (project, server) = (Project::new(), Server::start(|_| stand_in::chat("Yes")));
    project.run("init").exits(0);
    let file = project.read("sweep.toml");
    let is_setting = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let lines = file.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    project.write(
        "all.toml",
        lines.collect::<Vec<_>>().join("\n").replace("budget_usd", "# budget_usd"),
    );
    for args in ["sweep.toml", "all.toml --system bm25"] {
        let mut run = project.command(&format!("run {args} --limit 1"));
        run.env("OPENAI_BASE_URL", &server.url).env("OPENAI_API_KEY", "key");
        finish(run.env("MEMSWEEP_PATH", shared.join("datasets/memora"))).exits(0);
    }
    assert!(project.run("init").exits(2).stderr.contains("exists already"));
}

#[needs("shared")]
#[test]
fn a_sweep_with_no_path_downloads_its_data_once() {
    let shared = shared();
    let mut tar = std::process::Command::new("tar");
    let archive =
        tar.args(["cz", "atlas"]).current_dir(shared.join("datasets")).output().unwrap().stdout;
    let (project, mirror) =
        (Project::new(), Server::start(move |_| Reply::new(200, archive.clone())));
    let run =
        |args| finish(project.command(args).env("MEMSWEEP_DATA_MIRROR", &mirror.url)).exits(0);

    run("run --benchmark atlas --system bm25 --limit 3");
    let folder = run("data fetch atlas").stdout;
    assert!(std::path::Path::new(folder.trim()).join("simple_test_set").is_dir());
    assert_eq!(mirror.requests().len(), 1);

    // Whether it is checked or found wanting, an edited copy is kept.
    let (folder, world) = (folder.trim(), "simple_test_set/benchmark_mine.json");
    project.write(&format!("{folder}/{world}"), "first");
    assert!(run("data fetch atlas").stderr.contains(&format!("{folder}.edited-1")));
    project.write(&format!("{folder}/{world}"), "second");
    std::fs::remove_dir_all(format!("{folder}/complex_test_set")).unwrap();
    run("run --benchmark atlas --system bm25 --limit 3");
    let kept = [1, 2].map(|n| project.read(&format!("{folder}.edited-{n}/{world}")));
    assert_eq!(kept, ["first", "second"]);
}

#[test]
fn a_sweep_saved_on_windows_is_the_same_sweep() {
    let project = Project::new();
    let sweep = format!(
        "[answer]\nmodels = ['builtin/extractive']\n{SAMPLE}\nhorizons = ['simple']\n{BM25}\n"
    );
    project.write("s.toml", &sweep);
    project.run("run s.toml").exits(0);

    let odd = sweep
        .replace('\n', "\r\n")
        .replace("bm25", "BM25")
        .replace("'atlas'", "'Atlas'")
        .replace("simple", "SIMPLE");
    let utf16: Vec<u8> =
        format!("\u{feff}{odd}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("s.toml", utf16);
    project.write("sample/simple_test_set/.DS_Store", [0, 1, 2]);
    let world = "sample/simple_test_set/benchmark_bakery.json";
    project.write(world, format!("\u{feff}{}", project.read(world).replace('\n', "\r\n")));
    project.run("run s.toml").exits(0);
    assert_eq!(project.report("s")["revision"], 1);
}

#[test]
fn text_stays_text_in_every_format() {
    let server = Server::start(|_| stand_in::chat("\u{1b}[2J {{ 7 * 7 }}"));
    let rest = format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}\nlabel = '=1+1, \"a|<b>\"'");
    let project = Project::with_sweep(&server.url, &rest);
    project.run("run s.toml").exits(0);
    let printed = |args| project.run(args).exits(0).stdout;
    assert!(printed("report s --format csv").contains(r#","'=1+1, ""a|<b>""",search,"#));
    assert!(printed("report s --format md").contains(r#"| =1+1, "a\|&lt;b\>" |"#));
    assert!(printed("show s probe-1").contains(r"\u{1b}[2J {{ 7 * 7 }}"));
    assert_eq!(overall(&project.report("s"), "accuracy")[0]["system"], r#"=1+1, "a|<b>""#);
    assert_eq!(project.export("s")[0]["answer"], "\u{1b}[2J {{ 7 * 7 }}");
}

#[test]
fn the_bare_sample_never_calls_out_whatever_the_environment_says() {
    let (project, server) = (Project::new(), stand_in::start());
    project.write(".env", "MEMSWEEP_MODEL=openai/reader\nOPENAI_API_KEY=key");
    finish(project.command("run").env("OPENAI_BASE_URL", &server.url)).exits(0);
    assert!(server.requests().is_empty());
}

#[test]
fn a_dotenv_that_serves_other_programs_too_still_gives_its_key() {
    let server = stand_in::start();
    let project =
        Project::with_sweep(&server.url, &format!("api_key_env = 'KEY'\n{SAMPLE}\n{BM25}"));
    project.write(".env", "APP=not ours\rKEY=sk-a$bc\r");
    let stderr = project.run("run s.toml --stages answer --limit 1").exits(0).stderr;
    assert!(
        stderr.starts_with("warning: .env: line 1 is not") && !stderr.contains("ours"),
        "{stderr}"
    );
    assert_eq!(server.requests()[0].headers["authorization"], "Bearer sk-a$bc");
}
