//! `memsweep doctor`: a list of checks, each of which passes or says how to mend it.

mod bridged;
mod models;
mod services;
mod systems;

use std::path::Path;

use itertools::Itertools;
use memsweep_domain::BadInput;
use memsweep_domain::input::printable;
use memsweep_planner::prepare::Draft;
use memsweep_store::Ledger;
use memsweep_systems::{Backend, backend};

use crate::args::{Doctor, Downloads, Subject};
use crate::outcome::{Error, Exit};
use crate::output::print;
use crate::place::Found;
use crate::sweep::Written;
use crate::{fetch, sweep};

/// What was found, or what is wrong.
type Finding = Result<String, BadInput>;

#[derive(Default)]
struct Checks {
    faults: usize,
}

impl Checks {
    fn not_tried(&mut self, system: &str) -> Result<(), Error> {
        self.note(system, Ok(format!("not tried; --system {system} does that")))
    }

    /// Printed at once, since a later check may be slow.
    fn note(&mut self, subject: &str, finding: Finding) -> Result<(), Error> {
        self.faults += usize::from(finding.is_err());
        let line = match finding {
            Ok(found) => format!("ok     {subject}: {found}"),
            Err(fault) => {
                let hint = fault.hint.as_ref().map(|hint| format!("\n       hint: {hint}"));
                let cause = fault.to_string().replace('\n', "\n       | ");
                format!("FAULT  {subject}: {cause}{}", hint.unwrap_or_default())
            }
        };
        print(&(printable(&line) + "\n"))
    }
}

pub(crate) async fn command(args: Doctor) -> Result<Exit, Error> {
    let Subject { file, place, downloads, sweep } = args.subject;
    let mut checks = Checks::default();
    let plant = !sweep.system.is_empty();
    let on_cluster = place.names_a_coordinator();
    let written = sweep::read(file.as_deref(), sweep).await;
    let found = match &written {
        Ok(written) => place.find_for(written).await,
        Err(_) => place.find(None).await,
    };
    match found {
        Ok(Found::Store(folder)) => checks.note("store", store(&folder))?,
        Ok(Found::Coordinator(client)) => {
            checks.note("coordinator", services::coordinator(client).await)?;
        }
        Err(error) => {
            checks
                .note(if on_cluster { "coordinator" } else { "store" }, Err(error.into_fault()))?;
        }
    }
    if let Some(url) = args.redis.filter(|url| !url.is_empty()) {
        checks.note("redis", services::redis(&url, args.redis_ca.as_deref()).await)?;
    }
    for (subject, finding) in services::collector().await {
        checks.note(&subject, finding)?;
    }

    match written.and_then(|written| {
        Ok((written.check_sources().and_then(|()| written.resolve())?, written))
    }) {
        Ok((draft, written)) => {
            checks.note("sweep", Ok(format!("{} is sound", written.source.name)))?;
            providers(&mut checks, &draft, &written, on_cluster, plant).await?;
            bridged::try_systems(&mut checks, &draft, &written, plant).await?;
            checks.note("data", data(draft, &downloads))?;
        }
        Err(error) => checks.note("sweep", Err(error.into_fault()))?,
    }
    Ok(if checks.faults == 0 { Exit::Done } else { Exit::Failed })
}

/// Only with `plant` is anything written to a hosted system.
async fn providers(
    checks: &mut Checks,
    draft: &Draft,
    written: &Written,
    on_cluster: bool,
    plant: bool,
) -> Result<(), Error> {
    let models = draft.models();
    for (name, provider) in draft.providers() {
        let key = match written.key(name, provider) {
            Ok(key) => key,
            Err(fault) => {
                let not_here = "not tried, since its key is not here; try on a worker";
                checks.note(name, if on_cluster { Ok(not_here.into()) } else { Err(fault) })?;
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
            checks.note(&model.name.to_string(), tried.await)?;
        }
        for variant in draft.systems().iter().unique_by(|variant| &variant.table) {
            let service = variant.setup.model.as_ref().filter(|model| model.name.provider == *name);
            let (Some(service), Ok(Backend::Hosted(system))) = (service, backend(&variant.setup))
            else {
                continue;
            };
            if plant {
                systems::try_system(checks, variant, &system, service, provider, key.clone())
                    .await?;
            } else {
                checks.not_tried(&variant.table)?;
            }
        }
    }
    Ok(())
}

fn store(folder: &Path) -> Finding {
    let sweeps = Ledger::read_or_empty(folder).and_then(|ledger| ledger.sweeps());
    let sweeps = sweeps.map_err(|error| Error::from(error).into_fault())?;
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(nearest).map_err(|error| {
        let error = BadInput::new(format!("cannot be written: {error}")).at(folder.display());
        error.hint("choose another folder with --store")
    })?;
    Ok(format!("{} can be written, and has {} sweeps", folder.display(), sweeps.len()))
}

/// Downloads nothing.
fn data(draft: Draft, downloads: &Downloads) -> Finding {
    let cache = fetch::cache(downloads)?;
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
