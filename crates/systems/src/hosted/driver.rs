//! A hosted system, as configured. `build`, `recall` and `count` add its longer operations.

use memsweep_domain::Reason;
use memsweep_domain::history::Session;
use memsweep_domain::service::Capabilities;
use serde::Serialize;
use serde_json::Value;

use super::adapter::{Adapter, Page, wrong_address};
use super::client::{Client, Link, Result};
use super::config::{Auth, Settings};
use super::steps::{self, Step};

pub struct Hosted {
    pub(super) adapter: &'static dyn Adapter,
    pub(super) settings: Settings,
}

impl Hosted {
    pub fn can(&self) -> Capabilities {
        let (can, wanted) = (self.adapter.spec().can, self.settings.max_messages.map(usize::from));
        Capabilities { max_messages: can.max_messages.into_iter().chain(wanted).min(), ..can }
    }

    /// Counts the steps of a build from these sessions: the adds, and the total.
    pub fn count_steps(&self, sessions: &[Session]) -> (usize, usize) {
        let steps = self.steps(sessions);
        (steps.iter().filter(|step| matches!(step, Step::Add(_))).count(), steps.len())
    }

    /// Deletes a namespace, by its handle if one was journaled. Says whether it held anything
    /// before, since many services accept the deletion of a namespace that they do not have.
    pub async fn delete(
        &self,
        link: Link<'_>,
        namespace: &str,
        handle: Option<&Value>,
    ) -> Result<bool> {
        // Creating is idempotent, so it gives the handle that a crash kept out of the journal.
        let creating = self.client(link, namespace, &Value::Null, ("create", 0));
        let handle = match handle {
            Some(handle) => handle,
            None => &self.adapter.create(&creating).await?,
        };
        let at = self.client(link, namespace, handle, "delete");
        let was_seen = self.holds_something(&at).await.unwrap_or(false);
        match self.adapter.delete(&at).await {
            Err(failure) if failure.reason == Reason::Vanished && !was_seen => Ok(false),
            outcome => outcome.map(|()| was_seen).map_err(wrong_address),
        }
    }

    pub(super) async fn holds_something(&self, at: &Client<'_>) -> Result<bool> {
        let first = self.adapter.list(at, &Page::first(None)).await?;
        Ok(!first.found.is_empty() || self.adapter.holds_unlisted(at).await?)
    }

    pub(super) fn steps<'a>(&self, sessions: &'a [Session]) -> Vec<Step<'a>> {
        steps::of(sessions, self.can(), self.adapter.spec().flushes)
    }

    pub(super) fn client<'a>(
        &'a self,
        link: Link<'a>,
        namespace: &'a str,
        handle: &'a Value,
        purpose: impl Serialize,
    ) -> Client<'a> {
        let mut spec = self.adapter.spec();
        spec.api.auth = self.settings.auth.map_or(spec.api.auth, Auth::header);
        Client::new(link, spec, &self.settings, namespace, handle, purpose)
    }
}
