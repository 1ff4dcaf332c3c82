//! `memsweep systems`.

use std::path::Path;

use clap::Subcommand;
use memsweep_client::Error;
use memsweep_domain::service::Capabilities;
use memsweep_systems::bridge::find_library;

use crate::libraries::{bridge_dirs, install};
use crate::output::{print, print_json, table};

#[derive(Subcommand)]
pub(crate) enum SystemsCommand {
    /// Make libraries' pinned environments ahead of time, with uv or npm, and print their folders
    ///
    /// They are kept in `MEMSWEEP_ENVIRONMENTS`, or else in the user's cache folder, and may then be read-only.
    Prepare {
        /// The systems
        #[arg(required = true, value_delimiter = ',')]
        names: Vec<String>,
    },
}

pub(crate) async fn prepare(names: &[String]) -> Result<(), Error> {
    let libraries: Vec<_> =
        names.iter().map(|name| find_library(name)).collect::<Result<_, _>>()?;
    for library in libraries.into_iter().filter(|library| library.needs_environment(false)) {
        print(&format!("{}\n", install(library, &bridge_dirs(Path::new(""))?).await?.display()))?;
    }
    Ok(())
}

pub(crate) fn list(json: bool) -> Result<(), Error> {
    let systems: Vec<_> = memsweep_systems::all().iter().map(|system| system.about()).collect();
    if json {
        return print_json(&systems);
    }
    let rows = systems.iter().flat_map(|about| {
        let own = about.self_hosted.map(|can| row("", can, "with the option `self_hosted`"));
        [row(about.name, about.can, about.summary)].into_iter().chain(own)
    });
    let header =
        ["system", "dates", "readback", "provenance", "idempotent", "delete", "most hits", ""];
    print(&table(header, rows).unwrap_or_default())
}

fn row(name: &str, can: Capabilities, summary: &str) -> [String; 8] {
    let [dates, readback, provenance, idempotent, delete] =
        [can.dates, can.readback, can.provenance, can.idempotent, can.delete]
            .map(|can| if can { "yes" } else { "no" });
    let hits = can.max_hits.map(|hits| hits.to_string()).unwrap_or_default();
    [name, dates, readback, provenance, idempotent, delete, &hits, summary].map(str::to_owned)
}
