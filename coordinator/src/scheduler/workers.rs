//! The workers that have been heard from lately. Leases alone decide who holds a job.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use memsweep_proto::v1;
use memsweep_store::RevisionId;

/// Ten heartbeats.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Workers(BTreeMap<String, Worker>);

#[derive(Debug)]
pub(crate) struct Worker {
    pub(crate) version: String,
    pub(crate) draining: bool,
    pub(crate) done: u64,
    /// For each lane that it knows of: nothing if it serves it, or else why it cannot.
    lanes: HashMap<String, String>,
    /// Set if it serves this revision alone.
    only: Option<RevisionId>,
    last_heartbeat: Instant,
}

impl Workers {
    pub(crate) fn heartbeat(
        &mut self,
        worker: v1::Worker,
        lanes: HashMap<String, String>,
        draining: bool,
        only: Option<RevisionId>,
    ) {
        let v1::Worker { name, version, .. } = worker;
        if !self.0.contains_key(&name) {
            tracing::info!("worker {name} has joined");
        }
        let done = self.0.get(&name).map_or(0, |known| known.done);
        self.0.insert(
            name,
            Worker { version, draining, done, lanes, only, last_heartbeat: Instant::now() },
        );
    }

    pub(super) fn count_done(&mut self, name: &str) {
        if let Some(worker) = self.0.get_mut(name) {
            worker.done += 1;
        }
    }

    pub(crate) fn remove_silent(&mut self, now: Instant) {
        for (name, _) in
            self.0.extract_if(.., |_, worker| worker.last_heartbeat + HEARTBEAT_TIMEOUT < now)
        {
            tracing::info!("worker {name} has gone");
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&String, &Worker)> {
        self.0.iter()
    }

    pub(crate) fn is_draining(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|worker| worker.draining)
    }

    pub(crate) fn serving(&self, lane: &str) -> impl Iterator<Item = &str> {
        self.reports_on(lane).filter(|(_, why_not)| why_not.is_empty()).map(|(name, _)| name)
    }

    /// Those that have not said that they cannot serve a lane. Some may not have heard of it yet.
    pub(crate) fn able_to_serve(
        &self,
        revision: RevisionId,
        lane: &str,
    ) -> impl Iterator<Item = &String> {
        let is_able = move |it: &Worker| {
            !it.draining
                && it.only.is_none_or(|only| only == revision)
                && it.lanes.get(lane).is_none_or(String::is_empty)
        };
        self.0.iter().filter(move |(_, worker)| is_able(worker)).map(|(name, _)| name)
    }

    pub(crate) fn why_unserved(&self, lane: &str) -> Option<&str> {
        // A worker that serves the lane gives an empty reason, which sorts first.
        let reason =
            self.reports_on(lane).map(|(_, reason)| reason).min().unwrap_or("no worker is running");
        (!reason.is_empty()).then_some(reason)
    }

    fn reports_on(&self, lane: &str) -> impl Iterator<Item = (&str, &str)> {
        let staying = self.0.iter().filter(|(_, worker)| !worker.draining);
        staying.filter_map(move |(name, worker)| {
            Some((name.as_str(), worker.lanes.get(lane)?.as_str()))
        })
    }
}
