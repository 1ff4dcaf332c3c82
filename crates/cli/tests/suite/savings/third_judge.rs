//! A third judge is asked only where it can change a verdict, and on a tenth for agreement.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use memsweep_testkit::{Reply, Request, Server};
use serde_json::{Value, json};

use crate::project::{BM25, Project, column, number};
use crate::stand_in::{asked, chat, prompt};

const CHECKS: usize = 500;

/// The first two differ on every tenth question, where the third sides with each in turn.
fn vote(request: &Request) -> Reply {
    let prompt = prompt(request);
    let number: usize =
        prompt.split("parcel ").nth(1).unwrap().split('?').next().unwrap().parse().unwrap();
    let (is_right, is_disputed) = (number.is_multiple_of(3), number.is_multiple_of(10));
    let dissents = match request.json["model"].as_str().unwrap() {
        "a" => false,
        "b" => is_disputed,
        _ => number.is_multiple_of(20),
    };
    chat(&json!({"label": if is_right == dissents { "WRONG" } else { "CORRECT" }}).to_string())
}

fn project(server: &Server, top: &str) -> Project {
    let (project, benchmark) = (
        Project::new(),
        "[[benchmarks]]\nname = 'custom'\npath = 'data'\njudges = ['p/a', 'p/b', 'p/c']",
    );
    project.sweep(top, &server.url, &format!("attempts = 1\n{benchmark}\n{BM25}"));
    project.edit("s.toml", "p/reader", "builtin/extractive");
    project.write(
        "data/sessions.jsonl",
        json!({"messages": [{"role": "user", "content": "Where is it? In Oslo."}]}).to_string(),
    );
    let question = |number| {
        format!("{}\n", json!({"question": format!("Where is parcel {number}?"), "answer": "Oslo"}))
    };
    project.write("data/questions.jsonl", (0..CHECKS).map(question).collect::<String>());
    project
}

fn scores(project: &Project, sweep: &str) -> Value {
    column(&project.export(sweep), "score")
}

#[test]
fn no_score_changes_and_the_full_panel_buys_only_the_rest() {
    let server = Server::start(vote);
    let project = project(&server, "");
    let planned = number(&project.run("plan s.toml --json").exits(0).json()["calls"]);
    let report = project.run("run s.toml --format json").exits(0).json();
    let bought = server.requests().len();
    assert!(
        (1070..=1150).contains(&bought) && (planned - bought as f64).abs() < 25.0,
        "{bought} of {planned}"
    );
    let sampled = column(report["agreement"].as_array().unwrap(), "n");
    assert!(
        (25.0..75.0).contains(&number(&sampled[0]))
            && sampled == json!([sampled[0], sampled[0], sampled[0]])
    );
    assert!(
        report["complete"] == true && !report["notes"].to_string().contains("lack a judge's vote")
    );

    project.run("bundle s --out s.bundle").exits(0);
    project.run("verify s.bundle").exits(0);
    project.run("rejudge s --providers s.toml --name again --judge p/b,p/a,p/c").exits(0);
    assert_eq!(
        (scores(&project, "again"), server.requests().len()),
        (scores(&project, "s"), bought)
    );

    project.write("s.toml", format!("full_panel = true\n{}", project.read("s.toml")));
    let full = project.run("run s.toml --format json").exits(0).json();
    assert_eq!((server.requests().len(), &full["agreement"][0]["n"]), (3 * CHECKS, &json!(CHECKS)));
    assert_eq!(scores(&project, "s@1"), scores(&project, "s@2"));
}

#[test]
fn the_papers_protocol_keeps_the_full_panel() {
    let project = project(&Server::start(vote), "protocol = 'paper'");
    assert_eq!(project.run("plan s.toml --json").exits(0).json()["calls"], 3 * CHECKS);
}

#[test]
fn the_third_stands_in_for_one_that_fails() {
    let is_broken = Arc::new(AtomicBool::new(true));
    let broken = Arc::clone(&is_broken);
    let server = Server::start(move |request| match request.json["model"].as_str() {
        Some("b") if broken.load(SeqCst) => Reply::new(401, "{}"),
        _ => vote(request),
    });
    let project = project(&server, "");
    let report = project.run("run s.toml --format json").exits(3).json();
    assert_eq!(asked(&server, "c").len(), CHECKS);
    assert_eq!(report["unscored"][0]["count"], CHECKS / 20, "only where the other two differ");
    is_broken.store(false, SeqCst);
    project.run("run s.toml").exits(0);
    assert_eq!(asked(&server, "c").len(), CHECKS);
}
