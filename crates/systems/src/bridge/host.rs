//! A running program, which may hold one memory after another: see `warm.py`.

use std::sync::Arc;

use memsweep_domain::bridge::Program;
use memsweep_domain::{Failure, Key};
use serde_json::json;
use tempfile::TempDir;

use super::BridgeDirs;
use super::link::Link;
use super::proxy::Proxy;

/// In its folder, what a snapshot holds: the system's `state`, and our `about.json`.
pub(super) const MEMORY: &str = "memory";

/// Its fields are dropped in their order.
pub(super) struct Host {
    pub(super) link: Link,
    pub(super) proxy: Proxy,
    pub(super) folder: Arc<TempDir>,
    /// Names the program and the state of its packages.
    pub(super) key: Key,
    /// Identifies the open memory within its server.
    pub(super) memory: Option<String>,
}

impl Host {
    pub(super) async fn start(
        name: &str,
        program: &Program,
        dirs: &BridgeDirs,
        folder: Arc<TempDir>,
        key: Key,
    ) -> Result<Self, Failure> {
        let (proxy, state) = (Proxy::start().await?, folder.path().join(MEMORY).join("state"));
        let variables = [
            ("OPENAI_BASE_URL", &proxy.base_url),
            ("OPENAI_API_BASE", &proxy.base_url),
            ("OPENAI_API_KEY", &proxy.key),
        ];
        let variables = variables.map(|(name, value)| (name, value.clone())).into();
        let link = Link::start(program, dirs, (folder.path(), &state), variables, name);
        Ok(Self { link: link.await?, proxy, folder, key, memory: None })
    }

    /// Ends all that is left of its memory. `None` if that takes the whole program with it.
    pub(super) async fn into_warm(mut self) -> Option<Self> {
        let is_warm =
            self.link.can_reset && (self.memory.take().is_none() || self.link.reset().await);
        while self.proxy.calls.try_recv().is_ok() {}
        self.link.output.take().await;
        is_warm.then_some(self)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some(id) = &self.memory {
            self.link.abandon(json!({"op": "close", "memory": id}), Arc::clone(&self.folder));
        }
    }
}
