//! Each format's requests, replies and usage, worked through. Shapes follow the makers' SDKs.

use memsweep_domain::Reason;
use memsweep_domain::model::{Decoding, Effort, Limits, Prompt, WireOptions};
use memsweep_domain::money::{Tier, Usage, Usd};
use memsweep_domain::sweep::PriceTable;
use serde_json::json;

use super::*;
use crate::http::Response;

fn model(kind: &str, more: Value) -> Model {
    let mut model = json!({"name": "p/m", "kind": kind, "base_url": "https://host"});
    let Value::Object(more) = more else { panic!("fields") };
    model.as_object_mut().unwrap().extend(more);
    serde_json::from_value(model).unwrap()
}

fn request(model: &Model, prompt: &Prompt, reasoning: Option<Effort>) -> (String, Value) {
    let decoding = Decoding { reasoning, ..Decoding::new(0.5, 9000) };
    let (url, mut body) = format(model).chat(model, prompt, decoding);
    add_extra_body(&mut body, model).unwrap();
    format(model).finish(
        &mut body,
        model,
        9000,
        Prefix::of(model, prompt),
        &WireOptions::default(),
    );
    (url, body)
}

fn brief() -> Prompt {
    Prompt { system: Some("s".into()), user: "u".into(), shared: 0 }
}

/// A request, less its model and texts.
fn parameters(kind: &str, more: Value, reasoning: Option<Effort>) -> Value {
    let (_, mut body) = request(&model(kind, more), &brief(), reasoning);
    let texts = ["model", "messages", "system", "contents", "systemInstruction", "plugins"];
    body.as_object_mut().unwrap().retain(|name, _| !texts.contains(&name.as_str()));
    body
}

fn reply(kind: &str, body: &Value) -> ServedReply {
    let response = Response { status: 200, headers: <_>::default(), body: body.to_string().into() };
    read(format(&model(kind, json!({}))), &response, &[]).unwrap()
}

fn answer(kind: &str, body: &Value) -> Result<String, Reason> {
    reply(kind, body)
        .completion(Decoding::new(0.0, 9))
        .map(|reply| reply.text)
        .map_err(|failure| failure.reason)
}

/// In micro-dollars, which is tokens times dollars a million.
fn cost(kind: &str, body: &Value, price: Value) -> f64 {
    let price = serde_json::from_value::<PriceTable>(price).unwrap().price().unwrap();
    reply(kind, body).usage.unwrap().cost(Some(&price)).unwrap().0 as f64 / 1e6
}

fn choices() -> Value {
    json!([{"message": {"content": "Rust"}, "finish_reason": "stop"}])
}

#[test]
fn each_provider_is_addressed_and_signed_in_its_own_way() {
    let sent = |kind, more, key: &str| {
        let model = model(kind, more);
        let headers = format(&model).headers(Some(&key.into()));
        format!("{} {headers:?}", request(&model, &brief(), None).0).replace('"', "")
    };
    for (kind, more, key, expected) in [
        ("openai", json!({}), "k", "/chat/completions [(authorization, Bearer k)]"),
        (
            "azure",
            json!({"name": "p/a b?", "api_version": "2024-10-21"}),
            "k",
            "/openai/deployments/a%20b%3F/chat/completions?api-version=2024-10-21 [(api-key, k)]",
        ),
        (
            "azure",
            json!({"base_url": "https://host/openai/v1"}),
            "eyJa.b.c",
            "/openai/v1/chat/completions [(authorization, Bearer eyJa.b.c)]",
        ),
        (
            "anthropic",
            json!({}),
            "k",
            "/v1/messages [(x-api-key, k), (anthropic-version, 2023-06-01)]",
        ),
        ("gemini", json!({}), "k", "/v1beta/models/m:generateContent [(x-goog-api-key, k)]"),
    ] {
        assert_eq!(sent(kind, more, key), format!("https://host{expected}"));
    }
}

#[test]
fn no_model_is_sent_a_parameter_that_it_refuses() {
    let (off, high) = (Some(Effort::None), Some(Effort::High));
    let (reasons, budget) = (json!({"reasons": true}), json!({"effort_as_budget": true}));
    let gemini = |config: Value| json!({"generationConfig": config});
    for (kind, more, effort, expected) in [
        ("openai", json!({}), None, json!({"max_tokens": 9000, "temperature": 0.5})),
        ("openai", json!({"reasons": false}), off, json!({"max_tokens": 9000, "temperature": 0.5})),
        ("openai", json!({}), high, json!({"max_tokens": 9000, "reasoning_effort": "high"})),
        (
            "azure",
            json!({}),
            high,
            json!({"max_completion_tokens": 9000, "reasoning_effort": "high"}),
        ),
        ("azure", reasons.clone(), None, json!({"max_completion_tokens": 9000})),
        (
            "openai",
            reasons.clone(),
            off,
            json!({"max_completion_tokens": 9000, "reasoning_effort": "none", "temperature": 0.5}),
        ),
        (
            "openrouter",
            reasons.clone(),
            high,
            json!({"max_tokens": 9000, "reasoning": {"effort": "high"}}),
        ),
        ("anthropic", json!({}), None, json!({"max_tokens": 9000, "temperature": 0.5})),
        ("anthropic", json!({"refuses_temperature": true}), None, json!({"max_tokens": 9000})),
        (
            "anthropic",
            budget.clone(),
            high,
            json!({"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 6750}}),
        ),
        (
            "anthropic",
            json!({}),
            high,
            json!({"max_tokens": 9000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}),
        ),
        (
            "gemini",
            budget,
            off,
            gemini(
                json!({"maxOutputTokens": 9000, "temperature": 0.5, "thinkingConfig": {"thinkingBudget": 0}}),
            ),
        ),
        (
            "gemini",
            reasons,
            high,
            gemini(json!({"maxOutputTokens": 9000, "thinkingConfig": {"thinkingLevel": "HIGH"}})),
        ),
    ] {
        assert_eq!(parameters(kind, more, effort), expected);
    }
}

#[test]
fn a_pinned_route_and_an_extra_body_are_merged() {
    let more = json!({"route": ["a"], "extra_body": {"provider": {"quantizations": ["fp8"]}}});
    assert_eq!(
        parameters("openrouter", more, None)["provider"],
        json!({"order": ["a"], "allow_fallbacks": false, "require_parameters": true, "quantizations": ["fp8"]})
    );
    let uncapped = json!({"extra_body": {"generationConfig": {"candidateCount": 8}}});
    assert!(add_extra_body(&mut json!({}), &model("gemini", uncapped)).is_err());
}

#[test]
fn a_shared_prefix_is_marked_only_for_those_that_need_it() {
    let long = "x".repeat(5000);
    let marked =
        |text: &str| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let in_user = Prompt { system: Some("s".into()), user: format!("{long}Why?"), shared: 5001 };
    let blocks = json!([marked(&long), {"type": "text", "text": "Why?"}]);
    let sent = |kind, more, prompt| request(&model(kind, more), prompt, None).1;

    let anthropic = sent("anthropic", json!({}), &in_user);
    assert_eq!(
        (&anthropic["system"], &anthropic["messages"][0]["content"]),
        (&json!("s"), &blocks)
    );
    let in_system = Prompt { system: Some(long.clone()), user: " Why?".into(), shared: 5001 };
    let anthropic = sent("anthropic", json!({}), &in_system);
    assert_eq!(anthropic["system"], json!([marked(&long)]));
    assert_eq!(anthropic["messages"][0]["content"], " Why?");

    let routed = sent("openrouter", json!({"name": "p/anthropic/m"}), &in_user);
    assert_eq!(routed["messages"][1]["content"], blocks);
    assert!(routed["session_id"].is_string());
    let openai = sent("openai", json!({"base_url": "https://api.openai.com/v1"}), &in_user);
    assert!(openai["prompt_cache_key"].is_string() && openai["messages"][1]["content"].is_string());
    let unshared = Prompt { shared: 0, ..in_user.clone() };
    assert_eq!(sent("openai", json!({}), &in_user), sent("openai", json!({}), &unshared));
}

#[test]
fn only_a_whole_reply_is_an_answer() {
    let openai = |message: Value, finish: &str| {
        answer("openai", &json!({"choices": [{"message": message, "finish_reason": finish}]}))
    };
    let rust = Ok("Rust".to_owned());
    assert_eq!(openai(json!({"content": "Rust"}), "eos"), rust);
    assert_eq!(openai(json!({"content": [{"text": "Ru"}, {"text": "st"}]}), "stop"), rust);
    assert_eq!(openai(json!({"content": "Ru"}), "length"), Err(Reason::CutOff));
    assert_eq!(openai(json!({"content": ""}), "length"), Err(Reason::EmptyReply));
    assert_eq!(openai(json!({"content": " \n"}), "stop"), Err(Reason::EmptyReply));
    assert_eq!(openai(Value::Null, "content_filter"), Err(Reason::ContentFilter));
    assert_eq!(openai(json!({"refusal": "No."}), "stop"), Err(Reason::ContentFilter));

    let anthropic = |stop: &str| {
        let content =
            json!([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Rust"}]);
        answer("anthropic", &json!({"content": content, "stop_reason": stop}))
    };
    assert_eq!(anthropic("end_turn"), rust);
    assert_eq!(anthropic("max_tokens"), Err(Reason::CutOff));
    assert_eq!(anthropic("model_context_window_exceeded"), Err(Reason::CutOff));
    assert_eq!(anthropic("refusal"), Err(Reason::ContentFilter));

    let gemini = |parts: Value, finish: &str| {
        answer(
            "gemini",
            &json!({"candidates": [{"content": {"parts": parts}, "finishReason": finish}]}),
        )
    };
    assert_eq!(gemini(json!([{"text": "Hm.", "thought": true}, {"text": "Rust"}]), "STOP"), rust);
    assert_eq!(gemini(json!([{"text": "Ru"}]), "MAX_TOKENS"), Err(Reason::CutOff));
    assert_eq!(gemini(Value::Null, "MAX_TOKENS"), Err(Reason::EmptyReply));
    assert_eq!(gemini(Value::Null, "RECITATION"), Err(Reason::ContentFilter));
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    assert_eq!(answer("gemini", &blocked), Err(Reason::ContentFilter));
}

#[test]
#[expect(clippy::float_cmp, reason = "whole numbers")]
fn each_providers_usage_comes_to_the_right_cost() {
    let price = || json!({"input": 2, "cached_input": 0.5, "cache_write": 2.5, "output": 8});
    // All of these are 100 tokens of plain input, 600 read, 300 written, and 50 out with reasoning.
    let expected = 100.0 * 2.0 + 600.0 * 0.5 + 300.0 * 2.5 + 50.0 * 8.0;

    let mut usage = json!({"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050,
        "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
        "completion_tokens_details": {"reasoning_tokens": 30}});
    for kind in ["openai", "azure", "openrouter"] {
        assert_eq!(cost(kind, &json!({"choices": choices(), "usage": usage}), price()), expected);
    }
    // Gemini in OpenAI's form leaves thinking out of all but the total.
    (usage["completion_tokens"], usage["completion_tokens_details"]) = (20.into(), Value::Null);
    assert_eq!(cost("openai", &json!({"choices": choices(), "usage": usage}), price()), expected);

    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 600,
        "cache_creation_input_tokens": 300, "output_tokens": 50,
        "output_tokens_details": {"thinking_tokens": 30}});
    assert_eq!(cost("anthropic", &json!({"content": [], "usage": usage}), price()), expected);

    // Gemini counts no writes, so those 300 are plain input.
    let usage = json!({"promptTokenCount": 1000, "cachedContentTokenCount": 600,
        "candidatesTokenCount": 20, "thoughtsTokenCount": 30});
    let body = json!({"candidates": [{}], "usageMetadata": usage});
    assert_eq!(cost("gemini", &body, price()), expected - 300.0 * 0.5);
    assert_eq!(reply("gemini", &body).usage.unwrap().reasoning_tokens, 30);
}

#[test]
fn what_openrouter_says_it_charged_is_the_cost() {
    let stated = |kind, is_byok| {
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.000_25,
            "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 0.005}});
        let served = reply(kind, &json!({"choices": choices(), "provider": "A", "usage": usage}));
        assert_eq!(served.host.as_deref(), Some("A"));
        served.usage.unwrap().cost(None)
    };
    assert_eq!(stated("openrouter", false), Some(Usd(250_000_000)));
    assert_eq!(stated("openrouter", true), Some(Usd(5_250_000_000)));
    assert_eq!(stated("openai", false), None, "another server's `cost` may be in any unit");
}

#[test]
fn counts_that_cannot_be_true_are_unknown_and_not_zero() {
    for given in [
        json!(null),
        json!({"prompt_tokens": 0, "completion_tokens": 0}),
        json!({"prompt_tokens": 9}),
    ] {
        assert_eq!(reply("openai", &json!({"choices": choices(), "usage": given})).usage, None);
    }
    let of_embeddings = reply("openai", &json!({"data": [], "usage": {"prompt_tokens": 9}})).usage;
    assert_eq!(of_embeddings, Some(Usage { input_tokens: 9, ..Usage::default() }));
}

#[test]
fn vectors_are_put_in_order_and_none_may_be_missing() {
    let read = |kind, body: &Value, texts| {
        reply(kind, body).embeddings(format(&model(kind, json!({}))), texts)
    };
    let rows = |first: usize| json!({"data": [{"index": first, "embedding": [1.0]}, {"index": 0, "embedding": [2.0]}]});
    assert_eq!(read("openai", &rows(1), 2).unwrap(), [[2.0], [1.0]]);
    assert_eq!(read("gemini", &json!({"embeddings": [{"values": [3.0]}]}), 1).unwrap(), [[3.0]]);
    for (body, texts) in
        [(rows(0), 2), (rows(2), 2), (rows(1), 3), (json!({"data": [{"embedding": [0.0]}]}), 1)]
    {
        assert_eq!(read("openai", &body, texts).unwrap_err().reason, Reason::BadReply);
    }
}

#[test]
fn each_provider_states_its_limits_in_its_own_way() {
    let stated = |headers: &[(&str, &str)], body: Value| {
        let headers = headers.iter().map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap()));
        let response =
            Response { status: 429, headers: headers.collect(), body: body.to_string().into() };
        let Limits { rpm, tpm, input_tpm, output_tpm, .. } = advertised_limits(&response);
        [rpm, tpm, input_tpm, output_tpm].map(|limit| limit.map_or(0, u64::from))
    };
    let openai = [
        ("x-ratelimit-limit-requests", "-1"),
        ("x-ratelimit-limit-tokens", "900"),
        ("x-ratelimit-limit-project-tokens", "800"),
    ];
    assert_eq!(stated(&openai, Value::Null), [0, 800, 0, 0]);
    let anthropic = [
        ("anthropic-ratelimit-requests-limit", "50"),
        ("anthropic-ratelimit-input-tokens-limit", "30000"),
        ("anthropic-ratelimit-output-tokens-limit", "8000"),
    ];
    assert_eq!(stated(&anthropic, Value::Null), [50, 0, 30_000, 8000]);
    let violations = json!([
        {"quotaId": "GenerateRequestsPerMinutePerProjectPerModel", "quotaValue": "15"},
        {"quotaId": "GenerateRequestsPerDayPerProjectPerModel", "quotaValue": "9"},
        {"quotaId": "GenerateContentInputTokensPerModelPerMinute", "quotaValue": "250000"}]);
    let gemini = json!({"error": {"details": [{"violations": violations}]}});
    assert_eq!(stated(&[], gemini), [15, 0, 250_000, 0]);
}

#[test]
fn a_model_with_breakpoints_caches_the_shared_prefix_and_nothing_else() {
    let options = WireOptions { cache_breakpoints: Some(true), ..WireOptions::default() };
    let history = "h".repeat(5000);
    for (kind, field, part) in
        [("openai", "messages", "text"), ("responses", "input", "input_text")]
    {
        let (model, user) = (model(kind, json!({})), format!("{history}Why?"));
        let sent = |shared| {
            let prompt = Prompt { system: None, user: user.clone(), shared };
            let (_, mut body) = format(&model).chat(&model, &prompt, Decoding::new(0.0, 9));
            format(&model).finish(&mut body, &model, 9, Prefix::of(&model, &prompt), &options);
            assert_eq!(body["prompt_cache_options"], json!({"mode": "explicit"}));
            body[field][0]["content"].take()
        };
        let shared =
            json!({"type": part, "text": history, "prompt_cache_breakpoint": {"mode": "explicit"}});
        assert_eq!(sent(5000), json!([shared, {"type": part, "text": "Why?"}]));
        assert_eq!(sent(0), json!(user));
    }
}

#[test]
fn the_responses_api_stores_nothing_and_gives_only_its_answer() {
    let (url, body) = request(&model("responses", json!({})), &brief(), Some(Effort::High));
    let input = json!([{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]);
    let expected = json!({"model": "m", "input": input, "store": false, "reasoning": {"effort": "high"}, "max_output_tokens": 9000});
    assert_eq!((url.as_str(), body), ("https://host/responses", expected));

    let said = |part: Value, reason: Value| {
        let thought =
            json!({"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Go?"}]});
        let status = if reason.is_null() { "completed" } else { "incomplete" };
        let output = json!([thought, {"type": "message", "content": [part]}]);
        answer(
            "responses",
            &json!({"output": output, "status": status, "error": null, "incomplete_details": {"reason": reason}}),
        )
    };
    let rust = json!({"type": "output_text", "text": "Rust"});
    assert_eq!(said(rust.clone(), Value::Null).unwrap(), "Rust");
    assert_eq!(said(rust, "max_output_tokens".into()), Err(Reason::CutOff));
    assert_eq!(
        said(json!({"type": "refusal", "refusal": "No."}), Value::Null),
        Err(Reason::ContentFilter)
    );
}

#[test]
fn cached_tokens_and_tiers_are_read_in_each_providers_spelling() {
    for field in [
        json!({"cached_tokens": 8}),
        json!({"prompt_cache_hit_tokens": 8}),
        json!({"num_cached_tokens": 8}),
        json!({"cache_read_input_tokens": 8, "prompt_tokens_details": {"cached_tokens": 0}}),
    ] {
        let mut usage = json!({"prompt_tokens": 10, "completion_tokens": 1});
        merge(&mut usage, field.as_object().unwrap());
        let body = json!({"choices": choices(), "usage": usage});
        assert_eq!(reply("openai", &body).usage.unwrap().cached_tokens, 8, "{field}");
    }
    let usage = json!({"input_tokens": 10, "output_tokens": 1, "speed": "fast"});
    let gemini = json!({"promptTokenCount": 10, "trafficType": "ON_DEMAND_FLEX"});
    for (kind, body, tier) in [
        ("openai", json!({"choices": choices(), "usage": usage, "service_tier": "default"}), None),
        (
            "responses",
            json!({"output": [], "usage": usage, "service_tier": "ultrafast"}),
            Some(Tier::Ultrafast),
        ),
        ("anthropic", json!({"content": [], "usage": usage}), Some(Tier::Priority)),
        ("gemini", json!({"candidates": [{}], "usageMetadata": gemini}), Some(Tier::Flex)),
    ] {
        assert_eq!(reply(kind, &body).usage.unwrap().tier, tier, "{kind}");
    }
}

#[test]
fn a_prompt_is_taken_for_cut_only_when_far_too_little_of_it_was_read() {
    let is_cut = |tokens: u32, text: String| {
        let body = json!({"choices": choices(), "usage": {"prompt_tokens": tokens, "completion_tokens": 1}});
        reply("openai", &body).check_prompt([text.as_str()].into_iter()).is_err()
    };
    assert!(is_cut(2050, "The harbour froze again. ".repeat(900)));
    assert!(is_cut(2050, "港口又结冰了。".repeat(3000)));
    assert!(!is_cut(2050, "The harbour froze again. ".repeat(500)));
    assert!(!is_cut(300, " ".repeat(30_000) + &"=".repeat(9000)), "both make long tokens");
}

#[test]
fn a_compatible_servers_own_spellings_are_read() {
    let format = format(&model("openai", json!({})));
    let said = |choice: Value| {
        let reply = format.chat_reply(&json!({"choices": [choice]})).unwrap();
        [reply.text, reply.finish]
    };
    let parts =
        json!([{"type": "reasoning", "text": "Tromso? "}, {"type": "text", "text": "Bodo"}]);
    assert_eq!(
        said(json!({"message": {"content": parts}, "finish_reason": {"type": "length"}})),
        ["Bodo", "length"]
    );
    assert_eq!(
        said(json!({"message": {}, "finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"})),
        ["", "MAX_TOKENS"]
    );

    for (prompt, total) in [(25_300, 25_302), (300, 25_302), (300, 302)] {
        let usage = json!({"prompt_tokens": prompt, "cache_read_input_tokens": 25_000, "completion_tokens": 2, "total_tokens": total});
        let usage = format.usage(&json!({"usage": usage})).unwrap();
        assert_eq!(
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens],
            [25_300, 25_000, 2]
        );
    }
}
