//! `batch = true`, against stand-ins for the three makers' batch APIs.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use itertools::iproduct;
use memsweep_testkit::{Reply, eventually, needs};
use serde_json::Value;

use super::batch_api::{BatchApi, KINDS, step};
use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, finish, number};

pub(super) const BATCH: &str = "batch = true\nbatch_poll = '200ms'";
/// 24 answers and their verdicts. The first of each is an ordinary call.
pub(super) const CALLS: usize = 48;
/// Of an ordinary call, in dollars.
pub(super) const PRICE: f64 = 0.011;

pub(super) fn project(api: &BatchApi, kind: &str, settings: &str) -> Project {
    let url = format!("{}{}", api.server.url, if kind == "openai" { "/v1" } else { "" });
    let prices = "[prices.p]\ninput = 100\noutput = 100";
    Project::with_sweep(
        &url,
        &format!("kind = '{kind}'\n{settings}\n{prices}\n{SAMPLE}\njudges = 'p/judge'\n{BM25}"),
    )
}

fn ordinary_export(kind: &str) -> Vec<Value> {
    let api = BatchApi::start();
    let project = project(&api, kind, "");
    project.run("run s.toml").exits(0);
    assert_eq!(api.books().ordinary_calls(), CALLS);
    project.export("s")
}

/// The report's cost is what the stand-in has billed, and nothing is held on top.
#[track_caller]
fn assert_books_agree(api: &BatchApi, project: &Project) {
    let (cost, books) = (project.report("s")["cost"].take(), api.books());
    let billed = PRICE / 2.0 * (books.billed.len() + books.ordinary_calls()) as f64;
    assert!(
        (number(&cost["usd"]) - billed).abs() < 1e-9 && cost["usd_unknown_max"] == 0.0,
        "{cost} for {billed}"
    );
    assert_eq!(books.billed_twice(), [""; 0]);
}

#[needs("uv")]
#[test]
fn each_makers_sdk_takes_a_batch_through_the_stand_in() {
    let project = Project::new();
    project.write("clients.py", include_str!("sdk_clients.py"));
    for kind in KINDS {
        let (api, mut uv) = (BatchApi::start(), Command::new("uv"));
        uv.args(["run", "--quiet", "clients.py", kind, &api.server.url])
            .env("NO_PROXY", "127.0.0.1");
        assert_eq!(
            finish(uv.current_dir(project.path(""))).exits(0).stdout.matches("Reply").count(),
            3
        );
    }
}

#[test]
fn batches_give_the_ordinary_export_at_half_the_price_and_only_failed_lines_are_sent_again() {
    for kind in KINDS {
        let api = BatchApi::start();
        api.books().failures = [1, 1];
        let project = project(&api, kind, BATCH);
        let report = project.run("run s.toml --format json").exits(0).json();
        assert_eq!(project.export("s"), ordinary_export(kind));
        assert_books_agree(&api, &project);
        assert!(
            report["leaderboards"][0]["systems"][0]["seconds"].is_null(),
            "a batch has no latency"
        );
        let books = api.books();
        assert_eq!((books.billed.len(), books.ordinary_calls()), (CALLS, 2));
        let lines: usize = books.batches.iter().map(|it| it.lines).sum();
        assert_eq!(lines, CALLS - 2 + books.batches[0].lines.min(2), "{kind}");
    }
}

#[test]
fn a_kill_before_or_after_any_step_leaves_nothing_billed_twice() {
    let survives = |kind: &str, at: &'static str, is_served: bool, expected: &[Value]| {
        let (is_reached, is_dead) =
            (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let (reached, dead) = (Arc::clone(&is_reached), Arc::clone(&is_dead));
        let api = BatchApi::with(move |request, serve| {
            if step(request) != Some(at) || dead.load(SeqCst) {
                return serve();
            }
            drop(is_served.then(serve));
            reached.store(true, SeqCst);
            eventually("the kill", || dead.load(SeqCst).then(|| Reply::new(500, "")))
        });
        let project = project(&api, kind, BATCH);
        let run = project.start("run s.toml");
        eventually(at, || is_reached.load(SeqCst).then_some(()));
        drop(run);
        is_dead.store(true, SeqCst);
        project.run("run s.toml").exits(0);
        assert_eq!(project.export("s"), expected, "{kind} at {at}");
        let books = api.books();
        assert_eq!(books.billed_twice(), [""; 0], "{kind} at {at}");
        // A judge's first call may have been in flight.
        assert!(books.ordinary_calls() <= 3 && project.report("s")["cost"]["calls"] == CALLS);
    };
    let exports = KINDS.map(|kind| (kind, ordinary_export(kind)));
    thread::scope(|scope| {
        for ((kind, export), is_served) in iproduct!(&exports, [false, true]) {
            let steps = ["upload", "create", "poll", "download"]
                .into_iter()
                .skip(usize::from(*kind == "anthropic"));
            scope.spawn(move || steps.for_each(|at| survives(kind, at, is_served, export)));
        }
    });
}

#[test]
fn a_create_whose_reply_is_lost_is_looked_for_among_others_and_an_outage_is_waited_for() {
    for kind in KINDS {
        let requests = AtomicUsize::new(0);
        let api = BatchApi::with(move |request, serve| match step(request) {
            Some("create") => (serve(), Reply::new(502, "Bad Gateway")).1,
            Some(_) if requests.fetch_add(1, SeqCst) % 7 == 3 => Reply::new(503, ""),
            _ => serve(),
        });
        // The second finds batches of the same sizes that are not its own.
        for _ in 0..2 {
            api.books().billed.clear();
            let project = project(&api, kind, BATCH);
            project.run("run s.toml").exits(0);
            assert_books_agree(&api, &project);
            assert_eq!(api.books().billed.len(), CALLS);
        }
    }
}

#[test]
fn an_open_batch_is_held_against_the_cap_and_picked_up_even_without_the_setting() {
    let api = BatchApi::start();
    api.books().is_slow = true;
    let project = project(&api, "openai", BATCH);
    let mut run = project.start("run s.toml");
    eventually("every answer to be sent", || (api.books().billed.len() == 24 + 1).then_some(()));
    eventually("a notice", || {
        project.read("log").contains("waiting for a batch of p/reader").then_some(())
    });
    run.signal("INT");
    assert_eq!(run.wait().code(), Some(3));
    let cost = project.report("s")["cost"].take();
    assert!(
        cost["lost_calls"] == 23 && number(&cost["usd_unknown_max"]) > 23.0 * PRICE / 2.0,
        "{cost}"
    );

    for batch in &mut api.books().batches {
        batch.has_ended = true;
    }
    project.edit("s.toml", "batch = true", "");
    project.run("run s.toml").exits(0);
    assert_books_agree(&api, &project);
    assert_eq!(api.books().ordinary_calls(), 1 + 24);
}

/// Runs until a batch is open, and presses Ctrl-C.
fn leave_a_batch(api: &BatchApi, project: &Project, flags: &str, billed: usize) {
    api.books().is_slow = true;
    let mut run = project.start(&format!("run s.toml {flags}"));
    eventually("a batch", || (api.books().billed.len() >= billed).then_some(()));
    run.signal("INT");
    run.wait();
    api.books().is_slow = false;
}

#[test]
fn what_a_picked_up_batch_had_reserved_does_not_raise_the_next_runs_cap() {
    let api = BatchApi::start();
    let project = project(&api, "openai", BATCH);
    leave_a_batch(&api, &project, "", 24 + 1);
    project.run("run s.toml --run-budget 0.01").exits(3);
    assert_eq!(api.books().billed.len(), 24 + 1);
    assert_books_agree(&api, &project);
}

#[test]
fn a_cap_that_an_open_batch_fills_does_not_stop_the_run_that_picks_it_up() {
    let api = BatchApi::start();
    let long_replies = format!("{BATCH}\n[models.'p/reader']\nmax_output_tokens = 8000");
    let project = project(&api, "openai", &long_replies);
    leave_a_batch(&api, &project, "--budget-usd 5", 2 + 2);
    project.run("run s.toml").exits(0);
    assert_books_agree(&api, &project);
}

#[test]
fn a_batch_that_is_cancelled_at_the_provider_is_not_sent_again() {
    let api = BatchApi::start();
    api.books().cancels = true;
    api.books().failures = [1, 0];
    let project = project(&api, "openai", BATCH);
    assert!(project.run("run s.toml").exits(3).stdout.contains("cancelled at the provider"));
    assert_eq!(project.export("s").iter().filter(|row| row["reason"] == "rejected").count(), 1);
}

#[test]
fn a_cap_holds_and_a_higher_one_resumes() {
    let api = BatchApi::start();
    let project = project(&api, "anthropic", BATCH);
    let cost =
        project.run("run s.toml --budget-usd 0.35 --format json").exits(3).json()["cost"].take();
    assert!(
        (0.03..=0.35).contains(&number(&cost["usd"])) && !api.books().batches.is_empty(),
        "{cost}"
    );
    assert_books_agree(&api, &project);
    project.run("run s.toml --budget-usd 20").exits(0);
    assert_books_agree(&api, &project);
}

#[test]
fn a_batch_that_the_queue_has_no_room_for_is_split() {
    let api = BatchApi::start();
    api.books().queue_limit = Some(8);
    let project = project(&api, "openai", BATCH);
    project.run("run s.toml").exits(0);
    assert_books_agree(&api, &project);
    assert_eq!(api.books().ordinary_calls(), 2);
}

#[test]
fn a_server_with_no_batches_is_not_paid_in_full_and_no_key_goes_to_another_origin() {
    let api = BatchApi::with(|request, serve| {
        step(request).map_or_else(serve, |_| Reply::new(404, "{}"))
    });
    let ran = project(&api, "openai", BATCH).run("run s.toml").exits(3);
    assert!(
        ran.stdout.contains("no batch could be made") && api.books().billed.len() == 2,
        "{}",
        ran.stdout
    );

    let other = BatchApi::start();
    let elsewhere = format!("{}/resume", other.server.url);
    let api = BatchApi::with(move |request, serve| match step(request) {
        Some(_) => Reply::new(200, "{}").header("x-goog-upload-url", &elsewhere),
        None => serve(),
    });
    assert!(
        project(&api, "gemini", BATCH).run("run s.toml").exits(3).stdout.contains("another origin")
    );
    assert!(other.server.requests().is_empty());
}

#[needs("redis-server")]
#[test]
fn on_a_cluster_another_worker_and_a_new_coordinator_pick_a_batch_up() {
    let api = BatchApi::start();
    api.books().is_slow = true;
    let mut cluster = Cluster::new(project(&api, "gemini", BATCH));
    cluster.start_coordinator("--lease 2s");
    cluster.add_worker("");
    cluster.run("run s.toml --detach").exits(0);
    eventually("every answer to be sent", || (api.books().billed.len() == 24 + 1).then_some(()));
    cluster.workers.clear();
    cluster.start_coordinator("--lease 2s");
    cluster.add_worker("");
    api.books().is_slow = false;
    cluster.run("watch s").exits(0);
    let books = api.books();
    assert!(
        books.billed_twice().is_empty() && books.billed.len() - books.ordinary_calls() == CALLS - 2
    );
}
