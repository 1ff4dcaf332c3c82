//! Selecting histories by name, without reading the others where each has its own files.

use std::collections::{BTreeMap, VecDeque};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use itertools::Itertools;
use memsweep_domain::history::History;
use memsweep_domain::plan::Protocol;
use memsweep_domain::{BadInput, input};

use super::folder::{Folder, ambiguous, no_data};
use super::timeline::Content;
use crate::fault::Fault;

/// Which histories to load. The default is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    pub horizons: Option<Names>,
    /// `None` is every history. A name need only occur in one of the selected horizons.
    pub personas: Option<Names>,
    /// Some reference harnesses read other files, or score by other rules.
    pub protocol: Protocol,
}

/// Names that a user gave, in any letter case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names {
    /// As written.
    pub names: Vec<String>,
    /// Where they were written, for the error if one is unknown.
    pub place: String,
    /// Whether they are for several benchmarks, each of which takes those that it has.
    pub are_shared: bool,
}

pub(crate) struct HistoryPath {
    pub(crate) horizon: &'static str,
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

/// Histories that are read at once. Reading is most of the time that a finished sweep takes to run again.
const READ_AHEAD: usize = 3;
/// The horizon of a benchmark that has no splits.
const FULL: &str = "full";

/// Takes a history as it is read: its place, its name in any letter case, and its content.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(String, &str, Content) -> Result<(), BadInput>;

#[derive(Debug)]
pub(crate) enum Layout {
    /// Each history has files of its own.
    Folders(Catalog),
    /// Histories share files, so their names are known only once all have been read.
    Shared(fn(&Path, Sink<'_>) -> Result<(), BadInput>),
    /// The same, for each of several horizons.
    SharedByHorizon(SharedFiles),
}

#[derive(Debug)]
pub(crate) struct SharedFiles {
    pub(crate) horizons: &'static [&'static str],
    /// A typical file, to show a user whose folder has none.
    pub(crate) example: &'static str,
    /// The folder with one horizon's files, if the root has them.
    pub(crate) find: fn(&Folder, &str) -> Result<Option<Folder>, BadInput>,
    pub(crate) read: fn(&Folder, &str, Protocol, Sink<'_>) -> Result<(), BadInput>,
}

impl SharedFiles {
    pub(crate) fn select(
        &self,
        root: &Folder,
        selection: &Selection,
    ) -> Result<Vec<(&'static str, Folder)>, BadInput> {
        let mut found = Vec::new();
        for horizon in selection.horizons_among(self.horizons)? {
            match (self.find)(root, horizon)? {
                None if selection.horizons.is_some() => {
                    return Err(no_data(&format!("horizon `{horizon}`"), &root.path, self.example));
                }
                folder => found.extend(folder.map(|folder| (horizon, folder))),
            }
        }
        if found.is_empty() && selection.horizons.is_none() {
            return Err(no_data("this benchmark", &root.path, self.example));
        }
        Ok(found)
    }
}

impl Layout {
    pub(crate) fn load(
        &self,
        root: &Path,
        selection: &Selection,
        each: &mut dyn FnMut(History),
    ) -> Result<(), BadInput> {
        let mut places = BTreeMap::new();
        let mut take = |horizon: &'static str, place: String, name: &str, (sessions, questions)| {
            let name = name.trim().to_lowercase();
            if let Some(first) = places.insert((name.clone(), horizon), place.clone()) {
                let cause = format!("`{}` is also in {first}", input::excerpt(&name, 80));
                return Err(BadInput::new(cause).at(place));
            }
            if selection.personas.as_ref().is_none_or(|personas| personas.include(&name)) {
                each(History { horizon: horizon.to_owned(), name, sessions, questions });
            }
            Ok(())
        };
        match self {
            Self::Folders(catalog) => return catalog.load(root, selection, each),
            Self::Shared(read) => {
                for horizon in selection.horizons_among(&[FULL])? {
                    read(root, &mut |place, name, content| take(horizon, place, name, content))?;
                }
            }
            Self::SharedByHorizon(files) => {
                for (horizon, folder) in files.select(&Folder::open(root)?, selection)? {
                    let sink: Sink<'_> =
                        &mut |place, name, content| take(horizon, place, name, content);
                    (files.read)(&folder, horizon, selection.protocol, sink)?;
                }
            }
        }
        let known = places.keys().map(|(name, _)| name.as_str()).dedup().collect_vec();
        let personas = selection.personas.as_ref().filter(|_| !known.is_empty());
        personas.map_or(Ok(()), |names| names.among("persona", &known).map(drop))
    }
}

impl Selection {
    /// Those of a benchmark's horizons that are selected, in its own order.
    pub fn horizons_among<'a>(&self, known: &[&'a str]) -> Result<Vec<&'a str>, BadInput> {
        self.horizons
            .as_ref()
            .map_or_else(|| Ok(known.into()), |names| names.among("horizon", known))
    }
}

#[derive(Debug)]
pub(crate) struct Catalog {
    /// In the order of loading.
    pub(crate) horizons: &'static [&'static str],
    /// A typical file, to show a user whose folder has none.
    pub(crate) example: &'static str,
    /// Lists the histories of one horizon under the root.
    pub(crate) find: fn(&Folder, &'static str) -> Result<Vec<HistoryPath>, BadInput>,
    pub(crate) read: fn(&HistoryPath, Protocol) -> Result<Content, BadInput>,
    /// Looks for faults in the parts of the files that `read` ignores.
    pub(crate) audit: fn(&HistoryPath) -> Result<Vec<Fault>, BadInput>,
}

impl Catalog {
    fn load(
        &self,
        root: &Path,
        selection: &Selection,
        each: &mut dyn FnMut(History),
    ) -> Result<(), BadInput> {
        let mut unread = self.select(&Folder::open(root)?, selection)?.into_iter();
        thread::scope(|scope| {
            let start =
                |found: HistoryPath| scope.spawn(|| self.read_one(found, selection.protocol));
            let mut reading: VecDeque<_> = unread.by_ref().take(READ_AHEAD).map(start).collect();
            while let Some(next) = reading.pop_front() {
                let history = next.join().unwrap_or_else(|panic| resume_unwind(panic))?;
                reading.extend(unread.next().map(start));
                each(history);
            }
            Ok(())
        })
    }

    fn read_one(&self, found: HistoryPath, protocol: Protocol) -> Result<History, BadInput> {
        let (sessions, questions) = (self.read)(&found, protocol)?;
        Ok(History { horizon: found.horizon.to_owned(), name: found.name, sessions, questions })
    }

    pub(crate) fn select(
        &self,
        root: &Folder,
        selection: &Selection,
    ) -> Result<Vec<HistoryPath>, BadInput> {
        let (named, mut all) = (&selection.horizons, Vec::new());
        for horizon in selection.horizons_among(self.horizons)? {
            let mut found = (self.find)(root, horizon)?;
            if found.is_empty() && named.is_some() {
                return Err(no_data(&format!("horizon `{horizon}`"), &root.path, self.example));
            }
            found.sort_by(|a, b| a.name.cmp(&b.name));
            if let Some([first, second]) = found.array_windows().find(|[a, b]| a.name == b.name) {
                return Err(ambiguous(&first.path, &second.path));
            }
            all.append(&mut found);
        }
        if all.is_empty() && named.is_none() {
            return Err(no_data("this benchmark", &root.path, self.example));
        }

        if let Some(personas) = &selection.personas {
            let names = all.iter().map(|found| found.name.clone()).sorted().dedup().collect_vec();
            let wanted =
                personas.among("persona", &names.iter().map(String::as_str).collect_vec())?;
            all.retain(|found| wanted.contains(&found.name.as_str()));
        }
        Ok(all)
    }
}

impl Names {
    fn include(&self, lower_case: &str) -> bool {
        self.names.iter().any(|given| given.trim().to_lowercase() == lower_case)
    }

    /// The known names that were given, each once and in their own order.
    fn among<'a>(&self, kind: &str, known: &[&'a str]) -> Result<Vec<&'a str>, BadInput> {
        if self.names.is_empty() {
            let error = BadInput::new(format!("the list names no {kind}"));
            return Err(error.hint("leave it out to take all").at(&self.place));
        }
        let picks = self.names.iter().map(|given| input::pick(kind, given, known, |name| name));
        let picked: Vec<_> = picks
            .filter(|pick| pick.is_ok() || !self.are_shared)
            .collect::<Result<_, _>>()
            .map_err(|error| error.at(&self.place))?;
        Ok(known.iter().filter(|name| picked.contains(name)).copied().collect())
    }
}
