//! `answer`: a reader answers one question from one context.

use std::sync::Arc;
use std::time::Instant;

use memsweep_benchmarks::{answer_prompt, clean_answer, shared_by_questions};
use memsweep_domain::history::Hit;
use memsweep_domain::job::{Answer, Answered, Asked};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::Completion;

use super::fit::{self, Context};
use super::{extractive, off_thread, parse};
use crate::job::Job;

pub(super) async fn answer(job: &Job<'_>, task: Answer, hits: Key) -> Result<Answered, Failure> {
    let Some(Asked { model, template, decoding, window }) = task.reader else {
        let blob = job.worker.link.blob(hits).await?;
        let read = move || {
            let (hits, began) = (parse::<Vec<Hit>>(&blob)?, Instant::now());
            Ok((extractive::answer(&task.query.text, &hits), began.elapsed()))
        };
        let (text, took) = off_thread(read).await?;
        job.count(took);
        return Ok(Answered { text, hits_cut: 0, served_by: None });
    };

    let room = if task.fit {
        let bare = answer_prompt(&template, &task.query, "")?;
        let room = off_thread(move || Ok(fit::room(window, decoding.max_output_tokens, &bare)));
        Some(room.await?.min(task.allowance.map_or(usize::MAX, |it| it.of(window))))
    } else {
        None
    };
    let lay_out = async {
        let (blob, layout) = (job.worker.link.blob(hits).await?, task.layout.clone());
        let context = move || Context::new(&parse::<Vec<Hit>>(&blob)?, room, layout.as_ref());
        off_thread(context).await.map(Arc::new)
    };
    let laid_out_as = Key::of("context", &(hits, room, &task.layout));
    let context = job.worker.caches.contexts.get(laid_out_as, lay_out).await?;
    if let Some(text) = task.layout.and_then(|it| it.answer_if_empty).filter(|_| context.is_empty) {
        return Ok(Answered { text, hits_cut: 0, served_by: None });
    }

    let mut prompt = answer_prompt(&template, &task.query, &context.text)?;
    // A context that is fitted is a whole history, which every question about it is given.
    if task.fit {
        prompt.shared = shared_by_questions(&template, &context.text);
    } else {
        fit::check(&prompt, window).await?;
    }
    let read = |Completion { text, served_by }| match clean_answer(&text) {
        text if text.is_empty() => {
            Err(Failure::new(Reason::EmptyReply, "the reply has no answer in it"))
        }
        text => Ok(Answered { text, hits_cut: context.hits_cut, served_by }),
    };
    let caller = job.caller(&(task.repeat, task.fresh))?;
    job.worker.gateway.chat(caller, &model, &prompt, decoding, read).await
}
