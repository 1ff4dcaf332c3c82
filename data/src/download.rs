//! One try at a download.

use std::error::Error;

use std::time::Duration;

use memsweep_domain::certificate::{self, TRUST_BY_VARIABLE};
use memsweep_domain::model::Origin;
use reqwest::{Client, StatusCode};

use crate::error::AttemptError::{self, Permanent, Transient};
use crate::error::FetchError;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The largest download, since it is held in memory.
    bytes: u64,
    /// The longest silence. A slow transfer may take as long as it likes.
    stall: Duration,
}

pub(crate) const LIMITS: Limits = Limits { bytes: 512 << 20, stall: Duration::from_mins(1) };

pub async fn download(url: &str) -> Result<Vec<u8>, FetchError> {
    get(url, LIMITS, drop).await.map_err(|error| error.at(url))
}

pub(crate) async fn get(
    url: &str,
    limits: Limits,
    mut on_bytes: impl FnMut(u64),
) -> Result<Vec<u8>, AttemptError> {
    let origin =
        Origin::of(url).map_err(|_| Permanent("it is not an http or https address".into()))?;
    let mut response = client(&origin, limits.stall)?.get(url).send().await?;
    if !response.status().is_success() {
        return Err(refusal(response.status()));
    }

    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        let total = (body.len() + chunk.len()) as u64;
        if total > limits.bytes {
            return Err(Permanent(format!("it is larger than {} MiB", limits.bytes >> 20)));
        }
        body.extend_from_slice(&chunk);
        on_bytes(total);
    }
    Ok(body)
}

fn client(origin: &Origin, stall: Duration) -> reqwest::Result<Client> {
    // This fails only if a TLS provider is installed already, which is fine.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .user_agent(concat!("memsweep/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(stall)
        .read_timeout(stall);
    // Through a proxy, a loopback address would reach the proxy's machine.
    if origin.is_loopback() { builder.no_proxy() } else { builder }.build()
}

fn refusal(status: StatusCode) -> AttemptError {
    let cause = format!("the server answered {status}");
    match status.as_u16() {
        408 | 429 | 500.. => Transient(cause),
        _ => Permanent(cause),
    }
}

impl From<reqwest::Error> for AttemptError {
    fn from(error: reqwest::Error) -> Self {
        // The outer errors say only that a request failed.
        let mut root: &dyn Error = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        let cause = certificate::explained(&root.to_string(), TRUST_BY_VARIABLE);
        if error.is_builder() || error.is_redirect() { Permanent(cause) } else { Transient(cause) }
    }
}

#[cfg(test)]
mod tests {
    use memsweep_testkit::{Reply, Server};

    use super::*;

    #[tokio::test]
    async fn a_download_may_reach_the_limit_but_not_pass_it() {
        let limits = Limits { bytes: 1 << 20, ..LIMITS };
        let serve = |bytes| Server::start(move |_| Reply::new(200, vec![0; bytes]));
        let (fits, too_large) = (serve(1 << 20), serve((1 << 20) + 1));

        assert_eq!(get(&fits.url, limits, drop).await.unwrap().len(), 1 << 20);
        let error = get(&too_large.url, limits, drop).await.unwrap_err().at("there");
        assert_eq!(error.to_string(), "cannot use there: it is larger than 1 MiB");
    }

    #[tokio::test]
    async fn a_silent_server_is_a_passing_fault() {
        let server = Server::start(|_| {
            std::thread::sleep(Duration::from_secs(5));
            Reply::new(200, "late")
        });
        let limits = Limits { stall: Duration::from_millis(100), ..LIMITS };
        let error = get(&server.url, limits, drop).await.unwrap_err().at("there");
        assert_eq!(error.to_string(), "cannot download there: operation timed out");
    }
}
