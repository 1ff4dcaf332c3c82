//! How much passes each filter.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Seeds,
    Variants,
    Sessions,
    Questions,
    Assembly,
}

/// A stage, and what must be true to pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Filter(pub(crate) Stage, pub(crate) &'static str);

/// Every kind of question has to pass it.
pub(crate) const NO_LEAK: Filter = Filter(Stage::Questions, "does not give its answer away");

#[derive(Debug, Clone, Serialize)]
pub struct PassRate {
    /// `seeds`, `variants`, `sessions`, `questions` or `assembly`.
    pub stage: String,
    pub filter: &'static str,
    pub tried: u64,
    pub passed: u64,
}

#[derive(Default)]
pub(crate) struct FilterStats(RefCell<BTreeMap<Filter, (u64, u64)>>);

impl FilterStats {
    /// Counts a verdict, and hands it back.
    pub(crate) fn note(&self, filter: Filter, passes: bool) -> bool {
        let mut counts = self.0.borrow_mut();
        let (tried, passed) = counts.entry(filter).or_default();
        *tried += 1;
        *passed += u64::from(passes);
        passes
    }

    pub(crate) fn rates(self) -> Vec<PassRate> {
        let rate = |(Filter(stage, filter), (tried, passed))| PassRate {
            stage: format!("{stage:?}").to_lowercase(),
            filter,
            tried,
            passed,
        };
        self.0.into_inner().into_iter().map(rate).collect()
    }
}
