//! Models that stand in for others.

use std::collections::BTreeMap;

use memsweep_domain::Result;
use memsweep_domain::model::ModelName;

use super::location::Location;

pub(super) struct Substitutes {
    /// What to replace, as the user wrote it, and with what.
    rules: Vec<(String, ModelName)>,
    /// Each model that was replaced, and with what.
    used: BTreeMap<ModelName, ModelName>,
}

/// A model is named in full, or by the last parts of its name.
fn names(given: &str, model: &ModelName) -> bool {
    format!("/{model}").to_lowercase().ends_with(&format!("/{}", given.trim().to_lowercase()))
}

impl Substitutes {
    pub(super) fn new(table: &BTreeMap<String, String>, location: &Location<'_>) -> Result<Self> {
        let rule = |(old, new): (&String, &String)| {
            Ok((old.clone(), new.parse().map_err(|error| location.key(old).annotate(error))?))
        };
        Ok(Self { rules: table.iter().map(rule).collect::<Result<_, _>>()?, used: BTreeMap::new() })
    }

    pub(super) fn apply(&mut self, model: ModelName) -> ModelName {
        let fitting = self.rules.iter().filter(|(old, _)| names(old, &model));
        let Some((_, new)) = fitting.max_by_key(|(old, _)| old.len()) else { return model };
        self.used.insert(model, new.clone());
        new.clone()
    }

    /// For each substitute, what it stands for.
    pub(super) fn stand_for(&self) -> BTreeMap<String, String> {
        self.used.iter().map(|(old, new)| (new.to_string(), old.to_string())).collect()
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = String> {
        let rules = self.rules.iter().map(|(old, _)| old);
        let unused = rules.filter(|old| !self.used.keys().any(|model| names(old, model)));
        unused.map(|old| format!("`{old}` has a substitute, but is no model of this sweep"))
    }
}
