//! A sweep's revisions, and the jobs that each is made of.

use std::time::Duration;

use memsweep_domain::money::Usd;
use memsweep_domain::plan::{Cell, Plan};
use memsweep_domain::{BadInput, Key, input};
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use crate::sql::{Json, key};
use crate::sweeps::LATEST_FIRST;
use crate::{Error, Ledger, Result};

/// Names a revision among those of all sweeps.
pub type RevisionId = u64;

/// One plan under one sweep's name.
#[derive(Debug, Clone)]
pub struct Revision {
    pub id: RevisionId,
    /// The number that users see: from 1, within its sweep.
    pub number: u32,
    pub plan: Plan,
    /// The version of memsweep that last ran it.
    pub version: String,
    /// Whether it has been started, and has neither ended nor been stopped.
    pub running: bool,
    /// What its sweep's charges may reach in its latest run, if that has a budget of its own.
    pub run_cap: Option<Usd>,
    /// The time since it was last started.
    pub age: Duration,
}

/// What is recorded of a revision besides its plan. A change to it makes no new revision.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Annotation {
    pub note: Option<String>,
    /// Of the sweep's folder, followed by `-dirty` if files had been edited since.
    pub git_commit: Option<String>,
}

impl Ledger {
    /// Marks a plan as running: as its sweep's latest revision if that is the same, else the next.
    /// Its failures are forgotten, so that they are tried again.
    pub fn start(&self, plan: &Plan, run_cap: Option<Usd>) -> Result<Revision> {
        let version = env!("CARGO_PKG_VERSION");
        self.add_payer(&plan.name)?;
        let earlier = self.revisions("name = ? ORDER BY number DESC", [&plan.name])?;
        // New rules correct a revision's results in place, and so make no new one.
        let is_same = |last: &Plan| Plan { rules: plan.rules, ..last.clone() } == *plan;
        let number = match earlier.iter().find(|revision| revision.plan.pilot == plan.pilot) {
            Some(latest) if is_same(&latest.plan) => latest.number,
            _ => earlier.first().map_or(1, |highest| highest.number + 1),
        };
        self.execute(
            &format!(
                "INSERT INTO revisions (id, sweep, number, plan, version, running, run_cap)
             SELECT {NEXT_REVISION}, id, ?2, ?3, ?4, true, ?5 FROM sweeps WHERE name = ?1
             ON CONFLICT DO UPDATE SET plan = ?3, version = ?4, running = true, run_cap = ?5,
                 last_run_at = unixepoch()"
            ),
            (&plan.name, number, Json(plan), version, run_cap.map(|cap| cap.0)),
        )?;
        let started = self
            .revisions("name = ? AND number = ?", (&plan.name, number))?
            .pop()
            .ok_or(Error::Damaged("a revision vanished".into()))?;
        self.execute("DELETE FROM failures WHERE revision = ?", [started.id])?;
        Ok(started)
    }

    /// A field that is `None` stays as it was.
    pub fn annotate(
        &self,
        revision: RevisionId,
        Annotation { note, git_commit }: &Annotation,
    ) -> Result<()> {
        let sql = "INSERT INTO annotations VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET note = coalesce(?2, note), git_commit = coalesce(?3, git_commit)";
        self.execute(sql, (revision, note, git_commit)).map(drop)
    }

    pub fn annotation(&self, revision: RevisionId) -> Result<Annotation> {
        let sql = "SELECT note, git_commit FROM annotations WHERE revision = ?";
        let read =
            |row: &rusqlite::Row<'_>| Ok(Annotation { note: row.get(0)?, git_commit: row.get(1)? });
        Ok(self.first(sql, [revision], read)?.unwrap_or_default())
    }

    /// The newest revisions of one sweep or of all, newest first.
    pub fn newest_revisions(&self, sweep: Option<&str>, most: u32) -> Result<Vec<RevisionId>> {
        let sql = "SELECT revisions.id FROM revisions JOIN sweeps ON sweeps.id = sweep
                   WHERE name = coalesce(?, name) ORDER BY revisions.id DESC LIMIT ?";
        self.all(sql, (sweep, most), |row| row.get(0))
    }

    pub fn stop(&self, revision: RevisionId) -> Result<()> {
        self.execute("UPDATE revisions SET running = false WHERE id = ?", [revision]).map(drop)
    }

    pub fn running(&self) -> Result<Vec<Revision>> {
        self.revisions("running", [])
    }

    pub fn all_revisions(&self) -> Result<Vec<Revision>> {
        self.revisions("true", [])
    }

    pub fn inject_jobs(&self, revision: RevisionId) -> Result<Vec<Key>> {
        let sql = "SELECT DISTINCT substr(jobs, 1, 32) FROM cells WHERE revision = ? AND length(jobs) > 0";
        self.all(sql, [revision], |row| key(row, 0))
    }

    /// The revision that a user means by `NAME` (the latest) or `NAME@NUMBER`.
    pub fn find(&self, given: &str) -> Result<Revision> {
        let (name, number) = given.split_once('@').map_or((given, None), |(a, b)| (a, Some(b)));
        let sweeps = self.sweeps()?;
        let name = input::pick("sweep", name, &sweeps, String::as_str)?;
        let latest = self.latest(name)?.ok_or(Error::Damaged("a sweep has no revision".into()))?;
        let Some(number) = number else { return Ok(latest) };
        let found =
            self.revisions("name = ? AND number = ?", (name, number.parse::<u32>().ok()))?;
        found.into_iter().next().ok_or_else(|| {
            let error = BadInput::new(format!("sweep `{name}` has no revision `{number}`"));
            error.hint(format!("its latest is {name}@{}", latest.number)).into()
        })
    }

    /// A sweep's latest revision, by exact name.
    pub fn latest(&self, sweep: &str) -> Result<Option<Revision>> {
        Ok(self.revisions(&format!("name = ? {LATEST_FIRST} LIMIT 1"), [sweep])?.pop())
    }

    pub fn revision(&self, id: RevisionId) -> Result<Revision> {
        let found = self.revisions("revisions.id = ?", [id])?.pop();
        found.ok_or(Error::Damaged("a revision vanished".into()))
    }

    pub fn revisions_of(&self, sweep: &str) -> Result<Vec<Revision>> {
        self.revisions("name = ?", [sweep])
    }

    fn revisions(&self, condition: &str, params: impl Params) -> Result<Vec<Revision>> {
        let sql = format!(
            "SELECT revisions.id, number, plan, version, running, run_cap, max(0, unixepoch() - last_run_at)
             FROM revisions JOIN sweeps ON sweeps.id = sweep WHERE {condition}"
        );
        self.all(&sql, params, |row| {
            let (id, number, Json(plan), version, running, cap, seconds) = row.try_into()?;
            let (run_cap, age) = (Option::map(cap, Usd), Duration::from_secs(seconds));
            Ok(Revision { id, number, plan, version, running, run_cap, age })
        })
    }

    /// Notes the jobs that lead to a cell's score: inject, search, answer, then each judge.
    pub fn put_cell(&self, revision: RevisionId, cell: Cell, jobs: &[Key]) -> Result<()> {
        let Cell { benchmark, history, system, question, reader, repeat } = cell;
        let jobs: Vec<u8> = jobs.iter().flat_map(|job| job.0).collect();
        self.execute(
            "INSERT INTO cells VALUES (?, ?, ?, ?, ?, coalesce(?, -1), ?, ?)
             ON CONFLICT DO UPDATE SET jobs = excluded.jobs WHERE jobs != excluded.jobs",
            params![revision, benchmark, history, system, question, reader, repeat, jobs],
        )
        .map(drop)
    }

    /// The cells of one history with their jobs, by system, question, reader and repeat.
    pub fn cells(
        &self,
        revision: RevisionId,
        benchmark: usize,
        history: usize,
    ) -> Result<Vec<(Cell, Vec<Key>)>> {
        let sql = "SELECT system, question, nullif(reader, -1), repeat, jobs FROM cells
                   WHERE revision = ? AND benchmark = ? AND history = ?
                   ORDER BY system, question, reader, repeat";
        self.all(sql, (revision, benchmark, history), |row| {
            let (system, question, reader, repeat, jobs): (_, _, _, _, Vec<u8>) = row.try_into()?;
            Ok((Cell { benchmark, history, system, question, reader, repeat }, keys(&jobs)))
        })
    }

    pub fn jobs_of(&self, revision: RevisionId, cell: Cell) -> Result<Option<Vec<Key>>> {
        let Cell { benchmark, history, system, question, reader, repeat } = cell;
        let sql = "SELECT jobs FROM cells WHERE revision = ? AND benchmark = ? AND history = ?
                   AND system = ? AND question = ? AND reader = coalesce(?, -1) AND repeat = ?";
        let place = params![revision, benchmark, history, system, question, reader, repeat];
        self.first(sql, place, |row| Ok(keys(&row.get::<_, Vec<u8>>(0)?)))
    }

    /// The mark that the latest `--fresh` left on a system of a sweep.
    pub fn fresh(&self, sweep: &str, system: &str) -> Result<Option<Key>> {
        let sql = "SELECT mark FROM fresh WHERE sweep = ? AND system = ?";
        self.first(sql, (sweep, system), |row| key(row, 0))
    }

    pub fn put_fresh(&self, sweep: &str, system: &str, mark: Key) -> Result<()> {
        self.execute("REPLACE INTO fresh VALUES (?, ?, ?)", (sweep, system, mark.0)).map(drop)
    }

    pub fn build(&self, memory: Key) -> Result<Option<Key>> {
        self.first("SELECT build FROM builds WHERE memory = ?", [memory.0], |row| key(row, 0))
    }

    pub fn new_build(&self, memory: Key, build: Key) -> Result<Key> {
        self.execute("REPLACE INTO builds VALUES (?, ?)", [memory.0, build.0]).map(|_| build)
    }
}

pub(crate) const NEXT_REVISION: &str = "
    (SELECT 1 + coalesce(max(id), 0) FROM (SELECT max(id) AS id FROM revisions UNION SELECT max(last_revision) FROM sweeps))";

/// Each job of each cell, with its revision.
pub(crate) const CELL_JOBS: &str = "
    WITH RECURSIVE starts (at) AS (
        SELECT 1 UNION ALL SELECT at + 32 FROM starts WHERE at + 32 < (SELECT max(length(jobs)) FROM cells)
    )
    SELECT substr(jobs, at, 32) AS job, revision FROM cells CROSS JOIN starts WHERE at < length(jobs)";

pub(crate) fn keys(end_to_end: &[u8]) -> Vec<Key> {
    end_to_end.as_chunks().0.iter().copied().map(Key).collect()
}
