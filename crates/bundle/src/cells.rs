//! Following each cell of a bundle from its plan to its verdicts.
//!
//! ```text
//! context ─▶ prompt ─▶ call's key ─▶ reply ─▶ answer ─▶ prompt ─▶ call's key ─▶ reply ─▶ verdict
//! ```
//!
//! The worker's own rules make each prompt again, so a reply counts only for that exact request.

use std::collections::{HashMap, HashSet};

use memsweep_benchmarks::lay_out;
use memsweep_benchmarks::stages::{self, Request, Step};
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::{
    Answer, Answered, Asked, Judge, Output, SavedAnswerRef, Stage, Task, Verdict, Vote,
};
use memsweep_domain::plan::{Cell, Plan};
use memsweep_domain::redact::is_withheld;
use memsweep_domain::saved::{Answers, SavedAnswer};
use memsweep_domain::{Failure, Key};
use memsweep_gateway::{Completion, chat_key};
use memsweep_planner::tasks::{Order, Tasks};
use memsweep_store::{Error, JobStatus, Ledger, Result, RevisionId};
use serde::de::DeserializeOwned;

use super::format::jobs_of;
use super::limits;
use super::unpack::Contents;
use super::verification::Verification;

/// A value, or the description of a fault.
type OrFault<T = ()> = Result<T, String>;

/// Says whether the bundle is whole enough for a report to be made of it.
pub(super) fn check(
    ledger: &Ledger,
    revision: RevisionId,
    plan: &Plan,
    contents: &Contents,
    verification: &mut Verification,
) -> Result<bool> {
    let before = verification.fault_count;
    for benchmark in &plan.benchmarks {
        for history in &benchmark.histories {
            let questions = document::<Vec<Question>>(ledger, contents, history.questions)?;
            questions.iter().flatten().try_for_each(limits::check_question)?;
            if let Err(how) = questions {
                let (label, horizon, name) = (&benchmark.label, &history.horizon, &history.name);
                verification
                    .fault(format!("the list of questions of {label} {horizon} {name} {how}"));
            }
        }
    }
    let mut imports = HashMap::new();
    for system in &plan.systems {
        let Some(imported) = &system.setup.imported else { continue };
        match document(ledger, contents, imported.answers)? {
            Ok(answers) => _ = imports.insert(imported.answers, answers),
            Err(how) => verification.fault(format!("what was imported of {} {how}", system.label)),
        }
    }
    if verification.fault_count > before {
        return Ok(false);
    }
    let tasks = &Tasks::new(plan.clone(), |questions| ledger.document(questions))?;
    let (seen, is_whole) = (HashSet::new(), true);
    let mut checker =
        CellChecker { ledger, revision, tasks, contents, imports, verification, seen, is_whole };
    tasks.cells(Order::BySystem).try_for_each(|cell| checker.cell(cell))?;

    let CellChecker { seen, is_whole, .. } = checker;
    let stray_cells = contents.builds.len() - verification.checked.cells;
    let stray_jobs = contents.jobs.keys().filter(|job| !seen.contains(job)).count();
    for (count, what) in [(stray_cells, "cells"), (stray_jobs, "jobs")] {
        if count > 0 {
            verification
                .fault(format!("{count} of the bundle's {what} belong to no row of its plan"));
        }
    }
    Ok(is_whole && stray_cells == 0)
}

fn document<T: DeserializeOwned>(ledger: &Ledger, all: &Contents, hash: Key) -> Result<OrFault<T>> {
    Ok(match ledger.document(hash) {
        _ if all.altered.contains(&hash) => Err("does not have its hash".into()),
        Ok(document) => Ok(document),
        Err(Error::Damaged(_)) if ledger.has_blob(hash)? => Err("cannot be read".into()),
        Err(Error::Damaged(_)) => Err("is missing".into()),
        Err(error) => return Err(error),
    })
}

struct CellChecker<'a> {
    ledger: &'a Ledger,
    revision: RevisionId,
    tasks: &'a Tasks,
    contents: &'a Contents,
    imports: HashMap<Key, Answers>,
    verification: &'a mut Verification,
    /// A job that cells share is checked for the first of them.
    seen: HashSet<Key>,
    is_whole: bool,
}

impl CellChecker<'_> {
    fn cell(&mut self, cell: Cell) -> Result<()> {
        let tasks = self.tasks;
        let listed = self.ledger.jobs_of(self.revision, cell)?;
        let (Some(listed), Some(build)) = (listed, self.contents.builds.get(&cell)) else {
            self.broken(cell, "its row is missing");
            return Ok(());
        };
        self.verification.checked.cells += 1;
        let (expected, steps) = jobs_of(tasks, cell, build.filter(|_| tasks.applies(cell)));
        if listed.len() != expected.len() || listed.is_empty() == tasks.applies(cell) {
            self.broken(cell, "it does not have one job for each step of the plan");
            return Ok(());
        }
        if let Some(at) = listed.iter().zip(&expected).position(|(a, b)| a != b) {
            let stage = tasks.task(cell, steps[at]).stage();
            let what = format!("its {stage} job is not the one that the plan gives");
            if !self.verification.skip_if_other_rules() {
                self.verification.fault_in(tasks, cell, judge_at(at), &what);
            }
            self.is_whole = false;
        }
        let mut outputs: Vec<Option<Output>> = Vec::new();
        for (at, (step, job)) in steps.into_iter().zip(listed).enumerate() {
            let task = &tasks.task(cell, step);
            let output = match self.ledger.job_status(self.revision, job)? {
                JobStatus::Done { output, .. } => Some(output),
                JobStatus::Failed { partial, .. } => partial,
                JobStatus::Pending => None,
            };
            let input = (task.stage() as usize).checked_sub(1).and_then(|at| outputs[at].as_ref());
            if self.seen.insert(job) {
                for what in self.job(job, task, input, output.as_ref())? {
                    self.verification.fault_in(tasks, cell, judge_at(at), &what);
                }
            }
            outputs.push(output);
        }
        Ok(())
    }

    fn broken(&mut self, cell: Cell, what: &str) {
        self.verification.fault_in(self.tasks, cell, None, what);
        self.is_whole = false;
    }

    /// Gives a job's faults. A job whose input is at fault is skipped, since that is reported already.
    fn job(
        &mut self,
        job: Key,
        task: &Task,
        input: Option<&Output>,
        output: Option<&Output>,
    ) -> Result<Vec<String>> {
        let stage = task.stage();
        let checked = match (self.contents.jobs.get(&job), task, input, output) {
            (None, ..) => Err(format!("its {stage} job is missing")),
            (_, Task::Inject(_), _, Some(output)) if output.snapshot().is_some() => Ok(()),
            (_, Task::Search(_), _, Some(Output::Context(hits))) => {
                self.verification.checked.contexts += 1;
                let hits = document::<Vec<Hit>>(self.ledger, self.contents, *hits)?;
                self.is_whole &= hits.is_ok();
                hits.map(drop).map_err(|how| format!("its context {how}"))
            }
            (_, Task::Answer(task), Some(Output::Context(hits)), Some(Output::Answer(answer))) => {
                match document::<Vec<Hit>>(self.ledger, self.contents, *hits)? {
                    Ok(hits) => self.answer(task, &hits, answer, &self.ledger.replies_to(job)?),
                    Err(_) => Ok(()),
                }
            }
            (_, Task::Judge(task), Some(Output::Answer(answer)), Some(Output::Votes(votes))) => {
                limits::check_judged(task, &answer.text)?;
                self.votes(task, &answer.text, votes, &self.ledger.replies_to(job)?)
            }
            (_, _, _, None)
            | (_, Task::Answer(_), _, Some(Output::Answer(_)))
            | (_, Task::Judge(_), _, Some(Output::Votes(_))) => Ok(()),
            _ => Err(format!("its {stage} job has another stage's output")),
        };
        let missing = self.contents.jobs.get(&job).copied().flatten();
        let missing = missing.map(|call| format!("call {call} of its {stage} job is missing"));
        Ok(missing.into_iter().chain(checked.err()).collect())
    }

    fn answer(
        &mut self,
        task: &Answer,
        hits: &[Hit],
        answer: &Answered,
        stored: &Replies,
    ) -> OrFault {
        if answer.hits_cut > if task.fit { hits.len() } else { 0 } {
            self.is_whole = false;
            return Err("its answer says that hits were cut which cannot have been".into());
        }
        if let Some(at) = task.saved {
            self.verification.checked.answers += 1;
            let is_saved = self.saved(at).is_some_and(|it| it.answer.as_ref() == Ok(&answer.text));
            return expect(is_saved, "its answer is not the one that was imported");
        }
        let Some(reader) = task.reader.as_ref().filter(|_| task.agent.is_none()) else {
            self.verification.skip("answers that are no model's reply, such as an agent's");
            return Ok(());
        };
        let context = lay_out(hits, answer.hits_cut, task.layout.as_ref());
        let mismatch = match stages::answer(task, reader, &context, hits.len(), answer.hits_cut) {
            Ok(Step::Done(fixed)) => {
                (fixed != *answer).then_some("its answer is not the one for an empty context")
            }
            Ok(Step::Ask(request)) => match &self.replies_to(&request, stored)[..] {
                [] => Some("no reply is kept to its context and question"),
                replies if replies.iter().any(|it| reads_as(&request, it, answer)) => None,
                _ => Some("its answer is not the reader's kept reply"),
            },
            Err(_) => Some("its prompt cannot be made"),
        };
        if mismatch.is_some() && self.verification.skip_if_other_rules() {
            return Ok(());
        }
        self.verification.checked.answers += 1;
        mismatch.map_or(Ok(()), |what| Err(what.into()))
    }

    fn votes(&mut self, task: &Judge, answer: &str, votes: &[Vote], stored: &Replies) -> OrFault {
        if task.saved.is_some() {
            return self.imported_votes(task, answer, votes);
        }
        let steps = stages::judge(task, answer);
        let Some(steps) = self.one_for_each_vote(steps, votes)? else { return Ok(()) };
        let mut faults = Vec::new();
        for (number, (step, vote)) in (1..).zip(steps.into_iter().zip(votes)) {
            let mismatch = match (step, vote) {
                (Ok(Step::Done(ruling)), vote) => {
                    (vote.as_ref() != Ok(&ruling)).then_some("is not what the rules give")
                }
                (Ok(Step::Ask(request)), Ok(verdict)) => self.verdict(&request, verdict, stored),
                (Err(_), Ok(_)) => Some("has a prompt that cannot be made"),
                (_, Err(_)) => None,
            };
            if mismatch.is_some() && self.verification.skip_if_other_rules() {
                continue;
            }
            self.verification.checked.verdicts += usize::from(vote.is_ok());
            faults.extend(mismatch.map(|what| format!("the verdict on check {number} {what}")));
        }
        expect(faults.is_empty(), &faults.join("; "))
    }

    fn imported_votes(&mut self, task: &Judge, answer: &str, votes: &[Vote]) -> OrFault {
        let benchmark = memsweep_benchmarks::find(&task.benchmark).map_err(|bad| bad.cause)?;
        self.one_for_each_vote(benchmark.checks(&task.question, &task.rubric, answer), votes)?;
        self.verification.checked.verdicts += votes.len();
        self.verification.skip("how the verdicts on an imported answer were reached");
        let saved = task.saved.and_then(|at| self.saved(at)?.verdicts.as_ref().ok());
        let is_saved = saved.is_some_and(|it| it.iter().map(Ok).eq(votes.iter().map(Vote::as_ref)));
        expect(is_saved, "its verdicts are not those that were imported")
    }

    /// Gives the checks if there is one for each vote, and `None` if other rules may explain why not.
    fn one_for_each_vote<T>(
        &mut self,
        checks: Result<Vec<T>, Failure>,
        votes: &[Vote],
    ) -> OrFault<Option<Vec<T>>> {
        let mismatch = match checks {
            Ok(checks) if checks.len() == votes.len() => return Ok(Some(checks)),
            Ok(checks) => format!("there are {} votes on {} checks", votes.len(), checks.len()),
            Err(failure) => format!("it cannot be judged: {}", failure.detail),
        };
        self.is_whole = false;
        if self.verification.skip_if_other_rules() { Ok(None) } else { Err(mismatch) }
    }

    /// Says how a verdict differs from the judge's stored reply, if it does.
    fn verdict(
        &mut self,
        request: &Request<'_, Verdict>,
        verdict: &Verdict,
        stored: &Replies,
    ) -> Option<&'static str> {
        match &self.replies_to(request, stored)[..] {
            [] => Some("has no kept reply to this answer"),
            replies if replies.iter().any(|it| reads_as(request, it, verdict)) => None,
            replies if replies.iter().any(|it| it.text == verdict.grounds) => {
                Some("is not what the judge's kept reply says")
            }
            _ => Some("does not quote the judge's kept reply"),
        }
    }

    fn saved(&self, SavedAnswerRef { answers, place }: SavedAnswerRef) -> Option<&SavedAnswer> {
        self.imports.get(&answers)?.get(&place)
    }

    /// The replies that are stored under this request's key.
    fn replies_to<T>(&mut self, request: &Request<'_, T>, stored: &Replies) -> Vec<Completion> {
        let Request { asked: Asked { model, decoding, .. }, prompt, variation, .. } = request;
        let key = chat_key(model, prompt, *decoding, Key::of("variation", variation)).ok();
        let is_unknown = is_withheld(&model.extra_body);
        if is_unknown {
            self.verification.skip("which prompt a reply is to, where `extra_body` is withheld");
        }
        let replies = stored.iter().filter(|(call, _)| is_unknown || Some(*call) == key);
        replies.filter_map(|(_, reply)| serde_json::from_slice(reply).ok()).collect()
    }
}

fn reads_as<T: PartialEq>(request: &Request<'_, T>, reply: &Completion, stated: &T) -> bool {
    (request.read)(reply.text.clone(), reply.served_by.clone()).as_ref() == Ok(stated)
}

fn expect(holds: bool, otherwise: &str) -> OrFault {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

type Replies = [(Key, Vec<u8>)];

/// The judge that a cell's job belongs to, from the job's index in the cell.
fn judge_at(index: usize) -> Option<usize> {
    index.checked_sub(Stage::Judge as usize)
}
