//! A coordinator's metrics: scraped by a real Prometheus, and pushed to a stand-in collector.

use std::process::Command;

use memsweep_testkit::{Reply, Server, Simulator, eventually, free_port, needs};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use serde_json::Value;

use super::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, number};
use crate::telemetry::decoded;

const DASHBOARD: &str = include_str!("../../../../../deploy/grafana/dashboard.json");

#[needs("prometheus", "python3", "redis-server")]
#[test]
fn every_query_of_the_dashboard_returns_data_from_a_real_prometheus() {
    let sim = Simulator::start("--latency-ms 100");
    let rest = format!(
        "concurrency = 2\n[prices.p]\ninput = 1\noutput = 4\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"
    );
    let mut cluster = Cluster::new(Project::with_sweep(&sim.url, &rest));
    let [probes, web] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    cluster.start_coordinator(&format!("--probes {probes}"));
    cluster.add_worker("");
    let job = format!(
        "{{job_name: memsweep, scrape_interval: 200ms, static_configs: [{{targets: ['{probes}']}}]}}"
    );
    cluster.project.write("prometheus.yml", format!("scrape_configs: [{job}]"));
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        &format!("--web.listen-address={web}"),
    ]);
    let _prometheus = cluster.start(prometheus.current_dir(cluster.project.path("")));
    #[allow(deprecated, reason = "as in the binary")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let first_value = |query: &str| {
        let url =
            url::Url::parse_with_params(&format!("http://{web}/api/v1/query"), [("query", query)])
                .unwrap();
        let reply: Value = client.get(url).send().ok()?.text().ok()?.parse().ok()?;
        reply["data"]["result"][0]["value"][1]
            .as_str()?
            .parse::<f64>()
            .ok()
            .filter(|it| it.is_finite())
    };
    eventually("a scrape", || first_value("up == 1"));

    cluster.run("run s.toml --name failing --model p/empty --limit 2").exits(3);
    let cost = number(&cluster.run("run s.toml --format json").exits(0).json()["cost"]["usd"]);
    let dashboard: Value = DASHBOARD.parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries: Vec<_> = panels.flat_map(|panel| panel["targets"].as_array().unwrap()).collect();
    assert!(queries.len() > 10);
    for query in queries {
        let query = query["expr"]
            .as_str()
            .unwrap()
            .replace("$sweep", ".*")
            .replace("$__rate_interval", "5m");
        eventually(&query, || first_value(&query));
    }
    eventually("all of its cost", || {
        first_value("sum(memsweep_cost_total{memsweep_sweep='s'})")
            .filter(|it| (it - cost).abs() < 1e-9)
    });
}

#[needs("python3", "redis-server")]
#[test]
fn a_sweep_that_has_ended_is_exported_no_more() {
    let (sim, collector) = (Simulator::start(""), Server::start(|_| Reply::new(200, "")));
    let mut cluster = Cluster::new(Project::with_sweep(
        &sim.url,
        &format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
    ));
    cluster.add_worker("");
    cluster.env.extend([
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", format!("{}/v1/metrics", collector.url)),
        ("OTEL_METRIC_EXPORT_INTERVAL", "100".into()),
    ]);
    cluster.start_coordinator("");
    cluster.run("run s.toml --name passing-by").exits(0);
    let names_it =
        |export: &ExportMetricsServiceRequest| format!("{export:?}").contains("passing-by");
    eventually("ten exports without it", || {
        let exports: Vec<ExportMetricsServiceRequest> = decoded(&collector, "/v1/metrics");
        exports.iter().rev().position(names_it).filter(|since| *since >= 10)
    });
}
