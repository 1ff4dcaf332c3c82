//! Prices: a sweep's own, for a model or for all of a provider, and then the list's.

use std::collections::BTreeMap;

use memsweep_domain::BadInput;
use memsweep_domain::model::ModelName;
use memsweep_domain::money::Price;
use memsweep_domain::sweep::{PriceTable, Pricing};

use super::location::Location;
use super::providers::{Endpoint, Providers};

/// A sweep's own tables, checked, by `provider/model` or by `provider`.
pub(super) struct Prices(BTreeMap<String, PriceTable>);

/// A model's price. `listed` says that it is from the built-in list.
pub(super) struct ResolvedPrice {
    pub(super) price: Price,
    pub(super) lacks_output: bool,
    pub(super) listed: bool,
}

impl Prices {
    pub(super) fn new(
        tables: &BTreeMap<String, PriceTable>,
        location: &Location<'_>,
        providers: &Providers<'_>,
    ) -> Result<Self, BadInput> {
        let entry = |(given, table): (&String, &PriceTable)| {
            let provider = Some(given.trim().to_lowercase()).filter(|name| providers.exists(name));
            let name = provider.map_or_else(|| given.parse().map(|m: ModelName| m.to_string()), Ok);
            let entry = name.and_then(|name| table.price().map(|_| (name, table.clone())));
            entry.map_err(|error| location.key(given).annotate(error))
        };
        let entries: Vec<_> = tables.iter().map(entry).collect::<Result<_, _>>()?;
        location.distinct(entries.iter().map(|(name, _)| name))?;
        Ok(Self(entries.into_iter().collect()))
    }

    pub(super) fn find(&self, model: &ModelName, endpoint: &Endpoint) -> Option<ResolvedPrice> {
        let own = self.0.get(&model.to_string()).or_else(|| self.0.get(&model.provider));
        let (table, listed) = match (own, endpoint.pricing) {
            (Some(own), _) => (own, false),
            (None, Pricing::Listed) => (memsweep_data::price(endpoint.known_as?, &model.id)?, true),
            (None, Pricing::Free) => {
                return Some(ResolvedPrice {
                    price: Price::default(),
                    lacks_output: false,
                    listed: false,
                });
            }
            (None, Pricing::Unpriced) => return None,
        };
        Some(ResolvedPrice {
            price: table.price().ok()?,
            lacks_output: table.lacks_output(),
            listed,
        })
    }

    /// The tables that price none of these models.
    pub(super) fn unused<'a>(
        &'a self,
        models: &'a [ModelName],
    ) -> impl Iterator<Item = &'a String> {
        let used =
            |name: &String| models.iter().any(|m| m.provider == *name || m.to_string() == *name);
        self.0.keys().filter(move |name| !used(name))
    }
}
