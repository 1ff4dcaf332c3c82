//! The papers' experiments, each a sweep file in `presets/`, and their harnesses' choices, in `protocols.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::model::{Options, merge};
use memsweep_domain::overrides::ProtocolOverrides;
use memsweep_domain::plan::Setting;
use serde::Deserialize;
use serde_json::json;

#[derive(Debug, Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    pub text: &'static str,
}

impl Preset {
    /// The comment that it begins with.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

macro_rules! presets {
    ($($name:literal),+) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../presets/", $name, ".toml")) }),+]
    };
}

pub const PRESETS: &[Preset] = presets![
    "subtlememory",
    "subtlememory-waterfall",
    "subtlememory-calibration",
    "memora-models",
    "memora-systems",
    "atlas"
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Protocol {
    all: Options,
    systems: BTreeMap<String, Options>,
    #[serde(default)]
    readback: BTreeMap<String, Options>,
}

static PROTOCOLS: LazyLock<BTreeMap<String, Protocol>> = LazyLock::new(|| {
    toml::from_str(include_str!("../protocols.toml")).expect("protocols.toml is valid")
});

/// The options that a benchmark's paper gives a system, and how it treats it. `None` if the paper
/// protocol is the standard one.
pub fn paper(
    benchmark: &str,
    system: &str,
    setting: Setting,
) -> Option<(Options, ProtocolOverrides)> {
    let Protocol { all, systems, readback } = PROTOCOLS.get(benchmark)?;
    let readback = readback.get(system).filter(|_| setting == Setting::Readback);
    let mut choices = json!({ "options": {} });
    for layer in [Some(all), systems.get(system), readback].into_iter().flatten() {
        merge(&mut choices, layer);
    }
    let options = choices.as_object_mut()?.remove("options")?;
    Some(serde_json::from_value(json!([options, choices])).expect("protocols.toml is valid"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layer_changes_only_what_it_names() {
        let layout = |setting| paper("subtlememory", "mem0", setting).unwrap().1.layout.unwrap();
        let [search, readback] = [Setting::Search, Setting::Readback].map(layout);
        assert_eq!([search.entry, search.joiner], ["{n}. {time}: {text}", "\n\n"]);
        assert_eq!([readback.entry, readback.joiner], ["{n}. {text}", "\n"]);
        let (_, whole) = paper("memora", "full-context", Setting::Search).unwrap();
        assert_eq!(
            [40_960, 400_000].map(|it| whole.context_limit.unwrap().of(it)),
            [18_672, 200_000]
        );
    }

    #[test]
    fn every_table_can_be_read() {
        for (benchmark, protocol) in &*PROTOCOLS {
            for system in protocol.systems.keys().chain(protocol.readback.keys()) {
                let (_, overrides) = paper(benchmark, system, Setting::Readback).unwrap();
                assert!(overrides.layout.unwrap().entry.contains("{text}"));
            }
        }
    }
}
