//! How a command ends.

use std::process::ExitCode;

use memsweep_client::Error;

use crate::output::say;

/// The exit codes, which are part of the public contract.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Unscored = 3,
    Regressed = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub(crate) fn print_error(error: &Error) -> Exit {
    let (hint, exit) = match error {
        Error::BadInput(bad) => (bad.hint.as_ref(), Exit::BadInput),
        Error::Other(_) => (None, Exit::Failed),
    };
    let hint = hint.map(|hint| format!("\n\nhint: {hint}")).unwrap_or_default();
    say(format!("error: {error}{hint}"));
    exit
}
