//! List prices for a model that turns out to be another than the one that was asked for.

use memsweep_domain::Day;
use memsweep_domain::is_model_asked_for;
use memsweep_domain::model::{Model, WireFormat};
use memsweep_domain::money::Price;

use crate::catalogue::catalogue;
use crate::known::provider_at;

/// Whether a call may cost more than this price. A router's hosts differ in price, a reply may name a
/// dearer service tier, and on Azure a model's name is whatever its deployment was called.
pub fn is_uncertain(model: &Model, price: &Price) -> bool {
    model.kind == WireFormat::OpenRouter
        || price.is_listed
        || price.tiers.iter().any(Option::is_some)
}

/// The price of a call whose reply names `served_by`. `None` if that is not known.
pub fn price_as_served(model: &Model, price: &Price, served_by: &str) -> Option<Price> {
    if !price.is_listed || served_by == model.name.id {
        return Some(*price);
    }
    let provider = provider_at(&model.base_url, Some(model.kind)).unwrap_or(&model.name.provider);
    let listed = |id| catalogue().price(provider, id)?.price_on(Day::today()).ok();
    match listed(served_by) {
        // The plan's own may be from a newer catalogue than this process has.
        Some(other) if Some(other) != listed(&model.name.id) => {
            Some(Price { is_listed: true, ..other })
        }
        Some(_) => Some(*price),
        None => {
            // A name from Azure, or of a known family, is a real model's. Any other is a gateway's alias.
            let is_model =
                model.kind == WireFormat::Azure || catalogue().facts(None, served_by).is_some();
            (!is_model || is_model_asked_for(&model.name.id, served_by)).then_some(*price)
        }
    }
}
