//! A sweep that has been checked and given its defaults, before its data is read.

use std::collections::{BTreeMap, HashSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use itertools::Itertools;
use memsweep_data::Dataset;
use memsweep_domain::job::{RULES_VERSION, Stage};
use memsweep_domain::model::{Decoding, Model, ModelName, Provider, WireFormat};
use memsweep_domain::money::Price;
use memsweep_domain::plan::{BenchmarkVariant, Plan, Role, Sampling, Setting, Stop, SystemVariant};
use memsweep_domain::sweep::{Source, Sweep};
use memsweep_domain::{BadInput, Key, Result, input};

use super::benchmarks::{BenchmarkSpec, Data};
use super::location::{Location, sweep_name, variant_label};
use super::models::{EXTRACTIVE, Models};
use super::submission::Submission;
use super::{benchmarks, bridged, systems};
use crate::estimate::Blobs;
use crate::lock::Lock;
use crate::tasks::decoding;

pub const MAX_REPEATS: u32 = 1000;
/// Questions of each benchmark in a smoke run that gives no limit.
const SMOKE_LIMIT: NonZeroUsize = NonZeroUsize::new(5).unwrap();

pub struct Draft {
    plan: Plan,
    specs: Vec<BenchmarkSpec>,
    lock: Lock,
    seed: u64,
    pub warnings: Vec<String>,
}

/// Checks a sweep and fills in its defaults, from `lock` where it has them. `env` looks up an
/// environment variable.
pub fn resolve(
    sweep: &Sweep,
    source: &Source,
    lock: Lock,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Draft> {
    Draft::new(sweep, source, lock, env, |models, root| {
        let names = sweep.answer.models.as_ref().map_or(&[][..], |list| &list.0);
        let readers = models.roles(names, EXTRACTIVE, &root.key("answer").key("models"))?;
        let systems = systems::variants(sweep, &root.key("systems"), models)?;
        systems::check_default_models(sweep, &systems, &root.key("systems"), env)?;
        let ranked = systems.iter().filter(|system| system.setting == Setting::Search);
        let searches = sweep
            .stages
            .as_ref()
            .is_none_or(|stages| stages.0.iter().any(|it| *it > Stage::Inject));
        if sweep.stop == Stop::Decided && (ranked.count() < 2 || !searches) {
            return Err(root.key("stop").error("a ranking needs two systems that search"));
        }
        Ok((readers, systems))
    })
}

impl Draft {
    /// The part of `resolve` that an import shares, which has its own readers and systems.
    pub(super) fn new(
        sweep: &Sweep,
        source: &Source,
        lock: Lock,
        env: &dyn Fn(&str) -> Option<String>,
        readers_and_systems: impl FnOnce(
            &mut Models<'_>,
            &Location<'_>,
        ) -> Result<(Vec<Role>, Vec<SystemVariant>)>,
    ) -> Result<Self> {
        let root = Location::root(source);
        let name = sweep_name(sweep.name.as_deref().unwrap_or_default());
        let name = name.map_err(|error| root.key("name").annotate(error))?;
        let (budget, overridden_budget) =
            sweep.budgets().map_err(|error| root.key("budget_usd").annotate(error))?;
        let repeats = sweep.repeats.map_or(1, NonZeroU32::get);
        if repeats > MAX_REPEATS {
            return Err(root.key("repeats").error("there can be at most 1,000 repeats"));
        }
        let stages = root.key("stages").list(sweep.stages.as_ref())?;
        let last_stage = stages.into_iter().flatten().max().map_or(Stage::Judge, |last| *last);
        let limit = sweep.limit.or(sweep.smoke.then_some(SMOKE_LIMIT));
        let (seed, smoke) = (sweep.seed, sweep.smoke);
        let sampling = limit.map(|limit| Sampling { limit, seed, smoke, uniform: !smoke });

        let mut models = Models::new(sweep, &root, lock, env)?;
        let (readers, systems) = readers_and_systems(&mut models, &root)?;
        let mut plan = Plan {
            name,
            note: sweep.note.clone(),
            protocol: sweep.protocol,
            budget,
            overridden_budget,
            last_stage,
            repeats,
            repeat_from: sweep.repeat_from.unwrap_or(Stage::Answer),
            sampling: sampling.map(|today| models.lock.sampling(today)),
            pilot: false,
            stop: sweep.stop,
            third_judge_breaks_ties: false,
            providers: [].into(),
            prices: [].into(),
            later_prices: [].into(),
            prices_dated: None,
            prices_source: None,
            stands_for: [].into(),
            readers,
            uncut_for: [].into(),
            benchmarks: Vec::new(),
            systems,
            answers_from: None,
            defaults: [].into(),
            rules: RULES_VERSION,
        };
        if !plan.runs(plan.repeat_from) {
            plan.repeats = 1;
        }
        let specs =
            benchmarks::specs(&sweep.benchmarks, &root.key("benchmarks"), &plan, &mut models)?;
        systems::check_reasoning(&plan, &root.key("systems"))?;
        bridged::check_agents(&plan, &root.key("systems"))?;
        let judges = specs.iter().flat_map(|spec| &spec.judges);
        let (mut lock, panels) =
            (std::mem::take(&mut models.lock), specs.iter().map(|spec| &spec.judges));
        plan.third_judge_breaks_ties = lock.breaks_ties(sweep.full_panel, plan.protocol, panels);
        let mut warnings = models.finish(&mut plan, judges)?;
        warnings.extend(systems::warnings(&plan));
        Ok(Self { plan, specs, lock, seed, warnings })
    }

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
            let remote = role.remote.as_ref()?;
            Some((remote.model.clone(), Some(decoding(remote, standard))))
        });
        let of_systems = self.plan.systems.iter().flat_map(|SystemVariant { setup, .. }| {
            let decoding = setup.bridge.as_ref().and_then(|bridge| bridge.decoding);
            let own = setup.model.clone().map(|model| (model, decoding));
            let others = setup.bridge.iter().flat_map(|bridge| &bridge.other_models);
            let others = others.map(|it| (it.model.clone(), Some(it.decoding)));
            own.into_iter().chain(others).chain(setup.embedder().map(|model| (model.clone(), None)))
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
        self.specs.iter().flat_map(|spec| match &spec.data {
            Data::Pinned(datasets) => datasets.clone(),
            Data::Local(_) => Vec::new(),
        })
    }

    /// The labels of the tables that a user means by a system's label or name.
    pub fn systems_called(&self, given: &str) -> Result<Vec<String>> {
        let systems = &self.plan.systems;
        let labels = systems.iter().flat_map(|system| [&system.table, &system.label]);
        let names: Vec<_> =
            labels.chain(systems.iter().map(|system| &system.setup.name)).unique().collect();
        let name = *input::pick("system", given, &names, |name| name.as_str())?;
        let has_label = |system: &SystemVariant| system.table == *name || system.label == *name;
        let by_label = systems.iter().any(has_label);
        let meant =
            systems.iter().filter(|s| if by_label { has_label(s) } else { s.setup.name == *name });
        Ok(meant.map(|system| system.table.clone()).collect())
    }

    /// Reads the data. `downloaded` gives the folder of each of [`Self::downloads`].
    pub fn load(self, downloaded: impl Fn(&Dataset) -> PathBuf) -> Result<Submission> {
        let mut submission = Submission { plan: self.plan, blobs: Blobs::default() };
        let mut tables = HashSet::new();
        for spec in &self.specs {
            let root = match &spec.data {
                Data::Local(path) => path.clone(),
                Data::Pinned(datasets) if let Some(dataset) = datasets.first() => {
                    downloaded(dataset)
                }
                Data::Pinned(_) => continue,
            };
            let mut histories = submission.read(spec, &root)?;
            if submission.plan.stop == Stop::Decided {
                for of_horizon in histories.chunk_by_mut(|a, b| a.horizon == b.horizon) {
                    of_horizon.sort_by_cached_key(|it| Key::of("order", &(self.seed, &it.name)).0);
                }
            }
            // A flag may choose only among another benchmark's histories.
            if histories.is_empty() {
                continue;
            }
            let excluded = super::import::excluded(spec, &root)?;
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
                    excluded: excluded.clone(),
                });
            }
        }
        self.specs
            .iter()
            .try_for_each(|it| benchmarks::check_shared_names(&it.selection, &submission.plan))?;
        self.lock.record_in(&mut submission.plan);
        Ok(submission)
    }
}
