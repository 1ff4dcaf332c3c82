//! `memsweep run`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use memsweep_domain::model::Provider;
use memsweep_domain::{BadInput, Format};
use memsweep_planner::RunOptions;
use memsweep_planner::prepare::{Draft, Submission};
use memsweep_store::Ledger;

use crate::args::{Downloads, Run, RunFlags, Subject};
use crate::dotenv::environment;
use crate::outcome::{Error, Exit};
use crate::output::{print, say};
use crate::place::Found;
use crate::sweep::Written;
use crate::{embedded, fetch, plan, presets, read, remote, sweep, telemetry};

const NEXT_STEPS: &str = "
Next, try a real benchmark. With no key, this measures retrieval:
  memsweep run --benchmark memora --horizon weekly --system bm25
With OPENAI_API_KEY set, this answers and judges five questions:
  memsweep run --benchmark memora --system bm25 --model openai/gpt-4o-mini --limit 5
For anything larger, `memsweep init` writes a sweep file.";

/// What follows once a sweep has started.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub(crate) detach: bool,
    pub(crate) format: Format,
}

impl Ending {
    pub(crate) fn check(self, found: &Found) -> Result<Self, BadInput> {
        if self.detach && matches!(found, Found::Store(_)) {
            let error = BadInput::new("only a sweep on a cluster can go on alone");
            return Err(error.at("--detach").hint("add --coordinator"));
        }
        Ok(self)
    }
}

pub(crate) async fn run(args: Run) -> Result<Exit, Error> {
    let Subject { file, place, downloads, sweep } = args.subject;
    let is_preset = sweep.preset.is_some();
    let written = sweep::read(file.as_deref(), sweep).await?;
    let draft = written.resolve()?;
    let (run_options, found) = (run_options(&draft, &args.flags)?, place.find_for(&written).await?);
    let ending = Ending { detach: args.detach, format: args.format }.check(&found)?;
    // A preset's cost is shown even to someone who has yet to get what it needs.
    let ready =
        written.check_sources().and_then(|()| check_keys(draft.providers(), &written, &found));
    if !is_preset {
        ready.clone()?;
    }
    let submission = load(draft, &downloads).await?;
    if is_preset {
        let estimate = plan::foresee(&submission, &found, &run_options, &written.site).await?;
        presets::show_cost(&estimate, args.yes || ready.is_err())?;
        ready?;
    }
    place.remember(&found, &written);
    let exit = submit(submission, &run_options, &written, found, ending).await?;
    match written.sample {
        Some(_) if Path::new("sweep.toml").exists() => {
            say("\nThat was the sample. Next:\n  memsweep run sweep.toml");
        }
        Some(_) => say(NEXT_STEPS),
        None => {}
    }
    Ok(exit)
}

/// Runs a sweep here or on a cluster, and prints its report.
pub(crate) async fn submit(
    submission: Submission,
    run_options: &RunOptions,
    written: &Written,
    found: Found,
    Ending { detach, format }: Ending,
) -> Result<Exit, Error> {
    let ledger = match found {
        Found::Store(ref store) => Ledger::write(store)?,
        Found::Coordinator(client) => {
            let started = submission.send(client.clone(), run_options).await?;
            return remote::follow(client, started, detach, format).await;
        }
    };
    // The sample never calls out, not even to a collector.
    if written.sample.is_none() {
        telemetry::start("memsweep", None);
    }
    let revision = embedded::run(ledger, submission, run_options, &written.site).await?;
    conclude(&found, &revision, format).await
}

/// Prints the report of a revision that is no longer running.
pub(crate) async fn conclude(found: &Found, revision: &str, format: Format) -> Result<Exit, Error> {
    let report = read::render(found, revision, format.into()).await?;
    print(&report.text)?;
    if !report.has_unscored {
        return Ok(Exit::Done);
    }
    say("\nSome questions are unscored. Once the cause is mended, a new run retries those alone.");
    Ok(Exit::Unscored)
}

pub(crate) fn run_options(draft: &Draft, flags: &RunFlags) -> Result<RunOptions, BadInput> {
    let mut fresh = Vec::new();
    for system in &flags.fresh {
        fresh.extend(draft.systems_called(system).map_err(|error| error.at("--fresh"))?);
    }
    Ok(RunOptions::new(fresh, flags.budget.run_budget))
}

/// On a cluster the keys are the workers', and a lane that lacks one says so.
pub(crate) fn check_keys(
    providers: &BTreeMap<String, Provider>,
    written: &Written,
    found: &Found,
) -> Result<(), BadInput> {
    if matches!(found, Found::Coordinator(_)) {
        return Ok(());
    }
    let mut passed = written.sweep.systems.iter().flat_map(|system| &system.pass_env);
    passed.try_for_each(|names| environment().check_together(&names.0))?;
    providers.iter().try_for_each(|(name, provider)| written.key(name, provider).map(drop))
}

pub(crate) async fn load(draft: Draft, downloads: &Downloads) -> Result<Submission, Error> {
    let mut folders = HashMap::new();
    for dataset in draft.downloads() {
        folders.insert(&dataset.name, fetch::folder_of(dataset, downloads).await?);
    }
    Ok(draft.load(|dataset| folders[&dataset.name].clone())?)
}
