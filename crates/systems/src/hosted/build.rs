//! Building a memory: each step is sent, and waited for, before the next.
//!
//! A write that certainly failed is sent again. One in doubt is looked for; if it is not found, the
//! memory is begun again in a new namespace, since it might otherwise hold the write twice or never.
//!
//! After each session and at the end, the namespace must hold as many items as the service said that
//! it kept: in its receipts, or else in its list of each session when that was new.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use memsweep_domain::history::Session;
use memsweep_domain::service::{BuildStats, Entry, Written};
use memsweep_domain::{Failure, Key, Reason};
use serde_json::Value;
use tokio::time::sleep;
use tracing::{Instrument, Span};

use super::adapter::{Indexing, wrong_address};
use super::client::{Client, Journal, Link, Result};
use super::config::OnDoubt;
use super::count::{Count, Pages, loss};
use super::driver::Hosted;
use super::progress::{Phase, Progress};
use super::recall::Remote;
use super::steps::{Step, WrittenSession};

/// The limit for one run of the job. Each rebuild pays for the history again.
const MAX_REBUILDS: u32 = 2;
/// The limit for one step, in one run of the job.
const MAX_RETRIES: u32 = 3;
const MIN_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// The share of `index_timeout` spent looking for a lost write, or waiting for a count to settle.
const SEARCH_SHARE: u32 = 10;
/// How long a count that is too low must stay so, since a list may lag behind its writes.
const MAX_LIST_LAG: Duration = Duration::from_secs(10);
/// A long history's calls would make one trace too large to open.
const STEPS_PER_TRACE: usize = 50;

pub struct Finished {
    pub memory: Remote,
    pub stats: BuildStats,
    /// How long its indexing was waited for, apart from calls.
    pub waited: Duration,
}

impl Hosted {
    /// Builds a memory of these sessions, carrying on from `past`, the journal so far. `earlier` is a
    /// memory of the first of them, to which the rest are added. The caller's `variation` must be
    /// unique to this build, and the same each time that it is carried on.
    pub async fn build(
        &self,
        link: Link<'_>,
        sessions: &[Session],
        earlier: Option<Remote>,
        journal: &dyn Journal,
        past: Vec<Entry>,
    ) -> Result<Finished> {
        if earlier.is_some() && past.is_empty() {
            journal.append(Entry::Started).await?;
        }
        let steps = self.steps(sessions);
        let mut progress = earlier.map(|it| Progress::after(it, &steps)).unwrap_or_default();
        for entry in past {
            progress.apply(entry);
        }
        let mut build = Build {
            system: self,
            link,
            journal,
            sessions,
            steps: &steps,
            progress,
            usual_wait: Duration::ZERO,
        };
        let last_try = build.progress.rebuilds + MAX_REBUILDS;
        if build.progress.namespace.is_none() || build.progress.is_broken {
            build.begin().await?;
        }
        loop {
            match build.carry_on().await {
                Err(failure) if matches!(failure.reason, Reason::InDoubt | Reason::Vanished) => {
                    if build.progress.rebuilds == last_try || build.progress.is_broken {
                        return Err(failure);
                    }
                    tracing::warn!("rebuilding a memory: {failure}");
                    build.begin().await?;
                }
                outcome => return outcome,
            }
        }
    }
}

struct Build<'a> {
    system: &'a Hosted,
    link: Link<'a>,
    journal: &'a dyn Journal,
    sessions: &'a [Session],
    steps: &'a [Step<'a>],
    progress: Progress,
    /// How long the last step took to index. Polling for the next starts at about that time.
    usual_wait: Duration,
}

impl Build<'_> {
    async fn begin(&mut self) -> Result<()> {
        // Random, since a copy of the store may begin the same build.
        let mut name = Key([0; 32]);
        getrandom::fill(&mut name.0).map_err(Failure::internal)?;
        self.note(Entry::Began(format!("memsweep-{name:.24}"))).await
    }

    async fn carry_on(&mut self) -> Result<Finished> {
        if self.progress.handle.is_none() {
            let handle = self.system.adapter.create(&self.client("create")).await;
            self.note(Entry::Created(handle.map_err(wrong_address)?)).await?;
        }
        if self.progress.holds_something || self.progress.expected > 0 {
            self.check_on_resuming().await?;
        }
        let (first, mut trace) = (self.progress.step, Span::current());
        for index in first..self.steps.len() {
            if index > first && (index - first).is_multiple_of(STEPS_PER_TRACE) {
                trace =
                    tracing::info_span!(parent: None, "writes", openinference.span.kind = "CHAIN");
                trace.follows_from(Span::current());
            }
            self.take_step().instrument(trace.clone()).await?;
        }
        self.finish().await
    }

    async fn take_step(&mut self) -> Result<()> {
        let (index, last_try) = (self.progress.step, self.progress.retries + MAX_RETRIES);
        let mut doubt = Failure::new(Reason::InDoubt, "a worker ended while a write was in flight");
        let namespace = self.progress.namespace.as_deref().unwrap_or_default();
        let key = self.link.caller.key.map(|key| key.fingerprint(namespace));
        while self.progress.step == index {
            if let Some(key) =
                key.filter(|_| self.progress.phase == Phase::Unsent && key != self.progress.key)
            {
                self.note(Entry::KeyUsed(key)).await?;
            }
            let entry = match self.progress.phase.clone() {
                Phase::Unsent => match self.send(&self.steps[index]).await {
                    Ok(written) => Entry::Sent(written),
                    // The journal has this already. An unreadable reply leaves as much doubt as none.
                    Err(failure)
                        if matches!(failure.reason, Reason::InDoubt | Reason::BadReply) =>
                    {
                        (self.progress.phase, doubt.detail) = (Phase::InDoubt, failure.detail);
                        continue;
                    }
                    Err(failure) if index == 0 => return Err(wrong_address(failure)),
                    Err(failure) => return Err(failure),
                },
                Phase::InDoubt => match self.look_for(&self.steps[index]).await? {
                    Some(written) => Entry::Sent(written),
                    None => self.resend(doubt.clone(), last_try)?,
                },
                Phase::Sent(written) => self.wait_for(&written, last_try).await?,
            };
            self.note(entry).await?;
        }
        let session = self.steps[index].session();
        if self.steps.get(index + 1).is_none_or(|next| next.session() != session) {
            self.end_session().await?;
        }
        Ok(())
    }

    async fn send(&self, step: &Step<'_>) -> Result<Written> {
        let (adapter, at) = (self.system.adapter, self.client("send"));
        match step {
            Step::Add(write) => adapter.add(&at, write).await,
            Step::Flush(session) => adapter.flush(&at, session).await,
        }
    }

    async fn look_for(&self, step: &Step<'_>) -> Result<Option<Written>> {
        let (adapter, at) = (self.system.adapter, self.client("find"));
        let (Step::Add(write), true) = (step, adapter.spec().finds) else { return Ok(None) };
        let mut polls = self.polls(self.link.caller.provider.index_timeout / SEARCH_SHARE);
        while polls.next().await? {
            match adapter.find(&at, write).await {
                Ok(None) | Err(Failure { reason: Reason::Vanished, .. }) => {}
                found => return found,
            }
        }
        Ok(None)
    }

    fn resend(&self, doubt: Failure, last_try: u32) -> Result<Entry> {
        match self.system.settings.on_doubt {
            OnDoubt::Rebuild => Err(doubt),
            OnDoubt::Resend if self.progress.retries < last_try => Ok(Entry::Resent),
            OnDoubt::Resend => Err(Failure::new(Reason::Unavailable, doubt.detail)),
        }
    }

    async fn wait_for(&mut self, written: &Written, last_try: u32) -> Result<Entry> {
        let Some(task) = &written.task else { return Ok(Entry::Indexed { seconds: 0.0 }) };
        let (at, limit) = (self.client("status"), self.link.caller.provider.index_timeout);
        let (mut polls, mut unknown) = (self.polls(limit), None);
        polls.pause = (self.usual_wait / 2).min(limit);
        let session = self.steps[self.progress.step].session();
        let failed = |why| format!("the service failed to index session {session}: {why}");
        while polls.next().await? {
            unknown = None;
            match self.system.adapter.status(&at, task).await {
                Ok(Indexing::Pending) => {}
                Ok(done @ (Indexing::Done | Indexing::Changed(_))) => {
                    let waited = polls.paused;
                    self.usual_wait = waited;
                    if let Indexing::Changed(changes) = done {
                        let written = Written { changes: Some(changes), ..written.clone() };
                        self.note(Entry::Sent(written)).await?;
                    }
                    return Ok(Entry::Indexed { seconds: waited.as_secs_f64() });
                }
                Ok(Indexing::Failed(_)) if self.progress.retries < last_try => {
                    return Ok(Entry::Failed);
                }
                Ok(Indexing::Failed(why)) => {
                    return Err(Failure::new(Reason::NotIndexed, failed(why)));
                }
                Ok(Indexing::PartlyFailed(why)) => {
                    return self.resend(Failure::new(Reason::InDoubt, failed(why)), last_try);
                }
                // A task may not be known yet, or any more.
                Err(Failure { reason: Reason::Vanished, detail }) => unknown = Some(detail),
                Err(failure) => return Err(failure),
            }
        }
        let too_slow = self.too_slow(&format!("session {session}"));
        // A write that has outlasted two runs was probably dropped, and waiting would never end.
        if let Some(detail) =
            unknown.or(self.progress.has_timed_out.then(|| too_slow.detail.clone()))
        {
            return self.resend(Failure::new(Reason::InDoubt, detail), last_try);
        }
        self.note(Entry::TimedOut).await?;
        Err(too_slow)
    }

    /// Waits for what the service does after its last write, and says how long.
    async fn settle(&self) -> Result<(Count, Duration)> {
        let (at, last) = (self.client("settle"), self.last_session());
        let quiet = self.within_share(self.system.adapter.spec().quiet);
        let mut polls = self.polls(self.link.caller.provider.index_timeout);
        let mut unchanged = None;
        while polls.next().await? {
            if !self.system.adapter.is_settled(&at, &last).await? {
                unchanged = None;
                continue;
            }
            let count = self.system.count(&at, Pages::All).await?;
            let earlier = unchanged.filter(|(earlier, _)| *earlier == count);
            let (_, since) = *unchanged.insert(earlier.unwrap_or((count, polls.paused)));
            if polls.paused >= since + quiet {
                return Ok((count, polls.paused));
            }
            polls.pause = polls.pause.min(quiet / 10);
        }
        Err(self.too_slow("the history"))
    }

    async fn finish(&mut self) -> Result<Finished> {
        let mut sessions: Vec<_> = self.sessions.iter().map(WrittenSession::new).collect();
        let place: HashMap<_, _> =
            self.sessions.iter().map(|session| session.id).zip(0..).collect();
        for (step, made) in self.steps.iter().zip(&self.progress.made) {
            sessions[place[&step.session()]].made.extend_from_slice(made);
        }
        let (is_empty, mut items, mut waited) = (self.steps.is_empty(), 0, Duration::ZERO);
        let mut superseded = BTreeSet::new();
        if !is_empty {
            let count;
            (count, waited) = self.settle().await?;
            items = self.check(count, Pages::All).await?;
            self.check_kept_something().await?;
            superseded = self.system.superseded(&self.client("superseded")).await?;
        }
        let Progress { namespace, handle, rebuilds, resent, seconds_waited, .. } = &self.progress;
        let (namespace, handle) =
            (namespace.clone().unwrap_or_default(), handle.clone().unwrap_or_default());
        Ok(Finished {
            memory: Remote {
                namespace,
                handle,
                sessions,
                is_empty,
                items,
                superseded,
                counted_at: Arc::default(),
            },
            stats: BuildStats { rebuilds: *rebuilds, resent: *resent, ..BuildStats::default() },
            waited: waited + Duration::try_from_secs_f64(*seconds_waited).unwrap_or_default(),
        })
    }

    /// Checks the count on resuming, before a new write could hide a loss.
    async fn check_on_resuming(&mut self) -> Result<()> {
        let count = self.system.count(&self.client("resume"), Pages::First).await?;
        // A write that is under way may have removed items, and not yet said so.
        let is_idle = self.progress.phase == Phase::Unsent;
        if is_idle && self.system.is_short(count, self.progress.expected) {
            return self.check(count, Pages::First).await.map(drop);
        }
        self.witness(count.items).await
    }

    /// Reads one page of the whole list, so that calls do not grow with the square of the sessions.
    async fn end_session(&mut self) -> Result<()> {
        let mut expected = self.progress.expected;
        if !self.progress.has_receipts {
            let (at, session) = (self.client("list session"), self.last_session());
            expected = expected.saturating_add(self.system.count_session(&at, &session).await?);
        }
        self.note(Entry::Counted(expected)).await?;
        let count = self.system.count(&self.client("count"), Pages::First).await?;
        self.check(count, Pages::First).await.map(drop)
    }

    /// Fails if the namespace has lost items. Gives the number that it holds.
    async fn check(&mut self, count: Count, pages: Pages) -> Result<usize> {
        let expected = self.progress.expected;
        let count = self.recount(count, pages).await?;
        let is_short = self.system.is_short(count, expected);
        if is_short {
            let namespace = self.progress.namespace.as_deref().unwrap_or_default();
            let loss = loss(&self.link.service.name.provider, namespace, count, expected);
            if !self.system.adapter.spec().merges_silently {
                return Err(loss);
            }
            self.witness(count.items).await?;
            // One fall may be a fault. If the rebuild falls too, that is how the service merges.
            if !self.progress.has_shrunk {
                self.note(Entry::Broken { shrank: true }).await?;
                return Err(loss);
            }
            tracing::warn!("a memory has shrunk in its rebuild too, which is taken for merging");
        }
        if is_short || count.items > expected {
            self.note(Entry::Counted(count.items)).await?;
        }
        self.witness(count.items).await.map(|()| count.items)
    }

    /// Waits while a count that is too low keeps rising.
    async fn recount(&self, mut count: Count, pages: Pages) -> Result<Count> {
        let (at, lag) = (self.client("recount"), self.within_share(MAX_LIST_LAG));
        let mut polls = self.polls(lag);
        while self.system.is_short(count, self.progress.expected) && polls.next().await? {
            let latest = self.system.count(&at, pages).await?;
            if latest.items > count.items {
                (count, polls) = (latest, self.polls(lag));
            }
        }
        Ok(count)
    }

    /// It is not rebuilt in this run, since a service that keeps nothing needs mending first.
    async fn check_kept_something(&mut self) -> Result<()> {
        if self.progress.holds_something || self.comes_to_hold_something().await? {
            return Ok(());
        }
        self.note(Entry::Broken { shrank: false }).await?;
        let detail = format!(
            "{} took every write and kept nothing; check it with `memsweep doctor --system`, then run again",
            self.link.service.name.provider
        );
        Err(Failure::new(Reason::Vanished, detail))
    }

    async fn comes_to_hold_something(&self) -> Result<bool> {
        let (at, mut polls) = (self.client("list"), self.polls(self.within_share(MAX_LIST_LAG)));
        while polls.next().await? {
            if self.system.holds_something(&at).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if a namespace that held items is now empty. Most services would silently recreate it at
    /// the next write. Asks the service unless `items` has a fresh count.
    async fn witness(&mut self, items: usize) -> Result<()> {
        let holds = items > 0 || self.system.holds_something(&self.client("list")).await?;
        match (self.progress.holds_something, holds) {
            (false, true) => self.note(Entry::Holds).await,
            (true, false) => Err(lost()),
            _ => Ok(()),
        }
    }

    /// The session of the last step that is indexed.
    fn last_session(&self) -> WrittenSession {
        let done = self.steps.iter().zip(&self.progress.made).rev();
        let id = self.steps[self.progress.step - 1].session();
        let of_session = done.take_while(|(step, _)| step.session() == id).map(|(_, made)| made);
        let mut session = WrittenSession::named(id);
        session.made = of_session.collect_vec().into_iter().rev().flatten().cloned().collect();
        session
    }

    fn within_share(&self, wait: Duration) -> Duration {
        wait.min(self.link.caller.provider.index_timeout / SEARCH_SHARE)
    }

    async fn note(&mut self, entry: Entry) -> Result<()> {
        self.journal.append(entry.clone()).await?;
        self.progress.apply(entry);
        Ok(())
    }

    fn client(&self, doing: &str) -> Client<'_> {
        let Progress { namespace, handle, step, retries, .. } = &self.progress;
        let (namespace, handle) = (namespace.as_deref().unwrap_or_default(), handle.as_ref());
        let handle = handle.unwrap_or(&Value::Null);
        self.system
            .client(self.link, namespace, handle, (doing, step))
            .writing(self.journal, *retries)
    }

    fn polls(&self, limit: Duration) -> Backoff<'_> {
        Backoff { link: self.link, limit, pause: Duration::ZERO, paused: Duration::ZERO }
    }

    fn too_slow(&self, what: &str) -> Failure {
        let (provider, limit) =
            (&self.link.service.name.provider, self.link.caller.provider.index_timeout);
        let limit = humantime::format_duration(limit);
        Failure::new(
            Reason::NotIndexed,
            format!("{provider} had not indexed {what} after its `index_timeout` of {limit}"),
        )
    }
}

fn lost() -> Failure {
    Failure::new(Reason::Vanished, "what was written has gone from the service")
}

/// Exponential backoff up to a limit. Only its pauses count, so time spent waiting for a rate limit
/// or an outage is never held against a service.
struct Backoff<'a> {
    link: Link<'a>,
    limit: Duration,
    pause: Duration,
    paused: Duration,
}

impl Backoff<'_> {
    /// Waits until the next poll is due. Returns false if there is none left.
    async fn next(&mut self) -> Result<bool> {
        if self.paused > self.limit {
            return Ok(false);
        }
        tokio::select! {
            failure = self.link.caller.ledger.interrupted() => return Err(failure),
            () = sleep(self.pause) => {}
        }
        self.paused += self.pause;
        self.pause = (self.paused / 2).clamp(MIN_BACKOFF, MAX_BACKOFF);
        Ok(true)
    }
}
