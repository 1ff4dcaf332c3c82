//! The sweep file's keys, from its JSON Schema.

use itertools::{Itertools, chain};
use serde_json::Value;

use super::{code, one_line, table};

const INTRODUCTION: &str = "\
`memsweep init` writes a file to start from. For an editor to complete and check it, save \
[the schema](sweep.schema.json), which `memsweep schema` prints, and begin the file with `#:schema ./sweep.schema.json`.

Names match in any letter case, except a model's own id. A list of one may be written without brackets, and durations as in \
`90s` or `2h`. Paths are relative to the file. The file and its prompts may be UTF-8 or UTF-16, of at most 1 MB each. A sweep \
may ask for at most 5,000,000 answers. An unknown key is an error.";

/// Each table's key, its heading, and its type in the schema.
const TABLES: [(&str, &str, &str); 6] = [
    ("answer", "[answer]", "AnswerTable"),
    ("benchmarks", "[[benchmarks]]", "BenchmarkTable"),
    ("systems", "[[systems]]", "SystemTable"),
    ("providers", "[providers.NAME]", "ProviderTable"),
    ("models", "[models.\"PROVIDER/MODEL\"]", "ModelTable"),
    ("prices", "[prices.\"PROVIDER/MODEL\"]", "PriceTable"),
];

pub(super) fn page(schema: &Value) -> Vec<String> {
    let keys = |of: &Value| {
        let is_table = |key: &str| of == schema && TABLES.iter().any(|(it, ..)| *it == key);
        let keys = of["properties"].as_object().unwrap().iter().filter(|(key, _)| !is_table(key));
        let row = |(key, it): (&String, &Value)| {
            [code(key), kinds(it, schema).join(", "), description(it)]
        };
        table(["Key", "Takes", "Meaning"], keys.map(row))
    };
    let section = |(_, heading, name): (&str, &str, &str)| {
        let of = &schema["definitions"][name];
        [format!("## `{heading}`"), description(of), keys(of)]
    };
    let head = ["# The sweep file".into(), description(schema), INTRODUCTION.into(), keys(schema)];
    chain(head, TABLES.into_iter().flat_map(section)).collect()
}

pub(super) fn description(schema: &Value) -> String {
    one_line(schema["description"].as_str().unwrap_or_else(|| panic!("no comment on {schema}")))
}

/// The words and the types that a schema allows.
fn kinds(of: &Value, root: &Value) -> Vec<String> {
    let list = |key: &str| of[key].as_array().into_iter().flatten();
    let referred = of["$ref"].as_str().and_then(|path| root.pointer(&path[1..]));
    let parts = chain!(referred, list("anyOf"), list("oneOf"), list("allOf"));
    let words = list("enum").chain([&of["const"]]).filter_map(Value::as_str).map(code);
    let named = chain(parts.flat_map(|part| kinds(part, root)), words).unique().collect_vec();
    let types = list("type").chain([&of["type"]]).filter_map(|it| match it.as_str()? {
        "null" => None,
        "array" => Some("a list"),
        "object" => Some("a table"),
        "string" => Some("text"),
        "boolean" => Some("true or false"),
        "integer" => Some("a whole number"),
        _ => Some("a number"),
    });
    if named.is_empty() { types.map(str::to_owned).collect() } else { named }
}
