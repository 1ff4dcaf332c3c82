//! `answer`: a reader answers one question from one context.

use std::sync::Arc;
use std::time::Instant;

use memsweep_benchmarks::{answer_prompt, clean_answer, shared_by_questions};
use memsweep_domain::history::Hit;
use memsweep_domain::job::{Answer, Answered, Asked};
use memsweep_domain::model::Prompt;
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::Completion;

use super::fit::{self, Context};
use super::{extractive, off_thread, parse};
use crate::job::Job;

pub(super) async fn answer(job: &Job<'_>, task: Answer, hits: Key) -> Result<Answered, Failure> {
    let Some(reader) = &task.reader else {
        let text = with_hits(job, hits, move |hits| {
            let began = Instant::now();
            Ok((extractive::answer(&task.query.text, hits), began.elapsed()))
        });
        let (text, took) = text.await?;
        job.count(took);
        return Ok(Answered { text, hits_cut: 0, served_by: None });
    };
    let Asked { model, template, decoding, window } = reader;

    let mut context = laid_out(job, &task, hits, None).await?;
    let may_cut = task.fit && !task.uncut;
    if may_cut {
        let bare = answer_prompt(template, &task.query, "")?;
        let allowed = task.allowance.map_or(usize::MAX, |it| it.of(*window));
        let (window, cap) = (*window, decoding.max_output_tokens);
        // Counting tokens is slow, and no text has more of them than it has bytes.
        if context.bytes > fit::room(window, cap, bare.bytes()).min(allowed) {
            let room = off_thread(move || Ok(fit::room(window, cap, fit::size(&bare)))).await?;
            context = laid_out(job, &task, hits, Some(room.min(allowed))).await?;
        }
    }
    if let Some(text) = task.layout.and_then(|it| it.answer_if_empty).filter(|_| context.is_empty) {
        return Ok(Answered { text, hits_cut: 0, served_by: None });
    }

    let mut prompt = answer_prompt(template, &task.query, &context.text)?;
    if !may_cut {
        fit::check(&prompt, *window).await?;
    }
    // A context that is fitted is a whole history, which every question about it is given.
    if task.fit && prompt.bytes() >= Prompt::MIN_CACHED_BYTES {
        prompt.shared = shared_by_questions(template, &context.text);
    }
    let read = |Completion { text, served_by }| match clean_answer(&text) {
        text if text.is_empty() => {
            Err(Failure::new(Reason::EmptyReply, "the reply has no answer in it"))
        }
        text => Ok(Answered { text, hits_cut: context.hits_cut, served_by }),
    };
    let caller = job.caller(&(task.repeat, task.fresh))?;
    job.worker.gateway.chat(caller, model, &prompt, *decoding, read).await
}

async fn laid_out(
    job: &Job<'_>,
    task: &Answer,
    hits: Key,
    room: Option<usize>,
) -> Result<Arc<Context>, Failure> {
    let layout = task.layout.clone();
    let make =
        with_hits(job, hits, move |hits| Context::new(hits, room, layout.as_ref()).map(Arc::new));
    job.worker
        .caches
        .contexts
        .get(Key::of("context", &(hits, room, &task.layout)), Box::pin(make))
        .await
}

/// Hits that came with the job are few, and not worth another thread.
async fn with_hits<T: Send + 'static>(
    job: &Job<'_>,
    hits: Key,
    work: impl FnOnce(&[Hit]) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    if let Some(blob) = job.enclosed(hits) {
        return work(&parse::<Vec<Hit>>(blob)?);
    }
    let blob = job.worker.link.blob(hits).await?;
    off_thread(move || work(&parse::<Vec<Hit>>(&blob)?)).await
}
