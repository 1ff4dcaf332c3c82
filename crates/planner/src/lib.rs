//! From a sweep file to a plan, from a plan to its job graph, and from a graph to an estimate.
//!
//! - [`prepare`] turns a sweep file into a plan and its blobs. It runs where the data is.
//! - `environments` checks whether a bridged system's packages and settings have changed.
//! - `tasks` gives each cell's tasks, and `graph` joins equal ones into jobs. `rejudging` is the case
//!   of a plan that only judges another's answers.
//! - `estimate` says what the jobs will take.
//! - `budget`, `ceilings` and `run_options` are the caps that a sweep, an operator and one run set.

pub mod budget;
mod ceilings;
pub mod dag;
pub mod environments;
mod estimate;
pub mod graph;
pub mod prepare;
pub mod rejudging;
mod run_options;
pub mod tasks;

pub use ceilings::Ceilings;
pub use estimate::{Blobs, Estimator};
pub use run_options::RunOptions;
