//! Searching a finished memory, and reading it back.
//!
//! The memory is counted after each search, so a search that is stored was made on a whole memory,
//! whatever becomes of that later.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use memsweep_domain::history::{Hit, Query, Session, SessionId, When};
use memsweep_domain::job::Recall;
use memsweep_domain::model::Options;
use memsweep_domain::{Failure, Reason};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::adapter::{Item, Page, Result, wrong_address};
use super::client::Client;
use super::count::{Pages, loss};
use super::steps::session_name;
use super::{Hosted, Link};

/// The shortest limit that a service puts on a query.
pub(super) const MAX_QUERY_CHARS: usize = 400;

/// All that is needed to address a finished memory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Remote {
    pub namespace: String,
    /// What the service gave to address it by.
    pub handle: Value,
    pub(super) sessions: Vec<WrittenSession>,
    /// Whether there was nothing to write to it.
    pub(super) is_empty: bool,
    /// How many items it held when it was finished, or 0 if that is not known.
    #[serde(default)]
    pub(super) items: usize,
    /// When the latest count that found it whole began.
    #[serde(skip)]
    pub(super) counted_at: Arc<Mutex<Option<Instant>>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct WrittenSession {
    pub(super) id: SessionId,
    date: Option<When>,
    /// The ids that its writes made.
    pub(super) made: Vec<String>,
}

impl WrittenSession {
    pub(super) fn new(session: &Session) -> Self {
        Self { id: session.id, date: session.date.clone(), made: Vec::new() }
    }

    pub(super) fn named(id: SessionId) -> Self {
        Self { id, date: None, made: Vec::new() }
    }

    pub(super) fn name(&self) -> String {
        session_name(self.id)
    }
}

impl Hosted {
    /// Searches or reads back. Fails with [`Reason::Vanished`] if the memory has lost items.
    pub async fn recall(
        &self,
        link: Link<'_>,
        memory: &Remote,
        recall: &Recall,
        options: &Options,
    ) -> Result<Vec<Hit>> {
        let client = |doing| Client::new(link, self, &memory.namespace, &memory.handle, doing);
        let hits = match recall {
            Recall::Search { query, top_k } => {
                let asked = self.can().max_hits.map_or(*top_k, |most| most.min(*top_k));
                let found =
                    self.adapter.search(&client("search").searching(options), query, asked).await;
                found.map(|kinds| {
                    interleave(kinds).filter_map(|found| memory.hit(found)).take(*top_k).collect()
                })
            }
            Recall::Readback(wanted) => self.read_back(&client("list"), memory, Some(wanted)).await,
            Recall::Everything => self.read_back(&client("list"), memory, None).await,
        };
        let is_search = matches!(recall, Recall::Search { .. });
        let hits: Result<Vec<Hit>> = match hits {
            Err(failure) if failure.reason != Reason::Vanished => return Err(failure),
            Err(failure) if !is_search && self.adapter.quirks().list_expires => {
                return Err(failure);
            }
            hits => hits,
        };
        if !memory.is_empty {
            self.check_whole(link, &client("check"), memory).await?;
            if is_search && hits.as_ref().is_ok_and(Vec::is_empty) {
                self.check_search(link, &client("probe")).await?;
            }
        }
        // The memory is there, so a 404 was about something else.
        hits.map_err(wrong_address)
    }

    /// A count can take many calls, so one serves every search that ended before it began.
    async fn check_whole(&self, link: Link<'_>, at: &Client<'_>, memory: &Remote) -> Result<()> {
        let searched_at = Instant::now();
        let mut counted_at = tokio::select! {
            biased;
            counted_at = memory.counted_at.lock() => counted_at,
            failure = link.caller.ledger.interrupted() => return Err(failure),
        };
        if *counted_at > Some(searched_at) {
            return Ok(());
        }
        let (began, provider) = (Instant::now(), &link.service.name.provider);
        let count =
            self.count(at, if memory.items > 0 { Pages::All } else { Pages::First }).await?;
        let has_expired = count.items == 0 && self.adapter.quirks().list_expires;
        if self.is_short(count, memory.items) && !has_expired {
            return Err(loss(provider, at.namespace, count, memory.items));
        }
        if count.items == 0 && !self.holds_something(at).await? {
            let detail = format!(
                "{provider} no longer holds anything in {}; run again to rebuild it",
                at.namespace
            );
            return Err(Failure::new(Reason::Vanished, detail));
        }
        *counted_at = Some(began);
        Ok(())
    }

    /// An empty result may be right. The index is broken only if an item's own text finds nothing.
    async fn check_search(&self, link: Link<'_>, at: &Client<'_>) -> Result<()> {
        let listed = self.adapter.list(at, None, &Page::FIRST).await?.found;
        let items = listed.iter().filter(|row| !row.text.trim().is_empty());
        let Some(item) = items.min_by_key(|row| row.text.len().abs_diff(MAX_QUERY_CHARS)) else {
            return Ok(());
        };
        let query = Query { text: item.text.chars().take(MAX_QUERY_CHARS).collect(), date: None };
        if self.adapter.search(at, &query, 1).await?.iter().all(Vec::is_empty) {
            let detail = format!(
                "{} lists items in {}, and a search for the text of one finds nothing; run again to rebuild it",
                link.service.name.provider, at.namespace
            );
            return Err(Failure::new(Reason::Vanished, detail));
        }
        Ok(())
    }

    /// Oldest session first.
    async fn read_back(
        &self,
        at: &Client<'_>,
        memory: &Remote,
        wanted: Option<&[SessionId]>,
    ) -> Result<Vec<Hit>> {
        let is_wanted = |id: &SessionId| wanted.is_none_or(|wanted| wanted.contains(id));
        let mut found = Vec::new();
        if wanted.is_none() || self.adapter.quirks().lists_only_all {
            found = self.list_all(at, None).await?;
        } else {
            for session in memory.sessions.iter().filter(|session| is_wanted(&session.id)) {
                let rows = self.list_all(at, Some(session)).await?.into_iter();
                found.extend(
                    rows.map(|row| Item { session: row.session.or(Some(session.id)), ..row }),
                );
            }
        }
        if self.adapter.quirks().list_expires {
            let listed: HashSet<_> = found.iter().flat_map(|row| &row.from).collect();
            let mut sessions = memory.sessions.iter().filter(|session| is_wanted(&session.id));
            if let Some(kept) =
                sessions.find(|kept| kept.made.iter().any(|id| !listed.contains(id)))
            {
                let detail = format!(
                    "the service no longer lists all of session {}; run again to rebuild it",
                    kept.id
                );
                return Err(Failure::new(Reason::Vanished, detail));
            }
        }
        let hits = found.into_iter().filter_map(|found| memory.hit(found));
        let hits = hits.filter(|hit| wanted.is_none() || hit.sessions.iter().any(is_wanted));
        // One fact may be listed under each of its sessions.
        let hits = hits.unique_by(|hit| (hit.text.clone(), hit.sessions.clone()));
        Ok(hits.sorted_by_key(|hit| hit.sessions.first().copied()).collect())
    }
}

/// Interleaves the lists by rank, since scores of different kinds cannot be compared.
fn interleave(kinds: Vec<Vec<Item>>) -> impl Iterator<Item = Item> {
    let ranked = kinds.into_iter().flat_map(|kind| kind.into_iter().enumerate());
    ranked.sorted_by_key(|(rank, _)| *rank).map(|(_, found)| found)
}

impl Remote {
    /// A hit has the date of its latest session, as a local system's has. `None` if it is blank.
    fn hit(&self, Item { text, session, from, date, score }: Item) -> Option<Hit> {
        let is_source = |kept: &&WrittenSession| {
            Some(kept.id) == session || from.iter().any(|id| kept.made.contains(id))
        };
        let sources = self.sessions.iter().filter(is_source).collect_vec();
        let (sessions, date) = (
            sources.iter().map(|kept| kept.id).collect(),
            sources.last().and_then(|kept| kept.date.clone()).or(date),
        );
        (!text.trim().is_empty()).then_some(Hit { text, sessions, date, score })
    }
}
