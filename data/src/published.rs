//! The papers' own figures, in `published/`, under memsweep's names for systems and slices.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::plan::Setting;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    pub source: String,
    pub judges: Vec<String>,
    pub questions: BTreeMap<String, usize>,
    /// Maps the reference harness's system names to memsweep's.
    pub names: BTreeMap<String, String>,
    /// Why a run of ours can differ, however it is set up.
    pub reasons: Vec<Reason>,
    pub tables: Vec<Table>,
}

/// A known cause of a difference.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub text: String,
    /// The systems that it affects. `None` is all.
    pub systems: Option<Vec<String>>,
    /// The answer prompt that it affects. `None` is any.
    pub prompt: Option<String>,
}

/// A table of scores, with a row for each system and a column for each slice.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub horizon: String,
    pub setting: Setting,
    pub answer_model: String,
    pub metric: String,
    pub slices: Vec<String>,
    /// A figure from 0 to 100 for each slice. A name ends in `+reasoning` if the model was told to.
    pub systems: BTreeMap<String, Vec<f64>>,
}

static ALL: LazyLock<[(&str, Published); 5]> = LazyLock::new(|| {
    [
        ("atlas", include_str!("../published/atlas.toml")),
        ("beam", include_str!("../published/beam.toml")),
        ("personamem", include_str!("../published/personamem.toml")),
        ("memora", include_str!("../published/memora.toml")),
        ("subtlememory", include_str!("../published/subtlememory.toml")),
    ]
    .map(|(name, text)| (name, toml::from_str(text).expect("the published figures are valid")))
});

pub fn of(benchmark: &str) -> Option<&'static Published> {
    ALL.iter().find(|(name, _)| *name == benchmark).map(|(_, published)| published)
}
