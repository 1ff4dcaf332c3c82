//! Marks the part of a prompt that a provider should cache.

use memsweep_domain::Key;
use memsweep_domain::model::{Model, Prompt};
use serde_json::{Value, json};

/// The start of a prompt that other calls share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prefix {
    pub(crate) key: Key,
    bytes: usize,
}

/// How the end of a prefix is marked.
#[derive(Clone, Copy)]
pub(super) enum Marker {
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
    pub(super) fn mark<'a>(self, texts: impl Iterator<Item = &'a mut Value>, marker: Marker) {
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
