//! `memsweep watch`, `retry` and `cancel`, which are for sweeps on a cluster.

use clap::Args;
use memsweep_client::{Client, Error, Target};
use memsweep_domain::Format;
use memsweep_domain::money::Usd;

use crate::dotenv::environment;
use crate::execute::{RunOutput, attach};
use crate::exit::Exit;
use crate::notify::NotifyArgs;
use crate::output::say;
use crate::target::RemoteArgs;

#[derive(Args)]
pub(crate) struct ClusterSweepArgs {
    /// The sweep
    #[arg(value_name = "NAME")]
    sweep: String,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl ClusterSweepArgs {
    async fn connect(&self) -> Result<Client, Error> {
        Client::connect(Target::Coordinator(self.remote.resolve()?), environment()).await
    }
}

pub(crate) async fn watch(args: ClusterSweepArgs, notify: NotifyArgs) -> Result<Exit, Error> {
    notify.start()?;
    let client = args.connect().await?;
    let run = client.watch(&args.sweep).await?;
    attach(&client, run, RunOutput { detach: false, format: Format::Text }).await
}

pub(crate) async fn retry(
    args: ClusterSweepArgs,
    detach: bool,
    run_budget: Option<Usd>,
) -> Result<Exit, Error> {
    let client = args.connect().await?;
    let run = client.retry(&args.sweep, run_budget).await?;
    attach(&client, run, RunOutput { detach, format: Format::Text }).await
}

pub(crate) async fn cancel(args: ClusterSweepArgs) -> Result<(), Error> {
    let sweep = &args.sweep;
    args.connect().await?.cancel(sweep).await?;
    say(format!("Stopped. What was paid for is kept, and `memsweep retry {sweep}` resumes it."));
    Ok(())
}
