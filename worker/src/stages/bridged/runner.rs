//! Opens a job's children, and puts questions to them.
//!
//! A child serves one question after another for as long as they leave its memory unchanged.

use std::fs::File;
use std::time::Duration;

use memsweep_domain::bridge::{Ability, Bridge, Runtime};
use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::Options;
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Relayed};
use memsweep_systems::Journal;
use memsweep_systems::bridge::{Child, Effect, Meter, Opening, Spent};

use crate::children::{Holder, Permit, Previous};
use crate::job::Job;

/// The name of the only step in a search or an answer.
pub(super) const READ: &str = "read";

/// A finished memory, with the options for reading it.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    /// The job that built it.
    pub(super) build: Key,
    pub(super) snapshot: Key,
    pub(super) read_options: &'a Options,
}

pub(super) struct Runner<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) system: &'a SystemSetup,
    pub(super) bridge: &'a Bridge,
    pub(super) runtime: &'a Runtime,
    /// Its `step` names the whole of the job's work.
    pub(super) meter: Meter<'a>,
    pub(super) past: Vec<Entry>,
}

impl<'a> Runner<'a> {
    /// `chat` takes the place of the system's own model.
    pub(super) fn new(
        job: &'a Job<'a>,
        system: &'a SystemSetup,
        chat: Option<Relayed<'a>>,
        scope: Key,
    ) -> Result<Self, Failure> {
        let (Some(bridge), Some((runtime, _))) = (system.bridge.as_deref(), &job.lane.bridged)
        else {
            return Err(Failure::internal("the job has no program to run"));
        };
        let chat = chat
            .or(Relayed::of(system))
            .map(|to| job.caller_of(to.model).map(|caller| (caller, to)));
        let embedder =
            system.embedder().map(|model| job.caller_of(model).map(|caller| (caller, model)));
        let (chat, embedder) = (chat.transpose()?, embedder.transpose()?);
        let other_models =
            Relayed::others(bridge).map(|(name, to)| Ok((name, job.caller_of(to.model)?, to)));
        let meter = Meter {
            other_models: other_models.collect::<Result<_, Failure>>()?,
            log: Some(&job.remains.log),
            gateway: &job.worker.gateway,
            chat,
            embedder,
            job: Some(job),
            silence: Some(&job.silence),
            step: scope,
        };
        Ok(Self { job, system, bridge, runtime, meter, past: job.past()? })
    }

    pub(super) fn count_entries(&self, entry: &Entry) -> usize {
        self.past.iter().filter(|past| *past == entry).count()
    }

    pub(super) fn meter(&self, step: &str) -> Meter<'a> {
        let faults = self.count_entries(&Entry::Faulted(step.to_owned()));
        Meter { step: Key::of("step", &(self.meter.step, step, faults)), ..self.meter.clone() }
    }

    /// Records a step's time, and adds its number of calls to its outcome. If the system failed after
    /// model calls, the next try gets new replies, since the stored ones would fail it again.
    pub(super) async fn record_step<T>(
        &self,
        child: &mut Child,
        step: &str,
        outcome: Result<T, Failure>,
    ) -> Result<(T, u32), Failure> {
        let Spent { calls, own_time, .. } = std::mem::take(&mut child.spent);
        self.job.count(own_time);
        if calls > 0
            && outcome.as_ref().is_err_and(|failure| failure.reason == Reason::SystemFailed)
        {
            self.job.append(Entry::Faulted(step.to_owned())).await?;
        }
        outcome.map(|value| (value, calls))
    }

    /// The newest snapshot that is still whole, with its counts of sessions and calls.
    pub(super) async fn last_checkpoint(&self) -> (Option<File>, usize, u32) {
        for entry in self.past.iter().rev() {
            if let Entry::Checkpoint { snapshot, sessions, calls } = *entry
                && let Ok(file) = self.job.worker.link.blob_file(snapshot).await
            {
                return (Some(file), sessions, calls);
            }
        }
        (None, 0, 0)
    }

    pub(super) async fn permit(
        &self,
        memory: Option<Key>,
    ) -> Result<(Permit<'a>, Option<Previous>), Failure> {
        // An external memory has no snapshot, and would be built and paid for again from the start.
        let interrupt = (!self.bridge.can(Ability::External)).then(|| self.job.interrupt.clone());
        let holder = Holder { silence: self.job.silence.clone(), interrupt };
        tokio::select! {
            permit = self.job.worker.children.acquire(self.runtime, memory, holder) => Ok(permit),
            failure = self.job.interrupted() => Err(failure),
        }
    }

    pub(super) async fn open(
        &self,
        snapshot: Option<File>,
        options: Options,
        after: usize,
        sessions: Option<Key>,
        previous: Option<Child>,
    ) -> Result<Child, Failure> {
        let (name, can) = (&self.system.name, &self.bridge.can);
        let opening = Opening {
            name,
            runtime: self.runtime,
            can,
            options,
            snapshot,
            identity: self.meter.step,
            sessions,
            environment: self.bridge.environment,
            previous,
        };
        let (dirs, step) = (&self.job.worker.options.bridges.dirs, format!("open {after}"));
        let opened = Child::open(dirs, opening, &self.meter(&step)).await;
        if opened.as_ref().is_err_and(|failure| failure.reason == Reason::SystemFailed) {
            self.job.append(Entry::Faulted(step)).await?;
        }
        opened
    }

    /// The options with which a memory is opened for questions.
    pub(super) fn options(&self, memory: Memory<'_>) -> Options {
        self.system.write_options.clone().into_iter().chain(memory.read_options.clone()).collect()
    }

    pub(super) async fn reopen(
        &self,
        memory: Memory<'_>,
        previous: Option<Child>,
    ) -> Result<Child, Failure> {
        let snapshot = self.job.worker.link.blob_file(memory.snapshot).await?;
        self.open(Some(snapshot), self.options(memory), 0, None, previous).await
    }

    /// A child that no question has touched. The first for each memory counts its items.
    async fn new_child(
        &self,
        memory: Memory<'_>,
        previous: Option<Child>,
    ) -> Result<Child, Failure> {
        let mut child = self.reopen(memory, previous).await?;
        if self.bridge.can(Ability::External) || self.runtime.program.is_pinned() {
            return Ok(child);
        }
        let mut is_touched = false;
        let count = async {
            let counted = child.check_count(true, &self.meter("count")).await;
            is_touched = child.was_read() && child.effect != Effect::Unchanged;
            child.spent.own_time = Duration::ZERO;
            self.record_step(&mut child, "count", counted).await.map(|_| None)
        };
        self.job.worker.children.verdicts.get(Key::of("count", &memory.build), count).await?;
        if is_touched {
            return self.reopen(memory, Some(child)).await;
        }
        Ok(child)
    }

    /// Puts one question to a child that has a finished memory open. If `read` refuses the reply, the
    /// child is alive, so the question is not retried.
    pub(super) async fn ask<R: PartialEq, T, F: Future<Output = (Result<R, Failure>, Child)>>(
        &self,
        memory: Memory<'_>,
        question: impl Fn(Child) -> F,
        read: impl FnOnce(R) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let chat = self.meter.chat.map(|(_, to)| &to.model.name.id);
        let opened = Key::of("opened", &(memory.snapshot, self.system, memory.read_options, chat));
        // One that is changed by reading has to be opened anew for each question.
        let opened = (!self.bridge.can(Ability::ReadsWrite)).then_some(opened);
        let (permit, idle) = self.permit(opened).await?;
        let audits = &self.job.worker.children.audits;
        let system = Key::of("system", &(self.system, memory.read_options));

        // The reply of a used child, if it has to be compared with a new one's.
        let mut audited = None;
        let (open, mut previous) = match idle {
            Some(Previous::Open(child)) if audits.allow_reuse(system, &child) => {
                (Some(child), None)
            }
            other => (None, other.map(Previous::into_child)),
        };
        if let Some(child) = open {
            let is_due = child.effect == Effect::Unknown && audits.is_due(system);
            let (outcome, child) = question(child).await;
            // Retry in a new child if this one died while idle, or if this question changed it: an
            // earlier question may then have changed it too.
            let is_suspect = match &outcome {
                Ok(_) => child.effect == Effect::Changed,
                Err(failure) => failure.reason == Reason::SystemFailed && child.spent.calls == 0,
            };
            match outcome {
                Ok(reply) if is_due => audited = Some(reply),
                _ if is_suspect => {}
                outcome => return self.finish(permit, child, system, outcome.and_then(read)).await,
            }
            previous = Some(child);
        }

        let (outcome, mut child) = question(self.new_child(memory, previous).await?).await;
        if let Ok(reply) = &outcome {
            if audited.is_some_and(|other| other != *reply) {
                audits.fail(system);
            } else if child.effect == Effect::Unknown && audits.allow_reuse(system, &child) {
                // Asked again, it is given the same replies of its model, and must say the same.
                let (spent, again) = (child.spent, question(child).await);
                child = again.1;
                child.spent = spent;
                if again.0.as_ref() != Ok(reply) {
                    audits.fail(system);
                }
            }
        }
        self.finish(permit, child, system, outcome.and_then(read)).await
    }

    /// Records a question, and leaves its child for the next if that is safe.
    async fn finish<T>(
        &self,
        permit: Permit<'_>,
        mut child: Child,
        system: Key,
        outcome: Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (value, _) = self.record_step(&mut child, READ, outcome).await?;
        let used = child.take_dependencies();
        if !used.0.is_empty() {
            self.job.append(Entry::Used(used)).await?;
        }
        let is_reusable = self.job.worker.children.audits.allow_reuse(system, &child);
        permit.keep_idle(child, is_reusable);
        Ok(value)
    }
}
