//! Cost and latency, by system, stage, model and horizon.
//!
//! Each row has two costs. *Paid* is what this sweep was billed; a call that two systems share is
//! the first one's. *Without reuse* is what each system's results would cost in an empty store, on
//! their own. Tokens and times go with the second, so a kept reply counts as it did when it was new.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::job::Stage;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Setting;
use memsweep_domain::service::Operation;
use memsweep_store::{Error, Served};
use serde::Serialize;

use crate::trace::{History, Job, Trace};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum By {
    Horizon,
    System,
    Stage,
    Model,
}

/// Percentiles cannot be pooled afterwards, so each way of pooling is done here.
const GROUPINGS: [&[By]; 8] = [
    &[],
    &[By::System],
    &[By::System, By::Stage, By::Model],
    &[By::Stage],
    &[By::Model],
    &[By::Horizon],
    &[By::Horizon, By::System],
    &[By::Horizon, By::System, By::Stage, By::Model],
];

/// A field that is not among `by` is pooled, and null. So is a figure that is not known.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Row {
    pub(crate) by: &'static [By],
    pub(crate) benchmark: Option<String>,
    pub(crate) horizon: Option<String>,
    pub(crate) system: Option<String>,
    pub(crate) setting: Option<Setting>,
    pub(crate) stage: Option<Stage>,
    pub(crate) model: Option<String>,
    questions: usize,
    sessions: usize,
    pub(crate) paid_calls: u64,
    pub(crate) usd_paid: Option<f64>,
    pub(crate) calls: u64,
    pub(crate) input_tokens: u64,
    pub(crate) cached_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
    reasoning_tokens: u64,
    pub(crate) usd_without_reuse: Option<f64>,
    /// Search, answer and judge.
    pub(crate) usd_per_question: Option<f64>,
    /// Inject.
    pub(crate) usd_per_session: Option<f64>,
    pub(crate) question_seconds: Option<Percentiles>,
    pub(crate) session_seconds: Option<Percentiles>,
    pub(crate) provider_seconds: Option<Percentiles>,
    pub(crate) limit_wait_seconds: Option<Percentiles>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct Percentiles {
    pub(crate) p50: f64,
    pub(crate) p95: f64,
    pub(crate) p99: f64,
}

impl Percentiles {
    /// By nearest rank, so each is a time that was really seen.
    fn of(mut samples: Vec<f64>) -> Option<Self> {
        samples.sort_unstable_by(f64::total_cmp);
        let at =
            |percent: usize| samples.get((samples.len() * percent).div_ceil(100).checked_sub(1)?);
        Some(Self { p50: *at(50)?, p95: *at(95)?, p99: *at(99)? })
    }
}

/// A sum of money that is unknown once any part of it is.
#[derive(Clone, Copy, Default)]
struct Total {
    known: Usd,
    unknown: bool,
}

impl Total {
    fn add(&mut self, part: Option<Usd>) {
        self.known = self.known + part.unwrap_or_default();
        self.unknown |= part.is_none();
    }

    fn value(self) -> Option<Usd> {
        (!self.unknown).then_some(self.known)
    }

    fn each(self, count: usize) -> Option<f64> {
        self.value().filter(|_| count > 0).map(|sum| sum.dollars() / count as f64)
    }
}

/// What one question or one injection took, in the stages that one row covers.
#[derive(Default)]
struct Effort {
    seconds: f64,
    cost: Total,
    is_new: bool,
    /// One that was searched and never answered would make the rest look cheap.
    is_unfinished: bool,
}

impl Effort {
    fn add(&mut self, part: &Part) {
        self.seconds += part.seconds.unwrap_or_default();
        part.calls.iter().for_each(|call| self.cost.add(call.cost));
        self.cost.unknown |= part.is_opaque;
        self.is_new |= part.first;
        self.is_unfinished |= part.seconds.is_none();
    }
}

#[derive(Default)]
struct Tally {
    row: Row,
    paid: Total,
    without_reuse: Total,
    injecting: Total,
    asking: Total,
    questions: Vec<f64>,
    sessions: Vec<f64>,
    at_provider: Vec<f64>,
    waiting: Vec<f64>,
}

/// A grouping, then each of its fields as a number that gives the order of the rows.
type Position = (usize, [Option<(usize, usize)>; 4]);

/// One job of one cell, as far as one model goes.
struct Part {
    stage: Stage,
    model: Option<String>,
    /// It calls a service that the proxy does not see.
    is_opaque: bool,
    /// Its own time and its calls'. `None` until it has a result.
    seconds: Option<f64>,
    /// False if an earlier cell of this system has counted it.
    first: bool,
    paid: Vec<Option<Usd>>,
    /// The calls that its result rests on.
    calls: Vec<Served>,
}

#[derive(Default)]
pub(crate) struct Breakdown {
    tallies: BTreeMap<Position, Tally>,
    models: Vec<String>,
    paid: HashSet<u64>,
    /// By model and host, the calls that results rest on.
    hosts: BTreeMap<String, BTreeMap<String, u64>>,
}

impl Breakdown {
    pub(crate) fn add(&mut self, history: &History<'_>) -> Result<(), Error> {
        for traces in history.traces.chunk_by(|a, b| a.cell.system == b.cell.system) {
            let mut seen = HashMap::new();
            for trace in traces {
                let mut parts = Vec::new();
                for at in 0..trace.jobs.len() {
                    parts.extend(self.parts(history, trace, at, &mut seen)?);
                }
                (0..GROUPINGS.len()).for_each(|by| self.tally(by, history, trace, &parts));
            }
        }
        Ok(())
    }

    pub(crate) fn hosts(&self) -> &BTreeMap<String, BTreeMap<String, u64>> {
        &self.hosts
    }

    pub(crate) fn finish(self) -> Vec<Row> {
        let row = |tally: Tally| Row {
            questions: tally.questions.len(),
            usd_paid: tally.paid.each(1),
            usd_without_reuse: tally.without_reuse.each(1),
            usd_per_question: tally.asking.each(tally.questions.len()),
            usd_per_session: tally.injecting.each(tally.row.sessions),
            question_seconds: Percentiles::of(tally.questions),
            session_seconds: Percentiles::of(tally.sessions),
            provider_seconds: Percentiles::of(tally.at_provider),
            limit_wait_seconds: Percentiles::of(tally.waiting),
            ..tally.row
        };
        self.tallies.into_values().map(row).collect()
    }

    /// A part for each of a job's models. `seen` has the seconds of those that this system's earlier
    /// cells counted.
    fn parts(
        &mut self,
        history: &History<'_>,
        trace: &Trace,
        at: usize,
        seen: &mut HashMap<Key, Vec<Option<f64>>>,
    ) -> Result<Vec<Part>, Error> {
        let (Job { key, done }, system) = (trace.jobs[at], history.system(trace));
        let stage = Stage::ALL[at.min(Stage::Judge as usize)];
        let role = match stage {
            Stage::Inject | Stage::Search => None,
            Stage::Answer => trace.cell.reader.map(|reader| &history.plan.readers[reader]),
            Stage::Judge => history.variant.judges.get(at - Stage::Judge as usize),
        };
        if system.is_imported() && role.is_none_or(|role| role.remote.is_none()) {
            return Ok(Vec::new());
        }
        let runs_system = role.is_none() || (stage == Stage::Answer && system.is_agent());
        let own = system.setup.model.as_ref().map(|model| model.name.to_string());
        let embedder =
            system.setup.embedder().filter(|_| runs_system).map(|model| model.name.to_string());
        let models = role.map_or(own, |role| Some(role.name.clone())).into_iter().chain(embedder);
        let is_opaque = runs_system && history.plan.unmetered(system).is_some();
        let part = |model| Part {
            stage,
            model,
            is_opaque,
            seconds: None,
            first: false,
            paid: Vec::new(),
            calls: Vec::new(),
        };
        let mut parts = models.dedup().map(Some).pad_using(1, |_| None).map(part).collect_vec();
        if let Some(seconds) = seen.get(&key) {
            return Ok(parts
                .into_iter()
                .zip(seconds)
                .map(|(part, &seconds)| Part { seconds, ..part })
                .collect());
        }

        let calls_out = role.map_or(parts[0].model.is_some(), |role| role.remote.is_some());
        let served =
            if calls_out { history.ledger.served_to(key, &history.plan.name)? } else { Vec::new() };
        let mut requests = HashSet::new();
        for mut call in served {
            // A service's calls are named by their operations.
            let at = parts.iter().position(|part| part.model.as_ref() == Some(&call.model));
            let part = &mut parts[at.unwrap_or(0)];
            let model = part.model.clone().unwrap_or_default();
            part.paid.extend((call.ours && self.paid.insert(call.number)).then_some(call.cost));
            // A result rests on the latest useful reply to each request. One that had no price then
            // gets the present one.
            if done.is_some() && call.useful && requests.insert(call.key) {
                call.cost = call.cost.or_else(|| call.usage?.cost(history.plan.prices.get(&model)));
                if let Some(host) = call.host.clone() {
                    *self.hosts.entry(model).or_default().entry(host).or_default() += 1;
                }
                part.calls.push(call);
            }
        }
        // Counting a hosted memory after a search is our check, and no part of the system's latency.
        let check = (system.setup.model.as_ref())
            .filter(|_| (stage, system.setting) == (Stage::Search, Setting::Search))
            .map(|service| service.operation(Operation::List).to_string());
        for (at, part) in parts.iter_mut().enumerate() {
            let timed = part.calls.iter().filter(|call| Some(&call.model) != check.as_ref());
            let in_calls: f64 = timed.map(|call| call.seconds).sum();
            part.seconds = done.map(|done| in_calls + if at == 0 { done.seconds } else { 0.0 });
            part.first = true;
        }
        seen.insert(key, parts.iter().map(|part| part.seconds).collect());
        Ok(parts)
    }

    fn tally(&mut self, grouping: usize, history: &History<'_>, trace: &Trace, parts: &[Part]) {
        // By whether it is injection.
        let mut efforts: BTreeMap<(Position, bool), Effort> = BTreeMap::new();
        for part in parts {
            if let Some((position, tally)) = self.row_of(grouping, history, trace, part) {
                tally.add_calls(part);
                efforts.entry((position, part.stage == Stage::Inject)).or_default().add(part);
            }
        }
        for ((position, is_injection), effort) in
            efforts.into_iter().filter(|(_, it)| it.is_new && !it.is_unfinished)
        {
            let tally = self.tallies.entry(position).or_default();
            if is_injection {
                let sessions = history.data.given_to(&history.system(trace).setup).1;
                tally.injecting.add(effort.cost.value());
                tally.row.sessions += sessions;
                tally.sessions.extend((sessions > 0).then(|| effort.seconds / sessions as f64));
            } else {
                tally.questions.push(effort.seconds);
                tally.asking.add(effort.cost.value());
            }
        }
    }

    /// `None` for a job with no model, where rows are by model alone.
    fn row_of(
        &mut self,
        grouping: usize,
        history: &History<'_>,
        trace: &Trace,
        part: &Part,
    ) -> Option<(Position, &mut Tally)> {
        let (by, system, horizon) =
            (GROUPINGS[grouping], history.system(trace), &history.data.horizon);
        let has = |field| by.contains(&field);
        if by == [By::Model] && part.model.is_none() {
            return None;
        }
        let model = part.model.as_ref().filter(|_| has(By::Model));
        let number = |name: &String| {
            self.models.iter().position(|known| known == name).unwrap_or_else(|| {
                self.models.push(name.clone());
                self.models.len() - 1
            })
        };
        let first_of_horizon =
            || history.variant.histories.iter().position(|h| h.horizon == *horizon).unwrap_or(0);
        let fields = [
            has(By::Horizon).then(|| (trace.cell.benchmark, first_of_horizon())),
            has(By::System).then_some((trace.cell.system, 0)),
            has(By::Stage).then_some((part.stage as usize, 0)),
            model.map(number).map(|number| (number, 0)),
        ];
        let first = || Row {
            by,
            benchmark: has(By::Horizon).then(|| history.variant.label.clone()),
            horizon: has(By::Horizon).then(|| horizon.clone()),
            system: has(By::System).then(|| system.label.clone()),
            setting: has(By::System).then_some(system.setting),
            stage: has(By::Stage).then_some(part.stage),
            model: model.cloned(),
            ..Row::default()
        };
        let tally = self.tallies.entry((grouping, fields));
        Some((
            (grouping, fields),
            tally.or_insert_with(|| Tally { row: first(), ..Tally::default() }),
        ))
    }
}

impl Tally {
    fn add_calls(&mut self, part: &Part) {
        self.row.paid_calls += part.paid.len() as u64;
        part.paid.iter().for_each(|cost| self.paid.add(*cost));
        self.paid.unknown |= part.is_opaque;
        self.without_reuse.unknown |= part.is_opaque;
        for call in &part.calls {
            let (row, usage) = (&mut self.row, call.usage.unwrap_or_default());
            row.calls += 1;
            row.input_tokens += u64::from(usage.input_tokens);
            row.cached_tokens += u64::from(usage.cached_tokens);
            row.cache_write_tokens += u64::from(usage.cache_write_tokens);
            row.output_tokens += u64::from(usage.output_tokens);
            row.reasoning_tokens += u64::from(usage.reasoning_tokens);
            self.without_reuse.add(call.cost);
            self.at_provider.push(call.seconds);
            self.waiting.push(call.waited);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let of = |count: u32| Percentiles::of((1..=count).rev().map(f64::from).collect());
        assert_eq!(of(200), Some(Percentiles { p50: 100.0, p95: 190.0, p99: 198.0 }));
        assert_eq!(of(3), Some(Percentiles { p50: 2.0, p95: 3.0, p99: 3.0 }));
        assert_eq!(of(0), None);
    }
}
