//! A revision as the files that each benchmark's reference harness would have saved.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use memsweep_benchmarks::harness::{HistoryResults, Judged, Run, file_name};
use memsweep_benchmarks::lay_out;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Session, When};
use memsweep_domain::plan::{Access, Cell, Setting};
use memsweep_domain::saved::RunLabels;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use crate::read::{CellResult, History, Revision};

#[derive(Serialize, Deserialize)]
pub struct ExportedFile {
    /// Relative to the output folder.
    pub path: PathBuf,
    pub text: String,
}

/// Unscored questions are left out, since these formats cannot represent them.
pub(crate) fn files(revision: &Revision<'_>) -> Result<Vec<ExportedFile>> {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let time = When::from_unix(since_1970.saturating_sub(revision.age).as_secs().cast_signed());
    let histories = revision.histories().collect::<Result<Vec<_>, _>>()?;
    let same_horizon = |a: &History<'_>, b: &History<'_>| {
        std::ptr::eq(a.variant, b.variant) && a.data.horizon == b.data.horizon
    };
    let mut files = Vec::new();
    for histories in histories.chunk_by(same_horizon) {
        let Some(harness) = histories[0].benchmark.harness() else { continue };
        let sessions = histories.iter().map(|history| revision.sessions(history.data));
        let sessions: Vec<Vec<Session>> = sessions.collect::<Result<_, _>>()?;
        let scored = histories.iter().flat_map(|h| &h.results).filter(|it| it.shares.is_ok());
        for cell in scored.map(|result| result.cell).unique_by(run_of) {
            for (path, text) in harness.write(&run(histories, &sessions, cell, &time)?) {
                let path = format!("{}/{path}", file_name(&histories[0].variant.label));
                files.push(ExportedFile { path: path.into(), text });
            }
        }
    }
    if files.is_empty() {
        let cause = "the sweep has no scored answer on a benchmark with a reference format";
        return Err(BadInput::new(cause).into());
    }
    Ok(files)
}

fn run_of(cell: &Cell) -> (usize, Option<usize>, u32) {
    (cell.system, cell.reader, cell.repeat)
}

/// The results on one horizon that share this cell's system, reader and repeat.
fn run<'a>(
    histories: &'a [History<'_>],
    sessions: &'a [Vec<Session>],
    cell: Cell,
    time: &'a When,
) -> Result<Run<'a>> {
    let History { plan, variant, data, .. } = &histories[0];
    let (system, reader) = (&plan.systems[cell.system], &plan.readers[cell.reader.unwrap_or(0)]);
    let name_parts = [
        Some(system.label.clone()),
        (system.setting == Setting::Readback).then(|| system.setting.to_string()),
        (plan.readers.len() > 1).then(|| reader.name.clone()),
        (plan.repeats > 1).then(|| format!("repeat{}", cell.repeat)),
    ];
    let mut ran = Vec::new();
    for (history, sessions) in histories.iter().zip(sessions) {
        let own = history.results.iter().filter(|result| run_of(&result.cell) == run_of(&cell));
        let answers = own.filter_map(|result| judged(history, result).transpose());
        let answers: Vec<_> = answers.collect::<Result<_, _>>()?;
        if !answers.is_empty() {
            ran.push(HistoryResults { name: &history.data.name, sessions, answers });
        }
    }
    Ok(Run {
        name: file_name(&name_parts.into_iter().flatten().join("-")),
        labels: RunLabels {
            benchmark: Some(variant.label.clone()),
            system: Some(system.label.clone()),
            setting: Some(system.setting),
            answer_model: Some(reader.name.clone()),
            repeat: cell.repeat,
        },
        horizon: &data.horizon,
        judges: variant.judges.iter().map(|judge| judge.name.as_str()).collect(),
        time,
        histories: ran,
    })
}

fn judged<'a>(history: &'a History<'_>, result: &'a CellResult) -> Result<Option<Judged<'a>>> {
    let (Ok(context), Ok(answer), Some(passed), Some(score)) =
        (&result.context, &result.answer, result.passed(), result.score())
    else {
        return Ok(None);
    };
    let system = history.system(result);
    // Full-context hits are left out, or the whole history would be repeated for each question.
    let has_hits = system.has_context() && system.access != Access::Everything;
    let hits = if has_hits { history.hits(*context)?.to_vec() } else { Vec::new() };
    let layout = system.overrides(history.variant).layout.as_ref();
    Ok(Some(Judged {
        question: history.question(result),
        context: if has_hits { lay_out(&hits, 0, layout) } else { String::new() },
        hits,
        answer: &answer.text,
        votes: (0..passed.len())
            .map(|at| result.votes_on(at).map(|vote| vote.map_err(|it| it.reason)).collect())
            .collect(),
        passed,
        score,
    }))
}
