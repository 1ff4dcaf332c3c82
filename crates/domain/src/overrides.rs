//! Where a paper's protocol or a sweep departs from the standard protocol, for one system and benchmark.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::history::Query;
use crate::model::Decoding;

/// Fields that are not set follow the standard protocol.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProtocolOverrides {
    pub top_k: Option<NonZeroUsize>,
    /// Neither the system nor the reader is told the day on which a question is asked.
    pub hides_date: bool,
    pub layout: Option<Layout>,
    /// How much of a whole history the reader is shown.
    #[serde(rename = "allowance")]
    pub context_limit: Option<ContextLimit>,
    pub answer: Option<Decoding>,
    pub judge: Option<Decoding>,
}

impl ProtocolOverrides {
    /// A question as the system and the reader get it.
    pub fn query(&self, query: &Query) -> Query {
        Query { text: query.text.clone(), date: query.date.clone().filter(|_| !self.hides_date) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// One hit, with placeholders: `{n}`, `{text}`, `{session}`, `{date}`, `{time}` and `{score}`.
    pub entry: String,
    pub joiner: String,
    pub if_empty: String,
    /// If set, this is the answer when there are none, and no model is asked.
    pub answer_if_empty: Option<String>,
}

/// A number of tokens that depends on a model's window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ContextLimit {
    percent: u32,
    less: u32,
    at_most: u32,
}

impl ContextLimit {
    /// With 70%, less 10,000, a window of 40,960 gives 18,672.
    pub fn of(self, window: u32) -> usize {
        let share = (window as usize).saturating_mul(self.percent as usize) / 100;
        share.saturating_sub(self.less as usize).min(self.at_most as usize)
    }
}
