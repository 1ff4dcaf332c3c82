//! One interface to sweeps, in a local store or on a cluster. It returns data and prints nothing.
//!
//! A [`Client`] always talks to the coordinator's gRPC service. For a store, that service runs in
//! this process and opens no port. It has no writer and takes no lock until a sweep is submitted.
//!
//! - `client` has the requests, `run` follows a sweep that has started, and `report` reads results.
//! - `embedded` runs a sweep in this process. `local_coordinator` starts the store's coordinator, or
//!   joins another run's through its `socket`.
//! - `remote` and [`token`] connect to a cluster.
//! - `files` moves bundles and backups, and `clean` deletes what no sweep needs.

mod clean;
mod client;
mod embedded;
mod error;
mod files;
mod local_coordinator;
mod remote;
mod report;
mod run;
#[cfg_attr(not(unix), path = "no_socket.rs")]
mod socket;
pub mod token;

pub use clean::{CleanOptions, CleanSummary, Deletion};
pub use client::{Client, Target};
pub use error::{Error, Result};
pub use remote::Remote;
pub use report::Pages;
pub use run::{Run, Update};
