//! Downloads: `memsweep data fetch`, and a sweep's own.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memsweep_data::{Cache, Dataset, datasets};
use memsweep_domain::{BadInput, input};

use crate::args::Downloads;
use crate::outcome::Error;
use crate::output::{print, say};

pub(crate) async fn command(names: &[String], downloads: &Downloads) -> Result<(), Error> {
    let named = names.iter().map(|name| input::pick("dataset", name, datasets(), |d| &d.name));
    let named: Vec<_> = named.collect::<Result<_, _>>()?;
    for dataset in if named.is_empty() { datasets().iter().collect() } else { named } {
        if let Some(aside) =
            cache(downloads)?.set_aside_if_altered(dataset).map_err(Error::other)?
        {
            let (name, aside) = (&dataset.name, aside.display());
            say(format!(
                "The copy of {name} was edited. It is now {aside}, which --path can name."
            ));
        }
        print(&format!("{}\n", folder_of(dataset, downloads).await?.display()))?;
    }
    Ok(())
}

/// Where a dataset is, once it has been downloaded if need be.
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
