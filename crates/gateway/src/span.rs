//! The span of one call, by OpenTelemetry's GenAI conventions (1.41).
//!
//! Each try has its own and a kept reply has none, so spans add up to what the ledger has.

use std::sync::LazyLock;

use memsweep_domain::Failure;
use memsweep_domain::call::Receipt;
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{Decoding, Model, Prompt};
use memsweep_domain::money::Usd;
use memsweep_domain::service::Operation;
use opentelemetry::trace::Status;
use opentelemetry::{Array, Value};
use serde_json::json;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::wire::{self, ServedReply};

/// Of each message. A whole history in every span would make a trace too large to open.
const MAX_CHARACTERS: usize = 8000;

static CAPTURES_TEXT: LazyLock<bool> = LazyLock::new(|| {
    let given = std::env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
    let yes = ["true", "span_only", "span_and_event"];
    given.is_ok_and(|given| yes.contains(&given.trim().to_lowercase().as_str()))
});

/// Whether the user has asked for prompts and replies in spans.
pub fn captures_text() -> bool {
    *CAPTURES_TEXT
}

/// Marks a span as failed. The detail may quote a prompt or a reply, so it is opt-in as they are.
pub fn record_failure(span: &Span, failure: &Failure) {
    span.set_attribute("error.type", failure.reason.as_str());
    let words = if *CAPTURES_TEXT { failure.to_string() } else { failure.reason.to_string() };
    span.set_status(Status::error(words));
}

pub(crate) struct CallSpan(Span);

impl CallSpan {
    /// `chat` is `None` for embeddings.
    pub(crate) fn of_model(model: &Model, chat: Option<(&Prompt, Decoding)>) -> Self {
        let operation = if chat.is_some() { "chat" } else { "embeddings" };
        let Self(span) =
            Self::start(model, operation, &model.name.id, wire::format(model).provider());
        if span.is_disabled() {
            return Self(span);
        }
        span.set_attribute("gen_ai.request.model", model.name.id.clone());
        if let Some((prompt, decoding)) = chat {
            span.set_attribute("gen_ai.request.max_tokens", i64::from(decoding.max_output_tokens));
            if let Some(temperature) = decoding.temperature_for(model) {
                span.set_attribute("gen_ai.request.temperature", temperature);
            }
            if *CAPTURES_TEXT {
                let system = prompt.system.iter().map(|text| message("system", text));
                let messages: Vec<_> = system.chain([message("user", &prompt.user)]).collect();
                span.set_attribute("gen_ai.input.messages", json!(messages).to_string());
            }
        }
        Self(span)
    }

    /// The names of operations on memory are from the conventions' drafts, where those have one.
    pub(crate) fn of_service(service: &Model, operation: Operation) -> Self {
        let operation = match operation {
            Operation::Create => "create_memory_store",
            Operation::Add => "create_memory",
            Operation::Flush => "flush_memory",
            Operation::Status => "poll_memory",
            Operation::Search => "search_memory",
            Operation::List => "list_memory",
            Operation::Delete => "delete_memory_store",
        };
        Self::start(service, operation, &service.name.provider, &service.name.provider)
    }

    fn start(model: &Model, operation: &str, subject: &str, provider: &str) -> Self {
        let span = tracing::info_span!(
            "call",
            otel.name = format!("{operation} {subject}"),
            otel.kind = "client",
            gen_ai.operation.name = operation,
            gen_ai.provider.name = provider,
            memsweep.model = %model.name,
        );
        if let Some(Ok(url)) = (!span.is_disabled()).then(|| reqwest::Url::parse(&model.base_url)) {
            span.set_attribute("server.address", url.host_str().unwrap_or_default().to_owned());
            span.set_attribute("server.port", i64::from(url.port_or_known_default().unwrap_or(0)));
        }
        Self(span)
    }

    pub(crate) fn replied(&self, served: &ServedReply) {
        if self.0.is_disabled() {
            return;
        }
        let id = served.body["id"].as_str().or(served.body["responseId"].as_str());
        for (name, value) in [
            ("gen_ai.response.id", id),
            ("gen_ai.response.model", served.served_by.as_deref()),
            ("memsweep.host", served.host.as_deref()),
        ] {
            value.inspect(|value| self.0.set_attribute(name, excerpt(value, 200)));
        }
        let Some(said) = &served.said else { return };
        let reasons = Array::String(vec![excerpt(&said.finish, 200).into()]);
        self.0.set_attribute("gen_ai.response.finish_reasons", Value::Array(reasons));
        if *CAPTURES_TEXT {
            let mut reply = message("assistant", &said.text);
            reply["finish_reason"] = said.finish.as_str().into();
            self.0.set_attribute("gen_ai.output.messages", json!([reply]).to_string());
        }
    }

    pub(crate) fn failed(&self, failure: &Failure) {
        record_failure(&self.0, failure);
    }

    pub(crate) fn receipt(&self, Receipt { waited, outcome, .. }: &Receipt) {
        if self.0.is_disabled() {
            return;
        }
        self.0.set_attribute("memsweep.limit_wait", waited.as_secs_f64());
        if outcome.throttled().is_some() {
            self.0.set_attribute("error.type", "throttled");
            self.0.set_status(Status::error("throttled"));
        }
        let Some(usage) = outcome.usage() else { return };
        for (name, tokens) in [
            ("gen_ai.usage.input_tokens", usage.input_tokens),
            ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
            ("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens),
            // Its older name, which is the only one that Phoenix reads.
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
            ("gen_ai.usage.output_tokens", usage.output_tokens),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
        ] {
            self.0.set_attribute(name, i64::from(tokens));
        }
    }

    /// An unknown cost is left out, and not given as 0.
    pub(crate) fn end(self, cost: Option<Usd>) {
        cost.inspect(|cost| self.0.set_attribute("gen_ai.usage.cost", cost.dollars()));
    }
}

/// A long text loses its middle, since the question is at its end.
fn message(role: &str, text: &str) -> serde_json::Value {
    let end = text.char_indices().rev().nth(MAX_CHARACTERS / 2).map_or(0, |(at, _)| at);
    let content = excerpt(&text[..end], MAX_CHARACTERS / 2) + &text[end..];
    json!({"role": role, "parts": [{"type": "text", "content": content}]})
}
