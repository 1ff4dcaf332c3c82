//! Systems that run as programs of their own. `docs/reference/bridge.md` has the protocol.
//!
//! ```text
//! worker ── open, add, flush, search, … ──▶ child ── chat, embeddings ──▶ proxy ──▶ gateway
//! ```
//!
//! - `child` is one open memory, and the operations on it; `link` carries them to its `host`.
//! - `describe` asks a program what it is.
//! - `launch` says how a program is started, `process` runs it, and `supervisor` sees that it ends.
//! - `output` keeps what it prints, and `user_settings` is what it gets of its user's machine.
//! - `proxy` takes the child's model calls, and `meter` makes them, a step at a time. `responses` and
//!   `streaming` put them in the forms that clients ask for.
//! - `snapshot` copies its state, and `sources` names its code.
//! - `dependencies` finds what else it uses, and `fingerprint` hashes that.
//! - `listener` checks whose server a `url` leads to.
//! - `package` is the Python package that a child imports.
//! - `libraries` are the bridges that come with memsweep, and `environment` installs what they need.

mod child;
mod dependencies;
mod describe;
mod environment;
mod fingerprint;
mod host;
mod launch;
mod libraries;
mod link;
mod listener;
mod meter;
mod output;
mod package;
mod process;
mod proxy;
mod responses;
mod snapshot;
mod sources;
mod streaming;
#[cfg(unix)]
mod supervisor;
mod user_settings;

use std::path::PathBuf;

use memsweep_domain::{Failure, Reason};

pub use self::child::{Child, Effect, Opening, Origin};
pub use self::dependencies::check_dependencies;
pub use self::describe::{Described, describe};
pub use self::libraries::{Library, find_library, libraries};
pub use self::link::finish_closing;
pub use self::meter::{Meter, Silence, Spent};
pub use self::output::Log;
pub use self::sources::{check_copy, hash_sources, relative};
#[cfg(unix)]
pub use self::supervisor::supervise_if_asked;

/// In a child's folder, how its program ended, for people to read.
const EXIT_FILE: &str = "exit";

/// Where things are on the machine that runs a bridged system.
#[derive(Debug, Clone)]
pub struct BridgeDirs {
    /// What a sweep's paths are relative to. It is absolute.
    pub root: PathBuf,
    /// Where the makers' environments are kept, if there is anywhere.
    pub environments: Option<PathBuf>,
    /// Whether the machine is that of the sweep's author, whose GPUs and model caches a system may use.
    pub is_own_machine: bool,
    pub console: Console,
}

/// Where a system's output goes.
#[derive(Debug, Clone, Copy)]
pub enum Console {
    /// To its job's log.
    Captured,
    /// Also to this function, line by line.
    Echoed(fn(&str)),
    /// To this process's terminal, from which it can read too.
    Attached,
}

fn failed(detail: impl Into<String>) -> Failure {
    Failure::new(Reason::SystemFailed, detail)
}

fn secret() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    format!("{:.32}", memsweep_domain::Key(bytes))
}

/// Runs work on files, so that heartbeats and replies do not wait for it.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?
}
