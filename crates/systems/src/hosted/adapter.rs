//! The `Adapter` trait, and helpers for reading a service's replies.

use async_trait::async_trait;
use itertools::Itertools;
use memsweep_domain::history::{Query, Session, SessionId, When};
use memsweep_domain::input::excerpt;
use memsweep_domain::service::{Changes, Written};
use memsweep_domain::{Failure, Reason};
use serde_json::Value;

use super::client::{Client, Result};
use super::config::Spec;
use super::steps::{Write, WrittenSession, session_name, session_of};

/// The shortest limit that a service puts on a query.
pub(super) const MAX_QUERY_CHARS: usize = 400;

/// One service's wire format. It never waits, retries or remembers.
#[async_trait]
pub(super) trait Adapter: Sync {
    fn spec(&self) -> Spec;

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

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing>;

    /// Whether a search could find something that [`Adapter::list`] does not give.
    async fn holds_unlisted(&self, _: &Client<'_>) -> Result<bool> {
        Ok(false)
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()>;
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
pub(super) struct Page<'a> {
    /// `None` lists the whole namespace.
    pub(super) session: Option<&'a WrittenSession>,
    /// From 1.
    pub(super) number: usize,
    /// The cursor that the previous page returned.
    pub(super) cursor: Option<String>,
    /// Whether to include the items that a service hides after merging them.
    pub(super) with_merged: bool,
}

impl<'a> Page<'a> {
    pub(super) fn first(session: Option<&'a WrittenSession>) -> Self {
        Self { session, number: 1, cursor: None, with_merged: false }
    }

    pub(super) fn session_name(&self) -> Option<String> {
        self.session.map(|session| session_name(session.id))
    }
}

#[derive(Debug, Default)]
pub(super) struct Listing {
    pub(super) found: Vec<Item>,
    pub(super) has_more: bool,
    pub(super) cursor: Option<String>,
    /// The number of items on all pages, if the service states it.
    pub(super) total: Option<usize>,
    /// The list hit the service's maximum length, and the rest cannot be requested.
    pub(super) is_truncated: bool,
}

impl Listing {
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
    /// The service's own id, where it is needed to tell whether the item is superseded.
    pub(super) id: Option<String>,
    pub(super) is_superseded: bool,
}

impl Item {
    /// Reads a row, given JSON pointers to the parts of its text, to where it may name its session,
    /// and to its score. A row with none of the text fields is a bad reply.
    #[expect(clippy::cast_possible_truncation, reason = "a score is only shown")]
    pub(super) fn parse(
        row: &Value,
        texts: &[&str],
        sessions: &[&str],
        score: &str,
    ) -> Result<Self> {
        let part = |pointer: &&str| match row.pointer(pointer)? {
            Value::Array(items) => Some(items.iter().filter_map(Value::as_str).join("; ")),
            other => other.as_str().map(str::to_owned),
        };
        let parts = texts.iter().filter_map(part).collect_vec();
        if parts.is_empty() {
            return Err(unexpected("a memory's text", row));
        }
        Ok(Self {
            text: parts.iter().filter(|part| !part.trim().is_empty()).join("\n"),
            session: sessions.iter().find_map(|at| session_of(row.pointer(at)?.as_str()?)),
            score: row.pointer(score).and_then(Value::as_f64).map(|score| score as f32),
            ..Self::default()
        })
    }

    /// Dates the item by this value, if it is a date.
    pub(super) fn dated(self, date: &Value) -> Self {
        Self { date: date.as_str().and_then(|date| date.parse().ok()), ..self }
    }
}

pub(super) fn items(rows: &Value, parse: impl Fn(&Value) -> Result<Item>) -> Result<Vec<Item>> {
    list(rows, "memories")?.iter().map(parse).collect()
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
    Ok(value.as_array().ok_or_else(|| unexpected(&format!("a list of {what}"), value))?)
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

/// For requests where a 404 means a wrong address, not a lost memory, such as the first write.
pub(super) fn wrong_address(failure: Failure) -> Failure {
    match failure.reason {
        Reason::Vanished => Failure::new(Reason::Rejected, failure.detail),
        _ => failure,
    }
}
