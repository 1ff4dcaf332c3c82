//! The scores for a spreadsheet, each beside its system's cost at that horizon.

use crate::Report;
use crate::breakdown::{By, Row};
use crate::sheet::{self, text};

const HEADER: [&str; 25] = [
    "sweep",
    "revision",
    "benchmark",
    "horizon",
    "system",
    "setting",
    "answer_model",
    "slice",
    "metric",
    "value",
    "ci95_low",
    "ci95_high",
    "n",
    "unscored",
    "not_applicable",
    "limit",
    "smoke",
    "usd_paid",
    "usd_without_reuse",
    "usd_per_question",
    "usd_per_session",
    "question_seconds_p50",
    "question_seconds_p95",
    "question_seconds_p99",
    "repeats_sd",
];

pub(crate) fn write(report: &Report) -> String {
    let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
    let rows = report.scores.iter().chain(&report.over_horizons).map(|score| {
        let figure = &score.figure;
        let cost = report.breakdown.iter().find(|row| {
            row.by == [By::Horizon, By::System]
                && [&row.benchmark, &row.horizon, &row.system].map(Option::as_ref)
                    == [&score.benchmark, &score.horizon, &score.system].map(Some)
                && row.setting == Some(score.setting)
        });
        let of_system = |figure: fn(&Row) -> Option<f64>| number(cost.and_then(figure));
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
        ]
    });
    sheet::write(HEADER, rows)
}
