//! Reading a sweep's data.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use memsweep_benchmarks::Selection;
use memsweep_data::Dataset;
use memsweep_domain::history::History;
use memsweep_domain::job::Stage;
use memsweep_domain::model::{Decoding, Model, ModelName, Provider, WireFormat};
use memsweep_domain::money::Price;
use memsweep_domain::plan::{BenchmarkVariant, HistoryRef, Plan, SystemVariant};
use memsweep_domain::{BadInput, input};

use super::benchmarks::{BenchmarkSpec, Data};
use super::location::variant_label;
use crate::estimate::Blobs;
use crate::lock::Lock;
use crate::tasks::decoding;

/// A validated sweep, before its data is read.
pub struct Draft {
    pub(super) plan: Plan,
    pub(super) specs: Vec<BenchmarkSpec>,
    pub(super) lock: Lock,
    pub warnings: Vec<String>,
}

pub struct Submission {
    pub(super) plan: Plan,
    pub(super) blobs: Blobs,
}

impl Draft {
    pub fn providers(&self) -> &BTreeMap<String, Provider> {
        &self.plan.providers
    }

    /// Each model that will be called, with how it will be asked, or `None` if for embeddings.
    pub fn models(&self) -> Vec<(Model, Option<Decoding>)> {
        let readers = self.plan.readers.iter().filter(|_| self.plan.runs(Stage::Answer));
        let roles = self.specs.iter().flat_map(|spec| {
            let defaults = spec.defaults;
            let judges = spec.judges.iter().map(move |judge| (judge, defaults.judge_decoding));
            readers.clone().map(move |reader| (reader, defaults.answer_decoding)).chain(judges)
        });
        let chat = roles.filter_map(|(role, standard)| {
            role.remote
                .as_ref()
                .map(|remote| (remote.model.clone(), Some(decoding(remote, standard))))
        });
        let of_systems = self.plan.systems.iter().flat_map(|SystemVariant { setup, .. }| {
            let decoding = setup.bridge.as_ref().and_then(|bridge| bridge.decoding);
            let own = setup.model.clone().map(|model| (model, decoding));
            own.into_iter().chain(setup.embedder().map(|model| (model.clone(), None)))
        });
        let of_systems = of_systems.filter(|(model, _)| model.kind != WireFormat::Memory);
        of_systems.chain(chat).unique_by(|(model, _)| model.name.clone()).collect()
    }

    /// The defaults that the sweep keeps and `--upgrade` would change.
    pub fn upgrades(&self) -> Vec<String> {
        self.lock.outdated()
    }

    pub fn reader(&self) -> Option<&Model> {
        self.plan.readers.iter().find_map(|reader| Some(&reader.remote.as_ref()?.model))
    }

    pub fn systems(&self) -> &[SystemVariant] {
        &self.plan.systems
    }

    pub fn price(&self, model: &ModelName) -> Option<&Price> {
        self.plan.price(model)
    }

    pub fn downloads(&self) -> impl Iterator<Item = &'static Dataset> {
        self.specs.iter().filter_map(|spec| match spec.data {
            Data::Pinned(dataset) => Some(dataset),
            Data::Local(_) => None,
        })
    }

    /// The labels of the tables that a user means by a system's label or name.
    pub fn systems_called(&self, given: &str) -> Result<Vec<String>, BadInput> {
        let systems = &self.plan.systems;
        let labels = systems.iter().flat_map(|system| [&system.table, &system.label]);
        let names: Vec<_> =
            labels.chain(systems.iter().map(|system| &system.setup.name)).unique().collect();
        let name = *input::pick("system", given, &names, |name| name.as_str())?;
        let by_label = systems.iter().any(|s| s.table == *name || s.label == *name);
        let meant = systems.iter().filter(|s| {
            if by_label { s.table == *name || s.label == *name } else { s.setup.name == *name }
        });
        Ok(meant.map(|system| system.table.clone()).collect())
    }

    /// Reads the data. `downloaded` gives the folder of each of [`Self::downloads`].
    pub fn load(self, downloaded: impl Fn(&Dataset) -> PathBuf) -> Result<Submission, BadInput> {
        let mut submission = Submission { plan: self.plan, blobs: Blobs::default() };
        let mut tables = HashSet::new();
        for spec in self.specs {
            let histories = match &spec.data {
                Data::Local(path) => submission.read(&spec, path)?,
                Data::Pinned(dataset) => submission.read(&spec, &downloaded(dataset))?,
            };
            let horizons: HashSet<_> = histories.iter().map(|history| &history.horizon).collect();
            for prompt in &spec.answer_prompts {
                let label = variant_label(&spec.label, spec.answer_prompts.len(), &prompt.name);
                if !horizons.iter().all(|&h| tables.insert((label.to_lowercase(), h.clone()))) {
                    let error = BadInput::new(format!("two benchmarks are called `{label}`"));
                    return Err(error.at(&spec.location).hint("give one of them a `label`"));
                }
                submission.plan.benchmarks.push(BenchmarkVariant {
                    name: spec.benchmark.about().name.to_owned(),
                    label,
                    answer_prompt: prompt.clone(),
                    judge_prompt: spec.judge_prompt.clone(),
                    judges: spec.judges.clone(),
                    histories: histories.clone(),
                });
            }
        }
        self.lock.record_in(&mut submission.plan);
        Ok(submission)
    }
}

impl Submission {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    fn read(&mut self, spec: &BenchmarkSpec, root: &Path) -> Result<Vec<HistoryRef>, BadInput> {
        let (sampling, mut histories) = (self.plan.sampling, Vec::new());
        let load = |selection: &Selection, each: &mut dyn FnMut(History)| {
            spec.benchmark.load(root, selection, each)
        };
        let keep = &mut |history| histories.push(self.keep(history));
        match sampling {
            Some(sampling) => memsweep_benchmarks::sample(load, &spec.selection, sampling, keep)?,
            None => load(&spec.selection, keep)?,
        }
        histories.into_iter().collect()
    }

    fn keep(&mut self, history: History) -> Result<HistoryRef, BadInput> {
        let History { horizon, name, sessions, questions } = history;
        Ok(HistoryRef {
            horizon,
            name,
            session_count: sessions.len(),
            bytes: sessions.iter().flat_map(|s| &s.turns).map(|turn| turn.text.len()).sum(),
            sessions: self.blobs.put(&sessions)?,
            questions: self.blobs.put(&questions)?,
            opening: None,
        })
    }
}
