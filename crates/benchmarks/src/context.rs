//! The context that an answer model reads. The standard layout is alike for every system.

use std::num::NonZeroUsize;

use memsweep_domain::history::{Hit, When};
use memsweep_domain::job::Recall;
use memsweep_domain::overrides::Layout;

use crate::placeholders::{Piece, pieces};

/// Contexts are sized by this, and not by a tokenizer, so that a size is the same for every reader.
pub const BYTES_PER_TOKEN: usize = 4;
const JOINER: &str = "\n\n";
const IF_EMPTY: &str = "Nothing was found in memory.";

/// The standard layout, with no session or date above a hit.
pub fn without_headers() -> Layout {
    let [entry, joiner, if_empty] = ["{text}", JOINER, IF_EMPTY].map(str::to_owned);
    Layout { entry, joiner, if_empty, answer_if_empty: None }
}

/// The size of what [`lay_out`] gives, or 0 with no hits.
pub fn context_tokens(hits: &[Hit], cut: usize, layout: Option<&Layout>) -> usize {
    if hits.is_empty() { 0 } else { lay_out(hits, cut, layout).len().div_ceil(BYTES_PER_TOKEN) }
}

/// Keeps as much as fits in this layout: the best hits of a search, or the end of a whole
/// history. The last one to fit is cut short, or a system of long hits would be left with none.
pub fn cut_to_budget(
    mut hits: Vec<Hit>,
    recall: &Recall,
    tokens: NonZeroUsize,
    layout: Option<&Layout>,
) -> Vec<Hit> {
    let keeps_end = *recall == Recall::Everything;
    let mut left = tokens.get().saturating_mul(BYTES_PER_TOKEN);
    let joiner = layout.map_or(JOINER, |layout| &layout.joiner);
    let mut fit = |hit: &mut Hit| {
        let (whole, text) =
            (lay_out(std::slice::from_ref(hit), 0, layout).len() + joiner.len(), &hit.text);
        let over = whole.saturating_sub(left);
        left = left.saturating_sub(whole);
        let Some(room) = text.len().checked_sub(over) else { return false };
        let kept = if keeps_end {
            &text[text.ceil_char_boundary(over)..]
        } else {
            &text[..text.floor_char_boundary(room)]
        };
        hit.text = kept.to_owned();
        over == 0 || !hit.text.is_empty()
    };
    if keeps_end {
        let kept = hits.iter_mut().rev().map(&mut fit).take_while(|fits| *fits).count();
        return hits.split_off(hits.len() - kept);
    }
    let kept = hits.iter_mut().map(fit).take_while(|fits| *fits).count();
    hits.truncate(kept);
    hits
}

/// Formats hits in order, leaving out the first `cut`. With no layout, each gets a heading with its
/// sessions and date.
pub fn lay_out(hits: &[Hit], cut: usize, layout: Option<&Layout>) -> String {
    if hits.is_empty() {
        return layout.map_or(IF_EMPTY, |it| &it.if_empty).to_owned();
    }
    let shown = hits.get(cut..).unwrap_or_default();
    let notice = (cut > 0)
        .then(|| format!("Only the last {} of {} entries are shown.", shown.len(), hits.len()));
    let entries = (1..).zip(shown).map(|(number, hit)| match layout {
        Some(layout) => fill(&layout.entry, number, hit),
        None => entry(hit),
    });
    let joiner = layout.map_or(JOINER, |layout| &layout.joiner);
    notice.into_iter().chain(entries).collect::<Vec<_>>().join(joiner)
}

/// A value that the hit lacks is left empty, except its score, which becomes 0.
fn fill(entry: &str, number: usize, hit: &Hit) -> String {
    let value = |name| match name {
        "n" => number.to_string(),
        "text" => hit.text.clone(),
        "session" => hit.sessions.last().map(ToString::to_string).unwrap_or_default(),
        "date" => hit.date.as_ref().map(ToString::to_string).unwrap_or_default(),
        "time" => hit.date.as_ref().map(When::in_words).unwrap_or_default(),
        "score" => format!("{:.2}", hit.score.unwrap_or(0.0)),
        other => format!("{{{other}}}"),
    };
    let filled = pieces(entry).map(|piece| match piece {
        Piece::Placeholder(name) => value(name),
        Piece::Text(text) => text.to_owned(),
    });
    filled.collect()
}

fn entry(hit: &Hit) -> String {
    let numbers: Vec<_> = hit.sessions.iter().map(ToString::to_string).collect();
    let origin = match &numbers[..] {
        [] => "Memory".to_owned(),
        [one] => format!("Session {one}"),
        several => format!("Sessions {}", several.join(", ")),
    };
    match &hit.date {
        Some(date) => format!("[{origin} | {date}]\n{}", hit.text),
        None => format!("[{origin}]\n{}", hit.text),
    }
}

#[cfg(test)]
mod tests {
    use memsweep_domain::history::{Query, SessionId};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn a_budget_is_nearly_filled_from_the_right_end_and_never_passed(
            texts in prop::collection::vec("[a-z é字]{1,90}", 1..9),
            tokens in 1..200_usize,
            is_ranked: bool,
            is_bare: bool,
        ) {
            let hit = |text: &String| Hit { text: text.clone(), sessions: vec![SessionId(1)], date: None, score: None };
            let hits: Vec<_> = texts.iter().map(hit).collect();
            let search = Recall::Search { query: Query { text: String::new(), date: None }, top_k: 9 };
            let recall = if is_ranked { search } else { Recall::Everything };
            let layout = is_bare.then(without_headers);
            let kept = cut_to_budget(hits.clone(), &recall, tokens.try_into().unwrap(), layout.as_ref());

            let size = context_tokens(&kept, 0, layout.as_ref());
            prop_assert!(size <= tokens && (kept == hits || size + 5 >= tokens), "{size}");
            let (all, kept) = (texts.concat(), kept.iter().map(|hit| &*hit.text).collect::<String>());
            let is_right_end = if is_ranked { all.starts_with(&kept) } else { all.ends_with(&kept) };
            prop_assert!(is_right_end);
        }
    }
}
