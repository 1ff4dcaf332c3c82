//! Printing to stdout and stderr.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use comfy_table::{Table, presets};
use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::input::printable;
use serde::Serialize;

use crate::signals;

/// How long output may go unread once the process has been asked to stop.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// Writes data to stdout. A closed pipe, as after `| head`, is not an error.
pub(crate) fn print(data: &str) -> Result<(), Error> {
    match write_interruptibly(io::stdout(), data.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::other(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(data: &impl Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(data).map_err(Error::other)? + "\n"))
}

/// Writes a line to stderr. A closed stderr is ignored, so that the work goes on.
pub(crate) fn say(line: impl AsRef<str>) {
    let _ = Stderr.write((printable(line.as_ref()) + "\n").as_bytes());
}

/// The standard error, as a stream that cannot keep the process from stopping.
pub(crate) struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_interruptibly(io::stderr(), bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A caught signal does not end a write to a full pipe, so that is left to a thread of its own.
fn write_interruptibly(mut stream: impl Write + Send + 'static, bytes: &[u8]) -> io::Result<()> {
    let mut write = move |bytes: &[u8]| stream.write_all(bytes).and_then(|()| stream.flush());
    if !signals::are_caught() {
        return write(bytes);
    }
    let (bytes, (done, outcome)) = (bytes.to_owned(), mpsc::channel());
    std::thread::Builder::new().spawn(move || done.send(write(&bytes)))?;
    loop {
        match outcome.recv_timeout(WRITE_TIMEOUT) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) if !signals::was_interrupted() => {}
            Err(_) => return Err(io::Error::other("it was not being read")),
        }
    }
}

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| printable(&cell).replace('\n', " "))));
    (!table.is_empty()).then(|| table.trim_fmt() + "\n")
}

/// Asks a question. Any answer but "y" or "yes" means no.
pub(crate) fn confirm(question: &str) -> bool {
    say(format!("{question} [y/N]"));
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

/// For a change that cannot be undone. `refusal` says what has then not happened.
pub(crate) fn confirm_or_refuse(yes: bool, question: &str, refusal: &str) -> Result<(), BadInput> {
    if yes || (io::stdin().is_terminal() && confirm(question)) {
        return Ok(());
    }
    Err(BadInput::new(refusal).hint("add --yes to go on without being asked"))
}
