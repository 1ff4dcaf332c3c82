//! Schedules sweeps' jobs, admits their calls, and writes the ledger.
//!
//! ```text
//! server ──commands──▶ writer ─┬─▶ scheduler    which job runs where
//!    │                   ▲     └─▶ admission    which call may start
//!    ▼                   │
//! reads beside it     dispatch ──tickets──▶ queue
//! ```
//!
//! - `server` turns gRPC into commands for `writer`, the one thread that writes the ledger.
//! - `scheduler` and `admission` each own their state, and know nothing of each other.
//! - `submission`, `clean` and `status` do their slow reading beside the writer. `delete` cannot.
//! - `standalone` lends admission to calls that belong to no sweep.

mod admission;
mod clean;
mod delete;
mod dispatch;
mod metrics;
mod scheduler;
mod server;
mod standalone;
mod status;
mod submission;
mod writer;

use std::sync::Arc;

use memsweep_queue::Queue;
use memsweep_store::{Error, Ledger};

pub use metrics::Meters;
pub use server::network::serve;
pub use server::service::Service;
pub use standalone::standalone_ledger;
pub use writer::Options;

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
    server::transfer::remove_unsent_backups(ledger.folder());
    let state = writer::State::recover(ledger, options)?;
    let jobs_ready = Arc::clone(&state.jobs_ready);
    let (store, status) = (state.ledger.folder().to_owned(), state.status.subscribe());
    let (handle, writer) = writer::Writer::new(state);
    let service = Service::new(handle.clone(), Arc::clone(&queue), store, status);
    let work = async move {
        let written = tokio::task::spawn_blocking(move || writer.run());
        let running = writer::StopOnDrop(handle.clone());
        tokio::select! {
            () = stop => {}
            () = dispatch::keep_lanes_filled(&handle, queue.as_ref(), &jobs_ready) => {}
        }
        drop(running);
        written.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    };
    Ok((service, work))
}
