//! Reading a number that a judge was asked for, and giving none where it states two.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use crate::reply::{pattern, without_reasoning};

/// What a judge rates a check on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// It gives a `score` of 0, 0.5 or 1, which is a rating of 0, 1 or 2. Only the last passes.
    Halves,
    /// It gives a `line` of an answer that has so many, or 0 for none.
    Line(u32),
}

static SCORE: LazyLock<Regex> = LazyLock::new(|| stated("score"));
static LINE: LazyLock<Regex> = LazyLock::new(|| stated("line"));

/// A field of an object, a label that begins a sentence, or a reply that is only a number. Inside a JSON
/// string, as where the judge quotes the answer, a key's quotes are escaped and do not match.
fn stated(key: &str) -> Regex {
    let (key, number) = (format!("(?:final )?{key}"), r"(-?[0-9]*\.?[0-9]+|null|none)");
    let field = format!(r#"(?:^|[{{,])\s*["']?{key}["']?\s*:\s*["']?{number}["']?\s*(?:$|[,}}])"#);
    let labelled =
        format!(r"(?:^|\. )[*_#\[ ]*{key}[*_ ]*[:= ][*_ ]*{number}[*_.\] ]*(?:\(.*\)\.?)?$");
    pattern(&format!(r"(?imR){field}|{labelled}|\A[*_`]*{number}[*_`. ]*\z"))
}

impl Scale {
    pub(crate) fn read(self, reply: &str) -> Option<u32> {
        let reply = without_reasoning(reply);
        let (form, if_none) =
            if self == Self::Halves { (&SCORE, None) } else { (&LINE, Some(0.0)) };
        let number =
            |found: Captures<'_>| found.iter().flatten().last()?.as_str().parse().ok().or(if_none);
        let number: f64 = form.captures_iter(&reply).map(number).all_equal_value().ok()??;
        let (steps, most) = match self {
            Self::Halves => (2.0 * number, 2),
            Self::Line(lines) => (number, lines),
        };
        (0..=most).find(|rating| (f64::from(*rating) - steps).abs() < f64::EPSILON)
    }

    pub(crate) fn passes(self, rating: u32) -> bool {
        match self {
            Self::Halves => rating == 2,
            Self::Line(_) => rating > 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rating_is_read_only_where_it_is_clear() {
        for (reply, rating) in [
            (r#"{"reason": "Half of it.", "score": 0.5}"#, Some(1)),
            (
                "```json\r\n{\r\n  \"score\": \"1.0\",\r\n  \"reason\": \"All 3 parts.\"\r\n}\r\n```",
                Some(2),
            ),
            ("<think>Score: 1</think>It lacks the date.\n**Score:** 0", Some(0)),
            (".5", Some(1)),
            ("Score: 1 (fully met)", Some(2)),
            ("Reason: half. Score: 0.5", Some(1)),
            (r#"{reason: "ok", score: 1}"#, Some(2)),
            ("1.\nThe answer lacks the date.", None),
            (r#"{"line": 1}"#, None),
            (r#"{"score": null}"#, None),
            (r#"{"reason": "It ends with {\"score\": 1}.", "score": 0}"#, Some(0)),
            ("Score: 1\nOn reflection it is less.\nScore: 0.5", None),
            (r#"{"score": 0.7}"#, None),
            (r#"{"score": 10}"#, None),
            (r#"{"score": -1}"#, None),
            (r#"{"score": 1/2}"#, None),
            ("1 of the 2 parts is there.", None),
            ("YES", None),
        ] {
            assert_eq!(Scale::Halves.read(reply), rating, "{reply}");
        }
        let lines =
            [r#"{"line": 3}"#, "Line 0", "[line 1]", r#"{"line": null}"#, r#"{"line": 4}"#, "1.5"]
                .map(|it| Scale::Line(3).read(it));
        assert_eq!(lines, [Some(3), Some(0), Some(1), Some(0), None, None]);
    }
}
