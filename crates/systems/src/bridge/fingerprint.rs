//! The hashes of a system's dependencies. Secrets are left out, so a rotated key is no change.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::redact::without_credentials;
use serde_json::Value;
use walkdir::WalkDir;

/// The extensions of files that hold names and values.
const SETTINGS: [&str; 9] =
    ["cfg", "conf", "env", "ini", "json", "properties", "toml", "yaml", "yml"];
const PACKAGE_CODE: [&str; 3] = ["py", "so", "pyd"];
pub(super) const MAX_TEXT_BYTES: u64 = 1 << 20;
/// A file's times may not show a second change that comes sooner than this.
const CLOCK_RESOLUTION: Duration = Duration::from_secs(2);

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    // To `Path`, a name such as `.env` has no extension.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

pub(super) fn is_settings(path: &Path) -> bool {
    has_extension(path, &SETTINGS)
}

pub(super) fn of_variable(name: &str) -> Option<Key> {
    Some(Key::of("variable", &without_credentials(name, &std::env::var(name).ok()?)))
}

/// `None` if there is no such file, or it is one of memsweep's own: a store, a sweep or a report.
pub(super) fn of_file(path: &Path) -> Option<Key> {
    let about = fs::metadata(path).ok().filter(|about| about.is_file() && about.len() > 0)?;
    let name = path.file_name()?.to_string_lossy();
    let is_lock = name.starts_with("lock") && path.with_file_name("ledger.sqlite").exists();
    if is_lock || name.starts_with("ledger.sqlite") {
        return None;
    }
    let text = (about.len() <= MAX_TEXT_BYTES).then(|| fs::read_to_string(path).ok()).flatten();
    match text {
        Some(text) if is_settings(path) => {
            let json = serde_json::from_str::<Value>(&text).ok();
            let is_report = json.as_ref().is_some_and(|it| it["provenance"]["systems"].is_array());
            let is_sweep = text.lines().any(|line| line.trim() == "[[systems]]");
            // One value a line, as in the other formats.
            let text = json.map_or(text, |json| format!("{json:#}"));
            let lines = text.lines().map(without_secret).collect_vec();
            (!is_report && !is_sweep).then(|| Key::of("settings", &lines))
        }
        // A file such as `api_key.txt` holds one value.
        Some(text) if !text.trim().contains(char::is_whitespace) => {
            let stem = path.file_stem()?.to_string_lossy();
            Some(Key::of("value", &without_secret(&format!("{stem}={}", text.trim()))))
        }
        _ => of_content(path, &about),
    }
}

fn without_secret(line: &str) -> String {
    let Some((name, value)) = line.split_once(['=', ':']) else { return line.to_owned() };
    let value = value.trim_matches([' ', '\t', '"', '\'', ',']);
    format!("{name}={}", without_credentials(name, value))
}

/// The hash of a package's code, less the files in `except`, which are hashed elsewhere.
pub(super) fn of_package(path: &Path, except: &HashSet<PathBuf>) -> Option<Key> {
    let top = path.canonicalize().ok()?;
    let walk = WalkDir::new(&top).follow_links(true).sort_by_file_name().into_iter();
    let files = walk.filter_entry(|entry| entry.file_name() != "__pycache__").flatten();
    let code = files.filter(|entry| entry.file_type().is_file()).filter(|entry| {
        has_extension(entry.path(), &PACKAGE_CODE) && !except.contains(entry.path())
    });
    let hashes = code.filter_map(|entry| {
        let name = entry.path().strip_prefix(&top).ok()?.to_string_lossy().into_owned();
        Some((name, of_content(entry.path(), &fs::metadata(entry.path()).ok()?)?))
    });
    Some(Key::of("package", &hashes.collect_vec()))
}

/// Every child uses the same packages and models, which may be gigabytes, so hashes are kept.
fn of_content(path: &Path, about: &Metadata) -> Option<Key> {
    type Hashes = HashMap<PathBuf, ((u64, SystemTime), Key)>;
    static HASHES: LazyLock<Mutex<Hashes>> = LazyLock::new(Mutex::default);
    let hashes = || HASHES.lock().unwrap_or_else(PoisonError::into_inner);
    let stamp = (about.len(), changed_at(about)?);
    if let Some((_, hash)) = hashes().get(path).filter(|(known, _)| *known == stamp) {
        return Some(*hash);
    }
    let hash = File::open(path).and_then(Key::of_reader).ok()?;
    if stamp.1.elapsed().is_ok_and(|age| age > CLOCK_RESOLUTION) {
        hashes().insert(path.to_owned(), (stamp, hash));
    }
    Some(hash)
}

/// An installer can set the time at which a file was modified, but not that of its inode.
#[cfg(unix)]
pub(super) fn changed_at(about: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

#[cfg(not(unix))]
pub(super) fn changed_at(about: &Metadata) -> Option<SystemTime> {
    about.modified().ok()
}
