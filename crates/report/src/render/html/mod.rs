//! Writes the report as one HTML file that needs no network.
//!
//! The page holds its data and a script that draws it. The script puts all text in text nodes,
//! never in markup, and the content security policy lets it load nothing.

use itertools::Itertools;
use serde_json::{Value, json};

use super::report::provenance_lines;
use crate::analysis::explorer::Explorer;
use crate::analysis::report::Report;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("style.css");
/// Joined into one module, dependencies first.
const SCRIPT: [&str; 5] = [
    include_str!("dom.js"),
    include_str!("charts.js"),
    include_str!("sections.js"),
    include_str!("explorer.js"),
    include_str!("main.js"),
];

pub(super) fn write(report: &Report, Explorer { index: mut data, details }: Explorer) -> String {
    data.insert("report".into(), json!(report));
    data.insert("made_with".into(), provenance_lines(&report.provenance).into());
    let script =
        |packed| format!("<script type=\"text/plain\" class=\"history\">{packed}</script>");
    // Only `<` can end a script early, and JSON has it only inside strings.
    let data = Value::Object(data).to_string().replace('<', "\\u003c");
    let (top, bottom) = PAGE.split_once("</body>").expect("the page has a body");
    let top = top.replace("</head>", &format!("<style>{STYLE}</style></head>"));
    format!(
        "{top}<script type=\"application/json\" id=\"data\">{data}</script>\n{}\n<script type=\"module\">{}</script></body>{bottom}",
        details.iter().map(script).join("\n"),
        SCRIPT.iter().map(|file| without_imports(file)).join("\n"),
    )
}

/// The files import each other for the linter's sake. Once they are joined, the imports must go.
fn without_imports(file: &str) -> String {
    let is_import = |statement: &str| statement.lines().any(|line| line.starts_with("import "));
    file.split_inclusive(";\n").filter(|statement| !is_import(statement)).collect()
}
