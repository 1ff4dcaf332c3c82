//! Lanes: how ready jobs get from the coordinator to workers.
//!
//! ```text
//! coordinator ──publish──▶ lane ──take──▶ worker ──claim──▶ coordinator
//! ```
//!
//! A lane carries only [`Ticket`]s, and promises little. It may lose one: the coordinator compares
//! [`Queue::waiting`] with what it published, and publishes the rest again. It may deliver one
//! twice: only the first claim is granted. Who holds a job is the ledger's business alone.

mod in_process;
mod queue;
mod streams;

pub use in_process::InProcess;
pub use queue::{Offer, Queue, Ticket};
pub use streams::RedisStreams;
