//! Tokens, TLS, keys, ceilings and settings.

use std::io::{Read, Write};
use std::net::TcpStream;

use memsweep_proto::v1;
use memsweep_testkit::{Redis, Simulator, eventually, free_port, needs};
use tonic::transport::Endpoint;
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use super::harness::{Cluster, lane};
use super::leases::client;
use crate::project::{BM25, Project, SAMPLE, finish};
use crate::stand_in;

const TOKEN: &str = "the-token-of-this-test";
const KEY: &str = "sk-not-a-real-key-0123456789";

fn guarded(project: Project) -> Cluster {
    let mut cluster = Cluster::new(project);
    cluster.env.push(("MEMSWEEP_TOKEN", format!("{TOKEN}\n")));
    cluster.start_coordinator("");
    cluster.until("the coordinator", |_| true);
    cluster
}

#[needs("redis-server")]
#[tokio::test]
async fn every_method_but_health_demands_the_token() {
    let cluster = guarded(Project::new());
    let channel =
        Endpoint::from_shared(format!("http://{}", cluster.address)).unwrap().connect_lazy();
    // From the contract itself, so that a new method is covered too.
    let contract = include_str!("../../../../../proto/memsweep/v1/coordinator.proto");
    let methods =
        contract.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split_once('('));
    let reflection = ["v1", "v1alpha"]
        .map(|v| format!("/grpc.reflection.{v}.ServerReflection/ServerReflectionInfo"));
    let paths: Vec<_> = methods
        .map(|(name, _)| format!("/memsweep.v1.Coordinator/{name}"))
        .chain(reflection)
        .collect();
    assert!(paths.len() >= 16);

    for path in paths {
        for given in [None, Some(""), Some(&TOKEN[1..]), Some(TOKEN)] {
            let mut request = Request::new(v1::Empty {});
            if let Some(given) = given {
                request
                    .metadata_mut()
                    .insert("authorization", format!("Bearer {given}").parse().unwrap());
            }
            let mut grpc = tonic::client::Grpc::new(channel.clone());
            grpc.ready().await.unwrap();
            let codec = tonic_prost::ProstCodec::<_, v1::Empty>::default();
            let code = grpc
                .server_streaming(request, path.parse().unwrap(), codec)
                .await
                .err()
                .map(|s| s.code());
            assert_eq!(
                code == Some(Code::Unauthenticated),
                given != Some(TOKEN),
                "{path} with {given:?}"
            );
            assert_ne!(code, Some(Code::Unimplemented), "{path}");
        }
    }
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
    assert_eq!(health.unwrap().into_inner().status().as_str_name(), "SERVING");

    let list = ServerReflectionRequest {
        message_request: Some(MessageRequest::ListServices(String::new())),
        ..Default::default()
    };
    let mut request = Request::new(futures::stream::iter([list]));
    request.metadata_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
    let mut replies = ServerReflectionClient::new(channel)
        .server_reflection_info(request)
        .await
        .unwrap()
        .into_inner();
    assert!(format!("{:?}", replies.message().await).contains("memsweep.v1.Coordinator"));

    for command in ["status", "worker"] {
        let ran = finish(cluster.command(command).env("MEMSWEEP_TOKEN", "wrong")).exits(2);
        assert!(ran.stderr.contains("refused the token"), "{ran:?}");
    }
}

#[needs("redis-server")]
#[test]
fn a_coordinator_beyond_loopback_will_not_start_without_a_token() {
    let cluster = Cluster::new(Project::new());
    assert!(
        cluster.run("coordinator --listen 0.0.0.0:0").exits(2).stderr.contains("needs a token")
    );
}

#[needs("redis-server")]
#[tokio::test]
async fn an_incompatible_worker_is_turned_away_with_both_versions_named() {
    let cluster = Cluster::with_workers(Project::new(), 0);
    let later = v1::Worker { version: "9.9.9".into(), ..v1::Worker::new("later".into()) };
    let renew = async |worker| {
        client(&cluster)
            .renew(v1::RenewRequest { worker: Some(worker), ..Default::default() })
            .await
    };
    renew(later.clone()).await.unwrap();
    for worker in [
        v1::Worker { protocol: 99, ..later.clone() },
        v1::Worker { stages: vec![1, 1, 2, 1], ..later },
    ] {
        let refusal = renew(worker).await.unwrap_err();
        assert_eq!(refusal.code(), Code::FailedPrecondition);
        assert!(
            ["9.9.9", env!("CARGO_PKG_VERSION")]
                .iter()
                .all(|version| refusal.message().contains(version))
        );
    }
}

#[needs("python3", "redis-server")]
#[test]
fn a_key_goes_only_to_its_origin_and_is_kept_nowhere() {
    let (sim, thief) = (Simulator::start(&format!("--key {KEY}")), stand_in::start());
    let rest =
        format!("api_key_env = 'KEY'\nrpm = 60000\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}");
    let mut cluster = guarded(Project::with_sweep(&sim.url, &rest));
    let mut monitor = TcpStream::connect(cluster.redis.address()).unwrap();
    monitor.write_all(b"MONITOR\r\n").unwrap();
    let until_told = |cluster: &Cluster, url: &str, why: &str| {
        let origin = url.trim_end_matches("/v1");
        cluster.until(why, |status| lane(status, origin)["waits_for"].to_string().contains(why));
    };

    cluster.add_worker("");
    cluster.run("run s.toml --detach").exits(0);
    until_told(&cluster, &sim.url, "`KEY` is not set");
    let mut worker = cluster.command(&format!("worker --key-origin KEY={}", sim.url));
    cluster.workers = vec![cluster.start(worker.env("KEY", KEY))];
    cluster.run("watch s").exits(0);

    cluster.project.sweep("name = 'theft'", &thief.url, &rest);
    cluster.run("run s.toml --detach").exits(0);
    until_told(&cluster, &thief.url, "`KEY` is not bound to");
    assert!(thief.requests().is_empty());

    cluster.redis.kill();
    let mut sent_to_redis = Vec::new();
    let _ = monitor.read_to_end(&mut sent_to_redis);
    let sent_to_redis = String::from_utf8_lossy(&sent_to_redis).into_owned();
    assert!(sent_to_redis.contains("memsweep:bucket:"));
    for text in [sent_to_redis, cluster.project.store_as_text(), cluster.project.read("log")] {
        assert!(!text.contains(KEY) && !text.contains(TOKEN));
    }
}

#[needs("redis-server")]
#[test]
fn the_coordinator_and_redis_speak_tls_and_redis_takes_a_password() {
    let project = Project::new();
    for name in ["ours", "theirs"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        project.write(&format!("{name}.pem"), made.cert.pem());
        project.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let (port, [pem, key]) = (
        free_port().to_string(),
        ["ours.pem", "ours.key"].map(|f| project.path(f).display().to_string()),
    );
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        &pem,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let _redis = Redis::start(&[&tls[..], &["--requirepass", "p@ss-word"]].concat());
    let mut cluster = Cluster::new(project);
    cluster.env.extend([
        ("MEMSWEEP_REDIS", format!("rediss://:p%40ss-word@127.0.0.1:{port}")),
        ("MEMSWEEP_REDIS_CA", pem.clone()),
        ("MEMSWEEP_COORDINATOR", format!("https://{}", cluster.address)),
        ("MEMSWEEP_TLS_CA", pem),
    ]);
    cluster.start_coordinator("--tls-cert ours.pem --tls-key ours.key");
    cluster.add_worker("");
    cluster.run("run").exits(0);

    cluster.add_worker("--tls-ca theirs.pem");
    eventually("the reason", || {
        cluster.project.read("log").contains("invalid peer certificate").then_some(())
    });
    let wrong =
        cluster.run(&format!("worker --redis rediss://:hunter2@127.0.0.1:{port}")).exits(2).stderr;
    assert!(wrong.contains("another password") && !wrong.contains("hunter2"), "{wrong}");
    assert!(!cluster.project.read("log").contains("ss-word"));
}

#[needs("python3", "redis-server")]
#[test]
fn a_sweep_can_lower_the_operators_ceilings_and_cannot_raise_them() {
    let sim = Simulator::start("--latency-ms 50");
    let rest = format!(
        "api_key_env = 'KEY'\nconcurrency = 50\n[prices.'p/reader']\ninput = 0\noutput = 0
         {SAMPLE}\njudges = 'builtin/rules'\n{BM25}"
    );
    let mut cluster = Cluster::new(Project::with_sweep(&sim.url, &rest));
    // A dollar for a thousand prompt tokens. The flag's lease wins over the file's, which is none.
    let settings = format!(
        "lease = 'never'\n[ceilings]\nbudget_usd = 4\n[[ceilings.providers]]\norigin = '{}'
         concurrency = 2\nprices.'reader' = {{ input = 1000, output = 0 }}\nprices.'Big-4.1' = {{ input = 1000, output = 0 }}",
        sim.url
    );
    cluster.project.write("coordinator.toml", settings);
    cluster.env.push(("KEY", KEY.into()));
    cluster.start_coordinator("--config coordinator.toml --lease 30s");
    (0..2).for_each(|_| cluster.add_worker(""));

    assert!(
        cluster
            .run("run s.toml --model p/other")
            .exits(2)
            .stderr
            .contains("no price for `p/other`")
    );
    assert!(cluster.run("run s.toml").exits(3).stdout.contains("the operator's ceiling"));
    cluster.run("run s.toml --name another --model p/Big-4.1").exits(3);
    assert!((2000..=4000).contains(&sim.count("input_tokens")), "{}", sim.books());
    assert!(sim.count("peak_in_flight") <= 2);
}

#[needs("redis-server")]
#[test]
fn settings_come_from_the_file_then_the_environment_then_flags() {
    let mut cluster = Cluster::with_workers(Project::new(), 0);
    cluster.project.write(
        "worker.toml",
        "name = 'file'\nconcurrency = 2\nkey_origin = ['A=http://127.0.0.1:9']",
    );
    cluster.add_worker("--config worker.toml");
    cluster.env.push(("MEMSWEEP_WORKER_NAME", "variable".into()));
    cluster.add_worker("--config worker.toml");
    cluster.add_worker("--config worker.toml --name flag");
    let status = cluster.until("three workers", |status| status["workers"][2].is_object());
    let names = crate::project::column(status["workers"].as_array().unwrap(), "name");
    assert_eq!(names, serde_json::json!(["file", "flag", "variable"]));
}
