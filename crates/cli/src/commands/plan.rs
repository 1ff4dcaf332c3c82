//! `memsweep plan`.

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_client::Error;
use memsweep_report::{Labels, Query};

use crate::args::{RunFlags, SweepArgs};
use crate::download::load_data;
use crate::exit::Exit;
use crate::output::{print, print_json, say};
use crate::{estimate, execute, sweep};

#[derive(Args)]
pub(crate) struct PlanArgs {
    /// As JSON
    #[arg(long)]
    json: bool,
    /// First run a few sessions and questions of each system, keep them, and extrapolate
    #[arg(long, env = "MEMSWEEP_PILOT", value_parser = FalseyValueParser::new(), conflicts_with = "fresh")]
    pilot: bool,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    pub(super) sweep: SweepArgs,
}

pub(crate) async fn command(args: PlanArgs) -> Result<Exit, Error> {
    let SweepArgs { file, target, downloads, flags } = args.sweep;
    let mut loaded = sweep::load(file.as_deref(), flags).await?;
    let (client, draft) = loaded.connect_and_resolve(&target, args.flags.upgrade).await?;
    let (options, upgrades) = (args.flags.options(&draft, &loaded)?, draft.upgrades());
    if args.pilot {
        loaded.check_sources()?;
        loaded.check_keys(draft.providers(), &client)?;
    }
    loaded.missing_sources().iter().for_each(|error| say(format!("warning: {}", error.inline())));
    let submission = load_data(draft, &downloads).await?;

    let mut estimate = client.estimate(&submission, &options, &loaded.dirs).await?;
    let mut exit = Exit::Done;
    if args.pilot && estimate.calls > 0 {
        target.remember(&client, &submission.plan().name, file.as_deref());
        let pilot = submission.pilot()?;
        say("Running a pilot. What it pays for is kept, and counts against the sweep's budget.");
        let revision = execute::run(&client, pilot, &options, &loaded).await?;
        let query = Query::Report { labels: Labels::new() };
        if client.report(&revision, &query).await?.has_unscored() {
            say(format!(
                "warning: some of the pilot failed; `memsweep report {revision}` says why"
            ));
            exit = Exit::Unscored;
        }
        estimate = client.estimate(&submission, &options, &loaded.dirs).await?;
    }
    estimate.upgrades = upgrades;
    if args.json { print_json(&estimate) } else { print(&estimate::page(&estimate)) }.map(|()| exit)
}
