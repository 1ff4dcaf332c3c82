//! Downloads pinned datasets, for a sweep or for `memsweep data`.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::Subcommand;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use memsweep_client::Error;
use memsweep_data::{Cache, Dataset, datasets};
use memsweep_domain::{BadInput, input};
use memsweep_planner::prepare::{Draft, Submission};

use crate::args::Downloads;
use crate::output::{print, say};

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
    let hint = "a sweep's `path`, or --path, can name a copy of the data";
    fetched.map_err(|error| Error::other(format!("{error}\n\nhint: {hint}")))
}

pub(crate) fn cache(downloads: &Downloads) -> Result<Cache, BadInput> {
    let folder = downloads.data_dir.clone().or_else(Cache::default_folder);
    let error = BadInput::new("there is no cache folder for downloads");
    let folder = folder.ok_or(error.hint("name one with --data-dir"))?;
    Ok(Cache { folder, mirror: downloads.data_mirror.clone() })
}

#[derive(Subcommand)]
pub(crate) enum DataCommand {
    /// Download pinned datasets, check them, and print their folders
    Fetch {
        /// The data to fetch, such as `memora` or `beam-100k` [default: each benchmark's smallest]
        names: Vec<String>,
        #[command(flatten)]
        data: Downloads,
    },
}

pub(crate) async fn fetch(names: &[String], downloads: &Downloads) -> Result<(), Error> {
    let named = names.iter().map(|name| input::pick("dataset", name, datasets(), |d| &d.name));
    let named: Vec<_> = named.collect::<Result<_, _>>()?;
    let smallest = datasets().iter().unique_by(|dataset| dataset.benchmark());
    for dataset in if named.is_empty() { smallest.collect() } else { named } {
        let altered = cache(downloads)?.set_aside_if_altered(dataset).map_err(Error::other)?;
        if let Some(aside) = altered {
            let (name, aside) = (&dataset.name, aside.display());
            say(format!(
                "The copy of {name} was edited. It is now {aside}, which --path can name."
            ));
        }
        print(&format!("{}\n", folder_of(dataset, downloads).await?.display()))?;
    }
    Ok(())
}
