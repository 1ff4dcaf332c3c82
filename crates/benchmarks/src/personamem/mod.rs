//! PersonaMem v1: in mid-conversation, pick the best of four replies to the user. It has no judge.

mod files;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::Verdict;
use memsweep_domain::plan::Protocol;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::benchmark::{About, Benchmark, Check, Reporting, from_rubric_json, greedy};
use crate::choice::Choice;
use crate::load::{Layout, SharedFiles};
use crate::metric::{Metric, Scores};
use crate::verdict::VerdictForm;

pub(crate) struct PersonaMem;

static ABOUT: About = About {
    name: "personamem",
    top_k: 20,
    answer_prompts: &[("standard", include_str!("../../prompts/personamem/standard.jinja"))],
    judge_prompt: "",
    answer_decoding: greedy(1024),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Any,
    has_rules: true,
    metrics: &[Metric::pooled("accuracy", "Questions whose right option alone is picked.")],
    // The data names no evidence.
    retrieval_metrics: &[],
    reporting: Reporting {
        correct: "it picks the right option",
        clusters_by_persona: true,
        ..Reporting::DEFAULT
    },
    layout: Layout::SharedByHorizon(SharedFiles {
        horizons: &["32k", "128k", "1m"],
        example: "questions_32k.csv and shared_contexts_32k.jsonl",
        find: files::find,
        read: files::read,
    }),
    example_rubric: Value::default,
};

#[derive(Serialize, Deserialize)]
struct Rubric {
    choice: Choice,
    protocol: Protocol,
}

impl Benchmark for PersonaMem {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, _: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        Ok(self.apply_rules(rubric, answer)?.into_iter().map(Check::Settled).collect())
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        Ok(vec![from_rubric_json::<Rubric>(rubric)?.choice.describe()])
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        let Rubric { choice, protocol } = from_rubric_json(rubric)?;
        Ok(vec![match protocol {
            Protocol::Standard => choice.judge(answer),
            Protocol::Paper => choice.judge_loosely(answer),
        }])
    }

    fn choice(&self, question: &Question) -> Option<Choice> {
        Some(from_rubric_json::<Rubric>(&question.rubric).ok()?.choice)
    }

    fn measure_retrieval(&self, _: &Question, _: &[Hit]) -> Scores {
        Ok(Vec::new())
    }
}
