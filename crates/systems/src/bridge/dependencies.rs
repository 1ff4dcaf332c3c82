//! Finding the packages, files and variables that a system uses.
//!
//! A Python process logs what it opens: see `file_access.py`. For any program, the files that its
//! sources name in quotes count as well, and so do the lock files of its packages.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use memsweep_domain::Failure;
use memsweep_domain::bridge::{
    Access, Dependencies, Dependency, DependencyCheck, Observed, Runtime, Start,
};

use super::describe::describe_with_log;
use super::fingerprint::{self, MAX_TEXT_BYTES, changed_at, has_extension, is_settings};
use super::launch::passed_variables;
use super::sources::relative;
use super::{BridgeDirs, off_thread, user_settings};

/// Besides settings, the kinds of file that count if a source names them.
const NAMED: [&str; 10] = ["cjs", "j2", "jinja", "js", "md", "mjs", "prompt", "ts", "txt", "xml"];
const JAVASCRIPT: [&str; 4] = ["cjs", "js", "mjs", "ts"];
/// Where package managers list what they have installed, in a program's folder or above it.
const LOCK_FILES: [&str; 5] = [
    "node_modules/.package-lock.json",
    "node_modules/.pnpm/lock.yaml",
    "package-lock.json",
    "yarn.lock",
    "Gemfile.lock",
];
/// The machine's own files, such as certificates and time zones, differ from worker to worker.
const SYSTEM_FOLDERS: [&str; 5] = ["/etc", "/run", "/usr/lib", "/usr/share", "/var/run"];

/// Follows what one process uses.
#[derive(Clone)]
pub(super) struct Tracker {
    root: PathBuf,
    runtime: Runtime,
    /// The files whose hashes are in its keys already.
    sources: HashSet<PathBuf>,
    /// Where downloaded models are, which are too large to hash on every run.
    caches: Vec<PathBuf>,
    started: SystemTime,
    pub(super) log: Option<PathBuf>,
    log_offset: u64,
    packages: BTreeMap<String, PathBuf>,
    new: Dependencies,
    is_first: bool,
}

impl Tracker {
    /// Call it before the process starts.
    pub(super) fn new(runtime: &Runtime, dirs: &BridgeDirs) -> Self {
        let sources =
            runtime.sources.keys().filter_map(|it| dirs.root.join(it).canonicalize().ok());
        let caches = user_settings::caches().map(|(_, folder)| folder);
        Self {
            root: dirs.root.clone(),
            runtime: runtime.clone(),
            sources: sources.collect(),
            caches: caches.filter(|it| dirs.is_own_machine && !dirs.root.starts_with(it)).collect(),
            started: SystemTime::now(),
            log: None,
            log_offset: 0,
            packages: BTreeMap::new(),
            new: Dependencies::default(),
            is_first: true,
        }
    }

    /// Hashes what the process has used since the last call, before that can change.
    pub(super) async fn update(&mut self) -> Result<(), Failure> {
        let length = self.log.as_ref().and_then(|log| fs::metadata(log).ok()).map(|it| it.len());
        if self.is_first || length.is_some_and(|length| length > self.log_offset) {
            let mut copy = self.clone();
            *self = off_thread(move || {
                copy.look();
                Ok(copy)
            })
            .await?;
        }
        Ok(())
    }

    /// What has been found since this was last called.
    pub(super) fn take(&mut self) -> Dependencies {
        std::mem::take(&mut self.new)
    }

    fn look(&mut self) {
        if std::mem::take(&mut self.is_first) {
            for name in passed_variables(&self.runtime.program) {
                self.add(Dependency::Variable(name), Access::Read);
            }
            for file in self.named_files() {
                let changed = fs::metadata(&file).ok().and_then(|about| changed_at(&about));
                let is_output = changed.is_some_and(|time| time >= self.started);
                self.add_file(&file, if is_output { Access::Volatile } else { Access::Named });
            }
        }
        for line in self.new_lines().unwrap_or_default().lines() {
            match line.split('\t').collect_vec()[..] {
                ["package", name, path] => self.add_package(name, Path::new(path), Access::Read),
                ["missing", name] => self.add(Dependency::Package(name.into()), Access::Named),
                ["read", path] => self.add_file(Path::new(path), Access::Read),
                ["database", path] => self.add_file(Path::new(path), Access::Named),
                // Default settings, which their owner may go on to edit.
                ["create", path] if is_settings(Path::new(path)) => {}
                ["create" | "write", path] => self.add_file(Path::new(path), Access::Written),
                _ => {}
            }
        }
    }

    fn new_lines(&mut self) -> Option<String> {
        let (mut log, mut bytes) = (File::open(self.log.as_ref()?).ok()?, Vec::new());
        log.seek(SeekFrom::Start(self.log_offset))
            .and_then(|_| log.read_to_end(&mut bytes))
            .ok()?;
        let whole = bytes.iter().rposition(|byte| *byte == b'\n')? + 1;
        self.log_offset += whole as u64;
        Some(String::from_utf8_lossy(&bytes[..whole]).into_owned())
    }

    /// The files that the system's sources name, present or not, and recursively those that they name.
    fn named_files(&self) -> Vec<PathBuf> {
        if matches!(self.runtime.program.start, Start::Library { .. }) {
            return Vec::new();
        }
        let mut pending = self.runtime.sources.keys().map(|it| self.root.join(it)).collect_vec();
        let mut named = Vec::new();
        while let Some(source) = pending.pop() {
            let is_text =
                fs::metadata(&source).is_ok_and(|it| it.is_file() && it.len() <= MAX_TEXT_BYTES);
            let text = is_text.then(|| fs::read_to_string(&source).ok()).flatten();
            let (Some(text), Some(folder)) = (text, source.parent()) else { continue };
            // A name may follow a placeholder for its folder, as in `${__dirname}/config.json`.
            let quoted = text.split(['"', '\'', '`', '}']).map(|it| it.trim_start_matches('/'));
            let quoted = quoted.filter(|it| it.len() < 200 && !it.contains(char::is_whitespace));
            for file in quoted.flat_map(|name| candidates(folder, name)) {
                let is_wanted = is_settings(&file) || has_extension(&file, &NAMED);
                let file = file.canonicalize().unwrap_or(file);
                if is_wanted && !named.contains(&file) {
                    pending.extend(has_extension(&file, &JAVASCRIPT).then(|| file.clone()));
                    named.push(file);
                }
            }
            if !has_extension(&source, &["py"]) {
                let locks = folder.ancestors().flat_map(|it| LOCK_FILES.map(|lock| it.join(lock)));
                let locks = locks.filter(|lock| lock.is_file() && !named.contains(lock));
                named.extend(locks.collect_vec());
            }
        }
        named
    }

    /// A package in the sweep's own folder is followed file by file instead.
    fn add_package(&mut self, name: &str, path: &Path, access: Access) {
        let is_own = !is_installed(path) && !self.name_of(path).starts_with(['/', '.']);
        if !is_own && name != "memsweep" && !self.packages.contains_key(name) {
            self.packages.insert(name.to_owned(), path.to_owned());
            self.add(Dependency::Package(name.into()), access);
        }
    }

    fn add_file(&mut self, path: &Path, access: Access) {
        let mut installed = self.packages.iter().filter(|(_, top)| is_installed(top));
        let in_package = installed.find_map(|(name, top)| {
            let inside = path.strip_prefix(top).ok()?.to_string_lossy().into_owned();
            Some(Dependency::PackageFile(name.clone(), inside))
        });
        let is_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && !path.starts_with(&self.root)
            && !is_settings(path);
        let is_source = path.canonicalize().is_ok_and(|path| self.sources.contains(&path));
        let is_cached = self.caches.iter().any(|folder| path.starts_with(folder));
        match in_package {
            Some(dependency) => self.add(dependency, access),
            None if is_systems || is_source || is_cached || is_installed(path) => {}
            None => self.add(Dependency::File(self.name_of(path)), access),
        }
    }

    fn add(&mut self, dependency: Dependency, access: Access) {
        if self.new.0.get(&dependency).is_some_and(|known| known.access >= access) {
            return;
        }
        let place = |name: &String| self.packages.get(name);
        let (hash, path) = match &dependency {
            _ if access == Access::Written => (None, None),
            Dependency::Variable(name) => (fingerprint::of_variable(name), None),
            Dependency::File(path) => (fingerprint::of_file(&self.root.join(path)), None),
            Dependency::Package(name) => (
                place(name).and_then(|top| fingerprint::of_package(top, &self.sources)),
                place(name).map(|top| self.name_of(top)),
            ),
            Dependency::PackageFile(name, path) => {
                (place(name).and_then(|top| fingerprint::of_file(&top.join(path))), None)
            }
        };
        self.new.0.insert(dependency, Observed { access, hash, path });
    }

    /// The same on every worker, wherever each has the sweep's folder.
    fn name_of(&self, path: &Path) -> String {
        match super::sources::as_mounted(path).strip_prefix(&self.root) {
            Ok(inside) if !inside.starts_with("..") => inside.to_string_lossy().into_owned(),
            _ => relative(path, &self.root.canonicalize().unwrap_or(self.root.clone())),
        }
    }
}

/// The files that a name in a source may mean. JavaScript leaves a module's extension out.
fn candidates(folder: &Path, name: &str) -> Vec<PathBuf> {
    let modules =
        [".js", ".ts", ".json", "/index.js"].map(|end| folder.join(format!("{name}{end}")));
    let modules = modules.into_iter().filter(|module| name.starts_with('.') && module.is_file());
    modules.chain([folder.join(name).components().collect()]).collect()
}

fn is_installed(path: &Path) -> bool {
    path.iter().any(|part| part == "site-packages" || part == "dist-packages")
}

/// The present state of a system's dependencies on this machine. To find Python's packages, it
/// starts the program.
pub async fn check_dependencies(
    check: &DependencyCheck,
    dirs: &BridgeDirs,
) -> Result<Dependencies, Failure> {
    let (runtime, wanted) = (&check.runtime, check.wanted.clone());
    let packages = wanted.iter().flat_map(|wanted| &wanted.0).filter_map(|(it, was)| match it {
        Dependency::Package(name) => Some((name.clone(), was.path.clone())),
        _ => None,
    });
    let packages: BTreeMap<_, _> = packages.collect();
    let mut tracker = Tracker::new(runtime, dirs);
    let mut started = None;
    if !runtime.program.is_pinned() && (wanted.is_none() || !packages.is_empty()) {
        let names = packages.keys().cloned().collect_vec();
        let names = wanted.is_some().then_some(&names[..]);
        started = Some(describe_with_log(&runtime.program, dirs, runtime.timeout, names).await?);
    }
    off_thread(move || {
        let (described, log) = started.unzip();
        tracker.log = log.as_ref().map(|log| log.path().to_owned());
        tracker.look();
        // Where it is now, or else where it was, since the system may extend its own search path.
        let located = described.into_iter().flat_map(|described| described.packages);
        let former = packages.into_iter().filter_map(|(name, path)| Some((name, path?.into())));
        for (name, path) in located.chain(former) {
            tracker.add_package(&name, &tracker.root.join(path), Access::Read);
        }
        let Some(wanted) = wanted else { return Ok(tracker.take()) };
        tracker.take();
        wanted.0.into_keys().for_each(|dependency| tracker.add(dependency, Access::Read));
        Ok(tracker.take())
    })
    .await
}
