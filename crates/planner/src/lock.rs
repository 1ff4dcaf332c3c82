//! The defaults that a sweep has used, which its next revision inherits as from a lock file.
//!
//! Whenever a sweep file leaves something open that can change a result, [`Lock::keep`] is asked for
//! it. A user's own values never pass through here, so writing or removing one always takes effect.
//!
//! To stop a default that gave wrong results from being inherited, rename its entry, and say so in
//! the changelog.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU32;
use std::sync::LazyLock;

use memsweep_benchmarks::About;
use memsweep_domain::Key;
use memsweep_domain::model::{Decoding, ModelName, Options};
use memsweep_domain::overrides::ProtocolOverrides;
use memsweep_domain::plan::{Defaults, Plan, Protocol, Role, Sampling, Setting};
use memsweep_domain::sweep::{List, ModelTable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const WINDOW: &str = "context_window";
const ROOM_TO_THINK: &str = "room to think";
const BREAKS_TIES: &str = "the third judge only breaks ties";
const MODEL_FACTS: [&str; 7] = [
    "reasons",
    "refuses_temperature",
    "effort_as_budget",
    "reasoning_effort",
    "efforts",
    "responses",
    "output_limit",
];

#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Benchmark(&'a str),
    System(&'a str),
    BridgedSystems,
    Panels,
    Model(&'a ModelName),
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Benchmark(name) => write!(f, "benchmark {name}"),
            Self::System(name) => write!(f, "system {}", name.trim().to_lowercase()),
            Self::BridgedSystems => f.write_str("bridged systems"),
            Self::Panels => f.write_str("panels of three"),
            // An open model differs from host to host. Any other is the same at every provider.
            Self::Model(name)
                if memsweep_data::providers()
                    .get(&name.provider)
                    .is_some_and(|it| it.has_common_name) =>
            {
                write!(f, "model {name}")
            }
            Self::Model(name) => write!(f, "model {}", name.id),
        }
    }
}

/// A benchmark's defaults that enter job keys and have no field in the plan.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BenchmarkDefaults {
    pub(crate) top_k: usize,
    pub(crate) answer_decoding: Decoding,
    pub(crate) judge_decoding: Decoding,
}

/// A sweep's defaults. A new sweep starts from [`Lock::default`], and so gets today's.
#[derive(Debug, Default)]
pub struct Lock {
    defaults: Defaults,
    upgrade: bool,
    sampling: Option<Sampling>,
    /// Set if the last plan recorded no defaults: the ones that it implies.
    implied: Option<Defaults>,
    /// By subject, the entries that were kept although today's differ.
    outdated: BTreeMap<String, BTreeSet<String>>,
}

impl Lock {
    /// The defaults of a sweep's last plan. With `upgrade`, those that are used again become today's.
    pub fn of(last: &Plan, upgrade: bool) -> Self {
        let implied = last.defaults.is_empty().then(|| implied_by(last));
        let defaults = implied.clone().unwrap_or_else(|| last.defaults.clone());
        Self { defaults, upgrade, sampling: last.sampling, implied, outdated: BTreeMap::new() }
    }

    /// The value that the sweep has for a default. If it has none, it gets `today`.
    pub(crate) fn keep<T: Serialize + DeserializeOwned>(
        &mut self,
        subject: Subject<'_>,
        name: &str,
        today: T,
    ) -> T {
        let entries = self.defaults.entry(subject.to_string()).or_default();
        let current = json!(today);
        let older = entries.get(name).filter(|kept| !self.upgrade && **kept != current);
        if let Some(kept) = older.and_then(|kept| T::deserialize(kept).ok()) {
            self.outdated.entry(subject.to_string()).or_default().insert(name.to_owned());
            return kept;
        }
        entries.insert(name.to_owned(), current);
        today
    }

    /// A sweep keeps the questions that it has drawn, while its limit and seed stay the same.
    pub(crate) fn sampling(&mut self, today: Sampling) -> Sampling {
        let is_same_draw = |last: &Sampling| Sampling { uniform: today.uniform, ..*last } == today;
        let kept =
            self.sampling.filter(|last| !self.upgrade && is_same_draw(last)).unwrap_or(today);
        if kept != today {
            self.outdated.entry("sample".into()).or_default().insert("its questions".into());
        }
        kept
    }

    pub(crate) fn benchmark(&mut self, about: &About) -> BenchmarkDefaults {
        let subject = Subject::Benchmark(about.name);
        BenchmarkDefaults {
            top_k: self.keep(subject, "top_k", about.top_k),
            answer_decoding: self.keep(subject, "answer decoding", about.answer_decoding),
            judge_decoding: self.keep(subject, "judge decoding", about.judge_decoding),
        }
    }

    /// Fills in the facts about a model that the user's own table leaves out, but for its window.
    pub(crate) fn model(
        &mut self,
        name: &ModelName,
        own: ModelTable,
        known: ModelTable,
    ) -> ModelTable {
        let (subject, [reasons, refuses, as_budget, effort, efforts, responses, limit]) =
            (Subject::Model(name), MODEL_FACTS);
        ModelTable {
            reasons: own.reasons.or_else(|| self.keep(subject, reasons, known.reasons)),
            refuses_temperature: (own.refuses_temperature)
                .or_else(|| self.keep(subject, refuses, known.refuses_temperature)),
            effort_as_budget: (own.effort_as_budget)
                .or_else(|| self.keep(subject, as_budget, known.effort_as_budget)),
            reasoning_effort: (own.reasoning_effort)
                .or_else(|| self.keep(subject, effort, known.reasoning_effort)),
            efforts: (own.efforts.clone())
                .or_else(|| self.keep(subject, efforts, known.efforts.map(|it| it.0)).map(List)),
            responses: own.responses.or_else(|| self.keep(subject, responses, known.responses)),
            output_limit: own
                .output_limit
                .or_else(|| self.keep(subject, limit, known.output_limit)),
            ..own
        }
    }

    /// Whether the third judge of any of these panels only breaks ties.
    pub(crate) fn breaks_ties<'a>(
        &mut self,
        full_panel: Option<bool>,
        protocol: Protocol,
        mut panels: impl Iterator<Item = &'a Vec<Role>>,
    ) -> bool {
        let by_default =
            || protocol == Protocol::Standard && self.keep(Subject::Panels, BREAKS_TIES, true);
        panels.any(|judges| judges.len() == 3)
            && full_panel.map_or_else(by_default, |is_full| !is_full)
    }

    pub(crate) fn has_room_to_think(&mut self, name: &ModelName) -> bool {
        self.keep(Subject::Model(name), ROOM_TO_THINK, Some(true)).is_some()
    }

    /// A model's window, from the catalogue. That it is unknown is never recorded, so no sweep goes
    /// on with a guess once it is known.
    pub(crate) fn window(
        &mut self,
        name: &ModelName,
        today: Option<NonZeroU32>,
    ) -> Option<NonZeroU32> {
        if let Some(today) = today {
            return Some(self.keep(Subject::Model(name), WINDOW, today));
        }
        let entries = self.defaults.get_mut(&Subject::Model(name).to_string())?;
        if self.upgrade {
            entries.remove(WINDOW);
        }
        entries.contains_key(WINDOW).then(|| self.keep(Subject::Model(name), WINDOW, None))?
    }

    /// The options that a benchmark's paper gives a system.
    pub(crate) fn paper_options(&mut self, paper: &str, system: &str) -> Options {
        let today = memsweep_data::paper(paper, system, Setting::Search).unwrap_or_default().0;
        self.keep(Subject::System(system), &paper_options(paper), today)
    }

    /// How a benchmark's paper treats a system.
    pub(crate) fn paper_overrides(
        &mut self,
        paper: &str,
        system: &str,
        setting: Setting,
    ) -> Option<ProtocolOverrides> {
        let today = memsweep_data::paper(paper, system, setting).map(|it| it.1);
        self.keep(Subject::System(system), &paper_overrides(paper, setting), today)
    }

    /// What `--upgrade` would change, a line for each subject.
    pub(crate) fn outdated(&self) -> Vec<String> {
        let line = |(subject, names)| format!("{subject}: {}", itertools::join(names, ", "));
        self.outdated.iter().map(line).collect()
    }

    /// Stores the defaults in a plan, with those that it does not use: a later revision may again.
    pub(crate) fn record_in(self, plan: &mut Plan) {
        // Adding a record to an unchanged plan of the first release would make it a new revision.
        let is_unchanged = self.implied.is_some_and(|last| {
            last == implied_by(plan) && last.iter().all(|(s, it)| self.defaults.get(s) == Some(it))
        });
        if !is_unchanged {
            plan.defaults = self.defaults;
        }
    }
}

fn paper_options(paper: &str) -> String {
    format!("options of the {paper} paper")
}

fn paper_overrides(paper: &str, setting: Setting) -> String {
    format!("{setting} in the {paper} paper")
}

/// `first-release.toml`.
#[derive(Deserialize)]
struct FirstRelease {
    defaults: Defaults,
    prompts: BTreeMap<String, BTreeMap<Key, String>>,
    models: BTreeMap<String, Options>,
}

static FIRST_RELEASE: LazyLock<FirstRelease> =
    LazyLock::new(|| toml::from_str(include_str!("../first-release.toml")).expect("a tested file"));

/// The defaults of a plan that records none: the first release's, for what the plan has.
fn implied_by(plan: &Plan) -> Defaults {
    fn entries<'a>(all: &'a mut Defaults, subject: Subject<'_>) -> &'a mut Options {
        let released = |name: &String| FIRST_RELEASE.defaults.get(name).cloned();
        all.entry(subject.to_string()).or_insert_with_key(|name| released(name).unwrap_or_default())
    }
    let mut all = Defaults::new();
    for benchmark in &plan.benchmarks {
        let entries = entries(&mut all, Subject::Benchmark(&benchmark.name));
        for text in [&benchmark.answer_prompt, &benchmark.judge_prompt].map(|it| &it.template.0) {
            let built_in = FIRST_RELEASE.prompts.get(&benchmark.name);
            let name = built_in.and_then(|names| names.get(&Key::of_bytes(text.as_bytes())));
            entries.extend(name.map(|name| (name.clone(), json!(text))));
        }
    }
    if plan.benchmarks.iter().any(|benchmark| benchmark.judges.len() == 3) {
        entries(&mut all, Subject::Panels).insert(BREAKS_TIES.into(), false.into());
    }
    for system in &plan.systems {
        if system.setup.bridge.is_some() {
            entries(&mut all, Subject::BridgedSystems);
        }
        let entries = entries(&mut all, Subject::System(&system.setup.name));
        for paper in plan.benchmarks.iter().filter(|_| plan.protocol == Protocol::Paper) {
            entries.entry(paper_options(&paper.name)).or_insert(json!({}));
            let overrides = json!(system.overrides.get(&paper.name));
            entries.insert(paper_overrides(&paper.name, system.setting), overrides);
        }
    }
    for name in plan.models().map(|model| &model.name) {
        let entries = entries(&mut all, Subject::Model(name));
        entries.extend(
            MODEL_FACTS
                .iter()
                .chain([&ROOM_TO_THINK])
                .map(|fact| ((*fact).to_owned(), Value::Null)),
        );
        let released = memsweep_data::find_model(&FIRST_RELEASE.models, &name.id);
        entries.extend(released.cloned().unwrap_or_default());
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_keeps_its_questions_until_it_asks_for_others() {
        let today =
            Sampling { limit: 50.try_into().unwrap(), seed: 0, smoke: false, uniform: true };
        let stored: Sampling =
            serde_json::from_str(r#"{"limit":50,"seed":0,"smoke":false}"#).unwrap();
        let lock = |upgrade| Lock { sampling: Some(stored), upgrade, ..Lock::default() };
        assert!(!lock(false).sampling(today).uniform);
        assert!(lock(true).sampling(today).uniform);
        assert!(lock(false).sampling(Sampling { seed: 1, ..today }).uniform);
    }
}
