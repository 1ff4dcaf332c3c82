//! The layout of a calibration.

use super::blocks::{Block, Cell, section};
use super::numbers;
use crate::analysis::calibration::{Calibration, ErrorRate, JudgeError};

pub(super) fn blocks(Calibration { sweep, rates, cost, .. }: &Calibration) -> Vec<Block> {
    let mut blocks = Vec::new();
    for rates in rates.chunk_by(|a, b| (&a.benchmark, &a.judge) == (&b.benchmark, &b.judge)) {
        let heading = format!("{}: judged by {}", rates[0].benchmark, rates[0].judge);
        let header = ["planted answer", "error", "percent", "answers", "unscored"];
        blocks.extend(section(&heading, Block::table(header, rates.iter().map(row))));
    }
    let notes = [
        "Brackets are 95% intervals.".to_owned(),
        format!(
            "The answers and verdicts are in the sweep `{sweep}`, which has made {} calls.",
            cost.metered.calls
        ),
        format!(
            "Cost: {}.",
            numbers::usd(Some(cost.metered.usd).filter(|_| cost.metered.unpriced_calls == 0))
        ),
    ];
    blocks.extend(section("Notes", Block::List(notes.into())));
    blocks
}

fn row(rate: &ErrorRate) -> Vec<Cell> {
    let error = match rate.error {
        JudgeError::FalsePass => "false pass",
        JudgeError::FalseFail => "false fail",
        JudgeError::ScoreEarned => "score earned, not all of it in error",
    };
    let [n, unscored] = [rate.n, rate.unscored].map(|count| count.to_string().into());
    vec![
        rate.kind.as_str().into(),
        error.into(),
        numbers::estimate(rate.value, rate.ci95),
        n,
        unscored,
    ]
}
