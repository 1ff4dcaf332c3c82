//! `memsweep systems`, and the environments of those that are libraries.

use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_domain::bridge::Start;
use memsweep_domain::plan::SystemVariant;
use memsweep_domain::service::Capabilities;
use memsweep_systems::System;
use memsweep_systems::bridge::{Maker, Site, find_maker};

use crate::outcome::Error;
use crate::output::{print, say, table};
use crate::sweep::env;

/// This machine, for systems whose paths are relative to `folder`.
pub(crate) fn site(folder: &Path) -> Result<Site, BadInput> {
    let absolute = |path: PathBuf| {
        std::path::absolute(Path::new(".").join(&path))
            .map_err(|e| BadInput::new(e.to_string()).at(path.display()))
    };
    let usual = || Some(memsweep_data::Cache::root()?.join("environments"));
    let environments = env("MEMSWEEP_ENVIRONMENTS").map(PathBuf::from).or_else(usual);
    Ok(Site {
        root: absolute(folder.into())?,
        environments: environments.map(absolute).transpose()?,
    })
}

pub(crate) async fn prepare(names: &[String]) -> Result<(), Error> {
    let makers: Vec<_> = names.iter().map(|name| find_maker(name)).collect::<Result<_, _>>()?;
    for maker in makers.into_iter().filter(|maker| maker.needs_environment(false)) {
        print(&format!("{}\n", environment(maker, &site(Path::new(""))?).await?.display()))?;
    }
    Ok(())
}

/// Before any job, so that a failed install is told once and in full.
pub(crate) async fn prepare_for(systems: &[SystemVariant], site: &Site) -> Result<(), Error> {
    for runtime in systems.iter().filter_map(|system| system.runtime.as_ref()) {
        if let Start::Maker { name, python, .. } = &runtime.program.start
            && find_maker(name)?.needs_environment(python.is_some())
        {
            environment(find_maker(name)?, site).await?;
        }
    }
    Ok(())
}

async fn environment(maker: &'static Maker, site: &Site) -> Result<PathBuf, Error> {
    let (name, site) = (maker.about().name, site.clone());
    if maker.environment(&site).is_none() {
        say(format!("Installing {name}'s packages. This is done once, and may take minutes."));
    }
    let made =
        tokio::task::spawn_blocking(move || maker.prepare(&site)).await.map_err(Error::other)?;
    made.map_err(|failure| Error::Other(format!("{name}: {}", failure.detail)))
}

pub(crate) fn list(json: bool) -> Result<(), Error> {
    let systems: Vec<_> = memsweep_systems::all().iter().map(|system| system.about()).collect();
    if json {
        return print(&(serde_json::to_string_pretty(&systems).map_err(Error::other)? + "\n"));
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
