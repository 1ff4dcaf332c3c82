//! A coordinator's metrics: one meter provider for each running sweep, pushed over OTLP and scraped
//! by Prometheus. Closing a provider is the only way to stop exporting its series.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use memsweep_coordinator::Meters;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::proto::MetricFamily;
use prometheus::{Registry, TextEncoder};

use super::delivery::MetricPusher;

/// Long enough for a sweep's last figures to be scraped.
const KEEP_ENDED: Duration = Duration::from_mins(5);

static METERS: OnceLock<SweepMeters> = OnceLock::new();

pub(crate) struct SweepMeters {
    /// Set if metrics go to a collector.
    push: Option<(MetricPusher, Resource)>,
    is_scraped: bool,
    sweeps: Mutex<Sweeps>,
}

#[derive(Default)]
struct Sweeps {
    running: HashMap<String, (SdkMeterProvider, Registry)>,
    ended: HashMap<String, (Instant, Vec<MetricFamily>)>,
}

impl SweepMeters {
    /// Call this once telemetry has started.
    pub(crate) fn start(is_scraped: bool) -> &'static Self {
        METERS.get_or_init(|| Self {
            push: super::metric_pusher(),
            is_scraped,
            sweeps: Mutex::default(),
        })
    }

    /// Takes the providers that are still open, for the process to flush them at its end.
    pub(super) fn take_open() -> Vec<SdkMeterProvider> {
        let running = METERS.get().map(|meters| std::mem::take(&mut meters.sweeps().running));
        running.into_iter().flatten().map(|(_, (provider, _))| provider).collect()
    }

    /// In Prometheus's text format, which has each metric once, with the series of all sweeps.
    pub(crate) fn scrape(&self) -> String {
        let (sweeps, mut families) = (self.sweeps(), BTreeMap::<_, MetricFamily>::new());
        let running = sweeps.running.values().flat_map(|(_, registry)| registry.gather());
        for mut family in running.chain(sweeps.ended.values().flat_map(|(_, last)| last.clone())) {
            let series = family.take_metric();
            families.entry(family.name().to_owned()).or_insert(family).mut_metric().extend(series);
        }
        TextEncoder::new()
            .encode_to_string(&families.into_values().collect::<Vec<_>>())
            .unwrap_or_default()
    }

    fn sweeps(&self) -> MutexGuard<'_, Sweeps> {
        let mut sweeps = self.sweeps.lock().unwrap_or_else(PoisonError::into_inner);
        sweeps.ended.retain(|_, (ended_at, _)| ended_at.elapsed() < KEEP_ENDED);
        sweeps
    }
}

impl Meters for SweepMeters {
    fn open(&self, sweep: &str) -> Meter {
        let (mut provider, registry) = (SdkMeterProvider::builder(), Registry::new());
        if let Some((pusher, resource)) = self.push.clone() {
            provider = provider.with_periodic_exporter(pusher).with_resource(resource);
        }
        let reader =
            opentelemetry_prometheus::exporter().without_target_info().scope_info_enabled(false);
        if let Some(Ok(reader)) =
            self.is_scraped.then(|| reader.with_registry(registry.clone()).build())
        {
            provider = provider.with_reader(reader);
        }
        let (provider, mut sweeps) = (provider.build(), self.sweeps());
        sweeps.ended.remove(sweep);
        sweeps.running.insert(sweep.to_owned(), (provider.clone(), registry));
        provider.meter("memsweep")
    }

    fn close(&self, sweep: &str) {
        let mut sweeps = self.sweeps();
        if let Some((provider, registry)) = sweeps.running.remove(sweep) {
            sweeps.ended.insert(sweep.to_owned(), (Instant::now(), registry.gather()));
            // Its last export may wait for the collector.
            super::close_in_background(provider);
        }
    }
}
