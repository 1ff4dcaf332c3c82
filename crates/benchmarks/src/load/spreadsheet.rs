//! Parses CSV as spreadsheet programs save it, with any common delimiter.

use std::collections::HashMap;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord};
use heck::ToSnakeCase;
use itertools::Itertools;
use memsweep_domain::{BadInput, input};

use super::json::{read_bytes, unreadable};

/// A title and a few notes may come before the header.
const MAX_ROWS_BEFORE_HEADER: usize = 20;

pub struct Row {
    pub line: usize,
    pub cells: HashMap<String, String>,
}

impl Row {
    /// Empty if there is no such column.
    pub fn get(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// The same as [`read`], for a file.
pub(crate) fn read_file(file: &Path, needed: &[&[&str]]) -> Result<Vec<Row>, BadInput> {
    let bytes = read_bytes(file).map_err(|error| unreadable(file, &error))?;
    input::decode(&bytes)
        .and_then(|text| read(&text, needed))
        .map_err(|error| error.at(file.display()))
}

/// Finds the first row that has one name of each `needed` column, and gives the non-blank rows below.
pub fn read(text: &str, needed: &[&[&str]]) -> Result<Vec<Row>, BadInput> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    for delimiter in *b",;\t|" {
        let mut reader = ReaderBuilder::new();
        let reader = reader.delimiter(delimiter).has_headers(false).flexible(true);
        let mut records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
        let names = |record: StringRecord| record.iter().map(str::to_snake_case).collect_vec();
        let mut above = records.by_ref().take(MAX_ROWS_BEFORE_HEADER).map(names);
        if let Some(header) = above
            .find(|names| needed.iter().all(|it| names.iter().any(|name| it.contains(&&**name))))
        {
            return rows(&text, &header, records);
        }
    }
    let error = BadInput::new(format!(
        "no row names the columns `{}`",
        needed.iter().map(|names| names[0]).dedup().join("` and `")
    ));
    Err(if text.starts_with("PK") { error.hint("save the workbook as CSV") } else { error })
}

fn rows(
    text: &str,
    header: &[String],
    records: impl Iterator<Item = StringRecord>,
) -> Result<Vec<Row>, BadInput> {
    if let Some(twice) = header.iter().filter(|name| !name.is_empty()).duplicates().next() {
        return Err(BadInput::new(format!("two columns are called `{twice}`")));
    }
    let is_blank = |cell: &str| cell.trim().is_empty();
    let mut rows = Vec::new();
    for record in records.filter(|record| !record.iter().all(is_blank)) {
        let (line, rest) = start(text, &record);
        let fail = |cause, hint| Err(BadInput::new(format!("line {line} {cause}")).hint(hint));
        if !record.iter().skip(header.len()).all(is_blank) {
            let hint = "put quotes round a cell that holds the separator";
            return fail("has more cells than the header", hint);
        }
        // After an unclosed quote the parser would swallow the following rows as one cell.
        let is_closed = |cell: &str| rest.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        if !record.iter().filter(|cell| cell.contains('\n')).all(is_closed) {
            let hint = "close it, and double each quote inside";
            return fail("opens a quote that is never closed", hint);
        }
        if !record.iter().map(str::to_snake_case).eq(header.iter().cloned()) {
            let cells = record.iter().pad_using(header.len(), |_| "").map(str::to_owned);
            let cells = header.iter().cloned().zip(cells).collect();
            rows.push(Row { line, cells });
        }
    }
    Ok(rows)
}

/// A record's line number and the text from there on. The parser's own position points at any empty
/// lines before the record.
fn start<'a>(text: &'a str, record: &StringRecord) -> (usize, &'a str) {
    let at = record.position().map_or([1, 0], |at| [at.line(), at.byte()]);
    let [line, byte] = at.map(|n| n.try_into().unwrap_or(0));
    let rest = text.get(byte..).unwrap_or_default();
    (line + rest.len() - rest.trim_start_matches('\n').len(), rest)
}

#[cfg(test)]
mod tests {
    fn read(text: &str) -> Result<Vec<String>, String> {
        let rows = super::read(text, &[&["row_id"], &["b"]]).map_err(|error| error.cause)?;
        Ok(rows.iter().map(|row| format!("{}={}", row.get("row_id"), row.get("b"))).collect())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for saved in [
            "row_id,b\n1,\"x,;\ny\"\n2,z\n",
            "\u{feff}sep=;\r\nMy sheet;;\r\n;;\r\n Row ID ;B;\r\n1;\"x,;\r\ny\";\r\n;;\r\n\r\n2;z;\r\n",
            "b\tnote\trow-id\r\"x,;\ry\"\t\t1\rb\tnote\trow-id\rz\thm\t2",
        ] {
            assert_eq!(read(saved).unwrap(), ["1=x,;\ny", "2=z"], "{saved:?}");
        }
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        assert_eq!(read("row_id,c\n1,2").unwrap_err(), "no row names the columns `row_id` and `b`");
        assert_eq!(read("row_id,b,B\n").unwrap_err(), "two columns are called `b`");
        assert_eq!(read("row_id,b\n\n1,x,y").unwrap_err(), "line 3 has more cells than the header");
        for rows in ["1,\"x\n2,y\n", "1,\"x \"\"y\"\"\n2,y\n", "1,\"x,1\n2,said \"12\",1\n"] {
            let refusal = read(&format!("row_id,b,c\n{rows}")).unwrap_err();
            assert_eq!(refusal, "line 2 opens a quote that is never closed");
        }
    }
}
