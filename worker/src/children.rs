//! The processes of bridged systems: which may run, and how many at once.
//!
//! Opening a memory can take many seconds, so a child that has served one question waits for the
//! next about the same memory, until another needs its permit. One that is done with its memory waits
//! too if it is warm, which spares the next its imports.
//!
//! Children that hang must not keep other programs out until their time-outs. So a program that has
//! a silent child leaves the last permit to others, and gives one up to a program that has none.

mod audits;

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use memsweep_domain::bridge::{Program, Runtime};
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_systems::bridge::{BridgeDirs, Child, Silence, check_copy};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use wildmatch::WildMatch;

use self::audits::Audits;
use crate::cache::Cache;

/// How long a question waits for a child that has its memory and is busy, before it starts another.
/// A light system has answered a dozen by then, and a heavy one has lost little.
const BUSY_CHILD_WAIT: Duration = Duration::from_millis(400);
/// How long a child has neither replied nor called a model, before the lanes that wait are told.
const NOTICE_AFTER: Duration = Duration::from_secs(5);
/// The same, before it has to make room. Its job goes on later, from its last snapshot.
const PREEMPT_AFTER: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Bridges {
    pub dirs: BridgeDirs,
    /// The programs that may run, as patterns in which `*` is any text. Anyone who can submit a
    /// sweep can run these.
    pub allowed: Vec<String>,
    /// The most children at once, of all systems together.
    pub max_children: NonZeroUsize,
}

impl Bridges {
    /// No file is read for a program that is not allowed.
    pub(crate) fn admit(&self, runtime: &Runtime) -> Result<(), BadInput> {
        let (whole, line) = (runtime.program.to_string(), public_line(&runtime.program));
        let mut patterns = self.allowed.iter().map(|pattern| WildMatch::new(pattern.trim()));
        if !patterns.any(|pattern| pattern.matches(&whole) || pattern.matches(&line)) {
            let error = BadInput::new(format!("the worker may not run `{line}`"));
            return Err(
                error.hint(format!("its operator can allow that with --allow-system '{line}'"))
            );
        }
        check_copy(&self.dirs.root, runtime)
    }
}

/// A program's line, less its secrets. A hash stands for them, so the line still allows no other program.
fn public_line(program: &Program) -> String {
    let mut public = program.clone();
    Redactor::default().program(&mut public);
    if public == *program {
        return program.to_string();
    }
    format!("{public} #{:.32}", Key::of("program", program))
}

pub(crate) struct Children {
    capacity: usize,
    pool: Mutex<Pool>,
    changed: Notify,
    pub(crate) audits: Audits,
    /// What has been checked of each memory, with the fault if one was found.
    pub(crate) verdicts: Cache<Option<Failure>>,
}

/// A program is named by the hash of its runtime.
#[derive(Default)]
struct Pool {
    /// The newest last.
    working: Vec<Working>,
    /// The longest idle first.
    idle: Vec<Idle>,
}

struct Working {
    program: Key,
    /// The memory that it reads, if another question may follow.
    memory: Option<Key>,
    holder: Holder,
}

/// The job that a child works for.
#[derive(Clone, Default)]
pub(crate) struct Holder {
    pub(crate) silence: Silence,
    /// Has it give its job back. `None` if it must not be asked to.
    pub(crate) interrupt: Option<CancellationToken>,
}

struct Idle {
    program: Key,
    /// `None` if only its process is of use.
    memory: Option<Key>,
    child: Child,
}

/// The idle child that had a permit before.
pub(crate) enum Previous {
    /// It has the wanted memory open.
    Open(Child),
    /// It is of the same program, and may lend its process.
    Other(Child),
}

impl Previous {
    pub(crate) fn into_child(self) -> Child {
        let (Self::Open(child) | Self::Other(child)) = self;
        child
    }
}

/// The right to have one child running.
pub(crate) struct Permit<'a> {
    children: &'a Children,
    program: Key,
    memory: Option<Key>,
    holder: Holder,
}

impl Children {
    pub(crate) fn new(max_children: NonZeroUsize) -> Self {
        let (audits, verdicts) = <_>::default();
        Self {
            capacity: max_children.get(),
            pool: Mutex::default(),
            changed: Notify::new(),
            audits,
            verdicts,
        }
    }

    /// Waits for room, and prefers the permit of an idle child that has this `memory` open.
    pub(crate) async fn acquire(
        &self,
        runtime: &Runtime,
        memory: Option<Key>,
        holder: Holder,
    ) -> (Permit<'_>, Option<Previous>) {
        let (program, deadline) = (Key::of("runtime", runtime), Instant::now() + BUSY_CHILD_WAIT);
        loop {
            let changed = self.changed.notified();
            if Instant::now() < deadline && self.pool().is_busy_with(program, memory) {
                let _ = timeout_at(deadline, changed).await;
                continue;
            }
            let working = Working { program, memory, holder: holder.clone() };
            if let Some(replaced) = self.try_acquire(working, runtime.processes.get()) {
                let previous = |idle: Idle| match idle.memory {
                    Some(_) if idle.memory == memory => Previous::Open(idle.child),
                    _ => Previous::Other(idle.child),
                };
                let own = replaced.into_iter().find(|it| it.program == program);
                return (Permit { children: self, program, memory, holder }, own.map(previous));
            }
            self.pool().preempt_for(program);
            let _ = timeout(POLL_INTERVAL, changed).await;
        }
    }

    /// Why no job of a program can start, if silent children are the cause.
    pub(crate) fn blockage(&self, runtime: &Runtime) -> Option<String> {
        let (pool, capacity) = (self.pool(), self.capacity);
        let own: Vec<_> = pool.working_for(Key::of("runtime", runtime)).collect();
        if own.len() >= capacity.min(runtime.processes.get()) {
            let (count, seconds) = (own.len(), PREEMPT_AFTER.as_secs());
            let why = format!(
                "its processes ({count}) have all been silent for over {seconds}s, and may be hung"
            );
            return own.iter().all(|it| it.is_silent_for(PREEMPT_AFTER)).then_some(why);
        }
        let is_shut_out = own.is_empty()
            && pool.working.len() >= capacity
            && pool.working.iter().any(|it| it.is_silent_for(NOTICE_AFTER));
        is_shut_out.then(|| {
            format!(
                "other systems have all {capacity} of the worker's --children, and some may be hung"
            )
        })
    }

    /// `None` if there is no room. Otherwise the idle child, if any, that had the permit.
    fn try_acquire(&self, new: Working, max_own: usize) -> Option<Vec<Idle>> {
        let (mut pool, program, memory) = (self.pool(), new.program, new.memory);
        if pool.working.len() + 1 >= self.capacity
            && pool.working_for(program).any(|it| it.is_silent_for(PREEMPT_AFTER))
        {
            return None;
        }
        let working = pool.working.iter().map(|it| &it.program);
        let all = working.chain(pool.idle.iter().map(|idle| &idle.program));
        let has_own_room = all.clone().filter(|it| **it == program).count() < max_own;
        let has_room = has_own_room && all.count() < self.capacity;
        let replaced = match pool.idle_with(program, memory).or(pool.idle_with(program, None)) {
            None if has_room => None,
            None => {
                Some(pool.idle.iter().position(|idle| has_own_room || idle.program == program)?)
            }
            ready => ready,
        };
        pool.working.push(new);
        Some(replaced.map(|at| pool.idle.remove(at)).into_iter().collect())
    }

    /// Ends a program's idle children, once no sweep has work for it.
    pub(crate) fn stop_idle(&self, runtime: &Runtime) {
        let program = Key::of("runtime", runtime);
        let stopped: Vec<_> =
            self.pool().idle.extract_if(.., |idle| idle.program == program).collect();
        drop(stopped);
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Working {
    fn is_silent_for(&self, time: Duration) -> bool {
        *self.holder.silence.borrow() > time
    }
}

impl Pool {
    fn working_for(&self, program: Key) -> impl Iterator<Item = &Working> {
        self.working.iter().filter(move |it| it.program == program)
    }

    /// Interrupts the newest silent child, if `program` has none at work. Every program keeps one,
    /// so two that are only slow cannot interrupt each other for ever.
    fn preempt_for(&self, program: Key) {
        let mut interrupts = self.working.iter().filter_map(|it| it.holder.interrupt.as_ref());
        if self.working_for(program).next().is_some()
            || interrupts.any(CancellationToken::is_cancelled)
        {
            return;
        }
        let silent = self.working.iter().rev().filter(|it| it.is_silent_for(PREEMPT_AFTER));
        let mut spare = silent.filter(|it| self.working_for(it.program).count() > 1);
        if let Some(interrupt) = spare.find_map(|it| it.holder.interrupt.as_ref()) {
            tracing::warn!(
                "ending a silent child to make room for another system; its job goes on later"
            );
            interrupt.cancel();
        }
    }

    fn idle_with(&self, program: Key, memory: Option<Key>) -> Option<usize> {
        self.idle.iter().position(|it| (it.program, it.memory) == (program, memory))
    }

    /// Whether a child has this memory, and none that has it is idle.
    fn is_busy_with(&self, program: Key, memory: Option<Key>) -> bool {
        memory.is_some()
            && self.working_for(program).any(|it| it.memory == memory)
            && self.idle_with(program, memory).is_none()
    }
}

impl Permit<'_> {
    /// Keeps a child for the next question if it `is_reusable` and the permit was for a memory, or
    /// else for its process.
    pub(crate) fn keep_idle(self, child: Child, is_reusable: bool) {
        let memory = self.memory.filter(|_| is_reusable);
        if memory.is_some() || child.may_be_warm() {
            self.children.pool().idle.push(Idle { program: self.program, memory, child });
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let is_own = |it: &mut Working| it.holder.silence.same_channel(&self.holder.silence);
        self.children.pool().working.extract_if(.., is_own).next();
        self.children.changed.notify_waiters();
    }
}
