//! Promise 6: trouble at a provider that passes costs time, and no questions.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use memsweep_testkit::{Reply, Server, Simulator, eventually, needs};
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, NOWHERE, Project, SAMPLE, column, number};
use crate::stand_in;

/// A dollar for a million tokens.
const PRICES: &str = "[prices.p]\ninput = 1\noutput = 1";

/// 504 questions over three systems, and about 1,000 calls.
fn sweep(top: &str, url: &str, provider: &str) -> Project {
    let project = Project::new();
    let systems =
        format!("{BM25}\n[[systems]]\nname = 'no-context'\n[[systems]]\nname = 'full-context'");
    let rest = format!("{provider}\n{PRICES}\n{SAMPLE}\njudges = 'p/judge-yes'\n{systems}");
    project.sweep(&format!("repeats = 7\n{top}"), url, &rest);
    project
}

fn small_sweep(url: &str, provider: &str) -> Project {
    Project::with_sweep(url, &format!("{provider}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"))
}

fn scored(project: &Project) -> Vec<Value> {
    project.export("s").into_iter().filter(|row| !row["score"].is_null()).collect()
}

fn reasons(project: &Project, sweep: &str) -> Value {
    column(project.report(sweep)["unscored"].as_array().unwrap(), "reason")
}

fn billed(sim: &Simulator) -> f64 {
    (sim.count("input_tokens") + sim.count("output_tokens")) as f64 / 1e6
}

/// What the sweep costs when nothing goes wrong.
fn usual_cost() -> f64 {
    let sim = Simulator::start("");
    sweep("", &sim.url, "").run("run s.toml").exits(0);
    billed(&sim)
}

/// Waits until both the log and `status` say this.
fn wait_for_notice(project: &Project, words: &str) {
    eventually("a line in the log", || project.read("log").contains(words).then_some(()));
    eventually("a line in `status`", || {
        project.run("status s").stdout.contains(words).then_some(())
    });
}

#[needs("python3")]
#[test]
fn an_outage_is_waited_out_with_few_requests_and_the_user_is_told() {
    let sim = Simulator::start("--latency-ms 20");
    sim.incident(&json!({"status": 503, "after": 300, "seconds": 40}));
    let project = sweep("", &sim.url, "");
    let mut run = project.start("run s.toml");
    wait_for_notice(&project, "HTTP 503");
    assert!(project.read("log").contains("waiting since 20"));
    assert_eq!(run.wait().code(), Some(0), "{}", project.read("log"));
    assert_eq!(scored(&project).len(), 504);
    assert!(sim.count("faults") <= 100, "{}", sim.books());
    assert!(!project.run("status s").stdout.contains("waiting since"));
}

#[needs("python3")]
#[test]
fn an_outage_is_waited_for_by_a_later_run_too_and_no_longer_than_its_timeout() {
    let sim = Simulator::start("");
    sim.incident(&json!({"status": 502, "after": 10, "seconds": 16}));
    let project = small_sweep(&sim.url, "outage_timeout = '1s'\nconcurrency = 1");
    project.run("run s.toml").exits(3);
    assert_eq!(
        (scored(&project).len(), reasons(&project, "s")),
        (10, json!(["provider_unavailable"]))
    );
    project.edit("s.toml", "outage_timeout = '1s'", "");
    project.run("run s.toml").exits(0);
}

#[test]
fn a_wrong_address_is_not_waited_for() {
    let server = Server::start(|_| Reply::new(404, "no such page"));
    for (url, reason, words) in
        [(NOWHERE, "provider_unavailable", "cannot connect"), (&server.url, "rejected", "HTTP 404")]
    {
        let project = small_sweep(url, "");
        assert!(project.run("run s.toml").exits(3).stderr.contains(words));
        assert_eq!(reasons(&project, "s"), json!([reason]));
    }
}

#[needs("python3")]
#[test]
fn stray_refusals_cost_no_question() {
    let sim = Simulator::start("--latency-ms 5");
    for (status, after) in [(404, 0), (403, 200), (401, 400), (302, 600)] {
        sim.incident(&json!({"status": status, "after": after, "count": 1}));
    }
    let project = sweep("", &sim.url, "");
    project.run("run s.toml").exits(0);
    assert_eq!((scored(&project).len(), sim.count("faults")), (504, 4));
}

#[needs("python3")]
#[test]
fn a_revoked_key_stops_its_lanes() {
    let sim = Simulator::start("--latency-ms 5");
    sim.incident(&json!({"status": 401, "after": 300}));
    let project = sweep("", &sim.url, "");
    let said = project.run("run s.toml").exits(3).stderr;
    assert!(said.contains("stopped calling p/") && said.contains("HTTP 401"), "{said}");
    assert_eq!(reasons(&project, "s"), json!(["rejected"]));
    assert!(sim.count("faults") <= 100, "{}", sim.books());
}

#[needs("redis-server")]
#[test]
fn a_refused_parameter_stops_no_other_sweep() {
    let server = Server::start(|request| {
        std::thread::sleep(Duration::from_millis(20));
        match request.json.get("odd") {
            Some(_) => Reply::new(400, r#"{"error": {"code": "unsupported_parameter"}}"#),
            None => stand_in::reply(request),
        }
    });
    let cluster = Cluster::with_workers(small_sweep(&server.url, "concurrency = 2"), 1);
    let odd = cluster.project.read("s.toml") + "[models.'p/reader']\nextra_body.odd = 1";
    cluster.project.write("t.toml", odd);
    cluster.run("run s.toml --repeats 10 --detach").exits(0);
    cluster.run("run t.toml").exits(3);
    cluster.run("watch s").exits(0);
    assert_eq!(reasons(&cluster.project, "t"), json!(["rejected"]));
    assert!(server.requests().iter().filter(|it| it.json.get("odd").is_some()).count() <= 4);
}

#[needs("python3")]
#[test]
fn a_504_that_is_billed_stays_within_the_cap_and_the_books() {
    let (cap, sim) = (usual_cost(), Simulator::start("--latency-ms 5"));
    sim.incident(&json!({"status": 504, "every": 3, "billed": true}));
    let project = sweep(&format!("budget_usd = {cap}"), &sim.url, "");
    project.run("run s.toml").exits(3);
    let cost = &project.report("s")["cost"];
    assert!(number(&cost["usd"]) < billed(&sim), "{cost}");
    assert!(
        billed(&sim) <= cap.min(number(&cost["usd"]) + number(&cost["usd_unknown_max"])),
        "{cost}"
    );
}

#[needs("python3")]
#[test]
fn resets_tie_up_little_of_a_cap_and_leave_the_systems_level() {
    let (cap, sim) = (2.0 * usual_cost(), Simulator::start("--latency-ms 20"));
    sim.incident(&json!({"status": 0, "after": 100, "seconds": 5, "billed": true}));
    let project = sweep(&format!("budget_usd = {cap}"), &sim.url, "");
    let report = project.run("run s.toml --format json").exits(0).json();
    assert!(number(&report["cost"]["usd_unknown_max"]) < cap / 2.0, "{}", report["cost"]);
    let by_system = scored(&project).into_iter().counts_by(|row| row["system"].to_string());
    assert_eq!(by_system.into_values().collect_vec(), [168; 3]);
}

#[needs("python3")]
#[test]
fn no_request_is_billed_more_than_three_times() {
    for status in [200, 504, 0] {
        let sim = Simulator::start("");
        sim.incident(&json!({"status": status, "after": 5, "billed": true}));
        let project = small_sweep(&sim.url, "outage_timeout = '2s'");
        project.run("run s.toml").exits(3);
        assert!(sim.count("most_billed") <= 3, "{status}: {}", sim.books());
    }
}

#[test]
fn one_request_whose_reply_is_never_readable_costs_three_calls_and_one_question() {
    let unlucky = Mutex::new(None);
    let server = Server::start(move |request| {
        if *unlucky.lock().unwrap().get_or_insert_with(|| request.body.clone()) == request.body {
            return Reply::new(200, "<html>");
        }
        stand_in::reply(request)
    });
    let project = small_sweep(&server.url, "");
    project.run("run s.toml").exits(3);
    assert_eq!((scored(&project).len(), reasons(&project, "s")), (23, json!(["bad_reply"])));
    assert_eq!(
        server.requests().iter().counts_by(|it| it.body.clone()).into_values().max(),
        Some(3)
    );
}

#[test]
fn a_wait_is_reckoned_on_the_providers_clock() {
    let requests = AtomicUsize::new(0);
    let server = Server::start(move |request| match requests.fetch_add(1, Ordering::Relaxed) {
        3 => Reply::new(429, "")
            .header("date", "Fri, 01 Jan 2100 00:00:00 GMT")
            .header("retry-after", "Fri, 01 Jan 2100 00:00:02 GMT"),
        _ => stand_in::reply(request),
    });
    small_sweep(&server.url, "").run("run s.toml").exits(0);
}

/// A provider that replies only once the flag is set.
fn held() -> (Server, Arc<AtomicBool>) {
    let release = Arc::new(AtomicBool::new(false));
    let is_released = Arc::clone(&release);
    let server = Server::start(move |request| {
        eventually("the test to go on", || is_released.load(Ordering::SeqCst).then_some(()));
        stand_in::reply(request)
    });
    (server, release)
}

#[test]
fn a_provider_that_hangs_is_named() {
    let (server, release) = held();
    let project = small_sweep(&server.url, "");
    let mut run = project.start("run s.toml");
    wait_for_notice(&project, "for p/reader: no reply yet");
    release.store(true, Ordering::SeqCst);
    assert_eq!(run.wait().code(), Some(0));
}

#[test]
fn replies_that_came_during_a_long_sleep_are_kept() {
    let (server, release) = held();
    let project = small_sweep(&server.url, "timeout = '5s'\nconcurrency = 8");
    let mut run = project.start("run s.toml");
    eventually("calls in flight", || (server.requests().len() == 8).then_some(()));
    run.signal("STOP");
    release.store(true, Ordering::SeqCst);
    std::thread::sleep(Duration::from_secs(7));
    run.signal("CONT");
    assert_eq!(run.wait().code(), Some(0));
    assert_eq!(
        (server.requests().len(), &project.report("s")["cost"]["lost_calls"]),
        (24, &0.into())
    );
}
