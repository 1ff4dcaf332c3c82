//! The answer to `status`: what the ledger has, and what only the writer knows.

use std::collections::HashMap;

use memsweep_domain::State;
use memsweep_domain::money::Usd;
use memsweep_domain::redact::Redactor;
use memsweep_planner::Ceilings;
use memsweep_proto::{from_json, v1};
use memsweep_store::{Ledger, LocalRuns, Metadata, Parked, Result, RevisionId, Summary, Totals};
use tokio::sync::watch;

/// What the ledger cannot tell, as of the last tick. The writer publishes it, so that `status` never
/// waits for a commit.
#[derive(Debug, Clone, Default)]
pub(crate) struct LiveStatus {
    /// Of the revisions that are running, or have just ended.
    pub(crate) progress: HashMap<RevisionId, watch::Receiver<v1::Progress>>,
    pub(crate) lanes: Vec<v1::LaneStatus>,
    pub(crate) workers: Vec<v1::WorkerStatus>,
    pub(crate) ceilings: Ceilings,
    pub(crate) settings_error: Option<String>,
}

impl LiveStatus {
    /// Of one sweep, or with an empty name of the latest revision of each.
    pub(crate) fn status(self, ledger: &Ledger, sweep: &str) -> Result<v1::StatusReply> {
        let revision = (!sweep.is_empty()).then(|| ledger.find(sweep)).transpose()?;
        // For a moment, while one local run takes the store over from another, it has no writer.
        let (has_writer, local) = (ledger.has_writer(), LocalRuns::find(ledger.folder()).ok());
        let is_live =
            |sweep: &str| has_writer || local.as_ref().is_some_and(|it| it.has_submitted(sweep));
        let sweeps = ledger.summaries(revision.map(|it| it.id))?.into_iter().map(|summary| {
            let mut progress = stored_progress(&summary, is_live(&summary.sweep));
            // The two are not read at one moment, and the ledger is the first to have an end.
            if let Some(live) = self.progress.get(&summary.revision).map(watch::Receiver::borrow)
                && live.running
                && progress.running
            {
                progress = v1::Progress { spending: progress.spending, ..live.clone() };
            }
            sweep_status(ledger, summary, progress)
        });
        let (sweeps, ceilings) = (sweeps.collect::<Result<_>>()?, self.ceilings.status(ledger)?);
        let Self { lanes, workers, settings_error, .. } = self;
        Ok(v1::StatusReply { sweeps, lanes, workers, ceilings, settings_error })
    }
}

/// A revision's progress as the ledger has it. With no writer, one that was running is so no longer.
pub(crate) fn stored_progress(summary: &Summary, has_writer: bool) -> v1::Progress {
    let last = summary.progress.as_ref().and_then(|(json, _)| from_json(json).ok());
    let mut last: v1::Progress = last.unwrap_or_default();
    let running = summary.running && has_writer;
    if running {
        last.state = State::Running.to_string();
    } else if last.running || summary.running {
        last.state = State::Interrupted.to_string();
        last.notices.clear();
    } else if last.state.is_empty() {
        last.state = State::NotRunning.to_string();
    }
    v1::Progress {
        revision_id: summary.revision,
        sweep: summary.sweep.clone(),
        revision: summary.number,
        spending: Some(spending(summary.totals)),
        running,
        ..last
    }
}

pub(crate) fn spending(Totals { calls, unpriced_calls, paid, charged }: Totals) -> v1::Spending {
    let (usd, usd_unknown_max) = (paid.dollars(), (charged - paid).dollars());
    v1::Spending { calls, usd, unpriced_calls, usd_unknown_max }
}

fn sweep_status(
    ledger: &Ledger,
    summary: Summary,
    progress: v1::Progress,
) -> Result<v1::SweepStatus> {
    let Summary {
        metadata: Metadata { owner, tags, priority },
        budget,
        created_at,
        started_at,
        ..
    } = summary;
    Ok(v1::SweepStatus {
        parked: parked(ledger, summary.revision)?,
        ended_at: summary.progress.filter(|_| !progress.running).map(|(_, updated_at)| updated_at),
        progress: Some(progress),
        budget_usd: budget.map(Usd::dollars),
        owner,
        tags,
        priority,
        created_at,
        started_at,
    })
}

fn parked(ledger: &Ledger, revision: RevisionId) -> Result<Vec<v1::Parked>> {
    let parked = ledger.parked(revision)?;
    if parked.is_empty() {
        return Ok(Vec::new());
    }
    let redactor = Redactor::of(&ledger.revision(revision)?.plan);
    let message = |Parked { stage, failure, jobs }| v1::Parked {
        stage: stage.to_string(),
        reason: failure.reason.to_string(),
        jobs,
        detail: redactor.message(&failure.detail),
    };
    Ok(parked.into_iter().map(message).collect())
}
