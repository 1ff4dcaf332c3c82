//! `memsweep watch`, `retry`, `priority` and `cancel`, which are for sweeps that run elsewhere.

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_client::{Error, Target};
use memsweep_domain::Format;
use memsweep_domain::money::Usd;

use crate::args::{RunLimits, parse_budget};
use crate::execute::{RunOutput, attach};
use crate::exit::Exit;
use crate::notify::NotifyArgs;
use crate::output::say;
use crate::target::{RemoteArgs, RevisionArgs, connect};

#[derive(Args)]
pub(crate) struct RetryArgs {
    /// The sweep
    #[arg(value_name = "NAME")]
    sweep: String,
    #[command(flatten)]
    remote: RemoteArgs,
    /// Return at once, and leave it running
    #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
    detach: bool,
    /// A new cap on all its runs and revisions, in US dollars. `none` lifts it
    #[arg(long, value_name = "USD", value_parser = parse_budget)]
    budget_usd: Option<Usd>,
    #[command(flatten)]
    limits: RunLimits,
}

pub(crate) async fn watch(args: RevisionArgs, notify: NotifyArgs) -> Result<Exit, Error> {
    notify.start()?;
    let client = args.connect().await?;
    let run = client.watch(&args.sweep).await?;
    attach(&client, run, RunOutput { detach: false, format: Format::Text }).await
}

pub(crate) async fn retry(
    RetryArgs { sweep, remote, detach, budget_usd, limits }: RetryArgs,
) -> Result<Exit, Error> {
    let client = connect(Target::Coordinator(remote.resolve()?)).await?;
    let run = client.retry(&sweep, &limits.options(), budget_usd).await?;
    attach(&client, run, RunOutput { detach, format: Format::Text }).await
}

pub(crate) async fn set_priority(args: RevisionArgs, priority: i32) -> Result<(), Error> {
    args.connect().await?.set_priority(&args.sweep, priority).await?;
    say(format!("{} now has priority {priority}.", args.sweep));
    Ok(())
}

pub(crate) async fn cancel(args: RevisionArgs) -> Result<(), Error> {
    let (sweep, client) = (&args.sweep, args.connect().await?);
    client.cancel(sweep).await?;
    let resume = if client.is_local() {
        "running it again".into()
    } else {
        format!("`memsweep retry {sweep}`")
    };
    say(format!("Stopped. What was paid for is kept, and {resume} resumes it."));
    Ok(())
}
