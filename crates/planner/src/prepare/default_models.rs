//! Systems' default models, which must not send text to a provider that the user did not choose.

use std::collections::BTreeSet;

use memsweep_data::RoleVariables;
use memsweep_domain::BadInput;
use memsweep_domain::model::{ModelName, WireFormat};
use memsweep_domain::plan::SystemVariant;
use memsweep_domain::sweep::Sweep;

use super::location::Location;
use super::providers::BUILTIN;

/// The remote models that the user has named: readers, judges, substitutes and systems' own.
pub(super) fn named_models(sweep: &Sweep) -> impl Iterator<Item = ModelName> {
    let judges = sweep.benchmarks.iter().flat_map(|benchmark| &benchmark.judges);
    let roles = sweep.answer.models.iter().chain(judges).flat_map(|list| &list.0);
    let options = sweep.systems.iter().flat_map(|system| {
        ["model", "embedding_model"].into_iter().filter_map(|key| system.options.get(key)?.as_str())
    });
    let names = roles.chain(sweep.substitute.values()).map(String::as_str).chain(options);
    names.filter_map(|name| name.parse().ok()).filter(|name: &ModelName| name.provider != BUILTIN)
}

/// Refuses a default model if the user has chosen other providers, and not its own.
pub(super) fn check(
    sweep: &Sweep,
    systems: &[SystemVariant],
    location: &Location<'_>,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<(), BadInput> {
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
            return Err(location.annotate(BadInput::new(cause).hint(hint)));
        }
    }
    Ok(())
}
