//! A comparison, for people.

use itertools::Itertools;
use memsweep_domain::input::excerpt;

use super::{Comparison, Contestant, Flip, Row};
use crate::difference::Difference;
use crate::page::{Block, Cell, figures, section};

/// Of the drops, and of the gains. JSON has them all.
const MAX_FLIPS: usize = 5;

pub(super) fn blocks(comparison: &Comparison) -> Vec<Block> {
    let Comparison { a, b, margin, rows, differences, outages, notes, .. } = comparison;
    let mut blocks = vec![Block::Heading(format!("A is {a}, B is {b}"))];
    for row in rows {
        let name = |it: &Contestant| {
            [Some(&it.system), it.answer_model.as_ref()].into_iter().flatten().join(" with ")
        };
        let names = [Some(&row.a), row.b.as_ref()]
            .into_iter()
            .flatten()
            .map(name)
            .dedup()
            .join(" against ");
        blocks.push(Block::Heading(format!("{}, {}: {names}", row.benchmark, row.horizon)));
        if let Some(overall) = &row.overall {
            let header = ["", "questions", "A", "B", "B - A", "p (Holm)", "detectable drop", ""];
            let slices = row.slices.iter().map(|(slice, it)| cells(format!("  {slice}"), it));
            blocks.push(Block::table(
                header,
                [cells(row.metric.to_owned(), overall)].into_iter().chain(slices),
            ));
        }
        blocks.push(Block::List(remarks(row)));
    }
    let or_none =
        |fact: &Option<String>| fact.as_deref().map_or("none".to_owned(), |it| excerpt(it, 80));
    let differences = differences
        .iter()
        .map(|it| format!("{}: {} in A, {} in B", it.what, or_none(&it.a), or_none(&it.b)));
    blocks.extend(section("What else differs", differences.collect()));

    let drops = rows.iter().filter(|row| row.drops_beyond(*margin)).count();
    let mut outcome =
        vec![format!("{drops} of {} scores dropped by more than {margin} points.", rows.len())];
    outcome.extend(
        (*outages > 0)
            .then(|| format!("Failed or stopped jobs left {outages} of B's rows unscored.")),
    );
    outcome.extend(notes.iter().cloned());
    outcome.extend(
        comparison
            .incomplete
            .then(|| "B lacks scores, so it cannot be said to be no worse.".to_owned()),
    );
    blocks.extend(section("Outcome", outcome));
    blocks
}

fn cells(name: String, it: &Difference) -> Vec<Cell> {
    let verdict = match it.significant {
        true if it.difference > 0.0 => "B is better",
        true => "B is worse",
        false => it.doubt(),
    };
    let [a, b] = [it.baseline_value, it.value].map(|value| format!("{value:.1}").into());
    let detectable = it.detectable.map_or("none".to_owned(), |drop| format!("{drop:.1}"));
    let (change, p) = (figures::difference(it), figures::p(it.p_holm));
    vec![name.into(), it.n.to_string().into(), a, b, change, p, detectable.into(), verdict.into()]
}

fn remarks(row: &Row) -> Vec<String> {
    let mut remarks = vec![match &row.overall {
        Some(Difference { n, better, worse, .. }) => {
            format!(
                "Of the {n} questions scored on both sides, B does better on {better} and worse on {worse}."
            )
        }
        None => "No question is scored on both sides.".to_owned(),
    }];
    for (count, why) in [
        (row.became_unscored, "became unscored in B"),
        (row.missing, "are not scored in B with the same words and key"),
        (row.only_in_b, "are scored in B alone"),
    ] {
        remarks.extend((count > 0).then(|| format!("Left out: {count} {why}.")));
    }
    let drops = row.flipped.iter().take(MAX_FLIPS).filter(|flip| flip.b < flip.a);
    let gains = row.flipped.iter().rev().take(MAX_FLIPS).filter(|flip| flip.b > flip.a);
    let shown = drops.chain(gains).map(|Flip { history, question_id, question, a, b }| {
        format!("{a:.2} to {b:.2}  {history} {question_id}: {}", excerpt(question, 60))
    });
    let shown = shown.collect_vec();
    let more = row.flipped.len() - shown.len();
    remarks.extend(shown);
    remarks.extend((more > 0).then(|| format!("{more} more are in --format json.")));
    remarks
}
