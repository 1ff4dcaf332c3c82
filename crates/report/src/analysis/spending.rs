//! What all of a store's sweeps have spent. Each call is in exactly one row.

use std::collections::BTreeMap;

use memsweep_domain::SpendKey;
use memsweep_domain::money::Usd;
use memsweep_store::{BilledCall, CallFilter, Ledger, Result};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Spending {
    pub(crate) by: Vec<SpendKey>,
    /// Each with its value for those keys, which is `None` for an unknown owner or no tags.
    pub(crate) rows: Vec<(Vec<Option<String>>, Sums)>,
    pub(crate) total: Sums,
}

/// As in a report's `cost`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub(crate) paid: Usd,
    pub(crate) held: Usd,
    pub(crate) calls: u64,
    pub(crate) unpriced_calls: u64,
    /// Those that `held` is for.
    pub(crate) unknown_calls: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
}

impl Spending {
    pub(crate) fn new(ledger: &Ledger, filter: &CallFilter, by: &[SpendKey]) -> Result<Self> {
        let (mut rows, mut total) = (BTreeMap::<Vec<_>, Sums>::new(), Sums::default());
        ledger.each_billed_call(filter, |call| {
            rows.entry(by.iter().map(|key| value(&call, *key)).collect()).or_default().add(&call);
            total.add(&call);
            Ok(())
        })?;
        Ok(Self { by: by.to_vec(), rows: rows.into_iter().collect(), total })
    }
}

impl Sums {
    fn add(&mut self, call: &BilledCall) {
        let (is_served, usage) = (call.state == "served", call.usage.unwrap_or_default());
        self.paid = self.paid + call.cost.unwrap_or_default();
        self.held = self.held + call.held.unwrap_or_default();
        self.calls += u64::from(is_served);
        self.unpriced_calls += u64::from(is_served && call.cost.or(call.held).is_none());
        self.unknown_calls += u64::from(call.held > Some(Usd(0)));
        self.input_tokens += u64::from(usage.input_tokens);
        self.output_tokens += u64::from(usage.output_tokens);
    }
}

pub(crate) fn value(call: &BilledCall, key: SpendKey) -> Option<String> {
    match key {
        SpendKey::Sweep => Some(call.sweep.clone()),
        SpendKey::Owner => call.owner.clone(),
        SpendKey::Tag => (!call.tags.is_empty()).then(|| call.tags.join(",")),
        SpendKey::Provider => call.model.split('/').next().map(str::to_owned),
        SpendKey::Account => Some(call.account.clone()),
        SpendKey::Model => Some(call.model.clone()),
        SpendKey::Day => call.time.get(.."2027-01-31".len()).map(str::to_owned),
        SpendKey::Month => call.time.get(.."2027-01".len()).map(str::to_owned),
    }
}
