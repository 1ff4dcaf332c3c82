//! Every cell of a revision, as JSON lines.

use memsweep_domain::Reason;
use memsweep_domain::plan::Setting;
use memsweep_store::{Error, Ledger};
use serde::Serialize;

use crate::blame::{self, Step};
use crate::redacted::Revision;
use crate::trace;

/// Nothing here depends on timing or chance, so two runs of one sweep can be compared with `diff`.
#[derive(Serialize)]
struct Row<'a> {
    benchmark: &'a str,
    horizon: &'a str,
    history: &'a str,
    question_id: &'a str,
    system: &'a str,
    setting: Setting,
    answer_model: Option<&'a str>,
    repeat: u32,
    answer: Option<&'a str>,
    score: Option<f64>,
    reason: Option<Reason>,
    question: &'a str,
    slices: &'a [String],
    sessions_cut: Option<usize>,
    missed_at: Option<Step>,
    passed: Option<Vec<bool>>,
    flag: Option<&'a str>,
}

/// One line for each question, system, answer model and repeat.
pub(crate) fn export(ledger: &Ledger, revision: &Revision) -> Result<String, Error> {
    let mut lines = String::new();
    for history in trace::histories(ledger, revision) {
        let history = history?;
        for (trace, course) in history.traces.iter().zip(blame::courses(&history)?) {
            let (question, system) = (history.question(trace), history.system(trace));
            let answer = trace.answer.as_ref().ok();
            let row = Row {
                benchmark: &history.variant.label,
                horizon: &history.data.horizon,
                history: &history.data.name,
                question_id: &question.id,
                system: &system.label,
                setting: system.setting,
                answer_model: history.reader(trace),
                repeat: trace.cell.repeat,
                answer: answer.map(|answer| answer.text.as_str()),
                score: trace.score(),
                reason: trace.shares.as_ref().err().map(|failure| failure.reason),
                question: &question.query.text,
                slices: &question.slices,
                sessions_cut: answer.map(|answer| answer.hits_cut),
                missed_at: course.and_then(|course| course.missed_at),
                passed: trace.passed(),
                flag: trace.flag(),
            };
            lines += &serde_json::to_string(&row).expect("plain data serializes");
            lines.push('\n');
        }
    }
    Ok(lines)
}
