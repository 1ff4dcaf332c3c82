//! One batch, from its upload to its results.
//!
//! No provider takes an idempotency key, so a second create would make a second batch. One whose reply
//! is lost is never sent again: the batch is looked for.

use std::time::Duration;

use memsweep_domain::call::{Batch, Bill, CallError, ErrorClass};
use memsweep_domain::{Failure, Key, Reason};
use tokio::time::{Instant, sleep};

use super::BatchJournal;
use super::api::{Ended, Endpoint, is_line_of, json_of};
use crate::http::call_error;

/// A batch that is not listed after this many polls, and this long, was never made.
const POLLS_UNTIL_LISTED: u32 = 3;
const MIN_UNTIL_LISTED: Duration = Duration::from_secs(15);

/// Gives the batch, with no id if the reply was lost. The inner error says why there surely is none.
pub(super) async fn make(
    at: &Endpoint,
    journal: &dyn BatchJournal,
    tag: Key,
    calls: &[u64],
    lines: String,
) -> Result<Result<Batch, CallError>, Failure> {
    let create = match retrying(at, || at.api.upload(at, tag, &lines)).await {
        Ok(create) => create,
        Err(error) => return Ok(Err(refused(error))),
    };
    drop(lines);
    let mut retries = Retries::new();
    let id = loop {
        if !journal.sending(tag, calls).await? {
            return Ok(Err(try_later("a job of its batch has stopped")));
        }
        match at.send(create.clone()).await.map(|reply| json_of(&reply)) {
            Ok(made) => break made["id"].as_str().or(made["name"].as_str()).map(str::to_owned),
            Err(error) if error.class == ErrorClass::Transient || error.bill != Bill::None => {
                break None;
            }
            Err(error) if retries.wait(at, &error).await => {}
            Err(error) => return Ok(Err(refused(error))),
        }
    };
    if let Some(id) = &id {
        journal.made(tag, id).await?;
    }
    Ok(Ok(Batch { tag, lines: calls.len(), id, age: Duration::ZERO }))
}

/// Waits for a batch's end, and first finds it if its id is not known.
pub(super) async fn follow(
    at: &Endpoint,
    journal: &dyn BatchJournal,
    mut batch: Batch,
) -> Result<Ended, Failure> {
    let (first_age, began, mut others) = (batch.age, Instant::now(), Vec::new());
    loop {
        if let Some(id) = &batch.id {
            if let Some(ended) = poll(at, id).await? {
                return Ok(ended);
            }
            sleep(at.poll).await;
            continue;
        }
        batch.age = first_age + began.elapsed();
        let listed = retrying(at, || at.api.candidates(at, &batch)).await;
        let mut candidates =
            listed.map_err(|error| unknown("a batch cannot be looked for", error))?;
        candidates.retain(|id| !others.contains(id));
        if candidates.is_empty() && batch.age > MIN_UNTIL_LISTED.max(at.poll * POLLS_UNTIL_LISTED) {
            return Ok(Ended::without_lines(try_later("its batch was never made")));
        }
        for id in candidates {
            match is_ours(at, &id, batch.tag).await? {
                Some(true) => batch.id = journal.made(batch.tag, &id).await.map(|()| Some(id))?,
                Some(false) => others.push(id),
                None => {}
            }
        }
        if batch.id.is_none() {
            sleep(at.poll).await;
        }
    }
}

/// Where batches have no names, only its results can tell, and so `None` until it has ended.
async fn is_ours(at: &Endpoint, id: &str, tag: Key) -> Result<Option<bool>, Failure> {
    if at.api.keeps_tags() {
        return Ok(Some(true));
    }
    Ok(poll(at, id).await?.map(|ended| ended.lines.keys().any(|line| is_line_of(tag, line))))
}

/// `None` while it runs.
pub(super) async fn poll(at: &Endpoint, id: &str) -> Result<Option<Ended>, Failure> {
    let ended = retrying(at, || at.api.poll(at, id)).await;
    let ended = ended.map_err(|error| unknown(&format!("batch {id} cannot be read"), error))?;
    Ok(ended.map(|ended| Ended { id: id.to_owned(), ..ended }))
}

async fn retrying<T, F: Future<Output = Result<T, CallError>>>(
    at: &Endpoint,
    attempt: impl Fn() -> F,
) -> Result<T, CallError> {
    let mut retries = Retries::new();
    loop {
        match attempt().await {
            Err(error) if retries.wait(at, &error).await => {}
            result => return result,
        }
    }
}

/// An outage is waited for, and a refusal is believed the second time.
struct Retries {
    began: Instant,
    errors: u32,
    was_refused: bool,
}

impl Retries {
    fn new() -> Self {
        Self { began: Instant::now(), errors: 0, was_refused: false }
    }

    /// False, and at once, if there is to be no other try.
    async fn wait(&mut self, at: &Endpoint, error: &CallError) -> bool {
        let is_refusal = !matches!(error.class, ErrorClass::Throttled | ErrorClass::Transient);
        let was_refused = std::mem::replace(&mut self.was_refused, is_refusal);
        if (is_refusal && was_refused) || self.began.elapsed() > at.max_outage {
            return false;
        }
        self.errors += 1;
        if self.errors == 2 {
            tracing::warn!(
                "waiting for the batch API of {}: {}",
                at.model.name,
                at.redact(&error.failure.detail)
            );
        }
        sleep(error.wait.clamp(at.poll, at.poll.max(at.max_outage))).await;
        true
    }
}

/// Its calls are not sent at the full price instead, since nobody has agreed to that.
fn refused(CallError { failure, .. }: CallError) -> CallError {
    let detail =
        format!("no batch could be made; without `batch`, calls go one by one. {}", failure.detail);
    call_error(ErrorClass::Request, Failure { detail, ..failure }, Bill::None)
}

fn try_later(why: &str) -> CallError {
    call_error(ErrorClass::Throttled, Failure::new(Reason::Unavailable, why), Bill::None)
}

fn unknown(what: &str, CallError { failure, .. }: CallError) -> Failure {
    let way_out = "The next run looks again, with a key of the same project. To buy its replies anew, `memsweep settle` its calls";
    Failure { detail: format!("{what}. {way_out}. {}", failure.detail), ..failure }
}
