//! Validates a data set.
//!
//! The loaders already refuse evidence that does not resolve and ids that repeat. Here such a
//! refusal is one fault among others, and the rest of the histories are still read.

use std::path::Path;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Question, Session};
use memsweep_domain::plan::Protocol;
use serde::Serialize;

use crate::benchmark::Benchmark;
use crate::fault::Fault;
use crate::load::{Content, Folder, Layout, Selection};
use crate::registry;
use crate::shortcuts::{Shortcut, ShortcutTests};

#[derive(Debug, Default, Serialize)]
pub struct Validation {
    pub benchmark: &'static str,
    pub histories: usize,
    pub sessions: usize,
    pub questions: usize,
    /// History by history.
    pub faults: Vec<Fault>,
    pub shortcuts: Vec<Shortcut>,
}

/// The benchmark whose layout a folder or a file has.
pub fn recognize(root: &Path) -> Result<&'static dyn Benchmark, BadInput> {
    if !root.is_file() {
        Folder::open(root)?;
    }
    let everything = Selection::default();
    let fits = |benchmark: &&dyn Benchmark| match &benchmark.about().layout {
        Layout::Folders(catalog) => {
            Folder::open(root).and_then(|root| catalog.select(&root, &everything)).is_ok()
        }
        Layout::SharedByHorizon(files) => {
            Folder::open(root).and_then(|root| files.select(&root, &everything)).is_ok()
        }
        Layout::Shared(read) => {
            let mut has_one = false;
            // The first history settles it, so reading stops there.
            let _ = read(root, &mut |_, _, _| {
                has_one = true;
                Err(BadInput::new(""))
            });
            has_one
        }
    };
    registry::all().iter().copied().find(fits).ok_or_else(|| {
        let error = BadInput::new("found no benchmark's data here").at(root.display());
        error.hint("name the benchmark with --benchmark, to be told what it lacks")
    })
}

/// Reads every history. It fails only if it finds none.
pub fn validate(benchmark: &dyn Benchmark, root: &Path) -> Result<Validation, BadInput> {
    let mut validation = Validation { benchmark: benchmark.about().name, ..Validation::default() };
    let mut tests = ShortcutTests::default();
    match &benchmark.about().layout {
        Layout::Folders(catalog) => {
            for found in catalog.select(&Folder::open(root)?, &Selection::default())? {
                let faults = (catalog.read)(&found, Protocol::Standard).and_then(|content| {
                    let mut faults = validation.inspect(benchmark, &content, &mut tests);
                    faults.extend((catalog.audit)(&found)?);
                    Ok(faults)
                });
                validation.add(&format!("{}/{}", found.horizon, found.name), faults);
            }
        }
        Layout::Shared(_) | Layout::SharedByHorizon(_) => {
            let read = benchmark.load(root, &Selection::default(), &mut |history| {
                let content = (history.sessions, history.questions);
                let faults = validation.inspect(benchmark, &content, &mut tests);
                validation.add(&format!("{}/{}", history.horizon, history.name), Ok(faults));
            });
            match read {
                Err(error) if validation.histories == 0 => return Err(error),
                read => validation.add("the rest", read.map(|()| Vec::new())),
            }
        }
    }
    Ok(Validation { shortcuts: tests.results(), ..validation })
}

impl Validation {
    fn add(&mut self, history: &str, faults: Result<Vec<Fault>, BadInput>) {
        let unreadable = |error: BadInput| {
            vec![Fault { kind: "unreadable", history: String::new(), detail: error.inline() }]
        };
        let faults = faults.unwrap_or_else(unreadable).into_iter();
        self.faults.extend(faults.map(|fault| Fault { history: history.to_owned(), ..fault }));
    }

    /// Counts a history, and runs the checks that all benchmarks share.
    fn inspect(
        &mut self,
        benchmark: &dyn Benchmark,
        (sessions, questions): &Content,
        tests: &mut ShortcutTests,
    ) -> Vec<Fault> {
        tests.add(benchmark, sessions, questions);
        self.histories += 1;
        self.sessions += sessions.len();
        self.questions += questions.len();
        let leaks = questions.iter().filter_map(|question| {
            let references = benchmark.references(&question.rubric).ok()?;
            let answer = references.leaked_by(&question.query.text)?;
            Some(Fault::leak(&question.id, answer))
        });
        sessions.iter().filter_map(stub).chain(leaks).chain(caveats(questions)).collect()
    }
}

/// A session that says nothing, or mostly one thing over and over.
fn stub(session: &Session) -> Option<Fault> {
    let texts = session.turns.iter().map(|turn| turn.text.trim()).sorted().dedup_with_count();
    let (times, text) = texts.max().unwrap_or_default();
    let turns = session.turns.len();
    let how = if text.is_empty() && times == turns {
        "it has no text".to_owned()
    } else if times > 2 && 2 * times > turns {
        format!("{times} of its {turns} turns are \"{text}\"")
    } else {
        return None;
    };
    Some(Fault::new("stub_session", format!("session {} in order", session.id), how))
}

/// The loader's caveats, which reports show too. One that all the questions share counts once.
fn caveats(questions: &[Question]) -> Vec<Fault> {
    let flag = |subject: &str, question: &Question| {
        Some(Fault::new("flagged", subject, question.caveat.as_ref()?))
    };
    match questions {
        [first, _, ..] if questions.iter().all(|question| question.caveat == first.caveat) => {
            flag("every question", first).into_iter().collect()
        }
        _ => questions.iter().filter_map(|question| flag(&question.id, question)).collect(),
    }
}
