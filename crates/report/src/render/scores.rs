//! The score tables: a leaderboard, slices and a waterfall for each benchmark, horizon and reader.

use itertools::{Itertools, chain};
use memsweep_domain::plan::Access;

use super::blocks::{Block, Cell, section};
use super::numbers;
use crate::analysis::agreement::Agreement;
use crate::analysis::leaderboard::{Entry, Leaderboard, Pair};
use crate::analysis::report::Report;
use crate::analysis::scores::Score;
use crate::analysis::series::{Depth, system_name};
use crate::analysis::waterfall::WaterfallRow;

/// Further systems go in another table, so that each fits a terminal.
const MAX_SYSTEM_COLUMNS: usize = 4;

/// Indexed by `MissedAt`.
pub(super) const MISSED_AT: [&str; 4] = ["not kept", "not retrieved", "not used", "undecided"];

pub(super) fn blocks(report: &Report, full: bool) -> Vec<Block> {
    let key = |s: &Score| (s.benchmark.clone(), s.horizon.clone());
    let benchmarks = report.scores.iter().map(|score| &score.benchmark).dedup();
    let scores = benchmarks.flat_map(|benchmark| {
        report.scores.iter().chain(&report.over_horizons).filter(move |s| s.benchmark == *benchmark)
    });
    let mut blocks = Vec::new();
    for scores in scores.collect_vec().chunk_by(|a, b| key(a) == key(b)) {
        let readers = scores.iter().map(|score| &score.answer_model).unique();
        for reader in readers.sorted_by_key(|reader| reader.is_none()) {
            let scores = scores.iter().copied().filter(|score| score.answer_model == *reader);
            blocks.extend(reader_tables(report, &scores.collect_vec(), full));
        }
    }
    blocks.extend(agreement(&report.agreement));
    blocks
}

fn reader_tables(report: &Report, scores: &[&Score], full: bool) -> Vec<Block> {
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
    blocks.extend(by_slice(&shown.copied().collect_vec(), full));

    let pairs = board.iter().filter(|_| full).flat_map(|board| &board.pairs);
    let heading = format!("{title}: differences, on the questions scored on both sides");
    let header = ["", "questions", "left out", "difference", "p (Holm)", ""];
    blocks.extend(section(&heading, Block::table(header, pairs.map(pair_row))));
    let waterfall =
        report.waterfall.iter().filter(|w| (&w.benchmark, &w.horizon, &w.answer_model) == here);
    let waterfall = waterfall.filter(|row| row.depth <= deepest).collect_vec();
    if let Some(row) = waterfall.first() {
        let heading = format!("{title}: waterfall (an answer is correct if {})", row.correct_if);
        let header = chain(["", "P_preserve", "P_retrieve", "left out", "correct"], MISSED_AT);
        let rows = waterfall.into_iter().map(waterfall_row);
        blocks.extend(section(&heading, Block::table(header, rows)));
    }
    blocks
}

fn leaderboard(board: &Leaderboard) -> Block {
    let questions = board.systems.iter().map(|e| e.figure.applicable()).max().unwrap_or(0);
    let is_repeated = board.systems.iter().any(|entry| entry.figure.repeats.is_some());
    let has_cost = board.systems.iter().any(|entry| entry.figure.n > 0 && entry.usd != Some(0.0));
    let has_contexts = board.systems.iter().any(|entry| entry.context_tokens.is_some());
    let row = |Entry { system, access, agent, figure, rank, usd, context_tokens, .. }: &Entry| {
        let role = match (access, agent) {
            (Access::Nothing, _) => " (floor)",
            (_, true) => " (agent)",
            _ => "",
        };
        let rank = rank.map(|places| places.iter().dedup().join("-")).unwrap_or_default();
        let mut cells = vec![
            format!("{system}{role}").into(),
            rank.into(),
            numbers::score(figure, questions, true),
        ];
        let spread = figure.repeats.as_ref().map(|spread| format!("{:.1}", spread.sd));
        cells.extend(is_repeated.then(|| spread.unwrap_or_default().into()));
        let tokens = context_tokens.map_or("unknown".into(), |tokens| format!("{tokens:.0}"));
        cells.extend(has_contexts.then(|| tokens.into()));
        cells.extend(has_cost.then(|| numbers::usd(*usd).into()));
        cells
    };
    let optional = chain!(
        is_repeated.then_some("sd of repeats"),
        has_contexts.then_some("context tokens"),
        has_cost.then_some("cost, less judging")
    );
    let header = chain(["", "rank", &board.metric], optional);
    Block::table(header, board.systems.iter().map(row))
}

/// A row for each metric and slice, and a column for each system.
fn by_slice(scores: &[&Score], full: bool) -> Vec<Block> {
    let column = |score: &Score| system_name(&score.system, score.setting);
    let systems = scores.iter().map(|score| column(score)).unique().collect_vec();
    // With more columns, fractions would not fit a terminal.
    let with_fractions = full || systems.len() <= 2;
    let across = scores.iter().copied().into_group_map_by(|score| (&score.metric, &score.slice));
    let rows = scores.iter().map(|score| (&score.metric, &score.slice)).unique().collect_vec();
    let row = |scores: &[&Score], systems: &[String]| {
        let Score { metric, slice, depth, .. } = scores[0];
        let name = if *depth == Depth::All { metric.clone() } else { format!("  {slice}") };
        let questions = scores.iter().map(|s| s.figure.applicable()).max().unwrap_or(0);
        let cell = |system: &String| {
            let score = scores.iter().find(|score| column(score) == *system);
            score.map_or("n/a".into(), |score| {
                numbers::score(&score.figure, questions, with_fractions)
            })
        };
        chain([name.into(), questions.to_string().into()], systems.iter().map(cell)).collect()
    };
    let table = |systems: &[String]| {
        let header = ["", "questions"].into_iter().chain(systems.iter().map(String::as_str));
        Block::table(header, rows.iter().map(|figure| row(&across[figure], systems)))
    };
    let tables = systems.len().div_ceil(MAX_SYSTEM_COLUMNS).max(1);
    systems.chunks(systems.len().div_ceil(tables).max(1)).map(table).collect()
}

fn pair_row(Pair { system, baseline, left_out, difference }: &Pair) -> Vec<Cell> {
    vec![
        format!("{system} less {baseline}").into(),
        difference.n.to_string().into(),
        left_out.to_string().into(),
        numbers::difference(difference),
        numbers::p_value(difference.observed.p_holm),
        difference.conclusion_in_words().into(),
    ]
}

fn waterfall_row(row: &WaterfallRow) -> Vec<Cell> {
    let name =
        if row.depth == Depth::All { row.system.clone() } else { format!("  {}", row.slice) };
    let rates =
        [row.p_preserve, row.p_retrieve].map(|rate| numbers::estimate(rate.value, rate.ci95));
    let counts =
        [row.left_out, row.correct, row.not_kept, row.not_retrieved, row.not_used, row.undecided];
    chain!([name.into()], rates, counts.map(|count| count.to_string().into())).collect()
}

fn agreement(rows: &[Agreement]) -> Vec<Block> {
    let row = |Agreement { benchmark, between: [a, b], n, percent, kappa }: &Agreement| {
        let kappa = kappa.map_or("-".to_owned(), |kappa| format!("{kappa:.2}"));
        let cells = [format!("{benchmark}: {a} and {b}"), n.to_string(), format!("{percent:.1}%")];
        chain(cells, [kappa]).map(Cell::from).collect()
    };
    let table = Block::table(["", "checks", "agree", "Cohen's kappa"], rows.iter().map(row));
    section("Agreement on verdicts", table)
}
