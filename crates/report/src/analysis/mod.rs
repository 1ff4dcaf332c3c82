//! Computes every figure. Start at `report`, or at `compare`.
//!
//! `series` holds each question's `outcome` on each metric. `scores` averages those, and `difference`
//! pairs them for `leaderboard` and `compare`. The other modules each make one part of the report.

pub(crate) mod agreement;
pub(crate) mod attribution;
pub(crate) mod calibration;
pub(crate) mod compare;
pub(crate) mod context;
pub(crate) mod cost;
pub(crate) mod difference;
pub(crate) mod leaderboard;
pub(crate) mod listing;
pub(crate) mod notes;
pub(crate) mod provenance;
pub(crate) mod published;
pub(crate) mod question;
pub(crate) mod report;
pub(crate) mod scores;
pub(crate) mod series;
mod setup;
pub(crate) mod spending;
pub(crate) mod stopped;
pub(crate) mod summary;
mod warnings;
pub(crate) mod waterfall;
