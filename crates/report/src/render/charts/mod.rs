//! Which charts a leaderboard has. The page and the SVG files draw the same ones.
//!
//! Every point has a label, so that no chart depends on colour.

mod bars;
mod plot;
mod scale;
mod svg;

use std::collections::HashSet;

use itertools::{Itertools, chain};
use memsweep_domain::job::Stage;
use memsweep_domain::plan::Setting;
use serde::Serialize;

use self::plot::{Line, Mark, Plot};
use self::scale::Scale;
use self::svg::Element;
use super::scores::MISSED_AT;
use crate::analysis::leaderboard::{Entry, Leaderboard};
use crate::analysis::report::Report;
use crate::analysis::scores::{Figure, Score};
use crate::export::reference::ExportedFile;
use crate::query::Data;

const FRONTIER: &str = "Filled points are the frontier: no other system scores as well for less. It \
                        leaves out the oracle, and a partial system, which has unscored questions.";

#[derive(Serialize)]
pub(crate) struct Chart {
    /// The end of its file's name.
    name: &'static str,
    title: String,
    about: String,
    drawing: Element,
}

/// Each chart of a report, as an SVG file in black and white.
pub fn chart_files(data: &Data) -> Vec<ExportedFile> {
    let Data::Report(report) = data else { return Vec::new() };
    let (mut files, mut taken) = (Vec::new(), HashSet::new());
    for (index, board) in report.leaderboards.iter().enumerate() {
        let reader = board.answer_model.as_deref().unwrap_or("retrieval");
        let name = format!("{} {} {reader}", board.benchmark, board.horizon).to_lowercase();
        let name =
            name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).join("-");
        let name = format!("{name:.60}");
        let name = if taken.insert(name.clone()) { name } else { format!("{name}-{index}") };
        for chart in chain!(
            leaderboard(board),
            plots(report, board),
            waterfall(report, board),
            stages(board)
        ) {
            let title =
                format!("{}: {}, {}, {reader}", chart.title, board.benchmark, board.horizon);
            let text = svg::document(chart.drawing, &title, &chart.about);
            files.push(ExportedFile { path: format!("{name}-{}.svg", chart.name).into(), text });
        }
    }
    files
}

/// Those that set scores against something else. The page has tables in place of the others.
pub(crate) fn plots(report: &Report, board: &Leaderboard) -> Vec<Chart> {
    let per_question = |it: &Entry| Some((it.usd_per_question?, it.on_usd_frontier));
    let latency = |it: &Entry| Some((it.seconds?, it.on_seconds_frontier));
    chain!(
        against(
            board,
            ["cost", "injecting, searching and answering, for each question"],
            per_question,
            price
        ),
        against(board, ["latency", "median search + median answer"], latency, duration),
        context(board),
        over_horizons(report, board),
        trade_off(report, board),
    )
    .collect()
}

fn words(code: &str) -> String {
    code.replace('_', " ")
}

/// With no zeros at its end, so that the ticks of an axis look alike.
fn price(usd: f64) -> String {
    format!("${}", (usd * 1e9).round() / 1e9 + 0.0)
}

fn duration(seconds: f64) -> String {
    let (amount, unit) = if seconds >= 1.0 { (seconds, "s") } else { (seconds * 1000.0, "ms") };
    format!("{} {unit}", scale::number(amount))
}

fn label(system: &str, figure: &Figure) -> String {
    if figure.unscored > 0 { format!("{system} (partial)") } else { system.to_owned() }
}

fn mark(system: &str, figure: &Figure, x: f64, is_filled: bool) -> Option<Mark> {
    let value = figure.value?;
    Some(Mark {
        system: system.into(),
        horizon: None,
        x,
        value,
        ci95: figure.ci95.unwrap_or([value; 2]),
        is_filled,
    })
}

/// `price` also says whether a system is on the frontier.
fn against(
    board: &Leaderboard,
    [name, axis]: [&'static str; 2],
    price: impl Fn(&Entry) -> Option<(f64, bool)>,
    format: fn(f64) -> String,
) -> Option<Chart> {
    let scored = board.systems.iter().filter(|it| it.figure.value.is_some());
    let line = |it: &Entry| {
        let (x, is_filled) = price(it)?;
        Some(Line {
            name: label(&it.system, &it.figure),
            marks: vec![mark(&it.system, &it.figure, x, is_filled)?],
        })
    };
    let lines = scored.clone().filter_map(line).collect_vec();
    let prices = lines.iter().map(|it| it.marks[0].x).collect_vec();
    prices.iter().find(|price| **price > 0.0)?;
    let unknown = scored.filter(|it| price(it).is_none()).map(|it| &it.system).join(", ");
    let left_off = (!unknown.is_empty()).then(|| format!(" Unknown, and so left off: {unknown}."));
    let plot = Plot {
        lines,
        across: Scale::of_prices(&prices, format),
        titles: [axis.into(), words(&board.metric)],
        has_frontier: true,
    };
    let about = format!("{FRONTIER}{}", left_off.unwrap_or_default());
    Some(Chart { name, title: format!("Score against {name}"), about, drawing: plot.draw()? })
}

/// A system's budgets are joined by a line.
fn context(board: &Leaderboard) -> Option<Chart> {
    let known = board.systems.iter().filter_map(|it| {
        let tokens = it.context_tokens.filter(|tokens| *tokens > 0.0)?;
        let own =
            it.context_budget.and_then(|budget| it.system.strip_suffix(&format!("@t{budget}")));
        Some((
            label(own.unwrap_or(&it.system), &it.figure),
            mark(&it.system, &it.figure, tokens, true)?,
        ))
    });
    let known = known.sorted_by(|a, b| a.1.x.total_cmp(&b.1.x)).collect_vec();
    known.get(1)?;
    let across = Scale::of_prices(&known.iter().map(|it| it.1.x).collect_vec(), scale::number);
    let titles = ["tokens a question".into(), words(&board.metric)];
    let drawing = Plot { lines: lines(&known), across, titles, has_frontier: false }.draw()?;
    let about = "A system that shows the reader more may score more for that alone.".into();
    Some(Chart { name: "context", title: "Score against context".into(), about, drawing })
}

fn lines(marks: &[(String, Mark)]) -> Vec<Line> {
    let line = |name: &String| {
        let own = marks.iter().filter(|it| it.0 == *name).map(|it| it.1.clone());
        Line { name: name.clone(), marks: own.collect() }
    };
    marks.iter().map(|it| &it.0).unique().map(line).collect()
}

/// The overall scores of a board's benchmark and reader, at every horizon.
fn overall<'a>(
    report: &'a Report,
    board: &'a Leaderboard,
    metric: &'a str,
) -> impl Iterator<Item = &'a Score> + Clone {
    report.scores.iter().filter(move |it| {
        (&it.benchmark, &it.answer_model, it.setting)
            == (&board.benchmark, &board.answer_model, Setting::Search)
            && (it.slice.as_str(), it.metric.as_str()) == ("all", metric)
    })
}

fn over_horizons(report: &Report, board: &Leaderboard) -> Option<Chart> {
    let scores = overall(report, board, &board.metric);
    let horizons = scores.clone().map(|it| it.horizon.clone()).unique().collect_vec();
    horizons.get(1)?;
    let systems = scores.clone().map(|it| &it.system).unique().collect_vec();
    let partial: HashSet<_> =
        scores.clone().filter(|it| it.figure.unscored > 0).map(|it| &it.system).collect();
    let marks = scores.filter_map(|it| {
        let place = horizons.iter().position(|horizon| *horizon == it.horizon)? as f64;
        // Systems stand a little apart, so that their intervals do not cover each other.
        let rank = systems.iter().position(|system| **system == it.system)? as f64;
        let x = place + 0.2 * ((rank + 0.5) / systems.len() as f64 - 0.5);
        let name = format!(
            "{}{}",
            it.system,
            if partial.contains(&it.system) { " (partial)" } else { "" }
        );
        Some((
            name,
            Mark { horizon: Some(it.horizon.clone()), ..mark(&it.system, &it.figure, x, true)? },
        ))
    });
    let (lines, titles) = (lines(&marks.collect_vec()), [String::new(), words(&board.metric)]);
    let drawing =
        Plot { lines, across: Scale::of_names(horizons), titles, has_frontier: false }.draw()?;
    let about = "Each horizon has histories and questions of its own.".into();
    Some(Chart { name: "horizons", title: "Score over horizons".into(), about, drawing })
}

fn trade_off(report: &Report, board: &Leaderboard) -> Option<Chart> {
    let benchmark = report.provenance.benchmarks.iter().find(|it| it.label == board.benchmark)?;
    let [up, along] =
        memsweep_benchmarks::find(&benchmark.name).ok()?.about().reporting.trade_off?;
    let here = |metric| overall(report, board, metric).filter(|it| it.horizon == board.horizon);
    let marks = here(up).filter_map(|it| {
        let x = here(along).find(|other| other.system == it.system)?.figure.value?;
        Some((label(&it.system, &it.figure), mark(&it.system, &it.figure, x, true)?))
    });
    let marks = marks.collect_vec();
    let across = Scale::linear(marks.iter().map(|it| it.1.x), scale::number)?;
    let (up, along) = (words(up), words(along));
    let title = format!("{}{} against {along}", up[..1].to_uppercase(), &up[1..]);
    let drawing =
        Plot { lines: lines(&marks), across, titles: [along, up], has_frontier: false }.draw()?;
    Some(Chart {
        name: "trade-off",
        title,
        about: "Up and to the right is better.".into(),
        drawing,
    })
}

fn leaderboard(board: &Leaderboard) -> Option<Chart> {
    let row = |it: &Entry| {
        Some((label(&it.system, &it.figure), mark(&it.system, &it.figure, 0.0, true)?))
    };
    let drawing = bars::intervals(
        &board.systems.iter().filter_map(row).collect_vec(),
        &words(&board.metric),
    )?;
    Some(Chart {
        name: "leaderboard",
        title: "Leaderboard".into(),
        about: "Lines are 95% intervals.".into(),
        drawing,
    })
}

fn waterfall(report: &Report, board: &Leaderboard) -> Option<Chart> {
    let here = (&board.benchmark, &board.horizon, &board.answer_model, "all");
    let rows = report
        .waterfall
        .iter()
        .filter(|it| (&it.benchmark, &it.horizon, &it.answer_model, &*it.slice) == here);
    let rows = rows.map(|it| {
        let counts = [it.correct, it.not_kept, it.not_retrieved, it.not_used, it.undecided];
        (it.system.clone(), counts.map(|count| count as f64).to_vec())
    });
    let steps = chain(["correct"], MISSED_AT).collect_vec();
    let drawing = bars::stacks(&rows.collect_vec(), &steps, "answers", scale::number)?;
    let about = "Each answer is counted at its first failing step.".into();
    Some(Chart { name: "waterfall", title: "Where questions are lost".into(), about, drawing })
}

fn stages(board: &Leaderboard) -> Option<Chart> {
    let row = |it: &Entry| {
        Some((
            label(&it.system, &it.figure),
            it.usd_by_stage.iter().copied().collect::<Option<_>>()?,
        ))
    };
    let (rows, names) = (
        board.systems.iter().filter_map(row).collect_vec(),
        Stage::ALL.iter().map(|it| it.as_str()),
    );
    let drawing = bars::stacks(&rows, &names.collect_vec(), "for each question", price)?;
    let about = "What each system would cost alone. An unknown cost has no bar.".into();
    Some(Chart { name: "stages", title: "Cost by stage".into(), about, drawing })
}
