//! The processes of bridged systems: which may run, and how many at once.
//!
//! Opening a memory can take many seconds, so a child that has served one question waits for the
//! next about the same memory, until another needs its permit.

mod audits;
mod checks;

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use memsweep_domain::bridge::{Program, Runtime};
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_systems::bridge::{BridgeDirs, Child, check_copy};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use wildmatch::WildMatch;

use self::audits::Audits;
pub(crate) use self::checks::Checks;
use crate::cache::Cache;

/// How long a question waits for a child that has its memory and is busy, before it starts another.
/// A light system has answered a dozen by then, and a heavy one has lost little.
const BUSY_CHILD_WAIT: Duration = Duration::from_millis(400);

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
    /// Each with the memory that it reads, if another question may follow.
    working: Vec<(Key, Option<Key>)>,
    /// The longest idle first.
    idle: Vec<Idle>,
}

struct Idle {
    program: Key,
    memory: Key,
    child: Child,
}

/// The right to have one child running.
pub(crate) struct Permit<'a> {
    children: &'a Children,
    program: Key,
    memory: Option<Key>,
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

    /// Waits for room. An idle child that has this `memory` open comes with its own permit.
    pub(crate) async fn acquire(
        &self,
        runtime: &Runtime,
        memory: Option<Key>,
    ) -> (Permit<'_>, Option<Child>) {
        let (program, deadline) = (Key::of("runtime", runtime), Instant::now() + BUSY_CHILD_WAIT);
        loop {
            let changed = self.changed.notified();
            if Instant::now() < deadline && self.pool().is_busy_with(program, memory) {
                let _ = timeout_at(deadline, changed).await;
                continue;
            }
            if let Some(replaced) = self.try_acquire(program, runtime.processes.get(), memory) {
                let wanted = replaced
                    .into_iter()
                    .find(|it| (it.program, Some(it.memory)) == (program, memory));
                return (Permit { children: self, program, memory }, wanted.map(|idle| idle.child));
            }
            changed.await;
        }
    }

    /// `None` if there is no room. Otherwise the idle child, if any, that had the permit.
    fn try_acquire(&self, program: Key, max_own: usize, memory: Option<Key>) -> Option<Vec<Idle>> {
        let mut pool = self.pool();
        let working = pool.working.iter().map(|(program, _)| program);
        let all = working.chain(pool.idle.iter().map(|idle| &idle.program));
        let has_own_room = all.clone().filter(|it| **it == program).count() < max_own;
        let has_room = has_own_room && all.count() < self.capacity;
        let replaced = match pool.idle_with(program, memory) {
            None if has_room => None,
            None => {
                Some(pool.idle.iter().position(|idle| has_own_room || idle.program == program)?)
            }
            ready => ready,
        };
        pool.working.push((program, memory));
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

impl Pool {
    fn idle_with(&self, program: Key, memory: Option<Key>) -> Option<usize> {
        self.idle.iter().position(|it| (it.program, Some(it.memory)) == (program, memory))
    }

    /// Whether a child has this memory, and none that has it is idle.
    fn is_busy_with(&self, program: Key, memory: Option<Key>) -> bool {
        memory.is_some()
            && self.working.contains(&(program, memory))
            && self.idle_with(program, memory).is_none()
    }
}

impl Permit<'_> {
    /// Keeps a child for the next question, if the permit was for a memory.
    pub(crate) fn keep_idle(self, child: Child) {
        if let Some(memory) = self.memory {
            self.children.pool().idle.push(Idle { program: self.program, memory, child });
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut pool = self.children.pool();
        if let Some(at) = pool.working.iter().position(|it| *it == (self.program, self.memory)) {
            pool.working.swap_remove(at);
        }
        self.children.changed.notify_waiters();
    }
}
