//! A cluster of real processes on a real Redis.

mod budgets;
mod faults;
pub(crate) mod harness;
mod leases;
mod metrics;
mod proxies;
mod redis;
mod running;
mod sharing;
mod trust;
