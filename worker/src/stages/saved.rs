//! The stages of an imported system, which only look up what was saved.

use std::sync::Arc;

use memsweep_domain::job::{Answered, SavedAnswerRef, Vote};
use memsweep_domain::saved::{Answers, SavedAnswer};
use memsweep_domain::{Failure, Reason};

use crate::blocking::{off_thread, parse};
use crate::job::Job;

pub(super) async fn answer(job: &Job<'_>, at: SavedAnswerRef) -> Result<Answered, Failure> {
    Ok(Answered { text: find(job, at).await?.answer?, hits_cut: 0, served_by: None })
}

pub(super) async fn votes(job: &Job<'_>, at: SavedAnswerRef) -> Result<Vec<Vote>, Failure> {
    Ok(find(job, at).await?.verdicts?.into_iter().map(Ok).collect())
}

async fn find(
    job: &Job<'_>,
    SavedAnswerRef { answers, place }: SavedAnswerRef,
) -> Result<SavedAnswer, Failure> {
    let read = async {
        let blob = job.worker.link.blob(answers).await?;
        off_thread(move || parse::<Answers>(&blob).map(Arc::new)).await
    };
    let saved = job.worker.caches.saved.get(answers, read).await?.get(&place).cloned();
    saved.ok_or_else(|| Failure::new(Reason::NotImported, "the files have no row for it"))
}
