//! `full-context`, `oracle` and `no-context`: all, some or none of the sessions, with no search.
//!
//! The first two keep the same thing and differ in what they are asked for. The oracle is not
//! shown the answer key: like any system in the `readback` setting, it is asked for sessions by id.

use async_trait::async_trait;
use memsweep_domain::history::Session;
use memsweep_domain::model::{Effort, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure, input};
use serde::Deserialize;
use serde_json::Value;

use crate::local::{Embedder, Local, Memory, plain_snapshot, read_passages};
use crate::options;
use crate::passages::Unit;
use crate::system::{About, Backend, Configured, System};

pub(crate) const FULL_CONTEXT: Verbatim = Verbatim {
    name: "full-context",
    summary: "the whole history, or the newest part that fits the model's window",
    access: Access::Everything,
};

pub(crate) const ORACLE: Verbatim = Verbatim {
    name: "oracle",
    summary: "the sessions that the data names as evidence",
    access: Access::Evidence,
};

pub(crate) const NO_CONTEXT: Verbatim = Verbatim {
    name: "no-context",
    summary: "no memory at all: the floor",
    access: Access::Nothing,
};

pub(crate) struct Verbatim {
    name: &'static str,
    summary: &'static str,
    access: Access,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// `true`, `false`, or an effort.
    reasoning: Option<Value>,
}

impl System for Verbatim {
    fn about(&self) -> About {
        About::local(self.name, self.summary, self.access)
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        if let (Access::Nothing, Some(key)) = (self.access, given.keys().next()) {
            return Err(input::unknown("option", key, &[]));
        }
        let reasoning = match options::parse::<Settings>(given)?.reasoning {
            None => None,
            Some(Value::Bool(on)) => Some(if on { Effort::High } else { Effort::None }),
            Some(Value::String(effort)) => Some(effort.parse()?),
            Some(_) => return Err(BadInput::new("option `reasoning` is true, false or an effort")),
        };
        Ok(Configured { reasoning, ..Configured::default() })
    }

    fn backend(&'static self, _: &Options) -> Result<Backend, Failure> {
        Ok(Backend::Local(self))
    }
}

#[async_trait]
impl Local for Verbatim {
    async fn build(
        &self,
        sessions: Vec<Session>,
        _: &Options,
        _: &dyn Embedder,
    ) -> Result<Vec<u8>, Failure> {
        if self.access == Access::Nothing { Ok(Vec::new()) } else { plain_snapshot(&sessions) }
    }

    fn open(&self, snapshot: &[u8], _: &Options, cutoff: Option<usize>) -> Result<Memory, Failure> {
        let snapshot = if self.access == Access::Nothing { b"[]" } else { snapshot };
        Ok(Memory { passages: read_passages(snapshot, Unit::Session, cutoff)?, index: None })
    }
}
