//! `memsweep init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use memsweep_client::Error;
use memsweep_domain::BadInput;

use crate::output::say;

pub(crate) fn write(file: &Path) -> Result<(), Error> {
    let loaded =
        File::create_new(file).and_then(|mut file| file.write_all(include_bytes!("init.toml")));
    loaded.map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                BadInput::new("it exists already").hint("name another file")
            }
            _ => BadInput::new(format!("cannot be written: {error}")),
        }
        .at(file.display())
    })?;
    say(format!(
        "Wrote {0}. Edit it, then try a few questions:\n  memsweep run {0} --limit 5",
        file.display()
    ));
    Ok(())
}
