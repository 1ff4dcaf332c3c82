//! Admission for calls that belong to no sweep, such as those that generate data.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use memsweep_domain::call::{Admission, CallRequest, Receipt, Recorded};
use memsweep_domain::money::Usd;
use memsweep_domain::{Failure, Key};
use memsweep_gateway::{CallLedger, Payer};
use memsweep_planner::budget::Caps;
use memsweep_store::{Error, Ledger};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::admission::{AdmissionControl, Budget, CallContext, Decision, PendingCall, Workers};

/// How often a waiting call checks whether a rate limit now allows it.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Stands for the revision and the lease of every call, since there are none.
const NONE: u64 = 0;

struct Standalone {
    job: Key,
    next_nonce: AtomicU32,
    /// The notices that have been logged.
    told: Mutex<HashSet<String>>,
    state: Mutex<(Ledger, AdmissionControl)>,
}

struct OneProcess;

impl Workers for OneProcess {
    fn wants(&self, _: &CallContext) -> bool {
        true
    }

    fn serving(&self, _: u64, _: &str) -> Vec<String> {
        Vec::new()
    }
}

/// Admits a payer's calls as a sweep's are admitted, and records them under one job.
///
/// The store must hold no sweeps. `cap` covers all that the payer has spent in it.
pub fn standalone_ledger(
    ledger: Ledger,
    payer: Payer,
    job: Key,
    cap: Option<Usd>,
) -> Result<Box<dyn CallLedger>, Error> {
    ledger.add_payer(&payer.name)?;
    let mut admission = AdmissionControl::default();
    admission.start(NONE, Budget::new(payer, Caps::standalone(cap)), 0);
    // These were in flight at a crash, and may be billed.
    admission.recover(&ledger, |_| None)?;
    admission.abandon(&ledger, NONE, false)?;
    let state = Mutex::new((ledger, admission));
    Ok(Box::new(Standalone { job, next_nonce: 0.into(), told: Mutex::default(), state }))
}

impl Standalone {
    /// Makes a change, admits the calls that can now start, and answers them after the commit.
    fn transact<T>(
        &self,
        change: impl FnOnce(&Ledger, &mut AdmissionControl) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (ledger, admission) = &mut *state;
        let written = ledger.atomically(|| {
            Ok((change(ledger, admission)?, admission.admit(ledger, Instant::now(), &OneProcess)?))
        });
        let (value, decisions) = written.map_err(Failure::internal)?;
        decisions.into_iter().for_each(Decision::send);
        Ok(value)
    }
}

#[tonic::async_trait]
impl CallLedger for Standalone {
    async fn open(&self, request: &CallRequest) -> Result<Admission, Failure> {
        let context = CallContext {
            revision: NONE,
            job: self.job,
            lease: NONE,
            worker: String::new(),
            lane: request.model.to_string(),
            kind: None,
            is_critical: false,
        };
        let (reply, mut answer) = oneshot::channel();
        let nonce = self.next_nonce.fetch_add(1, Ordering::Relaxed);
        let call =
            PendingCall { context, nonce, request: request.clone(), worker_slots: None, reply };
        let decision =
            self.transact(|ledger, it| it.request(ledger, call, Vec::new(), Instant::now()))?;
        decision.into_iter().for_each(Decision::send);
        loop {
            if let Ok(answer) = timeout(POLL_INTERVAL, &mut answer).await {
                return answer.map_err(Failure::internal)?;
            }
            let lane = request.model.to_string();
            let notices = self.transact(|_, it| Ok(it.notices(NONE, &lane, &OneProcess)))?;
            let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
            for notice in notices.into_iter().filter(|it| told.insert(it.clone())) {
                tracing::warn!("{notice}");
            }
        }
    }

    async fn record(&self, call: u64, mut receipt: Receipt) -> Result<Recorded, Failure> {
        self.transact(|ledger, admission| {
            Ok(admission.record(ledger, call, &mut receipt, Instant::now(), |_, _| false)?.0)
        })
    }

    async fn interrupted(&self) -> Failure {
        std::future::pending().await
    }

    fn close(&self) -> Result<(), Failure> {
        self.transact(|ledger, admission| admission.abandon(ledger, NONE, true))
    }
}
