//! `memsweep doctor`: a list of checks, each of which passes or says how to fix it.

mod bridged;
mod checks;
mod models;
mod services;
mod systems;

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use memsweep_client::{Client, Error, Target};
use memsweep_domain::BadInput;
use memsweep_planner::Lock;
use memsweep_planner::prepare::Draft;
use memsweep_systems::{Backend, backend};

use self::checks::{CheckResult, Checks};
use crate::args::{Downloads, SweepArgs};
use crate::download;
use crate::exit::Exit;
use crate::sweep::{self, LoadedSweep};

#[derive(Args)]
pub(crate) struct DoctorArgs {
    /// A Redis to check, as in `redis://:PASSWORD@HOST:6379/0`
    #[arg(long, env = "MEMSWEEP_REDIS", value_name = "URL", hide_env_values = true)]
    redis: Option<String>,
    /// The certificate that signed Redis's [default: the system's]
    #[arg(long, env = "MEMSWEEP_REDIS_CA", value_name = "PEM")]
    redis_ca: Option<PathBuf>,
    #[command(flatten)]
    pub(super) sweep: SweepArgs,
}

pub(crate) async fn command(args: DoctorArgs) -> Result<Exit, Error> {
    let SweepArgs { file, target, downloads, flags } = args.sweep;
    let mut checks = Checks::default();
    let test_systems = !flags.system.is_empty();
    let on_cluster = target.coordinator().is_some();
    let loaded = sweep::load(file.as_deref(), flags).await;
    let client = match &loaded {
        Ok(loaded) => loaded.connect(&target).await,
        Err(_) => target.connect(None).await,
    };
    match client {
        Ok(client) => {
            if !client.is_local() {
                checks.record("coordinator", services::coordinator(&client).await)?;
            }
            checks.record("store", store(&client).await)?;
        }
        Err(error) => {
            let subject = if on_cluster { "coordinator" } else { "store" };
            checks.record(subject, Err(error.into_bad_input()))?;
        }
    }
    if let Some(url) = args.redis.filter(|url| !url.is_empty()) {
        checks.record("redis", services::redis(&url, args.redis_ca.as_deref()).await)?;
    }
    for (subject, finding) in services::collector().await {
        checks.record(&subject, finding)?;
    }

    match loaded.and_then(|mut loaded| {
        loaded.sweep.is_for_cluster = on_cluster;
        Ok((loaded.check_sources().and_then(|()| loaded.resolve(Lock::default()))?, loaded))
    }) {
        Ok((draft, loaded)) => {
            checks.record("sweep", Ok(format!("{} is sound", loaded.source.name)))?;
            providers(&mut checks, &draft, &loaded, on_cluster, test_systems).await?;
            bridged::try_systems(&mut checks, &draft, &loaded, test_systems).await?;
            checks.record("data", data(draft, &downloads))?;
        }
        Err(error) => checks.record("sweep", Err(error.into_bad_input()))?,
    }
    Ok(if checks.faults == 0 { Exit::Done } else { Exit::Failed })
}

/// Writes to a hosted system only if `test_systems` is set.
async fn providers(
    checks: &mut Checks,
    draft: &Draft,
    loaded: &LoadedSweep,
    on_cluster: bool,
    test_systems: bool,
) -> Result<(), Error> {
    let models = draft.models();
    for (name, provider) in draft.providers() {
        let key = match loaded.key(name, provider) {
            Ok(key) => key,
            Err(fault) => {
                let not_here = "not tried, since its key is not here; try on a worker";
                checks.record(name, if on_cluster { Ok(not_here.into()) } else { Err(fault) })?;
                continue;
            }
        };
        for (model, decoding) in models.iter().filter(|(model, _)| model.name.provider == *name) {
            let tried = models::try_model(
                provider,
                key.clone(),
                model,
                *decoding,
                draft.price(&model.name),
            );
            checks.record(&model.name.to_string(), tried.await)?;
        }
        for variant in draft.systems().iter().unique_by(|variant| &variant.table) {
            let service = variant.setup.model.as_ref().filter(|model| model.name.provider == *name);
            let (Some(service), Ok(Backend::Hosted(system))) = (service, backend(&variant.setup))
            else {
                continue;
            };
            if test_systems {
                systems::try_system(checks, variant, &system, service, provider, key.clone())
                    .await?;
            } else {
                checks.not_tried(&variant.table)?;
            }
        }
    }
    Ok(())
}

async fn store(client: &Client) -> CheckResult {
    client.check().await.map_err(Error::into_bad_input)?;
    let Target::Store(folder) = client.target() else { return Ok("it has no damage".into()) };
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(nearest).map_err(|error| {
        let error = BadInput::new(format!("cannot be written: {error}")).at(folder.display());
        error.hint("choose another folder with --store")
    })?;
    Ok(format!("{} can be written, and has no damage", folder.display()))
}

/// Downloads nothing.
fn data(draft: Draft, downloads: &Downloads) -> CheckResult {
    let cache = download::cache(downloads)?;
    if let Some(dataset) = draft.downloads().find(|dataset| cache.find(dataset).is_none()) {
        let name = &dataset.name;
        return Ok(format!(
            "not read, since {name} is yet to be downloaded (`memsweep data fetch {name}`)"
        ));
    }
    let submission = draft.load(|dataset| cache.find(dataset).unwrap_or_default())?;
    let histories = submission.plan().benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
    let sessions: usize = histories.clone().map(|history| history.session_count).sum();
    Ok(format!("{} histories of {sessions} sessions were read", histories.count()))
}
