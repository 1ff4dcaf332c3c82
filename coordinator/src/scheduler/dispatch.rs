//! Keeping a short window of ready jobs in each lane.
//!
//! The window is short so that the order stays ours: a new sweep's first job waits behind one
//! window, not behind another sweep's whole backlog. Sweeps fill it in turn, so none is starved.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use memsweep_domain::job::Stage;
use memsweep_domain::model::Provider;
use memsweep_domain::money::Usd;
use memsweep_proto::{to_json, v1};
use memsweep_queue::{Offer, Queue, Ticket};
use memsweep_store::RevisionId;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};
use tonic::Status;

use crate::admission::accounts::Account;
use crate::scheduler::run::Run;
use crate::state::State;
use crate::writer::Handle;
use memsweep_planner::graph::{LOCAL_LANE, Lane};

const MIN_WINDOW: usize = 64;
/// Its jobs are over in a moment, and are taken by the hundred.
const LOCAL_WINDOW: usize = 512;
/// Injections are slow, and a search that becomes ready has to wait for all that are in its lane. So a
/// window has no more of them than this, or than it has workers.
const FEW_INJECTIONS: usize = 2;
/// How often each lane is checked for tickets that it lost.
const AUDIT_INTERVAL: Duration = Duration::from_secs(1);

/// For each lane, the tickets that were published and have not been claimed.
#[derive(Debug, Default)]
pub(crate) struct Windows(BTreeMap<String, Window>);

#[derive(Debug, Default)]
struct Window {
    tickets: HashMap<Ticket, Stage>,
    served_last: RevisionId,
}

impl Windows {
    pub(crate) fn claimed(&mut self, ticket: Ticket) {
        self.0.values_mut().for_each(|window| _ = window.tickets.remove(&ticket));
    }

    /// Makes room. The tickets stay in their lanes until someone takes them and finds them stale.
    pub(crate) fn withdraw(&mut self, revision: RevisionId) {
        self.0.values_mut().for_each(|window| window.tickets.retain(|t, _| t.revision != revision));
    }
}

/// Runs until the writer has stopped.
pub(crate) async fn keep_lanes_filled(handle: &Handle, queue: &dyn Queue, offered: &Notify) {
    let mut audits = interval(AUDIT_INTERVAL);
    // A Redis that is out of memory refuses tickets, and yet answers audits.
    let mut refused = None;
    audits.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let step = tokio::select! {
            () = offered.notified() => publish(handle, queue, &mut refused).await,
            _ = audits.tick() => audit(handle, queue, refused.as_deref()).await,
        };
        if step.is_err() {
            return;
        }
    }
}

async fn publish(
    handle: &Handle,
    queue: &dyn Queue,
    refused: &mut Option<String>,
) -> Result<(), Status> {
    for (lane, offers) in handle.ask(|state| Ok(state.fill_windows())).await? {
        // If the queue is away, the first audit after its return finds these missing.
        *refused = queue.publish(&lane, &offers).await.err().map(|away| away.to_string());
    }
    Ok(())
}

/// A ticket is lost when the queue is emptied, or when a worker takes it and dies before claiming.
async fn audit(handle: &Handle, queue: &dyn Queue, refused: Option<&str>) -> Result<(), Status> {
    let lanes = handle.ask(|state| {
        let live = state.lane_names();
        // Auditing a lane makes it, so it needs a window for its end to be noticed.
        for lane in &live {
            state.windows.0.entry(lane.clone()).or_default();
        }
        let ended = state.windows.0.extract_if(.., |lane, _| !live.contains(lane));
        Ok((ended.map(|(lane, _)| lane).collect::<Vec<_>>(), live))
    });
    let (ended, live) = lanes.await?;
    for lane in ended {
        // At worst it keeps a few stale tickets.
        let _ = queue.remove(&lane).await;
    }
    for lane in live {
        let waiting = queue.waiting(&lane).await;
        let trouble =
            waiting.as_ref().err().map(ToString::to_string).or(refused.map(str::to_owned));
        let compare = move |state: &mut State| {
            state.queue_trouble = trouble;
            if let Ok(waiting) = waiting {
                state.offer_all_but(&lane, &waiting.into_iter().collect());
            }
            Ok(())
        };
        handle.ask(compare).await?;
    }
    Ok(())
}

impl State {
    /// The lanes of the running sweeps, as one worker needs to know them.
    pub(crate) fn lanes_for(&self, worker: &str) -> Vec<v1::Lane> {
        let account = |provider: &Provider| v1::Account {
            origin: provider.origin.to_string(),
            api_key_env: provider.api_key_env.clone(),
            concurrency: self
                .accounts
                .get(&provider.account())
                .and_then(|a| a.concurrency()?.try_into().ok()),
        };
        let lane = |name: String| match self.lane(&name).and_then(|lane| lane.bridged.as_ref()) {
            Some((runtime, providers)) => {
                let (runtime_json, accounts) =
                    (Some(to_json(runtime)), providers.iter().map(account).collect());
                v1::Lane { name, account: None, runtime_json, accounts }
            }
            None => {
                v1::Lane { account: self.provider_of(&name).map(account), name, ..<_>::default() }
            }
        };
        self.lane_names()
            .into_iter()
            .filter(|name| !self.is_barred(worker, name))
            .map(lane)
            .collect()
    }

    pub(crate) fn lane_names(&self) -> BTreeSet<String> {
        self.runs.values().flat_map(Run::lanes).map(|lane| lane.name.clone()).collect()
    }

    pub(crate) fn account_of(&self, lane: &str) -> Option<&Account> {
        self.accounts.get(&self.provider_of(lane)?.account())
    }

    fn provider_of(&self, lane: &str) -> Option<&Provider> {
        self.lane(lane)?.provider.as_ref()
    }

    fn lane(&self, name: &str) -> Option<&Lane> {
        self.runs.values().flat_map(Run::lanes).find(|lane| lane.name == name)
    }

    /// Lets each run begin as much as its caps on spending now cover, and parks the rest once the
    /// money is gone. Let go, it would find kept replies for some systems and not for others.
    pub(crate) fn release_tranches(&mut self) -> crate::state::Result<()> {
        let mut unaffordable = Vec::new();
        for (&revision, run) in self.runs.iter_mut().filter(|(_, run)| run.tranches.holds_any()) {
            if let Some(failure) = run.out_of_budget.clone() {
                unaffordable.push((revision, run.give_up_held(), failure));
                continue;
            }
            let room = run.caps.tightest(&self.ledger, &run.plan().name, true)?;
            // Its estimates are at the plan's prices.
            let left =
                room.map_or(Usd::MAX, |room| room.left.times(run.served.max_markup().recip()));
            if run.tranches.release(left) {
                self.offered.notify_one();
            }
        }
        for (revision, jobs, failure) in unaffordable {
            jobs.into_iter()
                .try_for_each(|job| self.park(Ticket { revision, job }, &failure, None))?;
        }
        Ok(())
    }

    fn fill_windows(&mut self) -> Vec<(String, Vec<Offer>)> {
        let mut fresh = Vec::new();
        for lane in self.lane_names() {
            let size = self.account_of(&lane).map_or(0, Account::cap);
            let size = size.max(if lane == LOCAL_LANE { LOCAL_WINDOW } else { MIN_WINDOW });
            let most_injections = self.workers.serving(&lane).count().max(FEW_INJECTIONS);
            let (window, mut offers) =
                (self.windows.0.entry(lane.clone()).or_default(), Vec::new());
            let mut injections = window.tickets.values().filter(|it| **it == Stage::Inject).count();
            let mut turns: Vec<RevisionId> = self.runs.keys().copied().collect();
            turns.sort_by_key(|revision| *revision <= window.served_last);
            let mut turns = VecDeque::from(turns);
            while window.tickets.len() < size
                && let Some(revision) = turns.pop_front()
            {
                let run = self.runs.get_mut(&revision);
                let next = run.and_then(|run| run.next_for(&lane, injections < most_injections));
                if let Some((job, stage, traceparent)) = next {
                    let ticket = Ticket { revision, job };
                    if window.tickets.insert(ticket, stage).is_none() {
                        injections += usize::from(stage == Stage::Inject);
                        offers.push(Offer { ticket, traceparent });
                    }
                    window.served_last = revision;
                    turns.push_back(revision);
                }
            }
            if !offers.is_empty() {
                fresh.push((lane, offers));
            }
        }
        fresh
    }

    /// A ticket whose claim is on its way is published twice, which does no harm.
    fn offer_all_but(&mut self, lane: &str, waiting: &HashSet<Ticket>) {
        let Some(window) = self.windows.0.get_mut(lane) else { return };
        for (Ticket { revision, job }, _) in
            window.tickets.extract_if(|ticket, _| !waiting.contains(ticket))
        {
            self.runs.entry(revision).and_modify(|run| run.offer_again(job));
            self.offered.notify_one();
        }
    }
}
