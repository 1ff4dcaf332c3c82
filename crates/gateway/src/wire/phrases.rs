//! Looks up what providers' words mean, in `phrases.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::Reason;
use memsweep_domain::call::ErrorClass;
use memsweep_domain::input::excerpt;
use serde::Deserialize;
use serde_json::Value;

/// Fields in which an error quotes the request or the reply, whose words are the user's.
const QUOTING_FIELDS: [&str; 6] =
    ["input", "flagged_input", "request", "messages", "prompt", "failed_generation"];
/// An error says what it is before it quotes anything.
const MAX_FIELD_CHARACTERS: usize = 500;

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finish {
    Whole,
    Capped,
    OutOfWindow,
    Filtered,
}

#[derive(Deserialize)]
struct Phrases {
    finish_reasons: BTreeMap<Finish, Vec<String>>,
    errors: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    class: ErrorClass,
    reason: Reason,
    #[serde(default)]
    unless_retry_after: bool,
    #[serde(default)]
    unless_429: bool,
    phrases: Vec<String>,
}

static PHRASES: LazyLock<Phrases> =
    LazyLock::new(|| toml::from_str(include_str!("phrases.toml")).expect("a tested file"));

/// `None` if the reply is not known to have ended well. `whole` has more words for a whole one.
pub(super) fn finish(word: &str, whole: &[String]) -> Option<Finish> {
    let has = |words: &[String]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    let known = PHRASES.finish_reasons.iter().find(|(_, words)| has(words));
    // Some servers never give a reason.
    known.map(|(finish, _)| *finish).or((word.is_empty() || has(whole)).then_some(Finish::Whole))
}

pub(super) fn error(
    error: &Value,
    status: u16,
    has_retry_after: bool,
) -> Option<(ErrorClass, Reason)> {
    let words = fields("", error).to_lowercase().replace(['_', '-'], " ");
    let gives_way =
        |it: &&Rule| (it.unless_retry_after && has_retry_after) || (it.unless_429 && status == 429);
    let mut rules = PHRASES.errors.iter().filter(|it| !gives_way(it));
    let rule = rules.find(|rule| rule.phrases.iter().any(|phrase| words.contains(phrase)))?;
    Some((rule.class, rule.reason))
}

fn fields(name: &str, value: &Value) -> String {
    match value {
        _ if QUOTING_FIELDS.contains(&name) => String::new(),
        Value::String(text) => format!("{name}={};", excerpt(text, MAX_FIELD_CHARACTERS)),
        Value::Array(items) => items.iter().map(|item| fields(name, item)).collect(),
        Value::Object(inner) => inner.iter().map(|(name, value)| fields(name, value)).collect(),
        _ => String::new(),
    }
}
