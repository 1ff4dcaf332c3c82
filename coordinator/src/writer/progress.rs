//! Tells watchers, the log and the ledger how each run stands.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use memsweep_proto::to_json;
use memsweep_proto::v1::Progress;
use memsweep_store::{Ledger, Result, RevisionId};
use tokio::sync::watch;

use crate::status::stored_progress;

/// How often counts alone are stored. A new state or notice is stored at once.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a run that has ended stays listed, so that whoever follows all runs sees its end.
const KEEP_ENDED: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Watchers(HashMap<RevisionId, Watched>);

struct Watched {
    sender: watch::Sender<Progress>,
    saved: Progress,
    saved_at: Instant,
}

impl Watchers {
    /// Gives the step that tells the watchers, to be taken once the ledger's writes are durable.
    pub(super) fn publish(
        &mut self,
        ledger: &Ledger,
        progress: Progress,
    ) -> Result<impl FnOnce() + use<>> {
        let Watched { sender, saved, saved_at } =
            self.0.entry(progress.revision_id).or_insert_with(|| {
                let sender = watch::Sender::new(progress.clone());
                Watched { sender, saved: Progress::default(), saved_at: Instant::now() }
            });
        for notice in progress.notices.iter().filter(|it| !saved.notices.contains(it)) {
            tracing::warn!("{}: {notice}", progress.sweep);
        }
        let has_news = (&saved.state, &saved.notices) != (&progress.state, &progress.notices);
        if has_news || (*saved != progress && saved_at.elapsed() >= SAVE_INTERVAL) {
            ledger.put_progress(progress.revision_id, &to_json(&progress))?;
            (*saved, *saved_at) = (progress.clone(), Instant::now());
        }
        let sender = sender.clone();
        Ok(move || {
            _ = sender.send_if_modified(|known| std::mem::replace(known, progress) != *known);
        })
    }

    pub(super) fn subscribe(
        &self,
        ledger: &Ledger,
        revision_id: RevisionId,
    ) -> Result<watch::Receiver<Progress>> {
        if let Some(watched) = self.0.get(&revision_id) {
            return Ok(watched.sender.subscribe());
        }
        let stored =
            ledger.summaries(Some(revision_id))?.pop().map(|it| stored_progress(&it, false));
        Ok(watch::channel(stored.unwrap_or(Progress { revision_id, ..Progress::default() })).1)
    }

    pub(super) fn subscribe_to_all(&self) -> HashMap<RevisionId, watch::Receiver<Progress>> {
        self.0.iter().map(|(id, watched)| (*id, watched.sender.subscribe())).collect()
    }

    pub(super) fn forget_ended(&mut self) {
        self.0.retain(|_, it| it.saved.running || it.saved_at.elapsed() < KEEP_ENDED);
    }

    pub(super) fn forget(&mut self, sweep: &str) {
        self.0.retain(|_, watched| watched.saved.sweep != sweep);
    }
}
