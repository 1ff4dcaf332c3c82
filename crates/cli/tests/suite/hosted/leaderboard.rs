//! The Agent Memory Leaderboard's contract, against a stand-in that holds its client to it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use memsweep_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::project::Project;

#[test]
fn a_server_with_its_own_paths_and_header_gets_each_word_once_within_the_limits() {
    let (writes, has_failed) = (Arc::new(Mutex::new(Vec::<Value>::new())), AtomicBool::new(false));
    let kept = Arc::clone(&writes);
    let server = Server::start(move |request| {
        let (body, mut kept) = (&request.json, kept.lock().unwrap());
        match &*request.path {
            _ if request.headers["x-api-key"] != "secret" => Reply::new(401, "{}"),
            "/v1/memory/add" => {
                if kept.iter().all(|it| it["request_id"] != body["request_id"]) {
                    kept.push(body.clone());
                }
                let is_lost = kept.len() == 2 && !has_failed.swap(true, Relaxed);
                Reply::new(if is_lost { 502 } else { 200 }, json!({"success": true}).to_string())
            }
            "/find" => {
                let own = kept.iter().filter(|it| it["user_id"] == body["user_id"]);
                let rows = own.flat_map(|it| it["messages"].as_array().unwrap());
                let rows =
                    rows.map(|it| json!({"id": "1", "content": it["content"]})).collect_vec();
                Reply::new(200, json!({"data": rows}).to_string())
            }
            _ => Reply::new(404, "{}"),
        }
    });
    let project = Project::new();
    let texts = ["Oslo".to_owned(), "a ".repeat(5000)].into_iter().chain(vec!["b".to_owned(); 30]);
    let messages = texts.map(|text| json!({"role": "user", "content": text})).collect_vec();
    project.write(
        "data/sessions.jsonl",
        json!({"date": "2025-06-01", "messages": messages}).to_string(),
    );
    project.write("data/questions.jsonl", r#"{"question": "Where?", "answer": "Oslo"}"#);
    project.write("s.toml", format!(
        "[providers.aml]\nbase_url = '{}'\napi_key_env = 'ENTRY_KEY'\n[[benchmarks]]\nname = 'custom'\npath = 'data'\n\
         [[systems]]\nname = 'aml'\noptions = {{ add_path = '/v1/memory/add', search_path = 'find', auth = 'x-api-key' }}",
        server.url
    ));
    let run = |args| project.run_with(&[("ENTRY_KEY", "secret")], args);
    let report = run("run s.toml --format json").exits(0).json();
    assert_eq!(report["scores"][0]["value"], 100.0);

    let mut counts = BTreeMap::<String, usize>::new();
    for write in &*writes.lock().unwrap() {
        let messages = write["messages"].as_array().unwrap();
        let words =
            messages.iter().flat_map(|it| it["content"].as_str().unwrap().split_whitespace());
        assert!(messages.len() <= 20 && words.clone().count() <= 2000);
        assert_eq!(messages[0]["timestamp"], 1_748_736_000_000_u64);
        words.for_each(|word| *counts.entry(word.into()).or_default() += 1);
    }
    assert_eq!(counts.into_values().collect_vec(), [1, 5000, 30]);
    run("doctor s.toml").exits(0);
    assert!(run("clean --sweep s --yes").exits(0).stderr.contains("cannot delete"));
}
