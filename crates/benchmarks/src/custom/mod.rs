//! A user's own conversations and questions, each question with one gold answer or none.

mod files;
mod message;
mod rubric;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::job::Verdict;

use serde_json::{Value, json};

use self::rubric::Rubric;
use crate::benchmark::{
    About, Benchmark, Check, Reporting, from_rubric_json, greedy, rule_verdict, to_rubric_json,
};
use crate::fault::References;
use crate::load::Layout;
use crate::metric::{self, Scores, Share};
use crate::text::{abstains, token_f1, words};
use crate::verdict::VerdictForm;

pub(crate) struct Custom;

static ABOUT: About = About {
    name: "custom",
    top_k: 20,
    answer_prompts: &[("standard", include_str!("../../prompts/custom/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/custom/judge.jinja"),
    answer_decoding: greedy(1024),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Any,
    has_rules: true,
    metrics: &[metric::ACCURACY, metric::F1],
    // Systems are ranked by the first, which works even if the data names no evidence.
    retrieval_metrics: &[
        metric::GOLD_IN_CONTEXT,
        metric::EVIDENCE_RECALL,
        metric::EVIDENCE_PRECISION,
    ],
    reporting: Reporting::DEFAULT,
    layout: Layout::Shared(files::read),
    example_rubric: || to_rubric_json(&Rubric::Answer("Oslo".into())),
};

fn gold(rubric: &Value) -> Result<Option<String>, Failure> {
    Ok(match from_rubric_json(rubric)? {
        Rubric::Answer(gold) => Some(gold),
        Rubric::Unanswerable => None,
    })
}

impl Benchmark for Custom {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let gold = gold(rubric)?;
        let fields = json!({"unanswerable": gold.is_none(), "gold": gold.unwrap_or_default()});
        Ok(vec![Check::ask(question, answer, &fields)])
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        Ok(vec![match gold(rubric)? {
            Some(gold) => format!("Does the answer give all of this one? {gold}"),
            None => "Does the answer say that it does not know?".to_owned(),
        }])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        gold(rubric).map(References::gold)
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        let holds = |gold: &str| match words(gold) {
            // As with `?` or an emoji.
            none if none.trim().is_empty() => answer.contains(gold),
            some => words(answer).contains(&some),
        };
        Ok(vec![match gold(rubric)? {
            Some(gold) if holds(&gold) => rule_verdict(true, "holds the gold answer"),
            Some(_) => rule_verdict(false, "lacks the gold answer"),
            None if abstains(answer) => rule_verdict(true, "abstains"),
            None => rule_verdict(false, "does not abstain"),
        }])
    }

    fn score(&self, question: &Question, answer: &str, passed: &[bool]) -> Scores {
        let f1 = gold(&question.rubric)?.map(|gold| Share::of_one(token_f1(answer, &gold)));
        Ok(vec![metric::accuracy(passed)?, f1])
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        let quoted = metric::quoted(gold(&question.rubric)?.as_slice(), hits);
        Ok(vec![
            quoted,
            metric::recall(&question.evidence, hits),
            metric::precision(&question.evidence, hits),
        ])
    }
}
