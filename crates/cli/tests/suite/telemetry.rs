//! Traces and metrics, as a stand-in collector receives them over OTLP.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::TcpListener;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use memsweep_testkit::{Process, Reply, Server, Simulator, eventually, needs};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::{metric, number_data_point};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tonic::transport::server::TcpIncoming;

use crate::cluster::harness::Cluster;
use crate::project::{BM25, NOWHERE, Project, SAMPLE, number};
use crate::stand_in;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

fn sweep(url: &str) -> Project {
    let rag = "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder' }";
    let price = "[prices.p]\ninput = 1\noutput = 4";
    Project::with_sweep(url, &format!("{price}\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}\n{rag}"))
}

pub(crate) fn decoded<T: Message + Default>(collector: &Server, path: &str) -> Vec<T> {
    let requests = collector.requests().into_iter().filter(|request| request.path == path);
    requests.map(|request| T::decode(request.body).unwrap()).collect()
}

fn spans(batches: Vec<ExportTraceServiceRequest>) -> Vec<Span> {
    let scopes = batches.into_iter().flat_map(|b| b.resource_spans).flat_map(|r| r.scope_spans);
    scopes.flat_map(|scope| scope.spans).collect()
}

fn sum(spans: &[Span], name: &str) -> f64 {
    let attributes = spans.iter().flat_map(|span| &span.attributes).filter(|pair| pair.key == name);
    let values = attributes.map(|pair| match pair.value.clone().unwrap().value.unwrap() {
        Value::IntValue(count) => count as f64,
        Value::DoubleValue(amount) => amount,
        other => panic!("{name} is {other:?}"),
    });
    values.sum()
}

fn assert_whole(spans: &[Span], cost: &serde_json::Value) {
    let by_id: HashMap<_, _> = spans.iter().map(|s| ((&s.trace_id, &s.span_id), &s.name)).collect();
    let family =
        spans.iter().map(|span| match by_id.get(&(&span.trace_id, &span.parent_span_id)) {
            Some(parent) => format!("{parent} > {}", span.name),
            None if span.parent_span_id.is_empty() => span.name.clone(),
            None => panic!("{} is an orphan", span.name),
        });
    let expected = "answer > chat reader, answer > complete, inject > complete, \
        inject > embeddings embedder, judge > chat judge-yes, judge > complete, memory, memory > inject, \
        question, question > answer, question > judge, question > search, search > complete, \
        search > embeddings embedder, sweep";
    assert_eq!(Vec::from_iter(family.collect::<BTreeSet<_>>()).join(", "), expected);
    assert_eq!(
        spans.iter().map(|span| &span.trace_id).collect::<HashSet<_>>().len(),
        1 + 2 * (3 + 24)
    );
    for question in spans.iter().filter(|span| span.name == "question") {
        let linked = question.links.iter().map(|link| by_id[&(&link.trace_id, &link.span_id)]);
        assert!(linked.eq(["sweep", "memory"]));
    }
    for (attribute, figure) in
        [("input_tokens", "input_tokens"), ("output_tokens", "output_tokens"), ("cost", "usd")]
    {
        let sum = sum(spans, &format!("gen_ai.usage.{attribute}"));
        assert!((sum - number(&cost[figure])).abs() < 1e-9, "{sum} {attribute} in {cost}");
    }
}

#[needs("python3", "redis-server")]
#[test]
fn a_clusters_spans_have_their_parents_and_sum_to_the_report() {
    let sim = Simulator::start("--fault-rate 0.2");
    let collector = Server::start(|_| Reply::new(200, ""));
    let mut cluster = Cluster::new(sweep(&sim.url));
    cluster.env.push((ENDPOINT, collector.url.clone()));
    cluster.start_coordinator("");
    (0..2).for_each(|_| cluster.add_worker("--concurrency 2"));
    let cost = &cluster.run("run s.toml --format json").exits(0).json()["cost"];
    for process in cluster.workers.iter_mut().chain(&mut cluster.coordinator) {
        process.signal("TERM");
        assert!(process.wait().success());
    }
    let spans = spans(decoded(&collector, "/v1/traces"));
    assert_whole(&spans, cost);
    assert!(!format!("{spans:?}").contains("memories"), "prompts are opt-in");

    let batches: Vec<ExportMetricsServiceRequest> = decoded(&collector, "/v1/metrics");
    let scopes = batches.into_iter().flat_map(|b| b.resource_metrics).flat_map(|r| r.scope_metrics);
    let metrics: HashMap<_, _> = scopes.flat_map(|s| s.metrics).map(|m| (m.name, m.data)).collect();
    for name in
        ["memsweep.lane.depth", "memsweep.limit.wait", "memsweep.calls", "memsweep.spans.dropped"]
    {
        assert!(metrics.contains_key(name), "{name}");
    }
    let (Some(metric::Data::Sum(dollars)), Some(metric::Data::Histogram(tokens))) =
        (&metrics["memsweep.cost"], &metrics["gen_ai.client.token.usage"])
    else {
        panic!("{metrics:?}")
    };
    let dollars = dollars.data_points.iter().map(|point| match point.value {
        Some(number_data_point::Value::AsDouble(dollars)) => dollars,
        other => panic!("{other:?}"),
    });
    assert!((dollars.sum::<f64>() - number(&cost["usd"])).abs() < 1e-9);
    let tokens: f64 = tokens.data_points.iter().filter_map(|point| point.sum).sum();
    assert!((tokens - number(&cost["input_tokens"]) - number(&cost["output_tokens"])).abs() < 0.5);
}

#[derive(Clone, Default)]
struct GrpcCollector(Arc<Mutex<Vec<ExportTraceServiceRequest>>>);

#[tonic::async_trait]
impl TraceService for GrpcCollector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        assert_eq!(request.metadata().get("x-team").unwrap(), "memory");
        self.0.lock().unwrap().push(request.into_inner());
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}

#[needs("python3")]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_process_sends_the_same_over_grpc_with_text_if_asked() {
    let sim = Simulator::start("");
    let (collector, incoming) =
        (GrpcCollector::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let service = TraceServiceServer::new(collector.clone());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
    let env = [
        (ENDPOINT, url.as_str()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=memory"),
        ("OTEL_METRICS_EXPORTER", "none"),
        ("OTEL_SERVICE_NAME", "mine"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
    ];
    let ran = sweep(&sim.url).run_with(&env, "run s.toml --format json").exits(0);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    let batches = collector.0.lock().unwrap().clone();
    let text = format!("{batches:?}");
    assert!(["\"mine\"", "<memories>", "Reply "].iter().all(|part| text.contains(part)));
    assert_whole(&spans(batches), &ran.json()["cost"]);
}

#[test]
fn a_dead_collector_costs_only_spans_and_they_are_counted() {
    let server = stand_in::start();
    let healthy = Server::start(|_| Reply::new(200, ""));
    let run = |url: &str, queue| {
        let project = Project::with_sweep(
            &server.url,
            &format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
        );
        project
            .run_with(&[(ENDPOINT, url), ("OTEL_BSP_MAX_QUEUE_SIZE", queue)], "run s.toml")
            .exits(0)
            .stderr
    };
    assert!(!run(&healthy.url, "").contains("warning"));
    let all = spans(decoded(&healthy, "/v1/traces")).len();

    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}", never_answers.local_addr().unwrap());
    for (url, queue) in [(NOWHERE, ""), (&silent, ""), (&silent, "8")] {
        let said = run(url, queue);
        assert!(
            said.contains(&format!("warning: {all} spans did not reach the collector")),
            "{said}"
        );
    }
    assert!(run("not an address", "").contains("warning: telemetry is off"));

    let sent = healthy.requests().len();
    Project::new().run_with(&[(ENDPOINT, &healthy.url)], "run").exits(0);
    assert_eq!(healthy.requests().len(), sent, "the sample never calls out");
}

#[test]
fn a_collector_that_refuses_and_a_malformed_header_are_told_of_at_once() {
    let ((server, hold), refusing) = (stand_in::holding(), Server::start(|_| Reply::new(401, "")));
    let project =
        Project::with_sweep(&server.url, &format!("{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"));
    let mut command = project.command("run s.toml");
    let mut run =
        Process::start(command.env(ENDPOINT, &refusing.url), &project.path("log")).unwrap();
    let warnings = || project.read("log").matches("the collector is not taking traces").count();
    eventually("a warning while it runs", || (warnings() > 0).then_some(()));
    hold.store(false, Ordering::Relaxed);
    assert_eq!((run.wait().code(), warnings()), (Some(0), 1));

    for headers in ["Authorization: Bearer hunter2", "api key=hunter2", "a=b,hunter2"] {
        let env = [(ENDPOINT, &*refusing.url), ("OTEL_EXPORTER_OTLP_HEADERS", headers)];
        let said = project.run_with(&env, "run s.toml").exits(0).stderr;
        assert!(said.contains("not all NAME=VALUE") && !said.contains("hunter2"), "{said}");
    }
}
