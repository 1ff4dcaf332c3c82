//! Promise 9: sweeps share an account fairly, and none holds back another.
//!
//! Shares are counted in calls, and never against the clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memsweep_testkit::{Server, Simulator, eventually, needs};
use serde_json::json;

use super::harness::{Cluster, lane, sweep};
use crate::project::{BM25, Project, SAMPLE, column};
use crate::stand_in::{self, asked};

/// Enough answers to outlast a test, and no verdicts.
const LONG: &str = "--detach --stages answer --repeats 60";
/// A dollar for a thousand prompt tokens.
const PRICE: &str = "[prices.p]\ninput = 1000\noutput = 0";

fn project(url: &str, limits: &str) -> Project {
    Project::with_sweep(url, &format!("{limits}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"))
}

/// Of 200 calls once every model has had some, the percentage that goes to `model`.
fn share_of(sim: &Simulator, model: &str, models: usize) -> u64 {
    let counts = || {
        let books = sim.books();
        let is_under_way = books["by_model"].as_object().unwrap().len() == models;
        is_under_way
            .then(|| [&books["by_model"][model], &books].map(|it| it["calls"].as_u64().unwrap()))
    };
    let after = |calls| eventually("more calls", || counts().filter(|[_, all]| *all >= calls));
    let [own, all] = after(after(0)[1] + 40);
    let [own_later, all_later] = after(all + 200);
    100 * (own_later - own) / (all_later - all)
}

#[needs("python3", "redis-server")]
#[test]
fn equals_share_an_account_equally_and_a_higher_priority_gets_most_of_it() {
    for (enforced, declared, worker) in [
        ("--concurrency 16 --latency-ms 250", "concurrency = 16", ""),
        ("--rpm 3600", "rpm = 3600", ""),
        ("--concurrency 16 --latency-ms 250", "", "--concurrency 16"),
    ] {
        let sim = Simulator::start(enforced);
        let mut cluster = Cluster::with_workers(project(&sim.url, declared), 0);
        cluster.add_worker(worker);
        cluster.run(&format!("run s.toml {LONG} --name big --model p/a,p/b,p/c")).exits(0);
        cluster.run(&format!("run s.toml {LONG} --name small --model p/small")).exits(0);
        let equal = share_of(&sim, "small", 4);
        assert!((40..=60).contains(&equal), "{equal}% under `{declared}{worker}`");

        cluster.run("priority big -1").exits(0);
        let higher = share_of(&sim, "small", 4);
        assert!((80..=97).contains(&higher), "{higher}% under `{declared}{worker}`");
        assert_eq!(sim.count("refused"), 0);
    }
}

#[needs("redis-server")]
#[test]
fn a_sweep_that_is_slow_capped_or_unservable_leaves_its_neighbour_every_slot() {
    let released = Arc::new(AtomicBool::new(false));
    let is_released = Arc::clone(&released);
    let server = Server::start(move |request| {
        let is_held = || request.json["model"] == "reader" && !is_released.load(Ordering::SeqCst);
        eventually("leave to reply", || (!is_held()).then(|| stand_in::reply(request)))
    });
    let mut cluster = Cluster::with_workers(project(&server.url, "concurrency = 8"), 0);
    cluster.add_worker("--lanes !*#unserved");
    let neighbour = cluster.project.read("s.toml");
    for (name, limits, flags) in [
        ("slow", "rpm = 1", "--model p/reader,p/slow --top-k 1"),
        ("unserved", "rpm = 1\nconcurrency = 1", "--model p/unserved"),
        ("capped", &format!("concurrency = 8\n{PRICE}"), "--top-k 2 --budget-usd 12"),
    ] {
        cluster.project.write("other.toml", neighbour.replace("concurrency = 8", limits));
        cluster.run(&format!("run other.toml {LONG} --name {name} {flags}")).exits(0);
    }
    cluster.until("word of the slow one", |status| {
        lane(status, &format!("{}#slow", server.url))["waits_for"]
            .to_string()
            .contains("that slow declares")
    });
    cluster.run("run s.toml --detach --stages answer").exits(0);
    eventually("its eight calls", || {
        let status = cluster.status();
        let others = status["lanes"].as_array().unwrap().len() == 4;
        (others && asked(&server, "reader").len() >= 8 + 2).then_some(())
    });
    released.store(true, Ordering::SeqCst);
    cluster.run("watch s").exits(0);
    assert!(asked(&server, "slow").len() < 10);
}

#[needs("redis-server")]
#[test]
fn jobs_that_a_slow_sweep_has_taken_do_not_keep_another_waiting() {
    let server = stand_in::start();
    let cluster = Cluster::with_workers(project(&server.url, "rpm = 1"), 1);
    cluster.run("run s.toml --detach --name slow").exits(0);
    cluster.until("it to take them", |status| lane(status, &server.url)["running"] == 23);
    cluster.project.edit("s.toml", "rpm = 1", "");
    cluster.run("run s.toml").exits(0);
    cluster.run("watch slow").exits(0);
    assert_eq!(server.requests().len(), 24);
}

#[needs("redis-server")]
#[test]
fn a_name_is_taken_from_another_owner_only_with_replace() {
    let (server, hold) = stand_in::holding();
    let mut cluster = Cluster::with_workers(project(&server.url, ""), 1);
    cluster.env.push(("USER", "ana".into()));
    cluster.run("run s.toml --detach --tag Paper,ablation --priority 3").exits(0);
    for other in ["run s.toml --top-k 2", "plan s.toml --pilot", "run s.toml"] {
        let refusal = cluster.run(&format!("{other} --owner ben")).exits(2).stderr;
        assert!(
            refusal.contains("`s` belongs to ana") && refusal.contains("--replace"),
            "{refusal}"
        );
    }
    cluster.run("run s.toml --detach --owner ANA").exits(0);
    let about = |name: &str| {
        let it = &cluster.run(&format!("status {name} --json")).exits(0).json()["sweeps"][0];
        json!([
            it["progress"]["state"],
            it["owner"],
            it["tags"],
            it["priority"],
            it["ended_at"].is_string()
        ])
    };
    assert_eq!(about("s"), json!(["running", "ana", ["ablation", "paper"], 3, false]));

    cluster.run("run s.toml --detach --top-k 2 --owner ben --replace").exits(0);
    assert_eq!(about("s"), json!(["running", "ben", [], 0, false]));
    assert_eq!(about("s@1")[0], "replaced");
    hold.store(false, Ordering::Relaxed);
}

#[needs("redis-server")]
#[test]
fn status_says_how_each_sweep_ended_and_all_that_it_cost_even_after_a_restart() {
    let server = stand_in::start();
    let mut cluster = Cluster::with_workers(project(&server.url, PRICE), 1);
    cluster.run("run s.toml --name finished --limit 5").exits(0);
    cluster.run("run s.toml --name finished").exits(0);
    cluster.run("run s.toml --name poor --model p/other --budget-usd 0.1").exits(3);
    cluster.workers.clear();
    cluster.run("run s.toml --detach --name cancelled --top-k 1").exits(0);
    cluster.run("cancel cancelled").exits(0);
    cluster.start_coordinator("");

    let status = cluster.status();
    let progress = column(status["sweeps"].as_array().unwrap(), "progress");
    assert_eq!(
        column(progress.as_array().unwrap(), "state"),
        json!(["finished", "incomplete", "cancelled"])
    );
    let finished = &sweep(&status, "finished")["progress"];
    assert_eq!(
        json!([finished["spending"]["usd"], finished["stages"][3]["done"]]),
        json!([2.4, 24])
    );
    assert_eq!(cluster.project.run("status --json").exits(0).json()["sweeps"], status["sweeps"]);
}

#[needs("redis-server")]
#[test]
fn retry_after_clean_works_unless_a_memory_is_left_to_build() {
    let server = stand_in::start();
    let mut cluster = Cluster::with_workers(project(&server.url, PRICE), 1);
    cluster.run("run s.toml --budget-usd 0.1").exits(3);
    cluster.run("clean --sweep s --yes").exits(0);
    cluster.run("retry s --budget-usd none").exits(0);

    cluster.workers.clear();
    cluster.run("run s.toml --detach --name unbuilt --fresh bm25").exits(0);
    cluster.run("cancel unbuilt").exits(0);
    cluster.run("clean --sweep s --sweep unbuilt --yes").exits(0);
    assert!(cluster.run("retry unbuilt").exits(2).stderr.contains("`clean` has removed its data"));
}
