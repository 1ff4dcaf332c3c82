//! One step of a child's work, with the model calls that it makes meanwhile.
//!
//! A clean return proves little, since libraries swallow errors. So a step fails with any of its calls.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use memsweep_domain::model::{Model, ModelName, Options, WireFormat};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Caller, Gateway, Relayed, Stopwatch};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::proxy::{Call, Kind};
use super::{Log, failed};

/// Ends a runaway loop of calls, which the time limit would not, since it excludes calls.
const MAX_CALLS: u32 = 10_000;

/// For how long a child has neither replied nor had a call in flight.
pub type Silence = tokio::sync::watch::Sender<Duration>;

#[derive(Clone)]
pub struct Meter<'a> {
    pub gateway: &'a Gateway,
    /// The model that serves every chat request, whichever one that names, unless it is one of the others.
    pub chat: Option<(Caller<'a>, Relayed<'a>)>,
    pub other_models: Vec<(&'a ModelName, Caller<'a>, Relayed<'a>)>,
    pub embedder: Option<(Caller<'a>, &'a Model)>,
    /// The job, if there is one to say when to stop.
    pub job: Option<&'a dyn CallLedger>,
    pub silence: Option<&'a Silence>,
    pub log: Option<&'a Log>,
    /// Names the step, so that a repeat of it gets the same stored replies.
    pub step: Key,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    /// Model calls, kept replies included.
    pub calls: u32,
    /// Time in which none was in flight.
    pub own_time: Duration,
    /// Whether the last one returned with a call in flight.
    pub(super) left_running: bool,
}

impl Meter<'_> {
    /// Serves `calls` until `work` is done, then finishes any call still in flight.
    pub(super) async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
        calls: &mut UnboundedReceiver<Call>,
        limit: Duration,
        spent: &mut Spent,
    ) -> Result<T, Failure> {
        let (mut work, mut in_flight) = (std::pin::pin!(work), FuturesUnordered::new());
        let (mut asked, before) = (Occurrences::default(), *spent);
        let mut stop =
            self.job.map_or_else(|| Box::pin(std::future::pending()) as _, CallLedger::interrupted);
        let mut silence = Duration::ZERO;
        let mut outcome = loop {
            let (since, is_idle) = (Stopwatch::start(), in_flight.is_empty());
            let left = (limit + before.own_time).saturating_sub(spent.own_time);
            let ended = tokio::select! {
                biased;
                Some(served) = in_flight.next() => Result::err(served).map(Err),
                failure = &mut stop => Some(Err(failure)),
                Some(call) = calls.recv() => {
                    let (occurrence, is_new) = asked.note(&call);
                    spent.calls += u32::from(is_new);
                    in_flight.push(self.serve(call, occurrence));
                    let endless = || Err(failed(format!("it made over {MAX_CALLS} model calls in one step")));
                    (spent.calls - before.calls > MAX_CALLS).then(endless)
                }
                done = &mut work => Some(done),
                () = Stopwatch::tick(left), if is_idle => {
                    left.is_zero().then(|| Err(failed(format!("no reply within its `timeout` of {}", humantime::format_duration(limit)))))
                }
            };
            spent.own_time += if is_idle { since.elapsed() } else { Duration::ZERO };
            let is_silent = is_idle && in_flight.is_empty() && ended.is_none();
            silence = if is_silent { silence + since.elapsed() } else { Duration::ZERO };
            self.silence.map(|it| it.send_replace(silence));
            if let Some(outcome) = ended {
                break outcome;
            }
        };
        spent.left_running = !in_flight.is_empty();
        while let Some(served) = in_flight.next().await {
            outcome = outcome.and_then(|value| served.map(|()| value));
        }
        if outcome.is_ok() && asked.was_any_given_up() {
            let detail = "it stopped waiting for a model call and went on without it; raise its client's time-out";
            return Err(Failure::new(Reason::Timeout, detail));
        }
        outcome
    }

    fn chat_model(&self, request: &Options) -> Option<(Caller<'_>, Relayed<'_>)> {
        let named = request.get("model").and_then(Value::as_str).unwrap_or_default();
        let is_named =
            |name: &ModelName| named == name.id || named.eq_ignore_ascii_case(&name.to_string());
        let other = self.other_models.iter().find(|(name, ..)| is_named(name));
        other.map(|&(_, caller, to)| (caller, to)).or(self.chat)
    }

    async fn serve(
        &self,
        Call { request, reply, .. }: Call,
        occurrence: usize,
    ) -> Result<(), Failure> {
        let variation = Key::of("proxied", &(self.step, occurrence));
        let lacks = |what, option| {
            failed(format!("it asked for {what}, and the sweep gives it no `options.{option}`"))
        };
        let served = async {
            match request? {
                (Kind::Chat, body) => {
                    let (caller, to) =
                        self.chat_model(&body).ok_or_else(|| lacks("chat", "model"))?;
                    self.gateway.relay(Caller { variation, ..caller }, to, &body).await
                }
                (Kind::Embeddings, body) => {
                    let (caller, model) =
                        self.embedder.ok_or_else(|| lacks("embeddings", "embedding_model"))?;
                    embed(self.gateway, Caller { variation, ..caller }, model, &body).await
                }
            }
        };
        let served = served.await;
        let outcome = served.as_ref().map(drop).map_err(Failure::clone);
        let _ = reply.send(served);
        outcome
    }
}

/// For each request body, whether the child abandoned each occurrence of it.
#[derive(Default)]
struct Occurrences(HashMap<Key, Vec<Arc<AtomicBool>>>);

impl Occurrences {
    /// Which occurrence of its request a call is, and whether that is a new one. A client that timed
    /// out and asks again gets the reply that is already being paid for.
    fn note(&mut self, call: &Call) -> (usize, bool) {
        let body = call.request.as_ref().ok().map(|(_, body)| body);
        let times = self.0.entry(Key::of("request", &body)).or_default();
        let again = times.iter().position(|given_up| given_up.load(Ordering::Relaxed));
        let occurrence = again.unwrap_or(times.len());
        times.splice(
            occurrence..again.map_or(occurrence, |at| at + 1),
            [Arc::clone(&call.given_up)],
        );
        (occurrence, again.is_none())
    }

    fn was_any_given_up(&self) -> bool {
        self.0.values().flatten().any(|given_up| given_up.load(Ordering::Relaxed))
    }
}

async fn embed(
    gateway: &Gateway,
    caller: Caller<'_>,
    model: &Model,
    request: &Options,
) -> Result<Value, Failure> {
    let texts = request
        .get("input")
        .and_then(texts)
        .ok_or_else(|| failed("it asked for embeddings of something that is no text"))?;
    let mut model = model.clone();
    if let Some(size) = request.get("dimensions").filter(|size| !size.is_null()) {
        if model.kind == WireFormat::Gemini {
            return Err(failed(
                "it asked for `dimensions`, which the proxy cannot pass to Gemini's own format",
            ));
        }
        model.extra_body.insert("dimensions".into(), size.clone());
    }
    let is_base64 = request.get("encoding_format").is_some_and(|format| format == "base64");
    let row = |(index, vector): (usize, Vec<f32>)| {
        let bytes = || vector.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
        let embedding = if is_base64 {
            base64::engine::general_purpose::STANDARD.encode(bytes()).into()
        } else {
            json!(vector)
        };
        json!({"object": "embedding", "index": index, "embedding": embedding})
    };
    let rows: Vec<_> =
        gateway.embed(caller, &model, &texts).await?.into_iter().enumerate().map(row).collect();
    // Usage is estimated, so that a stored reply looks the same as a fresh one. The ledger has the real count.
    let usage = json!({"prompt_tokens": 0, "total_tokens": 0});
    Ok(json!({"object": "list", "model": model.name.id, "data": rows, "usage": usage}))
}

/// One text or a list of them. Some clients send each as OpenAI's tokens, which no other model knows.
fn texts(input: &Value) -> Option<Vec<String>> {
    let text = |one: &Value| {
        let decoded = || {
            let tokens: Vec<u32> = serde_json::from_value(one.clone()).ok()?;
            let bytes = tiktoken_rs::cl100k_base_singleton().decode_bytes(&tokens).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        one.as_str().map(str::to_owned).or_else(decoded)
    };
    match input {
        Value::Array(many) if !many.first().is_some_and(Value::is_number) => {
            many.iter().map(text).collect()
        }
        one => Some(vec![text(one)?]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_read_in_each_form_that_clients_send() {
        for input in [
            json!("hello world"),
            json!(["hello world"]),
            json!([15339, 1917]),
            json!([[15339, 1917]]),
        ] {
            assert_eq!(texts(&input).unwrap(), ["hello world"]);
        }
        assert_eq!(
            [json!([4_000_000_000_u32]), json!({}), json!([null])].map(|it| texts(&it)),
            [None, None, None]
        );
    }
}
