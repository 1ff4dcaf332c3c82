//! The report as one page that needs no network.
//!
//! The page is its data and a script that draws it. No text is ever written as markup: the script
//! puts it in text nodes, and the page's policy lets it load nothing.

mod explorer;

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_store::{Error, Ledger};
use serde_json::json;

use crate::redacted::Revision;
use crate::{Report, page, trace};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("style.css");
/// One module, in the order of dependence.
const SCRIPT: [&str; 5] = [
    include_str!("dom.js"),
    include_str!("charts.js"),
    include_str!("sections.js"),
    include_str!("explorer.js"),
    include_str!("main.js"),
];

pub(crate) fn write(
    ledger: &Ledger,
    revision: &Revision,
    report: &Report,
) -> Result<String, Error> {
    let (mut questions, mut details, mut reporting) = (Vec::new(), Vec::new(), BTreeMap::new());
    for history in trace::histories(ledger, revision) {
        let history = history?;
        let (listed, packed) = explorer::read(&history, details.len())?;
        questions.extend(listed);
        details.push(format!("<script type=\"text/plain\" class=\"history\">{packed}</script>"));
        reporting.insert(&history.variant.label, history.benchmark.about().reporting);
    }
    let data = json!({
        "report": report,
        "reporting": reporting,
        "made_with": page::made_with(&report.provenance),
        "judges": revision.plan.benchmarks.iter().map(|b| (&b.label, b.judges.iter().map(|j| &j.name).collect_vec())).collect::<BTreeMap<_, _>>(),
        "columns": explorer::columns(&revision.plan),
        "questions": questions,
    });
    // Only `<` can end a script early, and JSON has it only inside strings.
    let data = data.to_string().replace('<', "\\u003c");
    let (top, bottom) = PAGE.split_once("</body>").expect("the page has a body");
    let top = top.replace("</head>", &format!("<style>{STYLE}</style></head>"));
    Ok(format!(
        "{top}<script type=\"application/json\" id=\"data\">{data}</script>\n{}\n<script type=\"module\">{}</script></body>{bottom}",
        details.join("\n"),
        SCRIPT.iter().map(|file| without_links(file)).join("\n"),
    ))
}

/// The files import from each other so that they can be linted. In one module they need not.
fn without_links(file: &str) -> String {
    let statements = file.split_inclusive(";\n");
    statements
        .filter(|statement| !statement.lines().any(|line| line.starts_with("import ")))
        .collect()
}
