//! The dated table of list prices.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::is_model_asked_for;
use memsweep_domain::model::{Model, WireFormat};
use memsweep_domain::money::Price;
use memsweep_domain::sweep::PriceTable;
use serde::Deserialize;

use crate::known::{self, spelling, without_date};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    dated: String,
    prices: BTreeMap<String, BTreeMap<String, PriceTable>>,
    resold: BTreeMap<String, BTreeMap<String, String>>,
}

static LIST: LazyLock<List> =
    LazyLock::new(|| toml::from_str(include_str!("../prices.toml")).expect("prices.toml is valid"));

pub fn prices_dated() -> &'static str {
    &LIST.dated
}

/// A model's list price at a known provider. A dated id falls back to its undated price.
pub fn price(provider: &str, id: &str) -> Option<&'static PriceTable> {
    let listed = |id: &str| {
        let mut prices = LIST.prices.get(provider)?.iter();
        prices.find(|(known, _)| spelling(known) == spelling(id)).map(|(_, price)| price)
    };
    listed(id).or_else(|| listed(without_date(id))).or_else(|| {
        let mut makers = LIST.resold.get(provider)?.iter();
        makers.find_map(|(prefix, maker)| price(maker, id.strip_prefix(prefix)?))
    })
}

/// Whether a call may cost more than this price. A router's hosts differ in price, and a list price
/// is looked up by the model's name, which on Azure is whatever the deployment was called.
pub fn is_uncertain(model: &Model, price: &Price) -> bool {
    model.kind == WireFormat::OpenRouter || is_listed(model, price)
}

/// The price of a call whose reply names `served_by`. `None` if that is not known.
pub fn price_as_served(model: &Model, price: &Price, served_by: &str) -> Option<Price> {
    if !is_listed(model, price) {
        return Some(*price);
    }
    // A name from Azure, or of a known family, is a real model's. Any other is a gateway's alias.
    let is_model = model.kind == WireFormat::Azure || known::model(served_by).is_some();
    let is_another = is_model && !is_model_asked_for(&model.name.id, served_by);
    listed(model, served_by).or((!is_another).then_some(*price))
}

fn is_listed(model: &Model, price: &Price) -> bool {
    listed(model, &model.name.id) == Some(*price)
}

/// Each list is named after its provider's wire format.
fn listed(model: &Model, id: &str) -> Option<Price> {
    price(model.kind.as_str(), id)?.price().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_the_models_own_at_that_provider() {
        let input = |provider, id| price(provider, id).and_then(|price| price.input);
        assert_eq!(input("openai", "gpt-4o-2024-08-06"), Some(2.5));
        assert_eq!(input("openai", "gpt-4o-2024-05-13"), Some(5.0));
        assert_eq!(input("anthropic", "claude-haiku-4-5-20251001"), Some(1.0));
        assert_eq!(input("openrouter", "google/gemini-2.5-flash"), Some(0.3));
        assert_eq!(input("openrouter", "openai/gpt-oss-120b"), Some(0.1));
        assert_eq!(input("openai", "gpt-4o-audio-preview"), None);
        assert_eq!(input("ollama", "gpt-4o"), None);
    }

    #[test]
    fn every_listed_price_is_sound() {
        for (provider, prices) in &LIST.prices {
            assert!(crate::providers().contains_key(provider));
            for (id, table) in prices {
                table.price().unwrap();
                assert_eq!(table.lacks_output(), id.contains("embedding"), "{id}");
            }
        }
    }
}
