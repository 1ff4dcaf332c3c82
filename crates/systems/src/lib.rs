//! The memory systems that memsweep measures: one module each, and one line in [`all`].
//!
//! A system sees sessions, a query and its own options. Nothing else reaches it. It is
//! [`Local`], and travels as a snapshot; [`Hosted`] at a service; or a program behind the [`bridge`].

mod bm25;
pub mod bridge;
mod hosted;
mod local;
mod naive_rag;
mod options;
mod passages;
mod system;
mod verbatim;

use std::sync::LazyLock;

use memsweep_domain::job::SystemSetup;
use memsweep_domain::{BadInput, Failure, input};

pub use crate::hosted::{Finished, Hosted, Journal, Link, Remote};
pub use crate::local::{Embedder, Local, Memory};
pub use crate::system::{About, Backend, Configured, System};

pub fn all() -> &'static [&'static dyn System] {
    static ALL: LazyLock<Vec<&dyn System>> = LazyLock::new(|| {
        let libraries = bridge::libraries().map(|library| library as &dyn System);
        IN_RUST.iter().copied().chain(libraries).collect()
    });
    &ALL
}

const IN_RUST: &[&dyn System] = &[
    &bm25::Bm25,
    &naive_rag::NaiveRag,
    &verbatim::FULL_CONTEXT,
    &verbatim::ORACLE,
    &verbatim::NO_CONTEXT,
    &hosted::mem0::SYSTEM,
    &hosted::memos::SYSTEM,
    &hosted::evermemos::SYSTEM,
    &hosted::zep::SYSTEM,
    &hosted::memobase::SYSTEM,
    &hosted::supermemory::SYSTEM,
    &hosted::nebula::SYSTEM,
    &hosted::mirix::SYSTEM,
    &hosted::hindsight::SYSTEM,
    &hosted::leaderboard::SYSTEM,
];

pub fn find(name: &str) -> Result<&'static dyn System, BadInput> {
    input::pick("system", name, all(), |system| system.about().name).copied()
}

pub fn backend(setup: &SystemSetup) -> Result<Backend, Failure> {
    if setup.bridge.is_some() {
        return Ok(Backend::Bridged);
    }
    find(&setup.name).map_err(Failure::internal)?.backend(&setup.write_options)
}
