//! A benchmark's reference harness, as far as its files go: saved runs, and prompts.

use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_domain::Reason;
use memsweep_domain::history::{Hit, Question, Session, When};
use memsweep_domain::job::{Stage, Verdict};
use memsweep_domain::plan::NamedTemplate;
use memsweep_domain::saved::{Row, RunLabels};
use serde_json::Value;

/// Reads and writes what a reference harness does.
pub trait Harness: Sync {
    /// Whether a file is, by its name, one from which a saved run is read.
    fn saved(&self, file: &Path) -> bool;

    fn read(&self, file: &Path) -> Result<Vec<Row>, BadInput>;

    /// The benchmark's data, if a saved run still lies in its checkout.
    fn data_beside(&self, file: &Path) -> Option<PathBuf>;

    /// The files that it would have saved, as relative path and text.
    fn write(&self, run: &Run<'_>) -> Vec<(String, String)>;

    /// A stage's prompt from its YAML file, by a key or the usual one.
    fn prompt(&self, _yaml: &str, _: Stage, _key: Option<&str>) -> Result<NamedTemplate, BadInput> {
        Err(BadInput::new("this benchmark's reference keeps no prompts in YAML"))
    }
}

/// One system's answers on one horizon, with one reader, once.
#[derive(Debug)]
pub struct Run<'a> {
    /// Unique among the sweep's runs, and safe as a file name.
    pub name: String,
    /// The run's full identity. It is written under the extra key `memsweep`, and read back from there.
    pub labels: RunLabels,
    pub horizon: &'a str,
    pub judges: Vec<&'a str>,
    pub time: &'a When,
    /// Only those with a scored answer.
    pub histories: Vec<HistoryResults<'a>>,
}

#[derive(Debug)]
pub struct HistoryResults<'a> {
    pub name: &'a str,
    pub sessions: &'a [Session],
    /// Only those that are scored.
    pub answers: Vec<Judged<'a>>,
}

#[derive(Debug)]
pub struct Judged<'a> {
    pub question: &'a Question,
    pub hits: Vec<Hit>,
    /// The hits as the reader saw them.
    pub context: String,
    pub answer: &'a str,
    pub votes: Vec<Vec<Result<&'a Verdict, Reason>>>,
    pub passed: Vec<bool>,
    /// The headline metric, from 0 to 1.
    pub score: f64,
}

impl Run<'_> {
    /// As in `20260104_194736`.
    pub(crate) fn stamp(&self) -> String {
        self.time.wall_clock().replace(['-', ':'], "").replace('T', "_")
    }
}

impl Judged<'_> {
    /// The main slice, or with a `dimension` such as `topic:`, that finer one.
    pub(crate) fn slice(&self, dimension: &str) -> Option<&str> {
        self.question.slices.iter().find_map(|slice| slice.strip_prefix(dimension))
    }

    /// The first verdict that the panel's decision on the only check agrees with.
    pub(crate) fn verdict(&self) -> Option<&Verdict> {
        let votes = self.votes.iter().flatten().flatten();
        votes.copied().find(|verdict| Some(&verdict.passed) == self.passed.first())
    }

    pub(crate) fn is_correct(&self) -> bool {
        !self.passed.contains(&false)
    }
}

/// A name that is safe as one component of a path.
pub fn file_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"-+@".contains(c), "_")
}

pub(crate) fn name_of(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The nearest folder above a file that has this path in it.
pub(crate) fn above(file: &Path, marks: &[&str]) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    let is_root = |folder: &&Path| marks.iter().any(|mark| folder.join(mark).is_dir());
    file.ancestors().find(is_root).map(Path::to_owned)
}

pub(crate) fn pretty(document: &Value) -> String {
    format!("{document:#}\n")
}

/// `part / whole`, or `None` if the whole is 0.
pub(crate) fn ratio(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// For each name that occurs, a summary of the answers that have it.
pub(crate) fn grouped<'a>(
    answers: &[&'a Judged<'a>],
    name: impl Fn(&'a Judged<'a>) -> Option<&'a str>,
    summary: impl Fn(&[&'a Judged<'a>]) -> Value,
) -> Value {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for answer in answers {
        if let Some(name) = name(answer) {
            groups.entry(name).or_default().push(*answer);
        }
    }
    groups.into_iter().map(|(name, group)| (name, summary(&group))).collect()
}
