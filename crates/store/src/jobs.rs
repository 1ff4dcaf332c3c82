//! Jobs: who holds them, what they gave, and why they failed.

use std::collections::HashSet;
use std::time::Duration;

use memsweep_domain::job::{Output, Stage};
use memsweep_domain::{Failure, Key};

use crate::revisions::keys;
use crate::sql::{Json, json, key, least_number};
use crate::{Ledger, Result, RevisionId};

#[derive(Debug, Clone, PartialEq)]
pub enum JobStatus {
    Done {
        output: Output,
        /// Whether another revision ran it.
        reused: bool,
        /// What a system, or a built-in reader or judge, took apart from its calls.
        seconds: f64,
    },
    Failed {
        failure: Failure,
        /// Any output that it produced before it failed.
        partial: Option<Output>,
    },
    Pending,
}

/// The jobs of one stage that failed for one reason, and wait for their sweep to be run again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parked {
    pub stage: Stage,
    /// Why the first of them failed.
    pub failure: Failure,
    pub jobs: u64,
}

/// A worker's exclusive claim on a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    /// The fencing token: no other lease ever has the same.
    pub token: u64,
    /// The revision that the job runs for, and whose sweep pays for it.
    pub revision: RevisionId,
    pub job: Key,
    pub worker: String,
}

impl Ledger {
    /// A job's result, whichever sweep made it.
    pub fn result(&self, job: Key) -> Result<Option<Output>> {
        self.first("SELECT output FROM results WHERE job = ?", [job.0], |row| json(row, 0))
    }

    /// The results that name a blob, which are memories and contexts, with their jobs.
    pub fn results_with_blobs(&self) -> Result<Vec<(Key, Output)>> {
        let sql = "SELECT job, output FROM results WHERE output -> 'answer' IS NULL AND output -> 'votes' IS NULL";
        self.all(sql, [], |row| Ok((key(row, 0)?, json(row, 1)?)))
    }

    pub fn is_done(&self, job: Key) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM results WHERE job = ?", [job.0], |_| Ok(()))?.is_some())
    }

    pub fn job_status(&self, revision: RevisionId, job: Key) -> Result<JobStatus> {
        let sql = "SELECT output, revision != ? OR job IN (SELECT job FROM reused_results), seconds
                   FROM results WHERE job = ?";
        let done = self.first(sql, (revision, job.0), |row| {
            Ok(JobStatus::Done { output: json(row, 0)?, reused: row.get(1)?, seconds: row.get(2)? })
        })?;
        if let Some(done) = done {
            return Ok(done);
        }
        let sql = "SELECT failure, partial FROM failures WHERE revision = ? AND job = ?";
        let failed = self.first(sql, (revision, job.0), |row| {
            let partial = row.get::<_, Option<Json<Output>>>(1)?.map(|partial| partial.0);
            Ok(JobStatus::Failed { failure: json(row, 0)?, partial })
        })?;
        Ok(failed.unwrap_or(JobStatus::Pending))
    }

    /// The jobs whose results were made under an earlier version of the rules.
    pub fn results_of_rules_before(&self, rules: u32) -> Result<Vec<Key>> {
        let sql = "SELECT job FROM results WHERE revision IN
                   (SELECT id FROM revisions WHERE coalesce(plan ->> 'rules', 1) < ?)";
        self.all(sql, [rules], |row| key(row, 0))
    }

    /// Deletes these jobs' results and, for an answer, every sweep's verdicts on it. Their calls stay.
    pub fn forget_results(&self, jobs: &HashSet<Key>) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let verdicts = self.all("SELECT jobs FROM cells", [], |row| {
            let mut cell = keys(&row.get::<_, Vec<u8>>(0)?).into_iter();
            let is_stale = cell.nth(Stage::Answer as usize).is_some_and(|it| jobs.contains(&it));
            Ok(if is_stale { cell.collect() } else { Vec::new() })
        })?;
        for job in verdicts.iter().flatten().chain(jobs) {
            self.execute("DELETE FROM results WHERE job = ?", [job.0])?;
        }
        Ok(())
    }

    /// Keeps a result, unless its key has one.
    pub fn put_result(
        &self,
        revision: RevisionId,
        job: Key,
        output: &Output,
        own_time: Duration,
    ) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?)";
        self.execute(sql, (job.0, Json(output), revision, own_time.as_secs_f64())).map(drop)
    }

    /// Notes a failure, with any part of the output that did come.
    pub fn park(
        &self,
        revision: RevisionId,
        job: Key,
        stage: Stage,
        failure: &Failure,
        partial: Option<&Output>,
    ) -> Result<()> {
        let row = (revision, job.0, stage.as_str(), Json(failure), partial.map(Json));
        self.execute("REPLACE INTO failures VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    /// A revision's failed jobs, in the order in which each kind first failed.
    pub fn parked(&self, revision: RevisionId) -> Result<Vec<Parked>> {
        let sql = "SELECT json_quote(stage), failure, count(*), min(rowid) AS first FROM failures
                   WHERE revision = ? GROUP BY stage, failure ->> 'reason' ORDER BY first";
        self.all(sql, [revision], |row| {
            Ok(Parked { stage: json(row, 0)?, failure: json(row, 1)?, jobs: row.get(2)? })
        })
    }

    pub fn lease(&self, revision: RevisionId, job: Key, worker: String) -> Result<Lease> {
        let sql = "INSERT INTO leases
                   SELECT max(?, coalesce(max(seq), 0) + 1), ?, ?, ?
                   FROM sqlite_sequence WHERE name = 'leases'";
        let token = self.insert(sql, (least_number(), revision, job.0, &worker))?;
        Ok(Lease { token, revision, job, worker })
    }

    pub fn end_lease(&self, token: u64) -> Result<()> {
        self.execute("DELETE FROM leases WHERE token = ?", [token]).map(drop)
    }

    pub fn leases(&self) -> Result<Vec<Lease>> {
        self.all("SELECT token, revision, job, worker FROM leases", [], |row| {
            let (token, revision, job, worker) = row.try_into()?;
            Ok(Lease { token, revision, job: Key(job), worker })
        })
    }
}
