//! The makers' real packages, in the environments that memsweep makes, against a stand-in model
//! that gives each the shape of reply that it needs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use memsweep_testkit::{Process, eventually, needs};
use serde_json::Value;

use super::{on_the_bakery, python, repository};
use crate::project::{Project, finish, memora_weekly, number, overall, pooled_by};

/// Installs a library. Gives the folder of all environments, and its own.
fn prepare(name: &str) -> (OsString, PathBuf) {
    // Installing needs the user's own variables, and is kept from one run of the tests to the next.
    let environments = Path::new(env!("CARGO_TARGET_TMPDIR")).join("environments");
    let environments = std::env::var_os("MEMSWEEP_ENVIRONMENTS").unwrap_or(environments.into());
    let mut prepare = Command::new(env!("CARGO_BIN_EXE_memsweep"));
    prepare.args(["systems", "prepare", name]).env("MEMSWEEP_ENVIRONMENTS", &environments);
    (environments, finish(&mut prepare).exits(0).stdout.trim().into())
}

/// Runs a sweep of one system, and sets its report against the stand-in's books.
fn measure(system: &str, benchmark: &str, flags: &str) -> Value {
    let (project, mut model) = (Project::new(), Command::new(python()));
    let _model = Process::start(
        model.arg(repository().join("python/tests/stand_in.py")),
        &project.path("url"),
    )
    .unwrap();
    let url = eventually("the stand-in", || {
        project.read("url").split_once('\n').map(|it| it.0.to_owned())
    });
    project.sweep("", &url, &format!("{benchmark}\n[[systems]]\n{system}"));

    let (environments, _) = prepare(system.split('\'').nth(1).unwrap());
    let mut run = project.command(&format!("run s.toml --format json {flags}"));
    run.env("MEMSWEEP_ENVIRONMENTS", environments)
        .envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
    let report = finish(&mut run).exits(0).json();

    let books = crate::browser::client().get(url.replace("/v1", "/books")).send().unwrap();
    let books: Value = serde_json::from_str(&books.text().unwrap()).unwrap();
    let served = number(&books["chat"]) + number(&books["embeddings"]);
    assert!((number(&report["cost"]["calls"]) - served).abs() < 0.5, "{books}\n{}", report["cost"]);
    for tokens in ["input_tokens", "output_tokens"] {
        assert_eq!(report["cost"][tokens], books[tokens]);
    }
    // Only injection calls this model.
    let rows = pooled_by(&report, &["system", "stage", "model"]);
    let written = rows.iter().find(|row| row["stage"] == "inject" && row["model"] == "p/writer");
    let booked = books["models"]["writer"]["chat"].as_u64().unwrap_or(0);
    assert_eq!(written.map_or(Some(0), |row| row["calls"].as_u64()), Some(booked));
    assert!(!report["notes"].to_string().contains("Warning"), "{}", report["notes"]);
    report
}

fn table(name: &str, options: &str) -> String {
    format!("name = '{name}'\noptions = {{ {options} }}\nprocesses = 1")
}

const BOTH: &str = "model = 'p/writer', embedding_model = 'p/embedder'";

fn on_a_memora_history(system: &str) {
    let memora = memora_weekly("personas = 'software_engineer'\njudges = 'p/judge'");
    let report = measure(system, &memora, "--setting search,readback");
    assert_eq!(overall(&report, "fama")[0]["n"], 15);
    let recall = overall(&report, "evidence_recall");
    assert!(number(&recall[0]["value"]) > 0.0 && number(&recall[1]["value"]) > 50.0, "{recall:?}");
}

#[needs("python3", "shared", "uv")]
#[test]
fn mem0_runs_a_memora_history() {
    on_a_memora_history(&table("mem0-oss", BOTH));
}

#[needs("python3", "shared", "uv")]
#[test]
fn langmem_runs_a_memora_history() {
    on_a_memora_history(&table("langmem", BOTH));
}

#[needs("python3", "shared", "uv")]
#[test]
fn langmems_plain_store_runs_a_memora_history() {
    on_a_memora_history(&table("langmem", &format!("mode = 'store', {BOTH}")));
}

#[needs("uv")]
#[test]
fn a_library_on_the_users_own_python_runs_again_when_a_package_changes() {
    let (project, server) = (Project::new(), crate::stand_in::start());
    let python = prepare("langmem").1.join("bin/python");
    let own = format!("python = '{}'\nenv = {{ PYTHONPATH = 'site-packages' }}", python.display());
    let table = table("langmem", &format!("mode = 'store', {BOTH}"));
    on_the_bakery(&project, &server.url, &format!("[[systems]]\n{table}\n{own}"));
    project.run("run s.toml").exits(0);
    assert_eq!(project.run("plan s.toml --json").exits(0).json()["calls"], 0);
    // Another copy of a package that only the library's own packages import.
    project.write("site-packages/pydantic/__init__.py", "");
    let planned = project.run("plan s.toml").exits(0).stdout;
    assert!(planned.contains("since the package `pydantic` has changed"), "{planned}");
}

fn excerpt() -> String {
    let data = memsweep_testkit::shared().join("datasets/subtlememory-excerpt");
    format!(
        "[[benchmarks]]\nname = 'subtlememory'\npath = '{}'\njudges = 'p/judge'",
        data.display()
    )
}

/// Runs a library's file of `python/tests` in its environment, and gives that.
fn passes_its_own_tests(name: &str) -> PathBuf {
    let (environment, python) = (prepare(name).1, repository().join("python"));
    let mut tests = Command::new(environment.join("bin/python"));
    tests.arg("-B").arg(python.join(format!("tests/test_{name}.py"))).env("PYTHONPATH", &python);
    finish(tests.env("HF_HUB_CACHE", environment.join("models")).env("HF_HUB_OFFLINE", "1"))
        .exits(0);
    environment
}

#[needs("python3", "shared", "uv")]
#[test]
fn dense_and_hybrid_find_the_excerpts_evidence_with_no_key() {
    passes_its_own_tests("dense");
    for name in ["dense", "hybrid"] {
        let report = measure(&table(name, ""), &excerpt(), "--setting search,readback");
        let recall = overall(&report, "evidence_recall");
        assert!(
            number(&recall[0]["value"]) > 50.0 && number(&recall[1]["value"]) > 99.0,
            "{recall:?}"
        );
    }
}

#[needs("python3", "shared", "uv")]
#[test]
fn an_mcp_servers_model_calls_are_metered() {
    let python = passes_its_own_tests("mcp").join("bin/python");
    let server = repository().join("python/tests/mcp_server.py");
    let mapping = "embedding_model = 'p/embedder', \
        add = { tool = 'remember', arguments = { title = 'Session {id}', text = '{text}' } }, \
        search = { tool = 'recall', arguments = { query = '{query}', limit = '{top_k}' }, \
        hits = 'notes', text = 'text', session = 'title' }";
    let variables = "NOTES_DIR = '{state}', NOTES_BASE_URL = '{base_url}', \
        NOTES_API_KEY = '{api_key}', NOTES_MODEL = '{embedding_model}'";
    let system = format!(
        "{}\ncan = ['search', 'dates', 'provenance']\nenv = {{ MCP_COMMAND = '{} {}', {variables} }}",
        table("mcp", mapping),
        python.display(),
        server.display(),
    );
    let report = measure(&system, &excerpt(), "--stages search");
    // Nine sessions and five questions.
    assert_eq!(report["cost"]["calls"], 14);
    assert!(number(&overall(&report, "evidence_recall")[0]["value"]) > 99.0);
}

fn reads_back_the_excerpt(system: &str) {
    let report = measure(system, &excerpt(), "--setting search,readback");
    let recall = overall(&report, "evidence_recall");
    assert!(number(&recall[0]["value"]) > 0.0 && number(&recall[1]["value"]) > 50.0, "{recall:?}");
}

#[needs("python3", "shared", "uv")]
#[test]
fn graphiti_runs_the_excerpt() {
    reads_back_the_excerpt(&table("graphiti", &format!("unit = 'session', {BOTH}")));
}

#[test]
#[ignore = "it installs 1.5 GB"]
fn cognee_runs_the_excerpt() {
    reads_back_the_excerpt(&table("cognee", BOTH));
}

fn as_an_agent(name: &str, options: &str) {
    let report = measure(&table(name, options), &excerpt(), "");
    let score = overall(&report, "accuracy")[0];
    assert_eq!((&score["n"], &score["agent"]), (&5.into(), &true.into()));
}

#[test]
#[ignore = "it installs 600 MB"]
fn mirix_runs_the_excerpt() {
    as_an_agent("mirix", BOTH);
}

#[test]
#[ignore = "it installs its packages"]
fn metaclaw_runs_the_excerpt() {
    as_an_agent("metaclaw", "");
}

#[test]
#[ignore = "it needs Node 22, and installs 500 MB"]
fn openclaw_runs_the_excerpt() {
    as_an_agent("openclaw", "embedding_model = 'p/embedder'");
}

#[test]
#[ignore = "it needs Node 22, and installs 900 MB"]
fn openclaw_with_mem0_runs_the_excerpt() {
    as_an_agent("openclaw-mem0", BOTH);
}
