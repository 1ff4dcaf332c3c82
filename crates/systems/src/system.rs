//! What every memory system has: a description, options, and something that holds its memories.

use memsweep_domain::model::{Effort, ModelName, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::service::Capabilities;
use memsweep_domain::{BadInput, Failure};
use serde::Serialize;

use crate::hosted::Hosted;
use crate::local::Local;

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
    pub(crate) fn local(name: &'static str, summary: &'static str, access: Access) -> Self {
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
