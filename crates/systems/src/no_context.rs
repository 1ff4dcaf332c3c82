//! `no-context`: keeps nothing. Its score is the floor that a benchmark gives away.

use async_trait::async_trait;
use memsweep_domain::history::{Hit, Query, Session, SessionId};
use memsweep_domain::model::Options;
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure};

use crate::{About, Backend, Configured, Embedder, Local, Memory, System, Writer, options};

pub(crate) struct NoContext;

impl System for NoContext {
    fn about(&self) -> About {
        let summary = "no memory at all: the floor";
        About::local("no-context", summary, Access::Nothing)
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        options::none(given).map(|()| Configured::default())
    }

    fn backend(&'static self, _: &Options) -> Result<Backend, Failure> {
        Ok(Backend::Local(self))
    }
}

impl Local for NoContext {
    fn create(&self, _: &Options) -> Result<Box<dyn Writer>, Failure> {
        Ok(Box::new(Self))
    }

    fn open(&self, _: &[u8], _: &Options) -> Result<Box<dyn Memory>, Failure> {
        Ok(Box::new(Self))
    }
}

#[async_trait]
impl Writer for NoContext {
    async fn add(&mut self, _: Session, _: &dyn Embedder) -> Result<(), Failure> {
        Ok(())
    }

    async fn finalize(self: Box<Self>, _: &dyn Embedder) -> Result<Vec<u8>, Failure> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl Memory for NoContext {
    async fn search(&self, _: &Query, _: usize, _: &dyn Embedder) -> Result<Vec<Hit>, Failure> {
        Ok(Vec::new())
    }

    async fn readback(&self, _: Option<&[SessionId]>) -> Result<Vec<Hit>, Failure> {
        Ok(Vec::new())
    }
}
