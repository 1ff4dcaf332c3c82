//! Writes CSV that is safe to open in a spreadsheet.

use itertools::{Itertools, chain};
use memsweep_domain::input::printable;

use crate::analysis::cost::{CostRow, GroupBy};
use crate::analysis::report::Report;

const SCORE_COLUMNS: &str = "sweep,revision,benchmark,horizon,system,setting,answer_model,slice,\
    metric,value,ci95_low,ci95_high,n,unscored,not_applicable,limit,smoke,usd_paid,\
    usd_without_reuse,usd_per_question,usd_per_session,question_seconds_p50,question_seconds_p95,\
    question_seconds_p99,repeats_sd,numerator,denominator,bound_low,bound_high";

/// CSV in which every cell stays text. It has a byte-order mark, which Excel needs to read UTF-8.
pub fn spreadsheet(rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> String {
    let rows = rows.into_iter().map(|row| row.as_ref().iter().map(|cell| text(cell)).collect_vec());
    format!("\u{feff}{}", write(rows))
}

pub(super) fn write(rows: impl Iterator<Item = impl IntoIterator<Item = String>>) -> String {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        writer.write_record(row).expect("writing to memory cannot fail");
    }
    String::from_utf8(writer.into_inner().expect("it is in memory")).expect("the cells are UTF-8")
}

/// Quotes a cell that a spreadsheet would run as a formula.
pub(super) fn text(cell: &str) -> String {
    let cell = printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

/// Each score, with its system's cost at that horizon.
pub(super) fn scores(report: &Report) -> String {
    let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
    let rows = chain(&report.scores, &report.over_horizons).map(|score| {
        let figure = &score.figure;
        let cost = report.breakdown.iter().find(|row| {
            row.by == [GroupBy::Horizon, GroupBy::System]
                && [&row.benchmark, &row.horizon, &row.system].map(Option::as_ref)
                    == [&score.benchmark, &score.horizon, &score.system].map(Some)
                && row.setting == Some(score.setting)
        });
        let of_system = |figure: fn(&CostRow) -> Option<f64>| number(cost.and_then(figure));
        [
            text(&report.sweep),
            report.revision.to_string(),
            text(&score.benchmark),
            text(&score.horizon),
            text(&score.system),
            score.setting.to_string(),
            text(score.answer_model.as_deref().unwrap_or_default()),
            text(&score.slice),
            score.metric.clone(),
            number(figure.value),
            number(figure.ci95.map(|[low, _]| low)),
            number(figure.ci95.map(|[_, high]| high)),
            figure.n.to_string(),
            figure.unscored.to_string(),
            figure.not_applicable.to_string(),
            report.sampling.map(|sampling| sampling.limit.to_string()).unwrap_or_default(),
            report.sampling.is_some_and(|sampling| sampling.smoke).to_string(),
            of_system(|row| row.usd_paid),
            of_system(|row| row.usd_without_reuse),
            of_system(|row| row.usd_per_question),
            of_system(|row| row.usd_per_session),
            of_system(|row| Some(row.question_seconds?.p50)),
            of_system(|row| Some(row.question_seconds?.p95)),
            of_system(|row| Some(row.question_seconds?.p99)),
            number(figure.repeats.as_ref().map(|spread| spread.sd)),
            number(figure.numerator),
            number(figure.denominator),
            number(figure.bounds.map(|[low, _]| low)),
            number(figure.bounds.map(|[_, high]| high)),
        ]
    });
    format!("{SCORE_COLUMNS}\n{}", write(rows))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_a_formula() {
        assert_eq!(["=1", " @a", "-2", "a=b"].map(super::text), ["'=1", "' @a", "'-2", "a=b"]);
    }
}
