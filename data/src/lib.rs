//! What memsweep knows before a sweep says anything: datasets, providers and the sample.
//!
//! - [`datasets`]: the benchmarks' data, each pinned to a commit in `datasets.toml`.
//! - [`Cache`]: downloads that data, checks it and keeps it.
//! - [`providers`]: the defaults in `providers.toml`.
//! - [`Environment`]: which of the user's keys goes with which of their addresses.
//! - [`catalogue`]: models' prices, windows and last days.
//! - [`PRESETS`], [`paper`] and [`published`]: the papers' experiments, choices and figures.
//! - [`sample`]: a sweep and its data that need no key and no network.

mod archive;
mod cache;
mod catalogue;
mod dataset;
mod download;
mod entry;
mod environment;
mod error;
mod known;
mod litellm;
mod names;
mod papers;
mod prices;
pub mod published;
pub mod sample;

pub use cache::Cache;
pub use catalogue::{Catalogue, CatalogueFile, Listing, catalogue};
pub use dataset::{Dataset, datasets, datasets_of};
pub use download::download;
pub use environment::Environment;
pub use error::FetchError;
pub use known::{KnownProvider, RoleVariables, provider_at, providers};
pub use litellm::TABLE_URL;
pub use names::{bare_name, find_model};
pub use papers::{PRESETS, Preset, paper};
pub use prices::{is_uncertain, price_as_served};
