//! Two systems, sweeps or revisions, question by question.
//!
//! - `side` finds what a user means by A or B, and `lineup` which of their series go together.
//! - `setup` says what else differs between them.
//! - `layout` is the comparison for people.

mod layout;
mod lineup;
mod setup;
mod side;

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::redact::Redactor;
use memsweep_domain::{BadInput, Format};
use memsweep_store::{Error, Ledger};
use serde::Serialize;

use self::side::Side;
use crate::difference::{self, Difference, Paired};
use crate::marks::{self, Depth, Mark, Part, Series};
use crate::page::{self, system_name};
use crate::{FORMAT_VERSION, Rendered, notes};

/// What is set against a baseline, and how.
#[derive(Debug, Clone)]
pub struct Against {
    /// `NAME[@REVISION][:SYSTEM]`, as the baseline is.
    pub other: String,
    /// The drop, in points, that is not yet a regression.
    pub margin: f64,
    /// How to write it.
    pub format: Format,
}

#[derive(Serialize)]
struct Comparison {
    format_version: u32,
    a: String,
    b: String,
    margin: f64,
    /// Some score dropped by more than the margin.
    regressed: bool,
    /// B lacks a score that A has or had an outage, or nothing could be compared.
    incomplete: bool,
    /// B's rows that a provider, a system or a stop left unscored, whether or not A has them.
    outages: usize,
    /// What has to be said of either side's figures.
    notes: Vec<String>,
    rows: Vec<Row>,
    differences: Vec<setup::Differs>,
}

/// One of A's series at one horizon.
#[derive(Serialize)]
struct Row {
    benchmark: String,
    horizon: String,
    metric: &'static str,
    a: Contestant,
    /// `None` if B has nothing like it.
    b: Option<Contestant>,
    /// B less A, on the questions that both have scored.
    overall: Option<Difference>,
    slices: BTreeMap<String, Difference>,
    /// Scored in A, and failed or pending in B.
    became_unscored: usize,
    /// Scored in A, and not asked in B, no longer applicable there, or not in the same words with the same key.
    missing: usize,
    /// Scored in B alone.
    only_in_b: usize,
    /// The largest drop first.
    flipped: Vec<Flip>,
}

#[derive(Serialize, PartialEq)]
struct Contestant {
    system: String,
    answer_model: Option<String>,
}

/// Scores are from 0 to 1.
#[derive(Serialize)]
struct Flip {
    history: String,
    question_id: String,
    question: String,
    a: f64,
    b: f64,
}

pub(crate) fn compare(
    ledger: &Ledger,
    baseline: &str,
    against: &Against,
) -> Result<Rendered, Error> {
    let Against { other, margin, format } = against;
    if !(0.0..=100.0).contains(margin) {
        return Err(BadInput::new("a margin is from 0 to 100 points").at("--margin").into());
    }
    let a = Side::find(ledger, baseline, &Redactor::default())?;
    let b = Side::find(ledger, other, &a.revision.redactor)?;
    let ((of_a, _), (of_b, outages)) = (a.headlines(ledger, &b)?, b.headlines(ledger, &a)?);
    let lineup = lineup::pairs(&of_a, &of_b);
    if lineup.iter().all(|(_, b)| b.is_none()) && (!of_b.is_empty() || of_a.is_empty()) {
        let error = BadInput::new(format!(
            "`{a}` and `{b}` have no benchmark, metric, system and answer model in common"
        ));
        return Err(error.hint("name a system on each side, as in SWEEP:SYSTEM").into());
    }

    let mut rows = Vec::new();
    for &(a, b) in &lineup {
        rows.extend(
            marks::horizons(a.benchmark).into_iter().map(|horizon| Row::new(a, b, horizon)),
        );
    }
    difference::correct(rows.iter_mut().filter_map(|row| row.overall.as_mut()));
    difference::correct(rows.iter_mut().flat_map(|row| row.slices.values_mut()));
    let comparison = Comparison {
        format_version: FORMAT_VERSION,
        a: a.to_string(),
        b: b.to_string(),
        margin: *margin,
        regressed: rows.iter().any(|row| row.drops_beyond(*margin)),
        incomplete: rows.iter().any(|row| row.became_unscored + row.missing > 0)
            || outages > 0
            || of_b.iter().any(has_no_score)
            || rows.iter().all(|row| row.overall.is_none()),
        outages,
        notes: [("A", &a), ("B", &b)]
            .iter()
            .filter_map(|(side, it)| Some(format!("{side}: {}", notes::extent(&it.revision.plan)?)))
            .collect(),
        differences: setup::differences([&a.revision, &b.revision], &lineup),
        rows,
    };
    let text = match format {
        Format::Json => crate::json(&comparison),
        Format::Text => page::text::write(layout::blocks(&comparison)),
        Format::Markdown => page::markdown::write(layout::blocks(&comparison)),
        Format::Latex => page::latex::write(layout::blocks(&comparison), &comparison.notes),
        Format::Csv | Format::Html => {
            let error = BadInput::new(format!("a comparison cannot be written as {format}"));
            return Err(error
                .at("--format")
                .hint("choose from `text`, `json`, `md`, `latex`")
                .into());
        }
    };
    Ok(Rendered { text, has_unscored: comparison.incomplete, regressed: comparison.regressed })
}

fn has_no_score(Series { marks, .. }: &Series<'_>) -> bool {
    marks.iter().any(|mark| matches!(mark.part, Part::Unscored))
        && marks.iter().all(|mark| mark.part.share().is_none())
}

impl Row {
    fn new(a: &Series<'_>, b: Option<&Series<'_>>, horizon: &str) -> Self {
        let of_b = b.map(|b| b.at(Some(horizon))).unwrap_or_default();
        let matched = difference::match_up(&a.at(Some(horizon)), &of_b);
        let pairs = difference::paired(&matched);
        let scored_in_a = || matched.iter().filter(|(a, _)| a.part.share().is_some());
        let became_unscored = scored_in_a()
            .filter(|(_, b)| b.is_some_and(|b| matches!(b.part, Part::Unscored)))
            .count();
        // Another system may be unable to serve a question, as the oracle may. The same one has lost it.
        let is_same = b.is_some_and(|b| Contestant::from(b) == a.into());
        let is_lost = |b: &Mark<'_>| is_same && matches!(b.part, Part::NotApplicable);
        let missing = scored_in_a().filter(|(_, b)| b.is_none_or(is_lost)).count();

        let of_main = |pair: &Paired<'_>| {
            marks::slices(&pair.question.slices)
                .find(|(depth, _)| *depth == Depth::Main)
                .map(|(_, name)| name.to_owned())
        };
        let slices = pairs.iter().filter_map(|pair| Some((of_main(pair)?, *pair))).into_group_map();
        let flipped = pairs.iter().filter(|pair| pair.change() != 0.0);
        Self {
            benchmark: a.benchmark.label.clone(),
            horizon: horizon.to_owned(),
            metric: a.metric.name,
            a: a.into(),
            b: b.map(Contestant::from),
            overall: Difference::of(a, &pairs),
            slices: slices
                .into_iter()
                .filter_map(|(name, of)| Some((name, Difference::of(a, &of)?)))
                .collect(),
            became_unscored,
            missing,
            only_in_b: of_b.iter().filter(|mark| mark.part.share().is_some()).count() - pairs.len(),
            flipped: flipped
                .sorted_by(|x, y| x.change().total_cmp(&y.change()))
                .map(Flip::from)
                .collect(),
        }
    }

    /// A drop of just the margin is within it, however it was rounded.
    fn drops_beyond(&self, margin: f64) -> bool {
        self.overall.as_ref().is_some_and(|overall| -overall.difference > margin + 1e-9)
    }
}

impl From<&Series<'_>> for Contestant {
    fn from(Series { system, reader, .. }: &Series<'_>) -> Self {
        let answer_model = reader.map(|reader| reader.name.clone());
        Self { system: system_name(&system.label, system.setting), answer_model }
    }
}

impl From<&Paired<'_>> for Flip {
    fn from(Paired { question, shares: [a, b] }: &Paired<'_>) -> Self {
        Self {
            history: question.history.to_owned(),
            question_id: question.id.clone(),
            question: question.text.clone(),
            a: a.ratio(),
            b: b.ratio(),
        }
    }
}
