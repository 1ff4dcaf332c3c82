//! LoCoMo: months of chat between two people, and questions with one short gold answer.
//!
//! Its own score is a token F1. Most who report on it give a lenient judge's verdict instead, and
//! leave out the adversarial questions. One run gives all three figures.

mod files;
mod rubric;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::Verdict;

use serde_json::{Value, json};

use self::rubric::{Category, Rubric};
use crate::benchmark::{
    About, Benchmark, Check, Reporting, abstention, from_rubric_json, greedy, rule_verdict,
    to_rubric_json,
};
use crate::fault::References;
use crate::load::Layout;
use crate::metric::{self, Metric, Scores, Share};
use crate::verdict::VerdictForm;

pub(crate) struct Locomo;

static ABOUT: About = About {
    name: "locomo",
    top_k: 25,
    answer_prompts: &[("standard", include_str!("../../prompts/locomo/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/locomo/judge.jinja"),
    answer_decoding: greedy(1024),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Any,
    has_rules: true,
    metrics: &[
        metric::ACCURACY,
        Metric::pooled(
            "answerable_accuracy",
            "Accuracy on the questions that are not adversarial. Vendors report this, \
     usually with gpt-4o-mini as judge.",
        ),
        metric::F1,
    ],
    retrieval_metrics: &[
        Metric::pooled(
            "evidence_in_context",
            "The share of evidence turns whose words some hit holds in a row: the \
     official recall by turn. It is near 0 for a system that rewords what it \
     keeps.",
        ),
        metric::EVIDENCE_RECALL,
        metric::EVIDENCE_PRECISION,
    ],
    reporting: Reporting { optional_slice: Some("adversarial"), ..Reporting::DEFAULT },
    layout: Layout::Shared(files::read),
    example_rubric: || {
        let (gold, (alternatives, trap, turns)) = ("Oslo".into(), <_>::default());
        to_rubric_json(&Rubric { category: Category::SingleHop, gold, alternatives, trap, turns })
    },
};

impl Benchmark for Locomo {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let it: Rubric = from_rubric_json(rubric)?;
        let fields = json!({"gold": it.reference(), "trap": it.trap, "category": it.category});
        Ok(vec![Check::ask(question, answer, &fields)])
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let rubric: Rubric = from_rubric_json(rubric)?;
        Ok(vec![if rubric.category == Category::Adversarial {
            "Does the answer say that it cannot tell, or reject what the question assumes?".into()
        } else {
            format!("Does the answer agree with this one? {}", rubric.reference())
        }])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        let right = from_rubric_json::<Rubric>(rubric)?.golds().cloned().collect();
        Ok(References { right, wrong: Vec::new() })
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        let score = from_rubric_json::<Rubric>(rubric)?.official_score(answer);
        Ok(vec![rule_verdict(score >= 1.0, &format!("its official score is {score:.3}"))])
    }

    fn score(&self, question: &Question, answer: &str, passed: &[bool]) -> Scores {
        let rubric: Rubric = from_rubric_json(&question.rubric)?;
        let judged = metric::accuracy(passed)?;
        let answerable = judged.filter(|_| rubric.category != Category::Adversarial);
        Ok(vec![judged, answerable, Some(Share::of_one(rubric.official_score(answer)))])
    }

    fn hidden_label(&self, question: &Question) -> Option<(&'static str, String)> {
        let Rubric { category, .. } = from_rubric_json(&question.rubric).ok()?;
        Some(abstention(category == Category::Adversarial))
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        let Rubric { turns, .. } = from_rubric_json(&question.rubric)?;
        Ok(vec![
            metric::quoted(&turns, hits),
            metric::recall(&question.evidence, hits),
            metric::precision(&question.evidence, hits),
        ])
    }
}
