//! Keeping two models that were served under one name out of one report.
//!
//! A run stops when a model changes, but a store may hold results from before that was checked.

use std::collections::HashMap;

use memsweep_domain::Failure;
use memsweep_domain::model::ModelName;
use memsweep_domain::plan::{Plan, Role};

/// The first name that each of a revision's models was served as.
#[derive(Default)]
pub(crate) struct FirstServed(HashMap<ModelName, String>);

impl FirstServed {
    /// Refuses a reply from another model than the role's first one was.
    pub(crate) fn check(
        &mut self,
        plan: &Plan,
        role: &Role,
        served_by: Option<&String>,
    ) -> Result<(), Failure> {
        let (Some(remote), Some(served_by)) = (&role.remote, served_by) else { return Ok(()) };
        let name = &remote.model.name;
        let Some(first) = self.0.get(name) else {
            self.0.insert(name.clone(), served_by.clone());
            return Ok(());
        };
        if plan.provider(name).is_none_or(|it| it.is_same_model(&name.id, first, served_by)) {
            return Ok(());
        }
        Err(Failure::model_changed(name, first, served_by))
    }
}
