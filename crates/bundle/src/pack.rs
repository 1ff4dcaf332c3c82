//! Writing a revision out.
//!
//! A store's job keys hash settings that are withheld, and start from a build id that lets anyone
//! work out the keys of jobs yet to run there. So a bundle has keys of its own, chained in the same
//! way from the plan as it is published.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use memsweep_domain::job::{Output, Stage, Task};
use memsweep_domain::money::Usage;
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_planner::tasks::{Order, Tasks};
use memsweep_proto::to_json;
use memsweep_store::{Booked, Error, JobStatus, Ledger, Result, Revision};
use serde::Serialize;

use super::figures;
use super::format::{self, Call, Header, Job, Line, State, Tokens, Writer};

/// In place of a failure's own words, which may quote a program's output or a provider's error.
pub(super) const NO_DETAIL: &str = "a bundle keeps the reason for a failure, and not its text";

/// Writes the bundle of the revision that a user means by `NAME` or `NAME@NUMBER`, finished or not.
pub fn pack(ledger: &Ledger, sweep: &str, out: impl Write) -> Result<()> {
    let revision = ledger.find(sweep)?;
    let (mut plan, mut redactor) = (revision.plan.clone(), Redactor::default());
    redactor.plan(&mut plan);
    let tasks = Tasks::new(plan, |questions| ledger.document(questions))?;
    let (writer, blobs) = (Writer::new(out), HashSet::new());
    let mut packer = Packer { ledger, revision: &revision, redactor, writer, blobs };
    packer.put(&Header::new(revision.number, revision.version.clone()))?;
    packer.put(&Line::Plan(Box::new(tasks.plan.clone())))?;
    for history in tasks.plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories) {
        packer.blob(history.questions)?;
    }
    for imported in tasks.plan.systems.iter().flat_map(|system| &system.setup.imported) {
        packer.blob(imported.answers)?;
    }
    let jobs = packer.cells(&tasks)?;
    let calls = packer.calls(&jobs)?;
    jobs.iter().try_for_each(|job| packer.job(job, &calls))?;
    let name = format!("{}@{}", revision.plan.name, revision.number);
    packer.put(&Line::Figures(figures::of(ledger, &name)?))?;
    Ok(packer.writer.finish()?)
}

struct Packer<'a, W: Write> {
    ledger: &'a Ledger,
    revision: &'a Revision,
    redactor: Redactor,
    writer: Writer<W>,
    blobs: HashSet<Key>,
}

struct PackedJob {
    stored: Key,
    bundled: Key,
    stage: Stage,
    /// Whether its output is read from its calls' replies.
    needs_replies: bool,
    calls: Vec<u64>,
}

impl<W: Write> Packer<'_, W> {
    fn put(&mut self, line: &impl Serialize) -> Result<()> {
        let json = to_json(line);
        if json.len() as u64 >= format::MAX_LINE_BYTES {
            let cause = "a context or an import is larger than a bundle's limit of 64 MB";
            return Err(BadInput::new(cause).into());
        }
        // Contexts and replies cannot be edited, or they would not verify.
        if self.redactor.finds_secret(&json) {
            let cause = "a secret of the sweep's settings is also in a context, a reply or a name";
            let hint =
                "pass it through `pass_env`, keep it out of what the system gives, and run again";
            return Err(BadInput::new(cause).hint(hint).into());
        }
        Ok(self.writer.line(&json)?)
    }

    fn blob(&mut self, hash: Key) -> Result<()> {
        if !self.blobs.insert(hash) {
            return Ok(());
        }
        let mut content = Vec::new();
        self.ledger.read_blob(hash, &mut content)?;
        let text = String::from_utf8(content).map_err(|it| Error::Damaged(it.to_string()))?;
        self.put(&Line::Blob { hash, text })
    }

    fn cells(&mut self, tasks: &Tasks) -> Result<Vec<PackedJob>> {
        let (mut packed, mut seen) = (Vec::new(), HashSet::new());
        for cell in tasks.cells(Order::BySystem) {
            let damaged = || Error::Damaged("a revision's cells are not those of its plan".into());
            let stored = self.ledger.jobs_of(self.revision.id, cell)?.ok_or_else(damaged)?;
            let build = stored.first().map(|inject| Key::of("bundled build", inject));
            let (jobs, steps) = format::jobs_of(tasks, cell, build);
            if jobs.len() != stored.len() {
                return Err(damaged());
            }
            for ((step, stored), &bundled) in steps.into_iter().zip(stored).zip(&jobs) {
                if seen.insert(bundled) {
                    let task = &tasks.task(cell, step);
                    let served = self.ledger.served_to(stored, &self.revision.plan.name)?;
                    let calls = served.iter().rev().map(|call| call.number).collect();
                    let is_agent = matches!(task, Task::Answer(answer) if answer.agent.is_some());
                    let (stage, needs_replies) =
                        (task.stage(), task.stage() >= Stage::Answer && !is_agent);
                    packed.push(PackedJob { stored, bundled, stage, needs_replies, calls });
                }
            }
            self.put(&Line::Cell(format::Cell { at: cell, build, jobs }))?;
        }
        Ok(packed)
    }

    /// Writes the calls that the jobs used, and other revisions' calls, which are in the sweep's cost.
    /// Returns a map from their numbers in the ledger to those in the bundle.
    fn calls(&mut self, jobs: &[PackedJob]) -> Result<BTreeMap<u64, u32>> {
        let sweep = &self.revision.plan.name;
        let mut calls: BTreeMap<_, _> =
            self.ledger.calls_of(sweep)?.into_iter().map(|call| (call, false)).collect();
        for job in jobs {
            for call in &job.calls {
                *calls.entry(*call).or_default() |= job.needs_replies;
            }
        }
        for ((&call, &with_reply), number) in calls.iter().zip(1..) {
            let booked = self.ledger.booked(sweep, call, with_reply)?;
            self.put(&Line::Call(Box::new(line_of(number, booked))))?;
        }
        Ok(calls.into_keys().zip(1..).collect())
    }

    fn job(&mut self, job: &PackedJob, numbers: &BTreeMap<u64, u32>) -> Result<()> {
        let state = match self.ledger.job_status(self.revision.id, job.stored)? {
            JobStatus::Done { output, reused, seconds } => {
                if let Output::Context(hits) = output {
                    self.blob(hits)?;
                }
                State::Done { output, reused, seconds }
            }
            JobStatus::Failed { failure, mut partial } => {
                if let Some(Output::Votes(votes)) = &mut partial {
                    for missing in votes.iter_mut().filter_map(|vote| vote.as_mut().err()) {
                        *missing = Failure::new(missing.reason, NO_DETAIL);
                    }
                }
                State::Failed { reason: failure.reason, partial }
            }
            JobStatus::Pending => State::Pending,
        };
        let calls = job.calls.iter().map(|call| numbers[call]).collect();
        self.put(&Line::Job(Job { key: job.bundled, stage: job.stage, calls, state }))
    }
}

fn line_of(number: u32, booked: Booked) -> Call {
    let Booked { key, model, ours, served, price, charge, usage, host, seconds, waited, reply } =
        booked;
    let tokens = |usage: Usage| Tokens {
        input: usage.input_tokens,
        cached: usage.cached_tokens,
        cache_write: usage.cache_write_tokens,
        output: usage.output_tokens,
        reasoning: usage.reasoning_tokens,
    };

    Call {
        number,
        key,
        model,
        paid_here: ours,
        served,
        price,
        charge,
        stated: usage.is_some_and(|usage| usage.cost(price.as_ref()) != charge),
        tokens: usage.map(tokens),
        host,
        seconds,
        waited,
        useful: reply.is_some(),
        reply: reply.and_then(|bytes| serde_json::from_slice(&bytes).ok()),
    }
}
