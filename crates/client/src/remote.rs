//! Connects to a coordinator over the network.

use std::path::PathBuf;
use std::time::Duration;

use memsweep_data::Environment;
use memsweep_domain::BadInput;
use memsweep_domain::certificate::{self, TRUST_BY_FLAG};
use memsweep_domain::model::Origin;
use memsweep_planner::prepare::read_text;
use memsweep_proto::{Client as GrpcClient, is_unreachable, root_cause, v1};
use memsweep_worker::Keys;
use tokio::time::{Instant, sleep};
use tonic::Status;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::error::{Error, Result};
use crate::token;

const ADDRESS_HINT: &str = "check that it runs at that address; one that serves TLS needs https://";
/// How long to wait for a coordinator, which may still be starting.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// The time between pings, and the time allowed for a reply before reconnecting.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Remote {
    pub origin: Origin,
    /// The cluster's token. On loopback, the default is this user's own.
    pub token: Option<String>,
    /// The certificate that signed the coordinator's, if the system does not trust it.
    pub tls_ca: Option<PathBuf>,
}

impl Remote {
    /// The API keys that this process may use for the cluster's sweeps. Each of `bindings` is
    /// `VARIABLE=ORIGIN`, and lets one key go to one address.
    pub fn keys(&self, environment: &'static Environment, bindings: &[String]) -> Result<Keys> {
        let bindings = bindings.iter().filter(|it| !it.is_empty()).map(|it| it.parse());
        let bindings =
            bindings.collect::<Result<_, BadInput>>().map_err(|error| error.at("--key-origin"))?;
        Ok(Keys::bound(environment, bindings, self.origin.is_loopback()))
    }

    /// A gRPC client that connects on first use, and reconnects when needed.
    pub fn connect_lazy(&self) -> Result<GrpcClient, BadInput> {
        let unusable = |error| BadInput::new(root_cause(&error)).at("--coordinator");
        let url = self.origin.to_string();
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
            let error = BadInput::new("this would send the token unencrypted").at("--tls-ca");
            return Err(error.hint("begin the coordinator's address with https://"));
        }
        let token = match token::parse(self.token.as_deref(), "MEMSWEEP_TOKEN")? {
            // This user's own token never leaves the machine.
            None if self.origin.is_loopback() => Some(token::load_or_create()?),
            given => given,
        };
        let channel = endpoint
            .connect_timeout(KEEP_ALIVE)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE)
            .connect_lazy();
        Ok(memsweep_proto::client(channel, token.as_deref()))
    }

    /// Waits until the coordinator has answered and accepted the token.
    pub(crate) async fn connect(&self) -> Result<GrpcClient> {
        let (mut grpc, deadline) = (self.connect_lazy()?, Instant::now() + CONNECT_TIMEOUT);
        loop {
            match grpc.missing_blobs(v1::Hashes::default()).await {
                Ok(_) => return Ok(grpc),
                Err(status) if !is_unreachable(&status) => return Err(status.into()),
                Err(status) if Instant::now() < deadline && certificate_hint(&status).is_none() => {
                    sleep(RETRY_INTERVAL).await;
                }
                Err(status) => {
                    let (origin, cause) = (&self.origin, root_cause(&status));
                    let hint = certificate_hint(&status).unwrap_or(ADDRESS_HINT.into());
                    return Err(Error::Other(format!(
                        "cannot reach the coordinator at {origin}: {cause}\n\nhint: {hint}"
                    )));
                }
            }
        }
    }
}

fn certificate_hint(status: &Status) -> Option<String> {
    certificate::hint(&root_cause(status), TRUST_BY_FLAG)
}
