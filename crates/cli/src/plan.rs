//! `memsweep plan`.

use memsweep_domain::Format;
use memsweep_planner::RunOptions;
use memsweep_planner::prepare::Submission;
use memsweep_proto::v1::Estimate;
use memsweep_store::Ledger;
use memsweep_systems::bridge::Site;

use crate::args::{Plan, Subject};
use crate::outcome::{Error, Exit};
use crate::output::{print, say};
use crate::place::Found;
use crate::{embedded, estimate, progress, read, run, sweep, telemetry};

pub(crate) async fn command(args: Plan) -> Result<Exit, Error> {
    let Subject { file, place, downloads, sweep } = args.subject;
    let written = sweep::read(file.as_deref(), sweep).await?;
    let draft = written.resolve()?;
    let (run_options, found) =
        (run::run_options(&draft, &args.flags)?, place.find_for(&written).await?);
    if args.pilot {
        written.check_sources()?;
        run::check_keys(draft.providers(), &written, &found)?;
    }
    written.missing().iter().for_each(|lack| say(format!("warning: {}", lack.inline())));
    let submission = run::load(draft, &downloads).await?;

    let (mut estimate, mut exit) =
        (foresee(&submission, &found, &run_options, &written.site).await?, Exit::Done);
    if args.pilot && estimate.calls > 0 {
        place.remember(&found, &written);
        exit = fly(submission.pilot()?, &found, &run_options, &written.site).await?;
        estimate = foresee(&submission, &found, &run_options, &written.site).await?;
    }
    if args.json {
        print(&(serde_json::to_string_pretty(&estimate).map_err(Error::other)? + "\n"))?;
    } else {
        print(&estimate::page(&estimate))?;
    }
    Ok(exit)
}

pub(crate) async fn foresee(
    submission: &Submission,
    found: &Found,
    run_options: &RunOptions,
    site: &Site,
) -> Result<Estimate, Error> {
    Ok(match found {
        Found::Store(store) => {
            submission.estimate(&Ledger::read_or_empty(store)?, site, run_options).await?
        }
        Found::Coordinator(client) => submission.estimate_at(client.clone(), run_options).await?,
    })
}

async fn fly(
    pilot: Submission,
    found: &Found,
    run_options: &RunOptions,
    site: &Site,
) -> Result<Exit, Error> {
    say("Running a pilot. What it pays for is kept, and counts against the sweep's budget.");
    let revision = match found {
        Found::Store(store) => {
            telemetry::start("memsweep", None);
            embedded::run(Ledger::write(store)?, pilot, run_options, site).await?
        }
        Found::Coordinator(client) => {
            let started = pilot.send(client.clone(), run_options).await?;
            let revision = progress::revision(&started);
            progress::follow(client.clone(), started).await.map(|()| revision)?
        }
    };
    if !read::render(found, &revision, Format::Json.into()).await?.has_unscored {
        return Ok(Exit::Done);
    }
    say(format!("warning: some of the pilot failed; `memsweep report {revision}` says why"));
    Ok(Exit::Unscored)
}
