//! A folder with two files of JSON Lines: the sessions, and apart from them the questions.
//!
//! People write these, so an unknown key is refused: a misspelt one would be lost in silence.

use std::collections::BTreeMap;
use std::path::Path;

use memsweep_domain::history::{Query, Question, When};
use memsweep_domain::{BadInput, input};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::message::Message;
use super::rubric::Rubric;
use crate::benchmark::to_rubric_json;
use crate::load::json::{Scalar, non_blank};
use crate::load::{self, Content, Conversation, Folder, Sink, Timeline, records};

const SESSIONS: &str = "sessions.jsonl";
const QUESTIONS: &str = "questions.jsonl";
/// The history of the lines that name none.
const DEFAULT: &str = "default";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a session, as an object")]
struct Chat {
    history: Option<Scalar>,
    id: Option<Scalar>,
    date: Option<When>,
    #[serde(alias = "conversations", alias = "chat_messages", alias = "contents")]
    messages: Vec<Message>,
    #[serde(rename = "meta")]
    _meta: Option<IgnoredAny>,
    // What a logged request or a fine-tuning file has beside its messages.
    #[serde(rename = "model")]
    _model: Option<IgnoredAny>,
    #[serde(rename = "system")]
    _system: Option<IgnoredAny>,
    #[serde(rename = "title")]
    _title: Option<IgnoredAny>,
    #[serde(rename = "tools")]
    _tools: Option<IgnoredAny>,
    #[serde(rename = "parallel_tool_calls")]
    _parallel_tool_calls: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a question, as an object")]
struct RawQuestion {
    history: Option<Scalar>,
    id: Option<Scalar>,
    #[serde(deserialize_with = "non_blank")]
    question: String,
    answer: Option<Scalar>,
    unanswerable: Option<bool>,
    evidence: Option<Vec<Scalar>>,
    category: Option<Scalar>,
    date: Option<When>,
    #[serde(rename = "meta")]
    _meta: Option<IgnoredAny>,
}

/// One history's lines, in the files' order.
#[derive(Default)]
struct Lines {
    conversations: Vec<Conversation>,
    /// Each with its place.
    questions: Vec<(String, RawQuestion)>,
}

pub(super) fn read(root: &Path, sink: Sink<'_>) -> Result<(), BadInput> {
    let folder = Folder::open(root)?;
    if folder.entry(SESSIONS)?.or(folder.entry(QUESTIONS)?).is_none() {
        return Err(load::no_data("this benchmark", root, &format!("{SESSIONS} and {QUESTIONS}")));
    }

    let mut histories = BTreeMap::<String, Lines>::new();
    records::each(folder.required(SESSIONS)?, |place, chat: Chat| {
        if chat.messages.is_empty() {
            return Err(BadInput::new("the session has no messages"));
        }
        let own = &mut histories.entry(name(chat.history.as_ref())).or_default().conversations;
        own.push(Conversation {
            place: place.to_owned(),
            id: id_or_number(chat.id, own.len()),
            date: chat.date,
            turns: chat.messages.into_iter().filter_map(|message| message.0).collect(),
        });
        Ok(())
    })?;
    records::each(folder.required(QUESTIONS)?, |place, asked: RawQuestion| {
        let name = name(asked.history.as_ref());
        let Some(lines) = histories.get_mut(&name) else {
            let known: Vec<_> = histories.keys().map(String::as_str).collect();
            let error = input::unknown("history", &name, &known);
            let unnamed = asked.history.is_none().then(|| "missing key `history`".to_owned());
            return Err(BadInput { cause: unnamed.unwrap_or(error.cause), ..error });
        };
        lines.questions.push((place.to_owned(), asked));
        Ok(())
    })?;

    histories.into_iter().try_for_each(|(name, lines)| {
        let place = lines.conversations[0].place.clone();
        if lines.questions.is_empty() {
            let cause = format!("no question is about history `{}`", input::excerpt(&name, 80));
            return Err(BadInput::new(cause).hint("check its name, or remove its lines").at(place));
        }
        sink(place.clone(), &name, lines.resolve(&place)?)
    })
}

fn name(history: Option<&Scalar>) -> String {
    history.map_or(DEFAULT, |name| &name.0).to_lowercase()
}

fn id_or_number(id: Option<Scalar>, index: usize) -> String {
    id.map_or_else(|| (index + 1).to_string(), |id| id.0)
}

impl Lines {
    fn resolve(mut self, place: &str) -> Result<Content, BadInput> {
        let time = |chat: &Conversation| chat.date.as_ref().map(When::unix_seconds);
        match self.conversations.iter().find(|chat| chat.date.is_none()) {
            None => self.conversations.sort_by_key(time),
            Some(_) if self.conversations.iter().filter_map(time).is_sorted() => {}
            Some(undated) => {
                let cause =
                    "this session has no `date`, and its history's lines are not in date order";
                let hint = "give it a date, or put the lines in the order in which they happened";
                return Err(BadInput::new(cause).hint(hint).at(&undated.place));
            }
        }
        let timeline = Timeline::new(place, self.conversations.into_iter())?;
        let mut questions = Vec::new();
        for (index, (place, asked)) in self.questions.into_iter().enumerate() {
            let question = asked.resolve(index, &timeline).map_err(|error| error.at(&place))?;
            questions.push((place, question));
        }
        timeline.with_questions(place, questions)
    }
}

impl RawQuestion {
    fn resolve(self, index: usize, timeline: &Timeline) -> Result<Question, BadInput> {
        let rubric = match (self.answer, self.unanswerable.unwrap_or(false)) {
            (Some(gold), false) => Rubric::Answer(gold.0),
            (None, true) => Rubric::Unanswerable,
            (Some(_), true) => {
                return Err(BadInput::new("an unanswerable question cannot have an `answer`"));
            }
            (None, false) => {
                let error = BadInput::new("the question has no `answer`");
                return Err(error.hint("give one, or add \"unanswerable\": true"));
            }
        };
        let category = self.category.map(|category| category.0.to_lowercase());
        if category.as_deref() == Some("all") {
            let error = BadInput::new("`all` is what reports call every category together");
            return Err(error.hint("give this one another name"));
        }
        let evidence: Vec<_> = self.evidence.into_iter().flatten().map(|id| id.0).collect();
        Ok(Question {
            id: id_or_number(self.id, index),
            query: Query { text: self.question.trim().to_owned(), date: self.date },
            slices: category.into_iter().collect(),
            evidence: timeline.locate_all(&evidence)?,
            outdated: Vec::new(),
            rubric: to_rubric_json(&rubric),
            caveat: None,
        })
    }
}
