//! Finding the blobs that the disk has altered, and discarding them so that they are made again.
//!
//! | Damaged | Mended by |
//! |---|---|
//! | Sessions, questions, imported answers | The next upload |
//! | A memory's snapshot | A new build, if a search is left to make |
//! | A context | Its search. Answers stand if the system is built in, since that finds the same again |

use std::collections::{BTreeSet, HashMap, HashSet};

use memsweep_domain::Key;
use memsweep_domain::job::{Output, Stage};

use crate::revisions::keys;
use crate::{Error, Ledger, Result};

/// Finding the sweeps of a blob reads every result, so `check_blobs` does it for this many.
const MAX_TRACED_BLOBS: usize = 20;

/// The finished jobs whose output is a damaged blob, with that output.
#[derive(Debug, Default)]
pub struct Damage(Vec<(Key, Output)>);

impl Damage {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn note(&self) -> Option<String> {
        let count = self.0.len();
        (count > 0).then(|| format!("memories and contexts that are damaged in the store: {count}"))
    }
}

impl Ledger {
    /// Runs SQLite's own check, which reads every page.
    pub fn check_file(&self) -> Result<()> {
        let finding = self.first("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
        match finding.unwrap_or_else(|error| Some(error.to_string())) {
            Some(finding) if finding != "ok" => {
                Err(Error::Damaged(format!("{finding}\n\nhint: restore a backup")))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless every blob has its hash.
    pub fn check_blobs(&self) -> Result<()> {
        let damaged = self.damaged_blobs(self.blob_sizes()?.into_iter().map(|(hash, _)| hash))?;
        if damaged.is_empty() {
            return Ok(());
        }
        let sql =
            "SELECT name FROM revisions JOIN sweeps ON sweeps.id = sweep WHERE instr(plan, ?1)
                   OR revisions.id IN (SELECT revision FROM results WHERE instr(output, ?1))";
        let mut sweeps = BTreeSet::<String>::new();
        for hash in damaged.iter().take(MAX_TRACED_BLOBS) {
            sweeps.extend(self.all(sql, [hash.to_string()], |row| row.get(0))?);
        }
        Err(Error::Damaged(format!(
            "blobs that do not have their hash: {}\n\nhint: `run` or `seed` the sweeps that use \
             them again ({}); `clean` removes the blobs that none needs",
            damaged.len(),
            Vec::from_iter(sweeps).join(", ")
        )))
    }

    /// Reads every blob that these jobs have stored.
    pub fn find_damage(&self, jobs: impl Iterator<Item = Key>) -> Result<Damage> {
        let (gone, mut by_blob) = (self.gone()?, HashMap::<_, Vec<_>>::new());
        for job in jobs.filter(|job| !gone.contains(job)) {
            if let Some(output) = self.result(job)?
                && let Some(hash) = output.blob()
            {
                by_blob.entry(hash).or_default().push((job, output));
            }
        }
        let damaged = self.damaged_blobs(by_blob.keys().copied())?;
        Ok(Damage(damaged.iter().filter_map(|hash| by_blob.remove(hash)).flatten().collect()))
    }

    /// Makes the jobs that rest on damage run again. The blobs of `data` are left for an upload.
    pub fn discard(&self, damage: &Damage, data: &HashSet<Key>) -> Result<()> {
        let blobs = damage.0.iter().filter_map(|(_, output)| output.blob());
        self.delete_blobs(blobs.filter(|blob| !data.contains(blob)))?;
        let mut jobs = HashSet::new();
        for (job, output) in &damage.0 {
            match output {
                Output::Context(_) => _ = jobs.insert(*job),
                _ => self.mark_gone(*job)?,
            }
        }
        let search = Stage::Search as usize;
        let cells = self.all("SELECT jobs FROM cells", [], |row| {
            let cell = keys(row.get_ref(0)?.as_blob()?);
            Ok(cell.get(search).is_some_and(|job| jobs.contains(job)).then_some(cell))
        })?;
        for cell in cells.into_iter().flatten() {
            let is_built_in = matches!(self.result(cell[0])?, Some(Output::Memory(_)));
            if !is_built_in {
                jobs.extend(&cell[search..]);
            }
        }
        let sql = "DELETE FROM results WHERE job = ?";
        jobs.into_iter().try_for_each(|job| self.execute(sql, [job.0]).map(drop))
    }
}
