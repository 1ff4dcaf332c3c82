//! Where a sweep stopped once its ranking was decided, and what that saved.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::money::dollars;
use memsweep_domain::plan::{Plan, Setting};
use serde::{Deserialize, Serialize};

use super::cost::{CostRow, GroupBy};
use super::series::system_name;
use crate::read::History;

/// A system that was dropped on one benchmark and horizon.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stopped {
    benchmark: String,
    horizon: String,
    system: String,
    setting: Setting,
    /// Those that count, and those that the horizon has.
    histories: usize,
    of_histories: usize,
    /// The rows that it lacks, and their cost at its mean for a row.
    rows_saved: usize,
    usd_saved: Option<f64>,
}

#[derive(Default, Clone, Copy)]
struct Counts {
    histories: usize,
    rows: usize,
    skipped_rows: usize,
}

/// By benchmark, horizon and system.
#[derive(Default)]
pub(crate) struct StoppedBuilder(BTreeMap<[usize; 3], Counts>);

impl StoppedBuilder {
    pub(crate) fn add(&mut self, history: &History<'_>) {
        let place = |system| [history.benchmark_index, history.horizon_index(), system];
        for results in history.results_by_system() {
            let counts = self.0.entry(place(results[0].cell.system)).or_default();
            counts.histories += 1;
            counts.rows += results.iter().filter(|it| !it.jobs.is_empty()).count();
        }
        for (system, rows) in history.skipped.iter().counts() {
            self.0.entry(place(*system)).or_default().skipped_rows += rows;
        }
    }

    /// Gives a note on them too.
    pub(crate) fn finish(self, plan: &Plan, costs: &[CostRow]) -> (Vec<Stopped>, Option<String>) {
        let all_rows: usize = self.0.values().map(|it| it.rows + it.skipped_rows).sum();
        let stopped = |([benchmark, first, system], counts): ([usize; 3], Counts)| {
            let (benchmark, system) = (&plan.benchmarks[benchmark], &plan.systems[system]);
            let horizon = &benchmark.histories[first].horizon;
            let is_own = |row: &&CostRow| {
                row.by == [GroupBy::Horizon, GroupBy::System, GroupBy::Stage, GroupBy::Model]
                    && (row.benchmark.as_ref(), row.horizon.as_ref())
                        == (Some(&benchmark.label), Some(horizon))
                    && (row.system.as_ref(), row.setting)
                        == (Some(&system.label), Some(system.setting))
            };
            let usd: Option<f64> =
                costs.iter().filter(is_own).map(|row| row.usd_without_reuse).sum();
            Stopped {
                benchmark: benchmark.label.clone(),
                horizon: horizon.clone(),
                system: system.label.clone(),
                setting: system.setting,
                histories: counts.histories,
                of_histories: benchmark
                    .histories
                    .iter()
                    .filter(|it| it.horizon == *horizon)
                    .count(),
                rows_saved: counts.skipped_rows,
                usd_saved: usd
                    .map(|usd| usd.abs() * counts.skipped_rows as f64 / counts.rows.max(1) as f64),
            }
        };
        let all =
            self.0.into_iter().filter(|(_, it)| it.skipped_rows > 0).map(stopped).collect_vec();
        let note = (!all.is_empty()).then(|| note(&all, all_rows));
        (all, note)
    }
}

fn note(all: &[Stopped], all_rows: usize) -> String {
    let ranking = |own: &[Stopped]| {
        let Stopped { benchmark, horizon, of_histories, .. } = &own[0];
        let systems = own
            .iter()
            .map(|it| format!("{} after {}", system_name(&it.system, it.setting), it.histories));
        format!("of {benchmark} {horizon}'s {of_histories} histories, {}", systems.format(", "))
    };
    let rankings =
        all.chunk_by(|a, b| (&a.benchmark, &a.horizon) == (&b.benchmark, &b.horizon)).map(ranking);
    let usd = all.iter().map(|it| it.usd_saved).sum::<Option<f64>>().filter(|usd| *usd > 0.0);
    let usd = usd
        .map(|usd| format!(", or about {} less what had already begun", dollars(usd)))
        .unwrap_or_default();
    let saved: usize = all.iter().map(|it| it.rows_saved).sum();
    format!(
        "Stopped: {}. That saved {saved} of {all_rows} rows{usd}. Without `stop`, the rest runs.",
        rankings.format("; ")
    )
}
