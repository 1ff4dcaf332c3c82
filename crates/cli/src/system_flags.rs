//! `--system FILE.py`, `--option` and `--grid`.

use std::path::Path;

use itertools::{Itertools, chain};
use memsweep_domain::BadInput;
use memsweep_domain::plan::Access;
use memsweep_domain::sweep::SystemTable;
use memsweep_systems::bridge::{find_library, relative};
use serde_json::Value;

/// The table for a name that the sweep lacks: a built-in system, or Python as `FILE.py` or `MODULE`,
/// either with `:CLASS`. `folder` is the sweep's, and the name is from the current one.
pub(crate) fn new_table(given: String, folder: &Path) -> SystemTable {
    let (module, class) =
        given.trim().rsplit_once(':').map_or((given.trim(), None), |(a, b)| (a, Some(b)));
    let stem = module.strip_suffix(".py");
    // A dotted module is imported by its name, so that its relative imports work.
    let file =
        (stem.is_some() || !module.contains('.')).then(|| format!("{}.py", stem.unwrap_or(module)));
    let in_sweep = file.and_then(|file| from_folder(Path::new(&file), folder));
    let is_package = folder.join(module).join("__init__.py").is_file();
    let is_python = given.contains(['.', ':']) || in_sweep.is_some() || is_package;
    if !is_python || memsweep_systems::find(&given).is_ok() {
        return SystemTable { name: given, ..SystemTable::default() };
    }
    let short = class.or(stem.unwrap_or(module).rsplit('/').next()).unwrap_or_default();
    let is_taken = memsweep_systems::find(short).is_ok();
    SystemTable {
        name: if is_taken { format!("{short}.py") } else { short.to_owned() },
        module: Some(chain([in_sweep.as_deref().unwrap_or(module)], class).join(":")),
        ..SystemTable::default()
    }
}

/// `None` if there is no such file.
fn from_folder(file: &Path, folder: &Path) -> Option<String> {
    Some(relative(&file.canonicalize().ok()?, &Path::new(".").join(folder).canonicalize().ok()?))
}

/// Files such as `v1/mine.py` and `v2/mine.py` go by their paths.
pub(crate) fn label_namesakes(tables: &mut [SystemTable]) {
    let counts = tables.iter().map(|it| label(it).to_lowercase()).counts();
    for table in tables.iter_mut().filter(|it| counts[&label(it).to_lowercase()] > 1) {
        table.label = table.label.take().or_else(|| table.module.clone());
    }
}

fn label(table: &SystemTable) -> &str {
    table.label.as_ref().unwrap_or(&table.name)
}

/// `KEY=VALUE`, whose value is JSON, or else text.
pub(crate) fn parse_option(given: &str) -> Result<(String, Value), String> {
    split(given).map(|(key, value)| (key, parse_value(value)))
}

/// `KEY=A,B`, or `KEY=` and a JSON list.
pub(crate) fn parse_grid(given: &str) -> Result<(String, Vec<Value>), String> {
    let (key, values) = split(given)?;
    let as_json =
        serde_json::from_str(values).or_else(|_| serde_json::from_str(&format!("[{values}]")));
    let one_by_one = values.split(',').filter(|it| !it.trim().is_empty()).map(parse_value);
    Ok((key, as_json.unwrap_or_else(|_| one_by_one.collect())))
}

fn split(given: &str) -> Result<(String, &str), String> {
    let parts = given.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    parts.map(|(key, value)| (key.trim().to_owned(), value)).ok_or("write it as KEY=VALUE".into())
}

/// People also write values as Python does, and as text its `False` would be true.
fn parse_value(text: &str) -> Value {
    let json = match text.trim() {
        "True" | "TRUE" => "true".into(),
        "False" | "FALSE" => "false".into(),
        "None" => "null".into(),
        other if other.starts_with('.') => format!("0{other}"),
        other if other.starts_with("-.") => other.replacen('-', "-0", 1),
        other => other.into(),
    };
    serde_json::from_str(&json).unwrap_or_else(|_| text.trim().into())
}

/// Gives each option to the system that it names, as `SYSTEM.KEY`, or else to all that may have it.
pub(crate) fn apply(
    tables: &mut [SystemTable],
    options: Vec<(String, Value)>,
    grid: Vec<(String, Vec<Value>)>,
) -> Result<(), BadInput> {
    let keys = chain(options.iter().map(|it| &it.0), grid.iter().map(|it| &it.0));
    if let Some(key) = keys.duplicates().next() {
        let error = BadInput::new(format!("`{key}` is given twice"));
        return Err(error.hint(format!("give all its values at once, as in --grid {key}=A,B")));
    }
    for (given, value) in options {
        for (table, key) in takers(tables, &given, &value).map_err(|error| error.at("--option"))? {
            if key == "top_k" {
                return Err(BadInput::new("`top_k` is no option")
                    .at("--option")
                    .hint("give it as --top-k"));
            }
            table.grid.remove(key);
            table.set_option(key, value.clone());
        }
    }
    for (given, values) in grid {
        let first = values.first().unwrap_or(&Value::Null);
        for (table, key) in takers(tables, &given, first).map_err(|error| error.at("--grid"))? {
            table.grid.insert(key.to_owned(), values.clone());
        }
    }
    Ok(())
}

/// The tables that an option is for, each with its key there. If none takes it, all get it, so that
/// each says what it does take.
fn takers<'a, 'k>(
    tables: &'a mut [SystemTable],
    given: &'k str,
    value: &Value,
) -> Result<Vec<(&'a mut SystemTable, &'k str)>, BadInput> {
    if let Some((system, key)) = given.rsplit_once('.') {
        let known = tables.iter().map(label).join(", ");
        let is_named = |it: &&mut SystemTable| {
            label(it).eq_ignore_ascii_case(system) || it.module.as_deref() == Some(system)
        };
        let named = tables.iter_mut().filter(is_named).map(|it| (it, key)).collect_vec();
        let error = BadInput::new(format!("there is no system `{system}`"))
            .hint(format!("the systems are {known}"));
        return if named.is_empty() { Err(error) } else { Ok(named) };
    }
    let takes = |table: &SystemTable| match memsweep_systems::find(&table.name) {
        Ok(_) if table.is_own() => true,
        Err(_) => true,
        Ok(system) if given == "top_k" => system.about().access == Access::Ranked,
        Ok(_) if given.ends_with("model") && find_library(&table.name).is_ok() => true,
        Ok(system) => {
            system.configure(&[(given.to_owned(), value.clone())].into_iter().collect()).is_ok()
        }
    };
    let is_taken = tables.iter().any(takes);
    Ok(tables.iter_mut().filter(|it| !is_taken || takes(it)).map(|it| (it, given)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        for (given, values) in [
            ("x=1, b ,.5,-.5,None,False,.env", json!([1, "b", 0.5, -0.5, null, false, ".env"])),
            ("x=[1,2],[3,4]", json!([[1, 2], [3, 4]])),
            ("x=[1,2]", json!([1, 2])),
            (r#"x="a,b","1""#, json!(["a,b", "1"])),
        ] {
            assert_eq!(json!(parse_grid(given).unwrap().1), values, "{given}");
        }
    }
}
