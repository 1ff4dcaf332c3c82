//! A sweep with every default filled in, every list spread into variants, and its data named by
//! hash. A plan means the same on any machine; each different plan under one name is a revision.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::bridge::{Ability, Runtime};
use crate::day::Day;
use crate::history::Question;
use crate::job::{Stage, SystemSetup, last_part};
use crate::model::{Effort, Model, ModelName, Options, Provider, Template};
use crate::money::{Price, Usd};
use crate::overrides::ProtocolOverrides;
use crate::secrets::find_provider_key;
use crate::service::{Capabilities, WHOLE_SERVICE};
use crate::{BadInput, Key, is_default};

/// Everything that a run needs besides blobs and keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// What the sweep's author wants every report to say.
    pub note: Option<String>,
    pub protocol: Protocol,
    /// The most that may be spent under this name, over all revisions.
    pub budget: Option<Usd>,
    /// The sweep file's own cap, if a flag took its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overridden_budget: Option<Usd>,
    pub last_stage: Stage,
    /// How often `repeat_from` and the stages after it are run.
    pub repeats: u32,
    pub repeat_from: Stage,
    /// Set if only part of the data was drawn.
    pub sampling: Option<Sampling>,
    /// Whether it is a few questions of a larger plan, run to measure what that will cost.
    pub pilot: bool,
    /// With `decided`, each horizon's histories are in the order in which they run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: Stop,
    /// Whether the third of three judges is asked only where it matters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub third_judge_breaks_ties: bool,
    pub providers: BTreeMap<String, Provider>,
    pub prices: BTreeMap<String, Price>,
    /// The prices that take over on a day still to come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub later_prices: BTreeMap<String, (Day, Price)>,
    /// The date of the catalogue's table, and its name, if any price is from there.
    pub prices_dated: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prices_source: Option<String>,
    /// Maps each substitute model to the paper's model that it replaces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stands_for: BTreeMap<String, String>,
    pub readers: Vec<Role>,
    /// The readers that get a whole history uncut, since their windows are only assumed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncut_for: BTreeSet<ModelName>,
    /// One for each benchmark and answer prompt.
    pub benchmarks: Vec<BenchmarkVariant>,
    /// One for each system, `top_k`, context budget and setting.
    pub systems: Vec<SystemVariant>,
    /// The revision, as `NAME@NUMBER`, whose answers it judges. It then runs nothing else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers_from: Option<String>,
    /// The defaults that the sweep has used, for its next revision to inherit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: Defaults,
    /// The [`RULES_VERSION`](crate::job::RULES_VERSION) that it was made under.
    #[serde(default = "crate::job::first_rules")]
    pub rules: u32,
}

/// Default values, by the benchmark, system or model that they belong to and then by name.
pub type Defaults = BTreeMap<String, Options>;

crate::words! {
    #[derive(Default)]
    Protocol as "protocol" {
        /// One fair protocol for each benchmark: the same prompt and `top_k` for every system.
        #[default]
        Standard = "standard",
        /// The reference harness's choices, to compare with published figures.
        Paper = "paper",
    }
}

crate::words! {
    #[derive(Default)]
    Stop as "stopping rule" {
        #[default]
        Never = "never",
        /// A system is dropped once each of its pairs is decided.
        Decided = "decided",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sampling {
    pub limit: NonZeroUsize,
    pub seed: u64,
    /// Whether histories are trimmed too, to their evidence and a few more sessions.
    pub smoke: bool,
    /// Whether every question had the same chance. Otherwise few histories gave questions of every slice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uniform: bool,
}

/// A reader or a judge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Role {
    /// What reports call it: `provider/model`.
    pub name: String,
    /// `None` if it is built in, or has only what was imported.
    pub remote: Option<Remote>,
}

impl Role {
    pub fn is_built_in(&self) -> bool {
        self.name.starts_with("builtin/")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub model: Model,
    /// Prompt and reply together, in tokens.
    pub context_window: u32,
    /// The user's output cap, in place of the benchmark's.
    pub max_output_tokens: Option<u32>,
    /// The longest reply that it can give, where that may be below a benchmark's cap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_limit: Option<u32>,
    /// Whether a reply for which it reasons may take half of the window, and not a quarter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_room_to_think: bool,
    /// The user's temperature, in place of the benchmark's.
    pub temperature: Option<f64>,
    pub effort: Option<Effort>,
    /// The efforts that it takes, if that is known.
    pub efforts: Option<Vec<Effort>>,
}

/// A benchmark, with one answer prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BenchmarkVariant {
    pub name: String,
    pub label: String,
    pub answer_prompt: NamedTemplate,
    pub judge_prompt: NamedTemplate,
    pub judges: Vec<Role>,
    pub histories: Vec<HistoryRef>,
    /// The horizon, history and id of each question that is asked, and left out of the scores.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excluded: BTreeSet<[String; 3]>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedTemplate {
    /// A built-in prompt's name, or a file's stem.
    pub name: String,
    pub template: Template,
}

/// A history whose content is in two blobs, so that a system's half holds no answer key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryRef {
    pub horizon: String,
    pub name: String,
    /// The blob of its sessions.
    pub sessions: Key,
    pub session_count: usize,
    pub bytes: usize,
    /// The blob of its questions.
    pub questions: Key,
    /// In a pilot, the blob of its first sessions and their number. A system that pays to take
    /// sessions in is given these alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opening: Option<(Key, usize)>,
    /// Where its questions are asked, in order. Empty if all are asked at its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cutoffs: Vec<Cutoff>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cutoff {
    /// How many came before it.
    pub sessions: usize,
    /// Whether any question there names evidence, and so can be read back.
    pub has_evidence: bool,
}

impl Cutoff {
    /// Those of the questions of a history with this many sessions.
    pub fn of(questions: &[Question], sessions: usize) -> Vec<Self> {
        let cutoff = |asked: &[Question]| Self {
            sessions: asked[0].cutoff.unwrap_or(sessions),
            has_evidence: asked.iter().any(|question| !question.evidence.is_empty()),
        };
        let has_any = questions.iter().any(|question| question.cutoff.is_some());
        questions.chunk_by(|a, b| a.cutoff == b.cutoff).filter(|_| has_any).map(cutoff).collect()
    }
}

impl HistoryRef {
    /// The blob of the sessions that a system is given, and their number.
    pub fn given_to(&self, system: &SystemSetup) -> (Key, usize) {
        let whole = (self.sessions, self.session_count);
        self.opening.filter(|_| system.model.is_some() || system.bridge.is_some()).unwrap_or(whole)
    }
}

/// A system, with one `top_k`, one context budget and one setting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SystemVariant {
    pub label: String,
    /// The label of the table that it is a variant of.
    pub table: String,
    pub setting: Setting,
    /// How it finds a context in the `search` setting.
    pub access: Access,
    pub can: Capabilities,
    /// `None` is each benchmark's default.
    pub top_k: Option<NonZeroUsize>,
    /// What its contexts are cut down to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context_tokens: Option<NonZeroUsize>,
    /// What decides its memory. Variants with equal setups share one.
    pub setup: SystemSetup,
    pub read_options: Options,
    pub reasoning: Option<Effort>,
    /// How a worker runs it, if it is bridged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Option<Runtime>,
    /// What the sweep declares of the calls that a bridged system makes past the proxy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pricing: Option<Pricing>,
    /// How each benchmark of this name treats it, if not in the standard way.
    #[serde(rename = "manners", default, skip_serializing_if = "is_default")]
    pub overrides: BTreeMap<String, ProtocolOverrides>,
}

impl SystemVariant {
    /// A system that ranks, under its own name and with every default.
    pub fn new(setup: SystemSetup, can: Capabilities, read_options: Options) -> Self {
        Self {
            label: setup.name.clone(),
            table: setup.name.clone(),
            setting: Setting::Search,
            access: Access::Ranked,
            can,
            top_k: None,
            context_tokens: None,
            setup,
            read_options,
            reasoning: None,
            runtime: None,
            pricing: None,
            overrides: [].into(),
        }
    }

    /// Whether the system writes the answers itself. Under `readback` the reader still does.
    pub fn is_agent(&self) -> bool {
        self.setting == Setting::Search && self.declares(Ability::Answer)
    }

    /// Whether its context is a whole history, which may be cut to fit the reader's window.
    pub fn is_fitted(&self) -> bool {
        (self.setting, self.access) == (Setting::Search, Access::Everything)
    }

    /// Whether it chooses its own context, as the oracle, a readback and the floor do not.
    pub fn chooses_context(&self) -> bool {
        self.setting == Setting::Search
            && matches!(self.access, Access::Ranked | Access::Everything)
    }

    /// Whether it gives a context. An agent need not, and an imported system does not.
    pub fn has_context(&self) -> bool {
        !self.is_imported() && (!self.is_agent() || self.declares(Ability::Search))
    }

    pub fn is_imported(&self) -> bool {
        self.setup.imported.is_some()
    }

    pub fn overrides(&self, benchmark: &BenchmarkVariant) -> &ProtocolOverrides {
        static STANDARD: LazyLock<ProtocolOverrides> = LazyLock::new(ProtocolOverrides::default);
        self.overrides.get(&benchmark.name).unwrap_or(&STANDARD)
    }

    pub fn declares(&self, ability: Ability) -> bool {
        self.setup.bridge.as_ref().is_some_and(|bridge| bridge.can(ability))
    }
}

crate::words! {
    Setting as "setting" {
        Search = "search",
        /// All that the system kept from the question's evidence sessions.
        Readback = "readback",
    }
}

crate::words! {
    Access as "access" {
        /// It ranks what it kept against the question.
        Ranked = "ranked",
        /// It gives all that it kept, which is then cut to the answer model's window.
        Everything = "everything",
        /// It is asked for the evidence sessions, and never sees the question.
        Evidence = "evidence",
        /// It keeps nothing.
        Nothing = "nothing",
    }
}

crate::words! {
    /// What a provider's models cost where the sweep gives no price.
    Pricing as "pricing" {
        Listed = "listed",
        Free = "free",
        /// Nobody knows, and no budget counts it.
        Unpriced = "unpriced",
    }
}

/// One row of an export: a question, put to one system and one reader, once.
///
/// Every field but `repeat` is an index: into the plan's lists, or a history's questions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cell {
    pub benchmark: usize,
    pub history: usize,
    pub system: usize,
    pub question: usize,
    /// `None` if the sweep stops before answering.
    pub reader: Option<usize>,
    pub repeat: u32,
}

/// A [`Cell`] by the names that users know.
#[derive(Debug, Serialize, Deserialize)]
pub struct CellNames {
    pub benchmark: String,
    pub horizon: String,
    pub history: String,
    pub question_id: String,
    pub system: String,
    pub setting: Setting,
    pub answer_model: Option<String>,
    pub repeat: u32,
}

impl Plan {
    pub fn names(&self, cell: Cell, question_id: &str) -> CellNames {
        let (benchmark, system) = (&self.benchmarks[cell.benchmark], &self.systems[cell.system]);
        CellNames {
            benchmark: benchmark.label.clone(),
            horizon: benchmark.histories[cell.history].horizon.clone(),
            history: benchmark.histories[cell.history].name.clone(),
            question_id: question_id.to_owned(),
            system: system.label.clone(),
            setting: system.setting,
            answer_model: cell.reader.map(|reader| self.readers[reader].name.clone()),
            repeat: cell.repeat,
        }
    }

    /// The [`Inject::parts`](crate::job::Inject::parts) of a cell's memory, up to a cut-off. A system
    /// that runs inside memsweep has none, since any first part of its memory can be opened.
    pub fn parts(&self, cell: Cell, cutoff: Option<usize>) -> Vec<usize> {
        let history = &self.benchmarks[cell.benchmark].histories[cell.history];
        let setup = &self.systems[cell.system].setup;
        if history.cutoffs.is_empty() || (setup.bridge.is_none() && !setup.is_remote()) {
            return Vec::new();
        }
        let searches =
            self.systems.iter().any(|it| it.setting == Setting::Search && it.setup == *setup);
        let last = cutoff.unwrap_or(usize::MAX);
        let asked = history.cutoffs.iter().filter(|it| searches || it.has_evidence);
        let ends = asked.map(|it| it.sessions).take_while(|end| *end <= last);
        let mut ends: Vec<_> = ends.map(|end| end.min(history.given_to(setup).1)).collect();
        ends.dedup();
        ends
    }

    /// The number of sessions that a cell's `inject` job adds.
    pub fn sessions_injected(&self, cell: Cell, cutoff: Option<usize>) -> usize {
        let history = &self.benchmarks[cell.benchmark].histories[cell.history];
        let (_, given) = history.given_to(&self.systems[cell.system].setup);
        last_part(&self.parts(cell, cutoff), given).len()
    }

    pub fn runs(&self, stage: Stage) -> bool {
        stage <= self.last_stage && (stage < Stage::Answer || !self.readers.is_empty())
    }

    /// Whether a panel's last judge is asked only where the first two differ, and on a sample.
    pub fn has_tie_breaker(&self, judges: &[Role]) -> bool {
        self.third_judge_breaks_ties && matches!(judges, [_, _, third] if third.remote.is_some())
    }

    /// Every remote model that it calls. Some may come twice.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        let answers = self.answers_from.is_none();
        let readers = self.readers.iter().filter(move |_| answers && self.runs(Stage::Answer));
        let roles = readers.chain(self.benchmarks.iter().flat_map(|b| &b.judges));
        let of_roles = roles.filter_map(|role| Some(&role.remote.as_ref()?.model));
        of_roles.chain(
            self.systems.iter().filter(move |_| answers).flat_map(|system| system.setup.models()),
        )
    }

    pub fn model(&self, name: &ModelName) -> Option<&Model> {
        self.models().find(|model| model.name == *name)
    }

    pub fn price(&self, model: &ModelName) -> Option<&Price> {
        self.prices.get(&model.to_string())
    }

    /// Refuses a model whose cost a budget could not count, unless the sweep has said to leave it out.
    pub fn check_priced(&self, model: &ModelName) -> Result<(), BadInput> {
        if self.price(model).is_some() || self.provider(model).is_some_and(|p| p.unpriced) {
            return Ok(());
        }
        let table =
            if model.id == WHOLE_SERVICE { model.provider.clone() } else { format!("\"{model}\"") };
        let hint = format!(
            "add [prices.{table}], or set `pricing` to \"free\" or \"unpriced\" in [providers.{}]",
            model.provider
        );
        Err(BadInput::new(format!("a budget cannot hold while `{model}` has no price")).hint(hint))
    }

    /// Why a system may spend money that memsweep does not see, if it may.
    pub fn unmetered(&self, system: &SystemVariant) -> Option<String> {
        let is_free = system.pricing == Some(Pricing::Free);
        let bridge = system.setup.bridge.as_ref().filter(|_| !is_free)?;
        let options = [&system.setup.write_options, &system.read_options];
        match find_provider_key(&bridge.program, options, &self.providers) {
            _ if bridge.can(Ability::External) => Some("keeps its memory at a service".into()),
            Some(name) => Some(format!("is given a key of its own, `{name}`")),
            None => system.pricing.map(|_| "makes calls that memsweep does not see".into()),
        }
    }

    /// Refuses a system whose cost a budget could not count, unless the sweep has said to leave it out.
    pub fn check_metered(&self) -> Result<(), BadInput> {
        let run = self.systems.iter().filter(|_| self.answers_from.is_none());
        for system in run.filter(|it| it.pricing != Some(Pricing::Unpriced)) {
            if let Some(why) = self.unmetered(system) {
                let cause = format!("a budget cannot hold while `{}` {why}", system.table);
                return Err(BadInput::new(cause).hint(
                    "have it call its models through the proxy alone, or set `pricing` to \"free\" or \"unpriced\" in its [[systems]] table",
                ));
            }
        }
        Ok(())
    }

    pub fn provider(&self, model: &ModelName) -> Option<&Provider> {
        self.providers.get(&model.provider)
    }

    /// Every blob that the plan names. Some may be named twice.
    pub fn blobs(&self) -> impl Iterator<Item = Key> {
        let histories = self.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
        let data = histories.flat_map(|history| {
            [history.sessions, history.questions].into_iter().chain(history.opening.map(|o| o.0))
        });
        data.chain(self.systems.iter().filter_map(|s| Some(s.setup.imported.as_ref()?.answers)))
    }
}
