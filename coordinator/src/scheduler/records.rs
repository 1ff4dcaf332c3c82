//! What is read from the ledger for a job, and written to it about one.

use std::time::Duration;

use memsweep_domain::job::{Answer, Inject, Judge, Output, Search, Stage, Task};
use memsweep_domain::model::Model;
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_planner::environments::note_use;
use memsweep_planner::graph::JobState;
use memsweep_proto::{MAX_ENCLOSED_BYTES, to_json, v1};
use memsweep_queue::Ticket;
use memsweep_store::{Blob, JobStatus, Lease, Ledger, Result, RevisionId};

use super::run::Run;

/// A job as its worker gets it, and a small blob to send along.
pub(crate) type Assignment = (v1::Job, Option<Blob>);

pub(crate) enum Journaled {
    Accepted,
    /// Its lease or its sweep has ended.
    Refused,
    /// It shows that the job must fail.
    FailsJob(Failure),
}

/// A job that has failed, and waits for its sweep to be run again.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ParkedJob {
    pub(crate) sweep: String,
    pub(crate) stage: Stage,
    pub(crate) reason: Reason,
}

/// The message for a job, still without its lease.
pub(super) fn assignment(
    ledger: &Ledger,
    run: &Run,
    Ticket { revision, job }: Ticket,
    task: &Task,
) -> Result<Assignment> {
    let input = task.input().map(|input| ledger.result(input)).transpose()?.flatten();
    // A fitted context is a whole history, which the worker fetches once for all of its questions.
    let enclosed = match (task, &input) {
        (Task::Answer(Answer { fit: false, .. }), Some(Output::Context(hits))) => {
            ledger.small_blob(*hits, MAX_ENCLOSED_BYTES)?
        }
        _ => None,
    };
    let provider = |model: &Model| {
        Some((model.name.provider.clone(), to_json(run.plan().provider(&model.name)?)))
    };
    let has_journal = task.stage() == Stage::Inject || task.bridge().is_some();
    let message = v1::Job {
        task_json: to_json(task),
        input_json: input.as_ref().map(to_json),
        providers_json: task.models().filter_map(provider).collect(),
        journal_json: if has_journal { ledger.journal_of(job)? } else { Vec::new() },
        agreed: agreed(ledger, revision, task)?,
        ..v1::Job::default()
    };
    Ok((message, enclosed))
}

/// For a third judge: whether the first two have voted alike on each check.
fn agreed(ledger: &Ledger, revision: RevisionId, task: &Task) -> Result<Vec<bool>> {
    let Task::Judge(Judge { breaks_ties_of: Some([first, second]), .. }) = task else {
        return Ok(Vec::new());
    };
    let votes = |job: &Key| -> Result<_> {
        Ok(match ledger.job_status(revision, *job)? {
            JobStatus::Done { output: Output::Votes(votes), .. }
            | JobStatus::Failed { partial: Some(Output::Votes(votes)), .. } => votes,
            _ => Vec::new(),
        })
    };
    let pairs = votes(first)?.into_iter().zip(votes(second)?);
    Ok(pairs
        .map(|pair| matches!(pair, (Ok(a), Ok(b)) if (a.passed, a.rating) == (b.passed, b.rating)))
        .collect())
}

/// `run` is `None` if the lease's sweep has been stopped.
pub(super) fn journal(
    ledger: &Ledger,
    lease: &Lease,
    run: Option<&Run>,
    number: u32,
    entry: &Entry,
) -> Result<Journaled> {
    // A stopped sweep may still report the outcome of its last write, but start no other.
    if run.is_none() && matches!(entry, Entry::Began(_) | Entry::Started | Entry::Sending) {
        return Ok(Journaled::Refused);
    }
    if let Entry::Used(used) = entry {
        let task = run.and_then(|run| run.task(lease.job));
        let Some(system) = task.as_ref().and_then(Task::system) else {
            return Ok(Journaled::Refused);
        };
        return Ok(note_use(ledger, system, used)?.map_or(Journaled::Accepted, Journaled::FailsJob));
    }
    let (true, Some(run)) = (ledger.journal(lease, number, entry)?, run) else {
        return Ok(Journaled::Accepted);
    };
    match entry {
        Entry::Began(name)
            if let Some(Task::Inject(Inject { system, .. })) = run.task(lease.job) =>
        {
            let provider = system.model.as_ref().and_then(|model| run.plan().provider(&model.name));
            let Some(provider) = provider else { return Ok(Journaled::Refused) };
            ledger.put_namespace(name, lease.job, &run.plan().name, &system, provider)?;
        }
        Entry::Indexed { seconds } if let Some(kind) = run.kind(lease.job) => {
            ledger.measure_step(&kind, seconds.max(0.0))?;
        }
        _ => {}
    }
    Ok(Journaled::Accepted)
}

/// Stores a result, even of a sweep that has been stopped.
pub(super) fn complete(
    ledger: &Ledger,
    run: Option<&mut Run>,
    Ticket { revision, job }: Ticket,
    output: &Output,
    own_time: Duration,
) -> Result<()> {
    let step_counts = run.and_then(|run| {
        run.finish(job, JobState::Done);
        run.step_counts(job)
    });
    for (kind, steps) in step_counts.iter().flatten() {
        ledger.measure_usage_per_step(kind, job, *steps)?;
    }
    if step_counts.is_some() || matches!(output, Output::Hosted(_)) {
        ledger.end_journal(job)?;
    }
    ledger.put_result(revision, job, output, own_time)
}

/// Stores a failure, with any part of the output that did come.
pub(super) fn park(
    ledger: &Ledger,
    run: &mut Run,
    Ticket { revision, job }: Ticket,
    failure: &Failure,
    partial: Option<&Output>,
) -> Result<Option<ParkedJob>> {
    let Some(stage) = run.stage(job) else { return Ok(None) };
    run.finish(job, JobState::Failed);
    if failure.reason == Reason::Vanished {
        match run.task(job) {
            Some(Task::Search(Search { after, .. })) => ledger.mark_gone(after)?,
            Some(Task::Answer(Answer { agent: Some(agent), .. })) => {
                ledger.mark_gone(agent.memory)?;
            }
            // Its last checkpoint has lost items, so it cannot resume from there.
            Some(task @ Task::Inject(_)) if task.bridge().is_some() => {
                ledger.end_journal(job)?;
                task.after().map_or(Ok(()), |last_part| ledger.mark_gone(last_part))?;
            }
            _ => {}
        }
    }
    ledger.park(revision, job, stage, failure, partial)?;
    // A report reads a cell's own part alone, and must not take it for one that was never tried.
    for part in run.later_parts(job) {
        ledger.park(revision, part, stage, failure, None)?;
    }
    Ok(Some(ParkedJob { sweep: run.plan().name.clone(), stage, reason: failure.reason }))
}
