//! The steps in which a model writes a case: its facts from the seed's, and its questions from its chats.

use itertools::{Itertools, izip};
use memsweep_benchmarks::{References, mentions};
use memsweep_domain::model::Template;
use memsweep_domain::{Failure, Key};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::case::{Draft, Subtype};
use crate::filter_stats::{Filter, FilterStats, Stage};
use crate::models::ModelClient;

const VARIANT: Filter = Filter(Stage::Variants, "a draft has each fact, with its value");
const QUESTIONS: Filter =
    Filter(Stage::Questions, "a draft has questions, with both kinds of answer");
const MAX_QUESTIONS: usize = 3;
const MAX_ANSWERS: usize = 3;

#[derive(Deserialize)]
struct Variant {
    facts: Vec<String>,
}

#[derive(Deserialize)]
struct Questions {
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    query: String,
    #[serde(deserialize_with = "texts")]
    correct_answers: Vec<String>,
    #[serde(deserialize_with = "texts")]
    incorrect_answers: Vec<String>,
}

/// A year or a count may come as a number.
fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
    Ok(Vec::<Value>::deserialize(deserializer)?.iter().take(MAX_ANSWERS).map(text).collect())
}

/// Gives a draft the writer's own facts, or says that it wrote none that will do.
pub(super) async fn write_facts(
    draft: &mut Draft,
    models: &ModelClient,
    stats: &FilterStats,
) -> Result<bool, Failure> {
    let Draft { key, case, scripts } = draft;
    let seeds =
        case.facts.iter().map(|(fact, said)| json!({ "seed": fact, "value": said.phrases[0] }));
    let brief = json!({ "case": case.description, "about_the_user": case.is_about_user, "facts": seeds.collect_vec() });
    let is_whole = |Variant { facts }: &Variant| {
        facts.len() == case.facts.len()
            && izip!(facts, &case.facts).all(|(fact, (_, said))| mentions(fact, &said.phrases[0]))
    };
    let request = format!("It must be true of your facts that {}.", case.subtype.relation());
    let written = ask(models, &models.options.prompts.variants, *key, brief, &request, |it| {
        stats.note(VARIANT, it.is_some_and(is_whole))
    })
    .await?;
    let Some(Variant { facts }) = written else { return Ok(false) };
    for (text, (fact, said), script) in izip!(facts, &mut case.facts, scripts) {
        said.line.clone_from(&text);
        said.phrases.truncate(1);
        (*fact, script.utterances) = (text, vec![said.clone()]);
    }
    Ok(true)
}

/// The writer's questions about a case and its chats, if it wrote any that will do.
pub(super) async fn write_questions(
    Draft { key, case, .. }: &Draft,
    chats: &str,
    models: &ModelClient,
    stats: &FilterStats,
) -> Result<Vec<(String, References)>, Failure> {
    let facts = case.facts.iter().map(|(fact, _)| fact).collect_vec();
    let brief = json!({ "case": case.description, "about_the_user": case.is_about_user, "facts": facts, "chats": chats });
    let request = match case.subtype {
        Subtype::Several => "Write one question that no single fact is enough to answer.",
        Subtype::AnyOne => "Write one question that any one of the facts is enough to answer.",
        Subtype::Temporal | Subtype::Context => {
            "Write one question for each time or situation. Each names its own, in other words than the fact."
        }
        Subtype::Contradictory(_) => {
            "Write one question on which two facts conflict, with no hint that they do. A correct answer \
             reports the conflict or asks which holds, and an incorrect one takes a side."
        }
    };
    let also = if case.needs_last_fact {
        " No question can be answered without the last fact."
    } else {
        ""
    };
    let request = format!("{request}{also}");
    let is_whole = |Questions { questions }: &Questions| {
        let has_text =
            |all: &[String]| !all.is_empty() && all.iter().all(|it| !it.trim().is_empty());
        let is_whole =
            |Question { query, correct_answers: right, incorrect_answers: wrong }: &Question| {
                !query.trim().is_empty()
                    && has_text(right)
                    && has_text(wrong)
                    && !right.iter().any(|it| wrong.contains(it))
            };
        !questions.is_empty() && questions.iter().all(is_whole)
    };
    let written = ask(models, &models.options.prompts.questions, *key, brief, &request, |it| {
        stats.note(QUESTIONS, it.is_some_and(is_whole))
    })
    .await?;
    let questions =
        written.into_iter().flat_map(|it| it.questions).unique_by(|it| it.query.clone());
    let read = |it: Question| {
        (it.query, References { right: it.correct_answers, wrong: it.incorrect_answers })
    };
    Ok(questions.take(MAX_QUESTIONS).map(read).collect())
}

/// Asks the writer for a JSON object, again while it will not do and rewrites are left.
async fn ask<T: DeserializeOwned>(
    models: &ModelClient,
    prompt: &Template,
    key: Key,
    mut brief: Value,
    request: &str,
    will_do: impl Fn(Option<&T>) -> bool,
) -> Result<Option<T>, Failure> {
    brief.sort_all_objects();
    let brief = format!("{brief:#}");
    for attempt in 0..=models.options.rewrites {
        let note = if attempt == 0 {
            ""
        } else {
            " An earlier reply broke the rules above, or was not that JSON."
        };
        let (key, request) = (Key::of("draft", &(key, attempt)), format!("{request}{note}"));
        let reply = models.write(prompt, key, None, &brief, &request).await?;
        let written = first_object(&reply);
        if will_do(written.as_ref()) {
            return Ok(written);
        }
    }
    Ok(None)
}

/// Models put fences and remarks around it.
fn first_object<T: DeserializeOwned>(reply: &str) -> Option<T> {
    let object_at =
        |(at, _)| serde_json::Deserializer::from_str(&reply[at..]).into_iter().next()?.ok();
    reply.match_indices('{').find_map(object_at)
}
