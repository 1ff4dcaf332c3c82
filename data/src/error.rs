use std::io;
use std::path::Path;

/// Why a dataset could not be fetched or checked: the place, then the root cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FetchError(String);

/// For `map_err`, where the cache could not be read or written.
pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> FetchError {
    move |error| FetchError(format!("cannot use {}: {}", path.display(), error.into()))
}

/// Why one try at a download failed.
#[derive(Debug)]
pub(crate) enum AttemptError {
    /// The archive did not arrive whole.
    Transient(String),
    /// The address does not serve the pinned data, so a retry would not help.
    Permanent(String),
    Disk(FetchError),
}

impl AttemptError {
    pub(crate) fn at(self, url: &str) -> FetchError {
        let url = without_password(url);
        match self {
            Self::Transient(cause) => FetchError(format!("cannot download {url}: {cause}")),
            Self::Permanent(cause) => FetchError(format!("cannot use {url}: {cause}")),
            Self::Disk(error) => error,
        }
    }
}

impl From<FetchError> for AttemptError {
    fn from(error: FetchError) -> Self {
        Self::Disk(error)
    }
}

fn without_password(url: &str) -> String {
    let Ok(mut parsed) = reqwest::Url::parse(url) else { return url.to_owned() };
    // This fails only on an address that has no place for a password.
    let _ = parsed.set_password(None);
    parsed.into()
}
