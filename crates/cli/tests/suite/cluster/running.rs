//! Sweeps on a cluster in good health.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use memsweep_testkit::{Reply, Server, Simulator, eventually, needs};
use serde_json::json;

use super::harness::{Cluster, lane};
use crate::project::{BM25, Project, SAMPLE, real_slice, untimed};
use crate::stand_in;

fn sample_sweep(url: &str, limits: &str) -> Project {
    Project::with_sweep(url, &format!("{limits}\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}"))
}

#[needs("redis-server", "shared")]
#[test]
fn a_cluster_gives_what_one_process_gives_in_any_start_order() {
    let benchmarks = real_slice("['p/judge-a', 'p/judge-b', 'p/judge-c']");
    let server = stand_in::start();
    let systems = ["bm25'", "full-context'", "oracle'", "naive-rag'\noptions.model = 'p/embedder'"];
    let rest =
        benchmarks + &systems.map(|system| format!("[[systems]]\nname = '{system}\n")).concat();
    let alone = Project::with_sweep(&server.url, &rest);
    let embedded = alone.run("run s.toml").exits(0);

    let mut cluster = Cluster::new(Project::with_sweep(&server.url, &rest));
    cluster.redis.kill();
    (0..3).for_each(|_| cluster.add_worker(""));
    cluster.start_coordinator("");
    cluster.run("run s.toml --detach").exits(0);
    cluster.until("word of Redis", |status| {
        lane(status, "local")["waits_for"].to_string().contains("Redis is away")
    });
    cluster.redis.restart();
    assert_eq!(untimed(&cluster.run("watch s").exits(0).stdout), untimed(&embedded.stdout));

    for read in ["export s", "show s activity_todos_163 --system bm25"] {
        assert_eq!(cluster.run(read).exits(0).stdout, alone.run(read).exits(0).stdout, "{read}");
    }
    for read in ["report s --format json", "report s --format csv"] {
        assert_eq!(cluster.run(read).exits(0).stdout, cluster.project.run(read).exits(0).stdout);
    }
    let [ours, theirs] = [&cluster.project, &alone].map(|project| {
        let mut report = project.report("s");
        for row in report["breakdown"].as_array_mut().unwrap() {
            row.as_object_mut().unwrap().retain(|figure, _| !figure.ends_with("_seconds"));
        }
        for board in report["leaderboards"].as_array_mut().unwrap() {
            for entry in board["systems"].as_array_mut().unwrap() {
                entry.as_object_mut().unwrap().retain(|figure, _| !figure.contains("seconds"));
            }
        }
        report
    });
    assert_eq!(ours, theirs);
    assert_eq!(cluster.run("report t").exits(2).stderr, alone.run("report t").exits(2).stderr);
    assert_eq!(cluster.run("run s.toml").exits(0).stderr, alone.run("run s.toml").exits(0).stderr);
    eventually("Redis to be left empty", || (cluster.redis.say("DBSIZE") == ":0").then_some(()));
}

#[needs("python3", "redis-server")]
#[test]
fn limits_hold_over_all_workers_and_sweeps_and_common_work_is_done_once() {
    let sim = Simulator::start("--rpm 1200 --tpm 1500000 --concurrency 3 --latency-ms 40");
    let project = sample_sweep(&sim.url, "rpm = 1200\ntpm = 1500000\nconcurrency = 3");
    let mut cluster = Cluster::new(project);
    cluster.start_coordinator("");
    cluster.run("run s.toml --detach --name first").exits(0);
    cluster.run("run s.toml --detach --name second --top-k 10,2").exits(0);
    (0..4).for_each(|_| cluster.add_worker(""));
    cluster.run("watch first").exits(0);
    cluster.run("watch second").exits(0);

    assert_eq!((sim.count("refused"), sim.count("billed_again")), (0, 0), "{}", sim.books());
    let paid = ["first", "second"]
        .map(|sweep| cluster.project.report(sweep)["cost"]["calls"].as_u64().unwrap());
    assert_eq!(paid.iter().sum::<u64>(), sim.count("calls"));
}

#[needs("redis-server")]
#[test]
fn each_worker_adds_its_own_calls_in_flight() {
    // No call is answered until six are in flight at once, which takes all three workers.
    let six = Barrier::new(6);
    let server = Server::start(move |request| {
        six.wait();
        stand_in::reply(request)
    });
    let mut cluster = Cluster::new(sample_sweep(&server.url, ""));
    cluster.start_coordinator("");
    (0..3).for_each(|_| cluster.add_worker("--concurrency 2"));
    cluster.run("run s.toml --stages answer").exits(0);
}

#[needs("redis-server")]
#[test]
fn a_provider_that_hangs_or_pauses_holds_back_no_other() {
    let hung = Server::start(|_| {
        std::thread::sleep(Duration::from_mins(20));
        Reply::new(500, "")
    });
    let paused = Server::start(|_| Reply::new(429, "slow down").header("retry-after", "600"));
    let fast = stand_in::start();
    let others = format!(
        "[providers.hung]\nbase_url = '{}'\n[providers.paused]\nbase_url = '{}'",
        hung.url, paused.url
    );
    let mut cluster = Cluster::with_workers(sample_sweep(&fast.url, &others), 0);
    cluster.add_worker("--concurrency 2");

    cluster
        .run("run s.toml --detach --model hung/m,paused/m,p/reader --judge builtin/rules")
        .exits(0);
    let status = cluster.until("the fast provider's answers, and word of the pause", |status| {
        let told =
            lane(status, &paused.url)["waits_for"].to_string().contains("HTTP 429: slow down");
        told && status["sweeps"][0]["progress"]["stages"][3]["done"] == 24
    });
    assert_eq!(
        json!([lane(&status, &hung.url)["calls"], lane(&status, &hung.url)["ready"]]),
        json!([2, 20])
    );
}

#[needs("python3", "redis-server")]
#[test]
fn a_small_sweep_does_not_wait_for_a_large_one() {
    let sim = Simulator::start("--latency-ms 10");
    let cluster = Cluster::with_workers(sample_sweep(&sim.url, "concurrency = 2"), 1);
    cluster.run("run s.toml --detach --name large --repeats 200").exits(0);
    cluster.run("run s.toml --name small --model p/other --limit 3").exits(0);
    assert!(sim.count("calls") < 200 * 24, "the large one had all its answers first");
}

#[needs("redis-server")]
#[test]
fn the_longest_history_is_written_first_and_each_is_searched_before_all_are_written() {
    let server = stand_in::start();
    let rag = "[[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'";
    let rest = format!(
        "concurrency = 1\n[[benchmarks]]\nname = 'custom'\npath = 'data'\njudges = 'builtin/rules'\n{rag}"
    );
    let project = Project::with_sweep(&server.url, &rest);
    let session = |(n, text): (u32, &str)| json!({"history": format!("h{n:02}"), "messages": [{"role": "user", "content": format!("{text} {n}")}]});
    let sessions = (0..20).map(|n| (n, "said")).chain([(19, "the longest")]).map(session);
    let question =
        |n| json!({"history": format!("h{n:02}"), "question": format!("asked {n}"), "answer": "a"});
    project.write(
        "data/sessions.jsonl",
        sessions.map(|line| format!("{line}\n")).collect::<Vec<_>>().concat(),
    );
    project.write(
        "data/questions.jsonl",
        (0..20).map(|n| format!("{}\n", question(n))).collect::<Vec<_>>().concat(),
    );
    let cluster = Cluster::with_workers(project, 1);
    cluster.run("run s.toml --stages search").exits(0);

    let sent: Vec<_> = server.requests().iter().map(|it| it.json["input"].to_string()).collect();
    // The worker starts two jobs for each call that it may make.
    assert!(sent[..2].concat().contains("the longest"), "{sent:?}");
    let first_search = sent.iter().position(|input| input.contains("asked"));
    assert!(first_search.is_some_and(|at| at < 10), "{sent:?}");
}

#[needs("redis-server")]
#[test]
fn a_sweep_outlives_its_client_and_can_be_cancelled_and_retried() {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = Arc::clone(&mended);
    let server = Server::start(move |request| match request.json["model"].as_str() {
        Some("judge-yes") if !is_mended.load(Ordering::SeqCst) => Reply::new(402, "no credit"),
        _ => stand_in::reply(request),
    });
    let mut cluster = Cluster::with_workers(sample_sweep(&server.url, ""), 0);

    let mut client = cluster.start(&mut cluster.command("run s.toml"));
    let told = "warning: no worker serves the lane local: no worker is running";
    eventually("the client to be told", || {
        cluster.project.read("log").contains(told).then_some(())
    });
    client.signal("INT");
    assert_eq!(client.wait().code(), Some(3));
    assert!(cluster.run("status").exits(0).stdout.starts_with("s@1: running"));
    cluster.run("cancel s").exits(0);
    assert!(cluster.run("status").exits(0).stdout.contains("it was cancelled"));
    cluster.run("watch s").exits(3);

    cluster.add_worker("--name only");
    cluster.run("retry s").exits(3);
    cluster.until("the last result", |status| status["workers"][0]["done"] == 51);
    insta::with_settings!({filters => [("owner .*", "owner [name and times]")]}, {
        insta::assert_snapshot!("status", cluster.run("status").exits(0).stdout);
    });
    mended.store(true, Ordering::SeqCst);
    cluster.run("retry s").exits(0);
    assert_eq!(stand_in::asked(&server, "reader").len(), 24);
}

#[needs("python3", "redis-server")]
#[test]
fn a_worker_drains_on_sigterm_and_another_carries_on() {
    let sim = Simulator::start("--latency-ms 300");
    let mut cluster = Cluster::new(sample_sweep(&sim.url, ""));
    // If its jobs were not given back, nobody could have them for a day.
    cluster.start_coordinator("--lease 24h");
    cluster.add_worker("--concurrency 4");
    cluster.run("run s.toml --detach").exits(0);
    eventually("a call", || (sim.count("calls") > 0).then_some(()));
    cluster.workers[0].signal("TERM");
    assert_eq!(cluster.workers[0].wait().code(), Some(0));

    cluster.add_worker("");
    cluster.run("watch s").exits(0);
    let cost = &cluster.project.report("s")["cost"];
    assert_eq!(json!([cost["calls"], cost["lost_calls"], sim.count("calls")]), json!([48, 0, 48]));
}

#[needs("redis-server")]
#[test]
fn a_worker_on_another_redis_is_reported() {
    let elsewhere = memsweep_testkit::Redis::start(&[]);
    let mut cluster = Cluster::with_workers(Project::new(), 0);
    cluster.add_worker(&format!("--redis {}", elsewhere.url()));
    cluster.run("run --detach").exits(0);
    cluster.until("word of it", |status| {
        lane(status, "local")["waits_for"].to_string().contains("Redis has no such lane")
    });
}

#[needs("redis-server")]
#[test]
fn a_slow_or_misaddressed_model_holds_back_no_other_of_its_provider() {
    let server = Server::start(|request| match request.path.as_str() {
        "/v1/chat/completions" => stand_in::reply(request),
        _ => Reply::new(404, "no such path"),
    });
    let project = sample_sweep(&format!("{}/v1", server.url), "[models.'p/slow']\nrpm = 1");
    project.write("typo.toml", project.read("s.toml").replace("/v1", ""));
    let mut cluster = Cluster::with_workers(project, 0);
    cluster.add_worker("--concurrency 2");
    cluster.run("run s.toml --detach --name slow --model p/slow --repeats 5").exits(0);
    eventually("its first call", || server.requests().pop());
    cluster.run("run s.toml --detach --repeats 5").exits(0);
    cluster.run("run typo.toml").exits(3);
    cluster.run("watch s").exits(0);
    assert!(stand_in::asked(&server, "slow").len() < 5);
}

#[needs("python3", "redis-server")]
#[test]
fn a_worker_with_a_stale_key_fails_no_job_that_another_can_run() {
    let sim = Simulator::start("--key right --latency-ms 50");
    let mut cluster = Cluster::with_workers(sample_sweep(&sim.url, "api_key_env = 'KEY'"), 0);
    let worker = |cluster: &Cluster, key| {
        cluster
            .start(cluster.command(&format!("worker --name {key} --concurrency 2")).env("KEY", key))
    };
    cluster.workers.push(worker(&cluster, "right"));
    cluster.run("run s.toml --detach --repeats 8").exits(0);
    cluster.until("the first worker's lanes", |status| status["lanes"][0]["workers"] == 1);
    cluster.workers.push(worker(&cluster, "stale"));
    assert!(cluster.run("watch s").exits(0).stderr.contains("worker stale stopped calling"));

    // With nobody else left, its failures are the jobs'.
    cluster.workers.remove(0);
    assert!(cluster.run("run s.toml --repeats 9").exits(3).stdout.contains("invalid_api_key"));
}

#[needs("redis-server")]
#[test]
fn a_redis_that_refuses_writes_is_reported() {
    let cluster = Cluster::with_workers(Project::new(), 1);
    cluster.redis.say("CONFIG SET maxmemory 1");
    cluster.run("run --detach").exits(0);
    cluster.until("word of it", |status| {
        lane(status, "local")["waits_for"].to_string().contains("maxmemory")
    });
    cluster.redis.say("CONFIG SET maxmemory 0");
    cluster.run("watch sample").exits(0);
}
