//! What a reader of the figures has to know: what is missing, what was cut, and what to distrust.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::Reason;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Access, Plan, Protocol, Sampling};
use serde::Serialize;

use crate::leaderboard::Leaderboard;
use crate::marks::Depth;
use crate::provenance::Provenance;
use crate::scores::Score;
use crate::stats::{Method, RESAMPLES, SEED};
use crate::trace::History;
use crate::{blame, published, waterfall};

/// The rows of the export that one reason left without a score.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Unscored {
    pub(crate) reason: Reason,
    pub(crate) count: usize,
    /// What happened to the first of them.
    pub(crate) example: String,
}

#[derive(Default)]
pub(crate) struct Notes {
    unscored: BTreeMap<Reason, Unscored>,
    /// By benchmark, horizon, system and reader.
    cuts: BTreeMap<[String; 4], Cuts>,
    /// By benchmark and caveat, the questions that have it.
    caveats: BTreeMap<(String, String), usize>,
    /// By benchmark and system, the rows that need evidence where the data names none.
    not_applicable: BTreeMap<[String; 2], usize>,
    /// Scored answers for which a judge failed, and was outvoted in any case.
    short_panels: usize,
    /// By system and flag, the imported answers that we would have left unscored.
    flagged: BTreeMap<[String; 2], usize>,
}

#[derive(Default)]
struct Cuts {
    answers: usize,
    sessions: usize,
    sessions_cut: usize,
}

impl Notes {
    pub(crate) fn add(&mut self, history: &History<'_>) {
        let label = &history.variant.label;
        for caveat in history.questions.iter().filter_map(|question| question.caveat.clone()) {
            *self.caveats.entry((label.clone(), caveat)).or_default() += 1;
        }
        for trace in &history.traces {
            if let Some(failure) = trace.fault() {
                let first = || Unscored {
                    reason: failure.reason,
                    count: 0,
                    example: failure.detail.clone(),
                };
                self.unscored.entry(failure.reason).or_insert_with(first).count += 1;
            }
            if trace.context.as_ref().is_err_and(|failure| failure.reason == Reason::NotApplicable)
                && !history.system(trace).is_imported()
            {
                let whose = [label.clone(), history.system(trace).label.clone()];
                *self.not_applicable.entry(whose).or_default() += 1;
            }
            if let Some(flag) = trace.flag() {
                let whose = [history.system(trace).label.clone(), flag.to_owned()];
                *self.flagged.entry(whose).or_default() += 1;
            }
            let whole = trace
                .votes
                .iter()
                .all(|judge| judge.as_ref().is_ok_and(|v| v.iter().all(Result::is_ok)));
            self.short_panels += usize::from(trace.shares.is_ok() && !whole);
            if let Some(answer) = trace.answer.as_ref().ok().filter(|answer| answer.hits_cut > 0) {
                let reader = history.reader(trace).unwrap_or_default();
                let whose = [label, &history.data.horizon, &history.system(trace).label, reader];
                let cuts = self.cuts.entry(whose.map(str::to_owned)).or_default();
                cuts.answers += 1;
                cuts.sessions += history.data.session_count;
                cuts.sessions_cut += answer.hits_cut;
            }
        }
    }

    pub(crate) fn unscored(&self) -> Vec<Unscored> {
        self.unscored.values().cloned().collect()
    }

    pub(crate) fn finish(
        self,
        plan: &Plan,
        stopped_early: bool,
        provenance: &Provenance,
    ) -> Vec<String> {
        let mut notes: Vec<_> = plan.note.iter().cloned().chain(extent(plan)).collect();
        for (name, model) in provenance.models.iter().filter(|(_, model)| model.hosts.len() > 1) {
            let hosts = model.hosts.iter().map(|(host, calls)| format!("{host} ({calls} calls)"));
            notes.push(format!(
                "Warning: {name} was served by mixed hosts, whose replies can differ: {}. Pin one with `route`.",
                hosts.format(", ")
            ));
        }
        for ([system, flag], answers) in self.flagged {
            notes.push(format!(
                "Warning: {answers} of {system}'s saved scores count here, though memsweep would have given none: {flag}."
            ));
        }
        if plan.protocol == Protocol::Paper && plan.runs(Stage::Answer) {
            let wording = plan.benchmarks.iter().filter_map(published::own_wording).unique();
            notes.extend(wording.map(|wording| format!("Paper protocol. {wording}")));
        }
        notes
            .extend(plan.stands_for.iter().map(|(new, old)| format!("{new} stands in for {old}.")));
        if stopped_early {
            notes.push(format!("The run was told to stop after {}.", plan.last_stage));
        }
        if plan.readers.is_empty() {
            notes.push("No answer model is named, so only retrieval is measured.".into());
        }
        if plan.runs(Stage::Judge) {
            notes.extend(about_judging(plan).into_iter().unique());
        }
        for ([benchmark, horizon, system, reader], cuts) in self.cuts {
            let Cuts { answers, sessions, sessions_cut } = cuts;
            notes.push(format!(
                "{system} was cut to fit {reader} for {answers} answers on {benchmark} {horizon}: on \
                 average the oldest {} of {} sessions were left out. Retrieval metrics are of what was shown.",
                sessions_cut.div_ceil(answers),
                sessions.div_ceil(answers),
            ));
        }
        for ([benchmark, system], rows) in self.not_applicable {
            notes.push(format!("{system} cannot serve {rows} rows of {benchmark}: the data names no evidence for them."));
        }
        if self.short_panels > 0 {
            let answers = self.short_panels;
            notes.push(format!(
                "{answers} answers lack a judge's vote that could not have changed the verdict."
            ));
        }
        for ((benchmark, caveat), questions) in self.caveats {
            notes.push(format!("Known fault in {questions} of {benchmark}'s questions: {caveat}"));
        }
        notes
    }
}

/// Says so if the figures are not of the whole benchmark.
pub(crate) fn extent(plan: &Plan) -> Option<String> {
    let pilot = || "Pilot: a few questions, run to measure cost. It is not a score.".to_owned();
    plan.pilot.then(pilot).or(plan.sampling.map(sampled))
}

fn sampled(Sampling { limit, seed, smoke }: Sampling) -> String {
    let sample = format!("at most {limit} questions of each benchmark, drawn with seed {seed}");
    if smoke {
        format!(
            "Smoke run: {sample}, on trimmed histories. It tests the set-up and measures nothing."
        )
    } else {
        format!("Limited run: {sample}. It is not a score on the whole benchmark.")
    }
}

fn about_judging(plan: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    for reader in plan.readers.iter().filter(|reader| reader.is_built_in()) {
        notes.push(format!(
            "{} copies a sentence from the context; it is not a language model.",
            reader.name
        ));
    }
    for judge in plan.benchmarks.iter().flat_map(|benchmark| &benchmark.judges) {
        if judge.is_built_in() {
            notes.push(format!(
                "{} matches text, so its scores differ from a model judge's.",
                judge.name
            ));
        } else if plan.readers.contains(judge) {
            notes.push(format!("{} judges its own answers.", judge.name));
        }
    }
    if plan.systems.iter().all(|system| system.access != Access::Nothing) {
        notes.push("The sweep has no floor: some points can be had with no memory at all.".into());
    }
    notes
}

pub(crate) fn about_waterfall(plan: &Plan, rows: &[waterfall::Row]) -> Option<String> {
    let lacks_oracle = !rows.is_empty() && blame::oracle(plan).is_none();
    lacks_oracle.then(|| {
        "P_preserve and P_retrieve need the system `oracle`, which the sweep lacks.".into()
    })
}

pub(crate) fn about_statistics(scores: &[Score], boards: &[Leaderboard]) -> Vec<String> {
    let overall = scores.iter().filter(|score| score.depth == Depth::All);
    let used = |method| overall.clone().any(|score| score.figure.ci95_method == Some(method));
    let pairs = boards.iter().flat_map(|board| &board.pairs);
    let (tests, uneven) = (pairs.clone().count(), pairs.filter(|pair| pair.left_out > 0).count());
    let notes = [
        (used(Method::ClusteredT), "Intervals are 95% t-intervals, clustered by history.".to_owned()),
        (
            used(Method::Bootstrap),
            format!("Headline intervals are the paper's: {RESAMPLES} resamples of questions within main slices, seed {SEED}. They ignore that questions share histories."),
        ),
        (
            used(Method::Questions),
            "With one history, or no spread, a 95% interval takes questions as independent, and says nothing of other histories.".to_owned(),
        ),
        (
            tests > 0,
            format!("A rank such as 1-3 is a tie. Systems are compared on the questions scored on both sides, with Holm's correction over {tests} {}.", if tests == 1 { "pair" } else { "pairs" }),
        ),
        (uneven > 0, format!("{uneven} of those pairs leave out questions that only one side has a score for.")),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
