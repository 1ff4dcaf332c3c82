//! What a program says of itself, and whether that fits the sweep.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use memsweep_domain::Failure;
use memsweep_domain::bridge::{Abilities, Ability, Program};
use serde::Deserialize;
use serde_json::json;
use tempfile::NamedTempFile;

use super::launch::{ACCESS_LOG, new_folder};
use super::link::{Link, read};
use super::{BridgeDirs, failed};

pub(super) const PROTOCOL: u64 = 1;

#[derive(Debug, Deserialize)]
pub struct Described {
    protocol: u64,
    /// Its capabilities. Unknown ones, from a later version, are ignored.
    can: Vec<String>,
    #[serde(default)]
    pub sources: Vec<PathBuf>,
    /// The files and the options that affect only search.
    #[serde(default)]
    pub search_sources: Vec<PathBuf>,
    #[serde(default)]
    pub search_options: Vec<String>,
    /// Where it imports packages from, by their names.
    #[serde(default)]
    pub(super) packages: BTreeMap<String, PathBuf>,
    /// A server's own log of the files that it uses.
    pub(super) access_log: Option<PathBuf>,
}

impl Described {
    pub fn can(&self) -> Abilities {
        self.can.iter().filter_map(|word| word.parse().ok()).collect()
    }

    pub(super) fn checked(self) -> Result<Self, Failure> {
        match self.protocol {
            PROTOCOL => Ok(self),
            other => Err(failed(format!(
                "it speaks version {other} of the protocol, and this memsweep {PROTOCOL}"
            ))),
        }
    }
}

/// Starts a program only to ask it to describe itself. It can call no model.
pub async fn describe(
    program: &Program,
    dirs: &BridgeDirs,
    limit: Duration,
) -> Result<Described, Failure> {
    describe_with_log(program, dirs, limit, Some(&[])).await.map(|(described, _)| described)
}

/// Also asks where these packages are, and gives a copy of its log of the files that it used. With
/// `None` it is asked to import all that its code names, so that the log has what those import too.
pub(super) async fn describe_with_log(
    program: &Program,
    dirs: &BridgeDirs,
    limit: Duration,
    packages: Option<&[String]>,
) -> Result<(Described, NamedTempFile), Failure> {
    let folder = new_folder()?;
    let mut link =
        Link::start(program, dirs, (folder.path(), folder.path()), Vec::new(), "").await?;
    let request = json!({"op": "describe", "protocol": PROTOCOL, "packages": packages.unwrap_or_default(), "import_all": packages.is_none()});
    let asked = tokio::time::timeout(limit, link.ask(request));
    let silent = || failed(format!("no reply within {}", humantime::format_duration(limit)));
    let described = asked.await.unwrap_or_else(|_| Err(silent())).and_then(read);
    let described = match described.and_then(Described::checked) {
        Ok(described) => described,
        Err(failure) => return Err(link.explain(failure).await),
    };
    let log = described.access_log.clone().unwrap_or(folder.path().join(ACCESS_LOG));
    let copy = NamedTempFile::new().map_err(Failure::internal)?;
    std::fs::write(&copy, std::fs::read(log).unwrap_or_default()).map_err(Failure::internal)?;
    Ok((described, copy))
}

/// A sweep may use fewer capabilities than a system declares, but must respect its restrictions.
pub(super) fn agrees(declared: &Abilities, planned: &Abilities) -> Result<(), Failure> {
    let is_warning =
        |ability: &&Ability| matches!(ability, Ability::ReadsWrite | Ability::External);
    if let Some(unheeded) = declared.difference(planned).find(is_warning) {
        return Err(failed(format!("it declares `{unheeded}`, which the sweep's `can` lacks")));
    }
    let lacking = planned.difference(declared).find(|ability| !is_warning(ability));
    lacking.map_or(Ok(()), |it| {
        Err(failed(format!("it does not declare `{it}`, which the sweep's `can` has")))
    })
}
