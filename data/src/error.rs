use std::io;
use std::path::{Path, PathBuf};

/// Why a dataset could not be fetched or checked. Each message is whole: place, then root cause.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The archive did not arrive whole, in any of several tries.
    #[error("cannot download {url}: {cause}")]
    Unavailable {
        /// The archive's address, less any password.
        url: String,
        cause: String,
    },
    /// The address does not serve the pinned data, and trying again would not help.
    #[error("cannot use {url}: {cause}")]
    Unusable {
        /// The archive's address, less any password.
        url: String,
        cause: String,
    },
    /// The cache could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Disk { path: PathBuf, cause: io::Error },
}

#[derive(Debug)]
pub(crate) enum AttemptError {
    Transient(String),
    Permanent(String),
    Disk(DiskError),
}

impl AttemptError {
    pub(crate) fn at(self, url: &str) -> FetchError {
        let url = without_password(url);
        match self {
            Self::Transient(cause) => FetchError::Unavailable { url, cause },
            Self::Permanent(cause) => FetchError::Unusable { url, cause },
            Self::Disk(error) => error.into(),
        }
    }
}

fn without_password(url: &str) -> String {
    let Ok(mut parsed) = reqwest::Url::parse(url) else { return url.to_owned() };
    // This fails only on an address that has no place for a password.
    let _ = parsed.set_password(None);
    parsed.into()
}

#[derive(Debug)]
pub(crate) struct DiskError(PathBuf, io::Error);

impl DiskError {
    /// For `map_err`.
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |error| Self(path.to_owned(), error.into())
    }
}

impl From<DiskError> for AttemptError {
    fn from(error: DiskError) -> Self {
        Self::Disk(error)
    }
}

impl From<DiskError> for FetchError {
    fn from(DiskError(path, cause): DiskError) -> Self {
        Self::Disk { path, cause }
    }
}
