//! The result files of Memora's harness, of either track: a pair for each system and history.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_domain::Reason;
use memsweep_domain::job::Verdict;
use memsweep_domain::saved::{Passed, Row, RunLabels};
use serde::Deserialize;
use serde_json::{Value, json};

use super::files::HORIZONS;
use super::rubric::{Criterion, Kind, Rubric};
use crate::benchmark::from_rubric_json;

use crate::harness::{
    Harness, HistoryResults, Judged, Run, above, file_name, name_of, pretty, ratio,
};
use crate::load::json;
use crate::metric::decide;

pub(super) struct Results;

const TASKS: [&str; 3] = ["Remembering", "Reasoning", "Recommending"];

#[derive(Deserialize)]
#[serde(expecting = "a saved run, as an object")]
struct File {
    metadata: Metadata,
    #[serde(alias = "detailed_results")]
    results: Vec<Answer>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Metadata {
    /// Of a run on whole histories.
    model_name: Option<String>,
    sessions_directory: Option<String>,
    /// Of a run on a memory system.
    memory_system: Option<String>,
    model: Option<String>,
    user_id: Option<String>,
    memsweep: Option<RunLabels>,
}

#[derive(Deserialize)]
#[serde(expecting = "a result, as an object")]
struct Answer {
    question_id: String,
    question: Option<String>,
    model_response: Option<String>,
    #[serde(default)]
    evaluation_questions: Vec<Checked>,
}

#[derive(Deserialize)]
#[serde(expecting = "a criterion, as an object")]
struct Checked {
    evaluation_result: SavedVerdict,
}

#[derive(Deserialize)]
#[serde(expecting = "a verdict, as an object")]
struct SavedVerdict {
    is_correct: bool,
    llm_answer: String,
    #[serde(default)]
    explanation: Value,
    #[serde(default)]
    per_judge_results: BTreeMap<String, SavedVerdict>,
}

impl SavedVerdict {
    /// Whether the votes that were really read decide it.
    fn stands(&self) -> bool {
        let vote = |said: &Self| {
            let guessed = said.explanation.as_str().is_some_and(|it| it.starts_with("Parse error"));
            (["yes", "no"].contains(&&*said.llm_answer) && !guessed).then_some(said.is_correct)
        };
        let votes: Vec<_> = self.per_judge_results.values().map(vote).collect();
        if votes.is_empty() { vote(self) } else { decide(&votes) }.is_some()
    }
}

impl Harness for Results {
    /// A report is read only if its results are gone, and an unfinished copy never.
    fn saved(&self, file: &Path) -> bool {
        let stamp = |prefix| {
            let stamp = name_of(file).strip_prefix(prefix)?.strip_suffix(".json")?;
            stamp.chars().all(|c| c.is_ascii_digit() || c == '_').then_some(stamp)
        };
        let has_results =
            |stamp| file.with_file_name(format!("eval_results_{stamp}.json")).exists();
        stamp("eval_results_").is_some() || stamp("eval_report_").is_some_and(|it| !has_results(it))
    }

    fn read(&self, file: &Path) -> Result<Vec<Row>, BadInput> {
        let File { metadata, results } = json::read(file)?;
        let path = std::path::absolute(file).unwrap_or_else(|_| file.into());
        let (horizon, history) = metadata.history(&path.to_string_lossy()).unzip();
        let labels = metadata.labels(path.parent().map_or("", name_of));
        let row = |(index, answer): (usize, Answer)| Row {
            place: json::place(file, format_args!("results[{index}]")),
            labels: labels.clone(),
            horizon: horizon.clone(),
            history: history.clone(),
            ..answer.row()
        };
        Ok(results.into_iter().enumerate().map(row).collect())
    }

    fn data_beside(&self, file: &Path) -> Option<PathBuf> {
        let has_sessions = file.ancestors().any(|folder| folder.join("conversations").is_dir());
        above(file, &HORIZONS).filter(|_| has_sessions)
    }

    fn write(&self, run: &Run<'_>) -> Vec<(String, String)> {
        run.histories.iter().flat_map(|history| files(run, history)).collect()
    }
}

impl Metadata {
    /// The period and the persona, from wherever they are named.
    fn history(&self, path: &str) -> Option<(String, String)> {
        let in_path = |path: &str| {
            let parts: Vec<_> = path.split(['/', '\\']).collect();
            let found = parts.windows(3).rfind(|it| {
                HORIZONS.contains(&it[0]) && ["eval_results", "conversations"].contains(&it[2])
            })?;
            Some((found[0].to_owned(), found[1].to_owned()))
        };
        let in_id = || {
            let (persona, horizon) = self.user_id.as_ref()?.rsplit_once('_')?;
            HORIZONS.contains(&horizon).then(|| (horizon.to_owned(), persona.to_owned()))
        };
        in_id().or_else(|| in_path(path)).or_else(|| in_path(self.sessions_directory.as_ref()?))
    }

    /// Only its folder's name says whether a model was told to reason.
    fn labels(self, folder: &str) -> RunLabels {
        let reasons = folder.ends_with("_reasoning") && !folder.ends_with("_no_reasoning");
        let whole = if reasons { "full-context+reasoning" } else { "full-context" };
        self.memsweep.unwrap_or(RunLabels {
            system: self.memory_system.or(self.model_name.as_ref().map(|_| whole.to_owned())),
            answer_model: self.model_name.or(self.model),
            ..RunLabels::default()
        })
    }
}

impl Answer {
    /// The reference scores a question that failed as 0, or judges the text of the error.
    fn row(self) -> Row {
        let said = self.evaluation_questions.iter().map(|it| &it.evaluation_result);
        let passed: Vec<_> = said.clone().map(|it| it.is_correct).collect();
        let unread = !said.clone().all(SavedVerdict::stands);
        Row {
            question_id: self.question_id,
            question: self.question,
            answer: self.model_response.filter(|it| !it.starts_with("ERROR: ")).unwrap_or_default(),
            passed: Some(if passed.is_empty() { Passed::All(false) } else { Passed::Each(passed) }),
            flag: unread.then(|| "a criterion was decided by failed or guessed votes".into()),
            ..Row::default()
        }
    }
}

fn files(run: &Run<'_>, history: &HistoryResults<'_>) -> [(String, String); 2] {
    let rows: Vec<_> = history.answers.iter().map(|answer| row(run, answer)).collect();
    let metadata = json!({
        "memory_system": run.name, "user_id": format!("{}_{}", history.name, run.horizon),
        "model": run.labels.answer_model, "use_multi_judge": run.judges.len() > 1,
        "judge_models": run.judges.iter().map(|judge| (*judge, *judge)).collect::<Value>(),
        "evaluation_timestamp": run.time.wall_clock(), "memsweep": run.labels,
    });
    let of_task =
        |task: &str| rows.iter().filter(|row| row["task_type"] == task).collect::<Vec<_>>();
    let by_task = |of: &dyn Fn(&[&Value]) -> Value| {
        TASKS.iter().map(|task| (*task, of(&of_task(task)))).collect::<Value>()
    };
    let all: Vec<_> = rows.iter().collect();
    let by_judge =
        |of: &dyn Fn(&str) -> Value| run.judges.iter().map(|j| (*j, of(j))).collect::<Value>();
    let report = json!({
        "metadata": metadata, "overall_metrics": overall(totals(&all)), "by_task_type": by_task(&totals),
        "per_judge_overall": by_judge(&|judge| judge_totals(judge, &all)),
        "per_judge_by_task_type": by_judge(&|judge| by_task(&|rows| judge_totals(judge, rows))),
        "detailed_results": rows,
    });
    let results = json!({ "metadata": metadata, "results": rows });
    let folder = format!("{}/{}/eval_results/{}", run.horizon, file_name(history.name), run.name);
    [("results", results), ("report", report)]
        .map(|(kind, file)| (format!("{folder}/eval_{kind}_{}.json", run.stamp()), pretty(&file)))
}

fn row(run: &Run<'_>, it: &Judged<'_>) -> Value {
    let criteria =
        from_rubric_json::<Rubric>(&it.question.rubric).map(|it| it.criteria).unwrap_or_default();
    let checks = criteria.iter().zip(&it.passed).zip(&it.votes);
    let judge = |(at, name): (usize, &&str)| {
        let asked = it.votes.iter().map(|votes| votes[at]).filter(was_asked);
        let passes = asked.clone().filter(|vote| vote.is_ok_and(|vote| vote.passed));
        ((*name).to_owned(), tally(passes.count(), asked.count()))
    };
    let mut row = json!({
        "question_id": it.question.id, "question": it.question.query.text, "model_response": it.answer,
        "task_type": TASKS.iter().find(|task| it.slice("") == Some(&task.to_lowercase())),
        "fama": it.score, "total_eval_questions": criteria.len(),
        "per_judge_metrics": run.judges.iter().enumerate().map(judge).collect::<Value>(),
        "memories": it.hits.iter().map(|hit| json!({"memory": hit.text, "score": hit.score})).collect::<Value>(),
        "memories_retrieved": it.hits.len(),
        "evaluation_questions": checks.clone().map(|((c, passed), votes)| checked(run, c, *passed, votes)).collect::<Value>(),
    });
    for kind in [Kind::Presence, Kind::Forgetting] {
        let own = checks.clone().filter(|((criterion, _), _)| criterion.kind == kind);
        let correct = own.clone().filter(|((_, passed), _)| **passed).count();
        put_counts(&mut row, kind, correct, own.count());
    }
    row
}

fn was_asked(vote: &Result<&Verdict, Reason>) -> bool {
    *vote != Err(Reason::NotNeeded)
}

fn checked(
    run: &Run<'_>,
    criterion: &Criterion,
    passed: bool,
    votes: &[Result<&Verdict, Reason>],
) -> Value {
    let word = |passed: bool| if passed == criterion.passes_on { "yes" } else { "no" };
    let said = |vote: Option<&Verdict>| match vote {
        Some(it) => {
            json!({"is_correct": it.passed, "llm_answer": word(it.passed), "explanation": it.grounds})
        }
        None => json!({"is_correct": false, "llm_answer": "error"}),
    };
    let count = |wanted| votes.iter().flatten().filter(|vote| vote.passed == wanted).count();
    let asked = run.judges.iter().zip(votes).filter(|(_, vote)| was_asked(vote));
    let (passes, valid) = (count(true), count(true) + count(false));
    json!({
        "evaluation_question": criterion.text, "expected_answer": word(true), "evaluation_type": criterion.kind,
        "evaluation_result": {
            "is_correct": passed, "llm_answer": word(passed), "confidence": null,
            "agreement_rate": ratio(passes.max(valid - passes), valid),
            "num_judges": asked.clone().count(), "num_valid_judges": valid, "correct_votes": passes,
            "per_judge_results": asked.map(|(judge, vote)| (*judge, said(vote.ok()))).collect::<Value>(),
        },
    })
}

fn put_counts(into: &mut Value, kind: Kind, correct: usize, total: usize) {
    let kind = json::word(kind);
    into[format!("{kind}_correct")] = correct.into();
    into[format!("{kind}_total")] = total.into();
    into[format!("{kind}_accuracy")] = ratio(correct, total).into();
}

fn count(value: &Value) -> usize {
    value.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

fn tally(correct: usize, total: usize) -> Value {
    json!({ "correct": correct, "total": total, "accuracy": ratio(correct, total).unwrap_or(0.0) })
}

fn judge_totals(judge: &str, rows: &[&Value]) -> Value {
    let sum = |key| rows.iter().map(|row| count(&row["per_judge_metrics"][judge][key])).sum();
    tally(sum("correct"), sum("total"))
}

/// Of one task.
fn totals(rows: &[&Value]) -> Value {
    let sum = |key: &str| rows.iter().map(|row| count(&row[key])).sum::<usize>();
    let mean = |of: &dyn Fn(&Value) -> Option<f64>| {
        rows.iter().filter_map(|row| of(row)).fold(0.0, |a, b| a + b) / rows.len().max(1) as f64
    };
    let passes = |row: &Value| {
        count(&row["memory_presence_correct"]) + count(&row["forgetting_absence_correct"])
    };
    let (correct, checks) = (rows.iter().map(|row| passes(row)).sum(), sum("total_eval_questions"));
    let mut totals = json!({
        "total_questions": rows.len(), "total_eval_questions": checks, "correct_count": correct,
        "accuracy": ratio(correct, checks).unwrap_or(0.0),
        "avg_question_accuracy": mean(&|row| ratio(passes(row), count(&row["total_eval_questions"]))),
        "fama": 100.0 * mean(&|row| row["fama"].as_f64()),
    });
    for kind in [Kind::Presence, Kind::Forgetting] {
        let [correct, total] =
            ["correct", "total"].map(|it| sum(&format!("{}_{it}", json::word(kind))));
        put_counts(&mut totals, kind, correct, total);
    }
    totals
}

/// The same figures of all tasks, which the reference names otherwise.
fn overall(totals: Value) -> Value {
    let Value::Object(totals) = totals else { return totals };
    let renamed = |(key, value): (String, Value)| match &*key {
        "total_eval_questions" => Some(("total_evaluation_questions".to_owned(), value)),
        "correct_count" => Some(("total_correct_evaluations".to_owned(), value)),
        "accuracy" => Some(("overall_accuracy".to_owned(), value)),
        "avg_question_accuracy" => None,
        _ => Some((key, value)),
    };
    totals.into_iter().filter_map(renamed).collect()
}
