//! Atlas: small worlds, each with probes that have one short gold answer.

mod audit;
mod files;
mod results;
mod rubric;
mod rules;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::Verdict;

use serde_json::Value;

use self::rubric::{AnswerType, Rubric};
use crate::benchmark::{
    About, Benchmark, Check, Reporting, abstention, from_rubric_json, greedy, to_rubric_json,
};
use crate::fault::References;
use crate::harness::Harness;
use crate::load::{Catalog, Layout};
use crate::metric::{self, Scores};
use crate::verdict::VerdictForm;

pub(crate) struct Atlas;

static ABOUT: About = About {
    name: "atlas",
    top_k: 10,
    answer_prompts: &[("standard", include_str!("../../prompts/atlas/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/atlas/judge.jinja"),
    answer_decoding: greedy(1024),
    // One word is wanted, but a reasoning judge needs room to get to it.
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::YesOrNo,
    has_rules: true,
    metrics: &[metric::ACCURACY],
    retrieval_metrics: &[
        metric::GOLD_IN_CONTEXT,
        metric::EVIDENCE_RECALL,
        metric::EVIDENCE_PRECISION,
    ],
    reporting: Reporting::DEFAULT,
    layout: Layout::Folders(Catalog {
        horizons: &["simple", "complex"],
        example: "simple_test_set/benchmark_<world>.json",
        find: files::find,
        read: files::read,
        audit: audit::audit,
    }),
    example_rubric: || {
        let (gold, answer_type) = ("Oslo".into(), AnswerType::ShortAnswer);
        to_rubric_json(&Rubric { gold, answer_type, incorrect_answers: Vec::new() })
    },
};

impl Benchmark for Atlas {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        Ok(vec![Check::ask(question, answer, &from_rubric_json::<Rubric>(rubric)?)])
    }

    fn harness(&self) -> Option<&'static dyn Harness> {
        Some(&results::Results)
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { gold, answer_type, .. } = from_rubric_json(rubric)?;
        Ok(vec![match answer_type {
            AnswerType::Abstain => "Does the answer say that it does not know?".to_owned(),
            _ => format!("Does the answer agree with this one? {gold}"),
        }])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        let Rubric { gold, answer_type, incorrect_answers: wrong } = from_rubric_json(rubric)?;
        Ok(References { wrong, ..References::gold(answer_type.is_quotable().then_some(gold)) })
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        Ok(vec![rules::judge(&from_rubric_json(rubric)?, answer)])
    }

    fn hidden_label(&self, question: &Question) -> Option<(&'static str, String)> {
        let Rubric { answer_type, .. } = from_rubric_json(&question.rubric).ok()?;
        // The other pillars have next to none, and their topics would tell that.
        let is_on_boundaries = question.slices.first()? == "knowledge_boundaries";
        is_on_boundaries.then(|| abstention(matches!(answer_type, AnswerType::Abstain)))
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        let Rubric { gold, answer_type, .. } = from_rubric_json(&question.rubric)?;
        let quoted = answer_type.is_quotable().then(|| metric::quoted(&[gold], hits)).flatten();
        Ok(vec![
            quoted,
            metric::recall(&question.evidence, hits),
            metric::precision(&question.evidence, hits),
        ])
    }
}
