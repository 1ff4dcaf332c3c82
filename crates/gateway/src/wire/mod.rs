//! Wire formats: how each kind of provider spells requests and replies. None of them ever sleeps.
//!
//! A [`Format`] holds only what differs. `errors` and `headers` read every provider's, since a
//! router or a compatible server passes on the errors of the provider behind it.

mod anthropic;
pub(crate) mod errors;
mod format;
mod gemini;
pub(crate) mod headers;
mod openai;
mod phrases;
mod prefix;
mod reply;
mod responses;
#[cfg(test)]
mod tests;

use std::time::Duration;

use memsweep_domain::Failure;
use memsweep_domain::model::{Model, WireFormat, merge};
use serde_json::Value;

use format::Format;
pub(crate) use headers::{advertised_limits, request_id};
pub(crate) use phrases::Finish;
pub(crate) use prefix::Prefix;
pub(crate) use reply::{ServedReply, read};

pub(crate) fn format(model: &Model) -> &'static dyn Format {
    match model.kind {
        // A plan that asks a memory service to chat is refused by that service.
        WireFormat::OpenAi | WireFormat::Memory => &openai::Dialect::Plain,
        WireFormat::Responses => &responses::Responses,
        WireFormat::Azure => &openai::Dialect::Azure,
        WireFormat::OpenRouter => &openai::Dialect::OpenRouter,
        WireFormat::Anthropic => &anthropic::Anthropic,
        WireFormat::Gemini => &gemini::Gemini,
    }
}

/// Asks for the flex tier. Gives any header that goes with it.
pub(crate) fn ask_for_flex(
    body: &mut Value,
    model: &Model,
    timeout: Duration,
) -> Option<(&'static str, String)> {
    let is_gemini = model.kind == WireFormat::Gemini;
    body[if is_gemini { "serviceTier" } else { "service_tier" }] = "flex".into();
    is_gemini.then(|| ("x-server-timeout", timeout.as_secs().to_string()))
}

/// Lays a model's `extra_body` over a request, table by table.
pub(crate) fn add_extra_body(body: &mut Value, model: &Model) -> Result<(), Failure> {
    if !model.extra_body.is_empty() {
        // The client has checked this, but a plan need not have come through it.
        Model::check_extra_body(&model.extra_body).map_err(Failure::internal)?;
        merge(body, &model.extra_body);
    }
    Ok(())
}
