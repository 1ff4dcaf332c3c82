//! Memora's files: a folder for each horizon and persona, with its questions and a file a session.

use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question, When};
use memsweep_domain::plan::Protocol;
use serde::Deserialize;
use serde_json::Value;

use super::evidence::{self, Forgotten, Operation};
use super::rubric::{Criterion, Kind, Rubric};
use crate::benchmark::to_rubric_json;
use crate::load::json::{self, any_case, non_blank};
use crate::load::{Content, Conversation, Folder, HistoryPath, Role, Timeline};

/// Only generated data has the last.
pub(super) const HORIZONS: [&str; 4] = ["weekly", "monthly", "quarterly", "yearly"];

const SESSIONS: &str = "conversations";
const QUESTIONS: &str = "evaluation_questions";

pub(super) const MISGRADED: &str =
    "asks how often a budget was exceeded, but is graded on how often it was met";

#[derive(Deserialize)]
#[serde(expecting = "a session, as an object")]
struct SessionFile {
    session_id: u64,
    date: When,
    conversation: Vec<Message>,
    operation: Option<String>,
    #[serde(default)]
    operation_details: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a turn, as an object")]
struct Message {
    #[serde(deserialize_with = "any_case")]
    speaker: Role,
    message: String,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `questions`")]
struct QuestionFile {
    questions: Tasks,
}

/// Unknown keys are refused here, since one would hide a whole task.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with a list for each task")]
struct Tasks {
    remembering: Vec<RawQuestion>,
    reasoning: Vec<RawQuestion>,
    recommending: Vec<RawQuestion>,
}

#[derive(Deserialize)]
#[serde(expecting = "a question, as an object")]
struct RawQuestion {
    #[serde(deserialize_with = "non_blank")]
    question_id: String,
    #[serde(deserialize_with = "non_blank")]
    question: String,
    question_date: When,
    memory_evidence: Value,
    forgetting_evidence: Option<ForgettingEvidence>,
    evaluation: Evaluation,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `forgotten_items`")]
struct ForgettingEvidence {
    forgotten_items: Vec<Forgotten>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `evaluation_questions`")]
struct Evaluation {
    evaluation_questions: Vec<RawCriterion>,
}

#[derive(Deserialize)]
#[serde(expecting = "a criterion, as an object")]
struct RawCriterion {
    #[serde(deserialize_with = "non_blank")]
    evaluation_question: String,
    #[serde(deserialize_with = "any_case")]
    expected_answer: Expected,
    #[serde(deserialize_with = "any_case")]
    evaluation_type: Kind,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expected {
    Yes,
    No,
}

pub(super) fn find(root: &Folder, horizon: &'static str) -> Result<Vec<HistoryPath>, BadInput> {
    let mut found = Vec::new();
    for entry in root.horizon(horizon)?.iter().flat_map(Folder::folders) {
        let folder = Folder::open(&entry.path)?;
        // A folder with either part is a history, so that a missing one is reported.
        if folder.entry(SESSIONS)?.is_some() || folder.json_file(QUESTIONS)?.is_some() {
            found.push(HistoryPath { horizon, name: entry.name.clone(), path: folder.path });
        }
    }
    Ok(found)
}

pub(super) fn parts(found: &HistoryPath) -> Result<(PathBuf, Folder), BadInput> {
    let folder = Folder::open(&found.path)?;
    let no_questions = || folder.missing(&format!("{QUESTIONS}_{}.json", found.name));
    let file = folder.json_file(QUESTIONS)?.ok_or_else(no_questions)?.path.clone();
    Ok((file, folder.folder(SESSIONS)?.ok_or_else(|| folder.missing(SESSIONS))?))
}

pub(super) fn session_files(folder: &Folder) -> impl Iterator<Item = &Path> {
    let is_numbered = |stem: &str| {
        stem.strip_prefix("session_").is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    folder.json_files(is_numbered, "conversation").map(|file| file.path.as_path())
}

pub(super) fn read(found: &HistoryPath, _: Protocol) -> Result<Content, BadInput> {
    let (ref file, sessions) = parts(found)?;
    let Tasks { remembering, reasoning, recommending } =
        json::read::<QuestionFile>(file)?.questions;
    let (timeline, operations, skipped) = read_sessions(&sessions)?;

    let HistoryPath { horizon, name, .. } = found;
    let caveat = (skipped > 0).then(|| {
        format!("{skipped} of the numbered sessions of {horizon} {name} are not in the data")
    });
    let mut questions = Vec::new();
    for (task, list) in
        [("remembering", remembering), ("reasoning", reasoning), ("recommending", recommending)]
    {
        for (index, asked) in list.into_iter().enumerate() {
            let place = json::place(file, format_args!("questions.{task}[{index}]"));
            let question = asked.resolve(task, &timeline, &operations);
            let mut question = question.map_err(|error| error.at(&place))?;
            question.caveat = question.caveat.or_else(|| caveat.clone());
            questions.push((place, question));
        }
    }
    timeline.with_questions(file.display(), questions)
}

/// Gives the sessions, their operations (kept apart, since they are the answer key), and how many
/// session numbers are skipped. A skipped number is no error: the published data has one.
fn read_sessions(folder: &Folder) -> Result<(Timeline, Vec<Operation>, u64), BadInput> {
    let mut files: Vec<(&Path, SessionFile)> = Vec::new();
    for file in session_files(folder) {
        files.push((file, json::read(file)?));
    }
    // A day has some twenty sessions, so only their ids order them.
    files.sort_by_key(|(_, session)| session.session_id);

    let last = files.last().map_or(0, |(_, session)| session.session_id);
    let skipped = last.saturating_sub(files.len() as u64);

    let mut operations = Vec::new();
    let conversations = files.into_iter().map(|(path, session)| {
        operations.push(Operation::new(session.operation.as_deref(), session.operation_details));
        let turns = session.conversation.into_iter().map(|turn| turn.speaker.says(turn.message));
        Conversation {
            place: path.display().to_string(),
            id: session.session_id.to_string(),
            date: Some(session.date),
            turns: turns.collect(),
        }
    });
    Ok((Timeline::new(folder.path.display(), conversations)?, operations, skipped))
}

impl RawQuestion {
    fn resolve(
        self,
        task: &str,
        timeline: &Timeline,
        operations: &[Operation],
    ) -> Result<Question, BadInput> {
        let listed = self.evaluation.evaluation_questions;
        let criterion = |raw: RawCriterion| Criterion {
            text: raw.evaluation_question,
            kind: raw.evaluation_type,
            passes_on: raw.expected_answer == Expected::Yes,
        };
        let criteria: Vec<_> = listed.into_iter().map(criterion).collect();
        if criteria.is_empty() {
            return Err(BadInput::new("the question has no criteria to be judged by"));
        }
        let evidence = evidence::current(&self.memory_evidence, timeline)?;
        let forgotten = self.forgetting_evidence.map(|all| all.forgotten_items).unwrap_or_default();
        let mut outdated = evidence::outdated(&forgotten, timeline, operations)?;
        outdated.retain(|session| !evidence.contains(session));
        let misgraded = self.question_id.starts_with("comparative_goal_exceeded")
            && criteria.iter().any(|criterion| criterion.text.contains("you met your"));
        Ok(Question {
            id: self.question_id,
            query: Query { text: self.question, date: Some(self.question_date) },
            slices: vec![task.to_owned()],
            evidence,
            outdated,
            rubric: to_rubric_json(&Rubric { criteria }),
            caveat: misgraded.then(|| MISGRADED.to_owned()),
            ..Question::default()
        })
    }
}
