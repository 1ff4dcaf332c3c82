//! Where a sweep stops once its ranking is decided.
//!
//! This is a function of the stored results alone. The coordinator follows it as histories finish, and
//! a report works it out again.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::{Itertools, iproduct};
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Cell, Plan, Setting, Stop};
use memsweep_store::{Ledger, Result};

use super::history::{CellResult, FirstServed, History};
use super::outcome::{Outcome, answer_outcomes, over_repeats, retrieval_outcomes};
use super::revision::Revision;
use crate::stats::{self, ALPHA, MIN_HISTORIES};

/// Histories run this far ahead of the decision, or a quarter further than it has come if that is
/// more. That keeps workers and batches busy, and bounds what is paid past a stop.
const MIN_AHEAD: usize = 2;

pub struct Stopping {
    /// One for each benchmark and horizon.
    pub rankings: Vec<Ranking>,
}

pub struct Ranking {
    pub benchmark: usize,
    /// Indices into the benchmark's histories, in the order in which they run.
    pub histories: Range<usize>,
    /// How many of them have been taken in.
    taken: usize,
    /// Set once a history turned out to have questions that nobody was asked.
    is_stalled: bool,
    /// For each system that is dropped, after how many histories.
    pub(crate) dropped_after: Vec<Option<usize>>,
    /// For each system, the one whose stop it shares. That of a readback is its search.
    follows: Vec<usize>,
    pairs: Vec<Pair>,
    /// The e-value that decides a pair: the sweep's number of pairs, over α.
    threshold: f64,
}

struct Pair {
    systems: [usize; 2],
    /// 0 if the ranking is by retrieval.
    reader: usize,
    /// For each system, its lead in each history, with failed questions at their worst for it.
    leads: [Vec<f64>; 2],
    is_decided: bool,
}

/// When one system's jobs on one history are to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Now,
    Later,
    Never,
}

impl Stopping {
    /// With no history taken in. `None` if the sweep runs to its end.
    pub fn new(plan: &Plan) -> Option<Self> {
        if plan.stop == Stop::Never {
            return None;
        }
        let ranked =
            plan.systems.iter().positions(|it| it.setting == Setting::Search).collect_vec();
        let readers = if plan.runs(Stage::Judge) { plan.readers.len() } else { 1 };
        let pairs = || iproduct!(ranked.iter().copied().array_combinations(), 0..readers);
        let twin = |own: usize| {
            ranked.iter().copied().find(|it| plan.systems[*it].label == plan.systems[own].label)
        };
        let mut places = Vec::new();
        for (benchmark, variant) in plan.benchmarks.iter().enumerate() {
            let mut end = 0;
            for of_horizon in variant.histories.chunk_by(|a, b| a.horizon == b.horizon) {
                end += of_horizon.len();
                places.push((benchmark, end - of_horizon.len()..end));
            }
        }
        let threshold = (places.len() * pairs().count()) as f64 / ALPHA;
        let ranking = |(benchmark, histories)| Ranking {
            benchmark,
            histories,
            taken: 0,
            is_stalled: false,
            dropped_after: vec![None; plan.systems.len()],
            follows: (0..plan.systems.len()).map(|own| twin(own).unwrap_or(own)).collect(),
            pairs: pairs()
                .map(|(systems, reader)| Pair {
                    systems,
                    reader,
                    leads: <_>::default(),
                    is_decided: false,
                })
                .collect(),
            threshold,
        };
        Some(Self { rankings: places.into_iter().map(ranking).collect() })
    }

    /// As far as a revision's results go.
    pub(crate) fn of(revision: &Revision<'_>) -> Result<Option<Self>> {
        let mut stopping = Self::new(&revision.plan);
        for ranking in stopping.iter_mut().flat_map(|it| &mut it.rankings) {
            while ranking.next().is_some() {
                ranking.take(revision)?;
            }
        }
        Ok(stopping)
    }

    pub(super) fn skips(&self, Cell { benchmark, history, system, .. }: Cell) -> bool {
        let own = self
            .rankings
            .iter()
            .find(|it| it.benchmark == benchmark && it.histories.contains(&history));
        own.is_some_and(|it| it.need(history, system) == Need::Never)
    }
}

impl Ranking {
    /// The history to take in next, unless nothing more can be decided.
    pub fn next(&self) -> Option<usize> {
        let is_open = !self.is_stalled && self.dropped_after.contains(&None);
        self.histories.clone().nth(self.taken).filter(|_| is_open)
    }

    pub fn need(&self, history: usize, system: usize) -> Need {
        let place = history - self.histories.start;
        let open = MIN_HISTORIES.max(self.taken + MIN_AHEAD.max(self.taken / 4));
        match self.dropped_after[system] {
            Some(histories) if place >= histories => Need::Never,
            _ if place < open || self.is_stalled => Need::Now,
            _ => Need::Later,
        }
    }

    /// Takes in the next history of `NAME@NUMBER`.
    pub fn advance(&mut self, ledger: &Ledger, revision: &str) -> Result<()> {
        let taken = Revision::find(ledger, revision).and_then(|revision| self.take(&revision));
        taken.inspect_err(|_| self.is_stalled = true)
    }

    fn take(&mut self, revision: &Revision<'_>) -> Result<()> {
        let Some(index) = self.next() else { return Ok(()) };
        let history = History::read(revision, self.benchmark, index, &mut FirstServed::default())?;
        let is_ranked = |system: usize| {
            self.dropped_after[system].is_none()
                && history.plan.systems[system].setting == Setting::Search
        };
        let mut outcomes = BTreeMap::<_, Vec<_>>::new();
        for repeats in history
            .results
            .chunk_by(|_, next| next.cell.repeat > 0)
            .filter(|it| is_ranked(it[0].cell.system))
        {
            let Cell { system, reader, .. } = repeats[0].cell;
            outcomes
                .entry((system, reader.unwrap_or(0)))
                .or_default()
                .push(headline(&history, repeats)?);
        }
        self.is_stalled = outcomes.values().flatten().any(|it| *it == Outcome::NotAsked);
        if self.is_stalled {
            return Ok(());
        }
        self.taken += 1;
        for pair in self.pairs.iter_mut().filter(|pair| !pair.is_decided) {
            if let [Some(a), Some(b)] =
                pair.systems.map(|system| outcomes.get(&(system, pair.reader)))
            {
                pair.leads[0].extend(worst_lead(a, b));
                pair.leads[1].extend(worst_lead(b, a));
                let is_ahead = |leads: &Vec<f64>| {
                    leads.iter().sum::<f64>() > 0.0 && stats::e_value(leads) >= self.threshold
                };
                pair.is_decided = pair.leads.iter().any(is_ahead);
            }
        }
        for (dropped_after, system) in self.dropped_after.iter_mut().zip(&self.follows) {
            // A pair that has had no question in common, as with an oracle and no evidence, holds nobody up.
            let own = self
                .pairs
                .iter()
                .filter(|it| it.systems.contains(system) && !it.leads[0].is_empty());
            if own.map(|pair| pair.is_decided).all_equal_value() == Ok(true) {
                dropped_after.get_or_insert(self.taken);
            }
        }
        Ok(())
    }
}

/// One question's outcome on the metric that its leaderboard is ranked by.
fn headline(history: &History<'_>, repeats: &[CellResult]) -> Result<Outcome> {
    let once = |result: &CellResult| -> Result<_> {
        let all = if history.plan.runs(Stage::Judge) {
            answer_outcomes(history, result)
        } else {
            retrieval_outcomes(history, result)?
        };
        Ok(all
            .first()
            .copied()
            .filter(|_| result.excluded.is_none())
            .unwrap_or(Outcome::NotApplicable))
    };
    Ok(over_repeats(repeats.iter().map(once).collect::<Result<Vec<_>>>()?.into_iter()))
}

/// The mean of `own` less `other`, if own failures score 0 and the other's 1. `None` with no question in common.
fn worst_lead(own: &[Outcome], other: &[Outcome]) -> Option<f64> {
    let pairs =
        own.iter().zip(other).filter_map(|(own, other)| own.share_or(0.0).zip(other.share_or(1.0)));
    let weighted =
        pairs.map(|(own, other)| (other.possible * (own.ratio() - other.ratio()), other.possible));
    weighted.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(sum, weight)| sum / weight)
}
