//! Memora: weeks to months of chat in which facts are added, changed and withdrawn.
//!
//! There is no gold answer. Judges check an answer against criteria: that it holds what is still
//! true (presence), and that it leaves out what no longer is (forgetting).

mod audit;
mod evidence;
mod files;
mod results;
mod rubric;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};

use serde_json::{Value, json};

use self::rubric::{Criterion, Kind, Rubric};
use crate::benchmark::{
    About, Benchmark, Check, OverHorizons, Reporting, from_rubric_json, greedy, to_rubric_json,
};
use crate::harness::Harness;
use crate::load::{Catalog, Layout};
use crate::metric::{self, Metric, Scores, Share};
use crate::verdict::VerdictForm;

pub(crate) struct Memora;

static ABOUT: About = About {
    name: "memora",
    top_k: 50,
    answer_prompts: &[
        ("standard", include_str!("../../prompts/memora/standard.jinja")),
        ("plain", include_str!("../../prompts/memora/plain.jinja")),
    ],
    judge_prompt: include_str!("../../prompts/memora/judge.jinja"),
    // Some questions ask for a whole document.
    answer_decoding: greedy(4096),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Criterion,
    has_rules: false,
    metrics: &[
        Metric::by_history(
            "fama",
            "With p of P presence and f of F forgetting criteria passed, max(0, p/P − \
     F/(P+F) × (1 − f/F)). Averaged within each history, then over histories.",
        ),
        Metric::pooled("presence_accuracy", "Presence criteria passed, pooled over all of them."),
        Metric::pooled(
            "forgetting_accuracy",
            "Forgetting criteria passed, pooled over all of them.",
        ),
        Metric::by_history("mpa", "p/P, averaged as FAMA is."),
        Metric::by_history("forgetting_penalty", "What FAMA takes off `mpa`.").of_errors(),
        Metric::pooled(
            "errors_not_recalled",
            "Of all failed criteria, the share that are about presence.",
        )
        .of_errors(),
        Metric::pooled(
            "errors_not_forgotten",
            "Of all failed criteria, the share that are about forgetting.",
        )
        .of_errors(),
    ],
    retrieval_metrics: &[
        metric::EVIDENCE_RECALL,
        metric::EVIDENCE_PRECISION,
        Metric::of_sessions(
            "outdated_retrieved",
            "The share of a question's outdated sessions that some hit came from.",
        )
        .of_errors(),
    ],
    reporting: Reporting {
        clusters_by_persona: false,
        correct: "it passes every criterion, so that its FAMA is 1",
        over_horizons: OverHorizons::Summed,
        bootstraps: false,
        optional_slice: None,
        trade_off: Some(["presence_accuracy", "forgetting_accuracy"]),
    },
    layout: Layout::Folders(Catalog {
        horizons: &files::HORIZONS,
        example: "weekly/<persona>/conversations/session_0001.json",
        find: files::find,
        read: files::read,
        audit: audit::audit,
    }),
    example_rubric: || {
        let criterion = Criterion { text: "Is it?".into(), kind: Kind::Presence, passes_on: true };
        to_rubric_json(&Rubric { criteria: vec![criterion] })
    },
};

impl Benchmark for Memora {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        // The kind stays out of the variables: it would tell the judge which verdict passes.
        let ask = |Criterion { text, passes_on, .. }| Check::Ask {
            variables: json!({ "question": question, "answer": answer, "criterion": text }),
            passes_on,
            scale: None,
        };
        Ok(from_rubric_json::<Rubric>(rubric)?.criteria.into_iter().map(ask).collect())
    }

    fn harness(&self) -> Option<&'static dyn Harness> {
        Some(&results::Results)
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { criteria } = from_rubric_json(rubric)?;
        Ok(criteria.into_iter().map(|criterion| criterion.text).collect())
    }

    fn is_misgraded(&self, question: &Question) -> bool {
        question.caveat.as_deref() == Some(files::MISGRADED)
    }

    fn derived_slices(&self, question: &Question) -> Vec<String> {
        let criteria =
            from_rubric_json::<Rubric>(&question.rubric).map(|it| it.criteria).unwrap_or_default();
        // Each value that was changed or withdrawn has a criterion that it be forgotten.
        let updates = criteria.iter().filter(|it| it.kind == Kind::Forgetting).count();
        let range = |count| match count {
            0 => "0",
            1..=2 => "1-2",
            3..=9 => "3-9",
            _ => "over 9",
        };
        vec![
            format!("evidence_sessions:{}", range(question.evidence.len())),
            format!("updates:{}", range(updates)),
        ]
    }

    fn score(&self, question: &Question, _: &str, passed: &[bool]) -> Scores {
        let Rubric { criteria } = from_rubric_json(&question.rubric)?;
        metric::check_count(criteria.len(), passed)?;
        let share = |kind| {
            let own = criteria.iter().zip(passed).filter(|(criterion, _)| criterion.kind == kind);
            Share::count(own.map(|(_, passed)| *passed))
        };
        let (presence, forgetting) = (share(Kind::Presence), share(Kind::Forgetting));
        let errors = |kind| {
            let failed = criteria.iter().zip(passed).filter(|(_, passed)| !**passed);
            Share::count(failed.map(|(criterion, _)| criterion.kind == kind))
        };
        let (fama, mpa) = (fama(presence, forgetting), presence.map_or(0.0, Share::ratio));
        let [fama, mpa, penalty] = [fama, mpa, mpa - fama].map(|part| Some(Share::of_one(part)));
        let (not_recalled, not_forgotten) = (errors(Kind::Presence), errors(Kind::Forgetting));
        Ok(vec![fama, presence, forgetting, mpa, penalty, not_recalled, not_forgotten])
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        Ok(vec![
            metric::recall(&question.evidence, hits),
            metric::precision(&question.evidence, hits),
            metric::recall(&question.outdated, hits),
        ])
    }
}

/// Forgetting-aware memory accuracy: presence accuracy, less a penalty for what should have been
/// forgotten, weighted by the forgetting criteria's part of the rubric.
///
/// With 2 of 2 presence and 2 of 3 forgetting criteria passed, it is 1 − 3/5 × (1 − 2/3) = 0.8.
fn fama(presence: Option<Share>, forgetting: Option<Share>) -> f64 {
    let Some(presence) = presence else { return 0.0 };
    let penalty = forgetting.map_or(0.0, |forgetting| {
        let weight = forgetting.possible / (presence.possible + forgetting.possible);
        weight * (1.0 - forgetting.ratio())
    });
    (presence.ratio() - penalty).max(0.0)
}
