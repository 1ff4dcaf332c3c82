//! What a client can ask of a ledger, and the data that it gets back.

use std::num::NonZeroUsize;

use itertools::chain;
use memsweep_domain::{BadInput, SpendKey};
use memsweep_store::{BilledCall, CallFilter, Ledger, Result};
use serde::{Deserialize, Serialize};

use crate::analysis::calibration::Calibration;
use crate::analysis::compare::{Comparison, compare};
use crate::analysis::listing::{self, Listed};
use crate::analysis::question::{QuestionDetail, QuestionFilter};
use crate::analysis::report::Report;
use crate::analysis::spending::Spending;
use crate::analysis::summary::Summary;
use crate::export::{logs, reference, rows, spreadsheets};
use crate::page::{self, PagePart};
use crate::read::{Labels, Revision, Selection};

const CALLS_PER_PAGE: usize = 5000;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// Scores and cost. Judges are checked against any `labels`.
    Report { labels: Labels },
    /// Systems by benchmarks, for this sweep and the `others`.
    Summary { others: Vec<String> },
    /// Data for the web page.
    Page(PagePart),
    /// How `other` (`NAME[@REVISION][:SYSTEM]`) differs. A drop of over `margin` points is a regression.
    Comparison { other: String, margin: f64, metric: Option<String> },
    /// The judges' errors on planted answers.
    Calibration,
    /// One question, with each system's context, answer and verdicts.
    Question(QuestionFilter),
    /// One row for each question, system, answer model and repeat.
    Rows { full: bool },
    /// What bridged systems printed. An empty question stands for all.
    Logs(QuestionFilter),
    /// Of one sweep or of all: the last revisions, with their scores.
    Listing { last: u32 },
    /// A seeded sample of judged checks, for people to label.
    Verdicts { size: NonZeroUsize, seed: u64 },
    /// All questions, or a seeded sample, for people to answer.
    Questions { size: Option<NonZeroUsize>, seed: u64 },
    /// The result files that each benchmark's reference harness would have saved.
    Reference,
    /// Of all sweeps: what was spent, in one row for each value of these keys.
    Spending(CallFilter, Vec<SpendKey>),
    /// Of all sweeps: each call that was or may have been billed.
    Calls(CallFilter),
}

impl Query {
    /// Asks for a comparison. The margin is checked here, since JSON cannot carry a NaN.
    pub fn comparison(
        other: String,
        margin: f64,
        metric: Option<String>,
    ) -> Result<Self, BadInput> {
        if !(0.0..=100.0).contains(&margin) {
            return Err(BadInput::new("a margin is from 0 to 100 points").at("--margin"));
        }
        Ok(Self::Comparison { other, margin, metric })
    }
}

/// The result of a [`Query`]. It survives a round trip through JSON unchanged.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Data {
    Report(Box<Report>),
    Summary(Summary),
    Page(serde_json::Value),
    Comparison(Comparison),
    Calibration(Calibration),
    Question(Box<QuestionDetail>),
    Rows(Vec<rows::Row>),
    Log(logs::Log),
    Listing(Vec<Listed>),
    Spreadsheet(Vec<Vec<String>>),
    Files(Vec<reference::ExportedFile>),
    Spending(Spending),
    Calls(Vec<BilledCall>),
}

impl Data {
    /// Whether a report or a comparison lacks scores that it should have.
    pub fn has_unscored(&self) -> bool {
        matches!(self, Self::Report(report) if !report.unscored.is_empty())
            || matches!(self, Self::Page(page) if page["overview"]["report"]["unscored"][0].is_object())
            || matches!(self, Self::Comparison(comparison) if comparison.incomplete)
            || matches!(self, Self::Calibration(it) if it.rates.iter().any(|rate| rate.unscored > 0))
    }

    pub fn regressed(&self) -> bool {
        matches!(self, Self::Comparison(comparison) if comparison.regressed)
    }
}

/// Runs a query on `NAME` or `NAME@NUMBER`, finished or not.
///
/// [`Query::Rows`], [`Query::Logs`] and [`Query::Calls`] call `emit` for each page, and stop if that fails. Other queries call it once.
pub fn query(
    ledger: &Ledger,
    sweep: &str,
    query: &Query,
    mut emit: impl FnMut(Data) -> Result<()>,
) -> Result<()> {
    let revision = || Revision::find(ledger, sweep);
    let data = match *query {
        Query::Rows { full } => {
            return rows::pages(&revision()?, full, |page| emit(Data::Rows(page)));
        }
        Query::Logs(ref filter) => {
            return logs::each(&revision()?, filter, |log| emit(Data::Log(log)));
        }
        Query::Listing { last } => Data::Listing(listing::newest(ledger, sweep, last)?),
        Query::Report { ref labels } => Data::Report(Report::new(&revision()?, labels)?.into()),
        Query::Summary { ref others } => {
            let all = chain([sweep], others.iter().map(String::as_str))
                .map(|it| Revision::find(ledger, it));
            Data::Summary(Summary::new(&all.collect::<Result<Vec<_>>>()?)?)
        }
        Query::Page(ref part) => Data::Page(page::part(&revision()?, part)?),
        Query::Comparison { ref other, margin, ref metric } => Data::Comparison(compare(
            &Selection::find_both(ledger, sweep, other)?,
            margin,
            metric.as_deref(),
        )?),
        Query::Calibration => Data::Calibration(Calibration::new(&revision()?)?),
        Query::Question(ref filter) => {
            Data::Question(QuestionDetail::find(&revision()?, filter)?.into())
        }
        Query::Verdicts { size, seed } => {
            Data::Spreadsheet(spreadsheets::verdicts(&revision()?, size, seed)?)
        }
        Query::Questions { size, seed } => {
            Data::Spreadsheet(spreadsheets::questions(&revision()?, size, seed)?)
        }
        Query::Reference => Data::Files(reference::files(&revision()?)?),
        Query::Spending(ref filter, ref by) => Data::Spending(Spending::new(ledger, filter, by)?),
        Query::Calls(ref filter) => {
            let mut page = Vec::new();
            ledger.each_billed_call(filter, |call| {
                page.push(call);
                if page.len() < CALLS_PER_PAGE {
                    Ok(())
                } else {
                    emit(Data::Calls(std::mem::take(&mut page)))
                }
            })?;
            Data::Calls(page)
        }
    };
    emit(data)
}

#[cfg(test)]
mod tests {
    use memsweep_domain::Format;

    use super::*;
    use crate::render;

    /// This fails without `serde_json`'s `float_roundtrip` feature.
    #[test]
    fn floats_survive_json_exactly() {
        let mut random = fastrand::Rng::with_seed(0);
        for score in std::iter::repeat_with(|| random.f64() / 3.0).take(1000).chain([-0.0, 5e-324])
        {
            let row = serde_json::json!({
                "benchmark": "", "horizon": "", "history": "", "question_id": "", "system": "",
                "setting": "search", "repeat": 0, "question": "", "slices": [], "score": score,
            });
            let sent = Data::Rows(vec![serde_json::from_value(row).unwrap()]);
            let received = serde_json::from_str(&serde_json::to_string(&sent).unwrap()).unwrap();
            assert_eq!(render(received, Format::Json, false), render(sent, Format::Json, false));
        }
    }
}
