//! Formats an estimate as text.

use std::time::Duration;

use memsweep_domain::input::printable;
use memsweep_domain::job::Stage;
use memsweep_domain::money::dollars;
use memsweep_proto::v1::{Bottleneck, Estimate, EstimateLine, TierEstimate};

use crate::output::table;

const COLUMNS: [&str; 10] =
    ["system", "stage", "model", "jobs", "done", "calls", "tokens in", "out", "dollars", "time"];

pub(crate) fn page(estimate: &Estimate) -> String {
    let Estimate { jobs, cached_jobs, calls, input_tokens, output_tokens, usd, seconds, .. } =
        *estimate;
    let (sweep, system) = (&estimate.sweep, "all".to_owned());
    let counts =
        EstimateLine { jobs, cached_jobs, calls, input_tokens, output_tokens, ..<_>::default() };
    let all = EstimateLine { system, usd, seconds, ..counts };

    let rows = table(COLUMNS, estimate.lines.iter().chain([&all]).map(row)).unwrap_or_default();
    let section = |heading: &str, lines: Vec<String>| {
        let lines: Vec<_> = lines.iter().map(|line| format!("  {line}\n")).collect();
        if lines.is_empty() { String::new() } else { format!("\n{heading}\n{}", lines.concat()) }
    };
    printable(&format!(
        "{sweep}: {jobs} jobs, {cached_jobs} of them done already\n\n{rows}\n{}\n{}{}{}{}{}{}",
        summary(estimate),
        tiers(estimate),
        section("Sample", sample(estimate).into_iter().collect()),
        section("Changed since the last revision", estimate.changes.clone()),
        section("Kept from an earlier version; --upgrade would change", estimate.upgrades.clone()),
        section("Limits", estimate.limits.iter().map(limit).collect()),
        section("Assumed", estimate.assumptions.clone()),
    ))
}

/// What is left to pay, and whether a cap will stop it.
pub(crate) fn summary(estimate: &Estimate) -> String {
    let Estimate { calls, unpriced_calls, usd_priced, usd_high, usd_left, seconds, .. } = *estimate;
    if calls == 0 {
        let unknown = "memsweep makes no call. What a system spends on its own is unknown.";
        return usd_high.map_or(unknown, |_| "No call is needed.").into();
    }
    let about = dollars(usd_priced);
    let cost = match (usd_high, unpriced_calls) {
        (Some(high), _) => format!("about {about}, or {} if things run long", dollars(high)),
        (None, 0) => format!("about {about} and what a system spends on its own, which is unknown"),
        (None, unknown) if unknown == calls => "of unknown cost".to_owned(),
        (None, unknown) => format!("about {about} and {unknown} calls of unknown cost"),
    };
    let time = seconds.map(|seconds| format!("; at least {}", time(seconds))).unwrap_or_default();
    let order = "Histories go one by one through every system until it is spent.";
    let short = usd_left.filter(|left| *left < usd_priced);
    let short = short.map(|left| format!("\nThe budget leaves {}. {order}", dollars(left)));
    format!("Estimate: {calls} calls, {cost}{time}.{}", short.unwrap_or_default())
        + &dearer_batches(estimate, "batch")
}

fn tiers(estimate: &Estimate) -> String {
    let row = |it: &TierEstimate| {
        let [ordinary, flex, batch] =
            [Some(it.ordinary), it.flex, it.batch].map(|usd| usd.map_or("-".into(), dollars));
        [it.model.clone(), ordinary, flex, batch, it.chosen.clone()]
    };
    let rows =
        table(["model", "ordinary", "flex", "batch", "chosen"], estimate.tiers.iter().map(row));
    let dearer = dearer_batches(estimate, "ordinary") + &dearer_batches(estimate, "flex");
    rows.map(|rows| {
        format!("\nAnswers and verdicts, by how they are sent\n{}{dearer}\n", rows.trim_end())
    })
    .unwrap_or_default()
}

/// A line for each model that is sent in the `chosen` way, and whose batches cost more than they save.
fn dearer_batches(estimate: &Estimate, chosen: &str) -> String {
    let line = |it: &TierEstimate| {
        let [batch, cached] =
            [it.batch.filter(|batch| *batch > it.ordinary)?, it.ordinary].map(dollars);
        Some(format!(
            "\nBatches of {} cost more than its cached calls: {batch} against {cached}.",
            it.model
        ))
    };
    estimate.tiers.iter().filter(|it| it.chosen == chosen).filter_map(line).collect()
}

/// Each history is injected whole, however few of its questions were drawn.
fn sample(estimate: &Estimate) -> Option<String> {
    let (histories, sessions) = estimate.sampled_histories.zip(estimate.sampled_sessions)?;
    let injections = estimate.lines.iter().filter(|line| line.stage == Stage::Inject.as_str());
    let cost =
        injections.map(|line| line.usd).sum::<Option<f64>>().map_or("unknown".into(), dollars);
    Some(format!(
        "histories opened: {histories}, with {sessions} sessions; left to pay for injecting them: {cost}"
    ))
}

fn row(line: &EstimateLine) -> [String; 10] {
    let setting = if line.setting == "readback" { " (readback)" } else { "" };
    let if_called = |figure: Option<String>| match line.calls {
        0 => String::new(),
        _ => figure.unwrap_or("unknown".into()),
    };
    let count = |count: u64| if_called(Some(count.to_string()));
    [
        format!("{}{setting}", line.system),
        line.stage.clone(),
        line.model.clone().unwrap_or_default(),
        line.jobs.to_string(),
        line.cached_jobs.to_string(),
        count(line.calls),
        count(line.input_tokens),
        count(line.output_tokens),
        line.usd.map_or("unknown".into(), |usd| if_called(Some(dollars(usd)))),
        if_called(line.seconds.map(time)),
    ]
}

fn limit(Bottleneck { provider, limit, seconds }: &Bottleneck) -> String {
    match (limit, seconds) {
        (Some(limit), Some(seconds)) => format!("{provider}: {limit}, for {}", time(*seconds)),
        (Some(limit), None) => format!("{provider}: {limit}"),
        (None, _) => {
            format!("{provider}: no rate is declared and no call timed; --pilot measures both")
        }
    }
}

/// Rounded up: to the second, or from ten minutes on to the minute.
pub(crate) fn time(seconds: f64) -> String {
    let step = if seconds > 600.0 { 60.0 } else { 1.0 };
    let rounded = Duration::try_from_secs_f64((seconds / step).ceil() * step);
    humantime::format_duration(rounded.unwrap_or(Duration::MAX)).to_string()
}
