//! Answers from elsewhere, made into a sweep.
//!
//! `files` reads them as rows, which say what data is needed; `index` finds each row's question, and
//! `matching` makes systems of them. `calibration` imports planted answers, and `errata` names questions.

mod calibration;
mod errata;
mod files;
mod index;
mod matching;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::Role;
use memsweep_domain::saved::{Row, UNKNOWN};
use memsweep_domain::sweep::{BenchmarkTable, List, Source, Sweep};

pub use self::calibration::Calibration;
pub(super) use self::errata::excluded;
use super::draft::Draft;

/// The user's flags, which override what the files say.
#[derive(Debug, Default)]
pub struct Given {
    /// The benchmark, for rows that name none or use a label.
    pub benchmark: Option<String>,
    pub path: Option<PathBuf>,
    pub system: Option<String>,
    pub model: Option<String>,
    /// Who is to judge them, in place of any saved verdicts.
    pub judges: Vec<String>,
    /// Whether the questions that no row is about are left out. Otherwise they have failed.
    pub subset: bool,
}

/// Rows that each name their benchmark, system and answer model.
pub struct Import {
    rows: Vec<Row>,
    /// For each benchmark, the dataset that was found next to its saved runs.
    data: BTreeMap<&'static str, PathBuf>,
    given: Given,
    /// Whether memsweep wrote the rows, so that they are believed where they say that none applies.
    is_planted: bool,
}

/// A name that [`Import::read`] has filled in.
fn named(name: Option<&String>) -> &str {
    name.map_or("", String::as_str)
}

/// Merged cells leave all but their first row blank, which would make a second system of the rest.
fn all_or_none_name_a_system(rows: &[Row]) -> Result<(), BadInput> {
    let any_does = rows.iter().any(|row| row.labels.system.is_some());
    match rows.iter().find(|row| any_does && row.labels.system.is_none()) {
        Some(row) => Err(BadInput::new("the row has no `system`, and others in its file do")
            .hint("fill it in on every row, or add --system")
            .at(&row.place)),
        None => Ok(()),
    }
}

/// A model keeps its first spelling, and repeats count from the lowest.
fn normalize_models_and_repeats(rows: &mut [Row]) {
    let first = rows.iter().map(|row| row.labels.repeat).min().unwrap_or(0);
    let mut spellings = BTreeMap::new();
    for Row { labels, .. } in rows {
        labels.repeat -= first;
        if let Some(model) = &mut labels.answer_model {
            let spelling = spellings.entry(model.to_lowercase()).or_insert_with(|| model.clone());
            model.clone_from(spelling);
        }
    }
}

impl Import {
    /// Reads files of answers, and the saved runs in folders.
    pub fn read(paths: &[PathBuf], given: Given) -> Result<Self, BadInput> {
        let (mut rows, mut data) = (Vec::new(), BTreeMap::new());
        let found = paths.iter().map(|path| files::find(path, given.benchmark.as_deref()));
        for file in found.flatten_ok() {
            let file = file?;
            let beside = |it: &dyn memsweep_benchmarks::Benchmark| {
                Some((it.about().name, it.harness()?.data_beside(&file.path)?))
            };
            data.extend(file.of.and_then(beside));
            let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
            let read = file.read()?;
            if given.system.is_none() {
                all_or_none_name_a_system(&read)?;
            }
            for mut row in read {
                let labels = &mut row.labels;
                let Some(benchmark) = labels.benchmark.take().or(given.benchmark.clone()) else {
                    let error = BadInput::new("the row does not say which benchmark it is of");
                    return Err(error.hint("add --benchmark").at(row.place));
                };
                labels.benchmark = Some(benchmark);
                labels.system =
                    given.system.clone().or(labels.system.take()).or(Some(stem.to_string()));
                let model = given.model.clone().or(labels.answer_model.take());
                labels.answer_model = model.or(Some(UNKNOWN.into()));
                rows.push(row);
            }
        }
        if rows.iter().all(|row| row.answer.trim().is_empty() && row.passed.is_none()) {
            return Err(BadInput::new("no row has an answer").hint("fill in the column `answer`"));
        }
        normalize_models_and_repeats(&mut rows);
        Ok(Self { rows, data, given, is_planted: false })
    }

    /// Gives `sweep` the benchmarks that the rows are of, and checks it. Its own tables say where
    /// their data is and how to reach a judge.
    pub fn resolve(
        &self,
        sweep: &mut Sweep,
        source: &Source,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Draft, BadInput> {
        let labels = self.rows.iter().map(|row| named(row.labels.benchmark.as_ref()));
        let tables = labels.unique_by(|it| it.to_lowercase()).map(|it| self.table(it, sweep));
        let benchmarks: Vec<_> = tables.collect::<Result<_, _>>()?;
        let names = benchmarks.iter().map(|table| table.name.to_lowercase()).unique().join("+");
        let repeats = self.rows.iter().map(|row| row.labels.repeat.saturating_add(1)).max();
        let own = std::mem::take(sweep);
        *sweep = Sweep {
            name: own.name.or(Some(format!("{names}-imported"))),
            budget_usd: own.budget_usd,
            repeats: repeats.and_then(NonZeroU32::new),
            stages: self.given.judges.is_empty().then(|| List(vec![Stage::Answer])),
            stop: own.stop,
            seed: own.seed,
            full_panel: own.full_panel,
            providers: own.providers,
            models: own.models,
            prices: own.prices,
            benchmarks,
            ..Sweep::default()
        };
        Draft::new(sweep, source, crate::Lock::default(), env, |_, root| {
            let models = self.rows.iter().map(|row| named(row.labels.answer_model.as_ref()));
            let reader = |name| Ok(Role { name: root.label(name)?, remote: None });
            Ok((models.unique().map(reader).collect::<Result<_, BadInput>>()?, Vec::new()))
        })
    }

    /// A label may be a benchmark's name or a table's label, and either may end in `@PROMPT`.
    fn table(&self, label: &str, sweep: &Sweep) -> Result<BenchmarkTable, BadInput> {
        let stem = label.rsplit_once('@').map_or(label, |(stem, _)| stem);
        let own = sweep.benchmarks.iter().find(|table| {
            let called = table.label.as_ref().unwrap_or(&table.name);
            [label, stem].iter().any(|it| it.eq_ignore_ascii_case(called))
        });
        let rows = self.rows.iter();
        let rows =
            rows.filter(|row| named(row.labels.benchmark.as_ref()).eq_ignore_ascii_case(label));
        let benchmark = memsweep_benchmarks::find(own.map_or(stem, |table| &table.name));
        let benchmark = benchmark.or_else(|error| match &self.given.benchmark {
            Some(name) => memsweep_benchmarks::find(name).map_err(|error| error.at("--benchmark")),
            None => Err(error
                .hint("for a label, add --benchmark, or --sweep with the file that has it")
                .at(rows.clone().next().map_or("", |row| &row.place))),
        })?;
        let horizons: Option<Vec<_>> =
            rows.map(|row| Some(row.horizon.as_ref()?.to_lowercase())).collect();
        let (name, own) = (benchmark.about().name, own.cloned().unwrap_or_default());
        Ok(BenchmarkTable {
            name: name.to_owned(),
            label: Some(if label.eq_ignore_ascii_case(name) { name } else { label }.to_owned()),
            path: self.given.path.clone().or(own.path).or(self.data.get(name).cloned()),
            horizons: horizons.map(|all| List(all.into_iter().unique().collect())).or(own.horizons),
            judges: Some(List(self.given.judges.clone())),
            prompts: None,
            ..own
        })
    }
}
