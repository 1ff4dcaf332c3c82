//! The papers' experiments, each a sweep file in `presets/`.

/// A sweep file that comes with memsweep.
#[derive(Debug, Clone, Copy)]
pub struct Preset {
    /// What `--preset` calls it.
    pub name: &'static str,
    /// The file.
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

/// Every preset.
pub const PRESETS: &[Preset] = presets![
    "subtlememory",
    "subtlememory-waterfall",
    "subtlememory-calibration",
    "memora-models",
    "memora-systems",
    "atlas"
];
