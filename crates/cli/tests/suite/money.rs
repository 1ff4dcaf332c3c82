//! Promises 3 and 4: the budget holds, and every dollar is accounted for.

use std::collections::BTreeMap;

use memsweep_testkit::{Reply, Server, Simulator, needs};
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, column, memora_weekly, number, pooled_by};
use crate::stand_in;

const PRICES: &str = "[prices.'p/reader']\ninput = 0.15\noutput = 0.6\n\
                      [prices.p]\ninput = 0.4\noutput = 1.6";
const FLOOR: &str = "[[systems]]\nname = 'no-context'";

/// What the simulator would bill at those prices, in micro-dollars.
fn bill(sim: &Simulator) -> f64 {
    let of_model = |(model, book): (&String, &Value)| {
        let (input, output) = if model == "reader" { (0.15, 0.6) } else { (0.4, 1.6) };
        number(&book["input_tokens"]) * input + number(&book["output_tokens"]) * output
    };
    sim.books()["by_model"].as_object().unwrap().iter().map(of_model).sum()
}

#[track_caller]
fn assert_micro_dollars(usd: &Value, expected: f64) {
    assert!((number(usd) * 1e6 - expected).abs() < 1e-3, "${usd} is not {expected} micro-dollars");
}

fn three_personas() -> String {
    let personas = "personas = ['software_engineer', 'sales_manager', 'content_writer']";
    let memora = memora_weekly(&format!("{personas}\njudges = 'p/judge-yes'"));
    format!("{PRICES}\n{memora}{BM25}\n[[systems]]\nname = 'oracle'")
}

#[needs("python3", "redis-server", "shared")]
#[test]
fn dollars_are_the_providers_tokens_times_the_price_despite_faults() {
    let (rest, sim) = (three_personas(), Simulator::start("--fault-rate 0.2"));
    let cluster = Cluster::with_workers(Project::with_sweep(&sim.url, &rest), 4);
    let report = cluster.run("run s.toml --format json").exits(0).json();
    assert!(sim.count("faults") > 50);
    assert_micro_dollars(&report["cost"]["usd"], bill(&sim));
    for fields in [&[][..], &["system"], &["stage"], &["model"], &["horizon"]] {
        let paid: f64 = pooled_by(&report, fields).iter().map(|row| number(&row["usd_paid"])).sum();
        assert_micro_dollars(&paid.into(), bill(&sim));
    }
}

#[needs("python3", "redis-server", "shared")]
#[test]
fn half_the_budget_buys_whole_histories_of_every_system_and_the_rest_repeats_nothing() {
    let (rest, trial) = (three_personas(), Simulator::start(""));
    Project::with_sweep(&trial.url, &rest).run("run s.toml").exits(0);
    let cap = (bill(&trial) / 2.0).floor();

    let sim = Simulator::start("--latency-ms 5");
    let cluster = Cluster::with_workers(Project::with_sweep(&sim.url, &rest), 4);
    let paused = cluster.run(&format!("run s.toml --budget-usd {}", cap / 1e6)).exits(3);
    assert!(paused.stderr.contains("The budget leaves"), "{}", paused.stderr);
    assert!(paused.stdout.contains("(incomplete)"));
    assert!((0.8 * cap..=cap).contains(&bill(&sim)), "{} of {cap}", bill(&sim));

    let mut scored = BTreeMap::<_, [usize; 2]>::new();
    for row in cluster.project.export("s").iter().filter(|row| row["reason"] != "not_applicable") {
        assert!(row["reason"].is_null() || row["reason"] == "budget", "{row}");
        let tally = scored.entry((row["history"].to_string(), row["question_id"].to_string()));
        tally.or_default()[usize::from(row["score"].is_null())] += 1;
    }
    let torn = scored.values().filter(|[scored, unscored]| *scored > 0 && *unscored > 0);
    assert!(torn.count() <= 1, "{scored:?}");
    let bought: Vec<_> =
        scored.iter().filter(|(_, tally)| tally[0] > 0).map(|(of, _)| &of.0).collect();
    assert_eq!(bought.iter().filter(|history| history.contains("content_writer")).count(), 15);
    assert!(!bought.iter().any(|history| history.contains("software_engineer")));

    cluster.run("run s.toml --budget-usd 5").exits(0);
    assert_eq!((sim.count("billed_again"), sim.count("calls")), (0, trial.count("calls")));
}

#[needs("shared")]
#[test]
fn a_pause_leaves_systems_level_and_a_question_at_its_whole_price() {
    let memora = memora_weekly("judges = 'p/judge'");
    let server = stand_in::start();
    // Personas share questions, so with no context many of the replies are kept ones.
    let prices = "[prices.'p/reader']\nrequest = 1\n[prices.p]\nrequest = 0";
    let rest = format!("{prices}\n{memora}{BM25}\n{FLOOR}");
    let project = Project::with_sweep(&server.url, &rest);
    let ran = project.run("run s.toml --budget-usd 10 --format json").exits(3);
    assert!(ran.stderr.contains("the budget stops the sweep"), "{}", ran.stderr);
    let rows = project.export("s");
    for system in ["bm25", "no-context"] {
        let answered = |row: &&Value| row["system"] == system && row["reason"] != "budget";
        assert_eq!(rows.iter().filter(answered).count(), 5, "{system}");
    }
    let report = ran.json();
    assert_eq!(column(pooled_by(&report, &["system"]), "usd_per_question"), json!([1.0, 1.0]));
}

#[test]
fn errors_inside_a_200_hold_their_prompts_price_and_the_pause_says_so() {
    let server = Server::start(|_| Reply::new(200, r#"{"error": {"code": 502}}"#));
    let prices = "attempts = 1\n[prices.p]\ninput = 0\noutput = 1000\nrequest = 1";
    let rest = format!("{prices}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let project = Project::with_sweep(&server.url, &rest);
    let ran = project.run("run s.toml --budget-usd 3.5 --format json").exits(3);
    assert_eq!(ran.json()["cost"]["usd_unknown_max"], 2.0);
    assert!(ran.stderr.contains("is held for 2 calls"), "{}", ran.stderr);
}

#[test]
fn the_stated_costs_of_an_unpriced_provider_stop_at_the_cap() {
    let server = Server::start(|_| {
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "cost": 1.0});
        let choice = json!({"message": {"content": "Yes."}, "finish_reason": "stop"});
        Reply::new(200, json!({"choices": [choice], "usage": usage}).to_string())
    });
    let provider = "kind = 'openrouter'\npricing = 'unpriced'\nconcurrency = 1";
    let rest = format!("{provider}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    Project::with_sweep(&server.url, &rest).run("run s.toml --budget-usd 2.5").exits(3);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn slips_in_a_price_table_are_refused() {
    let tier = "long_context = { above = 9, input = 4, output = 4 }";
    for (tables, cause) in [
        ("[prices.p]\ninput = 2.5e-6\noutput = 1e-5".to_owned(), "the price of one token"),
        ("[prices.p]\nrequest = 1\n[prices.P]\nrequest = 2".to_owned(), "`p` is listed twice"),
        (
            format!("[prices.p]\ninput = 2\ncached_input = 1\noutput = 2\n{tier}"),
            "needs its own `cached_input`",
        ),
    ] {
        let project =
            Project::with_sweep("http://127.0.0.1:1", &format!("{tables}\n{SAMPLE}\n{BM25}"));
        let refused = project.run("plan s.toml").exits(2).stderr;
        assert!(refused.contains(cause), "{refused}");
    }
}

#[test]
fn a_run_budget_caps_each_run_anew_and_makes_no_revision() {
    let server = stand_in::start();
    let rest = format!("[prices.p]\nrequest = 1\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let project = Project::with_sweep(&server.url, &rest);
    for (code, calls) in [(3, 10), (3, 20), (0, 24)] {
        let ran = project.run("run s.toml --run-budget 10.5").exits(code);
        assert_eq!(server.requests().len(), calls);
        assert_eq!(ran.stdout.contains("is left of --run-budget"), code == 3);
    }
    let report = project.report("s");
    assert_eq!(json!([report["revision"], report["cost"]["usd"]]), json!([1, 24.0]));
}

#[test]
fn under_a_budget_a_model_has_a_price_or_is_declared_to_have_none() {
    let server = stand_in::start();
    let project = Project::with_sweep(&server.url, &format!("{SAMPLE}\n{BM25}"));
    for flag in ["--budget-usd", "--run-budget"] {
        let refused = project.run(&format!("run s.toml {flag} 1")).exits(2).stderr;
        assert!(
            refused.contains(&format!("{flag}: a budget cannot hold while `p/reader`")),
            "{refused}"
        );
    }
    assert!(server.requests().is_empty());

    for (pricing, usd, unpriced) in [("free", json!(0.0), false), ("unpriced", Value::Null, true)] {
        let project =
            Project::with_sweep(&server.url, &format!("pricing = '{pricing}'\n{SAMPLE}\n{BM25}"));
        let report = project
            .run("run s.toml --budget-usd 0 --judge builtin/rules --format json")
            .exits(0)
            .json();
        assert_eq!(pooled_by(&report, &[])[0]["usd_paid"], usd);
        assert_eq!(report["cost"]["unpriced_calls"], 24 * u64::from(unpriced));
    }
}

#[needs("python3")]
#[test]
fn reused_results_cost_nothing_and_still_show_their_price_and_their_time() {
    let sim = Simulator::start("--latency-ms 50");
    let rest = format!("rpm = 1200\n{PRICES}\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}\n{FLOOR}");
    let project = Project::with_sweep(&sim.url, &rest);
    let first = project.run("run s.toml --format json").exits(0).json();
    let rows = pooled_by(&first, &["system", "stage", "model"]);
    assert_eq!(column(rows[..4].to_vec(), "model"), json!([null, null, "p/reader", "p/judge-yes"]));
    let (inject, answer) = (rows[0], rows[2]);
    assert!(number(&inject["sessions"]) > 0.0 && number(&inject["session_seconds"]["p50"]) > 0.0);
    assert_eq!(json!([answer["questions"], answer["calls"]]), json!([24, 24]));
    assert_micro_dollars(&answer["usd_paid"], 24e6 * number(&answer["usd_per_question"]));
    // The provider's own latency, so no machine is too fast or too slow for it.
    assert!(number(&answer["provider_seconds"]["p50"]) >= 0.05);
    assert!(number(&answer["limit_wait_seconds"]["p99"]) > 0.0);

    // A new version is new jobs, whose calls are all kept ones.
    project.edit("s.toml", "name = 'bm25'", "name = 'bm25'\nversion = 2");
    let second = project.run("run s.toml --name again --format json").exits(0).json();
    let [first, second] = [&first, &second].map(|report| pooled_by(report, &[])[0]);
    assert_micro_dollars(&second["usd_paid"], 0.0);
    assert!(number(&second["usd_without_reuse"]) * 1e6 >= bill(&sim) - 1e-3);
    for figure in ["usd_without_reuse", "calls", "provider_seconds", "limit_wait_seconds"] {
        assert_eq!(first[figure], second[figure], "{figure}");
    }
}

#[test]
fn a_cap_stands_until_it_is_changed_on_purpose() {
    let server = stand_in::start();
    let project = Project::new();
    let rest = format!("[prices.p]\nrequest = 1\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    for (in_file, flags, calls) in [
        ("", "--budget-usd 2", 2),
        ("", "", 2),
        ("repeats = 2", "", 2),
        ("budget_usd = 6", "--budget-usd 3", 3),
        ("budget_usd = 6", "", 3),
        ("budget_usd = 5", "", 5),
        ("budget_usd = 5", "--budget-usd 7", 7),
        ("budget_usd = 5", "", 7),
        ("", "", 7),
    ] {
        project.sweep(in_file, &server.url, &rest);
        let planned = project.run(&format!("plan s.toml --json {flags}")).exits(0).json();
        assert_eq!(planned["usd_left"], (calls - server.requests().len()) as f64);
        project.run(&format!("run s.toml {flags}")).exits(3);
        assert_eq!(server.requests().len(), calls, "{in_file} {flags}");
    }
    project.edit("s.toml", "[prices.p]\nrequest = 1", "");
    assert!(project.run("run s.toml").exits(2).stderr.contains("has no price"));
    project.run("run s.toml --budget-usd none").exits(0);
    project.run("run s.toml --repeats 2").exits(0);
}
