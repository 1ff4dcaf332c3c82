//! BEAM's files: a folder for each chat, under one for its size.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question};
use memsweep_domain::plan::Protocol;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Rubric;
use crate::benchmark::to_rubric_json;
use crate::load::json::{self, Scalar, any_case, non_blank};
use crate::load::{self, Content, Conversation, Folder, HistoryPath, Role, Timeline};
use crate::reply::pattern;

const CHAT: &str = "chat.json";
/// So spelt upstream.
const SHORTENED_CHAT: &str = "chat_trunecated.json";
const OPENING_WORDS: usize = 20;

/// The generator's note at the end of a message, such as `->-> 2,N/A`.
static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s*->->\s*[0-9]+,[^\n]*\s*$"));

/// A session, or in the largest size, a list of them under the name of a plan.
#[derive(Deserialize)]
#[serde(expecting = "a batch, as an object")]
struct Batch {
    #[serde(default)]
    turns: Vec<Vec<Message>>,
    #[serde(rename = "batch_number")]
    _number: Option<Value>,
    #[serde(rename = "time_anchor")]
    _date: Option<Value>,
    #[serde(flatten)]
    plans: BTreeMap<String, Vec<Batch>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a message, as an object")]
struct Message {
    #[serde(deserialize_with = "any_case")]
    role: Role,
    content: String,
    id: Option<u64>,
    time_anchor: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a question, as an object")]
struct Probe {
    #[serde(deserialize_with = "non_blank")]
    question: String,
    rubric: Vec<Scalar>,
    difficulty: Option<String>,
    /// Message ids, in lists and objects of any depth.
    #[serde(default)]
    source_chat_ids: Value,
}

pub(super) fn find(root: &Folder, horizon: &'static str) -> Result<Vec<HistoryPath>, BadInput> {
    let chats = root.folder("chats")?;
    let Some(size) = chats.as_ref().unwrap_or(root).horizon(horizon)? else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for entry in size.folders() {
        let folder = Folder::open(&entry.path)?;
        if folder.entry(CHAT)?.or(folder.entry("probing_questions")?).is_some() {
            found.push(HistoryPath { horizon, name: entry.name.clone(), path: entry.path.clone() });
        }
    }
    Ok(found)
}

pub(super) fn read(found: &HistoryPath, protocol: Protocol) -> Result<Content, BadInput> {
    let folder = Folder::open(&found.path)?;
    let file = match folder.entry(SHORTENED_CHAT)?.filter(|_| protocol == Protocol::Paper) {
        Some(shortened) => &shortened.path,
        None => folder.required(CHAT)?,
    };
    let (timeline, messages) = read_chat(file, protocol)?;

    let probes =
        folder.folder("probing_questions")?.ok_or_else(|| folder.missing("probing_questions"))?;
    let file = probes.required("probing_questions.json")?;
    let mut questions = Vec::new();
    for (ability, probes) in json::read::<BTreeMap<String, Vec<Probe>>>(file)? {
        let ability = ability.trim().to_lowercase();
        for (index, probe) in probes.into_iter().enumerate() {
            let place = json::place(file, format_args!("{ability}[{index}]"));
            if probe.rubric.is_empty() {
                return Err(BadInput::new("the rubric is empty").at(place));
            }
            let cited = ids(&probe.source_chat_ids).into_iter().sorted().dedup().collect_vec();
            let (sessions, openings): (Vec<_>, Vec<_>) =
                cited.iter().filter_map(|id| messages.get(id).cloned()).unzip();
            let difficulty = probe.difficulty.unwrap_or_default().trim().to_lowercase();
            let question = Question {
                id: format!("{ability}-{}", index + 1),
                query: Query { text: probe.question.trim().to_owned(), date: None },
                slices: load::slices(&ability, &[("difficulty", &difficulty)]),
                evidence: timeline.locate_all(&sessions)?,
                caveat: (sessions.len() < cited.len())
                    .then(|| "its evidence names a message that the chat lacks".to_owned()),
                rubric: to_rubric_json(&Rubric {
                    items: probe.rubric.into_iter().map(|item| item.0).collect(),
                    is_ordering: ability == "event_ordering",
                    openings,
                    protocol,
                }),
                ..Question::default()
            };
            questions.push((place, question));
        }
    }
    timeline.with_questions(file.display(), questions)
}

/// By a message's id, its session and its first words.
type Messages = HashMap<u64, (String, String)>;

fn read_chat(file: &Path, protocol: Protocol) -> Result<(Timeline, Messages), BadInput> {
    let (mut conversations, mut by_id) = (Vec::new(), Messages::new());
    let batches = json::read::<Vec<Batch>>(file)?.into_iter().flat_map(|batch| {
        let planned = batch.plans.into_values().flatten().map(|batch| batch.turns);
        [batch.turns].into_iter().chain(planned).filter(|turns| !turns.is_empty())
    });
    for (index, batch) in batches.enumerate() {
        let (id, mut turns) = (index.to_string(), Vec::new());
        let place = json::place(file, format_args!("batch {}", index + 1));
        let day = batch.iter().flatten().find_map(|message| message.time_anchor.as_deref());
        let date = day.map(|day| load::parse_day(day, "%B-%d-%Y", "March-15-2024")).transpose();
        let date = date.map_err(|error| error.at(&place))?;
        for message in batch.into_iter().flatten() {
            let bare = MARK.replace(&message.content, "").into_owned();
            let opening = bare.split_whitespace().take(OPENING_WORDS).join(" ");
            by_id.extend(message.id.map(|number| (number, (id.clone(), opening))));
            turns.push(message.role.says(if protocol == Protocol::Paper {
                message.content
            } else {
                bare
            }));
        }
        conversations.push(Conversation { place, id, date, turns });
    }
    Ok((Timeline::new(file.display(), conversations.into_iter())?, by_id))
}

fn ids(nested: &Value) -> Vec<u64> {
    match nested {
        Value::Array(items) => items.iter().flat_map(ids).collect(),
        Value::Object(fields) => fields.values().flat_map(ids).collect(),
        other => other.as_u64().or_else(|| other.as_str()?.parse().ok()).into_iter().collect(),
    }
}
