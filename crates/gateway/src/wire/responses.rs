//! OpenAI's Responses API. Keys, embeddings and usage are as in its other format.

use memsweep_domain::model::{Decoding, Model, Prompt, WireOptions};
use memsweep_domain::money::Usage;
use serde_json::{Value, json};

use super::format::{ChatReply, Format};
use super::openai::{Dialect, add_cache_hints};
use super::prefix::{Marker, Prefix};
use crate::Secret;

pub(super) struct Responses;

impl Format for Responses {
    fn provider(&self) -> &'static str {
        Dialect::Plain.provider()
    }

    fn headers(&self, key: Option<&Secret>) -> Vec<(&'static str, String)> {
        Dialect::Plain.headers(key)
    }

    fn chat(&self, model: &Model, prompt: &Prompt, decoding: Decoding) -> (String, Value) {
        let (_, chat) = Dialect::Plain.chat(model, prompt, decoding);
        // By default the provider would keep the conversation.
        let mut body = json!({"model": model.name.id, "input": chat["messages"], "store": false});
        if let Some(temperature) = chat.get("temperature") {
            body["temperature"] = temperature.clone();
        }
        if let Some(effort) = chat.get("reasoning_effort") {
            body["reasoning"] = json!({"effort": effort});
        }
        (format!("{}/responses", model.base_url), body)
    }

    fn finish(
        &self,
        body: &mut Value,
        model: &Model,
        cap: u32,
        prefix: Option<Prefix>,
        options: &WireOptions,
    ) {
        body["max_output_tokens"] = cap.into();
        add_cache_hints(body, model, prefix, options, ("input", Marker::Responses));
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Option<(String, Value)> {
        Dialect::Plain.embed(model, texts)
    }

    fn max_texts(&self) -> usize {
        Dialect::Plain.max_texts()
    }

    fn chat_reply(&self, body: &Value) -> Option<ChatReply> {
        // A message of commentary tells what the model is about to do.
        let is_answer = |item: &&Value| item["type"] == "message" && item["phase"] != "commentary";
        let messages = body["output"].as_array()?.iter().filter(is_answer);
        let parts = messages.filter_map(|item| item["content"].as_array()).flatten();
        let finish = body["incomplete_details"]["reason"].as_str().or(body["status"].as_str());
        let refusal = parts.clone().find_map(|part| part["refusal"].as_str());
        Some(ChatReply {
            text: parts.filter_map(|part| part["text"].as_str()).collect(),
            finish: finish.unwrap_or_default().to_owned(),
            refusal: refusal.map(|refusal| format!("the model refused: {refusal}")),
        })
    }

    fn vectors<'a>(&self, body: &'a Value) -> Option<Vec<(Option<u64>, &'a Value)>> {
        Dialect::Plain.vectors(body)
    }

    fn usage(&self, body: &Value) -> Option<Usage> {
        Dialect::Plain.usage(body)
    }
}
