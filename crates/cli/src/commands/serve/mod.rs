//! `memsweep coordinator` and `memsweep worker`: the processes of a cluster.

mod probes;
mod settings;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use memsweep_client::{Error, token};
use memsweep_domain::{BadInput, LaneFilter};
use memsweep_gateway::RedisLimiter;
use memsweep_planner::prepare::read_text;
use memsweep_proto::root_cause;
use memsweep_queue::RedisStreams;
use memsweep_store::Ledger;
use memsweep_systems::bridge::BridgeDirs;
use memsweep_worker::{Bridges, Liveness};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::Identity;
use tracing_subscriber::{Layer, fmt};

use self::settings::layered;
pub(crate) use self::settings::{CoordinatorFlags, WorkerFlags};
use crate::args::duration;
use crate::default_store::DEFAULT_STORE;
use crate::dotenv::environment;
use crate::notify::NotifyArgs;
use crate::output::{Stderr, print};
use crate::signals::Signals;
use crate::target::RemoteArgs;
use crate::{libraries, notify, redis, telemetry};

const DEFAULT_LISTEN: &str = "127.0.0.1:7070";
const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const DEFAULT_CHILDREN: NonZeroUsize = NonZeroUsize::new(8).unwrap();
/// Equal to a provider's default time-out, so that a drain waits for every call in flight.
const DEFAULT_DRAIN: Duration = Duration::from_mins(10);

/// Prints its address, then serves until it is told to stop or its store fails.
pub(crate) async fn coordinator(mut flags: CoordinatorFlags) -> Result<(), Error> {
    let file = flags.config.take();
    let settings = layered(flags, file.as_deref())?;
    let mut signals = start("memsweep-coordinator")?;
    let lease = duration("--lease", settings.lease.as_deref(), DEFAULT_LEASE)?;
    NotifyArgs { notify: settings.notify, notify_stall: settings.notify_stall }.start()?;
    let token = token::parse(settings.token.as_deref(), "MEMSWEEP_TOKEN")?;
    let tls = match (&settings.tls_cert, &settings.tls_key) {
        (Some(certificate), Some(key)) => {
            Some(Identity::from_pem(read_text(certificate)?, read_text(key)?))
        }
        (None, None) => None,
        _ => return Err(BadInput::new("TLS needs both --tls-cert and --tls-key").into()),
    };
    let redis = redis::open(settings.redis.as_deref(), settings.redis_ca.as_deref()).await?;
    let listener = bind("--listen", settings.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?;
    let probed = bind_probes(settings.probes.as_deref()).await?;
    let address = listener.local_addr().map_err(Error::other)?;
    let token = match token {
        Some(token) => token,
        None if address.ip().is_loopback() => token::load_or_create()?,
        None => {
            let error = BadInput::new("a coordinator that listens beyond loopback needs a token");
            let hint = "set MEMSWEEP_TOKEN here, and on every worker and client";
            return Err(error.hint(hint).into());
        }
    };
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });

    let ledger = Ledger::write(settings.store.as_deref().unwrap_or(DEFAULT_STORE.as_ref()))?;
    let meters = telemetry::SweepMeters::start(probed.is_some());
    let options = memsweep_coordinator::Options {
        lease,
        is_local: false,
        ceilings: settings.ceilings,
        meters: Some(meters),
    };
    let stop = async { signals.next().await };
    let (service, work) =
        memsweep_coordinator::start(ledger, Arc::new(RedisStreams::new(redis)), options, stop)?;
    let serving = memsweep_coordinator::serve(service.clone(), listener, &token, tls)?;
    tokio::spawn(service.clone().watch_all(notify::observe));
    // A pipe, as from `<(...)`, can be read only once.
    if let Some(file) = file.filter(|file| file.is_file()) {
        tokio::spawn(settings::reload_ceilings(file, service.clone()));
    }
    probes::serve(probed, probes::coordinator_routes(service, meters));
    print(&format!("{url}\n"))?;
    tokio::select! {
        ended = work => Ok(ended?),
        ended = serving => ended.map_err(|error| Error::Other(root_cause(&error))),
    }
}

/// Works until it is told to stop, then drains.
pub(crate) async fn worker(mut flags: WorkerFlags) -> Result<(), Error> {
    let file = flags.config.take();
    let settings = layered(flags, file.as_deref())?;
    let mut signals = start("memsweep-worker")?;
    let drain = duration("--drain", settings.drain.as_deref(), DEFAULT_DRAIN)?;
    let WorkerFlags { coordinator, token, tls_ca, concurrency, .. } = settings;
    let remote = RemoteArgs { coordinator, token, tls_ca }.resolve()?;
    let keys = remote.keys(environment(), &settings.key_origin.unwrap_or_default())?;
    let host = std::env::var("HOSTNAME").unwrap_or("worker".into());
    let name = settings.name.unwrap_or_else(|| format!("{host}-{:06x}", fastrand::u32(..1 << 24)));
    let client = remote.connect_lazy()?;
    let redis = redis::open(settings.redis.as_deref(), settings.redis_ca.as_deref()).await?;

    let (liveness, stop) = (Liveness::default(), CancellationToken::new());
    let probed = bind_probes(settings.probes.as_deref()).await?;
    probes::serve(probed, probes::worker_routes(liveness.clone(), redis.clone(), stop.clone()));
    let lanes = LaneFilter::new(settings.lanes.iter().flatten().map(String::as_str));
    let bridges = Bridges {
        dirs: BridgeDirs {
            is_own_machine: false,
            ..libraries::bridge_dirs(&settings.systems_dir.unwrap_or_default())?
        },
        allowed: settings.allow_system.unwrap_or_default(),
        max_children: settings.children.unwrap_or(DEFAULT_CHILDREN),
    };
    let options = memsweep_worker::Options {
        name,
        concurrency,
        keys,
        lanes,
        revision: None,
        liveness,
        bridges,
    };
    let (queue, limiter) =
        (Arc::new(RedisStreams::new(redis.clone())), Arc::new(RedisLimiter::new(redis)));
    let drain_timeout = async {
        signals.next().await;
        tracing::info!("draining: waiting for the calls in flight");
        stop.cancel();
        let _ = tokio::time::timeout(drain, signals.next()).await;
    };
    tokio::select! {
        ended = memsweep_worker::run(client, Some(queue), limiter, options, stop.clone()) => Ok(ended?),
        () = drain_timeout => Err(Error::other("stopped before it had drained; its leases will lapse")),
    }
}

async fn bind(flag: &str, address: &str) -> Result<TcpListener, BadInput> {
    let unusable = |error| BadInput::new(format!("cannot listen on `{address}`: {error}")).at(flag);
    TcpListener::bind(address).await.map_err(unusable)
}

/// Starts logging and telemetry. Listens for signals now, before any step that may block.
fn start(service: &'static str) -> Result<Signals, Error> {
    let log = fmt::layer().with_writer(|| Stderr).with_target(false).log_internal_errors(false);
    telemetry::start(service, Some(log.boxed()));
    Signals::listen()
}

async fn bind_probes(address: Option<&str>) -> Result<Option<TcpListener>, BadInput> {
    let Some(address) = address else { return Ok(None) };
    bind("--probes", address).await.map(Some)
}
