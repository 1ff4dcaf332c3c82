//! Telling the coordinator the state of a bridged system's dependencies on this machine.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use memsweep_domain::bridge::{Dependencies, DependencyCheck};
use memsweep_proto::{from_json, to_json};
use memsweep_systems::bridge::check_dependencies;
use tokio::task::JoinSet;

use crate::state::Worker;

#[derive(Default)]
pub(crate) struct Checks {
    /// By id. Each is unset while it is worked on.
    results: HashMap<String, Arc<OnceLock<Result<Dependencies, String>>>>,
    tasks: JoinSet<()>,
}

impl Checks {
    /// Starts those that are new, and forgets those that are no longer asked for.
    pub(crate) fn serve(&mut self, worker: &Arc<Worker>, asked: HashMap<String, String>) {
        while self.tasks.try_join_next().is_some() {}
        self.results.retain(|id, _| asked.contains_key(id));
        for (id, json) in asked {
            self.results.entry(id).or_insert_with(|| {
                let (worker, result) = (Arc::clone(worker), Arc::new(OnceLock::new()));
                let slot = Arc::clone(&result);
                self.tasks.spawn(async move { _ = slot.set(check(&worker, &json).await) });
                result
            });
        }
    }

    pub(crate) fn results(&self) -> HashMap<String, String> {
        self.results.iter().map(|(id, result)| (id.clone(), to_json(&result.get()))).collect()
    }
}

async fn check(worker: &Worker, json: &str) -> Result<Dependencies, String> {
    let check: DependencyCheck = from_json(json).map_err(|status| status.message().to_owned())?;
    if !worker.options.lanes.takes(&check.lane) {
        return Err("it is not among the worker's --lanes".into());
    }
    let bridges = &worker.options.bridges;
    bridges.admit(&check.runtime).map_err(|error| error.inline())?;
    let (_permit, idle) = worker.children.acquire(&check.runtime, None, <_>::default()).await;
    drop(idle);
    check_dependencies(&check, &bridges.dirs).await.map_err(|failure| failure.detail)
}
