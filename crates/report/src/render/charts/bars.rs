//! Charts with one row for each system.

use itertools::chain;

use super::plot::Mark;
use super::scale::{self, Scale};
use super::svg::{self, Element, LINE_HEIGHT, element};

const WIDTH: f64 = 560.0;
const ACROSS: [f64; 2] = [160.0, 530.0];
const BAR_HEIGHT: f64 = 14.0;
const ROW_GAP: f64 = 10.0;
/// Under the rows: for the ticks and the axis's title, and for a legend.
const AXIS_HEIGHT: f64 = 40.0;
const LEGEND_HEIGHT: f64 = 24.0;

/// `None` if there is no row.
pub(super) fn intervals(rows: &[(String, Mark)], title: &str) -> Option<Element> {
    let scale = Scale::linear(rows.iter().flat_map(|(_, mark)| mark.ci95), scale::number)?;
    let at = |value, y| [scale.at(value, ACROSS), y];
    let draw = |mark: &Mark, y| vec![mark.draw(at(mark.value, y), mark.ci95.map(|end| at(end, y)))];
    let (parts, bottom) = layout(rows, &scale, title, draw);
    Some(svg::canvas(WIDTH, bottom).with(parts))
}

/// Each row has a size for each of the `names`. `None` if all are 0.
pub(super) fn stacks(
    rows: &[(String, Vec<f64>)],
    names: &[&str],
    title: &str,
    format: fn(f64) -> String,
) -> Option<Element> {
    let longest = rows.iter().map(|(_, sizes)| sizes.iter().sum()).max_by(f64::total_cmp);
    let scale = Scale::linear([0.0, longest.filter(|it| *it > 0.0)?].into_iter(), format)?;
    let draw = |sizes: &Vec<f64>, y| {
        let mut sum = 0.0;
        let segment = |(index, size): (usize, &f64)| {
            let [from, to] = [sum, sum + size].map(|it| scale.at(it, ACROSS));
            sum += size;
            part(index, [from, y], to - from)
        };
        sizes.iter().enumerate().map(segment).collect()
    };
    let (parts, bottom) = layout(rows, &scale, title, draw);
    let key = |(index, name): (usize, &&str)| {
        let (x, y) = (20.0 + 108.0 * index as f64, bottom + LEGEND_HEIGHT / 2.0);
        [part(index, [x, y], BAR_HEIGHT), svg::text(name, [x + BAR_HEIGHT + 5.0, y + 4.0], "start")]
    };
    let hatch = element("pattern", [("width", 4.0), ("height", 4.0)]).set("id", "hatched");
    let hatch = hatch.set("patternUnits", "userSpaceOnUse").set("patternTransform", "rotate(45)");
    let hatch = hatch.with([svg::line("line", [2.0, 0.0], [2.0, 4.0])]);
    let parts = chain!([hatch], parts, names.iter().enumerate().flat_map(key));
    Some(svg::canvas(WIDTH, bottom + LEGEND_HEIGHT).with(parts))
}

fn part(index: usize, [x, y]: [f64; 2], width: f64) -> Element {
    let place = [("x", x), ("y", y - BAR_HEIGHT / 2.0), ("width", width), ("height", BAR_HEIGHT)];
    element("rect", place).set("class", format!("part-{index}"))
}

/// The axis, and each row's name with what `draw` makes of it at its height. Gives where they end too.
fn layout<T>(
    rows: &[(String, T)],
    scale: &Scale,
    title: &str,
    draw: impl Fn(&T, f64) -> Vec<Element>,
) -> (Vec<Element>, f64) {
    let (mut drawn, mut bottom) = (Vec::new(), 0.0);
    for (name, row) in rows {
        let lines = svg::wrap(name);
        let height = LINE_HEIGHT * lines.len() as f64 + ROW_GAP;
        let y = bottom + height / 2.0;
        drawn.extend(chain([svg::label(&lines, [ACROSS[0] - 10.0, y], "end")], draw(row, y)));
        bottom += height;
    }
    let ticks = scale.ticks.iter().flat_map(|(value, name)| {
        let x = scale.at(*value, ACROSS);
        [
            svg::line("line.grid", [x, 0.0], [x, bottom]),
            svg::text(name, [x, bottom + 15.0], "middle"),
        ]
    });
    let title = svg::text(
        title,
        [f64::midpoint(ACROSS[0], ACROSS[1]), bottom + AXIS_HEIGHT - 6.0],
        "middle",
    );
    (chain!(ticks, [title], drawn).collect(), bottom + AXIS_HEIGHT)
}
