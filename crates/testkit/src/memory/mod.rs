//! A stand-in for each hosted memory service. It keeps every message as it is, and can index late.

mod dialects;
mod exchange;
mod state;

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use self::state::State;
pub use self::state::{Fate, Stored};
use crate::{Reply, Server};

/// One service, on loopback.
pub struct MemoryService {
    /// The system that it stands in for.
    pub system: &'static str,
    /// Whether it has that system's self-hosted API.
    pub self_hosted: bool,
    /// Its server.
    pub server: Server,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl MemoryService {
    /// One for each wire format.
    pub fn start_all() -> Vec<Self> {
        let start = |&(system, self_hosted, speak): &dialects::Dialect| {
            let shared = Arc::new((Mutex::new(State::default()), Condvar::new()));
            let inner = Arc::clone(&shared);
            let server = Server::start(move |request| {
                let (state, released) = &*inner;
                let other_account = Mutex::default();
                let is_hidden = state.lock().expect("no panic").is_hidden_from(request);
                let state = if is_hidden { &other_account } else { state };
                let mut exchange =
                    exchange::Exchange::new(request, state.lock().expect("no panic"));
                let reply = speak(&mut exchange)
                    .map_or(Reply::new(404, "{}"), |body| Reply::new(200, body.to_string()));
                let (fate, busy_for, state) = exchange.end();
                let held = |state: &mut State| fate == Fate::StoredAndHeld && !state.released;
                drop(released.wait_while(state, held));
                std::thread::sleep(busy_for);
                match fate {
                    Fate::StoredAndDenied => Reply::new(502, "Bad Gateway"),
                    Fate::Dropped => Reply::new(500, "{}"),
                    Fate::TurnedAway => Reply::new(503, "{}").header("retry-after", "600"),
                    _ => reply,
                }
            });
            Self { system, self_hosted, server, shared }
        };
        dialects::ALL.iter().map(start).collect()
    }

    /// Sets how long indexing takes. A service that indexes before it replies takes at most 100 ms.
    pub fn lag(&self, lag: Duration) {
        self.state().lag = lag;
    }

    /// Sets what becomes of the write of this number, counted from 1 over all namespaces.
    pub fn fate(&self, write: usize, fate: Fate) {
        self.state().fates.insert(write, fate);
    }

    /// Lets every held reply go, now and from now on.
    pub fn release(&self) {
        self.state().released = true;
        self.shared.1.notify_all();
    }

    /// Finishes all indexing at once.
    pub fn catch_up(&self) {
        let mut state = self.state();
        state.lag = Duration::ZERO;
        for at in state.namespaces.values_mut().flatten().flat_map(|write| &mut write.ready_at) {
            *at = Instant::now();
        }
    }

    /// Loses everything.
    pub fn wipe(&self) {
        self.state().namespaces.clear();
    }

    /// Keeps only this many of each namespace's latest sessions, now and from now on, and does not
    /// say so. `None` mends it.
    pub fn capacity(&self, sessions: Option<usize>) {
        let mut state = self.state();
        state.capacity = sessions;
        state.evict();
    }

    /// Gives all namespaces to the account of this key. Any other key finds an empty service.
    pub fn owner(&self, key: &str) {
        self.state().owner = Some(key.into());
    }

    /// Makes a namespace that is somebody else's.
    pub fn plant(&self, namespace: &str) {
        self.state().namespaces.entry(namespace.into()).or_default();
    }

    /// How many writes have come.
    pub fn writes(&self) -> usize {
        self.state().writes
    }

    /// The names of its namespaces.
    pub fn namespaces(&self) -> Vec<String> {
        self.state().namespaces.keys().cloned().collect()
    }

    /// What each namespace that has been searched now holds. None may have been searched early.
    pub fn searched(&self) -> Vec<Vec<Stored>> {
        let state = self.state();
        assert!(!state.searched_early, "{} was searched before it had indexed", self.system);
        let held = state.searched.iter().filter_map(|name| state.namespaces.get(name));
        held.map(|writes| writes.iter().filter(|write| !write.failed).cloned().collect()).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().expect("no panic")
    }
}

impl Drop for MemoryService {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.release();
        }
    }
}
