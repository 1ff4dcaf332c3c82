//! The task of each stage of each cell, as a plain function of the plan.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use itertools::{Itertools, iproduct};
use memsweep_domain::history::{Query, Question, SessionId};
use memsweep_domain::job::{
    Agent, Answer, Asked, Inject, Judge, Recall, SavedAnswerRef, Search, Stage, Task,
};
use memsweep_domain::model::{Decoding, Model, Template};
use memsweep_domain::overrides::ProtocolOverrides;
use memsweep_domain::plan::{Access, Cell, HistoryRef, Plan, Remote, Role, Setting};
use memsweep_domain::saved::{self, SAVED_JUDGE};
use memsweep_domain::{BadInput, Key};
use memsweep_store::CallKind;

use crate::lock::{BenchmarkDefaults, Lock};

/// Added to the output cap of a model that reasons, since its thinking counts against the cap.
const THINKING_TOKENS: u32 = 16_384;
/// A larger sweep is probably a mistake, and would not fit in memory.
const MAX_CELLS: usize = 5_000_000;

/// One stage of a cell, with the only part of its task that the plan cannot give.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Inject { build: Key },
    Search { after: Key },
    Answer { after: Key, reader: usize, memory: Key },
    Judge { after: Key, judge: usize, breaks_ties_of: Option<[Key; 2]> },
}

/// The order of one history's cells.
#[derive(Debug, Clone, Copy)]
pub enum Order {
    /// So that a memory is used while it is open.
    BySystem,
    /// So that wherever the money ends, all systems have had the same questions.
    ByQuestion,
}

/// The parts of a question that planning needs. A sweep may hold a million, and a parsed rubric is large.
pub struct PlannedQuestion {
    pub id: Box<str>,
    query: Query,
    evidence: Box<[SessionId]>,
    rubric_json: Box<str>,
    pub cutoff: Option<usize>,
    choices: Option<Box<str>>,
}

impl From<Question> for PlannedQuestion {
    fn from(Question { id, query, evidence, rubric, cutoff, choices, .. }: Question) -> Self {
        let rubric_json = rubric.to_string().as_str().into();
        Self { id: id.into(), query, evidence: evidence.into(), rubric_json, cutoff, choices }
    }
}

pub struct Tasks {
    pub plan: Plan,
    defaults: Vec<BenchmarkDefaults>,
    questions: HashMap<Key, Box<[PlannedQuestion]>>,
}

impl Tasks {
    /// Reads the plan's questions, and refuses a plan with too many cells.
    pub fn new<E: From<BadInput>>(
        plan: Plan,
        read_questions: impl Fn(Key) -> Result<Vec<Question>, E>,
    ) -> Result<Self, E> {
        let (mut defaults, mut questions) = (Vec::new(), HashMap::new());
        let mut lock = Lock::of(&plan, false);
        for benchmark in &plan.benchmarks {
            defaults.push(lock.benchmark(memsweep_benchmarks::find(&benchmark.name)?.about()));
            for history in &benchmark.histories {
                let planned =
                    read_questions(history.questions)?.into_iter().map(PlannedQuestion::from);
                questions.insert(history.questions, planned.collect());
            }
        }
        let tasks = Self { plan, defaults, questions };
        if tasks.cells(Order::BySystem).nth(MAX_CELLS).is_some() {
            let error = BadInput::new("the sweep asks for more than 5,000,000 answers");
            return Err(error.hint("split it, or lower `repeats`").into());
        }
        Ok(tasks)
    }

    /// Every cell, one history after another, and within it one cut-off after another. Prompt variants
    /// of a history count as the same one, and so do histories that share a memory which is built in parts.
    pub fn cells(&self, order: Order) -> impl Iterator<Item = Cell> {
        let plan = &self.plan;
        let readers = if plan.runs(Stage::Answer) { plan.readers.len() } else { 0 };
        let places = plan.benchmarks.iter().enumerate().flat_map(|(benchmark, variant)| {
            let histories = variant.histories.iter().enumerate();
            histories
                .map(move |(history, data)| ((data.sessions, data.questions), (benchmark, history)))
        });
        let (mut parts, mut sharing) = (Vec::new(), HashMap::new());
        let histories = places.into_group_map().into_iter().sorted_by_key(|(_, places)| places[0]);
        for ((sessions, questions), places) in histories {
            let (questions, mut first) = (&self.questions[&questions], 0);
            let has_parts = questions.iter().any(|question| question.cutoff.is_some());
            let place =
                if has_parts { *sharing.entry(sessions).or_insert(places[0]) } else { places[0] };
            for part in questions.chunk_by(|a, b| a.cutoff == b.cutoff) {
                let turn = (place, part[0].cutoff.unwrap_or(usize::MAX));
                parts.push((turn, first, part.len(), places.clone()));
                first += part.len();
            }
        }
        parts.sort_by_key(|(turn, ..)| *turn);
        parts.into_iter().flat_map(move |(_, first, questions, places)| {
            let systems = plan.systems.len();
            let pairs = (0..systems * questions).map(move |n| match order {
                Order::BySystem => (n / questions, first + n % questions),
                Order::ByQuestion => (n % systems, first + n / systems),
            });
            iproduct!(pairs, places, 0..readers.max(1), 0..plan.repeats).map(
                move |((system, question), (benchmark, history), reader, repeat)| {
                    let reader = (readers > 0).then_some(reader);
                    Cell { benchmark, history, system, question, reader, repeat }
                },
            )
        })
    }

    pub fn history(&self, cell: Cell) -> &HistoryRef {
        &self.plan.benchmarks[cell.benchmark].histories[cell.history]
    }

    /// Names the memory that a cell reads, whichever build of it is the current one.
    pub fn memory(&self, cell: Cell) -> Key {
        self.inject(cell, Key([0; 32]), None).key()
    }

    fn inject(&self, cell: Cell, build: Key, cutoff: Option<usize>) -> Task {
        let system = self.plan.systems[cell.system].setup.clone();
        Task::Inject(Inject {
            sessions: self.history(cell).given_to(&system).0,
            system,
            repeat: if self.plan.repeat_from == Stage::Inject { cell.repeat } else { 0 },
            build,
            parts: self.plan.parts(cell, cutoff),
        })
    }

    /// The number of sessions that a cell's `inject` job adds.
    pub fn sessions_injected(&self, cell: Cell) -> usize {
        self.plan.sessions_injected(cell, self.question(cell).cutoff)
    }

    /// False if the cell needs evidence and its question names none, or if it is of an imported
    /// system that has nothing for this horizon and reader.
    pub fn applies(&self, cell: Cell) -> bool {
        if let Some(imported) = &self.plan.systems[cell.system].setup.imported {
            let [benchmark, horizon, _, _, reader] = self.names(cell).map(str::to_owned);
            return imported.covers.contains(&[benchmark, horizon, reader]);
        }
        !matches!(self.recall(cell), Recall::Readback(sessions) if sessions.is_empty())
    }

    /// Where a paper's protocol departs from the standard one for a cell.
    pub fn overrides(&self, cell: Cell) -> &ProtocolOverrides {
        self.plan.systems[cell.system].overrides(&self.plan.benchmarks[cell.benchmark])
    }

    /// Its benchmark, horizon, history, question and reader.
    fn names(&self, cell: Cell) -> [&str; 5] {
        let (benchmark, history) = (&self.plan.benchmarks[cell.benchmark], self.history(cell));
        let reader = cell.reader.map_or("", |reader| &self.plan.readers[reader].name);
        [&benchmark.label, &history.horizon, &history.name, &self.question(cell).id, reader]
    }

    fn saved(&self, cell: Cell) -> Option<SavedAnswerRef> {
        let answers = self.plan.systems[cell.system].setup.imported.as_ref()?.answers;
        Some(SavedAnswerRef { answers, place: saved::place(self.names(cell), cell.repeat) })
    }

    pub fn task(&self, cell: Cell, step: Step) -> Task {
        let (system, benchmark) =
            (&self.plan.systems[cell.system], &self.plan.benchmarks[cell.benchmark]);
        let (defaults, question) = (self.defaults[cell.benchmark], self.question(cell));
        let overrides = self.overrides(cell);
        let repeat = |stage| if stage >= self.plan.repeat_from { cell.repeat } else { 0 };
        match step {
            Step::Inject { build } => self.inject(cell, build, question.cutoff),
            Step::Search { after } => Task::Search(Search {
                after,
                system: system.setup.clone(),
                read_options: system.read_options.clone(),
                recall: self.recall(cell),
                context_budget: system
                    .context_tokens
                    .map(|tokens| (tokens, overrides.layout.clone())),
                cutoff: question.cutoff,
                repeat: repeat(Stage::Search),
            }),
            Step::Answer { after, reader, memory } => {
                let remote = self.plan.readers[reader].remote.as_ref();
                let standard = overrides.answer.unwrap_or(defaults.answer_decoding);
                let decoding = Decoding { reasoning: system.reasoning, ..standard };
                let fitted_to = remote.filter(|_| system.is_fitted());
                Task::Answer(Answer {
                    after,
                    query: overrides
                        .query(&question.query)
                        .with_choices(question.choices.as_deref()),
                    reader: remote.map(|r| asked(r, &benchmark.answer_prompt.template, decoding)),
                    fit: fitted_to.is_some(),
                    uncut: fitted_to.is_some_and(|it| self.plan.uncut_for.contains(&it.model.name)),
                    fresh: system.setup.fresh,
                    repeat: repeat(Stage::Answer),
                    agent: system.is_agent().then(|| {
                        let (read_options, system) =
                            (system.read_options.clone(), system.setup.clone());
                        Box::new(Agent { memory, system, read_options })
                    }),
                    layout: overrides.layout.clone(),
                    context_limit: overrides.context_limit,
                    saved: self.saved(cell),
                })
            }
            Step::Judge { after, judge, breaks_ties_of } => {
                let Role { name, remote } = &benchmark.judges[judge];
                let standard = overrides.judge.unwrap_or(defaults.judge_decoding);
                let template = &benchmark.judge_prompt.template;
                Task::Judge(Judge {
                    after,
                    benchmark: benchmark.name.clone(),
                    question: question.query.text.clone(),
                    rubric: serde_json::from_str(&question.rubric_json)
                        .expect("it was written from a value"),
                    judge: remote.as_ref().map(|remote| asked(remote, template, standard)),
                    repeat: repeat(Stage::Judge),
                    saved: self.saved(cell).filter(|_| name == SAVED_JUDGE),
                    breaks_ties_of,
                })
            }
        }
    }

    /// For each model of a bridged system's job: what its calls are like, and how many sessions or
    /// questions the job has. Code is left out, so that an estimate outlasts an edit.
    pub fn step_counts(&self, cell: Cell, task: &Task) -> Vec<(CallKind, usize)> {
        let system = &self.plan.systems[cell.system];
        let (stage, setup) = (task.stage(), &system.setup);
        let steps = if stage == Stage::Inject { self.sessions_injected(cell) } else { 1 };
        let setting = (stage != Stage::Inject).then_some(system.setting);
        let options = || Key::of("options", &(&setup.write_options, setting));
        let kind = |model: &Model| CallKind {
            lane: model.name.to_string(),
            benchmark: self.plan.benchmarks[cell.benchmark].name.clone(),
            stage,
            system: format!("{} {:.12}", setup.name, options()),
        };
        let models = task.models().filter(|_| task.bridge().is_some());
        models.map(|model| (kind(model), steps)).unique().collect()
    }

    pub fn question(&self, cell: Cell) -> &PlannedQuestion {
        &self.questions_of(cell)[cell.question]
    }

    /// All of its history's.
    pub(crate) fn questions_of(&self, cell: Cell) -> &[PlannedQuestion] {
        &self.questions[&self.history(cell).questions]
    }

    pub(crate) fn recall(&self, cell: Cell) -> Recall {
        let (system, question) = (&self.plan.systems[cell.system], self.question(cell));
        match (system.setting, system.access) {
            (Setting::Readback, _) | (_, Access::Evidence) => {
                Recall::Readback(question.evidence.to_vec())
            }
            (Setting::Search, Access::Everything | Access::Nothing) => Recall::Everything,
            (Setting::Search, Access::Ranked) => {
                let (overrides, usual) =
                    (self.overrides(cell), self.defaults[cell.benchmark].top_k);
                let top_k = system.top_k.or(overrides.top_k).map_or(usual, NonZeroUsize::get);
                Recall::Search { query: overrides.query(&question.query), top_k }
            }
        }
    }
}

fn asked(remote: &Remote, template: &Template, standard: Decoding) -> Asked {
    let (model, template) = (remote.model.clone(), template.clone());
    Asked { model, template, decoding: decoding(remote, standard), window: remote.context_window }
}

/// The benchmark's decoding, made to suit the model, unless the user has said otherwise.
pub(crate) fn decoding(remote: &Remote, standard: Decoding) -> Decoding {
    let standard = Decoding { reasoning: standard.reasoning.or(remote.effort), ..standard };
    let thinking = if standard.thinks(&remote.model) { THINKING_TOKENS } else { 0 };
    let room = remote.context_window.div_ceil(if thinking > 0 && remote.has_room_to_think {
        2
    } else {
        4
    });
    let cap = standard
        .max_output_tokens
        .saturating_add(thinking)
        .min(room)
        .min(remote.output_limit.unwrap_or(u32::MAX));
    Decoding {
        temperature: remote.temperature.unwrap_or(standard.temperature),
        max_output_tokens: remote.max_output_tokens.unwrap_or(cap),
        ..standard
    }
}
