//! Systems, expanded into one variant for each point of their grid, `top_k`, context budget and setting.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;

use itertools::{Itertools, iproduct};
use memsweep_data::RoleVariables;
use memsweep_domain::job::{Stage, SystemSetup};
use memsweep_domain::model::{Effort, Options, WireFormat};
use memsweep_domain::plan::{Access, Plan, Protocol, Setting, SystemVariant};
use memsweep_domain::sweep::{Sweep, SystemTable};
use memsweep_domain::{BadInput, Result};
use memsweep_systems::bridge::{Library, find_library};

use super::location::{Location, variant_label};
use super::models::{Models, check_effort};
use super::role_variables::named_models;
use super::{bridged, grid};
use crate::lock::{Lock, Subject};

pub(super) fn variants(
    sweep: &Sweep,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<Vec<SystemVariant>> {
    if sweep.systems.is_empty() {
        let error = location.error("the sweep has no system");
        return Err(error.hint("add a [[systems]] table, or pass --system bm25"));
    }
    let (mut variants, mut labels) = (Vec::new(), HashSet::new());
    let budgets = Location::root(location.source)
        .key("context_tokens")
        .list(sweep.context_tokens.as_ref())?;
    let tables = with_paper_options(sweep, location, &mut models.lock)?;
    for (index, mut table) in tables.into_iter().enumerate() {
        inherit_options(&mut table, &mut models.lock);
        let at = location.key(index);
        let spread = grid::spread(&table, &at)?.into_iter();
        for variant in
            spread.map(|(table, mark)| expand(&table, &mark, budgets, &at, models)).flatten_ok()
        {
            let variant = variant?;
            if !labels.insert((variant.label.to_lowercase(), variant.setting)) {
                let error = location
                    .key(index)
                    .error(format!("two systems are called `{}`", variant.label));
                return Err(error.hint("give one of them a `label`"));
            }
            variants.push(variant);
        }
    }
    set_paper_overrides(sweep, &mut variants, &mut models.lock);
    if sweep.answer.headers == Some(false) {
        for (system, benchmark) in iproduct!(0..variants.len(), benchmarks(sweep).collect_vec()) {
            let overrides = variants[system].overrides.entry(benchmark.into()).or_default();
            overrides.layout = Some(memsweep_benchmarks::without_headers());
        }
    }
    Ok(variants)
}

/// Gives a table each option that it leaves out and whose default has changed since the sweep used it.
fn inherit_options(table: &mut SystemTable, lock: &mut Lock) {
    let Some(system) = memsweep_systems::find(&table.name).ok().filter(|_| !table.is_own()) else {
        return;
    };
    let (name, defaults) = (system.about().name, system.configure(&Options::new()));
    let defaults = defaults.unwrap_or_default();
    let [chat, embedding] = find_library(name).map_or([None; 2], Library::default_models);
    // Where the only model is an embedder, it goes by either name.
    let embedder = defaults.model.filter(|_| !table.options.contains_key("embedding_model"));
    let embedder = embedder.map(|model| model.to_string());
    let models = [("model", chat.or(embedder.as_deref())), ("embedding_model", embedding)];
    let models = models.into_iter().filter_map(|(key, model)| Some((key.into(), model?.into())));
    let options = defaults.write_options.into_iter().chain(defaults.read_options);
    for (key, today) in options.chain(models) {
        if !table.sets_option(&key) {
            let kept = lock.keep(Subject::System(name), &format!("option {key}"), today.clone());
            table.options.extend((kept != today).then_some((key, kept)));
        }
    }
}

/// A system that runs inside memsweep, or at a service.
fn registered(
    table: &SystemTable,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<SystemVariant> {
    let system = memsweep_systems::find(&table.name).map_err(|error| {
        let own = "for a system of your own, add `module`, `command` or `url`";
        if table.bridge_key().is_some() { error.hint(own) } else { error }.at(location.key("name"))
    })?;
    let (about, options) = (system.about(), location.key("options"));
    if let Some(key) = table.bridge_key() {
        let cause = format!("`{}` is no bridged system, and takes no `{key}`", about.name);
        return Err(location.key(key).error(cause));
    }
    let configured = system.configure(&table.options).map_err(|error| options.annotate(error))?;
    let model = configured.model.map(|name| models.embedder(name, &options)).transpose()?;
    let self_hosted = configured.service.as_ref().is_some_and(|(_, self_hosted)| *self_hosted);
    let service = configured.service.map(|(name, _)| models.service(name, self_hosted, &options));
    let setup = SystemSetup {
        name: about.name.to_owned(),
        write_options: configured.write_options,
        model: service.transpose()?.or(model),
        ..SystemSetup::default()
    };
    let can = about.self_hosted.filter(|_| self_hosted).unwrap_or(about.can);
    let plain = SystemVariant::new(setup, can, configured.read_options);
    Ok(SystemVariant { access: about.access, reasoning: configured.reasoning, ..plain })
}

fn expand(
    table: &SystemTable,
    grid_mark: &str,
    budgets: Option<&[NonZeroUsize]>,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<Vec<SystemVariant>> {
    let mut system = match bridged::program(table, location)? {
        Some(program) => bridged::variant(table, program, location, models)?,
        None => registered(table, location, models)?,
    };
    system.setup.version = table.version.as_ref().map(ToString::to_string);
    let label = location.key("label").label(table.label.as_deref().unwrap_or(&system.label))?;

    let settings =
        location.key("settings").list(table.settings.as_ref())?.unwrap_or(&[Setting::Search]);
    if settings.contains(&Setting::Readback) && !system.can.readback {
        return Err(location
            .key("settings")
            .error(format!("`{}` cannot read back what it kept", system.label)));
    }
    let top_ks = location.key("top_k").list(table.top_k.as_ref())?;
    let budgets = budgets.filter(|_| system.chooses_context() && !system.is_agent());
    let [top_ks, budgets] = [top_ks, budgets]
        .map(|given| given.map_or(vec![None], |all| all.iter().copied().map(Some).collect()));
    let variants = iproduct!(&top_ks, &budgets, settings).map(|(&top_k, &budget, &setting)| {
        let [k, t] = [top_k, budget].map(|size| size.map_or(0, usize::from));
        let marked = variant_label(&format!("{label}{grid_mark}"), top_ks.len(), format!("k{k}"));
        SystemVariant {
            label: variant_label(&marked, budgets.len(), format!("t{t}")),
            table: label.clone(),
            setting,
            top_k,
            // A readback shows what was kept, so it is never cut.
            context_tokens: budget.filter(|_| setting == Setting::Search),
            ..system.clone()
        }
    });
    Ok(variants.collect())
}

/// Checks that every reader supports the reasoning effort that every system asks for.
pub(super) fn check_reasoning(plan: &Plan, location: &Location<'_>) -> Result<()> {
    for (system, reader) in iproduct!(&plan.systems, &plan.readers) {
        let checked = match (system.reasoning, &reader.remote) {
            (None, _) | (Some(Effort::None), None) => Ok(()),
            (Some(_), None) => Err(BadInput::new(format!("`{}` cannot reason", reader.name))),
            (Some(effort), Some(remote)) => check_effort(remote, effort),
        };
        checked.map_err(|error| {
            let cause = format!("`{}` sets `reasoning`, but {}", system.label, error.cause);
            location.annotate(BadInput { cause, ..error })
        })?;
    }
    Ok(())
}

pub(super) fn warnings(plan: &Plan) -> impl Iterator<Item = String> {
    let unranked = plan.systems.iter().filter(|it| it.access != Access::Ranked);
    let labels = unranked.map(|it| (&it.table, it.top_k)).unique().map(|it| it.0).duplicates();
    let has = |wanted: fn(&SystemVariant) -> bool| plan.systems.iter().any(wanted);
    let lacks_oracle = plan.runs(Stage::Judge)
        && has(|system| system.setting == Setting::Readback)
        && !has(|system| system.access == Access::Evidence);
    let same = |label| format!("`{label}` does not rank, so its `top_k` variants are all the same");
    let no_oracle = "the waterfall's rates need the system `oracle` too";
    labels.map(same).chain(lacks_oracle.then(|| no_oracle.to_owned()))
}

/// Refuses a system's default model if it would send text to a provider that the user did not choose.
pub(super) fn check_default_models(
    sweep: &Sweep,
    systems: &[SystemVariant],
    location: &Location<'_>,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<()> {
    let mut chosen: BTreeSet<_> = named_models(sweep).map(|name| name.provider).collect();
    let roles = [RoleVariables::ANSWER, RoleVariables::JUDGE];
    if chosen.is_empty() && roles.iter().all(|role| env(role.base_url).is_none()) {
        return Ok(());
    }
    chosen.extend(sweep.providers.keys().map(|name| name.to_lowercase()));
    for system in systems {
        let mut models = system.setup.models().filter(|model| model.kind != WireFormat::Memory);
        if let Some(model) = models.find(|model| !chosen.contains(&model.name.provider)) {
            let (name, provider) = (&model.name, &model.name.provider);
            let cause = format!(
                "`{}` would send the conversations to `{name}`, its default, and the sweep does not use {provider}",
                system.table
            );
            let hint = format!(
                "use another model, with --substitute {}=PROVIDER/MODEL or in its `options`; or add an empty [providers.{provider}] table",
                name.id
            );
            return Err(location.error(cause).hint(hint));
        }
    }
    Ok(())
}

/// One that is misspelt is refused later.
fn benchmarks(sweep: &Sweep) -> impl Iterator<Item = &'static str> {
    sweep
        .benchmarks
        .iter()
        .filter_map(|it| Some(memsweep_benchmarks::find(&it.name).ok()?.about().name))
}

/// The benchmarks whose papers are followed.
fn papers(sweep: &Sweep) -> impl Iterator<Item = &'static str> {
    benchmarks(sweep).filter(|_| sweep.protocol == Protocol::Paper)
}

/// The sweep's systems, with the papers' options where it gives none.
fn with_paper_options(
    sweep: &Sweep,
    location: &Location<'_>,
    lock: &mut Lock,
) -> Result<Vec<SystemTable>> {
    let fill = |(index, table): (usize, &SystemTable)| {
        let name = table.name.trim().to_lowercase();
        let mut wanted = papers(sweep).map(|paper| {
            let mut options = lock.paper_options(paper, &name);
            options.retain(|key, _| !table.sets_option(key));
            (paper, options)
        });
        let (first, options) = wanted.next().unwrap_or_default();
        if let Some((other, _)) = wanted.find(|(_, theirs)| *theirs != options) {
            let cause = format!("the papers of {first} and {other} set `{name}` up differently");
            return Err(location.key(index).error(cause).hint("run a sweep for each"));
        }
        let mut table = table.clone();
        table.options.extend(options);
        Ok(table)
    };
    sweep.systems.iter().enumerate().map(fill).collect()
}

fn set_paper_overrides(sweep: &Sweep, systems: &mut [SystemVariant], lock: &mut Lock) {
    for system in systems {
        let (name, setting) = (&system.setup.name, system.setting);
        let overrides =
            |paper: &str| Some((paper.into(), lock.paper_overrides(paper, name, setting)?));
        system.overrides = papers(sweep).filter_map(overrides).collect();
    }
}
