//! Which calls go in a batch, and picking up those that an earlier lease has left in one.

use memsweep_store::{Ledger, Result};

use super::{AdmissionControl, AdmittedCall, PendingCall, Queued, RunState};

impl AdmissionControl {
    /// Whether a call goes in a batch. `None` if it has to wait.
    ///
    /// A bad parameter would show a day later, on every line. So until a sweep has been served by a
    /// model, its calls go one at a time as ordinary ones.
    pub(super) fn goes_in_batch(
        &mut self,
        ledger: &Ledger,
        account: &str,
        Queued { context, circuit, .. }: &Queued,
    ) -> Result<Option<bool>> {
        let lane = (context.revision, context.lane.clone());
        let run = self.runs.get_mut(&context.revision).filter(|_| !self.stalled.contains(&lane));
        let Some(RunState { budget, retries, .. }) = run else { return Ok(None) };
        if retries.has_served(circuit)
            || ledger.was_served(&budget.payer.name, account, &circuit.target)?
        {
            retries.mark_served(circuit);
            return Ok(Some(true));
        }
        let is_first = self.open_in(context.revision, &context.lane).all(|it| it.entry.is_batched);
        self.stalled.insert(lane);
        Ok(is_first.then_some(false))
    }

    /// Opens the same call again, if it was left in a batch of this account, and gives its number.
    pub(super) fn resume(
        &mut self,
        ledger: &Ledger,
        PendingCall { context, nonce, request, .. }: &PendingCall,
    ) -> Result<Option<u64>> {
        let account =
            || Some(self.budget(context.revision)?.payer.provider(&request.model)?.account());
        let left = ledger
            .left_in_batch(request.key)?
            .filter(|(_, theirs)| Some(theirs) == account().as_ref());
        let Some((number, _)) = left else { return Ok(None) };
        ledger.resume_call(number, context.job, context.lease, *nonce)?;
        for (number, entry) in ledger.open_calls(Some(number))? {
            self.open(number, AdmittedCall::taken_over(entry, Some(context.clone())));
        }
        Ok(Some(number))
    }
}
