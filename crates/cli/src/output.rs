//! Printing to stdout and stderr.

use std::io::{self, ErrorKind, Write};

use comfy_table::{Table, presets};
use memsweep_client::Error;
use memsweep_domain::input::printable;
use serde::Serialize;

/// Writes data to stdout. A closed pipe, as after `| head`, is not an error.
pub(crate) fn print(data: &str) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(data.as_bytes()).and_then(|()| stdout.flush()) {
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
    let _ = writeln!(io::stderr(), "{}", printable(line.as_ref()));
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
