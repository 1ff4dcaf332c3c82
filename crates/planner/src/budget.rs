//! The caps on a run's spending, and how much each still allows.

use memsweep_domain::money::{Usd, dollars};
use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Failure, Reason};
use memsweep_store::{Cost, Ledger, Result};

use crate::ceilings::{Ceiling, Ceilings};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cap {
    /// Over all of a sweep's revisions.
    Sweep,
    Run,
    /// Over all sweeps, for calls at the operator's prices.
    Ceiling(Ceiling),
    /// Over all the calls of a payer that is no sweep.
    Standalone,
}

/// Gives a plan the cap of its sweep's last revision, unless a flag or a new amount in the sweep
/// file changes it.
pub fn inherit(ledger: &Ledger, plan: &mut Plan, ceilings: &Ceilings) -> Result<()> {
    let last = ledger.latest(&plan.name)?.map(|revision| revision.plan);
    let is_unchanged = |last: &Plan| {
        plan.overridden_budget.is_none()
            && (plan.budget.is_none() || plan.budget == last.overridden_budget)
    };
    let is_lower = |standing: &Usd| plan.budget.is_none_or(|own| *standing < own);
    if let Some(standing) = last.filter(is_unchanged).and_then(|last| last.budget).filter(is_lower)
    {
        plan.overridden_budget = plan.budget.replace(standing);
        check_countable(plan, ceilings).map_err(|error| {
            error.at(format!("the sweep's cap of {standing}, which `--budget-usd none` lifts"))
        })?;
    }
    plan.budget = plan.budget.filter(|cap| *cap < Usd::MAX);
    if plan.budget.is_some() {
        check_countable(plan, ceilings)?;
    }
    Ok(())
}

/// Refuses a plan that has costs which no cap could count.
pub fn check_countable(plan: &Plan, ceilings: &Ceilings) -> Result<(), BadInput> {
    let mut models = plan.models().filter(|model| ceilings.price(model).is_none());
    models.try_for_each(|model| model.names().try_for_each(|name| plan.check_priced(&name)))?;
    plan.check_metered()
}

#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub cap: Cap,
    pub left: Usd,
    /// Calls have cost more than was reserved for them, as those with no price may.
    overdrawn: bool,
}

impl Room {
    pub fn fits(self, cost: Usd) -> bool {
        cost <= self.left && !self.overdrawn
    }

    /// `spent` is what the sweep has been charged for.
    pub fn refusal(self, cost: Usd, spent: &Cost, has_batch: bool) -> Failure {
        let whose = match self.cap {
            Cap::Sweep => "the sweep's cap",
            Cap::Run => "--run-budget",
            Cap::Standalone => "the budget",
            Cap::Ceiling(Ceiling { per_owner, monthly }) => match (per_owner, monthly) {
                (false, false) => "the operator's ceiling",
                (false, true) => "the operator's ceiling for this month",
                (true, false) => "the operator's ceiling for this owner",
                (true, true) => "the operator's ceiling for this owner and month",
            },
        };
        let shortfall = if self.overdrawn {
            format!("calls have cost more than {whose} allows")
        } else {
            format!("a call may cost up to {cost}, and {} is left of {whose}", self.left)
        };
        let held = (spent.usd_unknown_max > 0.0).then(|| {
            let (held, calls) =
                (dollars(spent.usd_unknown_max), spent.lost_calls + spent.unmetered_calls);
            let why = if has_batch {
                "such as those in a batch that no job has picked up; settling one buys its reply again"
            } else {
                "which `memsweep settle` can release"
            };
            format!("; {held} is held for {calls} calls that may be billed and stated no usage, {why}")
        });
        Failure::new(Reason::Budget, shortfall + &held.unwrap_or_default())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Caps {
    caps: Vec<(Cap, Usd)>,
    /// Empty if it is not known.
    owner: String,
}

impl Caps {
    pub fn new(
        plan: &Plan,
        owner: Option<&str>,
        run_cap: Option<Usd>,
        ceilings: &Ceilings,
    ) -> Self {
        let (owner, is_priced) =
            (owner.unwrap_or_default(), plan.models().any(|it| ceilings.price(it).is_some()));
        let own = [(Cap::Sweep, plan.budget), (Cap::Run, run_cap)];
        let own = own.into_iter().filter_map(|(cap, most)| Some((cap, most?)));
        let ceilings = ceilings.budgets(owner).filter(|_| is_priced);
        let caps =
            own.chain(ceilings.map(|(ceiling, most)| (Cap::Ceiling(ceiling), most))).collect();
        Self { caps, owner: owner.to_owned() }
    }

    /// The cap, if any, of a payer that is no sweep.
    pub fn standalone(cap: Option<Usd>) -> Self {
        Self {
            caps: cap.map(|most| (Cap::Standalone, most)).into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn move_run_cap(&mut self, to: Usd) {
        self.caps.iter_mut().filter(|(cap, _)| *cap == Cap::Run).for_each(|(_, most)| *most = to);
    }

    pub fn is_empty(&self) -> bool {
        self.caps.is_empty()
    }

    pub fn tightest(
        &self,
        ledger: &Ledger,
        sweep: &str,
        with_ceilings: bool,
    ) -> Result<Option<Room>> {
        let mut rooms = Vec::new();
        for &(cap, most) in &self.caps {
            let charged = match cap {
                Cap::Sweep | Cap::Run | Cap::Standalone => ledger.totals(sweep)?.charged,
                Cap::Ceiling(ceiling) if with_ceilings => ceiling.charged(ledger, &self.owner)?,
                Cap::Ceiling(_) => continue,
            };
            rooms.push(Room { cap, left: most - charged, overdrawn: charged > most });
        }
        Ok(rooms.into_iter().min_by_key(|room| (room.left, !room.overdrawn)))
    }
}
