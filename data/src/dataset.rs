//! The manifest of pinned datasets, and whether a folder holds the data that was pinned.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memsweep_domain::Key;
use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::error::{FetchError, at};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dataset {
    /// Its benchmark's, and after a hyphen its horizon, if each has a download of its own.
    pub name: String,
    /// As in `owner/name`.
    pub repository: String,
    pub commit: String,
    /// An SPDX identifier.
    pub license: String,
    /// Where in the repository the data folders are.
    #[serde(default)]
    pub(crate) root: PathBuf,
    #[serde(default)]
    pub(crate) folders: Vec<PathBuf>,
    /// Set if it is downloaded file by file.
    pub(crate) host: Option<Host>,
    /// Each path under the root, with the numbers that take the place of any `{}` in it.
    #[serde(default)]
    files: BTreeMap<String, Vec<u32>>,
    pub(crate) check: Check,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Host {
    Github,
    HuggingFace,
}

/// How a dataset is recognised. `datasets.toml` explains each way.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Check {
    Blake3(Key),
    Counts(Vec<Count>),
    Sha256(BTreeMap<String, Key>),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Count {
    of: String,
    file: String,
    path: Vec<String>,
    is: usize,
}

impl Dataset {
    pub fn benchmark(&self) -> &str {
        self.name.split_once('-').map_or(&self.name, |(benchmark, _)| benchmark)
    }

    pub fn horizon(&self) -> Option<&str> {
        self.name.split_once('-').map(|(_, horizon)| horizon)
    }

    /// The paths of the files that are downloaded one by one.
    pub(crate) fn files(&self) -> impl Iterator<Item = String> {
        self.files.iter().flat_map(|(path, numbers)| {
            let numbered = numbers.iter().map(|number| path.replace("{}", &number.to_string()));
            numbered.chain(numbers.is_empty().then(|| path.clone()))
        })
    }

    /// The folders or files that a copy must have.
    pub(crate) fn parts(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().cloned().chain(self.files().map(PathBuf::from))
    }

    /// Whether a path below the root is data. Only data is checked, so a `.DS_Store` does no harm.
    pub(crate) fn is_data(&self, path: &Path) -> bool {
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        (is_json || self.host.is_some()) && self.parts().any(|part| path.starts_with(part))
    }
}

pub fn datasets() -> &'static [Dataset] {
    #[derive(Deserialize)]
    struct Manifest {
        datasets: Vec<Dataset>,
    }

    static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
        toml::from_str(include_str!("../datasets.toml")).expect("datasets.toml is valid")
    });
    &MANIFEST.datasets
}

/// A benchmark's downloads, the smallest first.
pub fn datasets_of(benchmark: &str) -> impl Iterator<Item = &'static Dataset> {
    datasets().iter().filter(move |dataset| dataset.benchmark() == benchmark)
}

/// Data files by relative path, written with `/` so that every system sorts and hashes them alike.
type Files = BTreeMap<String, PathBuf>;

/// The first way in which the folder differs from the pinned data, if it does.
pub(crate) fn mismatch(dataset: &Dataset, folder: &Path) -> Result<Option<String>, FetchError> {
    if let Some(missing) = dataset.parts().find(|part| !folder.join(part).exists()) {
        return Ok(Some(format!("it has no data in {}", dataset.root.join(missing).display())));
    }
    let files = data_files(dataset, folder)?;
    match &dataset.check {
        Check::Blake3(pinned) => {
            let found = digest(&files)?;
            Ok((found != *pinned).then(|| format!("its data hashes to {found}, not {pinned}")))
        }
        Check::Counts(counts) => {
            counts.iter().find_map(|count| miscount(count, &files).transpose()).transpose()
        }
        Check::Sha256(pinned) => {
            for (name, Key(hash)) in pinned {
                let bytes = fs::read(folder.join(name)).map_err(at(folder))?;
                if ring::digest::digest(&ring::digest::SHA256, &bytes).as_ref() != hash {
                    return Ok(Some(format!("its {name} does not have the pinned SHA-256")));
                }
            }
            Ok(None)
        }
    }
}

fn data_files(dataset: &Dataset, folder: &Path) -> Result<Files, FetchError> {
    let mut files = Files::new();
    for entry in WalkDir::new(folder) {
        let entry = entry.map_err(at(folder))?;
        let Ok(relative) = entry.path().strip_prefix(folder) else { continue };
        if entry.file_type().is_file() && dataset.is_data(relative) {
            let name = relative.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>();
            files.insert(name.join("/"), entry.into_path());
        }
    }
    Ok(files)
}

/// The hash of the listing that `b3sum` prints for the files, so that anyone can compute it.
fn digest(files: &Files) -> Result<Key, FetchError> {
    let mut listing = blake3::Hasher::new();
    for (name, path) in files {
        let bytes = fs::read(path).map_err(at(path))?;
        listing.update(format!("{}  {name}\n", blake3::hash(&bytes)).as_bytes());
    }
    Ok(Key(listing.finalize().into()))
}

fn miscount(count: &Count, files: &Files) -> Result<Option<String>, FetchError> {
    let mut found = 0;
    for (name, path) in files.iter().filter(|(_, path)| path.ends_with(&count.file)) {
        match serde_json::from_slice(&fs::read(path).map_err(at(path))?) {
            Ok(json) => found += values_at(&json, &count.path),
            Err(error) => return Ok(Some(format!("its {name} is not JSON: {error}"))),
        }
    }
    Ok((found != count.is).then(|| format!("it has {found} {}, not {}", count.of, count.is)))
}

/// How many values a path of keys leads to, where `*` stands for every item of an array.
fn values_at(json: &Value, path: &[String]) -> usize {
    match (path, json) {
        ([], _) => 1,
        ([step, rest @ ..], Value::Array(items)) if step == "*" => {
            items.iter().map(|item| values_at(item, rest)).sum()
        }
        ([key, rest @ ..], _) => json.get(key).map_or(0, |value| values_at(value, rest)),
    }
}
