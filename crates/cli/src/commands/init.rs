//! `memsweep init` and `presets`, which give a sweep file to start from.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use memsweep_client::Error;
use memsweep_data::PRESETS;
use memsweep_domain::BadInput;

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

pub(crate) fn presets(name: Option<&str>) -> Result<(), Error> {
    let rows = PRESETS.iter().map(|preset| [preset.name, preset.summary()].map(str::to_owned));
    match name {
        Some(name) => print(find_preset(name)?.text),
        None => print(&table(["preset", ""], rows).unwrap_or_default()),
    }
}
