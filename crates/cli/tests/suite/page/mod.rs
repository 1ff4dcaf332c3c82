//! The web page in a real browser, its API, and what goes in a paper.

mod api;
mod file;
mod live;
mod paper;

use serde_json::{Value, json};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const DOWN: &str = "\u{e015}";

/// What would break out of markup, a table, TeX or a spreadsheet's cell.
const HOSTILE: &str = r"=1 </script><img src=x onerror=alert(1)><!-- \input{x} $&% | [a](b)";

fn phone() -> Value {
    json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": true})
}
