//! Cutting a history into the writes that a service can take. No I/O.
//!
//! The same sessions always give the same steps, so a journal need only count them.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_domain::history::{Session, SessionId, Speaker, When};
use memsweep_domain::service::Capabilities;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::passages;

pub(super) enum Step<'a> {
    Add(Write<'a>),
    Flush(&'a Session),
}

impl Step<'_> {
    pub(super) fn session(&self) -> SessionId {
        match self {
            Self::Add(write) => write.session,
            Self::Flush(session) => session.id,
        }
    }
}

/// Some messages of one session.
pub(super) struct Write<'a> {
    pub(super) session: SessionId,
    /// Which of its session's writes it is, from 0.
    pub(super) part: usize,
    /// How many of its session's messages came before it.
    pub(super) offset: usize,
    /// Sessions that share a date are a minute apart, so that a service can tell their order.
    pub(super) time: Option<When>,
    pub(super) messages: Vec<(Speaker, &'a str)>,
}

impl Write<'_> {
    pub(super) fn session_name(&self) -> String {
        session_name(self.session)
    }

    /// Each message as `role` and `content`, plus extra fields that depend on its position.
    pub(super) fn messages(&self, more: impl Fn(usize, Speaker) -> Value) -> Value {
        let message = |(place, (speaker, text)): (usize, &(Speaker, &str))| {
            let mut message = more(place, *speaker);
            (message["role"], message["content"]) = (json!(speaker), json!(text));
            message
        };
        (self.offset..).zip(&self.messages).map(message).collect()
    }

    /// The messages as one text, for services that take a document.
    pub(super) fn transcript(&self) -> String {
        self.messages.iter().map(|(speaker, text)| format!("{speaker}: {text}")).join("\n")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct WrittenSession {
    pub(super) id: SessionId,
    pub(super) date: Option<When>,
    /// The ids that its writes made.
    pub(super) made: Vec<String>,
}

impl WrittenSession {
    pub(super) fn new(session: &Session) -> Self {
        Self { id: session.id, date: session.date.clone(), made: Vec::new() }
    }

    pub(super) fn named(id: SessionId) -> Self {
        Self { id, date: None, made: Vec::new() }
    }
}

pub(super) fn session_name(SessionId(number): SessionId) -> String {
    format!("session-{number:04}")
}

pub(super) fn session_of(name: &str) -> Option<SessionId> {
    name.strip_prefix("session-")?.parse().ok().map(SessionId)
}

pub(super) fn of(sessions: &[Session], can: Capabilities, flushes: bool) -> Vec<Step<'_>> {
    let (mut steps, mut earlier) = (Vec::new(), HashMap::<i64, i64>::new());
    for session in sessions {
        let time = session.date.as_ref().map(|date| {
            let before = earlier.entry(date.unix_seconds()).and_modify(|n| *n += 1).or_default();
            date.later(60 * *before)
        });
        let mut offset = 0;
        for (part, messages) in batches(session, can).into_iter().enumerate() {
            let write = Write { session: session.id, part, offset, time: time.clone(), messages };
            offset += write.messages.len();
            steps.push(Step::Add(write));
        }
        steps.extend((flushes && offset > 0).then_some(Step::Flush(session)));
    }
    steps
}

/// Skips blank messages, which some services refuse.
fn batches(session: &Session, can: Capabilities) -> Vec<Vec<(Speaker, &str)>> {
    let [messages, message_bytes, write_bytes] =
        [can.max_messages, can.max_message_bytes, can.max_write_bytes]
            .map(|n| n.unwrap_or(usize::MAX));
    let pieces = session.turns.iter().flat_map(|turn| {
        let texts = passages::split(&turn.text, message_bytes.min(write_bytes)).into_iter();
        texts.filter(|text| !text.trim().is_empty()).map(|text| (turn.speaker, text))
    });
    passages::batches(pieces, |(_, text)| text.len(), [messages, write_bytes])
}

#[cfg(test)]
mod tests {
    use memsweep_domain::history::Turn;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sessions_of_one_day_keep_their_order() {
        let session = |(number, date): (usize, &str)| {
            let turns = vec![Turn { speaker: Speaker::User, text: "Hello".into() }];
            Session { id: SessionId(number), date: date.parse().ok(), turns }
        };
        let sessions =
            (1..).zip(["2025-06-01", "2025-06-01", "2025-06-02"]).map(session).collect_vec();
        let times = of(&sessions, Capabilities::ALL, false).into_iter().map(|step| match step {
            Step::Add(write) => write.time.unwrap().wall_clock(),
            Step::Flush(_) => unreachable!(),
        });
        assert!(times.eq(["2025-06-01T00:00:00", "2025-06-01T00:01:00", "2025-06-02T00:00:00"]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn batches_keep_to_every_limit_and_lose_no_word(
            texts in prop::collection::vec("[ab é🙂\n]{0,60}", 0..12),
            (messages, message_bytes, write_bytes) in (1..5usize, 4..40usize, 4..90usize),
        ) {
            let speaker = |n: usize| Speaker::ALL[n % 2];
            let turns = texts.into_iter().enumerate().map(|(n, text)| Turn { speaker: speaker(n), text });
            let session = Session { id: SessionId(1), date: None, turns: turns.collect() };
            let can = Capabilities {
                max_messages: Some(messages),
                max_message_bytes: Some(message_bytes),
                max_write_bytes: Some(write_bytes),
                ..Capabilities::ALL
            };
            let batches = batches(&session, can);
            for batch in &batches {
                prop_assert!((1..=messages).contains(&batch.len()));
                prop_assert!(batch.iter().all(|(_, text)| text.len() <= message_bytes));
                prop_assert!(batch.iter().map(|(_, text)| text.len()).sum::<usize>() <= write_bytes);
            }
            let ink = |(speaker, text): (Speaker, &str)| {
                text.chars().filter(|c| !c.is_whitespace()).map(|c| (speaker, c)).collect_vec()
            };
            let said = session.turns.iter().flat_map(|turn| ink((turn.speaker, &turn.text)));
            prop_assert!(batches.concat().into_iter().flat_map(ink).eq(said));
        }
    }
}
