//! Formats numbers for table cells.

use memsweep_domain::money::dollars;

use super::blocks::Cell;
use crate::analysis::difference::Difference;
use crate::analysis::scores::Figure;

/// A value and its interval, which is rounded outwards to whole points.
pub(super) fn estimate(value: Option<f64>, ci95: Option<[f64; 2]>) -> Cell {
    let ends =
        |[low, high]: [f64; 2]| format!("[{}, {}]", (low + 1e-9).floor(), (high - 1e-9).ceil());
    Cell {
        text: value.map_or("-".into(), |value| format!("{value:.1}")),
        detail: ci95.map(ends).unwrap_or_default(),
        ..Cell::default()
    }
}

/// A score, with its fraction if that is wanted, and how many of the row's `questions` it lacks.
pub(super) fn score(figure: &Figure, questions: usize, with_fraction: bool) -> Cell {
    if figure.applicable() == 0 {
        return "n/a".into();
    }
    let points = |points: f64| (points * 100.0).round() / 100.0;
    let fraction = figure.numerator.zip(figure.denominator).filter(|_| with_fraction);
    let fraction =
        fraction.map(|(earned, possible)| format!("{}/{}", points(earned), points(possible)));
    let fewer = questions.saturating_sub(figure.applicable());
    let not_applicable = fewer.min(figure.not_applicable);
    let lacks = [
        (figure.unscored, "unscored"),
        (not_applicable, "n/a"),
        (fewer - not_applicable, "not run"),
    ];
    let lacks = lacks.iter().filter(|(n, _)| *n > 0).map(|(n, why)| format!("{n} {why}"));
    let bounds = figure.open_bounds().map(|[low, high]| format!("bounds {low:.1} to {high:.1}"));
    let below = fraction.into_iter().chain(lacks).chain(bounds).collect();
    Cell { below, ..estimate(figure.value, figure.ci95) }
}

pub(super) fn difference(Difference { observed, worst_case, .. }: &Difference) -> Cell {
    let [low, high] = observed.ci95;
    let worst = worst_case.as_ref().map(|it| format!(" (at worst {:+.1})", it.difference));
    let detail = format!("[{low:+.1}, {high:+.1}]{}", worst.unwrap_or_default());
    Cell { text: format!("{:+.1}", observed.difference), detail, ..Cell::default() }
}

pub(super) fn usd(amount: Option<f64>) -> String {
    amount.map_or("unknown".to_owned(), dollars)
}

pub(super) fn p_value(p: f64) -> Cell {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}").into() }
}
