//! LongMemEval: 500 questions, each with a history of its own in which few sessions matter.

mod files;
mod rubric;

use itertools::Itertools;
use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question, SessionId};

use serde_json::Value;

use self::rubric::{Kind, Rubric};
use crate::benchmark::{
    About, Benchmark, Check, Reporting, abstention, from_rubric_json, greedy, to_rubric_json,
};
use crate::fault::References;
use crate::load::Layout;
use crate::metric::{self, Metric, Scores, Share};
use crate::verdict::VerdictForm;

pub(crate) struct LongMemEval;

static ABOUT: About = About {
    name: "longmemeval",
    top_k: 20,
    answer_prompts: &[("standard", include_str!("../../prompts/longmemeval/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/longmemeval/judge.jinja"),
    answer_decoding: greedy(1024),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Any,
    has_rules: false,
    metrics: &[
        metric::ACCURACY,
        Metric::by_slice("task_averaged_accuracy", "The mean of the question types' accuracies."),
        Metric::pooled("abstention_accuracy", "Accuracy on the abstention questions."),
    ],
    retrieval_metrics: &[
        metric::EVIDENCE_RECALL,
        Metric::of_sessions(
            "recall_all@5",
            "Whether the first 5 sessions that the hits name hold all the evidence.",
        ),
        Metric::of_sessions(
            "ndcg_any@5",
            "The NDCG of the first 5 sessions. As in the reference, rank 2 is worth as \
     much as rank 1.",
        ),
        Metric::of_sessions(
            "recall_all@10",
            "The same for 10. Raise `top_k` if the hits name fewer.",
        ),
        Metric::of_sessions("ndcg_any@10", "The same for 10."),
        metric::EVIDENCE_PRECISION,
    ],
    reporting: Reporting::DEFAULT,
    layout: Layout::Shared(files::read),
    example_rubric: || {
        let question_type = Kind::MultiSession;
        to_rubric_json(&Rubric { gold: "Oslo".into(), question_type, abstention: false })
    },
};

impl Benchmark for LongMemEval {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        Ok(vec![Check::ask(question, answer, &from_rubric_json::<Rubric>(rubric)?)])
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { gold, question_type, abstention } = from_rubric_json(rubric)?;
        let asked = match question_type {
            _ if abstention => "Does the answer say that the question cannot be answered?",
            Kind::SingleSessionPreference => "Does the answer use what is known of the user?",
            _ => "Does the answer give all of this one?",
        };
        Ok(vec![format!("{asked} {gold}")])
    }

    fn references(&self, rubric: &Value) -> Result<References, Failure> {
        Ok(References::gold(Some(from_rubric_json::<Rubric>(rubric)?.gold)))
    }

    fn score(&self, question: &Question, _: &str, passed: &[bool]) -> Scores {
        let Rubric { abstention, .. } = from_rubric_json(&question.rubric)?;
        let judged = metric::accuracy(passed)?;
        Ok(vec![judged, judged, judged.filter(|_| abstention)])
    }

    fn hidden_label(&self, question: &Question) -> Option<(&'static str, String)> {
        Some(abstention(from_rubric_json::<Rubric>(&question.rubric).ok()?.abstention))
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        let Rubric { abstention, .. } = from_rubric_json(&question.rubric)?;
        let evidence = &question.evidence;
        if abstention || evidence.is_empty() {
            return Ok(vec![None; ABOUT.retrieval_metrics.len()]);
        }
        let ranked = [5, 10].into_iter().flat_map(|depth| at_depth(evidence, hits, depth));
        let ranked = ranked.map(|score| Some(Share::of_one(score)));
        let (recall, precision) =
            (metric::recall(evidence, hits), metric::precision(evidence, hits));
        Ok(itertools::chain!([recall], ranked, [precision]).collect())
    }
}

/// Whether the first `depth` sessions that the hits name hold all the evidence, and their NDCG.
fn at_depth(evidence: &[SessionId], hits: &[Hit], depth: usize) -> [f64; 2] {
    let sessions = hits.iter().flat_map(|hit| &hit.sessions).unique();
    let found = (1..=depth).zip(sessions).filter(|(_, id)| evidence.contains(id));
    let ranks: Vec<_> = found.map(|(rank, _)| rank).collect();
    // As in the reference, the second rank is worth as much as the first.
    let gain = |rank: usize| 1.0 / (rank.max(2) as f64).log2();
    let gained = ranks.iter().fold(0.0, |sum, &rank| sum + gain(rank));
    let ideal: f64 = (1..=evidence.len().min(depth)).map(gain).sum();
    [(ranks.len() == evidence.len()).into(), gained / ideal]
}
