//! The settings of a coordinator or a worker: a file, then the environment, then flags.
//!
//! One struct is both a process's flags and its file's keys, so the two cannot drift apart.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use config::{Config, FileFormat};
use memsweep_coordinator::Service;
use memsweep_domain::BadInput;
use memsweep_domain::sweep::Source;
use memsweep_planner::Ceilings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const RELOAD_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CoordinatorFlags {
    /// A TOML file with any of these settings, and with [ceilings], which are read again when it changes
    #[arg(long, env = "MEMSWEEP_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    pub(crate) config: Option<PathBuf>,
    /// Where to listen. Beyond loopback, a token is needed [default: 127.0.0.1:7070]
    #[arg(long, env = "MEMSWEEP_LISTEN", value_name = "ADDR")]
    pub(crate) listen: Option<String>,
    /// As in `redis://:PASSWORD@HOST:6379/0`, or `rediss://` for TLS
    #[arg(long, env = "MEMSWEEP_REDIS", value_name = "URL", hide_env_values = true)]
    pub(crate) redis: Option<String>,
    /// The certificate that signed Redis's [default: the system's]
    #[arg(long, env = "MEMSWEEP_REDIS_CA", value_name = "PEM")]
    pub(crate) redis_ca: Option<PathBuf>,
    /// The folder that keeps results [default: .memsweep]
    #[arg(long, env = "MEMSWEEP_STORE", value_name = "DIR")]
    pub(crate) store: Option<PathBuf>,
    /// How long a silent worker keeps its jobs [default: 30s]
    #[arg(long, env = "MEMSWEEP_LEASE", value_name = "DURATION")]
    pub(crate) lease: Option<String>,
    /// The token that every client and worker must give. Prefer the variable [default: this user's own]
    #[arg(long, env = "MEMSWEEP_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// Serve TLS with this certificate chain
    #[arg(long, env = "MEMSWEEP_TLS_CERT", value_name = "PEM")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// And this private key
    #[arg(long, env = "MEMSWEEP_TLS_KEY", value_name = "PEM")]
    pub(crate) tls_key: Option<PathBuf>,
    /// Where to answer HTTP probes: /live, /ready, /demand and /metrics [default: nowhere]
    #[arg(long, env = "MEMSWEEP_PROBES", value_name = "ADDR")]
    pub(crate) probes: Option<String>,
    /// Post to this webhook when any sweep ends, runs out of money, has a lane stopped or stalls. Prefer the variable
    #[arg(long, env = "MEMSWEEP_NOTIFY", value_name = "URL", hide_env_values = true)]
    pub(crate) notify: Option<String>,
    /// How long without progress is a stall [default: 30m]
    #[arg(long, env = "MEMSWEEP_NOTIFY_STALL", value_name = "DURATION")]
    pub(crate) notify_stall: Option<String>,
    #[arg(skip)]
    #[serde(skip_serializing)]
    pub(crate) ceilings: Ceilings,
}

#[derive(Args, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkerFlags {
    /// A TOML file with any of these settings
    #[arg(long, env = "MEMSWEEP_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    pub(crate) config: Option<PathBuf>,
    /// As in `http://127.0.0.1:7070`, or `https://` for TLS
    #[arg(long, env = "MEMSWEEP_COORDINATOR", value_name = "URL")]
    pub(crate) coordinator: Option<String>,
    /// The cluster's token. Prefer the variable
    #[arg(long, env = "MEMSWEEP_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// The certificate that signed the coordinator's [default: the system's]
    #[arg(long, env = "MEMSWEEP_TLS_CA", value_name = "PEM")]
    pub(crate) tls_ca: Option<PathBuf>,
    /// The coordinator's Redis, as in `redis://:PASSWORD@HOST:6379/0`, or `rediss://` for TLS
    #[arg(long, env = "MEMSWEEP_REDIS", value_name = "URL", hide_env_values = true)]
    pub(crate) redis: Option<String>,
    /// The certificate that signed Redis's [default: the system's]
    #[arg(long, env = "MEMSWEEP_REDIS_CA", value_name = "PEM")]
    pub(crate) redis_ca: Option<PathBuf>,
    /// This worker's most calls in flight to each provider [default: the provider's, or 32]
    #[arg(long, env = "MEMSWEEP_CONCURRENCY", value_name = "N")]
    pub(crate) concurrency: Option<NonZeroUsize>,
    /// Let the key in a variable be sent to an origin. Give it once for each
    #[arg(
        long,
        env = "MEMSWEEP_KEY_ORIGIN",
        value_name = "VARIABLE=ORIGIN",
        value_delimiter = ','
    )]
    pub(crate) key_origin: Option<Vec<String>>,
    /// The lanes to serve, as `status` names them. `*` is any text, and `!` leaves out [default: all]
    #[arg(long, env = "MEMSWEEP_LANES", value_name = "PATTERN", value_delimiter = ',')]
    pub(crate) lanes: Option<Vec<String>>,
    /// Let a bridged system's program run, as `status` spells it. `*` is any text [default: none]
    #[arg(long, env = "MEMSWEEP_ALLOW_SYSTEM", value_name = "PATTERN", value_delimiter = ',')]
    pub(crate) allow_system: Option<Vec<String>>,
    /// The folder that those programs' paths are relative to [default: the current one]
    #[arg(long, env = "MEMSWEEP_SYSTEMS_DIR", value_name = "DIR")]
    pub(crate) systems_dir: Option<PathBuf>,
    /// The most of their processes at once [default: 8]
    #[arg(long, env = "MEMSWEEP_CHILDREN", value_name = "N")]
    pub(crate) children: Option<NonZeroUsize>,
    /// Where to answer HTTP probes: /live and /ready [default: nowhere]
    #[arg(long, env = "MEMSWEEP_PROBES", value_name = "ADDR")]
    pub(crate) probes: Option<String>,
    /// How long to wait for calls in flight after SIGTERM [default: 10m]
    #[arg(long, env = "MEMSWEEP_DRAIN", value_name = "DURATION")]
    pub(crate) drain: Option<String>,
    /// What `status` calls it [default: the host's name and a random suffix]
    #[arg(long, env = "MEMSWEEP_WORKER_NAME")]
    pub(crate) name: Option<String>,
}

/// Merges flags over a settings file. clap has already read variables into the flags.
pub(crate) fn layered<T: Serialize + DeserializeOwned>(
    flags: T,
    file: Option<&Path>,
) -> Result<T, BadInput> {
    let Some(file) = file else { return Ok(flags) };
    let source = crate::sweep::source(file)?;
    // Parse the file alone first, so that an error has its line number.
    parse::<T>(&source)?;

    let mut given = serde_json::json!(flags);
    given.as_object_mut().into_iter().for_each(|flags| flags.retain(|_, value| !value.is_null()));
    let merge = || {
        let file = config::File::from_str(&source.text, FileFormat::Toml);
        let layers = Config::builder().add_source(file).add_source(Config::try_from(&given)?);
        layers.build()?.try_deserialize()
    };
    merge().map_err(|error| BadInput::new(error.to_string()).at(&source.name))
}

/// Gives the coordinator its file's ceilings whenever the file has changed, for as long as it runs.
pub(crate) async fn reload_ceilings(file: PathBuf, service: Service) {
    let text = |source: &Result<Source, BadInput>| source.as_ref().ok().map(|it| it.text.clone());
    // It is applied once at the start too, since it may have changed while the store was opened.
    let (mut is_first, mut applied) = (true, None);
    loop {
        let before = text(&crate::sweep::source(&file));
        tokio::time::sleep(RELOAD_INTERVAL).await;
        let source = crate::sweep::source(&file);
        // Only what is read twice counts, since a file that is being saved may lack its ceilings.
        if text(&source) != before || (before == applied && !is_first) {
            continue;
        }
        let ceilings = source.and_then(|it| parse::<CoordinatorFlags>(&it)).map(|it| it.ceilings);
        match &ceilings {
            Ok(_) if is_first => {}
            Ok(_) => tracing::info!("the ceilings have been read again"),
            Err(error) => tracing::warn!("the earlier ceilings stay: {}", error.inline()),
        }
        if service.set_ceilings(ceilings.map_err(|error| error.inline())).await.is_err() {
            return;
        }
        (is_first, applied) = (false, before);
    }
}

fn parse<T: DeserializeOwned>(source: &Source) -> Result<T, BadInput> {
    source.parse().map_err(|mut error| {
        // Leave the value out of the message, since it may be an unquoted token.
        if error.cause.ends_with("expected a string") {
            error.cause = "this needs quotes, as in \"30s\"".into();
        }
        error
    })
}
