//! A chat request in OpenAI's format that a system wrote for itself, tools and all.
//!
//! The system decides what is asked. The sweep decides of whom, and bounds what it can cost.

use memsweep_domain::bridge::{Bridge, OtherModel};
use memsweep_domain::call::{CallError, CallRequest, Outcome};
use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::{Decoding, Model, ModelName, Options, Prompt, WireOptions, merge};
use memsweep_domain::{Failure, Key, Reason};
use reqwest::Method;
use serde_json::Value;

use crate::gateway::{Exchange, Prepared};
use crate::http::{HttpRequest, Response};
use crate::span::CallSpan;
use crate::wire::{self, Finish, ServedReply};
use crate::{Caller, Gateway, captures_text, model};

/// Fields that would choose another model or price, or make equal requests differ.
const IGNORED_FIELDS: &str = "model models provider route plugins service_tier web_search_options \
    stream stream_options max_tokens max_completion_tokens user metadata store prompt_cache_key \
    prompt_cache_retention safety_identifier";

#[derive(Debug, Clone, Copy)]
pub struct Relayed<'a> {
    /// It must speak OpenAI's format.
    pub model: &'a Model,
    /// Its effort, and the cap that no request can raise.
    pub decoding: Decoding,
    /// In place of the request's own.
    pub temperature: Option<f64>,
}

impl<'a> Relayed<'a> {
    pub fn of(system: &'a SystemSetup) -> Option<Self> {
        let bridge = system.bridge.as_ref()?;
        Some(Self {
            model: system.model.as_ref()?,
            decoding: bridge.decoding?,
            temperature: bridge.temperature,
        })
    }

    /// A system's further chat models, each with the name that its requests give it.
    pub fn others(bridge: &'a Bridge) -> impl Iterator<Item = (&'a ModelName, Self)> {
        bridge.other_models.iter().map(
            |&OtherModel { ref name, ref model, decoding, temperature }| {
                (name, Self { model, decoding, temperature })
            },
        )
    }
}

impl Gateway {
    /// Gives the whole reply, never streamed. Await it to the end, or a paid reply is lost.
    pub async fn relay(
        &self,
        caller: Caller<'_>,
        to: Relayed<'_>,
        request: &Options,
    ) -> Result<Value, Failure> {
        self.call(caller, Relay { to, request }).await
    }
}

struct Relay<'a> {
    to: Relayed<'a>,
    request: &'a Options,
}

impl Relay<'_> {
    fn count(&self, field: &str) -> Option<u32> {
        self.request.get(field)?.as_u64()?.try_into().ok().filter(|count| *count > 0)
    }

    /// The request's own cap, if that is the one that holds. A system's cap is for the reply, and
    /// would leave a model that reasons no room to get to it.
    fn own_cap(&self) -> Option<u32> {
        let Relayed { model, decoding, .. } = self.to;
        let own = self.count("max_completion_tokens").or(self.count("max_tokens"));
        own.filter(|own| *own <= decoding.max_output_tokens && !decoding.thinks(model))
    }

    fn cap(&self) -> u32 {
        self.own_cap().unwrap_or(self.to.decoding.max_output_tokens)
    }

    /// A reply may have tool calls in place of text, or be cut where the system asked for that.
    fn check(&self, served: &ServedReply) -> Result<(), Failure> {
        let messages = self.request.get("messages").and_then(Value::as_array).into_iter().flatten();
        served.check_prompt(messages.filter_map(|message| message["content"].as_str()))?;
        let Err(failure) = served.completion(Decoding::new(0.0, self.cap())) else { return Ok(()) };
        let was_cut = served.finish == Some(Finish::Capped);
        match failure.reason {
            Reason::CutOff if self.own_cap().is_some() => Ok(()),
            Reason::EmptyReply if !was_cut => Ok(()),
            _ => Err(failure),
        }
    }
}

impl Exchange for Relay<'_> {
    type Value = Value;

    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure> {
        let Relayed { model, decoding, temperature } = self.to;
        let format = wire::format(model);
        let (url, ours) = format.chat(model, &Prompt::default(), decoding);
        let mut ours = ours.as_object().cloned().unwrap_or_default();
        ours.retain(|field, _| !["messages", "temperature"].contains(&field.as_str()));
        ours.extend(temperature.map(|temperature| ("temperature".into(), temperature.into())));

        let mut body = Value::Object(self.request.clone());
        let refused = |field: &str| match field {
            "temperature" | "top_p" => decoding.temperature_for(model).is_none(),
            "reasoning_effort" => model.reasons == Some(false),
            _ => false,
        };
        let leave_out = |body: &mut Value, unwanted: &dyn Fn(&str) -> bool| {
            body.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|field, _| !unwanted(field)));
        };
        leave_out(&mut body, &|field| IGNORED_FIELDS.split(' ').any(|word| word == field));
        merge(&mut body, &ours);
        leave_out(&mut body, &refused);
        wire::add_extra_body(&mut body, model)?;

        let key =
            Key::of("relayed", &(&url, &model.version, &body, self.own_cap(), caller.variation));
        // We know no prefix of a system's prompts, so its caching is left to the provider.
        let options =
            WireOptions { cache_breakpoints: None, ..caller.provider.options(&model.name) };
        format.finish(&mut body, model, self.cap(), None, &options);
        let fields = body.as_object().into_iter().flatten();
        let parameters: Vec<_> = fields.filter(|(field, _)| *field != "messages").collect();
        let parameters = Some(Key::of("parameters", &(&model.name, parameters)));
        let body = serde_json::to_vec(&body).map_err(Failure::internal)?;
        let output_cap = self.cap().saturating_mul(self.count("n").unwrap_or(1));
        let request = CallRequest::new(key, model.name.clone(), body.len(), output_cap);
        let request = CallRequest { parameters, ..request };
        let headers = format.headers(caller.key);
        let outgoing = HttpRequest { method: Method::POST, url, headers, body: Some(body) };
        Ok(Prepared { outgoing, request, repeatable: true })
    }

    fn probe(&self, caller: Caller<'_>) -> Result<Option<Prepared>, Failure> {
        model::probe(self.to.model, true, caller).map(Some)
    }

    fn span(&self) -> CallSpan {
        let own = self.request.get("temperature").and_then(Value::as_f64);
        // OpenAI's default.
        let temperature = self.to.temperature.or(own).unwrap_or(1.0);
        let decoding = Decoding { temperature, max_output_tokens: self.cap(), ..self.to.decoding };
        let messages = self.request.get("messages").filter(|_| captures_text());
        let prompt = Prompt {
            user: messages.map(Value::to_string).unwrap_or_default(),
            ..Prompt::default()
        };
        CallSpan::of_model(self.to.model, Some((&prompt, decoding)))
    }

    fn read_stored(&self, bytes: &[u8]) -> Option<Value> {
        serde_json::from_slice(bytes).ok()
    }

    fn read(
        &self,
        response: &Response,
        options: &WireOptions,
        span: &CallSpan,
    ) -> Result<(Outcome, Result<Value, Failure>), CallError> {
        let served = wire::read(wire::format(self.to.model), response, &options.finish_reasons)?;
        span.replied(&served);
        let checked = self.check(&served);
        let ServedReply { usage, served_by, host, body, .. } = served;
        let reply = checked.is_ok().then(|| body.to_string().into_bytes());
        Ok((Outcome::Served { usage, served_by, host, reply }, checked.map(|()| body)))
    }
}
