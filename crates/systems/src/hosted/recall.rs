//! Searching a finished memory, and reading it back.
//!
//! The memory's items are counted after each search. A stored search was therefore made on an
//! intact memory, even if the service loses items later.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use memsweep_domain::Reason;
use memsweep_domain::history::{Hit, Query, SessionId};
use memsweep_domain::job::Recall;
use memsweep_domain::model::Options;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::adapter::{Item, MAX_QUERY_CHARS, Page, wrong_address};
use super::client::{Client, Link, Result};
use super::count::{Pages, loss, vanished};
use super::driver::Hosted;
use super::steps::WrittenSession;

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
    /// The ids of the items that its list gave as superseded when it was finished.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) superseded: BTreeSet<String>,
    /// The start of the latest count that found nothing missing.
    #[serde(skip)]
    pub(super) counted_at: Arc<Mutex<Option<Instant>>>,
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
        let client = |doing| self.client(link, &memory.namespace, &memory.handle, doing);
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
            Err(failure) if !is_search && self.adapter.spec().list_expires => {
                return Err(failure);
            }
            hits => hits,
        };
        if !memory.is_empty {
            self.check_intact(link, &client("check"), memory).await?;
            if is_search && hits.as_ref().is_ok_and(Vec::is_empty) {
                self.check_search(link, &client("probe")).await?;
            }
        }
        // The memory is there, so a 404 was about something else.
        hits.map_err(wrong_address)
    }

    /// Counting can take many calls, so searches that ended before a count began all share it.
    async fn check_intact(&self, link: Link<'_>, at: &Client<'_>, memory: &Remote) -> Result<()> {
        let searched_at = Instant::now();
        let mut counted_at = tokio::select! {
            biased;
            counted_at = memory.counted_at.lock() => counted_at,
            failure = link.caller.ledger.interrupted() => return Err(failure),
        };
        if *counted_at > Some(searched_at) {
            return Ok(());
        }
        let (began, provider, namespace) =
            (Instant::now(), &link.service.name.provider, at.namespace);
        let count =
            self.count(at, if memory.items > 0 { Pages::All } else { Pages::First }).await?;
        let has_expired = count.items == 0 && self.adapter.spec().list_expires;
        if self.is_short(count, memory.items) && !has_expired {
            return Err(loss(provider, namespace, count, memory.items));
        }
        if count.items == 0 && !self.holds_something(at).await? {
            return Err(vanished(&format!("{provider} no longer holds anything in {namespace}")));
        }
        *counted_at = Some(began);
        Ok(())
    }

    /// An empty result may be right. The index is broken only if an item's own text finds nothing.
    async fn check_search(&self, link: Link<'_>, at: &Client<'_>) -> Result<()> {
        let listed = self.adapter.list(at, &Page::first(None)).await?.found;
        let items = listed.iter().filter(|row| !row.text.trim().is_empty());
        let Some(item) = items.min_by_key(|row| row.text.len().abs_diff(MAX_QUERY_CHARS)) else {
            return Ok(());
        };
        let query = Query { text: item.text.chars().take(MAX_QUERY_CHARS).collect(), date: None };
        if self.adapter.search(at, &query, 1).await?.iter().all(Vec::is_empty) {
            let (provider, namespace) = (&link.service.name.provider, at.namespace);
            return Err(vanished(&format!(
                "{provider} lists items in {namespace}, and a search for the text of one finds nothing"
            )));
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
        let sessions = || memory.sessions.iter().filter(|session| is_wanted(&session.id));
        let mut found = Vec::new();
        if wanted.is_none() || self.adapter.spec().lists_only_all {
            found = self.list_all(at, None).await?;
        } else {
            for session in sessions() {
                let rows = self.list_all(at, Some(session)).await?.into_iter();
                found.extend(
                    rows.map(|row| Item { session: row.session.or(Some(session.id)), ..row }),
                );
            }
        }
        if self.adapter.spec().list_expires {
            let listed: HashSet<_> = found.iter().flat_map(|row| &row.from).collect();
            let lacks_items = |it: &&WrittenSession| it.made.iter().any(|id| !listed.contains(id));
            if let Some(WrittenSession { id, .. }) = sessions().find(lacks_items) {
                return Err(vanished(&format!("the service no longer lists all of session {id}")));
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
    fn hit(&self, item: Item) -> Option<Hit> {
        let Item { mut text, session, from, date, score, id, is_superseded } = item;
        if text.trim().is_empty() {
            return None;
        }
        if is_superseded || id.is_some_and(|id| self.superseded.contains(&id)) {
            text += " (no longer current)";
        }
        let is_source = |kept: &&WrittenSession| {
            Some(kept.id) == session || from.iter().any(|id| kept.made.contains(id))
        };
        let sources = self.sessions.iter().filter(is_source).collect_vec();
        let sessions = sources.iter().map(|kept| kept.id).collect();
        let date = sources.last().and_then(|kept| kept.date.clone()).or(date);
        Some(Hit { text, sessions, date, score })
    }
}
