//! Cost and latency, by system, stage, model and horizon.
//!
//! Each row has two costs. *Paid* is what this sweep was billed; a call that two systems share is
//! charged to the first. *Without reuse* is what each system's results would cost alone in an empty
//! store. Tokens and times follow the second, so a cached reply counts as the original call did.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::job::Stage;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Setting;
use memsweep_domain::service::Operation;
use memsweep_store::{Cost, Result, Served};
use serde::{Deserialize, Serialize};

use crate::read::{CellResult, History, Revision};

/// What the sweep has paid over all its revisions, as far as that is known.
#[derive(Serialize, Deserialize)]
pub(crate) struct TotalCost {
    #[serde(flatten)]
    pub(crate) metered: Cost,
    /// Systems that may have spent more, on calls that memsweep did not see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unpriced_systems: Vec<String>,
}

impl TotalCost {
    pub(crate) fn new(revision @ Revision { plan, .. }: &Revision<'_>) -> Result<Self> {
        let unmetered = plan.systems.iter().filter(|system| plan.unmetered(system).is_some());
        let unpriced_systems = unmetered.map(|system| system.table.clone()).unique().collect();
        Ok(Self { metered: revision.cost()?, unpriced_systems })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GroupBy {
    Horizon,
    System,
    Stage,
    Model,
}

/// Percentiles cannot be combined later, so every grouping is computed here.
const GROUPINGS: [&[GroupBy]; 8] = [
    &[],
    &[GroupBy::System],
    &[GroupBy::System, GroupBy::Stage, GroupBy::Model],
    &[GroupBy::Stage],
    &[GroupBy::Model],
    &[GroupBy::Horizon],
    &[GroupBy::Horizon, GroupBy::System],
    &[GroupBy::Horizon, GroupBy::System, GroupBy::Stage, GroupBy::Model],
];

/// Fields that the row is not grouped `by` are null, and so are unknown figures.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct CostRow {
    pub(crate) by: Vec<GroupBy>,
    pub(crate) benchmark: Option<String>,
    pub(crate) horizon: Option<String>,
    pub(crate) system: Option<String>,
    pub(crate) setting: Option<Setting>,
    pub(crate) stage: Option<Stage>,
    pub(crate) model: Option<String>,
    pub(crate) questions: usize,
    pub(crate) sessions: usize,
    pub(crate) paid_calls: u64,
    pub(crate) usd_paid: Option<f64>,
    pub(crate) calls: u64,
    /// Those that went in batches.
    #[serde(default, skip_serializing_if = "memsweep_domain::is_default")]
    pub(crate) batched_calls: u64,
    pub(crate) input_tokens: u64,
    pub(crate) cached_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
    reasoning_tokens: u64,
    pub(crate) usd_without_reuse: Option<f64>,
    /// The cost of searching, answering and judging.
    pub(crate) usd_per_question: Option<f64>,
    /// The cost of injection.
    pub(crate) usd_per_session: Option<f64>,
    pub(crate) question_seconds: Option<Percentiles>,
    pub(crate) session_seconds: Option<Percentiles>,
    pub(crate) provider_seconds: Option<Percentiles>,
    pub(crate) limit_wait_seconds: Option<Percentiles>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct QuestionCost {
    calls: u64,
    tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    usd: Option<f64>,
    /// `None` unless all of its jobs have a result.
    seconds: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Percentiles {
    pub(crate) p50: f64,
    pub(crate) p95: f64,
    pub(crate) p99: f64,
}

impl Percentiles {
    /// Uses the nearest-rank method, so each percentile is an observed value.
    fn of(mut samples: Vec<f64>) -> Option<Self> {
        samples.sort_unstable_by(f64::total_cmp);
        let at =
            |percent: usize| samples.get((samples.len() * percent).div_ceil(100).checked_sub(1)?);
        Some(Self { p50: *at(50)?, p95: *at(95)?, p99: *at(99)? })
    }
}

/// A sum of money that is unknown once any part of it is.
#[derive(Clone, Copy, Default)]
struct UsdSum {
    known: Usd,
    unknown: bool,
}

impl UsdSum {
    fn add(&mut self, part: Option<Usd>) {
        self.known = self.known + part.unwrap_or_default();
        self.unknown |= part.is_none();
    }

    fn divided_by(self, count: usize) -> Option<f64> {
        (!self.unknown && count > 0).then(|| self.known.dollars() / count as f64)
    }
}

#[derive(Default)]
struct RowTotals {
    row: CostRow,
    paid: UsdSum,
    without_reuse: UsdSum,
    inject_cost: UsdSum,
    question_cost: UsdSum,
    questions: Vec<f64>,
    sessions: Vec<f64>,
    at_provider: Vec<f64>,
    waiting: Vec<f64>,
}

/// The sort key: the index of the grouping, then a number for each field that it groups by.
type RowKey = (usize, [Option<(usize, usize)>; 4]);

/// The part of a job that uses one model.
struct JobPart {
    stage: Stage,
    model: Option<String>,
    /// It calls a service that the proxy does not see, so its cost is unknown.
    is_unmetered: bool,
    /// Its own time plus its calls'. `None` until it has a result.
    seconds: Option<f64>,
    /// False if an earlier cell of this system has counted it.
    first: bool,
    paid: Vec<Option<Usd>>,
    /// The calls whose replies the result uses.
    calls: Vec<Served>,
}

impl JobPart {
    fn cost(&self) -> Option<Usd> {
        if self.is_unmetered { None } else { self.calls.iter().map(|call| call.cost).sum() }
    }
}

#[derive(Default)]
pub(crate) struct CostBuilder {
    rows: BTreeMap<RowKey, RowTotals>,
    models: Vec<String>,
    paid: HashSet<u64>,
    pub(crate) hosts: BTreeMap<String, BTreeMap<String, u64>>,
}

impl CostBuilder {
    pub(crate) fn add(&mut self, history: &History<'_>) -> Result<()> {
        for results in history.results_by_system() {
            let mut seen = HashMap::new();
            for result in results {
                let mut parts = Vec::new();
                for at in 0..result.jobs.len() {
                    parts.extend(self.parts(history, result, at, &mut seen)?);
                }
                (0..GROUPINGS.len()).for_each(|by| self.add_cell(by, history, result, &parts));
            }
        }
        Ok(())
    }

    /// What one cell's search, answer and verdicts would take alone.
    pub(crate) fn of_question(history: &History<'_>, result: &CellResult) -> Result<QuestionCost> {
        let (mut builder, mut totals, mut seconds) =
            (Self::default(), RowTotals::default(), Vec::new());
        for at in Stage::Search as usize..result.jobs.len() {
            for part in builder.parts(history, result, at, &mut HashMap::new())? {
                totals.add_calls(&part);
                seconds.push(part.seconds);
            }
        }
        let CostRow { calls, input_tokens, output_tokens, .. } = totals.row;
        let (usd, seconds) = (totals.without_reuse.divided_by(1), seconds.into_iter().sum());
        Ok(QuestionCost {
            calls,
            tokens: input_tokens + output_tokens,
            input_tokens,
            output_tokens,
            usd,
            seconds,
        })
    }

    pub(crate) fn finish(self) -> Vec<CostRow> {
        let row = |totals: RowTotals| CostRow {
            questions: totals.questions.len(),
            usd_paid: totals.paid.divided_by(1),
            usd_without_reuse: totals.without_reuse.divided_by(1),
            usd_per_question: totals.question_cost.divided_by(totals.questions.len()),
            usd_per_session: totals.inject_cost.divided_by(totals.row.sessions),
            question_seconds: Percentiles::of(totals.questions),
            session_seconds: Percentiles::of(totals.sessions),
            provider_seconds: Percentiles::of(totals.at_provider),
            limit_wait_seconds: Percentiles::of(totals.waiting),
            ..totals.row
        };
        self.rows.into_values().map(row).collect()
    }

    /// Splits a job by model. `seen` holds the times of jobs that this system has already counted.
    fn parts(
        &mut self,
        history: &History<'_>,
        result: &CellResult,
        at: usize,
        seen: &mut HashMap<Key, Vec<Option<f64>>>,
    ) -> Result<Vec<JobPart>> {
        let (job, system) = (result.jobs[at], history.system(result));
        let stage = Stage::ALL[at.min(Stage::Judge as usize)];
        let role = match stage {
            Stage::Inject | Stage::Search => None,
            Stage::Answer => history.reader(result),
            Stage::Judge => history.variant.judges.get(at - Stage::Judge as usize),
        };
        if system.is_imported() && role.is_none_or(|role| role.remote.is_none()) {
            return Ok(Vec::new());
        }
        let runs_system = role.is_none() || (stage == Stage::Answer && system.is_agent());
        let own = system.setup.model.as_ref().map(|model| model.name.to_string());
        let side_models =
            system.setup.side_models().filter(|_| runs_system).map(|model| model.name.to_string());
        let models =
            role.map_or(own, |role| Some(role.name.clone())).into_iter().chain(side_models);
        let is_unmetered = runs_system && history.plan.unmetered(system).is_some();
        let part = |model| JobPart {
            stage,
            model,
            is_unmetered,
            seconds: None,
            first: false,
            paid: Vec::new(),
            calls: Vec::new(),
        };
        let mut parts = models.unique().map(Some).pad_using(1, |_| None).map(part).collect_vec();
        if let Some(seconds) = seen.get(&job.key) {
            parts.iter_mut().zip(seconds).for_each(|(part, seconds)| part.seconds = *seconds);
            return Ok(parts);
        }

        let is_remote = role.map_or(parts[0].model.is_some(), |role| role.remote.is_some());
        let served = if is_remote { history.revision.calls(job.key)? } else { Vec::new() };
        let mut requests = HashSet::new();
        for mut call in served {
            // A hosted service's calls name an operation, not a model, and go to the first part.
            let at = parts.iter().position(|part| part.model.as_ref() == Some(&call.model));
            let part = &mut parts[at.unwrap_or(0)];
            let model = part.model.clone().unwrap_or_default();
            part.paid.extend((call.ours && self.paid.insert(call.number)).then_some(call.cost));
            // A result uses the latest useful reply to each request. A call that had no price when
            // it was made gets today's.
            if job.seconds.is_some() && call.useful && requests.insert(call.key) {
                call.cost = call.cost.or_else(|| call.usage?.cost(history.plan.prices.get(&model)));
                if let Some(host) = call.host.clone() {
                    *self.hosts.entry(model).or_default().entry(host).or_default() += 1;
                }
                part.calls.push(call);
            }
        }
        // Listing a hosted memory after a search is memsweep's own check, so it is not timed.
        let check = (system.setup.model.as_ref())
            .filter(|_| (stage, system.setting) == (Stage::Search, Setting::Search))
            .map(|service| service.operation(Operation::List).to_string());
        for (at, part) in parts.iter_mut().enumerate() {
            let timed = part.calls.iter().filter(|call| Some(&call.model) != check.as_ref());
            let in_calls: Option<f64> = timed.map(Served::latency).sum();
            part.seconds = job
                .seconds
                .zip(in_calls)
                .map(|(own, calls)| calls + if at == 0 { own } else { 0.0 });
            part.first = true;
        }
        seen.insert(job.key, parts.iter().map(|part| part.seconds).collect());
        Ok(parts)
    }

    fn add_cell(
        &mut self,
        grouping: usize,
        history: &History<'_>,
        result: &CellResult,
        parts: &[JobPart],
    ) {
        // The parts of one question or one injection, by row and by whether it is an injection.
        let mut works: BTreeMap<(RowKey, bool), Vec<&JobPart>> = BTreeMap::new();
        for part in parts {
            if let Some((key, totals)) = self.row_of(grouping, history, result, part) {
                totals.add_calls(part);
                works.entry((key, part.stage == Stage::Inject)).or_default().push(part);
            }
        }
        works.retain(|_, parts| parts.iter().any(|part| part.first));
        for ((key, is_injection), parts) in works {
            // Unfinished work is left out, since it would lower the averages.
            let Some::<f64>(seconds) = parts.iter().map(|it| it.seconds).sum() else { continue };
            let cost = parts.iter().map(|part| part.cost()).sum();
            let totals = self.rows.entry(key).or_default();
            if is_injection {
                let sessions =
                    history.plan.sessions_injected(result.cell, history.question(result).cutoff);
                totals.inject_cost.add(cost);
                totals.row.sessions += sessions;
                totals.sessions.extend((sessions > 0).then(|| seconds / sessions as f64));
            } else {
                totals.questions.push(seconds);
                totals.question_cost.add(cost);
            }
        }
    }

    /// Finds or adds the row for a part. Rows by model alone leave out parts that have no model.
    fn row_of(
        &mut self,
        grouping: usize,
        history: &History<'_>,
        result: &CellResult,
        part: &JobPart,
    ) -> Option<(RowKey, &mut RowTotals)> {
        let (by, system, horizon) =
            (GROUPINGS[grouping], history.system(result), &history.data.horizon);
        let has = |field| by.contains(&field);
        if by == [GroupBy::Model] && part.model.is_none() {
            return None;
        }
        let model = part.model.as_ref().filter(|_| has(GroupBy::Model));
        let number = |name: &String| {
            self.models.iter().position(|known| known == name).unwrap_or_else(|| {
                self.models.push(name.clone());
                self.models.len() - 1
            })
        };
        let fields = [
            has(GroupBy::Horizon).then(|| (result.cell.benchmark, history.horizon_index())),
            has(GroupBy::System).then_some((result.cell.system, 0)),
            has(GroupBy::Stage).then_some((part.stage as usize, 0)),
            model.map(number).map(|number| (number, 0)),
        ];
        let first = || CostRow {
            by: by.to_vec(),
            benchmark: has(GroupBy::Horizon).then(|| history.variant.label.clone()),
            horizon: has(GroupBy::Horizon).then(|| horizon.clone()),
            system: has(GroupBy::System).then(|| system.label.clone()),
            setting: has(GroupBy::System).then_some(system.setting),
            stage: has(GroupBy::Stage).then_some(part.stage),
            model: model.cloned(),
            ..CostRow::default()
        };
        let key = (grouping, fields);
        let totals = self.rows.entry(key);
        Some((key, totals.or_insert_with(|| RowTotals { row: first(), ..RowTotals::default() })))
    }
}

impl RowTotals {
    fn add_calls(&mut self, part: &JobPart) {
        self.row.paid_calls += part.paid.len() as u64;
        part.paid.iter().for_each(|cost| self.paid.add(*cost));
        self.paid.unknown |= part.is_unmetered;
        self.without_reuse.add(part.cost());
        for call in &part.calls {
            let (row, usage) = (&mut self.row, call.usage.unwrap_or_default());
            row.calls += 1;
            row.batched_calls += u64::from(call.latency().is_none());
            row.input_tokens += u64::from(usage.input_tokens);
            row.cached_tokens += u64::from(usage.cached_tokens);
            row.cache_write_tokens += u64::from(usage.cache_write_tokens);
            row.output_tokens += u64::from(usage.output_tokens);
            row.reasoning_tokens += u64::from(usage.reasoning_tokens);
            self.at_provider.extend(call.latency());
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
