//! `plan`: what a sweep will take, before it is paid for.

use std::collections::BTreeSet;

use memsweep_testkit::{Simulator, needs};
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, NOWHERE, Project, SAMPLE, column, memora_weekly, number};
use crate::stand_in;

const PRICE: &str = "[prices.p]\ninput = 1\noutput = 4";

#[track_caller]
fn assert_within(share: f64, planned: &Value, real: f64) {
    assert!((number(planned) / real - 1.0).abs() <= share, "planned {planned}, and it was {real}");
}

#[needs("python3", "shared")]
#[test]
fn a_plan_makes_no_call_and_no_store_and_is_close_to_the_run() {
    let judges = "judges = ['p/judge-yes', 'p/judge-no']";
    let (memora, sim) = (memora_weekly(judges), Simulator::start(""));
    let project = Project::with_sweep(&sim.url, &format!("{PRICE}\n{memora}{BM25}"));
    let plan = project.run("plan s.toml --json").exits(0).json();
    assert_eq!((sim.count("calls"), project.path(".memsweep").exists()), (0, false));
    assert_eq!(json!([plan["jobs"], plan["cached_jobs"], plan["seconds"]]), json!([610, 0, null]));

    let ran = project.run("run s.toml").exits(0);
    assert!(ran.stderr.contains(&format!("Estimate: {} calls, about $", plan["calls"])));
    assert!(ran.stderr.contains(&format!(" spent on {} calls", sim.count("calls"))));
    assert_within(0.05, &plan["calls"], number(&sim.books()["calls"]));
    assert_within(0.15, &plan["input_tokens"], number(&sim.books()["input_tokens"]));

    let done = project.run("plan s.toml --json").exits(0).json();
    assert_eq!(json!([done["cached_jobs"], done["calls"], done["usd"]]), json!([610, 0, 0.0]));
    let fresh = project.run("plan s.toml --json --fresh bm25").exits(0).json();
    assert_eq!(fresh["calls"], plan["calls"]);
    let new_judge = project.run("plan s.toml --json --judge p/other").exits(0).json();
    assert_eq!(json!([new_judge["cached_jobs"], new_judge["calls"]]), json!([310, 735]));
}

#[needs("python3", "shared")]
#[test]
fn a_pilot_is_kept_and_measures_what_a_plan_had_to_assume() {
    let (memora, sim) = (
        memora_weekly("personas = 'sales_manager'\njudges = 'p/judge-yes'"),
        Simulator::start("--rpm 60000"),
    );
    let rag =
        "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder', batch_size = 16 }";
    let project = Project::with_sweep(&sim.url, &format!("{PRICE}\n{memora}{BM25}\n{rag}"));
    let plan = project.run("plan s.toml --pilot --json").exits(0).json();
    let piloted = sim.books();
    assert_eq!(piloted["by_model"]["reader"]["calls"], 6);
    assert!(plan["assumptions"].to_string().contains("like those that it has given"));
    assert!(plan["seconds"].is_number());
    assert_eq!(project.report("s")["complete"], false);

    let report = project.run("run s.toml --format json").exits(0).json();
    assert_eq!((sim.count("billed_again"), &report["cost"]["calls"]), (0, &sim.books()["calls"]));
    for figure in ["calls", "input_tokens", "output_tokens"] {
        assert_within(0.15, &plan[figure], number(&sim.books()[figure]) - number(&piloted[figure]));
    }
}

#[test]
fn a_pilot_does_not_take_the_place_of_its_sweep() {
    let server = stand_in::start();
    let rest = format!("[prices.p]\nrequest = 1\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let project = Project::with_sweep(&server.url, &rest);
    project.run("run s.toml --run-budget 10").exits(3);
    project.run("plan s.toml --pilot").exits(0);
    assert_eq!(json!([project.report("s")["revision"], project.export("s").len()]), json!([1, 24]));
    assert_eq!(project.export("s@2").len(), 3);
    assert_eq!(project.run("run s.toml --format json").exits(0).json()["revision"], 1);
}

#[test]
fn a_plan_names_the_limit_that_binds() {
    let bound = |limits: &str| {
        let rest = format!("{limits}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
        let plan = Project::with_sweep(NOWHERE, &rest).run("plan s.toml --json").exits(0).json();
        assert_eq!(json!([plan["usd"], plan["unpriced_calls"]]), json!([null, 24]));
        (plan["limits"][0]["limit"].as_str().unwrap().to_owned(), number(&plan["seconds"]))
    };
    assert_eq!(bound("rpm = 12\ntpm = 1000000"), ("12 requests a minute".into(), 120.0));
    // Each answer counts for its whole cap of 1,024, unless the provider counts what is used.
    let capped = ("1024 output tokens a minute".into(), 1440.0);
    assert_eq!(bound("rpm = 12\noutput_tpm = 1024"), capped);
    assert_eq!(bound("rpm = 12\noutput_tpm = 1024\ntoken_rule = 'used'").0, "12 requests a minute");
    assert_eq!(bound("rpm = 12\n[models.'p/reader']\nrpm = 6").0, "6 requests a minute for reader");
}

#[test]
fn a_plan_for_people() {
    let project = Project::new();
    let flags = "--benchmark atlas --path sample --system bm25,full-context --budget-usd 0.001";
    let plan = project.run(&format!("plan {flags} --model anthropic/claude-haiku-4-5")).exits(0);
    insta::assert_snapshot!(plan.stdout);
}

#[needs("redis-server")]
#[test]
fn a_cluster_plans_as_one_process_does_and_starts_nothing() {
    let server = stand_in::start();
    let project =
        Project::with_sweep(&server.url, &format!("{PRICE}\n{SAMPLE}\njudges = 'p/judge'\n{BM25}"));
    let alone = project.run("plan s.toml --json").exits(0).json();
    let cluster = Cluster::with_workers(project, 1);
    assert_eq!(cluster.run("plan s.toml --json").exits(0).json(), alone);
    assert_eq!(cluster.run("status --json").exits(0).json()["sweeps"], json!([]));

    let piloted = cluster.run("plan s.toml --json --pilot").exits(0).json();
    assert_eq!(column(piloted["lines"].as_array().unwrap(), "cached_jobs"), json!([1, 3, 3, 3]));
}

#[test]
fn a_plan_leaves_out_the_calls_whose_replies_are_kept() {
    let server = stand_in::start();
    let rest = format!("{PRICE}\n{SAMPLE}\njudges = 'p/judge'\n{BM25}\ntop_k = 500");
    let project = Project::with_sweep(&server.url, &rest);
    project.run("run s.toml").exits(0);
    // These are new jobs, whose searches find the same as before.
    project.run("run s.toml --top-k 600 --stages search").exits(0);
    let plan = project.run("plan s.toml --top-k 600 --json").exits(0).json();
    assert_eq!(
        json!([number(&plan["jobs"]) - number(&plan["cached_jobs"]), plan["calls"], plan["usd"]]),
        json!([48.0, 0, 0.0])
    );
    project.run("run s.toml --top-k 600").exits(0);
    assert_eq!(server.requests().len(), 48);
}

#[needs("shared")]
#[test]
fn a_persona_from_a_flag_is_looked_for_in_every_benchmark() {
    let project = Project::new();
    project.write("s.toml", format!("{SAMPLE}\n{}{BM25}", memora_weekly("")));
    let histories = |personas: &str| {
        project.run(&format!("run s.toml --persona {personas}")).exits(0);
        let rows = project.export("s").into_iter();
        rows.map(|row| row["history"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    assert_eq!(json!(histories("Sales_Manager")), json!(["sales_manager"]));
    assert_eq!(histories("sales_manager,benchmark_bakery").len(), 2);
    let stderr = project.run("run s.toml --persona sales_manager,nobody").exits(2).stderr;
    assert!(stderr.contains("the persona `nobody`"), "{stderr}");
}
