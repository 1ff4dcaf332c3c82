//! Finding a provider's key among what a program is given. With one, it can spend past the proxy.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Program, Start};
use crate::model::{Options, Provider};
use crate::redact::{is_api_key, names_an_api_key};

/// The last words of variables that hold such a key. A password is for a server of the user's own.
const KEY_WORDS: [&str; 5] = ["KEY", "KEYS", "APIKEY", "TOKEN", "CREDENTIALS"];
/// These only let a program download.
const DOWNLOAD_TOKENS: [&str; 4] =
    ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "GITHUB_TOKEN", "NPM_TOKEN"];
/// Words before `KEY` or `TOKEN` that show it to be a setting, as in `SORT_KEY` and `EOS_TOKEN`.
const SETTING_WORDS: &str = "BOS CACHE EOS GROUP ID ORDER PAD PARTITION PRIMARY RANK SORT STOP";

/// The name of the first variable, option or flag that holds one.
pub(crate) fn find<'a>(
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
    let mut given = program.env.iter().filter(|(_, value)| !value.is_empty());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_told_from_a_setting_by_its_name() {
        let is_key = |name: &str| {
            let (start, pass_env) = (Start::Url(String::new()), [name.to_owned()].into());
            let program = Program { start, pass_env, env: BTreeMap::new() };
            find(&program, [&Options::new(); 2], &BTreeMap::new()).is_some()
        };
        for name in ["GROQ_KEY", "GROQ_KEY_2", "OPENAI_API_KEY_PROD", "AWS_BEARER_TOKEN_BEDROCK"] {
            assert!(is_key(name), "{name}");
        }
        for name in ["SORT_KEY", "EOS_TOKEN", "TOKEN_LIMIT", "HF_TOKEN"] {
            assert!(!is_key(name), "{name}");
        }
    }
}
