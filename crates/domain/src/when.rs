use std::fmt;
use std::str::FromStr;

use jiff::fmt::temporal::Pieces;

use crate::BadInput;

/// An ISO 8601 date, with a time of day and an offset only where the data gives them.
///
/// Nothing is filled in or converted, so a system gets the date that the benchmark wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct When(Pieces<'static>);

impl When {
    /// The moment this many seconds after 1970 began, in UTC.
    pub fn from_unix(seconds: i64) -> Self {
        Self(jiff::civil::date(1970, 1, 1).into()).later(seconds)
    }

    /// Seconds since 1970, reading a missing time as midnight and a missing offset as UTC.
    pub fn unix_seconds(&self) -> i64 {
        let offset = self.0.to_numeric_offset().map_or(0, jiff::tz::Offset::seconds);
        let epoch = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
        self.civil().duration_since(epoch).as_secs() - i64::from(offset)
    }

    /// This many seconds on, for a service that needs a time of day.
    pub fn later(&self, seconds: i64) -> Self {
        let moment = self.civil().saturating_add(jiff::SignedDuration::from_secs(seconds));
        Self(self.0.clone().with_date(moment.date()).with_time(moment.time()))
    }

    /// As in `2025-06-01T09:30:00`: what a clock there showed.
    pub fn wall_clock(&self) -> String {
        self.civil().strftime("%Y-%m-%dT%H:%M:%S").to_string()
    }

    /// As in `9:30 am on 1 June, 2025`.
    pub fn in_words(&self) -> String {
        self.civil().strftime("%-I:%M %P on %-d %B, %Y").to_string()
    }

    /// The wall clock with its offset, or `Z` if it has none.
    pub fn rfc3339(&self) -> String {
        let minutes = self.0.to_numeric_offset().map_or(0, |offset| offset.seconds() / 60);
        let sign = if minutes < 0 { '-' } else { '+' };
        match minutes.abs() {
            0 => format!("{}Z", self.wall_clock()),
            ahead => format!("{}{sign}{:02}:{:02}", self.wall_clock(), ahead / 60, ahead % 60),
        }
    }

    fn civil(&self) -> jiff::civil::DateTime {
        self.0.date().to_datetime(self.0.time().unwrap_or_default())
    }
}

impl FromStr for When {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let pieces = Pieces::parse(text.trim()).map_err(|_| {
            BadInput::new(format!("`{text}` is not a date"))
                .hint("write it as 2025-06-01 or 2025-06-01T09:30:00+08:00")
        })?;
        Ok(Self(pieces.into_owned()))
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::serde_as_text!(When);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_the_data_gives_and_no_more() {
        for text in ["2025-06-01", "2025-04-01T10:01:36", "2025-04-01T10:01:36+08:00"] {
            assert_eq!(text.parse::<When>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn counts_the_offset() {
        assert_eq!("1970-01-02T08:00:00+08:00".parse::<When>().unwrap().unix_seconds(), 86_400);
    }

    #[test]
    fn a_moment_for_a_service_stays_on_its_own_day() {
        let moment = |text: &str| text.parse::<When>().unwrap().later(60).rfc3339();
        assert_eq!(moment("2025-06-01"), "2025-06-01T00:01:00Z");
        assert_eq!(moment("2025-06-01T01:00:00.5-03:30"), "2025-06-01T01:01:00-03:30");
    }

    #[test]
    fn refuses_dates_that_could_mean_two_days() {
        assert!("01/02/2025".parse::<When>().is_err());
    }
}
