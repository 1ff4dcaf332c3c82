//! One HTTP exchange, and what can go wrong below the wire format.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use memsweep_domain::call::{Bill, CallError, ErrorClass};
use memsweep_domain::certificate::{self, TRUST_BY_VARIABLE};
use memsweep_domain::model::Origin;
use memsweep_domain::{Failure, Reason};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, redirect};

use crate::clock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Several times the largest batch of embeddings.
const MAX_REPLY_BYTES: usize = 128 << 20;

/// No `Debug`, since a header may hold a key.
#[derive(Clone)]
pub(crate) struct HttpRequest {
    pub(crate) method: Method,
    pub(crate) url: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    /// JSON, unless a header says otherwise.
    pub(crate) body: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

/// Clients that are made on first use, since reading the system's certificates takes a while.
#[derive(Debug, Default)]
pub(crate) struct Http {
    remote: OnceLock<Result<Client, Failure>>,
    /// It takes no proxy, which would carry what was meant for this machine off it.
    loopback: OnceLock<Result<Client, Failure>>,
}

impl Http {
    pub(crate) async fn send(
        &self,
        outgoing: &HttpRequest,
        timeout: Duration,
    ) -> Result<Response, CallError> {
        clock::timeout(timeout, self.exchange(outgoing)).await.unwrap_or_else(|| {
            let detail = format!("no reply within {}", humantime::format_duration(timeout));
            Err(call_error(
                ErrorClass::Transient,
                Failure::new(Reason::Timeout, detail),
                Bill::InDoubt,
            ))
        })
    }

    async fn exchange(&self, outgoing: &HttpRequest) -> Result<Response, CallError> {
        let HttpRequest { method, url, headers, body } = outgoing;
        let is_loopback = Origin::of(url).is_ok_and(|origin| origin.is_loopback());
        let client = if is_loopback { &self.loopback } else { &self.remote }
            .get_or_init(|| client(is_loopback))
            .as_ref()
            .map_err(|failure| call_error(ErrorClass::Lane, failure.clone(), Bill::None))?;
        let mut request = client.request(method.clone(), url);
        if let Some(body) = body {
            if headers.iter().all(|(name, _)| *name != CONTENT_TYPE) {
                request = request.header(CONTENT_TYPE, "application/json");
            }
            request = request.body(body.clone());
        }
        for (name, value) in headers {
            // Marked so that HTTP/2 never compresses a key together with a prompt.
            let mut value = HeaderValue::try_from(value).map_err(|error| {
                call_error(ErrorClass::Lane, Failure::internal(error), Bill::None)
            })?;
            value.set_sensitive(true);
            request = request.header(*name, value);
        }
        let transport_error = |error| transport_error(&error);
        let mut response = request.send().await.map_err(transport_error)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                let failure = Failure::new(Reason::BadReply, "the reply is larger than 128 MB");
                return Err(call_error(ErrorClass::Transient, failure, Bill::InDoubt));
            }
        }
        let headers = std::mem::take(response.headers_mut());
        Ok(Response { status: response.status().as_u16(), headers, body })
    }
}

fn client(is_loopback: bool) -> Result<Client, Failure> {
    // Fails only if a provider is installed already, which serves as well.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        let builder = Client::builder();
        if is_loopback { builder.no_proxy() } else { builder }
            .user_agent(concat!("memsweep/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry the prompt, and perhaps the key, somewhere that nobody named.
            .redirect(redirect::Policy::none())
    };
    // A machine with no certificates can still reach a plain HTTP server.
    builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(Failure::internal)
}

fn transport_error(error: &reqwest::Error) -> CallError {
    let root = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    let (detail, bill) = if error.is_connect() {
        let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        (
            format!(
                "cannot connect to {origin}: {}",
                certificate::explained(&cause, TRUST_BY_VARIABLE)
            ),
            Bill::None,
        )
    } else {
        (format!("the connection broke: {cause}"), Bill::InDoubt)
    };
    call_error(ErrorClass::Transient, Failure::new(Reason::Unavailable, detail), bill)
}

pub(crate) fn call_error(class: ErrorClass, failure: Failure, bill: Bill) -> CallError {
    CallError { class, failure, bill, wait: Duration::ZERO }
}
