//! What an adapter is, and the small words that adapters are written in.

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::history::{Query, Session, SessionId, When};
use memsweep_domain::input::excerpt;
use memsweep_domain::service::{Capabilities, Changes, Written};
use memsweep_domain::{Failure, Reason};
use memsweep_gateway::Api;
use serde_json::Value;

use super::recall::Kept;
use super::site::Site;
use super::steps::{Write, session_of};

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// Most services: no limit that anyone has stated, and no idempotency key.
pub(super) const USUAL: Capabilities = Capabilities { idempotent: false, ..Capabilities::ALL };

/// A service that says what went wrong by its HTTP status.
pub(super) const BEARER: Api =
    Api { root: "", auth: ("authorization", "Bearer "), status: |status, _| status };

/// One service's wire format. It never waits, retries or remembers.
#[async_trait]
pub(super) trait Adapter: Sync {
    fn api(&self) -> Api;

    fn can(&self) -> Capabilities;

    fn habits(&self) -> Habits {
        Habits::default()
    }

    /// Makes the namespace, and gives what is needed to address it. It must be safe to repeat.
    async fn create(&self, _: &Site<'_>) -> Result<Value> {
        Ok(Value::Null)
    }

    async fn add(&self, at: &Site<'_>, write: &Write<'_>) -> Result<Written>;

    /// Ends a session, at a service whose habits say so.
    async fn flush(&self, _: &Site<'_>, _: &Session) -> Result<Written> {
        Ok(Written::default())
    }

    /// How the task of a [`Written`] stands.
    async fn status(&self, _: &Site<'_>, _task: &str) -> Result<Indexing> {
        Ok(Indexing::Done)
    }

    /// Looks for a write whose reply was lost. `None` proves nothing.
    async fn find(&self, _: &Site<'_>, _: &Write<'_>) -> Result<Option<Written>> {
        Ok(None)
    }

    /// Whether work that goes on after the last write has ended too. `last` is the last session.
    async fn is_settled(&self, _: &Site<'_>, _last: &Kept) -> Result<bool> {
        Ok(true)
    }

    /// A ranked list for each kind of memory that it has.
    async fn search(&self, at: &Site<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Found>>>;

    /// A page of what it kept: from one session, or from all.
    async fn list(&self, at: &Site<'_>, session: Option<&Kept>, page: &Page) -> Result<Listed>;

    /// Whether a search could find something that [`Adapter::list`] does not give.
    async fn holds_unlisted(&self, _: &Site<'_>) -> Result<bool> {
        Ok(false)
    }

    async fn delete(&self, at: &Site<'_>) -> Result<()>;
}

#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a habit of its own")]
pub(super) struct Habits {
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
    /// How long it must stay settled with an unchanged count, where it can seem done too soon.
    pub(super) quiet: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Indexing {
    Pending,
    Done,
    /// Done, with a receipt.
    Changed(Changes),
    /// And nothing of it was kept.
    Failed(String),
    /// And some of it may have been.
    Spoilt(String),
}

impl Indexing {
    /// By a service's own words for done and for failed. Any other is pending.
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
    /// What the page before gave.
    pub(super) cursor: Option<String>,
    /// Whether to list, too, the items that a service hides once it has merged them.
    pub(super) with_merged: bool,
}

impl Page {
    pub(super) const FIRST: Self = Self { number: 1, cursor: None, with_merged: false };
}

#[derive(Debug, Default)]
pub(super) struct Listed {
    pub(super) found: Vec<Found>,
    pub(super) has_more: bool,
    pub(super) cursor: Option<String>,
    /// The number of items on all pages, if the service states it.
    pub(super) total: Option<usize>,
    /// It is as long as the service's lists get, and there is no way to ask for the rest.
    pub(super) is_truncated: bool,
}

impl Listed {
    pub(super) fn new(found: Vec<Found>, has_more: bool) -> Self {
        Self { found, has_more, ..Self::default() }
    }

    pub(super) fn with_total(self, total: &Value) -> Self {
        Self { total: total.as_u64().and_then(|total| total.try_into().ok()), ..self }
    }

    pub(super) fn by_cursor(found: Vec<Found>, cursor: &Value) -> Self {
        let cursor = cursor.as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned);
        Self { found, has_more: cursor.is_some(), cursor, ..Self::default() }
    }
}

/// One thing that a service kept.
#[derive(Debug, Clone, Default)]
pub(super) struct Found {
    pub(super) text: String,
    pub(super) session: Option<SessionId>,
    /// Ids that a write made, where those are what ties it to sessions.
    pub(super) from: Vec<String>,
    /// The service's own, which is shown if no session has one.
    pub(super) date: Option<When>,
    pub(super) score: Option<f32>,
}

impl Found {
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

    /// Goes over rows that were read, each beside what it was read from.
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

/// A write that is still being worked on.
pub(super) fn task(id: &Value) -> Result<Written> {
    Ok(Written { task: Some(text(id, "the id of a task")?.to_owned()), ..Written::default() })
}

pub(super) fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| unexpected(what, value))
}

/// A list that is missing is never taken for an empty one, which would be scored.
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
