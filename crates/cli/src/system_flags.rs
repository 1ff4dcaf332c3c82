//! `--system FILE.py`, `--option` and `--grid`.

use std::path::Path;

use memsweep_domain::BadInput;
use memsweep_domain::sweep::SystemTable;
use memsweep_systems::bridge::{find_library, relative};
use serde_json::Value;

/// The table for a name that the sweep lacks: a built-in system, or Python as `FILE.py` or `MODULE`,
/// either with `:CLASS`. `folder` is the sweep's, and the name is from the current one.
pub(crate) fn new_table(given: String, folder: &Path) -> SystemTable {
    let (module, class) =
        given.trim().rsplit_once(':').map_or((given.trim(), None), |(a, b)| (a, Some(b)));
    let path = module.replace('.', "/");
    let candidates = [module.to_owned(), format!("{path}.py")];
    let file = candidates
        .iter()
        .map(Path::new)
        .find(|it| it.extension().is_some_and(|it| it == "py") && it.is_file());
    let is_module = given.contains(['.', ':'])
        || file.is_some()
        || folder.join(&path).join("__init__.py").is_file();
    if !is_module || memsweep_systems::find(&given).is_ok() {
        return SystemTable { name: given, ..SystemTable::default() };
    }
    let stem = Path::new(module.strip_suffix(".py").unwrap_or(module))
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let name = class.unwrap_or(&stem);
    let name =
        if memsweep_systems::find(name).is_ok() { format!("{name}.py") } else { name.to_owned() };
    // A dotted module is imported by its name, so that its relative imports work.
    let from_sweep = |file: &Path| {
        Some(relative(
            &file.canonicalize().ok()?,
            &Path::new(".").join(folder).canonicalize().ok()?,
        ))
    };
    let file = file
        .filter(|file| *file == Path::new(module) || !module.contains('.'))
        .and_then(from_sweep);
    let module = file.unwrap_or_else(|| module.to_owned())
        + &class.map(|it| format!(":{it}")).unwrap_or_default();
    SystemTable { name, module: Some(module), ..SystemTable::default() }
}

/// `KEY=VALUE`, whose value is JSON, or else text.
pub(crate) fn parse_option(given: &str) -> Result<(String, Value), String> {
    split(given).map(|(key, value)| (key, parse_value(value)))
}

/// `KEY=A,B`, or `KEY=` and a JSON list.
pub(crate) fn parse_grid(given: &str) -> Result<(String, Vec<Value>), String> {
    let one_by_one = |values: &str| {
        values.split(',').filter(|it| !it.trim().is_empty()).map(parse_value).collect()
    };
    split(given).map(|(key, values)| {
        (key, serde_json::from_str(values).unwrap_or_else(|_| one_by_one(values)))
    })
}

fn split(given: &str) -> Result<(String, &str), String> {
    let (key, value) = given
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value))
}

fn parse_value(text: &str) -> Value {
    // As text, Python's `False` would be true.
    match text.trim().to_lowercase().parse::<bool>() {
        Ok(flag) => flag.into(),
        Err(_) => serde_json::from_str(text).unwrap_or_else(|_| text.trim().into()),
    }
}

/// Gives each option to the system that it names, as `SYSTEM.KEY`, or else to all that may have it.
pub(crate) fn apply(
    tables: &mut [SystemTable],
    options: Vec<(String, Value)>,
    grid: Vec<(String, Vec<Value>)>,
) -> Result<(), BadInput> {
    for (given, value) in options {
        if given == "top_k" {
            return Err(BadInput::new("`top_k` is no option")
                .at("--option")
                .hint("give it as --top-k"));
        }
        for (table, key) in takers(tables, &given, &value) {
            table.grid.remove(key);
            table.set_option(key, value.clone());
        }
    }
    for (given, values) in grid {
        for (table, key) in takers(tables, &given, values.first().unwrap_or(&Value::Null)) {
            table.grid.insert(key.to_owned(), values.clone());
        }
    }
    Ok(())
}

/// If none takes it, all get it, so that each says what it does take.
fn takers<'a, 'k>(
    tables: &'a mut [SystemTable],
    given: &'k str,
    value: &Value,
) -> Vec<(&'a mut SystemTable, &'k str)> {
    let (system, own_key) = given.rsplit_once('.').unwrap_or_default();
    let is_named =
        |it: &SystemTable| it.label.as_ref().unwrap_or(&it.name).eq_ignore_ascii_case(system);
    if tables.iter().any(is_named) {
        return tables.iter_mut().filter(|it| is_named(it)).map(|it| (it, own_key)).collect();
    }
    let takes = |table: &SystemTable| match memsweep_systems::find(&table.name) {
        Err(_) => true,
        Ok(system) if given == "top_k" => {
            system.about().access == memsweep_domain::plan::Access::Ranked
        }
        Ok(_) if given.ends_with("model") && find_library(&table.name).is_ok() => true,
        Ok(system) => {
            system.configure(&[(given.to_owned(), value.clone())].into_iter().collect()).is_ok()
        }
    };
    let is_taken = tables.iter().any(takes);
    tables.iter_mut().filter(|it| !is_taken || takes(it)).map(|it| (it, given)).collect()
}
