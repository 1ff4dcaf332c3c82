//! Many calls at once, many providers, many jobs and many workers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use memsweep_testkit::Simulator;

use crate::harness::Cluster;
use crate::project::{BM25, NOWHERE, Project, number};
use crate::usage::{Usage, ceiling, measure};
use crate::workload::{self, BENCHMARK, Size};

const HISTORY: Size = Size { sessions: 1, tokens: 900, questions: 200 };

/// Each call has a search before it, and a verdict by rule after it.
pub(crate) fn in_flight() {
    let sim = Simulator::start("--latency-ms 1000");
    let rest = format!("concurrency = 2000\n{BENCHMARK}\njudges = 'builtin/rules'\n{BM25}");
    let project = Project::with_sweep(&sim.url, &rest);
    workload::write(&project, &[HISTORY; 300]);
    Cluster::with_workers(project, 1).run("run s.toml").exits(0);
    let books = sim.books();
    let busy = number(&books["calls"]) / number(&books["busy_seconds"]);
    println!("  one worker kept {busy:.0} of 2000 calls in flight, {:.1}%", busy / 20.0);
}

/// A system whose every add is a call, with one history far longer than the rest and last in order.
pub(crate) fn three_providers() {
    const LATENCY: f64 = 0.5;
    const LONGEST: Size = Size { sessions: 120, tokens: 100, questions: 5 };
    let rpm = [("writer", 1200.0), ("p", 900.0), ("judge", 600.0)];
    let sims = rpm.map(|(_, rpm)| {
        Simulator::start(&format!("--rpm {rpm} --latency-ms {}", 1000.0 * LATENCY))
    });
    let table = |at: usize| {
        let (name, rpm) = rpm[at];
        format!("[providers.{name}]\nbase_url = '{}'\nrpm = {rpm}", sims[at].url)
    };
    let system =
        "name = 'notes'\nmodule = 'notes'\nprocesses = 16\noptions = { model = 'writer/notes' }";
    let (limit, writer, judge) = (rpm[1].1, table(0), table(2));
    let project = Project::with_sweep(
        &sims[1].url,
        &format!(
            "rpm = {limit}\n{writer}\n{judge}\n{BENCHMARK}\njudges = 'judge/judge-yes'\n[[systems]]\n{system}"
        ),
    );
    project.write("notes.py", include_str!("../../../../python/examples/notes.py"));
    let mut histories = vec![Size { sessions: 12, tokens: 100, questions: 8 }; 50];
    histories.push(LONGEST);
    workload::write(&project, &histories);

    let mut run = project.command("run s.toml");
    let (_, seconds) = measure(&project, run.envs(std::env::var_os("PATH").map(|it| ("PATH", it))));
    let at_limit = |at: usize| 60.0 * number(&sims[at].books()["calls"]) / rpm[at].1;
    let busiest = (0..3).map(at_limit).fold(0.0, f64::max);
    // Its adds, then an answer and a verdict.
    let chain = f64::from(u32::try_from(LONGEST.sessions + 2).unwrap()) * LATENCY;
    println!(
        "  {:.3} times the bound: {seconds:.1} s, for a busiest provider of {busiest:.0} s and a chain of {chain:.0} s",
        seconds / busiest.max(chain)
    );
}

/// Searches, answers and verdicts that call nothing, so that only the harness is measured.
pub(crate) fn million_jobs() {
    let mut smaller = None;
    for histories in [167_u32, 1664] {
        let project =
            Project::with_sweep(NOWHERE, &format!("{BENCHMARK}\njudges = 'builtin/rules'\n{BM25}"));
        project.edit("s.toml", "p/reader", "builtin/extractive");
        workload::write(&project, &vec![Size { tokens: 50, ..HISTORY }; histories as usize]);
        let began = Instant::now();
        let jobs = number(&project.run("plan s.toml --json").exits(0).json()["jobs"]);
        println!("  {jobs} jobs: planned in {:.1} s", began.elapsed().as_secs_f64());

        let cluster = Cluster::with_workers(project, 2);
        let ((client, seconds), slowest) = polling_status(&cluster, || {
            measure(&cluster.project, &mut cluster.command("run s.toml"))
        });
        let (coordinator, redis, workers) = Usage::of_cluster(&cluster);
        let cpu: f64 = [client, coordinator, redis].iter().chain(&workers).map(|it| it.cpu).sum();
        let each = 1000.0 * cpu / jobs;
        println!("    run in {seconds:.0} s; the slowest status took {slowest:.2?}");
        println!("    coordinator {coordinator}; Redis {redis}; client {client}");
        println!(
            "    {each:.3} ms a job, {:.2} times the smaller's",
            each / *smaller.get_or_insert(each)
        );
    }
}

/// What some work gives, and the longest that `status` took meanwhile.
fn polling_status<T>(cluster: &Cluster, work: impl FnOnce() -> T) -> (T, Duration) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let poller = scope.spawn(|| {
            let mut slowest = Duration::ZERO;
            while !done.load(Ordering::Relaxed) {
                let began = Instant::now();
                cluster.run("status --json").exits(0);
                slowest = slowest.max(began.elapsed());
                thread::sleep(Duration::from_millis(500));
            }
            slowest
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        (outcome.unwrap(), poller.join().unwrap())
    })
}

/// Every job is one call, so that the workers' shares can be compared.
pub(crate) fn many_workers() {
    const RPM: f64 = 24_000.0;
    let sim = Simulator::start(&format!("--rpm {RPM} --latency-ms 300"));
    let limits = format!("rpm = {RPM}\nconcurrency = 400");
    let rest = format!(
        "{limits}\n{BENCHMARK}\njudges = 'p/judge-yes'\n[[systems]]\nname = 'full-context'"
    );
    let project = Project::with_sweep(&sim.url, &rest);
    workload::write(&project, &[HISTORY; 60]);
    let mut cluster = Cluster::with_workers(project, 0);
    (0..200).for_each(|_| cluster.add_worker("--concurrency 2"));
    cluster.until("the workers", |status| status["workers"][199].is_object());
    cluster.run("run s.toml").exits(0);

    let books = sim.books();
    let (calls, refused) = (number(&books["calls"]), number(&books["refused"]));
    println!(
        "  200 workers: {:.1}% refused, busy for {:.3} times the least",
        100.0 * refused / (calls + refused),
        number(&books["busy_seconds"]) / (60.0 * calls / RPM),
    );
    let status = cluster.run("status --json").exits(0).json();
    let done = || status["workers"].as_array().unwrap().iter().map(|it| number(&it["done"]));
    let (least, most) = (done().fold(f64::MAX, f64::min), done().fold(0.0, f64::max));
    let jains_index = done().sum::<f64>().powi(2) / 200.0 / done().map(|n| n * n).sum::<f64>();
    println!("  each did {least} to {most} jobs; Jain's index of fairness is {jains_index:.3}");
    println!("  {}", ceiling(&cluster, calls));
}
