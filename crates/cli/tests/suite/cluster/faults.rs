//! Whatever dies, the export is the clean run's, and only calls in flight are repeated.

use std::process::Command;
use std::time::Duration;

use memsweep_testkit::{Process, Simulator, eventually, needs};

use super::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, real_slice};

const WORKERS: usize = 3;
const CALLS_PER_WORKER: u64 = 3;
const LEASE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
enum Fault {
    KillWorker,
    FreezeWorker,
    KillCoordinator,
    FreezeCoordinator,
    EmptyRedis,
    RestartRedis,
}

impl Fault {
    const ALL: [Self; 6] = [
        Self::KillWorker,
        Self::FreezeWorker,
        Self::KillCoordinator,
        Self::FreezeCoordinator,
        Self::EmptyRedis,
        Self::RestartRedis,
    ];

    /// Gives the most calls that it can cause to be repeated.
    fn strike(self, cluster: &mut Cluster, random: &mut fastrand::Rng) -> u64 {
        let (worker, outage) = (random.usize(..WORKERS), Duration::from_millis(random.u64(..800)));
        match self {
            Self::KillWorker => {
                cluster.workers.remove(worker);
                add_worker(cluster);
            }
            Self::FreezeWorker => freeze(&cluster.workers[worker], outage),
            Self::FreezeCoordinator => freeze(cluster.coordinator.as_ref().unwrap(), outage),
            Self::KillCoordinator => {
                cluster.coordinator = None;
                std::thread::sleep(outage);
                start_coordinator(cluster);
            }
            Self::EmptyRedis => assert_eq!(cluster.redis.say("FLUSHALL"), "+OK"),
            Self::RestartRedis => {
                cluster.redis.kill();
                std::thread::sleep(outage);
                cluster.redis.restart();
            }
        }
        // Workers hold their replies until there is a coordinator, so only their own faults cost.
        if matches!(self, Self::KillWorker | Self::FreezeWorker) { CALLS_PER_WORKER } else { 0 }
    }
}

fn freeze(process: &Process, past_the_lease: Duration) {
    process.signal("STOP");
    std::thread::sleep(LEASE + Duration::from_millis(500) + past_the_lease);
    process.signal("CONT");
}

fn add_worker(cluster: &mut Cluster) {
    cluster.add_worker(&format!("--concurrency {CALLS_PER_WORKER}"));
}

fn start_coordinator(cluster: &mut Cluster) {
    cluster.start_coordinator(&format!("--lease {}s", LEASE.as_secs()));
}

/// Strikes with every fault `rounds` times, in an order and at moments that the seed decides.
fn survive(seed: u64, rounds: usize) {
    let benchmarks = real_slice("['p/judge-yes-a', 'p/judge-yes-b', 'p/judge-no']");
    let (benchmarks, calm, sim) =
        (benchmarks, Simulator::start(""), Simulator::start("--latency-ms 100"));
    let systems = (1..=rounds).map(|round| round * 5).collect::<Vec<_>>();
    let rest = format!(
        "rpm = 60000\n{benchmarks}{BM25}\ntop_k = {systems:?}
         [[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'"
    );
    let clean = Project::with_sweep(&calm.url, &rest);
    clean.run("run s.toml").exits(0);

    let mut cluster = Cluster::new(Project::with_sweep(&sim.url, &rest));
    start_coordinator(&mut cluster);
    (0..WORKERS).for_each(|_| add_worker(&mut cluster));
    let mut client = cluster.start(&mut cluster.command("run s.toml"));

    let mut random = fastrand::Rng::with_seed(seed);
    let mut faults = Fault::ALL.repeat(rounds);
    random.shuffle(&mut faults);
    let mut in_flight = 0;
    for fault in &faults {
        let due = sim.count("calls") + random.u64(1..40);
        eventually("more calls", || {
            assert!(
                client.0.try_wait().unwrap().is_none(),
                "seed {seed}: it ended before {fault:?}"
            );
            (sim.count("calls") >= due).then_some(())
        });
        in_flight += fault.strike(&mut cluster, &mut random);
    }

    let exit = client.wait().code();
    let story = format!("seed {seed}: {faults:?}\n{}", cluster.project.read("log"));
    assert_eq!(exit, Some(0), "{story}");
    assert_eq!(cluster.project.export("s"), clean.export("s"), "{story}");
    let repeated = sim.count("billed_again");
    assert!(repeated <= in_flight, "{repeated} calls repeated; {story}");
    assert_eq!(sim.count("calls") - repeated, calm.count("calls"), "{story}");
    let cost = &cluster.project.report("s")["cost"];
    let (known, lost) = (cost["calls"].as_u64().unwrap(), cost["lost_calls"].as_u64().unwrap());
    assert!((known..=known + lost).contains(&sim.count("calls")), "{cost}; {story}");
}

#[needs("python3", "redis-server", "shared")]
#[test]
fn every_fault_once() {
    survive(1, 1);
}

#[test]
#[ignore = "the long form, which takes about eight minutes"]
fn every_fault_many_times_under_many_seeds() {
    let first = std::env::var("FAULT_SEED").map_or(2, |seed| seed.parse().unwrap());
    (first..first + 6).for_each(|seed| survive(seed, 4));
}

#[needs("python3", "redis-server")]
#[test]
fn a_full_disk_stops_the_coordinator_cleanly_and_the_sweep_resumes() {
    let sim = Simulator::start("");
    let rest = format!("{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}");
    let mut cluster = Cluster::new(Project::with_sweep(&sim.url, &rest));
    // A limit of 3 MB on a file's size stands in for a disk, which only root could make.
    let plain = cluster.command("coordinator --lease 2s");
    let mut cramped = Command::new("sh");
    cramped
        .args(["-c", "ulimit -f 6000 && exec \"$@\"", "sh"])
        .arg(plain.get_program())
        .args(plain.get_args());
    cramped.current_dir(cluster.project.path("")).envs(cluster.env.clone());
    cramped.env_remove("XDG_DATA_HOME").env("HOME", cluster.project.path(""));
    let mut coordinator = cluster.start(&mut cramped);
    cluster.run("run s.toml --detach --repeats 10").exits(0);
    cluster.add_worker("--concurrency 4");

    assert_eq!(coordinator.wait().code(), Some(1));
    assert!(cluster.project.read("log").contains("error: the store failed"));
    assert_eq!(cluster.project.report("s")["complete"], false);
    cluster.start_coordinator("");
    cluster.run("watch s").exits(0);
    assert_eq!(
        (sim.count("calls"), &cluster.project.report("s")["cost"]["calls"]),
        (480, &480.into())
    );
}
