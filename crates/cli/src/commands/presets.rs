//! `memsweep presets`.

use memsweep_client::Error;
use memsweep_data::PRESETS;

use crate::output::{print, table};
use crate::sweep::find_preset;

pub(crate) fn command(name: Option<&str>) -> Result<(), Error> {
    let rows = PRESETS.iter().map(|preset| [preset.name, preset.summary()].map(str::to_owned));
    match name {
        Some(name) => print(find_preset(name)?.text),
        None => print(&table(["preset", ""], rows).unwrap_or_default()),
    }
}
