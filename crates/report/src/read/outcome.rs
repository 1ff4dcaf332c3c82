//! One question's result on each metric: a score, or why it has none.

use std::borrow::Cow;
use std::collections::HashSet;

use itertools::Itertools;
use memsweep_benchmarks::Share;
use memsweep_domain::history::{Hit, SessionId};
use memsweep_domain::job::Answer;
use memsweep_domain::plan::{Access, Cell, Setting};
use memsweep_domain::{Failure, Reason};
use memsweep_store::Result;

use super::defaults;
use super::history::{CellResult, History};

/// One question's result on one metric.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Scored(Share),
    /// With the points that it could have earned.
    Failed(f64),
    /// The sweep stopped short of it.
    NotAsked,
    NotApplicable,
}

impl Outcome {
    pub(crate) fn share(self) -> Option<Share> {
        if let Self::Scored(share) = self { Some(share) } else { None }
    }

    /// Its share, if a failure is given this score from 0 to 1.
    pub(crate) fn share_or(self, if_failed: f64) -> Option<Share> {
        match self {
            Self::Failed(possible) => Some(Share { earned: if_failed * possible, possible }),
            _ => self.share(),
        }
    }

    pub(crate) fn is_unscored(self) -> bool {
        matches!(self, Self::Failed(_) | Self::NotAsked)
    }
}

/// The mean of a question's repeats, or unscored if any of them is. A repeat to which the metric
/// does not apply adds nothing.
pub(crate) fn over_repeats(outcomes: impl ExactSizeIterator<Item = Outcome>) -> Outcome {
    let (repeats, mut sum) = (outcomes.len() as f64, Share { earned: 0.0, possible: 0.0 });
    let mut is_whole = true;
    for outcome in outcomes {
        match outcome {
            Outcome::Scored(share) => sum = sum.plus(share),
            Outcome::Failed(_) => return outcome,
            Outcome::NotAsked => is_whole = false,
            Outcome::NotApplicable => {}
        }
    }
    let mean = Share { earned: sum.earned / repeats, possible: sum.possible / repeats };
    if !is_whole {
        Outcome::NotAsked
    } else if sum.possible > 0.0 {
        Outcome::Scored(mean)
    } else {
        Outcome::NotApplicable
    }
}

pub(crate) fn answer_outcomes(history: &History<'_>, result: &CellResult) -> Vec<Outcome> {
    let (benchmark, question) = (history.benchmark, history.question(result));
    let all_failed = || {
        let checks = benchmark.checks(&question.query.text, &question.rubric, "")?;
        benchmark.score(question, "", &vec![false; checks.len()])
    };
    to_outcomes(
        result.excluded.as_ref().unwrap_or(&result.shares).clone(),
        benchmark.about().metrics.len(),
        all_failed,
    )
}

/// A cell's first retrieval metric, from 0 to 1.
pub(crate) fn retrieval_headline(
    history: &History<'_>,
    result: &CellResult,
) -> Result<Option<f64>> {
    let outcomes = retrieval_outcomes(history, result)?;
    Ok(outcomes.first().and_then(|outcome| outcome.share()).map(Share::ratio))
}

pub(crate) fn retrieval_outcomes(
    history: &History<'_>,
    result: &CellResult,
) -> Result<Vec<Outcome>> {
    let measure =
        |hits: &[Hit]| history.benchmark.measure_retrieval(history.question(result), hits);
    let shares = match result.context.clone().and_then(|it| Ok((it, hits_cut(history, result)?))) {
        Ok((context, cut)) => {
            let hits = history.hits(context)?;
            measure(&counted_hits(history, result, hits.get(cut..).unwrap_or_default()))
        }
        Err(failure) => Err(failure),
    };
    let (metrics, system) = (history.benchmark.about().retrieval_metrics, history.system(result));
    if !system.has_context() {
        return Ok(vec![Outcome::NotApplicable; metrics.len()]);
    }
    // Hits with no session ids would count as having missed all the evidence.
    let lacks_session_ids = !system.can.provenance && system.setting == Setting::Search;
    let mut outcomes = to_outcomes(shares, metrics.len(), || measure(&[]));
    let unmeasurable = metrics.iter().positions(|it| lacks_session_ids && it.needs_provenance);
    unmeasurable.for_each(|index| outcomes[index] = Outcome::NotApplicable);
    Ok(outcomes)
}

/// The hits as they are measured. A search may name `top_k` sessions, and those that it names after
/// them do not count, or naming every session would find all the evidence.
pub(crate) fn counted_hits<'a>(
    history: &History<'_>,
    result: &CellResult,
    hits: &'a [Hit],
) -> Cow<'a, [Hit]> {
    let system = history.system(result);
    let searches = (system.access, system.setting) == (Access::Ranked, Setting::Search);
    let named = || hits.iter().flat_map(|hit| &hit.sessions);
    // A high `top_k` is used up hit by hit, and not by one hit that names every session.
    let usual = defaults::usual_top_k(history.plan, history.variant).map(|it| it.max(hits.len()));
    let top_k =
        defaults::top_k(history.plan, history.variant, system).min(usual).filter(|_| searches);
    let Some(top_k) = top_k.filter(|top_k| named().count() > *top_k) else { return hits.into() };
    let counted: HashSet<&SessionId> = named().unique().take(top_k).collect();
    let mut hits = hits.to_vec();
    for hit in &mut hits {
        hit.sessions.retain(|session| counted.contains(session));
    }
    hits.into()
}

/// The most hits that were cut to fit any reader's window. Until a reader has answered, this is
/// known only if the history is too short to be cut.
fn hits_cut(history: &History<'_>, result: &CellResult) -> Result<usize, Failure> {
    let Cell { system, question, .. } = result.cell;
    if !history.system(result).is_fitted() {
        return Ok(0);
    }
    let key = |it: &CellResult| (it.cell.system, it.cell.question);
    let first = history.results.partition_point(|it| key(it) < (system, question));
    let mut readers =
        history.results[first..].iter().take_while(|it| key(it) == (system, question));
    readers.try_fold(0, |most, other| {
        let reader = history.reader(other).and_then(|reader| reader.remote.as_ref());
        let may_be_cut =
            reader.is_some_and(|it| history.data.bytes > Answer::usable(it.context_window));
        match &other.answer {
            Ok(answer) => Ok(answer.hits_cut.max(most)),
            Err(failure) if may_be_cut || failure.reason == Reason::ContextLength => {
                Err(failure.clone())
            }
            Err(_) => Ok(most),
        }
    })
}

/// A failure leaves a question unscored only on the metrics that apply to it. `dry_run` scores an
/// empty result to find out which those are.
fn to_outcomes(
    shares: Result<Vec<Option<Share>>, Failure>,
    metrics: usize,
    dry_run: impl FnOnce() -> Result<Vec<Option<Share>>, Failure>,
) -> Vec<Outcome> {
    let (shares, failure) = match shares {
        Ok(shares) => (shares, None),
        Err(failure) if failure.reason == Reason::NotApplicable => (vec![None; metrics], None),
        Err(failure) => {
            let unknown = |_| vec![Some(Share { earned: 0.0, possible: 1.0 }); metrics];
            (dry_run().unwrap_or_else(unknown), Some(failure.reason))
        }
    };
    let outcome = |share: Option<Share>| match (share, failure) {
        (None, _) => Outcome::NotApplicable,
        (Some(share), None) => Outcome::Scored(share),
        (Some(_), Some(reason)) if reason.was_not_asked() => Outcome::NotAsked,
        (Some(share), Some(_)) => Outcome::Failed(share.possible),
    };
    shares.into_iter().map(outcome).collect()
}
