//! Providers and models that a sweep may name without describing them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memsweep_domain::sweep::{ModelTable, ProviderTable};
use serde::Deserialize;

/// A provider that needs no table in the sweep file.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownProvider {
    /// What a user would otherwise write.
    pub table: ProviderTable,
    /// The variable that, when set, replaces the table's `base_url`.
    pub base_url_env: Option<String>,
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
struct Known {
    providers: BTreeMap<String, KnownProvider>,
    models: BTreeMap<String, ModelTable>,
    retired: BTreeMap<String, Retired>,
}

/// A model that its maker no longer serves.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retired {
    pub on: String,
    /// The id of the nearest model that is served.
    pub successor: String,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../providers.toml")).expect("providers.toml is valid")
});

pub fn providers() -> &'static BTreeMap<String, KnownProvider> {
    &KNOWN.providers
}

/// What is known of a model or its family, by its own id. A vendor prefix and a date suffix are ignored.
pub fn model(id: &str) -> Option<&'static ModelTable> {
    find_model(&KNOWN.models, id)
}

/// Looks a model up in any catalogue whose keys are models' ids, or families that end in `*`.
pub fn find_model<'a, T>(catalogue: &'a BTreeMap<String, T>, id: &str) -> Option<&'a T> {
    let wanted = bare_name(id);
    let closeness = |known: &str| match spelling(known).strip_suffix('*') {
        Some(family) => wanted.starts_with(family).then_some(family.len()),
        None => (spelling(known) == wanted).then_some(usize::MAX),
    };
    let matches = catalogue.iter().filter_map(|(known, table)| Some((closeness(known)?, table)));
    matches.max_by_key(|(closeness, _)| *closeness).map(|(_, table)| table)
}

pub fn retired(id: &str) -> Option<&'static Retired> {
    KNOWN.retired.iter().find(|(known, _)| spelling(known) == bare_name(id)).map(|(_, it)| it)
}

/// A model's name without its provider, vendor and date, in one spelling.
pub fn bare_name(name: &str) -> String {
    spelling(without_date(name.rsplit('/').next().unwrap_or(name)))
}

/// Anthropic's `claude-haiku-4-5` is OpenRouter's `claude-haiku-4.5`.
pub(crate) fn spelling(id: &str) -> String {
    id.to_lowercase().replace('.', "-")
}

pub(crate) fn without_date(id: &str) -> &str {
    let before = |shape: &str| {
        let (name, suffix) = id.split_at_checked(id.len().checked_sub(shape.len())?)?;
        (suffix.replace(|c: char| c.is_ascii_digit(), "0") == shape).then_some(name)
    };
    before("-0000-00-00").or_else(|| before("-00000000")).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(id: &str) -> Option<u32> {
        Some(model(id)?.context_window?.get())
    }

    #[test]
    fn a_model_is_found_however_a_provider_spells_it() {
        for id in ["gpt-4.1", "openai/gpt-4.1", "gpt-4.1-2025-04-14", "openai/GPT-4.1-2025-04-14"] {
            assert_eq!(window(id), Some(1_047_576), "{id}");
        }
        for id in ["anthropic/claude-haiku-4.5", "claude-haiku-4-5-20251001"] {
            assert_eq!(window(id), Some(200_000), "{id}");
        }
    }

    #[test]
    fn a_model_is_taken_for_its_nearest_family_and_no_other() {
        assert_eq!(window("gpt-5.9-mini"), Some(272_000));
        assert_eq!(window("gpt-5-chat-latest"), Some(128_000));
        let refuses = |id| model(id).unwrap().refuses_temperature;
        assert_eq!(["claude-opus-4-5", "claude-opus-4-7"].map(refuses), [None, Some(true)]);
        for id in ["gpt-4", "gpt-4-turbo", "gpt-4.1/", "", "ééééééé"] {
            assert!(model(id).is_none(), "{id}");
        }
    }

    #[test]
    fn reasoning_is_set_only_for_models_that_refuse_a_parameter() {
        let reasons =
            ["gpt-5.4", "gpt-4o-mini", "gpt-oss-120b"].map(|id| model(id).unwrap().reasons);
        assert_eq!(reasons, [Some(true), Some(false), None]);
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
