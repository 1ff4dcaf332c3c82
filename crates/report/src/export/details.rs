//! What `export --full` adds to a row, for error analysis.

use std::collections::BTreeMap;

use itertools::{chain, izip};
use memsweep_domain::Reason;
use memsweep_domain::bridge::SEARCH_CODE;
use memsweep_domain::history::{Hit, SessionId};
use memsweep_domain::model::Options;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use crate::analysis::cost::{CostBuilder, QuestionCost};
use crate::read::outcome::{answer_outcomes, retrieval_outcomes};
use crate::read::{CellResult, History};

#[derive(Serialize, Deserialize)]
pub(super) struct Details {
    /// The right answers, one a line, or what each check asks where the data spells none out.
    gold: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    choices: Option<Box<str>>,
    evidence: Vec<SessionId>,
    options: Options,
    hits: Vec<Hit>,
    /// From 0 to 1. A metric that has no score is left out.
    metrics: BTreeMap<String, f64>,
    verdicts: Vec<Vote>,
    error: Option<String>,
    #[serde(flatten)]
    cost: QuestionCost,
}

#[derive(Serialize, Deserialize)]
struct Vote {
    check: String,
    judge: String,
    passed: Option<bool>,
    grounds: Option<String>,
    reason: Option<Reason>,
}

impl Details {
    pub(super) fn new(history: &History<'_>, result: &CellResult) -> Result<Self> {
        let (benchmark, question, system) =
            (history.benchmark, history.question(result), history.system(result));
        let checks = benchmark.describe(&question.rubric).unwrap_or_default();
        let right = benchmark.references(&question.rubric).unwrap_or_default().right;
        let gold = if right.is_empty() { checks.join("\n") } else { right.join("\n") };

        let mut options: Options =
            chain(system.setup.write_options.clone(), system.read_options.clone()).collect();
        options.remove(SEARCH_CODE);
        let models =
            [("model", system.setup.model.as_ref()), ("embedding_model", system.setup.embedder())];
        for (key, model) in models.into_iter().filter(|_| system.setup.bridge.is_some()) {
            options.extend(model.map(|model| (key.into(), model.name.to_string().into())));
        }

        let about = benchmark.about();
        let outcomes = chain(
            izip!(about.metrics, answer_outcomes(history, result)),
            izip!(about.retrieval_metrics, retrieval_outcomes(history, result)?),
        );
        let metrics = outcomes
            .filter_map(|(metric, outcome)| Some((metric.name.into(), outcome.share()?.ratio())));
        let hits =
            result.context.as_ref().ok().map(|context| history.hits(*context)).transpose()?;
        let judged = checks.iter().enumerate().filter(|_| result.answer.is_ok());
        let verdicts = judged.flat_map(|(index, check)| {
            izip!(&history.variant.judges, result.votes_on(index)).map(move |(judge, vote)| Vote {
                check: check.clone(),
                judge: judge.name.clone(),
                passed: vote.as_ref().ok().map(|verdict| verdict.passed),
                grounds: vote.as_ref().ok().map(|verdict| verdict.grounds.clone()),
                reason: vote.err().map(|failure| failure.reason),
            })
        });
        Ok(Self {
            gold: Some(gold).filter(|gold| !gold.is_empty()),
            choices: question.choices.clone(),
            evidence: question.evidence.clone(),
            options,
            hits: hits.map(|hits| hits.to_vec()).unwrap_or_default(),
            metrics: metrics.filter(|(_, score): &(_, f64)| score.is_finite()).collect(),
            verdicts: verdicts.collect(),
            error: result.failure().map(|failure| failure.detail.clone()),
            cost: CostBuilder::of_question(history, result)?,
        })
    }
}
