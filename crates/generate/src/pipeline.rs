//! Turns scripts into dialogue, and asks the graders about it.

use std::cell::Cell;

use futures::{StreamExt, stream};
use memsweep_domain::history::{Turn, transcript};
use memsweep_domain::{Failure, Key};
use tracing::Instrument;

use crate::filter_stats::{Filter, FilterStats, Stage};
use crate::models::ModelClient;
use crate::script::{Script, format_error, read_turns};

/// Enough to fill any provider's slots, and few enough that what is begun gets finished.
const MAX_CONCURRENT: usize = 512;
const WELL_FORMED: Filter = Filter(Stage::Sessions, "a draft is a dialogue with the exact phrases");
const READABLE: &str = "a grader's reply is a verdict";
const FIRST_TIME: Filter = Filter(Stage::Sessions, "kept with no rewrite");
const KEPT: Filter = Filter(Stage::Sessions, "kept in the end");

/// Counts of sessions.
#[derive(Debug, Default)]
pub struct Progress {
    pub begun: Cell<usize>,
    pub kept: Cell<usize>,
    pub dropped: Cell<usize>,
}

pub(crate) struct Pipeline<'a> {
    pub(crate) models: Option<ModelClient>,
    pub(crate) stats: FilterStats,
    pub(crate) progress: &'a Progress,
}

impl Pipeline<'_> {
    /// The dialogue of each script, or `None` where it was dropped.
    pub(crate) async fn write_all(
        &self,
        scripts: impl IntoIterator<Item = &Script>,
    ) -> Result<Vec<Option<Vec<Turn>>>, Failure> {
        let scripts: Vec<_> = scripts.into_iter().collect();
        self.progress.begun.update(|count| count + scripts.len());
        each(scripts, async |script| {
            let span = tracing::info_span!(parent: None, "generate session", openinference.span.kind = "CHAIN");
            let turns = self.write(script).instrument(span).await?;
            let Progress { kept, dropped, .. } = self.progress;
            if self.stats.note(KEPT, turns.is_some()) { kept } else { dropped }.update(|count| count + 1);
            Ok(turns)
        })
        .await
    }

    /// Whether every grader says yes. With no models nothing is asked, and nothing is counted.
    pub(crate) async fn approves(
        &self,
        filter: Filter,
        key: Key,
        material: &str,
        question: &str,
    ) -> Result<bool, Failure> {
        let Some(models) = &self.models else { return Ok(true) };
        let verdicts = models.grade(key, material, question).await?;
        for verdict in &verdicts {
            self.stats.note(Filter(filter.0, READABLE), verdict.is_some());
        }
        Ok(self.stats.note(filter, verdicts.iter().all(|verdict| *verdict == Some(true))))
    }

    async fn write(&self, script: &Script) -> Result<Option<Vec<Turn>>, Failure> {
        let Some(models) = &self.models else {
            return Ok(script.defect(&script.plain).is_none().then(|| script.plain.clone()));
        };
        let task = format!("Write the chat, in about {} turns.", script.plain.len());
        let mut request = task.clone();
        for attempt in 0..=models.options.rewrites {
            let key = Key::of("draft", &(script.key, attempt));
            let (prompt, brief) = (&models.options.prompts.writer, script.brief());
            let turns =
                read_turns(&models.write(prompt, key, script.date, &brief, &request).await?);
            let objection = self.objection(script, key, &turns).await?;
            if attempt == 0 {
                self.stats.note(FIRST_TIME, objection.is_none());
            }
            let Some(objection) = objection else { return Ok(Some(turns)) };
            request = format!("{task} An earlier draft was turned down. {objection}");
        }
        Ok(None)
    }

    /// The first thing that is wrong with a draft, as a note for its writer.
    async fn objection(
        &self,
        script: &Script,
        key: Key,
        turns: &[Turn],
    ) -> Result<Option<String>, Failure> {
        let defect = format_error(turns).or_else(|| script.defect(turns));
        if !self.stats.note(WELL_FORMED, defect.is_none()) {
            return Ok(defect);
        }
        for (filter, question) in script.checks() {
            if !self.approves(filter, key, &transcript(turns), &question).await? {
                return Ok(Some(format!("A reader did not say yes to this: {question}")));
            }
        }
        Ok(None)
    }
}

/// Does many things at once, and gives their results in order. None is dropped when another fails,
/// since it may have a call in flight.
pub(crate) async fn each<T, U>(
    items: impl IntoIterator<Item = T>,
    work: impl AsyncFn(T) -> Result<U, Failure>,
) -> Result<Vec<U>, Failure> {
    let work = &work;
    let numbered =
        stream::iter(items).enumerate().map(async |(index, item)| (index, work(item).await));
    let mut done: Vec<_> = numbered.buffer_unordered(MAX_CONCURRENT).collect().await;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
