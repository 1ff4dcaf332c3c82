//! The flags that choose between a store on this machine and a coordinator.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clap::Args;
use memsweep_client::{Client, Remote, Result, Target};
use memsweep_domain::BadInput;
use memsweep_domain::model::Origin;

use crate::default_store;
use crate::dotenv::environment;

#[derive(Args)]
pub(crate) struct TargetArgs {
    /// The folder that keeps results, so that nothing is paid for twice [default: .memsweep]
    #[arg(long, env = "MEMSWEEP_STORE", value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Args)]
pub(crate) struct RemoteArgs {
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

#[derive(Args)]
pub(crate) struct RevisionArgs {
    /// The sweep. Without a revision, its latest
    #[arg(value_name = "NAME[@REVISION]")]
    pub(crate) sweep: String,
    #[command(flatten)]
    target: TargetArgs,
}

impl RevisionArgs {
    pub(crate) async fn connect(&self) -> Result<Client> {
        self.target.connect(Some(&self.sweep)).await
    }
}

impl TargetArgs {
    pub(crate) fn coordinator(&self) -> Option<&str> {
        self.remote.coordinator.as_deref().filter(|url| !url.is_empty())
    }

    /// If no flag names a target, takes the default store that has this sweep.
    pub(crate) async fn connect(&self, sweep: Option<&str>) -> Result<Client> {
        connect(self.resolve(|| Ok(default_store::find(sweep)))?).await
    }

    /// For a sweep that is about to run. A sweep file keeps its store, wherever it is run from.
    pub(crate) async fn connect_to_run(&self, name: &str, file: Option<&Path>) -> Result<Client> {
        connect(self.resolve(|| default_store::for_sweep(name, file))?).await
    }

    /// Lets later commands find the default store that a sweep file ran in.
    pub(crate) fn remember(&self, client: &Client, name: &str, file: Option<&Path>) {
        if let (None, Target::Store(store), Some(file)) = (&self.store, client.target(), file) {
            default_store::link(store, name, file);
        }
    }

    /// If both a store and a coordinator are given, a typed flag wins over a variable.
    fn resolve(
        &self,
        default: impl FnOnce() -> Result<PathBuf, BadInput>,
    ) -> Result<Target, BadInput> {
        let store = match (self.store.clone(), self.coordinator()) {
            (store, None) => Some(store.map_or_else(default, Ok)?),
            (None, Some(_)) => None,
            (Some(store), Some(url)) => {
                let store_is_typed = !is_from_variable("MEMSWEEP_STORE", &store);
                if store_is_typed != is_from_variable("MEMSWEEP_COORDINATOR", url) {
                    return Err(BadInput::new("give --store or --coordinator, not both"));
                }
                store_is_typed.then_some(store)
            }
        };
        match store {
            Some(store) => Ok(Target::Store(store)),
            None => self.remote.resolve().map(Target::Coordinator),
        }
    }
}

impl RemoteArgs {
    pub(crate) fn resolve(&self) -> Result<Remote, BadInput> {
        const URL: &str = "MEMSWEEP_COORDINATOR";
        const TOKEN: &str = "MEMSWEEP_TOKEN";
        let url =
            self.coordinator.as_deref().ok_or_else(|| BadInput::new("--coordinator is needed"))?;
        let full_url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let origin = Origin::of(&full_url).map_err(|error| error.at("--coordinator"))?;
        let token = match self.token.as_deref() {
            // A token that was set in one place must not go to an address that was set in another.
            Some(token) if is_from_variable(URL, url) && is_from_variable(TOKEN, token) => {
                environment().paired(URL, TOKEN)?
            }
            token => token,
        };
        Ok(Remote { origin, token: token.map(str::to_owned), tls_ca: self.tls_ca.clone() })
    }
}

pub(crate) async fn connect(target: Target) -> Result<Client> {
    if let Target::Coordinator(_) = target {
        crate::telemetry::print_warnings();
    }
    Client::connect(target, environment()).await
}

pub(crate) fn is_from_variable(variable: &str, value: impl AsRef<OsStr>) -> bool {
    std::env::var_os(variable).is_some_and(|set| set == value.as_ref())
}
