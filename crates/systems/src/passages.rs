//! Sessions cut into the passages that the built-in systems keep.

use memsweep_domain::history::{Hit, Session, SessionId, Turn};
use serde::{Deserialize, Serialize};

/// How much of a session makes one passage.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    #[default]
    Turn,
    Session,
}

pub(crate) fn of(session: &Session, unit: Unit) -> Vec<Hit> {
    let texts: Vec<String> = match unit {
        Unit::Turn => session.turns.iter().map(Turn::line).collect(),
        Unit::Session => vec![session.transcript()],
    };
    let passage =
        |text| Hit { text, sessions: vec![session.id], date: session.date.clone(), score: None };
    texts.into_iter().map(passage).collect()
}

/// Cuts a text into pieces of at most `most` bytes, at spaces where it can, and loses nothing.
pub(crate) fn split(mut text: &str, most: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while text.len() > most {
        let fits = &text[..text.floor_char_boundary(most).max(text.ceil_char_boundary(1))];
        let (piece, rest) = text.split_at(fits.rfind([' ', '\n']).map_or(fits.len(), |at| at + 1));
        pieces.push(piece);
        text = rest;
    }
    pieces.extend((!text.is_empty()).then_some(text));
    pieces
}

/// The `top_k` passages with the highest scores. Of equals, the earlier comes first.
pub(crate) fn best(passages: &[Hit], mut scores: Vec<(usize, f32)>, top_k: usize) -> Vec<Hit> {
    scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    let hit = |(index, score): (usize, f32)| Hit { score: Some(score), ..passages[index].clone() };
    scores.into_iter().take(top_k).map(hit).collect()
}

/// The passages that came from these sessions, or from any.
pub(crate) fn from(passages: &[Hit], sessions: Option<&[SessionId]>) -> Vec<Hit> {
    let wanted = |id| sessions.is_none_or(|sessions| sessions.contains(id));
    passages.iter().filter(|passage| passage.sessions.iter().any(wanted)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn splitting_loses_nothing_and_keeps_to_the_size(text in "[a é🙂\n]{0,80}", most in 4..20usize) {
            let pieces = super::split(&text, most);
            prop_assert!(pieces.iter().all(|piece| (1..=most).contains(&piece.len())));
            prop_assert_eq!(pieces.concat(), text);
        }
    }
}
