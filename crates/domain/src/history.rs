//! What a benchmark holds.
//!
//! A system is handed [`Session`]s and a [`Query`], and hands back [`Hit`]s. None of the three has
//! a field for a gold answer, evidence or a label: those live in [`Question`], which no system sees.

use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::when::When;

/// One persona at one horizon: ordered sessions, and the questions about them.
#[derive(Debug, Clone, PartialEq)]
pub struct History {
    /// The benchmark's split, or `full` if it has none.
    pub horizon: String,
    pub name: String,
    /// In the order in which they happened.
    pub sessions: Vec<Session>,
    /// In the order of their cut-offs. Their ids are unique within this history.
    pub questions: Vec<Question>,
}

/// A session's place in its history, from 1. A benchmark's own ids can give the answer away.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub usize);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub date: Option<When>,
    /// In order. Speakers need not alternate.
    pub turns: Vec<Turn>,
}

impl Session {
    pub fn transcript(&self) -> String {
        transcript(&self.turns)
    }

    /// A part of it, or all, as a hit.
    pub fn hit(&self, text: String) -> Hit {
        Hit { text, sessions: vec![self.id], date: self.date.clone(), score: None }
    }
}

/// Turns, one a line.
pub fn transcript(turns: &[Turn]) -> String {
    turns.iter().map(Turn::line).collect::<Vec<_>>().join("\n")
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub speaker: Speaker,
    pub text: String,
}

impl Turn {
    /// What was said, after who said it.
    pub fn line(&self) -> String {
        match self.speaker {
            Speaker::User => format!("User: {}", self.text),
            Speaker::Assistant => format!("Assistant: {}", self.text),
        }
    }
}

crate::words! {
    Speaker as "speaker" {
        User = "user",
        Assistant = "assistant",
    }
}

/// The part of a question that a system may see.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub text: String,
    /// The day on which it is asked, if the benchmark says. Never a filter.
    pub date: Option<When>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The benchmark's own id.
    pub id: String,
    pub query: Query,
    /// The slices that it counts in, besides `all`. The first is the benchmark's main one (a task,
    /// pillar or relation type); the rest carry their dimension, as in `subtype:Temporal`.
    pub slices: Vec<String>,
    /// The sessions that hold the answer, in order. Empty if the data names none.
    pub evidence: Vec<SessionId>,
    /// The sessions that stated something which no longer holds, in order.
    pub outdated: Vec<SessionId>,
    /// What an answer is judged against. Only the benchmark that loaded it can read it.
    pub rubric: serde_json::Value,
    /// A known fault of this question, which reports count and quote.
    pub caveat: Option<String>,
    /// If it is asked in mid-history, the number of sessions that came before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cutoff: Option<usize>,
    /// The evidence sessions that go on from the one before, where another question's cut-off split it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub continued: Vec<SessionId>,
    /// Its options as the reader is shown them. A search goes without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choices: Option<Box<str>>,
}

impl Query {
    /// What a reader or an agent is asked, given the question's [`Question::choices`].
    pub fn with_choices(mut self, choices: Option<&str>) -> Self {
        self.text.extend(choices.into_iter().flat_map(|choices| ["\n\n", choices]));
        self
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub text: String,
    /// The sessions that it came from, as far as the system can tell.
    pub sessions: Vec<SessionId>,
    pub date: Option<When>,
    /// The system's own measure of relevance. Kept for people; no prompt shows it.
    pub score: Option<f32>,
}
