//! The options of one run, which are not part of its plan.

use itertools::Itertools;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Key};
use memsweep_store::{Annotation, Ledger, Metadata, Result};
use serde::{Deserialize, Serialize};

use crate::budget::check_countable;
use crate::ceilings::Ceilings;
use crate::prepare::label;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunOptions {
    /// The labels of the systems that run again from the start.
    pub fresh: Vec<String>,
    /// The random mark that those get. The client picks it, so that a repeated request has the same.
    pub mark: Key,
    /// The most that may be spent from now until the run ends.
    pub run_budget: Option<Usd>,
    /// Each of these three stays as it was if it is `None`.
    pub owner: Option<String>,
    pub tags: Option<Vec<String>>,
    pub priority: Option<i32>,
    /// Whether to take the sweep over if it is another owner's.
    pub replace: bool,
    pub annotation: Annotation,
}

impl Default for RunOptions {
    fn default() -> Self {
        let (fresh, run_budget, owner, tags, priority, replace, annotation) = <_>::default();
        Self { fresh, mark: Key::random(), run_budget, owner, tags, priority, replace, annotation }
    }
}

impl RunOptions {
    /// Gives each system this run's `--fresh` mark, or else the last one that its sweep stored.
    pub fn mark_fresh(&self, ledger: &Ledger, plan: &mut Plan) -> Result<()> {
        for system in &mut plan.systems {
            let asked = self.fresh.contains(&system.table).then_some(self.mark);
            system.setup.fresh = asked.or(ledger.fresh(&plan.name, &system.table)?);
        }
        Ok(())
    }

    /// What a sweep's owner, tags and priority become. One with no owner goes to whoever runs it next.
    pub fn metadata(&self, ledger: &Ledger, sweep: &str) -> Result<Metadata> {
        let mut stored = ledger.metadata(sweep)?;
        let owner = self
            .owner
            .as_deref()
            .map(|it| label(&it.to_lowercase()))
            .transpose()
            .map_err(|it| it.at("--owner"))?;
        if let Some((theirs, ours)) = stored.owner.as_ref().zip(owner.as_ref())
            && theirs != ours
        {
            if !self.replace {
                let cause = format!("the sweep `{sweep}` belongs to {theirs}, and you are {ours}");
                let hint = "give yours another name with --name, or add --replace to stop that one \
                            and take over its name and its budget";
                return Err(BadInput::new(cause).hint(hint).into());
            }
            stored = Metadata::default();
        }
        Ok(Metadata {
            owner: stored.owner.or(owner),
            tags: self.tags.as_deref().map(tags).transpose()?.unwrap_or(stored.tags),
            priority: self.priority.unwrap_or(stored.priority),
        })
    }

    /// What a sweep's charges may reach in a run that begins now.
    pub fn run_cap(
        &self,
        ledger: &Ledger,
        plan: &Plan,
        ceilings: &Ceilings,
    ) -> Result<Option<Usd>> {
        let Some(run_budget) = self.run_budget else { return Ok(None) };
        check_countable(plan, ceilings).map_err(|error| error.at("--run-budget"))?;
        // Reservations shrink as they settle, which would otherwise give the run more.
        let charged = ledger.totals(&plan.name)?.charged - ledger.reserved(&plan.name)?;
        Ok(Some(charged + run_budget.min(Usd::MAX)))
    }
}

/// In one order and letter case, so that equal sets of tags are one group in `spend`.
fn tags(given: &[String]) -> Result<Vec<String>, BadInput> {
    let tags = given.iter().flat_map(|it| it.split(',')).filter(|tag| !tag.trim().is_empty());
    let tags: Vec<_> =
        tags.map(|tag| label(&tag.to_lowercase()).map_err(|it| it.at("a tag"))).try_collect()?;
    Ok(tags.into_iter().sorted().dedup().collect())
}
