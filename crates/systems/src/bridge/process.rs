//! A child process that never outlives its worker, and the last of what it printed.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use memsweep_domain::input::excerpt;

const MAX_BYTES_KEPT: usize = 16 << 10;
const MAX_LINES_SHOWN: usize = 12;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Process {
    child: Child,
    /// A shell that kills the child's process group when its stdin closes, as it does when the worker ends.
    watchdog: Option<Child>,
    printed: Arc<Mutex<Vec<u8>>>,
}

impl Process {
    /// Starts a process, and drains its output so that it never blocks. `folder` is deleted with it.
    pub(super) fn start(mut command: Command, folder: &Path) -> io::Result<Self> {
        let (mut output, input) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
        let child = apart(&mut command).spawn()?;
        let mut process = Self { child, watchdog: None, printed: Arc::default() };
        if cfg!(unix) {
            let mut watchdog = Command::new("/bin/sh");
            let script = r#"read _; kill -s KILL -- "-$1"; rm -rf "$2""#;
            watchdog
                .args(["-c", script, "memsweep-guardian", &process.child.id().to_string()])
                .arg(folder);
            watchdog.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            process.watchdog = Some(apart(&mut watchdog).spawn()?);
        }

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

    pub(super) async fn ended(&mut self) -> Option<ExitStatus> {
        loop {
            match self.child.try_wait() {
                Ok(None) => tokio::time::sleep(POLL_INTERVAL).await,
                ended => return ended.ok().flatten(),
            }
        }
    }

    pub(super) fn printed(&self) -> Vec<u8> {
        self.printed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        if let Some(mut watchdog) = self.watchdog.take() {
            // Waiting closes its input. The child is reaped later, so its group's number is not reused.
            let _ = watchdog.wait();
        }
        let _ = self.child.wait();
    }
}

/// In a group of its own, which Ctrl-C does not reach: the worker decides when it ends.
fn apart(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command
}

pub(super) fn last_lines(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.tail(MAX_LINES_SHOWN).map(|line| excerpt(line, 300)).join("\n")
}
