//! The commands with a slow part. That runs beside the writer, which then does only the writing.
//!
//! If the store has changed meanwhile in a way that matters, the slow part runs again.

use std::fs::File;
use std::sync::Arc;

use memsweep_planner::environments::EnvironmentCheck;
use memsweep_proto::v1::{CleanReply, CleanRequest, Progress};
use tonic::Status;

use crate::clean::Cleanup;
use crate::submission::Submission;
use crate::writer::Handle;

pub(super) async fn submit(
    writer: &Handle,
    submission: Submission,
    checked: EnvironmentCheck,
) -> Result<Progress, Status> {
    let (mut notices, shared) = (checked.notes.clone(), Arc::new((submission, checked)));
    loop {
        let (cluster, deleted) =
            writer.ask(|state| Ok((state.cluster(), state.sweeps_deleted))).await?;
        let it = Arc::clone(&shared);
        let prepared = writer.read(move |ledger| it.0.prepare(ledger, &cluster)).await?;
        notices.extend(prepared.damage.note());
        let it = Arc::clone(&shared);
        let started = writer.ask(move |state| {
            if state.sweeps_deleted != deleted {
                return Ok(None);
            }
            let (submission, checked) = &*it;
            checked.record(&state.ledger)?;
            state.submit(submission, prepared)
        });
        if let Some(mut progress) = started.await? {
            progress.notices.extend(notices);
            return Ok(progress);
        }
    }
}

pub(super) async fn clean(writer: &Handle, request: CleanRequest) -> Result<CleanReply, Status> {
    loop {
        let (before, request) =
            (writer.ask(|state| Ok(state.sweeps_added)).await?, request.clone());
        let cleanup = writer.read(move |ledger| Cleanup::find(ledger, &request, true)).await?;
        let applied = writer.ask(move |state| {
            (state.sweeps_added == before).then(|| cleanup.apply(&state.ledger)).transpose()
        });
        if let Some(reply) = applied.await? {
            return Ok(reply);
        }
    }
}

/// Gives the new sweep as `NAME@NUMBER`.
pub(super) async fn seed(
    writer: &Handle,
    file: File,
    name: Option<String>,
) -> Result<String, Status> {
    let unpacked = writer.read(move |_| {
        memsweep_bundle::Unpacked::new(&file, &memsweep_bundle::verify(&file)?, name.as_deref())
    });
    let unpacked = unpacked.await?;
    let seeded = writer.ask(move |state| {
        state.sweeps_added += 1;
        unpacked.seed(&state.ledger)
    });
    seeded.await
}
