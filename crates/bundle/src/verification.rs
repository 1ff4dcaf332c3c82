//! What verifying a bundle found.

use std::collections::BTreeMap;
use std::fmt;

use memsweep_domain::input::excerpt;
use memsweep_domain::job::RULES_VERSION;
use memsweep_domain::plan::{Cell, CellNames, Plan};
use memsweep_domain::{BadInput, Key};
use memsweep_planner::tasks::Tasks;
use serde::Serialize;

use super::format::Header;

/// One edit to the plan makes a fault of every cell.
const MAX_FAULTS: usize = 1000;
const MAX_FAULT_CHARS: usize = 2000;
const OTHER_RULES: &str =
    "results that another version's rules decided, and this one's do not give";

/// Its JSON is what `verify --json` prints.
#[derive(Debug, Default, Serialize)]
pub struct Verification {
    /// Whether there is no fault, and this version's rules give every result.
    pub verified: bool,
    pub format_version: u64,
    pub sweep: String,
    pub revision: u32,
    pub memsweep: String,
    /// The hash of the file's lines, whatever digest it states.
    pub digest: Key,
    pub fault_count: usize,
    /// The first thousand of them.
    pub faults: Vec<Fault>,
    pub checked: Checked,
    pub unchecked: BTreeMap<&'static str, usize>,
    #[serde(skip)]
    has_other_rules: bool,
    /// Whether a report can be made of it.
    #[serde(skip)]
    pub(super) is_whole: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Checked {
    pub cells: usize,
    pub contexts: usize,
    pub answers: usize,
    pub verdicts: usize,
    pub calls: usize,
    pub scores: usize,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    #[serde(flatten)]
    row: Option<Row>,
    what: String,
}

/// A row of the export, and one of its judges.
#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    cell: CellNames,
    judge: Option<String>,
}

impl Verification {
    pub(super) fn new(header: &Header, plan: &Plan) -> Self {
        Self {
            verified: true,
            has_other_rules: [header.rules, plan.rules] != [RULES_VERSION; 2],

            format_version: header.format_version,
            sweep: plan.name.clone(),
            revision: header.revision,
            memsweep: header.memsweep.clone(),
            ..Self::default()
        }
    }

    pub(super) fn fault(&mut self, what: impl Into<String>) {
        self.add(|| Fault { row: None, what: what.into() });
    }

    pub(super) fn fault_in(&mut self, tasks: &Tasks, cell: Cell, judge: Option<usize>, what: &str) {
        let judges = &tasks.plan.benchmarks[cell.benchmark].judges;
        let row = || Row {
            cell: tasks.plan.names(cell, &tasks.question(cell).id),
            judge: judge.map(|judge| judges[judge].name.clone()),
        };
        self.add(|| Fault { row: Some(row()), what: excerpt(what, MAX_FAULT_CHARS) });
    }

    pub(super) fn skip(&mut self, what: &'static str) {
        *self.unchecked.entry(what).or_default() += 1;
    }

    /// Call this for a result that this version's rules do not give. If the bundle names other rules,
    /// the result is left unchecked, and this returns true. Otherwise it is a fault.
    ///
    /// A forger can name any rules, so the bundle is not verified either way.
    pub(super) fn skip_if_other_rules(&mut self) -> bool {
        self.verified = false;
        if self.has_other_rules {
            self.skip(OTHER_RULES);
        }
        self.has_other_rules
    }

    /// A fault, unless other rules may explain it.
    pub(super) fn mismatch(&mut self, what: String) {
        if !self.skip_if_other_rules() {
            self.fault(what);
        }
    }

    /// What every report of the seeded sweep must say. An error if the bundle cannot be seeded.
    pub(super) fn seed_note(&self) -> Result<String, BadInput> {
        if let Some(fault) = self.faults.first() {
            return Err(BadInput::new(format!("the bundle does not verify: {fault}")));
        }
        if !self.is_whole {
            let error = BadInput::new("this version's rules cannot score the bundle");
            return Err(error.hint("use the version of memsweep that wrote it"));
        }
        let caveat = if self.verified { "" } else { " The bundle could not be verified." };
        let digest = self.digest;
        Ok(format!(
            "These answers are from bundle {digest:.12}, and were paid for elsewhere.{caveat}"
        ))
    }

    fn add(&mut self, fault: impl FnOnce() -> Fault) {
        self.verified = false;
        self.fault_count += 1;
        self.faults.extend((self.fault_count <= MAX_FAULTS).then(fault));
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Row { cell: row, judge }) = &self.row else { return f.write_str(&self.what) };
        let CellNames { benchmark, horizon, history, question_id, system, setting, .. } = row;
        write!(f, "{benchmark} {horizon} {history}, question {question_id}, {system} ({setting})")?;
        row.answer_model.iter().try_for_each(|model| write!(f, ", {model}"))?;
        if row.repeat > 0 {
            write!(f, ", repeat {}", row.repeat)?;
        }
        judge.iter().try_for_each(|judge| write!(f, ", judge {judge}"))?;
        write!(f, ": {}", self.what)
    }
}
