//! Which sweeps are being run by a process on this machine.
//!
//! Such a process holds a lock on a file in the store. The system lets go of it however the process
//! ends, and keeps it while the process is only suspended, which no heartbeat could tell apart.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use memsweep_domain::Key;

use crate::Result;
use crate::ledger::{open_lock_file, unusable};

const PREFIX: &str = "lock-";

#[derive(Debug)]
pub struct RunLock {
    file: File,
    path: PathBuf,
}

impl RunLock {
    /// `None` if another process has it, even for an instant.
    pub fn try_acquire(folder: &Path, sweep: &str) -> Result<Option<Self>> {
        let (file, path) =
            (open_lock_file(folder, &file_name(sweep))?, folder.join(file_name(sweep)));
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(unusable(folder, &error).into()),
            Ok(()) => file.set_len(0)?,
        }
        // Its last holder may have removed the file since it was opened.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
            return Ok(None);
        }
        Ok(Some(Self { file, path }))
    }

    /// Says that the sweep has been submitted, and that this worker runs it.
    pub fn name_worker(&self, worker: &str) -> Result<()> {
        Ok((&self.file).write_all(worker.as_bytes())?)
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The locks that are held, by their files' names, each with its worker's name once it has one.
pub struct LocalRuns(HashMap<String, String>);

impl LocalRuns {
    pub fn find(folder: &Path) -> io::Result<Self> {
        let mut held = HashMap::new();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with(PREFIX) {
                let file = File::open(folder.join(&name))?;
                if file.try_lock_shared().is_err() {
                    held.insert(name, io::read_to_string(file)?);
                }
            }
        }
        Ok(Self(held))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a process runs the sweep, or is about to.
    pub fn has_sweep(&self, sweep: &str) -> bool {
        self.0.contains_key(&file_name(sweep))
    }

    pub fn has_submitted(&self, sweep: &str) -> bool {
        self.0.get(&file_name(sweep)).is_some_and(|worker| !worker.is_empty())
    }

    pub fn has_worker(&self, name: &str) -> bool {
        self.0.values().any(|worker| worker == name)
    }
}

fn file_name(sweep: &str) -> String {
    format!("{PREFIX}{:.16}", Key::of("sweep", &sweep))
}
