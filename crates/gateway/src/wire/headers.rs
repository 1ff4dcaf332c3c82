//! What a reply says about limits, waits and its own id: in its headers, or for some in its error.

use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use memsweep_domain::call::ErrorClass;
use memsweep_domain::model::Limits;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

use crate::http::Response;

const MAX_ID_BYTES: usize = 128;

/// What the provider calls a request: in a header, or else in its reply.
pub(crate) fn request_id(response: &Response) -> Option<String> {
    #[derive(Deserialize)]
    struct Body {
        #[serde(alias = "responseId")]
        id: String,
    }
    let headers = ["x-request-id", "request-id", "apim-request-id", "x-amzn-requestid"];
    let id = headers.iter().find_map(|name| text(&response.headers, name)).map(str::to_owned);
    let id = id.or_else(|| Some(serde_json::from_slice::<Body>(&response.body).ok()?.id))?;
    // It outlives a deleted sweep, so it must not be able to hold a sentence.
    (id.len() <= MAX_ID_BYTES && id.bytes().all(|byte| byte.is_ascii_graphic())).then_some(id)
}

pub(crate) fn advertised_limits(response: &Response) -> Limits {
    // Azure writes -1 for "not known", which does not parse.
    let lowest = |names: &[&str]| {
        let stated = names.iter().filter_map(|name| text(&response.headers, name));
        stated.filter_map(|limit| limit.parse::<NonZeroU64>().ok()).min()
    };
    let of_headers = Limits {
        rpm: lowest(&["x-ratelimit-limit-requests", "anthropic-ratelimit-requests-limit"]),
        tpm: lowest(&[
            "x-ratelimit-limit-tokens",
            "x-ratelimit-limit-project-tokens",
            "anthropic-ratelimit-tokens-limit",
        ]),
        input_tpm: lowest(&["anthropic-ratelimit-input-tokens-limit"]),
        output_tpm: lowest(&["anthropic-ratelimit-output-tokens-limit"]),
        concurrency: None,
    };
    if response.status == 429 {
        of_headers.lowest(violated_limits(&response.body))
    } else {
        of_headers
    }
}

/// Gemini has no such headers, but a refusal names the limit that was passed.
fn violated_limits(body: &[u8]) -> Limits {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let details = body.get(0).unwrap_or(&body)["error"]["details"].as_array().into_iter().flatten();
    let violations: Vec<_> = details.filter_map(|d| d["violations"].as_array()).flatten().collect();
    let limit = |unit: &str| {
        let named = |v: &&&Value| {
            v["quotaId"].as_str().is_some_and(|id| id.contains(unit) && id.contains("PerMinute"))
        };
        violations.iter().filter(named).filter_map(|v| v["quotaValue"].as_str()?.parse().ok()).min()
    };
    Limits { rpm: limit("Requests"), input_tpm: limit("InputTokens"), ..Limits::default() }
}

pub(crate) fn wait(headers: &HeaderMap, error: &Value, class: ErrorClass) -> Option<Duration> {
    let milliseconds = || Some(seconds(text(headers, "retry-after-ms")?)? / 1000);
    let standard = || {
        let given = text(headers, "retry-after")?;
        seconds(given).or_else(|| until(headers, httpdate::parse_http_date(given).ok()?))
    };
    let gemini = || {
        let mut details = error["details"].as_array()?.iter();
        seconds(details.find_map(|detail| detail["retryDelay"].as_str())?.strip_suffix('s')?)
    };
    let reset = || reset(headers, error).filter(|_| class == ErrorClass::Throttled);
    milliseconds().or_else(standard).or_else(gemini).or_else(reset)
}

/// For a refusal that names no wait: when the limits that have run out will be back.
fn reset(headers: &HeaderMap, error: &Value) -> Option<Duration> {
    let spent = headers.iter().filter(|(name, left)| {
        name.as_str().contains("ratelimit") && name.as_str().contains("remaining") && *left == "0"
    });
    let resets =
        spent.filter_map(|(name, _)| text(headers, &name.as_str().replace("remaining", "reset")));
    let openrouter = error["metadata"]["headers"]["X-RateLimit-Reset"].as_str();
    resets.chain(openrouter).filter_map(|given| moment(headers, given)).max()
}

/// A duration (OpenAI), a time (Anthropic), or a count since 1970 in milliseconds (OpenRouter) or seconds.
fn moment(headers: &HeaderMap, given: &str) -> Option<Duration> {
    const SEPTEMBER_2001: Duration = Duration::from_secs(1_000_000_000);
    match seconds(given) {
        Some(count) if count < SEPTEMBER_2001 => Some(count),
        Some(count) => {
            let since = if count < 1000 * SEPTEMBER_2001 { count } else { count / 1000 };
            until(headers, SystemTime::UNIX_EPOCH.checked_add(since)?)
        }
        None => humantime::parse_duration(given)
            .ok()
            .or_else(|| until(headers, humantime::parse_rfc3339_weak(given).ok()?)),
    }
}

/// By the provider's clock if the reply has its `Date`, since ours may be wrong.
fn until(headers: &HeaderMap, moment: SystemTime) -> Option<Duration> {
    let theirs = text(headers, "date").and_then(|date| httpdate::parse_http_date(date).ok());
    moment.duration_since(theirs.unwrap_or_else(SystemTime::now)).ok()
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse().ok()?).ok()
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
