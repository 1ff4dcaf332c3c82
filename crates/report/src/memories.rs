//! Warnings about memories: a score on an empty one says little about the system that should fill it.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::{Access, Plan, Setting};
use memsweep_domain::service::BuildStats;
use memsweep_store::{Error, Served};

use crate::trace::History;

#[derive(Default)]
pub(crate) struct Memories {
    /// By the label of a system's table.
    systems: BTreeMap<String, Tally>,
    counted: HashSet<Key>,
}

/// Lists are of histories.
#[derive(Default)]
struct Tally {
    kept_nothing: Vec<String>,
    found_nothing: Vec<String>,
    resent: Vec<String>,
    rebuilt: Vec<String>,
    /// The calls of abandoned builds, and their cost if it is known.
    wasted: Vec<Option<Usd>>,
}

impl Memories {
    pub(crate) fn add(&mut self, history: &History<'_>) -> Result<(), Error> {
        let (name, no_hits) =
            (format!("{} {}", history.data.horizon, history.data.name), Key::of_bytes(b"[]"));
        for traces in history.traces.chunk_by(|a, b| a.cell.system == b.cell.system) {
            let system = history.system(&traces[0]);
            let tally = self.systems.entry(system.table.clone()).or_default();
            let mut searched = traces.iter().filter_map(|trace| trace.context.as_ref().ok());
            let is_empty = traces.iter().any(|trace| trace.remarks.is_some_and(|r| r.is_empty));
            if (system.access, system.setting) == (Access::Ranked, Setting::Search)
                && searched.all_equal_value() == Ok(&no_hits)
                && !is_empty
                && system.has_context()
            {
                tally.found_nothing.push(name.clone());
            }
            let builds =
                traces.iter().filter_map(|trace| Some((trace.jobs.first()?.key, trace.remarks?)));
            for (job, remarks) in builds.filter(|(job, _)| self.counted.insert(*job)) {
                tally.kept_nothing.extend(remarks.is_empty.then(|| name.clone()));
                tally.resent.extend((remarks.resent > 0).then(|| name.clone()));
                if remarks.rebuilds > 0 {
                    tally.rebuilt.push(name.clone());
                    tally.wasted.extend(wasted(
                        &history.ledger.served_to(job, &history.plan.name)?,
                        remarks,
                    ));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn warnings(self, plan: &Plan) -> Vec<String> {
        let mut warnings = Vec::new();
        for (system, Tally { kept_nothing, found_nothing, resent, rebuilt, wasted }) in self.systems
        {
            let cost = wasted
                .iter()
                .copied()
                .sum::<Option<Usd>>()
                .map_or("an unknown sum".into(), |usd| usd.to_string());
            let is_bridged =
                plan.systems.iter().any(|it| it.table == system && it.runtime.is_some());
            let about = if is_bridged && !wasted.is_empty() { "about " } else { "" };
            let rebuilding =
                format!(". The abandoned work took {} calls, for {about}{cost}", wasted.len());
            for (histories, what, more) in [
                (kept_nothing, "kept nothing of", ""),
                (found_nothing, "found nothing in any search of", ""),
                (resent, "was sent a write in doubt again, and may hold it twice, in", ""),
                (
                    rebuilt,
                    if is_bridged {
                        "was replayed from its last snapshot for"
                    } else {
                        "had to be rebuilt for"
                    },
                    &rebuilding,
                ),
            ] {
                warnings.extend(
                    some_of(histories)
                        .map(|them| format!("Warning: {system} {what} {them}{more}.")),
                );
            }
        }
        for system in plan.systems.iter().filter(|system| system.access == Access::Ranked) {
            let (name, can) = (&system.table, system.can);
            warnings.extend(
                (!can.dates)
                    .then(|| format!("Warning: {name} cannot be told when a session took place.")),
            );
            warnings.extend((!can.provenance).then(|| format!("{name}'s hits name no sessions, so metrics about sessions are not taken of them.")));
            warnings.extend(system.is_agent().then(|| format!("{name} is an agent: it answers for itself, with the answer model. Any context shown is from a search of its own.")));
            warnings.extend(plan.unmetered(system).map(|why| {
                format!("Warning: {name} {why}, so its cost is unknown and in no total or budget.")
            }));
            let asked = plan
                .benchmarks
                .iter()
                .filter_map(|b| Some(memsweep_benchmarks::find(&b.name).ok()?.about().top_k));
            let asked = system.top_k.map(usize::from).or(asked.max());
            let most = can.max_hits.filter(|most| Some(*most) < asked);
            warnings.extend(most.map(|most| {
                format!("{name} gives at most {most} hits of a kind, which is fewer than `top_k`.")
            }));
        }
        warnings.into_iter().unique().collect()
    }
}

/// The cost of each call that a memory does not rest on. A service's are those that were made again.
/// A bridged system's are known by their number alone, and are taken to cost as its others do.
fn wasted(calls: &[Served], remarks: BuildStats) -> Vec<Option<Usd>> {
    let Some(needed) = remarks.calls else {
        let mut latest = HashSet::new();
        return calls
            .iter()
            .filter(|call| !latest.insert(call.key))
            .map(|call| call.cost)
            .collect();
    };
    let all: Option<Usd> = calls.iter().map(|call| call.cost).sum();
    let each = all.map(|all| Usd(all.0 / calls.len().max(1) as u64));
    vec![each; calls.len().saturating_sub(needed as usize)]
}

fn some_of(histories: Vec<String>) -> Option<String> {
    const MAX_NAMED: usize = 3;
    let histories = histories.into_iter().unique().collect_vec();
    let named = histories.iter().take(MAX_NAMED).join(", ");
    match histories.len() {
        0 => None,
        1..=MAX_NAMED => Some(named),
        all => Some(format!("{named} and {} more histories", all - MAX_NAMED)),
    }
}
