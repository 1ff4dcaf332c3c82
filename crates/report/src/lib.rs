//! What a revision found, read from the ledger.
//!
//! - `redacted` is the revision less its secrets.
//! - `trace` follows each cell's jobs to a score, or to the reason why there is none.
//! - `marks` keeps what each question gave. `scores` pools those, `difference` pairs them, and
//!   `leaderboard` and `compare` say who is better. `stats` has the mathematics.
//! - `blame` and `waterfall` say where a question was lost; `judging` and `labels` how far to trust a verdict.
//! - `notes`, `memories` and `provenance` say what stands behind the figures, and `breakdown` what they cost.
//! - `page` and `html` lay the report out for people, and `csv` and `sheet` for spreadsheets.
//! - `published` sets the papers' figures beside ours.
//! - `export` gives every cell, `reference` a harness's own files, and `show` one question in full.
//! - `answers` writes questions for people, and reads answers that are to be imported.

mod answers;
mod blame;
mod breakdown;
mod compare;
mod csv;
mod difference;
mod export;
mod html;
mod judging;
mod labels;
mod leaderboard;
mod marks;
mod memories;
mod mixing;
mod notes;
mod page;
mod provenance;
mod published;
mod redacted;
mod reference;
mod scores;
mod sheet;
mod show;
mod stats;
mod trace;
mod waterfall;

use std::num::NonZeroUsize;

use itertools::Itertools;
use memsweep_domain::Format;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::Plan;
use memsweep_domain::plan::Sampling;
use memsweep_store::{Cost, Error, Ledger};
use serde::Serialize;

pub use answers::read_answers;
pub use compare::Against;
pub use labels::{Labels, read_labels};
pub use sheet::sheet_of_text;
pub use show::Wanted;

use breakdown::{Breakdown, Row};
use judging::{Agreement, Judging};
use leaderboard::Leaderboard;
use marks::Marks;
use memories::Memories;
use notes::{Notes, Unscored};
use provenance::Provenance;
use redacted::Revision;
use scores::Score;
use waterfall::Waterfall;

/// Goes up only when a program written against the JSON would misread it.
const FORMAT_VERSION: u32 = 1;

/// What to read of a revision.
#[derive(Debug, Clone)]
pub enum View {
    /// Its scores and cost.
    Scores {
        /// How to write them.
        format: Format,
        /// In text and Markdown, the finer slices and every pair of systems too.
        full: bool,
        /// What people said of some verdicts, to set the judges against.
        labels: Labels,
    },
    /// One JSON line for each question, system, answer model and repeat.
    Export,
    /// One question in full.
    Question(Wanted),
    /// A sheet of checks for people to label.
    Verdicts {
        /// The most rows.
        size: NonZeroUsize,
        /// The same seed draws the same rows.
        seed: u64,
    },
    /// A sheet of questions for people to answer.
    Questions {
        /// The most rows, if not all.
        size: Option<NonZeroUsize>,
        /// The same seed draws the same rows.
        seed: u64,
    },
    /// The files that each reference harness would have saved: a JSON line of `path` and `text` for each.
    Reference,
    /// Its scores as the baseline for others.
    Comparison(Against),
}

impl From<Format> for View {
    fn from(format: Format) -> Self {
        Self::Scores { format, full: false, labels: Labels::new() }
    }
}

/// A view, written out.
#[derive(Debug, Default)]
pub struct Rendered {
    /// What to print.
    pub text: String,
    /// Whether the scores lack a question that the run was to give a figure for.
    pub has_unscored: bool,
    /// Whether a comparison found a drop beyond its margin.
    pub regressed: bool,
}

/// Reads the revision that a user means by `NAME` or `NAME@NUMBER`, finished or not.
pub fn render(ledger: &Ledger, sweep: &str, view: &View) -> Result<Rendered, Error> {
    let revision = || Revision::find(ledger, sweep);
    let plain = |text| Rendered { text, ..Rendered::default() };
    match view {
        View::Export => export::export(ledger, &revision()?).map(plain),
        View::Question(wanted) => show::show(ledger, &revision()?, wanted).map(plain),
        View::Verdicts { size, seed } => {
            labels::draw(ledger, &revision()?, *size, *seed).map(plain)
        }
        View::Questions { size, seed } => {
            answers::questions(ledger, &revision()?, *size, *seed).map(plain)
        }
        View::Reference => reference::files(ledger, &revision()?).map(plain),
        View::Comparison(against) => compare::compare(ledger, sweep, against),
        View::Scores { format, full, labels } => {
            let revision = revision()?;
            let report = Report::new(ledger, &revision, labels)?;
            let text = match format {
                Format::Text => page::text::write(page::blocks(&report, *full)),
                Format::Markdown => page::markdown::write(page::blocks(&report, *full)),
                Format::Latex => page::latex::write(
                    page::blocks(&report, true),
                    notes::extent(&revision.plan).as_slice(),
                ),
                Format::Html => html::write(ledger, &revision, &report)?,
                Format::Csv => csv::write(&report),
                Format::Json => json(&report),
            };
            Ok(Rendered { has_unscored: !report.unscored.is_empty(), ..plain(text) })
        }
    }
}

fn json(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("plain data serializes") + "\n"
}

/// A revision's scores and cost. Its JSON is the public report.
#[derive(Debug, Serialize)]
struct Report {
    format_version: u32,
    sweep: String,
    revision: u32,
    /// Nothing is unscored, no stage was left out, and it is no pilot.
    complete: bool,
    sampling: Option<Sampling>,
    scores: Vec<Score>,
    over_horizons: Vec<Score>,
    leaderboards: Vec<Leaderboard>,
    waterfall: Vec<waterfall::Row>,
    agreement: Vec<Agreement>,
    published: Vec<published::Beside>,
    cost: Bill,
    breakdown: Vec<Row>,
    unscored: Vec<Unscored>,
    notes: Vec<String>,
    provenance: Provenance,
}

/// What was paid, as far as it is known.
#[derive(Debug, Serialize)]
struct Bill {
    #[serde(flatten)]
    metered: Cost,
    /// The systems that may have spent more, by calls that memsweep did not see.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unpriced_systems: Vec<String>,
}

impl Bill {
    fn new(ledger: &Ledger, plan: &Plan) -> Result<Self, Error> {
        let unmetered = plan.systems.iter().filter(|system| plan.unmetered(system).is_some());
        let unpriced_systems = unmetered.map(|system| system.table.clone()).unique().collect();
        Ok(Self { metered: ledger.cost(&plan.name)?, unpriced_systems })
    }
}

impl Report {
    /// Reads a revision as it stands, whether or not it has finished.
    fn new(ledger: &Ledger, revision: &Revision, labels: &Labels) -> Result<Self, Error> {
        let (mut marks, mut notes) = (Marks::default(), Notes::default());
        let (mut provenance, mut breakdown) = (Provenance::new(revision), Breakdown::default());
        let (mut memories, mut waterfall) = (Memories::default(), Waterfall::default());
        let mut judging = Judging::new(labels);
        for history in trace::histories(ledger, revision) {
            let history = history?;
            marks.add(&history)?;
            notes.add(&history);
            provenance.add(&history);
            breakdown.add(&history)?;
            memories.add(&history)?;
            waterfall.add(&history)?;
            judging.add(&history);
        }
        for (model, hosts) in breakdown.hosts() {
            provenance.models.entry(model.clone()).or_default().hosts.clone_from(hosts);
        }
        let (plan, unscored) = (&revision.plan, notes.unscored());
        let natural_end = if plan.readers.is_empty() { Stage::Search } else { Stage::Judge };
        let stopped_early = !plan.runs(natural_end);
        let (series, breakdown) = (marks.finish(), breakdown.finish());
        let (scores, leaderboards) =
            (scores::by_horizon(&series), leaderboard::all(plan, &series, &breakdown));
        let (agreement, stray_labels) = judging.finish(plan)?;
        let waterfall = waterfall.finish(plan);
        let over_horizons = scores::over_horizons(&series);
        let published = published::all(
            plan,
            &scores.iter().chain(&over_horizons).collect::<Vec<_>>(),
            &waterfall,
        );
        let notes = [
            notes.finish(plan, stopped_early, &provenance),
            memories.warnings(plan),
            stray_labels.into_iter().collect(),
            notes::about_waterfall(plan, &waterfall).into_iter().collect(),
            notes::about_statistics(&scores, &leaderboards),
        ];
        Ok(Self {
            format_version: FORMAT_VERSION,
            sweep: plan.name.clone(),
            revision: revision.number,
            complete: unscored.is_empty() && !stopped_early && !plan.pilot,
            sampling: plan.sampling,
            scores,
            over_horizons,
            leaderboards,
            waterfall,
            agreement,
            published,
            cost: Bill::new(ledger, plan)?,
            breakdown,
            unscored,
            notes: notes.concat(),
            provenance,
        })
    }
}
