//! Systems, expanded into one variant for each `top_k` and setting.

use std::collections::HashSet;

use itertools::{Itertools, iproduct};
use memsweep_domain::BadInput;
use memsweep_domain::job::{Stage, SystemSetup};
use memsweep_domain::model::{Effort, Options};
use memsweep_domain::plan::{Access, Plan, Setting, SystemVariant};
use memsweep_domain::sweep::{Sweep, SystemTable};
use memsweep_systems::bridge::{Library, find_library};

use super::location::{Location, variant_label};
use super::models::{Models, check_effort};
use super::variant::{default_variant, embedder};
use super::{bridged, paper};
use crate::lock::{Lock, Subject};

pub(super) fn variants(
    sweep: &Sweep,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<Vec<SystemVariant>, BadInput> {
    if sweep.systems.is_empty() {
        let error = BadInput::new("the sweep has no system");
        return Err(location.annotate(error.hint("add a [[systems]] table, or pass --system bm25")));
    }
    let (mut variants, mut labels) = (Vec::new(), HashSet::new());
    for (index, mut table) in
        paper::tables(sweep, location, &mut models.lock)?.into_iter().enumerate()
    {
        inherit_options(&mut table, &mut models.lock);
        for variant in expand(&table, &location.key(index), models)? {
            if !labels.insert((variant.label.to_lowercase(), variant.setting)) {
                let error = BadInput::new(format!("two systems are called `{}`", variant.label));
                return Err(location.key(index).annotate(error.hint("give one of them a `label`")));
            }
            variants.push(variant);
        }
    }
    paper::set_overrides(sweep, &mut variants, &mut models.lock);
    Ok(variants)
}

/// Gives a table each option that it leaves out and whose default has changed since the sweep used it.
fn inherit_options(table: &mut SystemTable, lock: &mut Lock) {
    let Ok(system) = memsweep_systems::find(&table.name) else { return };
    let (name, defaults) = (system.about().name, system.configure(&Options::new()));
    let defaults = defaults.unwrap_or_default();
    let [chat, embedding] = find_library(name).map_or([None; 2], Library::default_models);
    // Where the only model is an embedder, it goes by either name.
    let embedder = defaults.model.filter(|_| !table.options.contains_key("embedding_model"));
    let embedder = embedder.map(|model| model.to_string());
    let models = [("model", chat.or(embedder.as_deref())), ("embedding_model", embedding)];
    let models = models.into_iter().filter_map(|(key, model)| Some((key.into(), model?.into())));
    for (key, today) in
        defaults.write_options.into_iter().chain(defaults.read_options).chain(models)
    {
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
) -> Result<SystemVariant, BadInput> {
    let system = memsweep_systems::find(&table.name).map_err(|error| {
        let own = "for a system of your own, add `module`, `command` or `url`";
        location.key("name").annotate(if table.bridge_key().is_some() {
            error.hint(own)
        } else {
            error
        })
    })?;
    let (about, options) = (system.about(), location.key("options"));
    if let Some(key) = table.bridge_key() {
        return Err(location.key(key).annotate(BadInput::new(format!(
            "`{}` is no bridged system, and takes no `{key}`",
            about.name
        ))));
    }
    let configured = system.configure(&table.options).map_err(|error| options.annotate(error))?;
    let model = configured.model.map(|name| embedder(name, &options, models)).transpose()?;
    let self_hosted = configured.service.as_ref().is_some_and(|(_, self_hosted)| *self_hosted);
    let service = configured.service.map(|(name, _)| models.service(name, self_hosted, &options));
    let setup = SystemSetup {
        name: about.name.to_owned(),
        write_options: configured.write_options,
        model: service.transpose()?.or(model),
        ..SystemSetup::default()
    };
    let can = about.self_hosted.filter(|_| self_hosted).unwrap_or(about.can);
    let plain = default_variant(setup, can, configured.read_options);
    Ok(SystemVariant { access: about.access, reasoning: configured.reasoning, ..plain })
}

fn expand(
    table: &SystemTable,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<Vec<SystemVariant>, BadInput> {
    let mut system = match bridged::program(table, location)? {
        Some(program) => bridged::variant(table, program, location, models)?,
        None => registered(table, location, models)?,
    };
    system.setup.version = table.version.as_ref().map(ToString::to_string);
    let label = location.key("label").label(table.label.as_deref().unwrap_or(&system.label))?;

    let settings =
        location.key("settings").list(table.settings.as_ref())?.unwrap_or(&[Setting::Search]);
    if settings.contains(&Setting::Readback) && !system.can.readback {
        let error = BadInput::new(format!("`{}` cannot read back what it kept", system.label));
        return Err(location.key("settings").annotate(error));
    }
    let top_ks = location.key("top_k").list(table.top_k.as_ref())?;
    let top_ks = top_ks.map_or(vec![None], |top_ks| top_ks.iter().copied().map(Some).collect());
    let variant = |(&top_k, &setting): (&Option<std::num::NonZeroUsize>, &Setting)| SystemVariant {
        label: variant_label(
            &label,
            top_ks.len(),
            format_args!("k{}", top_k.map_or(0, usize::from)),
        ),
        table: label.clone(),
        setting,
        top_k,
        ..system.clone()
    };
    Ok(iproduct!(&top_ks, settings).map(variant).collect())
}

/// Checks that every reader supports the reasoning effort that every system asks for.
pub(super) fn check_reasoning(plan: &Plan, location: &Location<'_>) -> Result<(), BadInput> {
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
    let unranked = plan.systems.iter().filter(|s| s.access != Access::Ranked && s.label != s.table);
    let labels = unranked.map(|system| &system.table).dedup();
    let has = |wanted: fn(&SystemVariant) -> bool| plan.systems.iter().any(wanted);
    let lacks_oracle = plan.runs(Stage::Judge)
        && has(|system| system.setting == Setting::Readback)
        && !has(|system| system.access == Access::Evidence);
    labels
        .map(|label| format!("`{label}` does not rank, so its `top_k` variants are all the same"))
        .chain(
            lacks_oracle.then(|| "the waterfall's rates need the system `oracle` too".to_owned()),
        )
}
