//! What memsweep knows before a sweep says anything: datasets, providers and the sample.
//!
//! - [`datasets`]: the benchmarks' data, each pinned to a commit in `datasets.toml`.
//! - [`Cache`]: downloads that data, checks it and keeps it.
//! - [`providers`] and [`model`]: the defaults in `providers.toml`.
//! - [`Environment`]: which of the user's keys goes with which of their addresses.
//! - [`price`]: the list prices in `prices.toml`.
//! - [`PRESETS`], [`paper`] and [`published`]: the papers' experiments, choices and figures.
//! - [`sample`]: a sweep and its data that need no key and no network.

mod archive;
mod cache;
mod dataset;
mod download;
mod entry;
mod environment;
mod error;
mod known;
mod papers;
mod prices;
pub mod published;
pub mod sample;

pub use cache::Cache;
pub use dataset::{Dataset, datasets};
pub use environment::Environment;
pub use error::FetchError;
pub use known::{
    KnownProvider, Retired, RoleVariables, bare_name, find_model, model, providers, retired,
};
pub use papers::{PRESETS, Preset, paper};
pub use prices::{is_uncertain, price, price_as_served, prices_dated};
