//! Sessions cut into the passages that the built-in systems keep.

use memsweep_domain::history::{Hit, Session};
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
    match unit {
        Unit::Turn => session.turns.iter().map(|turn| session.hit(turn.line())).collect(),
        Unit::Session => vec![session.hit(session.transcript())],
    }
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

/// Groups items in order, within a number of items and of bytes. A larger item goes alone.
pub(crate) fn batches<T>(
    items: impl Iterator<Item = T>,
    len: impl Fn(&T) -> usize,
    [max_items, max_bytes]: [usize; 2],
) -> Vec<Vec<T>> {
    let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        bytes += len(&item);
        match batches.last_mut() {
            Some(batch) if batch.len() < max_items && bytes <= max_bytes => batch.push(item),
            _ => {
                bytes = len(&item);
                batches.push(vec![item]);
            }
        }
    }
    batches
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
