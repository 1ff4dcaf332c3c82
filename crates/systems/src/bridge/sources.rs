//! A system's source files, by their hashes.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use memsweep_domain::bridge::{Runtime, Start};
use memsweep_domain::{BadInput, Key};
use walkdir::{DirEntry, WalkDir};

use super::find_library;

/// More than this, and a folder of data or packages has been named by mistake.
const MAX_FILES: usize = 5000;

/// Hashes each file, and all that `is_wanted` under each folder, by its path as given.
pub fn hash_sources(
    root: &Path,
    paths: &[String],
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<BTreeMap<String, Key>, BadInput> {
    let mut hashes = BTreeMap::new();
    for path in paths {
        let walk = WalkDir::new(root.join(path)).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_generated(entry)) {
            let entry = entry.map_err(|error| {
                BadInput::new(format!(
                    "cannot read `{path}`: {}",
                    error.io_error().map_or(error.to_string(), ToString::to_string)
                ))
            })?;
            if entry.file_type().is_file() && (entry.depth() == 0 || is_wanted(entry.path())) {
                let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
                let name =
                    name.components().filter(|part| part.as_os_str() != ".").collect::<PathBuf>();
                hashes.insert(name.to_string_lossy().replace('\\', "/"), hash(entry.path())?);
            }
            if hashes.len() > MAX_FILES {
                return Err(BadInput::new(format!("`{path}` has over {MAX_FILES} files"))
                    .hint("name only the system's own code"));
            }
        }
    }
    Ok(hashes)
}

/// A file's path from `root`, so that a worker finds its own copy, wherever it has the sweep's folder.
pub fn relative(file: &Path, root: &Path) -> String {
    let file = &as_mounted(file);
    let shared = file.components().zip(root.components()).take_while(|(a, b)| a == b).count();
    let up = root.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf =
        if shared > 1 { up.chain(file.components().skip(shared)).collect() } else { file.into() };
    path.to_string_lossy().into_owned()
}

/// A file in a Kubernetes volume is a link into a folder like `..2027_01_31_09_00_00.123`, whose name
/// differs in every pod. This gives the link's path.
pub(super) fn as_mounted(file: &Path) -> PathBuf {
    let is_kubelets = |part: &Component<'_>| matches!(part, Component::Normal(it) if it.as_encoded_bytes().starts_with(b".."));
    let link: PathBuf = file.components().filter(|part| !is_kubelets(part)).collect();
    if link != file && link.exists() { link } else { file.to_owned() }
}

fn is_generated(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    name.starts_with('.')
        || ["__pycache__", "node_modules"].contains(&&*name)
        || entry.path().join("pyvenv.cfg").exists()
}

fn hash(file: &Path) -> Result<Key, BadInput> {
    let unreadable = |error| BadInput::new(format!("cannot read `{}`: {error}", file.display()));
    // A device or a pipe would never end.
    if file.exists() && !file.is_file() {
        return Err(unreadable(std::io::Error::other("it is no regular file")));
    }
    Ok(Key::of_bytes(&std::fs::read(file).map_err(unreadable)?))
}

/// Refuses to run a system from code that is not the sweep's.
pub fn check_copy(root: &Path, runtime: &Runtime) -> Result<(), BadInput> {
    let hint =
        "give the worker the same files in its --systems-dir, or run the sweep again with these";
    for (name, expected) in &runtime.sources {
        if hash(&root.join(name)).map_err(|error| error.hint(hint))? != *expected {
            return Err(
                BadInput::new(format!("this copy of `{name}` differs from the sweep's")).hint(hint)
            );
        }
    }
    match &runtime.program.start {
        Start::Library { name, .. }
            if Some(find_library(name)?.fingerprint()) != runtime.built_in =>
        {
            let error = BadInput::new(format!(
                "this memsweep's bridge for `{name}` differs from the sweep's"
            ));
            Err(error.hint("run one version everywhere"))
        }
        _ => Ok(()),
    }
}
