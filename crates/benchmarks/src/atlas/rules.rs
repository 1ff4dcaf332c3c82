//! Atlas's scoring without a model, as its reference does it.
//!
//! The quirks are kept so that scores compare: every test is on substrings, so "Unknown" passes
//! for "No", and "I don't know" is no abstention.

use memsweep_domain::job::Verdict;

use super::rubric::{AnswerType, Rubric};
use crate::benchmark::rule_verdict;

const MEANS_UNKNOWN: &[&str] =
    &["i do not know", "not mentioned", "not specified", "cannot determine", "no information"];
const ABSTAINS: &[&str] = &[
    "unknown",
    "not sure",
    "unclear",
    "uncertain",
    "n/a",
    "none",
    "not available",
    "cannot answer",
];
const AFFIRMS: &[&str] = &["yes", "true", "correct", "right", "affirmative", "1"];
const DENIES: &[&str] = &["no", "false", "incorrect", "wrong", "negative", "0"];
const MIN_SIMILARITY: f64 = 0.8;

pub(super) fn judge(rubric: &Rubric, answer: &str) -> Verdict {
    let (answer, gold) = (normalize(answer), normalize(&rubric.gold));
    let has = |text: &str, terms: &[&str]| terms.iter().any(|term| text.contains(term));
    let both_have = |terms| has(&answer, terms) && has(&gold, terms);
    let (passed, rule) = match rubric.answer_type {
        AnswerType::Abstain if has(&answer, ABSTAINS) => (true, "correctly_abstained"),
        AnswerType::Abstain => (false, "incorrectly_answered"),
        AnswerType::Boolean if both_have(AFFIRMS) || both_have(DENIES) => (true, "boolean_match"),
        AnswerType::Boolean => (false, "boolean_mismatch"),
        _ if answer == gold => (true, "exact"),
        _ if answer.contains(&gold) => (true, "contains_gold"),
        _ if similarity(&answer, &gold) >= MIN_SIMILARITY => (true, "high_similarity"),
        _ => (false, "no_match"),
    };
    rule_verdict(passed, rule)
}

fn normalize(text: &str) -> String {
    let bare = text.to_lowercase().replace(|c| ".,!?;:'\"()[]{}".contains(c), "");
    let spaced = bare.split_whitespace().collect::<Vec<_>>().join(" ");
    MEANS_UNKNOWN.iter().fold(spaced, |text, phrase| text.replace(phrase, "unknown"))
}

/// Ratcliff and Obershelp's ratio, as in Python's `difflib`: match the longest common run, then do
/// the same on each side of it. "abcd" and "bcde" share 3 letters, so 2 × 3 / 8.
fn similarity(a: &str, b: &str) -> f64 {
    let (a, b): (Vec<_>, Vec<_>) = (a.chars().collect(), b.chars().collect());
    let (mut matched, mut parts) = (0, vec![(&a[..], &b[..])]);
    while let Some((a, b)) = parts.pop() {
        let (length, a_end, b_end) = longest_common_run(a, b);
        if length > 0 {
            matched += length;
            parts.push((&a[..a_end - length], &b[..b_end - length]));
            parts.push((&a[a_end..], &b[b_end..]));
        }
    }
    2.0 * matched as f64 / (a.len() + b.len()) as f64
}

/// Its length, and where it ends in each text. Of equal runs the first in `a` wins, then in `b`.
fn longest_common_run(a: &[char], b: &[char]) -> (usize, usize, usize) {
    let mut longest = (0, 0, 0);
    // How long a run ends at each place in `b`, for the previous letter of `a` and for this one.
    let (mut previous, mut current) = (vec![0; b.len() + 1], vec![0; b.len() + 1]);
    for (a_end, x) in (1..).zip(a) {
        for (b_end, y) in (1..).zip(b) {
            current[b_end] = if x == y { previous[b_end - 1] + 1 } else { 0 };
            if current[b_end] > longest.0 {
                longest = (current[b_end], a_end, b_end);
            }
        }
        std::mem::swap(&mut previous, &mut current);
    }
    longest
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[memsweep_testkit::needs("shared")]
    #[test]
    fn every_step_matches_the_reference() {
        let shared = memsweep_testkit::shared();
        let goldens =
            std::fs::read_to_string(shared.join("goldens/atlas-heuristic.jsonl")).unwrap();
        assert_eq!(goldens.lines().count(), 222);
        for line in goldens.lines() {
            let golden: Value = serde_json::from_str(line).unwrap();
            let (input, expected) = (&golden["input"], &golden["expected"]);
            let rubric: Rubric = serde_json::from_value(input.clone()).unwrap();
            let answer = input["prediction"].as_str().unwrap();

            let Verdict { passed, grounds, .. } = judge(&rubric, answer);
            assert_eq!(json!(f64::from(passed)), expected["score"], "{line}");
            assert_eq!(grounds, expected["match_type"], "{line}");
            let (answer, gold) = (normalize(answer), normalize(&rubric.gold));
            assert_eq!(answer, expected["normalized_prediction"], "{line}");
            assert_eq!(gold, expected["normalized_gold"], "{line}");
            if let Some(ratio) = expected["ratio"].as_f64() {
                assert!((similarity(&answer, &gold) - ratio).abs() < 1e-9, "{line}");
            }
        }
    }
}
