//! Decides which call may start.

pub(crate) mod accounts;
pub(crate) mod calls;
pub(crate) mod concurrency;
pub(crate) mod health;
pub(crate) mod prefixes;
pub(crate) mod served;
pub(crate) mod token_estimator;
