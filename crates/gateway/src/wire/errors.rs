//! Classifies error responses: throttled (429), transient, permanent for one request, or fatal.
//!
//! The status alone does not say: a spent quota comes as 400, 402 or 429, and an error may sit
//! inside a 200. So the error's text is read first. `retry` acts on the class.

use memsweep_domain::call::Bill;
use memsweep_domain::input::excerpt;
use memsweep_domain::money::Usage;
use memsweep_domain::{Failure, Reason};
use serde_json::{Value, json};

use super::headers;
use crate::http::Response;
use crate::retry::{CallError, ErrorClass};

/// Codes and phrases, in lower case, that say what an error is whatever its status.
const MARKERS: &[(Reason, &[&str])] = &[
    (
        Reason::Quota,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "credit balance is too low",
            "spend_limit_exceeded",
            "spend_limit_reached",
            "usage_limit_exceeded",
            "api usage limits",
            "billing_error",
            "perday",
            "per-day",
        ],
    ),
    // Under 400, where they would otherwise pass for the fault of one prompt.
    (
        Reason::Rejected,
        &[
            "api_key_invalid",
            "unsupported_parameter",
            "unsupported_value",
            "model_not_found",
            "is not a valid model id",
        ],
    ),
    (Reason::RequestTooLarge, &["request too large"]),
    (
        Reason::ContextLength,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "prompt is too long",
            "exceeds the maximum number of tokens allowed",
            "maximum context length is",
        ],
    ),
    (
        Reason::ContentFilter,
        &[
            "content_filter",
            "content_policy_violation",
            "invalid_prompt",
            "\"refusal\"",
            "\"reasons\"",
        ],
    ),
];

/// What a body holds of what was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Whole,
    BrokenOff,
    Missing,
}

/// `None` if the provider served the request.
pub(super) fn classify(
    response: &Response,
    body: &Value,
    content: Content,
    usage: Option<Usage>,
) -> Option<CallError> {
    // Gemini wraps its error in a list; OpenRouter may put it in the choice.
    let (body, raw) = (body.get(0).unwrap_or(body), || String::from_utf8_lossy(&response.body));
    let error = [&body["error"], &body["choices"][0]["error"]].into_iter().find(|e| !is_blank(e));
    let succeeded = (200..300).contains(&response.status);
    if succeeded && content == Content::Whole && error.is_none() {
        return None;
    }

    let words = error.map_or_else(|| raw().into_owned(), Value::to_string);
    let message = error.and_then(|error| error["message"].as_str().or(error.as_str()));
    // Left long enough for the gateway to find a whole key in it; the gateway then shortens it.
    let detail = format!("HTTP {}: {}", response.status, excerpt(message.unwrap_or(&words), 4000));
    let said = error.unwrap_or(&Value::Null);
    let wait = headers::wait(&response.headers, said);

    // A reply that broke off holds the model's words, which are no markers.
    let words = if succeeded && error.is_none() { String::new() } else { words.to_lowercase() };
    let marker =
        MARKERS.iter().find(|(_, markers)| markers.iter().any(|marker| words.contains(marker)));
    let inner_status = error.and_then(|error| error["code"].as_u64()).filter(|_| succeeded);
    let should_retry = headers::text(&response.headers, "x-should-retry");
    let (class, reason) =
        match (marker.map(|marker| marker.0), inner_status.unwrap_or(response.status.into())) {
            (Some(reason @ (Reason::Quota | Reason::Rejected)), _) => (ErrorClass::Fatal, reason),
            (Some(reason), _) => (ErrorClass::Permanent, reason),
            // With a wait, OpenRouter's 402 means that too much is in flight.
            (None, 402) if wait.is_none() => (ErrorClass::Fatal, Reason::Quota),
            (None, 402 | 429) => (ErrorClass::Throttled, Reason::Quota),
            _ if should_retry == Some("true") => (ErrorClass::Transient, Reason::Unavailable),
            (None, 300..400 | 401 | 403 | 404 | 405) => (ErrorClass::Fatal, Reason::Rejected),
            (None, 408 | 409 | 500..) if should_retry == Some("false") => {
                (ErrorClass::Permanent, Reason::Unavailable)
            }
            (None, 408 | 409 | 500..) => (ErrorClass::Transient, Reason::Unavailable),
            (None, 400..500) => (ErrorClass::Permanent, Reason::Rejected),
            (None, _) if error.is_some() || content != Content::Missing => {
                (ErrorClass::Transient, Reason::Unavailable)
            }
            (None, _) => (ErrorClass::Transient, Reason::BadReply),
        };
    let only_an_error = error.is_some() && content == Content::Missing;
    let was_refused = matches!(class, ErrorClass::Fatal | ErrorClass::Throttled)
        || inner_status.is_some_and(|status| (400..500).contains(&status) && status != 408);
    let unstated = match (succeeded, only_an_error) {
        (false, _) => Bill::None,
        (true, true) if was_refused => Bill::None,
        (true, true) => Bill::PromptInDoubt,
        (true, false) => Bill::InDoubt,
    };
    let bill = usage.map_or(unstated, Bill::Stated);
    let reset =
        || headers::reset(&response.headers, said).filter(|_| class == ErrorClass::Throttled);
    let wait = wait.or_else(reset);
    Some(CallError { class, failure: Failure::new(reason, detail.trim()), bill, wait })
}

/// Some servers always send the field, and leave it empty when all is well.
fn is_blank(error: &Value) -> bool {
    [Value::Null, json!(false), json!(""), json!({}), json!([])].contains(error)
}

#[cfg(test)]
mod tests {
    use super::super::openai::Dialect;
    use super::super::read;
    use super::*;

    fn class(status: u16, headers: &[(&'static str, &str)], body: &str) -> String {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let response = Response { status, headers: headers.collect(), body: body.into() };
        let Err(CallError { class, failure, bill, wait }) = read(&Dialect::Plain, &response) else {
            return "served".into();
        };
        let class = match class {
            ErrorClass::Throttled => return format!("throttled {wait:?}"),
            ErrorClass::Transient => "transient".into(),
            ErrorClass::Permanent => format!("permanent {}", failure.reason),
            ErrorClass::Fatal => format!("fatal {}", failure.reason),
        };
        match bill {
            Bill::None => class,
            Bill::PromptInDoubt => class + ", prompt in doubt",
            Bill::InDoubt => class + ", in doubt",
            Bill::Stated(usage) => format!("{class}, billed {}", usage.input_tokens),
        }
    }

    #[test]
    fn errors_are_classed_by_their_words_before_their_status() {
        for (status, error, expected) in [
            (429, r#"{"code":"insufficient_quota"}"#, "fatal quota"),
            (429, r#"{"code":"project_spend_limit_exceeded"}"#, "fatal quota"),
            (
                429,
                r#"{"details":[{"quotaId":"RequestsPerDay"},{"retryDelay":"2s"}]}"#,
                "fatal quota",
            ),
            (400, r#"{"message":"Your credit balance is too low"}"#, "fatal quota"),
            (402, r#"{"message":"no credits"}"#, "fatal quota"),
            (429, r#"{"code":"rate_limit_exceeded"}"#, "throttled None"),
            (429, r#"{"details":[{"retryDelay":"26s"}]}"#, "throttled Some(26s)"),
            (429, r#"{"message":"Request too large for gpt-4o"}"#, "permanent request_too_large"),
            (400, r#"{"code":"context_length_exceeded"}"#, "permanent context_length"),
            (400, r#"{"type":"exceed_context_size_error"}"#, "permanent context_length"),
            (400, r#"{"code":"content_filter"}"#, "permanent content_filter"),
            (403, r#"{"metadata":{"reasons":["violence"]}}"#, "permanent content_filter"),
            (400, r#""unknown parameter""#, "permanent rejected"),
            (429, r#"{"details":{"error_code":"enforced_spend_limit_reached"}}"#, "fatal quota"),
            (429, r#"{"message":"Rate limit exceeded: free-models-per-day"}"#, "fatal quota"),
            (400, r#"{"details":[{"reason":"API_KEY_INVALID"}]}"#, "fatal rejected"),
            (400, r#"{"code":"unsupported_parameter"}"#, "fatal rejected"),
            (401, "{}", "fatal rejected"),
            (404, "{}", "fatal rejected"),
            (307, "{}", "fatal rejected"),
            (408, "{}", "transient"),
            (529, r#"{"type":"overloaded_error"}"#, "transient"),
            (200, r#"{"code":"upstream_error"}"#, "transient, prompt in doubt"),
            (200, r#"{"code":400}"#, "permanent rejected"),
            (200, r#"{"code":429}"#, "throttled None"),
            (200, r#"{"code":"insufficient_quota"}"#, "fatal quota"),
        ] {
            assert_eq!(class(status, &[], &format!(r#"{{"error":{error}}}"#)), expected, "{error}");
            assert_eq!(
                class(status, &[], &format!(r#"[{{"error":{error}}}]"#)),
                expected,
                "{error}"
            );
        }
    }

    #[test]
    fn a_200_is_served_only_if_it_is_whole() {
        let choice = |finish| {
            format!(
                r#"{{"choices":[{{"message":{{"content":"prompt is too long"}},"finish_reason":"{finish}"}}]}}"#
            )
        };
        assert_eq!(class(200, &[], &choice("stop")), "served");
        assert_eq!(class(200, &[], &choice("stop").replacen('{', r#"{"error":"","#, 1)), "served");
        assert_eq!(class(200, &[], &choice("error")), "transient, in doubt");
        assert_eq!(class(200, &[], &choice("abort")), "transient, in doubt");
        let served = r#"{"error":{"code":400},"usage":{"prompt_tokens":7}}"#;
        assert_eq!(class(200, &[], served), "permanent rejected, billed 7");
        assert_eq!(class(200, &[], "<html>Sign in</html>"), "transient, in doubt");
    }

    #[test]
    fn headers_say_whether_and_when_to_retry() {
        let both = [("retry-after", "2"), ("retry-after-ms", "1500.0")];
        assert_eq!(class(429, &both, ""), "throttled Some(1.5s)");
        assert_eq!(class(402, &both[..1], ""), "throttled Some(2s)");
        assert_eq!(class(429, &[("retry-after", "-1")], ""), "throttled None");
        assert_eq!(class(429, &[("retry-after", "1e400")], ""), "throttled None");
        let openai = [
            ("x-ratelimit-remaining-tokens", "0"),
            ("x-ratelimit-reset-tokens", "1m3s"),
            ("x-ratelimit-remaining-requests", "9"),
            ("x-ratelimit-reset-requests", "6m0s"),
        ];
        assert_eq!(class(429, &openai, ""), "throttled Some(63s)");
        for (spent, reset, in_2100) in [
            ("x-ratelimit-remaining", "x-ratelimit-reset", "4102444800000"),
            ("x-ratelimit-remaining", "x-ratelimit-reset", "4102444800"),
            (
                "anthropic-ratelimit-requests-remaining",
                "anthropic-ratelimit-requests-reset",
                "2100-01-01T00:00:00Z",
            ),
        ] {
            let wait = class(429, &[(spent, "0"), (reset, in_2100)], "");
            let seconds: f64 = wait["throttled Some(".len()..wait.len() - 2].parse().unwrap();
            assert!((1e9..2.4e9).contains(&seconds), "{wait}");
        }
        let dated = class(429, &[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")], "");
        assert!(dated.starts_with("throttled Some"));
        assert_eq!(
            class(500, &[("x-should-retry", "false")], ""),
            "permanent provider_unavailable"
        );
        assert_eq!(class(400, &[("x-should-retry", "true")], ""), "transient");
    }
}
