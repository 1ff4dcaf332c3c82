//! The life of a cached dataset: download, unpack beside its place, check, rename into place.
//!
//! A folder under a dataset's own name has therefore passed its check, and readers need no lock.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;

use crate::dataset::{Check, Dataset, Host, mismatch};
use crate::entry::CacheEntry;
use crate::error::{AttemptError, FetchError};
use crate::{archive, download};

const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];

#[derive(Debug, Clone)]
pub struct Cache {
    /// Holds one folder for each dataset and commit. It is made when first needed.
    pub folder: PathBuf,
    /// Replaces the scheme and the host of each address.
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
        dataset
            .parts()
            .all(|part| place.join(part).exists())
            .then(|| self.benchmark_folder(dataset))
    }

    /// The dataset's folder, in upstream's layout. Downloads it only if it is absent.
    ///
    /// `on_bytes` gets the running total of the download, which starts again with each try.
    pub async fn fetch(
        &self,
        dataset: &Dataset,
        on_bytes: impl Fn(u64) + Send + Sync,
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
        let mut files = Vec::new();
        for name in dataset.files() {
            let before: usize = files.iter().map(|(_, bytes): &(_, Vec<u8>)| bytes.len()).sum();
            let (url, on_bytes) =
                (format!("{url}/{name}"), |bytes| on_bytes(before as u64 + bytes));
            files.push((
                name,
                retry(&url, || download::get(&url, download::LIMITS, on_bytes)).await?,
            ));
        }
        if files.is_empty() {
            retry(&url, || fetch_archive(&url, dataset, &entry, &on_bytes)).await?;
        } else {
            let write = move |_: &Dataset, staging: &Path| write_files(&files, staging);
            install(dataset, &entry, write).await.map_err(|error| error.at(&url))?;
        }
        Ok(self.benchmark_folder(dataset))
    }

    /// Hashes or counts a cached copy again. One that was altered is moved aside, so that the next
    /// fetch replaces it. Gives its new place.
    pub fn set_aside_if_altered(&self, dataset: &Dataset) -> Result<Option<PathBuf>, FetchError> {
        let place = self.place(dataset);
        let is_intact = || match self.find(dataset) {
            Some(_) => mismatch(dataset, &place).map(|it| it.is_none()),
            None => Ok(false),
        };
        // An intact copy needs no lock, so a cache may be read-only.
        if !place.exists() || matches!(is_intact(), Ok(true)) {
            return Ok(None);
        }
        let entry = CacheEntry::block_for(place.clone())?;
        // Whoever held the lock may have repaired it.
        if is_intact()? { Ok(None) } else { entry.set_aside() }
    }

    fn benchmark_folder(&self, dataset: &Dataset) -> PathBuf {
        self.folder.join(format!("{}-{:.12}", dataset.benchmark(), dataset.commit))
    }

    fn place(&self, dataset: &Dataset) -> PathBuf {
        let mut place = self.benchmark_folder(dataset);
        place.extend(dataset.horizon());
        place
    }

    /// That of its archive, or of the folder of its files.
    fn url(&self, dataset: &Dataset) -> String {
        let Dataset { repository, commit, root, .. } = dataset;
        let (origin, path) = match dataset.host {
            None => ("https://codeload.github.com", format!("{repository}/tar.gz/{commit}")),
            Some(Host::Github) => (
                "https://raw.githubusercontent.com",
                format!("{repository}/{commit}/{}", root.display()),
            ),
            Some(Host::HuggingFace) => {
                ("https://huggingface.co", format!("datasets/{repository}/resolve/{commit}"))
            }
        };
        format!("{}/{path}", self.mirror.as_deref().unwrap_or(origin).trim_end_matches('/'))
    }
}

async fn retry<T, F: Future<Output = Result<T, AttemptError>>>(
    url: &str,
    attempt: impl Fn() -> F,
) -> Result<T, FetchError> {
    let mut pauses = RETRY_DELAYS.into_iter();
    loop {
        match (attempt().await, pauses.next()) {
            (Err(AttemptError::Transient(_)), Some(pause)) => tokio::time::sleep(pause).await,
            (outcome, _) => return outcome.map_err(|error| error.at(url)),
        }
    }
}

async fn fetch_archive(
    url: &str,
    dataset: &Dataset,
    entry: &Arc<CacheEntry>,
    on_bytes: impl FnMut(u64),
) -> Result<(), AttemptError> {
    let tarball = download::get(url, download::LIMITS, on_bytes).await?;
    let unpack = move |dataset: &Dataset, staging: &Path| {
        let commit = archive::unpack(&tarball, archive::LIMITS, dataset, staging)?;
        // Where there is a digest, that alone decides.
        if matches!(dataset.check, Check::Counts(_)) && commit != dataset.commit {
            let cause =
                format!("it is of commit {}, not {}", commit.escape_debug(), dataset.commit);
            return Err(AttemptError::Permanent(cause));
        }
        Ok(())
    };
    install(dataset, entry, unpack).await
}

fn write_files(files: &[(String, Vec<u8>)], folder: &Path) -> Result<(), AttemptError> {
    files.iter().try_for_each(|(name, bytes)| archive::write(&mut &bytes[..], &folder.join(name)))
}

/// Has `write` fill a new folder, and puts that in the dataset's place if it passes its check.
async fn install(
    dataset: &Dataset,
    entry: &Arc<CacheEntry>,
    write: impl FnOnce(&Dataset, &Path) -> Result<(), AttemptError> + Send + 'static,
) -> Result<(), AttemptError> {
    // The thread shares the lock, since it runs on if this future is dropped.
    let (dataset, entry) = (dataset.clone(), Arc::clone(entry));
    let installing = tokio::task::spawn_blocking(move || {
        entry.fill(|staging| {
            write(&dataset, staging)?;
            mismatch(&dataset, staging)?.map_or(Ok(()), |it| Err(AttemptError::Permanent(it)))
        })
    });
    installing.await.map_err(|stopped| AttemptError::Permanent(stopped.to_string()))?
}
