//! `memsweep rejudge`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::sweep::{Source, Sweep};
use memsweep_domain::{BadInput, Format};
use memsweep_planner::RunOptions;
use memsweep_planner::prepare;
use memsweep_proto::{from_json, v1};
use memsweep_store::Ledger;

use crate::args::{RunBudget, Target, cap, word};
use crate::outcome::{Error, Exit};
use crate::output::say;
use crate::place::Found;
use crate::run::Ending;
use crate::sweep::{self, Written, env};
use crate::{run, systems};

#[derive(Args)]
pub(crate) struct Rejudge {
    #[command(flatten)]
    target: Target,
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
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", alias = "budget", value_parser = cap)]
    budget_usd: Option<Usd>,
    #[command(flatten)]
    budget: RunBudget,
    /// How to print the report: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = word::<Format>)]
    format: Format,
    /// With --coordinator: print the revision and return at once, leaving the judges at work
    #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
    detach: bool,
}

pub(crate) async fn command(args: Rejudge) -> Result<Exit, Error> {
    let (written, found) = (own_tables(&args)?, args.target.find().await?);
    let ending = Ending { detach: args.detach, format: args.format }.check(&found)?;
    let theirs = stored_plan(&found, args.target.sweep).await?;
    let (submission, warnings) =
        prepare::rejudge(theirs, &args.judge, &written.sweep, &written.source, &env)?;
    for warning in warnings {
        say(format!("warning: {warning}"));
    }
    let run_options = RunOptions::new(Vec::new(), args.budget.run_budget);
    run::check_keys(&submission.plan().providers, &written, &found)?;
    run::submit(submission, &run_options, &written, found, ending).await
}

/// The file may be any sweep's. Its benchmarks and systems are not looked at, nor its name.
fn own_tables(args: &Rejudge) -> Result<Written, BadInput> {
    let mut source = Source { name: "the command line".into(), ..Source::default() };
    if let Some(file) = &args.providers {
        source = sweep::source(file)?;
    }
    source.flags.insert("judges", "--judge");
    source.flags.extend(args.budget_usd.map(|_| ("budget_usd", "--budget-usd")));
    let mut sweep: Sweep = source.parse()?;
    sweep.name = args.name.clone();
    sweep.override_budget(args.budget_usd);
    Ok(Written { sweep, source, site: systems::site(Path::new(""))?, file: None, sample: None })
}

/// With its revision's number.
async fn stored_plan(found: &Found, sweep: String) -> Result<(Plan, u32), Error> {
    match found {
        Found::Store(store) => {
            let revision = Ledger::read(store)?.find(&sweep)?;
            Ok((revision.plan, revision.number))
        }
        Found::Coordinator(client) => {
            let stored = client.clone().get_plan(v1::SweepRef { sweep }).await?.into_inner();
            Ok((from_json(&stored.plan_json)?, stored.revision))
        }
    }
}
