//! `memsweep data`.

use clap::Subcommand;
use memsweep_client::Error;
use memsweep_data::datasets;
use memsweep_domain::input;

use crate::args::Downloads;
use crate::download::{cache, folder_of};
use crate::output::{print, say};

#[derive(Subcommand)]
pub(crate) enum DataCommand {
    /// Download pinned datasets, check them, and print their folders
    Fetch {
        /// The benchmarks whose data to fetch [default: all]
        names: Vec<String>,
        #[command(flatten)]
        data: Downloads,
    },
}

pub(crate) async fn fetch(names: &[String], downloads: &Downloads) -> Result<(), Error> {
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
