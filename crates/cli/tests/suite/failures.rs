//! Promise 1: a failure is never a score.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use memsweep_testkit::{Reply, Server, Simulator, needs};
use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE, column, finish, overall, real_slice};
use crate::stand_in;

fn export_of_real_slice(url: &str, judges: &str) -> Vec<Value> {
    let rag = "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder' }";
    let project = Project::with_sweep(url, &format!("{}{BM25}\n{rag}", real_slice(judges)));
    project.run("run s.toml").exits(0);
    project.export("s")
}

/// Runs a sweep that must leave every question unscored for one reason.
#[track_caller]
fn assert_all_unscored(project: &Project, reason: &str) {
    project.run("run s.toml").exits(3);
    for row in project.export("s") {
        assert_eq!(json!([row["score"], row["reason"]]), json!([null, reason]), "{row}");
    }
    let report = project.report("s");
    assert_eq!(report["complete"], false);
    for score in
        report["scores"].as_array().unwrap().iter().filter(|s| !s["answer_model"].is_null())
    {
        assert!(score["value"].is_null() && score["n"] == 0 && score["unscored"] != 0, "{score}");
    }
}

#[needs("python3", "shared")]
#[test]
fn a_fifth_of_calls_failing_changes_no_row() {
    let (clean, faulty) = (Simulator::start(""), Simulator::start("--fault-rate 0.2 --seed 7"));
    let judges = "['p/judge-yes-a', 'p/judge-yes-b', 'p/judge-no']";
    assert_eq!(export_of_real_slice(&faulty.url, judges), export_of_real_slice(&clean.url, judges));
    assert!(faulty.count("faults") > 200);
    assert_eq!(faulty.count("calls") - faulty.count("probes"), clean.count("calls"));
}

#[needs("shared")]
#[test]
fn nor_does_it_when_verdicts_depend_on_their_prompts() {
    let (requests, broken) = (AtomicUsize::new(0), Mutex::new(HashSet::new()));
    let faulty =
        Server::start(move |request| match requests.fetch_add(1, Ordering::Relaxed) % 20 {
            0 => Reply::new(500, "oops"),
            5 => Reply::new(429, "").header("retry-after-ms", "5"),
            10 => Reply::new(200, r#"{"error": {"message": "upstream"}}"#),
            // Once for each request, since these may be billed, and three would end it.
            15 if broken.lock().unwrap().insert(request.body.to_vec()) => {
                Reply::new(200, r#"{"choices": [{"mess"#)
            }
            _ => stand_in::reply(request),
        });
    let judges = "['p/judge-a', 'p/judge-b', 'p/judge-c']";
    let clean = export_of_real_slice(&stand_in::start().url, judges);
    assert!([0.0, 1.0].iter().all(|score| clean.iter().any(|row| row["score"] == *score)));
    assert_eq!(export_of_real_slice(&faulty.url, judges), clean);
}

#[needs("python3", "shared")]
#[test]
fn prose_and_empty_replies_leave_questions_unscored() {
    for (reader, judge, reason) in [
        ("reader", "judge-garbage", "unreadable_verdict"),
        ("reader", "empty", "empty_reply"),
        ("empty", "judge-no", "empty_reply"),
    ] {
        let (benchmarks, sim) = (real_slice(&format!("'p/{judge}'")), Simulator::start(""));
        let project = Project::with_sweep(&sim.url, &format!("{benchmarks}{BM25}"));
        project.edit("s.toml", "p/reader", &format!("p/{reader}"));
        assert_all_unscored(&project, reason);
        assert_eq!(project.report("s")["cost"]["calls"], sim.count("calls"));
    }
}

#[needs("python3")]
#[test]
fn a_spent_quota_leaves_the_rest_unscored_and_the_score_as_high() {
    let sim = Simulator::start("--quota 30");
    let project =
        Project::with_sweep(&sim.url, &format!("{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}"));
    let ran = project.run("run s.toml").exits(3);
    assert!(ran.stderr.contains("insufficient_quota"), "{ran:?}");
    let report = project.report("s");
    let score = overall(&report, "accuracy")[0];
    assert_eq!(score["value"], 100.0);
    assert_eq!(score["n"].as_u64().unwrap() + score["unscored"].as_u64().unwrap(), 24);
    assert_eq!(column(report["unscored"].as_array().unwrap(), "reason"), json!(["quota"]));
}

#[needs("python3")]
#[test]
fn a_panel_decides_without_a_judge_only_when_that_judge_could_not_matter() {
    let sim = Simulator::start("");
    let judges = "judges = ['p/judge-yes', 'p/judge-yes-too', 'p/judge-garbage']";
    let project = Project::with_sweep(&sim.url, &format!("{SAMPLE}\n{judges}\n{BM25}"));
    project.run("run s.toml").exits(0);
    assert_eq!(project.report("s")["scores"][0]["value"], 100.0);
    project.edit("s.toml", "judge-yes-too", "judge-no");
    assert_all_unscored(&project, "unreadable_verdict");
}

#[test]
fn an_unreadable_verdict_is_asked_for_again_and_its_answer_is_not() {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = Arc::clone(&mended);
    let server = Server::start(move |request| match request.json["model"].as_str() {
        Some("judge") if !is_mended.load(Ordering::SeqCst) => stand_in::chat("I know not."),
        _ => stand_in::reply(request),
    });
    let project =
        Project::with_sweep(&server.url, &format!("{SAMPLE}\njudges = 'p/judge'\n{BM25}"));
    assert_all_unscored(&project, "unreadable_verdict");
    mended.store(true, Ordering::SeqCst);
    project.run("run s.toml").exits(0);
    assert_eq!(["reader", "judge"].map(|model| stand_in::asked(&server, model).len()), [24, 48]);
    assert_eq!(project.report("s")["revision"], 1);
}

#[test]
fn a_failed_write_is_not_an_empty_memory() {
    let server = Server::start(|request| match request.path.as_str() {
        "/embeddings" => Reply::new(400, r#"{"error": {"code": "context_length_exceeded"}}"#),
        _ => stand_in::reply(request),
    });
    let rag = "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder' }";
    let project = Project::with_sweep(&server.url, &format!("{SAMPLE}\n{rag}"));
    assert_all_unscored(&project, "context_length");
    assert!(overall(&project.report("s"), "gold_in_context")[0]["value"].is_null());
    assert!(stand_in::asked(&server, "reader").is_empty());
}

#[test]
fn a_provider_that_is_down_is_soon_left_alone() {
    let server = Server::start(|_| Reply::new(503, "down"));
    let project = Project::with_sweep(
        &server.url,
        &format!("attempts = 2\nconcurrency = 1\n{SAMPLE}\n{BM25}"),
    );
    assert_all_unscored(&project, "provider_unavailable");
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn a_call_that_timed_out_may_have_been_billed() {
    let server = Server::start(|request| {
        std::thread::sleep(Duration::from_mins(1));
        stand_in::reply(request)
    });
    let rest = format!(
        "timeout = '200ms'\nattempts = 1\n[prices.'p/reader']\ninput = 1\noutput = 1\n{SAMPLE}\n{BM25}"
    );
    let project = Project::new();
    project.sweep("limit = 2", &server.url, &rest);
    assert_all_unscored(&project, "timeout");
    let cost = &project.report("s")["cost"];
    assert_eq!(json!([cost["calls"], cost["lost_calls"], cost["usd"]]), json!([0, 2, 0.0]));
    assert!(cost["usd_unknown_max"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_key_goes_to_its_provider_and_nowhere_else() {
    const KEY: &str = "sk-not-a-real-key-0123456789";
    let elsewhere = stand_in::start();
    let target = format!("{}/chat/completions", elsewhere.url);
    let server = Server::start(move |request| {
        let sent = request.headers["authorization"].to_str().unwrap();
        Reply::new(307, format!(r#"{{"error": {{"message": "no {sent}"}}}}"#))
            .header("location", &target)
    });
    let project =
        Project::with_sweep(&server.url, &format!("api_key_env = 'KEY'\n{SAMPLE}\n{BM25}"));
    let ran = finish(project.command("run s.toml").env("KEY", KEY)).exits(3);
    assert!(ran.stdout.contains("HTTP 307: no Bearer [key]"), "{ran:?}");
    assert!(!(ran.stdout + &ran.stderr + &project.store_as_text()).contains(KEY));
    assert!(elsewhere.requests().is_empty());
}
