//! One open memory in a program of its own, and the operations of the protocol.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use memsweep_domain::bridge::{Abilities, Ability, Dependencies, Runtime, SEARCH_CODE, Start};
use memsweep_domain::history::{Hit, Query, Session, SessionId, When};
use memsweep_domain::job::Recall;
use memsweep_domain::model::Options;
use memsweep_domain::{Failure, Key, Reason};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dependencies::Tracker;
use super::describe::{Described, PROTOCOL, agrees};
use super::host::{Host, MEMORY};
use super::launch::{ACCESS_LOG, new_folder};
use super::link::read;
use super::{BridgeDirs, Meter, Spent, check_copy, failed, off_thread, secret, snapshot};

/// The memory that a child is to hold.
pub struct Opening<'a> {
    pub name: &'a str,
    pub runtime: &'a Runtime,
    /// The capabilities that the sweep expects it to declare.
    pub can: &'a Abilities,
    pub options: Options,
    /// `None` for an empty memory.
    pub snapshot: Option<File>,
    /// The name for a new, empty memory.
    pub identity: Key,
    /// The blob of the sessions that an empty one is to be given.
    pub sessions: Option<Key>,
    /// The number of the state of its packages, which a warm process must have been started in.
    pub environment: u32,
    /// A child that is no longer needed. It lends its process if that is warm.
    pub previous: Option<Child>,
}

/// What a memory was built from, so that the first of its steps can be replayed.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    pub sessions: Key,
    pub identity: Key,
}

/// What reading has done to an open memory, from the best case to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Unchanged,
    /// Its files are unchanged, and the program does not report on its other state.
    Unknown,
    Changed,
}

#[derive(Serialize, Deserialize)]
struct About {
    namespace: String,
    /// Of each session that it has been given.
    dates: Vec<Option<When>>,
    /// What it said that it held, when it was last flushed.
    items: Option<u64>,
    /// Makes a checkpoint's bytes unique, so no other job shares its blob.
    mark: Option<Key>,
    origin: Option<Origin>,
}

/// Dropping it ends the program and deletes its folder. After a failure, do that.
pub struct Child {
    host: Host,
    name: String,
    about: About,
    is_external: bool,
    /// Its bridge is known to leave a memory as it is, unless it declares otherwise.
    is_trusted: bool,
    timeout: Duration,
    tracker: Tracker,
    /// Its state's files, as they were before it was first read.
    files: Option<Key>,
    was_read: bool,
    /// What reading has done to it so far.
    pub effect: Effect,
    /// How long it took to start, to open its memory, and to load what its first question needed.
    pub startup: Duration,
    /// What its steps have taken since this was last reset.
    pub spent: Spent,
}

impl Child {
    /// Starts the program, and has it open the memory.
    pub async fn open(
        dirs: &BridgeDirs,
        mut opening: Opening<'_>,
        meter: &Meter<'_>,
    ) -> Result<Self, Failure> {
        let Opening { name, runtime, can, identity, sessions, environment, .. } = opening;
        let (began, origin) =
            (Instant::now(), sessions.map(|sessions| Origin { sessions, identity }));
        let named =
            |failure: Failure| Failure { detail: format!("{name}: {}", failure.detail), ..failure };
        let key = Key::of("program", &(runtime, environment));
        let warm = match opening.previous.take().map(|it| it.host).filter(|it| it.key == key) {
            Some(host) => host.into_warm().await,
            None => None,
        };
        // Always a new name, since a service may still hold part of an earlier try.
        let is_external = can.contains(&Ability::External);
        let unique = if is_external { secret() } else { format!("{identity:.32}") };
        let (root, copy, snapshot) = (dirs.root.clone(), runtime.clone(), opening.snapshot.take());
        let folder = warm
            .as_ref()
            .map_or_else(|| new_folder().map(Arc::new), |it| Ok(Arc::clone(&it.folder)));
        let (folder, about) = off_thread(move || {
            check_copy(&root, &copy).map_err(|error| failed(error.inline()))?;
            let folder = folder?;
            let about = restore(
                &folder.path().join(MEMORY),
                snapshot,
                format!("memsweep-{unique}"),
                origin,
            )?;
            Ok((folder, about))
        })
        .await
        .map_err(named)?;

        let (tracker, state) =
            (Tracker::new(runtime, dirs), folder.path().join(MEMORY).join("state"));
        let mut host = match warm {
            Some(host) => host,
            None => Host::start(name, &runtime.program, dirs, folder, key).await.map_err(named)?,
        };
        let (mut options, proxy) = (opening.options, &host.proxy);
        options.remove(SEARCH_CODE);
        host.link.output.begin(&json!(options).to_string());
        let request = json!({
            "op": "open", "protocol": PROTOCOL, "state": state.to_string_lossy(), "options": options, "namespace": about.namespace,
            "proxy": {
                "base_url": proxy.base_url, "api_key": proxy.key,
                "model": meter.chat.map(|(_, to)| &to.model.name.id),
                "embedding_model": meter.embedder.map(|(_, model)| &model.name.id),
            },
        });
        host.memory = Some(secret());
        let mut child = Self {
            host,
            name: name.to_owned(),
            about,
            is_external,
            is_trusted: matches!(runtime.program.start, Start::Library { .. }),
            timeout: runtime.timeout,
            tracker,
            files: None,
            was_read: false,
            effect: if can.contains(&Ability::ReadsWrite) {
                Effect::Changed
            } else {
                Effect::Unchanged
            },
            startup: Duration::ZERO,
            spent: Spent::default(),
        };
        let check = |described: Described| {
            let described = described.checked()?;
            agrees(&described.can(), can).map(|()| described.access_log)
        };
        let log = child.step(request, meter, check).await?;
        child.startup = began.elapsed();
        child.tracker.log = Some(log.unwrap_or(child.host.folder.path().join(ACCESS_LOG)));
        child.tracker.update().await?;
        // Data at a service is in no snapshot, and may have been deleted since.
        if is_external {
            child.check_count(false, meter).await?;
        }
        // Starting a process is our cost, and no part of the system's latency.
        child.spent.own_time = Duration::ZERO;
        Ok(child)
    }

    pub async fn add(&mut self, session: &Session, meter: &Meter<'_>) -> Result<(), Failure> {
        self.step(json!({"op": "add", "session": session}), meter, |_: Value| Ok(())).await?;
        self.about.dates.push(session.date.clone());
        Ok(())
    }

    /// Waits until all is indexed. Gives the number of items, if the system knows it.
    pub async fn flush(&mut self, meter: &Meter<'_>) -> Result<Option<u64>, Failure> {
        self.about.items =
            self.step(json!({"op": "flush"}), meter, |Flushed { items }| Ok(items)).await?;
        self.check_idle("flush").map(|()| self.about.items)
    }

    /// Fails if a memory that has just been opened counts fewer items than when it was closed.
    pub async fn check_count(
        &mut self,
        is_for_reading: bool,
        meter: &Meter<'_>,
    ) -> Result<(), Failure> {
        let Some(before) = self.about.items.filter(|items| *items > 0) else { return Ok(()) };
        let (request, count) = (json!({"op": "flush"}), |Flushed { items }| Ok(items));
        let now = if is_for_reading {
            self.read_only(request, meter, count).await?
        } else {
            self.step(request, meter, count).await?
        };
        let Some(now) = now.filter(|now| *now < before) else { return Ok(()) };
        let advice = if self.is_external {
            format!("its service has lost some of {}", self.about.namespace)
        } else {
            "`close` must save all of it in `state`, and `open` must load it".to_owned()
        };
        let detail = format!(
            "{} held {before} items when it was closed, and {now} when it was opened again: {advice}",
            self.name
        );
        Err(Failure::new(Reason::Vanished, detail))
    }

    /// Whether it is worth keeping for [`Opening::previous`].
    pub fn may_be_warm(&self) -> bool {
        self.host.link.can_reset
    }

    /// Whether it has been searched or asked a question.
    pub fn was_read(&self) -> bool {
        self.was_read
    }

    /// What the memory was built from. `None` if that is unknown or the memory is empty.
    pub fn origin(&self) -> Option<Origin> {
        self.about.origin.filter(|_| self.about.items != Some(0))
    }

    /// The packages, files and variables that it has used since this was last called.
    pub fn take_dependencies(&mut self) -> Dependencies {
        self.tracker.take()
    }

    pub async fn recall(
        &mut self,
        recall: &Recall,
        meter: &Meter<'_>,
    ) -> Result<Vec<Hit>, Failure> {
        #[derive(Deserialize)]
        struct Hits {
            hits: Vec<HitReply>,
        }
        let dates = self.about.dates.clone();
        let all = (1..=dates.len()).map(SessionId).collect_vec();
        let (request, most) = match recall {
            Recall::Search { query, top_k } => {
                (json!({"op": "search", "query": query, "top_k": top_k}), *top_k)
            }
            Recall::Readback(sessions) => {
                (json!({"op": "readback", "sessions": sessions}), usize::MAX)
            }
            Recall::Everything => (json!({"op": "readback", "sessions": all}), usize::MAX),
        };
        let hits =
            |Hits { hits }| hits.into_iter().take(most).map(|found| found.hit(&dates)).collect();
        self.read_only(request, meter, hits).await
    }

    pub async fn answer(
        &mut self,
        query: &Query,
        rules: &str,
        meter: &Meter<'_>,
    ) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Answered {
            text: String,
        }
        let request = json!({"op": "answer", "query": query, "rules": rules});
        self.read_only(request, meter, |Answered { text }| Ok(text)).await
    }

    /// Closes it, and gives its snapshot. With a `mark`, no other snapshot has the same bytes.
    pub async fn close(&mut self, mark: Option<Key>, meter: &Meter<'_>) -> Result<File, Failure> {
        self.step(json!({"op": "close"}), meter, |_: Value| Ok(())).await?;
        (self.host.memory, self.about.mark) = (None, mark);
        self.host.link.reset().await;
        self.tracker.update().await?;
        self.check_idle("close")?;
        let mut state = std::fs::read_dir(self.host.folder.path().join(MEMORY).join("state"))
            .into_iter()
            .flatten();
        if !self.is_external && self.about.items > Some(0) && state.next().is_none() {
            let cause = "holds items, but `close` left its `state` empty, and nothing else is kept";
            return Err(failed(format!("{} {cause}", self.name)));
        }
        let (memory, about) = (self.host.folder.path().join(MEMORY), json!(self.about).to_string());
        let name = self.name.clone();
        let pack = move || {
            std::fs::write(memory.join("about.json"), about)?;
            // A warm process may now wait for long, and its state may be large.
            snapshot::pack(&memory).inspect(|_| _ = std::fs::remove_dir_all(&memory))
        };
        off_thread(move || {
            pack().map_err(|error| failed(format!("{name}: its state cannot be copied: {error}")))
        })
        .await
    }

    /// Work that goes on in the background would be missing from the snapshot.
    fn check_idle(&self, op: &str) -> Result<(), Failure> {
        if !self.spent.left_running && self.host.proxy.calls.is_empty() {
            return Ok(());
        }
        Err(failed(format!(
            "{} was still calling its model after `{op}`; have `flush` wait for its background work",
            self.name
        )))
    }

    /// Runs a step that should only read, and records whether it changed the memory.
    async fn read_only<Reply: DeserializeOwned, T>(
        &mut self,
        mut request: Value,
        meter: &Meter<'_>,
        check: impl FnOnce(Reply) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.was_read = true;
        if self.is_trusted || self.effect == Effect::Changed {
            return self.step(request, meter, check).await;
        }
        let state = self.host.folder.path().join(MEMORY).join("state");
        if self.files.is_none() {
            let state = state.clone();
            self.files = Some(off_thread(move || Ok(snapshot::settled_listing(&state))).await?);
        }
        request["read_only"] = true.into();
        let split = |result: Value| Ok((result["changed"].as_bool(), check(read(result)?)?));
        let before = self.spent.own_time;
        let (changed, value) = self.step(request, meter, split).await?;
        let files = off_thread(move || Ok(snapshot::listing(&state))).await?;
        let effect = match changed {
            _ if self.files != Some(files) => Effect::Changed,
            Some(true) => Effect::Changed,
            Some(false) => Effect::Unchanged,
            None => Effect::Unknown,
        };
        if self.effect == Effect::Unchanged && effect == Effect::Unknown {
            self.startup += self.spent.own_time.saturating_sub(before);
        }
        self.effect = self.effect.max(effect);
        Ok(value)
    }

    async fn step<Reply: DeserializeOwned, T>(
        &mut self,
        mut request: Value,
        meter: &Meter<'_>,
        check: impl FnOnce(Reply) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        request["memory"] = json!(self.host.memory);
        let session = request["session"]["id"].as_u64().map(|id| format!(" of session {id}"));
        let what = format!(
            "`{}`{}",
            request["op"].as_str().unwrap_or_default(),
            session.unwrap_or_default()
        );
        let asked = meter.run(
            self.host.link.ask(request),
            &mut self.host.proxy.calls,
            self.timeout,
            &mut self.spent,
        );
        let outcome = match asked.await.and_then(read).and_then(check) {
            Err(Failure { reason, detail }) if reason != Reason::Pending => {
                let detail = format!("{} failed at {what}: {detail}", self.name);
                Err(self.host.link.explain(Failure { reason, detail }).await)
            }
            Err(failure) => Err(failure),
            Ok(value) => self.tracker.update().await.map(|()| value),
        };
        if let Some(log) = meter.log {
            log.push(&self.host.link.output.take().await);
        }
        outcome
    }
}

/// Replaces all that is in the folder `memory`.
fn restore(
    memory: &Path,
    snapshot: Option<File>,
    namespace: String,
    origin: Option<Origin>,
) -> Result<About, Failure> {
    let restore = || -> std::io::Result<About> {
        if memory.exists() {
            std::fs::remove_dir_all(memory)?;
        }
        std::fs::create_dir_all(memory.join("state"))?;
        let Some(snapshot) = snapshot else {
            return Ok(About { namespace, dates: Vec::new(), items: None, mark: None, origin });
        };
        snapshot::unpack(snapshot, memory)?;
        Ok(serde_json::from_slice(&std::fs::read(memory.join("about.json"))?)?)
    };
    restore().map_err(|error| failed(format!("its snapshot cannot be restored: {error}")))
}

#[derive(Deserialize)]
struct Flushed {
    items: Option<u64>,
}

#[derive(Deserialize)]
struct HitReply {
    text: String,
    #[serde(default)]
    sessions: Vec<SessionId>,
    date: Option<When>,
    score: Option<f32>,
}

impl HitReply {
    fn hit(self, dates: &[Option<When>]) -> Result<Hit, Failure> {
        let Self { text, sessions, date, score } = self;
        if let Some(id) = sessions.iter().find(|id| !(1..=dates.len()).contains(&id.0)) {
            return Err(failed(format!(
                "a hit names session {id}, and it was given 1 to {}",
                dates.len()
            )));
        }
        let sessions = sessions.into_iter().sorted().dedup().collect_vec();
        let date = date.or_else(|| dates[sessions.last()?.0 - 1].clone());
        Ok(Hit { text, sessions, date, score: score.filter(|score| score.is_finite()) })
    }
}
