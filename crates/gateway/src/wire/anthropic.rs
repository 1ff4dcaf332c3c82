//! Anthropic's messages.

use memsweep_domain::model::{Decoding, Effort, Model, Prompt, WireOptions};
use memsweep_domain::money::Usage;
use serde_json::{Value, json};

use super::format::{ChatReply, Format, count, text_of, thinking_budget, tier};
use super::prefix::{Marker, Prefix};
use crate::Secret;

pub(super) struct Anthropic;

impl Format for Anthropic {
    fn provider(&self) -> &'static str {
        "anthropic"
    }

    fn headers(&self, key: Option<&Secret>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.expose().to_owned()));
        key.into_iter().chain([("anthropic-version", "2023-06-01".to_owned())]).collect()
    }

    fn chat(&self, model: &Model, prompt: &Prompt, decoding: Decoding) -> (String, Value) {
        let mut body =
            json!({"model": model.name.id, "messages": [{"role": "user", "content": prompt.user}]});
        if let Some(system) = &prompt.system {
            body["system"] = system.as_str().into();
        }
        if let Some(temperature) = decoding.temperature_for(model) {
            body["temperature"] = temperature.min(1.0).into();
        }
        match decoding.reasoning {
            None => {}
            Some(Effort::None) => body["thinking"] = json!({"type": "disabled"}),
            Some(effort) if model.effort_as_budget => {
                let tokens = thinking_budget(effort, decoding.max_output_tokens);
                body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
            }
            Some(effort) => {
                body["thinking"] = json!({"type": "adaptive"});
                body["output_config"] = json!({"effort": effort.max(Effort::Low)});
            }
        }
        (format!("{}/v1/messages", model.base_url.trim_end_matches("/v1")), body)
    }

    fn finish(
        &self,
        body: &mut Value,
        _: &Model,
        cap: u32,
        prefix: Option<Prefix>,
        _: &WireOptions,
    ) {
        body["max_tokens"] = cap.into();
        let (Some(prefix), Some(fields)) = (prefix, body.as_object_mut()) else { return };
        let (mut system, mut user) = (None, None);
        for (name, value) in fields {
            match name.as_str() {
                "system" => system = Some(value),
                "messages" => user = value.pointer_mut("/0/content"),
                _ => {}
            }
        }
        prefix.mark(system.into_iter().chain(user), Marker::Anthropic);
    }

    fn embed(&self, _: &Model, _: &[String]) -> Option<(String, Value)> {
        None
    }

    fn chat_reply(&self, body: &Value) -> Option<ChatReply> {
        body["content"].is_array().then(|| ChatReply {
            text: text_of(&body["content"], |block| block["type"] == "text"),
            finish: body["stop_reason"].as_str().unwrap_or_default().to_owned(),
            refusal: None,
        })
    }

    fn vectors<'a>(&self, _: &'a Value) -> Option<Vec<(Option<u64>, &'a Value)>> {
        None
    }

    /// Its `input_tokens` leaves out what was read from the cache or written to it.
    fn usage(&self, body: &Value) -> Option<Usage> {
        let usage = &body["usage"];
        let cached_tokens = count(&usage["cache_read_input_tokens"]).unwrap_or(0);
        let cache_write_tokens = count(&usage["cache_creation_input_tokens"]).unwrap_or(0);
        let input_tokens = count(&usage["input_tokens"])?.checked_add(cached_tokens)?;
        Some(Usage {
            input_tokens: input_tokens.checked_add(cache_write_tokens).filter(|all| *all > 0)?,
            cached_tokens,
            cache_write_tokens,
            output_tokens: count(&usage["output_tokens"])?,
            reasoning_tokens: count(&usage["output_tokens_details"]["thinking_tokens"])
                .unwrap_or(0),
            stated_cost: None,
            // Its `service_tier` says whose capacity was used. It is speed that costs more.
            tier: tier(&usage["speed"]),
        })
    }
}
