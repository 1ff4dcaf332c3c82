//! Sweeps as a whole: whose they are, and how each stands.

use memsweep_domain::money::Usd;

use crate::sql::{Json, json};
use crate::{Ledger, Result, RevisionId, Totals};

/// What can be changed about a sweep without making a revision.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metadata {
    /// `None` if it is not known.
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub priority: i32,
}

/// A revision as `status` shows it. Times are RFC 3339, in UTC.
#[derive(Debug, Clone)]
pub struct Summary {
    pub sweep: String,
    pub metadata: Metadata,
    pub revision: RevisionId,
    pub number: u32,
    pub running: bool,
    pub budget: Option<Usd>,
    /// When the sweep's first revision was submitted.
    pub created_at: String,
    /// When this revision was last started.
    pub started_at: String,
    /// What [`Ledger::put_progress`] was last given, and when.
    pub progress: Option<(String, String)>,
    pub totals: Totals,
}

/// Puts a sweep's latest revision first. A pilot counts only while it runs, or if it is the only one.
pub(crate) const LATEST_FIRST: &str =
    "ORDER BY coalesce(plan ->> 'pilot', false) AND NOT running, number DESC";

impl Ledger {
    /// Makes a name one that calls can be booked under. One that gets no revision belongs in a store
    /// that holds no sweeps.
    pub fn add_payer(&self, name: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO sweeps (name) VALUES (?)", [name]).map(drop)
    }

    /// The names of all sweeps, oldest first.
    pub fn sweeps(&self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM sweeps WHERE deleted_at IS NULL ORDER BY id";
        self.all(sql, [], |row| row.get(0))
    }

    /// The names that deleted sweeps had.
    pub fn deleted_sweeps(&self) -> Result<Vec<String>> {
        let sql =
            "SELECT substr(name, 1, instr(name, '@') - 1) FROM sweeps WHERE deleted_at IS NOT NULL";
        self.all(sql, [], |row| row.get(0))
    }

    pub fn metadata(&self, sweep: &str) -> Result<Metadata> {
        let sql = "SELECT owner, tags, priority FROM sweeps WHERE name = ?";
        Ok(self.first(sql, [sweep], read_metadata)?.unwrap_or_default())
    }

    pub fn put_metadata(&self, sweep: &str, metadata: &Metadata) -> Result<()> {
        let Metadata { owner, tags, priority } = metadata;
        let sql = "UPDATE sweeps SET owner = ?, tags = ?, priority = ? WHERE name = ?";
        self.execute(sql, (owner, Json(tags), priority, sweep)).map(drop)
    }

    pub fn put_progress(&self, revision: RevisionId, document: &str) -> Result<()> {
        let sql = "REPLACE INTO progress (revision, document) VALUES (?, ?)";
        self.execute(sql, (revision, document)).map(drop)
    }

    /// Of one revision, or else of the latest of each sweep, oldest sweep first.
    pub fn summaries(&self, revision: Option<RevisionId>) -> Result<Vec<Summary>> {
        let sql = format!(
            "SELECT owner, tags, priority, name, revisions.id, number, running, plan ->> 'budget',
                 (SELECT strftime('%FT%TZ', min(submitted_at), 'unixepoch') FROM revisions WHERE sweep = sweeps.id),
                 strftime('%FT%TZ', last_run_at, 'unixepoch'),
                 document, strftime('%FT%TZ', updated_at, 'unixepoch'),
                 calls, unpriced_calls, paid, charged
             FROM sweeps
             JOIN revisions ON revisions.sweep = sweeps.id AND revisions.id =
                 coalesce(?, (SELECT id FROM revisions WHERE sweep = sweeps.id {LATEST_FIRST} LIMIT 1))
             LEFT JOIN progress ON progress.revision = revisions.id
             LEFT JOIN totals ON totals.sweep = sweeps.id
             ORDER BY sweeps.id"
        );
        self.all(&sql, [revision], |row| {
            Ok(Summary {
                metadata: read_metadata(row)?,
                sweep: row.get(3)?,
                revision: row.get(4)?,
                number: row.get(5)?,
                running: row.get(6)?,
                budget: row.get::<_, Option<u64>>(7)?.map(Usd),
                created_at: row.get(8)?,
                started_at: row.get(9)?,
                progress: row.get::<_, Option<_>>(10)?.zip(row.get(11)?),
                totals: Totals::read(row, 12)?,
            })
        })
    }
}

fn read_metadata(row: &rusqlite::Row<'_>) -> rusqlite::Result<Metadata> {
    Ok(Metadata { owner: row.get(0)?, tags: json(row, 1)?, priority: row.get(2)? })
}
