//! The stages of a system that runs as a child process.
//!
//! A memory is built in stretches. Each opens the last snapshot in a new process, adds some sessions,
//! and ends in a snapshot. So a build that another worker takes over is the same as one that is not.

use memsweep_benchmarks::{answer_prompt, clean_answer};
use memsweep_domain::bridge::{Ability, Bridge, Runtime};
use memsweep_domain::history::{Hit, Query, Session};
use memsweep_domain::job::{Answer, Answered, Inject, Recall, Search, SystemSetup};
use memsweep_domain::model::Options;
use memsweep_domain::service::{Built, Entry, Remarks};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{Books, Relayed};
use memsweep_systems::Journal;
use memsweep_systems::bridge::{Child, Meter, Opening, Spent};

use crate::children::Seat;
use crate::job::Job;

pub(super) async fn inject(
    job: &Job<'_>,
    task: &Inject,
    sessions: &[Session],
) -> Result<Built, Failure> {
    let SystemSetup { name, version, fresh, write_options, .. } = &task.system;
    // Without its code, so that after an edit the requests that are unchanged are not paid for again.
    let scope =
        Key::of("memory", &(name, version, fresh, write_options, task.sessions, task.repeat));
    let host = Host::new(job, &task.system, None, scope)?;
    let _seat = host.seat(None).await?;
    let (mut snapshot, mut done, mut calls) = host.last_checkpoint().await;
    job.append(Entry::Started).await?;

    let is_external = host.bridge.can(Ability::External);
    let stretch = if is_external { usize::MAX } else { host.bridge.snapshot_every.get() };
    loop {
        let mut child = host.open(snapshot.take(), write_options.clone(), done).await?;
        for session in sessions.iter().skip(done).take(stretch) {
            let step = format!("add {}", session.id);
            let added = child.add(session, &host.meter(&step)).await;
            calls += host.settle(&mut child, &step, added).await?.1;
            done += 1;
        }
        let (step, is_last) = (format!("flush {done}"), done >= sessions.len());
        let mark = (!is_last).then_some(job.key);
        let closed = async {
            let items = child.flush(&host.meter(&step)).await?;
            Ok((items, child.close(mark, &host.meter(&step)).await?))
        };
        let closed = closed.await;
        let ((items, bytes), more) = host.settle(&mut child, &step, closed).await?;
        calls += more;
        snapshot = (!is_last).then(|| bytes.clone());
        let blob = job.worker.link.put_blob(bytes).await?;
        if is_last {
            let rebuilds = host.times(&Entry::Started).try_into().unwrap_or(u32::MAX);
            let remarks =
                Remarks { is_empty: items == Some(0), rebuilds, resent: 0, calls: Some(calls) };
            return Ok(Built { snapshot: blob, remarks });
        }
        job.append(Entry::Checkpoint { snapshot: blob, sessions: done, calls }).await?;
    }
}

pub(super) async fn search(
    job: &Job<'_>,
    task: &Search,
    snapshot: Key,
) -> Result<Vec<Hit>, Failure> {
    let scope = Key::of("search", &(task.after, &task.recall, task.repeat));
    let host = Host::new(job, &task.system, None, scope)?;
    if matches!(task.recall, Recall::Search { .. }) && !host.bridge.can(Ability::Search) {
        return Ok(Vec::new());
    }
    let meter = &host.meter(READ);
    let recall = |mut child: Child| async move { (child.recall(&task.recall, meter).await, child) };
    host.ask(snapshot, &task.read_options, recall, Ok).await
}

/// An agent answers, with the reader as its model.
pub(super) async fn answer(
    job: &Job<'_>,
    task: &Answer,
    snapshot: Key,
) -> Result<Answered, Failure> {
    let (Some(agent), Some(reader)) = (&task.agent, &task.reader) else {
        return Err(Failure::internal("only an agent with a model answers from a memory"));
    };
    let (model, decoding) = (&reader.model, reader.decoding);
    let chat = Relayed { model, decoding, temperature: Some(decoding.temperature) };
    let host = Host::new(job, &agent.system, Some(chat), job.key)?;
    // The benchmark's prompt, less what the agent is given apart or has to find.
    let unsaid = Query { text: "(the user's message)".into(), date: task.query.date.clone() };
    let prompt =
        answer_prompt(&reader.template, &unsaid, "(what you recall from your own memory)")?;
    let rules = prompt.texts().collect::<Vec<_>>().join("\n\n");

    let read = |said: String| match clean_answer(&said) {
        text if text.is_empty() => {
            let detail = format!("{} gave an empty answer", agent.system.name);
            Err(Failure::new(Reason::SystemFailed, detail))
        }
        text => Ok(Answered { text, hits_cut: 0, served_by: None }),
    };
    let (rules, meter) = (&rules, &host.meter(READ));
    let answer =
        |mut child: Child| async move { (child.answer(&task.query, rules, meter).await, child) };
    host.ask(snapshot, &agent.read_options, answer, read).await
}

/// The one step of a job that reads.
const READ: &str = "read";

/// What one job has for running its system.
struct Host<'a> {
    job: &'a Job<'a>,
    system: &'a SystemSetup,
    bridge: &'a Bridge,
    runtime: &'a Runtime,
    /// Its `step` names the whole of the job's work.
    meter: Meter<'a>,
    past: Vec<Entry>,
}

impl<'a> Host<'a> {
    /// `chat` takes the place of the system's own model.
    fn new(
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
        let meter =
            Meter { gateway: &job.worker.gateway, chat, embedder, job: Some(job), step: scope };
        Ok(Self { job, system, bridge, runtime, meter, past: job.past()? })
    }

    fn times(&self, entry: &Entry) -> usize {
        self.past.iter().filter(|past| *past == entry).count()
    }

    fn meter(&self, step: &str) -> Meter<'a> {
        let faults = self.times(&Entry::Faulted(step.to_owned()));
        Meter { step: Key::of("step", &(self.meter.step, step, faults)), ..self.meter }
    }

    /// Counts what a step took, and gives its number of calls beside its outcome. If the system
    /// failed on replies that it was given, those would fail it for ever, so the next try gets new ones.
    async fn settle<T>(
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

    /// A snapshot with its counts of sessions and calls. One that has been cleaned away is none.
    async fn last_checkpoint(&self) -> (Option<Vec<u8>>, usize, u32) {
        for entry in self.past.iter().rev() {
            if let Entry::Checkpoint { snapshot, sessions, calls } = *entry
                && let Ok(bytes) = self.job.worker.link.blob(snapshot).await
            {
                return (Some(bytes), sessions, calls);
            }
        }
        (None, 0, 0)
    }

    async fn seat(&self, memory: Option<Key>) -> Result<(Seat<'a>, Option<Child>), Failure> {
        tokio::select! {
            seat = self.job.worker.children.seat(self.runtime, memory) => Ok(seat),
            failure = self.job.interrupted() => Err(failure),
        }
    }

    async fn open(
        &self,
        snapshot: Option<Vec<u8>>,
        options: Options,
        after: usize,
    ) -> Result<Child, Failure> {
        let (name, can) = (&self.system.name, &self.bridge.can);
        let opening = Opening {
            name,
            runtime: self.runtime,
            can,
            options,
            snapshot,
            identity: self.meter.step,
        };
        let (site, step) = (&self.job.worker.options.bridges.site, format!("open {after}"));
        let opened = Child::open(site, opening, &self.meter(&step)).await;
        if opened.as_ref().is_err_and(|failure| failure.reason == Reason::SystemFailed) {
            self.job.append(Entry::Faulted(step)).await?;
        }
        opened
    }

    /// Puts one question to a child that has a finished memory open. A reply that `read` refuses is
    /// no sign of a dead child, and so gets no second try.
    async fn ask<R, T, F: Future<Output = (Result<R, Failure>, Child)>>(
        &self,
        snapshot: Key,
        read_options: &Options,
        question: impl Fn(Child) -> F,
        read: impl FnOnce(R) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let chat = self.meter.chat.map(|(_, to)| &to.model.name.id);
        let memory = Key::of("opened", &(snapshot, self.system, read_options, chat));
        // One that is changed by reading has to be opened anew for each question.
        let memory = (!self.bridge.can(Ability::ReadsWrite)).then_some(memory);
        loop {
            let (seat, idle) = self.seat(memory).await?;
            let is_reused = idle.is_some();
            let child = if let Some(child) = idle {
                child
            } else {
                let options =
                    self.system.write_options.clone().into_iter().chain(read_options.clone());
                self.open(Some(self.job.worker.link.blob(snapshot).await?), options.collect(), 0)
                    .await?
            };
            let (outcome, mut child) = question(child).await;
            // A child that served an earlier question may have died since, which is no fault of this one.
            let failed = outcome.as_ref().is_err_and(|it| it.reason == Reason::SystemFailed);
            if !(is_reused && failed && child.spent.calls == 0) {
                let (value, _) = self.settle(&mut child, READ, outcome.and_then(read)).await?;
                seat.leave(child);
                return Ok(value);
            }
        }
    }
}
