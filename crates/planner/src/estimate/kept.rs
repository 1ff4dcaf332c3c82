//! The calls of unfinished jobs whose replies the store has kept, and which so cost nothing.
//!
//! Only a prompt that is known can be looked up: an answer's once its search is done, and a judge's
//! once its answer is done or kept.

use memsweep_benchmarks::lay_out;
use memsweep_benchmarks::stages::{self, Request, Step};
use memsweep_domain::Key;
use memsweep_domain::history::Hit;
use memsweep_domain::job::{Answer, Asked, Judge, Output};
use memsweep_gateway::{Completion, chat_key};
use memsweep_store::Ledger;

/// The answer that a job will be given. One to a whole history is too long to be worth the search.
pub(super) fn answer(ledger: &Ledger, task: &Answer) -> Option<String> {
    let reader = task.reader.as_ref().filter(|_| !task.fit)?;
    let Output::Context(hits) = ledger.result(task.after).ok()?? else { return None };
    let hits: Vec<Hit> = ledger.document(hits).ok()?;
    let context = lay_out(&hits, 0, task.layout.as_ref());
    match stages::answer(task, reader, &context, hits.len(), 0).ok()? {
        Step::Done(answer) => Some(answer.text),
        Step::Ask(request) => reply(ledger, &request).map(|answer| answer.text),
    }
}

/// How many of a judge's verdicts on an answer are kept.
pub(super) fn verdicts(ledger: &Ledger, task: &Judge, answer: &str) -> usize {
    let steps = stages::judge(task, answer).into_iter().flatten().flatten();
    steps
        .filter(|step| matches!(step, Step::Ask(request) if reply(ledger, request).is_some()))
        .count()
}

fn reply<T>(ledger: &Ledger, request: &Request<'_, T>) -> Option<T> {
    let Request { asked: Asked { model, decoding, .. }, prompt, variation, read } = request;
    let key = chat_key(model, prompt, *decoding, Key::of("variation", variation)).ok()?;
    let Completion { text, served_by } =
        serde_json::from_slice(&ledger.kept_reply(key).ok()??.1).ok()?;
    read(text, served_by).ok()
}
