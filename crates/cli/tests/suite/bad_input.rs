//! Bad input stops before any call, with exit 2 and a message that gives place and cause.

use std::fmt::Write;

use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in;

/// Each is the good sweep with one text replaced by another.
const EDITS: &[(&str, &str)] = &[
    ("[answer]", "budjet_usd = 5\n[answer]"),
    ("[answer]", "budget_usd = 5\n[answer]"),
    ("[answer]", "budget_usd = -1\n[answer]"),
    ("[answer]", "name = 'a@2'\n[answer]"),
    ("[answer]", "repeats = 0\n[answer]"),
    ("[answer]", "repeat_from = 'anser'\n[answer]"),
    ("[answer]", "[answer"),
    ("'p/reader'", "'gpt-6-luna'"),
    ("'p/reader'", "'opnai/gpt-6-luna'"),
    ("'p/reader'", "'openai/gpt-6-luna'"),
    ("'p/reader'", "'builtin/rules'"),
    ("'p/reader'", "'p/reader', 'P/reader'"),
    ("base_url", "api_key_env = 'MY_KEY'\nbase_url"),
    ("base_url", "api_key_env = 'sk-pasted-here'\nbase_url"),
    ("base_url", "rpm = 'fast'\nbase_url"),
    ("base_url", "timeout = 30\nbase_url"),
    ("base_url", "kind = 'openia'\nbase_url"),
    ("http://", "http://user:hunter2@"),
    ("http://", ""),
    ("[[benchmarks]]", "[prices.'p/reader']\ninput = 1\n[[benchmarks]]"),
    ("'atlas'", "'atlass'"),
    ("'atlas'", "'memora'"),
    ("'atlas'", "'memora'\njudges = ['builtin/rules']"),
    ("'sample'", "'smaple'"),
    ("'sample'", "'sample'\npersonas = ['benchmark_bakry']"),
    ("'sample'", "'sample'\nhorizons = ['complex']"),
    ("'sample'", "'sample'\nhorizons = []"),
    ("'sample'", "'sample'\nprompts = ['standrd']"),
    ("'sample'", "'sample'\nprompts = ['typo.jinja']"),
    ("'sample'", "'cut-off'"),
    ("'bm25'", "'bm52'"),
    ("'bm25'", "'bm25'\ncommand = 'anything'"),
    ("'bm25'", "'bm25'\ntopk = 5"),
    ("'bm25'", "'bm25'\ntop_k = [5, 0]"),
    ("'bm25'", "'bm25'\noptions = { units = 'turn' }"),
    ("'bm25'", "'bm25'\noptions = { unit = 'word' }"),
    ("'bm25'", "'bm25'\n[[systems]]\nname = 'bm25'"),
    (BM25, ""),
];

const COMMANDS: &[&str] = &[
    "run nowhere.toml",
    "run huge.toml",
    "run s.toml --system orakle",
    "run s.toml --persona nobody",
    "run s.toml --fresh oracle",
    "run s.toml --store s.toml",
    "report s --store nowhere",
    "report sampel",
    "report sample@2",
    "show sample probe-01",
    "show sample probe-1 --system bm52",
    "data fetch memroa",
    "run s.toml --detach",
    "report s --store here --coordinator http://127.0.0.1:9",
    "cancel s",
    "coordinator",
    "coordinator --redis redis://127.0.0.1:9 --lease 30",
    "coordinator --redis http://:hunter2@127.0.0.1:9",
    "coordinator --config s.toml",
    "worker --coordinator 127.0.0.1:9 --key-origin KEY=sk-pasted-here",
];

#[test]
fn every_message_names_place_and_cause() {
    let server = stand_in::start();
    let project = Project::with_sweep(&server.url, &format!("{SAMPLE}\n{BM25}"));
    project.run("run").exits(0);
    project.write("huge.toml", "#".repeat(2 << 20));
    project.write("typo.jinja", "{{ context }}\n{{ questoin }}");
    let world = project.read("sample/simple_test_set/benchmark_bakery.json");
    project.write("cut-off/simple_test_set/benchmark_bakery.json", &world[..600]);

    let (good, mut messages) = (project.read("s.toml"), String::new());
    for (from, to) in EDITS {
        project.edit("s.toml", from, to);
        let ran = project.run("run s.toml").exits(2);
        assert_eq!(ran.stdout, "");
        writeln!(messages, "# {to:?}\n{}", ran.stderr.replace("\n\n", "\n")).unwrap();
        project.write("s.toml", &good);
    }
    for command in COMMANDS {
        writeln!(
            messages,
            "$ {command}\n{}",
            project.run(command).exits(2).stderr.replace("\n\n", "\n")
        )
        .unwrap();
    }
    insta::assert_snapshot!(messages);
    assert!(server.requests().is_empty());
}
