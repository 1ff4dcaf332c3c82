//! What replies say of the model behind a name: which it is, and what it costs.
//!
//! A name at an address can come to mean another model, as when a local server is restarted. Its
//! answers must not be mixed with the stored ones, so the run stops calling it.

use std::collections::HashMap;

use memsweep_domain::model::{Model, ModelName};
use memsweep_domain::money::{Usage, Usd};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::Payer;
use memsweep_store::{Ledger, Result, ServedName};

/// By the names that the sweep gives them.
#[derive(Debug, Default)]
pub(super) struct ServedModels(HashMap<ModelName, Served>);

#[derive(Debug, Default)]
struct Served {
    /// The names that this run's replies have given.
    names: Vec<String>,
    /// The highest ratio of a call's cost to its listed price. `None` until one has been served.
    markup: Option<f64>,
    stopped: Option<Failure>,
}

impl ServedModels {
    pub(super) fn stopped(&self, model: &ModelName) -> Option<&Failure> {
        self.0.get(model)?.stopped.as_ref()
    }

    pub(super) fn notices(&self) -> impl Iterator<Item = String> {
        self.0.values().filter_map(|served| Some(served.stopped.as_ref()?.detail.clone()))
    }

    pub(super) fn max_markup(&self) -> f64 {
        self.0.values().filter_map(|served| served.markup).fold(1.0, f64::max)
    }

    /// What to multiply a model's price by for a reservation. `None` while only a reply can tell.
    pub(super) fn markup(
        &mut self,
        ledger: &Ledger,
        payer: &Payer,
        name: &ModelName,
    ) -> Result<Option<f64>> {
        let uncertain = |(model, price)| memsweep_data::is_uncertain(model, price).then_some(price);
        if let Some(markup) = self.0.get(name).and_then(|served| served.markup) {
            return Ok(Some(markup));
        }
        let markup = match payer.model(name).zip(payer.price(name)).and_then(uncertain) {
            Some(price) => ledger.markup(&payer.name, name, price)?,
            None => Some(1.0),
        };
        self.entry(name).markup = markup;
        Ok(markup)
    }

    pub(super) fn learn_cost(
        &mut self,
        payer: &Payer,
        name: &ModelName,
        usage: Option<Usage>,
        cost: Option<Usd>,
    ) {
        let known = payer.price(name).zip(usage).zip(cost);
        let markup = known.map_or(1.0, |((price, usage), cost)| price.markup(usage, cost));
        let served = self.entry(name);
        served.markup = Some(served.markup.unwrap_or(1.0).max(markup));
    }

    /// Stops a model that turns out to be one with no price, since no cap could count it.
    pub(super) fn stop_unpriced(&mut self, name: &ModelName, served_by: &str) {
        let detail = format!(
            "`{name}` is served by `{served_by}`, which has no price, so a budget cannot hold; add [prices.\"{name}\"]"
        );
        self.entry(name).stopped.get_or_insert(Failure::new(Reason::Budget, detail));
    }

    /// Gives a failure if a reply is from another model than earlier ones were, in any sweep of the
    /// store. `has_job` says whether a job is this run's.
    pub(super) fn check_name(
        &mut self,
        ledger: &Ledger,
        payer: &Payer,
        model: &Model,
        served_by: &str,
        has_job: impl Fn(Key) -> bool,
    ) -> Result<Option<Failure>> {
        let (name, served) = (&model.name, self.entry(&model.name));
        if served.names.iter().any(|it| it == served_by) {
            return Ok(None);
        }
        if let Some(failure) = served.stopped.clone().filter(|it| it.reason == Reason::ModelChanged)
        {
            return Ok(Some(failure));
        }
        let mut earlier = served.names.clone();
        earlier.extend(stored_names(ledger, model, served_by, has_job)?);
        let is_same = |it: &String| {
            payer.provider(name).is_none_or(|p| p.is_same_model(&name.id, it, served_by))
        };
        let Some(before) = earlier.into_iter().find(|it| !is_same(it)) else {
            served.names.push(served_by.to_owned());
            return Ok(None);
        };
        Ok(Some(served.stopped.insert(Failure::model_changed(name, &before, served_by)).clone()))
    }

    fn entry(&mut self, name: &ModelName) -> &mut Served {
        self.0.entry(name.clone()).or_default()
    }
}

/// The other names in the replies that are kept for this model, at this address and version.
fn stored_names(
    ledger: &Ledger,
    model: &Model,
    except: &str,
    has_job: impl Fn(Key) -> bool,
) -> Result<Vec<String>> {
    let found = ledger.served_names(&model.name.id, except)?;
    let revisions = if found.is_empty() { Vec::new() } else { ledger.all_revisions()? };
    let is_alike =
        |other: &Model| (&other.base_url, &other.version) == (&model.base_url, &model.version);
    let mut names = Vec::new();
    for ServedName { name, called, job, finished_by } in found {
        let is_ours = match revisions.iter().find(|revision| Some(revision.id) == finished_by) {
            Some(revision) => revision.plan.model(&called).is_some_and(is_alike),
            None => has_job(job) && called == model.name,
        };
        names.extend(is_ours.then_some(name));
    }
    Ok(names)
}
