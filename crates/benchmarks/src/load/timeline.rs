//! One history's sessions, renumbered so that no id can give an answer away.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::ops::Range;

use itertools::Itertools;
use jiff::fmt::strtime::BrokenDownTime;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Question, Session, SessionId, Speaker, Turn, When};
use memsweep_domain::input::excerpt;
use serde::Deserialize;

use super::json::any_case;

/// Two million tokens. Systems index a message whole, so a longer one stalls a worker.
const MAX_TEXT_MEGABYTES: usize = 8;
/// A memory is saved at each, and each job's key lists those before it.
const MAX_CUTOFFS: usize = 1000;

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

/// The same for a day alone, which may also be written in any of the usual ways.
pub(crate) fn parse_day(text: &str, format: &str, example: &str) -> Result<When, BadInput> {
    let day = jiff::civil::Date::strptime(format, text.trim());
    let read = day.map_or_else(|_| text.parse(), |day| day.to_string().parse());
    read.map_err(|error: BadInput| error.hint(format!("write it as {example}")))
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
    /// Each one's index among the conversations, and its place.
    ids: HashMap<String, (usize, String)>,
    /// Where each session ends.
    ends: Vec<Position>,
}

/// A point in a history: the index of a conversation, and how many of its turns have passed.
pub(crate) type Position = (usize, usize);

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
            ids.insert(id, (sessions.len(), place));
            sessions.push(Session { id: SessionId(sessions.len() + 1), date, turns });
        }
        if sessions.is_empty() {
            return Err(BadInput::new("the history has no sessions").at(source));
        }
        let ends = sessions.iter().map(|session| session.turns.len()).enumerate().collect();
        Ok(Self { sessions, ids, ends })
    }

    /// Makes two sessions of any that one of these points is inside, so that each is a session's end.
    pub(crate) fn split_at(&mut self, points: &BTreeSet<Position>) {
        self.ends.clear();
        for (index, Session { date, turns, .. }) in
            std::mem::take(&mut self.sessions).into_iter().enumerate()
        {
            let length = turns.len();
            let inner = points.range((index, 1)..(index, length.max(1))).map(|(_, turns)| *turns);
            let (mut turns, mut start) = (turns.into_iter(), 0);
            for end in inner.chain([length]) {
                let turns = turns.by_ref().take(end - std::mem::replace(&mut start, end)).collect();
                let id = SessionId(self.sessions.len() + 1);
                self.sessions.push(Session { id, date: date.clone(), turns });
                self.ends.push((index, end));
            }
        }
    }

    /// The [`Question::cutoff`] of one that is asked at this point.
    pub(crate) fn cutoff(&self, point: Position) -> Result<Option<usize>, BadInput> {
        match self.ends.partition_point(|end| *end <= point) {
            0 => Err(BadInput::new("no message comes before the cut-off")),
            sessions => Ok((sessions < self.sessions.len()).then_some(sessions)),
        }
    }

    /// The first of the sessions that a conversation has become.
    pub(crate) fn locate(&self, id: &str) -> Result<SessionId, BadInput> {
        self.parts_of(id).map(|parts| SessionId(parts.start + 1))
    }

    /// Our ids for several of the benchmark's: in order, each once.
    pub(crate) fn locate_all(&self, ids: &[String]) -> Result<Vec<SessionId>, BadInput> {
        let parts = ids.iter().map(|id| self.parts_of(id)).flatten_ok();
        let located: BTreeSet<_> = parts.collect::<Result<_, _>>()?;
        Ok(located.into_iter().map(|index| SessionId(index + 1)).collect())
    }

    fn parts_of(&self, id: &str) -> Result<Range<usize>, BadInput> {
        let (index, _) = self.ids.get(id).ok_or_else(|| missing_evidence(id))?;
        let before = |index: usize| self.ends.partition_point(|(of, _)| *of < index);
        Ok(before(*index)..before(index + 1))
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
        let mut questions = questions.into_iter().map(|(_, question)| question).collect_vec();
        questions.sort_by_key(|question| question.cutoff.unwrap_or(usize::MAX));
        if questions.iter().filter_map(|question| question.cutoff).dedup().count() > MAX_CUTOFFS {
            let cause = format!("the history's questions have more than {MAX_CUTOFFS} cut-offs");
            return Err(BadInput::new(cause).at(source));
        }
        Ok((self.sessions, questions))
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
