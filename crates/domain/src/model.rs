//! Providers, their models, and what is sent to them.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use crate::origin::Origin;
use crate::service::Operation;
use crate::{BadInput, is_default};

/// One worker's calls in flight to a provider for which nobody has given a number.
pub const DEFAULT_CONCURRENCY: u32 = 32;

pub const DEFAULT_BATCH_POLL: Duration = Duration::from_mins(1);
/// Long enough to outlast a provider's bad night.
const DEFAULT_OUTAGE_TIMEOUT: Duration = Duration::from_hours(6);

/// Open-ended settings: a system's options, or extra fields of a request.
pub type Options = serde_json::Map<String, serde_json::Value>;

pub fn merge(into: &mut serde_json::Value, extra: &Options) {
    for (name, value) in extra {
        match value.as_object() {
            Some(inner) if into[name].is_object() => merge(&mut into[name], inner),
            _ => into[name] = value.clone(),
        }
    }
}

/// A model as users name it: `provider/model`. The model's part may hold slashes of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModelName {
    /// In lower case.
    pub provider: String,
    /// As the provider spells it.
    pub id: String,
}

impl FromStr for ModelName {
    type Err = BadInput;

    fn from_str(name: &str) -> Result<Self, BadInput> {
        match name.trim().split_once('/') {
            Some((provider, id)) if !provider.is_empty() && !id.is_empty() => {
                Ok(Self { provider: provider.to_lowercase(), id: id.to_owned() })
            }
            _ => Err(BadInput::new(format!("`{name}` is not a model's full name"))
                .hint("write provider/model, as in `openai/gpt-6-luna`")),
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)
    }
}

crate::serde_as_text!(ModelName);

crate::words! {
    WireFormat as "kind" {
        /// OpenAI's chat completions and embeddings, which most servers speak.
        OpenAi = "openai",
        /// OpenAI's Responses API, which is all that some of its models take.
        Responses = "responses",
        /// OpenAI's format, addressed by deployment.
        Azure = "azure",
        /// OpenAI's format, with routes, hosts and a stated cost.
        OpenRouter = "openrouter",
        Anthropic = "anthropic",
        Gemini = "gemini",
        /// A hosted memory system's own.
        Memory = "memory",
    }
}

/// Everything that affects a model's replies. All of it is part of job and call keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub name: ModelName,
    pub kind: WireFormat,
    /// The provider's address, without a final slash.
    pub base_url: String,
    /// The user's mark for a change behind the same address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Whether it is a reasoning model, if that is known. Those refuse some parameters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasons: Option<bool>,
    /// Whether it refuses a temperature even when it is not reasoning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refuses_temperature: bool,
    /// Whether it is told how hard to think by a number of tokens, and not by a word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort_as_budget: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The only hosts to which OpenRouter may send it, best first. Empty for any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route: Vec<String>,
    /// Merged into every request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra_body: Options,
}

impl Model {
    /// The fields that decide what a call is or can cost, which `extra_body` so cannot replace.
    const RESERVED_FIELDS: &[&str] = &[
        "/model",
        "/models",
        "/messages",
        "/system",
        "/contents",
        "/systemInstruction",
        "/system_instruction",
        "/input",
        "/previous_response_id",
        "/conversation",
        "/background",
        "/requests",
        "/stream",
        "/n",
        "/max_tokens",
        "/max_completion_tokens",
        "/generation_config",
        "/generationConfig/maxOutputTokens",
        "/generationConfig/max_output_tokens",
        "/generationConfig/candidateCount",
        "/generationConfig/candidate_count",
    ];

    /// The name that one kind of call to a service is booked under.
    pub fn operation(&self, operation: Operation) -> ModelName {
        ModelName { provider: self.name.provider.clone(), id: operation.to_string() }
    }

    /// Its own name, and for a service those that its calls are booked under.
    pub fn names(&self) -> impl Iterator<Item = ModelName> {
        let operations = Operation::ALL.iter().filter(|_| self.kind == WireFormat::Memory);
        [self.name.clone()]
            .into_iter()
            .chain(operations.map(|operation| self.operation(*operation)))
    }

    /// Refuses an `extra_body` that would change what a call is, or lift the bound on its cost.
    pub fn check_extra_body(extra_body: &Options) -> Result<(), BadInput> {
        let body = serde_json::Value::Object(extra_body.clone());
        let flattened = body.get("generationConfig").is_some_and(|config| !config.is_object());
        let reserved = Self::RESERVED_FIELDS.iter().find(|field| body.pointer(field).is_some());
        match reserved.or(flattened.then_some(&"/generationConfig")) {
            Some(field) => {
                let field = field[1..].replace('/', ".");
                Err(BadInput::new(format!("`extra_body` cannot replace `{field}`")))
            }
            None => Ok(()),
        }
    }
}

/// A provider's address, credentials and limits. None of this enters a key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provider {
    /// Scheme, host and port. With the key's name, it says whose limits these are.
    pub origin: Origin,
    /// The variable that holds the key. The key itself stays in the worker's environment.
    pub api_key_env: Option<String>,
    pub limits: Limits,
    pub model_limits: BTreeMap<String, Limits>,
    /// For a model's id, patterns for the names that its replies may give without being another model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub served_as: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model_options: BTreeMap<String, WireOptions>,
    /// What it counts against its limits on tokens.
    pub token_rule: TokenRule,
    /// Whether the sweep has said that its cost is unknown, and is to be left out of any budget.
    pub unpriced: bool,
    pub timeout: Duration,
    /// How long a memory service may take to index one write.
    pub index_timeout: Duration,
    /// How long an outage is waited for. Left out at its default, so that stored plans still match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outage_timeout: Option<Duration>,
    /// Set if answers and verdicts go in batches: how often one is made, and asked after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch_poll: Option<Duration>,
    /// How often a call is sent before it counts as failed. A rate limit or an outage uses none.
    pub attempts: NonZeroU32,
}

/// What differs in one model's requests and replies, and changes no whole reply.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WireOptions {
    /// Set for a model that caches a prefix only at a breakpoint: whether its server takes those.
    pub cache_breakpoints: Option<bool>,
    /// Whether it reasons, and its server knows no `max_completion_tokens`.
    pub needs_max_tokens: bool,
    /// Whether the limit on requests in its headers is for a day, and not for a minute.
    pub states_daily_requests: bool,
    /// Its own words for a whole reply, beside the usual ones.
    pub finish_reasons: Vec<String>,
    /// Whether its answers and verdicts ask for the flex tier.
    pub flex: bool,
}

impl Provider {
    pub fn options(&self, model: &ModelName) -> WireOptions {
        self.model_options.get(&model.id).cloned().unwrap_or_default()
    }

    pub fn max_outage(&self) -> Duration {
        self.outage_timeout.unwrap_or(DEFAULT_OUTAGE_TIMEOUT)
    }

    /// Names the account that limits belong to, however many sweeps or tables declare it.
    pub fn account(&self) -> String {
        self.with_key_name(self.origin.to_string())
    }

    /// Names the lane of the jobs that call one of its models. Each model has its own, so that a
    /// slow or broken one holds back no other.
    pub fn lane(&self, model: &Model) -> String {
        self.with_key_name(format!("{}#{}", model.base_url, model.name.id))
    }

    /// Whether two replies for one of its models name the same model.
    pub fn is_same_model(&self, id: &str, a: &str, b: &str) -> bool {
        crate::is_same_model(a, b, self.served_as.get(id).map_or(&[], Vec::as_slice))
    }

    fn with_key_name(&self, place: String) -> String {
        match &self.api_key_env {
            Some(variable) => format!("{place} ({variable})"),
            None => place,
        }
    }
}

crate::words! {
    #[derive(Default)]
    TokenRule as "token rule" {
        /// The prompt and the whole output cap, with no refund. No provider is stricter.
        #[default]
        PromptAndCap = "prompt-and-cap",
        /// The prompt alone.
        Prompt = "prompt",
        /// The prompt less what was read from its cache, and the reply as it turns out.
        Used = "used",
    }
}

impl TokenRule {
    /// The output tokens that it counts for a call with this cap and a reply of this size.
    pub fn output(self, cap: f64, reply: f64) -> f64 {
        match self {
            Self::PromptAndCap => cap,
            Self::Prompt => 0.0,
            Self::Used => reply.min(cap),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub rpm: Option<NonZeroU64>,
    pub tpm: Option<NonZeroU64>,
    pub input_tpm: Option<NonZeroU64>,
    pub output_tpm: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
}

impl Limits {
    /// The lower of each pair of limits.
    pub fn lowest(self, other: Self) -> Self {
        fn lower<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        Self {
            rpm: lower(self.rpm, other.rpm),
            tpm: lower(self.tpm, other.tpm),
            input_tpm: lower(self.input_tpm, other.input_tpm),
            output_tpm: lower(self.output_tpm, other.output_tpm),
            concurrency: lower(self.concurrency, other.concurrency),
        }
    }

    /// The higher of each pair of limits. No limit is the highest.
    pub fn highest(self, other: Self) -> Self {
        fn higher<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            Some(a?.max(b?))
        }
        Self {
            rpm: higher(self.rpm, other.rpm),
            tpm: higher(self.tpm, other.tpm),
            input_tpm: higher(self.input_tpm, other.input_tpm),
            output_tpm: higher(self.output_tpm, other.output_tpm),
            concurrency: higher(self.concurrency, other.concurrency),
        }
    }

    /// Each limit on a rate: its unit, its value, and how much of it this much work takes.
    pub fn rates(
        self,
        calls: f64,
        input: f64,
        output: f64,
    ) -> [(&'static str, Option<NonZeroU64>, f64); 4] {
        [
            ("requests", self.rpm, calls),
            ("tokens", self.tpm, input + output),
            ("input tokens", self.input_tpm, input),
            ("output tokens", self.output_tpm, output),
        ]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Decoding {
    /// Left out for a model that is reasoning, since those refuse it.
    pub temperature: f64,
    /// The output cap, reasoning included.
    pub max_output_tokens: u32,
    /// `None` leaves reasoning to the model's default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: Option<Effort>,
    /// A reply that stops at the cap is an answer, as in some papers, and no failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_cut: bool,
}

impl Decoding {
    /// With reasoning left to the model, and only whole replies taken.
    pub const fn new(temperature: f64, max_output_tokens: u32) -> Self {
        Self { temperature, max_output_tokens, reasoning: None, keeps_cut: false }
    }

    /// Whether the model is expected to spend output tokens on reasoning.
    pub fn thinks(&self, model: &Model) -> bool {
        self.reasoning.map_or(model.reasons == Some(true), |effort| effort != Effort::None)
    }

    /// The temperature, if this model takes one now.
    pub fn temperature_for(&self, model: &Model) -> Option<f64> {
        (!model.refuses_temperature && !self.thinks(model)).then_some(self.temperature)
    }
}

crate::words! {
    Effort as "reasoning effort" {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        XHigh = "xhigh",
        Max = "max",
    }
}

impl Effort {
    /// Anthropic's minimum reasoning budget in tokens, which is used for every provider.
    pub const MIN_BUDGET: u32 = 1024;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Prompt {
    pub system: Option<String>,
    pub user: String,
    /// The length in bytes of the prefix that it shares with other calls.
    pub shared: usize,
}

impl Prompt {
    /// No provider caches a prefix under 1,024 tokens, which is about this many bytes.
    pub const MIN_CACHED_BYTES: usize = 4096;

    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.system.iter().chain([&self.user]).map(String::as_str)
    }

    /// Its size, with what servers add around each message. No tokenizer makes more tokens.
    pub fn bytes(&self) -> usize {
        const AROUND_EACH: usize = 16;
        self.texts().map(|text| text.len() + AROUND_EACH).sum()
    }

    /// The length in bytes of its common prefix with another prompt.
    pub fn common_prefix(&self, other: &Self) -> usize {
        let mut shared = 0;
        for (ours, theirs) in self.texts().zip(other.texts()) {
            let same = ours.bytes().zip(theirs.bytes()).take_while(|(a, b)| a == b).count();
            shared += ours.floor_char_boundary(same);
            if ours != theirs {
                break;
            }
        }
        shared
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template(pub std::sync::Arc<str>);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_prefix_runs_across_messages_and_splits_no_character() {
        let prompt = |system: &str, user: &str| Prompt {
            system: Some(system.into()),
            user: user.into(),
            shared: 0,
        };
        assert_eq!(prompt("abc", "dé").common_prefix(&prompt("abc", "dè")), 4);
        assert_eq!(prompt("abc", "d").common_prefix(&prompt("ab", "d")), 2);
    }
}
