//! A system's `grid`, spread into one table for each combination of its values.

use itertools::Itertools;
use memsweep_domain::Result;
use memsweep_domain::redact::Redactor;
use memsweep_domain::sweep::SystemTable;
use serde_json::Value;

use super::location::Location;

const MAX_VARIANTS: usize = 1000;
/// A longer value is named by its place in the list.
const MAX_SHOWN_LEN: usize = 40;

/// Each table comes with the end of its label, as in `@last=2@stem=true`.
pub(super) fn spread(
    table: &SystemTable,
    location: &Location<'_>,
) -> Result<Vec<(SystemTable, String)>> {
    let mut tables = vec![(table.clone(), String::new())];
    for (key, values) in &table.grid {
        let at_key = location.key("grid").key(key);
        if values.is_empty() {
            return Err(at_key.error(format!("the grid has no value for `{key}`")));
        }
        at_key.distinct(values)?;
        // The table has its own list for that, whose variants always share a memory.
        if key == "top_k" {
            let top_ks = serde_json::from_value(values.clone().into());
            let top_ks = top_ks.map_err(|_| at_key.error("`top_k` is a whole number above 0"))?;
            for (table, _) in &mut tables {
                table.top_k.clone_from(&top_ks);
            }
            continue;
        }
        if tables.len() * values.len() > MAX_VARIANTS {
            return Err(at_key.error("a grid has at most 1,000 combinations"));
        }
        let marks = marks(key, values);
        let vary =
            |((mut table, label), (value, mark)): ((SystemTable, String), (&Value, &String))| {
                table.set_option(key, value.clone());
                (table, label + mark)
            };
        tables =
            tables.into_iter().cartesian_product(values.iter().zip(&marks)).map(vary).collect();
    }
    Ok(tables)
}

/// What each value adds to a label. Labels match in any letter case, and are never redacted.
fn marks(key: &str, values: &[Value]) -> Vec<String> {
    if values.len() == 1 {
        return vec![String::new()];
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let are_distinct = values.iter().map(|it| text(it).to_lowercase()).all_unique();
    let mark = |(index, value): (usize, &Value)| {
        let text = text(value);
        let is_plain =
            text.len() <= MAX_SHOWN_LEN && !text.contains(char::is_control) && !value.is_object();
        if are_distinct && is_plain && Redactor::default().variable(key, &text) == text {
            format!("@{key}={text}")
        } else {
            format!("@{key}=#{}", index + 1)
        }
    };
    values.iter().enumerate().map(mark).collect()
}
