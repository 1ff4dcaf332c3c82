use std::fmt::Display;

use memsweep_domain::BadInput;
use memsweep_proto::{bad_input, root_cause};
use tonic::Status;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The user can fix it, and no provider was called.
    #[error(transparent)]
    BadInput(#[from] BadInput),
    /// Anything else. The text may end with a hint.
    #[error("{0}")]
    Other(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn other(error: impl Display) -> Self {
        Self::Other(error.to_string())
    }

    /// Separates the cause from the hint, for listing it among other problems.
    pub fn into_bad_input(self) -> BadInput {
        match self {
            Self::BadInput(bad) => bad,
            Self::Other(text) => match text.split_once("\n\nhint: ") {
                Some((cause, hint)) => BadInput::new(cause).hint(hint),
                None => BadInput::new(text),
            },
        }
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
