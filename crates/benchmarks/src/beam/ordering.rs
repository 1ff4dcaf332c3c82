//! Scoring the order of events. For each event, the judges name the line of the answer that first
//! tells of it, from 1, or 0 if none does.

use std::collections::HashMap;

use itertools::Itertools;

/// Blank ones too, since the reference counts them.
pub(super) fn lines(answer: &str) -> impl Iterator<Item = &str> {
    answer.split('\n')
}

/// The answer as a judge sees it.
pub(super) fn numbered(answer: &str) -> String {
    lines(answer).zip(1..).map(|(line, number)| format!("[line {number}] {line}")).join("\n")
}

/// The share of pairs of events that are both told of, the earlier first. Two on one line earn half.
pub(super) fn pairs_in_order(found: &[u32]) -> f64 {
    let points = found.iter().array_combinations().map(|[&earlier, &later]| match earlier {
        0 => 0.0,
        _ if earlier == later => 0.5,
        _ => f64::from(earlier < later),
    });
    let points = points.collect_vec();
    match found {
        [only] => f64::from(*only > 0),
        _ => points.iter().sum::<f64>() / points.len().max(1) as f64,
    }
}

/// The reference's score: Kendall's tau-b between the events and the lines, from 0 to 1.
///
/// A line that tells of an event stands for the first such event, and any other for itself. What one
/// side lacks ranks last there, and what the answer repeats takes its last place.
pub(super) fn tau(events: &[String], answer: &str, found: &[u32]) -> f64 {
    let event_on = |number: u32| events.iter().zip(found).find(|(_, line)| **line == number);
    let said =
        lines(answer).zip(1..).map(|(line, number)| event_on(number).map_or(line, |it| it.0));
    let sides = [events.iter().map(String::as_str).collect_vec(), said.collect_vec()];
    let entries = sides.iter().flatten().unique().collect_vec();
    let [truth, told] = sides.each_ref().map(|side| {
        let ranks: HashMap<_, _> = side.iter().zip(1..).collect();
        entries.iter().map(|it| ranks.get(it).copied().unwrap_or(entries.len() + 1)).collect_vec()
    });

    let (mut agreement, mut untied) = (0.0, [0.0; 2]);
    for [a, b] in (0..entries.len()).array_combinations() {
        let signs = [&truth, &told].map(|ranks| f64::from(ranks[a].cmp(&ranks[b]) as i8));
        agreement += signs[0] * signs[1];
        untied = [0, 1].map(|side| untied[side] + signs[side].abs());
    }
    let scale = (untied[0] * untied[1]).sqrt();
    // The reference has no value for one event alone.
    if scale > 0.0 { f64::midpoint(agreement / scale, 1.0) } else { pairs_in_order(found) }
}
