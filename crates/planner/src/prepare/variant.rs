//! What registered, bridged and imported systems share as they become variants.

use memsweep_domain::BadInput;
use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::{Model, ModelName, Options, WireFormat};
use memsweep_domain::plan::{Access, Setting, SystemVariant};
use memsweep_domain::service::Capabilities;

use super::location::Location;
use super::models::Models;

/// A system that ranks, under its own name and with every default.
pub(super) fn default_variant(
    setup: SystemSetup,
    can: Capabilities,
    read_options: Options,
) -> SystemVariant {
    SystemVariant {
        label: setup.name.clone(),
        table: setup.name.clone(),
        setting: Setting::Search,
        access: Access::Ranked,
        can,
        top_k: None,
        setup,
        read_options,
        reasoning: None,
        runtime: None,
        pricing: None,
        overrides: [].into(),
    }
}

pub(super) fn embedder(
    name: ModelName,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<Model, BadInput> {
    let model = models.remote(name, location)?.model;
    if model.kind == WireFormat::Anthropic {
        return Err(location.annotate(BadInput::new("Anthropic has no embeddings")));
    }
    Ok(model)
}
