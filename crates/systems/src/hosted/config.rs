//! What an adapter declares about its service, and what the user sets.

use std::num::NonZeroUsize;
use std::time::Duration;

use memsweep_domain::model::Options;
use memsweep_domain::service::Capabilities;
use memsweep_gateway::Api;
use serde::{Deserialize, Serialize};

/// Request fields that carry the namespace, the content, the query or a date. No option may
/// override them.
const RESERVED: &str = "user_id run_id agent_id app_id project_id session_id conversation_id id \
    document_id collection_id collection_ids writable_cube_ids readable_cube_ids meta_agent_id \
    filters filter messages content data items blob_data query chats_str top_k limit \
    memory_limit_number async async_mode operation_id name timestamp date reference_time \
    occurred_at filter_tags";

#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(super) struct Spec {
    pub(super) api: Api,
    pub(super) can: Capabilities,
    /// It needs a flush after each session.
    pub(super) flushes: bool,
    /// It cannot list one session, only all.
    pub(super) lists_only_all: bool,
    /// It stops listing items once they are old, though a search still draws on them.
    pub(super) list_expires: bool,
    /// It merges or drops items by design and does not report it, so its count may fall.
    pub(super) merges_silently: bool,
    /// Its items that name no session are summaries. It rewrites those, so they are not counted.
    pub(super) lists_summaries: bool,
    /// `Adapter::find` can succeed, so it is worth waiting for.
    pub(super) finds: bool,
    /// It takes the option `session_in`.
    pub(super) has_runs: bool,
    /// It takes the options `add_path`, `search_path` and `auth`.
    pub(super) has_own_routes: bool,
    /// Its list says which items are superseded, and its search does not.
    pub(super) lists_superseded: bool,
    /// For a service that can seem done too soon: how long its count must stay unchanged.
    pub(super) quiet: Duration,
}

/// Most services: a bearer token, errors by HTTP status, no stated limit and no idempotency key.
pub(super) const DEFAULT: Spec = Spec {
    api: Api { root: "", auth: ("authorization", "Bearer "), status: |status, _| status },
    can: Capabilities { idempotent: false, ..Capabilities::ALL },
    flushes: false,
    lists_only_all: false,
    list_expires: false,
    merges_silently: false,
    lists_summaries: false,
    finds: false,
    has_runs: false,
    has_own_routes: false,
    lists_superseded: false,
    quiet: Duration::ZERO,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// Names the provider, which holds the address and key.
    #[serde(skip_serializing)]
    pub(super) provider: Option<String>,
    pub(super) self_hosted: bool,
    pub(super) on_doubt: OnDoubt,
    /// The most messages in one write, if lower than the service's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_messages: Option<NonZeroUsize>,
    /// Among write options, `run_id` is left out, as it was when there was no other way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) session_in: Option<SessionIn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) add_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) search_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) auth: Option<Auth>,
    /// Extra fields for each request of that kind.
    pub(super) create: Options,
    pub(super) add: Options,
    /// A read option.
    #[serde(skip_serializing)]
    pub(super) search: Options,
}

impl Settings {
    pub(super) fn sends_run_id(&self) -> bool {
        self.session_in != Some(SessionIn::Metadata)
    }

    pub(super) fn reserved_field(&self) -> Option<&str> {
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
pub(super) enum OnDoubt {
    #[default]
    Rebuild,
    Resend,
}

/// Where a write names its session.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SessionIn {
    Metadata,
    /// This hides earlier sessions from Mem0's extractor, and from its check for duplicates.
    RunId,
}

/// How the key is sent.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Auth {
    Bearer,
    Token,
    XApiKey,
}

impl Auth {
    /// The header, and what comes before the key in it.
    pub(super) fn header(self) -> (&'static str, &'static str) {
        match self {
            Self::Bearer => ("authorization", "Bearer "),
            Self::Token => ("authorization", "Token "),
            Self::XApiKey => ("x-api-key", ""),
        }
    }
}
