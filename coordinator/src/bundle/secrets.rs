//! What a bundle withholds of a plan.
//!
//! Providers' keys never enter a plan, and their addresses can hold no password or query. But a
//! system's `env`, command and options, and a model's `extra_body`, are whatever a user wrote.

use memsweep_domain::BadInput;
use memsweep_domain::bridge::{Program, Start};
use memsweep_domain::model::Options;
use memsweep_domain::plan::Plan;
use memsweep_proto::to_json;
use serde_json::Value;

const MARK: &str = "[withheld-";
/// How the name of a secret ends, once it has only its letters, in lower case.
const NAMES: &str = "key keys keyid token secret secrets password passwd pwd pass passphrase credential \
    credentials auth authorization cookie signature headers dsn";
/// How some makers' keys begin.
const PREFIXES: [&str; 5] = ["sk-", "sk_", "hf_", "ghp_", "AIza"];
/// A password such as `postgres` could be in any text by chance.
const SHORTEST_TRACED: usize = 16;

#[derive(Default)]
pub(super) struct Secrets {
    /// Each has the mark of its place here, so settings that differed still do.
    withheld: Vec<String>,
    /// Those that are surely secret, and so are looked for everywhere else.
    traced: Vec<String>,
    /// Whether the next word follows one such as `--token`.
    is_next: bool,
}

pub(super) fn is_withheld(options: &Options) -> bool {
    !options.is_empty() && to_json(options).contains(MARK)
}

impl Secrets {
    pub(super) fn withhold(plan: &Plan) -> (Plan, Self) {
        let (mut secrets, mut public) = (Self::default(), plan.clone());
        // Twice, since a secret may stand unnamed before the place that names it.
        secrets.plan(&mut plan.clone());
        secrets.plan(&mut public);
        (public, secrets)
    }

    /// Refuses a line with a secret in it. Contexts and replies cannot be edited, or they would not verify.
    pub(super) fn check(&self, line: &str) -> Result<(), BadInput> {
        let in_json = |text: &str| {
            let quoted = to_json(&text);
            quoted[1..quoted.len() - 1].to_owned()
        };
        // A blob is JSON within JSON.
        let forms = self.traced.iter().flat_map(|it| [in_json(it), in_json(&in_json(it))]);
        if forms.into_iter().any(|form| line.contains(&form)) {
            let cause = "a secret of the sweep's settings is also in a context, a reply or a name";
            let hint =
                "pass it through `pass_env`, keep it out of what the system gives, and run again";
            return Err(BadInput::new(cause).hint(hint));
        }
        Ok(())
    }

    fn plan(&mut self, plan: &mut Plan) {
        let judges = plan.benchmarks.iter_mut().flat_map(|benchmark| &mut benchmark.judges);
        for remote in plan.readers.iter_mut().chain(judges).flat_map(|role| &mut role.remote) {
            self.options(&mut remote.model.extra_body, false);
        }
        for system in &mut plan.systems {
            let setup = &mut system.setup;
            self.options(&mut setup.write_options, false);
            self.options(&mut system.read_options, false);
            let embedder = setup.bridge.iter_mut().flat_map(|bridge| &mut bridge.embedder);
            for model in setup.model.iter_mut().chain(embedder) {
                self.options(&mut model.extra_body, false);
            }
            let programs = setup.bridge.iter_mut().map(|bridge| &mut bridge.program);
            for program in programs.chain(system.runtime.iter_mut().map(|it| &mut it.program)) {
                self.program(program);
            }
        }
    }

    fn program(&mut self, Program { start, env, .. }: &mut Program) {
        for (name, value) in env {
            self.is_next = false;
            self.text(value);
            *value = self.mark(value, names_a_secret(name));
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
            Start::Module { .. } | Start::Maker { .. } => {}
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
        let piece = |piece: &str| {
            let word = piece.trim_end_matches(is_gap);
            self.word(word) + &piece[word.len()..]
        };
        let text: String = text.split_inclusive(is_gap).map(piece).collect();
        let traced = self.traced.clone();
        traced.iter().fold(text, |text, secret| text.replace(secret, &self.mark(secret, true)))
    }

    fn word(&mut self, word: &str) -> String {
        let is_scheme = ["bearer", "basic"].iter().any(|it| word.eq_ignore_ascii_case(it));
        if word.is_empty() || (is_scheme && self.is_next) {
            return word.to_owned();
        }
        let is_label = word.starts_with('-') || word.ends_with(':');
        let announces =
            word == "Bearer" || (is_label && !word.contains('=') && names_a_secret(word));
        let is_key = word.len() >= 20 && PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        if std::mem::replace(&mut self.is_next, announces) || is_key {
            return self.mark(word, true);
        }
        let (head, rest) = word.split_once("://").map_or((word, None), |(a, b)| (a, Some(b)));
        let mut signs = head.match_indices(['=', ':']).map(|(at, _)| at + 1);
        match (signs.find(|at| names_a_secret(&head[..*at])), rest) {
            (Some(at), _) => format!("{}{}", &word[..at], self.mark(&word[at..], true)),
            (None, Some(rest)) => format!("{head}://{}", self.address(rest)),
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
        let query = query.map(|query| format!("?{}", self.mark(query, false)));
        format!("{}{place}{}", user.unwrap_or_default(), query.unwrap_or_default())
    }

    fn mark(&mut self, secret: &str, is_sure: bool) -> String {
        if secret.is_empty() || secret.starts_with(MARK) {
            return secret.to_owned();
        }
        if is_sure && secret.len() >= SHORTEST_TRACED && !self.traced.iter().any(|it| it == secret)
        {
            self.traced.push(secret.to_owned());
        }
        let place = self.withheld.iter().position(|it| it == secret).unwrap_or_else(|| {
            self.withheld.push(secret.to_owned());
            self.withheld.len() - 1
        });
        format!("{MARK}{}]", place + 1)
    }
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || c == ';'
}

fn names_a_secret(name: &str) -> bool {
    let letters = name.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase();
    NAMES.split_whitespace().any(|ending| letters.ends_with(ending))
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
            (json!("Keep the key facts.\n\n"), json!("Keep the key facts.\n\n")),
        ] {
            let mut value = written;
            // A seeded sweep can be bundled again.
            (0..2).for_each(|_| Secrets::default().value(&mut value, false));
            let marked = published.to_string().replace("#1", "[withheld-1]");
            assert_eq!(value.to_string(), marked.replace("#2", "[withheld-2]"));
        }
    }
}
