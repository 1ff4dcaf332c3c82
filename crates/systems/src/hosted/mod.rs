//! Hosted memory systems.
//!
//! An `adapter` holds one service's wire format and nothing else. A `service` registers it as a
//! system, and makes its `driver` from the user's `config`. The driver is the same for all:
//!
//! - `steps` cuts a history into writes that the service can take, and loses none of it.
//! - `build` sends them in order, waits for each, and settles a write in doubt; `progress` is its
//!   journal, read back.
//! - `recall` searches and reads back.
//! - `count` lists and counts a namespace, so that both can detect lost items.
//! - `client` is what an adapter uses to call one namespace.

mod adapter;
mod build;
mod client;
mod config;
mod count;
mod driver;
mod progress;
mod recall;
mod service;
mod steps;

pub(crate) mod evermemos;
pub(crate) mod hindsight;
pub(crate) mod leaderboard;
pub(crate) mod mem0;
pub(crate) mod memobase;
pub(crate) mod memos;
pub(crate) mod mirix;
pub(crate) mod nebula;
pub(crate) mod supermemory;
pub(crate) mod zep;

pub use self::build::Finished;
pub use self::client::{Journal, Link};
pub use self::driver::Hosted;
pub use self::recall::Remote;
