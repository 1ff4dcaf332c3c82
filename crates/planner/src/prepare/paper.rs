//! The paper protocol: each benchmark's own choices, laid under what the sweep says.

use memsweep_domain::BadInput;
use memsweep_domain::plan::{Protocol, Setting, SystemVariant};
use memsweep_domain::sweep::{Sweep, SystemTable};

use super::place::Place;

/// The benchmarks whose papers are followed. One that is misspelt is refused later.
fn papers(sweep: &Sweep) -> impl Iterator<Item = &'static str> {
    let tables = sweep.benchmarks.iter().filter(|_| sweep.protocol == Protocol::Paper);
    tables.filter_map(|table| Some(memsweep_benchmarks::find(&table.name).ok()?.about().name))
}

/// The sweep's systems, with the papers' options where it gives none.
pub(super) fn tables(sweep: &Sweep, place: &Place<'_>) -> Result<Vec<SystemTable>, BadInput> {
    let fill = |(index, table): (usize, &SystemTable)| {
        let is_open = |key: &String| {
            !table.options.contains_key(key)
                && table.search_options.as_ref().is_none_or(|given| !given.contains_key(key))
        };
        let name = table.name.trim().to_lowercase();
        let mut wanted = papers(sweep).map(|paper| {
            let options = memsweep_data::paper(paper, &name, Setting::Search).unwrap_or_default().0;
            (paper, options.into_iter().filter(|(key, _)| is_open(key)).collect::<Vec<_>>())
        });
        let (first, options) = wanted.next().unwrap_or_default();
        if let Some((other, _)) = wanted.find(|(_, theirs)| *theirs != options) {
            let cause = format!("the papers of {first} and {other} set `{name}` up differently");
            return Err(place.key(index).blame(BadInput::new(cause).hint("run a sweep for each")));
        }
        let mut table = table.clone();
        table.options.extend(options);
        Ok(table)
    };
    sweep.systems.iter().enumerate().map(fill).collect()
}

pub(super) fn give_overrides(sweep: &Sweep, systems: &mut [SystemVariant]) {
    for system in systems {
        let (name, setting) = (&system.setup.name, system.setting);
        let overrides =
            |paper: &str| Some((paper.into(), memsweep_data::paper(paper, name, setting)?.1));
        system.overrides = papers(sweep).filter_map(overrides).collect();
    }
}
