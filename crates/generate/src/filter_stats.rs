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
pub(crate) struct FilterStats(RefCell<BTreeMap<Filter, PassRate>>);

impl FilterStats {
    /// Counts a verdict, and hands it back.
    pub(crate) fn note(&self, filter: Filter, passes: bool) -> bool {
        let mut rates = self.0.borrow_mut();
        let rate = rates.entry(filter).or_insert_with(|| {
            let stage = format!("{:?}", filter.0).to_lowercase();
            PassRate { stage, filter: filter.1, tried: 0, passed: 0 }
        });
        rate.tried += 1;
        rate.passed += u64::from(passes);
        passes
    }

    pub(crate) fn rates(self) -> Vec<PassRate> {
        self.0.into_inner().into_values().collect()
    }
}
