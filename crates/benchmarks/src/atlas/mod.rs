//! Atlas: small worlds, each with probes that have one short gold answer.

mod audit;
mod files;
mod results;
mod rules;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::benchmark::{from_rubric_json, greedy, to_rubric_json};
use crate::harness::Harness;
use crate::load::Layout;
use crate::{About, Benchmark, Check, References, Reporting, Share, metric, reply};

pub(crate) struct Atlas;

static ABOUT: About = About {
    name: "atlas",
    top_k: 10,
    answer_prompts: &[("standard", include_str!("../../prompts/atlas/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/atlas/judge.jinja"),
    answer_decoding: greedy(1024),
    // One word is wanted, but a reasoning judge needs room to get to it.
    judge_decoding: greedy(1024),
    has_rules: true,
    metrics: &[metric::ACCURACY],
    retrieval_metrics: &[metric::GOLD_IN_CONTEXT, metric::EVIDENCE_RECALL],
    reporting: Reporting::USUAL,
    layout: Layout::Folders(files::CATALOG),
    example_rubric: || {
        to_rubric_json(&Rubric { gold: "Oslo".into(), answer_type: AnswerType::ShortAnswer })
    },
};

#[derive(Serialize, Deserialize)]
struct Rubric {
    gold: String,
    answer_type: AnswerType,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AnswerType {
    ShortAnswer,
    Abstain,
    Boolean,
    Verbatim,
    Generation,
}

impl AnswerType {
    /// "Unknown" and "No" are conclusions, which no context need spell out.
    fn is_quotable(self) -> bool {
        !matches!(self, Self::Abstain | Self::Boolean)
    }
}

impl Benchmark for Atlas {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let Rubric { gold, answer_type } = from_rubric_json(rubric)?;
        let variables = json!({
            "question": question, "answer": answer, "gold": gold, "answer_type": answer_type,
        });
        Ok(vec![Check::Ask { variables, passes_on: true }])
    }

    fn harness(&self) -> Option<&'static dyn Harness> {
        Some(&results::Results)
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { gold, answer_type } = from_rubric_json(rubric)?;
        Ok(vec![match answer_type {
            AnswerType::Abstain => "Does the answer say that it does not know?".to_owned(),
            _ => format!("Does the answer agree with this one? {gold}"),
        }])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        let Rubric { gold, answer_type } = from_rubric_json(rubric)?;
        Ok(References::gold(answer_type.is_quotable().then_some(gold)))
    }

    fn read_verdict(&self, reply: &str) -> Option<bool> {
        reply::leading_verdict(reply)
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        Ok(vec![rules::judge(&from_rubric_json(rubric)?, answer)])
    }

    fn score(&self, _: &Question, _: &str, passed: &[bool]) -> Result<Vec<Option<Share>>, Failure> {
        metric::accuracy(passed)
    }

    fn measure_retrieval(
        &self,
        question: &Question,
        hits: &[Hit],
    ) -> Result<Vec<Option<Share>>, Failure> {
        let Rubric { gold, answer_type } = from_rubric_json(&question.rubric)?;
        let quoted = answer_type.is_quotable().then(|| metric::quoted(&[gold], hits)).flatten();
        Ok(vec![quoted, metric::recall(&question.evidence, hits)])
    }
}
