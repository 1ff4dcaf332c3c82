//! The sweep file, as a user writes it. These comments become its JSON Schema and its reference page.

mod source;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::source::Source;
use crate::bridge::Ability;
use crate::day::Day;
use crate::input::BadInput;
use crate::job::Stage;
use crate::model::{Effort, Limits, Options, TokenRule, WireFormat};
use crate::money::{Price, Rates, Tier, Usd};
use crate::plan::{Pricing, Protocol, Setting, Stop};

/// A sweep: benchmarks × horizons × personas × systems × settings × answer models × repeats.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Sweep {
    /// Its name in the store, with no `@`. Default: the file's name.
    pub name: Option<String>,
    /// A line for every report.
    pub note: Option<String>,
    /// Labels for `status` and `spend`. A change makes no new revision.
    pub tags: Option<List<String>>,
    /// `standard` gives every system the same prompt and `top_k`. `paper` follows each reference
    /// harness. Default: `standard`.
    pub protocol: Protocol,
    /// A hard cap in US dollars, over all revisions.
    pub budget_usd: Option<f64>,
    /// The file's own, if a flag has replaced it.
    #[serde(skip)]
    pub overridden_budget_usd: Option<f64>,
    /// Set if it goes to a cluster, whose operator may have prices that it lacks.
    #[serde(skip)]
    pub is_for_cluster: bool,
    /// How often each question is asked, at most 1,000. It counts once, as the mean of its repeats,
    /// and only if all were scored. Default: 1.
    pub repeats: Option<NonZeroU32>,
    /// The first stage that is repeated. Default: `answer`.
    pub repeat_from: Option<Stage>,
    /// Stops after the last stage listed. Those before it run too. Default: all.
    pub stages: Option<List<Stage>>,
    /// Draws this many questions of each benchmark at random. Default: all.
    pub limit: Option<NonZeroUsize>,
    /// Draws 5 questions, or `limit`, from as few histories as it can, and trims those to their
    /// evidence and last 5 sessions. It tests a set-up, and its scores say nothing.
    pub smoke: bool,
    /// `decided` runs histories in a random order, and drops a system once each of its pairs is
    /// decided. Default: `never`.
    pub stop: Stop,
    /// The seed of the draw, and of that order. Default: 0.
    pub seed: u64,
    /// Asks all of three judges about every check. Otherwise the third is asked where the first two
    /// differ, and on a tenth of the rest. Default: only under the paper protocol.
    pub full_panel: Option<bool>,
    /// Cuts every context to this size. A list makes a variant of each, such as `bm25@t1000`.
    pub context_tokens: Option<List<NonZeroUsize>>,
    pub providers: BTreeMap<String, ProviderTable>,
    pub models: BTreeMap<String, ModelTable>,
    pub prices: BTreeMap<String, PriceTable>,
    /// Other models to use, as in `"gpt-4.1" = "openai/gpt-6.1-terra"`. The second takes the place
    /// of the first wherever the sweep or a system's default names that, in full or by the last
    /// parts of its name. Reports say so, and still show the first's published figures.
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

/// A model API or a memory service. Well-known ones need no table. A table with a well-known
/// provider's address, or with a `kind` other than `openai`, has that provider's prices and token
/// rule, and never its key.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ProviderTable {
    /// The wire format. Default: `openai`.
    pub kind: Option<WireFormat>,
    /// As in `http://127.0.0.1:8000/v1`. Calls to a new address are paid for again.
    pub base_url: Option<String>,
    /// The variable that holds the key. Default: no key.
    pub api_key_env: Option<String>,
    /// Azure's. An address that ends in `/openai/v1` needs none. Default: `2025-04-01-preview`.
    pub api_version: Option<String>,
    /// Change it when the models behind this address have changed. Every call to it is then made
    /// again.
    pub version: Option<Version>,
    /// What models cost where the sweep gives no price: the catalogue's price, nothing, or an
    /// unknown sum, of which budgets count only what the provider states.
    /// Default: `listed`.
    pub pricing: Option<Pricing>,
    /// Requests a minute, for all its models together. By default, limits are learned from its
    /// replies.
    pub rpm: Option<NonZeroU64>,
    /// Tokens a minute, as `token_rule` counts them.
    pub tpm: Option<NonZeroU64>,
    /// Input tokens a minute.
    pub input_tpm: Option<NonZeroU64>,
    /// Output tokens a minute.
    pub output_tpm: Option<NonZeroU64>,
    /// Calls in flight, over all workers. Default: learned, up to 32 a worker.
    pub concurrency: Option<NonZeroU32>,
    /// What counts as tokens. `prompt-and-cap` is the prompt and the whole output cap, which is the
    /// strictest. `prompt`, Gemini's, is the prompt alone. `used`, Anthropic's, leaves out cache
    /// reads and counts replies at their mean size. Default: `prompt-and-cap`.
    pub token_rule: Option<TokenRule>,
    /// Sends answers and verdicts in batches, at half price. Each may take a day. For OpenAI,
    /// Anthropic and Gemini.
    pub batch: bool,
    /// How long calls are gathered for a batch, and how often it is then asked after. Default: `60s`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub batch_poll: Option<Duration>,
    /// `flex` sends answers and verdicts as ordinary calls at the batch price, which may be slow or
    /// have to wait. Default: `default`.
    pub service_tier: Option<ServiceTier>,
    /// For one reply. Time that the machine spends asleep does not count. Default: `10m`, or with
    /// `flex` `15m`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// For a memory service to index one write. Default: `30m`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub index_timeout: Option<Duration>,
    /// How long an outage is waited for. Default: `6h`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub outage_timeout: Option<Duration>,
    /// Tries for a request that fails while others are served. A rate limit or an outage uses none.
    /// Default: 12.
    pub attempts: Option<NonZeroU32>,
    /// For all its models.
    pub context_window: Option<NonZeroU32>,
    /// The variable that gave `base_url`, if the file did not.
    #[serde(skip)]
    pub base_url_from: Option<&'static str>,
}

crate::words! {
    ServiceTier as "service tier" {
        Default = "default",
        Flex = "flex",
    }
}

impl ProviderTable {
    pub fn limits(&self) -> Limits {
        let Self { rpm, tpm, input_tpm, output_tpm, concurrency, .. } = *self;
        Limits { rpm, tpm, input_tpm, output_tpm, concurrency }
    }
}

/// Facts about one model, in place of the catalogue's. Its limits apply on top of the provider's.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ModelTable {
    /// Tokens of prompt and reply together.
    pub context_window: Option<NonZeroU32>,
    /// The output cap. Raising it pays again only for the replies that it cut off, and for
    /// `full-context`, whose room it takes. Default: the benchmark's, plus 16,384 when reasoning;
    /// at most `output_limit`, and a quarter of the window, or half when reasoning.
    pub max_output_tokens: Option<NonZeroU32>,
    /// The longest reply that it can give.
    pub output_limit: Option<NonZeroU32>,
    /// It is not sent to a model that is reasoning. Default: 0.
    pub temperature: Option<f64>,
    /// A system's `reasoning` option replaces it. Default: the model's own.
    pub reasoning_effort: Option<Effort>,
    /// `true`: it thinks unless told not to, and is capped with `max_completion_tokens` unless the
    /// server is known to ignore that. `false`: it cannot think.
    pub reasons: Option<bool>,
    /// The efforts that it takes. Asking for another is an error.
    pub efforts: Option<List<Effort>>,
    /// On Anthropic and Gemini, sends an effort as tokens: 1,024, 2,048, 8,192, and from `high` up
    /// 12,288.
    pub effort_as_budget: Option<bool>,
    /// It is never sent a temperature.
    pub refuses_temperature: Option<bool>,
    /// Calls it through OpenAI's Responses API, which is told to store nothing. On Azure that needs
    /// an address that ends in `/openai/v1`.
    pub responses: Option<bool>,
    /// Sends OpenAI's explicit cache breakpoints. Set it to `false` for a proxy that refuses them.
    pub cache_breakpoints: Option<bool>,
    /// The server's own words for a whole reply, beside `stop` and its kin.
    pub finish_reasons: Option<List<String>>,
    /// OpenRouter's hosts, best first. No other is used, nor one that lacks a parameter. Without
    /// it, the report warns if several hosts served the model. To pin a quantisation too, set
    /// `extra_body.provider.quantizations`.
    pub route: Option<List<String>>,
    /// Names in its replies that mean this same model. `*` is any text.
    pub served_as: Option<List<String>>,
    /// Merged into every request, table by table. It cannot replace the prompt, the model or the
    /// cap.
    pub extra_body: Options,
    /// Requests a minute.
    pub rpm: Option<NonZeroU64>,
    /// Tokens a minute, as `token_rule` counts them.
    pub tpm: Option<NonZeroU64>,
    /// Input tokens a minute.
    pub input_tpm: Option<NonZeroU64>,
    /// Output tokens a minute.
    pub output_tpm: Option<NonZeroU64>,
    /// Calls in flight.
    pub concurrency: Option<NonZeroU32>,
}

impl ModelTable {
    pub fn limits(&self) -> Limits {
        let Self { rpm, tpm, input_tpm, output_tpm, concurrency, .. } = *self;
        Limits { rpm, tpm, input_tpm, output_tpm, concurrency }
    }
}

/// Prices in US dollars a million tokens, for one model or for all of a provider's. A memory
/// service's are for its operations, as in `"mem0/add"`: `create`, `add`, `flush`, `status`,
/// `search`, `list` and `delete`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct PriceTable {
    /// Needed, unless `request` stands alone.
    pub input: Option<f64>,
    /// Tokens read from a cache. Default: `input`.
    pub cached_input: Option<f64>,
    /// Tokens written to a cache. Default: `input`.
    pub cache_write: Option<f64>,
    /// Only an embedding model may leave it out.
    pub output: Option<f64>,
    /// Default: `output`.
    pub reasoning: Option<f64>,
    /// Dollars a call, on top or alone.
    pub request: Option<f64>,
    /// Prices for all of a call whose prompt is longer than `above`. It gives again each price of
    /// tokens that this table has.
    pub long_context: Option<Box<PriceTable>>,
    /// In `long_context` alone: the prompt's tokens.
    pub above: Option<u32>,
    /// How many times these prices a call costs in a batch or a service tier, as in `{ priority = 2,
    /// ultrafast = 6 }`. Default: 0.5 for `batch` and `flex`, and else 1.
    pub tiers: BTreeMap<Tier, f64>,
    /// Cache reads cost no less in a batch or in `flex`.
    pub full_price_cache: bool,
    /// All of its prices from the day `from` on.
    pub later: Option<Box<PriceTable>>,
    /// In `later` alone: a day in UTC.
    #[schemars(with = "Option<String>")]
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
        Ok(Some((
            from,
            Self { from: None, tiers, full_price_cache: self.full_price_cache, ..later.clone() }
                .price()?,
        )))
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
            full_price_cache: self.full_price_cache,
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

/// Who answers the questions.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct AnswerTable {
    /// As `provider/model`. `builtin/extractive` needs no key: it copies the sentence of the
    /// context that best matches the question. With none, the sweep stops after search. Default:
    /// `ANSWER_LLM_MODEL`, if that is set.
    pub models: Option<List<String>>,
    /// With `false`, hits have no session or date above them, under the paper protocol too.
    /// Default: `true`.
    pub headers: Option<bool>,
}

/// One benchmark.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct BenchmarkTable {
    /// `memora`, `atlas`, `subtlememory`, `locomo`, `longmemeval` or `custom`.
    pub name: String,
    /// What reports call it. Default: its name.
    pub label: Option<String>,
    /// A folder or file in the benchmark's own layout. Default: the pinned download.
    pub path: Option<PathBuf>,
    /// Default: all that the data has.
    pub horizons: Option<List<String>>,
    /// Atlas's worlds are its personas. Default: all.
    pub personas: Option<List<String>>,
    /// A panel. `builtin/rules` needs no key, where the benchmark has rules, and is the default for
    /// `builtin/extractive`. Default: `JUDGE_LLM_MODEL`, or else the first answer model.
    pub judges: Option<List<String>>,
    /// Answer prompts: built-in names, or template files. Several make variants, such as
    /// `subtlememory@concise`.
    pub prompts: Option<List<String>>,
    /// A template file.
    pub judge_prompt: Option<String>,
    /// Questions to leave out of the scores: a slice, an id, `HISTORY/ID` or `HORIZON/HISTORY/ID`.
    /// They are still asked, and the slice `with:excluded` gives the score with them.
    pub exclude: Option<List<String>>,
    /// More to leave out: JSON or CSV with a `question_id` or `question` in each row, such as the
    /// LoCoMo audit's `errors.json`. A row whose `error_type` is `WRONG_CITATION` is passed over,
    /// since its gold answer is right.
    pub errata: Option<PathBuf>,
}

/// One memory system. Variants, and tables that differ only in label or in what affects search,
/// share one memory. Baselines and hosted systems take only `name`, `label`, `version`, `top_k`,
/// `settings`, `options` and `grid`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct SystemTable {
    /// One that `memsweep systems` lists, or any name for your own.
    pub name: String,
    /// What reports call it. Two tables of one system need labels. Default: its name.
    pub label: Option<String>,
    /// Change it when the system has changed in a way that memsweep cannot see. Its own calls are
    /// then made again, and the answers whose context changed.
    pub version: Option<Version>,
    /// The most hits for a question. A list makes a variant of each, such as `bm25@k10`. Default:
    /// the benchmark's.
    pub top_k: Option<List<NonZeroUsize>>,
    /// Where contexts come from. `readback` gives all that the system kept from a question's
    /// evidence sessions. Default: `search`.
    pub settings: Option<List<Setting>>,
    /// The system's own. For a library or your own, `model` and `embedding_model` name the models
    /// that it calls.
    #[serde(default)]
    pub options: Options,
    /// A list of values for each option to vary. Each combination is a variant, such as
    /// `mine@chunk=200@last=1`, up to 1,000.
    #[serde(default)]
    pub grid: BTreeMap<String, Vec<Value>>,
    /// Your own program in any language, as a list of words.
    pub command: Option<List<String>>,
    /// Your own Python class: `MODULE` or `FILE.py`, either with `:CLASS`.
    pub module: Option<String>,
    /// Your own server. The worker's user must start it, on the worker's loopback and file system,
    /// and restart it after an edit.
    pub url: Option<String>,
    /// The interpreter, such as `.venv/bin/python`. Default: `python3`, or a library's pinned
    /// environment.
    pub python: Option<String>,
    /// Your checkout of a library that has no package.
    pub path: Option<String>,
    /// Variables that it is given. They are stored, so put secrets in `pass_env`.
    pub env: Option<BTreeMap<String, String>>,
    /// Names of the worker's variables that it may see.
    pub pass_env: Option<List<String>>,
    /// Files or folders that are part of it, beyond those that memsweep finds.
    pub sources: Option<List<String>>,
    /// Files that affect only search. An edit keeps the memory.
    pub search_sources: Option<List<String>>,
    /// Options that it is given only for questions. A change keeps the memory.
    pub search_options: Option<Options>,
    /// More chat models, each for the requests that name it, in full or by its id.
    pub models: Option<List<String>>,
    /// Its capabilities. Leave `answer` out to measure an agent as a plain memory. Default: what it
    /// declares.
    pub can: Option<List<Ability>>,
    /// With `false`, the client does not start it, and takes `can` and `sources` at their word.
    /// Default: `true`.
    pub describe: Option<bool>,
    /// The most at once on each worker. Default: 4.
    pub processes: Option<NonZeroUsize>,
    /// For each operation, less the time in which a model call is in flight. Default: `10m`.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// Sessions between snapshots. Each takes a `flush`, so a change builds a new memory. Default:
    /// 50.
    pub snapshot_every: Option<NonZeroUsize>,
    /// For a system with keys of its own, which a budget otherwise refuses: `free`, or `unpriced`
    /// for an unknown sum that no budget counts.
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

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()]})
    }
}

/// A user's version label, written as text or as a whole number.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(inline)]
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
