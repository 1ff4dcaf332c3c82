//! Building a memory: each step is sent, and waited for, before the next.
//!
//! A write that certainly failed is sent again. One in doubt is looked for; if it is not found, the
//! memory is begun again in a new namespace, since it might otherwise hold the write twice or never.

use std::collections::HashMap;
use std::time::Duration;

use memsweep_domain::history::Session;
use memsweep_domain::service::{Entry, Remarks, Written};
use memsweep_domain::{Failure, Key, Reason};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, Span};

use super::adapter::{Indexing, Result, wrong_address};
use super::progress::{Phase, Progress};
use super::recall::{Kept, Remote};
use super::site::Site;
use super::steps::{self, Step};
use super::{Hosted, Journal, Link, OnDoubt};

/// In one run of the job. Each pays for the history again.
const MOST_REBUILDS: u32 = 2;
/// Of one step, likewise.
const MOST_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A lost write is looked for, and a quiet waited out, for at most this share of `index_timeout`.
const SEARCH_SHARE: u32 = 10;
/// A long history's calls would make one trace too large to open.
const STEPS_IN_A_TRACE: usize = 50;

/// A memory that is ready to be searched.
pub struct Finished {
    /// How to address it.
    pub memory: Remote,
    /// How its build went.
    pub remarks: Remarks,
    /// How long its indexing was waited for, apart from calls.
    pub waited: Duration,
}

impl Hosted {
    /// Builds a memory, carrying on from `past`, the journal so far. The caller's `variation` must be
    /// unique to this build, and the same each time that it is carried on.
    pub async fn build(
        &self,
        link: Link<'_>,
        sessions: &[Session],
        journal: &dyn Journal,
        past: Vec<Entry>,
    ) -> Result<Finished> {
        let (steps, mut progress) = (steps::of(sessions, self), Progress::default());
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
        let last_try = build.progress.rebuilds + MOST_REBUILDS;
        if build.progress.namespace.is_none() {
            build.begin().await?;
        }
        loop {
            match build.carry_on().await {
                Err(failure) if matches!(failure.reason, Reason::InDoubt | Reason::Vanished) => {
                    if build.progress.rebuilds == last_try {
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
    /// How long the last step took to index. The next is not asked after much sooner.
    usual_wait: Duration,
}

impl Build<'_> {
    async fn begin(&mut self) -> Result<()> {
        let name = Key::of("namespace", &(self.link.caller.variation, &self.progress.namespace));
        self.note(Entry::Began(format!("memsweep-{name:.24}"))).await
    }

    async fn carry_on(&mut self) -> Result<Finished> {
        if self.progress.handle.is_none() {
            let handle = self.system.adapter.create(&self.site("create")).await;
            self.note(Entry::Created(handle.map_err(wrong_address)?)).await?;
        }
        if self.progress.holds_something {
            self.witness().await?;
        }
        let (first, mut trace) = (self.progress.step, Span::current());
        for index in first..self.steps.len() {
            if index > first && (index - first).is_multiple_of(STEPS_IN_A_TRACE) {
                trace =
                    tracing::info_span!(parent: None, "writes", openinference.span.kind = "CHAIN");
                trace.follows_from(Span::current());
            }
            self.take_step().instrument(trace.clone()).await?;
        }
        self.finish().await
    }

    async fn take_step(&mut self) -> Result<()> {
        let (index, last_try) = (self.progress.step, self.progress.retries + MOST_RETRIES);
        let mut doubt = Failure::new(Reason::InDoubt, "a worker ended while a write was in flight");
        while self.progress.step == index {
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
        let next = self.steps.get(index + 1);
        if next.is_some_and(|next| next.session() != self.steps[index].session()) {
            self.witness().await?;
        }
        Ok(())
    }

    async fn send(&self, step: &Step<'_>) -> Result<Written> {
        let (adapter, at) = (self.system.adapter, self.site("send"));
        match step {
            Step::Add(write) => adapter.add(&at, write).await,
            Step::Flush(session) => adapter.flush(&at, session).await,
        }
    }

    async fn look_for(&self, step: &Step<'_>) -> Result<Option<Written>> {
        let (adapter, at) = (self.system.adapter, self.site("find"));
        let (Step::Add(write), true) = (step, adapter.habits().finds) else { return Ok(None) };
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
        let (at, limit) = (self.site("status"), self.link.caller.provider.index_timeout);
        let (mut polls, mut unknown) = (self.polls(limit), None);
        polls.pause = (self.usual_wait / 2).min(limit);
        let session = self.steps[self.progress.step].session();
        let failed = |why| format!("the service failed to index session {session}: {why}");
        while polls.next().await? {
            unknown = None;
            match self.system.adapter.status(&at, task).await {
                Ok(Indexing::Pending) => {}
                Ok(Indexing::Done) => {
                    let waited = polls.paused;
                    self.usual_wait = waited;
                    return Ok(Entry::Indexed { seconds: waited.as_secs_f64() });
                }
                Ok(Indexing::Failed(_)) if self.progress.retries < last_try => {
                    return Ok(Entry::Failed);
                }
                Ok(Indexing::Failed(why)) => {
                    return Err(Failure::new(Reason::NotIndexed, failed(why)));
                }
                Ok(Indexing::Spoilt(why)) => {
                    return self.resend(Failure::new(Reason::InDoubt, failed(why)), last_try);
                }
                // A task may not be known yet, or any more.
                Err(Failure { reason: Reason::Vanished, detail }) => unknown = Some(detail),
                Err(failure) => return Err(failure),
            }
        }
        match unknown {
            Some(detail) => self.resend(Failure::new(Reason::InDoubt, detail), last_try),
            None => Err(self.too_slow(&format!("session {session}"))),
        }
    }

    /// Waits for what the service does after its last write, and says how long.
    async fn settle(&self, last: &Kept) -> Result<Duration> {
        let (at, limit) = (self.site("settle"), self.link.caller.provider.index_timeout);
        let quiet = self.system.adapter.habits().quiet.min(limit / SEARCH_SHARE);
        let (mut polls, mut settled_since) = (self.polls(limit), None);
        while polls.next().await? {
            let is_settled = self.system.adapter.is_settled(&at, last).await?;
            settled_since = settled_since.or(Some(polls.paused)).filter(|_| is_settled);
            if settled_since.is_some_and(|since| polls.paused >= since + quiet) {
                return Ok(polls.paused);
            }
            if is_settled {
                polls.pause = polls.pause.min(quiet / 10);
            }
        }
        Err(self.too_slow("the history"))
    }

    async fn finish(&self) -> Result<Finished> {
        let mut sessions: Vec<_> = self.sessions.iter().map(Kept::new).collect();
        let place: HashMap<_, _> =
            self.sessions.iter().map(|session| session.id).zip(0..).collect();
        for (step, made) in self.steps.iter().zip(&self.progress.made) {
            sessions[place[&step.session()]].made.extend_from_slice(made);
        }
        let waited = match self.steps.last() {
            Some(last) => self.settle(&sessions[place[&last.session()]]).await?,
            None => Duration::ZERO,
        };
        let is_empty = !self.holds_something().await?;
        if is_empty && self.progress.holds_something {
            return Err(lost());
        }
        let Progress { namespace, handle, rebuilds, resent, seconds_waited, .. } = &self.progress;
        let (namespace, handle) =
            (namespace.clone().unwrap_or_default(), handle.clone().unwrap_or_default());
        Ok(Finished {
            memory: Remote { namespace, handle, sessions, is_empty },
            remarks: Remarks { calls: None, is_empty, rebuilds: *rebuilds, resent: *resent },
            waited: waited + Duration::try_from_secs_f64(*seconds_waited).unwrap_or_default(),
        })
    }

    /// Looks before each session, since most services would make a lost namespace anew at the next
    /// write, without its past.
    async fn witness(&mut self) -> Result<()> {
        match (self.progress.holds_something, self.holds_something().await?) {
            (false, true) => self.note(Entry::Holds).await,
            (true, false) => Err(lost()),
            _ => Ok(()),
        }
    }

    async fn holds_something(&self) -> Result<bool> {
        match self.system.holds_something(&self.site("list")).await {
            Err(Failure { reason: Reason::Vanished, .. }) if self.steps.is_empty() => Ok(false),
            holds => holds,
        }
    }

    async fn note(&mut self, entry: Entry) -> Result<()> {
        self.journal.append(entry.clone()).await?;
        self.progress.apply(entry);
        Ok(())
    }

    fn site(&self, doing: &str) -> Site<'_> {
        let Progress { namespace, handle, step, retries, .. } = &self.progress;
        let (namespace, handle) = (namespace.as_deref().unwrap_or_default(), handle.as_ref());
        Site::new(self.link, self.system, namespace, handle.unwrap_or(&Value::Null), (doing, step))
            .writing(self.journal, *retries)
    }

    fn polls(&self, limit: Duration) -> Polls<'_> {
        Polls {
            link: self.link,
            limit,
            began: Instant::now(),
            pause: Duration::ZERO,
            paused: Duration::ZERO,
            is_over: false,
        }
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

/// Pauses that grow, up to a deadline. There is always one look after the deadline, so time spent
/// waiting for a rate limit is never held against a service.
struct Polls<'a> {
    link: Link<'a>,
    limit: Duration,
    began: Instant,
    pause: Duration,
    paused: Duration,
    is_over: bool,
}

impl Polls<'_> {
    /// Waits for the next look, and says whether there is one.
    async fn next(&mut self) -> Result<bool> {
        if self.is_over {
            return Ok(false);
        }
        tokio::select! {
            failure = self.link.caller.books.interrupted() => return Err(failure),
            () = sleep(self.pause) => {}
        }
        self.paused += self.pause;
        self.pause = (self.paused / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.is_over = self.began.elapsed() >= self.limit;
        Ok(true)
    }
}
