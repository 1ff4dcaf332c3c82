//! The operator's ceilings, and the books of a cluster that many use.

use std::sync::atomic::Ordering;

use memsweep_testkit::{Simulator, eventually, needs};
use serde_json::{Value, json};

use super::harness::{Cluster, sweep};
use crate::project::{BM25, Project, SAMPLE, column, number};
use crate::stand_in;

/// A call to the stand-in costs a tenth of a cent for each of its 100 prompt tokens, and reserves that for each byte of its prompt.
fn settings(url: &str, ceilings: &str) -> String {
    let prices =
        ["reader", "other"].map(|it| format!("prices.{it} = {{ input = 1000, output = 0 }}\n"));
    format!("[ceilings]\n{ceilings}\n[[ceilings.providers]]\norigin = '{url}'\n{}", prices.concat())
}

fn cluster_under(url: &str, ceilings: &str) -> Cluster {
    let rest = format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let mut cluster = Cluster::new(Project::with_sweep(url, &rest));
    cluster.project.write("coordinator.toml", settings(url, ceilings));
    cluster.start_coordinator("--config coordinator.toml");
    cluster.add_worker("");
    cluster
}

fn ceilings(status: &Value) -> Value {
    let rows = status["ceilings"].as_array().unwrap().iter();
    rows.map(|it| json!([it["owner"], it["monthly"], it["usd"], it["usd_left"]])).collect()
}

#[needs("redis-server")]
#[test]
fn an_owners_ceiling_stops_that_owner_alone_and_a_new_one_needs_no_restart() {
    let server = stand_in::start();
    let owners = |ana| {
        format!(
            "budget_usd = 100\nowners.Ana.monthly_budget_usd = {ana}\nowners.'*'.budget_usd = 20"
        )
    };
    let cluster = cluster_under(&server.url, &owners(3));
    assert!(
        cluster.run("run s.toml --owner ana").exits(3).stdout.contains("for this owner and month")
    );
    cluster.run("run s.toml --owner ben --name other --model p/other").exits(0);

    cluster.project.write("coordinator.toml", "[ceilings]\nbudget_usd = 'lots'");
    let status = cluster.until("word of the fault", |status| status["settings_error"].is_string());
    assert_eq!(ceilings(&status)[0][2], 100.0);
    cluster.project.write("coordinator.toml", settings(&server.url, &owners(10)));
    cluster.until("the new ceiling", |status| status["settings_error"].is_null());
    cluster.run("retry s").exits(0);
    let expected = json!([
        [null, false, 100.0, 95.2],
        ["*", false, 20.0, 20.0],
        ["ana", true, 10.0, 7.6],
        ["ben", false, 20.0, 17.6]
    ]);
    assert_eq!(ceilings(&cluster.status()), expected);
}

#[needs("redis-server")]
#[test]
fn a_lowered_ceiling_stops_a_sweep_that_is_running() {
    let (server, hold) = stand_in::holding();
    let cluster = cluster_under(&server.url, "");
    cluster.project.edit("s.toml", "[providers.p]", "[providers.p]\nconcurrency = 1");
    cluster.run("run s.toml --detach").exits(0);
    eventually("a call", || server.requests().pop());
    cluster.project.write("coordinator.toml", settings(&server.url, "monthly_budget_usd = 0.15"));
    cluster.until("the ceiling", |status| status["ceilings"][0].is_object());
    hold.store(false, Ordering::Relaxed);
    assert!(cluster.run("watch s").exits(3).stdout.contains("ceiling for this month"));
    assert_eq!(server.requests().len(), 1);
}

#[needs("redis-server")]
#[test]
fn the_operators_prices_count_for_a_sweeps_cap_and_retry_raises_that() {
    let server = stand_in::start();
    let cluster = cluster_under(&server.url, "");
    assert!(
        cluster
            .run("run s.toml --budget-usd 3 --model p/unlisted")
            .exits(2)
            .stderr
            .contains("has no price")
    );
    assert!(cluster.run("run s.toml --budget-usd 3").exits(3).stdout.contains("the sweep's cap"));
    std::fs::remove_dir_all(cluster.project.path("sample")).unwrap();
    cluster.run("retry s").exits(3);
    cluster.run("retry s --budget-usd 9").exits(0);
    assert_eq!(
        json!([sweep(&cluster.status(), "s")["budget_usd"], server.requests().len()]),
        json!([9.0, 24])
    );
}

#[needs("redis-server")]
#[test]
fn a_sweep_at_the_ceiling_ends_while_another_has_a_call_open() {
    let (server, hold) = stand_in::holding();
    let cluster = cluster_under(&server.url, "budget_usd = 0.01");
    cluster.run("run s.toml --detach --name free --model p/free --limit 1").exits(0);
    eventually("a call", || server.requests().pop());
    assert!(cluster.run("run s.toml").exits(3).stdout.contains("the operator's ceiling"));
    hold.store(false, Ordering::Relaxed);
    cluster.run("watch free").exits(0);
}

#[needs("python3", "redis-server")]
#[test]
fn after_random_cancels_retries_revisions_and_restarts_the_books_are_the_providers() {
    let sims = ["p", "q"].map(|name| (name, Simulator::start("--latency-ms 60")));
    let prices = "[prices.p]\ninput = 1\noutput = 4\n[prices.q]\ninput = 2\noutput = 8";
    let rest = format!(
        "concurrency = 4\n[providers.q]\nbase_url = '{}'\nconcurrency = 4\n{prices}\n{SAMPLE}\njudges = 'q/judge-yes'\n{BM25}",
        sims[1].1.url
    );
    let mut cluster = Cluster::new(Project::with_sweep(&sims[0].1.url, &rest));
    cluster.start_coordinator("--lease 10s");
    (0..2).for_each(|_| cluster.add_worker(""));
    let mut random =
        fastrand::Rng::with_seed(std::env::var("BOOKS_SEED").map_or(21, |it| it.parse().unwrap()));
    let revise = |cluster: &Cluster, random: &mut fastrand::Rng, n: usize| {
        let (model, top_k) = (["p/a", "p/b", "q/a"][random.usize(..3)], random.usize(1..4));
        let labels = format!("--name s{n} --owner user{} --tag t{},all", n % 3, n % 2);
        cluster
            .run(&format!(
                "run s.toml --detach {labels} --model {model} --top-k {top_k} --repeats 2"
            ))
            .exits(0);
    };
    (0..8).for_each(|n| revise(&cluster, &mut random, n));
    for _ in 0..30 {
        let n = random.usize(..8);
        match random.usize(..8) {
            0 => cluster.start_coordinator("--lease 10s"),
            1 | 2 => revise(&cluster, &mut random, n),
            3 | 4 => _ = cluster.run(&format!("cancel s{n}")).exits(0),
            _ => {
                _ = cluster
                    .run(&format!("retry s{n} --detach --priority {}", random.usize(..3)))
                    .exits(0);
            }
        }
    }
    (0..8).for_each(|n| _ = cluster.run(&format!("retry s{n}")).exits(0));
    let status = cluster.until("the last replies", |status| {
        column(status["workers"].as_array().unwrap(), "jobs") == json!([0, 0])
    });

    let spend = |by: &str| {
        cluster
            .run(&format!("spend --by {by} --format json"))
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .clone()
    };
    let (mut rows, mut billed) = (spend("provider,model").into_iter(), 0.0);
    for ((provider, sim), price) in sims.iter().zip([1e-6, 2e-6]) {
        for (model, books) in sim.books()["by_model"].as_object().unwrap() {
            let (row, usd) = (
                rows.next().unwrap(),
                price * (number(&books["input_tokens"]) + 4.0 * number(&books["output_tokens"])),
            );
            assert_eq!(
                json!([row["provider"], row["model"], row["calls"]]),
                json!([provider, format!("{provider}/{model}"), books["calls"]])
            );
            assert!((number(&row["usd"]) - usd).abs() < 1e-9, "{row} {books}");
            billed += usd;
        }
    }
    assert_eq!(rows.next(), None);
    assert!(sims.iter().all(|(_, sim)| sim.count("calls") > 100));
    for by in ["sweep", "owner", "tag", "account", "day"] {
        assert!(
            (spend(by).iter().map(|row| number(&row["usd"])).sum::<f64>() - billed).abs() < 1e-9,
            "{by}"
        );
    }
    for name in (0..8).map(|n| format!("s{n}")) {
        let (shown, cost) = (
            &sweep(&status, &name)["progress"]["spending"],
            &cluster.project.report(&name)["cost"],
        );
        assert!(
            ["usd", "calls", "usd_unknown_max"].iter().all(|it| shown[it] == cost[it]),
            "{shown} {cost}"
        );
    }
}

#[needs("redis-server")]
#[test]
fn money_that_settling_frees_does_not_raise_a_runs_budget() {
    let (server, hold) = stand_in::holding();
    let mut cluster = cluster_under(&server.url, "");
    cluster.project.edit("s.toml", "[providers.p]", "[providers.p]\nconcurrency = 1");
    cluster.start_coordinator("--config coordinator.toml --lease 1s");
    cluster.run("run s.toml --detach --system no-context").exits(0);
    eventually("a call", || server.requests().pop());
    cluster.workers.clear();
    eventually("the lost call", || {
        cluster.run("spend --calls --held").stdout.lines().nth(1).map(drop)
    });
    cluster.run("cancel s").exits(0);

    cluster.start_coordinator("--config coordinator.toml");
    cluster.run("retry s --detach --run-budget 2").exits(0);
    cluster.run("settle --usd 0 --yes").exits(0);
    hold.store(false, Ordering::Relaxed);
    cluster.add_worker("");
    cluster.run("watch s").exits(3);
    // A run stops one reservation short of its cap, which is what the lost call had held.
    assert!(number(&cluster.project.report("s")["cost"]["usd"]) < 1.85);
}
