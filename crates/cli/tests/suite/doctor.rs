//! `doctor`: every fault is found in one go, and comes with its remedy.

use memsweep_testkit::{Redis, Reply, Server, needs};

use crate::project::{BM25, NOWHERE, Project, SAMPLE};
use crate::stand_in;

#[needs("redis-server")]
#[test]
fn a_sound_set_up_passes_with_one_call_for_each_model() {
    let redis = Redis::start(&[]);
    let (server, collector) = (stand_in::start(), Server::start(|_| Reply::new(200, "")));
    let rag = "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder' }";
    let project = Project::with_sweep(
        &server.url,
        &format!("{SAMPLE}\njudges = ['p/judge', 'p/reader']\n{rag}"),
    );
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str())];
    let ran = project.run_with(&env, &format!("doctor s.toml --redis {}", redis.url())).exits(0);
    assert_eq!(
        ran.stdout.lines().filter(|line| line.starts_with("ok ")).count(),
        9,
        "{}",
        ran.stdout
    );
    assert_eq!((server.requests().len(), collector.requests().len()), (3, 2));
    assert!(!project.path(".memsweep").exists());
}

#[needs("redis-server")]
#[test]
fn each_fault_says_how_to_mend_it() {
    let redis = Redis::start(&["--requirepass", "secret"]);
    let server = Server::start(|request| match request.json["model"].as_str() {
        Some("reader") => Reply::new(401, r#"{"error": "bad key a-long-secret"}"#),
        Some("gone") => Reply::new(404, r#"{"error": "no such model"}"#),
        Some("broke") => Reply::new(429, r#"{"error": "insufficient_quota"}"#),
        _ => Reply::new(400, r#"{"error": "unsupported_parameter: max_tokens"}"#),
    });
    let judges = "judges = ['p/gone', 'p/broke', 'p/fussy', 'anthropic/m']";
    let project = Project::with_sweep(
        &server.url,
        &format!("api_key_env = 'KEY'\n{SAMPLE}\n{judges}\n{BM25}"),
    );
    project.write("sample/simple_test_set/benchmark_choir.json", "{");
    let env = [
        ("KEY", "a-long-secret"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", NOWHERE),
        ("MEMSWEEP_REDIS", &redis.url()),
    ];
    let ran = project.run_with(&env, "doctor s.toml").exits(1);
    let lines = ran.stdout.replace(&server.url, "[server]");
    insta::with_settings!({filters => [("(reach the collector): .*", "$1: [cause]")]}, {
        insta::assert_snapshot!(lines);
    });
}
