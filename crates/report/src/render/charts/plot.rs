//! Scores with their intervals, against another axis.

use itertools::{Itertools, chain};

use super::scale::{self, Scale};
use super::svg::{self, Element, LINE_HEIGHT, element};

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 340.0;
const ACROSS: [f64; 2] = [46.0, 390.0];
/// From the bottom up.
const UP: [f64; 2] = [296.0, 12.0];
const DASHES: [&str; 5] = ["none", "7 3", "2 3", "9 3 2 3", "4 6"];
const HUES: usize = 6;

pub(super) struct Plot {
    pub(super) lines: Vec<Line>,
    pub(super) across: Scale,
    /// Of the axis across, and of the one up.
    pub(super) titles: [String; 2],
    /// Whether steps join the filled marks.
    pub(super) has_frontier: bool,
}

pub(super) struct Line {
    pub(super) name: String,
    pub(super) marks: Vec<Mark>,
}

#[derive(Clone)]
pub(super) struct Mark {
    /// Whose questions it leads to on the page, and at which horizon if that is not the board's.
    pub(super) system: String,
    pub(super) horizon: Option<String>,
    pub(super) x: f64,
    pub(super) value: f64,
    pub(super) ci95: [f64; 2],
    pub(super) is_filled: bool,
}

impl Mark {
    /// A dot on a line between two ends.
    pub(super) fn draw(&self, [cx, cy]: [f64; 2], [from, to]: [[f64; 2]; 2]) -> Element {
        let Self { system, value, ci95: [low, high], .. } = self;
        let title =
            element("title", []).text(format!("{system}: {value:.1} ({low:.1} to {high:.1})"));
        let dot = element("circle", [("cx", cx), ("cy", cy), ("r", 4.5)]);
        let mark =
            element(if self.is_filled { "g.filled" } else { "g" }, []).set("data-system", system);
        let mark = self.horizon.iter().fold(mark, |mark, it| mark.set("data-horizon", it));
        mark.with([title, svg::line("line.whisker", from, to), dot])
    }
}

impl Plot {
    /// `None` if it has no mark.
    pub(super) fn draw(&self) -> Option<Element> {
        let marks = || self.lines.iter().flat_map(|line| &line.marks);
        let up = Scale::linear(marks().flat_map(|mark| mark.ci95), scale::number)?;
        let place = |mark: &Mark, value| [self.across.at(mark.x, ACROSS), up.at(value, UP)];
        let point = |mark: &Mark| place(mark, mark.value);
        let line = |(index, Line { marks, .. }): (usize, &Line)| {
            let path = polyline("polyline.line", marks.iter().map(point));
            let dots = marks.iter().map(|it| it.draw(point(it), it.ci95.map(|end| place(it, end))));
            let hue = if marks.len() > 1 { index % HUES } else { 0 };
            let parts = chain([path.set("stroke-dasharray", DASHES[index % DASHES.len()])], dots);
            element("g", []).set("class", format!("hue-{hue}")).with(parts)
        };
        let best = marks().filter(|it| self.has_frontier && it.is_filled).map(point);
        let best = best.sorted_by(|a, b| a[0].total_cmp(&b[0]));
        let steps = best.tuple_windows().flat_map(|(a, b)| [a, [b[0], a[1]], b]);
        let ends =
            self.lines.iter().filter_map(|it| Some((point(it.marks.last()?), svg::wrap(&it.name))));
        let (labels, bottom) = labels(ends.collect());
        let lines = self.lines.iter().enumerate().map(line);
        let parts = chain!(self.axes(&up), labels, [polyline("polyline.frontier", steps)], lines);
        Some(svg::canvas(WIDTH, HEIGHT.max(bottom)).with(parts))
    }

    fn axes(&self, up: &Scale) -> Vec<Element> {
        let ([left, right], [bottom, top]) = (ACROSS, UP);
        let mut parts = Vec::new();
        for (value, name) in &self.across.ticks {
            let x = self.across.at(*value, ACROSS);
            parts.extend([
                svg::line("line.grid", [x, top], [x, bottom]),
                svg::text(name, [x, bottom + 17.0], "middle"),
            ]);
        }
        for (value, name) in &up.ticks {
            let y = up.at(*value, UP);
            parts.extend([
                svg::line("line.grid", [left, y], [right, y]),
                svg::text(name, [left - 8.0, y + 4.0], "end"),
            ]);
        }
        let turned = format!("translate(11 {}) rotate(-90)", f64::midpoint(top, bottom));
        parts.push(svg::text(
            &self.titles[0],
            [f64::midpoint(left, right), HEIGHT - 6.0],
            "middle",
        ));
        parts.push(svg::text(&self.titles[1], [0.0, 0.0], "middle").set("transform", turned));
        parts
    }
}

fn polyline(class: &'static str, points: impl Iterator<Item = [f64; 2]>) -> Element {
    element(class, []).set("points", points.map(|[x, y]| format!("{x:.1},{y:.1}")).join(" "))
}

/// Labels in the right margin, each as near its point's height as the others allow. Gives where they end too.
fn labels(mut ends: Vec<([f64; 2], Vec<String>)>) -> (Vec<Element>, f64) {
    ends.sort_by(|(a, _), (b, _)| a[1].total_cmp(&b[1]).then(b[0].total_cmp(&a[0])));
    let height = |lines: &[String]| LINE_HEIGHT * lines.len() as f64 + 2.0;
    let mut needed: f64 = ends.iter().map(|(_, lines)| height(lines)).sum();
    let (floor, margin) = (needed.max(UP[0] + LINE_HEIGHT / 2.0), ACROSS[1]);
    let (mut parts, mut next) = (Vec::new(), 0.0);
    for ([x, y], lines) in ends {
        let top = (y - height(&lines) / 2.0).max(next).min(floor - needed);
        let middle = top + height(&lines) / 2.0;
        parts.push(polyline("polyline.leader", [[x, y], [margin + 14.0, middle]].into_iter()));
        parts.push(svg::label(&lines, [margin + 17.0, middle], "start"));
        (next, needed) = (top + height(&lines), needed - height(&lines));
    }
    (parts, next)
}
