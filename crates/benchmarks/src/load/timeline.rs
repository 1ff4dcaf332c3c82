//! One history's sessions, renumbered so that no id can give an answer away.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;

use jiff::fmt::strtime::BrokenDownTime;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Question, Session, SessionId, Speaker, Turn, When};
use memsweep_domain::input::excerpt;
use serde::Deserialize;

use super::json::any_case;

/// Two million tokens. Systems index a message whole, so a longer one stalls a worker.
const MAX_TEXT_MEGABYTES: usize = 8;

pub(crate) type Content = (Vec<Session>, Vec<Question>);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[serde(alias = "user_agent")]
    User,
    #[serde(alias = "ai_agent")]
    Assistant,
}

impl Role {
    pub(crate) fn says(self, text: String) -> Turn {
        let speaker = match self {
            Self::User => Speaker::User,
            Self::Assistant => Speaker::Assistant,
        };
        Turn { speaker, text }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a message, as an object")]
pub(crate) struct Message {
    #[serde(deserialize_with = "any_case")]
    pub(crate) role: Role,
    pub(crate) content: String,
}

/// Parses a date and time in a `strftime` format. An error shows the `example`.
pub(crate) fn parse_time(text: &str, format: &str, example: &str) -> Result<When, BadInput> {
    let read = BrokenDownTime::parse(format, text.trim()).and_then(|mut parts| {
        // If the weekday contradicts the date, the date wins.
        parts.set_weekday(None);
        parts.to_datetime()
    });
    let time = read.map_err(|_| {
        BadInput::new(format!("`{}` is not a date", excerpt(text, 80)))
            .hint(format!("write it as {example}"))
    })?;
    time.to_string().parse()
}

/// A session that still has the benchmark's own id.
pub(crate) struct Conversation {
    pub(crate) place: String,
    pub(crate) id: String,
    pub(crate) date: Option<When>,
    pub(crate) turns: Vec<Turn>,
}

/// Sessions in order, and a map from the benchmark's ids to ours.
pub(crate) struct Timeline {
    sessions: Vec<Session>,
    ids: HashMap<String, (SessionId, String)>,
}

impl Timeline {
    /// Numbers the conversations, which come in order from `source`.
    pub(crate) fn new(
        source: impl Display,
        conversations: impl Iterator<Item = Conversation>,
    ) -> Result<Self, BadInput> {
        let (mut sessions, mut ids) = (Vec::new(), HashMap::new());
        for Conversation { place, id, date, turns } in conversations {
            if let Some((_, first)) = ids.get(&id) {
                let cause = format!("session `{}` is also in {first}", excerpt(&id, 80));
                return Err(BadInput::new(cause).at(place));
            }
            turns.iter().try_for_each(|turn| check_length("a message", &turn.text, &place))?;
            let position = SessionId(sessions.len() + 1);
            ids.insert(id, (position, place));
            sessions.push(Session { id: position, date, turns });
        }
        if sessions.is_empty() {
            return Err(BadInput::new("the history has no sessions").at(source));
        }
        Ok(Self { sessions, ids })
    }

    pub(crate) fn locate(&self, id: &str) -> Result<SessionId, BadInput> {
        self.ids.get(id).map(|(position, _)| *position).ok_or_else(|| missing_evidence(id))
    }

    /// Our ids for several of the benchmark's: in order, each once.
    pub(crate) fn locate_all(&self, ids: &[String]) -> Result<Vec<SessionId>, BadInput> {
        let located: BTreeSet<_> =
            ids.iter().map(|id| self.locate(id)).collect::<Result<_, _>>()?;
        Ok(located.into_iter().collect())
    }

    /// Completes the history with the questions of `source`, each with the place where it was read.
    pub(crate) fn with_questions(
        self,
        source: impl Display,
        questions: Vec<(String, Question)>,
    ) -> Result<Content, BadInput> {
        if questions.is_empty() {
            return Err(BadInput::new("the history has no questions").at(source));
        }
        for (place, question) in &questions {
            check_length("a question", &question.query.text, place)?;
        }
        let mut ids = HashSet::new();
        if let Some((place, again)) = questions.iter().find(|(_, next)| !ids.insert(&next.id)) {
            let cause = format!("two questions have the id `{}`", excerpt(&again.id, 160));
            return Err(BadInput::new(cause).at(place));
        }
        Ok((self.sessions, questions.into_iter().map(|(_, question)| question).collect()))
    }
}

fn check_length(what: &str, text: &str, place: &str) -> Result<(), BadInput> {
    if text.len() <= MAX_TEXT_MEGABYTES << 20 {
        return Ok(());
    }
    let cause = format!("{what} is longer than the limit of {MAX_TEXT_MEGABYTES} MB");
    Err(BadInput::new(cause).at(place).hint("split it, or leave it out"))
}

pub(crate) fn missing_evidence(id: &str) -> BadInput {
    BadInput::new(format!("the evidence names session `{}`, which is missing", excerpt(id, 80)))
}
