//! The options of one run, which are not part of its plan.

use memsweep_domain::Key;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_proto::{from_json, key, money, to_json, v1};
use memsweep_store::{Ledger, Result};
use tonic::Status;

use crate::budget::check_countable;
use crate::ceilings::Ceilings;

#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The labels of the systems that run again from the start.
    pub fresh: Vec<String>,
    /// The random mark that those get.
    pub mark: Key,
    run_budget: Option<Usd>,
}

impl RunOptions {
    /// The systems with the labels in `fresh` run again from the start, and the run spends no more
    /// than `run_budget`.
    pub fn new(fresh: Vec<String>, run_budget: Option<Usd>) -> Self {
        Self { fresh, mark: Key::random(), run_budget }
    }

    /// Gives each system this run's `--fresh` mark, or else the last one that its sweep stored.
    pub fn mark_fresh(&self, ledger: &Ledger, plan: &mut Plan) -> Result<()> {
        for system in &mut plan.systems {
            let asked = self.fresh.contains(&system.table).then_some(self.mark);
            system.setup.fresh = asked.or(ledger.fresh(&plan.name, &system.table)?);
        }
        Ok(())
    }

    pub fn request(&self, plan: &Plan) -> v1::SubmitRequest {
        v1::SubmitRequest {
            plan_json: to_json(plan),
            fresh: self.fresh.clone(),
            fresh_mark: self.mark.0.to_vec(),
            run_budget: self.run_budget.map(|budget| budget.0),
        }
    }

    pub fn read(request: v1::SubmitRequest) -> Result<(Plan, Self), Status> {
        let v1::SubmitRequest { plan_json, fresh, fresh_mark, run_budget } = request;
        let options = Self { fresh, mark: key(&fresh_mark)?, run_budget: run_budget.map(money) };
        Ok((from_json(&plan_json)?, options))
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
        Ok(Some(ledger.charged(&plan.name)? - ledger.reserved(&plan.name)? + run_budget))
    }
}
