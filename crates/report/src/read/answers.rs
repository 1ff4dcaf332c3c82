//! Parses answers that are to be imported.

use memsweep_domain::BadInput;
use memsweep_domain::input::excerpt;
use memsweep_domain::saved::{Passed, Row, RunLabels};
use serde_json::Value;

use super::spreadsheet;

const REQUIRED_COLUMNS: [&str; 2] = ["question_id", "answer"];

/// Parses JSON lines or CSV with at least `question_id` and `answer`. Errors name the `file`.
pub fn read_answers(file: &str, text: &str) -> Result<Vec<Row>, BadInput> {
    let text = text.trim_start_matches('\u{feff}');
    let at = |line: usize| format!("{file}:{line}");
    if !text.trim_start().starts_with('{') {
        let has_json = text.lines().any(|line| line.trim_start().starts_with(['{', '[']));
        let rows = spreadsheet::read(text, &REQUIRED_COLUMNS).map_err(|error| match error.hint {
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
        if let Some(name) = REQUIRED_COLUMNS.iter().find(|name| !object.contains_key(**name)) {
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
    let invalid = |name: &str, hint: &str| {
        BadInput::new(format!("`{}` is no `{name}`", excerpt(&get(name), 40))).hint(hint).at(&place)
    };
    let passed = match (given("passed"), given("score")) {
        (Some(list), score) => {
            let each = serde_json::from_str::<Vec<bool>>(&list.to_lowercase()).ok();
            let each = each.or_else(|| verdict(&list).map(|one| vec![one])).ok_or_else(|| {
                invalid("passed", "write it as [true, false], one for each check")
            })?;
            // With several checks, only the benchmark knows the score that they add up to.
            if let ([one], Some(scored)) = (&each[..], score.as_deref().and_then(verdict))
                && *one != scored
            {
                return Err(BadInput::new("its `score` and `passed` disagree").at(&place));
            }
            Some(Passed::Each(each))
        }
        (None, Some(score)) => Some(Passed::Score(verdict(&score).ok_or_else(|| {
            invalid("score", "write 1 or 0; for a part of the marks, give `passed` for each check")
        })?)),
        (None, None) => None,
    };
    let repeat =
        given("repeat").map(|it| it.parse().map_err(|_| invalid("repeat", "count from 0")));
    let setting = given("setting").map(|it| it.parse().map_err(|error: BadInput| error.at(&place)));
    Ok(Row {
        labels: RunLabels {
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
    fn json_lines_and_csv_read_alike() {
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
