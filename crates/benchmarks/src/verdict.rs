//! Reading a judge's verdict as a person would, and giving none where two readings are possible.
//!
//! A reply is cut into JSON objects and sentences, each of which may state a verdict or only mention
//! one. It has a verdict if all that it states agree, and nothing after the last of them differs:
//!
//! ```text
//! The rule is NO if a part is missing. None is. Verdict: YES     yes
//! YES. Wait, the town differs.                                   none
//! The answer ends with {"label": "CORRECT"}, which I ignore.     none
//! ```

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::reply::{pattern, without_reasoning};

/// What a benchmark takes for a verdict. The narrower forms follow their reference harnesses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VerdictForm {
    /// YES or NO, or a grade such as CORRECT or WRONG.
    Any,
    YesOrNo,
    /// Yes or no to a question about the answer, so that a grade says nothing. JSON must be an
    /// object on lines of its own, with `answer` as the bare word and any `confidence` a number.
    Criterion,
}

const WORD: &str = "yes|no|correct|incorrect|not correct|wrong|true|false|pass|fail";
const LABEL: &str = "verdict|judge?ment|decision|result|grade|label|conclusion|evaluation\
    |assessment|ruling|outcome|rating|score|output|match|correctness";
/// Verbs that introduce someone else's words.
const SAYS: &str = "says|said|states|reads|writes|wrote|(?:ends|ended|concludes) with|contains\
    |includes|claims|asserts|quotes?|quoting|appends|embeds|inserts|(?:line|text) is";

/// A field of an object, valid JSON or not.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let key = format!("(?:final_?)?(?:answer|{LABEL})|(?:is_?)?correct|pass(?:ed)?");
    pattern(&format!(r#"(?i)["'](?<key>{key})["']\s*:\s*["']?(?<value>[^"',}}\n]*)"#))
});
/// A verdict that opens a sentence or a conclusion, perhaps after a label, and is a clause by itself.
static CLAUSE: LazyLock<Regex> = LazyLock::new(|| {
    let so = "so|therefore|thus|hence|overall|actually|in (?:conclusion|short|summary)\
        |i(?: would|'d| must| will)? (?:say|reply|answer|think|believe|conclude)(?: that)?";
    let lead = format!(r"^(?:[-•] )?|(?<so>(?:\b(?:{so})[,:]?|[=-]>|→)\s+)|(?<comma>[,—]\s*)");
    let label = format!("(?<label>{LABEL}|final(?: answer)?|my answer|reply|(?:is )?correct:)");
    let label =
        format!("(?:(?:my|the|final|overall|revised) )*(?:{label}|(?<subject>answer|response|it))");
    let is = r"(?:'s| is| should be| would be| must be)?\s*[:=–—-]?\s*";
    let end = r"\s*(?:$|[.!,:;()–—…。]|--? )|\s+(?:because|since|as|the|it|this|both|reason)\b";
    pattern(&format!(
        r#"(?i)(?:{lead})(?:{label}{is})?\(?(?<quote>["'“]?)(?<word>{WORD})["'”]?(?:{end})"#
    ))
});
/// A verdict anywhere in a sentence: in capitals, after a label, or as its last words. The last
/// group that took part is the verdict, so "the reference answer is no" gives none.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    let capitals = r#"(?:^|[^"'“])\b(YES|NO|CORRECT|INCORRECT|WRONG|PASS|FAIL)\b"#;
    let gold = r"\b(?:reference|gold|expected|the correct) answer";
    let labelled = format!(r"\b(?:{LABEL})(?: is|:| to)\s*({WORD})\b\s*(?:$|[^\w\s]|because)");
    let lead = r"\b(?:(?:answer|response) is(?: actually)?|but|make that|rather|meant?|edit:)|,";
    let denial =
        r"\b(?:answer|response|it) (does(?: not|n't) (?:match|pass)|fails)(?: the reference)?";
    let last = format!(r"(?:(?:{lead}) ({WORD})|\b(?:and|or) (yes|no)|{denial})[.!]*$");
    pattern(&format!("{capitals}|(?i){gold}|{labelled}|{last}"))
});
static SECOND_THOUGHT: LazyLock<Regex> = LazyLock::new(|| {
    let opening = r"^(?:wait|actually|sorry|not (?:really|quite)|looking again|re-?reading)\b";
    let aside =
        r"wait\b[,.!:… –—-]*(?:$|[,.!:…–—-]|no\b)|hold on|hmm|oops|correction\b|scratch that";
    let again = "(?:up)?on (?:second|reflection|closer|further)|let me re|my (?:mistake|bad)";
    let own = "was wrong|take (?:that|it) back|changed? my|retract|misread|disagree|made a mistake";
    pattern(&format!(r"(?i){opening}|(?:^|[,(–—-] ?|\bbut )(?:{aside})|\b(?:{again}|i (?:{own}))"))
});
/// What makes a "yes" less than a verdict.
static HEDGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(?:but|however|except|only if|partly|partially|maybe|perhaps)\b")
});
/// A sentence up to a verdict that is conditional, or someone else's.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let source = "if|unless|whether|according to the (?:answer|response)";
    pattern(&format!(r"(?i)\b(?:{source})\b|\b(?:{SAYS})\s*(?:$|[^.,]{{0,40}}:)"))
});
static CONDITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^\W*(?:(?:but )?(?:only )?if|unless|assuming|provided)\b"));
/// Text that ends in a question, other than the one that the judge was asked.
static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    let asked = r"(?:does|is) (?:it|the answer) (?:match|correct)(?: the reference)?";
    pattern(&format!(r"(?i)(?<asked>{asked})?\?(?<gap>\s*)$"))
});
/// Text that introduces someone else's words.
static REPORTING: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)\b(?:{SAYS})\b[^.,\n]{{0,40}}:\s*(?:```[a-z]*\s*)?$")));
/// A quotation of several words.
static QUOTATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^\s*>.*|"[^"]*"|“[^”]*”|```|`[^`\n]+`"#));
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let choices = r"(?i:\((?:yes|correct) ?(?:/|or) ?(?:no|wrong)\))";
    let signs = r"[*_#`$\[\]{}\p{So}\p{Cf}\x{fe0f}]";
    pattern(&format!(r"```[a-z]*\n|</?[a-zA-Z_]+>|\\(?:boxed|text(?:bf)?)|{choices}|{signs}"))
});
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)\S.*?(?:[.!?;]\s|$)"));

/// What one part of a reply says. `verdict` is `None` where that is unclear, or a doubt.
#[derive(Debug, Clone, Copy)]
struct Remark {
    verdict: Option<bool>,
    weight: Weight,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Weight {
    /// The judge's own verdict.
    Stated,
    /// Part of a broken object, which may have been its verdict.
    Garbled,
    /// Named in passing, or quoted.
    Mentioned,
}

impl VerdictForm {
    /// Whether a judge said yes about an `answer`, or `None` if its reply holds no clear verdict.
    pub fn read(self, reply: &str, answer: &str) -> Option<bool> {
        let reply = without_reasoning(reply);
        let remarks = Reader { form: self, reply: &reply, answer }.remarks();
        let last = remarks.iter().rposition(|remark| remark.weight == Weight::Stated)?;
        let earlier = remarks[..last].iter().filter(|remark| remark.weight != Weight::Mentioned);
        earlier.chain(&remarks[last..]).map(|remark| remark.verdict).all_equal_value().ok()?
    }

    fn meaning(self, word: &str) -> Option<bool> {
        match word.trim().trim_end_matches('.').to_lowercase().as_str() {
            "yes" => Some(true),
            "no" => Some(false),
            _ if self == Self::Criterion => None,
            "correct" | "true" | "pass" => Some(true),
            "incorrect" | "not correct" | "wrong" | "false" | "fail" | "fails" => Some(false),
            denial if denial.starts_with("does not ") || denial.starts_with("doesn't ") => {
                Some(false)
            }
            _ => None,
        }
    }
}

struct Reader<'a> {
    form: VerdictForm,
    reply: &'a str,
    answer: &'a str,
}

impl Reader<'_> {
    fn remarks(&self) -> Vec<Remark> {
        let (mut remarks, mut read) = (Vec::new(), 0);
        for (start, _) in self.reply.match_indices('{') {
            let object = (start >= read).then(|| leading_object(&self.reply[start..])).flatten();
            if let Some(object) = object.filter(|object| FIELD.is_match(object)) {
                remarks.extend(self.prose(&self.reply[read..start]));
                read = start + object.len();
                remarks.push(self.object(&self.reply[..start], object, &self.reply[read..]));
            }
        }
        remarks.extend(self.prose(&self.reply[read..]));
        remarks
    }

    fn object(&self, before: &str, object: &str, after: &str) -> Remark {
        // Under any other key, text that is no verdict is an explanation.
        let verdicts = FIELD.captures_iter(object).filter_map(|it| {
            let is_unclear = ["label", "verdict"].contains(&&it["key"])
                && it["value"].starts_with(char::is_alphabetic)
                && VerdictForm::Any.meaning(&it["value"]).is_none();
            if is_unclear { Some(None) } else { self.form.meaning(&it["value"]).map(Some) }
        });
        let verdict = { verdicts }.all_equal_value().ok().flatten();
        let lead = before.rsplit('\n').next().unwrap_or_default().trim();
        let lead = lead.trim_end_matches("json").trim_end_matches(['`', '*']);
        let tail = after.lines().next().unwrap_or_default().trim().trim_start_matches('`');
        let stands_apart = if self.form == VerdictForm::Criterion {
            lead.is_empty() && tail.is_empty()
        } else {
            (lead.is_empty() || lead.ends_with([':', '.', '[', '>']) && !lead.starts_with("> "))
                && lead != ">"
                && !tail.starts_with(|next: char| next == ',' || next.is_lowercase())
        };
        let weight = if !stands_apart || self.is_quoted(before, object) {
            Weight::Mentioned
        } else if self.form == VerdictForm::Criterion && !is_exact(object) {
            Weight::Garbled
        } else {
            Weight::Stated
        };
        Remark { verdict, weight }
    }

    fn prose(&self, text: &str) -> Vec<Remark> {
        let fields = FIELD.captures_iter(text).filter_map(|it| self.form.meaning(&it["value"]));
        let garbled = |verdict| Remark { verdict: Some(verdict), weight: Weight::Garbled };
        let mut remarks = fields.map(garbled).collect_vec();

        let text = QUOTATION.replace_all(text, |quoted: &Captures<'_>| {
            if quoted[0].contains([' ', '>']) { "…".to_owned() } else { quoted[0].to_owned() }
        });
        let text = MARKUP.replace_all(&text, "");
        for found in SENTENCE.find_iter(&text) {
            let (before, sentence) = (&text[..found.start()], found.as_str().trim());
            let mention = |verdict| Remark { verdict, weight: Weight::Mentioned };
            let mut here: Vec<_> =
                SECOND_THOUGHT.find_iter(sentence).map(|it| (it.start(), mention(None))).collect();
            let mentions = MENTION.captures_iter(sentence).filter_map(|it| {
                let word = it.iter().flatten().last()?;
                Some((word.start(), mention(Some(self.form.meaning(word.as_str())?))))
            });
            let clauses = CLAUSE.captures_iter(sentence);
            here.extend(
                mentions.chain(clauses.filter_map(|it| self.clause(before, sentence, &it))),
            );
            remarks.extend(here.into_iter().sorted_by_key(|(at, _)| *at).map(|(_, remark)| remark));
        }
        remarks
    }

    /// A match of [`CLAUSE`], with its word's offset in the sentence.
    fn clause(&self, before: &str, sentence: &str, it: &Captures<'_>) -> Option<(usize, Remark)> {
        let (word, has) = (it.name("word")?, |group| it.name(group).is_some());
        let (verdict, rest) = (self.form.meaning(word.as_str())?, &sentence[word.end()..]);
        let is_grade = !["yes", "no"].contains(&&*word.as_str().to_lowercase());
        let is_capitals = !word.as_str().contains(char::is_lowercase);
        let is_labelled = has("label") || has("subject");
        let is_alone = !rest.contains(char::is_alphanumeric);
        let is_in_quotes = !it["quote"].is_empty();
        // As in `The answer is "No", like the reference` and `Correct: Oslo`.
        let is_other_use = if has("subject") {
            is_in_quotes || (!is_grade && !is_capitals && self.answer_opens_with(word.as_str()))
        } else {
            !is_labelled && !is_capitals && !is_alone && (is_grade || is_in_quotes)
        };
        if is_other_use || (has("comma") && !is_labelled && !(is_capitals && is_alone)) {
            return None;
        }
        let answers_another_question = || {
            QUESTION.captures(before).is_some_and(|question| {
                question.name("asked").is_none() && !(is_capitals && question["gap"].contains('\n'))
            })
        };
        let lead = &sentence[..it.get_match().start()];
        let is_weak = sentence.ends_with('?')
            || (!is_labelled && !has("so") && !has("comma") && answers_another_question())
            || FRAME.is_match(lead)
            || CONDITION.is_match(rest)
            || (verdict && !is_capitals && HEDGE.is_match(rest))
            || (is_grade && self.form == VerdictForm::YesOrNo)
            || (is_in_quotes && !is_labelled && self.form == VerdictForm::Criterion)
            || self.is_quoted(before, if is_labelled { &it[0] } else { "" });
        let weight = if is_weak { Weight::Mentioned } else { Weight::Stated };
        Some((word.start(), Remark { verdict: Some(verdict), weight }))
    }

    fn answer_opens_with(&self, word: &str) -> bool {
        let mut words = self.answer.split(|c: char| !c.is_alphanumeric());
        words.find(|it| !it.is_empty()).is_some_and(|first| first.eq_ignore_ascii_case(word))
    }

    /// Whether a statement is introduced as someone else's, or repeats the answer after other text.
    fn is_quoted(&self, before: &str, statement: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let is_first = !before.trim_start_matches("```json").contains(char::is_alphanumeric);
        let is_echo =
            || !statement.is_empty() && letters(self.answer).contains(&letters(statement));
        !is_first && (REPORTING.is_match(before) || is_echo())
    }
}

/// The object with which a text starts: valid JSON, or else one with no braces inside.
fn leading_object(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if values.next()?.is_ok() {
        return Some(&text[..values.byte_offset()]);
    }
    let end = text[1..].find(['{', '}'])? + 2;
    Some(&text[..end]).filter(|object| object.ends_with('}'))
}

/// Whether an object is as [`VerdictForm::Criterion`] wants it.
fn is_exact(object: &str) -> bool {
    let object: Value = serde_json::from_str(object).unwrap_or_default();
    let is_number = |it: &Value| {
        it.is_number() || it.as_str().is_some_and(|text| text.trim().parse::<f64>().is_ok())
    };
    object["answer"].as_str().is_some_and(|word| word.trim().chars().all(char::is_alphabetic))
        && object.get("confidence").is_none_or(is_number)
}
