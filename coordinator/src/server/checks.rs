//! Asking workers, through their heartbeats, for the state of a bridged system's dependencies.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use memsweep_domain::bridge::{Dependencies, DependencyCheck};
use memsweep_domain::{Key, LaneFilter};
use memsweep_proto::{from_json, to_json};

/// For a worker to start a check.
const WORKER_TIMEOUT: Duration = Duration::from_secs(15);
/// The same where an autoscaler may have to start one.
const SCALE_UP_TIMEOUT: Duration = Duration::from_mins(15);
/// For a check that a plan can do without: a few heartbeats.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub(crate) struct Checks(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    pending: HashMap<String, Pending>,
    has_autoscaler: bool,
}

struct Pending {
    check: DependencyCheck,
    /// When it was asked, or a worker last reported that it was working on it.
    last_update: Instant,
    result: Result<Dependencies, String>,
}

/// Withdraws a check when its client stops waiting.
struct Withdraw<'a>(&'a Checks, &'a str);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.lock().pending.remove(self.1);
    }
}

impl Checks {
    /// The first worker's result, or else why no worker has given one.
    pub(crate) async fn ask(&self, check: DependencyCheck) -> Result<Dependencies, String> {
        let timeout = match (&check.wanted, self.lock().has_autoscaler) {
            (None, _) => OPTIONAL_TIMEOUT,
            (Some(_), true) => SCALE_UP_TIMEOUT,
            (Some(_), false) => WORKER_TIMEOUT,
        };
        let (id, result) = (Key::random().to_string(), Err("no worker is running".to_owned()));
        self.lock()
            .pending
            .insert(id.clone(), Pending { check, last_update: Instant::now(), result });
        let _withdraw = Withdraw(self, &id);
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let shared = self.lock();
            let Pending { result, last_update, .. } = &shared.pending[&id];
            if result.is_ok() || last_update.elapsed() > timeout {
                return result.clone();
            }
        }
    }

    /// Takes a heartbeat's results, and gives the checks that still need one.
    pub(crate) fn exchange(&self, results: &HashMap<String, String>) -> HashMap<String, String> {
        let mut shared = self.lock();
        for (id, pending) in shared.pending.iter_mut().filter(|(_, it)| it.result.is_err()) {
            match results.get(id).map(|json| from_json(json)) {
                Some(Ok(Some(result))) => pending.result = result,
                Some(Ok(None)) => pending.last_update = Instant::now(),
                Some(Err(_)) | None => {}
            }
        }
        let open = shared.pending.iter().filter(|(_, pending)| pending.result.is_err());
        open.map(|(id, pending)| (id.clone(), to_json(&pending.check))).collect()
    }

    /// How many need a worker of these lanes. Only an autoscaler asks.
    pub(crate) fn demand(&self, lanes: &LaneFilter) -> u64 {
        let mut shared = self.lock();
        shared.has_autoscaler = true;
        shared.pending.values().filter(|pending| lanes.takes(&pending.check.lane)).count() as u64
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
