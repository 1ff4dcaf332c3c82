//! The sweep file, as a user writes it. `docs/sweep-file.md` is its reference.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::bridge::Ability;
use crate::day::Day;
use crate::input::{self, BadInput};
use crate::job::Stage;
use crate::model::{Effort, Limits, Options, TokenRule, WireFormat};
use crate::money::{Price, Rates, Tier, Usd};
use crate::plan::{Pricing, Protocol, Setting};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Sweep {
    pub name: Option<String>,
    pub note: Option<String>,
    pub tags: Option<List<String>>,
    pub protocol: Protocol,
    pub budget_usd: Option<f64>,
    /// The file's own, if a flag has replaced it.
    #[serde(skip)]
    pub overridden_budget_usd: Option<f64>,
    /// Set if it goes to a cluster, whose operator may have prices that it lacks.
    #[serde(skip)]
    pub is_for_cluster: bool,
    pub repeats: Option<NonZeroU32>,
    pub repeat_from: Option<Stage>,
    pub stages: Option<List<Stage>>,
    pub limit: Option<NonZeroUsize>,
    pub smoke: bool,
    pub seed: u64,
    pub context_tokens: Option<List<NonZeroUsize>>,
    pub providers: BTreeMap<String, ProviderTable>,
    pub models: BTreeMap<String, ModelTable>,
    pub prices: BTreeMap<String, PriceTable>,
    pub substitute: BTreeMap<String, String>,
    pub answer: AnswerTable,
    pub benchmarks: Vec<BenchmarkTable>,
    pub systems: Vec<SystemTable>,
}

impl Sweep {
    /// Puts a flag's cap, if there is one, in place of the file's.
    pub fn override_budget(&mut self, flag: Option<Usd>) {
        if let Some(flag) = flag {
            self.overridden_budget_usd = self.budget_usd.replace(flag.dollars());
        }
    }

    /// Its cap, and the one that this replaced.
    pub fn budgets(&self) -> Result<(Option<Usd>, Option<Usd>), BadInput> {
        let read = |dollars: Option<f64>| dollars.map(Usd::from_dollars).transpose();
        Ok((read(self.budget_usd)?, read(self.overridden_budget_usd)?))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ProviderTable {
    pub kind: Option<WireFormat>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_version: Option<String>,
    pub version: Option<Version>,
    pub pricing: Option<Pricing>,
    pub rpm: Option<NonZeroU64>,
    pub tpm: Option<NonZeroU64>,
    pub input_tpm: Option<NonZeroU64>,
    pub output_tpm: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
    pub token_rule: Option<TokenRule>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub index_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub outage_timeout: Option<Duration>,
    pub attempts: Option<NonZeroU32>,
    pub context_window: Option<NonZeroU32>,
    /// The variable that gave `base_url`, if the file did not.
    #[serde(skip)]
    pub base_url_from: Option<&'static str>,
}

impl ProviderTable {
    pub fn limits(&self) -> Limits {
        let Self { rpm, tpm, input_tpm, output_tpm, concurrency, .. } = *self;
        Limits { rpm, tpm, input_tpm, output_tpm, concurrency }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ModelTable {
    pub context_window: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub output_limit: Option<NonZeroU32>,
    pub temperature: Option<f64>,
    pub reasoning_effort: Option<Effort>,
    pub reasons: Option<bool>,
    pub efforts: Option<List<Effort>>,
    pub effort_as_budget: Option<bool>,
    pub refuses_temperature: Option<bool>,
    pub responses: Option<bool>,
    pub cache_breakpoints: Option<bool>,
    pub finish_reasons: Option<List<String>>,
    pub route: Option<List<String>>,
    pub served_as: Option<List<String>>,
    pub extra_body: Options,
    pub rpm: Option<NonZeroU64>,
    pub tpm: Option<NonZeroU64>,
    pub input_tpm: Option<NonZeroU64>,
    pub output_tpm: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
}

impl ModelTable {
    pub fn limits(&self) -> Limits {
        let Self { rpm, tpm, input_tpm, output_tpm, concurrency, .. } = *self;
        Limits { rpm, tpm, input_tpm, output_tpm, concurrency }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct PriceTable {
    pub input: Option<f64>,
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
    pub output: Option<f64>,
    pub reasoning: Option<f64>,
    pub request: Option<f64>,
    pub long_context: Option<Box<PriceTable>>,
    /// In `long_context` alone.
    pub above: Option<u32>,
    /// How many times these prices each service tier costs.
    pub tiers: BTreeMap<Tier, f64>,
    pub later: Option<Box<PriceTable>>,
    /// In `later` alone.
    pub from: Option<Day>,
}

impl PriceTable {
    /// Whether it omits the price of a chat model's output, probably by mistake.
    pub fn lacks_output(&self) -> bool {
        (self.input.is_some() && self.output.is_none())
            || self.long_context.iter().chain(&self.later).any(|it| it.lacks_output())
    }

    /// The table that holds on a day.
    pub fn on(&self, day: Day) -> &Self {
        self.later.as_deref().filter(|later| later.from <= Some(day)).unwrap_or(self)
    }

    pub fn price_on(&self, day: Day) -> Result<Price, BadInput> {
        let price = self.price()?;
        Ok(self.later_price()?.filter(|(from, _)| *from <= day).map_or(price, |(_, later)| later))
    }

    /// It has the same tiers, unless it gives its own.
    pub fn later_price(&self) -> Result<Option<(Day, Price)>, BadInput> {
        let Some(later) = self.later.as_deref() else { return Ok(None) };
        let (Some(from), None) = (later.from, &later.later) else {
            let error = BadInput::new("`later` takes `from` and one price");
            return Err(error.hint("write it as { from = 2027-01-01, input = 4, output = 18 }"));
        };
        let tiers = self.tiers.clone().into_iter().chain(later.tiers.clone()).collect();
        Ok(Some((from, Self { from: None, tiers, ..later.clone() }.price()?)))
    }

    /// Before any later one.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "range checked")]
    pub fn price(&self) -> Result<Price, BadInput> {
        if self.from.is_some() {
            return Err(BadInput::new("`from` belongs in `later`"));
        }
        if self.tiers.values().any(|times| !(0.01..=100.0).contains(times)) {
            return Err(BadInput::new("a tier costs from 0.01 to 100 times the price"));
        }
        let percent = |at: usize| Some((self.tiers.get(&Tier::ALL[at])? * 100.0).round() as u32);
        if self.above.is_some() {
            return Err(BadInput::new("`above` belongs in `long_context`"));
        }
        let tier = |tier: &Self| match (tier.above, tier.request, &tier.long_context) {
            (Some(above), None, None) => {
                self.check_tier(tier).and(tier.rates()).map(|rates| (above, rates))
            }
            _ => Err(BadInput::new("`long_context` takes `above` and prices of tokens")
                .hint("write it as { above = 200_000, input = 4, output = 18 }")),
        };
        Ok(Price {
            rates: self.rates()?,
            long_context: self.long_context.as_deref().map(tier).transpose()?,
            request: Usd::from_dollars(self.request.unwrap_or(0.0))?,
            tiers: std::array::from_fn(percent),
            is_listed: false,
        })
    }

    /// A rate that a tier left out would fall back on its `input` or `output`, and lose a discount.
    fn check_tier(&self, tier: &Self) -> Result<(), BadInput> {
        let rates = [
            ("cached_input", self.cached_input, tier.cached_input),
            ("cache_write", self.cache_write, tier.cache_write),
            ("reasoning", self.reasoning, tier.reasoning),
        ];
        let missing = rates.iter().find(|(_, usual, long)| usual.is_some() && long.is_none());
        missing.map_or(Ok(()), |(name, ..)| {
            Err(BadInput::new(format!("`long_context` needs its own `{name}`")))
        })
    }

    fn rates(&self) -> Result<Rates, BadInput> {
        let Self { input, cached_input, cache_write, output, reasoning, request, .. } = *self;
        if input.is_none() && (request.is_none() || output.is_some()) {
            return Err(BadInput::new("a price needs `input`, or else `request` alone"));
        }
        // A figure this low is a price per token, written where one per million was meant.
        if [input, output].into_iter().flatten().any(|rate| rate > 0.0 && rate < 0.001) {
            let error = BadInput::new("this looks like the price of one token");
            return Err(error.hint("give US dollars a million tokens"));
        }
        let rate = |given: Option<f64>| Usd::from_dollars(given.unwrap_or(0.0));
        let rates = Rates {
            input: rate(input)?,
            cached_input: rate(cached_input.or(input))?,
            cache_write: rate(cache_write.or(input))?,
            output: rate(output)?,
            reasoning: rate(reasoning.or(output))?,
        };
        if rates.cached_input > rates.input {
            return Err(BadInput::new("`cached_input` cannot be above `input`"));
        }
        Ok(rates)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct AnswerTable {
    pub models: Option<List<String>>,
    pub headers: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct BenchmarkTable {
    pub name: String,
    pub label: Option<String>,
    pub path: Option<PathBuf>,
    pub horizons: Option<List<String>>,
    pub personas: Option<List<String>>,
    pub judges: Option<List<String>>,
    pub prompts: Option<List<String>>,
    pub judge_prompt: Option<String>,
    pub exclude: Option<List<String>>,
    pub errata: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct SystemTable {
    pub name: String,
    pub label: Option<String>,
    pub version: Option<Version>,
    pub top_k: Option<List<NonZeroUsize>>,
    pub settings: Option<List<Setting>>,
    #[serde(default)]
    pub options: Options,
    /// Each combination of these options' values is a variant.
    #[serde(default)]
    pub grid: BTreeMap<String, Vec<Value>>,
    // The rest are for bridged systems.
    pub command: Option<List<String>>,
    pub module: Option<String>,
    pub url: Option<String>,
    pub python: Option<String>,
    pub path: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub pass_env: Option<List<String>>,
    pub sources: Option<List<String>>,
    pub search_sources: Option<List<String>>,
    pub search_options: Option<Options>,
    pub models: Option<List<String>>,
    pub can: Option<List<Ability>>,
    pub describe: Option<bool>,
    pub processes: Option<NonZeroUsize>,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    pub snapshot_every: Option<NonZeroUsize>,
    pub pricing: Option<Pricing>,
    #[serde(skip)]
    pub imported: Vec<String>,
    /// The options that the system itself says affect only search.
    #[serde(skip)]
    pub declared_search_options: Vec<String>,
}

impl SystemTable {
    pub fn is_own(&self) -> bool {
        self.command.is_some() || self.module.is_some() || self.url.is_some()
    }

    /// Whether it gives an option, among its `options` or its `search_options`.
    pub fn sets_option(&self, key: &str) -> bool {
        self.search_options.iter().chain([&self.options]).any(|given| given.contains_key(key))
    }

    /// Gives an option a value, among the `search_options` if it is one of those.
    pub fn set_option(&mut self, key: &str, value: Value) {
        let is_for_search = self.declared_search_options.iter().any(|it| it == key)
            || self.search_options.as_ref().is_some_and(|given| given.contains_key(key));
        let options = if is_for_search {
            self.search_options.get_or_insert_default()
        } else {
            &mut self.options
        };
        options.insert(key.to_owned(), value);
    }

    /// The first of its keys that is valid only for a bridged system.
    pub fn bridge_key(&self) -> Option<&'static str> {
        let keys = [
            ("python", self.python.is_some()),
            ("path", self.path.is_some()),
            ("env", self.env.is_some()),
            ("pass_env", self.pass_env.is_some()),
            ("sources", self.sources.is_some()),
            ("search_sources", self.search_sources.is_some()),
            ("search_options", self.search_options.is_some()),
            ("models", self.models.is_some()),
            ("can", self.can.is_some()),
            ("describe", self.describe.is_some()),
            ("processes", self.processes.is_some()),
            ("timeout", self.timeout.is_some()),
            ("snapshot_every", self.snapshot_every.is_some()),
            ("pricing", self.pricing.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
    }
}

/// A list, which may be written as its only item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would hide why an item was refused.
        struct OneOrMany<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for OneOrMany<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list, or one item of it")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }

            fn visit_str<E: de::Error>(self, item: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(item.into_deserializer())?])
            }

            fn visit_i64<E: de::Error>(self, item: i64) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(item.into_deserializer())?])
            }
        }

        deserializer.deserialize_any(OneOrMany(std::marker::PhantomData)).map(Self)
    }
}

/// A user's version label, written as text or as a whole number.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or text in quotes")]
pub enum Version {
    Text(String),
    Number(u64),
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// Where a sweep was written, so that an error can point there.
#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    /// Its text. Empty if flags alone made the sweep.
    pub text: String,
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    pub flags: BTreeMap<&'static str, &'static str>,
}

impl Source {
    /// Reads the text: as a [`Sweep`], or as any other file of settings.
    pub fn parse<T: de::DeserializeOwned>(&self) -> Result<T, BadInput> {
        toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            input::from_serde(error.message().trim()).at(self.place_at(offset))
        })
    }

    /// Where the value at a path of keys and indexes was written, or else the nearest table.
    pub fn place(&self, path: &[&str]) -> String {
        // `models` is also a table of its own, and `path` a system's key too. No flag replaces those.
        let mut keys = path.iter().rev().filter(|key| (path[0], **key) != ("systems", "path"));
        let flag = keys.find_map(|key| self.flags.get(key));
        if let Some(flag) = flag.filter(|_| path.first() != Some(&"models")) {
            return (*flag).to_owned();
        }
        let Ok(root) = DeTable::parse(&self.text) else { return self.name.clone() };
        let root = DeValue::Table(root.into_inner());
        let (mut value, mut offset) = (&root, None);
        for step in path {
            let by_index = || value.get(step.parse::<usize>().ok()?);
            let Some(next) = value.get(*step).or_else(by_index) else { break };
            (value, offset) = (next.get_ref(), Some(next.span().start));
        }
        offset.map_or_else(|| self.name.clone(), |offset| self.place_at(offset))
    }

    fn place_at(&self, offset: usize) -> String {
        let (line, column) = input::position(&self.text, offset);
        format!("{}:{line}:{column}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(text: &str) -> Source {
        Source { name: "s.toml".into(), text: text.into(), ..Source::default() }
    }

    fn error(text: &str) -> String {
        source(text).parse::<Sweep>().unwrap_err().inline()
    }

    #[test]
    fn a_misspelt_key_gets_its_place_and_the_nearest() {
        assert_eq!(
            error("[[systems]]\nname = 'bm25'\ntopk = 3"),
            "s.toml:3:1: unknown key `topk`; did you mean `top_k`?"
        );
    }

    #[test]
    fn a_list_may_be_written_as_its_only_item() {
        let sweep: Sweep =
            source("[[systems]]\nname = 'x'\ntop_k = 3\nsettings = 'Readback'").parse().unwrap();
        assert_eq!(sweep.systems[0].top_k, Some(List(vec![NonZeroUsize::new(3).unwrap()])));
        assert_eq!(sweep.systems[0].settings, Some(List(vec![Setting::Readback])));
    }

    #[test]
    fn a_value_is_placed_in_the_file_or_on_the_flag_that_replaced_it() {
        let mut source = source("[[systems]]\nname = 'a'\n[[systems]]\nname = 'b'");
        assert_eq!(source.place(&["systems", "1", "name"]), "s.toml:4:8");
        assert_eq!(source.place(&["systems", "1", "top_k"]), "s.toml:3:1");
        source.flags.insert("path", "--path");
        assert_eq!(source.place(&["systems", "1", "path"]), "s.toml:3:1");
        source.flags.insert("systems", "--system");
        assert_eq!(source.place(&["systems", "1", "name"]), "--system");
    }

    #[test]
    fn deep_nesting_is_refused() {
        let deep = format!("[[systems]]\nname = 'x'\noptions = {{ a = {} }}", "[".repeat(100_000));
        assert!(error(&deep).starts_with("s.toml:3:"));
    }
}
