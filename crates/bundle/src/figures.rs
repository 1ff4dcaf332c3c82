//! The scores and cost that a bundle states, set against those that its verdicts and calls give.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use memsweep_domain::input::excerpt;
use memsweep_store::{Error, Ledger, Result};
use serde_json::Value;

use super::format::Figures;
use super::verification::Verification;

/// The fields that say what a score is of.
const SUBJECT: [&str; 7] =
    ["benchmark", "horizon", "system", "setting", "answer_model", "slice", "metric"];
/// Intervals use functions whose last digits differ between platforms.
const TOLERANCE: f64 = 1e-9;

pub(super) fn of(ledger: &Ledger, sweep: &str) -> Result<Figures> {
    let report = memsweep_report::report_json(ledger, sweep)?;
    serde_json::from_str(&report).map_err(|error| Error::Damaged(error.to_string()))
}

pub(super) fn check(
    ledger: &Ledger,
    sweep: &str,
    stated: Option<&Figures>,
    verification: &mut Verification,
) -> Result<()> {
    let Some(stated) = stated else {
        verification.fault("the scores and cost as reported are missing");
        return Ok(());
    };
    let found = of(ledger, sweep)?;
    let mut unstated: BTreeMap<_, _> = rows(&found).map(|row| (subject(row), row)).collect();
    let by_subject = unstated.clone();
    for row in rows(stated) {
        let subject = subject(row);
        unstated.remove(&subject);
        let mismatch = match by_subject.get(&subject) {
            Some(found) => difference(&format!("the score of {subject}"), row, found),
            None => Some(format!("nothing here gives a score of {subject}")),
        };
        match mismatch {
            Some(what) => verification.mismatch(what),
            None => verification.checked.scores += 1,
        }
    }
    // A later version may report metrics, and ways of slicing, that the bundle's did not.
    let kind = |row: &Value| {
        let dimension =
            row["slice"].as_str().and_then(|it| it.split_once(':')).map(|it| it.0.to_owned());
        (row["metric"].clone(), dimension)
    };
    let kinds: HashSet<_> = rows(stated).map(kind).collect();
    for (subject, row) in unstated {
        if kinds.is_empty() || kinds.contains(&kind(row)) {
            verification.mismatch(format!("the score of {subject} is missing"));
        } else {
            verification.skip("scores on metrics or slices that the bundle does not state");
        }
    }
    if let Some(what) = difference("the cost", &stated.cost, &found.cost) {
        verification.fault(what);
    }
    if stated.complete != found.complete {
        verification
            .mismatch(format!("the report says `complete` is {}, and it is not", stated.complete));
    }
    Ok(())
}

fn rows(figures: &Figures) -> impl Iterator<Item = &Value> {
    figures.scores.iter().chain(&figures.over_horizons)
}

fn subject(row: &Value) -> String {
    SUBJECT.iter().filter_map(|field| row[field].as_str()).join(", ")
}

/// Names the first field that differs, and the figure itself before any other.
fn difference(what: &str, stated: &Value, found: &Value) -> Option<String> {
    let main = ["value", "usd"].into_iter().filter(|field| found.get(field).is_some());
    let fields = stated.as_object().into_iter().flat_map(|fields| fields.keys());
    let mut fields = main.chain(fields.map(String::as_str));
    let field = fields.find(|field| !is_same(&stated[field], &found[field]))?;
    let [stated, found] = [stated, found].map(|row| excerpt(&row[field].to_string(), 80));
    Some(format!("{what} has `{field}` {stated}, and recomputed it is {found}"))
}

fn is_same(stated: &Value, found: &Value) -> bool {
    match (stated, found) {
        (Value::Number(_), Value::Number(_)) => {
            stated.as_f64().zip(found.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= TOLERANCE)
        }
        (Value::Array(stated), Value::Array(found)) => {
            stated.len() == found.len() && stated.iter().zip(found).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(stated), Value::Object(_)) => {
            stated.iter().all(|(field, value)| is_same(value, &found[field]))
        }
        _ => stated == found,
    }
}
