//! The page as one document, with its style and script inside.
//!
//! The script puts all text in text nodes, never in markup. The content security policy runs
//! nothing else, and lets the page reach its own server at most.

use std::sync::LazyLock;

use axum::response::Html;
use itertools::Itertools;
use memsweep_domain::Key;
use serde_json::Value;

const PAGE: &str = include_str!("../assets/page.html");
const STYLE: &str = include_str!("../assets/style.css");
/// Joined into one module, dependencies first.
const SCRIPT: [&str; 14] = [
    include_str!("../assets/dom.js"),
    include_str!("../assets/format.js"),
    include_str!("../assets/address.js"),
    include_str!("../assets/source.js"),
    include_str!("../assets/bars.js"),
    include_str!("../assets/boards.js"),
    include_str!("../assets/sections.js"),
    include_str!("../assets/question.js"),
    include_str!("../assets/explorer.js"),
    include_str!("../assets/progress.js"),
    include_str!("../assets/revision.js"),
    include_str!("../assets/sweeps.js"),
    include_str!("../assets/compare.js"),
    include_str!("../assets/main.js"),
];

/// Takes what [`memsweep_report::PagePart::Whole`] gives. The file needs no network.
pub fn single_file(mut whole: Value) -> String {
    // Outside the JSON, they are not parsed until a question is opened.
    let histories = whole["histories"].take();
    let histories = histories.as_array().into_iter().flatten().filter_map(Value::as_str);
    let histories =
        histories.map(|it| format!("<script type=\"text/plain\" class=\"history\">{it}</script>"));
    // Only `<` can end a script early, and JSON has it only inside strings.
    let json = whole.to_string().replace('<', "\\u003c");
    document(
        "'none'",
        &format!(
            "<script type=\"application/json\" id=\"data\">{json}</script>\n{}",
            histories.format("\n")
        ),
    )
}

pub(crate) fn live() -> Html<&'static str> {
    static LIVE: LazyLock<String> = LazyLock::new(|| document("'self'", ""));
    Html(&LIVE)
}

fn document(may_reach: &str, data: &str) -> String {
    // No text within the data can hold the data's own hash.
    let nonce = Key::of_bytes(data.as_bytes());
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; \
         connect-src {may_reach}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    let (top, bottom) = PAGE.split_once("</body>").expect("the page has a body");
    let top = top
        .replace("POLICY", &policy)
        .replace("</head>", &format!("<style nonce=\"{nonce}\">{STYLE}</style></head>"));
    let script = SCRIPT.iter().map(|file| without_imports(file)).join("\n");
    format!(
        "{top}{data}\n<script type=\"module\" nonce=\"{nonce}\">{script}</script></body>{bottom}"
    )
}

/// The files import each other for the linter's sake. Once they are joined, the imports must go.
fn without_imports(file: &str) -> String {
    let is_import = |statement: &str| statement.lines().any(|line| line.starts_with("import "));
    file.split_inclusive(";\n").filter(|statement| !is_import(statement)).collect()
}
