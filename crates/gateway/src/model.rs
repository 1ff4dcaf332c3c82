//! A call to a model: what is sent, the key under which its reply is kept, and how that is read.

use futures::future::join_all;
use memsweep_domain::call::{CallRequest, Outcome};
use memsweep_domain::model::{Decoding, Model, Prompt};
use memsweep_domain::{Failure, Key, Reason};
use reqwest::Method;
use serde_json::Value;

use crate::gateway::{Exchange, Prepared};
use crate::http::{Outgoing, Response};
use crate::kept::Keep;
use crate::retry::Setback;
use crate::span::CallSpan;
use crate::wire::{self, Billed, Prefix};
use crate::{Caller, Completion, Gateway};

impl Gateway {
    /// Asks a chat model. A reply that `read` refuses is booked, but never served again.
    ///
    /// Await it to the end: if it is dropped in flight, a paid reply is lost.
    pub async fn chat<T>(
        &self,
        caller: Caller<'_>,
        model: &Model,
        prompt: &Prompt,
        decoding: Decoding,
        read: impl Fn(Completion) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let content = |billed: &Billed| billed.completion(decoding);
        self.call(caller, ModelCall { model, asked: Asked::Chat(prompt, decoding), content, read })
            .await
    }

    /// Embeds texts in as few requests as the provider allows, and gives their vectors in order.
    /// Await it to the end, too.
    pub async fn embed(
        &self,
        caller: Caller<'_>,
        model: &Model,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let format = wire::format(model);
        let batches = texts.chunks(format.most_texts()).map(|texts| {
            let content = move |billed: &Billed| billed.embeddings(format, texts.len());
            self.call(caller, ModelCall { model, asked: Asked::Embed(texts), content, read: Ok })
        });
        let batches = join_all(batches).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(batches.into_iter().flatten().collect())
    }
}

/// The key under which the reply to a prompt is kept. Nothing is sent.
pub fn chat_key(
    model: &Model,
    prompt: &Prompt,
    decoding: Decoding,
    variation: Key,
) -> Result<Key, Failure> {
    let (url, mut body) = wire::format(model).chat(model, prompt, decoding);
    call_key(model, &url, &mut body, variation).map(|key| with_cap(key, decoding))
}

fn with_cap(key: Key, decoding: Decoding) -> Key {
    if decoding.keeps_cut { Key::of("cut call", &(key, decoding.max_output_tokens)) } else { key }
}

/// Adds the model's own fields to the body first.
fn call_key(model: &Model, url: &str, body: &mut Value, variation: Key) -> Result<Key, Failure> {
    wire::add_extra_body(body, model)?;
    Ok(Key::of("call", &(url, &model.version, &*body, variation)))
}

#[derive(Clone, Copy)]
enum Asked<'a> {
    Chat(&'a Prompt, Decoding),
    Embed(&'a [String]),
}

/// `content` picks out of a reply what is kept, and `read` makes of that what the caller wants.
struct ModelCall<'a, Content, Read> {
    model: &'a Model,
    asked: Asked<'a>,
    content: Content,
    read: Read,
}

impl<Reply: Keep, T, Content, Read> Exchange for ModelCall<'_, Content, Read>
where
    Content: Fn(&Billed) -> Result<Reply, Failure>,
    Read: Fn(Reply) -> Result<T, Failure>,
{
    type Value = T;

    /// A whole reply is the same under any cap. So unless cut ones are kept too, the cap stays out
    /// of the key, and raising it for the few replies that it cut pays for those alone.
    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure> {
        let (model, format) = (self.model, wire::format(self.model));
        let (request, prompt_bytes): (Option<(String, Value)>, _) = match self.asked {
            Asked::Chat(prompt, decoding) => {
                (Some(format.chat(model, prompt, decoding)), prompt.bytes())
            }
            Asked::Embed(texts) => {
                (format.embed(model, texts), texts.iter().map(|t| t.len() + 2).sum())
            }
        };
        let no_embeddings =
            || Failure::new(Reason::Rejected, format!("{} has no embeddings", model.kind));
        let (url, mut body) = request.ok_or_else(no_embeddings)?;
        let mut intent = CallRequest {
            key: call_key(model, &url, &mut body, caller.variation)?,
            model: model.name.clone(),
            prompt_bytes: prompt_bytes.try_into().unwrap_or(u32::MAX),
            output_cap: 0,
            prefix: None,
            skip_kept: false,
        };
        if let Asked::Chat(prompt, decoding) = self.asked {
            intent.key = with_cap(intent.key, decoding);
            let prefix = Prefix::of(model, prompt);
            (intent.output_cap, intent.prefix) =
                (decoding.max_output_tokens, prefix.map(|p| p.key));
            format.finish(&mut body, model, intent.output_cap, prefix);
        }
        let body = Some(serde_json::to_vec(&body).map_err(Failure::internal)?);
        let outgoing =
            Outgoing { method: Method::POST, url, headers: format.headers(caller.key), body };
        Ok(Prepared { outgoing, intent, repeatable: true })
    }

    fn span(&self) -> CallSpan {
        match self.asked {
            Asked::Chat(prompt, decoding) => {
                CallSpan::of_model(self.model, Some((prompt, decoding)))
            }
            Asked::Embed(_) => CallSpan::of_model(self.model, None),
        }
    }

    fn kept(&self, bytes: &[u8]) -> Option<T> {
        (self.read)(Reply::from_bytes(bytes)?).ok()
    }

    fn read(
        &self,
        response: &Response,
        span: &CallSpan,
    ) -> Result<(Outcome, Result<T, Failure>), Setback> {
        let billed = wire::read(wire::format(self.model), response)?;
        span.replied(&billed);
        let content = (self.content)(&billed);
        let bytes = content.as_ref().ok().map(Keep::to_bytes);
        let value = content.and_then(&self.read);
        let Billed { usage, served_by, host, .. } = billed;
        Ok((
            Outcome::Served { usage, served_by, host, reply: bytes.filter(|_| value.is_ok()) },
            value,
        ))
    }
}
