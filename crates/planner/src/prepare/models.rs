//! Models: their names, sizes, prices and limits.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;

use itertools::Itertools;
use memsweep_domain::job::Stage;
use memsweep_domain::model::{Effort, Limits, Model, ModelName, WireFormat};
use memsweep_domain::money::Usd;
use memsweep_domain::plan::{Plan, Remote, Role, SystemVariant};
use memsweep_domain::service::WHOLE_SERVICE;
use memsweep_domain::sweep::{ModelTable, Sweep};
use memsweep_domain::{BadInput, Result};

use super::location::Location;
use super::prices::Prices;
use super::providers::{BUILTIN, Providers};
use super::substitutes::{Substitutes, retirement};
use crate::lock::Lock;

pub(super) const EXTRACTIVE: &str = "builtin/extractive";
pub(super) const RULES: &str = "builtin/rules";
/// The longest prompt that is sent to a model of which nothing is known.
const ASSUMED_WINDOW: u32 = 128_000;

pub(super) struct Models<'a> {
    pub(super) lock: Lock,
    root: Location<'a>,
    providers: Providers<'a>,
    tables: BTreeMap<ModelName, ModelTable>,
    prices: Prices,
    substitutes: Substitutes,
    /// Every model that the sweep names, whether or not its stage will run.
    named: Vec<ModelName>,
    unknown_window: Vec<ModelName>,
}

impl<'a> Models<'a> {
    pub(super) fn new(
        sweep: &Sweep,
        root: &Location<'a>,
        lock: Lock,
        env: &'a dyn Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let providers = Providers::new(&sweep.providers, &root.key("providers"), env)?;
        let table = |(name, table): (&String, _)| {
            let entry = name.parse().and_then(|model| Ok((model, checked(table)?)));
            entry.map_err(|error| root.key("models").key(name).annotate(error))
        };
        let tables: Vec<(ModelName, _)> =
            sweep.models.iter().map(table).collect::<Result<_, _>>()?;
        root.key("models").distinct(tables.iter().map(|(name, _)| name))?;
        Ok(Self {
            tables: tables.into_iter().collect(),
            prices: Prices::new(&sweep.prices, &root.key("prices"), &providers)?,
            substitutes: Substitutes::new(&sweep.substitute, &root.key("substitute"))?,
            providers,
            lock,
            named: Vec::new(),
            unknown_window: Vec::new(),
            root: root.clone(),
        })
    }

    /// Readers or judges. `builtin` is the only built-in that is allowed among them.
    pub(super) fn roles(
        &mut self,
        names: &[String],
        builtin: &str,
        location: &Location<'_>,
    ) -> Result<Vec<Role>> {
        let mut roles = Vec::new();
        for (index, given) in names.iter().enumerate() {
            let location = location.key(index);
            let name =
                self.substitutes.apply(given.parse().map_err(|error| location.annotate(error))?);
            roles.push(if name.provider == BUILTIN {
                if !name.to_string().eq_ignore_ascii_case(builtin) {
                    let cause = format!("the only built-in that fits here is `{builtin}`");
                    return Err(location.error(cause));
                }
                Role { name: builtin.to_owned(), remote: None }
            } else {
                let endpoint = self.providers.get(&name.provider, &location)?;
                if self.prices.find(&name, endpoint).is_some_and(|(it, _)| it.lacks_output()) {
                    let cause = format!("the price of `{name}` needs `output`");
                    return Err(self.root.key("prices").key(&name).error(cause));
                }
                Role { name: name.to_string(), remote: Some(self.model(name, &location)?) }
            });
        }
        location.distinct(roles.iter().map(|role| &role.name)).map(|()| roles)
    }

    /// A hosted system's service. The user's own server gets no key unless the sweep names one.
    pub(super) fn service(
        &mut self,
        provider: String,
        self_hosted: bool,
        location: &Location<'_>,
    ) -> Result<Model> {
        let endpoint = self.providers.get(&provider, location)?;
        if self_hosted && endpoint.has_usual_address {
            let error = location.error("a self-hosted system needs the address of its server");
            return Err(error.hint(format!("give [providers.{provider}] a `base_url`")));
        }
        if self_hosted && !endpoint.names_key {
            endpoint.provider.api_key_env = None;
        }
        let name = ModelName { provider, id: WHOLE_SERVICE.into() };
        let model = Model { kind: WireFormat::Memory, ..self.describe(name, location)?.model };
        for name in model.names() {
            let limits = self.tables.get(&name).map(ModelTable::limits);
            let provider = &mut self.providers.get(&name.provider, location)?.provider;
            provider.model_limits.extend(limits.map(|limits| (name.id.clone(), limits)));
            self.named.push(name);
        }
        Ok(model)
    }

    /// A system's own model, or its substitute.
    pub(super) fn remote(&mut self, name: ModelName, location: &Location<'_>) -> Result<Remote> {
        let name = self.substitutes.apply(name);
        self.model(name, location)
    }

    pub(super) fn embedder(&mut self, name: ModelName, at: &Location<'_>) -> Result<Model> {
        let model = self.remote(name, at)?.model;
        if model.kind == WireFormat::Anthropic {
            return Err(at.error("Anthropic has no embeddings"));
        }
        Ok(model)
    }

    fn model(&mut self, name: ModelName, location: &Location<'_>) -> Result<Remote> {
        let remote = self.describe(name, location)?;
        if remote.model.kind == WireFormat::Memory {
            let cause =
                format!("`{}` is a memory service, and has no models", remote.model.name.provider);
            return Err(location.error(cause));
        }
        Ok(remote)
    }

    /// Resolves a model's settings: from its own table, then its provider's, then the catalogue.
    fn describe(&mut self, name: ModelName, location: &Location<'_>) -> Result<Remote> {
        location.label(&name.to_string())?;
        let endpoint = self.providers.get(&name.provider, location)?;
        let own = self.tables.get(&name).cloned().unwrap_or_default();
        let chosen_effort = own.reasoning_effort;
        let own = self.lock.model(&name.id, own);
        if own.limits() != Limits::default() {
            endpoint.provider.model_limits.insert(name.id.clone(), own.limits());
        }
        let table = self.root.key("models").key(&name);
        if own.route.is_some() && endpoint.kind != WireFormat::OpenRouter {
            return Err(table.key("route").error("only a model on OpenRouter has a route"));
        }
        self.named.push(name.clone());
        let served_as = table.key("served_as").list(own.served_as.as_ref())?;
        let served_as = served_as.map(|names| (name.id.clone(), names.to_vec()));
        endpoint.provider.served_as.extend(served_as);
        // A server such as Ollama imposes its own window, so the catalogue's does not apply.
        let listed = || endpoint.assumed_window.is_none().then(|| self.lock.window(&name.id))?;
        let window = own.context_window.or(endpoint.context_window).or_else(listed);
        self.unknown_window.extend(window.is_none().then(|| name.clone()));
        let context_window = window.or(endpoint.assumed_window).map_or(ASSUMED_WINDOW, u32::from);
        let remote = Remote {
            model: Model {
                name,
                kind: endpoint.kind,
                base_url: endpoint.base_url.clone(),
                version: endpoint.version.clone(),
                reasons: own.reasons,
                refuses_temperature: own.refuses_temperature == Some(true),
                effort_as_budget: own.effort_as_budget == Some(true),
                api_version: endpoint.api_version.clone(),
                route: table.key("route").list(own.route.as_ref())?.unwrap_or_default().to_vec(),
                extra_body: own.extra_body,
            },
            context_window,
            max_output_tokens: own.max_output_tokens.map(NonZeroU32::get),
            temperature: own.temperature,
            effort: own.reasoning_effort,
            efforts: own.efforts.map(|list| list.0),
        };
        let checked = chosen_effort.map_or(Ok(()), |effort| check_effort(&remote, effort));
        checked.map_err(|error| table.key("reasoning_effort").annotate(error)).map(|()| remote)
    }

    /// Gives the plan the providers and prices of the models that it will call, and returns
    /// warnings: of retired models, and of the tables that name none of its models.
    pub(super) fn finish<'r>(
        mut self,
        plan: &mut Plan,
        judges: impl Iterator<Item = &'r Role>,
    ) -> Result<Vec<String>> {
        let name = |role: &Role| Some(role.remote.as_ref()?.model.name.clone());
        let of_systems =
            plan.systems.iter().flat_map(|system| system.setup.models()).flat_map(Model::names);
        let readers = plan.readers.iter().filter(|_| plan.runs(Stage::Answer)).filter_map(name);
        let readers: Vec<_> = readers.collect();
        if plan.systems.iter().any(SystemVariant::is_fitted) {
            plan.uncut_for =
                readers.iter().filter(|it| self.unknown_window.contains(it)).cloned().collect();
        }
        let (judges, at_budget) =
            (judges.filter_map(name), |it| self.root.key("budget_usd").annotate(it));
        let (mut retired, is_capped) = (Vec::new(), plan.budget.is_some_and(|cap| cap < Usd::MAX));
        for model in of_systems.chain(readers).chain(judges).unique().collect::<Vec<_>>() {
            let endpoint = self.providers.get(&model.provider, &self.root)?;
            retired.extend(endpoint.known_as.and_then(|_| retirement(&model)));
            plan.providers.insert(model.provider.clone(), endpoint.provider.clone());
            if let Some((table, listed)) = self.prices.find(&model, endpoint) {
                plan.prices.insert(model.to_string(), table.price()?);
                if listed {
                    plan.prices_dated = Some(memsweep_data::prices_dated().to_owned());
                }
            }
            if is_capped {
                plan.check_priced(&model).map_err(at_budget)?;
            }
        }
        if is_capped {
            plan.check_metered().map_err(at_budget)?;
        }
        let unused = |table, name: &dyn Display| {
            format!("[{table}.\"{name}\"] names no model of this sweep")
        };
        let models = self.tables.keys().filter(|model| !self.named.contains(model));
        let prices = self.prices.unused(&self.named).map(|name| unused("prices", name));
        let unused = models.map(|name| unused("models", name)).chain(prices);
        plan.stands_for = self.substitutes.stand_for();
        Ok(retired.into_iter().chain(unused).chain(self.substitutes.unused()).collect())
    }
}

/// Refuses a reasoning effort that the model lacks. It would reject every call, or ignore the effort
/// while the report still stated it.
pub(super) fn check_effort(remote: &Remote, effort: Effort) -> Result<()> {
    let name = &remote.model.name;
    if effort != Effort::None && remote.model.reasons == Some(false) {
        return Err(BadInput::new(format!("`{name}` cannot reason")));
    }
    let thinks_on_a_budget = effort != Effort::None && remote.model.effort_as_budget;
    let no_room = remote.max_output_tokens.is_some_and(|cap| cap <= Effort::MIN_BUDGET);
    if thinks_on_a_budget && no_room {
        let cause =
            format!("`{name}` reasons only with `max_output_tokens` above {}", Effort::MIN_BUDGET);
        return Err(BadInput::new(cause));
    }
    match &remote.efforts {
        Some(efforts) if !efforts.contains(&effort) => {
            let error = BadInput::new(format!("`{name}` has no reasoning effort `{effort}`"));
            Err(error.hint(format!("choose from `{}`", efforts.iter().format("`, `"))))
        }
        _ => Ok(()),
    }
}

fn checked(table: &ModelTable) -> Result<ModelTable> {
    if table.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
        return Err(BadInput::new("`temperature` must be from 0 to 2"));
    }
    Model::check_extra_body(&table.extra_body).map(|()| table.clone())
}
