//! A name may be served by another model than it seems to be, or than it was.

use std::sync::{Arc, Mutex};

use memsweep_testkit::{Reply, Request, Server};
use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE, column, number, overall};

const RULES: &str = "judges = 'builtin/rules'";
const ADDED: &str = "[[systems]]\nname = 'full-context'";

/// A token for four bytes, and at a router `markup` times a dollar a million.
fn reply(request: &Request, model: &str, markup: f64) -> Reply {
    let tokens = request.body.len() / 4;
    let cost = markup * (tokens + 1000) as f64 / 1e6;
    let usage = json!({"prompt_tokens": tokens, "completion_tokens": 1000, "cost": cost});
    let choice =
        json!({"message": {"content": format!("Said by {model}.")}, "finish_reason": "stop"});
    let vectors =
        request.json["input"].as_array().map(|texts| vec![json!({"embedding": [1]}); texts.len()]);
    Reply::new(
        200,
        json!({"model": model, "choices": [choice], "data": vectors, "usage": usage}).to_string(),
    )
}

/// A server, and the way to restart it with another model.
fn restartable(first: &'static str) -> (Server, impl Fn(&'static str)) {
    let model = Arc::new(Mutex::new(first));
    let served = Arc::clone(&model);
    let server = Server::start(move |request| reply(request, &served.lock().unwrap(), 1.0));
    (server, move |next| *model.lock().unwrap() = next)
}

fn reasons(report: &Value) -> Value {
    column(report["unscored"].as_array().unwrap(), "reason")
}

#[test]
fn a_new_model_behind_an_old_name_stops_the_run_until_the_user_says_what_it_is() {
    let (server, restart) = restartable("small.gguf");
    let project =
        Project::with_sweep(&server.url, &format!("concurrency = 2\n{SAMPLE}\n{RULES}\n{BM25}"));
    project.run("run s.toml").exits(0);
    restart("large.gguf");
    project.edit("s.toml", BM25, &format!("{BM25}\n{ADDED}"));
    for name in ["s", "another"] {
        let before = server.requests().len();
        let ran = project.run(&format!("run s.toml --name {name} --format json")).exits(3);
        assert!(ran.stderr.contains("was `small.gguf` and is now `large.gguf`"), "{}", ran.stderr);
        assert_eq!(reasons(&ran.json()), json!(["model_changed"]));
        assert_eq!(column(overall(&ran.json(), "accuracy"), "n"), json!([24, 0]));
        assert!(server.requests().len() <= before + 2, "only the calls in flight are paid for");
    }

    let served_as = |report: Value| report["provenance"]["models"]["p/reader"]["served_as"].clone();
    project.edit("s.toml", "concurrency = 2", "version = 2");
    assert_eq!(
        served_as(project.run("run s.toml --format json").exits(0).json()),
        json!(["large.gguf"])
    );
    // Nothing that the second model said was kept as the first's.
    restart("small.gguf");
    project.edit("s.toml", "version = 2", "");
    assert_eq!(
        served_as(project.run("run s.toml --format json").exits(0).json()),
        json!(["small.gguf"])
    );
}

#[test]
fn another_spelling_or_a_declared_alias_is_the_same_model() {
    let (server, restart) = restartable("gpt-4o");
    let project = Project::with_sweep(&server.url, &format!("{SAMPLE}\n{RULES}\n{BM25}"));
    project.run("run s.toml").exits(0);
    restart("openai/GPT-4o-2024-08-06");
    project.run("run s.toml --top-k 2").exits(0);
    restart("renamed");
    project.run("run s.toml --top-k 3").exits(3);
    project.edit(
        "s.toml",
        SAMPLE,
        &format!("[models.'p/reader']\nserved_as = 'renamed'\n{SAMPLE}"),
    );
    project.run("run s.toml --top-k 3").exits(0);
}

#[test]
fn two_models_that_a_store_holds_already_are_not_scored_side_by_side() {
    let (server, restart) = restartable("small");
    let alias = "[models.'p/reader']\nserved_as = '*'";
    let project = Project::with_sweep(&server.url, &format!("{alias}\n{SAMPLE}\n{RULES}\n{BM25}"));
    project.run("run s.toml").exits(0);
    restart("large");
    project.edit("s.toml", BM25, &format!("{BM25}\n{ADDED}"));
    project.run("run s.toml").exits(0);
    project.edit("s.toml", alias, "");
    let report = project.run("run s.toml --format json").exits(3).json();
    assert_eq!(column(overall(&report, "accuracy"), "n"), json!([24, 0]));
    assert_eq!(reasons(&report), json!(["model_changed"]));
}

#[test]
fn a_memory_is_not_searched_with_another_models_embeddings() {
    let (server, restart) = restartable("small");
    let rag = "[[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'";
    let project = Project::with_sweep(&server.url, &format!("{SAMPLE}\n{rag}"));
    project.run("run s.toml --stages inject").exits(0);
    restart("large");
    let report = project.run("run s.toml --stages search --format json").exits(3).json();
    assert_eq!(reasons(&report), json!(["model_changed"]));
}

/// What the server's requests cost at this price for input and for output, in dollars a million.
fn bill(server: &Server, input: f64, output: f64) -> f64 {
    let cost = |request: &Request| (request.body.len() / 4) as f64 * input + 1000.0 * output;
    server.requests().iter().map(cost).sum::<f64>() / 1e6
}

fn azure(served_by: &'static str, flags: &str) -> (Server, Value) {
    let server = Server::start(move |request| reply(request, served_by, 1.0));
    let project =
        Project::with_sweep(&server.url, &format!("kind = 'azure'\n{SAMPLE}\n{RULES}\n{BM25}"));
    let report =
        project.run(&format!("run s.toml --model p/gpt-4o-mini --format json {flags}")).json();
    (server, report)
}

#[test]
fn a_deployment_is_priced_as_the_model_that_it_serves_and_the_cap_holds() {
    let (server, report) = azure("gpt-4o-2024-11-20", "--budget-usd 0.1");
    let billed = bill(&server, 2.5, 10.0);
    assert!((number(&report["cost"]["usd"]) - billed).abs() < 1e-9, "{}", report["cost"]);
    assert!((0.07..=0.1).contains(&billed), "{billed}");
}

#[test]
fn a_deployment_of_a_model_with_no_price_has_an_unknown_cost_and_stops_under_a_cap() {
    let (_, report) = azure("some-other-model", "");
    assert_eq!(json!([report["cost"]["usd"], report["cost"]["unpriced_calls"]]), json!([0.0, 24]));
    let (server, report) = azure("some-other-model", "--budget-usd 1");
    assert_eq!((server.requests().len(), reasons(&report)), (1, json!(["budget"])));
}

#[test]
fn a_host_that_charges_more_than_the_price_is_reserved_for_at_its_own_rate_in_every_run() {
    let server = Server::start(|request| reply(request, "reader", 20.0));
    let rest = format!(
        "kind = 'openrouter'\n[prices.p]\ninput = 1\noutput = 1\n{SAMPLE}\n{RULES}\n{BM25}"
    );
    let project = Project::with_sweep(&server.url, &rest);
    for _ in 0..3 {
        project.run("run s.toml --budget-usd 0.3").exits(3);
        assert!((0.2..=0.3).contains(&bill(&server, 20.0, 20.0)), "{}", bill(&server, 20.0, 20.0));
    }
}
