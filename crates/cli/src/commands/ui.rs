//! `memsweep ui`, and the same server beside a run.

use std::net::Ipv4Addr;

use clap::Args;
use itertools::chain;
use memsweep_client::{Client, Error, token};
use memsweep_domain::{BadInput, Key};
use memsweep_ui::Access;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::dotenv::env;
use crate::output::{print, say};
use crate::signals::Signals;
use crate::target::TargetArgs;

const ANY_FREE_PORT: &str = "127.0.0.1:0";

#[derive(Args)]
pub(crate) struct UiArgs {
    /// Where to listen [default: a free port of 127.0.0.1]
    #[arg(long, env = "MEMSWEEP_UI_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// Another host name to answer to, as behind a proxy
    #[arg(long, env = "MEMSWEEP_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    #[command(flatten)]
    target: TargetArgs,
}

pub(crate) async fn command(UiArgs { listen, allow_host, target }: UiArgs) -> Result<(), Error> {
    let (client, mut signals) = (target.connect(None).await?, Signals::listen()?);
    // A cluster's coordinator may start later, but a missing store is a mistake.
    if client.is_local() {
        client.status(None).await?;
    }
    let listen = listen.as_deref().unwrap_or(ANY_FREE_PORT);
    let (address, server) = start(client, listen, allow_host).await?;
    print(&format!("{address}\n"))?;
    say("Open that in a browser. Ctrl-C stops it.");
    tokio::select! {
        ended = server => ended.map_err(Error::other)?.map_err(Error::other),
        () = signals.next() => Ok(()),
    }
}

/// It serves until the process ends.
pub(super) async fn beside_run(client: &Client, sweep: &str) -> Result<(), Error> {
    let (address, _) = start(client.clone(), ANY_FREE_PORT, Vec::new()).await?;
    say(format!("While it runs, watch it at {address}#sweep={}", encode(sweep)));
    Ok(())
}

/// Gives the address to open.
async fn start(
    client: Client,
    listen: &str,
    hosts: Vec<String>,
) -> Result<(String, JoinHandle<std::io::Result<()>>), Error> {
    let unusable =
        |error| BadInput::new(format!("cannot listen on {listen}: {error}")).at("--listen");
    let listener = TcpListener::bind(listen).await.map_err(unusable)?;
    let mut reachable = listener.local_addr().map_err(unusable)?;
    if reachable.ip().is_unspecified() {
        reachable.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    // One that is given is a secret, and is not printed.
    let parse = |name| token::parse(env(name).as_deref(), name);
    let given = parse("MEMSWEEP_UI_TOKEN")?.or(parse("MEMSWEEP_TOKEN")?);
    let token = given.clone().unwrap_or_else(|| Key::random().to_string());
    let query = if given.is_none() { format!("?token={token}") } else { String::new() };
    let access = Access { token, hosts: chain(hosts, [reachable.ip().to_string()]).collect() };
    Ok((
        format!("http://{reachable}/{query}"),
        tokio::spawn(memsweep_ui::serve(listener, client, access)),
    ))
}

fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
