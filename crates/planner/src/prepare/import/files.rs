//! Finding and reading the files of an import.

use std::path::{Path, PathBuf};

use memsweep_benchmarks::Benchmark;
use memsweep_domain::saved::Row;
use memsweep_domain::{BadInput, input};
use walkdir::WalkDir;

/// An export of a million rows is smaller.
const MAX_BYTES: u64 = 1 << 30;

pub(super) struct File {
    pub(super) path: PathBuf,
    /// The benchmark whose reference harness saved it. `None` for a plain file of answers.
    pub(super) of: Option<&'static dyn Benchmark>,
}

fn saved_by(file: &Path) -> Option<&'static dyn Benchmark> {
    let all = memsweep_benchmarks::all().iter().copied();
    all.into_iter().find(|it| it.harness().is_some_and(|harness| harness.saved(file)))
}

/// A file, or the saved runs in a folder. A JSON file that has been renamed is of `benchmark`.
pub(super) fn find(path: &Path, benchmark: Option<&str>) -> Result<Vec<File>, BadInput> {
    if !path.is_dir() {
        let is_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
        let named = benchmark.and_then(|name| memsweep_benchmarks::find(name).ok());
        let renamed = named.filter(|it| is_json && it.harness().is_some());
        // Other tools' files have such names too.
        let by_name = saved_by(path).filter(|_| named.is_none_or(|it| it.harness().is_some()));
        return Ok(vec![File { path: path.into(), of: by_name.or(renamed) }]);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let path = entry.map_err(|error| BadInput::new(error.to_string()))?.into_path();
        files.extend(
            saved_by(&path).filter(|_| path.is_file()).map(|it| File { path, of: Some(it) }),
        );
    }
    if files.is_empty() {
        let error = BadInput::new("there is no saved run of a reference harness in this folder");
        return Err(error.hint("to import a file of answers, name it").at(path.display()));
    }
    Ok(files)
}

impl File {
    pub(super) fn read(&self) -> Result<Vec<Row>, BadInput> {
        let rows = match self.of.and_then(|it| Some((it.about().name, it.harness()?))) {
            Some((name, harness)) => {
                harness.read(&self.path)?.into_iter().map(|row| adopt(row, name)).collect()
            }
            None => read_text(&self.path)
                .and_then(|text| {
                    memsweep_report::read_answers(&self.path.display().to_string(), &text)
                })
                .map_err(|error| error.at(self.path.display()))?,
        };
        if rows.is_empty() {
            return Err(BadInput::new("the file has no answers").at(self.path.display()));
        }
        Ok(rows)
    }
}

/// Gives a row memsweep's names for its benchmark and system.
fn adopt(mut row: Row, benchmark: &str) -> Row {
    let names = memsweep_data::published::of(benchmark).map(|published| &published.names);
    let ours = row.labels.system.as_ref().and_then(|theirs| names?.get(theirs));
    row.labels.system = ours.cloned().or(row.labels.system);
    row.labels.benchmark.get_or_insert_with(|| benchmark.to_owned());
    row
}

/// The questions that a file of errata names.
pub(super) fn read_errata(path: &Path) -> Result<Vec<Row>, BadInput> {
    let name = path.display().to_string();
    memsweep_report::read_errata(&name, &read_text(path).map_err(|error| error.at(&name))?)
}

fn read_text(path: &Path) -> Result<String, BadInput> {
    let unreadable = |error| BadInput::new(format!("cannot be read: {error}"));
    let about = path.metadata().map_err(unreadable)?;
    if about.len() > MAX_BYTES {
        return Err(BadInput::new("is larger than the limit of 1 GB"));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(BadInput::new("this is a workbook").hint("save it as CSV, in UTF-8"));
    }
    Ok(input::decode(&bytes)?.into_owned())
}
