//! What a process has used, as Linux counts it.

use std::fmt;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use memsweep_testkit::Process;

use crate::harness::Cluster;
use crate::project::Project;

/// `USER_HZ`, which is the same on every architecture that Linux still has.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Seconds, in user and kernel mode.
    pub(crate) cpu: f64,
    /// The most that it has held at once.
    pub(crate) megabytes: f64,
}

impl Usage {
    pub(crate) fn of(process: u32) -> Self {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        let kilobytes = peak.map_or(0.0, |it| it.trim().parse().unwrap());
        Self { cpu: cpu(process), megabytes: kilobytes * 1024.0 / 1e6 }
    }

    /// Of the coordinator, of Redis, and of each worker.
    pub(crate) fn of_cluster(cluster: &Cluster) -> (Self, Self, Vec<Self>) {
        let of = |process: &Process| Self::of(process.0.id());
        let coordinator = of(cluster.coordinator.as_ref().unwrap());
        let redis = Self::of(cluster.redis.id().unwrap());
        (coordinator, redis, cluster.workers.iter().map(of).collect())
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.2} s of CPU and {:.0} MB", self.cpu, self.megabytes)
    }
}

/// Runs a command, which must succeed. Gives what it used, and its seconds by the clock.
pub(crate) fn measure(project: &Project, command: &mut Command) -> (Usage, f64) {
    let began = Instant::now();
    let mut process = Process::start(command, &project.path("measured")).unwrap();
    let (id, mut megabytes) = (process.0.id(), 0.0);
    // Until it is waited for, a process that has ended still shows its CPU, but not its memory.
    while stat(id)[0] != "Z" {
        megabytes = Usage::of(id).megabytes.max(megabytes);
        std::thread::sleep(Duration::from_millis(10));
    }
    let measured = (Usage { megabytes, ..Usage::of(id) }, began.elapsed().as_secs_f64());
    assert!(process.wait().success(), "{}", project.read("measured"));
    measured
}

/// The seconds of CPU that some work takes in this process.
pub(crate) fn cpu_of(work: impl FnOnce()) -> f64 {
    let before = Usage::of(std::process::id()).cpu;
    work();
    Usage::of(std::process::id()).cpu - before
}

/// The calls a second at which the coordinator would fill one core, and at which its busiest thread,
/// the ledger's writer, would. More cores raise only the first.
pub(crate) fn ceiling(cluster: &Cluster, calls: f64) -> String {
    let process = cluster.coordinator.as_ref().unwrap().0.id();
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let threads = threads.map(|it| format!("{process}/task/{}", it.unwrap().file_name().display()));
    let (all, writer) = (cpu(process), threads.map(cpu).fold(0.0, f64::max));
    format!(
        "the coordinator served {:.0} calls a second of CPU, and its writer {:.0}",
        calls / all,
        calls / writer
    )
}

fn cpu(task: impl fmt::Display) -> f64 {
    stat(task)[11..13].iter().map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

/// The fields after the program's name.
fn stat(task: impl fmt::Display) -> Vec<String> {
    let line = fs::read_to_string(format!("/proc/{task}/stat")).unwrap();
    line.rsplit_once(')').unwrap().1.split_whitespace().map(str::to_owned).collect()
}
