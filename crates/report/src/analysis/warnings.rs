//! Warnings about memories that were empty or rebuilt, and about what a system cannot do.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::{Access, Plan, Setting};
use memsweep_domain::service::BuildStats;
use memsweep_store::{Result, Served};

use crate::read::{History, defaults};

#[derive(Default)]
pub(crate) struct MemoryWarnings {
    /// By the label of a system's table.
    systems: BTreeMap<String, Problems>,
    counted: HashSet<Key>,
}

#[derive(Default)]
struct Problems {
    kept_nothing: Vec<String>,
    found_nothing: Vec<String>,
    resent: Vec<String>,
    rebuilt: Vec<String>,
    /// The calls of abandoned builds, and their cost if it is known.
    wasted: Vec<Option<Usd>>,
}

impl MemoryWarnings {
    pub(crate) fn add(&mut self, history: &History<'_>) -> Result<()> {
        let (name, no_hits) =
            (format!("{} {}", history.data.horizon, history.data.name), Key::of_bytes(b"[]"));
        for results in history.results_by_system() {
            let system = history.system(&results[0]);
            let problems = self.systems.entry(system.table.clone()).or_default();
            let mut searched = results.iter().filter_map(|result| result.context.as_ref().ok());
            let is_empty =
                results.iter().any(|result| result.build_stats.is_some_and(|r| r.is_empty));
            if (system.access, system.setting) == (Access::Ranked, Setting::Search)
                && searched.all_equal_value() == Ok(&no_hits)
                && !is_empty
                && system.has_context()
            {
                problems.found_nothing.push(name.clone());
            }
            let builds =
                results.iter().filter_map(|it| Some((it.jobs.first()?.key, it.build_stats?)));
            for (job, stats) in builds.filter(|(job, _)| self.counted.insert(*job)) {
                problems.kept_nothing.extend(stats.is_empty.then(|| name.clone()));
                problems.resent.extend((stats.resent > 0).then(|| name.clone()));
                if stats.rebuilds > 0 {
                    problems.rebuilt.push(name.clone());
                    problems.wasted.extend(wasted(&history.revision.calls(job)?, stats));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self, plan: &Plan) -> Vec<String> {
        let mut warnings = Vec::new();
        for (system, problems) in self.systems {
            let cost: Option<Usd> = problems.wasted.iter().copied().sum();
            let cost = cost.map_or("an unknown sum".into(), |usd| usd.to_string());
            let is_bridged =
                plan.systems.iter().any(|it| it.table == system && it.runtime.is_some());
            let calls = problems.wasted.len();
            let about = if is_bridged && calls > 0 { "about " } else { "" };
            let waste = format!(". The abandoned work took {calls} calls, for {about}{cost}");
            let rebuilt = if is_bridged {
                "was replayed from its last snapshot for"
            } else {
                "had to be rebuilt for"
            };
            for (histories, what, more) in [
                (problems.kept_nothing, "kept nothing of", ""),
                (problems.found_nothing, "found nothing in any search of", ""),
                (problems.resent, "was sent a write in doubt again, and may hold it twice, in", ""),
                (problems.rebuilt, rebuilt, &waste),
            ] {
                let warning = |names| format!("Warning: {system} {what} {names}{more}.");
                warnings.extend(name_a_few(histories).map(warning));
            }
        }
        for system in plan.systems.iter().filter(|system| system.access == Access::Ranked) {
            let (name, can) = (&system.table, system.can);
            if !can.dates {
                warnings.push(format!("Warning: {name} cannot be told when a session took place."));
            }
            warnings.extend((!can.provenance).then(|| format!("{name}'s hits name no sessions, so metrics about sessions are not taken of them.")));
            warnings.extend(system.is_agent().then(|| format!("{name} is an agent: it answers for itself, with the answer model. Any context shown is from a search of its own.")));
            warnings.extend(plan.unmetered(system).map(|why| {
                format!("Warning: {name} {why}, so its cost is unknown and in no total or budget.")
            }));
            let asked =
                plan.benchmarks.iter().filter_map(|it| defaults::top_k(plan, it, system)).max();
            if let Some(most) = can.max_hits.filter(|most| Some(*most) < asked) {
                warnings.push(format!(
                    "{name} gives at most {most} hits of a kind, which is fewer than `top_k`."
                ));
            }
        }
        let ranked =
            plan.systems.iter().filter(|it| it.access == Access::Ranked && it.has_context());
        let top_ks =
            ranked.map(|it| (&it.table, it.top_k)).into_grouping_map().collect::<BTreeSet<_>>();
        if !top_ks.values().all_equal() {
            warnings.push(
                "Warning: the systems differ in `top_k`, and more hits find more evidence.".into(),
            );
        }
        warnings.into_iter().unique().collect()
    }
}

/// The cost of each wasted call. For a hosted service, those are the calls that were repeated. For
/// a bridged system only their number is known, so each is given the mean cost.
fn wasted(calls: &[Served], stats: BuildStats) -> Vec<Option<Usd>> {
    let Some(needed) = stats.calls else {
        let mut latest = HashSet::new();
        let repeated = calls.iter().filter(|call| !latest.insert(call.key));
        return repeated.map(|call| call.cost).collect();
    };
    let all: Option<Usd> = calls.iter().map(|call| call.cost).sum();
    let each = all.map(|all| Usd(all.0 / calls.len().max(1) as u64));
    vec![each; calls.len().saturating_sub(needed as usize)]
}

fn name_a_few(histories: Vec<String>) -> Option<String> {
    const MAX_NAMED: usize = 3;
    let histories = histories.into_iter().unique().collect_vec();
    let named = histories.iter().take(MAX_NAMED).join(", ");
    match histories.len() {
        0 => None,
        1..=MAX_NAMED => Some(named),
        all => Some(format!("{named} and {} more histories", all - MAX_NAMED)),
    }
}
