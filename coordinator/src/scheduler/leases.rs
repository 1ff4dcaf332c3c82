//! Which worker holds which job. No I/O.
//!
//! A claim starts a lease and heartbeats extend it. It ends when its worker completes the job, or
//! is silent for a whole term. A job that two sweeps want runs once: the second sweep follows the
//! first one's lease, and looks again when that ends.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use memsweep_domain::Key;
use memsweep_store::{Lease, RevisionId};

#[derive(Debug, Default)]
pub(super) struct Leases {
    held: HashMap<u64, Held>,
    by_job: HashMap<Key, u64>,
}

#[derive(Debug)]
struct Held {
    lease: Lease,
    /// That of the claim that began it.
    nonce: Option<u64>,
    expires: Instant,
    followers: Vec<RevisionId>,
}

impl Leases {
    pub(super) fn get(&self, token: u64) -> Option<&Lease> {
        self.held.get(&token).map(|held| &held.lease)
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = &Lease> {
        self.held.values().map(|held| &held.lease)
    }

    pub(super) fn insert(&mut self, lease: Lease, nonce: Option<u64>, expires: Instant) {
        self.by_job.insert(lease.job, lease.token);
        self.held.insert(lease.token, Held { lease, nonce, expires, followers: Vec::new() });
    }

    /// The token of a job's lease, if this very claim began it.
    pub(super) fn claimed_with(&self, job: Key, nonce: Option<u64>) -> Option<u64> {
        let token = *self.by_job.get(&job)?;
        (self.held[&token].nonce? == nonce?).then_some(token)
    }

    /// Gives the lease, and the revisions that followed it.
    pub(super) fn remove(&mut self, token: u64) -> Option<(Lease, Vec<RevisionId>)> {
        let Held { lease, followers, .. } = self.held.remove(&token)?;
        self.by_job.remove(&lease.job);
        Some((lease, followers))
    }

    /// Makes a revision follow a job's lease, and gives its token. `None` if the job has none.
    pub(super) fn follow(&mut self, job: Key, revision: RevisionId) -> Option<u64> {
        let token = *self.by_job.get(&job)?;
        self.held.get_mut(&token)?.followers.push(revision);
        Some(token)
    }

    pub(super) fn followers(&self, token: u64) -> &[RevisionId] {
        self.held.get(&token).map_or(&[], |held| &held.followers)
    }

    pub(super) fn renew(&mut self, token: u64, expires: Instant) -> Option<&Lease> {
        let held = self.held.get_mut(&token)?;
        held.expires = expires;
        Some(&held.lease)
    }

    /// Extends every lease by `grace`, and gives those that have expired all the same.
    pub(super) fn expired(&mut self, now: Instant, grace: Duration) -> Vec<u64> {
        self.held.values_mut().for_each(|held| held.expires += grace);
        self.held.iter().filter(|(_, held)| held.expires <= now).map(|(token, _)| *token).collect()
    }
}
