//! Published scores next to ours, with the known reasons why they may differ.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use memsweep_data::bare_name;
use memsweep_data::published::{self, Published, Table};
use memsweep_domain::job::Stage;
use memsweep_domain::model::Effort;
use memsweep_domain::plan::{BenchmarkVariant, Plan, Protocol, Setting, SystemVariant};
use memsweep_domain::saved::{SAVED_JUDGE, UNKNOWN};
use serde::{Deserialize, Serialize};

use super::scores::{Figure, Score};
use super::series::Depth;
use super::waterfall::WaterfallRow;
use crate::read::defaults;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PublishedScores {
    pub(crate) benchmark: String,
    pub(crate) source: String,
    pub(crate) figures: Vec<PublishedScore>,
    pub(crate) reasons: Vec<String>,
    /// All that the paper gives for our horizons, whichever systems we ran.
    pub(crate) reference: Vec<ReferenceRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReferenceRow {
    pub(crate) horizon: String,
    pub(crate) system: String,
    pub(crate) answer_model: String,
    pub(crate) metric: String,
    /// By slice: `all`, or the main slices where the paper has no overall figure.
    pub(crate) values: BTreeMap<String, f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PublishedScore {
    #[serde(flatten)]
    pub(crate) ours: OurScore,
    pub(crate) published: f64,
    /// The answer model that it was published for.
    published_for: String,
    /// The questions that it was published for, where that is known.
    pub(crate) published_n: Option<usize>,
    /// Whether it is inside our confidence interval. `None` if ours lacks some of the questions.
    pub(crate) within: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OurScore {
    pub(crate) horizon: String,
    pub(crate) system: String,
    pub(crate) setting: Setting,
    pub(crate) answer_model: String,
    pub(crate) slice: String,
    pub(crate) metric: String,
    pub(crate) value: Option<f64>,
    pub(crate) ci95: Option<[f64; 2]>,
    pub(crate) n: usize,
    pub(crate) unscored: usize,
    not_applicable: usize,
    #[serde(default, skip_serializing_if = "memsweep_domain::is_default")]
    pub(crate) depth: Depth,
}

pub(crate) fn all(
    plan: &Plan,
    scores: &[&Score],
    waterfall: &[WaterfallRow],
) -> Vec<PublishedScores> {
    let for_benchmark = |benchmark: &BenchmarkVariant| {
        let published = published::of(&benchmark.name)?;
        let scores =
            scores.iter().copied().filter(|it| it.benchmark == benchmark.label).collect_vec();
        let waterfall = waterfall.iter().filter(|row| row.benchmark == benchmark.label);
        let ours = scores.iter().filter_map(|score| from_score(score));
        let ours = ours.chain(waterfall.flat_map(from_waterfall));
        let asked = asked(&scores);
        let figures = ours.filter_map(|ours| pair(plan, published, &asked, ours)).collect_vec();
        // The sample only has the benchmark's layout.
        let is_sample =
            benchmark.histories.iter().all(|it| memsweep_data::sample::has_world(&it.name));
        let reference = if is_sample { Vec::new() } else { reference(published, &scores) };
        (!figures.is_empty() || !reference.is_empty()).then(|| PublishedScores {
            benchmark: benchmark.label.clone(),
            source: published.source.clone(),
            reasons: reasons(plan, benchmark, published, &figures, &asked),
            figures,
            reference,
        })
    };
    plan.benchmarks.iter().filter_map(for_benchmark).collect()
}

/// How many questions we have of each horizon, scored or not.
fn asked<'a>(scores: &[&'a Score]) -> BTreeMap<&'a str, usize> {
    let overall = scores.iter().filter(|it| it.depth == Depth::All && it.answer_model.is_some());
    overall.map(|it| (&*it.horizon, it.figure.applicable() + it.figure.not_applicable)).collect()
}

fn reference(published: &Published, scores: &[&Score]) -> Vec<ReferenceRow> {
    let is_ours = |table: &&Table| {
        table.setting == Setting::Search
            && scores.iter().any(|it| (&it.horizon, &it.metric) == (&table.horizon, &table.metric))
    };
    let mut rows = Vec::new();
    for Table { horizon, answer_model, metric, slices, systems, .. } in
        published.tables.iter().filter(is_ours)
    {
        let has_all = slices.iter().any(|slice| slice == "all");
        for (system, values) in systems {
            let values = slices.iter().cloned().zip(values.iter().copied());
            let values = values.filter(|(slice, _)| !has_all || slice == "all").collect();
            let [horizon, system, answer_model, metric] =
                [horizon, system, answer_model, metric].map(String::clone);
            rows.push(ReferenceRow { horizon, system, answer_model, metric, values });
        }
    }
    rows
}

fn from_score(score: &Score) -> Option<OurScore> {
    let Score { horizon, system, setting, answer_model, slice, metric, figure, depth, .. } =
        score.clone();
    let (answer_model, Figure { value, ci95, n, unscored, not_applicable, .. }) =
        (answer_model?, figure);
    Some(OurScore {
        horizon,
        system,
        setting,
        answer_model,
        slice,
        metric,
        value,
        ci95,
        n,
        unscored,
        not_applicable,
        depth,
    })
}

fn from_waterfall(row: &WaterfallRow) -> [OurScore; 2] {
    [("p_preserve", row.p_preserve), ("p_retrieve", row.p_retrieve)].map(|(metric, rate)| {
        OurScore {
            horizon: row.horizon.clone(),
            system: row.system.clone(),
            setting: Setting::Search,
            answer_model: row.answer_model.clone().unwrap_or_default(),
            slice: row.slice.clone(),
            metric: metric.to_owned(),
            value: rate.value,
            ci95: rate.ci95,
            n: rate.of,
            unscored: row.left_out,
            not_applicable: 0,
            depth: row.depth,
        }
    })
}

fn system<'a>(plan: &'a Plan, ours: &OurScore) -> Option<&'a SystemVariant> {
    plan.systems.iter().find(|it| it.label == ours.system && it.setting == ours.setting)
}

fn published_name(system: &SystemVariant) -> String {
    let reasons = system.reasoning.is_some_and(|effort| effort != Effort::None);
    format!("{}{}", system.setup.name, if reasons { "+reasoning" } else { "" })
}

/// Finds the published score for the same answer model, or for the one that ours stands in for. An
/// import or a paper-protocol run also matches a score that was published for one model only.
fn pair(
    plan: &Plan,
    published: &'static Published,
    asked: &BTreeMap<&str, usize>,
    ours: OurScore,
) -> Option<PublishedScore> {
    let system = system(plan, &ours).filter(|_| ours.value.is_some())?;
    let figure = |table: &'static Table| {
        let slice = table.slices.iter().position(|slice| *slice == ours.slice)?;
        let matches = (&table.horizon, table.setting, &table.metric)
            == (&ours.horizon, ours.setting, &ours.metric);
        let value = table.systems.get(&published_name(system)).filter(|_| matches)?.get(slice)?;
        Some((&*table.answer_model, *value))
    };
    let questions = published.questions.get(&ours.horizon).copied();
    let figures = published.tables.iter().filter_map(figure).collect_vec();
    let model = bare_name(plan.stands_for.get(&ours.answer_model).unwrap_or(&ours.answer_model));
    let follows_paper = plan.protocol == Protocol::Paper || system.is_imported();
    let only = figures.iter().exactly_one().ok().filter(|_| follows_paper);
    let &(published_for, published) =
        figures.iter().find(|it| bare_name(it.0) == model).or(only)?;
    let is_whole =
        ours.unscored + ours.not_applicable == 0 && asked.get(&*ours.horizon).copied() >= questions;
    // Published figures are rounded to two places.
    let within = ours
        .ci95
        .filter(|_| is_whole)
        .map(|[low, high]| (low - 0.005..=high + 0.005).contains(&published));
    let published_n =
        questions.filter(|_| ours.depth == Depth::All && !ours.metric.starts_with("p_"));
    Some(PublishedScore {
        ours,
        published,
        published_for: published_for.to_owned(),
        published_n,
        within,
    })
}

fn reasons(
    plan: &Plan,
    benchmark: &BenchmarkVariant,
    published: &Published,
    figures: &[PublishedScore],
    asked: &BTreeMap<&str, usize>,
) -> Vec<String> {
    let mut reasons = Vec::new();
    for (horizon, ours) in asked {
        if let Some(theirs) = published.questions.get(*horizon).filter(|theirs| *theirs != ours) {
            reasons.push(format!(
                "Ours are of {ours} questions of {horizon}, and theirs of {theirs}."
            ));
        }
    }
    let judges = benchmark.judges.iter().map(|judge| &judge.name).collect_vec();
    let panel = |names: &[&String]| names.iter().map(|it| bare_name(it)).sorted().collect_vec();
    if judges != [SAVED_JUDGE] && panel(&judges) != panel(&published.judges.iter().collect_vec()) {
        let (ours, theirs) = (judges.iter().join(", "), published.judges.join(", "));
        reasons.push(format!("Ours are judged by {ours}, and theirs by {theirs}."));
    }
    let models = figures.iter().map(|pair| (&pair.ours.answer_model, &pair.published_for)).unique();
    for (ours, theirs) in models {
        if ours != UNKNOWN && bare_name(ours) != bare_name(theirs) {
            reasons.push(format!("Ours are answered by {ours}, and theirs by {theirs}."));
        }
    }

    // The remaining reasons are about how memsweep runs a system, so imports have none.
    let run = figures.iter().filter_map(|pair| Some((pair, system(plan, &pair.ours)?)));
    let run = run.filter(|(_, system)| !system.is_imported()).collect_vec();
    if run.is_empty() {
        return reasons;
    }
    if plan.protocol == Protocol::Standard {
        reasons.push("Ours follow the standard protocol, not the paper's.".into());
    }
    let resized = run.iter().map(|(_, system)| system).filter(|system| system.top_k.is_some());
    let resized = resized.map(|system| &system.table).unique().join(", ");
    reasons.extend((!resized.is_empty()).then(|| format!("The sweep sets top_k for {resized}.")));
    reasons.extend(built_in_prompts_note(plan, benchmark));
    let names: BTreeSet<_> = run.iter().map(|(_, system)| published_name(system)).collect();
    let known = published.reasons.iter().filter(|reason| {
        reason.systems.as_ref().is_none_or(|systems| systems.iter().any(|it| names.contains(it)))
            && reason.prompt.as_ref().is_none_or(|it| *it == benchmark.answer_prompt.name)
    });
    reasons.extend(known.map(|reason| reason.text.clone()));
    reasons
}

/// Says which of a benchmark's prompts are the built-in ones, if any is.
pub(crate) fn built_in_prompts_note(plan: &Plan, benchmark: &BenchmarkVariant) -> Option<String> {
    let is_built_in = |stage| defaults::has_built_in_prompt(plan, benchmark, stage);
    let which = match (is_built_in(Stage::Answer), is_built_in(Stage::Judge)) {
        (true, true) => "prompts give",
        (true, false) => "answer prompt gives",
        (false, true) => "judge prompt gives",
        (false, false) => return None,
    };
    Some(format!("The {which} the reference's rules in memsweep's own words."))
}
