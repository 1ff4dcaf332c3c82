//! Withholding secrets from every output: reports, bundles, status and logs.
//!
//! Providers' keys never enter a plan, and their addresses can hold no password or query. But a
//! system's `env`, command and options, and a model's `extra_body`, are whatever a user wrote.

use std::cmp::Reverse;

use serde_json::Value;

use crate::Failure;
use crate::bridge::{Program, Start};
use crate::model::Options;
use crate::plan::{Plan, Pricing};
use crate::secrets::{PROXY_KEY, is_token, letters, names_a_secret, names_an_api_key};

const MARK: &str = "[withheld-";
/// A shorter secret, such as the password `postgres`, could be in any text by chance.
const MIN_UNIQUE_LEN: usize = 16;
/// In an error message a chance match costs little, so shorter secrets are looked for there.
const MIN_SECRET_LEN: usize = 4;

/// Replaces secrets with `[withheld-N]`, and remembers them. Equal values get equal marks, so
/// settings that differed still do.
#[derive(Clone, Default)]
pub struct Redactor {
    withheld: Vec<String>,
    /// Those that are surely secret. The rest are withheld as a precaution.
    secrets: Vec<String>,
    /// Whether the next word follows one such as `--token`.
    is_next: bool,
    /// Whether to keep an address's query, less its secrets.
    keeps_query: bool,
}

/// A setting with its credentials withheld and all else kept, so that only a real change changes it.
pub fn without_credentials(name: &str, value: &str) -> String {
    let mut redactor = Redactor { keeps_query: true, ..Redactor::default() };
    // As in `SECOND_PASS=1` and `sort_key = "bm25_score"`, whose names only look like a secret's.
    let is_switch = value.len() <= 2 || value.to_lowercase().parse::<bool>().is_ok();
    let letters = letters(name);
    let is_vague = ["key", "keys", "pass", "token"].iter().any(|end| letters.ends_with(end));
    let is_random = value.len() >= MIN_UNIQUE_LEN && value.contains(|c: char| c.is_ascii_digit());
    if is_switch || (is_vague && !is_random && !names_an_api_key(name)) {
        return redactor.text(value);
    }
    redactor.variable(name, value)
}

pub fn is_withheld(options: &Options) -> bool {
    options.values().any(|value| value.to_string().contains(MARK))
}

impl Redactor {
    pub fn of(plan: &Plan) -> Self {
        let mut redactor = Self::default();
        redactor.settings(&mut plan.clone());
        redactor
    }

    /// Withholds the secrets in a plan's settings, and every value of a system's `env`.
    pub fn plan(&mut self, plan: &mut Plan) {
        // A key that is withheld can no longer show that its system's cost is unknown.
        for at in 0..plan.systems.len() {
            if plan.unmetered(&plan.systems[at]).is_some() {
                plan.systems[at].pricing = Some(Pricing::Unpriced);
            }
        }
        // Two passes, since a value may appear before the setting that shows it to be a secret.
        self.settings(&mut plan.clone());
        self.settings(plan);
    }

    pub fn program(&mut self, Program { start, env, .. }: &mut Program) {
        for (name, value) in env.iter_mut().filter(|(_, value)| *value != PROXY_KEY) {
            self.variable(name, value);
            *value = self.mark(value, false);
        }
        self.is_next = false;
        match start {
            Start::Command(words) => {
                for word in words {
                    let is_secret = std::mem::take(&mut self.is_next);
                    *word = if is_secret { self.mark(word, true) } else { self.text(word) };
                }
            }
            Start::Url(url) => *url = self.text(url),
            Start::Module { .. } | Start::Library { .. } => {}
        }
    }

    /// An environment variable's value, with only its secret parts withheld.
    pub fn variable(&mut self, name: &str, value: &str) -> String {
        self.is_next = false;
        let public = self.text(value);
        if names_a_secret(name) { self.mark(value, true) } else { public }
    }

    /// Withholds what it knows from a message, which may quote a program's output or a request.
    pub fn message(&self, message: &str) -> String {
        let is_wanted = |value: &String| {
            value.len()
                >= if self.secrets.contains(value) { MIN_SECRET_LEN } else { MIN_UNIQUE_LEN }
        };
        let mut wanted: Vec<_> = (1..).zip(&self.withheld).filter(|it| is_wanted(it.1)).collect();
        // The longest first, since one may hold another.
        wanted.sort_by_key(|(_, value)| Reverse(value.len()));
        wanted.into_iter().fold(message.to_owned(), |message, (number, value)| {
            let mark = format!("{MARK}{number}]");
            message.replace(value, &mark).replace(&in_json(value), &mark)
        })
    }

    pub fn failure(&self, failure: &mut Failure) {
        failure.detail = self.message(&failure.detail);
    }

    /// Whether a secret is in some JSON, or in JSON within that.
    pub fn finds_secret(&self, json: &str) -> bool {
        let forms = |secret: &String| [in_json(secret), in_json(&in_json(secret))];
        self.unique_secrets().flat_map(forms).any(|form| json.contains(&form))
    }

    fn unique_secrets(&self) -> impl Iterator<Item = &String> {
        self.secrets.iter().filter(|secret| secret.len() >= MIN_UNIQUE_LEN)
    }

    fn settings(&mut self, plan: &mut Plan) {
        let judges = plan.benchmarks.iter_mut().flat_map(|benchmark| &mut benchmark.judges);
        for remote in plan.readers.iter_mut().chain(judges).flat_map(|role| &mut role.remote) {
            self.options(&mut remote.model.extra_body, false);
        }
        for system in &mut plan.systems {
            let setup = &mut system.setup;
            self.options(&mut setup.write_options, false);
            self.options(&mut system.read_options, false);
            let side_models = setup.bridge.iter_mut().flat_map(|bridge| {
                bridge.other_models.iter_mut().map(|it| &mut it.model).chain(&mut bridge.embedder)
            });
            for model in setup.model.iter_mut().chain(side_models) {
                self.options(&mut model.extra_body, false);
            }
            let programs = setup.bridge.iter_mut().map(|bridge| &mut bridge.program);
            for program in programs.chain(system.runtime.iter_mut().map(|it| &mut it.program)) {
                self.program(program);
            }
        }
    }

    fn options(&mut self, options: &mut Options, is_secret: bool) {
        for (name, value) in options {
            self.value(value, is_secret || names_a_secret(name));
            self.is_next = false;
        }
    }

    fn value(&mut self, value: &mut Value, is_secret: bool) {
        match value {
            Value::Object(fields) => self.options(fields, is_secret),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item, is_secret)),
            Value::String(text) if is_secret => *text = self.mark(text, true),
            Value::String(text) => *text = self.text(text),
            Value::Number(number) if is_secret => {
                *value = self.mark(&number.to_string(), false).into();
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str) -> String {
        if let Ok(written @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
            let mut public = written.clone();
            self.value(&mut public, false);
            return if public == written { text.to_owned() } else { public.to_string() };
        }
        let mut previous = "";
        let piece = |piece| {
            let word = str::trim_end_matches(piece, is_gap);
            let public = self.word(word) + &piece[word.len()..];
            // As in `password = x`.
            self.is_next |= word == "=" && names_a_secret(previous);
            previous = word;
            public
        };
        let text: String = text.split_inclusive(is_gap).map(piece).collect();
        let known: Vec<_> = self.unique_secrets().cloned().collect();
        known.iter().fold(text, |text, secret| text.replace(secret, &self.mark(secret, true)))
    }

    fn word(&mut self, word: &str) -> String {
        let is_scheme = ["bearer", "basic"].iter().any(|it| word.eq_ignore_ascii_case(it));
        if word.is_empty() || (is_scheme && self.is_next) {
            return word.to_owned();
        }
        let is_label = word.starts_with('-') || word.ends_with(':');
        let announces =
            word == "Bearer" || (is_label && !word.contains('=') && names_a_secret(word));

        if std::mem::replace(&mut self.is_next, announces) || is_token(word) {
            return self.mark(word, true);
        }
        let (head, rest) = word.split_once("://").map_or((word, None), |(a, b)| (a, Some(b)));
        let mut signs = head.match_indices(['=', ':']).map(|(at, _)| at + 1);
        match (signs.find(|at| names_a_secret(&head[..*at])), rest) {
            (Some(at), _) => format!("{}{}", &word[..at], self.mark(&word[at..], true)),
            (None, Some(rest)) => format!("{head}://{}", self.address(rest)),
            // An address with no scheme, as in `root:password@tcp(host)/db`.
            (None, None) if word.split_once('@').is_some_and(|(user, _)| has_password(user)) => {
                self.address(word)
            }
            (None, None) => word.to_owned(),
        }
    }

    /// What follows the scheme, less the user, the password and the query.
    fn address(&mut self, rest: &str) -> String {
        let (user, place) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let user = user.map(|user| {
            self.mark(user.split_once(':').map_or(user, |(_, password)| password), true) + "@"
        });
        let (place, query) = place.split_once('?').map_or((place, None), |(a, b)| (a, Some(b)));
        let query = query.map(|query| {
            if !self.keeps_query {
                return format!("?{}", self.mark(query, false));
            }
            let fields = query.split('&').map(|field| field.split_once('=').unwrap_or(("", field)));
            let kept =
                fields.map(|(name, it)| ["?", name, &without_credentials(name, it)].concat());
            kept.collect()
        });
        format!("{}{place}{}", user.unwrap_or_default(), query.unwrap_or_default())
    }

    fn mark(&mut self, secret: &str, is_sure: bool) -> String {
        if secret.is_empty() || secret.starts_with(MARK) {
            return secret.to_owned();
        }
        if is_sure && !self.secrets.iter().any(|it| it == secret) {
            self.secrets.push(secret.to_owned());
        }
        let place = self.withheld.iter().position(|it| it == secret).unwrap_or_else(|| {
            self.withheld.push(secret.to_owned());
            self.withheld.len() - 1
        });
        format!("{MARK}{}]", place + 1)
    }
}

/// As JSON spells it between its quotes.
fn in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || c == ';'
}

/// `user:password`, and not a package's `npm:@scope` or a path.
fn has_password(user: &str) -> bool {
    user.split_once(':').is_some_and(|(name, rest)| !rest.is_empty() && !name.contains(['/', '"']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_and_the_settings_around_them_stay() {
        for (written, published) in [
            (json!({"apiKey": "a", "max_tokens": 9}), json!({"apiKey": "#1", "max_tokens": 9})),
            (json!({"headers": {"x": ["a", 1]}}), json!({"headers": {"x": ["#1", "#2"]}})),
            (json!("pg://me:p@ss@db/x?sslkey=a"), json!("pg://#1@db/x?#2")),
            (
                json!("host=db password=a;Pwd=b user=me"),
                json!("host=db password=#1;Pwd=#2 user=me"),
            ),
            (
                json!(["--token", "a", "--key=b", "-k", "3"]),
                json!(["--token", "#1", "--key=#2", "-k", "3"]),
            ),
            (json!("Authorization: Bearer a"), json!("Authorization: Bearer #1")),
            (json!(r#"{"headers":{"x":"a b"}}"#), json!(r##"{"headers":{"x":"#1"}}"##)),
            (json!("--conf={'k':1,'api_key':'a'}"), json!("--conf={'k':1,'api_key':#1")),
            (json!({"aws_access_key_id": "a"}), json!({"aws_access_key_id": "#1"})),
            (json!("use sk-0123456789abcdefghij"), json!("use #1")),
            (json!("gsk_0123456789abcdefghij"), json!("#1")),
            (
                json!({"api_key_prod": "a", "db_pw": "b"}),
                json!({"api_key_prod": "#1", "db_pw": "#2"}),
            ),
            (json!("root:a@tcp(h:3306)/db"), json!("#1@tcp(h:3306)/db")),
            (json!("host=h password = a top = 3"), json!("host=h password = #1 top = 3")),
            (json!("Keep the key facts.\n\n"), json!("Keep the key facts.\n\n")),
        ] {
            let mut value = written;
            // A seeded sweep can be bundled again.
            (0..2).for_each(|_| Redactor::default().value(&mut value, false));
            let marked = published.to_string().replace("#1", "[withheld-1]");
            assert_eq!(value.to_string(), marked.replace("#2", "[withheld-2]"));
        }
    }

    #[test]
    fn a_variable_differs_by_its_settings_and_not_by_its_secrets() {
        let public = without_credentials;
        assert_ne!(public("SORT_KEY", "bm25_score"), public("SORT_KEY", "meta.created"));
        assert_ne!(public("URL", "http://a/?index=good"), public("URL", "http://a/?index=bad"));
        assert_eq!(public("URL", "http://a/?api_key=one"), public("URL", "http://a/?api_key=two"));
        assert_eq!(public("BEARER_TOKEN_EU", "one"), public("BEARER_TOKEN_EU", "two"));
        assert_eq!(public("MY_KEY", "0123456789abcdef"), public("MY_KEY", "fedcba9876543210"));
        assert_eq!(public("API_KEY", "one"), public("API_KEY", "two"));
        assert_eq!(public("DB", "pg://me:one@a/x"), public("DB", "pg://me:two@a/x"));
        assert_ne!(public("DB", "pg://me:one@a/x"), public("DB", "pg://me:one@b/x"));
        assert_eq!(public("MODE", "fast"), "fast");
    }

    #[test]
    fn a_message_loses_even_a_short_password() {
        let mut redactor = Redactor::default();
        redactor.variable("DB", "pg://me:hun\"ter@db/x");
        let message = redactor.message(r#"no hun"ter for me: {"password": "hun\"ter"}"#);
        assert_eq!(message, r#"no [withheld-1] for me: {"password": "[withheld-1]"}"#);
    }
}
