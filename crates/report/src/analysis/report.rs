//! A revision's scores and cost.

use itertools::{Itertools, chain};
use memsweep_domain::job::Stage;
use memsweep_domain::plan::Sampling;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use super::agreement::{Agreement, AgreementBuilder};
use super::cost::{CostBuilder, CostRow, TotalCost};
use super::leaderboard::{self, Leaderboard};
use super::notes::{self, NotesBuilder, Unscored};
use super::provenance::Provenance;
use super::published::{self, PublishedScores};
use super::scores::{self, Score};
use super::series::{Depth, SeriesBuilder};
use super::stopped::{Stopped, StoppedBuilder};
use super::warnings::MemoryWarnings;
use super::waterfall::{WaterfallBuilder, WaterfallRow};
use crate::read::{Labels, Revision};

/// Raise it only when a program written against the public JSON would misread it.
pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    format_version: u32,
    pub(crate) sweep: String,
    pub(crate) revision: u32,
    /// Nothing is unscored, no stage was left out, and it is not a pilot.
    pub(crate) complete: bool,
    pub(crate) sampling: Option<Sampling>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stopped: Vec<Stopped>,
    pub(crate) scores: Vec<Score>,
    pub(crate) over_horizons: Vec<Score>,
    pub(crate) leaderboards: Vec<Leaderboard>,
    pub(crate) waterfall: Vec<WaterfallRow>,
    pub(crate) agreement: Vec<Agreement>,
    pub(crate) published: Vec<PublishedScores>,
    pub(crate) cost: TotalCost,
    pub(crate) breakdown: Vec<CostRow>,
    pub(crate) unscored: Vec<Unscored>,
    pub(crate) notes: Vec<String>,
    pub(crate) provenance: Provenance,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) partial_run_note: Option<String>,
}

impl Report {
    pub(crate) fn new(revision: &Revision<'_>, labels: &Labels) -> Result<Self> {
        let (mut series, mut notes) = (SeriesBuilder::default(), NotesBuilder::default());
        let (mut provenance, mut costs) = (Provenance::new(revision), CostBuilder::default());
        let (mut warnings, mut waterfall) =
            (MemoryWarnings::default(), WaterfallBuilder::default());
        let (mut agreement, mut stopped) = (AgreementBuilder::default(), StoppedBuilder::default());
        for history in revision.histories() {
            let history = history?;
            series.add(&history)?;
            notes.add(&history);
            provenance.add(&history);
            costs.add(&history)?;
            warnings.add(&history)?;
            waterfall.add(&history)?;
            agreement.add(&history, labels);
            stopped.add(&history);
        }
        for (model, hosts) in &costs.hosts {
            provenance.models.entry(model.clone()).or_default().hosts.clone_from(hosts);
        }
        let (plan, unscored) = (&revision.plan, notes.unscored.values().cloned().collect_vec());
        let last_stage = if plan.readers.is_empty() { Stage::Search } else { Stage::Judge };
        let stopped_early = !plan.runs(last_stage);
        let (series, breakdown, waterfall) =
            (series.finish(), costs.finish(), waterfall.finish(plan));
        let (scores, over_horizons) = (scores::by_horizon(&series), scores::over_horizons(&series));
        let leaderboards = leaderboard::all(plan, &series, &breakdown);
        let published =
            published::all(plan, &chain(&scores, &over_horizons).collect_vec(), &waterfall);
        let (agreement, unused_labels) = agreement.finish(plan, labels)?;
        let (stopped, where_stopped) = stopped.finish(plan, &breakdown);
        let notes = chain!(
            where_stopped,
            notes.finish(plan, stopped_early, &provenance),
            warnings.finish(plan),
            unused_labels,
            notes::about_waterfall(plan, &waterfall),
            notes::about_contexts(&leaderboards),
            notes::about_statistics(&scores, &leaderboards),
        );
        Ok(Self {
            format_version: FORMAT_VERSION,
            sweep: plan.name.clone(),
            revision: revision.number,
            complete: unscored.is_empty() && !stopped_early && !plan.pilot,
            sampling: plan.sampling,
            stopped,
            published,
            scores,
            over_horizons,
            leaderboards,
            waterfall,
            agreement,
            cost: TotalCost::new(revision)?,
            breakdown,
            unscored,
            notes: notes.collect(),
            provenance,
            partial_run_note: notes::partial_run(plan),
        })
    }

    /// Resets the fields that only the layout needs, so that it serializes as the public JSON.
    pub(crate) fn into_public(mut self) -> Self {
        let scores = chain(&mut self.scores, &mut self.over_horizons).map(|it| &mut it.depth);
        let waterfall = self.waterfall.iter_mut().map(|it| &mut it.depth);
        let published = self.published.iter_mut().flat_map(|it| &mut it.figures);
        chain!(scores, waterfall, published.map(|it| &mut it.ours.depth))
            .for_each(|it| *it = Depth::All);
        Self { partial_run_note: None, ..self }
    }
}
