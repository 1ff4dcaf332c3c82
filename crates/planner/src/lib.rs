//! From a sweep file to a plan, from a plan to its job graph, and from a graph to an estimate.
//!
//! - [`prepare`] turns a sweep file into a plan and its blobs. It runs where the data is.
//! - `lock` keeps the defaults that a sweep has used, and `changes` says what a revision changes.
//! - `environments` checks whether a bridged system's packages and settings have changed.
//! - `tasks` gives each cell's tasks, and `graph` joins equal ones into jobs. `rejudging` is the case
//!   of a plan that only judges another's answers.
//!   A job's key is the hash of its task: see [`Task::key`](memsweep_domain::job::Task::key).
//! - `estimate` says what the jobs will take.
//! - `budget`, `ceilings` and `run_options` are the caps that a sweep, an operator and one run set.

mod backup;
pub mod budget;
mod ceilings;
mod changes;
pub mod dag;
pub mod debugging;
pub mod environments;
mod estimate;
pub mod graph;
mod lock;
pub mod prepare;
pub mod rejudging;
pub mod rereading;
mod run_options;
pub mod tasks;
mod tiers;

pub use backup::backup;
pub use ceilings::{Ceiling, Ceilings};
pub use estimate::{Blobs, Estimator};
pub use lock::Lock;
pub use run_options::RunOptions;
