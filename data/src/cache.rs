//! The life of a cached dataset: download, unpack beside its place, check, rename into place.
//!
//! A folder under a dataset's own name has therefore passed its check, and readers need no lock.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;

use crate::dataset::{Check, Dataset, mismatch};
use crate::entry::CacheEntry;
use crate::error::{AttemptError, FetchError};
use crate::{archive, download};

const GITHUB: &str = "https://codeload.github.com";

const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];

#[derive(Debug, Clone)]
pub struct Cache {
    /// Holds one folder for each dataset and commit. It is made when first needed.
    pub folder: PathBuf,
    /// Replaces `https://codeload.github.com` in `{mirror}/{repository}/tar.gz/{commit}`.
    pub mirror: Option<String>,
}

impl Cache {
    /// `memsweep` in the user's cache folder, if the user has a home.
    pub fn root() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("memsweep"))
    }

    pub fn default_folder() -> Option<PathBuf> {
        Some(Self::root()?.join("datasets"))
    }

    /// The dataset's folder, if it is there with all its parts. No file is read.
    pub fn find(&self, dataset: &Dataset) -> Option<PathBuf> {
        let place = self.place(dataset);
        dataset.folders.iter().all(|folder| place.join(folder).is_dir()).then_some(place)
    }

    /// The dataset's folder, in upstream's layout. Downloads it only if it is absent.
    ///
    /// `on_bytes` gets the running total of the download, which starts again with each try.
    pub async fn fetch(
        &self,
        dataset: &Dataset,
        mut on_bytes: impl Fn(u64) + Send,
    ) -> Result<PathBuf, FetchError> {
        if let Some(folder) = self.find(dataset) {
            return Ok(folder);
        }
        let entry = Arc::new(CacheEntry::wait_for(self.place(dataset)).await?);
        // Whoever held the lock may have done the work.
        if let Some(folder) = self.find(dataset) {
            return Ok(folder);
        }

        let url = self.url(dataset);
        let mut pauses = RETRY_DELAYS.into_iter();
        loop {
            match (try_once(&url, dataset, &entry, &mut on_bytes).await, pauses.next()) {
                (Ok(()), _) => return Ok(self.place(dataset)),
                (Err(AttemptError::Transient(_)), Some(pause)) => tokio::time::sleep(pause).await,
                (Err(error), _) => return Err(error.at(&url)),
            }
        }
    }

    /// Hashes or counts a cached copy again. One that was altered is moved aside, so that the next
    /// fetch replaces it. Gives its new place.
    pub fn set_aside_if_altered(&self, dataset: &Dataset) -> Result<Option<PathBuf>, FetchError> {
        let place = self.place(dataset);
        let is_intact = || match self.find(dataset) {
            Some(folder) => mismatch(dataset, &folder).map(|it| it.is_none()),
            None => Ok(false),
        };
        // An intact copy needs no lock, so a cache may be read-only.
        if !place.exists() || matches!(is_intact(), Ok(true)) {
            return Ok(None);
        }
        let entry = CacheEntry::block_for(place)?;
        // Whoever held the lock may have repaired it.
        if is_intact()? { Ok(None) } else { entry.set_aside() }
    }

    fn place(&self, dataset: &Dataset) -> PathBuf {
        self.folder.join(format!("{}-{:.12}", dataset.name, dataset.commit))
    }

    fn url(&self, dataset: &Dataset) -> String {
        let origin = self.mirror.as_deref().unwrap_or(GITHUB).trim_end_matches('/');
        format!("{origin}/{}/tar.gz/{}", dataset.repository, dataset.commit)
    }
}

async fn try_once(
    url: &str,
    dataset: &Dataset,
    entry: &Arc<CacheEntry>,
    on_bytes: impl FnMut(u64),
) -> Result<(), AttemptError> {
    let tarball = download::get(url, download::LIMITS, on_bytes).await?;
    // The thread shares the lock, since it runs on if this future is dropped.
    let (dataset, entry) = (dataset.clone(), Arc::clone(entry));
    let installing = tokio::task::spawn_blocking(move || install(&tarball, &dataset, &entry));
    installing.await.map_err(|stopped| AttemptError::Permanent(stopped.to_string()))?
}

fn install(tarball: &[u8], dataset: &Dataset, entry: &CacheEntry) -> Result<(), AttemptError> {
    entry.fill(|staging| {
        let commit = archive::unpack(tarball, archive::LIMITS, dataset, staging)?;
        // Where there is a digest, that alone decides.
        if matches!(dataset.check, Check::Counts(_)) && commit != dataset.commit {
            let cause =
                format!("it is of commit {}, not {}", commit.escape_debug(), dataset.commit);
            return Err(AttemptError::Permanent(cause));
        }
        mismatch(dataset, staging)?.map_or(Ok(()), |it| Err(AttemptError::Permanent(it)))
    })
}
