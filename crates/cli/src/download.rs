//! Downloads pinned datasets, with a progress bar.

use std::collections::HashMap;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memsweep_client::Error;
use memsweep_data::{Cache, Dataset};
use memsweep_domain::BadInput;
use memsweep_planner::prepare::{Draft, Submission};

use crate::args::Downloads;
use crate::output::say;

/// Reads a sweep's data, after downloading any that is missing.
pub(crate) async fn load_data(draft: Draft, downloads: &Downloads) -> Result<Submission, Error> {
    let mut folders = HashMap::new();
    for dataset in draft.downloads() {
        folders.insert(&dataset.name, folder_of(dataset, downloads).await?);
    }
    Ok(draft.load(|dataset| folders[&dataset.name].clone())?)
}

/// Returns a dataset's folder, after downloading it if needed.
pub(crate) async fn folder_of(dataset: &Dataset, downloads: &Downloads) -> Result<PathBuf, Error> {
    let cache = cache(downloads)?;
    if let Some(folder) = cache.find(dataset) {
        return Ok(folder);
    }
    let Dataset { name, repository, commit, license, .. } = dataset;
    say(format!("Downloading {name}: {repository} at {commit:.8}, licensed {license}"));
    let style = ProgressStyle::with_template("{spinner} {bytes}").expect("a valid template");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let fetched = cache.fetch(dataset, |bytes| bar.set_position(bytes)).await;
    fetched.map_err(|error| {
        Error::other(format!(
            "{error}\n\nhint: a sweep's `path`, or --path, can name a copy of the data"
        ))
    })
}

pub(crate) fn cache(downloads: &Downloads) -> Result<Cache, BadInput> {
    let folder = downloads.data_dir.clone().or_else(Cache::default_folder);
    let folder = folder.ok_or_else(|| {
        BadInput::new("there is no cache folder for downloads").hint("name one with --data-dir")
    })?;
    Ok(Cache { folder, mirror: downloads.data_mirror.clone() })
}
