//! SubtleMemory: facts that add up, hold under different conditions, or contradict each other.
//!
//! On a contradiction the right answer reports it, so no prompt here may let the newer fact win.

mod artifacts;
mod audit;
mod files;
mod prompts;
mod results;
mod rubric;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};

use serde_json::Value;

use self::rubric::{Rubric, normalize};
use crate::benchmark::{
    About, Benchmark, Check, Reporting, from_rubric_json, greedy, rule_verdict, to_rubric_json,
};
use crate::fault::References;
use crate::harness::Harness;
use crate::load::{Catalog, Layout};
use crate::metric::{self, Scores};
use crate::verdict::VerdictForm;

pub(crate) struct SubtleMemory;

static ABOUT: About = About {
    name: "subtlememory",
    top_k: 20,
    answer_prompts: &[
        ("conflict-aware", include_str!("../../prompts/subtlememory/conflict-aware.jinja")),
        ("concise", include_str!("../../prompts/subtlememory/concise.jinja")),
    ],
    judge_prompt: prompts::JUDGE,
    answer_decoding: greedy(2048),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Any,
    has_rules: false,
    metrics: &[metric::ACCURACY],
    retrieval_metrics: &[metric::EVIDENCE_RECALL, metric::EVIDENCE_PRECISION],
    reporting: Reporting { bootstraps: true, ..Reporting::DEFAULT },
    layout: Layout::Folders(Catalog {
        horizons: &["full"],
        example: "persona_0/history_sessions.json",
        find: files::find,
        read: files::read,
        audit: audit::audit,
    }),
    example_rubric: || {
        let one = |text: &str| vec![text.to_owned()];
        to_rubric_json(&Rubric {
            correct_answers: one("Oslo"),
            incorrect_answers: one("Bergen"),
            facts: one("She lives in Oslo."),
            ..Rubric::default()
        })
    },
};

impl Benchmark for SubtleMemory {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let rubric: Rubric = from_rubric_json(rubric)?;
        let said = normalize(answer);
        let is_among =
            |references: &[String]| references.iter().any(|text| normalize(text) == said);
        let check = if is_among(&rubric.correct_answers) {
            Check::Settled(rule_verdict(true, "equals a correct reference"))
        } else if is_among(&rubric.incorrect_answers) {
            Check::Settled(rule_verdict(false, "equals an incorrect reference"))
        } else {
            Check::ask(question, answer, &rubric)
        };
        Ok(vec![check])
    }

    fn harness(&self) -> Option<&'static dyn Harness> {
        Some(&results::Results)
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { correct_answers, incorrect_answers, facts, .. } = from_rubric_json(rubric)?;
        let lists = [("Fact", facts), ("Correct", correct_answers), ("Wrong", incorrect_answers)];
        let lines = lists
            .iter()
            .flat_map(|(what, all)| all.iter().map(move |one| format!("\n{what}: {one}")));
        Ok(vec![format!("Is the answer correct?{}", lines.collect::<String>())])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        let Rubric { correct_answers, incorrect_answers, .. } = from_rubric_json(rubric)?;
        Ok(References { right: correct_answers, wrong: incorrect_answers })
    }

    fn hidden_label(&self, question: &Question) -> Option<(&'static str, String)> {
        Some(("relation", question.slices.first()?.clone()))
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        Ok(vec![
            metric::recall(&question.evidence, hits),
            metric::precision(&question.evidence, hits),
        ])
    }
}
