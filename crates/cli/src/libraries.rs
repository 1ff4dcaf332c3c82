//! Installs the packages of memory systems that are libraries.

use std::path::{Path, PathBuf};

use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::bridge::Start;
use memsweep_domain::plan::SystemVariant;
use memsweep_systems::System;
use memsweep_systems::bridge::{BridgeDirs, Console, Library, find_library};

use crate::dotenv::env;
use crate::output::say;

/// Where bridged systems are on this machine. Their paths are relative to `folder`.
pub(crate) fn bridge_dirs(folder: &Path) -> Result<BridgeDirs, BadInput> {
    let absolute = |path: PathBuf| {
        std::path::absolute(Path::new(".").join(&path))
            .map_err(|e| BadInput::new(e.to_string()).at(path.display()))
    };
    let usual = || Some(memsweep_data::Cache::root()?.join("environments"));
    let environments = env("MEMSWEEP_ENVIRONMENTS").map(PathBuf::from).or_else(usual);
    Ok(BridgeDirs {
        root: absolute(folder.into())?,
        environments: environments.map(absolute).transpose()?,
        is_own_machine: true,
        console: Console::Captured,
    })
}

/// Runs before any job, so that a failed install is reported once and in full.
pub(crate) async fn install_for(systems: &[SystemVariant], dirs: &BridgeDirs) -> Result<(), Error> {
    for runtime in systems.iter().filter_map(|system| system.runtime.as_ref()) {
        if let Start::Library { name, python, .. } = &runtime.program.start
            && find_library(name)?.needs_environment(python.is_some())
        {
            install(find_library(name)?, dirs).await?;
        }
    }
    Ok(())
}

/// Returns the folder of its environment.
pub(crate) async fn install(
    library: &'static Library,
    dirs: &BridgeDirs,
) -> Result<PathBuf, Error> {
    let (name, dirs) = (library.about().name, dirs.clone());
    if library.environment(&dirs).is_none() {
        say(format!("Installing {name}'s packages. This is done once, and may take minutes."));
    }
    let made =
        tokio::task::spawn_blocking(move || library.prepare(&dirs)).await.map_err(Error::other)?;
    made.map_err(|failure| Error::Other(format!("{name}: {}", failure.detail)))
}
