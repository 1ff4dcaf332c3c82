//! Folders as people keep them: names in any letter case, with clutter beside the data.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use serde_json::Value;

use super::json::{self, unreadable};

/// A folder's entries, sorted by name, without hidden files and backup copies.
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    entries: Vec<Entry>,
}

pub(crate) struct Entry {
    /// In lower case.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

impl Entry {
    /// The name of a JSON file without its ending, or else the whole name.
    pub(crate) fn stem(&self) -> &str {
        self.name.strip_suffix(".json").unwrap_or(&self.name)
    }

    fn is_json(&self) -> bool {
        self.stem() != self.name
    }
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self, BadInput> {
        if path.is_file() {
            let error = BadInput::new("is a file, but this benchmark's data is a folder");
            return Err(error.at(path.display()));
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(path).map_err(|error| unreadable(path, &error))? {
            let entry = entry.map_err(|error| unreadable(path, &error))?;
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if !name.starts_with(['.', '~']) && name != "__macosx" {
                entries.push(Entry { name, path: entry.path() });
            }
        }
        // A copy whose original is gone is all there is, so it counts.
        let paths: HashMap<_, _> =
            entries.iter().map(|it| (it.name.clone(), it.path.clone())).collect();
        entries.retain(|entry| !is_backup(entry, &paths));
        entries.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| a.path.cmp(&b.path)));
        Ok(Self { path: path.to_owned(), entries })
    }

    /// Its own name in lower case, even if it was opened as `.`.
    pub(crate) fn name(&self) -> String {
        let real = self.path.canonicalize().unwrap_or_default();
        let name = self.path.file_name().or(real.file_name()).unwrap_or_default();
        name.to_string_lossy().to_lowercase()
    }

    /// The entry of this name. Two that differ only in letter case are refused.
    pub(crate) fn entry(&self, name: &str) -> Result<Option<&Entry>, BadInput> {
        self.only(|entry| entry.name == name)
    }

    pub(crate) fn required(&self, name: &str) -> Result<&Path, BadInput> {
        Ok(&self.entry(name)?.ok_or_else(|| self.missing(name))?.path)
    }

    /// The JSON file whose name has this prefix. Two are refused.
    pub(crate) fn json_file(&self, prefix: &str) -> Result<Option<&Entry>, BadInput> {
        self.only(|entry| entry.is_json() && entry.name.starts_with(prefix))
    }

    /// Its JSON files of one kind: those with the usual name, and any other that has an identifying key.
    pub(crate) fn json_files(
        &self,
        named_as_usual: impl Fn(&str) -> bool,
        identifying_key: &str,
    ) -> impl Iterator<Item = &Entry> {
        let has_key =
            move |file| json::read(file).is_ok_and(|all: Value| all.get(identifying_key).is_some());
        let files = self.entries.iter().filter(|entry| entry.is_json());
        files.filter(move |file| named_as_usual(file.stem()) || has_key(&file.path))
    }

    pub(crate) fn folder(&self, name: &str) -> Result<Option<Self>, BadInput> {
        self.entry(name)?.map(|entry| Self::open(&entry.path)).transpose()
    }

    /// Its subfolders, without links to an ancestor or a sibling.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Entry> {
        let here = self.path.canonicalize().unwrap_or_default();
        let is_alias = move |path: &Path| {
            let nearby = |real: PathBuf| here.starts_with(&real) || real.parent() == Some(&here);
            path.is_symlink() && path.canonicalize().is_ok_and(nearby)
        };
        self.entries.iter().filter(move |entry| entry.path.is_dir() && !is_alias(&entry.path))
    }

    /// The folder of one horizon: this one, one in it, or one in a repository's `data`.
    pub(crate) fn horizon(&self, name: &str) -> Result<Option<Self>, BadInput> {
        if let Some(inner) = self.folder(name)? {
            return Ok(Some(inner));
        }
        if self.name() == name {
            return Self::open(&self.path).map(Some);
        }
        let data = self.folders().find(|entry| entry.name == "data");
        data.map_or(Ok(None), |data| Self::open(&data.path)?.folder(name))
    }

    pub(crate) fn missing(&self, part: &str) -> BadInput {
        BadInput::new(format!("`{part}` is missing")).at(self.path.display())
    }

    fn only(&self, wanted: impl Fn(&Entry) -> bool) -> Result<Option<&Entry>, BadInput> {
        let mut matches = self.entries.iter().filter(|entry| wanted(entry));
        match (matches.next(), matches.next()) {
            (Some(first), Some(second)) => Err(ambiguous(&first.path, &second.path)),
            (first, _) => Ok(first),
        }
    }
}

/// The file of a benchmark that has just one: `root` itself, or the JSON file in it or in its `data`
/// whose name starts with `prefix`.
pub(crate) fn data_file(root: &Path, prefix: &str, example: &str) -> Result<PathBuf, BadInput> {
    if root.is_file() {
        return Ok(root.to_owned());
    }
    let search = |folder: &Folder| {
        let file = folder.json_file(prefix).map_err(|error| error.hint("name one in `path`"))?;
        Ok::<_, BadInput>(file.map(|file| file.path.clone()))
    };
    let folder = Folder::open(root)?;
    let file = match search(&folder)? {
        None => folder.folder("data")?.as_ref().map_or(Ok(None), search)?,
        found => found,
    };
    file.ok_or_else(|| no_data("this benchmark", root, example))
}

pub(crate) fn no_data(wanted: &str, root: &Path, example: &str) -> BadInput {
    let error = BadInput::new(format!("found no data for {wanted} here"));
    error.hint(format!("expected files such as {example}")).at(root.display())
}

pub(super) fn ambiguous(first: &Path, second: &Path) -> BadInput {
    BadInput::new(format!("cannot tell whether to read this or {}", first.display()))
        .hint("move one of them away")
        .at(second.display())
}

/// Whether an entry is a copy of another in its folder. Its name must say so, as `a copy.json` and
/// `a_old.json` do. One such as `a b.json` or `a (1).json` is a copy only if it has the same bytes as `a.json`.
fn is_backup(entry: &Entry, siblings: &HashMap<String, PathBuf>) -> bool {
    const MARKS: [&str; 5] = ["backup", "bak", "copy", "old", "orig"];
    const SEPARATORS: [char; 7] = [' ', '(', ')', '~', '_', '-', '.'];
    let (stem, ending) = entry.name.split_at(entry.stem().len());
    let unprefixed = stem.strip_prefix("copy of ");
    if unprefixed.is_some_and(|base| siblings.contains_key(&format!("{base}{ending}"))) {
        return true;
    }
    stem.match_indices(SEPARATORS).any(|(at, _)| {
        let Some(original) = siblings.get(&format!("{}{ending}", &stem[..at])) else {
            return false;
        };
        let suffix = &stem[at..];
        let mut words = suffix.split(SEPARATORS).filter(|word| !word.is_empty());
        let is_marked = words.clone().any(|word| MARKS.contains(&word)) || suffix.contains('~');
        let is_plain = |word: &str| MARKS.contains(&word) || word.parse::<u32>().is_ok();
        (is_marked && words.all(is_plain))
            || (suffix.starts_with([' ', '(']) && is_same(original, &entry.path))
    })
}

/// Whether two files have the same bytes, or two folders the same files. Links to folders differ.
fn is_same(a: &Path, b: &Path) -> bool {
    let names = |folder: &Path| -> Option<BTreeSet<_>> {
        let entries = fs::read_dir(folder).ok().filter(|_| !folder.is_symlink())?;
        Some(entries.flatten().map(|entry| entry.file_name()).collect())
    };
    match names(a) {
        Some(own) if names(b).as_ref() == Some(&own) => {
            own.iter().all(|name| is_same(&a.join(name), &b.join(name)))
        }
        _ => a.is_file() && fs::read(a).is_ok_and(|bytes| fs::read(b).ok() == Some(bytes)),
    }
}
