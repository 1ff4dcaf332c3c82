//! Reading the run folders of SubtleMemory's harness.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{NamedTemplate, Setting};
use memsweep_domain::saved::{Passed, Row, RunLabels};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::artifacts::{self, ANSWERS, SEARCHES, SNAPSHOT, VERDICTS};
use super::prompts;
use crate::harness::{Harness, Run, above, name_of};
use crate::load::{json, records};

pub(super) struct Results;

/// How the reference's reasons begin when it could not read its judge, and counted the answer wrong.
const UNREAD: [&str; 3] = ["Judge failed after", "Judge returned an empty", "Judge response "];

/// A line of the verdicts or of the answers.
#[derive(Deserialize)]
#[serde(expecting = "a result, as an object")]
struct Line {
    question_id: String,
    question: Option<String>,
    predicted_answer: Option<String>,
    final_score: Option<bool>,
    judge_label: Option<String>,
    judge_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Snapshot {
    system_id: Option<String>,
    memsweep: Option<RunLabels>,
}

#[derive(Deserialize)]
#[serde(expecting = "a search, as an object")]
struct Search {
    question_id: String,
    retrieval_status: Option<String>,
}

impl Harness for Results {
    /// A run that was never judged has only its answers.
    fn saved(&self, file: &Path) -> bool {
        name_of(file) == VERDICTS
            || (name_of(file) == ANSWERS && !file.with_file_name(VERDICTS).exists())
    }

    fn read(&self, file: &Path) -> Result<Vec<Row>, BadInput> {
        let Snapshot { system_id, memsweep } = beside(file, SNAPSHOT)?;
        let path = std::path::absolute(file).unwrap_or_else(|_| file.into());
        let is_readback = path.parent().is_some_and(|it| name_of(it).ends_with("-readback"));
        let setting = is_readback.then_some(Setting::Readback);
        let labels =
            memsweep.unwrap_or(RunLabels { system: system_id, setting, ..RunLabels::default() });
        let failed: HashSet<_> = beside::<Vec<Search>>(file, SEARCHES)?
            .into_iter()
            .filter(|it| matches!(it.retrieval_status.as_deref(), Some("error" | "unsupported")))
            .map(|search| search.question_id)
            .collect();
        let mut rows = Vec::new();
        records::each(file, |place, line: Line| {
            rows.push(Row { place: place.to_owned(), labels: labels.clone(), ..line.row(&failed) });
            Ok(())
        })?;
        Ok(rows)
    }

    fn data_beside(&self, file: &Path) -> Option<PathBuf> {
        above(file, &["data/subtlememory"])
    }

    fn write(&self, run: &Run<'_>) -> Vec<(String, String)> {
        run.histories.iter().flat_map(|history| artifacts::of(run, history)).collect()
    }

    fn prompt(
        &self,
        yaml: &str,
        stage: Stage,
        key: Option<&str>,
    ) -> Result<NamedTemplate, BadInput> {
        prompts::read(yaml, stage, key)
    }
}

fn beside<T: DeserializeOwned + Default>(file: &Path, name: &str) -> Result<T, BadInput> {
    let other = file.with_file_name(name);
    if other.exists() { json::read(&other) } else { Ok(T::default()) }
}

impl Line {
    fn row(self, failed_searches: &HashSet<String>) -> Row {
        let grounds = self.judge_reason.unwrap_or_default();
        let is_unread = self.judge_label.is_some_and(|label| label == "UNKNOWN")
            || UNREAD.iter().any(|start| grounds.starts_with(start));
        // What was answered without its context must not be judged again as the system's answer.
        let search_failed = failed_searches.contains(&self.question_id);
        let flag = if search_failed {
            Some("the search failed")
        } else {
            is_unread.then_some("the judge gave no verdict")
        };
        Row {
            question_id: self.question_id,
            question: self.question,
            answer: self
                .predicted_answer
                .filter(|it| !search_failed && !it.starts_with("Error: "))
                .unwrap_or_default(),
            passed: self.final_score.map(Passed::All),
            grounds,
            flag: flag.map(str::to_owned),
            ..Row::default()
        }
    }
}
