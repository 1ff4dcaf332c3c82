//! Tracks whether exports reach the collector, which the OpenTelemetry library does not report.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memsweep_domain::certificate;
use memsweep_domain::input::excerpt;
use opentelemetry::Context;
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor};

use crate::output::say;

const TRUST_HINT: &str = "set OTEL_EXPORTER_OTLP_CERTIFICATE to the certificate that signed it";
const WARNING_INTERVAL: Duration = Duration::from_mins(10);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter, for a collector that has never accepted an export.
const FIRST_EXPORT_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Debug, Default)]
pub(super) struct DeliveryStats {
    ended: AtomicU64,
    delivered: AtomicU64,
    dropped: AtomicU64,
    exports: Mutex<Exports>,
}

#[derive(Debug, Default)]
struct Exports {
    in_flight_since: Option<Instant>,
    any_accepted: bool,
    last_failed: bool,
    last_failure: Option<String>,
    warned_at: Option<Instant>,
}

impl Exports {
    /// Notes how an export ended. Gives its failure back if it is time to warn of that.
    fn end(&mut self, failure: Option<String>) -> Option<String> {
        (self.in_flight_since, self.last_failed) = (None, failure.is_some());
        self.any_accepted |= failure.is_none();
        self.last_failure = Some(failure?);
        let is_due = self.warned_at.is_none_or(|time| time.elapsed() > WARNING_INTERVAL);
        self.warned_at = if is_due { Some(Instant::now()) } else { self.warned_at };
        self.last_failure.clone().filter(|_| is_due)
    }
}

impl DeliveryStats {
    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// The spans that were dropped, or are still waiting.
    pub(super) fn undelivered(&self) -> u64 {
        let delivered = self.delivered.load(Relaxed);
        self.ended.load(Relaxed).saturating_sub(delivered)
    }

    pub(super) fn is_responsive(&self) -> bool {
        let exports = self.exports();
        let timeout = if exports.any_accepted { EXPORT_TIMEOUT } else { FIRST_EXPORT_TIMEOUT };
        !exports.last_failed
            && exports.in_flight_since.is_none_or(|since| since.elapsed() < timeout)
    }

    pub(super) fn failure(&self) -> Option<String> {
        let exports = self.exports();
        let silence = exports.in_flight_since.map(|_| "it does not answer".into());
        exports.last_failure.clone().or(silence)
    }

    fn exports(&self) -> MutexGuard<'_, Exports> {
        self.exports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One exporter of metrics that many providers share. None of them shuts it down.
pub(super) type MetricPusher = TrackedExporter<Arc<MetricExporter>>;

#[derive(Debug, Clone)]
pub(super) struct TrackedExporter<E> {
    pub(super) inner: E,
    /// `traces` or `metrics`.
    pub(super) signal: &'static str,
    pub(super) stats: Arc<DeliveryStats>,
}

impl<E> TrackedExporter<E> {
    async fn track(&self, export: impl Future<Output = OTelSdkResult>) -> OTelSdkResult {
        self.stats.exports().in_flight_since = Some(Instant::now());
        let outcome = export.await;
        let failure = outcome.as_ref().err().map(|error| match error {
            OTelSdkError::InternalFailure(cause) => {
                certificate::explained(&excerpt(cause, 300), TRUST_HINT)
            }
            other => other.to_string(),
        });
        if let Some(cause) = self.stats.exports().end(failure) {
            say(format!(
                "warning: the collector is not taking {}, which are lost meanwhile: {cause}",
                self.signal
            ));
        }
        outcome
    }
}

impl<E: SpanExporter> SpanExporter for TrackedExporter<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        let outcome = self.track(self.inner.export(batch)).await;
        if outcome.is_ok() { &self.stats.delivered } else { &self.stats.dropped }
            .fetch_add(spans, Relaxed);
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

impl PushMetricExporter for MetricPusher {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.track(self.inner.export(metrics)).await
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        self.inner.temporality()
    }
}

/// Drops and counts the spans that would overflow the queue, which would drop them silently.
#[derive(Debug)]
pub(super) struct CountingProcessor {
    pub(super) inner: BatchSpanProcessor,
    pub(super) capacity: u64,
    pub(super) stats: Arc<DeliveryStats>,
}

impl SpanProcessor for CountingProcessor {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        self.stats.ended.fetch_add(1, Relaxed);
        if self.stats.undelivered().saturating_sub(self.stats.dropped()) > self.capacity {
            self.stats.dropped.fetch_add(1, Relaxed);
        } else {
            self.inner.on_end(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
