//! A sample of a set for people to check. It is read back through the loader, so it shows what a
//! sweep will see.

use std::path::Path;

use itertools::Itertools;
use memsweep_benchmarks::{Selection, find};
use memsweep_domain::history::{History, Question, SessionId};
use memsweep_report::sheet_of_text;

use crate::Error;
use crate::card::Counts;
use crate::dice::Dice;

const ROWS: usize = 30;
/// A total can rest on hundreds of sessions, and a spreadsheet's cell holds 32,767 characters.
const MOST_CHARACTERS: usize = 30_000;
const HEADER: [&str; 11] = [
    "horizon",
    "history",
    "question_id",
    "slice",
    "question",
    "answer_key",
    "evidence",
    "answerable",
    "key_is_right",
    "reads_naturally",
    "notes",
];

/// What the set holds, and the sheet.
pub(crate) fn read_back(
    benchmark: &str,
    root: &Path,
    mut dice: Dice,
) -> Result<(Counts, String), Error> {
    let benchmark = find(benchmark)?;
    let (mut counts, mut histories) = (Counts::default(), Vec::new());
    benchmark.load(root, &Selection::default(), &mut |history| {
        counts.histories += 1;
        counts.sessions += history.sessions.len();
        counts.questions += history.questions.len();
        histories.push(history);
    })?;
    let all =
        histories.iter().flat_map(|history| history.questions.iter().map(move |it| (history, it)));
    let mut rows = Vec::new();
    for (history, question) in dice.spread(all, |(_, question)| question.slices.first(), ROWS) {
        let filled = [
            history.horizon.clone(),
            history.name.clone(),
            question.id.clone(),
            question.slices.join(", "),
            question.query.text.clone(),
            benchmark.describe(&question.rubric)?.join("\n"),
            evidence(history, question),
        ];
        rows.push(std::array::from_fn(|column| filled.get(column).cloned().unwrap_or_default()));
    }
    Ok((counts, sheet_of_text(HEADER, rows.into_iter())))
}

/// The sessions that hold the answer or what it replaced, as many as fit.
fn evidence(history: &History, question: &Question) -> String {
    let ids = question.evidence.iter().merge(&question.outdated).collect_vec();
    let mut cell = String::new();
    for (shown, SessionId(number)) in ids.iter().enumerate() {
        let session = &history.sessions[number - 1];
        let date = session.date.iter().map(|date| format!(", {date}")).join("");
        let text = format!("[Session {number}{date}]\n{}\n\n", session.transcript());
        if cell.len() + text.len() > MOST_CHARACTERS {
            return format!("{cell}[And sessions {}]", ids[shown..].iter().take(200).join(", "));
        }
        cell += &text;
    }
    cell.trim_end().to_owned()
}
