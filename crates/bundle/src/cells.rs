//! Following each cell of a bundle from its plan to its verdicts.
//!
//! ```text
//! context ─▶ prompt ─▶ call's key ─▶ reply ─▶ answer ─▶ prompt ─▶ call's key ─▶ reply ─▶ verdict
//! ```
//!
//! Each prompt is made again, so a reply counts only as the reply to that very request.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use memsweep_benchmarks::{
    Check, answer_prompt, check_answer_template, check_judge_template, clean_answer, judge_prompt,
    lay_out,
};
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::{Answer, Answered, Asked, Judge, Output, Stage, Task, Verdict, Vote};
use memsweep_domain::model::Prompt;
use memsweep_domain::plan::{Cell, Plan};
use memsweep_domain::redact::is_withheld;
use memsweep_domain::saved::{Answers, Saved, SavedAt};
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_gateway::{Completion, chat_key};
use memsweep_store::{Error, JobStatus, Ledger, RevisionId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::findings::Findings;
use super::format::key_of;
use super::unpack::Contents;
use memsweep_planner::graph::chain;
use memsweep_planner::prepare::{MAX_REPEATS, sweep_name};
use memsweep_planner::tasks::{Order, Tasks};
use memsweep_store::Result;

/// A layout is repeated for every hit. Those of the papers have a few dozen bytes.
const MAX_LAYOUT_LEN: usize = 500;

/// What is wrong with something, if anything is.
type Sound<T = ()> = std::result::Result<T, String>;

/// Refuses a plan that no sweep file can give, and that reports so do not expect.
pub(super) fn check_plan(plan: &Plan) -> std::result::Result<(), BadInput> {
    for benchmark in &plan.benchmarks {
        check_answer_template(&benchmark.answer_prompt.template)?;
        let known = memsweep_benchmarks::find(&benchmark.name)?;
        check_judge_template(known, &benchmark.judge_prompt.template)?;
    }
    let overrides = plan.systems.iter().flat_map(|system| system.overrides.values());
    let mut layouts = overrides.flat_map(|overrides| &overrides.layout);
    let is_small = |count: usize| u32::try_from(count).is_ok();
    let mut histories = plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
    let is_possible = sweep_name(&plan.name)? == plan.name
        && (1..=MAX_REPEATS).contains(&plan.repeats)
        && plan.systems.iter().map(|system| (&system.label, system.setting)).all_unique()
        && plan.readers.iter().map(|reader| &reader.name).all_unique()
        && layouts.all(|layout| layout.entry.len() + layout.joiner.len() <= MAX_LAYOUT_LEN)
        && histories.all(|history| {
            is_small(history.session_count) && history.opening.is_none_or(|(_, n)| is_small(n))
        });
    is_possible.then_some(()).ok_or_else(|| BadInput::new("no sweep has such a plan"))
}

/// Says whether the bundle is whole enough for a report to be made of it.
pub(super) fn check(
    ledger: &Ledger,
    revision: RevisionId,
    plan: &Plan,
    contents: &Contents,
    findings: &mut Findings,
) -> Result<bool> {
    let before = findings.fault_count;
    for benchmark in &plan.benchmarks {
        for history in &benchmark.histories {
            if let Err(how) = document::<Vec<Question>>(ledger, contents, history.questions)? {
                let (label, horizon, name) = (&benchmark.label, &history.horizon, &history.name);
                findings.fault(format!("the list of questions of {label} {horizon} {name} {how}"));
            }
        }
    }
    let mut imports = HashMap::new();
    for system in &plan.systems {
        let Some(imported) = &system.setup.imported else { continue };
        match document(ledger, contents, imported.answers)? {
            Ok(answers) => _ = imports.insert(imported.answers, answers),
            Err(how) => findings.fault(format!("what was imported of {} {how}", system.label)),
        }
    }
    if findings.fault_count > before {
        return Ok(false);
    }
    let tasks = &Tasks::new(plan.clone(), |questions| ledger.document(questions))?;
    let (seen, is_whole) = (HashSet::new(), true);
    let mut walk = Walk { ledger, revision, tasks, contents, imports, findings, seen, is_whole };
    tasks.cells(Order::BySystem).try_for_each(|cell| walk.cell(cell))?;

    let Walk { seen, is_whole, .. } = walk;
    let stray_cells = contents.builds.len() - findings.checked.cells;
    let stray_jobs = contents.jobs.keys().filter(|job| !seen.contains(job)).count();
    for (count, what) in [(stray_cells, "cells"), (stray_jobs, "jobs")] {
        if count > 0 {
            findings.fault(format!("{count} of the bundle's {what} belong to no row of its plan"));
        }
    }
    Ok(is_whole && stray_cells == 0)
}

fn document<T: DeserializeOwned>(ledger: &Ledger, all: &Contents, hash: Key) -> Result<Sound<T>> {
    Ok(match ledger.document(hash) {
        _ if all.altered.contains(&hash) => Err("does not have its hash".into()),
        Ok(document) => Ok(document),
        Err(Error::Damaged(_)) if ledger.has_blob(hash)? => Err("cannot be read".into()),
        Err(Error::Damaged(_)) => Err("is missing".into()),
        Err(error) => return Err(error),
    })
}

struct Walk<'a> {
    ledger: &'a Ledger,
    revision: RevisionId,
    tasks: &'a Tasks,
    contents: &'a Contents,
    imports: HashMap<Key, Answers>,
    findings: &'a mut Findings,
    /// A job that cells share is checked for the first of them.
    seen: HashSet<Key>,
    is_whole: bool,
}

impl Walk<'_> {
    fn cell(&mut self, cell: Cell) -> Result<()> {
        let tasks = self.tasks;
        let listed = self.ledger.jobs_of(self.revision, cell)?;
        let (Some(listed), Some(build)) = (listed, self.contents.builds.get(&cell.into())) else {
            self.broken(cell, "its row is missing");
            return Ok(());
        };
        self.findings.checked.cells += 1;
        let mut steps = Vec::new();
        let expected = build.filter(|_| tasks.applies(cell)).map_or_else(Vec::new, |build| {
            chain(tasks, cell, build, |step| {
                let task = tasks.task(cell, step);
                let key = key_of(&task);
                steps.push(task);
                key
            })
        });
        if listed.len() != expected.len() || listed.is_empty() == tasks.applies(cell) {
            self.broken(cell, "it does not have one job for each step of the plan");
            return Ok(());
        }
        if let Some(at) = listed.iter().zip(&expected).position(|(a, b)| a != b) {
            let what = format!("its {} job is not the one that the plan gives", steps[at].stage());
            self.findings.fault_in(tasks, cell, judge_at(at), &what);
            self.is_whole = false;
        }
        let mut outputs: Vec<Option<Output>> = Vec::new();
        for (at, (task, job)) in steps.iter().zip(listed).enumerate() {
            let output = match self.ledger.standing(self.revision, job)? {
                JobStatus::Done { output, .. } => Some(output),
                JobStatus::Failed { partial, .. } => partial,
                JobStatus::Pending => None,
            };
            let input = (task.stage() as usize).checked_sub(1).and_then(|at| outputs[at].as_ref());
            if self.seen.insert(job) {
                for what in self.job(job, task, input, output.as_ref())? {
                    self.findings.fault_in(tasks, cell, judge_at(at), &what);
                }
            }
            outputs.push(output);
        }
        Ok(())
    }

    fn broken(&mut self, cell: Cell, what: &str) {
        self.findings.fault_in(self.tasks, cell, None, what);
        self.is_whole = false;
    }

    /// Gives its faults. One whose input is at fault is passed over, since that has been named.
    fn job(
        &mut self,
        job: Key,
        task: &Task,
        input: Option<&Output>,
        output: Option<&Output>,
    ) -> Result<Vec<String>> {
        let stage = task.stage();
        let sound = match (self.contents.jobs.get(&job), task, input, output) {
            (None, ..) => Err(format!("its {stage} job is missing")),
            (_, Task::Inject(_), _, Some(output)) if output.snapshot().is_some() => Ok(()),
            (_, Task::Search(_), _, Some(Output::Context(hits))) => {
                self.findings.checked.contexts += 1;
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
                self.votes(task, &answer.text, votes, &self.ledger.replies_to(job)?)
            }
            (_, _, _, None)
            | (_, Task::Answer(_), _, Some(Output::Answer(_)))
            | (_, Task::Judge(_), _, Some(Output::Votes(_))) => Ok(()),
            _ => Err(format!("its {stage} job has another stage's output")),
        };
        let lacking = self.contents.jobs.get(&job).copied().flatten();
        let lacking = lacking.map(|call| format!("call {call} of its {stage} job is missing"));
        Ok(lacking.into_iter().chain(sound.err()).collect())
    }

    fn answer(&mut self, task: &Answer, hits: &[Hit], answer: &Answered, kept: &Kept) -> Sound {
        if answer.hits_cut > if task.fit { hits.len() } else { 0 } {
            self.is_whole = false;
            return Err("its answer says that hits were cut which cannot have been".into());
        }
        if let Some(at) = task.saved {
            self.findings.checked.answers += 1;
            let is_saved = self.saved(at).is_some_and(|it| it.answer.as_ref() == Ok(&answer.text));
            return expect(is_saved, "its answer is not the one that was imported");
        }
        let Some(reader) = task.reader.as_ref().filter(|_| task.agent.is_none()) else {
            self.findings.pass_over("answers that are no model's reply, such as an agent's");
            return Ok(());
        };
        self.findings.checked.answers += 1;
        let layout = task.layout.as_ref();
        if let (Some(fixed), []) = (layout.and_then(|it| it.answer_if_empty.as_ref()), hits) {
            return expect(*fixed == answer.text, "its answer is not the one for an empty context");
        }
        let context = lay_out(hits, answer.hits_cut, layout);
        let prompt = answer_prompt(&reader.template, &task.query, &context);
        let replies = self.replies(reader, prompt, &(task.repeat, task.fresh), kept);
        let gives_it = |reply: &Completion| {
            clean_answer(&reply.text) == answer.text && reply.served_by == answer.served_by
        };
        match replies {
            _ if replies.iter().any(gives_it) => Ok(()),
            none if none.is_empty() => Err("no reply is kept to its context and question".into()),
            _ => Err("its answer is not the reader's kept reply".into()),
        }
    }

    fn votes(&mut self, task: &Judge, answer: &str, votes: &[Vote], kept: &Kept) -> Sound {
        let benchmark = memsweep_benchmarks::find(&task.benchmark).map_err(|bad| bad.cause)?;
        let checks = match (&task.judge, task.saved) {
            (Some(_), _) | (_, Some(_)) => benchmark.checks(&task.question, &task.rubric, answer),
            (None, None) => (benchmark.apply_rules(&task.rubric, answer))
                .map(|rulings| rulings.into_iter().map(Check::Settled).collect()),
        };
        let checks =
            checks.map_err(|failure| format!("it cannot be judged: {}", failure.detail))?;
        if votes.len() != checks.len() {
            self.is_whole = false;
            return Err(format!("there are {} votes on {} checks", votes.len(), checks.len()));
        }
        if let Some(at) = task.saved {
            self.findings.checked.verdicts += votes.len();
            self.findings.pass_over("how the verdicts on an imported answer were reached");
            let saved = self.saved(at).and_then(|it| it.verdicts.as_ref().ok());
            let is_saved =
                saved.is_some_and(|it| it.iter().map(Ok).eq(votes.iter().map(Vote::as_ref)));
            return expect(is_saved, "its verdicts are not those that were imported");
        }
        let mut faults = Vec::new();
        for (number, (check, vote)) in (1..).zip(checks.into_iter().zip(votes)) {
            self.findings.checked.verdicts += usize::from(vote.is_ok());
            let fault = match (check, vote, &task.judge) {
                (Check::Settled(ruling), vote, _) => {
                    (vote.as_ref() != Ok(&ruling)).then_some("is not what the rules give")
                }
                (Check::Ask { variables, passes_on }, Ok(verdict), Some(judge)) => {
                    let prompt = judge_prompt(&judge.template, &variables);
                    let replies = self.replies(judge, prompt, &task.repeat, kept);
                    let read = benchmark.read_verdict(&verdict.grounds);
                    misread(verdict, read.map(|said| said == passes_on), &replies)
                }
                (Check::Ask { .. }, ..) => None,
            };
            faults.extend(fault.map(|fault| format!("the verdict on check {number} {fault}")));
        }
        expect(faults.is_empty(), &faults.join("; "))
    }

    fn saved(&self, SavedAt { answers, place }: SavedAt) -> Option<&Saved> {
        self.imports.get(&answers)?.get(&place)
    }

    /// Those that are kept under the key of this request. `variation` is as a worker gives it.
    fn replies(
        &mut self,
        Asked { model, decoding, .. }: &Asked,
        prompt: std::result::Result<Prompt, Failure>,
        variation: &impl Serialize,
        kept: &Kept,
    ) -> Vec<Completion> {
        let variation = Key::of("variation", variation);
        let key = prompt.and_then(|prompt| chat_key(model, &prompt, *decoding, variation)).ok();
        let is_unknown = is_withheld(&model.extra_body);
        if is_unknown {
            self.findings.pass_over("which prompt a reply is to, where `extra_body` is withheld");
        }
        let replies = kept.iter().filter(|(call, _)| is_unknown || Some(*call) == key);
        replies.filter_map(|(_, reply)| serde_json::from_slice(reply).ok()).collect()
    }
}

fn expect(holds: bool, otherwise: &str) -> Sound {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

/// A job's replies, under their calls' keys.
type Kept = [(Key, Vec<u8>)];

/// `passes` is what the benchmark reads from the verdict's grounds.
fn misread(
    verdict: &Verdict,
    passes: Option<bool>,
    replies: &[Completion],
) -> Option<&'static str> {
    let Verdict { passed, grounds, served_by, .. } = verdict;
    if replies.is_empty() {
        Some("has no kept reply to this answer")
    } else if !replies.iter().any(|reply| (&reply.text, &reply.served_by) == (grounds, served_by)) {
        Some("does not quote the judge's kept reply")
    } else {
        (passes != Some(*passed)).then_some("is not what the judge's kept reply says")
    }
}

/// Which judge's a cell's job is, by its place among them.
fn judge_at(place: usize) -> Option<usize> {
    place.checked_sub(Stage::Judge as usize)
}
