//! Posting to a webhook. Its URL is a secret, so no error is quoted: one may hold a part of it.

use std::time::Duration;

use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::certificate::{self, TRUST_BY_VARIABLE};
use memsweep_domain::model::Origin;
use memsweep_proto::root_cause;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Response, StatusCode, Url, redirect};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::output::say;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The seconds to wait before each retry.
const BACKOFF: [u64; 2] = [1, 2];

pub(super) struct Webhook {
    client: Client,
    url: Url,
}

impl Webhook {
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            BadInput::new("this is not a URL").at("--notify").hint("begin it with https://")
        })?;
        let is_loopback =
            Origin::of(&url.origin().ascii_serialization()).is_ok_and(|it| it.is_loopback());
        let builder = || {
            let builder = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none());
            if is_loopback { builder.no_proxy() } else { builder }
        };
        // A machine with no certificates can still reach a plain HTTP server.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        Ok(Self { client: client.map_err(Error::other)?, url })
    }

    /// Posts each message in turn, until the channel is closed.
    pub(super) async fn deliver(self, mut messages: UnboundedReceiver<Value>) {
        while let Some(message) = messages.recv().await {
            let cause = match self.post(&message).await.map(|reply| reply.status()) {
                Ok(status) if status.is_success() => continue,
                Ok(status) => format!("it answered {status}"),
                Err(error) if error.is_timeout() => "it did not reply in time".into(),
                Err(error) => certificate::hint(&root_cause(&error), TRUST_BY_VARIABLE)
                    .unwrap_or("the connection failed".into()),
            };
            say(format!("warning: the webhook was not notified: {cause}"));
        }
    }

    /// A request that got no reply may have been shown, so it is not repeated.
    async fn post(&self, message: &Value) -> reqwest::Result<Response> {
        let send = || {
            let request = self.client.post(self.url.clone()).body(message.to_string());
            request.header(CONTENT_TYPE, "application/json").send()
        };
        let is_busy = |it: StatusCode| it.is_server_error() || it == StatusCode::TOO_MANY_REQUESTS;
        for seconds in BACKOFF {
            match send().await {
                Ok(reply) if is_busy(reply.status()) => {}
                Err(error) if error.is_connect() => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_secs(seconds)).await;
        }
        send().await
    }
}
