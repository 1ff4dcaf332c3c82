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
mod failure;
mod format;
pub mod history;
pub mod input;
pub mod job;
mod key;
mod lanes;
pub mod model;
pub mod money;
mod origin;
pub mod overrides;
pub mod plan;
pub mod redact;
pub mod saved;
mod served;
pub mod service;
pub mod sweep;
mod when;

pub use failure::{Failure, Reason};
pub use format::Format;
pub use input::BadInput;
pub use key::Key;
pub use lanes::LaneFilter;
pub use served::{is_model_asked_for, is_same_model};

/// Implements serde for a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse()
                    .map_err(|error: $crate::BadInput| serde::de::Error::custom(error.inline()))
            }
        }
    };
}

/// Defines an enum with one word for each case: the same in files, flags, the ledger and reports.
macro_rules! words {
    (
        $(#[$meta:meta])*
        $type:ident as $kind:literal { $($(#[$case_meta:meta])* $case:ident = $word:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type { $($(#[$case_meta])* $case,)+ }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$case),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$case => $word,)+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::BadInput;

            fn from_str(given: &str) -> Result<Self, Self::Err> {
                $crate::input::pick($kind, given, Self::ALL, |case| case.as_str()).copied()
            }
        }

        $crate::serde_as_text!($type);
    };
}

pub(crate) use {serde_as_text, words};

/// Leaves a field out of the JSON while it has its default, so that adding a field changes no key.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
