//! CPU a call, side by side. Each question is answered and judged, by prompts of about 1,000 tokens.

use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use futures::StreamExt;
use memsweep_testkit::Simulator;
use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::project::{Project, number};
use crate::usage::{Usage, ceiling, cpu_of, measure};
use crate::workload::{self, BENCHMARK, Size, text};

const INSPECT: [&str; 2] = ["inspect-ai==0.3.298", "openai"];
const IN_FLIGHT: usize = 64;
const HISTORY: Size = Size { sessions: 1, tokens: 900, questions: 200 };
const HISTORIES: usize = 50;
/// Inspect AI makes fewer of the calls, to save minutes. Its start-up is taken off; ours is not.
const INSPECT_QUESTIONS: usize = 1000;

/// A name, and the seconds of CPU that it takes for the calls that it makes.
type Contender = (&'static str, fn(&Simulator) -> f64);

pub(crate) fn side_by_side() {
    let contenders: [Contender; 4] = [
        ("Inspect AI", inspect),
        ("memsweep, embedded", embedded),
        ("memsweep, Redis and four workers", cluster),
        ("a bare loop", bare_loop),
    ];
    let mut yardstick = None;
    for (name, cpu) in contenders {
        let sim = Simulator::start("");
        let (cpu, books) = (cpu(&sim), sim.books());
        let calls = number(&books["calls"]);
        let each = 1000.0 * cpu / calls;
        println!(
            "  {name}: {each:.3} ms a call, 1/{:.0} of Inspect AI's ({calls} calls of {:.0} tokens)",
            *yardstick.get_or_insert(each) / each,
            number(&books["input_tokens"]) / calls,
        );
    }
}

fn project(sim: &Simulator) -> Project {
    let project = Project::with_sweep(
        &sim.url,
        &format!(
            "concurrency = {IN_FLIGHT}\n{BENCHMARK}\njudges = 'p/judge-yes'\njudge_prompt = 'judge.txt'
             [[systems]]\nname = 'full-context'"
        ),
    );
    workload::write(&project, &[HISTORY; HISTORIES]);
    project.write("rubric.txt", text(&mut Rng::with_seed(2), 980));
    let slots = "\n{{ question }}\n{{ gold }}\n{{ answer }}";
    project.write("judge.txt", project.read("rubric.txt") + slots);
    project
}

fn embedded(sim: &Simulator) -> f64 {
    let project = project(sim);
    measure(&project, &mut project.command("run s.toml")).0.cpu
}

fn cluster(sim: &Simulator) -> f64 {
    let cluster = Cluster::with_workers(project(sim), 4);
    let (client, _) = measure(&cluster.project, &mut cluster.command("run s.toml"));
    let (coordinator, redis, workers) = Usage::of_cluster(&cluster);
    println!("  ({})", ceiling(&cluster, number(&sim.books()["calls"])));
    [client, coordinator, redis].iter().chain(&workers).map(|usage| usage.cpu).sum()
}

fn inspect(sim: &Simulator) -> f64 {
    let (project, home) = (project(sim), Path::new(env!("CARGO_TARGET_TMPDIR")).join("inspect"));
    let uv = |args: &[&str]| {
        let mut uv = Command::new("uv");
        assert!(uv.args(args).env("VIRTUAL_ENV", &home).status().expect("uv").success());
    };
    uv(&["venv", "--quiet", "--allow-existing", home.to_str().unwrap()]);
    uv(&[&["pip", "install", "--quiet", "--compile-bytecode"][..], &INSPECT].concat());

    project.write("task.py", include_str!("inspect_task.py"));
    let cpu = |sim: &Simulator, questions: usize| {
        let mut python = Command::new(home.join("bin/python"));
        python.args(["task.py", &sim.url, &questions.to_string(), &IN_FLIGHT.to_string()]);
        python.current_dir(project.path("")).env_clear().env("HOME", project.path(""));
        measure(&project, &mut python).0.cpu
    };
    cpu(sim, INSPECT_QUESTIONS) - cpu(&Simulator::start(""), 1)
}

/// Builds each request and parses each reply, and keeps nothing.
fn bare_loop(sim: &Simulator) -> f64 {
    #[allow(deprecated, reason = "it is what the binary uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = &reqwest::Client::builder().no_proxy().build().unwrap();
    let (url, prompt) =
        (&format!("{}/chat/completions", sim.url), &text(&mut Rng::with_seed(3), 1000));
    let call = async |number: usize| {
        let message = json!({"role": "user", "content": format!("{prompt}{number}")});
        let body = json!({"model": "reader", "messages": [message]}).to_string();
        let reply = client.post(url).body(body).send().await.unwrap().error_for_status().unwrap();
        serde_json::from_slice::<Value>(&reply.bytes().await.unwrap()).unwrap();
    };
    let calls = futures::stream::iter(0..2 * HISTORIES * HISTORY.questions);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    cpu_of(|| runtime.block_on(calls.for_each_concurrent(IN_FLIGHT, call)))
}
