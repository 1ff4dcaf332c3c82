//! `memsweep watch`, `retry`, `priority` and `cancel`, which are for sweeps on a cluster.

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_client::{Client, Error, Target};
use memsweep_domain::Format;
use memsweep_domain::money::Usd;

use crate::args::{RunLimits, parse_budget};
use crate::execute::{RunOutput, attach};
use crate::exit::Exit;
use crate::notify::NotifyArgs;
use crate::output::say;
use crate::target::{RemoteArgs, connect};

#[derive(Args)]
pub(crate) struct ClusterSweepArgs {
    /// The sweep
    #[arg(value_name = "NAME")]
    sweep: String,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Args)]
pub(crate) struct RetryArgs {
    #[command(flatten)]
    sweep: ClusterSweepArgs,
    /// Return at once, and leave it running
    #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
    detach: bool,
    /// A new cap on all its runs and revisions, in US dollars. `none` lifts it
    #[arg(long, value_name = "USD", value_parser = parse_budget)]
    budget_usd: Option<Usd>,
    #[command(flatten)]
    limits: RunLimits,
}

impl ClusterSweepArgs {
    async fn connect(&self) -> Result<Client, Error> {
        connect(Target::Coordinator(self.remote.resolve()?)).await
    }
}

pub(crate) async fn watch(args: ClusterSweepArgs, notify: NotifyArgs) -> Result<Exit, Error> {
    notify.start()?;
    let client = args.connect().await?;
    let run = client.watch(&args.sweep).await?;
    attach(&client, run, RunOutput { detach: false, format: Format::Text }).await
}

pub(crate) async fn retry(
    RetryArgs { sweep, detach, budget_usd, limits }: RetryArgs,
) -> Result<Exit, Error> {
    let client = sweep.connect().await?;
    let run = client.retry(&sweep.sweep, &limits.options(), budget_usd).await?;
    attach(&client, run, RunOutput { detach, format: Format::Text }).await
}

pub(crate) async fn set_priority(args: ClusterSweepArgs, priority: i32) -> Result<(), Error> {
    args.connect().await?.set_priority(&args.sweep, priority).await?;
    say(format!("{} now has priority {priority}.", args.sweep));
    Ok(())
}

pub(crate) async fn cancel(args: ClusterSweepArgs) -> Result<(), Error> {
    let sweep = &args.sweep;
    args.connect().await?.cancel(sweep).await?;
    say(format!("Stopped. What was paid for is kept, and `memsweep retry {sweep}` resumes it."));
    Ok(())
}
