//! The stages of a system that runs as a child process.
//!
//! A memory is built in segments. Each opens the last snapshot in a new process, adds some sessions,
//! and ends in a snapshot. So a build gives the same memory even if another worker takes it over.

mod forgetting;
mod runner;

use std::io::Seek;

use memsweep_benchmarks::{agent_rules, clean_answer};
use memsweep_domain::bridge::Ability;
use memsweep_domain::history::{Hit, Session};
use memsweep_domain::job::{Answer, Answered, Inject, Recall, Search, SystemSetup};
use memsweep_domain::service::{BuildStats, Built, Entry};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::Relayed;
use memsweep_systems::Journal;
use memsweep_systems::bridge::Child;

use self::runner::{Memory, READ, Runner};
use crate::children::Previous;
use crate::job::Job;

/// `earlier` is a snapshot of the first sessions, with their number.
pub(super) async fn inject(
    job: &Job<'_>,
    task: &Inject,
    sessions: &[Session],
    earlier: Option<(Key, usize)>,
) -> Result<Built, Failure> {
    let SystemSetup { name, version, fresh, write_options, .. } = &task.system;
    // The code is left out of the key, so that after an edit the unchanged requests are not paid again.
    let scope =
        Key::of("memory", &(name, version, fresh, write_options, task.sessions, task.repeat));
    let runner = Runner::new(job, &task.system, None, scope)?;
    let (permit, previous) = runner.permit(None).await?;
    let mut previous = previous.map(Previous::into_child);
    let (mut snapshot, mut done, mut calls) = runner.last_checkpoint().await;
    let is_external = runner.bridge.can(Ability::External);
    // A service may hold some of what a lost try added, so the build then starts from nothing.
    let is_spoiled = is_external && runner.count_entries(&Entry::Started) > 0;
    if let Some((blob, sessions)) = earlier.filter(|_| snapshot.is_none() && !is_spoiled) {
        (snapshot, done) = (Some(job.worker.link.blob_file(blob).await?), sessions);
    }
    job.append(Entry::Started).await?;

    let segment_len = if is_external { usize::MAX } else { runner.bridge.snapshot_every.get() };
    loop {
        let mut child = runner
            .open(snapshot.take(), write_options.clone(), done, Some(task.sessions), previous)
            .await?;
        if !is_external && !runner.runtime.program.is_pinned() {
            let step = format!("count {done}");
            let counted = child.check_count(false, &runner.meter(&step)).await;
            calls += runner.record_step(&mut child, &step, counted).await?.1;
        }
        for session in sessions.iter().skip(done).take(segment_len) {
            let step = format!("add {}", session.id);
            let added = child.add(session, &runner.meter(&step)).await;
            calls += runner.record_step(&mut child, &step, added).await?.1;
            done += 1;
        }
        let (step, is_last) = (format!("flush {done}"), done >= sessions.len());
        let mark = (!is_last).then_some(job.key);
        let closed = async {
            let items = child.flush(&runner.meter(&step)).await?;
            Ok((items, child.close(mark, &runner.meter(&step)).await?))
        };
        let closed = closed.await;
        let ((items, file), more) = runner.record_step(&mut child, &step, closed).await?;
        calls += more;
        job.append(Entry::Used(child.take_dependencies())).await?;
        let blob = job.worker.link.put_blob(|| (&file).rewind().and(file.try_clone())).await?;
        snapshot = Some(file);
        if is_last {
            let rebuilds = runner.count_entries(&Entry::Started).try_into().unwrap_or(u32::MAX);
            let stats =
                BuildStats { is_empty: items == Some(0), rebuilds, resent: 0, calls: Some(calls) };
            permit.keep_idle(child, false);
            return Ok(Built { snapshot: blob, stats });
        }
        job.append(Entry::Checkpoint { snapshot: blob, sessions: done, calls }).await?;
        previous = Some(child);
    }
}

pub(super) async fn search(
    job: &Job<'_>,
    task: &Search,
    snapshot: Key,
) -> Result<Vec<Hit>, Failure> {
    let scope = Key::of("search", &(task.after, &task.recall, task.repeat));
    let runner = Runner::new(job, &task.system, None, scope)?;
    if matches!(task.recall, Recall::Search { .. }) && !runner.bridge.can(Ability::Search) {
        return Ok(Vec::new());
    }
    let meter = &runner.meter(READ);
    let recall = |mut child: Child| async move { (child.recall(&task.recall, meter).await, child) };
    let memory = Memory { build: task.after, snapshot, read_options: &task.read_options };
    let hits = Box::pin(runner.ask(memory, recall, Ok)).await?;
    forgetting::check(&runner, memory, &hits, task.cutoff).await.map(|()| hits)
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
    let runner = Runner::new(job, &agent.system, Some(chat), job.key)?;
    let rules = agent_rules(&reader.template, &task.query)?;

    let read = |said: String| match clean_answer(&said) {
        text if text.is_empty() => {
            let detail = format!("{} gave an empty answer", agent.system.name);
            Err(Failure::new(Reason::SystemFailed, detail))
        }
        text => Ok(Answered { text, hits_cut: 0, served_by: None }),
    };
    let (rules, meter) = (&rules, &runner.meter(READ));
    let answer =
        |mut child: Child| async move { (child.answer(&task.query, rules, meter).await, child) };
    let memory = Memory { build: agent.memory, snapshot, read_options: &agent.read_options };
    Box::pin(runner.ask(memory, answer, read)).await
}
