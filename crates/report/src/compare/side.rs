//! What a user means by one side of a comparison.

use std::fmt;

use itertools::Itertools;
use memsweep_domain::plan::{Plan, Setting, SystemVariant};
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, input};
use memsweep_store::{Error, Ledger};

use crate::marks::{Marks, Series};
use crate::redacted::Revision;
use crate::trace::{self, Trace};

pub(super) struct Side {
    pub(super) revision: Revision,
    /// As [`name`] gives it. `None` is all of them.
    system: Option<String>,
}

fn name(system: &SystemVariant) -> String {
    match system.setting {
        Setting::Search => system.label.clone(),
        Setting::Readback => format!("{}:{}", system.label, system.setting),
    }
}

fn system_of(plan: &Plan, given: &str) -> Result<String, BadInput> {
    let names = plan.systems.iter().map(name).collect_vec();
    input::pick("system", given, &names, String::as_str).cloned()
}

impl Side {
    /// `NAME[@REVISION][:SYSTEM]`, or a system that only one sweep has. Names may hold colons too.
    pub(super) fn find(ledger: &Ledger, given: &str, redactor: &Redactor) -> Result<Self, Error> {
        let find = |sweep| ledger.find(sweep).map(|it| Revision::new(it, redactor.clone()));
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
            let system = system.map(|system| system_of(&revision.plan, system)).transpose()?;
            return Ok(Self { revision, system });
        }
        let mut having = Vec::new();
        for sweep in &sweeps {
            let revision = find(sweep)?;
            let system = system_of(&revision.plan, given).ok();
            having.extend(system.is_some().then_some(Self { revision, system }));
        }
        let error = match having.len() {
            0 => {
                let names = sweeps.iter().map(String::as_str).collect_vec();
                input::unknown("sweep", given.split([':', '@']).next().unwrap_or(given), &names)
            }
            1 => return Ok(having.remove(0)),
            _ => BadInput::new(format!("several sweeps have a system `{given}`"))
                .hint(format!("say which, as in `{}`", having[0])),
        };
        Err(error.into())
    }

    /// If only the other side names a system, it is meant on this one too. Another sweep need not
    /// have it, but another revision that lacks it has lost it.
    fn wanted(&self, other: &Self) -> Result<Option<String>, BadInput> {
        let (None, Some(theirs)) = (&self.system, &other.system) else {
            return Ok(self.system.clone());
        };
        let found = system_of(&self.revision.plan, theirs);
        if found.is_err() && self.revision.plan.name == other.revision.plan.name {
            let error = BadInput::new(format!("`{self}` has no system `{theirs}`"));
            return Err(error.hint("name a system on each side, as in SWEEP:SYSTEM"));
        }
        Ok(found.ok())
    }

    /// Its headline series, and how many of their rows an outage left unscored.
    pub(super) fn headlines<'a>(
        &'a self,
        ledger: &'a Ledger,
        other: &Self,
    ) -> Result<(Vec<Series<'a>>, usize), Error> {
        let wanted = self.wanted(other)?;
        let is_wanted = |system| wanted.as_ref().is_none_or(|it| *it == name(system));
        let (mut marks, mut outages) = (Marks::default(), 0);
        for history in trace::histories(ledger, &self.revision) {
            let history = history?;
            marks.add(&history)?;
            let traces = history.traces.iter().filter(|trace| is_wanted(history.system(trace)));
            outages += traces.filter_map(Trace::fault).filter(|it| !it.reason.may_last()).count();
        }
        let series = marks.finish().into_iter();
        Ok((series.filter(|it| it.is_headline && is_wanted(it.system)).collect(), outages))
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.revision.plan.name, self.revision.number)?;
        self.system.iter().try_for_each(|system| write!(f, ":{system}"))
    }
}
