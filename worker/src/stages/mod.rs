//! The work of each stage.

mod answer;
mod bridged;
mod extractive;
mod judge;
mod memory;
mod saved;

use memsweep_domain::Failure;
use memsweep_domain::job::{Answer, Inject, Judge, Output, SystemSetup, Task};
use memsweep_domain::service::Built;

use crate::job::Job;

/// `input` is the output of the job that [`Task::input`] names.
pub(crate) async fn run(
    job: &Job<'_>,
    task: Task,
    input: Option<Output>,
) -> Result<Output, Failure> {
    match (task, input) {
        (Task::Inject(Inject { system: SystemSetup { imported: Some(imported), .. }, .. }), _) => {
            Ok(Output::Memory(imported.answers))
        }
        (Task::Search(task), _) if task.system.imported.is_some() => {
            job.output_blob(b"[]".to_vec()).await.map(Output::Context)
        }
        (Task::Answer(Answer { saved: Some(at), .. }), _) => {
            saved::answer(job, at).await.map(Output::Answer)
        }
        (Task::Judge(Judge { saved: Some(at), .. }), _) => {
            saved::votes(job, at).await.map(Output::Votes)
        }
        // Boxed, so that these large futures do not make every job's future large.
        (Task::Inject(task), last_part) if last_part.is_some() == (task.parts.len() > 1) => {
            Box::pin(memory::inject(job, task, last_part.and_then(|it| it.snapshot()))).await
        }
        (
            Task::Search(task),
            Some(Output::Memory(snapshot) | Output::Hosted(Built { snapshot, .. })),
        ) => memory::search(job, task, snapshot).await.map(Output::Context),
        (Task::Answer(task), Some(Output::Hosted(Built { snapshot, .. }))) => {
            Box::pin(bridged::answer(job, &task, snapshot)).await.map(Output::Answer)
        }
        (Task::Answer(task), Some(Output::Context(hits))) => {
            answer::answer(job, task, hits).await.map(Output::Answer)
        }
        (Task::Judge(task), Some(Output::Answer(answer))) => {
            judge::judge(job, task, &answer.text).await.map(Output::Votes)
        }
        (task, _) => Err(Failure::internal(format!("a {} job got the wrong input", task.stage()))),
    }
}
