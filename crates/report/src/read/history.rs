//! One history's results: for each cell, its score or the first failure on the way to one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;
use memsweep_benchmarks::{Benchmark, Check, Share, median};
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::{Answered, Output, Stage, Verdict, Vote};
use memsweep_domain::model::ModelName;
use memsweep_domain::plan::{
    BenchmarkVariant, Cell, HistoryRef, Plan, Protocol, Role, SystemVariant,
};
use memsweep_domain::saved::SAVED_JUDGE;
use memsweep_domain::service::BuildStats;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_store::{JobStatus, Result};

use super::revision::Revision;

/// Many questions can share one large context, so the most recent ones are cached.
const CACHED_CONTEXTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub(crate) struct History<'a> {
    pub(crate) revision: &'a Revision<'a>,
    pub(crate) plan: &'a Plan,
    pub(crate) benchmark: &'static dyn Benchmark,
    pub(crate) variant: &'a BenchmarkVariant,
    pub(crate) benchmark_index: usize,
    pub(crate) data: &'a HistoryRef,
    pub(crate) index: usize,
    pub(crate) questions: Vec<Question>,
    /// Sorted by system, question, reader and repeat.
    pub(crate) results: Vec<CellResult>,
    /// For each row that was left out since the ranking was decided, its system.
    pub(crate) skipped: Vec<usize>,
    contexts: RefCell<LruCache<Key, Rc<Vec<Hit>>>>,
}

/// The results of one cell. After a stage fails, each later stage holds the same failure.
pub(crate) struct CellResult {
    pub(crate) cell: Cell,
    /// Inject, search, answer, then each judge, as far as the sweep goes.
    pub(crate) jobs: Vec<Job>,
    pub(crate) build_stats: Option<BuildStats>,
    /// The key of the blob that holds its hits.
    pub(crate) context: Result<Key, Failure>,
    pub(crate) answer: Result<Answered, Failure>,
    /// For each judge, its vote on each check.
    pub(crate) votes: Vec<Result<Vec<Vote>, Failure>>,
    /// One for each of the benchmark's metrics.
    pub(crate) shares: Result<Vec<Option<Share>>, Failure>,
    /// Set if its question is left out of the scores: what `shares` would have been.
    pub(crate) excluded: Option<Result<Vec<Option<Share>>, Failure>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub(crate) key: Key,
    pub(crate) reused: bool,
    /// Its own time, without its calls. `None` until it has a result.
    pub(crate) seconds: Option<f64>,
}

impl CellResult {
    /// The failure that left it unscored. `None` if the sweep never meant to score it.
    pub(crate) fn failure(&self) -> Option<&Failure> {
        let failure = self.shares.as_ref().err()?;
        (!matches!(failure.reason, Reason::NotApplicable | Reason::NotJudged)).then_some(failure)
    }

    /// The headline metric, from 0 to 1.
    pub(crate) fn score(&self) -> Option<f64> {
        self.shares.as_ref().ok()?.first()?.map(Share::ratio)
    }

    /// The panel's decision on each check.
    pub(crate) fn passed(&self) -> Option<Vec<bool>> {
        Some(panel_decisions(&self.votes)?.ok()?.into_iter().map(|(passed, _)| passed).collect())
    }

    /// For an imported score, the reason why memsweep would have left it unscored.
    pub(crate) fn flag(&self) -> Option<&str> {
        self.votes.iter().flatten().flatten().flatten().find_map(|verdict| verdict.flag.as_deref())
    }

    /// Each judge's vote on one check.
    pub(crate) fn votes_on(&self, check: usize) -> impl Iterator<Item = Result<&Verdict, Failure>> {
        self.votes.iter().map(move |judge| {
            match judge.as_ref().map_err(Failure::clone)?.get(check) {
                Some(vote) => vote.as_ref().map_err(Failure::clone),
                None => Err(Failure::internal("a vote is missing")),
            }
        })
    }
}

impl<'a> History<'a> {
    pub(super) fn read(
        revision: &'a Revision<'a>,
        benchmark: usize,
        index: usize,
        served: &mut FirstServed,
    ) -> Result<Self> {
        let (plan, variant) = (&revision.plan, &revision.plan.benchmarks[benchmark]);
        let data = &variant.histories[index];
        let mut history = Self {
            revision,
            plan,
            benchmark: memsweep_benchmarks::find(&variant.name)?,
            variant,
            benchmark_index: benchmark,
            data,
            index,
            questions: revision.questions(data)?,
            results: Vec::new(),
            skipped: Vec::new(),
            contexts: LruCache::new(CACHED_CONTEXTS).into(),
        };
        for (cell, jobs) in revision.ledger.cells(revision.id, benchmark, index)? {
            let statuses = jobs.into_iter().map(|job| Ok((job, revision.job_status(job)?)));
            let statuses = statuses.collect::<Result<_>>()?;
            history.results.push(history.cell_result(cell, statuses, served));
        }
        Ok(history)
    }

    /// The index of the first history with the same horizon, which orders the horizons.
    pub(crate) fn horizon_index(&self) -> usize {
        self.variant.histories.iter().position(|it| it.horizon == self.data.horizon).unwrap_or(0)
    }

    /// Its benchmark, horizon and name.
    pub(crate) fn location(&self) -> String {
        format!("{}, {}, {}", self.variant.label, self.data.horizon, self.data.name)
    }

    pub(crate) fn results_by_system(&self) -> impl Iterator<Item = &[CellResult]> {
        self.results.chunk_by(|a, b| a.cell.system == b.cell.system)
    }

    /// The checks that an answer is judged on. Empty if the rubric cannot be read.
    pub(crate) fn checks(&self, question: &Question, answer: &str) -> Vec<Check> {
        self.benchmark.checks(&question.query.text, &question.rubric, answer).unwrap_or_default()
    }

    pub(crate) fn question(&self, result: &CellResult) -> &Question {
        &self.questions[result.cell.question]
    }

    pub(crate) fn system(&self, result: &CellResult) -> &'a SystemVariant {
        &self.plan.systems[result.cell.system]
    }

    pub(crate) fn reader(&self, result: &CellResult) -> Option<&'a Role> {
        Some(&self.plan.readers[result.cell.reader?])
    }

    pub(crate) fn hits(&self, context: Key) -> Result<Rc<Vec<Hit>>> {
        let read = || self.revision.ledger.document(context).map(Rc::new);
        self.contexts.borrow_mut().try_get_or_insert(context, read).cloned()
    }

    fn cell_result(
        &self,
        cell: Cell,
        statuses: Vec<(Key, JobStatus)>,
        served: &mut FirstServed,
    ) -> CellResult {
        let job = |&(key, ref status): &(Key, JobStatus)| match *status {
            JobStatus::Done { reused, seconds, .. } => Job { key, reused, seconds: Some(seconds) },
            _ => Job { key, reused: false, seconds: None },
        };
        let jobs = statuses.iter().map(job).collect();
        let build_stats = match statuses.first() {
            Some((_, JobStatus::Done { output: Output::Hosted(built), .. })) => Some(built.stats),
            _ => None,
        };
        let no_job = if statuses.is_empty() && self.plan.systems[cell.system].is_imported() {
            Failure::new(Reason::NotApplicable, "no file has this horizon and answer model")
        } else if statuses.is_empty() {
            Failure::new(Reason::NotApplicable, "the data names no evidence for this question")
        } else {
            Failure::new(Reason::NotJudged, "the sweep stops before this stage")
        };
        let mut outputs = statuses.into_iter().map(|(_, status)| match status {
            JobStatus::Done { output, .. } | JobStatus::Failed { partial: Some(output), .. } => {
                Ok(output)
            }
            JobStatus::Failed { failure, partial: None } => Err(failure),
            JobStatus::Pending => {
                Err(Failure::new(Reason::Pending, "the sweep has not got this far"))
            }
        });
        let mut next = || outputs.next().unwrap_or_else(|| Err(no_job.clone()));
        let wrong_output =
            |stage: Stage| Failure::internal(format!("a {stage} job has another stage's output"));

        // An older store may hold results from a hosted memory that was empty. They are not scored.
        let is_hosted = self.plan.systems[cell.system].setup.bridge.is_none();
        let memory = if is_hosted && build_stats.is_some_and(|build_stats| build_stats.is_empty) {
            let detail = "the service kept nothing of this history; run again to rebuild it";
            Err(Failure::new(Reason::Vanished, detail))
        } else {
            next()
        };
        let context = memory.and_then(|_| match next()? {
            Output::Context(hits) => Ok(hits),
            _ => Err(wrong_output(Stage::Search)),
        });
        let answer = context.clone().and_then(|_| match next()? {
            Output::Answer(answer) if let Some(reader) = cell.reader => {
                let reader = &self.plan.readers[reader];
                served.check(self.plan, reader, answer.served_by.as_ref()).map(|()| answer)
            }
            _ => Err(wrong_output(Stage::Answer)),
        });
        let answered = || answer.as_ref().map_err(Failure::clone);
        let judge = |judge| match answered().and_then(|_| next())? {
            Output::Votes(votes) => {
                let mut names = votes.iter().flatten().map(|verdict| verdict.served_by.as_ref());
                names.try_for_each(|name| served.check(self.plan, judge, name)).map(|()| votes)
            }
            _ => Err(wrong_output(Stage::Judge)),
        };
        let votes: Vec<_> = self.variant.judges.iter().map(judge).collect();
        let mut shares = answered().and_then(|answer| {
            let score = self.score(&self.questions[cell.question], &answer.text, &votes);
            score.unwrap_or(Err(no_job.clone()))
        });
        let left_out = || Err(Failure::new(Reason::NotApplicable, "the question is excluded"));
        let excluded = self
            .is_excluded(&self.questions[cell.question])
            .then(|| std::mem::replace(&mut shares, left_out()));
        CellResult { cell, jobs, build_stats, context, answer, votes, shares, excluded }
    }

    /// An answer's shares by these judges' votes. `None` if there are no judges.
    pub(crate) fn score(
        &self,
        question: &Question,
        answer: &str,
        judges: &[Result<Vec<Vote>, Failure>],
    ) -> Option<Result<Vec<Option<Share>>, Failure>> {
        Some(panel_decisions(judges)?.and_then(|decisions| {
            let (passed, ratings): (Vec<_>, Vec<_>) = decisions.into_iter().unzip();
            if judges.iter().flatten().flatten().flatten().any(|verdict| verdict.rating.is_some()) {
                self.benchmark.score_ratings(question, answer, &ratings)
            } else {
                self.benchmark.score(question, answer, &passed)
            }
        }))
    }

    /// The index of the first history that is not independent of this one.
    pub(crate) fn cluster(&self) -> usize {
        fn persona(history: &HistoryRef) -> (&str, Option<&str>) {
            (&history.horizon, history.name.split('-').next())
        }
        let others = self.variant.histories.iter();
        let mut others =
            others.take_while(|_| self.benchmark.about().reporting.clusters_by_persona);
        others.position(|it| persona(it) == persona(self.data)).unwrap_or(self.index)
    }

    pub(crate) fn is_excluded(&self, question: &Question) -> bool {
        let name = || [&self.data.horizon, &self.data.name, &question.id].map(String::clone);
        // Saved verdicts follow their own harness's protocol.
        let is_standard = || {
            self.plan.protocol == Protocol::Standard
                && self.variant.judges.iter().all(|judge| judge.name != SAVED_JUDGE)
        };
        (!self.variant.excluded.is_empty() && self.variant.excluded.contains(&name()))
            || (self.benchmark.is_misgraded(question) && is_standard())
    }
}

/// Whether a check is passed, and its rating or 0.
type Decision = (bool, u32);

/// The panel's decision on every check, or why a vote that could change one is missing.
/// `None` if there is no panel.
fn panel_decisions(
    judges: &[Result<Vec<Vote>, Failure>],
) -> Option<Result<Vec<Decision>, Failure>> {
    let Some(checks) = judges.iter().flatten().map(Vec::len).max() else {
        return judges.first()?.clone().err().map(Err);
    };
    let decision = |check: usize| {
        let votes = judges.iter().map(|judge| match judge.as_ref()?.get(check) {
            Some(vote) => vote.as_ref().map(|it| Some((it.passed, it.rating.unwrap_or(0)))),
            None => Ok(None),
        });
        let cast: Vec<_> = votes.clone().map(|vote| vote.ok().flatten()).collect();
        let missing = || votes.clone().find_map(Result::err).cloned();
        median(&cast, [(false, 0), (true, u32::MAX)])
            .ok_or_else(|| missing().unwrap_or_else(|| Failure::internal("a vote is missing")))
    };
    Some((0..checks).map(decision).collect())
}

/// The name under which each model was first served, to keep two models out of one score.
///
/// A run stops when a model changes, but an older store may hold results from both.
#[derive(Default)]
pub(super) struct FirstServed(HashMap<ModelName, String>);

impl FirstServed {
    /// Fails if this reply came from a different model than the first one did.
    fn check(
        &mut self,
        plan: &Plan,
        role: &Role,
        served_by: Option<&String>,
    ) -> Result<(), Failure> {
        let (Some(remote), Some(served_by)) = (&role.remote, served_by) else { return Ok(()) };
        let name = &remote.model.name;
        let Some(first) = self.0.get(name) else {
            self.0.insert(name.clone(), served_by.clone());
            return Ok(());
        };
        if plan.provider(name).is_none_or(|it| it.is_same_model(&name.id, first, served_by)) {
            return Ok(());
        }
        Err(Failure::model_changed(name, first, served_by))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each judge is a word: a letter for each check (pass, fail, unreadable), or `-` for no reply.
    fn decided(judges: &str) -> Result<Vec<bool>, Reason> {
        let vote = |letter| match letter {
            'u' => Err(Failure::new(Reason::UnreadableVerdict, "")),
            _ => Ok(Verdict { passed: letter == 'p', ..Verdict::default() }),
        };
        let judge = |word: &str| match word {
            "-" => Err(Failure::new(Reason::Quota, "")),
            _ => Ok(word.chars().map(vote).collect()),
        };
        panel_decisions(&judges.split(' ').map(judge).collect::<Vec<_>>())
            .unwrap()
            .map(|all| all.into_iter().map(|(passed, _)| passed).collect())
            .map_err(|f| f.reason)
    }

    #[test]
    fn a_verdict_stands_only_if_the_missing_votes_could_not_change_it() {
        assert_eq!(decided("pf pf -"), Ok(vec![true, false]));
        assert_eq!(decided("uf pu pf"), Ok(vec![true, false]));
        assert_eq!(decided("pf pp -"), Err(Reason::Quota));
        assert_eq!(decided("pu"), Err(Reason::UnreadableVerdict));
        assert_eq!(decided("- -"), Err(Reason::Quota));
    }
}
