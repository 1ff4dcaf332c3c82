//! Recognizing secrets by their names and shapes, and providers' keys among them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::bridge::{Program, Start};
use crate::model::{Options, Provider};

/// How the name of a secret ends, once it has only its letters, in lower case.
const NAMES: &str = "key keys keyid token secret secrets password passwd pwd pw pass passphrase credential \
    credentials auth authorization cookie signature headers dsn";
/// What the name of a provider's key has anywhere in it, as `api_key_prod` does.
const API_KEY_NAMES: &str =
    "apikey apitoken accesskey accesstoken authtoken bearertoken authorization";
const API_KEY_PREFIXES: [&str; 7] = ["sk-", "sk_", "gsk_", "xai-", "pplx-", "nvapi-", "AIza"];
const OTHER_PREFIXES: [&str; 2] = ["hf_", "ghp_"];
/// The last words of variables that hold a provider's key. A password is for a server of the user's own.
const KEY_WORDS: [&str; 5] = ["KEY", "KEYS", "APIKEY", "TOKEN", "CREDENTIALS"];
/// What the `mcp` bridge replaces with the proxy's own key.
pub(crate) const PROXY_KEY: &str = "{api_key}";
/// These only let a program download.
const DOWNLOAD_TOKENS: [&str; 4] =
    ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "GITHUB_TOKEN", "NPM_TOKEN"];
/// Words before `KEY` or `TOKEN` that show it to be a setting, as in `SORT_KEY` and `EOS_TOKEN`.
const SETTING_WORDS: &str = "BOS CACHE EOS GROUP ID ORDER PAD PARTITION PRIMARY RANK SORT STOP";

/// The name of the first variable, option or flag that gives a program a provider's key. With one, it
/// can spend past the proxy.
pub(crate) fn find_provider_key<'a>(
    program: &'a Program,
    options: [&'a Options; 2],
    providers: &BTreeMap<String, Provider>,
) -> Option<&'a str> {
    let is_key_variable = |name: &str| {
        let upper = name.to_uppercase();
        let mut words = upper.rsplit('_').skip_while(|word| word.parse::<u32>().is_ok());
        let ends_so = words.next().is_some_and(|word| KEY_WORDS.contains(&word));
        let is_setting = words.next().is_some_and(|it| SETTING_WORDS.split(' ').any(|w| w == it));
        let is_named_so = (ends_so && !is_setting) || names_an_api_key(name);
        (is_named_so && !DOWNLOAD_TOKENS.contains(&&*upper))
            || providers.values().any(|provider| provider.api_key_env.as_deref() == Some(name))
    };
    let passed = program.pass_env.iter().find(|name| is_key_variable(name));
    let mut given =
        program.env.iter().filter(|(_, value)| !value.is_empty() && *value != PROXY_KEY);
    let given = given.find(|(name, value)| is_key_variable(name) || is_api_key(value));
    let words = if let Start::Command(words) = &program.start { &words[..] } else { &[] };
    let mut flags = words.iter().filter(|word| word.starts_with('-'));
    let flag = flags.find_map(|word| word.split('=').next().filter(|flag| names_an_api_key(flag)));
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
            (!text.is_empty() && (names_an_api_key(name) || is_api_key(text))).then_some(name)
        }
        _ => None,
    }
}

pub(crate) fn names_an_api_key(name: &str) -> bool {
    let letters = letters(name);
    let is_pointer = ["env", "var", "header"].iter().any(|end| letters.ends_with(end));
    !is_pointer && API_KEY_NAMES.split_whitespace().any(|part| letters.contains(part))
}

fn is_api_key(value: &str) -> bool {
    API_KEY_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

pub(crate) fn letters(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase()
}

pub(crate) fn names_a_secret(name: &str) -> bool {
    let letters = letters(name);
    NAMES.split_whitespace().any(|ending| letters.ends_with(ending)) || names_an_api_key(name)
}

pub(crate) fn is_token(word: &str) -> bool {
    word.len() >= 20 && (is_api_key(word) || OTHER_PREFIXES.iter().any(|it| word.starts_with(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_told_from_a_setting_by_its_name() {
        let is_key = |name: &str| {
            let (start, pass_env) = (Start::Url(String::new()), [name.to_owned()].into());
            let program = Program { start, pass_env, env: BTreeMap::new() };
            find_provider_key(&program, [&Options::new(); 2], &BTreeMap::new()).is_some()
        };
        for name in ["GROQ_KEY", "GROQ_KEY_2", "OPENAI_API_KEY_PROD", "AWS_BEARER_TOKEN_BEDROCK"] {
            assert!(is_key(name), "{name}");
        }
        for name in ["SORT_KEY", "EOS_TOKEN", "TOKEN_LIMIT", "HF_TOKEN"] {
            assert!(!is_key(name), "{name}");
        }
    }
}
