//! The messages that a revision's progress calls for. No I/O.
//!
//! A message has names, counts and reason codes. It never has a notice, which may quote a request.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use itertools::Itertools;
use memsweep_proto::v1::Progress;
use serde_json::{Value, json};

use crate::progress::spending;

#[derive(Default)]
pub(super) struct Tracker {
    last: Option<Progress>,
    /// When a job last ended or a call was served. `None` once the stall has been reported.
    advanced_at: Option<Instant>,
    /// Each is reported once in a run, even if it comes and goes.
    stopped_lanes: HashSet<String>,
}

impl Tracker {
    pub(super) fn observe(&mut self, progress: &Progress, now: Instant) -> Vec<Value> {
        if self.last.as_ref() == Some(progress) {
            return Vec::new();
        }
        // Whatever follows an end is another run of the revision.
        let before = self.last.replace(progress.clone()).filter(|it| it.running);
        if before.is_none() {
            self.stopped_lanes.clear();
        }
        let work = |it: &Progress| (counts(it), it.spending.map(|spending| spending.calls));
        if before.as_ref().map(work) != Some(work(progress)) {
            self.advanced_at = Some(now);
        }

        let mut messages = Vec::new();
        let lanes = (progress.stopped_lanes.iter().sorted())
            .filter(|(lane, _)| self.stopped_lanes.insert((*lane).clone()))
            .map(|(lane, reason)| format!("{lane} ({reason})"))
            .join(", ");
        if !lanes.is_empty() {
            messages.push(message(
                "lane_stopped",
                &format!("has stopped calling {lanes}"),
                progress,
            ));
        }
        if progress.out_of_budget && !before.is_some_and(|it| it.out_of_budget) {
            messages.push(message("out_of_budget", "has run out of budget", progress));
        }
        if !progress.running {
            let [jobs, done, failed] = counts(progress);
            let news =
                if done + failed < jobs { "was stopped before its end" } else { "has ended" };
            messages.push(message("ended", news, progress));
        }
        messages
    }

    /// A stall is reported once, and again only after more progress.
    pub(super) fn stall(&mut self, limit: Duration, now: Instant) -> Option<Value> {
        let progress = self.last.as_ref().filter(|it| it.running)?;
        self.advanced_at.take_if(|since| now - *since >= limit)?;
        let news = format!("has made no progress for {}", humantime::format_duration(limit));
        Some(message("stalled", &news, progress))
    }
}

/// All jobs, those done and those failed.
fn counts(progress: &Progress) -> [u64; 3] {
    let stages = progress.stages.iter();
    stages.fold([0; 3], |[j, d, f], stage| [j + stage.jobs, d + stage.done, f + stage.failed])
}

fn message(event: &str, news: &str, progress: &Progress) -> Value {
    let [jobs, done, failed] = counts(progress);
    let figures = (jobs > 0).then(|| format!("{done} of {jobs} jobs done, {failed} failed"));
    let sentences = [Some(format!("{} {news}", progress.name())), figures, spending(progress)];
    let text = format!("memsweep: {}.", sentences.into_iter().flatten().join(". "));
    json!({
        // Slack shows this field alone, and reads these three characters as markup.
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "event": event,
        "sweep": progress.sweep,
        "revision": progress.revision,
        "stages": progress.stages,
        "spending": progress.spending,
        "stopped_lanes": progress.stopped_lanes,
    })
}

#[cfg(test)]
mod tests {
    use memsweep_proto::v1::Spending;

    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn running(calls: u64) -> Progress {
        let spending = Some(Spending { calls, ..Spending::default() });
        Progress { running: true, spending, ..Progress::default() }
    }

    #[test]
    fn a_stall_is_reported_once_and_a_new_notice_is_no_progress() {
        let (mut tracker, start) = (Tracker::default(), Instant::now());
        let mut is_stalled_at = |minute, progress: Progress| {
            tracker.observe(&progress, start + minute * MINUTE);
            tracker.stall(2 * MINUTE, start + minute * MINUTE).is_some()
        };
        let waiting = Progress { notices: vec!["waiting".into()], ..running(0) };
        let ended = Progress { running: false, ..running(1) };
        let seen = [
            is_stalled_at(0, running(0)),
            is_stalled_at(2, waiting),
            is_stalled_at(9, running(0)),
            is_stalled_at(10, running(1)),
            is_stalled_at(12, running(1)),
        ];
        assert_eq!(seen, [false, true, false, false, true]);
        assert!(!is_stalled_at(13, ended.clone()) && !is_stalled_at(99, ended));
    }

    #[test]
    fn each_run_reports_a_stopped_lane_once_and_its_name_is_no_markup() {
        let stopped_lanes = [("<!channel>".into(), "quota".into())].into();
        let stopped = Progress { stopped_lanes, ..running(0) };
        let ended = Progress { running: false, ..stopped.clone() };
        let mut tracker = Tracker::default();
        for _ in 0..2 {
            let run = [&stopped, &running(1), &stopped, &ended, &ended];
            let messages = run.map(|it| tracker.observe(it, Instant::now())).concat();
            assert!(messages.iter().map(|it| &it["event"]).eq(["lane_stopped", "ended"]));
            assert!(messages[0]["text"].to_string().contains("&lt;!channel&gt; (quota)"));
        }
    }
}
