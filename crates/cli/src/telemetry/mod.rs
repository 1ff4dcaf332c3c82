//! OpenTelemetry, set by the standard `OTEL_*` variables. It is off until they name a collector.
//!
//! Spans wait in a bounded queue and leave on a thread of their own, so a collector that is slow or
//! down loses spans but never delays a sweep. `exporters` reads the variables, and `delivery` counts the losses.

mod delivery;
mod exporters;
mod meters;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use opentelemetry::trace::TracerProvider;
use opentelemetry::{KeyValue, global};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry, fmt};

use self::delivery::{CountingProcessor, DeliveryStats, MetricPusher, TrackedExporter};
use self::exporters::Signal;
pub(crate) use self::meters::SweepMeters;
use crate::dotenv::env;
use crate::output::{Stderr, say};

/// A fast sweep fills the default of 2,048 spans in under a second.
const QUEUE_SIZE: usize = 32_768;
const SEND_INTERVAL: Duration = Duration::from_secs(1);
/// Few enough that a batch with prompts in it stays under gRPC's usual limit of 4 MB.
const BATCH_SIZE_WITH_TEXT: usize = 64;
/// The longest that an exiting process waits for a collector that is still accepting data.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

static RUNNING: Mutex<Option<Telemetry>> = Mutex::new(None);

#[derive(Default)]
struct Telemetry {
    traces: Option<(SdkTracerProvider, Arc<DeliveryStats>)>,
    metrics: Option<(SdkMeterProvider, Arc<DeliveryStats>)>,
    pusher: Option<(MetricPusher, Resource)>,
    /// The threads that are sending the last metrics of sweeps.
    closing: Vec<JoinHandle<OTelSdkResult>>,
}

/// Starts telemetry, and the event log if one is given. Bad settings give only a warning.
pub(crate) fn start(service: &'static str, log: Option<Box<dyn Layer<Registry> + Send + Sync>>) {
    let telemetry = Telemetry::new(service).unwrap_or_else(|cause| {
        say(format!("warning: telemetry is off: {cause}"));
        Telemetry::default()
    });
    let ours =
        |span: &tracing::Metadata<'_>| span.is_span() && span.target().starts_with("memsweep");
    let spans = telemetry.traces.as_ref().map(|(provider, _)| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("memsweep"));
        let layer = layer.with_location(false).with_threads(false).with_target(false);
        layer.with_tracked_inactivity(false).with_filter(filter_fn(ours)).boxed()
    });
    // OpenTelemetry's own would come for every failed export, which `delivery` reports once.
    let events = filter_fn(|event| {
        event.is_event()
            && *event.level() <= Level::INFO
            && !event.target().starts_with("opentelemetry")
    });
    let layers: Vec<_> =
        log.map(|log| log.with_filter(events).boxed()).into_iter().chain(spans).collect();
    if !layers.is_empty() {
        // This fails only if a subscriber is already set.
        let _ = tracing::subscriber::set_global_default(Registry::default().with(layers));
    }
    if let Some((provider, _)) = &telemetry.metrics {
        global::set_meter_provider(provider.clone());
        let stats = telemetry.traces.as_ref().map(|(_, stats)| Arc::clone(stats));
        (global::meter("memsweep").u64_observable_counter("memsweep.spans.dropped"))
            .with_unit("{span}")
            .with_callback(move |seen| seen.observe(stats.as_ref().map_or(0, |w| w.dropped()), &[]))
            .build();
    }
    global::set_text_map_propagator(TraceContextPropagator::new());
    *running() = Some(telemetry);
}

/// For a client, which has no log: prints what the layers below warn of, such as a long wait.
pub(crate) fn print_warnings() {
    let plain =
        fmt::layer().with_writer(|| Stderr).without_time().with_level(false).with_target(false);
    let warnings = filter_fn(|event| {
        event.is_event() && *event.level() <= Level::WARN && event.target().starts_with("memsweep")
    });
    let _ = tracing::subscriber::set_global_default(
        Registry::default().with(plain.with_filter(warnings)),
    );
}

fn running() -> MutexGuard<'static, Option<Telemetry>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn metric_pusher() -> Option<(MetricPusher, Resource)> {
    running().as_ref()?.pusher.clone()
}

fn close_in_background(provider: SdkMeterProvider) {
    if let Some(Telemetry { closing, .. }) = &mut *running() {
        closing.retain(|thread| !thread.is_finished());
        closing.push(thread::spawn(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT)));
    }
}

/// Sends what is left, and says what could not be sent.
pub(crate) fn finish() {
    SweepMeters::take_open().into_iter().for_each(close_in_background);
    let running = running().take();
    for (_, failure) in running.map(Telemetry::flush).unwrap_or_default() {
        failure.inspect(|failure| say(format!("warning: {failure}")));
    }
}

/// Sends one span and one metric. For each signal that is on, gives its name and any failure.
pub(crate) async fn probe() -> Result<Vec<(&'static str, Option<String>)>, String> {
    use opentelemetry::metrics::MeterProvider;
    use opentelemetry::trace::Tracer;

    let telemetry = Telemetry::new("memsweep")?;
    if let Some((provider, _)) = &telemetry.traces {
        drop(provider.tracer("memsweep").start("doctor"));
    }
    if let Some((provider, _)) = &telemetry.metrics {
        provider.meter("memsweep").u64_counter("memsweep.doctor").build().add(1, &[]);
    }
    tokio::task::spawn_blocking(|| telemetry.flush()).await.map_err(|error| error.to_string())
}

impl Telemetry {
    fn new(service: &'static str) -> Result<Self, String> {
        let mut telemetry = Self::default();
        if Signal::TRACES.is_on()? {
            let stats = Arc::new(DeliveryStats::default());
            let exporter = TrackedExporter {
                inner: exporters::spans()?,
                signal: "traces",
                stats: stats.clone(),
            };
            let capacity = env("OTEL_BSP_MAX_QUEUE_SIZE").and_then(|size| size.parse().ok());
            let capacity = capacity.unwrap_or(QUEUE_SIZE);
            let mut batches = BatchConfigBuilder::default().with_max_queue_size(capacity);
            if env("OTEL_BSP_SCHEDULE_DELAY").is_none() {
                batches = batches.with_scheduled_delay(SEND_INTERVAL);
            }
            if memsweep_gateway::captures_text() && env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").is_none()
            {
                batches = batches.with_max_export_batch_size(BATCH_SIZE_WITH_TEXT);
            }
            let batcher = BatchSpanProcessor::builder(exporter);
            let inner = batcher.with_batch_config(batches.build()).build();
            let counting =
                CountingProcessor { inner, capacity: capacity as u64, stats: Arc::clone(&stats) };
            let provider = SdkTracerProvider::builder().with_span_processor(counting);
            telemetry.traces = Some((provider.with_resource(resource(service)).build(), stats));
        }
        if Signal::METRICS.is_on()? {
            let stats = Arc::new(DeliveryStats::default());
            let pusher = TrackedExporter {
                inner: Arc::new(exporters::metrics()?),
                signal: "metrics",
                stats: stats.clone(),
            };
            let resource = resource(service);
            let provider = SdkMeterProvider::builder().with_periodic_exporter(pusher.clone());
            telemetry.metrics = Some((provider.with_resource(resource.clone()).build(), stats));
            telemetry.pusher = Some((pusher, resource));
        }
        Ok(telemetry)
    }

    /// Waits only while the collector is answering. The threads end with the process.
    fn flush(self) -> Vec<(&'static str, Option<String>)> {
        let traces = self.traces.map(|(provider, stats)| {
            ("traces", stats, thread::spawn(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT)))
        });
        let metrics = self.metrics.map(|(provider, stats)| {
            let flush = move || {
                self.closing.into_iter().for_each(|thread| _ = thread.join());
                provider.shutdown_with_timeout(FLUSH_TIMEOUT)
            };
            ("metrics", stats, thread::spawn(flush))
        });
        let began = Instant::now();
        let outcomes = traces.into_iter().chain(metrics).map(|(signal, stats, flushing)| {
            let is_worth_waiting = || stats.is_responsive() && began.elapsed() < FLUSH_TIMEOUT;
            while !flushing.is_finished() && is_worth_waiting() {
                thread::sleep(Duration::from_millis(5));
            }
            let cause = stats.failure();
            let failure = match stats.undelivered() {
                0 => cause.map(|cause| format!("the collector did not take the {signal}: {cause}")),
                spans => {
                    let cause = cause.unwrap_or("it was too slow".into());
                    Some(format!("{spans} spans did not reach the collector: {cause}"))
                }
            };
            (signal, failure)
        });
        outcomes.collect()
    }
}

/// The user's `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES`, over our own.
fn resource(service: &'static str) -> Resource {
    let given = Resource::builder().build();
    let is_given = |ours: &KeyValue| {
        given.get(&ours.key).is_some_and(|value| !value.as_str().starts_with("unknown_service"))
    };
    let ours = [
        KeyValue::new("service.name", service),
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        // Without it, the counters of two processes would be merged.
        KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..))),
    ];
    Resource::builder().with_attributes(ours.into_iter().filter(|ours| !is_given(ours))).build()
}
