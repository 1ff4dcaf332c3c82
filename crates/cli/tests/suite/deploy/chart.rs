//! The chart's values, and its pods run as local processes.

use memsweep_testkit::{Redis, Reply, Server, eventually, needs};
use serde_json::{Value, json};

use super::host::Container;
use super::release::{Release, secret};
use super::run;
use crate::project::{BM25, Project};
use crate::stand_in;

#[needs("helm")]
#[test]
fn the_chart_passes_its_lint_and_refuses_bad_values() {
    let project = Project::new();
    let lint = run(&project, "helm lint --strict CHART").exits(0);
    assert!(!lint.stdout.contains("WARNING"), "{}", lint.stdout);
    let shown = run(&project, "helm show chart CHART").exits(0).stdout;
    for field in ["version", "appVersion"] {
        assert!(shown.contains(&format!("\n{field}: {}\n", env!("CARGO_PKG_VERSION"))), "{shown}");
    }
    for (setting, named) in [
        ("worker.default.replicas=1", "worker"),
        ("workers.default.replicas=-1", "replicas"),
        ("workers.default.replica=1", "replica"),
        ("workers.Big_Pool.replicas=1", "Big_Pool"),
        ("workers.default.keyOrigins.KEY=sk-1", "KEY"),
        ("workers.default.drainSeconds=10m", "drainSeconds"),
        ("coordinator.lease=30", "lease"),
        ("coordinator.store=../up", "store"),
        ("coordinator.storage.size=large", "size"),
        ("coordinator.scheduling.hostNetwork=true", "hostNetwork"),
        ("telemetry.endpoint=collector:4318", "endpoint"),
        ("telemetry.protocol=udp", "protocol"),
        ("service.type=External", "type"),
        ("podSecurityContext.runAsUser=0", "runAsUser"),
        ("podLabels.team=7", "team"),
        ("sweep.extraVolumeMounts[0].name=data", "mountPath"),
    ] {
        let refused =
            run(&project, &format!("helm template CHART --set {setting}")).exits(1).stderr;
        assert!(refused.contains("schema") && refused.contains(named), "{setting}: {refused}");
    }
    for (setting, reason) in [
        ("sweep.file=x,sweep.args={--fresh=bm25}", "would spend again"),
        ("ingress.enabled=true", "ingress.hosts: name one"),
        ("caBundle.existingSecret=a,caBundle.existingConfigMap=b", "not both"),
    ] {
        let refused =
            run(&project, &format!("helm template CHART --set {setting}")).exits(1).stderr;
        assert!(refused.contains(reason), "{setting}: {refused}");
    }
}

#[needs("helm", "redis-server")]
#[test]
fn the_default_release_passes_its_probes_and_its_own_test() {
    let project = Project::new();
    let release = Release::render(&project, &json!({}), Vec::new());
    let [redis, _coordinator, mut worker] =
        ["redis", "coordinator", "worker-default"].map(|name| release.start(name));
    assert!(release.complete("test").contains("bm25"));

    drop(redis);
    assert!(!release.passes("worker-default", "readinessProbe"));
    for (name, probe) in [("worker-default", "livenessProbe"), ("coordinator", "readinessProbe")] {
        assert!(release.passes(name, probe), "{name} has to outlast Redis");
    }
    worker.signal("TERM");
    assert!(worker.wait().success());
}

#[needs("helm", "redis-server")]
#[test]
fn a_release_with_pools_tls_and_an_outside_redis_scales_from_zero_and_finishes_its_sweep() {
    let redis = Redis::start(&[]);
    let (provider, collector) = (stand_in::start(), Server::start(|_| Reply::new(200, "")));
    let webhook = Server::start(|_| Reply::new(200, "ok"));
    let atlas = "[[benchmarks]]\nname = 'atlas'\njudges = 'builtin/rules'";
    let project =
        Project::with_sweep(&provider.url, &format!("api_key_env = 'KEY'\n{atlas}\n{BM25}"));
    let ceilings = format!("[[ceilings.providers]]\norigin = '{}'\nconcurrency = 4", provider.url);
    let values = json!({
        "coordinator": {"ceilings": ceilings, "notify": {"existingSecret": "webhook"}},
        "redis": {"existingSecret": "redis"},
        "tls": {"existingSecret": "tls"},
        "ui": {"enabled": true},
        "telemetry": {"endpoint": collector.url, "existingSecret": "otlp"},
        "workers": {
            "default": {"lanes": ["local"]},
            "models": {
                "lanes": ["!local"],
                "secrets": ["keys"],
                "keyOrigins": {"KEY": provider.url},
                "concurrency": 2,
                "autoscaling": {"enabled": true},
            },
        },
        "sweep": {
            "file": project.read("s.toml"),
            "args": ["--path=/datasets/sample", "--format=json"],
            "dataClaim": "datasets",
        },
    });
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let secrets = vec![
        secret("redis", &[("url", &redis.url())]),
        secret("tls", &[("tls.crt", &certificate), ("ca.crt", &certificate), ("tls.key", &key)]),
        secret("webhook", &[("url", &webhook.url)]),
        secret("otlp", &[("headers", "x-team=memory")]),
        secret("keys", &[("KEY", "the-providers-key")]),
    ];
    let release = Release::render(&project, &values, secrets);
    let has_key =
        |(_, pod): &(_, &Vec<(Container, _)>)| pod[0].0.env.iter().any(|(name, _)| name == "KEY");
    assert!(release.pods.iter().filter(has_key).map(|pod| pod.0).eq(["memsweep-worker-models"]));

    let (_coordinator, _local) = (release.start("coordinator"), release.start("worker-default"));
    assert_eq!(release.demand(), 0);
    let mut deleted = release.spawn("sweep");
    eventually("answers to be due", || (release.demand() == 24).then_some(()));
    deleted.signal("TERM");
    let code = json!(deleted.wait().code().unwrap());
    assert!(code != 0 && !release.final_exit_codes().contains(&&code), "the Job ends on {code}");
    let _models = release.start("worker-models");
    let report = release.complete("sweep");
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["complete"], true);
    assert_eq!(release.demand(), 0);
    let _ui = release.start("ui");
    assert!(release.ask_ui("/api/v1/sweeps/sweep/overview", "ui-token").1.contains("bm25"));
    assert_eq!(release.ask_ui("/api/v1/sweeps", "token").0, 401);
    assert_eq!(provider.requests()[0].headers["authorization"], "Bearer the-providers-key");
    assert_eq!(eventually("spans", || collector.requests().pop()).headers["x-team"], "memory");
    assert_eq!(eventually("a message", || webhook.requests().pop()).json["event"], "ended");
}
