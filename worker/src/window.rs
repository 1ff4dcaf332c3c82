//! Context windows: cutting a history to fit one, and refusing a prompt that does not.

use memsweep_benchmarks::lay_out;
use memsweep_domain::history::Hit;
use memsweep_domain::job::Answer;
use memsweep_domain::model::Prompt;
use memsweep_domain::overrides::Layout;
use memsweep_domain::{Failure, Reason};

use crate::blocking::off_thread;

/// A context's token budget is rounded down to a multiple of this. Nearly all of a history's
/// questions then get the same context, which providers can serve from their prompt caches.
const BUDGET_STEP: usize = 128;
/// For the line that says how much is shown, and what servers add around messages.
const OVERHEAD_TOKENS: usize = 48;
/// The tokenizer takes quadratic time or worse on one unbroken run, so it is given no longer ones.
const MAX_PIECE_LEN: usize = 4096;

/// Hits as a prompt shows them.
pub(crate) struct Context {
    pub(crate) text: String,
    /// Includes a joiner after the last hit, as the count of tokens does.
    pub(crate) bytes: usize,
    /// The number of hits before any was cut.
    pub(crate) hits: usize,
    pub(crate) hits_cut: usize,
}

impl Context {
    /// With `max_tokens`, keeps as many of the newest hits as fit. Skipping a long
    /// session for shorter, older ones could show a fact without the news that it has changed.
    pub(crate) fn new(
        hits: &[Hit],
        max_tokens: Option<usize>,
        layout: Option<&Layout>,
    ) -> Result<Self, Failure> {
        let shown = max_tokens.map_or(hits.len(), |max_tokens| {
            let joiner = layout.map_or(1, |layout| tokens(&layout.joiner));
            let size = |hit| tokens_up_to(&lay_out(hit, 0, layout), max_tokens) + joiner;
            let sizes = hits.rchunks(1).map(size);
            sizes
                .scan(max_tokens, |left, size| left.checked_sub(size).map(|rest| *left = rest))
                .count()
        });
        if shown == 0 && !hits.is_empty() {
            let detail = "not even the newest session fits the model's `context_window`";
            return Err(Failure::new(Reason::ContextLength, detail));
        }
        let hits_cut = hits.len() - shown;
        let text = lay_out(hits, hits_cut, layout);
        let bytes = text.len() + layout.map_or(1, |layout| layout.joiner.len());
        Ok(Self { text, bytes, hits_cut, hits: hits.len() })
    }
}

/// The tokens left for a context beside the reply and the rest of the prompt.
pub(crate) fn context_budget(window: u32, output_cap: u32, rest: usize) -> usize {
    Answer::usable(window).saturating_sub(output_cap as usize + rest + OVERHEAD_TOKENS)
        / BUDGET_STEP
        * BUDGET_STEP
}

pub(crate) fn prompt_tokens(prompt: &Prompt) -> usize {
    prompt.texts().map(tokens).sum()
}

/// Some servers, such as Ollama, silently cut a prompt that is too long, and answer what is left.
pub(crate) async fn check_length(prompt: &Prompt, window: u32) -> Result<(), Failure> {
    if prompt.bytes() <= window as usize {
        return Ok(());
    }
    let prompt = prompt.clone();
    let count = move || Ok(prompt.texts().map(|text| tokens_up_to(text, window as usize)).sum());
    let size: usize = off_thread(count).await?;
    if size <= window as usize {
        return Ok(());
    }
    let detail = format!(
        "the prompt has about {size} tokens, and the model is known to take only {window}; if it takes more, set its `context_window`"
    );
    Err(Failure::new(Reason::ContextLength, detail))
}

fn tokens(text: &str) -> usize {
    tokens_up_to(text, usize::MAX)
}

/// Never below a token for four characters, which is how some servers count. Once the count has
/// passed `limit`, the rest of the text is taken to be like what has been counted.
fn tokens_up_to(text: &str, limit: usize) -> usize {
    let (tokenizer, mut rest, mut count) = (tiktoken_rs::cl100k_base_singleton(), text, 0);
    let least = text.chars().count().div_ceil(4);
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_PIECE_LEN));
        count += tokenizer.count_ordinary(piece);
        if count.max(least) > limit {
            return least.max(count * text.len() / (text.len() - rest.len()));
        }
    }
    count.max(least)
}

#[cfg(test)]
mod tests {
    use memsweep_domain::history::SessionId;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sessions(texts: Vec<String>) -> Vec<Hit> {
        let hit = |(n, text)| Hit { text, sessions: vec![SessionId(n)], date: None, score: None };
        (1..).zip(texts).map(hit).collect()
    }

    #[test]
    fn an_old_session_is_not_shown_in_place_of_a_newer_one_that_is_too_long() {
        let hits = sessions(vec!["old".into(), "long ".repeat(500), "new".into()]);
        let context = Context::new(&hits, Some(100), None).unwrap();
        assert_eq!(context.hits_cut, 2);
        assert!(context.text.ends_with("new") && !context.text.contains("old\n"));
        assert_eq!(
            Context::new(&hits[..2], Some(100), None).err().unwrap().reason,
            Reason::ContextLength
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn what_is_shown_fits(texts in prop::collection::vec("[a-z é字\n]{1,60}", 1..40), max_tokens in 200..900usize) {
            let context = Context::new(&sessions(texts), Some(max_tokens), None).unwrap();
            prop_assert!(tokens(&context.text) <= max_tokens + OVERHEAD_TOKENS);
        }

        #[test]
        fn stopping_early_gives_the_same_verdict(word in "[a-z é字]{1,9}", times in 1..2000usize, limit in 0..5000usize) {
            let text = format!("{word} ").repeat(times);
            prop_assert_eq!(tokens_up_to(&text, limit).min(limit + 1), tokens(&text).min(limit + 1));
        }

        #[test]
        fn a_budget_of_its_bytes_cuts_nothing(texts in prop::collection::vec("[!-~é字🙂\n]{0,9}", 1..40)) {
            let hits = sessions(texts);
            let bytes = Context::new(&hits, None, None).unwrap().bytes;
            prop_assert_eq!(Context::new(&hits, Some(bytes), None).unwrap().hits_cut, 0);
        }
    }
}
