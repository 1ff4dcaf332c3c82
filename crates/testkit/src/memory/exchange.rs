//! One request to a stand-in, and what it can do to the state that every service has.

use std::iter::repeat_n;
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::state::{Fate, State, Stored};
use crate::Request;

/// When a service indexes a write.
#[derive(PartialEq)]
pub(super) enum Indexes {
    Later,
    BeforeReplying,
    AfterAFlush,
}

pub(super) struct Exchange<'a> {
    pub(super) request: &'a Request,
    state: MutexGuard<'a, State>,
    fate: Fate,
    busy_for: Duration,
}

/// One message as a memory: its text, its session and the id of its write.
pub(super) type Row = (String, String, String);

impl<'a> Exchange<'a> {
    pub(super) fn new(request: &'a Request, state: MutexGuard<'a, State>) -> Self {
        Self { request, state, fate: Fate::Taken, busy_for: Duration::ZERO }
    }

    pub(super) fn end(self) -> (Fate, Duration, MutexGuard<'a, State>) {
        (self.fate, self.busy_for, self.state)
    }

    /// The method, then each step of the path after a root.
    pub(super) fn route(&self, root: &str) -> Vec<&'a str> {
        let path = self.request.path.strip_prefix(root).unwrap_or("/elsewhere");
        [self.request.method.as_str()].into_iter().chain(path.split('/').skip(1)).collect()
    }

    /// From the body by a JSON pointer, or from the query by a name.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let mut query = url::form_urlencoded::parse(self.request.query.as_bytes());
        match self.request.json.pointer(name) {
            Some(value) => Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
            None => query.find(|(given, _)| given == name).map(|(_, value)| value.into()),
        }
    }

    pub(super) fn number(&self, name: &str) -> usize {
        self.get(name).and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    /// From a list of messages, or from a transcript of single lines.
    fn texts(&self, pointer: &str) -> Option<Vec<String>> {
        match self.request.json.pointer(pointer)? {
            Value::Array(messages) => {
                messages.iter().map(|m| Some(m["content"].as_str()?.into())).collect()
            }
            lines => {
                lines.as_str()?.lines().map(|line| Some(line.split_once(": ")?.1.into())).collect()
            }
        }
    }

    pub(super) fn create(&mut self, namespace: &str) -> String {
        self.state.namespaces.entry(namespace.into()).or_default();
        namespace.into()
    }

    pub(super) fn exists(&self, namespace: &str) -> Option<()> {
        self.state.namespaces.contains_key(namespace).then_some(())
    }

    /// Gives the write's id.
    pub(super) fn add(
        &mut self,
        namespace: &str,
        session: &str,
        texts: &str,
        key: Option<String>,
        indexes: &Indexes,
    ) -> Option<String> {
        self.state.writes += 1;
        self.fate = self.state.fates.get(&self.state.writes).copied().unwrap_or(Fate::Taken);
        let (session, texts, id) =
            (self.get(session)?, self.texts(texts)?, format!("w{}", self.state.writes));
        let lag = if *indexes == Indexes::BeforeReplying { self.work() } else { self.state.lag };
        let ready_at = (*indexes != Indexes::AfterAFlush).then(|| Instant::now() + lag);
        let earlier = self
            .state
            .namespaces
            .get_mut(namespace)
            .filter(|_| matches!(self.fate, Fate::Merges | Fate::LosesEarlier));
        let removed = earlier.into_iter().flatten().flat_map(|write| write.texts.drain(..)).count();
        let write = Stored {
            merged: if self.fate == Fate::Merges { removed } else { 0 },
            session,
            texts,
            id: id.clone(),
            key,
            ready_at,
            failed: self.fate == Fate::Failed,
        };
        if !matches!(self.fate, Fate::Dropped | Fate::TurnedAway) {
            self.state.namespaces.entry(namespace.into()).or_default().push(write);
        }
        self.state.evict();
        Some(id)
    }

    /// The same, unless a write with that key has come before.
    pub(super) fn add_once(
        &mut self,
        namespace: &str,
        session: &str,
        texts: &str,
        key: String,
    ) -> Option<String> {
        let earlier =
            self.write(|write| write.key.as_ref() == Some(&key)).map(|write| write.id.clone());
        earlier.or_else(|| self.add(namespace, session, texts, Some(key), &Indexes::Later))
    }

    fn work(&mut self) -> Duration {
        self.busy_for = self.state.lag.min(Duration::from_millis(100));
        self.busy_for
    }

    /// Gives the ids of the writes that were waiting, unless nothing comes of them.
    pub(super) fn flush(&mut self, namespace: &str) -> Vec<String> {
        let ready_at = Instant::now() + self.state.lag;
        let writes = self.state.namespaces.get_mut(namespace).into_iter().flatten();
        let waiting = writes.filter(|write| write.ready_at.is_none());
        let start = |write: &mut Stored| {
            write.ready_at = Some(ready_at);
            (!write.failed && !write.texts.is_empty()).then(|| write.id.clone())
        };
        waiting.filter_map(start).collect()
    }

    pub(super) fn write(&self, wanted: impl Fn(&Stored) -> bool) -> Option<&Stored> {
        self.state.namespaces.values().flatten().find(|write| wanted(write))
    }

    /// A service's own word for pending, done or failed.
    pub(super) fn status(&self, id: &str, words: [&'static str; 3]) -> Option<&'static str> {
        let write = self.write(|write| write.id == id)?;
        Some(words[if write.failed { 2 } else { usize::from(write.is_ready()) }])
    }

    /// What a write did, as Mem0 reports it.
    pub(super) fn events(&self, id: &str) -> Vec<Value> {
        let events = self.write(|write| write.id == id).into_iter().flat_map(|write| {
            repeat_n("ADD", write.texts.len()).chain(repeat_n("DELETE", write.merged))
        });
        events.map(|event| json!({"event": event})).collect()
    }

    pub(super) fn pending(&self, namespace: &str) -> usize {
        let writes = self.state.namespaces.get(namespace).into_iter().flatten();
        writes.filter(|write| !write.failed && !write.is_ready()).count()
    }

    pub(super) fn rows(&self, namespace: &str, session: Option<&str>) -> Vec<Row> {
        let writes = self.state.namespaces.get(namespace).into_iter().flatten();
        let writes = writes
            .filter(|write| write.is_ready() && session.is_none_or(|s| s.contains(&write.session)));
        writes
            .flat_map(|w| {
                w.texts.iter().map(|text| (text.clone(), w.session.clone(), w.id.clone()))
            })
            .collect()
    }

    /// Every query finds everything.
    pub(super) fn search(&mut self, namespace: &str) -> Vec<Row> {
        self.state.searched.insert(namespace.into());
        self.state.searched_early |= self.pending(namespace) > 0;
        self.rows(namespace, None)
    }

    pub(super) fn delete(&mut self, namespace: &str) -> Value {
        self.state.namespaces.remove(namespace);
        json!({"data": {"success": true}})
    }
}
