//! Where sweeps are: in a store on this machine, or with a coordinator.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use memsweep_domain::BadInput;
use memsweep_domain::model::Origin;
use memsweep_planner::prepare::read_text;
use memsweep_proto::{Client, is_unreachable, root_cause, v1};
use memsweep_worker::Keys;
use tokio::time::Instant;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::dotenv::environment;
use crate::outcome::Error;
use crate::sweep::Written;
use crate::{default_store, token};

const TLS_HINT: &str = "hint: one that serves TLS needs https://, and may need --tls-ca";
/// How long a command waits for a coordinator that may be only just starting.
const PATIENCE: Duration = Duration::from_secs(10);
/// A connection that answers no ping in this time is made again.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Place {
    /// The folder that keeps results, so that nothing is paid for twice [default: .memsweep]
    #[arg(long, env = "MEMSWEEP_STORE", value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) remote: Remote,
}

#[derive(Args)]
pub(crate) struct Remote {
    /// A cluster's coordinator, as in `http://127.0.0.1:7070`
    #[arg(long, env = "MEMSWEEP_COORDINATOR", value_name = "URL")]
    pub(crate) coordinator: Option<String>,
    /// The cluster's token. Prefer the variable, which other users cannot see
    #[arg(long, env = "MEMSWEEP_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// The certificate that signed the coordinator's [default: the system's]
    #[arg(long, env = "MEMSWEEP_TLS_CA", value_name = "PEM")]
    pub(crate) tls_ca: Option<PathBuf>,
}

pub(crate) enum Found {
    Store(PathBuf),
    Coordinator(Client),
}

impl Place {
    pub(crate) fn names_a_coordinator(&self) -> bool {
        self.remote.coordinator.as_ref().is_some_and(|url| !url.is_empty())
    }

    /// The coordinator, the store that was named, or else the default store that has this sweep.
    pub(crate) async fn find(&self, sweep: Option<&str>) -> Result<Found, Error> {
        self.find_or(|| Ok(default_store::having(sweep))).await
    }

    /// The same for a sweep that is to be run. One in a file has one store, wherever it is run from.
    pub(crate) async fn find_for(&self, written: &Written) -> Result<Found, Error> {
        let name = written.sweep.name.as_deref().unwrap_or_default();
        self.find_or(|| default_store::for_sweep(name, written.file.as_deref())).await
    }

    /// Lets later commands find the store that [`Self::find_for`] chose.
    pub(crate) fn remember(&self, found: &Found, written: &Written) {
        if let (None, Found::Store(store), Some(file)) = (&self.store, found, &written.file) {
            default_store::link(store, file);
        }
    }

    /// Of the two, one that was typed wins over one from a variable.
    async fn find_or(
        &self,
        default: impl FnOnce() -> Result<PathBuf, BadInput>,
    ) -> Result<Found, Error> {
        let url = self.remote.coordinator.as_deref().filter(|url| !url.is_empty());
        let store = match (self.store.clone(), url) {
            (store, None) => Some(store.map_or_else(default, Ok)?),
            (None, Some(_)) => None,
            (Some(store), Some(url)) => {
                let store_is_typed = !is_inherited("MEMSWEEP_STORE", &store);
                if store_is_typed != is_inherited("MEMSWEEP_COORDINATOR", url) {
                    return Err(BadInput::new("give --store or --coordinator, not both").into());
                }
                store_is_typed.then_some(store)
            }
        };
        match store {
            Some(store) => Ok(Found::Store(store)),
            None => self.remote.connect().await.map(Found::Coordinator),
        }
    }
}

/// Whether a setting's value is its variable's.
fn is_inherited(variable: &str, value: impl AsRef<OsStr>) -> bool {
    std::env::var_os(variable).is_some_and(|set| set == value.as_ref())
}

impl Remote {
    pub(crate) fn origin(&self) -> Result<Origin, BadInput> {
        let url =
            self.coordinator.as_deref().ok_or_else(|| BadInput::new("--coordinator is needed"))?;
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        Origin::of(&url).map_err(|error| error.at("--coordinator"))
    }

    /// Where keys may go, for a process that takes addresses from this cluster's sweeps.
    pub(crate) fn keys(&self, bindings: &[String]) -> Result<Keys, BadInput> {
        let bindings =
            bindings.iter().filter(|binding| !binding.is_empty()).map(|binding| binding.parse());
        let bindings =
            bindings.collect::<Result<_, BadInput>>().map_err(|error| error.at("--key-origin"))?;
        Ok(Keys::bound(environment(), bindings, self.origin()?.is_loopback()))
    }

    /// This user's own token never leaves the machine.
    fn token(&self) -> Result<Option<String>, BadInput> {
        let variables = ("MEMSWEEP_COORDINATOR", "MEMSWEEP_TOKEN");
        let given = match (&self.coordinator, &self.token) {
            (Some(url), Some(token))
                if is_inherited(variables.0, url) && is_inherited(variables.1, token) =>
            {
                environment().paired(variables.0, variables.1)?
            }
            (_, token) => token.as_deref(),
        };
        match token::given(given)? {
            None if self.origin()?.is_loopback() => token::own().map(Some),
            given => Ok(given),
        }
    }

    /// A client that connects when it is first used, and again whenever it has to.
    pub(crate) fn client(&self) -> Result<Client, BadInput> {
        let unusable = |error| BadInput::new(root_cause(&error)).at("--coordinator");
        let url = self.origin()?.to_string();
        let mut endpoint = Endpoint::from_shared(url.clone()).map_err(unusable)?;
        if url.starts_with("https:") {
            let tls = match &self.tls_ca {
                Some(file) => {
                    ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_text(file)?))
                }
                None => ClientTlsConfig::new().with_native_roots(),
            };
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        } else if self.tls_ca.is_some() {
            return Err(BadInput::new("this would send the token unencrypted")
                .at("--tls-ca")
                .hint("begin the coordinator's address with https://"));
        }
        let channel = endpoint
            .connect_timeout(KEEP_ALIVE)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE)
            .connect_lazy();
        Ok(memsweep_proto::client(channel, self.token()?.as_deref()))
    }

    /// A client of a coordinator that has answered, and taken the token.
    pub(crate) async fn connect(&self) -> Result<Client, Error> {
        let (mut client, deadline) = (self.client()?, Instant::now() + PATIENCE);
        loop {
            match client.missing_blobs(v1::Hashes::default()).await {
                Ok(_) => return Ok(client),
                Err(status) if !is_unreachable(&status) => return Err(status.into()),
                Err(_) if Instant::now() < deadline => tokio::time::sleep(PATIENCE / 100).await,
                Err(status) => {
                    let (origin, cause) = (self.origin()?, root_cause(&status));
                    return Err(Error::Other(format!(
                        "cannot reach the coordinator at {origin}: {cause}\n\n{TLS_HINT}"
                    )));
                }
            }
        }
    }
}
