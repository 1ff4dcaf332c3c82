//! Looking for faults in a data set, whoever made it.
//!
//! The loaders already refuse evidence that does not resolve and ids that repeat. Here such a
//! refusal is one fault among others, and the rest of the histories are still read.

use std::fmt::Display;
use std::path::Path;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Question, Session};
use serde::Serialize;
use serde_json::Value;

use crate::load::{Content, Folder, Layout};
use crate::reply::bare_word;
use crate::{Benchmark, Selection, mentions};

#[derive(Debug, Default, Serialize)]
pub struct Validation {
    pub benchmark: &'static str,
    pub histories: usize,
    pub sessions: usize,
    pub questions: usize,
    /// History by history.
    pub faults: Vec<Fault>,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    /// A code, such as `stub_session`.
    pub kind: &'static str,
    /// As `horizon/name`.
    pub history: String,
    pub detail: String,
}

impl Fault {
    /// Of the history at hand, whose name is filled in later.
    pub(crate) fn new(kind: &'static str, subject: impl Display, how: impl Display) -> Self {
        Self { kind, history: String::new(), detail: format!("{subject}: {how}") }
    }

    /// If `holder` declares a count under `key`, and it is not the true one.
    pub(crate) fn miscount(subject: &str, holder: &Value, key: &str, truth: usize) -> Option<Self> {
        let declared = holder.get(key).filter(|declared| **declared != truth)?;
        let how = format!("`{key}` is {declared}, and there are {truth}");
        Some(Self::new("wrong_count", subject, how))
    }
}

/// The answers that a rubric spells out.
#[derive(Debug, Clone, Default)]
pub struct References {
    pub right: Vec<String>,
    pub wrong: Vec<String>,
}

impl References {
    pub(crate) fn gold(gold: Option<String>) -> Self {
        Self { right: gold.into_iter().collect(), wrong: Vec::new() }
    }

    /// A right answer that the question spells out, unless it offers that as one of several.
    pub fn leaked_by(&self, question: &str) -> Option<&String> {
        let offers = |answer: &str| {
            let lists = |part| ["or", "between", "among"].iter().any(|word| mentions(part, word));
            let mut sentences = question.split(". ").flat_map(|part| part.split(['?', '!', '\n']));
            sentences.any(|sentence| mentions(sentence, answer) && lists(sentence))
        };
        let is_leaked = |answer: &&String| {
            mentions(question, answer) && bare_word(answer).is_none() && !offers(answer)
        };
        let names_a_wrong_one = self.wrong.iter().any(|answer| mentions(question, answer));
        self.right.iter().find(is_leaked).filter(|_| !names_a_wrong_one)
    }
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
    crate::all().iter().copied().find(fits).ok_or_else(|| {
        let error = BadInput::new("found no benchmark's data here").at(root.display());
        error.hint("name the benchmark with --benchmark, to be told what it lacks")
    })
}

/// Reads every history. It fails only if there is none to try.
pub fn validate(benchmark: &dyn Benchmark, root: &Path) -> Result<Validation, BadInput> {
    let mut validation = Validation { benchmark: benchmark.about().name, ..Validation::default() };
    match &benchmark.about().layout {
        Layout::Folders(catalog) => {
            for found in catalog.select(&Folder::open(root)?, &Selection::default())? {
                let faults = (catalog.read)(&found).and_then(|content| {
                    let mut faults = validation.inspect(benchmark, &content);
                    faults.extend((catalog.audit)(&found)?);
                    Ok(faults)
                });
                validation.add(&format!("{}/{}", found.horizon, found.name), faults);
            }
        }
        Layout::Shared(_) => {
            let read = benchmark.load(root, &Selection::default(), &mut |history| {
                let faults = validation.inspect(benchmark, &(history.sessions, history.questions));
                validation.add(&format!("{}/{}", history.horizon, history.name), Ok(faults));
            });
            match read {
                Err(error) if validation.histories == 0 => return Err(error),
                read => validation.add("the rest", read.map(|()| Vec::new())),
            }
        }
    }
    Ok(validation)
}

impl Validation {
    fn add(&mut self, history: &str, faults: Result<Vec<Fault>, BadInput>) {
        let unreadable = |error: BadInput| {
            vec![Fault { kind: "unreadable", history: String::new(), detail: error.inline() }]
        };
        let faults = faults.unwrap_or_else(unreadable).into_iter();
        self.faults.extend(faults.map(|fault| Fault { history: history.to_owned(), ..fault }));
    }

    /// Counts a history, and gives the faults that any benchmark's can have.
    fn inspect(
        &mut self,
        benchmark: &dyn Benchmark,
        (sessions, questions): &Content,
    ) -> Vec<Fault> {
        self.histories += 1;
        self.sessions += sessions.len();
        self.questions += questions.len();
        let leaks = questions.iter().filter_map(|question| {
            let references = benchmark.references(&question.rubric).ok()?;
            let answer = references.leaked_by(&question.query.text)?;
            Some(Fault::new("leak", &question.id, format!("the question says \"{answer}\"")))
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

/// What the loader flags, and so every report too. A flag on all of a history counts once.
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

/// The items of a JSON list, or none if it is something else.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, or nothing if it is something else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn repeated_ids(subject: &str, holders: &[Value], key: &str) -> Vec<Fault> {
    let again = holders.iter().map(|it| text(&it[key])).filter(|id| !id.is_empty()).duplicates();
    again.map(|id| Fault::new("repeated_id", subject, format!("`{key}` is {id} twice"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_leaks_unless_it_is_a_choice_a_yes_or_a_no_or_part_of_a_number() {
        let cases = [
            ("Where? It is Oslo. Answer in a word or two.", "Oslo", true),
            ("Was it 1200 steps?", "1,200", true),
            ("我住在北京吗", "北京", true),
            ("Oslo or Bergen?", "Oslo", false),
            ("Between Go and Python, which?", "Python", false),
            ("I have no car, do I?", "No", false),
            ("What was it before $45.99?", "$45", false),
        ];
        for (question, answer, leaks) in cases {
            let references = References::gold(Some(answer.to_owned()));
            assert_eq!(references.leaked_by(question).is_some(), leaks, "{question}");
        }
    }
}
