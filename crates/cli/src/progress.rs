//! A running sweep's progress: bars on a terminal, and a plain line now and then anywhere else.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;
use memsweep_client::{Error, Run, Update};
use memsweep_domain::money::dollars;
use memsweep_proto::v1::{Progress, Spending, StageProgress};

use crate::estimate;
use crate::output::say;

const LINE_INTERVAL: Duration = Duration::from_secs(10);
const BAR: &str = "{prefix:>7} {bar:30} {pos:>7}/{len:7} {msg}";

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
    bars: Option<(MultiProgress, Vec<ProgressBar>)>,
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
            let all = MultiProgress::new();
            let style = ProgressStyle::with_template(BAR).expect("a valid template");
            let bar = |stage: &StageProgress| {
                let bar = ProgressBar::new(stage.jobs).with_style(style.clone());
                all.add(bar.with_prefix(stage.stage.clone()))
            };
            let mut bars: Vec<_> = first.stages.iter().map(bar).collect();
            let text = ProgressStyle::with_template("        {msg}").expect("a valid template");
            bars.push(all.add(ProgressBar::no_length().with_style(text)));
            (all, bars)
        });
        let starts = vec![None; first.stages.len()];
        Self { bars, starts, last_line: Instant::now(), warned: HashSet::new() }
    }

    fn warn(&mut self, notice: &str) {
        if self.warned.insert(notice.to_owned()) {
            let warn = || say(format!("warning: {notice}"));
            self.bars.as_ref().map_or_else(warn, |(all, _)| all.suspend(warn));
        }
    }

    fn update(&mut self, progress: &Progress) {
        progress.notices.iter().for_each(|notice| self.warn(notice));
        let stages = progress.stages.iter().zip(&mut self.starts);
        let stages = stages.map(|(stage, start)| (stage, detail(stage, start)));
        let stages: Vec<_> = stages.collect();
        if let Some((_, bars)) = &self.bars {
            for (bar, (stage, detail)) in bars.iter().zip(stages) {
                bar.set_message(detail);
                bar.set_position(stage.done + stage.failed);
            }
            bars.last().inspect(|line| line.set_message(spending(progress).unwrap_or_default()));
        } else if !stages.is_empty()
            && (!progress.running || self.last_line.elapsed() >= LINE_INTERVAL)
        {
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
        if let Some((all, _)) = &self.bars {
            let _ = all.clear();
            all.set_draw_target(ProgressDrawTarget::hidden());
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
