//! A bridged system's model calls outside any sweep, as `doctor` and `debug` make them.

use std::sync::Arc;

use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::{Model, ModelName};
use memsweep_domain::{BadInput, Key};
use memsweep_gateway::{DirectClient, Gateway, InProcessLimiter, Relayed};
use memsweep_systems::bridge::Meter;

pub(crate) struct DirectMeter<'a> {
    system: &'a SystemSetup,
    gateway: Gateway,
    clients: Vec<(&'a ModelName, DirectClient)>,
}

impl<'a> DirectMeter<'a> {
    /// An agent also calls its `reader`. `connect` is given a provider's name.
    pub(crate) fn new(
        system: &'a SystemSetup,
        reader: Option<&'a Model>,
        connect: impl Fn(&str) -> Result<Option<DirectClient>, BadInput>,
    ) -> Result<Self, BadInput> {
        let mut clients = Vec::new();
        for Model { name, .. } in system.models().chain(reader) {
            clients.extend(connect(&name.provider)?.map(|client| (name, client)));
        }
        Ok(Self { system, gateway: Gateway::new(Arc::new(InProcessLimiter::default())), clients })
    }

    /// `chat` takes the place of the system's own model.
    pub(crate) fn meter<'b>(&'b self, chat: Option<Relayed<'b>>) -> Meter<'b> {
        let caller = |model: &Model| {
            Some(self.clients.iter().find(|(name, _)| **name == model.name)?.1.caller())
        };
        let others = self.system.bridge.iter().flat_map(|bridge| Relayed::others(bridge));
        Meter {
            gateway: &self.gateway,
            chat: chat.or(Relayed::of(self.system)).and_then(|to| Some((caller(to.model)?, to))),
            other_models: others
                .filter_map(|(name, to)| Some((name, caller(to.model)?, to)))
                .collect(),
            embedder: self.system.embedder().and_then(|model| Some((caller(model)?, model))),
            job: None,
            silence: None,
            log: None,
            step: Key([0; 32]),
        }
    }
}
