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

/// A person at a terminal is asked. A script must have said yes, or have set a cap.
pub(crate) fn show_cost(estimate: &Estimate, yes: bool) -> Result<(), Error> {
    say(estimate::page(estimate));
    if yes || estimate.calls == 0 {
        return Ok(());
    }
    if std::io::stdin().is_terminal() {
        return if agrees("Run it?") { Ok(()) } else { Err(Error::other("nothing was run")) };
    }
    let error = BadInput::new("a preset asks before it spends, and there is no terminal to ask at");
    estimate.usd_left.map(drop).ok_or(error.hint("add --yes, or a cap with --budget-usd").into())
}
