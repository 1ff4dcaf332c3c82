//! `--notify`, with a webhook on loopback.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

use memsweep_testkit::{Reply, Server, eventually, needs};
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, NOWHERE, Project, SAMPLE, column};
use crate::stand_in;

const PATH: &str = "/services/T0/not-to-be-shown";

fn webhook() -> (Server, String) {
    let server = Server::start(|_| Reply::new(200, "ok"));
    let url = format!("{}{PATH}", server.url);
    (server, url)
}

fn messages(webhook: &Server) -> Vec<Value> {
    webhook.requests().into_iter().map(|request| request.json).collect()
}

fn events(webhook: &Server) -> Value {
    column(&messages(webhook), "event")
}

fn sweep(url: &str) -> Project {
    let prices = "[prices.p]\ninput = 1\noutput = 1";
    Project::with_sweep(url, &format!("{prices}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"))
}

#[test]
fn a_run_posts_once_when_its_budget_is_spent_and_once_when_it_ends() {
    let (provider, (hook, url)) = (stand_in::start(), webhook());
    let project = sweep(&provider.url);
    project.run(&format!("run s.toml --budget-usd 0.000001 --notify {url}")).exits(3);
    assert_eq!(events(&hook), json!(["out_of_budget", "ended"]));

    project.run_with(&[("MEMSWEEP_NOTIFY", &url)], "run s.toml --budget-usd 9").exits(0);
    let [_, _, ended] = &hook.requests()[..] else { panic!("{}", events(&hook)) };
    assert_eq!([&*ended.method, &ended.path], ["POST", PATH]);
    assert_eq!(ended.headers["content-type"], "application/json");
    let text = ended.json["text"].as_str().unwrap();
    assert!(text.contains("has ended. 75 of 75 jobs done, 0 failed. $0.00"), "{text}");
    assert_eq!(ended.json["sweep"], "s");
    assert!(!project.store_as_text().contains(PATH));
}

#[test]
fn a_stopped_lane_is_posted_without_the_providers_words() {
    let provider = Server::start(|request| {
        let message = format!("echo: {}", stand_in::prompt(request));
        Reply::new(401, json!({"error": {"message": message}}).to_string())
    });
    let (hook, url) = webhook();
    let run = sweep(&provider.url).run(&format!("run s.toml --notify {url}")).exits(3);
    assert!(run.stderr.contains("echo: "), "{}", run.stderr);
    assert_eq!(events(&hook), json!(["lane_stopped", "ended"]));
    let messages = messages(&hook);
    assert!(messages[0]["text"].as_str().unwrap().contains("#reader (rejected)"), "{messages:?}");
    assert!(!json!(messages).to_string().contains("echo"));
}

#[test]
fn a_stall_is_posted_and_so_is_a_run_that_a_signal_stops() {
    let ((provider, hold), (hook, url)) = (stand_in::holding(), webhook());
    let project = sweep(&provider.url);
    let mut run = project.start(&format!("run s.toml --notify {url} --notify-stall 2s"));
    eventually("a call", || provider.requests().pop());
    let stalled = eventually("a message", || messages(&hook).pop());
    assert!(stalled["text"].as_str().unwrap().contains("s@1 has made no progress for 2s"));
    run.signal("TERM");
    let ended = eventually("the end", || messages(&hook).pop().filter(|it| it["event"] == "ended"));
    assert!(ended["text"].as_str().unwrap().contains("was stopped before its end"), "{ended}");
    hold.store(false, Ordering::Relaxed);
    assert_eq!(run.wait().code(), Some(3));
}

#[test]
fn a_webhook_that_fails_changes_no_result_and_its_url_is_never_shown() {
    let (elsewhere, target) = webhook();
    let redirects = Server::start(move |_| Reply::new(307, PATH).header("location", &target));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new();
    for (origin, cause) in [
        (NOWHERE, "the connection failed"),
        (&redirects.url, "it answered 307"),
        (&format!("http://{}", silent.local_addr().unwrap()), "it did not reply in time"),
    ] {
        let run = project.run(&format!("run --notify {origin}{PATH}")).exits(0);
        assert!(run.stderr.contains(&format!("webhook was not notified: {cause}")), "{run:?}");
        assert!(!format!("{run:?}").contains(PATH));
    }
    assert!(elsewhere.requests().is_empty());

    let mistyped = format!("htp://127.0.0.1{PATH}");
    for (command, code) in [
        ("run --benchmark atlas --path sample --system bm25", 2),
        ("watch s", 2),
        ("coordinator", 2),
        ("run --help", 0),
    ] {
        let ran = project.run_with(&[("MEMSWEEP_NOTIFY", &mistyped)], command).exits(code);
        assert!(
            format!("{ran:?}").contains("--notify") && !format!("{ran:?}").contains(PATH),
            "{ran:?}"
        );
    }
}

#[test]
fn a_busy_webhook_is_tried_again_and_the_sample_ignores_the_variable() {
    let tries = AtomicU32::new(0);
    let hook = Server::start(move |_| {
        Reply::new(if tries.fetch_add(1, Ordering::Relaxed) == 0 { 503 } else { 200 }, "")
    });
    let project = Project::new();
    project.run_with(&[("MEMSWEEP_NOTIFY", &hook.url)], "run").exits(0);
    assert_eq!(events(&hook), json!([]));
    let run = project.run(&format!("run --notify {}", hook.url)).exits(0);
    assert_eq!(events(&hook), json!(["ended", "ended"]));
    assert!(!run.stderr.contains("webhook"), "{}", run.stderr);
}

#[needs("redis-server")]
#[test]
fn a_coordinator_posts_about_every_sweep_and_a_watcher_about_its_own() {
    let (provider, (operator, url), (owner, own_url)) = (stand_in::start(), webhook(), webhook());
    let mut cluster = Cluster::new(sweep(&provider.url));
    cluster.project.write("c.toml", format!("notify = '{url}'\nnotify_stall = '1s'"));
    cluster.start_coordinator("--config c.toml");
    let refused = cluster.run(&format!("run s.toml --detach --notify {own_url}")).exits(2);
    assert!(refused.stderr.contains("give it to `memsweep watch`"), "{}", refused.stderr);

    cluster.run("run s.toml --detach").exits(0);
    let watch = format!("watch s --notify {own_url} --notify-stall 1s");
    let mut watch = cluster.start(&mut cluster.command(&watch));
    for hook in [&operator, &owner] {
        assert_eq!(eventually("a stall", || messages(hook).pop())["event"], "stalled");
    }
    cluster.add_worker("");
    assert_eq!(watch.wait().code(), Some(0));
    // All of its jobs are done already, so it ends as it starts.
    cluster.run("run s.toml --name again").exits(0);
    let ended = |hook| column(messages(hook).iter().filter(|it| it["event"] == "ended"), "sweep");
    eventually("both ends", || (ended(&operator) == json!(["s", "again"])).then_some(()));
    assert_eq!(ended(&owner), json!(["s"]));
    assert!(!cluster.project.read("log").contains(PATH));
}
