//! From a sweep file to a plan that can be submitted. This runs where the data is: on the client.
//!
//! [`describe_systems`] asks the user's own programs what they are.
//! [`resolve`] reports every error that it can without the data, before any download.
//! [`Draft::load`] reads the data, and gives a [`Submission`].

mod benchmarks;
mod bridged;
mod default_models;
mod import;
mod location;
mod models;
mod paper;
mod pilot;
mod prices;
mod providers;
mod rejudge;
mod role_variables;
mod submission;
mod substitutes;
mod systems;
mod text_file;
mod variant;

use std::num::{NonZeroU32, NonZeroUsize};

use memsweep_domain::BadInput;
use memsweep_domain::job::{RULES_VERSION, Stage};
use memsweep_domain::plan::{Plan, Role, Sampling, SystemVariant};
use memsweep_domain::sweep::{Source, Sweep};

pub use self::bridged::{describe_systems, missing_sources};
pub use self::import::{Given, Import};
use self::location::Location;
use self::models::Models;
pub use self::rejudge::{add_note, rejudge, sweep_name};
pub use self::role_variables::fill_from_env;
pub use self::submission::{Draft, Submission};
pub use self::text_file::read_text;
use crate::lock::Lock;

pub const MAX_REPEATS: u32 = 1000;
/// Questions of each benchmark in a smoke run that gives no limit.
const SMOKE_LIMIT: NonZeroUsize = NonZeroUsize::new(5).unwrap();

/// Checks a sweep and fills in its defaults, from `lock` where it has them. `env` looks up an
/// environment variable.
pub fn resolve(
    sweep: &Sweep,
    source: &Source,
    lock: Lock,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Draft, BadInput> {
    draft(sweep, source, lock, env, |models, root| {
        let readers =
            models.readers(sweep.answer.models.as_ref(), &root.key("answer").key("models"))?;
        let systems = systems::variants(sweep, &root.key("systems"), models)?;
        default_models::check(sweep, &systems, &root.key("systems"), env)?;
        Ok((readers, systems))
    })
}

/// The part of [`resolve`] that an import shares, which has its own readers and systems.
fn draft(
    sweep: &Sweep,
    source: &Source,
    lock: Lock,
    env: &dyn Fn(&str) -> Option<String>,
    readers_and_systems: impl FnOnce(
        &mut Models<'_>,
        &Location<'_>,
    ) -> Result<(Vec<Role>, Vec<SystemVariant>), BadInput>,
) -> Result<Draft, BadInput> {
    let root = Location::root(source);
    let name = sweep_name(sweep.name.as_deref().unwrap_or_default());
    let name = name.map_err(|error| root.key("name").annotate(error))?;
    let (budget, overridden_budget) =
        sweep.budgets().map_err(|error| root.key("budget_usd").annotate(error))?;
    let repeats = sweep.repeats.map_or(1, NonZeroU32::get);
    if repeats > MAX_REPEATS {
        return Err(root
            .key("repeats")
            .annotate(BadInput::new("there can be at most 1,000 repeats")));
    }
    let stages = root.key("stages").list(sweep.stages.as_ref())?;
    let limit = sweep.limit.or(sweep.smoke.then_some(SMOKE_LIMIT));

    let mut models = Models::new(sweep, &root, lock, env)?;
    let (readers, systems) = readers_and_systems(&mut models, &root)?;
    let mut plan = Plan {
        name,
        note: sweep.note.clone(),
        protocol: sweep.protocol,
        budget,
        overridden_budget,
        last_stage: stages.and_then(|stages| stages.iter().max().copied()).unwrap_or(Stage::Judge),
        repeats,
        repeat_from: sweep.repeat_from.unwrap_or(Stage::Answer),
        sampling: limit.map(|limit| Sampling { limit, seed: sweep.seed, smoke: sweep.smoke }),
        pilot: false,
        providers: [].into(),
        prices: [].into(),
        prices_dated: None,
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
    let specs = benchmarks::specs(&sweep.benchmarks, &root.key("benchmarks"), &plan, &mut models)?;
    systems::check_reasoning(&plan, &root.key("systems"))?;
    bridged::check_agents(&plan, &root.key("systems"))?;
    let judges = specs.iter().flat_map(|spec| &spec.judges);
    let lock = std::mem::take(&mut models.lock);
    let mut warnings = models.finish(&mut plan, judges)?;
    warnings.extend(systems::warnings(&plan));
    Ok(Draft { plan, specs, lock, warnings })
}
