//! BEAM: chats of up to ten million tokens, each with two questions for each of ten abilities.

mod files;
mod ordering;

use memsweep_domain::Failure;
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::plan::Protocol;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::benchmark::{
    About, Benchmark, Check, Reporting, from_rubric_json, greedy, to_rubric_json,
};
use crate::load::{Catalog, Layout};
use crate::metric::{self, Metric, Scores, Share};
use crate::rating::Scale;
use crate::verdict::VerdictForm;

pub(crate) struct Beam;

static ABOUT: About = About {
    name: "beam",
    top_k: 20,
    answer_prompts: &[("standard", include_str!("../../prompts/beam/standard.jinja"))],
    judge_prompt: include_str!("../../prompts/beam/judge.jinja"),
    answer_decoding: greedy(2048),
    judge_decoding: greedy(1024),
    verdict_form: VerdictForm::Any,
    has_rules: false,
    metrics: &[Metric::pooled(
        "accuracy",
        "The mean of a question's rubric items, or for event ordering, how well they are ordered.",
    )],
    retrieval_metrics: &[
        Metric::pooled(
            "evidence_in_context",
            "The share of evidence messages whose first 20 words some hit holds in a row. It is \
             near 0 for a system that rewords what it keeps.",
        ),
        metric::EVIDENCE_RECALL,
        metric::EVIDENCE_PRECISION,
    ],
    reporting: Reporting { correct: "it earns full marks", ..Reporting::DEFAULT },
    layout: Layout::Folders(Catalog {
        horizons: &["100k", "500k", "1m", "10m"],
        example: "chats/100K/1/chat.json",
        find: files::find,
        read: files::read,
        audit: |_| Ok(Vec::new()),
    }),
    example_rubric: || to_rubric_json(&Rubric { items: vec!["Oslo".into()], ..Rubric::default() }),
};

#[derive(Default, Serialize, Deserialize)]
struct Rubric {
    /// What an answer should do, or the events in their true order.
    items: Vec<String>,
    is_ordering: bool,
    /// How each message of the evidence begins.
    openings: Vec<String>,
    protocol: Protocol,
}

impl Benchmark for Beam {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn checks(&self, question: &str, rubric: &Value, answer: &str) -> Result<Vec<Check>, Failure> {
        let Rubric { items, is_ordering, .. } = from_rubric_json(rubric)?;
        let (answer, scale) = if is_ordering {
            let lines = ordering::lines(answer).count().try_into().unwrap_or(u32::MAX);
            (ordering::numbered(answer), Scale::Line(lines))
        } else {
            (answer.to_owned(), Scale::Halves)
        };
        let fields = |item| json!({"item": item, "ordering": is_ordering});
        Ok(items
            .iter()
            .map(|item| Check::rate(question, &answer, &fields(item), Some(scale)))
            .collect())
    }

    fn describe(&self, rubric: &Value) -> Result<Vec<String>, Failure> {
        let Rubric { items, is_ordering, .. } = from_rubric_json(rubric)?;
        let asked = if is_ordering { "tell of this event" } else { "fully meet this" };
        Ok(items.iter().map(|item| format!("Does the answer {asked}? {item}")).collect())
    }

    /// Only to learn what a failed question could have earned, since real verdicts have ratings.
    fn score(&self, question: &Question, _: &str, passed: &[bool]) -> Scores {
        let Rubric { items, .. } = from_rubric_json(&question.rubric)?;
        metric::check_count(items.len(), passed)?;
        Ok(vec![Share::count(passed.iter().copied()).map(|it| Share::of_one(it.ratio()))])
    }

    fn score_ratings(&self, question: &Question, answer: &str, ratings: &[u32]) -> Scores {
        let Rubric { items, is_ordering, protocol, .. } = from_rubric_json(&question.rubric)?;
        metric::check_count(items.len(), ratings)?;
        let mean = |points: fn(u32) -> f64| {
            ratings.iter().map(|rating| points(*rating)).sum::<f64>() / ratings.len().max(1) as f64
        };
        let score = match (is_ordering, protocol) {
            (true, Protocol::Standard) => ordering::pairs_in_order(ratings),
            (true, Protocol::Paper) => ordering::tau(&items, answer, ratings),
            (false, Protocol::Standard) => mean(|rating| f64::from(rating) / 2.0),
            // The reference casts each verdict to an integer.
            (false, Protocol::Paper) => mean(|rating| f64::from(rating / 2)),
        };
        Ok(vec![Some(Share::of_one(score))])
    }

    fn measure_retrieval(&self, question: &Question, hits: &[Hit]) -> Scores {
        let Rubric { openings, .. } = from_rubric_json(&question.rubric)?;
        Ok(vec![
            metric::quoted(&openings, hits),
            metric::recall(&question.evidence, hits),
            metric::precision(&question.evidence, hits),
        ])
    }
}
