//! PersonaMem's files. For each size, a sheet of questions, and the contexts that they are asked in.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use heck::ToSnakeCase;
use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question};
use memsweep_domain::input::excerpt;
use memsweep_domain::plan::Protocol;
use regex::{Captures, Regex};
use serde::Deserialize;

use super::Rubric;
use crate::benchmark::to_rubric_json;
use crate::choice::Choice;
use crate::load::json::any_case;
use crate::load::spreadsheet::{self, Row};
use crate::load::{self, Content, Conversation, Folder, Position, Role, Sink, Timeline, records};
use crate::reply::pattern;

const COLUMNS: [&str; 8] = [
    "persona_id",
    "question_id",
    "question_type",
    "user_question_or_message",
    "correct_answer",
    "all_options",
    "shared_context_id",
    "end_index_in_shared_context",
];

/// A string as Python writes it.
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)""#));
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"));

#[derive(Deserialize)]
#[serde(expecting = "a message, as an object")]
struct Message {
    #[serde(deserialize_with = "any_case")]
    role: Sender,
    content: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sender {
    /// Opens a session with the user's profile.
    System,
    User,
    Assistant,
}

pub(super) fn find(root: &Folder, horizon: &str) -> Result<Option<Folder>, BadInput> {
    for folder in [Folder::open(&root.path)?]
        .into_iter()
        .chain(root.folder(horizon)?)
        .chain(root.folder("data")?)
    {
        if folder.entry(&format!("questions_{horizon}.csv"))?.is_some() {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

pub(super) fn read(
    folder: &Folder,
    horizon: &str,
    protocol: Protocol,
    sink: Sink<'_>,
) -> Result<(), BadInput> {
    let sheet = folder.required(&format!("questions_{horizon}.csv"))?;
    let needed = COLUMNS.each_ref().map(std::slice::from_ref);
    let rows = spreadsheet::read_file(sheet, &needed)?.into_iter();
    let rows = rows.map(|row| (format!("{}:{}", sheet.display(), row.line), row));
    let mut by_context: HashMap<_, _> =
        rows.into_group_map_by(|(_, row)| row.get("shared_context_id").trim().to_lowercase());
    if by_context.is_empty() {
        return Err(BadInput::new("the file holds no questions").at(sheet.display()));
    }

    let contexts = folder.required(&format!("shared_contexts_{horizon}.jsonl"))?;
    records::each(contexts, |place, record: BTreeMap<String, Vec<Message>>| {
        for (id, messages) in record {
            let Some(rows) = by_context.remove(&id.to_lowercase()) else { continue };
            let name = format!("{}-{id:.8}", rows[0].1.get("persona_id").trim());
            sink(place.to_owned(), &name, history(place, messages, rows, protocol)?)?;
        }
        Ok(())
    })?;
    match by_context.into_iter().min_by_key(|(_, rows)| rows[0].1.line) {
        Some((id, rows)) => {
            let cause = format!("context `{}` is not in {}", excerpt(&id, 80), contexts.display());
            Err(BadInput::new(cause).at(&rows[0].0))
        }
        None => Ok(()),
    }
}

fn history(
    place: &str,
    messages: Vec<Message>,
    rows: Vec<(String, Row)>,
    protocol: Protocol,
) -> Result<Content, BadInput> {
    // Where the history stands after each message.
    let (mut conversations, mut positions) = (Vec::<Conversation>::new(), Vec::<Position>::new());
    for Message { role, content } in messages {
        if role == Sender::System || conversations.is_empty() {
            let (place, id) = (place.to_owned(), conversations.len().to_string());
            conversations.push(Conversation { place, id, date: None, turns: Vec::new() });
        }
        let (role, label) = match role {
            Sender::System | Sender::User => (Role::User, "User: "),
            Sender::Assistant => (Role::Assistant, "Assistant: "),
        };
        let index = conversations.len() - 1;
        let turns = &mut conversations[index].turns;
        turns.push(role.says(content.strip_prefix(label).unwrap_or(&content).to_owned()));
        positions.push((index, turns.len()));
    }
    let point = |(place, row): &(String, Row)| {
        let end = row.get("end_index_in_shared_context").trim();
        let point = end.parse::<usize>().ok().and_then(|end| positions.get(end.checked_sub(1)?));
        let cause = || {
            let (end, most) = (excerpt(end, 80), positions.len());
            format!("`end_index_in_shared_context` is `{end}`, and must be from 1 to {most}")
        };
        point.copied().ok_or_else(|| BadInput::new(cause()).at(place))
    };
    let points: Vec<_> = rows.iter().map(point).try_collect()?;
    let mut timeline = Timeline::new(place, conversations.into_iter())?;
    timeline.split_at(&points.iter().copied().collect());

    let mut questions = Vec::new();
    for ((place, row), point) in rows.into_iter().zip(points) {
        let asked = timeline.cutoff(point).and_then(|cutoff| question(&row, cutoff, protocol));
        let asked = asked.map_err(|error| error.at(&place))?;
        questions.push((place, asked));
    }
    timeline.with_questions(place, questions)
}

fn question(row: &Row, cutoff: Option<usize>, protocol: Protocol) -> Result<Question, BadInput> {
    if let Some(column) = COLUMNS.iter().find(|column| row.get(column).trim().is_empty()) {
        return Err(BadInput::new(format!("`{column}` is empty")));
    }
    let choice = Choice::new(options(row.get("all_options"))?, row.get("correct_answer"))?;
    Ok(Question {
        id: row.get("question_id").trim().to_owned(),
        query: Query { text: row.get("user_question_or_message").trim().to_owned(), date: None },
        slices: load::slices(
            &row.get("question_type").to_snake_case(),
            &[("topic", &row.get("topic").to_snake_case())],
        ),
        cutoff,
        choices: Some(choice.offer()),
        rubric: to_rubric_json(&Rubric { choice, protocol }),
        ..Question::default()
    })
}

/// Reads a Python list of strings that begin `(a) `, `(b) ` and so on.
fn options(list: &str) -> Result<Vec<String>, BadInput> {
    let unescape = |escape: &Captures<'_>| match &escape[0][1..] {
        "n" => '\n'.into(),
        "r" => '\r'.into(),
        "t" => '\t'.into(),
        one if one.chars().count() == 1 => one.to_owned(),
        code => {
            let number = u32::from_str_radix(&code[1..], 16).ok();
            number.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER).into()
        }
    };
    let option = |(literal, letter): (Captures<'_>, char)| {
        let text = ESCAPE.replace_all(literal.iter().flatten().last()?.as_str(), unescape);
        Some(text.strip_prefix(&format!("({letter})"))?.trim().to_owned())
    };
    let options: Option<_> = LITERAL.captures_iter(list).zip('a'..).map(option).collect();
    options.ok_or_else(|| BadInput::new("`all_options` is no list of options from (a) on"))
}
