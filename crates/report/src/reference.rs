//! A revision as the files that each benchmark's reference harness would have saved.

use std::time::{SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use memsweep_benchmarks::harness::{Judged, Ran, Run, file_name};
use memsweep_benchmarks::lay_out;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Session, When};
use memsweep_domain::plan::{Access, Cell, Setting};
use memsweep_domain::saved::Whose;
use memsweep_store::{Error, Ledger};
use serde_json::json;

use crate::redacted::Revision;
use crate::trace::{self, History, Trace};

/// A JSON line for each file. Those formats have no place for an unscored question, so it is left out.
pub(crate) fn files(ledger: &Ledger, revision: &Revision) -> Result<String, Error> {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let time = When::from_unix(since_1970.saturating_sub(revision.age).as_secs().cast_signed());
    let histories = trace::histories(ledger, revision).collect::<Result<Vec<_>, _>>()?;
    let same_horizon = |a: &History<'_>, b: &History<'_>| {
        std::ptr::eq(a.variant, b.variant) && a.data.horizon == b.data.horizon
    };
    let mut lines = String::new();
    for histories in histories.chunk_by(same_horizon) {
        let Some(harness) = histories[0].benchmark.harness() else { continue };
        let sessions =
            histories.iter().map(|history| trace::sessions(ledger, history.data.sessions));
        let sessions: Vec<Vec<Session>> = sessions.collect::<Result<_, _>>()?;
        let scored = histories.iter().flat_map(|h| &h.traces).filter(|it| it.shares.is_ok());
        for cell in scored.map(|trace| trace.cell).unique_by(run_of) {
            for (path, text) in harness.write(&run(histories, &sessions, cell, &time)?) {
                let path = format!("{}/{path}", file_name(&histories[0].variant.label));
                lines += &(json!({ "path": path, "text": text }).to_string() + "\n");
            }
        }
    }
    if lines.is_empty() {
        let cause = "the sweep has no scored answer on a benchmark with a reference format";
        return Err(BadInput::new(cause).into());
    }
    Ok(lines)
}

fn run_of(cell: &Cell) -> (usize, Option<usize>, u32) {
    (cell.system, cell.reader, cell.repeat)
}

/// The system, reader and repeat of one cell, on one horizon.
fn run<'a>(
    histories: &'a [History<'_>],
    sessions: &'a [Vec<Session>],
    cell: Cell,
    time: &'a When,
) -> Result<Run<'a>, Error> {
    let History { plan, variant, data, .. } = &histories[0];
    let (system, reader) = (&plan.systems[cell.system], &plan.readers[cell.reader.unwrap_or(0)]);
    let marks = [
        Some(system.label.clone()),
        (system.setting == Setting::Readback).then(|| system.setting.to_string()),
        (plan.readers.len() > 1).then(|| reader.name.clone()),
        (plan.repeats > 1).then(|| format!("repeat{}", cell.repeat)),
    ];
    let mut ran = Vec::new();
    for (history, sessions) in histories.iter().zip(sessions) {
        let own = history.traces.iter().filter(|trace| run_of(&trace.cell) == run_of(&cell));
        let answers = own.filter_map(|trace| judged(history, trace).transpose());
        let answers: Vec<_> = answers.collect::<Result<_, _>>()?;
        ran.extend((!answers.is_empty()).then_some(Ran {
            name: &history.data.name,
            sessions,
            answers,
        }));
    }
    Ok(Run {
        name: file_name(&marks.into_iter().flatten().join("-")),
        whose: Whose {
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

fn judged<'a>(history: &'a History<'_>, trace: &'a Trace) -> Result<Option<Judged<'a>>, Error> {
    let (Ok(context), Ok(answer), Some(passed), Some(score)) =
        (&trace.context, &trace.answer, trace.passed(), trace.score())
    else {
        return Ok(None);
    };
    let system = history.system(trace);
    // A whole history would be written again for each of its questions.
    let has_hits = system.has_context() && system.access != Access::Everything;
    let hits = if has_hits { history.hits(*context)?.to_vec() } else { Vec::new() };
    let layout = system.overrides(history.variant).layout.as_ref();
    Ok(Some(Judged {
        question: history.question(trace),
        context: if has_hits { lay_out(&hits, 0, layout) } else { String::new() },
        hits,
        answer: &answer.text,
        votes: (0..passed.len()).map(|at| trace.votes_on(at).map(Result::ok).collect()).collect(),
        passed,
        score,
    }))
}
