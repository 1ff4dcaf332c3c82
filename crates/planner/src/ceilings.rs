//! The operator's limits and budget, which no sweep can exceed.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use memsweep_domain::BadInput;
use memsweep_domain::model::{Limits, Model, ModelName, Origin};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::plan::Plan;
use memsweep_domain::sweep::PriceTable;
use serde::Deserialize;

/// The `[ceilings]` table of a coordinator's settings. The default sets none.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Table")]
pub struct Ceilings {
    /// Covers all sweeps together, since renaming a sweep would escape a cap for each. Only calls
    /// at the operator's prices count, so that a sweep's made-up price cannot use it up.
    pub budget: Option<Usd>,
    /// Limits, and prices by model id. A sweep that gave its own prices could give them as 0.
    providers: BTreeMap<Origin, (Limits, BTreeMap<String, Price>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    budget_usd: Option<f64>,
    #[serde(default)]
    providers: Vec<ProviderTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProviderTable {
    origin: Origin,
    rpm: Option<NonZeroU64>,
    tpm: Option<NonZeroU64>,
    input_tpm: Option<NonZeroU64>,
    output_tpm: Option<NonZeroU64>,
    concurrency: Option<NonZeroU32>,
    #[serde(default)]
    prices: BTreeMap<String, PriceTable>,
}

impl TryFrom<Table> for Ceilings {
    type Error = BadInput;

    fn try_from(table: Table) -> Result<Self, BadInput> {
        let mut providers = BTreeMap::new();
        for ProviderTable { origin, rpm, tpm, input_tpm, output_tpm, concurrency, prices } in
            table.providers
        {
            let price = |(id, table): (String, PriceTable)| {
                if table.lacks_output() {
                    let cause = format!("the price of `{id}` needs `output`, which may be 0");
                    return Err(BadInput::new(cause));
                }
                Ok((id, table.price()?))
            };
            let prices = prices.into_iter().map(price).collect::<Result<_, BadInput>>()?;
            let limits = Limits { rpm, tpm, input_tpm, output_tpm, concurrency };
            if providers.insert(origin.clone(), (limits, prices)).is_some() {
                return Err(BadInput::new(format!("{origin} has two ceilings")));
            }
        }
        Ok(Self { budget: table.budget_usd.map(Usd::from_dollars).transpose()?, providers })
    }
}

impl Ceilings {
    /// Under a ceiling on spending, a call with one of the operator's keys needs the operator's price.
    pub fn check(&self, plan: &Plan) -> Result<(), BadInput> {
        if self.budget.is_none() {
            return Ok(());
        }
        plan.check_metered().map_err(|error| error.at("this cluster caps its spending"))?;
        let takes_key =
            |model: &&Model| plan.provider(&model.name).is_some_and(|p| p.api_key_env.is_some());
        let unpriced = plan.models().filter(takes_key).find(|model| self.price(model).is_none());
        let Some(Model { name, .. }) = unpriced else { return Ok(()) };
        let cause = format!("this cluster caps its spending, and has no price for `{name}`");
        Err(BadInput::new(cause).hint("ask its operator to add one to [[ceilings.providers]]"))
    }

    /// Lowers a plan's limits to the ceilings, and gives it the operator's prices.
    pub fn apply(&self, plan: &mut Plan) {
        for provider in plan.providers.values_mut() {
            if let Some((limits, _)) = self.providers.get(&provider.origin) {
                provider.limits = provider.limits.lowest(*limits);
            }
        }
        let priced = plan.models().flat_map(|model| {
            model.names().filter_map(|name| Some((name.to_string(), self.price_of(model, &name)?)))
        });
        let priced: Vec<_> = priced.collect();
        plan.later_prices.retain(|model, _| priced.iter().all(|(name, _)| name != model));
        plan.prices.extend(priced);
    }

    pub(crate) fn price(&self, model: &Model) -> Option<Price> {
        self.price_of(model, &model.name)
    }

    /// An operation of a service that has no price of its own has the whole service's.
    pub fn price_of(&self, model: &Model, name: &ModelName) -> Option<Price> {
        let (_, (_, prices)) =
            self.providers.iter().find(|(origin, _)| origin.has(&model.base_url))?;
        prices.get(&name.id).or_else(|| prices.get(&model.name.id)).copied()
    }
}
