//! A sample of a set for people to check.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use memsweep_benchmarks::{Benchmark, Check};
use memsweep_domain::history::{History, Question, SessionId};
use memsweep_report::spreadsheet;

use crate::recipe::Error;
use crate::rng::Rng;

const ROWS: usize = 30;
/// A total can rest on hundreds of sessions, and a spreadsheet's cell holds 32,767 characters.
const MAX_CHARACTERS: usize = 30_000;
const HEADER: &str = "horizon,history,question_id,slice,question,answer_key,evidence,answerable,\
    key_is_right,reads_naturally,notes";

/// By history and question, the sessions that took back what must no longer be said. A sweep has no
/// use for them, but a reviewer could not check the key without them.
pub(crate) type Withdrawals = BTreeMap<(String, String), Vec<SessionId>>;

pub(crate) fn sheet(
    benchmark: &dyn Benchmark,
    histories: &[History],
    withdrawals: &Withdrawals,
    mut rng: Rng,
) -> Result<String, Error> {
    let all =
        histories.iter().flat_map(|history| history.questions.iter().map(move |it| (history, it)));
    let mut rows = vec![HEADER.split(',').map(String::from).collect_vec()];
    for (history, question) in rng.stratified(all, |(_, question)| question.slices.first(), ROWS) {
        let checks = benchmark.checks("", &question.rubric, "")?;
        let texts = benchmark.describe(&question.rubric)?;
        let mut key = texts.into_iter().zip(checks).map(|(text, check)| match check {
            Check::Ask { passes_on: false, .. } => format!("Must be answered NO: {text}"),
            _ => text,
        });
        let withdrawn = withdrawals.get(&(history.name.clone(), question.id.clone()));
        let filled = [
            history.horizon.clone(),
            history.name.clone(),
            question.id.clone(),
            question.slices.join(", "),
            question.query.text.clone(),
            key.join("\n"),
            evidence(history, question, withdrawn.map_or(&[], Vec::as_slice)),
        ];
        rows.push(filled.into_iter().pad_using(rows[0].len(), |_| String::new()).collect());
    }
    Ok(spreadsheet(rows))
}

/// The sessions that hold the answer or what it replaced, as many as fit.
fn evidence(history: &History, question: &Question, withdrawn: &[SessionId]) -> String {
    let ids =
        chain!(&question.evidence, &question.outdated, withdrawn).sorted().dedup().collect_vec();
    let mut cell = String::new();
    for (shown, SessionId(number)) in ids.iter().enumerate() {
        let session = &history.sessions[number - 1];
        let date = session.date.iter().map(|date| format!(", {date}")).join("");
        let text = format!("[Session {number}{date}]\n{}\n\n", session.transcript());
        if cell.len() + text.len() > MAX_CHARACTERS {
            return format!("{cell}[And sessions {}]", ids[shown..].iter().take(200).join(", "));
        }
        cell += &text;
    }
    cell.trim_end().to_owned()
}
