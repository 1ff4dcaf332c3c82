//! What verifying a bundle found.

use std::collections::BTreeMap;
use std::fmt;

use memsweep_domain::Key;
use memsweep_domain::plan::{Cell, Setting};
use serde::Serialize;

use super::format::Header;
use memsweep_planner::tasks::Tasks;

/// One edit to the plan makes a fault of every cell.
const MAX_FAULTS: usize = 1000;

/// What verifying a bundle found. Its JSON is what `verify --json` prints.
#[derive(Debug, Serialize)]
pub struct Findings {
    /// The bundle's.
    pub format_version: u64,
    /// The sweep's name.
    pub sweep: String,
    /// The revision's number.
    pub revision: u32,
    /// The version that wrote the bundle.
    pub memsweep: String,
    /// Of the file as it is.
    pub digest: Key,
    /// How many things are missing or inconsistent.
    pub fault_count: usize,
    /// The first thousand of them.
    pub faults: Vec<Fault>,
    /// How much was looked at.
    pub checked: Checked,
    /// What had to be taken on trust, and how often.
    pub unchecked: BTreeMap<&'static str, usize>,
}

/// How many things of each kind were checked.
#[derive(Debug, Default, Serialize)]
#[expect(missing_docs, reason = "the type's comment covers them")]
pub struct Checked {
    pub cells: usize,
    pub contexts: usize,
    pub answers: usize,
    pub verdicts: usize,
    pub calls: usize,
    pub scores: usize,
}

/// One thing that is missing or inconsistent.
#[derive(Debug, Serialize)]
pub struct Fault {
    #[serde(flatten)]
    whose: Option<Whose>,
    what: String,
}

/// A row of the export, and one of its judges.
#[derive(Debug, Serialize)]
struct Whose {
    benchmark: String,
    horizon: String,
    history: String,
    question_id: String,
    system: String,
    setting: Setting,
    answer_model: Option<String>,
    repeat: u32,
    judge: Option<String>,
}

impl Findings {
    pub(super) fn new(header: &Header, sweep: &str) -> Self {
        Self {
            format_version: header.format_version,
            sweep: sweep.to_owned(),
            revision: header.revision,
            memsweep: header.memsweep.clone(),
            digest: Key([0; 32]),
            fault_count: 0,
            faults: Vec::new(),
            checked: Checked::default(),
            unchecked: BTreeMap::new(),
        }
    }

    pub(super) fn fault(&mut self, what: impl Into<String>) {
        self.add(|| Fault { whose: None, what: what.into() });
    }

    pub(super) fn fault_in(&mut self, tasks: &Tasks, cell: Cell, judge: Option<usize>, what: &str) {
        let (plan, history) = (&tasks.plan, tasks.history(cell));
        let (benchmark, system) = (&plan.benchmarks[cell.benchmark], &plan.systems[cell.system]);
        let whose = || Whose {
            benchmark: benchmark.label.clone(),
            horizon: history.horizon.clone(),
            history: history.name.clone(),
            question_id: tasks.question(cell).id.to_string(),
            system: system.label.clone(),
            setting: system.setting,
            answer_model: cell.reader.map(|reader| plan.readers[reader].name.clone()),
            repeat: cell.repeat,
            judge: judge.map(|judge| benchmark.judges[judge].name.clone()),
        };
        self.add(|| Fault { whose: Some(whose()), what: what.to_owned() });
    }

    pub(super) fn pass_over(&mut self, what: &'static str) {
        *self.unchecked.entry(what).or_default() += 1;
    }

    fn add(&mut self, fault: impl FnOnce() -> Fault) {
        self.fault_count += 1;
        self.faults.extend((self.fault_count <= MAX_FAULTS).then(fault));
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(whose) = &self.whose else { return f.write_str(&self.what) };
        let Whose { benchmark, horizon, history, question_id, system, setting, .. } = whose;
        write!(f, "{benchmark} {horizon} {history}, question {question_id}, {system} ({setting})")?;
        if let Some(model) = &whose.answer_model {
            write!(f, ", {model}")?;
        }
        if whose.repeat > 0 {
            write!(f, ", repeat {}", whose.repeat)?;
        }
        if let Some(judge) = &whose.judge {
            write!(f, ", judge {judge}")?;
        }
        write!(f, ": {}", self.what)
    }
}
