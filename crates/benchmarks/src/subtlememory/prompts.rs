//! The reference's `prompts.yaml`, read as it is and turned into templates.

use std::collections::BTreeMap;

use memsweep_domain::job::Stage;
use memsweep_domain::model::Template;
use memsweep_domain::plan::NamedTemplate;
use memsweep_domain::{BadInput, input};
use serde::Deserialize;

use crate::placeholders::{Piece, pieces};

pub(super) const JUDGE: &str = include_str!("../../prompts/subtlememory/judge.jinja");
const PREFIX: &str = "answer_prompt_subtlememory_";
/// The one that the paper's main results use.
const DEFAULT: &str = "v2";

#[derive(Deserialize)]
struct File {
    llm_judge: Judge,
    online_api: Answers,
}

#[derive(Deserialize)]
struct Judge {
    system_prompt: String,
    user_prompt: String,
}

#[derive(Deserialize)]
struct Answers {
    default: BTreeMap<String, String>,
}

pub(super) fn read(yaml: &str, stage: Stage, key: Option<&str>) -> Result<NamedTemplate, BadInput> {
    let File { llm_judge, online_api } =
        serde_norway::from_str(yaml).map_err(|error| BadInput::new(error.to_string()))?;
    let (name, text) = if stage == Stage::Judge {
        // The reference sends its system prompt unformatted, doubled braces and all.
        let system = literal(llm_judge.system_prompt.trim());
        let user = convert(llm_judge.user_prompt.trim(), for_the_judge)?;
        let block = |name, text| format!("{{% block {name} %}}\n{text}\n{{% endblock %}}\n");
        ("reference", block("system", system) + &block("user", user))
    } else {
        let (name, text) = choose(&online_api.default, key.unwrap_or(DEFAULT))?;
        let fill = |name: &str| ["context", "question"].contains(&name).then(|| value(name));
        (name, convert(text, fill)?)
    };
    Ok(NamedTemplate { name: name.to_owned(), template: Template(text.into()) })
}

/// Finds a prompt by its key, name or version. The shortest match wins, since the others are backups.
fn choose<'a>(
    all: &'a BTreeMap<String, String>,
    key: &str,
) -> Result<(&'a str, &'a str), BadInput> {
    let named = all.iter().filter_map(|(key, text)| Some((key.strip_prefix(PREFIX)?, &**text)));
    let wanted = key.trim_start_matches(PREFIX);
    let fits = |(name, _): &(&str, &str)| format!("{name}_").starts_with(&format!("{wanted}_"));
    let unknown =
        || input::unknown("prompt", key, &named.clone().map(|it| it.0).collect::<Vec<_>>());
    named.clone().filter(fits).min_by_key(|(name, _)| name.len()).ok_or_else(unknown)
}

fn convert(text: &str, fill: impl Fn(&str) -> Option<String>) -> Result<String, BadInput> {
    let piece = |piece| match piece {
        Piece::Text(text) => Ok(literal(text)),
        Piece::Placeholder(name) => fill(name)
            .ok_or_else(|| BadInput::new(format!("memsweep has nothing for `{{{name}}}`"))),
    };
    pieces(text).map(piece).collect()
}

fn literal(text: &str) -> String {
    text.replace('{', &value("'{'"))
}

fn value(expression: &str) -> String {
    format!("{{{{ {expression} }}}}")
}

fn for_the_judge(name: &str) -> Option<String> {
    let list =
        |name, none| value(&format!("'- ' ~ {name}|join('\\n- ') if {name} else '({none})'"));
    // The reference has these three in its code and not in the file, so they are ours.
    let ours = |from, to| {
        let text = &JUDGE[JUDGE.find(from)?..];
        Some(text[..text.find(to)?].trim_end().to_owned())
    };
    Some(match name {
        "question" => value(name),
        "generated_answer" => value("answer"),
        "golden_answer" => value("correct_answers[0]"),
        "persona_str" => value("persona"),
        "accepted_correct_answers_block" => list("correct_answers", "none"),
        "known_incorrect_answers_block" => {
            list("incorrect_answers", "no explicit incorrect references provided")
        }
        "facts_block" => list("facts", "no facts provided"),
        "case_description_block" => value("case or '(none)'"),
        "relation_type" | "relation_subtype" | "topic" | "source" => {
            value(&format!("{name} or '(none)'"))
        }
        "persona_context_block" => ours("{% if persona %}", "Source: ")?,
        "source_guidance_block" => ours("Source: ", "Relation: ")?,
        "relation_guidance_block" => ours("Relation: ", "Topic: ")?,
        _ => return None,
    })
}
