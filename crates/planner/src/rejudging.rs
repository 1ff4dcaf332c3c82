//! A plan that judges another revision's answers. It has no job but its judges'.

use memsweep_domain::job::Stage;
use memsweep_domain::plan::{BenchmarkVariant, Cell, Plan};
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_store::{Error, JobStatus, Ledger, Result, RevisionId};

use crate::tasks::{Order, Tasks};

/// Inject, search and answer: the jobs of a cell that are not run again.
const KEPT: usize = Stage::Judge as usize;

/// The revision whose answers a plan judges, if it is such a plan.
pub fn source(ledger: &Ledger, plan: &Plan) -> Result<Option<RevisionId>> {
    let Some(name) = &plan.answers_from else { return Ok(None) };
    let source = ledger.find(name)?;
    let asks_alike = |(a, b): (&BenchmarkVariant, &BenchmarkVariant)| {
        (&a.name, &a.histories, &a.answer_prompt) == (&b.name, &b.histories, &b.answer_prompt)
    };
    let theirs = &source.plan;
    let has_its_cells = theirs.runs(Stage::Answer)
        && plan.runs(Stage::Judge)
        && (&theirs.systems, &theirs.readers) == (&plan.systems, &plan.readers)
        && (theirs.repeats, theirs.repeat_from) == (plan.repeats, plan.repeat_from)
        && theirs.benchmarks.len() == plan.benchmarks.len()
        && theirs.benchmarks.iter().zip(&plan.benchmarks).all(asks_alike);
    if !has_its_cells {
        return Err(BadInput::new(format!("`{name}` does not have the plan's answers")).into());
    }
    Ok(Some(source.id))
}

/// A cell's jobs as far as its answer, or none if it is not applicable.
pub fn kept_jobs(ledger: &Ledger, source: RevisionId, cell: Cell) -> Result<Vec<Key>> {
    let damaged = || Error::Damaged("a revision's cells are not those of its plan".into());
    let mut jobs = ledger.jobs_of(source, cell)?.ok_or_else(damaged)?;
    jobs.truncate(KEPT);
    Ok(jobs)
}

/// The failures that left questions without an answer. They stay unscored for the same reasons.
pub fn failures(ledger: &Ledger, tasks: &Tasks) -> Result<Vec<(Key, Stage, Failure)>> {
    let mut failures = Vec::new();
    let Some(source) = source(ledger, &tasks.plan)? else { return Ok(failures) };
    for cell in tasks.cells(Order::BySystem) {
        for (job, stage) in kept_jobs(ledger, source, cell)?.into_iter().zip(Stage::ALL) {
            if let JobStatus::Failed { failure, .. } = ledger.job_status(source, job)? {
                failures.push((job, *stage, failure));
            }
        }
    }
    Ok(failures)
}
