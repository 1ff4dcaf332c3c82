//! What the tests of memsweep share: the outside material, and servers on loopback.

mod memory;
mod process;
mod redis;
mod scribe;
mod server;
mod simulator;

use std::path::{Path, PathBuf};

pub use memory::{Fate, MemoryService, Stored};
pub use memsweep_testkit_macros::needs;
pub use process::{Process, eventually, free_port};
pub use redis::Redis;
pub use scribe::scribe;
pub use server::{Reply, Request, Server};
pub use simulator::Simulator;

/// The folder of real datasets and goldens: `MEMSWEEP_SHARED`, or `../shared` from the project's root.
pub fn shared() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = root.join(std::env::var_os("MEMSWEEP_SHARED").unwrap_or("../shared".into()));
    folder.canonicalize().expect("the shared folder: set MEMSWEEP_SHARED")
}
