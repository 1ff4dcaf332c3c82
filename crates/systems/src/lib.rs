//! The memory systems that memsweep measures: one module each, and one line in [`all`].
//!
//! A system sees [`Session`]s, a [`Query`] and its own options. Nothing else reaches it. It is
//! [`Local`], and travels as a snapshot; [`Hosted`] at a service; or a program behind the [`bridge`].

mod bm25;
pub mod bridge;
mod hosted;
mod naive_rag;
mod no_context;
mod options;
mod passages;
mod transcript;
mod verbatim;

use std::sync::LazyLock;

use async_trait::async_trait;
use memsweep_domain::history::{Hit, Query, Session, SessionId};
use memsweep_domain::job::{Recall, SystemSetup};
use memsweep_domain::model::{Effort, ModelName, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::service::Capabilities;
use memsweep_domain::{BadInput, Failure, input};
use serde::Serialize;

pub use crate::hosted::{Finished, Hosted, Journal, Link, Remote};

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
    &no_context::NoContext,
    &hosted::mem0::SYSTEM,
    &hosted::memos::SYSTEM,
    &hosted::evermemos::SYSTEM,
    &hosted::zep::SYSTEM,
    &hosted::memobase::SYSTEM,
    &hosted::supermemory::SYSTEM,
    &hosted::nebula::SYSTEM,
    &hosted::mirix::SYSTEM,
    &hosted::hindsight::SYSTEM,
];

pub fn find(name: &str) -> Result<&'static dyn System, BadInput> {
    input::pick("system", name, all(), |system| system.about().name).copied()
}

pub trait System: Sync {
    fn about(&self) -> About;

    /// Checks a sweep's options, fills in defaults, and sorts them by what they affect.
    fn configure(&self, options: &Options) -> Result<Configured, BadInput>;

    /// What holds its memories, under the options that [`Self::configure`] gave.
    fn backend(&'static self, write_options: &Options) -> Result<Backend, Failure>;
}

/// What holds a system's memories.
pub enum Backend {
    Local(&'static dyn Local),
    Hosted(Hosted),
    Bridged,
}

pub fn backend(setup: &SystemSetup) -> Result<Backend, Failure> {
    if setup.bridge.is_some() {
        return Ok(Backend::Bridged);
    }
    find(&setup.name).map_err(Failure::internal)?.backend(&setup.write_options)
}

pub trait Local: Sync {
    fn create(&self, write_options: &Options) -> Result<Box<dyn Writer>, Failure>;

    /// Opens a finished memory. This may take a while, and the result serves many questions.
    fn open(&self, snapshot: &[u8], read_options: &Options) -> Result<Box<dyn Memory>, Failure>;
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct About {
    pub name: &'static str,
    pub summary: &'static str,
    pub access: Access,
    /// Whether it is a service, with a provider of its name.
    pub hosted: bool,
    /// Whether it runs as a child process.
    pub bridged: bool,
    pub agent: bool,
    #[serde(flatten)]
    pub can: Capabilities,
    /// What it can do with the option `self_hosted`, if it has that.
    pub self_hosted: Option<Capabilities>,
}

impl About {
    fn local(name: &'static str, summary: &'static str, access: Access) -> Self {
        Self {
            name,
            summary,
            access,
            hosted: false,
            bridged: false,
            agent: false,
            can: Capabilities::ALL,
            self_hosted: None,
        }
    }
}

/// A system's options, sorted by what has to run again when they change.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Configured {
    /// These decide what is kept: a change builds a new memory.
    pub write_options: Options,
    /// These decide what is found: a change searches the same memory again.
    pub read_options: Options,
    pub model: Option<ModelName>,
    /// The provider of a hosted system, and whether that is the user's own server.
    pub service: Option<(String, bool)>,
    pub reasoning: Option<Effort>,
}

#[async_trait]
pub trait Writer: Send {
    /// Adds the next session. Each comes once, in order.
    async fn add(&mut self, session: Session, model: &dyn Embedder) -> Result<(), Failure>;

    /// Finishes indexing, and gives the snapshot from which any worker can open the memory.
    async fn finalize(self: Box<Self>, model: &dyn Embedder) -> Result<Vec<u8>, Failure>;
}

/// A finished memory. Reading never changes it.
#[async_trait]
pub trait Memory: Send + Sync {
    /// At most `top_k` hits, best first.
    async fn search(
        &self,
        query: &Query,
        top_k: usize,
        model: &dyn Embedder,
    ) -> Result<Vec<Hit>, Failure>;

    /// All that it kept from these sessions, or from all of them, oldest first.
    async fn readback(&self, sessions: Option<&[SessionId]>) -> Result<Vec<Hit>, Failure>;
}

impl dyn Memory {
    /// Searches or reads back, as a search job's setting says.
    pub async fn recall(&self, recall: &Recall, model: &dyn Embedder) -> Result<Vec<Hit>, Failure> {
        match recall {
            Recall::Search { query, top_k } => self.search(query, *top_k, model).await,
            Recall::Readback(sessions) => self.readback(Some(sessions)).await,
            Recall::Everything => self.readback(None).await,
        }
    }
}

/// A system's own model, behind the gateway: limited, retried, booked and never paid for twice.
#[async_trait]
pub trait Embedder: Sync {
    /// One vector for each text, from one call. Await it to the end, or a paid reply is lost.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure>;
}
