//! Several commands on one local store at once.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memsweep_testkit::{Process, Server, Simulator, eventually, needs};

use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in::{self, asked};

const RULES: &str = "judges = 'builtin/rules'";

/// The sweep `s`, whose calls are in flight until the flag is cleared.
fn running() -> (Project, Server, Arc<AtomicBool>, Process) {
    let (server, hold) = stand_in::holding();
    let rest = format!("concurrency = 4\n{SAMPLE}\n{RULES}\n{BM25}");
    let project = Project::with_sweep(&server.url, &rest);
    let first = project.start("run s.toml");
    eventually("the first run's calls", || server.requests().pop());
    (project, server, hold, first)
}

fn wait_for(project: &Project, words: &str) {
    eventually(words, || project.read("log").contains(words).then_some(()));
}

#[needs("python3")]
#[test]
fn two_runs_stay_within_one_limit_together() {
    let sim = Simulator::start("--latency-ms 100");
    let rest = format!("concurrency = 3\n{SAMPLE}\n{RULES}\n{BM25}");
    let project = Project::with_sweep(&sim.url, &rest);
    let start =
        |name| project.start(&format!("run s.toml --name {name} --model p/{name} --repeats 3"));
    for mut run in ["a", "b", "c"].map(start) {
        assert!(run.wait().success(), "{}", project.read("log"));
    }
    assert_eq!([sim.count("calls"), sim.count("peak_in_flight")], [3 * 72, 3]);
    assert!(["a", "b", "c"].iter().all(|name| project.report(name)["cost"]["calls"] == 72));
}

#[test]
fn when_the_first_run_ends_the_second_carries_on_and_pays_for_nothing_twice() {
    for signal in ["KILL", "INT"] {
        let (project, server, hold, mut first) = running();
        project.write(
            "t.toml",
            project.read("s.toml").replace("reader", "other").replace("= 4", "= 8"),
        );
        let mut second = project.start("run t.toml");
        eventually("the second run's calls", || asked(&server, "other").pop());
        first.signal(signal);
        if signal == "INT" {
            wait_for(&project, "Stopping");
        }
        hold.store(false, Ordering::Relaxed);
        assert!(!first.wait().success());
        assert!(second.wait().success(), "{}", project.read("log"));
        assert_eq!(project.report("t")["cost"]["calls"], 24);
        assert_eq!(asked(&server, "other").len(), 24, "{signal}");
        assert!(project.run("status s").exits(0).stdout.contains("s@1"));
        assert_eq!(
            project.run("status s --json").json()["sweeps"][0]["progress"]["running"],
            false
        );
        project.run("run s.toml").exits(0);
    }
}

#[test]
fn a_run_that_is_killed_gives_its_share_back_to_the_first() {
    let (project, server, hold, mut first) = running();
    project
        .write("t.toml", project.read("s.toml").replace("reader", "other").replace("= 4", "= 8"));
    let second = project.start("run t.toml");
    eventually("the second run's calls", || asked(&server, "other").pop());
    let is_running =
        || project.run("status t --json").json()["sweeps"][0]["progress"]["running"] == true;
    assert!(is_running());
    drop(second);
    eventually("its end to be seen", || (!is_running()).then_some(()));
    hold.store(false, Ordering::Relaxed);
    assert!(first.wait().success());
}

#[test]
fn status_and_watch_follow_a_run_and_another_run_of_its_name_waits_for_it() {
    let (project, server, hold, mut first) = running();
    let status = project.run("status --json").exits(0).json();
    assert_eq!(status["sweeps"][0]["progress"]["running"], true);
    assert!(status["lanes"].to_string().contains("reader"), "{status}");
    assert_eq!(project.report("s")["unscored"][0]["reason"], "pending");
    project.run("priority s 2").exits(0);

    let (mut watch, mut again) = (project.start("watch s"), project.start("run s.toml"));
    wait_for(&project, "Waiting for another run of `s`");
    hold.store(false, Ordering::Relaxed);
    assert!([&mut first, &mut watch, &mut again].iter_mut().all(|it| it.wait().success()));
    assert_eq!(server.requests().len(), 24);
    assert!(project.run("cancel s").exits(2).stderr.contains("no sweep is running"));
}

#[test]
fn cancel_stops_a_run_in_another_terminal_and_keeps_its_calls() {
    let (project, server, hold, mut first) = running();
    project.run("cancel s").exits(0);
    hold.store(false, Ordering::Relaxed);
    assert_eq!(first.wait().code(), Some(3));
    project.run("run s.toml").exits(0);
    assert_eq!(server.requests().len(), 24);
}

#[test]
fn runs_meet_at_a_socket_that_only_their_user_can_reach() {
    let (project, _server, hold, mut first) = running();
    let socket = PathBuf::from(project.read(".memsweep/lock"));
    let folder = socket.parent().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    hold.store(false, Ordering::Relaxed);
    assert!(first.wait().success() && !folder.exists());
}

#[test]
fn a_suspended_run_keeps_no_other_waiting() {
    let (project, server, hold, mut first) = running();
    project.write("t.toml", project.read("s.toml").replace("reader", "other"));
    eventually("all its slots to be taken", || server.requests().get(3).cloned());
    first.signal("STOP");
    assert!(project.run("run t.toml").exits(2).stderr.contains("resume it with `fg`"));
    first.signal("CONT");

    project.edit("t.toml", "= 4", "= 5");
    let mut second = project.start("run t.toml");
    eventually("the second run's call", || asked(&server, "other").pop());
    second.signal("STOP");
    hold.store(false, Ordering::Relaxed);
    assert!(first.wait().success());
    second.signal("CONT");
    assert!(second.wait().success(), "{}", project.read("log"));
    assert_eq!(asked(&server, "other").len(), 24);
}

#[test]
fn a_suspended_run_that_holds_every_slot_loses_them() {
    let (server, hold) = stand_in::holding();
    let other = stand_in::start();
    let rest = format!(
        "concurrency = 1\n[providers.q]\nbase_url = '{}'\n{SAMPLE}\njudges = 'p/judge'\n{BM25}",
        other.url
    );
    let project = Project::with_sweep(&server.url, &rest);
    let (idle, release) = stand_in::holding();
    project.write("idle.toml", project.read("s.toml").replace(&server.url, &idle.url));
    let mut host = project.start("run idle.toml");
    eventually("the host's call", || idle.requests().pop());
    let mut suspended = project.start("run s.toml");
    eventually("a call", || server.requests().pop());
    suspended.signal("STOP");
    hold.store(false, Ordering::Relaxed);
    project.run("run s.toml --name third --model q/reader --limit 2").exits(0);
    suspended.signal("CONT");
    release.store(false, Ordering::Relaxed);
    assert!(suspended.wait().success() && host.wait().success(), "{}", project.read("log"));
}
