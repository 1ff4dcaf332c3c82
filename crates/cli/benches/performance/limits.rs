//! How close a cluster comes to what its provider allows.

use std::time::Instant;

use memsweep_testkit::Simulator;
use serde_json::Value;

use crate::harness::Cluster;
use crate::project::{BM25, Project, memora_weekly, number};

/// Memora's output caps, which the simulator charges along with each prompt.
const ANSWER_CAP: f64 = 4096.0;
const VERDICT_CAP: f64 = 1024.0;

/// Runs Memora weekly with two judges, about 1,600 calls. Gives the provider's books and the seconds.
fn run(provider: &str, declared: &str, workers: usize, worker_flags: &str) -> (Value, f64) {
    let sim = Simulator::start(provider);
    let memora = memora_weekly("judges = ['p/judge-yes', 'p/judge-no']");
    let rest = format!("{declared}\n{memora}{BM25}");
    let mut cluster = Cluster::with_workers(Project::with_sweep(&sim.url, &rest), 0);
    (0..workers).for_each(|_| cluster.add_worker(worker_flags));
    cluster.until("the workers", |status| status["workers"][workers - 1].is_object());
    let began = Instant::now();
    cluster.run("run s.toml").exits(0);
    (sim.books(), began.elapsed().as_secs_f64())
}

fn tokens_charged(books: &Value) -> f64 {
    let answers = number(&books["by_model"]["reader"]["calls"]);
    number(&books["input_tokens"])
        + answers * ANSWER_CAP
        + (number(&books["calls"]) - answers) * VERDICT_CAP
}

/// A title, the simulator's flags, what the sweep declares, and the least seconds for these books.
type Scenario = (&'static str, &'static str, &'static str, fn(&Value) -> f64);

pub(crate) fn one_limit() {
    let by_requests = |books: &Value| number(&books["calls"]) / (1200.0 / 60.0);
    let by_tokens = |books: &Value| tokens_charged(books) / (2_000_000.0 / 60.0);
    let by_slots = |books: &Value| number(&books["calls"]) * 0.3 / 8.0;
    let scenarios: [Scenario; 5] = [
        ("declared requests", "--rpm 1200 --latency-ms 300", "rpm = 1200", by_requests),
        ("declared tokens", "--tpm 2000000 --latency-ms 300", "tpm = 2000000", by_tokens),
        ("learned requests", "--rpm 1200 --latency-ms 300", "", by_requests),
        ("learned tokens", "--tpm 2000000 --latency-ms 300", "", by_tokens),
        ("learned concurrency", "--concurrency 8 --latency-ms 300", "", by_slots),
    ];
    for (title, provider, declared, least) in scenarios {
        let (books, _) = run(provider, declared, 4, "");
        let (calls, refused, least) =
            (number(&books["calls"]), number(&books["refused"]), least(&books));
        println!(
            "{title}, 4 workers: {calls} calls, {:.1}% refused, busy for {:.3} times the least ({least:.0} s)",
            100.0 * refused / (calls + refused),
            number(&books["busy_seconds"]) / least,
        );
    }
}

pub(crate) fn scaling() {
    let [one, eight] =
        [1, 8].map(|workers| run("--latency-ms 400", "", workers, "--concurrency 4").1);
    println!(
        "scaling, 4 calls each: 1 worker {one:.1} s, 8 workers {eight:.1} s, {:.2} times as fast",
        one / eight
    );
}
