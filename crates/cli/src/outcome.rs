//! How a command ends.

use std::fmt::Display;
use std::process::ExitCode;

use memsweep_domain::BadInput;
use memsweep_proto::{bad_input, root_cause};
use tonic::Status;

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

#[derive(Debug)]
pub(crate) enum Error {
    /// The user can mend it, and nothing was called.
    BadInput(BadInput),
    Other(String),
}

impl Error {
    pub(crate) fn other(error: impl Display) -> Self {
        Self::Other(error.to_string())
    }

    /// As something to list among other faults.
    pub(crate) fn into_fault(self) -> BadInput {
        match self {
            Self::BadInput(bad) => bad,
            Self::Other(text) => match text.split_once("\n\nhint: ") {
                Some((cause, hint)) => BadInput::new(cause).hint(hint),
                None => BadInput::new(text),
            },
        }
    }

    pub(crate) fn print(&self) -> Exit {
        match self {
            Self::BadInput(bad) => {
                let hint = bad.hint.as_ref().map(|hint| format!("\n\nhint: {hint}"));
                say(format!("error: {bad}{}", hint.unwrap_or_default()));
                Exit::BadInput
            }
            Self::Other(cause) => {
                say(format!("error: {cause}"));
                Exit::Failed
            }
        }
    }
}

impl From<BadInput> for Error {
    fn from(bad: BadInput) -> Self {
        Self::BadInput(bad)
    }
}

impl From<memsweep_store::Error> for Error {
    fn from(error: memsweep_store::Error) -> Self {
        match error {
            memsweep_store::Error::BadInput(bad) => bad.into(),
            error => Self::other(error),
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        bad_input(&status).map_or_else(|| Self::Other(root_cause(&status)), Self::BadInput)
    }
}
