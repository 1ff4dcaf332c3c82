//! The store: a folder that holds the ledger, which is the only truth about every sweep.
//!
//! The ledger is one SQLite file in WAL mode. One process writes it, and any number may read it
//! meanwhile. `sql/` has the schema; each module here has the queries on one part of it.

mod backup;
mod batches;
mod billing;
mod blobs;
mod calls;
mod damage;
mod environments;
mod erase;
mod format;
mod jobs;
mod ledger;
mod logs;
mod measures;
mod memories;
mod revisions;
mod run_locks;
mod seeds;
mod spending;
mod sql;
mod sweeps;
mod totals;
mod wal;

pub use billing::{BilledCall, CallFilter, UNKNOWN_OWNER};
pub use blobs::{Blob, Upload};
pub use calls::{OpenCall, Settled};
pub use damage::Damage;
pub use jobs::{JobStatus, Lease, Parked};
pub use ledger::Ledger;
pub use measures::{CallKind, Measure, UsagePerStep};
pub use memories::Namespace;
pub use revisions::{Annotation, Revision, RevisionId};
pub use run_locks::{LocalRuns, RunLock};
pub use seeds::{Booked, Seed};
pub use spending::{Cost, Served, ServedName};
pub use sweeps::{Metadata, Summary};
pub use totals::Totals;

use memsweep_domain::BadInput;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user named a store, or something in it, that cannot be used.
    #[error(transparent)]
    BadInput(#[from] BadInput),
    #[error("the store failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    /// The store holds something that cannot be what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// A command has done part of its work, and can be run again for the rest.
    #[error("{0}\n\nhint: run the same command again")]
    Unfinished(String),
    #[error("cannot write the file: {0}")]
    Io(#[from] std::io::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
