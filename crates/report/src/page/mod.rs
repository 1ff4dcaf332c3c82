//! The web page's data, in the shape that its script reads.
//!
//! A server asks for each part when it is shown. The single file holds all, with each history's
//! details compressed, so that a large sweep opens quickly.

mod details;
mod questions;

use std::collections::BTreeMap;
use std::io::Write;

use base64::Engine;
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::{Itertools, chain, iproduct};
use memsweep_domain::BadInput;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Plan, Setting, SystemVariant};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::details::Details;
use crate::analysis::attribution::{self, Attribution};
use crate::analysis::report::Report;
use crate::analysis::series::system_name;
use crate::read::{CellResult, History, Labels, Revision};
use crate::render;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PagePart {
    /// `overview`, `questions`, and the `scores` and for each history its details: JSON, gzipped, in Base64.
    Whole(Labels),
    /// The report, its charts, and what the page needs to know about each benchmark.
    Overview,
    /// Each question with its scores, and as `at` the numbers of its history and of itself there.
    Questions,
    /// In the order of those, each one's scores in each column, on every metric.
    Scores,
    /// One question with nothing cut, and with its prompts and calls.
    Question {
        history: usize,
        question: usize,
    },
    Sessions {
        history: usize,
    },
}

/// One system's and reader's results on one question, for each repeat.
type Repeats<'a> = Vec<(&'a CellResult, Option<Attribution>)>;

pub(crate) fn part(revision: &Revision<'_>, part: &PagePart) -> Result<Value> {
    let (mut listed, mut scores, mut packed) = (Vec::new(), Vec::new(), Vec::new());
    let histories = revision.histories().enumerate();
    Ok(match *part {
        PagePart::Whole(ref labels) => {
            for (number, history) in histories {
                let history = history?;
                let cells = by_question(&history)?;
                listed.extend(questions::list(&history, number, &cells)?);
                scores.extend(every_score(&history, &cells)?);
                packed.push(pack(&Details::cut(&history)?.of(cells.iter().enumerate())?)?);
            }
            let scores = pack(&scores.into())?;
            json!({"overview": overview(revision, labels)?, "questions": listed, "scores": scores, "histories": packed})
        }
        PagePart::Overview => overview(revision, &Labels::new())?,
        PagePart::Questions => {
            for (number, history) in histories {
                let history = history?;
                listed.extend(questions::list(&history, number, &by_question(&history)?)?);
            }
            listed.into()
        }
        PagePart::Scores => {
            for history in revision.histories() {
                let history = history?;
                scores.extend(every_score(&history, &by_question(&history)?)?);
            }
            scores.into()
        }
        PagePart::Question { history, question } => {
            let history = revision.history(history)?;
            let all = by_question(&history)?;
            let cells = all.get(question).ok_or(BadInput::new("there is no such question"))?;
            Details::whole(&history)?.of([(question, cells)])?
        }
        PagePart::Sessions { history } => {
            let sessions = revision.sessions(revision.history(history)?.data)?;
            sessions
                .iter()
                .map(|it| json!({"id": it.id, "date": it.date, "text": it.transcript()}))
                .collect()
        }
    })
}

fn every_score(history: &History<'_>, cells: &[Vec<Repeats<'_>>]) -> Result<Vec<Value>> {
    let of_question = |columns: &Vec<_>| {
        columns.iter().map(|it| questions::on_each_metric(history, it)).collect()
    };
    cells.iter().map(of_question).collect()
}

fn overview(revision: &Revision<'_>, labels: &Labels) -> Result<Value> {
    let (report, mut benchmarks) = (Report::new(revision, labels)?, BTreeMap::new());
    for variant in &revision.plan.benchmarks {
        let about = memsweep_benchmarks::find(&variant.name)?.about();
        let metrics: BTreeMap<_, _> = chain(about.metrics, about.retrieval_metrics)
            .map(|it| {
                (it.name, json!({"meaning": it.meaning, "lower_is_better": it.measures_errors}))
            })
            .collect();
        let judges = variant.judges.iter().map(|judge| &judge.name).collect_vec();
        benchmarks.insert(&variant.label, json!({"metrics": metrics, "judges": judges}));
    }
    Ok(json!({
        "benchmarks": benchmarks,
        "columns": columns(&revision.plan),
        "charts": report.leaderboards.iter().map(|it| render::plots(&report, it)).collect_vec(),
        "made_with": render::provenance_lines(&report.provenance),
        "report": report.into_public(),
    }))
}

/// Each system and reader, in the order of a question's `cells`.
fn columns(plan: &Plan) -> Vec<Value> {
    let column = |(system, reader): (&SystemVariant, usize)| {
        let reader = plan.readers.get(reader).filter(|_| plan.runs(Stage::Judge));
        json!({
            "system": system_name(&system.label, system.setting),
            "selector": if system.setting == Setting::Search { system.label.clone() } else { format!("{}:{}", system.label, system.setting) },
            "answer_model": reader.map(|it| &it.name),
            "imported": system.is_imported(),
        })
    };
    iproduct!(&plan.systems, 0..reader_count(plan)).map(column).collect()
}

fn reader_count(plan: &Plan) -> usize {
    if plan.runs(Stage::Answer) { plan.readers.len() } else { 1 }
}

/// For each question, its results in each column.
fn by_question<'a>(history: &'a History<'_>) -> Result<Vec<Vec<Repeats<'a>>>> {
    let readers = reader_count(history.plan);
    let mut cells =
        vec![vec![Vec::new(); history.plan.systems.len() * readers]; history.questions.len()];
    for (result, attribution) in attribution::all(history)? {
        let column = result.cell.system * readers + result.cell.reader.unwrap_or(0);
        cells[result.cell.question][column].push((result, attribution));
    }
    Ok(cells)
}

fn pack(details: &Value) -> Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
    encoder.write_all(details.to_string().as_bytes())?;
    Ok(base64::engine::general_purpose::STANDARD.encode(encoder.finish()?))
}
