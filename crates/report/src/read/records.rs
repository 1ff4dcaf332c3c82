//! Finds the rows of a file of answers: a sheet, JSON lines, a JSON list, or lists within objects.

use std::collections::BTreeMap;

use heck::ToSnakeCase;
use memsweep_benchmarks::spreadsheet;
use memsweep_domain::BadInput;
use memsweep_domain::input::{excerpt, mend_surrogates};
use serde_json::{Deserializer, Value};

/// One row, whatever it was saved as.
pub(super) struct Record {
    pub(super) place: String,
    /// The key of the list that it is in, if it is in one.
    pub(super) group: String,
    /// By name in snake case.
    pub(super) cells: BTreeMap<String, Value>,
}

impl Record {
    /// A cell as trimmed text, or `None` if it is blank or missing.
    pub(super) fn text(&self, column: &str) -> Option<String> {
        let text = match self.cells.get(column)? {
            Value::Null => return None,
            Value::Array(list) if list.is_empty() => return None,
            Value::Array(list) if let [Value::String(text)] = &list[..] => text.trim().to_owned(),
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        (!text.is_empty()).then_some(text)
    }
}

/// A row is known by a column of `keys`. A sheet's header also has one of `values`.
pub(super) fn read(
    file: &str,
    text: &str,
    keys: &[&str],
    values: &[&str],
) -> Result<Vec<Record>, BadInput> {
    let text = text.trim_start_matches('\u{feff}');
    let start = text.trim_start();
    // A sheet's title may be in brackets.
    if start.strip_prefix('[').unwrap_or(start).trim_start().starts_with(['{', ']']) {
        return from_json(
            file,
            &mend_surrogates(text),
            Finder { keys, values, records: Vec::new() },
        );
    }
    let has_json = text.lines().any(|line| line.trim_start().starts_with(['{', '[']));
    let rows = spreadsheet::read(text, &[keys, values]).map_err(|error| match error.hint {
        None if has_json => error.hint("as JSON, write one object a row, and nothing else"),
        _ => error,
    });
    let record = |spreadsheet::Row { line, cells }| Record {
        place: format!("{file}:{line}"),
        group: String::new(),
        cells: cells.into_iter().map(|(name, cell)| (name, cell.into())).collect(),
    };
    Ok(rows.map_err(|error| error.at(file))?.into_iter().map(record).collect())
}

fn from_json(file: &str, text: &str, mut finder: Finder<'_>) -> Result<Vec<Record>, BadInput> {
    let mut values = Deserializer::from_str(text).into_iter::<Value>();
    let (mut line, mut counted) = (1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        (line, counted) = (line + text[counted..start].matches('\n').count(), start);
        let place = format!("{file}:{line}");
        let Some(value) = values.next() else { return Ok(finder.records) };
        let invalid = |error| BadInput::new(format!("not valid JSON: {error}")).at(&place);
        let (value, before) = (value.map_err(invalid)?, finder.records.len());
        let is_empty = value.as_array().is_some_and(Vec::is_empty);
        finder.search(value, &place, "", "")?;
        if finder.records.len() == before && !is_empty {
            return Err(finder.no_key().at(place));
        }
    }
}

struct Finder<'a> {
    keys: &'a [&'a str],
    values: &'a [&'a str],
    records: Vec<Record>,
}

impl Finder<'_> {
    /// A run's own object may have an `id` too, beside the list of its rows.
    fn is_row(&self, value: &Value) -> bool {
        let fields = || value.as_object().into_iter().flatten();
        let has = |names: &[&str]| {
            fields().any(|(name, it)| !it.is_object() && names.contains(&&*name.to_snake_case()))
        };
        let lists_rows = |it: &Value| it.as_array().into_iter().flatten().any(|it| self.is_row(it));
        has(self.keys) && (has(self.values) || !fields().any(|(_, it)| lists_rows(it)))
    }

    fn no_key(&self) -> BadInput {
        BadInput::new(format!("the row has no `{}`", self.keys[0]))
    }

    /// Passes over whatever holds no rows, such as a summary, but over nothing in a list of rows.
    fn search(
        &mut self,
        value: Value,
        line: &str,
        path: &str,
        group: &str,
    ) -> Result<(), BadInput> {
        let place = |path: &str| match path.trim_start_matches('.') {
            "" => line.to_owned(),
            path => format!("{line} at {}", excerpt(path, 200)),
        };
        let is_row = self.is_row(&value);
        match value {
            Value::Object(fields) if is_row => {
                let cells =
                    fields.into_iter().map(|(name, it)| (name.to_snake_case(), it)).collect();
                self.records.push(Record { place: place(path), group: group.to_owned(), cells });
            }
            Value::Object(fields) => {
                for (name, inner) in fields {
                    self.search(inner, line, &format!("{path}.{name}"), &name)?;
                }
            }
            Value::Array(items) => {
                let has_rows = items.iter().any(|item| self.is_row(item));
                for (index, item) in items.into_iter().enumerate() {
                    let path = format!("{path}[{index}]");
                    if has_rows && !self.is_row(&item) {
                        return Err(self.no_key().at(place(&path)));
                    }
                    self.search(item, line, &path, group)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
