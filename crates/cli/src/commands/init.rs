//! `memsweep init`, `schema` and `presets`, which help to write a sweep file.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use memsweep_client::Error;
use memsweep_data::PRESETS;
use memsweep_domain::BadInput;
use memsweep_domain::sweep::Sweep;
use schemars::Schema;
use schemars::generate::SchemaSettings;

use crate::output::{print, say, table};
use crate::sweep::find_preset;

pub(crate) fn write(file: &Path) -> Result<(), Error> {
    let (text, name) = (include_bytes!("init.toml"), file.display());
    let written = File::create_new(file).and_then(|mut file| file.write_all(text));
    let explain = |error: io::Error| match error.kind() {
        ErrorKind::AlreadyExists => BadInput::new("it exists already").hint("name another file"),
        _ => BadInput::new(format!("cannot be written: {error}")),
    };
    written.map_err(|error| explain(error).at(&name))?;
    say(format!(
        "Wrote {name}. Edit it, then try a few questions:\n  memsweep run {name} --limit 5"
    ));
    Ok(())
}

/// In draft 7, the newest that TOML editors know.
pub(crate) fn schema() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Sweep>()
}

pub(crate) fn presets(name: Option<&str>) -> Result<(), Error> {
    let rows = PRESETS.iter().map(|preset| [preset.name, preset.summary()].map(str::to_owned));
    match name {
        Some(name) => print(find_preset(name)?.text),
        None => print(&table(["preset", ""], rows).unwrap_or_default()),
    }
}
