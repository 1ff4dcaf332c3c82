//! The papers' experiments, each a sweep file in `presets/`.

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
