//! Prices: a sweep's own, for a model or for all of a provider, and then the list's.

use std::collections::BTreeMap;

use memsweep_domain::model::ModelName;
use memsweep_domain::plan::Pricing;
use memsweep_domain::sweep::PriceTable;
use memsweep_domain::{Day, Result};

use super::location::Location;
use super::providers::{Endpoint, Providers};

/// A sweep's own tables, checked, by `provider/model` or by `provider`.
pub(super) struct Prices(BTreeMap<String, PriceTable>);

impl Prices {
    pub(super) fn new(
        tables: &BTreeMap<String, PriceTable>,
        location: &Location<'_>,
        providers: &Providers<'_>,
    ) -> Result<Self> {
        let entry = |(given, table): (&String, &PriceTable)| {
            let provider = Some(given.trim().to_lowercase()).filter(|name| providers.exists(name));
            let name = provider.map_or_else(|| given.parse().map(|m: ModelName| m.to_string()), Ok);
            let entry =
                name.and_then(|name| table.price_on(Day::today()).map(|_| (name, table.clone())));
            entry.map_err(|error| location.key(given).annotate(error))
        };
        let entries: Vec<_> = tables.iter().map(entry).collect::<Result<_, _>>()?;
        location.distinct(entries.iter().map(|(name, _)| name))?;
        Ok(Self(entries.into_iter().collect()))
    }

    /// A model's price, and whether it is the catalogue's.
    pub(super) fn find(
        &self,
        model: &ModelName,
        endpoint: &Endpoint,
    ) -> Option<(PriceTable, bool)> {
        let own = self.0.get(&model.to_string()).or_else(|| self.0.get(&model.provider));
        let free = PriceTable { input: Some(0.0), output: Some(0.0), ..PriceTable::default() };
        let (table, listed) = match (own, endpoint.pricing) {
            (Some(own), _) => (own, false),
            (None, Pricing::Listed) => {
                (memsweep_data::catalogue().price(endpoint.known_as?, &model.id)?, true)
            }
            (None, Pricing::Free) => (&free, false),
            (None, Pricing::Unpriced) => return None,
        };
        Some((table.clone(), listed))
    }

    /// The tables that price none of these models.
    pub(super) fn unused(&self, models: &[ModelName]) -> impl Iterator<Item = &String> {
        let used =
            |name: &String| models.iter().any(|m| m.provider == *name || m.to_string() == *name);
        self.0.keys().filter(move |name| !used(name))
    }
}
