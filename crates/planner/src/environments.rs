//! Which environment each bridged system of a plan runs in.
//!
//! Jobs report the packages, files and variables that they use, and the ledger keeps those under
//! the number of the system's environment. Before a plan starts, a machine that can run the system
//! looks at them again. The plan gets the number of the environment that still matches, or else a
//! new one, and with it new keys and a new revision.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::bridge::{Dependencies, DependencyCheck};
use memsweep_domain::job::SystemSetup;
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Failure, Key, Reason};
use memsweep_store::{Ledger, Result};
use serde::{Deserialize, Serialize};

/// A system of a plan that the store has run before.
pub struct KnownSystem {
    key: Key,
    label: String,
    environments: BTreeMap<u32, Dependencies>,
    check: DependencyCheck,
}

/// The result of checking the dependencies of a plan's systems.
#[derive(Default, Serialize, Deserialize)]
pub struct EnvironmentCheck {
    /// Why a system runs again.
    pub notes: Vec<String>,
    /// The present dependencies of systems that have results and no record of any.
    baselines: Vec<(Key, Dependencies)>,
}

impl EnvironmentCheck {
    pub fn record(&self, ledger: &Ledger) -> Result<()> {
        for (system, used) in &self.baselines {
            if ledger.environments(*system)?.is_empty() {
                ledger.put_environment(*system, 0, used)?;
            }
        }
        Ok(())
    }
}

/// Names a system, whichever environment it is in. `None` if it is not bridged.
pub(crate) fn key_of(setup: &SystemSetup) -> Option<Key> {
    let mut setup = SystemSetup { fresh: None, ..setup.clone() };
    setup.bridge.as_mut()?.environment = 0;
    Some(Key::of("system", &setup))
}

/// A plan's bridged systems that the store has run before.
pub fn known_systems(ledger: &Ledger, plan: &Plan) -> Result<Vec<KnownSystem>> {
    let runs = plan.systems.iter().filter(|_| plan.answers_from.is_none());
    let bridged = runs.filter_map(|it| Some((key_of(&it.setup)?, it.runtime.as_ref()?, it)));
    let mut known = Vec::new();
    for (key, runtime, system) in bridged.unique_by(|(key, ..)| *key) {
        let environments = ledger.environments(key)?;
        let inputs = environments.values().flat_map(|used| used.0.clone());
        let inputs = Dependencies(inputs.filter(|(_, was)| was.is_input()).collect());
        let wanted = (!environments.is_empty()).then_some(inputs);
        if wanted.is_some() || has_been_submitted(ledger, key)? {
            let lane = format!("system:{}#check", system.setup.name);
            let check = DependencyCheck { lane, runtime: runtime.clone(), wanted };
            known.push(KnownSystem { key, label: system.table.clone(), environments, check });
        }
    }
    Ok(known)
}

fn has_been_submitted(ledger: &Ledger, system: Key) -> Result<bool> {
    let revisions = ledger.all_revisions()?;
    let mut systems = revisions.iter().flat_map(|revision| &revision.plan.systems);
    Ok(systems.any(|it| key_of(&it.setup) == Some(system)))
}

/// Gives each of the `known` systems of a plan the number of the environment that it is in now.
pub async fn choose<F: Future<Output = Result<Dependencies, String>>>(
    plan: &mut Plan,
    known: Vec<KnownSystem>,
    run_check: impl Fn(DependencyCheck) -> F,
) -> Result<EnvironmentCheck, BadInput> {
    let mut checked = EnvironmentCheck::default();
    for KnownSystem { key, label, environments, check } in known {
        let has_nothing = check.wanted.as_ref().is_some_and(|it| it.0.is_empty());
        let current = if has_nothing { Ok(<_>::default()) } else { run_check(check).await };
        let Some(&last) = environments.keys().last() else {
            checked.baselines.extend(current.ok().map(|used| (key, used)));
            continue;
        };
        let hint = "mend that and run it again, or read its last results with `memsweep report`";
        let cause =
            format!("cannot tell whether the packages and settings of `{label}` have changed");
        let current = current.map_err(|why| BadInput::new(format!("{cause}: {why}")).hint(hint))?;
        let changes = environments.iter().map(|(number, used)| (*number, used.changed(&current)));
        let (closest, changed) =
            changes.min_by_key(|(_, changed)| changed.len()).unwrap_or_default();
        let number = if changed.is_empty() { closest } else { last + 1 };
        let note = |changed| format!("{label} runs again, since {changed} has changed");
        checked.notes.extend(changed.first().map(note));
        let systems = plan.systems.iter_mut().filter(|it| key_of(&it.setup) == Some(key));
        for bridge in systems.filter_map(|system| system.setup.bridge.as_mut()) {
            bridge.environment = number;
        }
    }
    Ok(checked)
}

/// Adds what a job used to its system's environment. Gives a failure for a job that ran in another.
pub fn note_use(
    ledger: &Ledger,
    setup: &SystemSetup,
    used: &Dependencies,
) -> Result<Option<Failure>> {
    let (Some(key), Some(bridge)) = (key_of(setup), &setup.bridge) else { return Ok(None) };
    let before = ledger.environments(key)?.remove(&bridge.environment);
    match before.clone().unwrap_or_default().merge(used) {
        Ok(after) if before.as_ref() == Some(&after) => Ok(None),
        Ok(after) => ledger.put_environment(key, bridge.environment, &after).map(|()| None),
        Err(changed) => {
            let detail = format!(
                "{changed} is not as it was for the earlier jobs of {}: it has changed, or differs \
                 between workers. Make it the same everywhere, and run the sweep's file again",
                setup.name
            );
            Ok(Some(Failure::new(Reason::SystemFailed, detail)))
        }
    }
}
