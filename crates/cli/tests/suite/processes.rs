//! What a laptop or a shell does to a process: a closed terminal, a full pipe, an empty variable.

use std::io::Write;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use itertools::Itertools;
use memsweep_testkit::{Process, eventually, needs};

use crate::bridge::python;
use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, wrapped};
use crate::stand_in;

/// Runs its arguments in a terminal, and closes that when its own stdin closes. As a shell does, it
/// then sends one more SIGHUP.
const TERMINAL: &str = "
import os, pty, select, signal, sys, time
signal.signal(signal.SIGHUP, signal.SIG_DFL)
child, terminal = pty.fork()
if child == 0:
    os.execv(sys.argv[1], sys.argv[1:])
while 0 not in select.select([0, terminal], [], [])[0]:
    os.read(terminal, 65536)
os.close(terminal)
time.sleep(0.5)
os.kill(child, signal.SIGHUP)
time.sleep(0.5)
open('closed', 'w').close()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
";

fn sweep(url: &str) -> Project {
    Project::with_sweep(
        url,
        &format!("concurrency = 4\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
    )
}

fn state(project: &Project) -> String {
    project.run("status").stdout.lines().next().unwrap_or_default().to_owned()
}

#[needs("python3")]
#[test]
fn a_closed_terminal_keeps_the_calls_in_flight() {
    let (server, hold) = stand_in::holding();
    let project = sweep(&server.url);
    let mut terminal = wrapped(&[&python(), "-c", TERMINAL], &project.command("run s.toml"));
    let mut terminal = Process(terminal.stdin(Stdio::piped()).spawn().unwrap());
    eventually("a call", || server.requests().pop());
    drop(terminal.0.stdin.take());
    eventually("the terminal to close", || project.path("closed").exists().then_some(()));
    hold.store(false, Ordering::Relaxed);
    assert_eq!(terminal.wait().code(), Some(3));
    assert_eq!(state(&project), "s@1: cancelled");
    assert!(server.requests().len() <= 4);

    project.run("run s.toml").exits(0);
    assert_eq!(server.requests().len(), 24);
}

#[needs("nohup")]
#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let (server, hold) = stand_in::holding();
    let project = sweep(&server.url);
    let mut nohup = wrapped(&["nohup"], &project.command("run s.toml"));
    let mut run = Process::start(&mut nohup, &project.path("log")).unwrap();
    eventually("a call", || server.requests().pop());
    run.signal("HUP");
    assert_eq!(state(&project), "s@1: running");
    hold.store(false, Ordering::Relaxed);
    assert_eq!(run.wait().code(), Some(0));
}

#[test]
fn a_killed_run_is_not_said_to_be_running() {
    let (server, hold) = stand_in::holding();
    let project = sweep(&server.url);
    let run = project.start("run s.toml");
    eventually("a call", || server.requests().pop());
    assert_eq!(state(&project), "s@1: running");
    drop(run);
    assert_eq!(state(&project), "s@1: interrupted");
    hold.store(false, Ordering::Relaxed);
}

/// A stream that takes not one byte more, and its other end, which nobody reads.
fn full_stream() -> (Stdio, UnixStream) {
    let (mut stream, unread) = UnixStream::pair().unwrap();
    stream.set_nonblocking(true).unwrap();
    while stream.write(&[0; 4096]).is_ok() || stream.write(&[0]).is_ok() {}
    stream.set_nonblocking(false).unwrap();
    (OwnedFd::from(stream).into(), unread)
}

/// Starts a command with its stderr full, and sends it one signal once `is_ready`. Gives its exit code.
fn interrupt_when_full(mut command: Command, is_ready: impl Fn() -> bool) -> Option<i32> {
    let (stderr, _unread) = full_stream();
    let mut process = Process(command.stdout(Stdio::null()).stderr(stderr).spawn().unwrap());
    eventually("it to be under way", || is_ready().then_some(()));
    process.signal("INT");
    process.wait().code()
}

#[test]
fn ctrl_c_ends_a_run_whose_output_is_not_read() {
    let project = Project::new();
    let (stdout, _unread) = full_stream();
    let mut run = project.command("run");
    let mut run = Process(run.stdout(stdout).stderr(Stdio::null()).spawn().unwrap());
    eventually("the sweep to end", || (state(&project) == "sample@1: finished").then_some(()));
    run.signal("INT");
    assert_eq!(run.wait().code(), Some(1));

    let server = stand_in::start();
    let project = sweep(&server.url);
    let has_ended = || state(&project) == "s@1: finished";
    assert_eq!(interrupt_when_full(project.command("run s.toml"), has_ended), Some(0));
    project.run("run s.toml").exits(0);
    assert_eq!(server.requests().len(), 24);
}

#[needs("redis-server")]
#[test]
fn a_coordinator_and_a_worker_stop_although_their_logs_are_not_read() {
    let mut cluster = Cluster::new(Project::new());
    let listens = |address: &str| TcpStream::connect(address).is_ok();
    let coordinator = cluster.command("coordinator");
    assert_eq!(interrupt_when_full(coordinator, || listens(&cluster.address)), Some(0));

    cluster.start_coordinator("");
    // A worker that has to try twice writes a warning, and would wait on that before it joins.
    eventually("the coordinator", || listens(&cluster.address).then_some(()));
    let has_joined = || cluster.project.read("log").contains("has joined");
    assert_eq!(interrupt_when_full(cluster.command("worker"), has_joined), Some(0));
}

#[cfg(target_os = "linux")]
#[needs("redis-server")]
#[test]
fn a_coordinator_with_no_descriptor_left_waits_without_spinning() {
    let mut cluster = Cluster::new(Project::new());
    let limited = ["sh", "-c", "ulimit -n 64 && exec \"$@\"", "sh"];
    let coordinator = cluster.start(&mut wrapped(&limited, &cluster.command("coordinator")));
    let folder = format!("/proc/{}", coordinator.0.id());
    cluster.coordinator = Some(coordinator);
    cluster.run("status").exits(0);

    let idle = (0..80).map(|_| TcpStream::connect(&cluster.address).unwrap()).collect_vec();
    let is_open = |number| std::fs::read_link(format!("{folder}/fd/{number}")).is_ok();
    eventually("every descriptor to be taken", || (0..64).all(is_open).then_some(()));
    // In hundredths of a second of CPU time, which a busy machine can only lower.
    let cpu = || {
        let stat = std::fs::read_to_string(format!("{folder}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum::<u64>()
    };
    let before = cpu();
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(cpu() - before < 25);
    drop(idle);
    eventually("it to answer again", || (cluster.run("status").code == 0).then_some(()));
}

/// Every variable that the help of these commands names.
fn variables(project: &Project, commands: &[&str]) -> Vec<String> {
    let help: String =
        commands.iter().map(|it| project.run(&format!("{it} --help")).stdout).collect();
    let names = help.split("[env: ").skip(1).filter_map(|rest| rest.split(['=', ']']).next());
    names.map(str::to_owned).unique().collect()
}

#[needs("redis-server")]
#[test]
fn an_empty_variable_is_not_set() {
    let project = Project::new();
    let names = variables(&project, &["run", "report", "coordinator", "worker", "generate atlas"]);
    assert!(names.len() > 40 && names.contains(&"MEMSWEEP_STORE".to_owned()), "{names:?}");
    project.write("s.toml", format!("{SAMPLE}\n{BM25}"));
    for empty in ["", "' '"] {
        project.write(".env", names.iter().map(|name| format!("{name}={empty}")).join("\n"));
        for command in ["run s.toml", "report s", "status"] {
            project.run(command).exits(0);
        }
    }
    assert!(project.path(".memsweep/ledger.sqlite").exists());
    project.run("generate atlas --seed 1 --out made").exits(0);
    Cluster::with_workers(project, 1).run("run s.toml --name other").exits(0);
}
