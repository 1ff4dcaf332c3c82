//! Stored answers and verdicts that older rules read wrongly from their replies.
//!
//! They are corrected where they stand, with no call. Raising a stage's version would run every one
//! of its jobs again, and ask a judge anew wherever its reply no longer holds a verdict.

use memsweep_benchmarks::{clean_answer, stages};
use memsweep_domain::Key;
use memsweep_domain::job::{Answered, Judge, Output, RULES_VERSION, Stage, Task};
use memsweep_store::{Ledger, Result, RevisionId};

use crate::graph::{Graph, JobState};
use crate::tasks::Tasks;

pub struct Correction {
    job: Key,
    stored: Output,
    /// `None` for an answer that was all reasoning, and has to be asked for again.
    corrected: Option<Output>,
}

/// Finds the corrections to a graph's results, and puts each job in the state that they leave it in.
pub fn corrections(
    ledger: &Ledger,
    tasks: &Tasks,
    graph: &Graph,
    states: &mut [JobState],
) -> Result<Vec<Correction>> {
    let older = ledger.results_of_rules_before(RULES_VERSION)?;
    let mut nodes: Vec<_> = older.into_iter().filter_map(|job| graph.find(job)).collect();
    nodes.retain(|&index| graph.nodes[index].stage >= Stage::Answer);
    // So that an answer comes before its verdicts.
    nodes.sort_unstable();
    let mut corrections = Vec::new();
    for index in nodes {
        let job = graph.nodes[index].key;
        let Some(stored) = ledger.result(job)?.filter(|_| states[index] == JobState::Done) else {
            continue;
        };
        let corrected = reread(ledger, &graph.task(tasks, index), &stored)?;
        if corrected.as_ref() == Some(&stored) {
            continue;
        }
        states[index] = match &corrected {
            None => JobState::Waiting,
            Some(output) if output.shortfalls().next().is_some() => JobState::Failed,
            Some(_) => JobState::Done,
        };
        for judge in graph.dag.dependents(index) {
            states[judge] = JobState::Waiting;
        }
        corrections.push(Correction { job, stored, corrected });
    }
    Ok(corrections)
}

fn reread(ledger: &Ledger, task: &Task, stored: &Output) -> Result<Option<Output>> {
    Ok(match (task, stored) {
        (Task::Answer(task), Output::Answer(answer)) if task.reader.is_some() => {
            let text = Some(clean_answer(&answer.text)).filter(|text| !text.is_empty());
            text.map(|text| Output::Answer(Answered { text, ..answer.clone() }))
        }
        (Task::Judge(task @ Judge { judge: Some(_), .. }), Output::Votes(votes)) => {
            let Some(Output::Answer(answer)) = ledger.result(task.after)? else { return Ok(None) };
            stages::reread(task, &answer.text, votes).map(Output::Votes)
        }
        _ => Some(stored.clone()),
    })
}

/// Replaces the results, unless another sweep has meanwhile. A verdict that is now unreadable is a
/// failure of this run, and the next asks its judge again.
pub fn store(ledger: &Ledger, revision: RevisionId, corrections: &[Correction]) -> Result<()> {
    let mut due = Vec::new();
    for correction in corrections {
        if ledger.result(correction.job)?.is_none_or(|now| now == correction.stored) {
            due.push(correction);
        }
    }
    ledger.forget_results(&due.iter().map(|it| it.job).collect())?;
    for Correction { job, corrected, .. } in due {
        let Some(output) = corrected else { continue };
        match output.shortfalls().next() {
            Some(failure) => ledger.park(revision, *job, Stage::Judge, failure, Some(output))?,
            None => ledger.put_result(revision, *job, output, std::time::Duration::ZERO)?,
        }
    }
    Ok(())
}
