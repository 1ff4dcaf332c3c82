//! What produced the figures: data, prompts, models as served, versions, and how much was reused.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroUsize;

use memsweep_domain::Key;
use memsweep_domain::bridge::Abilities;
use memsweep_domain::job::Stage;
use memsweep_domain::model::{Effort, Options};
use memsweep_domain::plan::{
    BenchmarkVariant, NamedTemplate, Protocol, Role, Setting, SystemVariant,
};
use serde::{Deserialize, Serialize};

use crate::read::{History, Revision};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub(crate) memsweep: String,
    pub(crate) protocol: Protocol,
    pub(crate) repeats: u32,
    pub(crate) repeat_from: Stage,
    pub(crate) benchmarks: Vec<Benchmark>,
    systems: Vec<System>,
    /// Keyed by the model's name in the sweep.
    pub(crate) models: BTreeMap<String, Model>,
    pub(crate) prices_dated: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prices_source: Option<String>,
    /// The jobs that have a result.
    pub(crate) jobs: usize,
    /// Those that another revision or sweep ran.
    pub(crate) reused_jobs: usize,
    #[serde(skip)]
    counted: HashSet<Key>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Benchmark {
    pub(crate) label: String,
    pub(crate) name: String,
    /// A hash of the loaded sessions and questions, so it does not depend on file formatting.
    pub(crate) data_hash: Key,
    pub(crate) histories: usize,
    pub(crate) sessions: usize,
    pub(crate) answer_prompt: Prompt,
    judge_prompt: Prompt,
    pub(crate) judges: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub(crate) name: String,
    hash: Key,
}

#[derive(Debug, Serialize, Deserialize)]
struct System {
    label: String,
    name: String,
    setting: Setting,
    /// Null for each benchmark's default.
    top_k: Option<NonZeroUsize>,
    context_tokens: Option<NonZeroUsize>,
    options: Options,
    model: Option<String>,
    reasoning: Option<Effort>,
    version: Option<String>,
    #[serde(flatten)]
    bridged: Option<Bridged>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Bridged {
    program: String,
    code_hash: Key,
    can: Abilities,
    embedding_model: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    models: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Model {
    version: Option<String>,
    reasoning_effort: Option<Effort>,
    /// If the provider is a router, the number of calls that each host served.
    pub(crate) hosts: BTreeMap<String, u64>,
    /// The names that the provider's replies gave.
    pub(crate) served_as: BTreeSet<String>,
}

impl Provenance {
    pub(crate) fn new(Revision { plan, version, .. }: &Revision<'_>) -> Self {
        Self {
            memsweep: version.clone(),
            protocol: plan.protocol,
            repeats: plan.repeats,
            repeat_from: plan.repeat_from,
            benchmarks: plan.benchmarks.iter().map(Benchmark::from).collect(),
            systems: plan.systems.iter().map(System::from).collect(),
            models: BTreeMap::new(),
            prices_dated: plan.prices_dated.clone(),
            prices_source: plan.prices_source.clone(),
            jobs: 0,
            reused_jobs: 0,
            counted: HashSet::new(),
        }
    }

    pub(crate) fn add(&mut self, history: &History<'_>) {
        for result in &history.results {
            let done = result.jobs.iter().filter(|job| job.seconds.is_some());
            for job in done.filter(|job| self.counted.insert(job.key)) {
                self.jobs += 1;
                self.reused_jobs += usize::from(job.reused);
            }
            if let (Some(reader), Ok(answer)) = (history.reader(result), &result.answer) {
                self.served(reader, answer.served_by.iter());
            }
            for (judge, votes) in history.variant.judges.iter().zip(&result.votes) {
                self.served(judge, votes.iter().flatten().flatten().flat_map(|v| &v.served_by));
            }
        }
    }

    fn served<'a>(&mut self, role: &Role, names: impl Iterator<Item = &'a String>) {
        let Some(remote) = &role.remote else { return };
        let first = || Model {
            version: remote.model.version.clone(),
            reasoning_effort: remote.effort,
            ..Model::default()
        };
        self.models.entry(role.name.clone()).or_insert_with(first).served_as.extend(names.cloned());
    }
}

impl From<&BenchmarkVariant> for Benchmark {
    fn from(variant: &BenchmarkVariant) -> Self {
        let prompt = |NamedTemplate { name, template }: &NamedTemplate| Prompt {
            name: name.clone(),
            hash: Key::of_bytes(template.0.as_bytes()),
        };
        Self {
            label: variant.label.clone(),
            name: variant.name.clone(),
            data_hash: Key::of("data", &variant.histories),
            histories: variant.histories.len(),
            sessions: variant.histories.iter().map(|history| history.session_count).sum(),
            answer_prompt: prompt(&variant.answer_prompt),
            judge_prompt: prompt(&variant.judge_prompt),
            judges: variant.judges.iter().map(|judge| judge.name.clone()).collect(),
        }
    }
}

impl From<&SystemVariant> for System {
    fn from(variant: &SystemVariant) -> Self {
        let SystemVariant { setup, read_options, .. } = variant.clone();
        Self {
            label: variant.label.clone(),
            name: setup.name,
            setting: variant.setting,
            top_k: variant.top_k,
            context_tokens: variant.context_tokens,
            options: setup.write_options.into_iter().chain(read_options).collect(),
            model: setup.model.map(|model| model.name.to_string()),
            reasoning: variant.reasoning,
            version: setup.version,
            bridged: setup.bridge.map(|bridge| Bridged {
                program: bridge.program.to_string(),
                code_hash: bridge.code,
                can: bridge.can,
                models: bridge.other_models.iter().map(|it| it.model.name.to_string()).collect(),
                embedding_model: bridge.embedder.map(|model| model.name.to_string()),
            }),
        }
    }
}
