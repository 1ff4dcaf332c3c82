//! Call keys never change. If this fails, every store would pay for its replies again.

#![allow(clippy::unwrap_used, reason = "a test's helpers may fail the test")]

use std::sync::Arc;

use async_trait::async_trait;
use memsweep_domain::call::{Admission, CallRequest, Receipt, Recorded};
use memsweep_domain::model::{Decoding, Effort, Model, Prompt};
use memsweep_domain::{Failure, Key};
use memsweep_gateway::{CallLedger, Caller, Gateway, InProcessLimiter, Relayed};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// Refuses every call, with its key as the reason. So nothing is sent.
struct KeyEcho;

#[async_trait]
impl CallLedger for KeyEcho {
    async fn open(&self, request: &CallRequest) -> Result<Admission, Failure> {
        Err(Failure::internal(request.key))
    }

    async fn may_send(&self) -> Result<(), Failure> {
        unreachable!("no call is granted")
    }

    async fn record(&self, _: u64, _: Receipt) -> Result<Recorded, Failure> {
        unreachable!("no call is granted")
    }

    async fn interrupted(&self) -> Failure {
        std::future::pending().await
    }
}

/// Each wire format, plain and with every setting that enters a key.
fn models() -> impl Iterator<Item = (String, Model)> {
    let settings = [
        ("plain", json!({})),
        ("versioned", json!({"version": "2", "api_version": "v", "extra_body": {"seed": 1}})),
        ("reasoning", json!({"reasons": true, "effort_as_budget": true})),
        ("routed", json!({"route": ["host"], "refuses_temperature": true})),
    ];
    ["openai", "azure", "openrouter", "anthropic", "gemini"].into_iter().flat_map(move |kind| {
        settings.clone().map(|(label, mut model)| {
            model["name"] = "p/m".into();
            model["kind"] = kind.into();
            model["base_url"] = "http://127.0.0.1:9/api".into();
            (format!("{kind} {label}"), serde_json::from_value(model).unwrap())
        })
    })
}

#[tokio::test]
async fn every_kind_of_call_has_the_key_that_it_was_released_with() {
    let provider = json!({
        "origin": "http://127.0.0.1:9", "limits": {}, "model_limits": {}, "token_rule": "prompt",
        "unpriced": false, "attempts": 1,
        "timeout": {"secs": 1, "nanos": 0}, "index_timeout": {"secs": 1, "nanos": 0},
    });
    let (provider, slots) = (&serde_json::from_value(provider).unwrap(), &Semaphore::new(1));
    let variation = Key([7; 32]);
    let caller = Caller { ledger: &KeyEcho, provider, key: None, slots, variation };
    let gateway = Gateway::new(Arc::new(InProcessLimiter::default()));
    let prompt = Prompt { system: Some("Be brief.".into()), user: "Où?".into(), shared: 0 };
    let Value::Object(request) = json!({"messages": [{"role": "user", "content": "Où?"}], "n": 2})
    else {
        unreachable!()
    };

    let (plain, mut keys) = (Decoding::new(0.5, 4096), Vec::new());
    for (label, model) in models() {
        let mut add =
            |call: &str, echo: Failure| keys.push(format!("{label} {call}: {}", echo.detail));
        for (call, decoding) in [
            ("chat", plain),
            ("effort", Decoding { reasoning: Some(Effort::High), ..plain }),
            ("cut", Decoding { keeps_cut: true, ..plain }),
        ] {
            add(call, gateway.chat(caller, &model, &prompt, decoding, Ok).await.unwrap_err());
        }
        if !label.starts_with("anthropic") {
            add("embed", gateway.embed(caller, &model, &["Où?".into()]).await.unwrap_err());
        }
        if !label.starts_with("anthropic") && !label.starts_with("gemini") {
            let to = Relayed { model: &model, decoding: plain, temperature: None };
            add("relay", gateway.relay(caller, to, &request).await.unwrap_err());
        }
    }
    assert_eq!(keys, include_str!("call_keys.txt").lines().collect::<Vec<_>>());
}
