//! Parses answers that are to be imported, under memsweep's column names or another harness's.

use itertools::Itertools;
use memsweep_benchmarks::decide;
use memsweep_domain::BadInput;
use memsweep_domain::input::excerpt;
use memsweep_domain::saved::{Guess, Passed, Row, RunLabels};
use serde_json::Value;

use super::records::{self, Record};

/// What says which question a row is about.
const KEYS: [&str; 5] = ["question_id", "qa_id", "qid", "question", "id"];
/// Where a file has one of the later names, `answer` is its gold answer.
const ANSWERS: [&str; 16] = [
    "answer",
    "hypothesis",
    "generated_answer",
    "predicted_answer",
    "model_answer",
    "system_answer",
    "llm_answer",
    "prediction",
    "pred",
    "response",
    "model_response",
    "llm_response",
    "reply",
    "output",
    "model_output",
    "completion",
];
const GOLDS: [&str; 8] = [
    "gold",
    "gold_answer",
    "golden_answer",
    "ground_truth",
    "reference",
    "reference_answer",
    "expected_answer",
    "correct_answer",
];
const VERDICTS: [&str; 10] = [
    "score",
    "autoeval_label",
    "grade",
    "llm_judgments",
    "llm_score",
    "llm_label",
    "judge_score",
    "verdict",
    "is_correct",
    "correct",
];
/// Words that suggest replies, in the name of a column that is not understood.
const REPLY_WORDS: [&str; 6] = ["answer", "pred", "hyp", "response", "reply", "generat"];
/// The other columns of text that memsweep writes, or that a person adds to its sheet.
const OWN: [&str; 18] = [
    "benchmark",
    "horizon",
    "history",
    "system",
    "setting",
    "answer_model",
    "reason",
    "slices",
    "missed_at",
    "passed",
    "flag",
    "date",
    "conversations",
    "continued",
    "note",
    "notes",
    "comment",
    "comments",
];

/// Parses JSON or CSV whose rows each have a question and an answer. Errors name the `file`.
pub fn read_answers(file: &str, text: &str) -> Result<Vec<Row>, BadInput> {
    let records = records::read(file, text, &KEYS, &ANSWERS)?;
    let column = answer_column(&records).map_err(|error| error.at(file))?;
    records.iter().map(|it| row(it, column).map_err(|error| error.at(&it.place))).collect()
}

/// Parses a file of errata, whose rows each name a question with a wrong gold answer.
pub fn read_errata(file: &str, text: &str) -> Result<Vec<Row>, BadInput> {
    // A wrong citation leaves the gold answer right.
    let is_wrong = |it: &&Record| {
        !it.text("error_type")
            .is_some_and(|it| it.replace(' ', "_").eq_ignore_ascii_case("wrong_citation"))
    };
    records::read(file, text, &KEYS, &KEYS)?
        .iter()
        .filter(is_wrong)
        .map(|it| about_question(it).map_err(|error| error.at(&it.place)))
        .collect()
}

/// What a record says of which question it is about.
fn about_question(record: &Record) -> Result<Row, BadInput> {
    let given = |name: &str| record.text(name);
    let question = given("question");
    // Beside a question's text, a plain `id` may be only the row's number.
    let id =
        KEYS[..3].iter().find_map(|it| given(it)).or(given("id").filter(|_| question.is_none()));
    if id.is_none() && question.is_none() {
        return Err(BadInput::new("the row has no `question_id`"));
    }
    Ok(Row {
        place: record.place.clone(),
        question_id: id.unwrap_or_default(),
        question,
        horizon: given("horizon"),
        history: given("history"),
        // As in `locomo_experiment_user_0`.
        history_index: record.group.rsplit_once("_user_").and_then(|(_, index)| index.parse().ok()),
        ..Row::default()
    })
}

/// One column serves the whole file, so that a row with no reply never falls back on its gold answer.
fn answer_column(records: &[Record]) -> Result<&'static str, BadInput> {
    let has = |column: &&str| records.iter().any(|it| it.cells.contains_key(*column));
    let repeats_gold = |it: &Record| GOLDS.iter().any(|gold| it.text(gold) == it.text(ANSWERS[0]));
    let is_gold = ANSWERS[1..].iter().any(has)
        && (!GOLDS.iter().any(has) || records.iter().all(repeats_gold));
    let mut columns = ANSWERS.into_iter().skip(is_gold.into()).filter(has);
    let first = columns.next().unwrap_or(ANSWERS[0]);
    match columns.find(|other| records.iter().any(|it| it.text(other) != it.text(first))) {
        Some(other) => {
            Err(BadInput::new(format!("both `{first}` and `{other}` may hold the answers"))
                .hint("remove or rename one of them"))
        }
        None => Ok(first),
    }
}

fn row(record: &Record, column: &str) -> Result<Row, BadInput> {
    match record.cells.get(column) {
        None => return Err(BadInput::new(format!("the row has no `{column}`"))),
        Some(Value::Object(_)) => {
            return Err(BadInput::new(format!("its `{column}` is an object, not text")));
        }
        Some(_) => {}
    }
    let given = |name: &str| record.text(name);
    let question = about_question(record)?;
    let gold = GOLDS.iter().chain(ANSWERS[..1].iter().filter(|it| **it != column));
    let gold = { gold }.find_map(|name| given(name));
    let is_unknown = |name: &&String| {
        ![&KEYS[..], &ANSWERS, &VERDICTS, &OWN].iter().any(|known| known.contains(&name.as_str()))
            && (REPLY_WORDS.iter().any(|word| name.contains(word))
                || given(name).is_some_and(|text| text.contains(char::is_alphabetic)))
    };
    let guess = if GOLDS.iter().any(|it| given(it).is_some()) {
        None
    } else if column == ANSWERS[0] {
        record.cells.keys().find(is_unknown).cloned().map(|unread| Guess::AnswerIsReply { unread })
    } else {
        let differs = gold.is_some() && gold != given(column);
        differs.then(|| Guess::AnswerIsGold { replies: column.to_owned() })
    };
    let repeat = given("repeat")
        .map(|it| it.parse().map_err(|_| invalid(record, "repeat").hint("count from 0")));
    Ok(Row {
        labels: RunLabels {
            benchmark: given("benchmark"),
            system: given("system"),
            setting: given("setting").map(|it| it.parse()).transpose()?,
            answer_model: given("answer_model"),
            repeat: repeat.transpose()?.unwrap_or(0),
        },
        gold,
        answer: given(column).unwrap_or_default(),
        guess,
        passed: passed(record)?,
        flag: given("flag"),
        reason: given("reason").and_then(|reason| reason.parse().ok()),
        ..question
    })
}

fn invalid(record: &Record, column: &str) -> BadInput {
    let cell = record.text(column).unwrap_or_default();
    BadInput::new(format!("`{}` is no `{column}`", excerpt(&cell, 40)))
}

fn passed(record: &Record) -> Result<Option<Passed>, BadInput> {
    let Some(list) = record.text("passed") else { return Ok(score(record)?.map(Passed::Score)) };
    let each = serde_json::from_str::<Vec<bool>>(&list.to_lowercase()).ok();
    let each = each.or_else(|| verdict(&list).map(|one| vec![one])).ok_or_else(|| {
        invalid(record, "passed").hint("write it as [true, false], one for each check")
    })?;
    // With several checks, only the benchmark knows the score that they add up to.
    if let ([one], Ok(Some(scored))) = (&each[..], score(record))
        && *one != scored
    {
        return Err(BadInput::new("its `score` and `passed` disagree"));
    }
    Ok(Some(Passed::Each(each)))
}

/// What the row's columns of verdicts say. Several votes in one are counted as a panel's are.
fn score(record: &Record) -> Result<Option<bool>, BadInput> {
    let mut scores = Vec::new();
    for column in VERDICTS.into_iter().filter(|column| record.text(column).is_some()) {
        let vote = |cell: &Value| match cell {
            Value::Null => Ok(None),
            cell => {
                verdict(cell.as_str().unwrap_or(&cell.to_string())).map(Some).ok_or_else(|| {
                    let hint =
                        "write 1 or 0; for a part of the marks, give `passed` for each check";
                    invalid(record, column).hint(hint)
                })
            }
        };
        let cell = &record.cells[column];
        let votes: Vec<_> = match cell.get("label").unwrap_or(cell) {
            Value::Object(votes) => votes.values().map(vote).try_collect()?,
            Value::Array(votes) => votes.iter().map(vote).try_collect()?,
            one => vec![vote(one)?],
        };
        scores.extend(decide(&votes).map(|score| (column, score)));
    }
    match scores.iter().tuple_windows().find(|(a, b)| a.1 != b.1) {
        Some(((a, _), (b, _))) => Err(BadInput::new(format!("its `{a}` and `{b}` disagree"))),
        None => Ok(scores.first().map(|(_, score)| *score)),
    }
}

fn verdict(score: &str) -> Option<bool> {
    match score.trim().to_lowercase().replace(',', ".").as_str() {
        "true" | "yes" | "correct" | "pass" => Some(true),
        "false" | "no" | "wrong" | "incorrect" | "fail" => Some(false),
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
    fn other_harnesses_rows_give_the_reply_and_never_the_gold() {
        let expected = Ok(vec![("q".into(), "Seven\u{fffd}".into(), Some(Passed::Score(false)))]);
        for text in [
            r#"{"question_id": "q", "answer": 3, "hypothesis": "Seven\ud83d", "autoeval_label": {"model": "m", "label": false}}"#,
            r#"[{"question_id": "q", "gold_answer": 3, "hypothesis": "Seven\ud83d", "grade": false}]"#,
            r#"{"correct": 0, "detailed_results": {"u": [{"question_id": "q", "golden_answer": "3", "generated_answer": "Seven\ud83d", "llm_judgments": {"a": true, "b": false, "c": false}}]}}"#,
            r#"{"id": "run", "rows": [{"questionId": "q", "groundTruth": "3", "modelAnswer": ["Seven\ud83d"], "verdict": "FAIL"}]}"#,
            r#"{"qid": "q", "response": "Seven\ud83d", "llm_judgments": [0, 1, 0]}"#,
            "Question ID,Answer,Model response,Correct\nq,3,Seven\u{fffd},FALSE",
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_its_line() {
        for (text, error) in [
            ("{\"question_id\": 1}", "f:1: the row has no `answer`"),
            ("{\"question_id\": 1, \"answer\": 2}\n[", "f:2: not valid JSON"),
            ("question_id,answer,score\na,b,0.5", "f:2: `0.5` is no `score`"),
            ("question_id,answer,repeat\na,b,-1", "f:2: `-1` is no `repeat`"),
            (
                "question_id,answer,score,passed\na,b,0,true",
                "f:2: its `score` and `passed` disagree",
            ),
            ("{\"question_id\": 1, \"answer\": {}}", "f:1: its `answer` is an object"),
            (
                "[{\"qid\": 1, \"answer\": 2}, {\"answer\": 2}]",
                "f:1 at [1]: the row has no `question_id`",
            ),
            (
                "{\"qid\": 1, \"answer\": 2, \"pred\": 3}\n{\"qid\": 2, \"answer\": 2}",
                "f:2: the row has no `pred`",
            ),
            ("qid,response,output\na,b,c", "f: both `response` and `output` may hold"),
            ("qid,gold,answer,output\na,b,c,d", "f: both `answer` and `output` may hold"),
            ("qid,answer,score,grade\na,b,1,no", "f:2: its `score` and `grade` disagree"),
            ("question_id,answer\n,b", "f:2: the row has no `question_id`"),
        ] {
            assert!(read(text).unwrap_err().starts_with(error), "{text}: {:?}", read(text));
        }
    }
}
