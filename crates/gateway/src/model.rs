//! A call to a model: what is sent, the key under which its reply is kept, and how that is read.

use futures::future::join_all;
use memsweep_domain::call::{CallError, CallRequest, Outcome};
use memsweep_domain::model::{Decoding, Model, Prompt, WireOptions};
use memsweep_domain::money::Tier;
use memsweep_domain::{Failure, Key, Reason};
use reqwest::Method;
use serde_json::Value;

use crate::gateway::{Exchange, Prepared};
use crate::http::{HttpRequest, Response};
use crate::span::CallSpan;
use crate::stored_reply::StoredReply;
use crate::wire::{self, Prefix, ServedReply};
use crate::{Caller, Completion, Gateway};

/// The least that OpenAI takes.
const PROBE_OUTPUT_CAP: u32 = 16;

impl Gateway {
    /// Asks a chat model. A reply that `read` refuses is recorded, but never served again.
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
        self.call(caller, chat_call(model, prompt, decoding, false, read)).await
    }

    /// The same for a caller that can wait for hours. It goes in a batch or the flex tier, if its
    /// provider is set to.
    pub async fn chat_deferred<T>(
        &self,
        caller: Caller<'_>,
        model: &Model,
        prompt: &Prompt,
        decoding: Decoding,
        read: impl Fn(Completion) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.call(caller, chat_call(model, prompt, decoding, true, read)).await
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
        let batches = texts.chunks(format.max_texts()).map(|texts| {
            let content = move |served: &ServedReply| served.embeddings(format, texts.len());
            self.call(
                caller,
                ModelCall { model, asked: Input::Embed(texts), can_wait: false, content, read: Ok },
            )
        });
        let batches = join_all(batches).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(batches.into_iter().flatten().collect())
    }
}

fn chat_call<'a, T>(
    model: &'a Model,
    prompt: &'a Prompt,
    decoding: Decoding,
    can_wait: bool,
    read: impl Fn(Completion) -> Result<T, Failure>,
) -> impl Exchange<Value = T> {
    let content = move |served: &ServedReply| {
        served.check_prompt(prompt.texts()).and(served.completion(decoding))
    };
    ModelCall { model, asked: Input::Chat(prompt, decoding), can_wait, content, read }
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

/// The smallest request that a model takes. Each differs, so that no cache on the way answers it.
pub(crate) fn probe(model: &Model, is_chat: bool, caller: Caller<'_>) -> Result<Prepared, Failure> {
    let user = format!("Health check {}: reply with OK.", fastrand::u32(..));
    let (texts, prompt) = ([user.clone()], Prompt { user, ..Prompt::default() });
    let chat = Input::Chat(&prompt, Decoding::new(0.0, PROBE_OUTPUT_CAP));
    prepare(model, if is_chat { chat } else { Input::Embed(&texts) }, None, caller)
}

/// A whole reply is the same under any cap. So unless cut ones are kept too, the cap stays out
/// of the key, and raising it for the few replies that it cut pays for those alone.
fn prepare(
    model: &Model,
    input: Input<'_>,
    tier: Option<Tier>,
    caller: Caller<'_>,
) -> Result<Prepared, Failure> {
    let format = wire::format(model);
    let (request, prompt_bytes, decoding) = match input {
        Input::Chat(prompt, decoding) => {
            (Some(format.chat(model, prompt, decoding)), prompt.bytes(), Some(decoding))
        }
        Input::Embed(texts) => {
            (format.embed(model, texts), texts.iter().map(|t| t.len() + 2).sum(), None)
        }
    };
    let no_embeddings =
        || Failure::new(Reason::Rejected, format!("{} has no embeddings", model.kind));
    let (url, mut body) = request.ok_or_else(no_embeddings)?;
    let key = call_key(model, &url, &mut body, caller.variation)?;
    let mut request = CallRequest::new(key, model.name.clone(), prompt_bytes, 0);
    request.parameters = Some(Key::of("parameters", &(model, decoding)));
    if let Input::Chat(prompt, decoding) = input {
        request.key = with_cap(request.key, decoding);
        // A batch's calls run at once, so each would pay to write the cache and none would read it.
        let prefix = Prefix::of(model, prompt).filter(|_| tier != Some(Tier::Batch));
        (request.output_cap, request.prefix) = (decoding.max_output_tokens, prefix.map(|p| p.key));
        format.finish(
            &mut body,
            model,
            request.output_cap,
            prefix,
            &caller.provider.options(&model.name),
        );
    }
    let mut headers = format.headers(caller.key);
    if tier == Some(Tier::Flex) {
        headers.extend(wire::ask_for_flex(&mut body, model, caller.provider.timeout));
    }
    let body = Some(serde_json::to_vec(&body).map_err(Failure::internal)?);
    let outgoing = HttpRequest { method: Method::POST, url, headers, body };
    Ok(Prepared { outgoing, request, repeatable: true })
}

#[derive(Clone, Copy)]
enum Input<'a> {
    Chat(&'a Prompt, Decoding),
    Embed(&'a [String]),
}

/// `content` picks out of a reply what is kept, and `read` makes of that what the caller wants.
struct ModelCall<'a, Content, Read> {
    model: &'a Model,
    asked: Input<'a>,
    can_wait: bool,
    content: Content,
    read: Read,
}

impl<Reply: StoredReply, T, Content, Read> Exchange for ModelCall<'_, Content, Read>
where
    Content: Fn(&ServedReply) -> Result<Reply, Failure>,
    Read: Fn(Reply) -> Result<T, Failure>,
{
    type Value = T;

    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure> {
        let is_flex = self.can_wait && caller.provider.options(&self.model.name).flex;
        prepare(self.model, self.asked, is_flex.then_some(Tier::Flex), caller)
    }

    fn batch_bytes(&self, caller: Caller<'_>) -> Option<usize> {
        let Input::Chat(prompt, _) = self.asked else { return None };
        (self.can_wait && caller.provider.batch_poll.is_some()).then(|| prompt.bytes())
    }

    fn batch_line(&self, caller: Caller<'_>) -> Result<(&Model, HttpRequest), Failure> {
        Ok((self.model, prepare(self.model, self.asked, Some(Tier::Batch), caller)?.outgoing))
    }

    fn probe(&self, caller: Caller<'_>) -> Result<Option<Prepared>, Failure> {
        probe(self.model, matches!(self.asked, Input::Chat(..)), caller).map(Some)
    }

    fn span(&self) -> CallSpan {
        match self.asked {
            Input::Chat(prompt, decoding) => {
                CallSpan::of_model(self.model, Some((prompt, decoding)))
            }
            Input::Embed(_) => CallSpan::of_model(self.model, None),
        }
    }

    fn read_stored(&self, bytes: &[u8]) -> Option<T> {
        (self.read)(Reply::from_bytes(bytes)?).ok()
    }

    fn read(
        &self,
        response: &Response,
        options: &WireOptions,
        span: &CallSpan,
    ) -> Result<(Outcome, Result<T, Failure>), CallError> {
        let served = wire::read(wire::format(self.model), response, &options.finish_reasons)?;
        span.replied(&served);
        let content = (self.content)(&served);
        let bytes = content.as_ref().ok().map(StoredReply::to_bytes);
        let value = content.and_then(&self.read);
        let ServedReply { usage, served_by, host, .. } = served;
        Ok((
            Outcome::Served { usage, served_by, host, reply: bytes.filter(|_| value.is_ok()) },
            value,
        ))
    }
}
