//! The Compose file's own services as local processes, and the dashboard against what they emit.

use std::collections::{BTreeMap, BTreeSet};

use memsweep_testkit::{Reply, Server, eventually, free_port, needs};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data};
use serde_json::Value;

use super::host::{Container, Network, get};
use super::{each, in_repository, run, text, tool};
use crate::project::{BM25, Project, SAMPLE, finish};
use crate::stand_in;
use crate::telemetry::decoded;

fn container(project: &Project, name: &str, service: &Value) -> Container {
    let folder = |path: String| {
        std::fs::create_dir_all(project.path(&path)).unwrap();
        project.path(&path)
    };
    let entrypoint = (service["image"] == "memsweep").then(|| "memsweep".to_owned());
    let env = service["environment"].as_object().into_iter().flatten();
    let ports = each(&service["ports"]).map(|port| &port["target"]).chain(each(&service["expose"]));
    let mount = |volume: &Value| (text(&volume["target"]), folder(text(&volume["source"])));
    let mounts: BTreeMap<_, _> = each(&service["volumes"]).map(mount).collect();
    let working_dir = service.get("working_dir").map(|inside| mounts[&text(inside)].clone());
    Container {
        command: entrypoint.into_iter().chain(each(&service["command"]).map(text)).collect(),
        env: env.map(|(name, value)| (name.clone(), text(value))).collect(),
        ports: ports.map(|port| (text(port), free_port())).collect(),
        folder: working_dir.unwrap_or_else(|| folder(name.into())),
        mounts,
    }
}

#[needs("docker-compose", "redis-server")]
#[test]
fn its_services_finish_a_sweep_and_emit_all_that_the_dashboard_queries() {
    let (provider, collector) = (stand_in::start(), Server::start(|_| Reply::new(200, "")));
    let rest = format!(
        "api_key_env = 'KEY'\n[prices.p]\nrequest = 1\n{SAMPLE}\njudges = 'p/judge'\n{BM25}"
    );
    let project = Project::with_sweep(&provider.url, &rest);
    project.write("sweeps/s.toml", project.read("s.toml"));
    std::fs::rename(project.path("sample"), project.path("sweeps/sample")).unwrap();
    std::fs::copy(in_repository("deploy/compose.yaml"), project.path("compose.yaml")).unwrap();
    project.write("keys.env", format!("KEY=a-key\nMEMSWEEP_KEY_ORIGIN=KEY={}", provider.url));

    let config = "docker-compose --profile client config --format json";
    assert!(run(&project, config).stderr.contains("MEMSWEEP_TOKEN"), "it has no default");
    let config = finish(tool(&project, config).env("MEMSWEEP_TOKEN", "a-token")).exits(0).json();
    let services = config["services"].as_object().unwrap();
    for volume in services.values().flat_map(|service| each(&service["volumes"])) {
        let source = text(&volume["source"]);
        if let Ok(file) = std::path::Path::new(&source).strip_prefix(project.path("")) {
            assert!(
                file.ends_with("sweeps") || in_repository("deploy").join(file).is_file(),
                "{source}"
            );
        }
    }

    let names = ["worker", "coordinator", "redis", "client", "ui"];
    let containers = names.map(|name| container(&project, name, &services[name]));
    let mut network = Network::new();
    for (name, container) in names.iter().zip(&containers) {
        network
            .extend(container.ports.iter().map(|(port, local)| (format!("{name}:{port}"), *local)));
    }
    let receivers = std::fs::read_to_string(in_repository("deploy/collector.yaml")).unwrap();
    let receivers = &serde_norway::from_str::<Value>(&receivers).unwrap()["receivers"];
    let address = text(&receivers["otlp"]["protocols"]["http"]["endpoint"]);
    let port = collector.url.rsplit(':').next().unwrap().parse().unwrap();
    network.insert(address.replace("0.0.0.0", "collector"), port);

    let mut processes = [0, 1, 2].map(|index| containers[index].start(&network));
    for ((name, container), process) in names.iter().zip(&containers).zip(&mut processes).skip(1) {
        let check: Vec<_> =
            each(&services[*name]["healthcheck"]["test"]).skip(1).map(text).collect();
        container.until(process, || finish(&mut container.exec(&network, &check)).code == 0);
    }
    let client =
        |flags: &[&str]| finish(containers[3].exec(&network, &containers[3].command).args(flags));
    client(&["run", "s.toml", "--run-budget", "2"]).exits(3);
    client(&["run", "s.toml"]).exits(0);
    let _ui = containers[4].start(&network);
    let listed = eventually("the page", || get(network["ui:7072"], "/api/v1/sweeps?token=a-token"));
    assert!(listed.1.contains("finished"));
    for process in &mut processes {
        process.signal("TERM");
        assert!(process.wait().success());
    }
    assert_dashboard_is_fed(decoded(&collector, "/v1/metrics"));
}

fn assert_dashboard_is_fed(batches: Vec<ExportMetricsServiceRequest>) {
    let scopes = batches.into_iter().flat_map(|b| b.resource_metrics).flat_map(|r| r.scope_metrics);
    let emitted: BTreeMap<_, _> = scopes.flat_map(|scope| scope.metrics).flat_map(series).collect();
    let dashboard = std::fs::read(in_repository("deploy/grafana/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let targets = each(&dashboard["panels"]).flat_map(|panel| each(&panel["targets"]));
    let mut queries: Vec<_> =
        targets.map(|t| format!("{} {}", t["expr"], t["legendFormat"])).collect();
    queries.push(text(&dashboard["templating"]["list"][1]["query"]));
    for query in queries {
        let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let of_the_language = ["histogram_quantile", "label_values", "__rate_interval"];
        let ours = words.filter(|word| word.contains('_') && !of_the_language.contains(word));
        let (metrics, labels): (Vec<_>, Vec<_>) =
            ours.partition(|word| emitted.contains_key(*word));
        assert_eq!(metrics.len(), 1, "{query} in {emitted:?}");
        assert!(labels.iter().all(|label| emitted[metrics[0]].contains(*label)), "{query}");
    }
}

/// A metric's series and their labels, as OpenTelemetry's rules for Prometheus name them.
fn series(metric: Metric) -> Vec<(String, BTreeSet<String>)> {
    let (suffixes, labels): (&[&str], Vec<KeyValue>) = match metric.data.unwrap() {
        Data::Gauge(gauge) => (&[""], gauge.data_points[0].attributes.clone()),
        Data::Sum(sum) => (&["_total"], sum.data_points[0].attributes.clone()),
        Data::Histogram(all) => {
            (&["_bucket", "_sum", "_count"], all.data_points[0].attributes.clone())
        }
        other => panic!("{other:?}"),
    };
    assert!(metric.unit == "s" || metric.unit.starts_with('{'), "{} adds a suffix", metric.unit);
    let name = metric.name.replace('.', "_") + if metric.unit == "s" { "_seconds" } else { "" };
    let labels: BTreeSet<_> = labels.iter().map(|label| label.key.replace('.', "_")).collect();
    suffixes.iter().map(|suffix| (format!("{name}{suffix}"), labels.clone())).collect()
}
