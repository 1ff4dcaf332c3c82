//! Multiple choice: how options are put to a reader, and which of them a reply picks.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::job::Verdict;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::benchmark::rule_verdict;
use crate::reply::pattern;

const TAG: &str = "<final_answer>";
const MAX_OPTIONS: usize = 26;
/// The grounds of a verdict on a reply in which no option was found.
pub const NO_PICK: &str = "picks no option";

static IN_BRACKETS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\(([a-z])\)"));
static AS_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b([a-z])\b"));
/// A letter that is a line by itself, opens the text as a list's item would, or ends it after a label.
static STATED: LazyLock<Regex> = LazyLock::new(|| {
    let label = r"(?:\b(?:option|choice|pick|choose)|:)";
    pattern(&format!(
        r"(?m:^[^\w\n]*([a-z])[^\w\n]*$)|^\W*([a-z])[).:,]\W*\s|{label}\W+([a-z])\W*$"
    ))
});
/// What a model writes before its pick: the tag, and where it has left that out, a label.
static MARKS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [r"<final[ _\\]*answer>", r"\banswer(?: is\b|\W{0,3}:)|\\boxed"].map(pattern));

#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub(crate) options: Vec<String>,
    /// An index into them.
    pub(crate) right: usize,
}

impl Choice {
    /// `answer` is one of the options, or its letter.
    pub(crate) fn new(options: Vec<String>, answer: &str) -> Result<Self, BadInput> {
        if !(2..=MAX_OPTIONS).contains(&options.len()) {
            return Err(BadInput::new(format!("there must be 2 to {MAX_OPTIONS} options")));
        }
        let answer = answer.trim().to_lowercase();
        let by_text =
            options.iter().positions(|it| it.trim().to_lowercase() == answer).at_most_one();
        let by_text = by_text.map_err(|_| BadInput::new("two options are the answer"))?;
        let by_letter =
            || letters().position(|it| answer.trim_matches(['(', ')', '.']) == it.to_string());
        let right = by_text.or_else(by_letter).filter(|right| *right < options.len());
        let error = || BadInput::new("the answer is none of the options, nor the letter of one");
        Ok(Self { right: right.ok_or_else(error)?, options })
    }

    /// What follows the question in a prompt.
    pub(crate) fn offer(&self) -> Box<str> {
        let options =
            letters().zip(&self.options).map(|(letter, text)| format!("({letter}) {text}"));
        let request =
            format!("Pick the best option. End with {TAG} and its letter in round brackets.");
        format!("{}\n\n{request}", options.format("\n")).into()
    }

    /// Its check, as a question for a person.
    pub(crate) fn describe(&self) -> String {
        let (letter, text) = letters().zip(&self.options).nth(self.right).unzip();
        let (letter, text) = (letter.unwrap_or('?'), text.map_or("", String::as_str));
        format!("Does the answer pick this option alone? ({letter}) {text}")
    }

    /// The first of several that are as long counts as the longest.
    pub fn is_longest_right(&self) -> bool {
        let lengths = self.options.iter().map(|text| std::cmp::Reverse(text.chars().count()));
        lengths.position_min() == Some(self.right)
    }

    /// The last mark that is followed by a pick decides. The word "a" picks nothing, and an option's
    /// own words do.
    pub(crate) fn judge(&self, reply: &str) -> Verdict {
        let reply = reply.to_lowercase();
        let mark = MARKS.iter().find(|mark| mark.is_match(&reply)).unwrap_or(&MARKS[0]);
        let parts =
            mark.split(&reply).map(|part| part.split("</final").next().unwrap_or(part).trim());
        // After a mark, an explanation may follow on the next lines.
        let texts = parts.enumerate().flat_map(|(marks, part)| {
            [Some(part), part.lines().next().filter(|_| marks > 0)].into_iter().flatten()
        });
        let bare = |text: &str| text.trim_matches([' ', '.', '*', '"', '`', ':']).to_lowercase();
        let picks = texts.collect_vec().into_iter().rev().flat_map(|text| {
            let quoted = self.options.iter().positions(|it| bare(it) == bare(text)).collect();
            [self.picks(&IN_BRACKETS, text), quoted, self.picks(&STATED, text)]
        });
        self.verdict(&{ picks }.find(|it| !it.is_empty()).unwrap_or_default())
    }

    /// PersonaMem's rule: any letter that stands as a word counts, and the whole reply gets a second try.
    pub(crate) fn judge_loosely(&self, reply: &str) -> Verdict {
        let reply = reply.to_lowercase();
        let [last, whole] = [after_tag(&reply), &reply].map(|text| {
            let bracketed = Some(self.picks(&IN_BRACKETS, text)).filter(|it| !it.is_empty());
            self.verdict(&bracketed.unwrap_or_else(|| self.picks(&AS_WORD, text)))
        });
        if whole.passed { whole } else { last }
    }

    fn picks(&self, form: &Regex, text: &str) -> BTreeSet<usize> {
        let found = form
            .captures_iter(text)
            .filter_map(|it| it.iter().flatten().last()?.as_str().chars().next());
        let indices = found.filter_map(|letter| letters().position(|it| it == letter));
        indices.filter(|index| *index < self.options.len()).collect()
    }

    fn verdict(&self, picks: &BTreeSet<usize>) -> Verdict {
        let named =
            picks.iter().filter_map(|index| letters().nth(*index)).map(|it| format!("({it})"));
        let rule = if picks.is_empty() {
            NO_PICK.into()
        } else {
            format!("picks {}", named.format(" and "))
        };
        rule_verdict(picks.iter().eq([&self.right]), &rule)
    }
}

fn letters() -> impl Iterator<Item = char> {
    'a'..='z'
}

fn after_tag(reply: &str) -> &str {
    let last = reply.rsplit(TAG).next().unwrap_or(reply);
    last.trim().trim_end_matches("</final_answer>").trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_picks_one_option_or_is_wrong() {
        let choice =
            Choice::new(["Oslo", "Lima", "Pune"].map(String::from).into(), "OSLO").unwrap();
        for right in [
            "(A)",
            "a",
            "**A**",
            "a) Oslo",
            "Oslo.",
            "A\n\nYou live in Oslo.",
            "The answer is A. Oslo is where you live.",
            "The correct answer is **A) Oslo**",
            "Not (b), nor (c).\n\nFinal answer: (a)",
            r"$\boxed{A}$",
            "Not (b). <final_answer>(a)</final_answer>",
            "**<final_answer>A</final_answer>**.\n\nSo the answer is not (b).",
            "<final_answer>(a)\n\nOption (b) is wrong.",
            "<final_answer>(a)<final_answer>",
            "The best is (a).\n\n<final_answer>",
        ] {
            assert!(choice.judge(right).passed, "{right}");
        }
        for wrong in [
            "I do not have a clue.",
            "A town.",
            "The answer is a town.",
            "(a) or (b)",
            "The answer is (a) or (b).",
            "(a) is wrong.\n(b) is right.",
            "(a) <final_answer>b",
            "Oslo or Lima",
            "",
        ] {
            assert!(!choice.judge(wrong).passed, "{wrong}");
        }
    }
}
