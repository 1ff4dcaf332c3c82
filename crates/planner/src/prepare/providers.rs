//! Providers: a sweep's own tables, with defaults from the well-known ones.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use memsweep_data::KnownProvider;
use memsweep_domain::model::{DEFAULT_BATCH_POLL, Limits, Origin, Provider, WireFormat};
use memsweep_domain::plan::Pricing;
use memsweep_domain::sweep::{ProviderTable, ServiceTier};
use memsweep_domain::{BadInput, input};
use url::Url;

use super::location::Location;
use crate::tiers::{has_batches, has_flex};

/// The provider of the reader and the judge that need no model.
pub(super) const BUILTIN: &str = "builtin";
/// Long enough for a reasoning model on a full window.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
/// As long as a flex call may queue.
const FLEX_TIMEOUT: Duration = Duration::from_mins(15);
/// Many times what any maker says that one write takes.
const DEFAULT_INDEX_TIMEOUT: Duration = Duration::from_mins(30);
/// With the gateway's backoff, about half a minute of trying one request.
const DEFAULT_ATTEMPTS: NonZeroU32 = NonZeroU32::new(12).unwrap();

/// A provider with its defaults filled in.
pub(super) struct Endpoint {
    pub(super) provider: Provider,
    pub(super) kind: WireFormat,
    pub(super) base_url: String,
    pub(super) version: Option<String>,
    pub(super) api_version: Option<String>,
    pub(super) context_window: Option<NonZeroU32>,
    /// The server's default window, if it silently cuts longer prompts as Ollama does.
    pub(super) assumed_window: Option<NonZeroU32>,
    pub(super) pricing: Pricing,
    pub(super) has_usual_address: bool,
    pub(super) names_key: bool,
    pub(super) wants_flex: bool,
    /// The well-known provider that it is, whatever the sweep calls it.
    pub(super) known_as: Option<&'static str>,
}

pub(super) struct Providers<'a> {
    declared: BTreeMap<String, Endpoint>,
    env: &'a dyn Fn(&str) -> Option<String>,
}

impl<'a> Providers<'a> {
    /// Checks every table, in use or not.
    pub(super) fn new(
        tables: &BTreeMap<String, ProviderTable>,
        location: &Location<'_>,
        env: &'a dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, BadInput> {
        let mut declared = BTreeMap::new();
        for (given, table) in tables {
            let (name, location) = (given.to_lowercase(), location.key(given));
            if name == BUILTIN || name.contains('/') {
                return Err(location
                    .annotate(BadInput::new(format!("a provider cannot be called `{given}`"))));
            }
            let endpoint = endpoint(&name, table, &location, env)?;
            if declared.insert(name, endpoint).is_some() {
                return Err(location
                    .annotate(BadInput::new(format!("provider `{given}` is declared twice"))));
            }
        }
        Ok(Self { declared, env })
    }

    pub(super) fn exists(&self, name: &str) -> bool {
        self.declared.contains_key(name) || memsweep_data::providers().contains_key(name)
    }

    pub(super) fn get(
        &mut self,
        name: &str,
        location: &Location<'_>,
    ) -> Result<&mut Endpoint, BadInput> {
        if !self.declared.contains_key(name) {
            let known = memsweep_data::providers();
            if !known.contains_key(name) {
                let names = self.declared.keys().chain(known.keys()).map(String::as_str);
                let mut error =
                    input::unknown("provider", name, &names.chain([BUILTIN]).collect::<Vec<_>>());
                error.hint = error
                    .hint
                    .map(|hint| format!("{hint} (a [providers.{name}] table would declare it)"));
                return Err(location.annotate(error));
            }
            let endpoint = endpoint(name, &ProviderTable::default(), location, self.env)?;
            self.declared.insert(name.to_owned(), endpoint);
        }
        Ok(self.declared.get_mut(name).expect("it was there, or has just been put"))
    }
}

fn endpoint(
    name: &str,
    own: &ProviderTable,
    location: &Location<'_>,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Endpoint, BadInput> {
    let by_name =
        memsweep_data::providers().get_key_value(name).filter(|(_, it)| is_meant(it, own, env));
    let known = by_name.map(|(_, known)| known);
    let usual = known.map(|known| known.table.clone()).unwrap_or_default();
    let from_env = known
        .and_then(|known| known.base_url_env.as_ref())
        .and_then(|variable| Some(base_url(&env(variable)?).map_err(|error| error.at(variable))));
    let url = (own.base_url.as_deref().map(base_url))
        .or(from_env)
        .or_else(|| Some(base_url(&known?.base_url(env)?)))
        .unwrap_or_else(|| {
            let variable = known.and_then(|known| known.base_url_env.as_ref());
            let variable = known.and_then(|known| known.region_env.first()).or(variable);
            let hint = variable
                .map(|variable| format!("set {variable}, or give it in [providers.{name}]"));
            Err(BadInput { hint, ..BadInput::new(format!("provider `{name}` needs a `base_url`")) })
        })
        .map_err(|error| location.key("base_url").annotate(error))?;

    let api_key_env =
        own.api_key_env.clone().or(usual.api_key_env.clone()).filter(|name| !name.is_empty());
    if api_key_env
        .as_ref()
        .is_some_and(|name| name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
    {
        // Not quoted, since it is likely to be the key itself.
        let error = BadInput::new("this is not the name of an environment variable");
        return Err(location
            .key("api_key_env")
            .annotate(error.hint("name the variable, not the key")));
    }
    let time_out = |key, given: Option<Duration>, default| match given.unwrap_or(default) {
        limit if limit.is_zero() || limit > Duration::from_hours(24) => {
            Err(location.key(key).annotate(BadInput::new("a time-out is above 0 and at most 24h")))
        }
        limit => Ok(limit),
    };
    let (ours, theirs) = (own.limits(), usual.limits());
    let limits = Limits {
        rpm: ours.rpm.or(theirs.rpm),
        concurrency: ours.concurrency.or(theirs.concurrency),
        ..ours
    };
    let base_url =
        url.as_str().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();

    // A well-known provider under another name is recognized by its address or its wire format. It
    // then gets that provider's settings and prices, but never its key.
    let known_as = by_name
        .map(|(name, _)| name.as_str())
        .or_else(|| memsweep_data::provider_at(&base_url, own.kind));
    let alike =
        known_as.map(|name| memsweep_data::providers()[name].table.clone()).unwrap_or_default();
    let pricing = own.pricing.or(alike.pricing).unwrap_or(Pricing::Listed);
    let kind = own.kind.or(alike.kind).unwrap_or(WireFormat::OpenAi);
    let wants_flex = own.service_tier == Some(ServiceTier::Flex);
    if own.batch && !has_batches(kind, known_as) {
        let error = BadInput::new("only OpenAI's, Anthropic's and Gemini's batches can be used");
        return Err(location.key("batch").annotate(error));
    }
    if wants_flex && !has_flex(kind, None) {
        return Err(location.key("service_tier").error(format!("`{name}` has no flex tier")));
    }
    let batch_poll = time_out("batch_poll", own.batch_poll, DEFAULT_BATCH_POLL)?;
    Ok(Endpoint {
        provider: Provider {
            origin: Origin::of(url.as_str())?,
            api_key_env,
            limits,
            model_limits: BTreeMap::new(),
            served_as: BTreeMap::new(),
            model_options: BTreeMap::new(),
            token_rule: own.token_rule.or(alike.token_rule).unwrap_or_default(),
            unpriced: pricing == Pricing::Unpriced,
            timeout: time_out(
                "timeout",
                own.timeout,
                if wants_flex { FLEX_TIMEOUT } else { DEFAULT_TIMEOUT },
            )?,
            index_timeout: time_out("index_timeout", own.index_timeout, DEFAULT_INDEX_TIMEOUT)?,
            outage_timeout: own.outage_timeout,
            batch_poll: own.batch.then_some(batch_poll),
            attempts: own.attempts.or(usual.attempts).unwrap_or(DEFAULT_ATTEMPTS),
        },
        kind,
        wants_flex,
        has_usual_address: usual.base_url.as_ref() == Some(&base_url),
        names_key: own.api_key_env.is_some(),
        base_url,
        version: own.version.as_ref().map(ToString::to_string),
        api_version: own.api_version.clone(),
        context_window: own.context_window,
        assumed_window: usual.context_window.or_else(|| window_by_port(&url)),
        pricing,
        known_as,
    })
}

/// Whether a table that has a well-known provider's name means that provider. One called `mistral` may
/// be a lab's own server, which must not get Mistral's key.
fn is_meant(
    known: &KnownProvider,
    own: &ProviderTable,
    env: &dyn Fn(&str) -> Option<String>,
) -> bool {
    let Some(url) = own.base_url.as_deref().filter(|_| known.has_common_name) else { return true };
    let has_key =
        own.api_key_env.is_none() && known.table.api_key_env.as_deref().and_then(env).is_some();
    let is_local_proxy = has_key && Origin::of(url).is_ok_and(|it| it.is_loopback());
    is_local_proxy || known.has_address(url.trim().trim_end_matches('/'))
}

/// A local server such as Ollama is known by its port, under any name and on any host.
fn window_by_port(url: &Url) -> Option<NonZeroU32> {
    let port = |table: &ProviderTable| Url::parse(table.base_url.as_ref()?).ok()?.port();
    let mut tables = memsweep_data::providers().values().map(|known| &known.table);
    tables.find(|table| url.port().is_some() && port(table) == url.port())?.context_window
}

/// The address is stored and shown, so it may hold nothing secret, and no error quotes it.
fn base_url(given: &str) -> Result<Url, BadInput> {
    let url = Url::parse(given.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        BadInput::new("this is not an HTTP address").hint("write it as http://127.0.0.1:8000/v1")
    })?;
    if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
        let error = BadInput::new("an address cannot hold a password, a query or a fragment");
        return Err(error.hint("give a key through `api_key_env`"));
    }
    Ok(url)
}
