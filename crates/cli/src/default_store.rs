//! Chooses the store when no flag names one.
//!
//! A new sweep goes in `.memsweep` in the current folder. A sweep file must use the same store
//! wherever it is run from, or it would be paid for twice and pass its cap. So the file's folder,
//! and each folder that it is run from, lists the store in `.memsweep/other-stores`.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use memsweep_domain::{BadInput, Key};
use memsweep_store::Ledger;

use crate::output::say;

pub(crate) const DEFAULT_STORE: &str = ".memsweep";
/// A path on each line, relative to the folder that holds `.memsweep`. The latest comes first.
const LINKS: &str = "other-stores";

/// The first store known to the current folder that has this sweep, or else the first of them.
pub(crate) fn find(sweep: Option<&str>) -> PathBuf {
    let known = known_in(Path::new(""));
    let found = known.iter().find(|store| sweep.is_some_and(|sweep| has_sweep(store, sweep)));
    announce(found.or(known.first()).cloned().unwrap_or(DEFAULT_STORE.into()))
}

/// The store in which a sweep's file has been run before, or else the current folder's.
pub(crate) fn for_sweep(name: &str, file: Option<&Path>) -> Result<PathBuf, BadInput> {
    let here = Path::new(DEFAULT_STORE);
    let Some((file, folder)) = file.zip(file.and_then(folder_of)) else { return Ok(here.into()) };
    // A run in a folder above may have left no link, as when the file's folder is read-only. But a
    // sweep of this name there may be another file's.
    let is_anothers = |above: &Path| {
        linked_mark(&above.join(DEFAULT_STORE), name).exists()
            || file.file_name().is_some_and(|file| above.join(file).exists())
    };
    let above = folder.ancestors().skip(1).filter(|above| !is_anothers(above));
    let above = above.map(|folder| folder.join(DEFAULT_STORE));
    let mut stores = known_in(&folder).into_iter().chain(above);
    match stores.find(|store| is_owned_by_user(store) && has_sweep(store, name)) {
        Some(store) if store.canonicalize().ok() != here.canonicalize().ok() => {
            if has_sweep(here, name) {
                let other = store.display();
                let cause = format!("`{name}` is a sweep both in {DEFAULT_STORE} and in {other}");
                return Err(BadInput::new(cause).hint("say which to go on in, with --store"));
            }
            Ok(announce(store))
        }
        _ => Ok(here.into()),
    }
}

/// Lists a store in a sweep file's folder and in the current one, where those can be written.
pub(crate) fn link(store: &Path, name: &str, file: &Path) {
    let Ok(here) = std::env::current_dir() else { return };
    for folder in [folder_of(file), Some(here.clone())].into_iter().flatten() {
        let path = pathdiff::diff_paths(here.join(store), &folder);
        let Some(path) = path.filter(|path| path != Path::new(DEFAULT_STORE)) else { continue };
        let paths = [path].into_iter().chain(links_in(&folder)).unique();
        let lines = paths.map(|path| format!("{}\n", path.display())).join("");
        let own = folder.join(DEFAULT_STORE);
        let _ = Ledger::create_folder(&own).and_then(|()| fs::write(own.join(LINKS), lines));
    }
    let is_store = |known: &PathBuf| known.canonicalize().ok() == store.canonicalize().ok();
    let finds_store = |folder: PathBuf| {
        let linked = links_in(&folder).into_iter().chain([DEFAULT_STORE.into()]);
        linked.map(|path| folder.join(path)).any(|known| is_store(&known))
    };
    if Ledger::create_folder(store).is_ok() && folder_of(file).is_some_and(finds_store) {
        let _ = fs::write(linked_mark(store, name), "");
    }
}

/// An empty file that says that this sweep's own file links to the store.
fn linked_mark(store: &Path, name: &str) -> PathBuf {
    store.join(format!("linked-{:.16}", Key::of("sweep", &name.to_lowercase())))
}

fn folder_of(file: &Path) -> Option<PathBuf> {
    Some(file.canonicalize().ok()?.parent()?.to_owned())
}

fn links_in(folder: &Path) -> Vec<PathBuf> {
    let lines = fs::read_to_string(folder.join(DEFAULT_STORE).join(LINKS)).unwrap_or_default();
    lines.lines().map(PathBuf::from).collect()
}

/// A folder's own store, then those that it lists. Stores that do not exist are skipped.
fn known_in(folder: &Path) -> Vec<PathBuf> {
    let linked = links_in(folder).into_iter().flat_map(|path| folder.join(path).canonicalize());
    let stores = [folder.join(DEFAULT_STORE)].into_iter().chain(linked);
    stores.filter(|store| Ledger::file(store).is_file()).collect()
}

/// `given` may end in `@REVISION` or `:SYSTEM`.
fn has_sweep(store: &Path, given: &str) -> bool {
    let is_match = |name: &String| {
        let given = given.trim().to_lowercase();
        let rest = given.strip_prefix(&name.to_lowercase());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', ':']))
    };
    Ledger::read(store).and_then(|ledger| ledger.sweeps()).is_ok_and(|all| all.iter().any(is_match))
}

/// Another user could plant a store in a shared folder, and read what is put in it.
#[cfg(unix)]
fn is_owned_by_user(store: &Path) -> bool {
    let owner = Ledger::file(store).metadata().map(|it| std::os::unix::fs::MetadataExt::uid(&it));
    owner.is_ok_and(|owner| owner == rustix::process::geteuid().as_raw())
}

#[cfg(not(unix))]
fn is_owned_by_user(_: &Path) -> bool {
    true
}

fn announce(store: PathBuf) -> PathBuf {
    if store != Path::new(DEFAULT_STORE) {
        say(format!("Using the store {}", store.display()));
    }
    store
}
