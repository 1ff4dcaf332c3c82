//! A running sweep's progress: bars on a terminal, and a plain line now and then anywhere else.
//! The Python package asks for lines of JSON, and draws its own.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use itertools::Itertools;
use memsweep_client::{Error, Run, Update};
use memsweep_domain::money::dollars;
use memsweep_proto::v1::{Progress, Spending, StageProgress};

use crate::dotenv::env;
use crate::estimate;
use crate::output::say;

const LINE_INTERVAL: Duration = Duration::from_secs(10);
const BAR: &str = "{prefix:>7} {bar:30} {pos:>7}/{len:7} {msg}";

const JSON_INTERVAL: Duration = Duration::from_millis(500);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line to stderr, above any bars.
pub(crate) fn say_above(line: &str) {
    BARS.suspend(|| say(line));
}

pub(crate) fn introduce(first: &Progress) {
    let (jobs, kept) = first.stages.iter().fold((0, 0), |(j, k), s| (j + s.jobs, k + s.done));
    if jobs > 0 {
        say(format!("{}: {jobs} jobs, {kept} of them done already", first.name()));
    }
    if let Some(estimate) = first.estimate.as_ref().filter(|estimate| estimate.calls > 0) {
        say(estimate::summary(estimate));
    }
}

/// `None` until a call has been served.
pub(crate) fn spending(progress: &Progress) -> Option<String> {
    let Spending { calls, usd, unpriced_calls, .. } = progress.spending.filter(|s| s.calls > 0)?;
    let usd = dollars(usd);
    Some(match unpriced_calls {
        0 => format!("{usd} spent on {calls} calls"),
        unknown if unknown == calls => format!("{calls} calls of unknown cost"),
        unknown => {
            format!("{usd} spent on {} calls, and {unknown} of unknown cost", calls - unknown)
        }
    })
}

/// Shows a run's progress until it is no longer running, and passes each state on to `observe`.
pub(crate) async fn show(run: &mut Run, observe: fn(&Progress)) -> Result<(), Error> {
    let mut display = Display::new(run.progress());
    run.progress().notices.iter().for_each(|notice| display.warn(notice));
    observe(run.progress());
    while let Some(update) = run.next().await? {
        observe(run.progress());
        match update {
            Update::Progress => display.update(run.progress()),
            Update::Unreachable(cause) => {
                display.warn(&format!("waiting for the coordinator: {cause}"));
            }
        }
    }
    Ok(())
}

struct Display {
    /// On a terminal: one for each stage, then a line for spending.
    bars: Option<Vec<ProgressBar>>,
    is_json: bool,
    /// For each stage, the time and the job count at its first progress, to estimate the time left.
    starts: Vec<Option<(Instant, u64)>>,
    last_line: Instant,
    warned: HashSet<String>,
}

impl Display {
    fn new(first: &Progress) -> Self {
        introduce(first);
        let terminal =
            std::io::stderr().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
        let bars = (terminal && first.running).then(|| {
            let style = ProgressStyle::with_template(BAR).expect("a valid template");
            let bar = |stage: &StageProgress| {
                let bar = ProgressBar::new(stage.jobs).with_style(style.clone());
                BARS.add(bar.with_prefix(stage.stage.clone()))
            };
            let mut bars: Vec<_> = first.stages.iter().map(bar).collect();
            let text = ProgressStyle::with_template("        {msg}").expect("a valid template");
            bars.push(BARS.add(ProgressBar::no_length().with_style(text)));
            bars
        });
        let starts = vec![None; first.stages.len()];
        let is_json = env("MEMSWEEP_PROGRESS").is_some_and(|it| it == "json");
        Self { bars, is_json, starts, last_line: Instant::now(), warned: HashSet::new() }
    }

    fn warn(&mut self, notice: &str) {
        if self.warned.insert(notice.to_owned()) {
            say_above(&format!("warning: {notice}"));
        }
    }

    fn update(&mut self, progress: &Progress) {
        progress.notices.iter().for_each(|notice| self.warn(notice));
        let stages = progress.stages.iter().zip(&mut self.starts);
        let stages = stages.map(|(stage, start)| (stage, detail(stage, start)));
        let stages: Vec<_> = stages.collect();
        let is_due = |interval| !progress.running || self.last_line.elapsed() >= interval;
        if let Some(bars) = &self.bars {
            for (bar, (stage, detail)) in bars.iter().zip(stages) {
                bar.set_message(detail);
                bar.set_position(stage.done + stage.failed);
            }
            bars.last().inspect(|line| line.set_message(spending(progress).unwrap_or_default()));
        } else if self.is_json && is_due(JSON_INTERVAL) {
            let stages =
                stages.iter().map(|(it, detail)| (&it.stage, it.done + it.failed, it.jobs, detail));
            say(serde_json::json!({"progress": stages.collect_vec(), "spending": spending(progress)}).to_string());
            self.last_line = Instant::now();
        } else if !stages.is_empty() && is_due(LINE_INTERVAL) {
            let part = |(stage, detail): (&StageProgress, String)| {
                let StageProgress { stage, done, jobs, .. } = stage;
                format!("{stage} {done}/{jobs} {detail}").trim_end().to_owned()
            };
            say(stages.into_iter().map(part).chain(spending(progress)).join(", "));
            self.last_line = Instant::now();
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        for bar in self.bars.iter().flatten() {
            bar.finish_and_clear();
            BARS.remove(bar);
        }
    }
}

/// The number of failures, and the time left at the stage's average rate.
fn detail(stage: &StageProgress, start: &mut Option<(Instant, u64)>) -> String {
    let settled = stage.done + stage.failed;
    let mut parts = Vec::new();
    if stage.failed > 0 {
        parts.push(format!("{} failed", stage.failed));
    }
    if settled > stage.kept {
        let (since, from) = *start.get_or_insert((Instant::now(), settled));
        if from < settled && settled < stage.jobs {
            let left =
                since.elapsed().mul_f64((stage.jobs - settled) as f64 / (settled - from) as f64);
            parts.push(format!("{} left", estimate::time(left.as_secs_f64())));
        }
    }
    if parts.is_empty() { String::new() } else { format!("({})", parts.join(", ")) }
}
