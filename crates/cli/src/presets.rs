//! `memsweep presets`, and the look at its cost that a preset's run begins with.

use std::io::IsTerminal;

use memsweep_data::{PRESETS, Preset};
use memsweep_domain::{BadInput, input};
use memsweep_proto::v1::Estimate;

use crate::estimate;
use crate::outcome::Error;
use crate::output::{agrees, print, say, table};

pub(crate) fn find(name: &str) -> Result<&'static Preset, BadInput> {
    input::pick("preset", name, PRESETS, |preset| preset.name)
}

pub(crate) fn command(name: Option<&str>) -> Result<(), Error> {
    let rows = PRESETS.iter().map(|preset| [preset.name, preset.summary()].map(str::to_owned));
    match name {
        Some(name) => print(find(name)?.text),
        None => print(&table(["preset", ""], rows).unwrap_or_default()),
    }
}

/// Only a person at a terminal is asked.
pub(crate) fn show_cost(estimate: &Estimate, yes: bool) -> Result<(), Error> {
    say(estimate::page(estimate));
    let asks = !yes && estimate.calls > 0 && std::io::stdin().is_terminal();
    if asks && !agrees("Run it?") { Err(Error::other("nothing was run")) } else { Ok(()) }
}
