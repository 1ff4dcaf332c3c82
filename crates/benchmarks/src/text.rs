//! Comparing texts without a model.

use std::collections::HashMap;
use std::sync::LazyLock;

use nltk_porter::{Mode, PorterStemmer};

/// NLTK's own variant: other Porter stemmers join other words, and so give other scores.
static STEMMER: LazyLock<PorterStemmer> = LazyLock::new(|| PorterStemmer::new(Mode::Nltk));
/// No word is longer, and the stemmer's time can grow with the square of the length.
const MAX_STEMMED_LEN: usize = 100;

/// A text's words in lower case, each between spaces, so that a substring is whole words.
pub(crate) fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
}

/// Whether a text holds a phrase's words in a row, whatever the letter case and punctuation. A number
/// is one word, so "$45.99" does not mention "$45".
pub fn mentions(text: &str, phrase: &str) -> bool {
    let phrase = searchable(phrase);
    !phrase.trim().is_empty() && searchable(text).contains(&phrase)
}

/// A text in the form in which [`mentions`] compares it.
pub(crate) fn searchable(text: &str) -> String {
    words(&with_plain_breaks(text))
}

/// Leaves no break within a number, and one around each sign of a script that has no spaces.
fn with_plain_breaks(text: &str) -> String {
    let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let mut plain = String::with_capacity(text.len());
    for (at, sign) in text.char_indices() {
        let is_in_number = || at > 0 && is_digit(at - 1) && is_digit(at + 1);
        match sign {
            ',' if is_in_number() => {}
            '.' if is_in_number() => plain.push_str("point"),
            // Thai, Lao, kana and Han.
            '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' => plain.extend([' ', sign, ' ']),
            _ => plain.push(sign),
        }
    }
    plain
}

/// The F1 of two texts' tokens, counted with their repeats, as LoCoMo's reference takes it.
///
/// "The red cars" and "a car" have 2 tokens and 1, and share 1: 2 × 1 / 3.
pub(crate) fn token_f1(answer: &str, gold: &str) -> f64 {
    let (answer, gold) = (tokens(answer), tokens(gold));
    let times = |token| answer.get(token).copied().unwrap_or(0);
    let shared: usize = gold.iter().map(|(token, &wanted)| times(token).min(wanted)).sum();
    let all: usize = answer.values().chain(gold.values()).sum();
    2.0 * shared as f64 / all.max(1) as f64
}

/// Whether an answer uses one of the two phrases that LoCoMo's reference takes for an abstention.
pub(crate) fn abstains(answer: &str) -> bool {
    let answer = answer.to_lowercase();
    answer.contains("no information available") || answer.contains("not mentioned")
}

/// How often each stem occurs, once ASCII punctuation and four small words are gone.
fn tokens(text: &str) -> HashMap<String, usize> {
    let bare = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
    // Other punctuation stays, but ends a word: of `“the`, the quotation mark is left.
    let is_break = |c: char| !c.is_alphanumeric();
    let mut kept = String::with_capacity(bare.len());
    for piece in bare.split_inclusive(is_break) {
        let (word, mark) = piece.split_at(piece.find(is_break).unwrap_or(piece.len()));
        kept.extend([if matches!(word, "a" | "an" | "the" | "and") { " " } else { word }, mark]);
    }
    let mut counts = HashMap::new();
    for word in kept.split_whitespace() {
        let stem = if word.len() > MAX_STEMMED_LEN { word.to_owned() } else { STEMMER.stem(word) };
        *counts.entry(stem).or_default() += 1;
    }
    counts
}
