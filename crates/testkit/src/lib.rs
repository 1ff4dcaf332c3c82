//! What the tests of memsweep share: the outside material, and servers on loopback.

mod memory;
mod process;
mod redis;
mod scribe;
mod server;
mod simulator;

use std::io::Write;
use std::path::{Path, PathBuf};

pub use memory::{Fate, MemoryService, Stored};
pub use process::{Process, eventually, free_port};
pub use redis::Redis;
pub use scribe::scribe;
pub use server::{Reply, Request, Server};
pub use simulator::Simulator;

/// The folder of real datasets, goldens and the provider simulator, if it is there.
///
/// It is `MEMSWEEP_SHARED`, or `../shared` from the project's root.
pub fn shared() -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = root.join(std::env::var_os("MEMSWEEP_SHARED").unwrap_or("../shared".into()));
    folder.canonicalize().ok().or_else(|| skip("the shared folder (set MEMSWEEP_SHARED)"))
}

/// Says that the running test is skipped for lack of something. In CI, fails it instead.
pub fn skip<T>(missing: &str) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "CI needs {missing}");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Straight to the stream, because the test runner swallows what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped {test}: it needs {missing}");
    None
}
