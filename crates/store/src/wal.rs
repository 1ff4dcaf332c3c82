//! Keeps SQLite's write-ahead log short.
//!
//! The log can be emptied only while no reader is using it, which never happens if long reads
//! overlap. So once it is long, new reports wait, in any process, until the writer has emptied it.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::{Ledger, Result};

/// A little more than the log reaches between SQLite's own checkpoints.
const MAX_LOG_BYTES: u64 = 40 << 20;
/// A read that has stalled, such as an export into a pager, must not hold up the others for good.
const MAX_READER_WAIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// SQLite's busy time-out at all other times.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

impl Ledger {
    /// As [`Self::read`], for a read that may take long.
    pub fn read_in_turn(folder: &Path) -> Result<Self> {
        let deadline = Instant::now() + MAX_READER_WAIT;
        loop {
            let ledger = Self::read(folder)?;
            let must_wait = ledger.log_bytes() > MAX_LOG_BYTES && ledger.has_writer();
            if !must_wait || Instant::now() > deadline {
                return Ok(ledger);
            }
            drop(ledger);
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Between transactions, empties a log that is long or idle, unless a reader is using it.
    pub fn trim_log(&self, is_idle: bool) -> Result<()> {
        if self.log_bytes() > if is_idle { 0 } else { MAX_LOG_BYTES } {
            self.empty_log(Duration::ZERO)?;
        }
        Ok(())
    }

    /// False if readers have not let go of it within the time-out.
    pub(crate) fn empty_log(&self, timeout: Duration) -> Result<bool> {
        self.connection.busy_timeout(timeout)?;
        let is_busy = self.first("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        Ok(is_busy? == Some(false))
    }

    fn log_bytes(&self) -> u64 {
        Self::log_file(self.folder()).metadata().map_or(0, |log| log.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_waits_until_a_log_that_readers_have_kept_long_is_emptied() {
        let folder = tempfile::tempdir().unwrap();
        let writer = Ledger::write(folder.path()).unwrap();
        writer.add_payer("first").unwrap();
        let earlier = Ledger::read(folder.path()).unwrap();
        writer
            .execute("INSERT INTO blobs VALUES (x'00', 0, zeroblob(?))", [MAX_LOG_BYTES])
            .unwrap();
        writer.trim_log(false).unwrap();
        assert!(writer.log_bytes() > MAX_LOG_BYTES);

        std::thread::scope(|scope| {
            let later = scope.spawn(|| Ledger::read_in_turn(folder.path()).unwrap().log_bytes());
            std::thread::sleep(4 * POLL_INTERVAL);
            drop(earlier);
            assert!(writer.empty_log(BUSY_TIMEOUT).unwrap());
            assert_eq!(later.join().unwrap(), 0);
        });
    }
}
