//! Models: their names, sizes, prices and limits.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;

use itertools::Itertools;
use memsweep_data::catalogue;
use memsweep_domain::job::Stage;
use memsweep_domain::model::{Effort, Limits, Model, ModelName, WireFormat, WireOptions};
use memsweep_domain::money::{Price, Usd};
use memsweep_domain::plan::{Plan, Remote, Role, SystemVariant};
use memsweep_domain::service::WHOLE_SERVICE;
use memsweep_domain::sweep::{ModelTable, Sweep};
use memsweep_domain::{BadInput, Day, Result};

use super::location::Location;
use super::prices::Prices;
use super::providers::{BUILTIN, Endpoint, Providers};
use super::retirement;
use super::substitutes::Substitutes;
use crate::lock::Lock;
use crate::tiers::has_flex;

pub(super) const EXTRACTIVE: &str = "builtin/extractive";
pub(super) const RULES: &str = "builtin/rules";
/// The longest prompt that is sent to a model of which nothing is known.
const ASSUMED_WINDOW: u32 = 128_000;
/// The highest output cap that a benchmark gives a model, and one that reasons.
const MAX_OUTPUT_CAPS: [u32; 2] = [16_384, 32_768];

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
    is_for_cluster: bool,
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
            is_for_cluster: sweep.is_for_cluster,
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
        let mut known = catalogue().facts(endpoint.known_as, &name.id).unwrap_or_default();
        let (max_cap, listed_window) =
            (MAX_OUTPUT_CAPS[usize::from(known.reasons != Some(false))], known.context_window);
        known.output_limit = known.output_limit.filter(|limit| limit.get() < max_cap);
        // A proxy may offer such a model in the usual format, and no other.
        known.responses =
            known.responses.filter(|_| matches!(endpoint.known_as, Some("openai" | "azure")));
        let options = wire_options(&name, endpoint, &own, &known);
        let own = self.lock.model(&name, own, known);
        let listed_price = self.prices.find(&name, endpoint).filter(|(_, is_listed)| *is_listed);
        let listed_price = listed_price
            .and_then(|(table, _)| Some(Price { is_listed: true, ..table.price().ok()? }));
        let options = WireOptions {
            flex: endpoint.wants_flex && has_flex(endpoint.kind, listed_price.as_ref()),
            needs_max_tokens: options.needs_max_tokens && own.reasons == Some(true),
            ..options
        };
        if options != WireOptions::default() {
            endpoint.provider.model_options.insert(name.id.clone(), options);
        }
        if own.limits() != Limits::default() {
            endpoint.provider.model_limits.insert(name.id.clone(), own.limits());
        }
        let table = self.root.key("models").key(&name);
        if own.route.is_some() && endpoint.kind != WireFormat::OpenRouter {
            return Err(table.key("route").error("only a model on OpenRouter has a route"));
        }
        let kind =
            match endpoint.kind {
                kind if own.responses != Some(true) => kind,
                WireFormat::OpenAi | WireFormat::Responses => WireFormat::Responses,
                WireFormat::Azure if endpoint.base_url.ends_with("/v1") => WireFormat::Responses,
                _ => return Err(location.error(format!(
                    "`{name}` needs the Responses API, which only an address in OpenAI's format has"
                ))),
            };
        self.named.push(name.clone());
        let served_as = table.key("served_as").list(own.served_as.as_ref())?;
        let served_as = served_as.map(|names| (name.id.clone(), names.to_vec()));
        endpoint.provider.served_as.extend(served_as);
        // A server such as Ollama imposes its own window, so the catalogue's does not apply.
        let listed =
            || endpoint.assumed_window.is_none().then(|| self.lock.window(&name, listed_window))?;
        let window = own.context_window.or(endpoint.context_window).or_else(listed);
        self.unknown_window.extend(window.is_none().then(|| name.clone()));
        let context_window = window.or(endpoint.assumed_window).map_or(ASSUMED_WINDOW, u32::from);
        let may_think = own.reasons == Some(true) || own.reasoning_effort.is_some();
        let has_room_to_think =
            may_think && context_window / 4 < max_cap && self.lock.has_room_to_think(&name);
        let remote = Remote {
            model: Model {
                name,
                kind,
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
            output_limit: own.output_limit.map(NonZeroU32::get),
            has_room_to_think,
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
        let today = Day::today();
        // A coordinator checks for itself, with its operator's prices.
        let is_capped = plan.budget.is_some_and(|cap| cap < Usd::MAX) && !self.is_for_cluster;
        let (mut warnings, roles) = (Vec::new(), readers.into_iter().chain(judges).collect_vec());
        for model in of_systems.chain(roles.clone()).unique().collect::<Vec<_>>() {
            let endpoint = self.providers.get(&model.provider, &self.root)?;
            if endpoint.wants_flex
                && roles.contains(&model)
                && !endpoint.provider.options(&model).flex
            {
                warnings.push(format!("`{model}` has no flex tier, so its calls are ordinary"));
            }
            warnings.extend(
                endpoint.known_as.and_then(|provider| retirement::warning(provider, &model, today)),
            );
            plan.providers.insert(model.provider.clone(), endpoint.provider.clone());
            if let Some((table, is_listed)) = self.prices.find(&model, endpoint) {
                plan.prices
                    .insert(model.to_string(), Price { is_listed, ..table.price_on(today)? });
                let later = table.later_price()?.filter(|(from, _)| *from > today);
                plan.later_prices.extend(
                    later.map(|(from, it)| (model.to_string(), (from, Price { is_listed, ..it }))),
                );
                if is_listed {
                    plan.prices_dated = Some(catalogue().dated.to_string());
                    plan.prices_source = Some(catalogue().source.clone());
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
        Ok(warnings.into_iter().chain(unused).chain(self.substitutes.unused()).collect())
    }
}

fn wire_options(
    name: &ModelName,
    endpoint: &Endpoint,
    own: &ModelTable,
    known: &ModelTable,
) -> WireOptions {
    let provider = endpoint.known_as.map(|name| &memsweep_data::providers()[name]);
    let is_openais_format = matches!(endpoint.kind, WireFormat::OpenAi | WireFormat::Responses);
    // Of an unknown server we know only that OpenAI's own models would refuse `max_tokens`.
    let may_be_openais = own.reasons.is_some() || catalogue().is_openais(&name.id);
    WireOptions {
        cache_breakpoints: own
            .cache_breakpoints
            .or(known.cache_breakpoints.map(|it| it && is_openais_format)),
        needs_max_tokens: endpoint.assumed_window.is_some()
            || provider.map_or(!may_be_openais, |it| it.needs_max_tokens),
        states_daily_requests: provider.is_some_and(|it| it.states_daily_requests),
        finish_reasons: own.finish_reasons.clone().map(|list| list.0).unwrap_or_default(),
        flex: false,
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
