//! The paper protocol: each paper's choices, for whatever the sweep does not set.

use memsweep_domain::BadInput;
use memsweep_domain::plan::{Protocol, SystemVariant};
use memsweep_domain::sweep::{Sweep, SystemTable};

use super::location::Location;
use crate::lock::Lock;

/// The benchmarks whose papers are followed. One that is misspelt is refused later.
fn papers(sweep: &Sweep) -> impl Iterator<Item = &'static str> {
    let tables = sweep.benchmarks.iter().filter(|_| sweep.protocol == Protocol::Paper);
    tables.filter_map(|table| Some(memsweep_benchmarks::find(&table.name).ok()?.about().name))
}

/// The sweep's systems, with the papers' options where it gives none.
pub(super) fn tables(
    sweep: &Sweep,
    location: &Location<'_>,
    lock: &mut Lock,
) -> Result<Vec<SystemTable>, BadInput> {
    let fill = |(index, table): (usize, &SystemTable)| {
        let name = table.name.trim().to_lowercase();
        let mut wanted = papers(sweep).map(|paper| {
            let options = lock.paper_options(paper, &name);
            (
                paper,
                options.into_iter().filter(|(key, _)| !table.sets_option(key)).collect::<Vec<_>>(),
            )
        });
        let (first, options) = wanted.next().unwrap_or_default();
        if let Some((other, _)) = wanted.find(|(_, theirs)| *theirs != options) {
            let cause = format!("the papers of {first} and {other} set `{name}` up differently");
            return Err(location
                .key(index)
                .annotate(BadInput::new(cause).hint("run a sweep for each")));
        }
        let mut table = table.clone();
        table.options.extend(options);
        Ok(table)
    };
    sweep.systems.iter().enumerate().map(fill).collect()
}

pub(super) fn set_overrides(sweep: &Sweep, systems: &mut [SystemVariant], lock: &mut Lock) {
    for system in systems {
        let (name, setting) = (&system.setup.name, system.setting);
        let overrides =
            |paper: &str| Some((paper.into(), lock.paper_overrides(paper, name, setting)?));
        system.overrides = papers(sweep).filter_map(overrides).collect();
    }
}
