//! Buying less: batches and flex, the third judge, and stopping once a ranking is decided.

mod batch_api;
mod batches;
mod stopping;
mod third_judge;
mod tiers;
