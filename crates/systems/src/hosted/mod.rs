//! Hosted memory systems.
//!
//! An `adapter` holds one service's wire format and nothing else. The rest is written once:
//!
//! - `steps` cuts a history into writes that the service can take, and loses none of it.
//! - `build` sends them in order, waits for each, and settles a write in doubt; `progress` is its
//!   journal, read back.
//! - `recall` searches and reads back.
//! - `count` lists and counts a namespace, by which both notice a loss.
//! - `client` is what an adapter uses to call one namespace.

mod adapter;
mod build;
mod client;
mod count;
mod progress;
mod recall;
mod steps;

pub(crate) mod evermemos;
pub(crate) mod hindsight;
pub(crate) mod mem0;
pub(crate) mod memobase;
pub(crate) mod memos;
pub(crate) mod mirix;
pub(crate) mod nebula;
pub(crate) mod supermemory;
pub(crate) mod zep;

use std::num::NonZeroUsize;

use async_trait::async_trait;
use memsweep_domain::history::Session;
use memsweep_domain::model::{Model, Options};
use memsweep_domain::plan::Access;
use memsweep_domain::service::{Capabilities, Entry};
use memsweep_domain::{BadInput, Failure, Reason};
use memsweep_gateway::{Caller, Gateway};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::adapter::{Adapter, wrong_address};
pub use self::build::Finished;
use self::client::Client;
pub use self::recall::Remote;
use crate::{About, Backend, Configured, System, options};

/// Fields that say whose memory it is, what is written or asked, or when. No option may
/// replace them, at any service.
const RESERVED: &str = "user_id run_id agent_id app_id project_id session_id conversation_id id \
    document_id collection_id collection_ids writable_cube_ids readable_cube_ids meta_agent_id \
    filters filter messages content data items blob_data query chats_str top_k limit \
    memory_limit_number async async_mode operation_id name timestamp date reference_time \
    occurred_at filter_tags";

#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub gateway: &'a Gateway,
    pub caller: Caller<'a>,
    pub service: &'a Model,
}

/// Where a build's progress is made durable.
#[async_trait]
pub trait Journal: Sync {
    /// Fails once the job is no longer ours, so only one worker ever carries a build on.
    async fn append(&self, entry: Entry) -> Result<(), Failure>;
}

pub struct Hosted {
    adapter: &'static dyn Adapter,
    settings: Settings,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Names the provider, which holds the address and key.
    #[serde(skip_serializing)]
    provider: Option<String>,
    self_hosted: bool,
    on_doubt: OnDoubt,
    /// The most messages in one write, if lower than the service's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_messages: Option<NonZeroUsize>,
    /// Extra fields for each request of that kind.
    create: Options,
    add: Options,
    /// A read option.
    #[serde(skip_serializing)]
    search: Options,
}

impl Settings {
    fn reserved_field(&self) -> Option<&str> {
        let extras = [&self.create, &self.add, &self.search].into_iter().flatten();
        // A session's name is written inside `metadata`, `info` or `fields`.
        let nested = extras.clone().filter_map(|(_, inner)| inner.as_object()).flatten();
        let nested = nested.filter(|(field, _)| *field == "session_id");
        let mut fields = extras.chain(nested).map(|(field, _)| field.as_str());
        fields.find(|field| RESERVED.split(' ').any(|word| word == *field))
    }
}

#[derive(Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnDoubt {
    #[default]
    Rebuild,
    Resend,
}

impl Hosted {
    pub fn can(&self) -> Capabilities {
        let (can, wanted) = (self.adapter.can(), self.settings.max_messages.map(usize::from));
        Capabilities { max_messages: can.max_messages.into_iter().chain(wanted).min(), ..can }
    }

    /// Counts the steps of a build from these sessions: the adds, and the total.
    pub fn count_steps(&self, sessions: &[Session]) -> (usize, usize) {
        let steps = steps::of(sessions, self);
        (steps.iter().filter(|step| matches!(step, steps::Step::Add(_))).count(), steps.len())
    }

    /// Deletes a namespace, by its handle if one was journaled. Says whether it held anything
    /// before, since many services accept the deletion of a namespace that they do not have.
    pub async fn delete(
        &self,
        link: Link<'_>,
        namespace: &str,
        handle: Option<&Value>,
    ) -> Result<bool, Failure> {
        // Creating is idempotent, so it gives the handle that a crash kept out of the journal.
        let handle = match handle {
            Some(handle) => handle,
            None => {
                &self
                    .adapter
                    .create(&Client::new(link, self, namespace, &Value::Null, ("create", 0)))
                    .await?
            }
        };
        let at = Client::new(link, self, namespace, handle, "delete");
        let was_seen = self.holds_something(&at).await.unwrap_or(false);
        match self.adapter.delete(&at).await {
            Err(failure) if failure.reason == Reason::Vanished && !was_seen => Ok(false),
            outcome => outcome.map(|()| was_seen).map_err(wrong_address),
        }
    }
}

pub(crate) struct Service {
    name: &'static str,
    summary: &'static str,
    usual: &'static dyn Adapter,
    self_hosted: Option<&'static dyn Adapter>,
}

impl System for Service {
    fn about(&self) -> About {
        let Self { name, summary, usual, self_hosted } = *self;
        let (can, self_hosted) = (usual.can(), self_hosted.map(Adapter::can));
        About { hosted: true, can, self_hosted, ..About::local(name, summary, Access::Ranked) }
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        let settings: Settings = options::parse(given)?;
        if settings.self_hosted && self.self_hosted.is_none() {
            let hint = format!(
                "to reach a server of your own, give [providers.{}] its `base_url`",
                self.name
            );
            return Err(BadInput::new(format!(
                "`{}` has no other API for self-hosting",
                self.name
            ))
            .hint(hint));
        }
        if let Some(field) = settings.reserved_field() {
            return Err(BadInput::new(format!("no option can replace `{field}` in a request")));
        }
        let provider = settings.provider.as_deref().unwrap_or(self.name).to_lowercase();
        Ok(Configured {
            write_options: options::to_map(&settings),
            service: Some((provider, settings.self_hosted)),
            read_options: settings.search,
            ..Configured::default()
        })
    }

    fn backend(&'static self, write_options: &Options) -> Result<Backend, Failure> {
        let settings: Settings = options::from_map(write_options)?;
        let adapter = self.self_hosted.filter(|_| settings.self_hosted).unwrap_or(self.usual);
        Ok(Backend::Hosted(Hosted { adapter, settings }))
    }
}
