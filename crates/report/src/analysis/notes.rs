//! The report's notes: what is missing, what was truncated, and what to distrust.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_benchmarks::NO_PICK;
use memsweep_domain::job::{Stage, Vote};
use memsweep_domain::plan::{Access, Plan, Protocol, Role, Sampling, Stop};
use memsweep_domain::{Failure, Reason};
use serde::{Deserialize, Serialize};

use super::difference::Conclusion;
use super::leaderboard::{Leaderboard, Pair};
use super::provenance::Provenance;
use super::scores::Score;
use super::series::Depth;
use super::waterfall::WaterfallRow;
use super::{attribution, context, published};
use crate::read::History;
use crate::stats::{Method, RESAMPLES, SEED};

pub(super) const INDEPENDENT: &str = "With one history, or no spread, a 95% interval takes questions as independent, and says nothing of other histories.";

/// A sample from fewer histories says little of any others.
const FEW_HISTORIES: usize = 5;
/// Undecided pairs that a note names. `--full` lists them all.
const MAX_PAIRS: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Unscored {
    pub(crate) reason: Reason,
    pub(crate) count: usize,
    pub(crate) example: String,
}

#[derive(Default)]
pub(crate) struct NotesBuilder {
    pub(crate) unscored: BTreeMap<Reason, Unscored>,
    /// By benchmark, horizon, system and reader.
    truncations: BTreeMap<[String; 4], Truncations>,
    /// Questions with a known fault, by benchmark and fault.
    caveats: BTreeMap<(String, String), usize>,
    /// By benchmark.
    excluded: BTreeMap<String, usize>,
    /// Rows that need evidence where the data names none, by benchmark and system.
    not_applicable: BTreeMap<[String; 2], usize>,
    /// Scored answers that lack a vote which could not have changed the verdict.
    missing_votes: usize,
    /// Imported answers that memsweep would have left unscored, by system and reason.
    flagged: BTreeMap<[String; 2], usize>,
    /// For each question with options, by benchmark and horizon: whether the longest is right.
    longest: BTreeMap<[String; 2], Vec<bool>>,
    /// Answers to those in which no option was found, by system.
    no_picks: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Truncations {
    answers: usize,
    sessions: usize,
    sessions_cut: usize,
}

impl NotesBuilder {
    pub(crate) fn add(&mut self, history: &History<'_>) {
        let label = &history.variant.label;
        for caveat in history.questions.iter().filter_map(|question| question.caveat.clone()) {
            *self.caveats.entry((label.clone(), caveat)).or_default() += 1;
        }
        for _ in history.questions.iter().filter(|question| history.is_excluded(question)) {
            *self.excluded.entry(label.clone()).or_default() += 1;
        }
        let counted = history.questions.iter().filter(|question| !history.is_excluded(question));
        for is_right in counted
            .filter_map(|question| Some(history.benchmark.choice(question)?.is_longest_right()))
        {
            self.longest
                .entry([label.clone(), history.data.horizon.clone()])
                .or_default()
                .push(is_right);
        }
        for result in &history.results {
            let system = history.system(result);
            if let Some(Failure { reason, detail }) = result.failure() {
                let first = || Unscored { reason: *reason, count: 0, example: detail.clone() };
                self.unscored.entry(*reason).or_insert_with(first).count += 1;
            }
            if result.context.as_ref().is_err_and(|failure| failure.reason == Reason::NotApplicable)
                && !system.is_imported()
            {
                *self.not_applicable.entry([label.clone(), system.label.clone()]).or_default() += 1;
            }
            if result
                .votes_on(0)
                .next()
                .is_some_and(|vote| vote.is_ok_and(|it| it.grounds == NO_PICK))
            {
                *self.no_picks.entry(system.label.clone()).or_default() += 1;
            }
            if let Some(flag) = result.flag() {
                *self.flagged.entry([system.label.clone(), flag.to_owned()]).or_default() += 1;
            }
            let has_all = |votes: &Vec<Vote>| {
                votes
                    .iter()
                    .all(|it| it.as_ref().err().is_none_or(|it| it.reason == Reason::NotNeeded))
            };
            let all_voted = result.votes.iter().all(|judge| judge.as_ref().is_ok_and(has_all));
            self.missing_votes += usize::from(result.shares.is_ok() && !all_voted);
            if let Some(answer) = result.answer.as_ref().ok().filter(|answer| answer.hits_cut > 0) {
                let reader = history.reader(result).map_or("", |reader| &reader.name);
                let key = [label, &history.data.horizon, &system.label, reader];
                let truncations = self.truncations.entry(key.map(str::to_owned)).or_default();
                truncations.answers += 1;
                truncations.sessions +=
                    history.question(result).cutoff.unwrap_or(history.data.session_count);
                truncations.sessions_cut += answer.hits_cut;
            }
        }
    }

    pub(crate) fn finish(
        self,
        plan: &Plan,
        stopped_early: bool,
        provenance: &Provenance,
    ) -> Vec<String> {
        let mut notes: Vec<_> = plan.note.iter().cloned().chain(partial_run(plan)).collect();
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
            let wording =
                plan.benchmarks.iter().filter_map(|it| published::built_in_prompts_note(plan, it));
            notes.extend(wording.unique().map(|wording| format!("Paper protocol. {wording}")));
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
        for (system, answers) in self.no_picks {
            notes.push(format!("{answers} of {system}'s answers pick no option, and are wrong."));
        }
        for ([benchmark, horizon], all) in self.longest {
            let (questions, right) = (all.len(), all.into_iter().filter(|it| *it).count());
            notes.push(format!(
                "Always picking the longest option scores {:.1} on these {questions} multiple-choice \
                 questions of {benchmark} {horizon}.",
                100.0 * right as f64 / questions as f64
            ));
        }
        for ([benchmark, horizon, system, reader], truncations) in self.truncations {
            let Truncations { answers, sessions, sessions_cut } = truncations;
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
        if self.missing_votes > 0 {
            let answers = self.missing_votes;
            notes.push(format!(
                "{answers} answers lack a judge's vote that could not have changed the verdict."
            ));
        }
        for (benchmark, questions) in self.excluded {
            notes.push(format!("{questions} of {benchmark}'s questions are excluded. The slice `with:excluded` counts them too."));
        }
        for ((benchmark, caveat), questions) in self.caveats {
            notes.push(format!("Known fault in {questions} of {benchmark}'s questions: {caveat}"));
        }
        notes
    }
}

/// A warning if the run covers only part of each benchmark.
pub(crate) fn partial_run(plan: &Plan) -> Option<String> {
    let stops = (plan.stop == Stop::Decided).then(|| {
        "Early stopping: a system runs until its pairs are decided, so a gap at the stop is likely \
         overstated, and scores and costs may be over different histories."
            .to_owned()
    });
    stops.into_iter().chain(sample(plan)).reduce(|first, second| format!("{first} {second}"))
}

fn sample(plan: &Plan) -> Option<String> {
    if plan.pilot {
        return Some("Pilot: a few questions, run to measure cost. It is not a score.".into());
    }
    let Sampling { limit, seed, smoke, uniform } = plan.sampling?;
    let sample = format!("at most {limit} questions of each benchmark, drawn with seed {seed}");
    if smoke {
        let purpose = "It tests the set-up and measures nothing.";
        return Some(format!("Smoke run: {sample}, on trimmed histories. {purpose}"));
    }
    let whole = if uniform {
        "It is not a score on the whole benchmark."
    } else {
        "Small slices were drawn as often as large ones, so it does not estimate the whole benchmark; `--upgrade` draws anew."
    };
    let few = plan.benchmarks.iter().filter(|it| it.histories.len() < FEW_HISTORIES).map(|it| {
        format!(
            " It has few histories of {} ({}), and speaks for those alone.",
            it.label,
            it.histories.len()
        )
    });
    Some(format!("Limited run: {sample}. {whole}{}", few.format("")))
}

/// What the systems of a leaderboard are not equal in: how much they show the reader, and its headers.
pub(crate) fn about_contexts(boards: &[Leaderboard]) -> Vec<String> {
    let mut notes = BTreeMap::new();
    for board in boards {
        let systems = || board.systems.iter().filter(|it| it.access != Access::Evidence);
        let size = systems().map(|it| it.context_budget).unique().find_map(|budget| {
            let sizes = systems()
                .filter(|it| it.context_budget == budget)
                .filter_map(|it| Some((&*it.system, it.context_tokens?)));
            let warning =
                context::size_warning(&format!("{} {}", board.benchmark, board.horizon), sizes)?;
            Some(
                warning
                    + budget.map_or(
                        " `context_tokens` holds them to one budget.",
                        |_| " A higher `top_k` may fill its budget.",
                    ),
            )
        });
        let [with, without] = [true, false].map(|has| {
            systems()
                .filter(|it| it.has_headers == Some(has))
                .map(|it| &it.system)
                .sorted()
                .join(", ")
        });
        let headers = (board.answer_model.is_some() && !with.is_empty() && !without.is_empty()).then(|| format!(
            "The reader sees sessions or dates above the hits of {with}, and not of {without}. `headers = false` in [answer] hides them for all."
        ));
        // One of each kind for a benchmark.
        for (kind, note) in [size, headers].into_iter().enumerate() {
            if let Some(note) = note {
                notes.entry((&board.benchmark, kind)).or_insert(note);
            }
        }
    }
    notes.into_values().unique().collect()
}

/// The pairs that share ranks, and are no tie.
fn undecided(boards: &[Leaderboard]) -> Option<String> {
    let pairs = boards.iter().flat_map(|board| board.pairs.iter().map(move |pair| (board, pair)));
    let is_undecided = |pair: &Pair| {
        !matches!(pair.difference.conclusion, Conclusion::Significant | Conclusion::Tie)
    };
    let mut pairs = pairs.filter(|(_, pair)| is_undecided(pair));
    let named =
        pairs.by_ref().take(MAX_PAIRS).map(|(board, Pair { system, baseline, difference, .. })| {
            format!(
                "{system} and {baseline} on {} {} ({})",
                board.benchmark,
                board.horizon,
                difference.conclusion_in_words()
            )
        });
    let named = Some(named.collect_vec().join("; ")).filter(|named| !named.is_empty())?;
    let more =
        Some(pairs.count()).filter(|more| *more > 0).map(|more| format!("; and {more} more pairs"));
    Some(format!("Undecided: {named}{}.", more.unwrap_or_default()))
}

fn about_judging(plan: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    for Role { name, .. } in plan.readers.iter().filter(|reader| reader.is_built_in()) {
        notes.push(format!(
            "{name} copies a sentence from the context; it is not a language model."
        ));
    }
    let judged = plan.benchmarks.iter().filter(|it| !it.judge_prompt.template.0.is_empty());
    for judge @ Role { name, .. } in judged.flat_map(|it| &it.judges) {
        if judge.is_built_in() {
            notes.push(format!("{name} matches text, so its scores differ from a model judge's."));
        } else if plan.readers.contains(judge) {
            notes.push(format!("{name} judges its own answers."));
        }
    }
    if plan.benchmarks.iter().any(|it| plan.has_tie_breaker(&it.judges)) {
        notes.push("The third judge is asked where the first two differ, and on a tenth of all checks. Agreement is of that tenth.".into());
    }
    let abouts = plan
        .benchmarks
        .iter()
        .filter_map(|it| Some(memsweep_benchmarks::find(&it.name).ok()?.about()));
    for about in abouts.filter(|about| about.reporting.clusters_by_persona) {
        notes.push(format!("In {}'s intervals, one persona's histories count as one.", about.name));
    }
    if plan.systems.iter().all(|system| system.access != Access::Nothing) {
        notes.push("The sweep has no floor: some points can be had with no memory at all.".into());
    }
    notes
}

pub(crate) fn about_waterfall(plan: &Plan, rows: &[WaterfallRow]) -> Option<String> {
    let lacks_oracle = !rows.is_empty() && attribution::oracle(plan).is_none();
    lacks_oracle.then(|| {
        "P_preserve and P_retrieve need the system `oracle`, which the sweep lacks.".into()
    })
}

pub(crate) fn about_statistics(scores: &[Score], boards: &[Leaderboard]) -> Vec<String> {
    let overall = scores.iter().filter(|score| score.depth == Depth::All);
    let used = |method| overall.clone().any(|score| score.figure.ci95_method == Some(method));
    let pairs = boards.iter().flat_map(|board| &board.pairs);
    let (tests, uneven) = (pairs.clone().count(), pairs.filter(|pair| pair.left_out > 0).count());
    let clustered = "Intervals are 95% t-intervals, clustered by history.";
    let bootstrap = format!(
        "Headline intervals are the paper's: {RESAMPLES} resamples of questions within main slices, seed {SEED}. They ignore that questions share histories."
    );
    let pairs = if tests == 1 { "pair" } else { "pairs" };
    let undecided = undecided(boards);
    let shared = if undecided.is_some() { "one that the evidence leaves open" } else { "a tie" };
    let bounds = "Bounds are a score if every failed question had scored 0, and 1. Systems are listed by the low one, and a lead counts only if it holds in the worst case.";
    let ranks = format!(
        "A rank such as 1-3 is {shared}. Systems are compared on the questions scored on both sides, with Holm's correction over {tests} {pairs}."
    );
    let left_out = "of those pairs leave out questions that only one side has a score for.";
    applicable([
        (used(Method::ClusteredT), clustered.to_owned()),
        (used(Method::Bootstrap), bootstrap),
        (
            used(Method::AnytimeValid),
            "Intervals are 95% confidence sequences by history, which hold wherever a sweep stops."
                .to_owned(),
        ),
        (used(Method::Questions), INDEPENDENT.to_owned()),
        (tests > 0, ranks),
        (undecided.is_some(), undecided.unwrap_or_default()),
        (overall.clone().any(|score| score.figure.open_bounds().is_some()), bounds.to_owned()),
        (uneven > 0, format!("{uneven} {left_out}")),
    ])
}

/// Keeps the lines whose condition holds.
pub(crate) fn applicable(lines: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
}
