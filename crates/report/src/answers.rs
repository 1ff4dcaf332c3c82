//! The sheet of questions for people to answer, and reading answers from it or from any tool.

use std::fmt::Write;
use std::num::NonZeroUsize;

use itertools::Itertools;
use memsweep_domain::history::{Question, Session};
use memsweep_domain::input::excerpt;
use memsweep_domain::saved::{Passed, Row, Whose, blind_id};
use memsweep_domain::{BadInput, Key};
use memsweep_store::{Error, Ledger};
use serde_json::Value;

use crate::redacted::Revision;
use crate::{sheet, trace};

const HEADER: [&str; 7] =
    ["benchmark", "question_id", "date", "question", "answer", "conversations", "continued"];
const NEEDED: [&str; 2] = ["question_id", "answer"];
/// Excel holds 32,767 in one cell.
const CELL_BYTES: usize = 32_000;

/// It has no answer key, slice or telling id. Rows stay in their histories' order.
pub(crate) fn questions(
    ledger: &Ledger,
    revision: &Revision,
    size: Option<NonZeroUsize>,
    seed: u64,
) -> Result<String, Error> {
    let variants = revision.plan.benchmarks.iter();
    let histories = variants.flat_map(|it| it.histories.iter().map(move |data| (&it.label, data)));
    let mut asked = Vec::new();
    for (label, data) in histories.unique_by(|(_, data)| (data.sessions, data.questions)) {
        for question in ledger.document::<Vec<Question>>(data.questions)? {
            let id = blind_id(&data.horizon, &data.name, &question);
            asked.push((Key::of("lot", &(seed, &id)), label, data.sessions, id, question));
        }
    }
    let lots = asked.iter().map(|(lot, ..)| *lot);
    let last = lots.k_smallest(size.map_or(asked.len(), usize::from).min(asked.len())).max();
    asked.retain(|(lot, ..)| Some(*lot) <= last);

    let mut rows = Vec::new();
    for of_history in asked.chunk_by(|a, b| a.2 == b.2) {
        let sessions = trace::sessions(ledger, of_history[0].2)?;
        // Questions come grouped by their kind, which is a hint.
        for (_, label, _, id, question) in of_history.iter().sorted_by_key(|(lot, ..)| *lot) {
            let date = question.query.date.as_ref().map(ToString::to_string).unwrap_or_default();
            let [first, rest] = conversations(question, &sessions);
            let row = [label.as_str(), id, &date, &question.query.text, "", &first, &rest];
            rows.push(row.map(sheet::text));
        }
    }
    Ok(sheet::for_people(HEADER, rows.into_iter()))
}

/// What the oracle would be shown, or with no evidence named the whole history, in two cells.
fn conversations(question: &Question, sessions: &[Session]) -> [String; 2] {
    let is_shown =
        |it: &&Session| question.evidence.is_empty() || question.evidence.contains(&it.id);
    let mut text = String::new();
    for session in sessions.iter().filter(is_shown) {
        let date = session.date.iter().map(|date| format!(", {date}")).join("");
        let _ = write!(text, "Session {}{date}\n{}\n\n", session.id, session.transcript());
        if text.len() > 2 * CELL_BYTES {
            return ["(too long for a spreadsheet)".into(), String::new()];
        }
    }
    let text = text.trim_end();
    <[&str; 2]>::from(text.split_at(text.floor_char_boundary(CELL_BYTES))).map(str::to_owned)
}

/// Reads JSON lines or a sheet, with `question_id` and `answer` at least. `file` is for errors.
pub fn read_answers(file: &str, text: &str) -> Result<Vec<Row>, BadInput> {
    let text = text.trim_start_matches('\u{feff}');
    let at = |line: usize| format!("{file}:{line}");
    if !text.trim_start().starts_with('{') {
        let has_json = text.lines().any(|line| line.trim_start().starts_with(['{', '[']));
        let rows = sheet::read(text, &NEEDED).map_err(|error| match error.hint {
            None if has_json => error.hint("as JSON, write one object a line, and nothing else"),
            _ => error,
        });
        let rows = rows.map_err(|error| error.at(file))?;
        return rows.iter().map(|it| row(at(it.line), |name| it.get(name).to_owned())).collect();
    }
    let line = |(number, line): (usize, &str)| {
        let fail = |cause: String| BadInput::new(cause).at(at(number));
        let object: serde_json::Map<String, Value> = serde_json::from_str(line)
            .map_err(|error| fail(format!("this line is no JSON object ({error})")))?;
        if let Some(name) = NEEDED.iter().find(|name| !object.contains_key(**name)) {
            return Err(fail(format!("the row has no `{name}`")));
        }
        if object["answer"].is_object() {
            return Err(fail("its `answer` is an object, not text".into()));
        }
        row(at(number), |name| match object.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        })
    };
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).map(line).collect()
}

fn row(place: String, get: impl Fn(&str) -> String) -> Result<Row, BadInput> {
    let given = |name: &str| Some(get(name).trim().to_owned()).filter(|text| !text.is_empty());
    let wrong = |name: &str, hint: &str| {
        BadInput::new(format!("`{}` is no `{name}`", excerpt(&get(name), 40))).hint(hint).at(&place)
    };
    let passed = match (given("passed"), given("score")) {
        (Some(list), score) => {
            let each = serde_json::from_str::<Vec<bool>>(&list.to_lowercase()).ok();
            let each = each
                .or_else(|| verdict(&list).map(|one| vec![one]))
                .ok_or_else(|| wrong("passed", "write it as [true, false], one for each check"))?;
            // With several checks, only the benchmark knows what they come to.
            if let ([one], Some(scored)) = (&each[..], score.as_deref().and_then(verdict))
                && *one != scored
            {
                return Err(BadInput::new("its `score` and `passed` disagree").at(&place));
            }
            Some(Passed::Each(each))
        }
        (None, Some(score)) => Some(Passed::Score(verdict(&score).ok_or_else(|| {
            wrong("score", "write 1 or 0; for a part of the marks, give `passed` for each check")
        })?)),
        (None, None) => None,
    };
    let repeat = given("repeat").map(|it| it.parse().map_err(|_| wrong("repeat", "count from 0")));
    let setting = given("setting").map(|it| it.parse().map_err(|error: BadInput| error.at(&place)));
    Ok(Row {
        whose: Whose {
            benchmark: given("benchmark"),
            system: given("system"),
            setting: setting.transpose()?,
            answer_model: given("answer_model"),
            repeat: repeat.transpose()?.unwrap_or(0),
        },
        question_id: given("question_id")
            .ok_or_else(|| BadInput::new("the row has no `question_id`").at(&place))?,
        horizon: given("horizon"),
        history: given("history"),
        answer: given("answer").unwrap_or_default(),
        passed,
        grounds: String::new(),
        flag: given("flag"),
        reason: given("reason").and_then(|reason| reason.parse().ok()),
        place,
    })
}

fn verdict(score: &str) -> Option<bool> {
    match score.to_lowercase().replace(',', ".").as_str() {
        "true" | "yes" | "correct" => Some(true),
        "false" | "no" | "wrong" => Some(false),
        number => {
            let number = number.parse::<f64>().ok()?;
            [0.0, 1.0].iter().position(|it| number.total_cmp(it).is_eq()).map(|at| at == 1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<(String, String, Option<Passed>)>, String> {
        let rows = read_answers("f", text).map_err(|error| error.inline())?;
        Ok(rows.into_iter().map(|row| (row.question_id, row.answer, row.passed)).collect())
    }

    #[test]
    fn lines_and_sheets_read_alike() {
        let expected = Ok(vec![("7".into(), "12".into(), Some(Passed::Score(true)))]);
        assert_eq!(read("\n{\"question_id\": 7, \"answer\": 12, \"score\": 1.0}\r\n"), expected);
        assert_eq!(read("Answers\n\nQuestion ID;Answer;Score\n7; 12 ;1,0\n;;\n"), expected);
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_its_line() {
        for (text, error) in [
            ("{\"question_id\": 1}", "f:1: the row has no `answer`"),
            ("{\"question_id\": 1, \"answer\": 2}\n[", "f:2: this line is no JSON object"),
            ("question_id,answer,score\na,b,0.5", "f:2: `0.5` is no `score`"),
            ("question_id,answer,repeat\na,b,-1", "f:2: `-1` is no `repeat`"),
            (
                "question_id,answer,score,passed\na,b,0,true",
                "f:2: its `score` and `passed` disagree",
            ),
            ("{\"question_id\": 1, \"answer\": {}}", "f:1: its `answer` is an object"),
            ("question_id,answer\n,b", "f:2: the row has no `question_id`"),
        ] {
            assert!(read(text).unwrap_err().starts_with(error), "{text}: {:?}", read(text));
        }
    }
}
