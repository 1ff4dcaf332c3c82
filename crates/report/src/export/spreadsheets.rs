//! Spreadsheets for people: questions to answer, and judged checks to label.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::num::NonZeroUsize;

use itertools::Itertools;
use memsweep_domain::history::{Question, Session};
use memsweep_domain::saved::blind_id;
use memsweep_domain::{BadInput, Key};
use memsweep_store::Result;

use crate::analysis::agreement::judged_checks;
use crate::read::Revision;

const QUESTION_COLUMNS: [&str; 7] =
    ["benchmark", "question_id", "date", "question", "answer", "conversations", "continued"];
const VERDICT_COLUMNS: [&str; 7] =
    ["id", "benchmark", "slice", "question", "answer", "check", "label"];
/// Excel allows 32,767 characters in a cell.
const MAX_CELL_BYTES: usize = 32_000;

fn row(cells: [&str; 7]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

/// A pseudo-random rank. A sample takes the lowest, so the same seed gives the same rows.
fn random_rank(seed: u64, id: &str) -> Key {
    Key::of("lot", &(seed, id))
}

/// Questions in history order, with no answer key, slice or id that would give a hint.
pub(crate) fn questions(
    revision: &Revision<'_>,
    size: Option<NonZeroUsize>,
    seed: u64,
) -> Result<Vec<Vec<String>>> {
    let variants = revision.plan.benchmarks.iter();
    let histories = variants.flat_map(|it| it.histories.iter().map(move |data| (&it.label, data)));
    let mut asked = Vec::new();
    for (label, data) in histories.unique_by(|(_, data)| (data.sessions, data.questions)) {
        for question in revision.questions(data)? {
            let id = blind_id(&data.horizon, &data.name, &question);
            asked.push((random_rank(seed, &id), label, data, id, question));
        }
    }
    let ranks = asked.iter().map(|(rank, ..)| *rank);
    let last = ranks.k_smallest(size.map_or(asked.len(), usize::from).min(asked.len())).max();
    asked.retain(|(rank, ..)| Some(*rank) <= last);

    let mut rows = vec![row(QUESTION_COLUMNS)];
    for of_history in asked.chunk_by(|a, b| a.2.sessions == b.2.sessions) {
        let sessions = revision.sessions(of_history[0].2)?;
        // Shuffled, because the data groups questions by kind, which is a hint.
        for (_, label, _, id, question) in of_history.iter().sorted_by_key(|(rank, ..)| *rank) {
            let date = question.query.date.as_ref().map(ToString::to_string).unwrap_or_default();
            let [first, rest] = conversations(question, &sessions);
            let text = question.query.clone().with_choices(question.choices.as_deref()).text;
            rows.push(row([label, id, &date, &text, "", &first, &rest]));
        }
    }
    Ok(rows)
}

/// The evidence sessions, or all before the question if the data names none, split over two cells.
fn conversations(question: &Question, sessions: &[Session]) -> [String; 2] {
    let is_shown =
        |it: &&Session| question.evidence.is_empty() || question.evidence.contains(&it.id);
    let mut text = String::new();
    for session in sessions.iter().take(question.cutoff.unwrap_or(usize::MAX)).filter(is_shown) {
        let date = session.date.iter().map(|date| format!(", {date}")).join("");
        let _ = write!(text, "Session {}{date}\n{}\n\n", session.id, session.transcript());
        if text.len() > 2 * MAX_CELL_BYTES {
            return ["(too long for a spreadsheet)".into(), String::new()];
        }
    }
    let text = text.trim_end();
    <[&str; 2]>::from(text.split_at(text.floor_char_boundary(MAX_CELL_BYTES))).map(str::to_owned)
}

/// A sample stratified by benchmark, main slice and verdict: one check from each stratum, and the
/// rest in proportion. It hides the verdict and the system, which would bias the labeller.
pub(crate) fn verdicts(
    revision: &Revision<'_>,
    size: NonZeroUsize,
    seed: u64,
) -> Result<Vec<Vec<String>>> {
    // Each stratum's size, and its `size` rows of lowest rank.
    let mut strata = BTreeMap::<_, (usize, BTreeMap<Key, Vec<String>>)>::new();
    for history in revision.histories() {
        let history = history?;
        for item in judged_checks(&history).filter(|item| item.decision().is_some()) {
            let (benchmark, question) = (&history.variant.label, item.question);
            let slice = question.slices.first().cloned().unwrap_or_default();
            let (count, rows) =
                strata.entry((benchmark, slice.clone(), item.decision())).or_default();
            let rank = random_rank(seed, &item.id);
            *count += 1;
            if rows.len() < size.get()
                || rows.last_key_value().is_some_and(|(last, _)| rank < *last)
            {
                let checks = history.benchmark.describe(&question.rubric).unwrap_or_default();
                let check = checks.get(item.check).map_or("", String::as_str);
                let text = &question.query.text;
                rows.insert(rank, row([&item.id, benchmark, &slice, text, item.answer, check, ""]));
            }
            if rows.len() > size.get() {
                rows.pop_last();
            }
        }
    }
    if strata.is_empty() {
        let name = &revision.plan.name;
        return Err(BadInput::new(format!("`{name}` has no verdicts to label")).into());
    }
    let candidates = strata.into_values().flat_map(|(count, rows)| {
        let priority =
            move |index: usize| if index == 0 { 0.0 } else { (index as f64 + 0.5) / count as f64 };
        rows.into_iter().enumerate().map(move |(index, (rank, row))| (priority(index), rank, row))
    });
    let candidates = candidates.sorted_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let drawn = candidates.unique_by(|(_, rank, _)| *rank).take(size.get());
    // Shuffled again: ranks are lower in a larger stratum, which would hint at the verdict.
    let rows = drawn.sorted_by_key(|(_, rank, _)| Key::of("order", rank)).map(|(.., row)| row);
    Ok([row(VERDICT_COLUMNS)].into_iter().chain(rows).collect())
}
