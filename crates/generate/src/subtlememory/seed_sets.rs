//! Reads records: memsweep's own, or those of the public sets that the paper seeds its cases from.
//!
//! The sets give questions and answers, not sentences, so a fact quotes its question.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use itertools::{Itertools, chain};
use memsweep_benchmarks::{mentions, read_records};
use memsweep_domain::{BadInput, Result, input};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::entries::{Claim, Record, overlap};

/// Enough of a file to hold its first record, whose keys tell the set.
const HEAD_BYTES: u64 = 1 << 20;
/// Each fact is a session, and all of a case's are evidence.
const MAX_FACTS: usize = 3;
const MAX_WRONG_ANSWERS: usize = 3;

/// Calls `take` for each record, with its place.
pub(super) fn read(file: &Path, take: &mut dyn FnMut(&str, Record) -> Result<()>) -> Result<()> {
    fn each<T: DeserializeOwned + Into<Record>>(
        file: &Path,
        take: &mut dyn FnMut(&str, Record) -> Result<()>,
    ) -> Result<()> {
        read_records(file, |place, record: T| take(place, record.into()))
    }
    let unreadable = |error| BadInput::new(format!("cannot be read: {error}")).at(file.display());
    let mut head = Vec::new();
    File::open(file)
        .and_then(|it| it.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(unreadable)?;
    let head = String::from_utf8_lossy(&head);
    let keys = ["subtype", "question_decomposition", "decomposition", "annotations", "firstAnswer"];
    match keys.into_iter().find(|key| head.contains(&format!("\"{key}\""))) {
        Some("question_decomposition") => each::<Musique>(file, take),
        Some("decomposition") => each::<FanOut>(file, take),
        Some("annotations") => each::<Ambig>(file, take),
        Some("firstAnswer") => {
            // As published it has bare NaNs, which are not JSON.
            let text = fs::read_to_string(file)
                .map_err(unreadable)?
                .replace("\": NaN", "\":NaN")
                .replace("\":NaN", "\":null");
            let all: Vec<Qacc> = serde_json::from_str(&text)
                .map_err(|error| input::from_serde(&error.to_string()).at(file.display()))?;
            let place = |index| format!("{}: [{index}]", file.display());
            all.into_iter().enumerate().try_for_each(|(index, it)| take(&place(index), it.into()))
        }
        _ => each::<Record>(file, take),
    }
}

fn record(set: &str, subtype: &str, question: String, facts: Vec<Claim>) -> Record {
    let about = Some(format!("the question \"{question}\""));
    Record {
        subtype: subtype.into(),
        topic: set.into(),
        about,
        question,
        facts,
        ..Record::default()
    }
}

fn answered(question: &str, answer: String) -> Claim {
    Claim {
        text: format!("The answer to \"{}\" is {answer}", question.trim()),
        answer,
        condition: None,
    }
}

/// MuSiQue: a chain of questions, in which `#1` is the answer to the first.
#[derive(Deserialize)]
struct Musique {
    question: String,
    answer: String,
    question_decomposition: Vec<Step>,
    paragraphs: Vec<Paragraph>,
}

#[derive(Deserialize)]
struct Step {
    question: String,
    answer: String,
}

#[derive(Deserialize)]
struct Paragraph {
    title: String,
}

impl From<Musique> for Record {
    fn from(
        Musique { question, answer, question_decomposition: steps, paragraphs }: Musique,
    ) -> Self {
        let claim = |step: &Step| {
            let earlier = steps.iter().enumerate().rev();
            let asked = earlier.fold(step.question.clone(), |text, (at, it)| {
                text.replace(&format!("#{}", at + 1), &it.answer)
            });
            let claim = answered(&asked, step.answer.clone());
            match asked.split_once(" >> ") {
                Some((subject, relation)) => {
                    Claim { text: format!("{subject}, {relation}: {}", step.answer), ..claim }
                }
                None => claim,
            }
        };
        let others =
            chain(steps.iter().map(|it| &it.answer), paragraphs.iter().map(|it| &it.title));
        let wrong_answers = rivals(&answer, others.cloned());
        let facts = steps.iter().map(claim).collect();
        Self { answer: Some(answer), wrong_answers, ..record("MuSiQue", "K>1", question, facts) }
    }
}

/// FanOutQA: a question that fans out into others, whose answers may be lists or tables.
#[derive(Deserialize)]
struct FanOut {
    question: String,
    answer: Value,
    decomposition: Vec<Self>,
}

impl From<FanOut> for Record {
    fn from(FanOut { question, answer, decomposition }: FanOut) -> Self {
        let facts = decomposition
            .iter()
            .map(|it| answered(&it.question, parts(&it.answer).join("; ")))
            .collect_vec();
        let parts = parts(&answer);
        let right = parts.join("; ");
        let wrong_answers = match answer {
            Value::Bool(it) => vec![self::parts(&Value::Bool(!it)).concat()],
            Value::Number(it) if it.is_u64() => {
                let number = it.as_u64().unwrap_or_default();
                rivals(
                    &right,
                    [number.abs_diff(1), number.saturating_add(1)]
                        .map(|it| it.to_string())
                        .into_iter(),
                )
            }
            _ if parts.len() > 1 => {
                let fewer = parts.iter().combinations(parts.len() - 1).take(MAX_WRONG_ANSWERS);
                fewer.map(|some| format!("only {}", some.into_iter().join("; "))).collect()
            }
            // The answer is one of those that a step lists.
            _ => {
                let lists = decomposition.iter().map(|it| self::parts(&it.answer));
                rivals(&right, lists.filter(|list| list.len() > 1).flatten())
            }
        };
        Self { answer: Some(right), wrong_answers, ..record("FanOutQA", "K>1", question, facts) }
    }
}

fn parts(answer: &Value) -> Vec<String> {
    match answer {
        Value::Object(all) => all
            .iter()
            .map(|(key, it)| format!("{key}: {}", parts(it).join(", ")))
            .sorted()
            .collect(),
        Value::Array(all) => all.iter().flat_map(parts).collect(),
        Value::String(text) => vec![text.clone()],
        Value::Bool(it) => vec![if *it { "yes" } else { "no" }.to_owned()],
        other => vec![other.to_string()],
    }
}

/// AmbigQA: a question with several readings, each with the aliases of its answer.
#[derive(Deserialize)]
struct Ambig {
    question: String,
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Annotation {
    #[serde(default, rename = "qaPairs")]
    readings: Vec<Reading>,
}

#[derive(Deserialize)]
struct Reading {
    question: String,
    answer: Vec<String>,
}

impl From<Ambig> for Record {
    fn from(Ambig { question, annotations }: Ambig) -> Self {
        let readings = annotations.into_iter().map(|it| it.readings).find(|it| !it.is_empty());
        let mut facts: Vec<Claim> = Vec::new();
        for Reading { question: reading, answer } in readings.unwrap_or_default() {
            let is_new = |alias: &String| !facts.iter().any(|it| overlap(alias, &it.answer));
            let Some(first) = answer.first().filter(|_| answer.iter().all(is_new)) else {
                continue;
            };
            // A reading may have several wordings, with bars between them.
            let reading = reading.split('|').next().unwrap_or_default().trim();
            let condition = Some(format!("in the sense of \"{reading}\""));
            facts.push(Claim { condition, ..answered(&question, first.clone()) });
        }
        facts.truncate(MAX_FACTS);
        // Without their readings the answers conflict. Half of the records are used so.
        let subtype = if question.len().is_multiple_of(2) { "Context" } else { "contradictory" };
        record("AmbigQA", subtype, question, facts)
    }
}

/// QACC: search results, and the answers that people found in them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Qacc {
    question: String,
    contexts: Vec<String>,
    first_answer: Option<String>,
    second_answer: Option<String>,
    third_answer: Option<String>,
    correct_answer: Option<String>,
    #[serde(default, rename = "ambigqa_answer")]
    reference_answers: Vec<String>,
}

impl From<Qacc> for Record {
    fn from(it: Qacc) -> Self {
        // One reader's choice is often mistaken, so it counts only where the reference agrees.
        let is_right =
            |answer: &String| it.reference_answers.iter().any(|right| overlap(answer, right));
        let answer = it.correct_answer.filter(is_right).unwrap_or_default().trim().to_owned();
        let found = chain!(it.first_answer, it.second_answer, it.third_answer);
        let wrong_answers = rivals(&answer, found.filter(|answer| !is_right(answer)));
        let supports = |text: &String| {
            mentions(text, &answer) && !wrong_answers.iter().any(|wrong| mentions(text, wrong))
        };
        let claim = |text| Claim { text, answer: answer.clone(), condition: None };
        let facts =
            it.contexts.into_iter().filter(supports).unique().take(MAX_FACTS).map(claim).collect();
        Self {
            answer: Some(answer),
            wrong_answers,
            ..record("QACC", "any_one", it.question, facts)
        }
    }
}

/// Those that can serve as wrong answers.
fn rivals(right: &str, others: impl Iterator<Item = String>) -> Vec<String> {
    others
        .map(|it| it.trim_matches([' ', ',']).to_owned())
        .filter(|it| !it.trim().is_empty() && !overlap(it, right))
        .unique()
        .take(MAX_WRONG_ANSWERS)
        .collect()
}
