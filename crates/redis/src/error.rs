//! Which of Redis's errors pass by themselves, and what to do about the others.

use memsweep_domain::{BadInput, certificate};
use redis::{ErrorKind, RedisError};

pub(crate) const ENCODING_HINT: &str = "write it as redis://USER:PASSWORD@HOST:6379, with `%`, `/`, `#` and `?` in the password encoded as %25, %2F, %23 and %3F";

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// It is down, starting or failing over.
    #[error("Redis is away: {0}")]
    Away(String),
    #[error("Redis has no such lane; is it the one that the coordinator uses?")]
    NoSuchLane,
    #[error("Redis wants another user or password; {ENCODING_HINT}")]
    WrongPassword,
    /// Someone has to change its settings, or ours.
    #[error("Redis refuses: {cause}; {hint}")]
    Refused { cause: String, hint: String },
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        let cause = error.to_string();
        if let Some(hint) =
            certificate::hint(&cause, "give --redis-ca the certificate that signed it")
        {
            return Self::Refused { cause, hint };
        }
        let hint = match error.code() {
            _ if error.kind() == ErrorKind::AuthenticationFailed => return Self::WrongPassword,
            Some("NOAUTH" | "WRONGPASS") => return Self::WrongPassword,
            Some("NOGROUP") => return Self::NoSuchLane,
            _ if error.is_io_error() => return Self::Away(cause),
            Some(
                "LOADING" | "BUSY" | "CLUSTERDOWN" | "TRYAGAIN" | "MOVED" | "ASK" | "MASTERDOWN"
                | "UNBLOCKED",
            ) => {
                return Self::Away(cause);
            }
            Some("OOM") => "give it more memory",
            Some("READONLY") => "name the primary, and not a replica",
            _ if cause.contains("switch database") => "in cluster mode there is only database 0",
            _ => {
                "memsweep needs Redis 7 or later, and the rights that its manual lists under Redis"
            }
        };
        Self::Refused { cause, hint: hint.into() }
    }
}

impl Error {
    /// With its hint apart, as a command prints it.
    pub fn into_bad_input(self) -> BadInput {
        match self {
            Self::WrongPassword => {
                BadInput::new("Redis wants another password").hint(ENCODING_HINT)
            }
            Self::Refused { cause, hint } => BadInput::new(cause).hint(hint),
            Self::Away(_) | Self::NoSuchLane => BadInput::new(self.to_string())
                .hint("check that it runs at that address, and whether it needs rediss://"),
        }
    }
}
