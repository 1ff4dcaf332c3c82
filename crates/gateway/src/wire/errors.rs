//! Classifies error responses: whose fault they are, and whether they may be billed.
//!
//! The status alone does not say: a spent quota comes as 400, 402 or 429, and an error may sit
//! inside a 200. So the error's text is read first, by `phrases`. `retry` acts on the class.

use memsweep_domain::call::{Bill, CallError, ErrorClass};
use memsweep_domain::input::excerpt;
use memsweep_domain::money::Usage;
use memsweep_domain::{Failure, Reason};
use serde_json::{Value, json};

use super::{headers, phrases};
use crate::http::Response;

/// What a body holds of what was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content<'a> {
    Whole,
    /// With this finish reason.
    BrokenOff(&'a str),
    Missing,
}

/// `None` if the provider served the request.
pub(super) fn classify(
    response: &Response,
    body: &Value,
    content: Content<'_>,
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
    let said = error.unwrap_or(&Value::Null);
    let (marker, message) = match (content, error) {
        // Its text is the model's, and says nothing of the error.
        (Content::BrokenOff(finish), None) if succeeded => (
            None,
            format!(
                "the reply ended with `{}`; if such a reply is whole, add that word to the model's `finish_reasons`",
                excerpt(finish, 60)
            ),
        ),
        // Left long enough for the gateway to find a whole key in it; the gateway then shortens it.
        _ => (by_words(response, error.unwrap_or(body)), excerpt(message.unwrap_or(&words), 4000)),
    };
    let detail = format!("HTTP {}: {message}", response.status);
    let inner_status = error.and_then(|error| error["code"].as_u64()?.try_into().ok());
    let status = inner_status.filter(|_| succeeded).unwrap_or(response.status);
    let should_retry = headers::text(&response.headers, "x-should-retry");
    let names_wait = || headers::wait(&response.headers, said, ErrorClass::Lane).is_some();
    let (class, reason) = match (marker, status) {
        (Some(known), _) => known,
        // With a wait, OpenRouter's 402 means that too much is in flight.
        (None, 402) if names_wait() => (ErrorClass::Throttled, Reason::Quota),
        (None, 402 | 429) => by_status(status),
        _ if should_retry == Some("true") => (ErrorClass::Transient, Reason::Unavailable),
        (None, 408 | 409 | 500..) if should_retry == Some("false") => {
            (ErrorClass::Request, Reason::Unavailable)
        }
        (None, ..300) if error.is_some() => (ErrorClass::Transient, Reason::Unavailable),
        (None, _) => by_status(status),
    };
    let was_refused = !matches!(class, ErrorClass::Transient | ErrorClass::Request)
        || reason == Reason::ContextLength
        || ((400..500).contains(&status) && status != 408);
    let unstated = match (succeeded, error.is_some() && content == Content::Missing) {
        (false, _) => bill_by_status(status),
        (true, _) if was_refused && content == Content::Missing => Bill::None,
        (true, true) if !matches!(status, 504 | 524) => Bill::PromptInDoubt,
        (true, _) => Bill::InDoubt,
    };
    let (failure, bill) =
        (Failure::new(reason, detail.trim()), usage.map_or(unstated, Bill::Stated));
    let wait = headers::wait(&response.headers, said, class).unwrap_or_default();
    Some(CallError { class, failure, bill, wait })
}

/// What an error says that it is, if it does. `error` is null if the body is no JSON.
pub(crate) fn by_words(response: &Response, error: &Value) -> Option<(ErrorClass, Reason)> {
    let text = error.is_null().then(|| String::from_utf8_lossy(&response.body).into());
    let has_retry_after =
        ["retry-after", "retry-after-ms"].iter().any(|it| response.headers.contains_key(*it));
    phrases::error(text.as_ref().unwrap_or(error), response.status, has_retry_after)
}

/// What a response that cannot be used means by its status alone, from a model or a memory service.
pub(crate) fn by_status(status: u16) -> (ErrorClass, Reason) {
    match status {
        ..300 => (ErrorClass::Transient, Reason::BadReply),
        429 => (ErrorClass::Throttled, Reason::Quota),
        402 => (ErrorClass::Lane, Reason::Quota),
        300..=399 | 401 | 403..=405 => (ErrorClass::Lane, Reason::Rejected),
        408 | 409 | 425 | 500.. => (ErrorClass::Transient, Reason::Unavailable),
        _ => (ErrorClass::Request, Reason::Rejected),
    }
}

/// A 504 or a 524 comes from a proxy that stopped waiting. The server behind it may have finished.
pub(crate) fn bill_by_status(status: u16) -> Bill {
    if matches!(status, ..300 | 504 | 524) { Bill::InDoubt } else { Bill::None }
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
        let Err(CallError { class, failure, bill, wait }) = read(&Dialect::Plain, &response, &[])
        else {
            return "served".into();
        };
        let class = match class {
            ErrorClass::Throttled => return format!("throttled {wait:?}"),
            ErrorClass::Transient => "transient".into(),
            ErrorClass::Parameter => "parameter".into(),
            ErrorClass::Request => format!("request {}", failure.reason),
            ErrorClass::Lane => format!("lane {}", failure.reason),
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
            (429, r#"{"code":"insufficient_quota"}"#, "lane quota"),
            (429, r#"{"code":"project_spend_limit_exceeded"}"#, "lane quota"),
            (
                429,
                r#"{"details":[{"quotaId":"RequestsPerDay"},{"retryDelay":"2s"}]}"#,
                "lane quota",
            ),
            (400, r#"{"message":"Your credit balance is too low"}"#, "lane quota"),
            (402, r#"{"message":"no credits"}"#, "lane quota"),
            (429, r#"{"code":"rate_limit_exceeded"}"#, "throttled 0ns"),
            (429, r#"{"details":[{"retryDelay":"26s"}]}"#, "throttled 26s"),
            (429, r#"{"message":"Request too large for gpt-4o"}"#, "request request_too_large"),
            (400, r#"{"code":"context_length_exceeded"}"#, "request context_length"),
            (400, r#"{"type":"exceed_context_size_error"}"#, "request context_length"),
            (400, r#"{"code":"content_filter"}"#, "request content_filter"),
            (403, r#"{"metadata":{"reasons":["violence"]}}"#, "request content_filter"),
            (400, r#""that is wrong""#, "request rejected"),
            (400, r#""Unknown parameter: 'seed'""#, "parameter"),
            (
                400,
                r#""the model is loaded with context length of only 4096 tokens""#,
                "request context_length",
            ),
            (200, r#""Context size has been exceeded.""#, "request context_length"),
            (
                500,
                r#"{"message":"input (700 tokens) is too large to process"}"#,
                "request context_length",
            ),
            (
                400,
                r#"{"message":"This model's maximum prompt length is 131072"}"#,
                "request context_length",
            ),
            (429, r#"{"message":"See #token-limit","code":"insufficient_quota"}"#, "throttled 0ns"),
            (429, r#""Too many tokens, please wait before trying again.""#, "throttled 0ns"),
            (429, r#""9 tokens per minute. Reduce the length of the prompt""#, "throttled 0ns"),
            (429, r#""Too many tokens, wait before trying again.""#, "throttled 0ns"),
            (400, r#""Too many tokens""#, "request context_length"),
            (500, r#"{"code":"model_max_prompt_tokens_exceeded"}"#, "request context_length"),
            (429, r#""Credit limit exceeded""#, "lane quota"),
            (429, r#""You exceeded your current quota, please check your plan""#, "lane quota"),
            (
                429,
                r#"{"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}"#,
                "throttled 0ns",
            ),
            (403, r#""Rate limit reached""#, "throttled 0ns"),
            (400, r#"{"type":"budget_exceeded"}"#, "lane quota"),
            (400, r#"{"code":"Arrearage"}"#, "lane quota"),
            (403, r#""Your team has used all available credits""#, "lane quota"),
            (
                422,
                r#"{"detail":[{"msg":"wrong","input":"Is there a rate limit?"}]}"#,
                "request rejected",
            ),
            (429, r#"{"details":{"error_code":"enforced_spend_limit_reached"}}"#, "lane quota"),
            (429, r#"{"message":"Rate limit exceeded: free-models-per-day"}"#, "lane quota"),
            (400, r#"{"details":[{"reason":"API_KEY_INVALID"}]}"#, "lane rejected"),
            (400, r#"{"code":"unsupported_parameter"}"#, "parameter"),
            (401, "{}", "lane rejected"),
            (404, "{}", "lane rejected"),
            (307, "{}", "lane rejected"),
            (408, "{}", "transient"),
            (502, "{}", "transient"),
            (504, "{}", "transient, in doubt"),
            (524, "{}", "transient, in doubt"),
            (200, r#"{"code":504}"#, "transient, in doubt"),
            (429, r#"{"message":"Insufficient balance"}"#, "lane quota"),
            (529, r#"{"type":"overloaded_error"}"#, "transient"),
            (200, r#"{"code":"upstream_error"}"#, "transient, prompt in doubt"),
            (200, r#"{"code":400}"#, "request rejected"),
            (200, r#"{"code":429}"#, "throttled 0ns"),
            (200, r#"{"code":"insufficient_quota"}"#, "lane quota"),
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
        for finish in ["abort", "network_error", "pause_turn", "unheard_of"] {
            assert_eq!(class(200, &[], &choice(finish)), "transient, in doubt");
        }
        let spent = r#"{"base_resp":{"status_msg":"insufficient balance"}}"#;
        assert_eq!(class(200, &[], spent), "lane quota");
        let served = r#"{"error":{"code":400},"usage":{"prompt_tokens":7}}"#;
        assert_eq!(class(200, &[], served), "request rejected, billed 7");
        assert_eq!(class(200, &[], "<html>Sign in</html>"), "transient, in doubt");
    }

    #[test]
    fn headers_say_whether_and_when_to_retry() {
        let both = [("retry-after", "2"), ("retry-after-ms", "1500.0")];
        assert_eq!(class(429, &both, ""), "throttled 1.5s");
        let daily = r#"{"error":"Rate limit reached on tokens per day (TPD)"}"#;
        assert_eq!(
            [class(429, &both, daily), class(429, &[], daily)],
            ["throttled 1.5s", "lane quota"]
        );
        assert_eq!(
            [class(429, &both[1..], daily), class(429, &both, "usage limit")],
            ["throttled 1.5s"; 2]
        );
        assert_eq!(class(402, &both[..1], ""), "throttled 2s");
        assert_eq!(class(429, &[("retry-after", "-1")], ""), "throttled 0ns");
        assert_eq!(class(429, &[("retry-after", "1e400")], ""), "throttled 0ns");
        let openai = [
            ("x-ratelimit-remaining-tokens", "0"),
            ("x-ratelimit-reset-tokens", "1m3s"),
            ("x-ratelimit-remaining-requests", "9"),
            ("x-ratelimit-reset-requests", "6m0s"),
        ];
        assert_eq!(class(429, &openai, ""), "throttled 63s");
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
            let seconds: f64 = wait["throttled ".len()..wait.len() - 1].parse().unwrap();
            assert!((1e9..2.4e9).contains(&seconds), "{wait}");
        }
        let their_clock = ("date", "Fri, 01 Jan 2100 00:00:00 GMT");
        let dated = [their_clock, ("retry-after", "Fri, 01 Jan 2100 00:00:02 GMT")];
        assert_eq!(class(429, &dated, ""), "throttled 2s");
        let reset = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "4102444803")];
        assert_eq!(class(429, &[their_clock, reset[0], reset[1]], ""), "throttled 3s");
        assert_eq!(class(500, &[("x-should-retry", "false")], ""), "request provider_unavailable");
        assert_eq!(class(400, &[("x-should-retry", "true")], ""), "transient");
    }
}
