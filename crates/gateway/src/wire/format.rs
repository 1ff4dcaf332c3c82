//! What a wire format has to say, and the pieces that several share.

use memsweep_domain::model::{Decoding, Effort, Model, Prompt, WireOptions};
use memsweep_domain::money::{Tier, Usage};
use serde_json::Value;

use super::prefix::Prefix;
use crate::Secret;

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

/// A chat reply, in the terms that all formats have in common.
#[derive(Debug, Default)]
pub(crate) struct ChatReply {
    /// Without any reasoning.
    pub(crate) text: String,
    pub(crate) finish: String,
    pub(super) refusal: Option<String>,
}

/// An effort as tokens to think with, leaving a quarter of the cap for the reply.
pub(super) fn thinking_budget(effort: Effort, cap: u32) -> u32 {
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
pub(super) fn path_step(id: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    id.bytes().map(|b| if plain(b) { char::from(b).into() } else { format!("%{b:02X}") }).collect()
}

pub(super) fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// A service tier by its name at any provider. `None` for the standard one.
pub(super) fn tier(name: &Value) -> Option<Tier> {
    match name.as_str()?.to_lowercase().trim_start_matches("on_demand_") {
        "fast" => Some(Tier::Priority),
        name => name.parse().ok(),
    }
}

/// The texts of the parts that `wanted` picks, end to end.
pub(super) fn text_of(parts: &Value, wanted: impl Fn(&Value) -> bool) -> String {
    let parts = parts.as_array().into_iter().flatten().filter(|part| wanted(part));
    parts.filter_map(|part| part["text"].as_str()).collect()
}
