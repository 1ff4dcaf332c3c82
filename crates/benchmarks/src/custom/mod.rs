//! A user's own conversations and questions.

mod files;
mod message;
mod rubric;

use itertools::Itertools;
use memsweep_domain::history::{Hit, Question, SessionId};
use memsweep_domain::job::Verdict;
use memsweep_domain::{Failure, Reason};
use serde_json::{Value, json};

use self::rubric::Rubric;
use crate::benchmark::{
    About, Benchmark, Check, Reporting, from_rubric_json, greedy, rule_verdict, to_rubric_json,
};
use crate::choice::Choice;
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

impl Benchmark for Custom {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let rubric: Rubric = from_rubric_json(rubric)?;
        let ask = |gold: &str, criterion: bool| {
            let unanswerable = matches!(rubric, Rubric::Unanswerable);
            let fields =
                json!({"unanswerable": unanswerable, "gold": gold, "criterion": criterion});
            Check::ask(question, answer, &fields)
        };
        Ok(match &rubric {
            Rubric::Choice(choice) => vec![Check::Settled(choice.judge(answer))],
            Rubric::Criteria(criteria) => criteria.iter().map(|it| ask(it, true)).collect(),
            _ => vec![ask(&rubric.reference(), false)],
        })
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        Ok(match from_rubric_json(rubric)? {
            Rubric::Choice(choice) => vec![choice.describe()],
            Rubric::Criteria(all) => {
                all.iter().map(|it| format!("Does the answer meet this? {it}")).collect()
            }
            Rubric::Unanswerable => vec!["Does the answer say that it does not know?".to_owned()],
            golds => vec![format!("Does the answer give all of this one? {}", golds.reference())],
        })
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        let right = from_rubric_json::<Rubric>(rubric)?.golds().into();
        Ok(References { right, wrong: Vec::new() })
    }

    fn apply_rules(&self, rubric: &Value, answer: &str) -> Result<Vec<Verdict>, Failure> {
        let holds = |gold: &String| match words(gold) {
            // As with `?` or an emoji.
            none if none.trim().is_empty() => answer.contains(gold),
            some => words(answer).contains(&some),
        };
        Ok(vec![match from_rubric_json(rubric)? {
            Rubric::Choice(choice) => choice.judge(answer),
            Rubric::Criteria(_) => {
                return Err(Failure::new(
                    Reason::Rejected,
                    "a `rubric` needs a model as its judge",
                ));
            }
            Rubric::Unanswerable if abstains(answer) => rule_verdict(true, "abstains"),
            Rubric::Unanswerable => rule_verdict(false, "does not abstain"),
            golds if golds.golds().iter().any(holds) => rule_verdict(true, "holds the gold answer"),
            _ => rule_verdict(false, "lacks the gold answer"),
        }])
    }

    fn score(&self, question: &Question, answer: &str, passed: &[bool]) -> Scores {
        let rubric: Rubric = from_rubric_json(&question.rubric)?;
        let checks = if let Rubric::Criteria(criteria) = &rubric { criteria.len() } else { 1 };
        metric::check_count(checks, passed)?;
        let accuracy = Share::count(passed.iter().copied()).map(Share::ratio);
        let f1 = rubric.golds().iter().map(|gold| token_f1(answer, gold)).reduce(f64::max);
        Ok([accuracy, f1].map(|score| score.map(Share::of_one)).into())
    }

    fn choice(&self, question: &Question) -> Option<Choice> {
        match from_rubric_json(&question.rubric).ok()? {
            Rubric::Choice(choice) => Some(choice),
            _ => None,
        }
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        let rubric: Rubric = from_rubric_json(&question.rubric)?;
        let quoted = rubric.golds().chunks(1).filter_map(|gold| metric::quoted(gold, hits));
        // A session counts once, into however many parts it was split.
        let whole = |id: &SessionId| {
            let mut parts = (1..=id.0).rev().map(SessionId);
            parts.find(|part| !question.continued.contains(part)).unwrap_or(*id)
        };
        let evidence = question.evidence.iter().map(whole).dedup().collect_vec();
        let sessions = hits.iter().flat_map(|hit| &hit.sessions).map(whole).collect();
        let found = [Hit { text: String::new(), sessions, date: None, score: None }];
        Ok(vec![
            quoted.max_by(|a, b| a.earned.total_cmp(&b.earned)),
            metric::recall(&evidence, &found),
            metric::precision(&evidence, &found),
        ])
    }
}
