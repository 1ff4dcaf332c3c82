//! One dataset's place in the cache, and the lock that guards it.
//!
//! ```text
//! atlas-dbe076344d19/           complete or absent, since only a rename creates or removes it
//! atlas-dbe076344d19.partial/   being unpacked, or left by a process that was killed
//! atlas-dbe076344d19.edited-1/  a copy that no longer matched, kept because it may be a user's work
//! atlas-dbe076344d19.lock       never removed, or two processes could each lock a file of that name
//! ```

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{AttemptError, FetchError, at};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct CacheEntry {
    place: PathBuf,
    /// The system releases it when this is dropped or the process dies.
    lock: File,
}

impl CacheEntry {
    /// Polls for the lock: a thread blocked on it would keep the process alive after Ctrl-C.
    pub(crate) async fn wait_for(place: PathBuf) -> Result<Self, FetchError> {
        let entry = Self::unlocked(place)?;
        loop {
            match entry.lock.try_lock() {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
                locked => break locked.map_err(at(&entry.place))?,
            }
        }
        Ok(entry)
    }

    /// Blocks until the lock is free.
    pub(crate) fn block_for(place: PathBuf) -> Result<Self, FetchError> {
        let entry = Self::unlocked(place)?;
        entry.lock.lock().map_err(at(&entry.place))?;
        Ok(entry)
    }

    fn unlocked(place: PathBuf) -> Result<Self, FetchError> {
        if let Some(cache) = place.parent() {
            fs::create_dir_all(cache).map_err(at(cache))?;
        }
        let path = place.with_added_extension("lock");
        let lock = File::create(&path).map_err(at(&path))?;
        Ok(Self { place, lock })
    }

    /// Has `build` write a temporary folder, and renames that into place if it succeeds.
    pub(crate) fn fill(
        &self,
        build: impl FnOnce(&Path) -> Result<(), AttemptError>,
    ) -> Result<(), AttemptError> {
        let partial = self.place.with_added_extension("partial");
        remove(&partial)?;
        fs::create_dir(&partial).map_err(at(&partial))?;
        if let Err(error) = build(&partial) {
            // The build's error matters more, and the next try clears what is left.
            let _ = remove(&partial);
            return Err(error);
        }
        self.set_aside()?;
        Ok(fs::rename(&partial, &self.place).map_err(at(&self.place))?)
    }

    /// Moves the copy out of the way, if there is one, and gives its new place.
    pub(crate) fn set_aside(&self) -> Result<Option<PathBuf>, FetchError> {
        let mut names =
            (1..u32::MAX).map(|n| self.place.with_added_extension(format!("edited-{n}")));
        let Some(aside) = names.find(|name| !name.exists()).filter(|_| self.place.is_dir()) else {
            return Ok(None);
        };
        fs::rename(&self.place, &aside).map_err(at(&self.place))?;
        Ok(Some(aside))
    }
}

fn remove(folder: &Path) -> Result<(), FetchError> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(at(folder)),
    }
}
