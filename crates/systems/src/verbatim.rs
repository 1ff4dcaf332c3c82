//! `full-context` and `oracle`: whole sessions, word for word, with no search.
//!
//! The two keep the same thing and differ in what they are asked for. The oracle is not shown the
//! answer key either: like any system in the `readback` setting, it is asked for sessions by id.

use async_trait::async_trait;
use memsweep_domain::history::{Hit, Query, SessionId};
use memsweep_domain::model::{Effort, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure};
use serde::Deserialize;
use serde_json::Value;

use crate::passages::{self, Unit};
use crate::transcript::{self, Transcript};
use crate::{About, Backend, Configured, Embedder, Local, Memory, System, Writer, options};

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
        let Self { name, summary, access } = *self;
        About::local(name, summary, access)
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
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

impl Local for Verbatim {
    fn create(&self, _: &Options) -> Result<Box<dyn Writer>, Failure> {
        Ok(Box::<Transcript>::default())
    }

    fn open(&self, snapshot: &[u8], _: &Options) -> Result<Box<dyn Memory>, Failure> {
        let sessions = transcript::read(snapshot)?;
        Ok(Box::new(Sessions(
            sessions.iter().flat_map(|s| passages::of(s, Unit::Session)).collect(),
        )))
    }
}

struct Sessions(Vec<Hit>);

#[async_trait]
impl Memory for Sessions {
    async fn search(&self, _: &Query, _: usize, _: &dyn Embedder) -> Result<Vec<Hit>, Failure> {
        Err(Failure::internal("this system does not rank"))
    }

    async fn readback(&self, sessions: Option<&[SessionId]>) -> Result<Vec<Hit>, Failure> {
        Ok(passages::from(&self.0, sessions))
    }
}
