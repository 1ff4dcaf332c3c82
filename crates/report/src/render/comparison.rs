//! The layout of a comparison.

use itertools::{Itertools, chain};
use memsweep_domain::input::excerpt;

use super::blocks::{Block, Cell, section};
use super::numbers;
use crate::analysis::compare::{Candidate, ChangedQuestion, Comparison, ComparisonRow};
use crate::analysis::difference::Difference;

/// How many drops, and how many gains, are listed. The JSON has them all.
const MAX_CHANGES: usize = 5;

pub(super) fn blocks(comparison: &Comparison) -> Vec<Block> {
    let Comparison { a, b, margin, rows, differences, outages, notes, .. } = comparison;
    let mut blocks = vec![Block::Heading(format!("A is {a}, B is {b}"))];
    for row in rows {
        let name = |it: &Candidate| chain([&it.system], &it.answer_model).join(" with ");
        let names = chain([&row.a], &row.b).map(name).dedup().join(" against ");
        blocks.push(Block::Heading(format!("{}, {}: {names}", row.benchmark, row.horizon)));
        if let Some(overall) = &row.overall {
            let header = ["", "questions", "A", "B", "B - A", "p (Holm)", "detectable drop", ""];
            let slices = row.slices.iter().map(|(slice, it)| cells(format!("  {slice}"), it));
            blocks.push(Block::table(header, chain([cells(row.metric.clone(), overall)], slices)));
        }
        blocks.push(Block::List(summary(row)));
    }
    let or_none =
        |fact: &Option<String>| fact.as_deref().map_or("none".to_owned(), |it| excerpt(it, 80));
    let differences = differences
        .iter()
        .map(|it| format!("{}: {} in A, {} in B", it.what, or_none(&it.a), or_none(&it.b)));
    blocks.extend(section("What else differs", Block::List(differences.collect())));

    let drops = rows.iter().filter(|row| row.drops_beyond(*margin)).count();
    let mut outcome = vec![format!(
        "{drops} of {} scores dropped by more than {margin} points, significantly or not.",
        rows.len()
    )];
    if *outages > 0 {
        outcome.push(format!("Failed or stopped jobs left {outages} of B's rows unscored."));
    }
    outcome.extend(notes.iter().cloned());
    if comparison.incomplete {
        outcome.push("Scores are missing, so B cannot be said to be no worse.".to_owned());
    }
    blocks.extend(section("Outcome", Block::List(outcome)));
    blocks
}

fn cells(name: String, it: &Difference) -> Vec<Cell> {
    let verdict = match it.significant {
        true if it.observed.difference > 0.0 => "B is better".into(),
        true => "B is worse".into(),
        false => it.conclusion_in_words(),
    };
    let [a, b] = [it.baseline_value, it.value].map(|value| format!("{value:.1}").into());
    let detectable = it.observed.detectable.map_or("none".to_owned(), |drop| format!("{drop:.1}"));
    let (change, p) = (numbers::difference(it), numbers::p_value(it.observed.p_holm));
    vec![name.into(), it.n.to_string().into(), a, b, change, p, detectable.into(), verdict.into()]
}

fn summary(row: &ComparisonRow) -> Vec<String> {
    let mut summary = vec![match &row.overall {
        Some(Difference { n, better, worse, .. }) => format!(
            "Of the {n} questions scored on both sides, B does better on {better} and worse on {worse}."
        ),
        None => "No question is scored on both sides.".to_owned(),
    }];
    for (count, why) in [
        (row.became_unscored, "became unscored in B"),
        (row.missing, "are not scored in B with the same words and key"),
        (row.only_in_b, "are scored in B alone"),
    ] {
        summary.extend((count > 0).then(|| format!("Left out: {count} {why}.")));
    }
    let with_failures = row.overall.as_ref().filter(|_| row.became_unscored > 0);
    summary.extend(with_failures.map(|it| {
        format!("With failed questions scored 0, B - A is {:+.1}.", it.between_low_bounds)
    }));
    let drops = row.flipped.iter().take(MAX_CHANGES).filter(|it| it.b < it.a);
    let gains = row.flipped.iter().rev().take(MAX_CHANGES).filter(|it| it.b > it.a);
    let line = |ChangedQuestion { history, question_id, question, a, b }: &ChangedQuestion| {
        format!("{a:.2} to {b:.2}  {history} {question_id}: {}", excerpt(question, 60))
    };
    let shown = drops.chain(gains).map(line).collect_vec();
    let more = row.flipped.len() - shown.len();
    summary.extend(shown);
    summary.extend((more > 0).then(|| format!("{more} more are in --format json.")));
    summary
}
