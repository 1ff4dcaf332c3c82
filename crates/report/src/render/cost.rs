//! The cost and latency tables.

use itertools::{Itertools, chain};
use memsweep_domain::money::dollars;
use memsweep_store::Cost;

use super::blocks::{Block, section};
use super::numbers;
use crate::analysis::cost::{CostRow, GroupBy, Percentiles};
use crate::analysis::notes::applicable;
use crate::analysis::report::Report;
use crate::analysis::series::system_name;

pub(super) fn blocks(report: &Report) -> Vec<Block> {
    let rows = named_rows(&report.breakdown);
    let table = |header: &[&str], cells: fn(&CostRow) -> Option<Vec<String>>| {
        let rows = rows.iter().filter_map(|(name, row)| Some(chain([name.clone()], cells(row)?)));
        Block::table(header.iter().copied(), rows.map(|row| row.map_into().collect()))
    };
    let mut totals = totals(&report.cost.metered, report.breakdown.first());
    for name in &report.cost.unpriced_systems {
        totals.push(format!("an unknown sum on top, for the calls that {name} makes on its own"));
    }
    let mut blocks = section("Cost", Block::List(totals));
    let header = ["", "calls", "cached", "paid", "without reuse", "a question", "a session"];
    blocks.extend(Some(table(&header, costs)).filter(|table| !table.is_empty()));
    let header = ["", "a question", "a session", "a call, at the provider", "waiting for limits"];
    blocks.extend(section("Latency (p50 p95 p99)", table(&header, times)));
    blocks
}

/// Each system and its stages, then totals by stage, model and horizon where there are several.
fn named_rows(rows: &[CostRow]) -> Vec<(String, &CostRow)> {
    let by = |fields: &'static [GroupBy]| rows.iter().filter(move |row| row.by == fields);
    let words = |row: &CostRow| {
        let stage = row.stage.map(|stage| stage.to_string());
        [&row.benchmark, &row.horizon, &stage, &row.model].into_iter().flatten().join(" ")
    };
    let mut named = Vec::new();
    for row in by(&[GroupBy::System]) {
        named.extend(row.system.as_ref().zip(row.setting).map(|(l, s)| (system_name(l, s), row)));
        let parts = by(&[GroupBy::System, GroupBy::Stage, GroupBy::Model]);
        let parts = parts.filter(|part| (&part.system, part.setting) == (&row.system, row.setting));
        named.extend(parts.map(|part| (format!("  {}", words(part)), part)));
    }
    let systems = by(&[GroupBy::System]).count();
    for fields in [&[GroupBy::Stage], &[GroupBy::Model], &[GroupBy::Horizon]] {
        if (systems > 1 || *fields == [GroupBy::Horizon]) && by(fields).count() > 1 {
            named.extend(by(fields).map(|row| (format!("all {}", words(row)), row)));
        }
    }
    named
}

fn costs(row: &CostRow) -> Option<Vec<String>> {
    let each = |usd, applies: bool| if applies { numbers::usd(usd) } else { String::new() };
    (row.calls + row.paid_calls > 0 || row.usd_paid.is_none()).then_some(vec![
        row.calls.to_string(),
        format!("{}%", 100 * row.cached_tokens / row.input_tokens.max(1)),
        numbers::usd(row.usd_paid),
        numbers::usd(row.usd_without_reuse),
        each(row.usd_per_question, row.question_seconds.is_some()),
        each(row.usd_per_session, row.session_seconds.is_some()),
    ])
}

/// A stage that makes no calls gets no row; its time is in its system's row.
fn times(row: &CostRow) -> Option<Vec<String>> {
    let time = |seconds: f64| match seconds {
        ..0.001 => format!("{:.0}µs", seconds * 1e6),
        ..1.0 => format!("{:.0}ms", seconds * 1e3),
        _ => format!("{seconds:.1}s"),
    };
    let spread = |Percentiles { p50, p95, p99 }| [p50, p95, p99].map(time).join(" ");
    let all =
        [row.question_seconds, row.session_seconds, row.provider_seconds, row.limit_wait_seconds];
    let cells = all.map(|percentiles| percentiles.map(spread).unwrap_or_default());
    (row.calls > 0 || row.by == [GroupBy::System]).then(|| cells.into())
}

fn totals(cost: &Cost, this_revision: Option<&CostRow>) -> Vec<String> {
    let Cost { usd, usd_unknown_max, calls, input_tokens, output_tokens, .. } = *cost;
    let Cost { unpriced_calls: unpriced, unmetered_calls, lost_calls: lost, .. } = *cost;
    if calls + lost == 0 {
        return vec!["No calls were paid for.".into()];
    }
    let unused = calls.saturating_sub(this_revision.map_or(0, |row| row.paid_calls));
    let (usd, on_top, priced) = (dollars(usd), dollars(usd_unknown_max), calls - unpriced);
    let tokens = format!("{input_tokens} tokens in, {output_tokens} out");
    applicable([
        (true, format!("{calls} calls, {tokens}, over all revisions")),
        (priced > 0, format!("{usd} for {priced} priced calls")),
        (
            unused > 0,
            format!("{unused} of the calls were for jobs that this revision does not have"),
        ),
        (unpriced > 0, format!("{unpriced} calls have no price, so their cost is unknown")),
        (unmetered_calls > 0, format!("{unmetered_calls} replies gave no token counts")),
        (lost > 0, format!("{lost} more calls are in flight or were lost, and may be billed")),
        (usd_unknown_max > 0.0, format!("up to {on_top} on top, for priced calls of unknown size")),
    ])
}
