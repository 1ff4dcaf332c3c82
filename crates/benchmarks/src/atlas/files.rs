//! Atlas's files: a folder for each horizon, and in it a file for each world.

use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question};
use memsweep_domain::plan::Protocol;
use serde::Deserialize;

use super::rubric::{AnswerType, Rubric};
use crate::benchmark::to_rubric_json;
use crate::load::json::{self, any_case, non_blank};
use crate::load::{self, Content, Conversation, Entry, Folder, HistoryPath, Role, Timeline};

#[derive(Deserialize)]
#[serde(expecting = "a world, as an object")]
struct World {
    sessions: Vec<Chat>,
    probes: Vec<Probe>,
}

#[derive(Deserialize)]
#[serde(expecting = "a session, as an object")]
struct Chat {
    id: String,
    /// A position in the order, not a real time.
    timestamp: u64,
    turns: Vec<Line>,
}

#[derive(Deserialize)]
#[serde(expecting = "a turn, as an object")]
struct Line {
    #[serde(deserialize_with = "any_case")]
    speaker: Role,
    text: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a probe, as an object")]
struct Probe {
    #[serde(deserialize_with = "non_blank")]
    id: String,
    #[serde(deserialize_with = "any_case")]
    pillar: String,
    subpillar: Option<String>,
    #[serde(deserialize_with = "non_blank")]
    question: String,
    #[serde(deserialize_with = "any_case")]
    answer_type: AnswerType,
    gold_answer: Gold,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `text`")]
struct Gold {
    /// The rules would pass any answer against an empty one.
    #[serde(deserialize_with = "non_blank")]
    text: String,
    /// Only generated worlds have these. `supporting_items` is free text, and points to no session.
    #[serde(default)]
    supporting_sessions: Vec<String>,
    #[serde(default)]
    incorrect_answers: Vec<String>,
}

pub(super) fn find(root: &Folder, horizon: &'static str) -> Result<Vec<HistoryPath>, BadInput> {
    let Some(folder) = root.horizon(&format!("{horizon}_test_set"))? else { return Ok(Vec::new()) };
    let world =
        |file: &Entry| HistoryPath { horizon, name: file.stem().into(), path: file.path.clone() };
    Ok(folder.json_files(|stem| stem.starts_with("benchmark_"), "probes").map(world).collect())
}

pub(super) fn read(
    HistoryPath { path, .. }: &HistoryPath,
    _: Protocol,
) -> Result<Content, BadInput> {
    let World { sessions, probes } = json::read(path)?;
    let mut chats: Vec<_> = sessions.into_iter().enumerate().collect();
    chats.sort_by_key(|(_, chat)| chat.timestamp);
    let conversations = chats.into_iter().map(|(index, chat)| Conversation {
        place: json::place(path, format_args!("sessions[{index}]")),
        id: chat.id,
        date: None,
        turns: chat.turns.into_iter().map(|line| line.speaker.says(line.text)).collect(),
    });
    let timeline = Timeline::new(path.display(), conversations)?;
    let placed = |(index, probe): (usize, Probe)| {
        let place = json::place(path, format_args!("probes[{index}]"));
        let question = probe.resolve(&timeline).map_err(|error| error.at(&place))?;
        Ok((place, question))
    };
    let questions = probes.into_iter().enumerate().map(placed).collect::<Result<_, BadInput>>()?;
    timeline.with_questions(path.display(), questions)
}

impl Probe {
    fn resolve(self, timeline: &Timeline) -> Result<Question, BadInput> {
        let Self { id, pillar, subpillar, question, answer_type, gold_answer } = self;
        let subpillar = subpillar.unwrap_or_default().trim().to_lowercase();
        let finer = [("answer_type", &*json::word(answer_type)), ("subpillar", &subpillar)];
        Ok(Question {
            id,
            query: Query { text: question, date: None },
            slices: load::slices(&pillar, &finer),
            evidence: timeline.locate_all(&gold_answer.supporting_sessions)?,
            rubric: to_rubric_json(&Rubric {
                gold: gold_answer.text,
                answer_type,
                incorrect_answers: gold_answer.incorrect_answers,
            }),
            ..Question::default()
        })
    }
}
