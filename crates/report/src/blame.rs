//! The first step at which each missed question was lost.
//!
//! An answer from `search` is set beside two controls with the same reader: one from the oracle's
//! sessions, and one from all that the system kept of those sessions.

use std::collections::{HashMap, HashSet};

use memsweep_domain::history::{Hit, SessionId};
use memsweep_domain::plan::{Access, Plan, Setting, SystemVariant};
use memsweep_store::Error;
use serde::Serialize;

use crate::trace::{History, Trace};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    NotKept,
    NotRetrieved,
    NotUsed,
    /// It would take a control that has no score.
    Undecided,
}

impl Step {
    pub(crate) fn words(self) -> &'static str {
        ["not kept", "not retrieved", "not used", "undecided"][self as usize]
    }
}

/// A scored answer to a question with evidence, from a system that was read back too.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Course {
    /// Whether each control was correct, if it has a score.
    pub(crate) oracle: Option<bool>,
    pub(crate) readback: Option<bool>,
    /// `None` if it was correct itself.
    pub(crate) missed_at: Option<Step>,
}

/// What the two contexts show, whatever was answered.
#[derive(Clone, Copy)]
struct Contexts {
    /// Something was kept of every evidence session, or the system cannot say.
    kept_of_each: bool,
    /// The search found something of each, or cannot say.
    found_of_each: bool,
    /// The search found all that was kept of them.
    found_all: bool,
}

pub(crate) fn oracle(plan: &Plan) -> Option<usize> {
    plan.systems.iter().position(|system| system.access == Access::Evidence)
}

/// The variant that reads back the memory which this one searches.
pub(crate) fn readback_of(plan: &Plan, system: &SystemVariant) -> Option<usize> {
    let searches = matches!(system.access, Access::Ranked | Access::Everything);
    let twin =
        |other: &SystemVariant| other.label == system.label && other.setting == Setting::Readback;
    plan.systems.iter().position(twin).filter(|_| searches && system.setting == Setting::Search)
}

/// One for each of the history's traces.
pub(crate) fn courses(history: &History<'_>) -> Result<Vec<Option<Course>>, Error> {
    let place =
        |system, Trace { cell, .. }: &Trace| (system, cell.question, cell.reader, cell.repeat);
    let traces: HashMap<_, _> =
        history.traces.iter().map(|t| (place(t.cell.system, t), t)).collect();
    let oracle = oracle(history.plan);
    let course = |trace: &Trace| {
        let control = |system: Option<usize>| traces.get(&place(system?, trace)).copied();
        let readback = control(readback_of(history.plan, history.system(trace)));
        let has_evidence = !history.question(trace).evidence.is_empty();
        let (Some(readback), Some(correct), true) = (readback, is_correct(trace), has_evidence)
        else {
            return Ok(None);
        };
        let mut course = Course {
            oracle: control(oracle).and_then(is_correct),
            readback: is_correct(readback),
            missed_at: None,
        };
        if !correct {
            let contexts = Contexts::read(history, trace, readback)?;
            course.missed_at =
                Some(contexts.and_then(|it| first_failure(course, it)).unwrap_or(Step::Undecided));
        }
        Ok(Some(course))
    };
    history.traces.iter().map(course).collect()
}

fn is_correct(trace: &Trace) -> Option<bool> {
    trace.score().map(|score| score >= 1.0)
}

fn first_failure(Course { oracle, readback, .. }: Course, contexts: Contexts) -> Option<Step> {
    Some(if readback? {
        if contexts.found_all { Step::NotUsed } else { Step::NotRetrieved }
    } else if !contexts.kept_of_each || oracle? {
        Step::NotKept
    } else if contexts.found_of_each {
        Step::NotUsed
    } else {
        Step::NotRetrieved
    })
}

impl Contexts {
    fn read(
        history: &History<'_>,
        search: &Trace,
        readback: &Trace,
    ) -> Result<Option<Self>, Error> {
        // An import has no contexts, so the controls alone decide.
        if history.system(search).is_imported() {
            return Ok(Some(Self { kept_of_each: true, found_of_each: true, found_all: false }));
        }
        let (Ok(found), Ok(answer), Ok(kept)) =
            (&search.context, &search.answer, &readback.context)
        else {
            return Ok(None);
        };
        let (found, kept) = (history.hits(*found)?, history.hits(*kept)?);
        let found = found.get(answer.hits_cut..).unwrap_or_default();
        let of_each = |hits: &[Hit]| {
            let sessions: HashSet<&SessionId> = hits.iter().flat_map(|hit| &hit.sessions).collect();
            history.question(search).evidence.iter().all(|session| sessions.contains(session))
        };
        let texts: HashSet<_> = found.iter().map(|hit| &hit.text).collect();
        let was_found = |hit: &Hit| {
            texts.contains(&hit.text) || found.iter().any(|it| it.text.contains(&hit.text))
        };
        let system = history.system(search);
        let cannot_say = !system.has_context() || (!system.can.provenance && !found.is_empty());
        Ok(Some(Self {
            kept_of_each: of_each(&kept) || kept.iter().any(|hit| hit.sessions.is_empty()),
            found_of_each: cannot_say || of_each(found),
            found_all: kept.iter().all(was_found),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for the oracle, the readback, and each field of `Contexts`: yes, no, or no score.
    fn step(letters: &str) -> Option<Step> {
        let at = |index| (&letters[index..=index] != "-").then(|| &letters[index..=index] == "y");
        let [kept_of_each, found_of_each, found_all] = [2, 3, 4].map(|index| at(index).unwrap());
        let course = Course { oracle: at(0), readback: at(1), missed_at: None };
        first_failure(course, Contexts { kept_of_each, found_of_each, found_all })
    }

    #[test]
    fn the_first_step_that_failed_is_blamed() {
        for (letters, blamed) in [
            ("ynyyy", Some(Step::NotKept)),
            ("nnnnn", Some(Step::NotKept)),
            ("-nnnn", Some(Step::NotKept)),
            ("yyyyn", Some(Step::NotRetrieved)),
            ("-ynnn", Some(Step::NotRetrieved)),
            ("nnynn", Some(Step::NotRetrieved)),
            ("yyyyy", Some(Step::NotUsed)),
            ("nnyyn", Some(Step::NotUsed)),
            ("-nyyy", None),
            ("y-yyy", None),
        ] {
            assert_eq!(step(letters), blamed, "{letters}");
        }
    }
}
