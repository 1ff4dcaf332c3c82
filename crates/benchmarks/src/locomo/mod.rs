//! LoCoMo: months of chat between two people, and questions with one short gold answer.
//!
//! Its own score is a token F1. Most who report on it give a lenient judge's verdict instead, and
//! leave out the adversarial questions. One run gives all three figures.

mod files;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::benchmark::{from_rubric_json, greedy, ruling, to_rubric_json};
use crate::load::Layout;
use crate::text::{abstains, token_f1};
use crate::{About, Benchmark, Check, Metric, References, Reporting, Share, metric, reply};

pub(crate) struct Locomo;

static ABOUT: About = About {
    name: "locomo",
    top_k: 25,
    answer_prompts: &[("standard", include_str!("../../prompts/locomo/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/locomo/judge.jinja"),
    answer_decoding: greedy(1024),
    judge_decoding: greedy(1024),
    has_rules: true,
    metrics: &[metric::ACCURACY, Metric::pooled("answerable_accuracy"), metric::F1],
    retrieval_metrics: &[metric::EVIDENCE_RECALL, Metric::pooled("evidence_in_context")],
    reporting: Reporting::USUAL,
    layout: Layout::Shared(files::read),
    example_rubric: || {
        to_rubric_json(&Rubric {
            category: Category::SingleHop,
            gold: "Oslo".into(),
            trap: String::new(),
            turns: Vec::new(),
        })
    },
};

#[derive(Serialize, Deserialize)]
struct Rubric {
    category: Category,
    /// Empty on nearly all adversarial questions.
    gold: String,
    /// The wrong answer that an adversarial question invites.
    trap: String,
    /// What was said in each turn of the evidence.
    turns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Category {
    MultiHop,
    Temporal,
    OpenDomain,
    SingleHop,
    Adversarial,
}

impl Rubric {
    /// The reference's score, from 0 to 1.
    fn official_score(&self, answer: &str) -> f64 {
        match self.category {
            Category::MultiHop => {
                let best =
                    |gold| answer.split(',').map(|part| token_f1(part, gold)).fold(0.0, f64::max);
                let parts = self.gold.split(',');
                parts.clone().map(best).sum::<f64>() / parts.count() as f64
            }
            // What follows a semicolon is the reason for the answer.
            Category::OpenDomain => {
                token_f1(answer, self.gold.split_once(';').map_or(&self.gold, |(gold, _)| gold))
            }
            Category::Temporal | Category::SingleHop => token_f1(answer, &self.gold),
            Category::Adversarial => abstains(answer).into(),
        }
    }
}

impl Benchmark for Locomo {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let Rubric { category, gold, trap, .. } = from_rubric_json(rubric)?;
        let variables = json!({
            "question": question, "answer": answer, "gold": gold, "trap": trap, "category": category,
        });
        Ok(vec![Check::Ask { variables, passes_on: true }])
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { category, gold, .. } = from_rubric_json(rubric)?;
        Ok(vec![if category == Category::Adversarial {
            "Does the answer say that it cannot tell, or reject what the question assumes?".into()
        } else {
            format!("Does the answer agree with this one? {gold}")
        }])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        Ok(References::gold(Some(from_rubric_json::<Rubric>(rubric)?.gold)))
    }

    fn read_verdict(&self, reply: &str) -> Option<bool> {
        reply::leading_verdict(reply)
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        let score = from_rubric_json::<Rubric>(rubric)?.official_score(answer);
        Ok(vec![ruling(score >= 1.0, &format!("its official score is {score:.3}"))])
    }

    fn score(
        &self,
        question: &Question,
        answer: &str,
        passed: &[bool],
    ) -> Result<Vec<Option<Share>>, Failure> {
        let rubric: Rubric = from_rubric_json(&question.rubric)?;
        let judged = metric::accuracy(passed)?[0];
        let answerable = judged.filter(|_| rubric.category != Category::Adversarial);
        Ok(vec![judged, answerable, Some(Share::of_one(rubric.official_score(answer)))])
    }

    fn measure_retrieval(
        &self,
        question: &Question,
        hits: &[Hit],
    ) -> Result<Vec<Option<Share>>, Failure> {
        let Rubric { turns, .. } = from_rubric_json(&question.rubric)?;
        Ok(vec![metric::recall(&question.evidence, hits), metric::quoted(&turns, hits)])
    }
}
