//! The process that stands between a worker and a program, and ends all that the program has started.
//!
//! It is this binary under another name. It acts when the program exits, or when its own stdin closes,
//! as that does however the worker ends. A helper may have left the program's process group and lost its
//! parent. Linux hands such orphans to the supervisor; elsewhere they are found by a variable.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait, waitpid};

use super::EXIT_FILE;

const FLAG: &str = "--supervise";
/// Every process of a child inherits this variable, whose value is its folder.
const MARKER: &str = "MEMSWEEP_CHILD";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The command that runs `program` under a supervisor. `folder` is deleted when that ends.
pub(super) fn command(program: &Command, folder: &Path) -> io::Result<Command> {
    // This path still works after an upgrade has replaced the binary.
    let binary =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let mut command = Command::new(binary);
    command
        .arg0("memsweep")
        .arg(FLAG)
        .arg(folder)
        .arg(program.get_program())
        .args(program.get_args());
    command.env_clear().envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(program.get_current_dir().unwrap_or(folder));
    // In a group of its own, which Ctrl-C does not reach: the worker decides when it ends.
    command.process_group(0);
    Ok(command)
}

/// `main` has to call this first. `None` if this process is no supervisor.
pub fn supervise_if_asked() -> Option<ExitCode> {
    let mut args = env::args_os().skip(1);
    args.next().filter(|first| first == FLAG)?;
    let (folder, program) = (PathBuf::from(args.next()?), args.next()?);
    let (open, stdin_closed) = mpsc::channel::<()>();
    thread::spawn(move || (io::stdin().read(&mut [0]), drop(open)));

    let outcome = match supervise(&program, args, &folder, &stdin_closed) {
        Ok(status) => status.map(|status| format!("it ended ({status})")).unwrap_or_default(),
        Err(error) => format!("cannot start `{}`: {error}", program.display()),
    };
    let _ = fs::write(folder.join(EXIT_FILE), outcome);
    // The worker may still be copying the state.
    let _ = stdin_closed.recv();
    let _ = fs::remove_dir_all(folder);
    Some(ExitCode::SUCCESS)
}

/// Returns once the program and its helpers have ended. Gives its status, unless it had to be killed.
fn supervise(
    program: &OsStr,
    args: impl Iterator<Item = OsString>,
    folder: &Path,
    stdin_closed: &Receiver<()>,
) -> io::Result<Option<ExitStatus>> {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let mut command = Command::new(program);
    command.args(args).env(MARKER, folder).stdin(Stdio::null()).process_group(0);
    let program = Pid::from_child(&command.spawn()?);
    let status = loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == program => {
                break Some(ExitStatus::from_raw(status.as_raw()));
            }
            Ok(Some(_orphan)) => {}
            _ if stdin_closed.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) => {}
            _ => break None,
        }
    };
    let _ = kill_process_group(program, Signal::KILL);
    if cfg!(target_os = "linux") {
        // Each round makes orphans of the next generation.
        while kill_children() > 0 {}
    } else {
        let _ = waitpid(Some(program), WaitOptions::empty());
        kill_marked(folder);
    }
    Ok(status)
}

/// Kills and reaps the children of this process, and counts them.
fn kill_children() -> usize {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|it| it.file_name());
    // Waiting fails for any process that is not our child.
    let end = |pid: &Pid| match waitpid(Some(*pid), WaitOptions::NOHANG) {
        Ok(None) => kill_process(*pid, Signal::KILL)
            .and_then(|()| waitpid(Some(*pid), WaitOptions::empty()))
            .is_ok(),
        reaped => reaped.is_ok(),
    };
    names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?)).filter(end).count()
}

fn kill_marked(folder: &Path) {
    let marker = format!(" {MARKER}={}", folder.display());
    // This user's processes, each with its variables.
    let listed = Command::new("/bin/ps").args(["xeww", "-o", "pid=", "-o", "command="]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    for line in String::from_utf8_lossy(&listed).lines().filter(|line| line.contains(&marker)) {
        let pid = line.split_whitespace().next().and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        let _ = pid.map(|pid| kill_process(pid, Signal::KILL));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[memsweep_testkit::needs("ps")]
    #[test]
    fn only_the_processes_of_one_child_are_killed_by_their_variable() {
        let start = || {
            let folder = tempfile::tempdir().expect("a folder");
            let mut shell = Command::new("sh");
            shell.args(["-c", "echo; read _; exit 0"]).env(MARKER, folder.path());
            let mut shell =
                shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a shell");
            shell.stdout.as_mut().expect("a pipe").read_exact(&mut [0]).expect("its first line");
            (folder, shell)
        };
        let (ours, other) = (start(), start());
        kill_marked(ours.0.path());
        let signals = [ours, other].map(|(_, mut shell)| shell.wait().expect("a child").signal());
        assert_eq!(signals, [Some(Signal::KILL.as_raw()), None]);
    }
}
