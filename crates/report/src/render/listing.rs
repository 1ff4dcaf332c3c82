//! Writes the history of a store's sweeps.

use itertools::{Itertools, chain};
use memsweep_domain::plan::Setting;

use super::blocks::{Block, Cell};
use super::numbers;
use crate::analysis::listing::Listed;
use crate::analysis::scores::Score;

const COMMIT_LEN: usize = 10;

pub(super) fn blocks(revisions: &[Listed]) -> Vec<Block> {
    let row = |it: &Score| -> Vec<Cell> {
        let readback = (it.setting == Setting::Readback).then(|| it.setting.to_string());
        let system = chain!([it.system.clone()], readback, it.answer_model.clone()).join(", ");
        let score = numbers::score(&it.figure, 0, false);
        vec![
            format!("{} {}", it.benchmark, it.horizon).into(),
            system.into(),
            it.metric.clone().into(),
            score,
        ]
    };
    let one = |Listed { sweep, revision, started_at, annotation, scores }: &Listed| {
        let commit = annotation.git_commit.as_deref().map(|commit| {
            format!(
                "{commit:.COMMIT_LEN$}{}",
                if commit.ends_with("-dirty") { "-dirty" } else { "" }
            )
        });
        let time = started_at.replace('T', " ").replace('Z', " UTC");
        let heading =
            chain!([format!("{sweep}@{revision}"), time], commit, annotation.note.clone())
                .join("  ");
        [
            Block::Heading(heading),
            Block::table(["benchmark", "system", "metric", "score"], scores.iter().map(row)),
        ]
    };
    revisions.iter().flat_map(one).collect()
}
