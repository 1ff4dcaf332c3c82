//! A child process that never outlives its worker.

use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::EXIT_FILE;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Process {
    /// The program's supervisor, if it has one.
    child: Child,
    is_supervised: bool,
    exit_file: PathBuf,
}

impl Process {
    /// With no `output` it has this process's terminal, which a supervisor would take from it.
    /// `folder` is deleted with it.
    pub(super) fn start(
        mut command: Command,
        folder: &Path,
        output: Option<PipeWriter>,
    ) -> io::Result<Self> {
        let is_supervised = cfg!(unix) && output.is_some();
        if let Some(output) = output {
            #[cfg(unix)]
            {
                command = super::supervisor::command(&command, folder)?;
            }
            command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        }
        Ok(Self { child: command.spawn()?, is_supervised, exit_file: folder.join(EXIT_FILE) })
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
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_supervised {
            let _ = self.child.kill();
        }
        // Waiting closes the supervisor's stdin, which tells it to end the program.
        let _ = self.child.wait();
    }
}
