//! Listing and counting what a namespace holds, which is how a loss is noticed.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use memsweep_domain::{Failure, Key, Reason};

use super::adapter::{Item, Listing, Page};
use super::client::{Client, Result};
use super::driver::Hosted;
use super::steps::WrittenSession;

/// A guard against endless paging, far above what any history fills.
const MAX_PAGES: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Count {
    pub(super) items: usize,
    is_exact: bool,
}

/// How far to read a list that states no total.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pages {
    First,
    All,
}

impl Hosted {
    pub(super) async fn count(&self, at: &Client<'_>, pages: Pages) -> Result<Count> {
        let first = Page { with_merged: true, ..Page::first(None) };
        let is_enough = |listed: &Listing| pages == Pages::First || listed.total.is_some();
        let listed = self.list_until(at, first, is_enough).await?;
        let has_summaries = self.adapter.spec().lists_summaries;
        let items = listed.found.iter().filter(|row| !has_summaries || row.session.is_some());
        let is_whole = !listed.has_more && !listed.is_truncated;
        // A stated total may leave out a kind of item, so rows are preferred where all are at hand.
        Ok(match listed.total.filter(|_| !is_whole) {
            Some(total) => Count { items: total.max(items.count()), is_exact: true },
            None => Count { items: items.count(), is_exact: is_whole },
        })
    }

    /// The items that came from this session alone, or 0 if the service cannot tell.
    pub(super) async fn count_session(
        &self,
        at: &Client<'_>,
        session: &WrittenSession,
    ) -> Result<usize> {
        if self.adapter.spec().lists_only_all || !self.can().provenance {
            return Ok(0);
        }
        let is_its_own = |row: &&Item| match row.session {
            Some(id) => id == session.id,
            None => !row.from.is_empty() && row.from.iter().all(|id| session.made.contains(id)),
        };
        let listed = self.list_until(at, Page::first(Some(session)), |_| false).await?;
        Ok(listed.found.iter().filter(is_its_own).count())
    }

    /// The ids of the superseded items, for a service whose searches do not say.
    pub(super) async fn superseded(&self, at: &Client<'_>) -> Result<BTreeSet<String>> {
        if !self.adapter.spec().lists_superseded || self.settings.sends_run_id() {
            return Ok(BTreeSet::new());
        }
        let items = self.list_all(at, None).await?.into_iter();
        Ok(items.filter(|item| item.is_superseded).filter_map(|item| item.id).collect())
    }

    /// Whether a count shows a loss. A service that merges silently may be short by up to half.
    pub(super) fn is_short(&self, count: Count, expected: usize) -> bool {
        let merges = self.adapter.spec().merges_silently;
        count.is_exact && count.items < if merges { expected.div_ceil(2) } else { expected }
    }

    /// Lists every item, or fails. It never returns a partial list.
    pub(super) async fn list_all(
        &self,
        at: &Client<'_>,
        session: Option<&WrittenSession>,
    ) -> Result<Vec<Item>> {
        let listed = self.list_until(at, Page::first(session), |_| false).await?;
        if listed.is_truncated {
            let detail = "the service holds more than it can list, so only `search` can be scored";
            return Err(Failure::new(Reason::Rejected, detail));
        }
        Ok(listed.found)
    }

    /// Reads the pages, and returns the last one with the rows of all of them.
    async fn list_until(
        &self,
        at: &Client<'_>,
        mut page: Page<'_>,
        is_enough: impl Fn(&Listing) -> bool,
    ) -> Result<Listing> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let mut listed = self.adapter.list(at, &page).await?;
            let content = listed.found.iter().map(|row| (&row.text, row.session, &row.from));
            let is_new = seen.insert(Key::of("page", &content.collect_vec()));
            if listed.has_more && (!is_new || page.number == MAX_PAGES) {
                return Err(Failure::new(Reason::BadReply, "the service's pages have no end"));
            }
            found.append(&mut listed.found);
            if !listed.has_more || is_enough(&listed) {
                return Ok(Listing { found, ..listed });
            }
            page = Page { number: page.number + 1, cursor: listed.cursor, ..page };
        }
    }
}

pub(super) fn loss(provider: &str, namespace: &str, count: Count, expected: usize) -> Failure {
    let held = count.items;
    vanished(&format!(
        "{provider} holds {held} of the {expected} items that it had kept in {namespace}"
    ))
}

pub(super) fn vanished(cause: &str) -> Failure {
    Failure::new(Reason::Vanished, format!("{cause}; run again to rebuild it"))
}
