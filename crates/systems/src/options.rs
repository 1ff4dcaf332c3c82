//! A system's options are a struct to the system, and an open map to everyone else.

use memsweep_domain::model::Options;
use memsweep_domain::{BadInput, Failure, input};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads what a user wrote.
pub(crate) fn parse<T: DeserializeOwned>(options: &Options) -> Result<T, BadInput> {
    serde_path_to_error::deserialize(Value::Object(options.clone())).map_err(|error| {
        let (key, mut bad) =
            (error.path().to_string(), input::from_serde(&error.inner().to_string()));
        if !bad.cause.starts_with("unknown key") {
            bad.cause = format!("option `{key}`: {}", bad.cause);
        }
        bad
    })
}

/// Reads what [`to_map`] wrote.
pub(crate) fn from_map<T: DeserializeOwned>(options: &Options) -> Result<T, Failure> {
    parse(options).map_err(Failure::internal)
}

pub(crate) fn to_map(options: &impl Serialize) -> Options {
    match serde_json::to_value(options) {
        Ok(Value::Object(map)) => map,
        _ => unreachable!("options are a plain struct"),
    }
}
