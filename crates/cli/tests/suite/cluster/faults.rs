//! Whatever dies or is damaged, the export is the clean run's, and only calls in flight are repeated.

use std::env;
use std::panic::catch_unwind;
use std::process::Command;
use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use memsweep_testkit::{Process, Simulator, eventually, needs};
use serde_json::{Value, json};

use super::harness::Cluster;
use crate::damage::{Blob, REMEDY, blobs, damage};
use crate::project::{BM25, Project, SAMPLE, real_slice};

const WORKERS: usize = 3;
const CALLS_PER_WORKER: u64 = 3;
const LEASE: Duration = Duration::from_secs(3);
/// A reader, an embedder and three judges.
const MODELS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    KillWorker,
    FreezeWorker,
    KillCoordinator,
    FreezeCoordinator,
    EmptyRedis,
    RestartRedis,
    Outage,
    StrayError,
    DamageBlob,
}

impl Fault {
    const ALL: [Self; 9] = [
        Self::KillWorker,
        Self::FreezeWorker,
        Self::KillCoordinator,
        Self::FreezeCoordinator,
        Self::EmptyRedis,
        Self::RestartRedis,
        Self::Outage,
        Self::StrayError,
        Self::DamageBlob,
    ];
}

/// A sweep, and what it gives when nothing goes wrong.
struct CleanRun {
    /// How often each fault strikes. The sweep's size follows it.
    rounds: usize,
    sweep: String,
    export: Vec<Value>,
    calls: u64,
}

impl CleanRun {
    fn new(rounds: usize) -> Self {
        let benchmarks = real_slice("['p/judge-yes-a', 'p/judge-yes-b', 'p/judge-no']");
        let top_k = (1..=rounds).map(|round| round * 5).collect::<Vec<_>>();
        let sweep = format!(
            "rpm = 60000\n{benchmarks}{BM25}\ntop_k = {top_k:?}
             [[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'"
        );
        let sim = Simulator::start("");
        let project = Project::with_sweep(&sim.url, &sweep);
        project.run("run s.toml").exits(0);
        Self { rounds, sweep, export: project.export("s"), calls: sim.count("calls") }
    }
}

/// The same sweep on a cluster, under faults.
struct Trial {
    client: Process,
    cluster: Cluster,
    sim: Simulator,
    random: Rng,
    /// The seed, and each fault so far.
    story: Vec<String>,
    /// Whether a blob has been damaged since the client started.
    is_damaged: bool,
    /// The calls that workers may have had in flight when they were struck.
    in_flight: u64,
}

impl Trial {
    fn start(seed: u64, sweep: &str) -> Self {
        let sim = Simulator::start("--latency-ms 100");
        let mut cluster = Cluster::new(Project::with_sweep(&sim.url, sweep));
        start_coordinator(&mut cluster);
        (0..WORKERS).for_each(|_| add_worker(&mut cluster));
        let (client, story) = (start_client(&cluster), vec![format!("seed {seed}")]);
        let random = Rng::with_seed(seed);
        Self { client, cluster, sim, random, story, is_damaged: false, in_flight: 0 }
    }

    fn wait_for_turn(&mut self, fault: Fault, after_outage: bool) {
        // Half of the faults that follow an outage strike during it.
        let calls = if after_outage && self.random.bool() { 0 } else { self.random.u64(1..40) };
        let due = self.sim.count("calls") + calls;
        eventually("more calls", || {
            assert!(!self.has_ended(), "it ended before {fault:?}; {}", self.story());
            sleep(Duration::from_millis(40));
            let books = self.sim.books();
            // Errors from a model that has never served are taken for a wrong address.
            let models = books["by_model"].as_object().unwrap().values();
            let is_ready = !matches!(fault, Fault::Outage | Fault::StrayError)
                || models.filter(|it| it["calls"].as_u64() > Some(self.in_flight)).count()
                    == MODELS;
            (is_ready && books["calls"].as_u64() >= Some(due)).then_some(())
        });
    }

    /// Only damage may end a run badly. It is then run again, as its message says.
    fn has_ended(&mut self) -> bool {
        let coordinator = self.cluster.coordinator.iter_mut();
        let mut servers = coordinator.chain(&mut self.cluster.workers);
        let died = servers.any(|server| server.0.try_wait().unwrap().is_some());
        assert!(!died, "a coordinator or a worker ended by itself; {}", self.story());
        let Some(exit) = self.client.0.try_wait().unwrap() else { return false };
        if !std::mem::take(&mut self.is_damaged) {
            assert!(exit.success(), "{exit}; {}", self.story());
            return true;
        }
        let said = self.cluster.project.read("client");
        assert!(exit.success() || said.contains(REMEDY), "{exit}; {}", self.story());
        self.story.push(format!("run again after {exit}"));
        self.client = start_client(&self.cluster);
        false
    }

    fn strike(&mut self, fault: Fault) {
        let Self { cluster, random, sim, story, .. } = self;
        let (worker, pause) = (random.usize(..WORKERS), Duration::from_millis(random.u64(..800)));
        story.push(format!("{fault:?} at call {}", sim.count("calls")));
        let mut incident = |fields: Value| {
            sim.incident(&fields);
            story.push(fields.to_string());
        };
        match fault {
            Fault::KillWorker => {
                cluster.workers.remove(worker);
                add_worker(cluster);
            }
            Fault::FreezeWorker => freeze(&cluster.workers[worker], pause),
            Fault::FreezeCoordinator => freeze(cluster.coordinator.as_ref().unwrap(), pause),
            Fault::KillCoordinator => {
                cluster.coordinator = None;
                sleep(pause);
                start_coordinator(cluster);
            }
            Fault::EmptyRedis => assert_eq!(cluster.redis.say("FLUSHALL"), "+OK"),
            Fault::RestartRedis => {
                cluster.redis.kill();
                sleep(pause);
                cluster.redis.restart();
            }
            Fault::Outage => {
                // The simulator takes 0 for a reset.
                let status = random.choice([500, 502, 503, 529, 504, 0]).unwrap();
                let (billed, seconds) = (matches!(status, 504 | 0), random.u64(1..=8));
                incident(json!({"status": status, "billed": billed, "seconds": seconds}));
            }
            Fault::StrayError => {
                incident(json!({"status": random.choice([404, 403, 401]), "count": 1}));
            }
            Fault::DamageBlob => {
                let mut kinds = Blob::ALL;
                random.shuffle(&mut kinds);
                let stored = |kind| Some((kind, random.choice(blobs(&cluster.project, kind))?));
                let (kind, hash) = kinds.into_iter().find_map(stored).unwrap();
                damage(&cluster.project, hash);
                story.push(format!("{kind:?} {hash:.12}"));
                self.is_damaged = true;
            }
        }
        // Workers hold their replies until there is a coordinator, so only their own faults cost.
        if matches!(fault, Fault::KillWorker | Fault::FreezeWorker) {
            self.in_flight += CALLS_PER_WORKER;
        }
    }

    fn story(&self) -> String {
        let [log, client] = ["log", "client"].map(|file| self.cluster.project.read(file));
        format!("{}\n{log}\n{client}", self.story.join(", "))
    }
}

fn freeze(process: &Process, past_the_lease: Duration) {
    process.signal("STOP");
    sleep(LEASE + Duration::from_millis(500) + past_the_lease);
    process.signal("CONT");
}

fn add_worker(cluster: &mut Cluster) {
    cluster.add_worker(&format!("--concurrency {CALLS_PER_WORKER}"));
}

fn start_coordinator(cluster: &mut Cluster) {
    cluster.start_coordinator(&format!("--lease {}s", LEASE.as_secs()));
}

fn start_client(cluster: &Cluster) -> Process {
    cluster.project.write("client", "");
    Process::start(&mut cluster.command("run s.toml"), &cluster.project.path("client")).unwrap()
}

/// Strikes with every fault, in an order and at moments that the seed decides.
#[expect(clippy::print_stdout, reason = "the long form shows its progress")]
fn survive(seed: u64, clean: &CleanRun) {
    let (began, mut trial) = (Instant::now(), Trial::start(seed, &clean.sweep));
    let mut faults = Fault::ALL.repeat(clean.rounds);
    trial.random.shuffle(&mut faults);
    for (at, fault) in faults.iter().enumerate() {
        trial.wait_for_turn(*fault, faults[..at].ends_with(&[Fault::Outage]));
        trial.strike(*fault);
    }
    eventually("the sweep to end", || trial.has_ended().then_some(()));

    let (project, story, books) = (&trial.cluster.project, trial.story(), trial.sim.books());
    let count = |name| books[name].as_u64().unwrap();
    assert!(project.export("s") == clean.export, "the export differs; {story}");
    let repeated = count("billed_again");
    assert!(repeated <= trial.in_flight + count("billed_faults"), "{books}; {story}");
    assert_eq!(count("calls") - count("probes") - repeated, clean.calls, "{story}");
    assert!(count("faults") > clean.rounds as u64, "{books}; {story}");
    let cost = &project.report("s")["cost"];
    let (known, lost) = (cost["calls"].as_u64().unwrap(), cost["lost_calls"].as_u64().unwrap());
    assert!((known..=known + lost).contains(&count("calls")), "{cost}; {books}; {story}");
    // This reads every blob.
    assert_eq!(trial.cluster.run("backup copy").code, 0, "the store is damaged; {story}");
    let (calls, seconds) = (clean.calls, began.elapsed().as_secs());
    println!(
        "seed {seed}: {} faults, {repeated} of {calls} calls repeated, {seconds} s",
        faults.len()
    );
}

#[needs("python3", "redis-server", "shared")]
#[test]
fn every_fault_once() {
    survive(1, &CleanRun::new(1));
}

#[test]
#[ignore = "the long form: see CONTRIBUTING.md"]
fn every_fault_under_many_seeds() {
    let variable = |name, default: &str| env::var(name).unwrap_or(default.into());
    let seeds = variable("FAULT_SEEDS", "2-7");
    let (first, last) = seeds.split_once('-').unwrap_or((&seeds, &seeds));
    let seeds = Mutex::new(first.parse::<u64>().unwrap()..=last.parse().unwrap());
    let clean = CleanRun::new(variable("FAULT_ROUNDS", "2").parse().unwrap());
    let failed_seeds = || {
        let seeds = std::iter::from_fn(|| seeds.lock().unwrap().next());
        seeds.filter(|seed| catch_unwind(|| survive(*seed, &clean)).is_err()).collect::<Vec<_>>()
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let threads = 0..variable("FAULT_THREADS", "6").parse().unwrap();
        let threads: Vec<_> = threads.map(|_: usize| scope.spawn(failed_seeds)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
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
