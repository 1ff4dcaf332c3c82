//! Local runs that are suspended, as by Ctrl-Z, and so hold slots that other runs are waiting for.

use std::collections::{HashMap, HashSet};

use crate::scheduler::Workers;

/// About ten seconds. Ticks, unlike the clock, stand still while this process is suspended itself.
const MAX_SILENT_TICKS: u32 = 100;

/// By worker, for how many ticks it has been silent while another was not.
#[derive(Default)]
pub(super) struct Suspensions(HashMap<String, u32>);

impl Suspensions {
    /// Gives those among the `holders` of leases that have been silent for too long.
    pub(super) fn tick<'a>(
        &mut self,
        heard: &Workers,
        holders: impl Iterator<Item = &'a String>,
    ) -> HashSet<String> {
        let heard: HashSet<_> = heard.all().map(|(name, _)| name).collect();
        let silent = holders.filter(|name| !heard.is_empty() && !heard.contains(name));
        self.0 = silent
            .map(|name| (name.clone(), self.0.get(name).map_or(1, |ticks| ticks + 1)))
            .collect();
        self.0
            .iter()
            .filter(|(_, ticks)| **ticks > MAX_SILENT_TICKS)
            .map(|(name, _)| name.clone())
            .collect()
    }
}
