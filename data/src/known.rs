//! Providers that a sweep may name without describing them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::model::{Options, WireFormat};
use memsweep_domain::sweep::ProviderTable;
use serde::Deserialize;

/// A provider that needs no table in the sweep file.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownProvider {
    /// What a user would otherwise write.
    pub table: ProviderTable,
    /// The variable that, when set, replaces the table's `base_url`.
    pub base_url_env: Option<String>,
    /// Another variable for its key, which is read if the table's is not set.
    pub(crate) other_key_env: Option<String>,
    /// The variables that give the `{region}` in its address.
    #[serde(default)]
    pub region_env: Vec<String>,
    /// What the public table of models calls it, if that has its models.
    #[serde(default)]
    pub(crate) listed_as: Vec<String>,
    /// The makers whose models it sells at their prices, by the start of those models' ids.
    #[serde(default)]
    pub(crate) resells: BTreeMap<String, String>,
    /// Whether people also give its name to their own servers, as with the makers of open models.
    #[serde(default)]
    pub has_common_name: bool,
    /// Whether it knows no `max_completion_tokens`.
    #[serde(default)]
    pub needs_max_tokens: bool,
    #[serde(default)]
    pub states_daily_requests: bool,
}

impl KnownProvider {
    /// Its usual address. `None` if it has none, or needs a region that is not set.
    pub fn base_url(&self, env: impl Fn(&str) -> Option<String>) -> Option<String> {
        let url = self.table.base_url.clone()?;
        if self.region_env.is_empty() {
            return Some(url);
        }
        let region = self.region_env.iter().find_map(|name| env(name))?;
        let is_plain = region.trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain.then(|| url.replace("{region}", region.trim()))
    }

    /// Whether an address is its usual one, in any region.
    pub fn has_address(&self, url: &str) -> bool {
        let region = |_: &str| url.split('.').nth(1).map(str::to_owned);
        self.base_url(region).is_some_and(|usual| usual == url)
    }
}

/// The variables that name a reader or a judge where a sweep does not.
#[derive(Debug, Clone, Copy)]
pub struct RoleVariables {
    /// The name of the provider that these variables define.
    pub provider: &'static str,
    pub model: &'static str,
    pub base_url: &'static str,
    pub api_key: &'static str,
}

impl RoleVariables {
    pub const ANSWER: Self = Self {
        provider: "answer",
        model: "ANSWER_LLM_MODEL",
        base_url: "ANSWER_LLM_BASE_URL",
        api_key: "ANSWER_LLM_API_KEY",
    };
    pub const JUDGE: Self = Self {
        provider: "judge",
        model: "JUDGE_LLM_MODEL",
        base_url: "JUDGE_LLM_BASE_URL",
        api_key: "JUDGE_LLM_API_KEY",
    };
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    providers: BTreeMap<String, KnownProvider>,
    pub(crate) families: BTreeMap<String, Options>,
    pub(crate) corrections: BTreeMap<String, Options>,
}

pub(crate) static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../providers.toml")).expect("providers.toml is valid")
});

pub fn providers() -> &'static BTreeMap<String, KnownProvider> {
    &KNOWN.providers
}

/// The well-known provider that has this address, or a wire format that only it speaks.
pub fn provider_at(base_url: &str, kind: Option<WireFormat>) -> Option<&'static str> {
    let shared = [WireFormat::OpenAi, WireFormat::Responses, WireFormat::Memory];
    let kind = kind.filter(|kind| !shared.contains(kind));
    let is_it =
        |it: &KnownProvider| it.has_address(base_url) || (kind.is_some() && it.table.kind == kind);
    providers().iter().find(|(_, it)| is_it(it)).map(|(name, _)| name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_cannot_lead_to_another_host() {
        let address = |region: &str| providers()["bedrock"].base_url(|_| Some(region.into()));
        assert_eq!(provider_at(&address("eu-west-1").unwrap(), None), Some("bedrock"));
        assert_eq!(address("x.example/"), None);
    }

    #[test]
    fn a_key_leaves_the_machine_only_over_tls() {
        for (name, KnownProvider { table, .. }) in providers() {
            let url = table.base_url.as_deref().unwrap_or("https://");
            assert!(url.starts_with("https://") || url.starts_with("http://127.0.0.1:"), "{name}");
            assert!(table.api_key_env.is_some() || url.starts_with("http://"), "{name}");
        }
    }
}
