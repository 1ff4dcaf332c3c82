//! One row for each question, system, answer model and repeat.

use itertools::Itertools;
use memsweep_domain::Reason;
use memsweep_domain::plan::CellNames;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::details::Details;
use crate::analysis::attribution::{self, MissedAt};
use crate::read::Revision;

const ROWS_PER_PAGE: usize = 1000;

/// Without `details`, nothing here depends on timing or chance, so two runs of one sweep can be compared with `diff`.
#[derive(Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    cell: CellNames,
    answer: Option<String>,
    score: Option<f64>,
    reason: Option<Reason>,
    question: String,
    slices: Vec<String>,
    sessions_cut: Option<usize>,
    missed_at: Option<MissedAt>,
    passed: Option<Vec<bool>>,
    flag: Option<String>,
    #[serde(flatten)]
    details: Option<Details>,
}

pub(crate) fn pages(
    revision: &Revision<'_>,
    full: bool,
    mut emit: impl FnMut(Vec<Row>) -> Result<()>,
) -> Result<()> {
    for history in revision.histories() {
        let history = history?;
        let rows = attribution::all(&history)?.into_iter().map(|(result, attribution)| {
            let (question, answer) = (history.question(result), result.answer.as_ref().ok());
            Result::Ok(Row {
                cell: history.plan.names(result.cell, &question.id),
                answer: answer.map(|answer| answer.text.clone()),
                score: result.score(),
                reason: result.shares.as_ref().err().map(|failure| failure.reason),
                question: question.query.text.clone(),
                slices: question.slices.clone(),
                sessions_cut: answer.map(|answer| answer.hits_cut),
                missed_at: attribution.and_then(|attribution| attribution.missed_at),
                passed: result.passed(),
                flag: result.flag().map(str::to_owned),
                details: full.then(|| Details::new(&history, result)).transpose()?,
            })
        });
        // A full row may hold a whole history.
        let pages = rows.chunks(if full { 1 } else { ROWS_PER_PAGE });
        pages.into_iter().try_for_each(|page| emit(page.collect::<Result<_>>()?))?;
    }
    Ok(())
}
