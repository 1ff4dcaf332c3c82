//! A day of the calendar, in UTC.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::BadInput;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(Date);

impl Day {
    pub fn today() -> Self {
        Self(Offset::UTC.to_datetime(jiff::Timestamp::now()).date())
    }

    /// Negative if that day is earlier.
    pub fn days_until(self, other: Self) -> i32 {
        (other.0 - self.0).get_days()
    }
}

impl FromStr for Day {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let error =
            |_| BadInput::new(format!("`{text}` is not a date")).hint("write it as 2027-01-31");
        text.trim().parse().map(Self).map_err(error)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Day {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// In TOML it may be written with or without quotes.
impl<'de> Deserialize<'de> for Day {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Datetime(date) => date.to_string(),
            other => other.type_str().to_owned(),
        };
        text.parse().map_err(|error: BadInput| de::Error::custom(error.inline()))
    }
}
