//! From a sweep file to a plan that can be submitted. This runs where the data is: on the client.
//!
//! [`describe_systems`] asks the user's own programs what they are.
//! [`resolve`] reports every error that it can without the data, before any download.
//! [`Draft::load`] reads the data, and gives a [`Submission`].

mod benchmarks;
mod bridged;
mod draft;
mod grid;
mod import;
mod location;
mod models;
mod prices;
mod providers;
mod rejudge;
mod retirement;
mod role_variables;
mod submission;
mod substitutes;
mod systems;
mod text_file;

pub use self::bridged::{describe_systems, missing_sources};
pub use self::draft::{Draft, MAX_REPEATS, resolve};
pub use self::import::{Calibration, Given, Import};
pub(crate) use self::location::label;
pub use self::location::sweep_name;
pub use self::rejudge::{add_note, rejudge};
pub use self::role_variables::fill_from_env;
pub use self::submission::Submission;
pub use self::text_file::read_text;
