//! A sweep that runs with no key and no network: three small model-written worlds, in Atlas's layout.

use std::path::Path;
use std::{fs, io};

pub const SWEEP: &str = include_str!("../sample/sweep.toml");

const WORLDS: [(&str, &str); 3] = [
    ("benchmark_bakery.json", include_str!("../sample/simple_test_set/benchmark_bakery.json")),
    ("benchmark_choir.json", include_str!("../sample/simple_test_set/benchmark_choir.json")),
    ("benchmark_survey.json", include_str!("../sample/simple_test_set/benchmark_survey.json")),
];

/// Writes the data, so that the `path` in [`SWEEP`] resolves against `folder`.
pub fn write(folder: &Path) -> io::Result<()> {
    let split = folder.join("simple_test_set");
    fs::create_dir_all(&split)?;
    WORLDS.iter().try_for_each(|(name, json)| fs::write(split.join(name), json))
}

/// Whether a history of this name is one of the sample's.
pub fn has_world(name: &str) -> bool {
    WORLDS.iter().any(|(file, _)| file.strip_suffix(".json") == Some(name))
}
