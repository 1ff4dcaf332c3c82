//! A child process that never outlives its worker, and the last of what it printed.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use memsweep_domain::input::excerpt;

use super::EXIT_FILE;

const MAX_BYTES_KEPT: usize = 16 << 10;
const MAX_LINES_SHOWN: usize = 12;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Process {
    /// On Unix, the program's supervisor.
    child: Child,
    exit_file: PathBuf,
    printed: Arc<Mutex<Vec<u8>>>,
}

impl Process {
    /// Starts a process, and drains its output so that it never blocks. `folder` is deleted with it.
    pub(super) fn start(mut command: Command, folder: &Path) -> io::Result<Self> {
        #[cfg(unix)]
        {
            command = super::supervisor::command(&command, folder)?;
        }
        let (mut output, input) = io::pipe()?;
        let child =
            command.stdin(Stdio::piped()).stdout(input.try_clone()?).stderr(input).spawn()?;
        let process = Self { child, exit_file: folder.join(EXIT_FILE), printed: Arc::default() };

        let printed = Arc::clone(&process.printed);
        std::thread::Builder::new().spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                let mut printed = printed.lock().unwrap_or_else(PoisonError::into_inner);
                printed.extend(&chunk[..length]);
                let excess = printed.len().saturating_sub(MAX_BYTES_KEPT);
                // Drop whole lines, since half of a secret would not be redacted.
                let cut = printed.iter().skip(excess).position(|byte| *byte == b'\n');
                let cut = if excess > 0 { excess + cut.unwrap_or(0) } else { 0 };
                printed.drain(..cut);
            }
        })?;
        Ok(process)
    }

    /// Waits for the program to end, and says how it did.
    pub(super) async fn ended(&mut self) -> String {
        loop {
            match (std::fs::read_to_string(&self.exit_file), self.child.try_wait()) {
                (Ok(outcome), _) if !outcome.is_empty() => return outcome,
                (_, Ok(Some(status))) => return format!("it ended ({status})"),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    pub(super) fn printed(&self) -> Vec<u8> {
        self.printed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        #[cfg(not(unix))]
        let _ = self.child.kill();
        // Waiting closes the supervisor's stdin, which tells it to end the program.
        let _ = self.child.wait();
    }
}

pub(super) fn last_lines(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.tail(MAX_LINES_SHOWN).map(|line| excerpt(line, 300)).join("\n")
}
