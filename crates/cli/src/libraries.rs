//! Installs the packages of memory systems that are libraries.

use std::path::{Path, PathBuf};

use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::bridge::Start;
use memsweep_domain::plan::SystemVariant;
use memsweep_systems::System;
use memsweep_systems::bridge::{Maker, Site, find_maker};

use crate::dotenv::env;
use crate::output::say;

/// Where bridged systems are on this machine. Their paths are relative to `folder`.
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

/// Runs before any job, so that a failed install is reported once and in full.
pub(crate) async fn install_for(systems: &[SystemVariant], site: &Site) -> Result<(), Error> {
    for runtime in systems.iter().filter_map(|system| system.runtime.as_ref()) {
        if let Start::Maker { name, python, .. } = &runtime.program.start
            && find_maker(name)?.needs_environment(python.is_some())
        {
            install(find_maker(name)?, site).await?;
        }
    }
    Ok(())
}

/// Returns the folder of its environment.
pub(crate) async fn install(maker: &'static Maker, site: &Site) -> Result<PathBuf, Error> {
    let (name, site) = (maker.about().name, site.clone());
    if maker.environment(&site).is_none() {
        say(format!("Installing {name}'s packages. This is done once, and may take minutes."));
    }
    let made =
        tokio::task::spawn_blocking(move || maker.prepare(&site)).await.map_err(Error::other)?;
    made.map_err(|failure| Error::Other(format!("{name}: {}", failure.detail)))
}
