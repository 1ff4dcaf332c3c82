//! One question of a stored sweep, with the memory that a bridged system kept for it.

use std::fs::File;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::job::{Output, Task};
use memsweep_domain::plan::{Cell, CellNames, Plan};
use memsweep_report::QuestionFilter;
use memsweep_store::{Ledger, Result};

use crate::tasks::{Order, Step, Tasks};

pub struct KeptQuestion {
    pub plan: Plan,
    pub cell: Cell,
    /// A search, or an agent's answer.
    pub task: Task,
    pub snapshot: File,
}

/// The first bridged system and history that match.
pub fn find_question(
    ledger: &Ledger,
    sweep: &str,
    filter: &QuestionFilter,
) -> Result<KeptQuestion> {
    let revision = ledger.find(sweep)?;
    // Such a plan names someone else's programs.
    if ledger.seeded_from(&revision.plan.name)?.is_some() {
        return Err(BadInput::new(format!("`{sweep}` came from a bundle, and is never run")).into());
    }
    let tasks = Tasks::new(revision.plan, |questions| ledger.document(questions))?;
    let (plan, is) =
        (&tasks.plan, |given: &str, name: &str| given.trim().to_lowercase() == name.to_lowercase());
    let fits = |cell: &Cell| {
        let CellNames { benchmark, horizon, history, question_id, system, .. } =
            plan.names(*cell, &tasks.question(*cell).id);
        let named = [
            (&filter.benchmark, benchmark),
            (&filter.horizon, horizon),
            (&filter.history, history),
            (&filter.system, system),
        ];
        is(&filter.question, &question_id)
            && named.iter().all(|(given, name)| given.as_ref().is_none_or(|it| is(it, name)))
    };
    let is_bridged = |cell: &Cell| plan.systems[cell.system].runtime.is_some();
    let found = tasks.cells(Order::BySystem).filter(is_bridged).find(fits);
    let Some(cell) = found else {
        let bridged = plan
            .systems
            .iter()
            .filter(|it| it.runtime.is_some())
            .map(|it| &it.label)
            .unique()
            .join(", ");
        let error = match &*bridged {
            "" => BadInput::new(format!("`{sweep}` has no bridged system"))
                .hint("`memsweep show` prints a question"),
            _ => BadInput::new(format!(
                "no question `{}` of a bridged system matches",
                filter.question
            ))
            .hint(format!("`memsweep export` lists the questions, and the systems are {bridged}")),
        };
        return Err(error.into());
    };

    if plan.systems[cell.system].setup.is_remote() && tasks.question(cell).cutoff.is_some() {
        let cause =
            "it is asked in mid-history, and its service has been given later sessions since";
        return Err(BadInput::new(cause).into());
    }
    let memory = ledger.jobs_of(revision.id, cell)?.and_then(|jobs| jobs.first().copied());
    let result = memory.map(|job| ledger.result(job)).transpose()?.flatten();
    let (memory, built) = match memory.zip(result) {
        Some((job, Output::Hosted(built))) if ledger.has_blob(built.snapshot)? => (job, built),
        _ => {
            let error = BadInput::new("its memory was never built, or has been cleaned away");
            return Err(error
                .hint("`memsweep logs` shows what the system printed while it was built")
                .into());
        }
    };
    let mut snapshot = tempfile::tempfile()?;
    ledger.read_blob(built.snapshot, &mut snapshot)?;
    let task = match cell.reader.filter(|_| plan.systems[cell.system].is_agent()) {
        Some(reader) => tasks.task(cell, Step::Answer { after: memory, reader, memory }),
        None => tasks.task(cell, Step::Search { after: memory }),
    };
    Ok(KeptQuestion { plan: tasks.plan, cell, task, snapshot })
}
