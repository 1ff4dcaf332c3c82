//! A folder with two files of JSON Lines: the sessions, and apart from them the questions.
//!
//! People write these, so an unknown key is refused: a misspelt one would be lost in silence.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use itertools::Itertools;
use memsweep_domain::history::{Query, Question, SessionId, When};
use memsweep_domain::{BadInput, input};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::message::Message;
use super::rubric::Rubric;
use crate::benchmark::to_rubric_json;
use crate::choice::Choice;
use crate::load::json::{Scalar, non_blank};
use crate::load::{self, Content, Conversation, Folder, Position, Sink, Timeline, records};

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
    answers: Option<Vec<Scalar>>,
    rubric: Option<Vec<Scalar>>,
    #[serde(alias = "options")]
    choices: Option<Vec<Scalar>>,
    unanswerable: Option<bool>,
    after_session: Option<Scalar>,
    after_message: Option<Scalar>,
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
    /// By a session's id: after each of its messages, how many turns it has had. Not all are turns.
    turns_after: HashMap<String, Vec<usize>>,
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
        let lines = histories.entry(name(chat.history.as_ref())).or_default();
        let id = id_or_number(chat.id, lines.conversations.len());
        let turns = chat.messages.iter().scan(0, |turns, message| {
            *turns += usize::from(message.0.is_some());
            Some(*turns)
        });
        lines.turns_after.insert(id.clone(), turns.collect());
        lines.conversations.push(Conversation {
            place: place.to_owned(),
            id,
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
        let indices: HashMap<_, _> = self.conversations.iter().map(|it| &*it.id).zip(0..).collect();
        let point = |(place, asked): &(String, RawQuestion)| {
            asked.point(&indices, &self.turns_after).map_err(|error| error.at(place))
        };
        let points: Vec<_> = self.questions.iter().map(point).try_collect()?;
        let mut timeline = Timeline::new(place, self.conversations.into_iter())?;
        timeline.split_at(&points.iter().flatten().copied().collect());
        let mut questions = Vec::new();
        for (index, ((place, asked), point)) in self.questions.into_iter().zip(points).enumerate() {
            let question =
                asked.resolve(index, point, &timeline).map_err(|error| error.at(&place))?;
            questions.push((place, question));
        }
        timeline.with_questions(place, questions)
    }
}

impl RawQuestion {
    /// Where it is asked, if that is not at the end. The maps are by a session's id.
    fn point(
        &self,
        indices: &HashMap<&str, usize>,
        turns_after: &HashMap<String, Vec<usize>>,
    ) -> Result<Option<Position>, BadInput> {
        let Some(Scalar(id)) = &self.after_session else {
            let error = BadInput::new("`after_message` needs `after_session`");
            return if self.after_message.is_some() { Err(error) } else { Ok(None) };
        };
        let Some((index, turns)) = indices.get(&**id).zip(turns_after.get(id)) else {
            let cause = format!(
                "`after_session` names session `{}`, which is missing",
                input::excerpt(id, 80)
            );
            return Err(BadInput::new(cause));
        };
        let message = self.after_message.as_ref().map_or(Some(turns.len()), |it| it.0.parse().ok());
        let passed = message.and_then(|message| turns.get(message.checked_sub(1)?));
        let error = || BadInput::new(format!("`after_message` must be from 1 to {}", turns.len()));
        Ok(Some((*index, *passed.ok_or_else(error)?)))
    }

    fn take_rubric(&mut self) -> Result<Rubric, BadInput> {
        let lists = [
            ("answers", &mut self.answers),
            ("rubric", &mut self.rubric),
            ("choices", &mut self.choices),
        ];
        let [answers, criteria, choices] = lists.map(|(key, list)| match list.take() {
            Some(list) if list.is_empty() => Err(BadInput::new(format!("`{key}` is empty"))),
            list => Ok(list.map(|list| list.into_iter().map(|text| text.0).collect_vec())),
        });
        let is_unanswerable = self.unanswerable.unwrap_or(false);
        match (self.answer.take(), answers?, criteria?, choices?, is_unanswerable) {
            (Some(gold), None, None, None, false) => Ok(Rubric::Answer(gold.0)),
            (Some(gold), None, None, Some(all), false) => Choice::new(all, &gold.0).map(Rubric::Choice),
            (None, Some(golds), None, None, false) => Ok(Rubric::Answers(golds)),
            (None, None, Some(criteria), None, false) => Ok(Rubric::Criteria(criteria)),
            (None, None, None, None, true) => Ok(Rubric::Unanswerable),
            (Some(_), .., true) => Err(BadInput::new("an unanswerable question cannot have an `answer`")),
            (None, None, None, _, false) => {
                let error = BadInput::new("the question has no `answer`");
                Err(error.hint("give one, or add \"unanswerable\": true"))
            }
            _ => Err(BadInput::new("the question can be judged in more than one way").hint(
                "give `answer`, `answers`, `rubric` or `unanswerable` alone, or `choices` with `answer`",
            )),
        }
    }

    fn resolve(
        mut self,
        index: usize,
        point: Option<Position>,
        timeline: &Timeline,
    ) -> Result<Question, BadInput> {
        let rubric = self.take_rubric()?;
        let category = self.category.map(|category| category.0.to_lowercase());
        if category.as_deref() == Some("all") {
            let error = BadInput::new("`all` is what reports call every category together");
            return Err(error.hint("give this one another name"));
        }
        let evidence: Vec<_> = self.evidence.into_iter().flatten().map(|id| id.0).collect();
        let cutoff = point.map(|point| timeline.cutoff(point)).transpose()?.flatten();
        let is_past = |session: &SessionId| cutoff.is_none_or(|last| session.0 <= last);
        if let Some(id) =
            evidence.iter().find(|id| timeline.locate(id).is_ok_and(|it| !is_past(&it)))
        {
            let id = input::excerpt(id, 80);
            return Err(BadInput::new(format!(
                "its evidence, session `{id}`, comes after the question"
            )));
        }
        let first_parts: Vec<_> = evidence.iter().map(|id| timeline.locate(id)).try_collect()?;
        let evidence = timeline.locate_all(&evidence)?.into_iter().filter(is_past).collect_vec();
        Ok(Question {
            id: id_or_number(self.id, index),
            query: Query { text: self.question.trim().to_owned(), date: self.date },
            slices: category.into_iter().collect(),
            continued: evidence.iter().copied().filter(|it| !first_parts.contains(it)).collect(),
            evidence,
            cutoff,
            choices: if let Rubric::Choice(choice) = &rubric { Some(choice.offer()) } else { None },
            rubric: to_rubric_json(&rubric),
            ..Question::default()
        })
    }
}
