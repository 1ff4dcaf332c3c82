//! Deletes a sweep, or what no kept sweep needs. The store lists it, and this process deletes the hosted
//! namespaces with its own API keys.

use std::time::{Duration, Instant};

use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::{Origin, Provider};
use memsweep_gateway::DirectClient;
use memsweep_proto::from_json;
use memsweep_proto::v1::{CleanReply, CleanRequest, DeleteReply, DeleteRequest, Namespace};
use memsweep_systems::{Backend, Link};
use memsweep_worker::Keys;

use crate::client::{Client, Target};
use crate::error::{Error, Result};

const DELETE_TIMEOUT: Duration = Duration::from_mins(2);
/// How long the jobs of a cancelled sweep are waited for. Those of a dead worker take a lease to end.
const JOBS_TIMEOUT: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct CleanOptions {
    pub sweeps: Vec<String>,
    /// Revisions last run longer ago than this are no longer kept.
    pub older_than: Option<Duration>,
    /// In a copy of a store, also delete the original's namespaces.
    pub adopt: bool,
    /// Stop listing the namespaces that cannot be found or deleted.
    pub forget: bool,
    /// On a cluster, where API keys may be sent, as `VARIABLE=ORIGIN`.
    pub key_origins: Vec<String>,
}

pub enum Deletion {
    /// It was deleted, or is known to be gone already.
    Deleted,
    /// It was not deleted, but is no longer listed.
    Forgotten,
    /// It was not found, but the key in this variable may not be the one that wrote it.
    NotFound(String),
    /// It belongs to the store that this one is a copy of.
    Inherited,
    /// Its service cannot delete.
    Unsupported,
    Failed(Error),
}

pub struct CleanSummary {
    pub namespaces: usize,
    pub blobs: u64,
}

impl Client {
    /// What deleting a sweep would take. Nothing changes.
    pub async fn deletion(&self, sweep: &str) -> Result<DeleteReply> {
        Ok(self
            .writer()
            .await
            .delete(DeleteRequest { sweep: sweep.into(), erase: false })
            .await?
            .into_inner())
    }

    /// Erases a sweep from the store, once its last jobs have ended. Its namespaces are then unneeded.
    pub async fn delete(&self, sweep: &str) -> Result<()> {
        let (request, deadline) =
            (DeleteRequest { sweep: sweep.into(), erase: true }, Instant::now() + JOBS_TIMEOUT);
        loop {
            match self.writer().await.delete(request.clone()).await?.into_inner().jobs {
                0 => return Ok(()),
                _ if Instant::now() < deadline => tokio::time::sleep(POLL_INTERVAL).await,
                jobs => {
                    return Err(Error::Other(format!(
                        "nothing was deleted, since {jobs} of its jobs still wait for a provider's reply\n\n\
                         hint: try again once they have timed out"
                    )));
                }
            }
        }
    }

    pub async fn unneeded(&self, options: &CleanOptions) -> Result<CleanReply> {
        self.keys(options)?;
        Ok(self.writer().await.clean(options.request()).await?.into_inner())
    }

    /// Deletes the unneeded blobs, and those of the `approved` namespaces that are still unneeded.
    /// Reports each namespace by name as it goes.
    pub async fn clean(
        &self,
        options: &CleanOptions,
        approved: &[Namespace],
        mut report: impl FnMut(&str, Deletion),
    ) -> Result<CleanSummary> {
        let keys = self.keys(options)?;
        let release = CleanRequest { release: true, ..options.request() };
        let released = self.writer().await.clean(release).await?.into_inner();
        let mut summary = CleanSummary { namespaces: 0, blobs: released.blobs };
        let mut forget = options.request();
        for namespace in released.namespaces.iter().filter(|it| approved.contains(it)) {
            let mut deletion = if namespace.inherited && !options.adopt {
                Deletion::Inherited
            } else {
                delete(namespace, &keys).await.unwrap_or_else(Deletion::Failed)
            };
            summary.namespaces += usize::from(matches!(deletion, Deletion::Deleted));
            if options.forget && !matches!(deletion, Deletion::Deleted | Deletion::Failed(_)) {
                deletion = Deletion::Forgotten;
            }
            if matches!(deletion, Deletion::Deleted | Deletion::Forgotten) {
                forget.deleted.push(namespace.name.clone());
            }
            report(&namespace.name, deletion);
        }
        self.writer().await.clean(forget).await?;
        Ok(summary)
    }

    /// A cluster's sweeps may be anyone's, so there each key is bound to its addresses.
    fn keys(&self, options: &CleanOptions) -> Result<Keys> {
        match self.target() {
            Target::Store(_) => Ok(Keys::unbound(self.environment)),
            Target::Coordinator(remote) => remote.keys(self.environment, &options.key_origins),
        }
    }
}

impl CleanOptions {
    fn request(&self) -> CleanRequest {
        let older_than_seconds = self.older_than.map(|age| age.as_secs());
        CleanRequest { sweeps: self.sweeps.clone(), older_than_seconds, ..CleanRequest::default() }
    }
}

async fn delete(namespace: &Namespace, keys: &Keys) -> Result<Deletion> {
    let (setup, provider): (SystemSetup, Provider) =
        (from_json(&namespace.system_json)?, from_json(&namespace.provider_json)?);
    let backend = memsweep_systems::backend(&setup).map_err(Error::other)?;
    let (Backend::Hosted(system), Some(service)) = (backend, &setup.model) else {
        return Ok(Deletion::Unsupported);
    };
    if !system.can().delete {
        return Ok(Deletion::Unsupported);
    }
    let origin = Origin::of(&service.base_url)?;
    let key =
        provider.api_key_env.as_deref().map(|variable| keys.read(variable, &origin)).transpose()?;
    let handle = namespace.handle_json.as_deref().map(from_json).transpose()?;
    let fingerprint = key.as_ref().map(|key| key.fingerprint(&namespace.name).to_string());
    // With no handle, nothing was ever written to it.
    let is_certain = fingerprint == namespace.key_fingerprint || handle.is_none();
    let uncertain_key = provider.api_key_env.clone().filter(|_| !is_certain);
    let direct = DirectClient::new(provider, key, DELETE_TIMEOUT);
    let link = Link { gateway: &direct.gateway, caller: direct.caller(), service };
    let was_seen =
        system.delete(link, &namespace.name, handle.as_ref()).await.map_err(Error::other)?;
    Ok(match uncertain_key {
        Some(variable) if !was_seen => Deletion::NotFound(variable),
        _ => Deletion::Deleted,
    })
}
