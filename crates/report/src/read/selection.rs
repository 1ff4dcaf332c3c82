//! Resolves an argument of `compare` to a revision, and perhaps one of its systems.

use std::fmt;

use itertools::Itertools;
use memsweep_domain::plan::{Plan, Setting, SystemVariant};
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, input};
use memsweep_store::{Ledger, Result};

use super::revision::Revision;

pub(crate) struct Selection<'a> {
    pub(crate) revision: Revision<'a>,
    /// The system that the user named, as [`name`] spells it.
    system: Option<String>,
}

fn name(system: &SystemVariant) -> String {
    match system.setting {
        Setting::Search => system.label.clone(),
        Setting::Readback => format!("{}:{}", system.label, system.setting),
    }
}

fn find_system(plan: &Plan, given: &str) -> Result<String, BadInput> {
    let names = plan.systems.iter().map(name).collect_vec();
    input::pick("system", given, &names, String::as_str).cloned()
}

impl<'a> Selection<'a> {
    pub(crate) fn find_both(ledger: &'a Ledger, a: &str, b: &str) -> Result<[Self; 2]> {
        let a = Self::find(ledger, a, &Redactor::default())?;
        let b = Self::find(ledger, b, &a.revision.redactor)?;
        Ok([a, b])
    }

    /// Finds `NAME[@REVISION][:SYSTEM]`, or a system that only one sweep has. Names may have colons.
    fn find(ledger: &'a Ledger, given: &str, redactor: &Redactor) -> Result<Self> {
        let find = |sweep| Revision::find_with(ledger, sweep, redactor.clone());
        let sweeps = ledger.sweeps()?;
        let is_sweep = |text: &str| {
            let (name, number) = text.split_once('@').unwrap_or((text, ""));
            !number.contains(':') && input::pick("sweep", name, &sweeps, String::as_str).is_ok()
        };
        let splits =
            given.rmatch_indices(':').map(|(at, _)| (&given[..at], Some(&given[at + 1..])));
        if let Some((sweep, system)) =
            [(given, None)].into_iter().chain(splits).find(|it| is_sweep(it.0))
        {
            let revision = find(sweep)?;
            let system = system.map(|system| find_system(&revision.plan, system)).transpose()?;
            return Ok(Self { revision, system });
        }
        let mut matches = Vec::new();
        for sweep in &sweeps {
            let revision = find(sweep)?;
            let system = find_system(&revision.plan, given).ok();
            matches.extend(system.is_some().then_some(Self { revision, system }));
        }
        let error = match matches.len() {
            0 => {
                let names = sweeps.iter().map(String::as_str).collect_vec();
                input::unknown("sweep", given.split([':', '@']).next().unwrap_or(given), &names)
            }
            1 => return Ok(matches.remove(0)),
            _ => BadInput::new(format!("several sweeps have a system `{given}`"))
                .hint(format!("say which, as in `{}`", matches[0])),
        };
        Err(error.into())
    }

    /// Tells which systems are selected. A system that only `other` names is selected here too.
    /// Another sweep may lack that system, but another revision of the same sweep may not.
    pub(crate) fn filter(&self, other: &Self) -> Result<impl Fn(&SystemVariant) -> bool, BadInput> {
        let mut selected = self.system.clone();
        if let (None, Some(theirs)) = (&self.system, &other.system) {
            selected = find_system(&self.revision.plan, theirs).ok();
            if selected.is_none() && self.revision.plan.name == other.revision.plan.name {
                let error = BadInput::new(format!("`{self}` has no system `{theirs}`"));
                return Err(error.hint("name a system on each side, as in SWEEP:SYSTEM"));
            }
        }
        Ok(move |system: &SystemVariant| selected.as_ref().is_none_or(|it| *it == name(system)))
    }
}

impl fmt::Display for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.revision.plan.name, self.revision.number)?;
        self.system.iter().try_for_each(|system| write!(f, ":{system}"))
    }
}
