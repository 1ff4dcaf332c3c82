//! OpenAI's wire format, as OpenAI, Azure, OpenRouter and compatible servers speak it.

use memsweep_domain::model::{Decoding, Effort, Model, Prompt, WireOptions};
use memsweep_domain::money::{Usage, Usd};
use serde_json::{Value, json};

use super::format::{ChatReply, Format, count, path_step, text_of, tier};
use super::phrases::{self, Finish};
use super::prefix::{Marker, Prefix};
use crate::Secret;

/// The stable `2024-10-21` does not take `reasoning_effort`.
const AZURE_API_VERSION: &str = "2025-04-01-preview";

/// Where in `usage` servers count the tokens that were read from a cache, written to one, and thought.
const CACHED: &[&str] = &[
    "/prompt_tokens_details/cached_tokens",
    "/prompt_token_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cache_read_input_tokens",
    "/num_cached_tokens",
];
const WRITTEN: &[&str] = &[
    "/prompt_tokens_details/cache_write_tokens",
    "/input_tokens_details/cache_write_tokens",
    "/prompt_tokens_details/cache_creation_tokens",
    "/prompt_tokens_details/cache_creation_input_tokens",
    "/cache_creation_input_tokens",
];
const REASONING: &[&str] = &[
    "/completion_tokens_details/reasoning_tokens",
    "/output_tokens_details/reasoning_tokens",
    "/reasoning_tokens",
];

#[derive(PartialEq, Eq)]
pub(super) enum Dialect {
    Plain,
    Azure,
    OpenRouter,
}

impl Dialect {
    fn url(&self, model: &Model, operation: &str) -> String {
        let base = &model.base_url;
        // Azure's newer `/openai/v1` takes the deployment as the body's `model`.
        if *self != Self::Azure || base.ends_with("/v1") {
            return format!("{base}/{operation}");
        }
        let (base, deployment) = (base.trim_end_matches("/openai"), path_step(&model.name.id));
        let version = path_step(model.api_version.as_deref().unwrap_or(AZURE_API_VERSION));
        format!("{base}/openai/deployments/{deployment}/{operation}?api-version={version}")
    }

    fn body(model: &Model) -> Value {
        let mut body = json!({"model": model.name.id});
        if !model.route.is_empty() {
            // Without `require_parameters`, a host would silently ignore those that it lacks.
            body["provider"] =
                json!({"order": model.route, "allow_fallbacks": false, "require_parameters": true});
        }
        body
    }
}

impl Format for Dialect {
    fn provider(&self) -> &'static str {
        match self {
            Self::Plain => "openai",
            Self::Azure => "azure.ai.openai",
            Self::OpenRouter => "openrouter",
        }
    }

    fn headers(&self, key: Option<&Secret>) -> Vec<(&'static str, String)> {
        let header = |key: &str| {
            let is_entra_token = key.starts_with("eyJ") && key.matches('.').count() == 2;
            if *self == Self::Azure && !is_entra_token {
                ("api-key", key.to_owned())
            } else {
                ("authorization", format!("Bearer {key}"))
            }
        };
        key.map(|key| header(key.expose())).into_iter().collect()
    }

    fn chat(&self, model: &Model, prompt: &Prompt, decoding: Decoding) -> (String, Value) {
        let system = prompt.system.iter().map(|text| json!({"role": "system", "content": text}));
        let mut body = Self::body(model);
        body["messages"] =
            system.chain([json!({"role": "user", "content": prompt.user})]).collect();
        if let Some(temperature) = decoding.temperature_for(model) {
            body["temperature"] = temperature.into();
        }
        // A model that cannot reason refuses the parameter, even to turn reasoning off.
        let refused = |effort: &Effort| *effort == Effort::None && model.reasons == Some(false);
        match decoding.reasoning.filter(|effort| !refused(effort)) {
            Some(effort) if *self == Self::OpenRouter => {
                body["reasoning"] = json!({"effort": effort});
            }
            Some(effort) => body["reasoning_effort"] = json!(effort),
            None => {}
        }
        if *self == Self::OpenRouter {
            // Or it would silently cut the middle out of a prompt that is too long.
            body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
        }
        (self.url(model, "chat/completions"), body)
    }

    fn finish(
        &self,
        body: &mut Value,
        model: &Model,
        cap: u32,
        prefix: Option<Prefix>,
        options: &WireOptions,
    ) {
        // OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else.
        // An Azure deployment's name does not tell its model, but an effort does.
        let reasons = model.reasons == Some(true)
            || (*self == Self::Azure && body.get("reasoning_effort").is_some());
        let renamed = reasons && *self != Self::OpenRouter && !options.needs_max_tokens;
        body[if renamed { "max_completion_tokens" } else { "max_tokens" }] = cap.into();

        if *self != Self::OpenRouter {
            return add_cache_hints(body, model, prefix, options, ("messages", Marker::Chat));
        }
        let Some(prefix) = prefix else { return };
        body["session_id"] = format!("{:.32}", prefix.key).into();
        if model.name.id.starts_with("anthropic/") {
            prefix.mark(contents(&mut body["messages"]), Marker::Anthropic);
        }
    }

    fn embed(&self, model: &Model, texts: &[String]) -> Option<(String, Value)> {
        let mut body = Self::body(model);
        body["input"] = texts.into();
        Some((self.url(model, "embeddings"), body))
    }

    fn max_texts(&self) -> usize {
        2048
    }

    fn chat_reply(&self, body: &Value) -> Option<ChatReply> {
        let choice = &body["choices"][0];
        let (message, finish) = (&choice["message"], finish_reason(choice));
        // Azure leaves out the message that its filter has blocked.
        if !message.is_object() && finish != "content_filter" {
            return None;
        }
        let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
        let content = &message["content"];
        let is_text =
            |part: &Value| matches!(part["type"].as_str(), None | Some("text" | "output_text"));
        Some(ChatReply {
            text: content.as_str().map_or_else(|| text_of(content, is_text), str::to_owned),
            finish,
            refusal: refusal.map(|refusal| format!("the model refused: {refusal}")),
        })
    }

    fn vectors<'a>(&self, body: &'a Value) -> Option<Vec<(Option<u64>, &'a Value)>> {
        let rows = body["data"].as_array()?.iter();
        Some(rows.map(|row| (row["index"].as_u64(), &row["embedding"])).collect())
    }

    fn usage(&self, body: &Value) -> Option<Usage> {
        let usage = &body["usage"];
        let any = |places: &[&str]| places.iter().filter_map(|at| count(usage.pointer(at)?)).max();
        let (cached_tokens, cache_write_tokens) =
            (any(CACHED).unwrap_or(0), any(WRITTEN).unwrap_or(0));
        let (prompt, of_cache) = (
            any(&["/prompt_tokens", "/input_tokens"])?,
            cached_tokens.saturating_add(cache_write_tokens),
        );
        let completion = any(&["/completion_tokens", "/output_tokens"]);
        // A proxy for Anthropic may leave the cache's tokens out of the prompt's, as Anthropic does.
        let with_cache = prompt.saturating_add(of_cache);
        let is_apart = of_cache > prompt
            || count(&usage["total_tokens"])
                == Some(with_cache.saturating_add(completion.unwrap_or(0)));
        let input_tokens =
            Some(if is_apart { with_cache } else { prompt }).filter(|tokens| *tokens > 0)?;
        // Some servers leave reasoning out of `completion_tokens`, but not out of the total.
        let rest = count(&usage["total_tokens"]).map(|total| total.saturating_sub(input_tokens));
        let output_tokens = completion.max(rest);
        let has_no_output = body.get("choices").or(body.get("output")).is_none();
        Some(Usage {
            input_tokens,
            cached_tokens,
            cache_write_tokens,
            output_tokens: output_tokens.or(has_no_output.then_some(0))?,
            reasoning_tokens: any(REASONING).unwrap_or(0),
            stated_cost: stated_cost(usage).filter(|_| *self == Self::OpenRouter),
            tier: tier(&body["service_tier"]),
        })
    }
}

/// A router may say `stop` of a reply that the model's own provider calls cut or blocked.
fn finish_reason(choice: &Value) -> String {
    let is_not_whole =
        |word: &&str| phrases::finish(word, &[]).is_some_and(|it| it != Finish::Whole);
    let native = choice["native_finish_reason"].as_str().filter(is_not_whole);
    let given = &choice["finish_reason"];
    match native.or(given.as_str()).or(given["type"].as_str()) {
        Some(word) => word.to_owned(),
        None if given.is_null() => String::new(),
        None => given.to_string(),
    }
}

/// Tells OpenAI's prompt cache what to keep. `field` holds the messages.
pub(super) fn add_cache_hints(
    body: &mut Value,
    model: &Model,
    prefix: Option<Prefix>,
    options: &WireOptions,
    (field, marker): (&str, Marker),
) {
    if options.cache_breakpoints == Some(true) {
        // Also with no prefix: by default the whole prompt is written to the cache, at a higher price.
        body["prompt_cache_options"] = json!({"mode": "explicit"});
        prefix.inspect(|prefix| prefix.mark(contents(&mut body[field]), marker));
    }
    // It keeps calls on the machine that has their prefix. Other servers may refuse it.
    if let Some(prefix) = prefix.filter(|_| model.base_url.starts_with("https://api.openai.com/")) {
        body["prompt_cache_key"] = format!("{:.32}", prefix.key).into();
    }
}

fn contents(messages: &mut Value) -> impl Iterator<Item = &mut Value> {
    messages.as_array_mut().into_iter().flatten().map(|message| &mut message["content"])
}

/// With the user's own key at the host, `cost` is only OpenRouter's fee, and the host bills the rest.
fn stated_cost(usage: &Value) -> Option<Usd> {
    let dollars = |value: &Value| Usd::from_dollars(value.as_f64()?).ok();
    let cost = dollars(&usage["cost"])?;
    if usage["is_byok"] == true {
        return Some(cost + dollars(&usage["cost_details"]["upstream_inference_cost"])?);
    }
    Some(cost)
}
