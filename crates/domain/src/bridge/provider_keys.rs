//! Finding a provider's key among what a program is given. With one, it can spend past the proxy.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Program, Start};
use crate::model::{Options, Provider};

/// The last words of variables that hold such a key. A password is for a server of the user's own.
const KEY_WORDS: [&str; 5] = ["KEY", "KEYS", "APIKEY", "TOKEN", "CREDENTIALS"];
/// These only let a program download.
const DOWNLOAD_TOKENS: [&str; 4] =
    ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "GITHUB_TOKEN", "NPM_TOKEN"];
/// How the names of options and flags end, by their letters. `sort_key` is no key.
const KEY_OPTIONS: [&str; 6] =
    ["apikey", "apitoken", "accesstoken", "authtoken", "accesskey", "authorization"];
const KEY_PREFIXES: [&str; 4] = ["sk-", "sk_", "gsk_", "AIza"];

/// The name of the first variable, option or flag that holds one.
pub(crate) fn find<'a>(
    program: &'a Program,
    options: [&'a Options; 2],
    providers: &BTreeMap<String, Provider>,
) -> Option<&'a str> {
    let is_key_variable = |name: &str| {
        let upper = name.to_uppercase();
        let is_named_so = upper.rsplit('_').next().is_some_and(|word| KEY_WORDS.contains(&word));
        (is_named_so && !DOWNLOAD_TOKENS.contains(&&*upper))
            || providers.values().any(|provider| provider.api_key_env.as_deref() == Some(name))
    };
    let passed = program.pass_env.iter().find(|name| is_key_variable(name));
    let mut given = program.env.iter().filter(|(_, value)| !value.is_empty());
    let given = given.find(|(name, value)| is_key_variable(name) || is_key(value));
    let words = if let Start::Command(words) = &program.start { &words[..] } else { &[] };
    let mut flags = words.iter().filter(|word| word.starts_with('-'));
    let flag = flags.find_map(|word| word.split('=').next().filter(|flag| is_key_option(flag)));
    let variable = passed.or(given.map(|(name, _)| name)).map(String::as_str);
    variable.or(flag).or_else(|| options.into_iter().find_map(in_options))
}

fn in_options(options: &Options) -> Option<&str> {
    options.iter().find_map(|(name, value)| in_value(name, value))
}

fn in_value<'a>(name: &'a str, value: &'a Value) -> Option<&'a str> {
    match value {
        Value::Object(fields) => in_options(fields),
        Value::Array(items) => items.iter().find_map(|item| in_value(name, item)),
        Value::String(text) => {
            (!text.is_empty() && (is_key_option(name) || is_key(text))).then_some(name)
        }
        _ => None,
    }
}

fn is_key_option(name: &str) -> bool {
    let letters = name.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase();
    KEY_OPTIONS.iter().any(|ending| letters.ends_with(ending))
}

fn is_key(text: &str) -> bool {
    KEY_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}
