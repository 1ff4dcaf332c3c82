//! Files of many records, which are read a part at a time.

use std::fs::OpenOptions;
use std::io::{Seek, SeekFrom, Write};

use memsweep_benchmarks::Selection;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixtures::{Data, refuses, seeded};
use crate::longmemeval::{FILE, instance};

/// A record whose last session says this.
fn saying(index: usize, text: &str) -> Value {
    let mut record = instance(&format!("q{index}"), "multi-session");
    record["haystack_sessions"][0][0]["content"] = text.into();
    record
}

/// Some 2 MB, a record a line after the bracket's own.
fn long_file() -> String {
    let records: Vec<_> = (0..100).map(|n| saying(n, &"x".repeat(20_000)).to_string()).collect();
    format!("[\n{}\n]", records.join(",\n"))
}

#[test]
fn a_history_is_handed_over_before_the_rest_of_the_file_is_read() {
    let (data, text) = (Data::empty("longmemeval"), long_file());
    data.write(FILE, &text);
    // Each history renames a later one, which shows only if that was still unread.
    let mut file = OpenOptions::new().write(true).open(data.path(FILE)).unwrap();
    let mut names = Vec::new();
    let rename = &mut |history: memsweep_domain::history::History| {
        if let Some(offset) = text.find(&format!("\"q{}\"", names.len() + 10)) {
            file.seek(SeekFrom::Start(offset as u64)).unwrap();
            file.write_all(b"\"z").unwrap();
        }
        names.push(history.name);
    };
    data.benchmark.load(&data.path(FILE), &Selection::default(), rename).unwrap();
    assert_eq!(names.iter().filter(|name| name.starts_with('z')).count(), 90);
}

#[test]
fn a_fault_far_into_a_file_has_its_own_line_and_column() {
    let (data, text) = (Data::empty("longmemeval"), long_file());
    let broken = text.replace("\"q70\"", "?");
    let column = broken.lines().nth(71).unwrap().find(":?").unwrap() + 2;
    refuses(data.write(FILE, &broken), &format!("{FILE}:72:{column}:"), "not valid JSON");
    let (one_line, place) = (broken.replace('\n', " "), broken.find(":?").unwrap() + 2);
    refuses(data.write(FILE, one_line), &format!("{FILE}:1:{place}:"), "not valid JSON");

    let mut bytes = text.clone().into_bytes();
    bytes[text.find("q70").unwrap()] = 0xe9;
    refuses(data.write(FILE, bytes), &format!("{FILE}:72:"), "not valid UTF-8");
}

#[test]
fn what_is_not_a_list_of_records_is_refused() {
    let (data, record) = (Data::empty("longmemeval"), saying(0, "x").to_string());
    let deep = format!("{{\"x\":{}{},", "[".repeat(64), "]".repeat(64));
    for (text, cause) in [
        (String::new(), "holds no records"),
        ("[ ]".into(), "holds no records"),
        ("[7]".into(), "expected a question, as an object"),
        (format!("[{record}"), "the JSON is cut off"),
        (format!("[{record},"), "the JSON is cut off"),
        (format!("[{}", &record[..40]), "the JSON is cut off"),
        (format!("[{record},]"), "not valid JSON"),
        (format!("[{record} {record}]"), "expected `,` or `]`"),
        (format!("[{record}] x"), "trailing characters"),
        (record.replacen('{', &deep, 1), "nests more than 64 levels"),
    ] {
        refuses(data.write(FILE, text), FILE, cause);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

    #[test]
    fn records_come_back_whole_wherever_a_read_ends(
        lengths in prop::collection::vec(0..9_000_usize, 1..6),
        as_lines: bool,
        as_utf16: bool,
    ) {
        let texts: Vec<_> = lengths.iter().map(|&length| "é\"]🙂\n".repeat(length)).collect();
        let records = texts.iter().enumerate().map(|(index, text)| saying(index, text));
        let text = if as_lines {
            records.map(|record| record.to_string()).collect::<Vec<_>>().join("\r\n\r\n")
        } else {
            format!("{:#}", json!(records.collect::<Vec<_>>()))
        };
        let text = format!("\u{feff}{text}");
        let utf16 = || text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let data = Data::empty("longmemeval");
        data.write(FILE, if as_utf16 { utf16() } else { text.as_bytes().to_vec() });
        let read = data.histories().into_iter().map(|of| of.sessions[3].turns[0].text.clone());
        prop_assert!(read.eq(texts));
    }
}
