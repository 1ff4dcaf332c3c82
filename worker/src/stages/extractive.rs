//! `builtin/extractive`: a reader that needs no model.
//!
//! It answers with the statement in the context that has most of the question's words, counting
//! rare words for more. It shows that a sweep works end to end, and is no measure of a real reader.

use std::collections::BTreeSet;

use memsweep_domain::history::Hit;

const NO_ANSWER: &str = "Unknown";
/// Words are compared by their first letters, as a stand-in for stemming.
const STEM_LEN: usize = 5;
const STOP_WORDS: &str = "a about an and are as assistant at be by did do does for from had has have \
    how i in is it me my of on or s should that the their they this to user was were what when \
    where which who why with you your";

pub(super) fn answer(question: &str, hits: &[Hit]) -> String {
    let lines = hits.iter().flat_map(|hit| hit.text.lines());
    let statements: Vec<_> = lines.flat_map(sentences).map(|text| (text, stems(text))).collect();
    let weigh = |stem: String| {
        let holders = statements.iter().filter(|(_, stems)| stems.contains(&stem)).count();
        (stem, 1.0 / (holders.max(1) as f64).sqrt())
    };
    let wanted: Vec<_> = stems(question).into_iter().map(weigh).collect();
    let score = |stems: &BTreeSet<String>| {
        let found = wanted.iter().filter(|(stem, _)| stems.contains(stem));
        found.fold((0.0, 0), |(weight, words), (_, more)| (weight + more, words + 1))
    };
    // A tie goes to the last statement, which in a transcript is the newest.
    let best = statements.iter().map(|(text, stems)| (score(stems), *text));
    let best = best.max_by(|((a, _), _), ((b, _), _)| f64::total_cmp(a, b));
    let enough = |((_, words), _): &((f64, usize), _)| *words > 0 && words * 3 >= wanted.len();
    best.filter(enough).map_or(NO_ANSWER, |(_, text)| text).to_owned()
}

/// The sentences of a line that are not questions, without the speaker's name.
fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let line = line.trim_start_matches("User: ").trim_start_matches("Assistant: ");
    let ends = line.match_indices(['.', '!', '?']).map(|(at, _)| at + 1);
    let ends = ends.filter(move |end| line[*end..].starts_with(' ')).chain([line.len()]);
    let sentences =
        ends.scan(0, move |start, end| Some(line[std::mem::replace(start, end)..end].trim()));
    sentences.filter(|sentence| !sentence.is_empty() && !sentence.ends_with('?'))
}

fn stems(text: &str) -> BTreeSet<String> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let words = words.filter(|word| !STOP_WORDS.split_whitespace().any(|stop| stop == *word));
    words.map(|word| word.trim_end_matches('s').chars().take(STEM_LEN).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_closest_statement_or_admits_ignorance() {
        let text = "User: Hello. Where is the spare key? The spare key is in shed 2.1 now.\nAssistant: Keys noted.";
        let hits = [Hit { text: text.into(), sessions: vec![], date: None, score: None }];
        assert_eq!(answer("Where are my spare keys?", &hits), "The spare key is in shed 2.1 now.");
        assert_eq!(answer("What is my blood type?", &hits), NO_ANSWER);
        assert_eq!(answer("Where are my spare keys?", &[]), NO_ANSWER);
    }
}
