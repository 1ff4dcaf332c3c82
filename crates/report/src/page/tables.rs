//! The tables of scores: for each benchmark, horizon and reader, who leads, where, and why not.

use itertools::Itertools;
use memsweep_domain::money::dollars;
use memsweep_domain::plan::Access;

use super::{Block, Cell, figures, system_name};
use crate::Report;
use crate::judging::Agreement;
use crate::leaderboard::{Entry, Leaderboard, Pair};
use crate::marks::Depth;
use crate::scores::Score;
use crate::waterfall;

/// More systems than this go on in another table, to keep within a terminal's width.
const SYSTEMS_ACROSS: usize = 4;

pub(super) fn blocks(report: &Report, full: bool) -> Vec<Block> {
    let place = |s: &Score| (s.benchmark.clone(), s.horizon.clone());
    let benchmarks = report.scores.iter().map(|score| &score.benchmark).dedup();
    let scores = benchmarks.flat_map(|benchmark| {
        report.scores.iter().chain(&report.over_horizons).filter(move |s| s.benchmark == *benchmark)
    });
    let mut blocks = Vec::new();
    for scores in scores.collect_vec().chunk_by(|a, b| place(a) == place(b)) {
        let readers = scores.iter().map(|score| &score.answer_model).unique();
        for reader in readers.sorted_by_key(|reader| reader.is_none()) {
            let scores = scores.iter().copied().filter(|score| score.answer_model == *reader);
            blocks.extend(of_reader(report, &scores.collect_vec(), full));
        }
    }
    blocks.extend(agreement(&report.agreement));
    blocks
}

fn of_reader(report: &Report, scores: &[&Score], full: bool) -> Vec<Block> {
    let Score { benchmark, horizon, answer_model, metric: first, .. } = scores[0];
    let here = (benchmark, horizon, answer_model);
    let what =
        answer_model.as_ref().map_or("retrieval".to_owned(), |it| format!("answered by {it}"));
    let title = format!("{benchmark}, {horizon}: {what}");
    let mut blocks = vec![Block::Heading(title.clone())];

    let board =
        report.leaderboards.iter().find(|b| (&b.benchmark, &b.horizon, &b.answer_model) == here);
    let board = board.filter(|board| board.systems.len() > 1);
    blocks.extend(board.map(leaderboard));
    let deepest = if full { Depth::Finer } else { Depth::Main };
    let is_sliced = |score: &Score| score.metric == *first && (full || answer_model.is_some());
    let shown =
        scores.iter().filter(|s| s.depth == Depth::All || (is_sliced(s) && s.depth <= deepest));
    blocks.extend(by_slice(&shown.copied().collect_vec()));

    if let Some(board) = board.filter(|board| full && !board.pairs.is_empty()) {
        blocks.push(Block::Heading(format!(
            "{title}: differences, on the questions scored on both sides"
        )));
        let header = ["", "questions", "left out", "difference", "p (Holm)", ""];
        blocks.push(Block::table(header, board.pairs.iter().map(pair)));
    }
    let falls =
        report.waterfall.iter().filter(|w| (&w.benchmark, &w.horizon, &w.answer_model) == here);
    let falls = falls.filter(|row| row.depth <= deepest).collect_vec();
    if let Some(row) = falls.first() {
        blocks.push(Block::Heading(format!(
            "{title}: waterfall (an answer is correct if {})",
            row.correct_if
        )));
        let header = [
            "",
            "P_preserve",
            "P_retrieve",
            "left out",
            "correct",
            "not kept",
            "not retrieved",
            "not used",
            "undecided",
        ];
        blocks.push(Block::table(header, falls.into_iter().map(fall)));
    }
    blocks
}

fn leaderboard(board: &Leaderboard) -> Block {
    let questions = board.systems.iter().map(|e| e.figure.n + e.figure.unscored).max().unwrap_or(0);
    let is_repeated = board.systems.iter().any(|entry| entry.figure.repeats.is_some());
    let has_cost = board.systems.iter().any(|entry| entry.figure.n > 0 && entry.usd != Some(0.0));
    let row = |Entry { system, access, agent, figure, rank, usd, .. }: &Entry| {
        let role = if *access == Access::Nothing {
            " (floor)"
        } else if *agent {
            " (agent)"
        } else {
            ""
        };
        let rank = rank.map(|places| places.iter().dedup().join("-")).unwrap_or_default();
        let mut cells =
            vec![format!("{system}{role}").into(), rank.into(), figures::score(figure, questions)];
        let spread = figure.repeats.as_ref().map(|spread| format!("{:.1}", spread.sd));
        cells.extend(is_repeated.then(|| spread.unwrap_or_default().into()));
        cells.extend(has_cost.then(|| usd.map_or("unknown".to_owned(), dollars).into()));
        cells
    };
    let header = ["", "rank", board.metric].into_iter();
    let header = header
        .chain(is_repeated.then_some("sd of repeats"))
        .chain(has_cost.then_some("cost, less judging"));
    Block::table(header, board.systems.iter().map(row))
}

/// A row for each metric and slice, and a column for each system.
fn by_slice(scores: &[&Score]) -> Vec<Block> {
    let column = |score: &Score| system_name(&score.system, score.setting);
    let systems = scores.iter().map(|score| column(score)).unique().collect_vec();
    let across = scores.iter().copied().into_group_map_by(|score| (&score.metric, &score.slice));
    let rows = scores.iter().map(|score| (&score.metric, &score.slice)).unique().collect_vec();
    let row = |scores: &[&Score], systems: &[String]| {
        let Score { metric, slice, depth, .. } = scores[0];
        let name = if *depth == Depth::All { metric.clone() } else { format!("  {slice}") };
        let questions = scores.iter().map(|s| s.figure.n + s.figure.unscored).max().unwrap_or(0);
        let cell = |system: &String| {
            let score = scores.iter().find(|score| column(score) == *system);
            score.map_or("n/a".into(), |score| figures::score(&score.figure, questions))
        };
        [name.into(), questions.to_string().into()]
            .into_iter()
            .chain(systems.iter().map(cell))
            .collect()
    };
    let table = |systems: &[String]| {
        let header = ["", "questions"].into_iter().chain(systems.iter().map(String::as_str));
        Block::table(header, rows.iter().map(|figure| row(&across[figure], systems)))
    };
    let tables = systems.len().div_ceil(SYSTEMS_ACROSS).max(1);
    systems.chunks(systems.len().div_ceil(tables).max(1)).map(table).collect()
}

fn pair(Pair { system, baseline, left_out, difference }: &Pair) -> Vec<Cell> {
    vec![
        format!("{system} less {baseline}").into(),
        difference.n.to_string().into(),
        left_out.to_string().into(),
        figures::difference(difference),
        figures::p(difference.p_holm),
        if difference.significant { "significant" } else { difference.doubt() }.into(),
    ]
}

fn fall(row: &waterfall::Row) -> Vec<Cell> {
    let name =
        if row.depth == Depth::All { row.system.clone() } else { format!("  {}", row.slice) };
    let rates =
        [row.p_preserve, row.p_retrieve].map(|rate| figures::estimate(rate.value, rate.ci95));
    let counts =
        [row.left_out, row.correct, row.not_kept, row.not_retrieved, row.not_used, row.undecided];
    [name.into()]
        .into_iter()
        .chain(rates)
        .chain(counts.map(|count| count.to_string().into()))
        .collect()
}

fn agreement(rows: &[Agreement]) -> Vec<Block> {
    let row = |Agreement { benchmark, between: [a, b], n, agreement, kappa }: &Agreement| {
        let kappa = kappa.map_or("-".to_owned(), |kappa| format!("{kappa:.2}"));
        [format!("{benchmark}: {a} and {b}"), n.to_string(), format!("{agreement:.1}%"), kappa]
            .map(Cell::from)
            .into()
    };
    let table = Block::table(["", "checks", "agree", "Cohen's kappa"], rows.iter().map(row));
    if rows.is_empty() {
        Vec::new()
    } else {
        vec![Block::Heading("Agreement on verdicts".into()), table]
    }
}
