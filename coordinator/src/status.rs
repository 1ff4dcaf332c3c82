//! The answer to `status`: what the ledger has, and what only the writer knows.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use memsweep_domain::redact::Redactor;
use memsweep_proto::v1;
use memsweep_store::{Error, Ledger, Parked, Revision, RevisionId};
use tokio::sync::watch;

/// Leaves a running revision's notices in the store's folder, for a `status` in another process.
pub(crate) fn post_notices(ledger: &Ledger, revision: RevisionId, notices: &[String]) {
    let post = || {
        let mut file = tempfile::NamedTempFile::new_in(ledger.folder())?;
        file.write_all(memsweep_proto::to_json(&notices).as_bytes())?;
        file.persist(notices_file(ledger, revision))?;
        Ok(())
    };
    // Watchers have them anyway, so a full disk is no reason to stop here.
    let _ = if notices.is_empty() {
        std::fs::remove_file(notices_file(ledger, revision))
    } else {
        post()
    };
}

fn posted_notices(ledger: &Ledger, revision: RevisionId) -> Option<Vec<String>> {
    memsweep_proto::from_json(&std::fs::read_to_string(notices_file(ledger, revision)).ok()?).ok()
}

fn notices_file(ledger: &Ledger, revision: RevisionId) -> PathBuf {
    ledger.folder().join(format!("notices-{revision}.json"))
}

/// What the ledger alone can tell: one sweep, or with an empty name the latest revision of each.
fn stored(ledger: &Ledger, sweep: &str) -> Result<v1::StatusReply, Error> {
    let names = if sweep.is_empty() { ledger.sweeps()? } else { vec![sweep.to_owned()] };
    let status = |name: &String| {
        let Revision { id, number, plan, running, .. } = ledger.find(name)?;
        let running = running && ledger.has_writer();
        let redactor = Redactor::of(&plan);
        let progress = v1::Progress {
            revision_id: id,
            sweep: plan.name,
            revision: number,
            running,
            notices: posted_notices(ledger, id).filter(|_| running).unwrap_or_default(),
            ..Default::default()
        };
        let parked = |Parked { stage, failure, jobs }| v1::Parked {
            stage: stage.to_string(),
            reason: failure.reason.to_string(),
            jobs,
            detail: redactor.message(&failure.detail),
        };
        let parked = ledger.parked(id)?.into_iter().map(parked).collect();
        Ok(v1::SweepStatus { progress: Some(progress), parked })
    };
    let sweeps = names.iter().map(status).collect::<Result<_, Error>>()?;
    Ok(v1::StatusReply { sweeps, ..Default::default() })
}

/// What the ledger cannot tell, as of the last tick. The writer publishes it, so that `status` never
/// waits for a commit.
#[derive(Debug, Clone, Default)]
pub(crate) struct LiveStatus {
    pub(crate) progress: HashMap<RevisionId, watch::Receiver<v1::Progress>>,
    pub(crate) lanes: Vec<v1::LaneStatus>,
    pub(crate) workers: Vec<v1::WorkerStatus>,
}

impl LiveStatus {
    pub(crate) fn status(self, ledger: &Ledger, sweep: &str) -> Result<v1::StatusReply, Error> {
        let mut sweeps = stored(ledger, sweep)?.sweeps;
        for progress in sweeps.iter_mut().filter_map(|sweep| sweep.progress.as_mut()) {
            if let Some(live) = self.progress.get(&progress.revision_id) {
                // Ended only once both say so, since the two are not read at one moment.
                let live = live.borrow().clone();
                *progress = v1::Progress { running: progress.running || live.running, ..live };
            }
        }
        Ok(v1::StatusReply { sweeps, lanes: self.lanes, workers: self.workers })
    }
}
