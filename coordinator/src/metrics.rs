//! Every metric. The writer records them, so they agree with the ledger.

use std::collections::HashMap;

use memsweep_domain::Reason;
use memsweep_domain::call::{Outcome, Receipt};
use memsweep_domain::job::Stage;
use memsweep_domain::money::Usd;
use memsweep_planner::graph::JobState::{self, Ready, Taken, Waiting};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};

/// Gives each sweep a meter of its own while it runs. A meter never forgets a series, so one for
/// all sweeps would grow for ever.
pub trait Meters: Send + Sync {
    fn open(&self, sweep: &str) -> Meter;

    fn close(&self, sweep: &str);
}

pub(crate) struct Metrics {
    /// `None` takes the process's own meter.
    meters: Option<&'static dyn Meters>,
    by_sweep: HashMap<String, SweepMetrics>,
}

impl Metrics {
    pub(crate) fn new(meters: Option<&'static dyn Meters>) -> Self {
        Self { meters, by_sweep: HashMap::new() }
    }

    pub(crate) fn of(&mut self, sweep: &str) -> &SweepMetrics {
        self.by_sweep.entry(sweep.to_owned()).or_insert_with(|| {
            let own = || opentelemetry::global::meter("memsweep");
            SweepMetrics::new(sweep, &self.meters.map_or_else(own, |meters| meters.open(sweep)))
        })
    }

    /// Closes the meters of all other sweeps.
    pub(crate) fn retain(&mut self, is_active: impl Fn(&str) -> bool) {
        for (sweep, _) in self.by_sweep.extract_if(|sweep, _| !is_active(sweep)) {
            self.meters.inspect(|meters| meters.close(&sweep));
        }
    }
}

pub(crate) struct SweepMetrics {
    sweep: KeyValue,
    tokens: Histogram<u64>,
    duration: Histogram<f64>,
    limit_wait: Histogram<f64>,
    cost: Counter<f64>,
    calls: Counter<u64>,
    failures: Counter<u64>,
    lane_depth: Gauge<u64>,
}

impl SweepMetrics {
    /// They do nothing while telemetry is off. The first two, and their bounds, are the GenAI conventions'.
    fn new(sweep: &str, meter: &Meter) -> Self {
        let bounds = |first: f64, factor: f64| (0..14).map(|n| first * factor.powi(n)).collect();
        let seconds = |name, about| {
            let histogram = meter.f64_histogram(name).with_unit("s").with_description(about);
            histogram.with_boundaries(bounds(0.01, 2.0)).build()
        };
        let counter = |name, unit, about| {
            meter.u64_counter(name).with_unit(unit).with_description(about).build()
        };
        Self {
            sweep: KeyValue::new("memsweep.sweep", sweep.to_owned()),
            tokens: (meter.u64_histogram("gen_ai.client.token.usage").with_unit("{token}"))
                .with_boundaries(bounds(1.0, 4.0))
                .build(),
            duration: seconds("gen_ai.client.operation.duration", "A call's time at its provider"),
            limit_wait: seconds("memsweep.limit.wait", "A served call's time waiting for limits"),
            cost: (meter.f64_counter("memsweep.cost").with_unit("{USD}"))
                .with_description("What served calls are known to have cost")
                .build(),
            calls: counter("memsweep.calls", "{call}", "Calls, by outcome"),
            failures: counter("memsweep.job.failures", "{job}", "Jobs that were parked"),
            lane_depth: (meter.u64_gauge("memsweep.lane.depth").with_unit("{job}"))
                .with_description("A lane's jobs, by state")
                .build(),
        }
    }

    pub(crate) fn call(&self, model: &str, receipt: &Receipt, cost: Option<Usd>) {
        let (provider, model) = model.split_once('/').unwrap_or_default();
        let labels = [
            self.sweep.clone(),
            KeyValue::new("gen_ai.provider.name", provider.to_owned()),
            KeyValue::new("gen_ai.request.model", model.to_owned()),
        ];
        let with = |name, value| [&labels[..], &[KeyValue::new(name, value)]].concat();
        let outcome = match &receipt.outcome {
            Outcome::Served { .. } => {
                self.duration.record(receipt.duration.as_secs_f64(), &labels);
                self.limit_wait.record(receipt.waited.as_secs_f64(), &labels);
                "served"
            }
            failed if failed.throttled().is_some() => "throttled",
            Outcome::Failed(error) => error.failure.reason.as_str(),
        };
        self.calls.add(1, &with("memsweep.outcome", outcome));
        if let Some(usage) = receipt.outcome.usage() {
            self.tokens.record(usage.input_tokens.into(), &with("gen_ai.token.type", "input"));
            self.tokens.record(usage.output_tokens.into(), &with("gen_ai.token.type", "output"));
        }
        cost.inspect(|cost| self.cost.add(cost.dollars(), &labels));
    }

    pub(crate) fn parked(&self, stage: Stage, reason: Reason) {
        let labels = [
            self.sweep.clone(),
            KeyValue::new("memsweep.stage", stage.as_str()),
            KeyValue::new("error.type", reason.as_str()),
        ];
        self.failures.add(1, &labels);
    }

    pub(crate) fn lane(&self, lane: &str, count: impl Fn(JobState) -> u64) {
        for (state, name) in [(Waiting, "waiting"), (Ready, "ready"), (Taken, "running")] {
            let lane = KeyValue::new("memsweep.lane", lane.to_owned());
            self.lane_depth.record(
                count(state),
                &[self.sweep.clone(), lane, KeyValue::new("memsweep.state", name)],
            );
        }
    }
}
