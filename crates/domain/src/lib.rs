//! The concepts of memsweep as plain types. No I/O.
//!
//! - [`history`]: what a benchmark holds, and the part of it that a system may see.
//! - [`sweep`]: the file that a user writes.
//! - [`plan`]: that file with every default filled in and its data named by hash.
//! - [`job`]: the stages, what each is given and what it gives back.
//! - [`model`], [`call`] and [`money`]: providers, one request to one of them, and what it costs.
//! - [`service`]: hosted memory systems, and the journal of writing to one.
//! - [`bridge`]: systems that run as programs of their own.
//! - [`overrides`]: where a paper's protocol differs. [`saved`]: answers that were given elsewhere.
//! - [`redact`]: withholding secrets from every output.
//! - [`input`]: reading what people write, and telling them what is wrong with it.

pub mod bridge;
pub mod call;
pub mod certificate;
mod day;
mod dependencies;
mod failure;
mod format;
pub mod history;
pub mod input;
pub mod job;
mod key;
mod lanes;
mod macros;
pub mod model;
pub mod money;
mod origin;
pub mod overrides;
pub mod plan;
pub mod redact;
pub mod saved;
mod secrets;
mod served;
pub mod service;
mod spending;
mod state;
pub mod sweep;
mod when;

pub use day::Day;
pub use failure::{Failure, Reason};
pub use format::Format;
pub use input::{BadInput, Result};
pub use key::{Key, is_default};
pub use lanes::LaneFilter;
pub(crate) use macros::{serde_as_text, words};
pub use served::{is_model_asked_for, is_same_model};
pub use spending::SpendKey;
pub use state::State;
