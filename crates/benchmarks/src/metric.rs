//! From votes to decisions, and from questions' scores to one figure.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, SessionId};

use crate::text::words;

pub(crate) const ACCURACY: Metric = Metric::pooled("accuracy", "Questions that the judges pass.");
pub(crate) const F1: Metric = Metric::pooled(
    "f1",
    "LoCoMo's official score: token F1 with the gold answer. It is unscored where \
     the judges give no verdict.",
);
pub(crate) const EVIDENCE_RECALL: Metric = Metric::of_sessions(
    "evidence_recall",
    "The share of a question's evidence sessions that some hit came from.",
);
pub(crate) const EVIDENCE_PRECISION: Metric = Metric::of_sessions(
    "evidence_precision",
    "The share of the sessions that hits came from which are evidence.",
);
pub(crate) const GOLD_IN_CONTEXT: Metric = Metric::pooled(
    "gold_in_context",
    "Whether one hit holds the gold answer's words in a row, whatever their case \
     and punctuation. Not for abstentions or yes-or-no questions.",
);

/// One question's share in each of a list of metrics, or `None` where one does not apply.
pub(crate) type Scores = Result<Vec<Option<Share>>, Failure>;

/// What one question adds to a metric.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Share {
    /// From 0 to `possible`.
    pub earned: f64,
    /// The question's weight. Never 0.
    pub possible: f64,
}

impl Share {
    /// A score from 0 to 1, of a question that weighs as much as any other.
    pub(crate) fn of_one(earned: impl Into<f64>) -> Self {
        Self { earned: earned.into(), possible: 1.0 }
    }

    /// One point for each success, or `None` if nothing was tried.
    pub(crate) fn count(outcomes: impl Iterator<Item = bool>) -> Option<Self> {
        outcomes.map(Self::of_one).reduce(Self::plus)
    }

    /// From 0 to 1.
    pub fn ratio(self) -> f64 {
        self.earned / self.possible
    }

    pub fn plus(self, other: Self) -> Self {
        Self { earned: self.earned + other.earned, possible: self.possible + other.possible }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Metric {
    pub name: &'static str,
    /// For the manual's reference.
    pub meaning: &'static str,
    /// Whether it needs hits that name their sessions.
    pub needs_provenance: bool,
    /// Whether it counts what went wrong.
    pub measures_errors: bool,
    weighting: Weighting,
}

/// The unit that gets equal weight in a figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Weighting {
    Points,
    Histories,
    MainSlices,
}

impl Metric {
    /// Pooled, and about which sessions were retrieved.
    pub(crate) const fn of_sessions(name: &'static str, meaning: &'static str) -> Self {
        Self { needs_provenance: true, ..Self::pooled(name, meaning) }
    }

    pub(crate) const fn pooled(name: &'static str, meaning: &'static str) -> Self {
        Self {
            name,
            meaning,
            needs_provenance: false,
            measures_errors: false,
            weighting: Weighting::Points,
        }
    }

    pub(crate) const fn of_errors(self) -> Self {
        Self { measures_errors: true, ..self }
    }

    pub(crate) const fn by_history(name: &'static str, meaning: &'static str) -> Self {
        Self { weighting: Weighting::Histories, ..Self::pooled(name, meaning) }
    }

    pub(crate) const fn by_slice(name: &'static str, meaning: &'static str) -> Self {
        Self { weighting: Weighting::MainSlices, ..Self::pooled(name, meaning) }
    }

    /// Averages shares to a value from 0 to 1. Each comes with the indices of its history and main
    /// slice. `None` if there are none.
    pub fn pool(&self, shares: &[((usize, usize), Share)]) -> Option<f64> {
        let ratios = self.groups(shares).into_values().map(|sum| Share::of_one(sum.ratio()));
        ratios.reduce(Share::plus).map(Share::ratio)
    }

    /// The points earned and possible, if that figure is their ratio and not a mean of several.
    pub fn total(&self, shares: &[((usize, usize), Share)]) -> Option<Share> {
        self.groups(shares).into_values().exactly_one().ok()
    }

    /// What each share weighs in that figure. They add up to 1.
    pub fn weights(&self, shares: &[((usize, usize), Share)]) -> Vec<f64> {
        let groups = self.groups(shares);
        let weight = |&(place, share): &(_, Share)| {
            share.possible / groups[&self.group(place)].possible / groups.len() as f64
        };
        shares.iter().map(weight).collect()
    }

    fn groups(&self, shares: &[((usize, usize), Share)]) -> BTreeMap<usize, Share> {
        let mut groups = BTreeMap::<usize, Share>::new();
        for &(place, share) in shares {
            let sum = groups.entry(self.group(place));
            sum.and_modify(|sum| *sum = sum.plus(share)).or_insert(share);
        }
        groups
    }

    fn group(&self, (history, main_slice): (usize, usize)) -> usize {
        match self.weighting {
            Weighting::Points => 0,
            Weighting::Histories => history,
            Weighting::MainSlices => main_slice,
        }
    }
}

/// A panel's decision on one check, where `None` is a missing vote.
///
/// More than half of the whole panel must pass the answer. There is no decision while the missing
/// votes could change it: of three judges, two that agree decide, and two that differ do not.
pub fn decide(votes: &[Option<bool>]) -> Option<bool> {
    median(votes, [false, true])
}

/// The highest value that more than half of a panel reach, unless missing votes could change it.
/// Those may be anything within the `bounds`.
pub fn median<T: Ord + Copy>(votes: &[Option<T>], bounds: [T; 2]) -> Option<T> {
    let middle = votes.len().checked_sub(1)? / 2;
    let [at_worst, at_best] =
        bounds.map(|missing| votes.iter().map(|vote| vote.unwrap_or(missing)).sorted().nth(middle));
    at_worst.filter(|_| at_worst == at_best)
}

/// The fraction of `wanted` that some hit came from, or `None` if nothing is wanted.
pub(crate) fn recall(wanted: &[SessionId], hits: &[Hit]) -> Option<Share> {
    let found: HashSet<_> = hits.iter().flat_map(|hit| &hit.sessions).collect();
    let share = Share::count(wanted.iter().map(|session| found.contains(session)))?;
    Some(Share::of_one(share.ratio()))
}

/// The fraction of the sessions that hits came from which are `wanted`. With no such sessions it is 0.
pub(crate) fn precision(wanted: &[SessionId], hits: &[Hit]) -> Option<Share> {
    let found: HashSet<_> = hits.iter().flat_map(|hit| &hit.sessions).collect();
    let share = Share::count(found.into_iter().map(|session| wanted.contains(session)));
    (!wanted.is_empty()).then(|| Share::of_one(share.map_or(0.0, Share::ratio)))
}

/// The fraction of `texts` that some hit quotes word for word, or `None` if none has any words.
pub(crate) fn quoted(texts: &[String], hits: &[Hit]) -> Option<Share> {
    // Lazy, since a context can be a whole history and most hits need never be read.
    let held: Vec<_> = hits.iter().map(|hit| LazyCell::new(|| words(&hit.text))).collect();
    let wanted = texts.iter().map(|text| words(text)).filter(|words| !words.trim().is_empty());
    let share = Share::count(wanted.map(|words| held.iter().any(|hit| hit.contains(&words))))?;
    Some(Share::of_one(share.ratio()))
}

pub(crate) fn accuracy(passed: &[bool]) -> Result<Option<Share>, Failure> {
    check_count(1, passed).map(|()| Share::count(passed.iter().copied()))
}

/// Refuses decisions that cannot belong to a rubric with this many checks.
pub(crate) fn check_count<T>(checks: usize, passed: &[T]) -> Result<(), Failure> {
    if passed.len() == checks {
        return Ok(());
    }
    Err(Failure::internal(format!("{} decisions on {checks} checks", passed.len())))
}
