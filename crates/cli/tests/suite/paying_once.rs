//! Promises 2 and 3: nothing is paid for twice, and limits and budget hold.

use std::collections::BTreeMap;

use memsweep_testkit::{Simulator, eventually, needs};
use serde_json::json;

use crate::project::{BM25, Project, SAMPLE, real_slice};

const RAG: &str =
    "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder', batch_size = 64 }";

fn calls_by_model(sim: &Simulator) -> BTreeMap<String, u64> {
    let books = sim.books();
    let models = books["by_model"].as_object().unwrap().iter();
    models.map(|(model, book)| (model.clone(), book["calls"].as_u64().unwrap())).collect()
}

fn wait_for_calls(sim: &Simulator, calls: u64) {
    eventually("calls to be served", || (sim.count("calls") >= calls).then_some(()));
}

#[needs("python3", "shared")]
#[test]
fn after_a_kill_only_the_calls_in_flight_are_repeated() {
    let (benchmarks, sim) = (real_slice("['p/judge-yes']"), Simulator::start("--latency-ms 20"));
    let rest = format!("concurrency = 4\n{benchmarks}{BM25}\n{RAG}");
    let project = Project::with_sweep(&sim.url, &rest);
    // The first kill falls among the embeddings, the others among answers and verdicts.
    for (kills, calls) in (1..).zip([20, 200, 400]) {
        let mut run = project.start("run s.toml");
        wait_for_calls(&sim, calls);
        run.signal("KILL");
        assert_eq!(run.wait().code(), None, "it had ended by itself");
        assert_eq!(project.report("s")["complete"], false);
        assert!(sim.count("billed_again") <= 4 * kills);
    }
    project.run("run s.toml").exits(0);
    let (cost, billed) = (&project.report("s")["cost"], sim.count("calls"));
    let (known, lost) = (cost["calls"].as_u64().unwrap(), cost["lost_calls"].as_u64().unwrap());
    assert!(sim.count("billed_again") <= lost && lost <= 12, "{cost}");
    assert!((known..=known + lost).contains(&billed), "{cost}");

    let clean = Project::with_sweep(&sim.url, &rest.replace("concurrency = 4", ""));
    clean.run("run s.toml").exits(0);
    assert_eq!(project.export("s"), clean.export("s"));
}

#[needs("python3")]
#[test]
fn ctrl_c_keeps_every_call_that_was_sent() {
    let sim = Simulator::start("--latency-ms 300");
    let project = Project::with_sweep(
        &sim.url,
        &format!("concurrency = 4\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}"),
    );
    let mut run = project.start("run s.toml");
    wait_for_calls(&sim, 1);
    run.signal("INT");
    assert_eq!(run.wait().code(), Some(3));
    let cost = &project.report("s")["cost"];
    assert_eq!(json!([cost["calls"], cost["lost_calls"]]), json!([sim.count("calls"), 0]));

    project.edit("s.toml", "concurrency = 4", "");
    project.run("run s.toml").exits(0);
    assert_eq!(sim.count("billed_again"), 0);
}

#[needs("python3")]
#[test]
fn an_edit_pays_for_what_it_touches_and_no_more() {
    let sim = Simulator::start("");
    let project = Project::with_sweep(
        &sim.url,
        &format!("rpm = 100000\n{SAMPLE}\njudges = ['p/judge-yes']\n{RAG}"),
    );
    let mut before = BTreeMap::new();
    let mut models_called = || {
        project.run("run s.toml").exits(0);
        let after = calls_by_model(&sim);
        let called = after.iter().filter(|(model, calls)| before.get(*model) != Some(*calls));
        let called = called.map(|(model, _)| model.as_str()).collect::<Vec<_>>().join(" ");
        before = after;
        called
    };
    assert_eq!(models_called(), "embedder judge-yes reader");
    assert_eq!(models_called(), "");
    for (from, to, expected) in [
        ("p/judge-yes", "p/judge-no", "judge-no"),
        ("rpm = 100000", "tpm = 90000000\nconcurrency = 3", ""),
        ("[[benchmarks]]", "[models.'p/reader']\nmax_output_tokens = 5000\n[[benchmarks]]", ""),
        ("name = 'naive-rag'", "name = 'naive-rag'\nlabel = 'renamed'", ""),
        ("label = 'renamed'", "top_k = 2", "judge-no reader"),
        ("[[systems]]", "[[systems]]\nname = 'no-context'\n[[systems]]", "judge-no reader"),
    ] {
        project.edit("s.toml", from, to);
        assert_eq!(models_called(), expected, "after {to}");
    }
    assert_eq!(sim.count("billed_again"), 0);
    assert_eq!(project.report("s")["revision"], 7);
    assert_eq!(project.report("s@1")["scores"][0]["value"], 100.0);
    assert_eq!(project.report("s@2")["scores"][0]["value"], 0.0);

    // Another sweep finds the same results, and has paid for none of them.
    let calls = sim.count("calls");
    project.run("run s.toml --name other").exits(0);
    assert_eq!((sim.count("calls"), &project.report("other")["cost"]["calls"]), (calls, &json!(0)));
}

#[needs("python3")]
#[test]
fn declared_limits_are_kept() {
    let sim = Simulator::start("--rpm 900 --tpm 900000 --concurrency 3 --latency-ms 30");
    let rest = format!(
        "rpm = 900\ntpm = 900000\nconcurrency = 3\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}"
    );
    Project::with_sweep(&sim.url, &rest).run("run s.toml").exits(0);
    assert_eq!((sim.count("calls"), sim.count("refused")), (48, 0));
}

#[needs("python3")]
#[test]
fn limits_that_were_not_declared_cost_time_and_no_score() {
    let sim = Simulator::start("--rpm 600 --concurrency 2 --latency-ms 30");
    let project = Project::with_sweep(
        &sim.url,
        &format!("attempts = 1\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}"),
    );
    project.run("run s.toml").exits(0);
    assert!(sim.count("refused") > 0);
    assert_eq!(project.report("s")["scores"][0]["value"], 100.0);
}

#[needs("python3")]
#[test]
fn the_budget_is_a_hard_cap_and_a_higher_one_resumes() {
    let sim = Simulator::start("--latency-ms 10");
    let project = Project::new();
    // A dollar for a thousand prompt tokens.
    let rest = format!(
        "[prices.'p/reader']\ninput = 1000\noutput = 0\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"
    );
    project.sweep("budget_usd = 3", &sim.url, &rest);
    project.run("run s.toml").exits(3);
    assert!((1000..=3000).contains(&sim.count("input_tokens")), "{}", sim.books());
    assert_eq!(project.report("s")["unscored"][0]["reason"], "budget");

    project.sweep("budget_usd = 30", &sim.url, &rest);
    project.run("run s.toml").exits(0);
    assert_eq!((sim.count("calls"), sim.count("billed_again")), (24, 0));
}

#[needs("python3")]
#[test]
fn calls_that_were_only_waiting_their_turn_are_not_charged_after_a_kill() {
    let sim = Simulator::start("");
    let project = Project::with_sweep(&sim.url, &format!("rpm = 1\n{SAMPLE}\n{BM25}"));
    let mut run = project.start("run s.toml");
    wait_for_calls(&sim, 1);
    eventually("every search", || {
        (project.report("s")["provenance"]["jobs"] == 3 + 24 + 1).then_some(())
    });
    run.signal("KILL");
    run.wait();
    assert_eq!(project.report("s")["cost"]["lost_calls"], 0);
}
