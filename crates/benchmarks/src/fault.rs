//! Faults in a data set, and helpers for the audits that find them.

use std::fmt::Display;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::text::{mentions, words};

#[derive(Debug, Serialize)]
pub struct Fault {
    /// A code, such as `stub_session`.
    pub kind: &'static str,
    /// As `horizon/name`.
    pub history: String,
    pub detail: String,
}

impl Fault {
    /// The history's name is filled in later.
    pub(crate) fn new(kind: &'static str, subject: impl Display, how: impl Display) -> Self {
        Self { kind, history: String::new(), detail: format!("{subject}: {how}") }
    }

    pub(crate) fn leak(question: &str, answer: &str) -> Self {
        Self::new("leak", question, format!("the question says \"{answer}\""))
    }

    /// A fault if `holder` declares a count under `key` that is wrong.
    pub(crate) fn miscount(
        subject: &str,
        holder: &Value,
        key: &str,
        actual: usize,
    ) -> Option<Self> {
        let declared = holder.get(key).filter(|declared| **declared != actual)?;
        let how = format!("`{key}` is {declared}, and there are {actual}");
        Some(Self::new("wrong_count", subject, how))
    }
}

/// The answers that a rubric spells out.
#[derive(Debug, Clone, Default)]
pub struct References {
    pub right: Vec<String>,
    pub wrong: Vec<String>,
}

impl References {
    pub(crate) fn gold(gold: Option<String>) -> Self {
        Self { right: gold.into_iter().collect(), wrong: Vec::new() }
    }

    /// A right answer that the question spells out, unless it is one of several choices.
    pub fn leaked_by(&self, question: &str) -> Option<&String> {
        let offers = |answer: &str| {
            let lists = |part| ["or", "between", "among"].iter().any(|word| mentions(part, word));
            let mut sentences = question.split(". ").flat_map(|part| part.split(['?', '!', '\n']));
            sentences.any(|sentence| mentions(sentence, answer) && lists(sentence))
        };
        let is_leaked = |answer: &&String| {
            let is_yes_or_no = matches!(words(answer).trim(), "yes" | "no");
            mentions(question, answer) && !is_yes_or_no && !offers(answer)
        };
        let names_a_wrong_one = self.wrong.iter().any(|answer| mentions(question, answer));
        self.right.iter().find(is_leaked).filter(|_| !names_a_wrong_one)
    }
}

/// The items of a JSON list, or none if it is something else.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, or nothing if it is something else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn repeated_ids(subject: &str, holders: &[Value], key: &str) -> Vec<Fault> {
    let again = holders.iter().map(|it| text(&it[key])).filter(|id| !id.is_empty()).duplicates();
    again.map(|id| Fault::new("repeated_id", subject, format!("`{key}` is {id} twice"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_leaks_unless_it_is_a_choice_a_yes_or_a_no_or_part_of_a_number() {
        let cases = [
            ("Where? It is Oslo. Answer in a word or two.", "Oslo", true),
            ("Was it 1200 steps?", "1,200", true),
            ("我住在北京吗", "北京", true),
            ("Oslo or Bergen?", "Oslo", false),
            ("Between Go and Python, which?", "Python", false),
            ("I have no car, do I?", "No", false),
            ("What was it before $45.99?", "$45", false),
        ];
        for (question, answer, leaks) in cases {
            let references = References::gold(Some(answer.to_owned()));
            assert_eq!(references.leaked_by(question).is_some(), leaks, "{question}");
        }
    }
}
