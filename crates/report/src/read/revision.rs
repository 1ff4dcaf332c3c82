//! A stored revision, with its secrets redacted.

use std::time::Duration;

use memsweep_domain::history::{Question, Session};
use memsweep_domain::job::Output;
use memsweep_domain::plan::{HistoryRef, Plan};
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, Key};
use memsweep_store::{Cost, JobStatus, Ledger, Result, RevisionId, Served};

pub(crate) struct Revision<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) id: RevisionId,
    pub(super) redactor: Redactor,
    pub(crate) number: u32,
    pub(crate) plan: Plan,
    /// The version of memsweep that last ran it.
    pub(crate) version: String,
    pub(crate) age: Duration,
}

impl<'a> Revision<'a> {
    /// Finds `NAME` or `NAME@NUMBER`.
    pub(crate) fn find(ledger: &'a Ledger, sweep: &str) -> Result<Self> {
        Self::find_with(ledger, sweep, Redactor::default())
    }

    /// Revisions that share a redactor get the same placeholder only for the same secret.
    pub(super) fn find_with(
        ledger: &'a Ledger,
        sweep: &str,
        mut redactor: Redactor,
    ) -> Result<Self> {
        let memsweep_store::Revision { id, number, mut plan, version, age, .. } =
            ledger.find(sweep)?;
        redactor.plan(&mut plan);
        Ok(Self { ledger, id, redactor, number, plan, version, age })
    }

    pub(super) fn job_status(&self, job: Key) -> Result<JobStatus> {
        let mut status = self.ledger.job_status(self.id, job)?;
        if let JobStatus::Failed { failure, partial } = &mut status {
            self.redactor.failure(failure);
            if let Some(Output::Votes(votes)) = partial {
                let missing = votes.iter_mut().filter_map(|vote| vote.as_mut().err());
                missing.for_each(|failure| self.redactor.failure(failure));
            }
        }
        Ok(status)
    }

    pub(crate) fn questions(&self, history: &HistoryRef) -> Result<Vec<Question>> {
        self.ledger.document(history.questions)
    }

    /// `None` if the store has no copy, as after `clean`.
    pub(crate) fn stored_sessions(&self, history: &HistoryRef) -> Result<Option<Vec<Session>>> {
        let is_stored = self.ledger.has_blob(history.sessions)?;
        is_stored.then(|| self.ledger.document(history.sessions)).transpose()
    }

    pub(crate) fn sessions(&self, history: &HistoryRef) -> Result<Vec<Session>> {
        let cause = "this format needs the sweep's conversations, and the store has no copy";
        let hint = "a bundle holds none, and `clean` removes them; any run on the same data brings them back";
        Ok(self.stored_sessions(history)?.ok_or_else(|| BadInput::new(cause).hint(hint))?)
    }

    /// The calls that a job made or reused, newest first.
    pub(crate) fn calls(&self, job: Key) -> Result<Vec<Served>> {
        self.ledger.served_to(job, &self.plan.name)
    }

    pub(crate) fn log(&self, job: Key) -> Result<Option<String>> {
        Ok(self.ledger.log(job)?.map(|text| self.redactor.message(&text)))
    }

    pub(crate) fn cost(&self) -> Result<Cost> {
        self.ledger.cost(&self.plan.name)
    }
}
