//! `memsweep rejudge`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_client::Error;
use memsweep_domain::money::Usd;
use memsweep_domain::sweep::Sweep;
use memsweep_domain::{BadInput, Format};
use memsweep_planner::prepare;

use crate::args::{SubmitFlags, parse_budget, parse_name};
use crate::dotenv::env;
use crate::execute::{RunOutput, run_and_report};
use crate::exit::Exit;
use crate::output::say;
use crate::sweep::{self, LoadedSweep};
use crate::target::RevisionArgs;

#[derive(Args)]
pub(crate) struct RejudgeArgs {
    #[command(flatten)]
    revision: RevisionArgs,
    /// The new panel, as provider/model, with commas or the flag again
    #[arg(long, required = true, value_name = "MODEL", value_delimiter = ',')]
    judge: Vec<String>,
    /// A sweep file whose tables of providers, models and prices describe the judges
    #[arg(long, value_name = "SWEEP.toml")]
    pub(crate) providers: Option<PathBuf>,
    /// The sweep that the new verdicts go in [default: NAME-rejudged]
    #[arg(long)]
    name: Option<String>,
    /// The most that this new sweep may spend over all its runs and revisions, in US dollars
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", value_parser = parse_budget)]
    budget_usd: Option<Usd>,
    #[command(flatten)]
    submit: SubmitFlags,
    /// How to print the report: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = parse_name::<Format>)]
    format: Format,
    /// With --coordinator: print the revision and return at once, leaving the judges at work
    #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
    detach: bool,
}

pub(crate) async fn command(args: RejudgeArgs) -> Result<Exit, Error> {
    let (mut loaded, client) = (load_providers(&args)?, args.revision.connect().await?);
    loaded.sweep.is_for_cluster = !client.is_local();
    let output = RunOutput { detach: args.detach, format: args.format }.check(&client)?;
    let original = client.stored_plan(&args.revision.sweep).await?;
    let (submission, warnings) =
        prepare::rejudge(original, &args.judge, &loaded.sweep, &loaded.source, &env)?;
    for warning in warnings {
        say(format!("warning: {warning}"));
    }
    let run_options = args.submit.options(&loaded);
    loaded.check_keys(&submission.plan().providers, &client)?;
    run_and_report(&client, submission, &run_options, &loaded, output).await
}

/// The file may be any sweep's. Its name, benchmarks and systems are ignored.
fn load_providers(args: &RejudgeArgs) -> Result<LoadedSweep, BadInput> {
    let mut source = sweep::source_or_flags(args.providers.as_deref())?;
    source.flags.insert("judges", "--judge");
    source.flags.extend(args.budget_usd.map(|_| ("budget_usd", "--budget-usd")));
    let mut sweep: Sweep = source.parse()?;
    sweep.name = args.name.clone();
    sweep.override_budget(args.budget_usd);
    LoadedSweep::new(sweep, source, Path::new(""))
}
