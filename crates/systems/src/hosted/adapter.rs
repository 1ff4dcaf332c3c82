//! The `Adapter` trait, and helpers for reading a service's replies.

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::history::{Query, Session, SessionId, When};
use memsweep_domain::input::excerpt;
use memsweep_domain::service::{Capabilities, Changes, Written};
use memsweep_domain::{Failure, Reason};
use memsweep_gateway::Api;
use serde_json::Value;

use super::client::Client;
use super::recall::WrittenSession;
use super::steps::{Write, session_of};

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// Most services: no limit that anyone has stated, and no idempotency key.
pub(super) const DEFAULT_CAPABILITIES: Capabilities =
    Capabilities { idempotent: false, ..Capabilities::ALL };

/// A service that says what went wrong by its HTTP status.
pub(super) const BEARER: Api =
    Api { root: "", auth: ("authorization", "Bearer "), status: |status, _| status };

/// One service's wire format. It never waits, retries or remembers.
#[async_trait]
pub(super) trait Adapter: Sync {
    fn api(&self) -> Api;

    fn can(&self) -> Capabilities;

    fn quirks(&self) -> Quirks {
        Quirks::default()
    }

    /// Makes the namespace, and gives what is needed to address it. It must be safe to repeat.
    async fn create(&self, _: &Client<'_>) -> Result<Value> {
        Ok(Value::Null)
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written>;

    /// Ends a session, if the service needs a flush.
    async fn flush(&self, _: &Client<'_>, _: &Session) -> Result<Written> {
        Ok(Written::default())
    }

    /// The status of the indexing task that a write started.
    async fn status(&self, _: &Client<'_>, _task: &str) -> Result<Indexing> {
        Ok(Indexing::Done)
    }

    /// Looks for a write whose reply was lost. `None` proves nothing.
    async fn find(&self, _: &Client<'_>, _: &Write<'_>) -> Result<Option<Written>> {
        Ok(None)
    }

    /// Whether background work after the last write has ended too. `last` is the last session.
    async fn is_settled(&self, _: &Client<'_>, _last: &WrittenSession) -> Result<bool> {
        Ok(true)
    }

    /// One ranked list for each kind of memory that the service has.
    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>>;

    /// A page of what it kept: from one session, or from all.
    async fn list(
        &self,
        at: &Client<'_>,
        session: Option<&WrittenSession>,
        page: &Page,
    ) -> Result<Listed>;

    /// Whether a search could find something that [`Adapter::list`] does not give.
    async fn holds_unlisted(&self, _: &Client<'_>) -> Result<bool> {
        Ok(false)
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()>;
}

#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a habit of its own")]
pub(super) struct Quirks {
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
    /// [`Adapter::find`] can succeed, so it is worth waiting for.
    pub(super) finds: bool,
    /// For a service that can seem done too soon: how long its count must stay unchanged.
    pub(super) quiet: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Indexing {
    Pending,
    Done,
    /// Done, with a receipt.
    Changed(Changes),
    /// It failed, and nothing of it was kept.
    Failed(String),
    /// It failed, and part of it may have been kept.
    PartlyFailed(String),
}

impl Indexing {
    /// Maps a service's own words for done and for failed. Any other word means pending.
    pub(super) fn of(status: &Value, done: &[&str], failed: &[&str], why: &Value) -> Result<Self> {
        let status = text(status, "a status")?.to_lowercase();
        Ok(if done.contains(&status.as_str()) {
            Self::Done
        } else if failed.contains(&status.as_str()) {
            Self::Failed(why.as_str().map_or(status, |why| excerpt(why, 300)))
        } else {
            Self::Pending
        })
    }
}

/// Which page to list.
#[derive(Debug)]
pub(super) struct Page {
    /// From 1.
    pub(super) number: usize,
    /// The cursor that the previous page returned.
    pub(super) cursor: Option<String>,
    /// Whether to list, too, the items that a service hides once it has merged them.
    pub(super) with_merged: bool,
}

impl Page {
    pub(super) const FIRST: Self = Self { number: 1, cursor: None, with_merged: false };
}

#[derive(Debug, Default)]
pub(super) struct Listed {
    pub(super) found: Vec<Item>,
    pub(super) has_more: bool,
    pub(super) cursor: Option<String>,
    /// The number of items on all pages, if the service states it.
    pub(super) total: Option<usize>,
    /// The list hit the service's maximum length, and the rest cannot be requested.
    pub(super) is_truncated: bool,
}

impl Listed {
    pub(super) fn new(found: Vec<Item>, has_more: bool) -> Self {
        Self { found, has_more, ..Self::default() }
    }

    pub(super) fn with_total(self, total: &Value) -> Self {
        Self { total: total.as_u64().and_then(|total| total.try_into().ok()), ..self }
    }

    pub(super) fn by_cursor(found: Vec<Item>, cursor: &Value) -> Self {
        let cursor = cursor.as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned);
        Self { found, has_more: cursor.is_some(), cursor, ..Self::default() }
    }
}

/// One item that a service stores.
#[derive(Debug, Clone, Default)]
pub(super) struct Item {
    pub(super) text: String,
    pub(super) session: Option<SessionId>,
    /// The write ids that link it to its sessions, for services that name no session.
    pub(super) from: Vec<String>,
    /// The service's own date, shown if no session has one.
    pub(super) date: Option<When>,
    pub(super) score: Option<f32>,
}

impl Item {
    /// Reads rows, given JSON pointers: to the parts of a row's text, to where it may name its
    /// session, and to its score. A row with no text at all is a reply that we do not understand.
    #[expect(clippy::cast_possible_truncation, reason = "a score is only shown")]
    pub(super) fn rows(
        rows: &Value,
        texts: &[&str],
        sessions: &[&str],
        score: &str,
    ) -> Result<Vec<Self>> {
        let read = |row: &Value| {
            let words = |pointer: &&str| match row.pointer(pointer)? {
                Value::Array(items) => {
                    Some(items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("; "))
                }
                other => other.as_str().map(str::to_owned),
            };
            let parts: Vec<_> = texts.iter().filter_map(words).collect();
            if parts.is_empty() {
                return Err(unexpected("a memory's text", row));
            }
            Ok(Self {
                text: parts
                    .into_iter()
                    .filter(|part| !part.trim().is_empty())
                    .collect::<Vec<_>>()
                    .join("\n"),
                session: sessions.iter().find_map(|at| session_of(row.pointer(at)?.as_str()?)),
                from: Vec::new(),
                date: None,
                score: row.pointer(score).and_then(Value::as_f64).map(|score| score as f32),
            })
        };
        list(rows, "memories")?.iter().map(read).collect()
    }

    pub(super) fn amend(
        mut found: Vec<Self>,
        rows: &Value,
        amend: impl Fn(&mut Self, &Value),
    ) -> Vec<Self> {
        let rows = rows.as_array().into_iter().flatten();
        found.iter_mut().zip(rows).for_each(|(found, row)| amend(found, row));
        found
    }
}

pub(super) fn date(value: &Value) -> Option<When> {
    value.as_str()?.parse().ok()
}

/// The result of a write that the service is still indexing, given the id of its task.
pub(super) fn task(id: &Value) -> Result<Written> {
    Ok(Written { task: Some(text(id, "the id of a task")?.to_owned()), ..Written::default() })
}

pub(super) fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| unexpected(what, value))
}

/// A missing list is an error. Read as an empty one, it would be scored.
pub(super) fn list<'a>(value: &'a Value, what: &str) -> Result<&'a [Value]> {
    value
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| unexpected(&format!("a list of {what}"), value))
}

/// For a list that a service leaves out when it is empty.
pub(super) fn or_empty(value: &Value) -> &Value {
    static EMPTY: Value = Value::Array(Vec::new());
    if value.is_null() { &EMPTY } else { value }
}

pub(super) fn number(value: &Value, what: &str) -> Result<usize> {
    value.as_u64().and_then(|number| number.try_into().ok()).ok_or_else(|| unexpected(what, value))
}

pub(super) fn unexpected(what: &str, found: &Value) -> Failure {
    let found = excerpt(&found.to_string(), 200);
    Failure::new(Reason::BadReply, format!("the service gave {found} where {what} should be"))
}

/// For a request where a 404 is no lost memory, as before anything has been written.
pub(super) fn wrong_address(failure: Failure) -> Failure {
    match failure.reason {
        Reason::Vanished => Failure::new(Reason::Rejected, failure.detail),
        _ => failure,
    }
}
