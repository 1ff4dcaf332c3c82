//! Gemini's `generateContent` and `batchEmbedContents`. It caches prompts without being asked.

use memsweep_domain::model::{Decoding, Effort, Model, Prompt, WireOptions};
use memsweep_domain::money::Usage;
use serde_json::{Value, json};

use super::format::{ChatReply, Format, count, path_step, text_of, thinking_budget, tier};
use super::prefix::Prefix;
use crate::Secret;

pub(super) struct Gemini;

fn resource(model: &Model) -> String {
    format!("models/{}", path_step(model.name.id.trim_start_matches("models/")))
}

fn url(model: &Model, method: &str) -> String {
    let versioned = model.base_url.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    let version = if versioned { "" } else { "/v1beta" };
    format!("{}{version}/{}:{method}", model.base_url, resource(model))
}

impl Format for Gemini {
    fn provider(&self) -> &'static str {
        "gcp.gemini"
    }

    fn headers(&self, key: Option<&Secret>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.expose().to_owned())).into_iter().collect()
    }

    fn chat(&self, model: &Model, prompt: &Prompt, decoding: Decoding) -> (String, Value) {
        let mut config = json!({});
        if let Some(temperature) = decoding.temperature_for(model) {
            config["temperature"] = temperature.into();
        }
        if let Some(effort) = decoding.reasoning {
            config["thinkingConfig"] = if model.effort_as_budget || effort == Effort::None {
                json!({"thinkingBudget": thinking_budget(effort, decoding.max_output_tokens)})
            } else {
                json!({"thinkingLevel": effort.as_str().to_uppercase()})
            };
        }
        let contents = json!([{"role": "user", "parts": [{"text": prompt.user}]}]);
        let mut body = json!({"contents": contents, "generationConfig": config});
        if let Some(system) = &prompt.system {
            body["systemInstruction"] = json!({"parts": [{"text": system}]});
        }
        (url(model, "generateContent"), body)
    }

    fn finish(&self, body: &mut Value, _: &Model, cap: u32, _: Option<Prefix>, _: &WireOptions) {
        body["generationConfig"]["maxOutputTokens"] = cap.into();
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Option<(String, Value)> {
        let one = |text| json!({"model": resource(model), "content": {"parts": [{"text": text}]}});
        let requests: Value = texts.iter().map(one).collect();
        Some((url(model, "batchEmbedContents"), json!({"requests": requests})))
    }

    fn max_texts(&self) -> usize {
        100
    }

    fn chat_reply(&self, body: &Value) -> Option<ChatReply> {
        if let Some(reason) = body["promptFeedback"]["blockReason"].as_str() {
            let refusal = Some(format!("a filter blocked the prompt ({reason})"));
            return Some(ChatReply { refusal, ..ChatReply::default() });
        }
        let candidate = body["candidates"].get(0)?;
        Some(ChatReply {
            text: text_of(&candidate["content"]["parts"], |part| part["thought"] != true),
            finish: candidate["finishReason"].as_str().unwrap_or_default().to_owned(),
            refusal: None,
        })
    }

    fn vectors<'a>(&self, body: &'a Value) -> Option<Vec<(Option<u64>, &'a Value)>> {
        Some(body["embeddings"].as_array()?.iter().map(|row| (None, &row["values"])).collect())
    }

    /// Its `candidatesTokenCount` leaves out thinking, which is billed as output. Zeros are omitted.
    fn usage(&self, body: &Value) -> Option<Usage> {
        let tokens = |name: &str| count(&body["usageMetadata"][name]).unwrap_or(0);
        let reasoning_tokens = tokens("thoughtsTokenCount");
        Some(Usage {
            input_tokens: Some(tokens("promptTokenCount")).filter(|tokens| *tokens > 0)?,
            cached_tokens: tokens("cachedContentTokenCount"),
            output_tokens: tokens("candidatesTokenCount").checked_add(reasoning_tokens)?,
            reasoning_tokens,
            tier: ["serviceTier", "trafficType"]
                .iter()
                .find_map(|it| tier(&body["usageMetadata"][it])),
            ..Usage::default()
        })
    }
}
