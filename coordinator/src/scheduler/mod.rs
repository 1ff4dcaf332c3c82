//! Decides which job runs where.

pub(crate) mod dispatch;
pub(crate) mod leases;
pub(crate) mod run;
pub(crate) mod traces;
pub(crate) mod tranches;
pub(crate) mod workers;
