//! Following each cell's jobs to a score, or to the first failure on the way.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;
use memsweep_benchmarks::{Benchmark, Share, decide};
use memsweep_domain::history::{Hit, Question, Session};
use memsweep_domain::job::{Answered, Output, Stage, Verdict, Vote};
use memsweep_domain::plan::{BenchmarkVariant, Cell, HistoryRef, Plan, SystemVariant};
use memsweep_domain::service::BuildStats;
use memsweep_domain::{BadInput, Failure, Key, Reason};
use memsweep_store::{Error, JobStatus, Ledger};

use crate::mixing::FirstServed;
use crate::redacted::Revision;

/// A whole history is every question's context, and should not be read again for each.
const CONTEXTS_KEPT: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// One history of one benchmark, with all of its cells.
pub(crate) struct History<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) plan: &'a Plan,
    pub(crate) benchmark: &'static dyn Benchmark,
    pub(crate) variant: &'a BenchmarkVariant,
    pub(crate) data: &'a HistoryRef,
    /// Its place among the benchmark's histories.
    pub(crate) index: usize,
    pub(crate) questions: Vec<Question>,
    /// By system, question, reader and repeat.
    pub(crate) traces: Vec<Trace>,
    contexts: RefCell<LruCache<Key, Rc<Vec<Hit>>>>,
}

/// What became of one cell. Once a step has failed, each later one holds the same failure.
pub(crate) struct Trace {
    pub(crate) cell: Cell,
    /// Inject, search, answer, then each judge, as far as the sweep goes.
    pub(crate) jobs: Vec<Job>,
    /// How the build of its memory went, if that is hosted.
    pub(crate) remarks: Option<BuildStats>,
    /// The blob of its hits.
    pub(crate) context: Result<Key, Failure>,
    pub(crate) answer: Result<Answered, Failure>,
    /// For each judge, its vote on each check.
    pub(crate) votes: Vec<Result<Vec<Vote>, Failure>>,
    /// One for each of the benchmark's metrics.
    pub(crate) shares: Result<Vec<Option<Share>>, Failure>,
}

#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub(crate) key: Key,
    /// `None` until it has a result.
    pub(crate) done: Option<Done>,
}

#[derive(Clone, Copy)]
pub(crate) struct Done {
    /// Whether another revision ran it.
    pub(crate) reused: bool,
    /// Apart from its calls.
    pub(crate) seconds: f64,
}

impl Trace {
    /// Why it has no score, if that is a fault and not what the sweep asked for.
    pub(crate) fn fault(&self) -> Option<&Failure> {
        let failure = self.shares.as_ref().err()?;
        (!matches!(failure.reason, Reason::NotApplicable | Reason::NotJudged)).then_some(failure)
    }

    /// The headline metric, from 0 to 1.
    pub(crate) fn score(&self) -> Option<f64> {
        self.shares.as_ref().ok()?.first()?.map(Share::ratio)
    }

    /// The panel's decision on each check.
    pub(crate) fn passed(&self) -> Option<Vec<bool>> {
        panel(&self.votes)?.ok()
    }

    /// Why we would have given no score, if it is imported with one.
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

/// One at a time, so that a large sweep is never in memory whole.
pub(crate) fn histories<'a>(
    ledger: &'a Ledger,
    revision: &'a Revision,
) -> impl Iterator<Item = Result<History<'a>, Error>> {
    let benchmarks = revision.plan.benchmarks.iter().enumerate();
    let places =
        benchmarks.flat_map(|(b, variant)| (0..variant.histories.len()).map(move |h| (b, h)));
    let mut served = FirstServed::default();
    places.map(move |place| History::read(ledger, revision, place, &mut served))
}

impl<'a> History<'a> {
    fn read(
        ledger: &'a Ledger,
        revision: &'a Revision,
        (benchmark, index): (usize, usize),
        served: &mut FirstServed,
    ) -> Result<Self, Error> {
        let (plan, variant) = (&revision.plan, &revision.plan.benchmarks[benchmark]);
        let data = &variant.histories[index];
        let mut history = Self {
            ledger,
            plan,
            benchmark: memsweep_benchmarks::find(&variant.name)?,
            variant,
            data,
            index,
            questions: ledger.document(data.questions)?,
            traces: Vec::new(),
            contexts: LruCache::new(CONTEXTS_KEPT).into(),
        };
        for (cell, jobs) in ledger.cells(revision.id, benchmark, index)? {
            let standing = |job: Key| Ok((job, revision.standing(ledger, job)?));
            let standings = jobs.into_iter().map(standing).collect::<Result<_, Error>>()?;
            history.traces.push(history.follow(cell, standings, served));
        }
        Ok(history)
    }

    pub(crate) fn question(&self, trace: &Trace) -> &Question {
        &self.questions[trace.cell.question]
    }

    pub(crate) fn system(&self, trace: &Trace) -> &'a SystemVariant {
        &self.plan.systems[trace.cell.system]
    }

    pub(crate) fn reader(&self, trace: &Trace) -> Option<&'a str> {
        Some(&self.plan.readers[trace.cell.reader?].name)
    }

    pub(crate) fn hits(&self, context: Key) -> Result<Rc<Vec<Hit>>, Error> {
        let read = || self.ledger.document(context).map(Rc::new);
        self.contexts.borrow_mut().try_get_or_insert(context, read).cloned()
    }

    fn follow(
        &self,
        cell: Cell,
        standings: Vec<(Key, JobStatus)>,
        served: &mut FirstServed,
    ) -> Trace {
        let job = |(key, standing): &(Key, JobStatus)| match *standing {
            JobStatus::Done { reused, seconds, .. } => {
                Job { key: *key, done: Some(Done { reused, seconds }) }
            }
            JobStatus::Failed { .. } | JobStatus::Pending => Job { key: *key, done: None },
        };
        let jobs = standings.iter().map(job).collect();
        let remarks = match standings.first() {
            Some((_, JobStatus::Done { output: Output::Hosted(built), .. })) => Some(built.remarks),
            _ => None,
        };
        let no_job = if standings.is_empty() && self.plan.systems[cell.system].is_imported() {
            Failure::new(Reason::NotApplicable, "no file has this horizon and answer model")
        } else if standings.is_empty() {
            Failure::new(Reason::NotApplicable, "the data names no evidence for this question")
        } else {
            Failure::new(Reason::NotJudged, "the sweep stops before this stage")
        };
        let mut outputs = standings.into_iter().map(|(_, standing)| match standing {
            JobStatus::Done { output, .. } | JobStatus::Failed { partial: Some(output), .. } => {
                Ok(output)
            }
            JobStatus::Failed { failure, partial: None } => Err(failure),
            JobStatus::Pending => {
                Err(Failure::new(Reason::Pending, "the sweep has not got this far"))
            }
        });
        let mut next = || outputs.next().unwrap_or_else(|| Err(no_job.clone()));
        let wrong =
            |stage: Stage| Failure::internal(format!("a {stage} job has another stage's output"));

        // A store of an earlier release may hold results from a service that kept nothing.
        let is_hosted = self.plan.systems[cell.system].setup.bridge.is_none();
        let memory = if is_hosted && remarks.is_some_and(|remarks| remarks.is_empty) {
            let detail = "the service kept nothing of this history; run again to rebuild it";
            Err(Failure::new(Reason::Vanished, detail))
        } else {
            next()
        };
        let context = memory.and_then(|_| match next()? {
            Output::Context(hits) => Ok(hits),
            _ => Err(wrong(Stage::Search)),
        });
        let answer = context.clone().and_then(|_| match next()? {
            Output::Answer(answer) if let Some(reader) = cell.reader => {
                let reader = &self.plan.readers[reader];
                served.check(self.plan, reader, answer.served_by.as_ref()).map(|()| answer)
            }
            _ => Err(wrong(Stage::Answer)),
        });
        let answered = || answer.as_ref().map_err(Failure::clone);
        let judge = |judge| match answered().and_then(|_| next())? {
            Output::Votes(votes) => {
                let mut names = votes.iter().flatten().map(|verdict| verdict.served_by.as_ref());
                names.try_for_each(|name| served.check(self.plan, judge, name)).map(|()| votes)
            }
            _ => Err(wrong(Stage::Judge)),
        };
        let votes: Vec<_> = self.variant.judges.iter().map(judge).collect();
        let passed = answered().and_then(|_| panel(&votes).unwrap_or(Err(no_job.clone())));
        let shares = passed.and_then(|passed| {
            self.benchmark.score(&self.questions[cell.question], &answered()?.text, &passed)
        });
        Trace { cell, jobs, remarks, context, answer, votes, shares }
    }
}

/// The panel's decision on every check, or why a vote that could change one is missing.
/// `None` if there is no panel.
fn panel(judges: &[Result<Vec<Vote>, Failure>]) -> Option<Result<Vec<bool>, Failure>> {
    let Some(checks) = judges.iter().flatten().map(Vec::len).max() else {
        return judges.first()?.clone().err().map(Err);
    };
    let decision = |check: usize| {
        let votes = judges.iter().map(|judge| match judge.as_ref()?.get(check) {
            Some(vote) => vote.as_ref().map(|verdict| Some(verdict.passed)),
            None => Ok(None),
        });
        let cast: Vec<_> = votes.clone().map(|vote| vote.ok().flatten()).collect();
        let missing = || votes.clone().find_map(Result::err).cloned();
        decide(&cast)
            .ok_or_else(|| missing().unwrap_or_else(|| Failure::internal("a vote is missing")))
    };
    Some((0..checks).map(decision).collect())
}

/// A history's sessions, which a report itself does without.
pub(crate) fn sessions(ledger: &Ledger, blob: Key) -> Result<Vec<Session>, Error> {
    if !ledger.has_blob(blob)? {
        let cause = "this format needs the sweep's conversations, and the store has no copy";
        let hint = "a bundle holds none, and `clean` removes them; any run on the same data brings them back";
        return Err(BadInput::new(cause).hint(hint).into());
    }
    ledger.document(blob)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each judge is a word: a letter for each check (pass, fail, unreadable), or `-` for no reply.
    fn decided(judges: &str) -> Result<Vec<bool>, Reason> {
        let vote = |letter| match letter {
            'u' => Err(Failure::new(Reason::UnreadableVerdict, "")),
            _ => Ok(Verdict {
                passed: letter == 'p',
                grounds: String::new(),
                served_by: None,
                flag: None,
            }),
        };
        let judge = |word: &str| match word {
            "-" => Err(Failure::new(Reason::Quota, "")),
            _ => Ok(word.chars().map(vote).collect()),
        };
        panel(&judges.split(' ').map(judge).collect::<Vec<_>>()).unwrap().map_err(|f| f.reason)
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
