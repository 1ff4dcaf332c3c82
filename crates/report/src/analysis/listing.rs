//! The history of a store's sweeps: each revision with its note, its commit and its headline scores.

use itertools::Itertools;
use memsweep_store::{Annotation, Ledger, Result};
use serde::{Deserialize, Serialize};

use super::scores::{self, Score};
use super::series::{Depth, SeriesBuilder};
use crate::read::Revision;

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub(crate) sweep: String,
    pub(crate) revision: u32,
    /// In RFC 3339.
    pub(crate) started_at: String,
    #[serde(flatten)]
    pub(crate) annotation: Annotation,
    pub(crate) scores: Vec<Score>,
}

/// The `last` revisions of a sweep, or with an empty name of all. The oldest comes first.
pub(crate) fn newest(ledger: &Ledger, sweep: &str, last: u32) -> Result<Vec<Listed>> {
    let name = (!sweep.is_empty()).then(|| ledger.find(sweep)).transpose()?.map(|it| it.plan.name);
    let mut listed = Vec::new();
    for id in ledger.newest_revisions(name.as_deref(), last)?.into_iter().rev() {
        let Some(summary) = ledger.summaries(Some(id))?.pop() else { continue };
        let revision = Revision::find(ledger, &format!("{}@{}", summary.sweep, summary.number))?;
        let mut annotation = ledger.annotation(id)?;
        annotation.note = annotation.note.or_else(|| revision.plan.note.clone());
        let (sweep, started_at, scores) =
            (summary.sweep, summary.started_at, headlines(&revision)?);
        listed.push(Listed { sweep, revision: summary.number, started_at, annotation, scores });
    }
    Ok(listed)
}

/// For each system, the metric that its answers are ranked by, or with no answers its retrieval.
fn headlines(revision: &Revision<'_>) -> Result<Vec<Score>> {
    let mut series = SeriesBuilder::default();
    revision.histories().try_for_each(|history| series.add(&history?))?;
    let mut series = series.finish();
    let has_answers = series.iter().any(|it| it.reader.is_some());
    series.retain(|it| it.reader.is_some() == has_answers);
    let overall = scores::by_horizon(&series)
        .into_iter()
        .filter(|it| it.depth == Depth::All && it.figure.applicable() > 0);
    let row = |it: &Score| {
        (
            it.benchmark.clone(),
            it.horizon.clone(),
            it.system.clone(),
            it.setting,
            it.answer_model.clone(),
        )
    };
    Ok(overall.unique_by(row).collect())
}
