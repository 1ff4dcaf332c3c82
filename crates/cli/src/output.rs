//! The two streams, and tables for them.

use std::io::{self, ErrorKind, Write};

use comfy_table::{Table, presets};
use memsweep_domain::input::printable;

use crate::outcome::Error;

/// Writes data to stdout. A reader that has seen enough, as `head` has, is no error.
pub(crate) fn print(data: &str) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(data.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::other(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to stderr. If that is closed, the work goes on unseen.
pub(crate) fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", printable(line.as_ref()));
}

/// `None` if there are no rows.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| printable(&cell).replace('\n', " "))));
    (!table.is_empty()).then(|| table.trim_fmt() + "\n")
}

/// Asks, and takes anything but a yes for a no.
pub(crate) fn agrees(question: &str) -> bool {
    say(format!("{question} [y/N]"));
    let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
