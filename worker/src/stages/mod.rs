//! The work of each stage.

mod answer;
mod bridged;
mod extractive;
mod judge;
mod memory;
mod saved;
mod window;

use std::sync::Arc;

use memsweep_benchmarks::stages::Request;
use memsweep_domain::Failure;
use memsweep_domain::job::{Answer, Asked, Inject, Judge, Output, SystemSetup, Task};
use memsweep_domain::saved::Answers;
use memsweep_domain::service::Built;
use memsweep_gateway::Completion;
use memsweep_systems::{Memory, Remote};

use crate::cache::Cache;
use crate::job::Job;

#[derive(Default)]
pub(crate) struct Caches {
    memories: Cache<Arc<Memory>>,
    remotes: Cache<Arc<Remote>>,
    contexts: Cache<Arc<window::Context>>,
    saved: Cache<Arc<Answers>>,
}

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
        (Task::Inject(task), None) => Box::pin(memory::inject(job, task)).await,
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

/// Sends a request through the gateway, and reads the reply.
async fn ask<T>(job: &Job<'_>, request: Request<'_, T>) -> Result<T, Failure> {
    let Request { asked: Asked { model, decoding, .. }, prompt, variation, read } = request;
    let read = |Completion { text, served_by }| read(text, served_by);
    job.worker.gateway.chat(job.caller(&variation)?, model, &prompt, *decoding, read).await
}

/// Runs CPU-bound work on a blocking thread, so that heartbeats and replies do not wait for it.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?
}

fn parse<T: serde::de::DeserializeOwned>(blob: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(blob).map_err(Failure::internal)
}
