//! The one thread that writes the ledger, and the only place where the scheduler and admission meet.
//!
//! It takes every command that is waiting, runs them in one transaction and answers after the
//! commit. The busier it is, the larger the groups, so one disk flush serves many calls.

mod overview;
mod progress;
mod state;
mod suspensions;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use memsweep_store::{Error, Ledger, Result};
use tokio::sync::oneshot;
use tonic::Status;

pub use self::state::Options;
pub(crate) use self::state::State;

const TICK: Duration = Duration::from_millis(100);
/// Bounds how long the first command of a group waits for its answer.
const MAX_GROUP: usize = 1024;
/// A commit takes the CPU of dozens of commands. So commits are spaced out, by this much for each job
/// that is running and might add to the next. A job that runs alone hardly waits.
const SPACING_PER_JOB: Duration = Duration::from_micros(50);
const MAX_SPACING: Duration = Duration::from_millis(4);

type Change = Box<dyn FnOnce(&mut State) -> Result<()> + Send>;

enum Command {
    Run(Change),
    Stop,
}

pub(crate) struct Writer {
    state: State,
    commands: Receiver<Command>,
}

/// A cheap way to reach the writer from any task.
#[derive(Clone)]
pub(crate) struct Handle {
    commands: Sender<Command>,
    store: Arc<Path>,
}

/// Stops the writer when dropped, so that its thread never outlives the work that owns it.
pub(crate) struct StopOnDrop(pub(crate) Handle);

impl Writer {
    pub(crate) fn new(state: State) -> (Handle, Self) {
        let (sender, commands) = mpsc::channel();
        (Handle { commands: sender, store: state.ledger.folder().into() }, Self { state, commands })
    }

    /// Runs until told to stop, or until the ledger fails. Then nobody is answered any more.
    pub(crate) fn run(mut self) -> Result<()> {
        let (mut next_tick, mut last_group, mut stopping) = (Instant::now(), Instant::now(), false);
        while !stopping {
            let first = match self.commands.recv_timeout(TICK) {
                Ok(command) => Some(command),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Command::Stop),
            };
            let jobs = self.state.running_jobs().try_into().unwrap_or(u32::MAX);
            sleep((SPACING_PER_JOB * jobs).min(MAX_SPACING).saturating_sub(last_group.elapsed()));
            // Read before the group, so that a long command expires no lease whose renewal is waiting.
            let now = Instant::now();
            last_group = now;
            let is_tick = now >= next_tick;
            let group = first.into_iter().chain(self.commands.try_iter()).take(MAX_GROUP);
            self.state.transact(|state| {
                for command in group {
                    match command {
                        Command::Run(run) => run(state)?,
                        Command::Stop => stopping = true,
                    }
                }
                if is_tick {
                    state.tick(now, (now - next_tick).saturating_sub(TICK))?;
                    next_tick = now + TICK;
                }
                Ok(())
            })?;
            if is_tick {
                self.state.trim_log()?;
            }
        }
        Ok(())
    }
}

impl Handle {
    /// Runs a command and gives its answer once that is durable. The command runs to its end even
    /// if the caller stops waiting.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> std::result::Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.tell(move |state| {
            let answer = match command(state) {
                Err(fatal @ Error::Sqlite(_)) => return Err(fatal),
                answer => answer.map_err(status),
            };
            state.once_durable(move || _ = reply.send(answer));
            Ok(())
        });
        answer.await.map_err(|_| stopped())?
    }

    /// Reads on another thread and connection, so that neither it nor the writer holds up the other.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Ledger) -> Result<T> + Send + 'static,
    ) -> std::result::Result<T, Status> {
        let store = Arc::clone(&self.store);
        off_thread(move || read(&Ledger::read(&store)?)).await
    }

    /// Runs a command that arranges its own answer.
    pub(crate) fn tell(&self, command: impl FnOnce(&mut State) -> Result<()> + Send + 'static) {
        // If the writer is gone the command is dropped, and with it the sender of its answer.
        let _ = self.commands.send(Command::Run(Box::new(command)));
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = self.0.commands.send(Command::Stop);
    }
}

pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> std::result::Result<T, Status> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Status::aborted(error.to_string()))?.map_err(status)
}

pub(crate) fn stopped() -> Status {
    Status::unavailable("the coordinator has stopped")
}

pub(crate) fn status(error: Error) -> Status {
    match error {
        Error::BadInput(bad) => memsweep_proto::refusal(&bad),
        Error::Unfinished(_) => Status::aborted(error.to_string()),
        Error::Sqlite(_) | Error::Damaged(_) | Error::Io(_) => Status::data_loss(error.to_string()),
    }
}
