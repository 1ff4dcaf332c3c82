//! `answer`: a reader answers one question from one context.

use std::sync::Arc;
use std::time::Instant;

use memsweep_benchmarks::stages::{self, Step};
use memsweep_benchmarks::{answer_prompt, shared_by_questions};
use memsweep_domain::history::Hit;
use memsweep_domain::job::{Answer, Answered, Asked};
use memsweep_domain::model::Prompt;
use memsweep_domain::{Failure, Key};

use super::extractive;
use crate::blocking::{off_thread, parse};
use crate::job::Job;
use crate::window::{self, Context};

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
    let Asked { template, decoding, window, .. } = reader;

    let mut context = load_context(job, &task, hits, None).await?;
    let may_cut = task.fit && !task.uncut;
    if may_cut {
        let bare = answer_prompt(template, &task.query, "")?;
        let allowed = task.context_limit.map_or(usize::MAX, |it| it.of(*window));
        let (window, cap) = (*window, decoding.max_output_tokens);
        let budget = move |prompt| window::context_budget(window, cap, prompt).min(allowed);
        // Counting tokens is slow, and no text has more of them than it has bytes.
        if context.bytes > budget(bare.bytes()) {
            let max_tokens = off_thread(move || Ok(budget(window::prompt_tokens(&bare)))).await?;
            context = load_context(job, &task, hits, Some(max_tokens)).await?;
        }
    }
    let Context { text, hits, hits_cut, .. } = &*context;
    let mut request = match stages::answer(&task, reader, text, *hits, *hits_cut)? {
        Step::Done(answer) => return Ok(answer),
        Step::Ask(request) => request,
    };
    if !may_cut {
        window::check_length(&request.prompt, *window).await?;
    }
    // Every question about a history gets the same whole history, so a provider can cache it.
    if task.fit && request.prompt.bytes() >= Prompt::MIN_CACHED_BYTES {
        request.prompt.shared = shared_by_questions(template, text);
    }
    job.ask(request).await
}

async fn load_context(
    job: &Job<'_>,
    task: &Answer,
    hits: Key,
    max_tokens: Option<usize>,
) -> Result<Arc<Context>, Failure> {
    let layout = task.layout.clone();
    let make = with_hits(job, hits, move |hits| {
        Context::new(hits, max_tokens, layout.as_ref()).map(Arc::new)
    });
    job.worker
        .caches
        .contexts
        .get(Key::of("context", &(hits, max_tokens, &task.layout)), Box::pin(make))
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
