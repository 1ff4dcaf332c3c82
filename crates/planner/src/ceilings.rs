//! The operator's limits and budget, which no sweep can exceed.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::model::{Limits, Model, ModelName, Origin};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::plan::Plan;
use memsweep_domain::sweep::PriceTable;
use memsweep_proto::v1::CeilingStatus;
use memsweep_store::{Error, Ledger, UNKNOWN_OWNER};
use serde::Deserialize;

/// Stands for each owner who is not named.
const OTHER_OWNERS: &str = "*";

/// Caps over all time and for each month.
type Budgets = [Option<Usd>; 2];

/// Which calls one of the operator's caps on spending covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ceiling {
    /// One owner's, and not everyone's.
    pub per_owner: bool,
    /// This month's, and not those of all time.
    pub monthly: bool,
}

impl Ceiling {
    pub(crate) fn charged(self, ledger: &Ledger, owner: &str) -> Result<Usd, Error> {
        ledger.charged_at_operators_prices(self.per_owner.then_some(owner), self.monthly)
    }
}

/// The `[ceilings]` table of a coordinator's settings. The default sets none.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Table")]
pub struct Ceilings {
    /// No cap is for each sweep, since a new name would escape it. Only calls at the operator's
    /// prices count, so that a sweep's made-up price cannot use one up.
    budgets: Budgets,
    /// By name, in lower case.
    owners: BTreeMap<String, Budgets>,
    /// Limits, and prices by model id. A sweep that gave its own prices could give them as 0.
    providers: BTreeMap<Origin, (Limits, BTreeMap<String, Price>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    budget_usd: Option<f64>,
    monthly_budget_usd: Option<f64>,
    #[serde(default)]
    owners: BTreeMap<String, OwnerTable>,
    #[serde(default)]
    providers: Vec<ProviderTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnerTable {
    budget_usd: Option<f64>,
    monthly_budget_usd: Option<f64>,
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
        let usd = |dollars: Option<f64>| dollars.map(Usd::from_dollars).transpose();
        let mut owners = BTreeMap::new();
        for (name, own) in table.owners {
            let budgets = [usd(own.budget_usd)?, usd(own.monthly_budget_usd)?];
            if owners.insert(name.trim().to_lowercase(), budgets).is_some() {
                return Err(BadInput::new(format!("the owner {name} has two ceilings")));
            }
        }
        let budgets = [usd(table.budget_usd)?, usd(table.monthly_budget_usd)?];
        Ok(Self { budgets, owners, providers })
    }
}

impl Ceilings {
    /// The caps on what an owner's sweeps spend. An unknown owner is empty.
    pub(crate) fn budgets(&self, owner: &str) -> impl Iterator<Item = (Ceiling, Usd)> + use<> {
        let own = self.owners.get(&owner.to_lowercase()).or(self.owners.get(OTHER_OWNERS));
        let scopes = [(false, self.budgets), (true, own.copied().unwrap_or_default())];
        scopes.into_iter().flat_map(|(per_owner, budgets)| {
            let periods = [false, true].into_iter().zip(budgets);
            periods.filter_map(move |(monthly, most)| Some((Ceiling { per_owner, monthly }, most?)))
        })
    }

    /// What is left of each cap: everyone's, and that of each owner who is named or has spent.
    pub fn status(&self, ledger: &Ledger) -> Result<Vec<CeilingStatus>, Error> {
        let spenders = if self.owners.is_empty() { Vec::new() } else { ledger.charged_owners()? };
        let owners = spenders.into_iter().chain(self.owners.keys().cloned());
        let owners = owners.unique().sorted().map(Some);
        let mut rows = Vec::new();
        for owner in [None].into_iter().chain(owners) {
            let name = owner.as_deref().unwrap_or_default();
            for (ceiling, most) in self.budgets(name).filter(|it| it.0.per_owner == owner.is_some())
            {
                rows.push(CeilingStatus {
                    owner: owner
                        .clone()
                        .map(|it| if it.is_empty() { UNKNOWN_OWNER.into() } else { it }),
                    monthly: ceiling.monthly,
                    usd: most.dollars(),
                    usd_left: (most - ceiling.charged(ledger, name)?).dollars(),
                });
            }
        }
        Ok(rows)
    }

    /// Under a ceiling on spending, a call with one of the operator's keys needs the operator's price.
    pub fn check(&self, plan: &Plan, owner: Option<&str>) -> Result<(), BadInput> {
        if self.budgets(owner.unwrap_or_default()).next().is_none() {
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
