//! Where scripts become dialogue, and where things are put to the graders.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::{StreamExt, stream};
use memsweep_domain::history::Turn;
use memsweep_domain::{Failure, Key};
use tracing::Instrument;

use crate::card::Credits;
use crate::crew::AtWork;
use crate::script::{Script, deformity, read_turns};
use crate::tally::{Filter, PassRate, Stage, Tally};
use crate::{Crew, Error, Recipe};

/// Enough to fill any provider's slots, and few enough that what is begun gets finished.
const AT_ONCE: usize = 512;
const WELL_FORMED: Filter = Filter(Stage::Sessions, "a draft is a dialogue with the exact phrases");
const READABLE: &str = "a grader's reply is a verdict";
const FIRST_TIME: Filter = Filter(Stage::Sessions, "kept with no rewrite");
const KEPT: Filter = Filter(Stage::Sessions, "kept in the end");

/// How far a set has got, for whoever is watching.
#[derive(Debug, Default)]
pub struct Progress {
    begun: AtomicUsize,
    kept: AtomicUsize,
    dropped: AtomicUsize,
}

impl Progress {
    /// The sessions that there are to write so far, and how many of them have been kept and dropped.
    pub fn sessions(&self) -> [usize; 3] {
        [&self.begun, &self.kept, &self.dropped].map(|count| count.load(Relaxed))
    }
}

pub(crate) struct Studio<'a> {
    crew: Option<AtWork>,
    pub(crate) tally: Tally,
    progress: &'a Progress,
}

impl<'a> Studio<'a> {
    pub(crate) fn open(
        recipe: &Recipe,
        crew: Option<Crew>,
        progress: &'a Progress,
    ) -> Result<Self, Error> {
        let crew = crew.map(|crew| AtWork::start(crew, recipe)).transpose()?;
        Ok(Self { crew, tally: Tally::default(), progress })
    }

    pub(crate) fn close(self) -> Result<(Vec<PassRate>, Option<Credits>), Error> {
        Ok((self.tally.rates(), self.crew.map(AtWork::finish).transpose()?))
    }

    /// The dialogue of each script, or `None` where it was dropped.
    pub(crate) async fn perform(
        &self,
        scripts: impl IntoIterator<Item = &Script>,
    ) -> Result<Vec<Option<Vec<Turn>>>, Failure> {
        let scripts: Vec<_> = scripts.into_iter().collect();
        self.progress.begun.fetch_add(scripts.len(), Relaxed);
        each(scripts, async |script| {
            let span = tracing::info_span!(parent: None, "generate session", openinference.span.kind = "CHAIN");
            let turns = self.write(script).instrument(span).await?;
            let Progress { kept, dropped, .. } = self.progress;
            if self.tally.note(KEPT, turns.is_some()) { kept } else { dropped }.fetch_add(1, Relaxed);
            Ok(turns)
        })
        .await
    }

    /// Whether every grader says yes. With no crew nothing is asked, and nothing is counted.
    pub(crate) async fn approves(
        &self,
        filter: Filter,
        key: Key,
        material: &str,
        question: &str,
    ) -> Result<bool, Failure> {
        let Some(crew) = &self.crew else { return Ok(true) };
        let verdicts = crew.grade(key, material, question).await?;
        for verdict in &verdicts {
            self.tally.note(Filter(filter.0, READABLE), verdict.is_some());
        }
        Ok(self.tally.note(filter, verdicts.iter().all(|verdict| *verdict == Some(true))))
    }

    async fn write(&self, script: &Script) -> Result<Option<Vec<Turn>>, Failure> {
        let Some(crew) = &self.crew else {
            return Ok(script.lack(&script.plain).is_none().then(|| script.plain.clone()));
        };
        let task = format!("Write the chat, in about {} turns.", script.plain.len());
        let mut request = task.clone();
        for attempt in 0..=crew.rewrites() {
            let key = Key::of("draft", &(script.key, attempt));
            let turns = read_turns(&crew.write(key, script, &request).await?);
            let objection = self.objection(script, key, &turns).await?;
            if attempt == 0 {
                self.tally.note(FIRST_TIME, objection.is_none());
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
        let lack = deformity(turns).or_else(|| script.lack(turns));
        if !self.tally.note(WELL_FORMED, lack.is_none()) {
            return Ok(lack);
        }
        for (filter, question) in script.checks() {
            if !self.approves(filter, key, &transcript(turns), &question).await? {
                return Ok(Some(format!("A reader did not say yes to this: {question}")));
            }
        }
        Ok(None)
    }
}

pub(crate) fn transcript(turns: &[Turn]) -> String {
    turns.iter().map(Turn::line).collect::<Vec<_>>().join("\n")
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
    let mut done: Vec<_> = numbered.buffer_unordered(AT_ONCE).collect().await;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
