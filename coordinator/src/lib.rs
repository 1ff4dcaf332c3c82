//! Hands out sweeps' jobs, and keeps the books.
//!
//! - `service` and `work` turn gRPC requests into commands for `writer`, the one thread that owns the
//!   ledger. It runs commands in groups, and answers only once their group is durable.
//! - `state` is what those commands act on: `sweeps`, `leases` and `calls` are its three parts.
//! - `run` says which jobs are ready, and `tranches` how many of them may begin under a cap.
//! - `accounts`, `token_estimator` and `concurrency` say how hard each provider may be pressed, `prefixes` which call
//!   goes first, and `health` whether any should.
//! - `traces` and `metrics` are what telemetry is told.
//! - `dispatch` keeps the lanes filled; `workers` and `status` say who serves them and how it goes.
//! - `clean` finds what no sweep needs any more, and `backup` sends a copy of the store.
//! - `transfer` carries a bundle to or from a client.
//! - `ceilings` are the operator's limits, and `network` puts the service on a port.

mod admission;
mod clean;
mod metrics;
mod scheduler;
mod server;
mod state;
mod status;
mod sweeps;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use memsweep_planner::Ceilings;
use memsweep_queue::Queue;
use memsweep_store::{Error, Ledger};
use tokio::sync::Notify;

pub use server::network::serve;
pub use server::service::Service;

/// How a coordinator treats its workers and what it finds in the store.
#[derive(Debug, Clone)]
pub struct Options {
    /// How long a worker keeps a job without a heartbeat. Too short, and a stall costs the calls in
    /// flight; too long, and a dead worker's jobs wait that long for another.
    pub lease: Duration,
    /// Whether to carry on with the sweeps and leases that were live when the last coordinator
    /// ended. Without it they are taken to have ended with it.
    pub resume: bool,
    /// What no sweep may exceed.
    pub ceilings: Ceilings,
}

/// Makes a coordinator: its service, and the work that must run for it to answer.
///
/// The work ends when `stop` resolves, or with an error when the store fails. What was answered
/// before is durable either way.
pub fn start(
    ledger: Ledger,
    queue: Arc<dyn Queue>,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(Service, impl Future<Output = Result<(), Error>>), Error> {
    server::backup::remove_leftovers(ledger.folder());
    let offered = Arc::new(Notify::new());
    let state = state::State::recover(ledger, options, Arc::clone(&offered))?;
    let (store, board) = (state.ledger.folder().to_owned(), state.board.subscribe());
    let ceilings = state.options.ceilings.clone();
    let (handle, writer) = writer::Writer::new(state);
    let service = Service::new(handle.clone(), store, board, ceilings);
    let work = async move {
        let written = tokio::task::spawn_blocking(move || writer.run());
        let running = writer::StopOnDrop(handle.clone());
        tokio::select! {
            () = stop => {}
            () = scheduler::dispatch::keep_lanes_filled(&handle, queue.as_ref(), &offered) => {}
        }
        drop(running);
        written.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    };
    Ok((service, work))
}
