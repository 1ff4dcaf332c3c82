//! A coordinator behind a proxy.

use std::net::TcpStream;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::Response;
use memsweep_testkit::{Process, Server, Simulator, eventually, free_port, needs};

use super::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in::{self, chat};

/// Puts a real nginx, with its defaults and these directives, before the coordinator.
fn behind_nginx(cluster: &mut Cluster, directives: &str) -> Process {
    let address = format!("127.0.0.1:{}", free_port());
    let location = format!("location / {{ grpc_pass grpc://{}; }}", cluster.address);
    let server = format!("server {{ listen {address} http2; {directives} {location} }}");
    let nginx = Process::nginx(&cluster.project.path(""), &server);
    eventually("nginx", || TcpStream::connect(&address).ok());
    cluster.env.push(("MEMSWEEP_COORDINATOR", format!("http://{address}")));
    nginx
}

#[needs("nginx", "python3", "redis-server", "shared", "xz")]
#[test]
fn memora_monthly_finishes_behind_nginx_and_a_restart_repeats_no_call() {
    let sim = Simulator::start("");
    let memora = "[[benchmarks]]\nname = 'memora'\npath = 'memora'\nhorizons = 'monthly'\njudges = 'p/judge-yes'";
    // All ten personas take a debug build too long.
    let personas = if std::env::var_os("MEMSWEEP_BINARY").is_some() {
        ""
    } else {
        "personas = ['software_engineer', 'sales_manager']"
    };
    let project =
        Project::with_sweep(&sim.url, &format!("concurrency = 4\n{memora}\n{personas}\n{BM25}"));
    project.unpack_memora();
    let mut cluster = Cluster::new(project);
    let _nginx = behind_nginx(&mut cluster, "");
    cluster.start_coordinator("--lease 10m");
    cluster.add_worker("");
    let mut run = cluster.start(&mut cluster.command("run s.toml"));
    eventually("some calls", || (sim.count("calls") > 20).then_some(()));
    cluster.coordinator.as_ref().unwrap().signal("TERM");
    cluster.coordinator.as_mut().unwrap().wait();

    let requests = |method| cluster.project.read("access.log").matches(method).count();
    eventually("the worker's tries", || (requests("Renew HTTP/2.0\" 502") > 8).then_some(()));
    assert!(requests("/Watch") < 30, "{}", requests("/Watch"));
    assert!(
        cluster.project.read("log").contains("a proxy before the coordinator answered HTTP 502")
    );
    cluster.start_coordinator("--lease 10s");
    assert_eq!(run.wait().code(), Some(0), "{}", cluster.project.read("log"));
    let cost = &cluster.project.report("s")["cost"];
    assert_eq!((sim.count("billed_again"), cost["calls"].as_u64()), (0, Some(sim.count("calls"))));
    let log = cluster.project.read("access.log");
    assert!(
        log.contains("/PutPart")
            && !log.contains("\" 413 ")
            && !cluster.project.read("nginx.log").contains("too large")
    );
}

#[needs("nginx", "redis-server")]
#[test]
fn large_replies_and_bundles_pass_nginx_and_a_lower_limit_is_named() {
    let count = AtomicU32::new(0);
    let server = Server::start(move |_| {
        let words = if count.fetch_add(1, Ordering::SeqCst) == 0 { 150_000 } else { 10_000 };
        chat(&(0..words).map(|_| format!("{:x} ", fastrand::u32(..))).collect::<Vec<_>>().concat())
    });
    let rest = format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let mut cluster = Cluster::new(Project::with_sweep(&server.url, &rest));
    let _nginx = behind_nginx(&mut cluster, "");
    // A job that lost its lease would have to wait for this long.
    cluster.start_coordinator("--lease 24h");
    cluster.add_worker("");
    cluster.run("run s.toml --stages answer").exits(0);
    cluster.run("bundle s --out b").exits(0);
    assert!(std::fs::metadata(cluster.project.path("b")).unwrap().len() > 1 << 20);
    cluster.run("seed b --name seeded").exits(0);
    assert!(
        server.requests().len() == 24 && !cluster.project.read("nginx.log").contains("too large")
    );

    let _strict = behind_nginx(&mut cluster, "client_max_body_size 100k;");
    assert!(cluster.run("seed b --name again").exits(1).stderr.contains("HTTP 413"));
}

/// A stand-in gives Envoy's reply for a missing route.
#[needs("redis-server")]
#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_with_no_route_is_waited_for() {
    let server = stand_in::start();
    let rest = format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let mut cluster = Cluster::with_workers(Project::with_sweep(&server.url, &rest), 0);
    let mut run = cluster.start(&mut cluster.command("run s.toml"));
    cluster.until("the sweep", |status| status["sweeps"][0].is_object());
    cluster.coordinator = None;

    let no_route = async || {
        let head = Response::builder()
            .header("content-type", "application/grpc")
            .header("grpc-status", "12");
        head.body(axum::body::Body::empty()).unwrap()
    };
    let listener = tokio::net::TcpListener::bind(&cluster.address).await.unwrap();
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let proxy = axum::serve(listener, axum::Router::new().fallback(no_route));
    let proxy =
        tokio::spawn(proxy.with_graceful_shutdown(async { _ = stopped.await }).into_future());
    cluster.add_worker("");
    eventually("both to say so", || {
        (cluster.project.read("log").matches("has no route").count() >= 2).then_some(())
    });
    assert!(cluster.run("status").exits(1).stderr.contains("gRPC status 12"));
    drop(stop);
    proxy.await.unwrap().unwrap();

    cluster.start_coordinator("");
    assert_eq!((run.wait().code(), server.requests().len()), (Some(0), 24));
}
