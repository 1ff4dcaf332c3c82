//! `memsweep rejudge`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_coordinator::Wishes;
use memsweep_coordinator::prepare::{self, read_text};
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Plan;
use memsweep_domain::sweep::{Source, Sweep};
use memsweep_domain::{BadInput, Format};
use memsweep_proto::{from_json, v1};
use memsweep_store::Ledger;

use crate::args::{RunBudget, Target, dollars, word};
use crate::outcome::{Error, Exit};
use crate::output::say;
use crate::place::Found;
use crate::sweep::{Written, env};
use crate::{embedded, remote, run, systems, telemetry};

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
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", alias = "budget", value_parser = dollars)]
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
    let (written, found) = (own_tables(&args)?, args.target.place.find().await?);
    let theirs = stored_plan(&found, args.target.sweep).await?;
    let (submission, warnings) =
        prepare::rejudge(theirs, &args.judge, &written.sweep, &written.source, &env)?;
    for warning in warnings {
        say(format!("warning: {warning}"));
    }
    let wishes = Wishes::new(Vec::new(), args.budget.run_budget);
    let store = match found {
        Found::Store(_) if args.detach => {
            let error = BadInput::new("only a sweep on a cluster can go on alone").at("--detach");
            return Err(error.hint("add --coordinator").into());
        }
        Found::Store(store) => store,
        Found::Coordinator(client) => {
            let started = submission.send(client.clone(), &wishes).await?;
            return remote::follow(client, started, args.detach, args.format).await;
        }
    };
    for (name, provider) in &submission.plan().providers {
        written.key(name, provider)?;
    }
    let ledger = Ledger::write(&store)?;
    telemetry::start("memsweep", None);
    let revision = embedded::run(ledger, submission, &wishes, &written.site).await?;
    run::conclude(&Found::Store(store), &revision, args.format).await
}

/// The file may be any sweep's. Its benchmarks and systems are not looked at, nor its name.
fn own_tables(args: &Rejudge) -> Result<Written, BadInput> {
    let mut source = Source { name: "the command line".into(), ..Source::default() };
    if let Some(file) = &args.providers {
        (source.text, source.name) = (read_text(file)?, file.display().to_string());
    }
    source.flags.insert("judges", "--judge");
    source.flags.extend(args.budget_usd.map(|_| ("budget_usd", "--budget-usd")));
    let mut sweep: Sweep = source.parse()?;
    sweep.name = args.name.clone();
    sweep.budget_usd = args.budget_usd.map(Usd::dollars).or(sweep.budget_usd);
    Ok(Written { sweep, source, site: systems::site(Path::new(""))?, sample: None })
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
