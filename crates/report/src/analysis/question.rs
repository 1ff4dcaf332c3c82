//! One question in full: what was retrieved, asked, answered and judged.

use std::collections::HashSet;

use itertools::Itertools;
use memsweep_benchmarks::{Check, answer_prompt, lay_out};
use memsweep_domain::history::{Hit, Question, Session, SessionId};
use memsweep_domain::job::{Answered, Verdict};
use memsweep_domain::plan::{Access, Plan, Setting, SystemVariant};
use memsweep_domain::{BadInput, Failure, input};
use memsweep_store::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attribution::{self, Attribution, MissedAt};
use crate::read::{CellResult, History, Revision};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QuestionFilter {
    pub question: String,
    pub benchmark: Option<String>,
    pub horizon: Option<String>,
    /// A persona or world, if the id is not enough.
    pub history: Option<String>,
    /// One system's label. The default is all of them.
    pub system: Option<String>,
}

/// One question, with every system's answer to it.
#[derive(Serialize, Deserialize)]
pub struct QuestionDetail {
    /// Its benchmark, horizon and history.
    pub(crate) location: String,
    pub(crate) question: Question,
    pub(crate) cells: Vec<CellDetail>,
    /// The sessions that some cell missed. `None` if the store has no copy of them.
    pub(crate) missed_sessions: Option<Vec<Session>>,
    pub(crate) other_locations: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CellDetail {
    pub(crate) system: String,
    pub(crate) setting: Setting,
    pub(crate) answer_model: Option<String>,
    /// `None` if the sweep has no repeats.
    pub(crate) repeat: Option<u32>,
    pub(crate) hits: Option<Vec<Hit>>,
    pub(crate) missed_evidence: Vec<SessionId>,
    /// The system message and the user message.
    pub(crate) prompt: Option<[Option<String>; 2]>,
    pub(crate) answer: Option<String>,
    pub(crate) checks: Vec<CheckDetail>,
    pub(crate) score: Result<Option<f64>, Failure>,
    pub(crate) missed_at: Option<MissedAt>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckDetail {
    /// The judge prompt's variables. Null if a rule decided.
    pub(crate) variables: Value,
    pub(crate) passes_on: bool,
    pub(crate) votes: Vec<(String, Result<Verdict, Failure>)>,
}

impl QuestionDetail {
    /// Uses the first history that has the question.
    pub(crate) fn find(revision: &Revision<'_>, filter: &QuestionFilter) -> Result<Self> {
        let matcher = filter.matcher(&revision.plan)?;
        let (mut detail, mut ids) = (None::<Self>, Vec::new());
        for history in revision.histories() {
            let history = history?;
            if !matcher.takes(&history) {
                continue;
            }
            let location = history.location();
            let has_id = |it: &Question| it.id.eq_ignore_ascii_case(filter.question.trim());
            match (history.questions.iter().position(has_id), &mut detail) {
                (None, _) => ids.extend(history.questions.into_iter().map(|question| question.id)),
                (Some(_), Some(first)) => first.other_locations.push(location),
                (Some(index), None) => {
                    let is_shown = |result: &CellResult| {
                        result.cell.question == index
                            && matcher.takes_system(history.system(result))
                    };
                    let shown = attribution::all(&history)?.into_iter().filter(|it| is_shown(it.0));
                    let cells: Vec<_> =
                        shown.map(|(result, why)| cell(&history, result, why)).try_collect()?;
                    detail = Some(Self {
                        location,
                        question: history.questions[index].clone(),
                        missed_sessions: missed_sessions(&history, &cells)?,
                        cells,
                        other_locations: Vec::new(),
                    });
                }
            }
        }
        let ids = ids.iter().map(String::as_str).unique();
        Ok(detail
            .ok_or_else(|| input::unknown("question", &filter.question, &ids.collect_vec()))?)
    }
}

/// The names that a filter gives, as the plan spells them.
pub(crate) struct Matcher<'a> {
    /// A benchmark, a horizon and a history.
    place: [Option<&'a String>; 3],
    system: Option<&'a String>,
}

impl QuestionFilter {
    pub(crate) fn matcher<'a>(&self, plan: &'a Plan) -> Result<Matcher<'a>, BadInput> {
        let pick = |kind, given: &Option<String>, known: Vec<&'a String>| {
            let known = known.into_iter().unique().collect_vec();
            given
                .as_ref()
                .map(|given| input::pick(kind, given, &known, |name| name.as_str()).copied())
                .transpose()
        };
        let histories = || plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
        let place = [
            pick(
                "benchmark",
                &self.benchmark,
                plan.benchmarks.iter().map(|it| &it.label).collect(),
            )?,
            pick("horizon", &self.horizon, histories().map(|it| &it.horizon).collect())?,
            pick("history", &self.history, histories().map(|it| &it.name).collect())?,
        ];
        let system =
            pick("system", &self.system, plan.systems.iter().map(|it| &it.label).collect())?;
        Ok(Matcher { place, system })
    }
}

impl Matcher<'_> {
    pub(crate) fn takes(&self, history: &History<'_>) -> bool {
        let names = [&history.variant.label, &history.data.horizon, &history.data.name];
        self.place
            .iter()
            .zip(names)
            .all(|(wanted, name)| wanted.is_none_or(|wanted| wanted == name))
    }

    pub(crate) fn takes_system(&self, system: &SystemVariant) -> bool {
        self.system.is_none_or(|wanted| *wanted == system.label)
    }
}

fn cell(
    history: &History<'_>,
    result: &CellResult,
    attribution: Option<Attribution>,
) -> Result<CellDetail> {
    let (system, answer) = (history.system(result), result.answer.as_ref().ok());
    let hits = result.context.as_ref().ok().map(|context| history.hits(*context)).transpose()?;
    let checks = answer.iter().flat_map(|it| history.checks(history.question(result), &it.text));
    let check = |(index, check)| {
        let judges = history.variant.judges.iter().map(|judge| judge.name.clone());
        let votes = judges.zip(result.votes_on(index).map(Result::<&_, _>::cloned)).collect();
        match check {
            Check::Ask { variables, passes_on, .. } => CheckDetail { variables, passes_on, votes },
            Check::Settled(_) => CheckDetail { variables: Value::Null, passes_on: true, votes },
        }
    };
    Ok(CellDetail {
        system: system.label.clone(),
        setting: system.setting,
        answer_model: history.reader(result).map(|reader| reader.name.clone()),
        repeat: (history.plan.repeats > 1).then_some(result.cell.repeat),
        prompt: hits.as_ref().zip(answer).and_then(|(hits, it)| prompt(history, result, hits, it)),
        missed_evidence: hits.iter().flat_map(|it| missed_evidence(history, result, it)).collect(),
        hits: hits.map(|hits| hits.to_vec()),
        answer: answer.map(|answer| answer.text.clone()),
        checks: checks.enumerate().map(check).collect(),
        score: result.shares.clone().map(|_| result.score()),
        missed_at: attribution.and_then(|it| it.missed_at),
    })
}

/// The evidence sessions of which the reader was shown nothing, if the system can tell.
fn missed_evidence(history: &History<'_>, result: &CellResult, hits: &[Hit]) -> Vec<SessionId> {
    let system = history.system(result);
    let names_sessions = system.can.provenance || system.setting == Setting::Readback;
    if !system.has_context() || system.access == Access::Nothing || !names_sessions {
        return Vec::new();
    }
    let shown = hits.iter().skip(result.answer.as_ref().map_or(0, |answer| answer.hits_cut));
    let is_missed = |id: &SessionId| !shown.clone().any(|hit| hit.sessions.contains(id));
    history.question(result).evidence.iter().copied().filter(is_missed).collect()
}

fn missed_sessions(history: &History<'_>, cells: &[CellDetail]) -> Result<Option<Vec<Session>>> {
    let missed: HashSet<_> = cells.iter().flat_map(|cell| &cell.missed_evidence).collect();
    if missed.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let sessions = history.revision.stored_sessions(history.data)?;
    Ok(sessions.map(|all| all.into_iter().filter(|it| missed.contains(&it.id)).collect()))
}

/// Rebuilds the answer prompt, which the ledger does not store. `None` if none was sent.
pub(crate) fn prompt(
    history: &History<'_>,
    result: &CellResult,
    hits: &[Hit],
    answer: &Answered,
) -> Option<[Option<String>; 2]> {
    let system = history.system(result);
    let overrides = system.overrides(history.variant);
    let layout = overrides.layout.as_ref();
    let has_fixed_answer = hits.is_empty() && layout.is_some_and(|it| it.answer_if_empty.is_some());
    if history.reader(result)?.remote.is_none() || system.is_agent() || has_fixed_answer {
        return None;
    }
    let question = history.question(result);
    let query = overrides.query(&question.query).with_choices(question.choices.as_deref());
    let context = lay_out(hits, answer.hits_cut, layout);
    let prompt = answer_prompt(&history.variant.answer_prompt.template, &query, &context).ok()?;
    Some([prompt.system, Some(prompt.user)])
}
