//! Wire formats: how each kind of provider spells requests and replies. None of them ever sleeps.
//!
//! A [`Format`] holds only what differs. `errors` and `headers` read every provider's, since a
//! router or a compatible server passes on the errors of the provider behind it.

mod anthropic;
pub(crate) mod errors;
mod gemini;
pub(crate) mod headers;
mod openai;
mod phrases;
mod responses;
#[cfg(test)]
mod tests;

use memsweep_domain::call::CallError;
use memsweep_domain::input::{excerpt, mend_surrogates};
use memsweep_domain::model::{Decoding, Effort, Model, Prompt, WireFormat, WireOptions, merge};
use memsweep_domain::money::{Tier, Usage};
use memsweep_domain::{Failure, Key, Reason};
use serde_json::{Value, json};

use crate::http::Response;
use crate::{Completion, Secret};

pub(crate) use headers::advertised_limits;
pub(crate) use phrases::Finish;

/// No server's window is smaller. A lower count leaves out a cached prefix, or is made up.
const MIN_WINDOW: u32 = 256;

pub(crate) trait Format: Sync {
    /// Its `gen_ai.provider.name`.
    fn provider(&self) -> &'static str;

    /// The headers that carry a key, and any that every request needs.
    fn headers(&self, key: Option<&Secret>) -> Vec<(&'static str, String)>;

    /// An address, and a body with all that decides the reply.
    fn chat(&self, model: &Model, prompt: &Prompt, decoding: Decoding) -> (String, Value);

    /// Adds what changes only a whole reply's cost: the output cap, and hints for a prompt cache.
    fn finish(
        &self,
        body: &mut Value,
        model: &Model,
        cap: u32,
        prefix: Option<Prefix>,
        options: &WireOptions,
    );

    /// `None` if it has no embeddings.
    fn embed(&self, model: &Model, texts: &[String]) -> Option<(String, Value)>;

    fn max_texts(&self) -> usize {
        usize::MAX
    }

    /// A chat reply. `None` if the body is not one.
    fn chat_reply(&self, body: &Value) -> Option<ChatReply>;

    /// Each text's place in the request, and its vector. `None` if the body holds no embeddings.
    fn vectors<'a>(&self, body: &'a Value) -> Option<Vec<(Option<u64>, &'a Value)>>;

    /// `None` unless the reply gives counts that can be true. Some servers send zeros for "not known".
    fn usage(&self, body: &Value) -> Option<Usage>;
}

pub(crate) fn format(model: &Model) -> &'static dyn Format {
    match model.kind {
        // A plan that asks a memory service to chat is refused by that service.
        WireFormat::OpenAi | WireFormat::Memory => &openai::Dialect::Plain,
        WireFormat::Responses => &responses::Responses,
        WireFormat::Azure => &openai::Dialect::Azure,
        WireFormat::OpenRouter => &openai::Dialect::OpenRouter,
        WireFormat::Anthropic => &anthropic::Anthropic,
        WireFormat::Gemini => &gemini::Gemini,
    }
}

/// The start of a prompt that other calls share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prefix {
    pub(crate) key: Key,
    bytes: usize,
}

/// How the end of a prefix is marked.
#[derive(Clone, Copy)]
enum Marker {
    Anthropic,
    Chat,
    Responses,
}

impl Prefix {
    /// `None` if it is too short for any provider to cache.
    pub(crate) fn of(model: &Model, prompt: &Prompt) -> Option<Self> {
        (prompt.shared >= Prompt::MIN_CACHED_BYTES).then(|| {
            let mut text = prompt.texts().collect::<String>().into_bytes();
            text.truncate(prompt.shared);
            let text = Key::of_bytes(&text);
            Self { key: Key::of("prefix", &(model, text)), bytes: prompt.shared }
        })
    }

    /// Splits the text in which the prefix ends into blocks, and marks the first for caching.
    fn mark<'a>(self, texts: impl Iterator<Item = &'a mut Value>, marker: Marker) {
        let anthropic = || ("cache_control", json!({"type": "ephemeral"}));
        let openai = || ("prompt_cache_breakpoint", json!({"mode": "explicit"}));
        let (kind, (field, value)) = match marker {
            Marker::Anthropic => ("text", anthropic()),
            Marker::Chat => ("text", openai()),
            Marker::Responses => ("input_text", openai()),
        };
        let mut left = self.bytes;
        let mut texts: Vec<_> = texts.collect();
        for index in 0..texts.len() {
            let text = texts[index].as_str().unwrap_or_default();
            let next = texts.get(index + 1).and_then(|next| next.as_str());
            // Anthropic refuses a block that is blank.
            let goes_on = |next: &str| {
                !next[..next.floor_char_boundary(left.saturating_sub(text.len()))].trim().is_empty()
            };
            if next.is_some_and(goes_on) {
                left -= text.len();
                continue;
            }
            let (shared, own) = text.split_at(text.floor_char_boundary(left));
            let (shared, own) = if own.trim().is_empty() { (text, "") } else { (shared, own) };
            let shared = json!({"type": kind, "text": shared, field: value});
            let own = (!own.is_empty()).then(|| json!({"type": kind, "text": own}));
            *texts[index] = [shared].into_iter().chain(own).collect();
            return;
        }
    }
}

/// A chat reply, in the terms that all formats have in common.
#[derive(Debug, Default)]
pub(crate) struct ChatReply {
    /// Without any reasoning.
    pub(crate) text: String,
    pub(crate) finish: String,
    refusal: Option<String>,
}

/// A reply that the provider will bill, whether or not it is of use.
#[derive(Debug)]
pub(crate) struct ServedReply {
    pub(crate) usage: Option<Usage>,
    pub(crate) served_by: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) said: Option<ChatReply>,
    pub(crate) finish: Option<Finish>,
    pub(crate) body: Value,
}

/// Tells a served reply from an error. `whole` has the model's own finish reasons.
pub(crate) fn read(
    format: &dyn Format,
    response: &Response,
    whole: &[String],
) -> Result<ServedReply, CallError> {
    let body: Value =
        serde_json::from_str(&mend_surrogates(&String::from_utf8_lossy(&response.body)))
            .unwrap_or_default();
    let (said, usage) = (format.chat_reply(&body), format.usage(&body));
    let finish = said.as_ref().and_then(|said| phrases::finish(&said.finish, whole));
    let content = match &said {
        Some(said) if finish.is_none() => errors::Content::BrokenOff(&said.finish),
        None if format.vectors(&body).is_none() => errors::Content::Missing,
        _ => errors::Content::Whole,
    };
    if let Some(call_error) = errors::classify(response, &body, content, usage) {
        return Err(call_error);
    }
    let name = |field: &str| body[field].as_str().map(|name| excerpt(name, 200));
    let (served_by, host) = (name("model").or_else(|| name("modelVersion")), name("provider"));
    Ok(ServedReply { usage, served_by, host, said, finish, body })
}

impl ServedReply {
    pub(crate) fn completion(&self, decoding: Decoding) -> Result<Completion, Failure> {
        let Decoding { max_output_tokens: output_cap, keeps_cut, .. } = decoding;
        let fail = |reason, detail: &str| Err(Failure::new(reason, detail));
        let Some(ChatReply { text, finish, refusal }) = &self.said else {
            return fail(Reason::BadReply, "the reply has no message");
        };
        if let Some(refusal) = refusal {
            return fail(Reason::ContentFilter, &excerpt(refusal, 200));
        }
        let empty = text.trim().is_empty();
        let is_at_cap =
            finish.is_empty() && self.usage.is_some_and(|it| it.output_tokens == output_cap);
        match if is_at_cap { Some(Finish::Capped) } else { self.finish } {
            Some(Finish::Filtered) => {
                fail(Reason::ContentFilter, &format!("a filter blocked the reply ({finish})"))
            }
            Some(Finish::OutOfWindow) => {
                fail(Reason::CutOff, "the reply ran into the end of the model's window")
            }
            Some(Finish::Capped) if empty || !keeps_cut => fail(
                if empty { Reason::EmptyReply } else { Reason::CutOff },
                &format!(
                    "the reply stopped at {output_cap} tokens; raise the model's `max_output_tokens`"
                ),
            ),
            _ if empty => fail(Reason::EmptyReply, "the reply has no text"),
            _ => Ok(Completion { text: text.clone(), served_by: self.served_by.clone() }),
        }
    }

    /// Fails if the server read far fewer tokens than these texts have, as when it cuts a prompt to
    /// its window and says nothing.
    pub(crate) fn check_prompt<'a>(
        &self,
        texts: impl Iterator<Item = &'a str>,
    ) -> Result<(), Failure> {
        let Some(read) = self.usage.map(|it| it.input_tokens).filter(|it| *it >= MIN_WINDOW) else {
            return Ok(());
        };
        // A word is at least one token. So are three characters of a script that has no spaces.
        let tokens = |word: &str| (word.chars().filter(|c| c.len_utf8() > 2).count() / 3).max(1);
        let sent: usize = texts.flat_map(str::split_whitespace).map(tokens).sum();
        if read as usize >= sent / 4 * 3 {
            return Ok(());
        }
        let detail = format!(
            "the server read {read} tokens of a prompt that has over {sent}; raise its context length, or give it as `context_window`"
        );
        Err(Failure::new(Reason::ContextLength, detail))
    }

    /// One vector for each text, in the order of the texts.
    #[expect(clippy::cast_possible_truncation, reason = "embeddings are single precision")]
    pub(crate) fn embeddings(
        &self,
        format: &dyn Format,
        texts: usize,
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let read = || {
            let rows = format.vectors(&self.body).filter(|rows| rows.len() == texts)?;
            let mut vectors = vec![Vec::new(); texts];
            for (position, (index, numbers)) in rows.into_iter().enumerate() {
                let index = index.map_or(Ok(position), usize::try_from).ok()?;
                let finite = |n: &Value| Some(n.as_f64()? as f32).filter(|n| n.is_finite());
                *vectors.get_mut(index)? =
                    numbers.as_array()?.iter().map(finite).collect::<Option<_>>()?;
            }
            let length = vectors.first()?.len();
            // A vector of zeros is near nothing, so a search by it would be scored on chance.
            let sound = |v: &Vec<f32>| v.len() == length && v.iter().any(|n| *n != 0.0);
            vectors.iter().all(sound).then_some(vectors)
        };
        let detail =
            || format!("the reply does not hold {texts} vectors of one length, none of them zero");
        read().ok_or_else(|| Failure::new(Reason::BadReply, detail()))
    }
}

/// Lays a model's `extra_body` over a request, table by table.
pub(crate) fn add_extra_body(body: &mut Value, model: &Model) -> Result<(), Failure> {
    if !model.extra_body.is_empty() {
        // The client has checked this, but a plan need not have come through it.
        Model::check_extra_body(&model.extra_body).map_err(Failure::internal)?;
        merge(body, &model.extra_body);
    }
    Ok(())
}

/// An effort as tokens to think with, leaving a quarter of the cap for the reply.
fn thinking_budget(effort: Effort, cap: u32) -> u32 {
    let wanted = match effort {
        Effort::None => return 0,
        Effort::Minimal => Effort::MIN_BUDGET,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High | Effort::XHigh | Effort::Max => 12_288,
    };
    wanted.min(cap / 4 * 3).max(Effort::MIN_BUDGET)
}

/// A model's id as one step of a path.
fn path_step(id: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    id.bytes().map(|b| if plain(b) { char::from(b).into() } else { format!("%{b:02X}") }).collect()
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// A service tier by its name at any provider. `None` for the standard one.
fn tier(name: &Value) -> Option<Tier> {
    match name.as_str()?.to_lowercase().trim_start_matches("on_demand_") {
        "fast" => Some(Tier::Priority),
        name => name.parse().ok(),
    }
}

/// The texts of the parts that `wanted` picks, end to end.
fn text_of(parts: &Value, wanted: impl Fn(&Value) -> bool) -> String {
    let parts = parts.as_array().into_iter().flatten().filter(|part| wanted(part));
    parts.filter_map(|part| part["text"].as_str()).collect()
}
