//! The Python package, the makers' bridges and their pins, so that a worker needs only its binary.

/// Each file's path in this folder, and its text.
pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The table of the makers' bridges.
pub const BRIDGES: &str = include_str!("bridges.toml");
