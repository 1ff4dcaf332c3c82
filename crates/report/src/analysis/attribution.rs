//! Error attribution: the first step at which each wrong answer went wrong.
//!
//! An answer from `search` is compared with two controls that use the same reader: one given the
//! oracle's sessions, and one given everything that the system kept from those sessions.

use std::collections::{HashMap, HashSet};

use memsweep_domain::history::{Hit, SessionId};
use memsweep_domain::plan::{Access, Plan, Setting, SystemVariant};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use crate::read::outcome::counted_hits;
use crate::read::{CellResult, History};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MissedAt {
    NotKept,
    NotRetrieved,
    NotUsed,
    /// A control that is needed to decide has no score.
    Undecided,
}

/// Made for each scored answer whose question names evidence and whose system has a readback.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Attribution {
    /// Whether each control was correct, if it has a score.
    pub(crate) oracle: Option<bool>,
    pub(crate) readback: Option<bool>,
    /// `None` if the answer was correct.
    pub(crate) missed_at: Option<MissedAt>,
}

/// How well the search and readback contexts cover the evidence sessions.
#[derive(Clone, Copy)]
struct Coverage {
    /// Something was kept of every evidence session, or the system cannot say.
    kept_evidence: bool,
    /// The search found something from every evidence session, or the system cannot say.
    found_evidence: bool,
    /// The search found everything that was kept from them.
    found_all: bool,
}

pub(crate) fn oracle(plan: &Plan) -> Option<usize> {
    plan.systems.iter().position(|system| system.access == Access::Evidence)
}

/// The index of the `readback` variant of a system in the `search` setting.
pub(crate) fn readback_of(plan: &Plan, system: &SystemVariant) -> Option<usize> {
    let is_readback =
        |other: &SystemVariant| other.label == system.label && other.setting == Setting::Readback;
    plan.systems.iter().position(is_readback).filter(|_| system.chooses_context())
}

pub(crate) fn all<'a>(
    history: &'a History<'_>,
) -> Result<Vec<(&'a CellResult, Option<Attribution>)>> {
    let key = |system, CellResult { cell, .. }: &CellResult| {
        (system, cell.question, cell.reader, cell.repeat)
    };
    let results: HashMap<_, _> =
        history.results.iter().map(|t| (key(t.cell.system, t), t)).collect();
    let oracle = oracle(history.plan);
    let attribution = |result: &CellResult| -> Result<_> {
        let control = |system: Option<usize>| results.get(&key(system?, result)).copied();
        let readback = control(readback_of(history.plan, history.system(result)));
        let has_evidence = !history.question(result).evidence.is_empty();
        let (Some(readback), Some(correct), true) = (readback, is_correct(result), has_evidence)
        else {
            return Ok(None);
        };
        let oracle = control(oracle).and_then(is_correct);
        let mut attribution =
            Attribution { oracle, readback: is_correct(readback), missed_at: None };
        if !correct {
            let coverage = Coverage::read(history, result, readback)?;
            let step = coverage.and_then(|it| first_failure(attribution, it));
            attribution.missed_at = Some(step.unwrap_or(MissedAt::Undecided));
        }
        Ok(Some(attribution))
    };
    history.results.iter().map(|result| Ok((result, attribution(result)?))).collect()
}

fn is_correct(result: &CellResult) -> Option<bool> {
    result.score().map(|score| score >= 1.0)
}

fn first_failure(controls: Attribution, coverage: Coverage) -> Option<MissedAt> {
    Some(if controls.readback? {
        if coverage.found_all { MissedAt::NotUsed } else { MissedAt::NotRetrieved }
    } else if !coverage.kept_evidence || controls.oracle? {
        MissedAt::NotKept
    } else if coverage.found_evidence {
        MissedAt::NotUsed
    } else {
        MissedAt::NotRetrieved
    })
}

impl Coverage {
    fn read(
        history: &History<'_>,
        search: &CellResult,
        readback: &CellResult,
    ) -> Result<Option<Self>> {
        // An import has no contexts, so the controls alone decide.
        if history.system(search).is_imported() {
            return Ok(Some(Self { kept_evidence: true, found_evidence: true, found_all: false }));
        }
        let (Ok(found), Ok(answer), Ok(kept)) =
            (&search.context, &search.answer, &readback.context)
        else {
            return Ok(None);
        };
        let (found, kept) = (history.hits(*found)?, history.hits(*kept)?);
        let found = found.get(answer.hits_cut..).unwrap_or_default();
        let covers_evidence = |hits: &[Hit]| {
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
            kept_evidence: covers_evidence(&kept) || kept.iter().any(|hit| hit.sessions.is_empty()),
            found_evidence: cannot_say || covers_evidence(&counted_hits(history, search, found)),
            found_all: kept.iter().all(was_found),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for the oracle, the readback, and each field of `Coverage`: yes, no, or no score.
    fn step(letters: &str) -> Option<MissedAt> {
        let at = |index| (&letters[index..=index] != "-").then(|| &letters[index..=index] == "y");
        let [kept_evidence, found_evidence, found_all] = [2, 3, 4].map(|index| at(index).unwrap());
        let attribution = Attribution { oracle: at(0), readback: at(1), missed_at: None };
        first_failure(attribution, Coverage { kept_evidence, found_evidence, found_all })
    }

    #[test]
    fn the_first_step_that_failed_is_named() {
        for (letters, expected) in [
            ("ynyyy", Some(MissedAt::NotKept)),
            ("nnnnn", Some(MissedAt::NotKept)),
            ("-nnnn", Some(MissedAt::NotKept)),
            ("yyyyn", Some(MissedAt::NotRetrieved)),
            ("-ynnn", Some(MissedAt::NotRetrieved)),
            ("nnynn", Some(MissedAt::NotRetrieved)),
            ("yyyyy", Some(MissedAt::NotUsed)),
            ("nnyyn", Some(MissedAt::NotUsed)),
            ("-nyyy", None),
            ("y-yyy", None),
        ] {
            assert_eq!(step(letters), expected, "{letters}");
        }
    }
}
