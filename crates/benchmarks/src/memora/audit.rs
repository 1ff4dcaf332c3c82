//! The faults that only a Memora history can have: mostly figures that do not add up.
//!
//! A figure is followed all the way: from the sessions to the evidence that lists them, from that
//! list to its total, and from the total to the criterion that a judge is given.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_domain::BadInput;
use serde_json::Value;

use super::files;
use crate::fault::{Fault, References, items, repeated_ids, text};
use crate::load::{HistoryPath, json};
use crate::text::mentions;

/// Amounts within half a cent are equal.
const TOLERANCE: f64 = 0.0049;
/// The keys of an expense and of a day's steps, in a session and in evidence alike.
const AMOUNTS: [&str; 2] = ["amount", "step_count"];
/// Each total, with the list that it is the sum of.
const TOTALS: [(&str, &str); 6] = [
    ("total_amount", "food_expenses"),
    ("total_amount", "items"),
    ("category_total", "expense_items"),
    ("total_steps", "step_data"),
    ("total_steps", "items"),
    ("actual", "items"),
];
const COUNTS: [(&str, &str); 8] = [
    ("task_count", "remaining_tasks"),
    ("event_count", "calendar_events"),
    ("expense_count", "food_expenses"),
    ("step_count", "step_data"),
    ("met_count", "periods_met"),
    ("exceeded_count", "periods_exceeded"),
    ("total_forgotten_items", "forgotten_items"),
    ("total_evaluation_questions", "evaluation_questions"),
];
/// The keys under which evidence has the figure that is asked for.
const ANSWERS: [&str; 5] =
    ["total_amount", "category_total", "total_steps", "actual_value", "max_value"];

/// The facts in one session, against which evidence that cites it is checked.
struct SessionFacts {
    /// The amount that it logs, if its dialogue states it too.
    amount: Option<f64>,
    /// The texts of its operation.
    details: String,
}

type Sessions = HashMap<u64, SessionFacts>;

pub(super) fn audit(found: &HistoryPath) -> Result<Vec<Fault>, BadInput> {
    let (file, folder) = files::parts(found)?;
    let mut sessions = Sessions::new();
    for file in files::session_files(&folder) {
        let session: Value = json::read(file)?;
        sessions.extend(session["session_id"].as_u64().map(|id| (id, facts_of(&session))));
    }
    let file: Value = json::read(&file)?;
    let tasks = file["questions"].as_object().into_iter().flat_map(|tasks| tasks.values());
    Ok(tasks.flat_map(items).flat_map(|question| of_question(question, &sessions)).collect())
}

fn facts_of(session: &Value) -> SessionFacts {
    let (details, turns) = (&session["operation_details"], items(&session["conversation"]));
    let is_said = |amount: &f64| {
        let mut said = turns.iter().flat_map(|turn| numbers(text(&turn["message"])));
        said.any(|number| (number - amount).abs() < TOLERANCE)
    };
    let values =
        objects(details).into_iter().filter_map(Value::as_object).flat_map(|it| it.values());
    SessionFacts {
        amount: amount(&details["item"]).filter(is_said),
        details: values.map(text).join("\n"),
    }
}

fn of_question(question: &Value, sessions: &Sessions) -> Vec<Fault> {
    let (id, evaluation) = (text(&question["question_id"]), &question["evaluation"]);
    let (evidence, criteria) =
        (&question["memory_evidence"], items(&evaluation["evaluation_questions"]));
    let mut faults = repeated_ids(id, criteria, "evaluation_question_id");

    for object in objects(question) {
        let lists = COUNTS.iter().filter_map(|(key, list)| Some((key, object[list].as_array()?)));
        faults.extend(lists.filter_map(|(key, list)| Fault::miscount(id, object, key, list.len())));
    }
    for kind in ["memory_presence", "forgetting_absence"] {
        let actual = criteria.iter().filter(|it| it["evaluation_type"] == kind).count();
        faults.extend(Fault::miscount(id, evaluation, &format!("{kind}_questions"), actual));
    }
    let wording = || criteria.iter().map(|criterion| text(&criterion["evaluation_question"]));
    if let Some(again) = wording().duplicates().next() {
        faults.push(Fault::new("repeated_criterion", id, again));
    }

    let sums = objects(evidence).into_iter().flat_map(|object| wrong_sums(object, sessions));
    faults.extend(sums.map(|how| Fault::new("wrong_sum", id, how)));
    let wrong_keys = [unstated(evidence, &wording().join(" ")), misjudged(evidence)];
    faults.extend(wrong_keys.iter().flatten().map(|how| Fault::new("wrong_key", id, how)));
    let unsupported = objects(evidence).into_iter().filter_map(|it| unsupported(it, sessions));
    faults.extend(unsupported.map(|how| Fault::new("unsupported", id, how)));

    let held = objects(evidence).into_iter().flat_map(|object| [&object["value"], &object["item"]]);
    let references =
        References { right: held.map(|it| text(it).to_owned()).collect(), wrong: Vec::new() };
    let asked = text(&question["question"]);
    let figure =
        ANSWERS.iter().filter_map(|key| evidence[key].as_f64()).find(|it| dollars_in(asked, *it));
    let leaked =
        references.leaked_by(asked).cloned().or(figure.map(|figure| format!("${figure:.2}")));
    faults.extend(leaked.map(|answer| Fault::leak(id, &answer)));
    faults
}

/// The totals in one object that do not match their parts.
fn wrong_sums(object: &Value, sessions: &Sessions) -> Vec<String> {
    let sum = |list: &[Value]| list.iter().filter_map(amount).sum::<f64>();
    let mut totals = Vec::new();
    for (key, list) in TOTALS {
        totals.extend(object[list].as_array().map(|list| (key, sum(list))));
    }
    if let Some(list) = object["activity_sessions"].as_array() {
        // A goal for steps is met by the daily mean.
        let days = list.iter().filter(|day| day.get("step_count").is_some()).count();
        totals.push(("actual_value", sum(list) / days.max(1) as f64));
    }
    if let Some(periods) = object["period_breakdown"].as_object() {
        let total = |period: &Value| sum(items(&period["items"]));
        let named = periods.get(&object["max_period"].to_string());
        totals.push(("max_value", periods.values().map(total).fold(0.0, f64::max)));
        totals.push(("max_value", named.map_or(0.0, total)));
    }
    let mut wrong = Vec::new();
    if let Some((session, listed)) = object["session_id"].as_u64().zip(amount(object))
        && sessions
            .get(&session)
            .and_then(|it| it.amount)
            .is_none_or(|logged| (logged - listed).abs() > TOLERANCE)
    {
        wrong.push(format!("session {session} does not log and say {listed}"));
    }
    for list in object.as_object().into_iter().flat_map(|fields| fields.values()) {
        let summed = items(list).iter().filter(|item| amount(item).is_some());
        let again = summed.filter_map(|item| item["session_id"].as_u64()).duplicates();
        wrong.extend(again.map(|session| format!("session {session} is counted twice")));
    }
    for (key, actual) in totals {
        if let Some(given) = object[key].as_f64().filter(|it| (it - actual).abs() > TOLERANCE) {
            wrong.push(format!("`{key}` is {given}, and its parts give {actual:.2}"));
        }
    }
    for (list, is_over) in [("periods_met", false), ("periods_exceeded", true)] {
        for period in items(&object[list]) {
            let figures = period["actual"].as_f64().zip(period["goal"].as_f64());
            if figures.is_some_and(|(actual, goal)| (actual > goal + TOLERANCE) != is_over) {
                wrong.push(format!("period {} does not belong in `{list}`", period["period"]));
            }
        }
    }
    wrong.dedup();
    wrong
}

/// A task, an appointment or a taste that is not in the session that is named for it.
fn unsupported(object: &Value, sessions: &Sessions) -> Option<String> {
    let session = object["session_id"].as_u64()?;
    let value = object["value"].as_str().or(object["item"].as_str())?;
    (!mentions(&sessions.get(&session)?.details, value))
        .then(|| format!("session {session} is not about \"{value}\""))
}

/// An `is_goal_met` that contradicts the figures. A step goal is a minimum, and a budget a maximum.
fn misjudged(evidence: &Value) -> Option<String> {
    let (goal, actual) = (evidence["goal_value"].as_f64()?, evidence["actual_value"].as_f64()?);
    let is_met = if is_of_steps(evidence) { actual >= goal } else { actual <= goal + TOLERANCE };
    (evidence["goal_status"]["is_goal_met"].as_bool()? != is_met)
        .then(|| format!("`is_goal_met` is {}, for {actual:.2} against {goal}", !is_met))
}

fn is_of_steps(evidence: &Value) -> bool {
    evidence["goal_data"]["category"] == "step_tracker"
}

/// The figure that is asked for, if the criteria do not hold it.
fn unstated(evidence: &Value, criteria: &str) -> Option<String> {
    // Where both counts are given the criteria have the first, and the loader flags that if it is wrong.
    let counts = ["met_count", "exceeded_count"];
    let (key, figure) =
        ANSWERS.iter().chain(&counts).find_map(|key| Some((key, evidence[key].as_f64()?)))?;
    // A mean of steps is stated as a whole number.
    let slack = if is_of_steps(evidence) { 1.0 } else { TOLERANCE };
    (!numbers(criteria).any(|stated| (stated - figure).abs() < slack))
        .then(|| format!("`{key}` is {figure:.2}, which no criterion states"))
}

fn amount(object: &Value) -> Option<f64> {
    AMOUNTS.iter().find_map(|key| object[key].as_f64())
}

/// The numbers in a text, as in `$1,223.85`.
fn numbers(text: &str) -> impl Iterator<Item = f64> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && !".,".contains(c));
    runs.filter_map(|run| run.replace(',', "").trim_matches('.').parse().ok())
}

/// Other numbers in a question are dates and spans, which a total can equal by chance.
fn dollars_in(text: &str, figure: f64) -> bool {
    let mut amounts = text.split('$').skip(1).filter_map(|rest| numbers(rest).next());
    amounts.any(|amount| (amount - figure).abs() < TOLERANCE)
}

fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => {
            [value].into_iter().chain(fields.values().flat_map(objects)).collect()
        }
        _ => items(value).iter().flat_map(objects).collect(),
    }
}
