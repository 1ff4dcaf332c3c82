//! Providers' odd replies, most of them modelled on the public bug report that each names.

use std::sync::atomic::{AtomicU64, Ordering};

use memsweep_domain::input::mend_surrogates;
use memsweep_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::project::Project;

/// Serves a case's reply as often as it says, and then a good one.
fn provider(case: &Value, line: &str) -> Server {
    let status = case["status"].as_u64().unwrap().try_into().unwrap();
    // As it was written, since a `Value` cannot hold half of an emoji.
    let body = line.split_once(r#""body": "#).unwrap().1.split_once(r#", "expected""#).unwrap().0;
    let odd = Reply::new(status, body);
    let (times, served) = (case["times"].as_u64().unwrap_or(u64::MAX), AtomicU64::new(0));
    Server::start(move |_| {
        let is_odd = served.fetch_add(1, Ordering::SeqCst) < times;
        if is_odd { odd.clone() } else { crate::stand_in::chat("Tromso") }
    })
}

fn project(case: &Value, url: &str) -> Project {
    let count = |field: &str, default| case[field].as_u64().unwrap_or(default);
    let text = |field: &str, default| case[field].as_str().unwrap_or(default);
    let project = Project::with_sweep(
        url,
        &format!(
            "concurrency = 2\n[prices.p]\ninput = 2\noutput = 8\ncached_input = 0.5\n\
             [[benchmarks]]\nname = 'custom'\npath = 'data'\njudges = 'builtin/rules'\n\
             [[systems]]\nname = '{}'\n{}",
            text("system", "bm25"),
            text("options", ""),
        ),
    );
    let filler =
        "The harbour froze again this week. ".repeat(count("filler", 0).try_into().unwrap());
    let said = json!({"role": "user", "content": format!("I live in Tromso. {filler}")});
    project.write("data/sessions.jsonl", json!({"messages": [said]}).to_string());
    let question =
        |n| json!({"question": format!("Where do I live ({n})?"), "answer": "Tromso"}).to_string();
    project.write(
        "data/questions.jsonl",
        (0..count("questions", 1)).map(question).collect::<Vec<_>>().join("\n"),
    );
    project
}

#[test]
fn each_reply_has_its_right_outcome() {
    for line in include_str!("replies.jsonl").lines() {
        let case: Value = serde_json::from_str(&mend_surrogates(line)).unwrap();
        let server = provider(&case, line);
        let project = project(&case, &server.url);
        let exit = project.run("run s.toml").code;
        let (row, calls) = (&project.export("s")[0], server.requests().len());
        let got = json!({"exit": exit, "calls": calls, "usd": project.report("s")["cost"]["usd"],
            "answer": row["answer"], "score": row["score"], "reason": row["reason"]});
        for (field, expected) in case["expected"].as_object().unwrap() {
            let holds = match expected.as_f64() {
                Some(most) if field == "most_calls" => calls as f64 <= most,
                Some(number) => got[field].as_f64() == Some(number),
                None => got[field] == *expected,
            };
            assert!(holds, "{}: {field} should be {expected} in {got}", case["name"]);
        }
    }
}
