//! A revision as reports may show it.

use std::time::Duration;

use memsweep_domain::Key;
use memsweep_domain::job::Output;
use memsweep_domain::plan::Plan;
use memsweep_domain::redact::Redactor;
use memsweep_store::{Error, JobStatus, Ledger, RevisionId};

/// A stored revision, with the secrets withheld from its plan. Reports read no other kind.
pub(crate) struct Revision {
    pub(crate) id: RevisionId,
    pub(crate) number: u32,
    pub(crate) plan: Plan,
    /// The version of memsweep that last ran it.
    pub(crate) version: String,
    /// The time since it was last started.
    pub(crate) age: Duration,
    /// For the text of its failures.
    pub(crate) redactor: Redactor,
}

impl Revision {
    /// The revision that a user means by `NAME` or `NAME@NUMBER`.
    pub(crate) fn find(ledger: &Ledger, sweep: &str) -> Result<Self, Error> {
        Ok(Self::new(ledger.find(sweep)?, Redactor::default()))
    }

    /// With another revision's redactor, the two get equal marks only for equal values.
    pub(crate) fn new(stored: memsweep_store::Revision, mut redactor: Redactor) -> Self {
        let memsweep_store::Revision { id, number, mut plan, version, age, .. } = stored;
        redactor.plan(&mut plan);
        Self { id, number, plan, version, age, redactor }
    }

    /// Where a job stands, with the secrets withheld from any failure.
    pub(crate) fn standing(&self, ledger: &Ledger, job: Key) -> Result<JobStatus, Error> {
        let mut standing = ledger.standing(self.id, job)?;
        if let JobStatus::Failed { failure, partial } = &mut standing {
            self.redactor.failure(failure);
            if let Some(Output::Votes(votes)) = partial {
                let missing = votes.iter_mut().filter_map(|vote| vote.as_mut().err());
                missing.for_each(|failure| self.redactor.failure(failure));
            }
        }
        Ok(standing)
    }
}
