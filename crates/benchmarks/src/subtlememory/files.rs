//! SubtleMemory's files: a bundle is any folder, at any depth, with a history and its cases.

use std::collections::HashSet;
use std::path::Path;

use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question, When};
use memsweep_domain::plan::Protocol;
use serde::{Deserialize, Serialize};

use super::rubric::Rubric;
use crate::benchmark::to_rubric_json;
use crate::load::json::{self, any_case, non_blank};
use crate::load::{self, Content, Conversation, Folder, HistoryPath, Message, Timeline};

pub(super) const SESSIONS: &str = "history_sessions.json";
pub(super) const CASES: &str = "bench_instances.json";

/// What the reference calls a bundle that is the root itself.
const ROOT: &str = "root";
/// A search that gets this far was pointed at the wrong folder.
const MAX_FOLDERS: usize = 10_000;
/// The subtypes that are not spelt in lower case.
const CAPITALIZED: [&str; 4] = ["K>1", "K=1", "Temporal", "Context"];

#[derive(Deserialize)]
#[serde(expecting = "a session, as an object")]
struct Chat {
    session_id: String,
    order: i64,
    timestamp: When,
    history: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(expecting = "a case, as an object")]
struct Case {
    #[serde(rename = "case_id", deserialize_with = "non_blank")]
    id: String,
    instance_id: String,
    #[serde(deserialize_with = "any_case")]
    relation_type: Relation,
    #[serde(deserialize_with = "any_case")]
    relation_subtype: String,
    #[serde(deserialize_with = "any_case")]
    source: String,
    topic: Option<String>,
    #[serde(rename = "case")]
    description: Option<String>,
    persona_str: Option<String>,
    facts: Vec<String>,
    session_ids: Vec<String>,
    qas: Vec<RawQuestion>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Relation {
    Complementary,
    Nuanced,
    Contradictory,
}

#[derive(Deserialize)]
#[serde(expecting = "a question, as an object")]
struct RawQuestion {
    #[serde(deserialize_with = "non_blank")]
    query: String,
    correct_answers: Vec<String>,
    incorrect_answers: Vec<String>,
}

pub(super) fn find(root: &Folder, horizon: &'static str) -> Result<Vec<HistoryPath>, BadInput> {
    // Ids hold the path below the root, and must not change when given the whole repository.
    let in_repository = root.path.join("data/subtlememory");
    let start = if in_repository.is_dir() { in_repository } else { root.path.clone() };

    let (mut found, mut visited, mut pending) = (Vec::new(), HashSet::new(), vec![(None, start)]);
    while let Some((name, path)) = pending.pop() {
        // Links can lead to one folder by two ways, or round in a circle.
        if !visited.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            continue;
        }
        if visited.len() > MAX_FOLDERS {
            return Err(BadInput::new(format!("there are over {MAX_FOLDERS} folders to search"))
                .hint("name the folder that holds the personas")
                .at(root.path.display()));
        }
        let folder = Folder::open(&path)?;
        let above = name.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
        let inner =
            folder.folders().map(|at| (Some(format!("{above}{}", at.name)), at.path.clone()));
        pending.extend(inner);
        // A folder with either file is a history, so that a missing one is reported.
        if folder.entry(SESSIONS)?.or(folder.entry(CASES)?).is_some() {
            let name = name.unwrap_or_else(|| ROOT.to_owned());
            found.push(HistoryPath { horizon, name, path });
        }
    }
    Ok(found)
}

pub(super) fn read(bundle: &HistoryPath, _: Protocol) -> Result<Content, BadInput> {
    let folder = Folder::open(&bundle.path)?;

    let (timeline, file) = (read_sessions(folder.required(SESSIONS)?)?, folder.required(CASES)?);

    let mut questions = Vec::new();
    for (index, case) in json::read::<Vec<Case>>(file)?.iter().enumerate() {
        for (number, asked) in case.qas.iter().enumerate() {
            let place = json::place(file, format_args!("[{index}].qas[{number}]"));
            let question = case.resolve(case.question_id(&bundle.name, number), asked, &timeline);
            questions.push((place.clone(), question.map_err(|error| error.at(place))?));
        }
    }
    timeline.with_questions(file.display(), questions)
}

fn read_sessions(file: &Path) -> Result<Timeline, BadInput> {
    let mut chats: Vec<_> = json::read::<Vec<Chat>>(file)?.into_iter().enumerate().collect();
    chats.sort_by(|(_, a), (_, b)| (a.order, &a.session_id).cmp(&(b.order, &b.session_id)));
    let turn = |Message { role, content }| role.says(content.trim().to_owned());
    let conversations = chats.into_iter().map(|(index, chat)| Conversation {
        place: json::place(file, format_args!("[{index}]")),
        id: chat.session_id.trim().to_owned(),
        date: Some(chat.timestamp),
        turns: chat.history.into_iter().map(turn).collect(),
    });
    Timeline::new(file.display(), conversations)
}

impl Case {
    /// The reference's id, as in `persona_0__unrelated_ctr_a_00057__unrelated_f87534c08894_qa0`.
    fn question_id(&self, bundle: &str, number: usize) -> String {
        let instance = Some(self.instance_id.trim()).filter(|id| !id.is_empty());
        let parts = bundle.split('/').chain([&*self.id, instance.unwrap_or(&self.id)]);
        format!("{}_qa{number}", parts.map(slug).collect::<Vec<_>>().join("__"))
    }

    fn resolve(
        &self,
        id: String,
        asked: &RawQuestion,
        timeline: &Timeline,
    ) -> Result<Question, BadInput> {
        let rubric = self.rubric(asked);
        if rubric.correct_answers.is_empty() {
            return Err(BadInput::new("the question has no correct answer"));
        }
        // The subtypes of a contradiction say only who spoke, and the paper reports them as one.
        let folded = self.relation_type == Relation::Contradictory;
        let subtype = if folded { &rubric.relation_type } else { &rubric.relation_subtype };
        let finer = [("subtype", &**subtype), ("source", &rubric.source), ("topic", &rubric.topic)];
        Ok(Question {
            id,
            query: Query { text: asked.query.trim().to_owned(), date: None },
            slices: load::slices(&rubric.relation_type, &finer),
            evidence: timeline.locate_all(&tidy(&self.session_ids))?,
            rubric: to_rubric_json(&rubric),
            ..Question::default()
        })
    }

    fn rubric(&self, asked: &RawQuestion) -> Rubric {
        let text = |given: Option<&str>| given.unwrap_or_default().trim().to_owned();
        let subtype = &*self.relation_subtype;
        let capitalized = CAPITALIZED.into_iter().find(|name| name.eq_ignore_ascii_case(subtype));
        Rubric {
            correct_answers: tidy(&asked.correct_answers),
            incorrect_answers: tidy(&asked.incorrect_answers),
            facts: tidy(&self.facts),
            case: text(self.description.as_deref()),
            relation_type: json::word(self.relation_type),
            relation_subtype: capitalized.unwrap_or(subtype).to_owned(),
            topic: text(self.topic.as_deref()),
            source: self.source.clone(),
            persona: text(self.persona_str.as_deref().filter(|_| self.source == "user-related")),
        }
    }
}

/// Trims each text, and drops those that are then empty.
fn tidy(texts: &[String]) -> Vec<String> {
    texts.iter().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()).collect()
}

fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("_").to_lowercase();
    if slug.is_empty() { "unknown".to_owned() } else { slug }
}
