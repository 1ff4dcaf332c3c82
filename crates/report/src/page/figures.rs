//! How a figure is shown.

use itertools::Itertools;

use super::Cell;
use crate::difference::Difference;
use crate::scores::Figure;

/// To whole points, and never narrower than it is.
pub(super) fn estimate(value: Option<f64>, ci95: Option<[f64; 2]>) -> Cell {
    let ends =
        |[low, high]: [f64; 2]| format!("[{}, {}]", (low + 1e-9).floor(), (high - 1e-9).ceil());
    Cell {
        text: value.map_or("-".into(), |value| format!("{value:.1}")),
        aside: ci95.map(ends).unwrap_or_default(),
    }
}

/// It says what it lacks of the `questions` that its neighbours have.
pub(super) fn score(figure: &Figure, questions: usize) -> Cell {
    if figure.n + figure.unscored == 0 {
        return "n/a".into();
    }
    let mut cell = estimate(figure.value, figure.ci95);
    let lacks = [
        (figure.unscored, "unscored"),
        (questions.saturating_sub(figure.n + figure.unscored), "n/a"),
    ];
    let lacks =
        lacks.iter().filter(|(n, _)| *n > 0).map(|(n, why)| format!("{n} {why}")).join(", ");
    if !lacks.is_empty() {
        cell.aside = format!("{} ({lacks})", cell.aside).trim_start().to_owned();
    }
    cell
}

pub(crate) fn difference(Difference { difference, ci95: [low, high], .. }: &Difference) -> Cell {
    Cell { text: format!("{difference:+.1}"), aside: format!("[{low:+.1}, {high:+.1}]") }
}

pub(crate) fn p(p: f64) -> Cell {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}").into() }
}
