//! What the coordinator knows. All of it can be made again from the ledger.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memsweep_proto::v1::Progress;
use memsweep_store::{Error, Ledger, RevisionId};
use tokio::sync::{Notify, watch};

use crate::Options;
use crate::admission::accounts::Account;
use crate::admission::calls::Calls;
use crate::admission::health::Health;
use crate::metrics::Metrics;
use crate::scheduler::dispatch::Windows;
use crate::scheduler::leases::Leases;
use crate::scheduler::run::Run;
use crate::scheduler::workers::Workers;
use crate::status::Board;

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) struct State {
    pub(crate) ledger: Ledger,
    pub(crate) options: Options,
    pub(crate) runs: BTreeMap<RevisionId, Run>,
    /// Kept after a run has ended, for those who come late to watch it.
    pub(crate) progress: HashMap<RevisionId, watch::Sender<Progress>>,
    pub(crate) board: watch::Sender<Board>,
    pub(crate) leases: Leases,
    pub(crate) calls: Calls,
    pub(crate) accounts: BTreeMap<String, Account>,
    /// By lane.
    pub(crate) health: HashMap<String, Health>,
    pub(crate) windows: Windows,
    /// Why the queue cannot be reached, while it cannot.
    pub(crate) queue_trouble: Option<String>,
    pub(crate) workers: Workers,
    pub(crate) metrics: Metrics,
    /// Tells the dispatcher that there may be tickets to publish.
    pub(crate) offered: Arc<Notify>,
    /// Tells workers that the lanes may have changed.
    pub(crate) runs_changed: watch::Sender<()>,
    /// What must not be said until the writes so far are durable.
    outbox: Vec<Box<dyn FnOnce() + Send>>,
}

impl State {
    /// Picks up where the last coordinator of this store ended, however it ended.
    pub(crate) fn recover(ledger: Ledger, options: Options, offered: Arc<Notify>) -> Result<Self> {
        let mut state = Self {
            ledger,
            options,
            runs: BTreeMap::new(),
            progress: HashMap::new(),
            board: watch::Sender::default(),
            leases: Leases::default(),
            calls: Calls::default(),
            accounts: BTreeMap::new(),
            health: HashMap::new(),
            windows: Windows::default(),
            queue_trouble: None,
            workers: Workers::default(),
            metrics: Metrics::new(),
            offered,
            runs_changed: watch::Sender::new(()),
            outbox: Vec::new(),
        };
        state.transact(|state| {
            state.recover_sweeps()?;
            state.recover_calls()?;
            state.recover_leases()?;
            state.post_board();
            Ok(())
        })?;
        Ok(state)
    }

    /// Makes a group of changes, lets everything that they unblock go ahead, commits, and only
    /// then answers. After an error the state is ahead of the ledger, and must not be used again.
    pub(crate) fn transact(&mut self, changes: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.ledger.begin()?;
        changes(self)?;
        self.end_finished_runs()?;
        self.admit_calls(Instant::now())?;
        self.release_tranches()?;
        self.ledger.commit()?;
        self.outbox.drain(..).for_each(|send| send());
        Ok(())
    }

    /// What is due with the passing of time alone. `stalled` is time in which the coordinator could
    /// hear nobody, as under a paused machine or a stuck disk, and is not held against any worker.
    pub(crate) fn tick(&mut self, now: Instant, stalled: Duration) -> Result<()> {
        self.leases.extend_all(stalled);
        self.expire_leases(now)?;
        self.workers.forget_the_silent(now);
        self.gauge(self.lane_names());
        for revision in self.runs.keys().copied().collect::<Vec<_>>() {
            self.announce(revision, true);
        }
        self.post_board();
        Ok(())
    }

    pub(crate) fn once_durable(&mut self, send: impl FnOnce() + Send + 'static) {
        self.outbox.push(Box::new(send));
    }
}
