//! Hosted memories: the journals of their builds, their namespaces, and which are gone.

use std::collections::HashSet;

use memsweep_domain::Key;
use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::Provider;
use memsweep_domain::service::Entry;

use crate::ledger::LOCK_FILE;
use crate::sql::{Json, json, key, least_number, micros};
use crate::{Lease, Ledger, Result};

/// A namespace that this store has recorded. Its documents are as they were stored, in JSON.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Namespace {
    pub name: String,
    pub job: Key,
    /// Whether that job left it for another.
    pub abandoned: bool,
    pub sweep: String,
    pub system: String,
    pub provider: String,
    /// What the service gave to address it by.
    pub handle: Option<String>,
    /// The fingerprint of the API key that last wrote to it, if that was recorded.
    pub key_fingerprint: Option<String>,
    /// Whether it is older than the ledger's file, and so belongs to the store that this is a copy of.
    pub inherited: bool,
}

impl Ledger {
    /// Adds an entry to a job's journal. Says false, and does nothing, if it is there already.
    pub fn journal(&self, lease: &Lease, number: u32, entry: &Entry) -> Result<bool> {
        if let Entry::Checkpoint { snapshot, .. } = entry {
            let earlier = self.checkpoints(lease.job)?.into_iter().take_while(|it| it != snapshot);
            self.delete_blobs(earlier)?;
        }
        let sql = "INSERT OR IGNORE INTO journal VALUES (?, ?, ?, ?)";
        let is_new = self.execute(sql, (lease.job.0, lease.token, number, Json(entry)))? > 0;
        match entry {
            Entry::Created(handle) if is_new => {
                let sql = "UPDATE namespaces SET handle = ? WHERE job = ? AND NOT abandoned";
                self.execute(sql, (Json(handle), lease.job.0))?;
            }
            Entry::KeyUsed(fingerprint) if is_new => {
                let sql =
                    "UPDATE namespaces SET provider = json_set(provider, '$.key_fingerprint', ?)
                           WHERE job = ? AND NOT abandoned";
                self.execute(sql, (fingerprint.to_string(), lease.job.0))?;
            }
            _ => {}
        }
        Ok(is_new)
    }

    /// A job's journal, in order and in JSON.
    pub fn journal_of(&self, job: Key) -> Result<Vec<String>> {
        let sql = "SELECT entry FROM journal WHERE job = ? ORDER BY lease, number";
        self.all(sql, [job.0], |row| row.get(0))
    }

    /// Whether a job has a result, or has journaled anything.
    pub fn has_begun(&self, job: Key) -> Result<bool> {
        Ok(self.is_done(job)? || !self.journal_of(job)?.is_empty())
    }

    /// The snapshots that a job's journal names, oldest first. Only the last is kept.
    pub fn checkpoints(&self, job: Key) -> Result<Vec<Key>> {
        let sql = "SELECT entry -> '$.checkpoint.snapshot' AS snapshot FROM journal
                   WHERE job = ? AND snapshot IS NOT NULL ORDER BY lease, number";
        self.all(sql, [job.0], |row| json(row, 0))
    }

    pub fn end_journal(&self, job: Key) -> Result<()> {
        self.delete_blobs(self.checkpoints(job)?)?;
        self.execute("DELETE FROM journal WHERE job = ?", [job.0]).map(drop)
    }

    /// Notes a namespace that a job is about to make, in place of any that it had.
    pub fn put_namespace(
        &self,
        name: &str,
        job: Key,
        sweep: &str,
        system: &SystemSetup,
        provider: &Provider,
    ) -> Result<()> {
        self.execute("UPDATE namespaces SET abandoned = true WHERE job = ?", [job.0])?;
        let sql = "REPLACE INTO namespaces (id, name, job, sweep, system, provider)
                   SELECT max(?, coalesce(max(id), 0) + 1), ?, ?, ?, ?, ? FROM namespaces";
        self.execute(sql, (least_number(), name, job.0, sweep, Json(system), Json(provider)))
            .map(drop)
    }

    /// Every namespace that has not been deleted, oldest first.
    pub fn namespaces(&self) -> Result<Vec<Namespace>> {
        // Ids are creation times. In older stores they count from 1, so use the job's first call.
        let sql = "SELECT name, job, abandoned, sweep, system, provider, handle,
                          provider ->> 'key_fingerprint',
                          max(id, coalesce((SELECT min(call) FROM uses WHERE job = namespaces.job), 0)) < ?
                   FROM namespaces ORDER BY id";
        self.all(sql, [self.created_at()], |row| {
            let (name, job, abandoned, sweep, system, provider, handle, key_fingerprint, inherited) = row.try_into()?;
            let job = Key(job);
            Ok(Namespace { name, job, abandoned, sweep, system, provider, handle, key_fingerprint, inherited })
        })
    }

    /// In a copy of a store, the jobs whose namespaces the original has too.
    pub fn inherited(&self) -> Result<HashSet<Key>> {
        Ok(self.namespaces()?.into_iter().filter(|it| it.inherited).map(|it| it.job).collect())
    }

    /// Forgets a namespace that has been deleted at its service.
    pub fn forget_namespace(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM namespaces WHERE name = ?", [name]).map(drop)
    }

    /// Notes that the memory which an inject job built, or began to, can no longer be searched.
    pub fn mark_gone(&self, job: Key) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO gone VALUES (?)", [job.0])?;
        self.end_journal(job)
    }

    /// All such jobs. In a copy of a store, also those that were unfinished when it was copied, since
    /// the original may write on in their namespaces.
    pub fn gone(&self) -> Result<HashSet<Key>> {
        let mut gone: HashSet<_> =
            self.all("SELECT job FROM gone", [], |row| key(row, 0))?.into_iter().collect();
        for job in self.inherited()? {
            if !self.is_done(job)? {
                gone.insert(job);
            }
        }
        Ok(gone)
    }

    /// When the ledger's file was made, in microseconds, which tells a copy from its original. On a
    /// file system that does not record that, the lock file tells, since nothing is ever written to it.
    fn created_at(&self) -> i64 {
        let created = Self::file(self.folder()).metadata().and_then(|file| file.created());
        let locked = || self.folder().join(LOCK_FILE).metadata()?.modified();
        created.or_else(|_| locked()).map_or(0, micros)
    }
}
