//! `inject` and `search`: the two stages that touch a memory system.

use std::sync::Arc;

use async_trait::async_trait;
use memsweep_domain::history::{Hit, Session};
use memsweep_domain::job::{Inject, Output, Search, SystemSetup};
use memsweep_domain::service::Built;
use memsweep_domain::{Failure, Key};
use memsweep_systems::{Backend, Embedder, Finished, Link, Local, Remote};
use serde::Serialize;

use super::bridged;
use crate::blocking::{off_thread, parse};
use crate::job::Job;

/// `earlier` is the snapshot of the memory's last part, if it has one.
pub(super) async fn inject(
    job: &Job<'_>,
    task: Inject,
    earlier: Option<Key>,
) -> Result<Output, Failure> {
    let blob = job.worker.link.blob(task.sessions).await?;
    let mut sessions: Vec<Session> = off_thread(move || parse(&blob)).await?;
    let part = task.range(sessions.len());
    sessions.truncate(part.end);
    match memsweep_systems::backend(&task.system)? {
        Backend::Local(system) => {
            let model = OwnModel { job, system: &task.system, repeat: task.repeat };
            let build = system.build(sessions, &task.system.write_options, &model);
            job.output_blob(job.timed(build).await?).await.map(Output::Memory)
        }
        Backend::Bridged => {
            let earlier = earlier.map(|snapshot| (snapshot, part.start));
            bridged::inject(job, &task, &sessions, earlier).await.map(Output::Hosted)
        }
        Backend::Hosted(system) => {
            let link = link(job, &task.system, &task)?;
            let earlier = match earlier {
                Some(snapshot) => Some(parse(&job.worker.link.blob(snapshot).await?)?),
                None => None,
            };
            let Finished { memory, stats, waited } =
                system.build(link, &sessions, earlier, job, job.past()?).await?;
            job.count(waited);
            Ok(Output::Hosted(Built { snapshot: put(job, &memory).await?, stats }))
        }
    }
}

/// Gives the hash of the hits.
pub(super) async fn search(job: &Job<'_>, task: Search, snapshot: Key) -> Result<Key, Failure> {
    let hits = match memsweep_systems::backend(&task.system)? {
        Backend::Local(system) => search_here(job, &task, system, snapshot).await?,
        Backend::Bridged => Box::pin(bridged::search(job, &task, snapshot)).await?,
        Backend::Hosted(system) => {
            let open =
                async { parse::<Remote>(&job.worker.link.blob(snapshot).await?).map(Arc::new) };
            let memory = job.worker.caches.remotes.get(snapshot, open).await?;
            let link = link(job, &task.system, &task)?;
            Box::pin(system.recall(link, &memory, &task.recall, &task.read_options)).await?
        }
    };
    let hits = match &task.context_budget {
        Some((tokens, layout)) => {
            memsweep_benchmarks::cut_to_budget(hits, &task.recall, *tokens, layout.as_ref())
        }
        None => hits,
    };
    put(job, &hits).await
}

async fn search_here(
    job: &Job<'_>,
    task: &Search,
    system: &'static dyn Local,
    snapshot: Key,
) -> Result<Vec<Hit>, Failure> {
    let open = async {
        let (snapshot, options, cutoff) =
            (job.worker.link.blob(snapshot).await?, task.read_options.clone(), task.cutoff);
        off_thread(move || system.open(&snapshot, &options, cutoff).map(Arc::new)).await
    };
    let opened_as =
        Key::of("memory", &(&task.system.name, snapshot, &task.read_options, task.cutoff));
    let memory = job.worker.caches.memories.get(opened_as, open).await?;
    let model = OwnModel { job, system: &task.system, repeat: task.repeat };
    job.timed(memory.recall(&task.recall, &model)).await
}

/// The task enters the keys of a service's calls, so that two jobs never share a call.
fn link<'a>(
    job: &'a Job<'_>,
    system: &'a SystemSetup,
    task: &impl Serialize,
) -> Result<Link<'a>, Failure> {
    let service =
        system.model.as_ref().ok_or_else(|| Failure::internal("the system has no service"))?;
    Ok(Link { gateway: &job.worker.gateway, caller: job.caller(task)?, service })
}

async fn put(job: &Job<'_>, document: &impl Serialize) -> Result<Key, Failure> {
    job.output_blob(serde_json::to_vec(document).map_err(Failure::internal)?).await
}

/// The model that a system calls for itself.
struct OwnModel<'a> {
    job: &'a Job<'a>,
    system: &'a SystemSetup,
    repeat: u32,
}

#[async_trait]
impl Embedder for OwnModel<'_> {
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let SystemSetup { model, version, fresh, .. } = self.system;
        let model = model.as_ref().ok_or_else(|| Failure::internal("the system named no model"))?;
        let caller = self.job.caller(&(self.repeat, fresh, version))?;
        self.job.worker.gateway.embed(caller, model, texts).await
    }
}
