//! A call to a memory service. It is recorded like any other, and its reply is never served again.

use std::sync::PoisonError;

use memsweep_domain::call::{Bill, CallError, CallRequest, ErrorClass, Outcome};
use memsweep_domain::input::excerpt;
use memsweep_domain::model::{Model, WireOptions};
use memsweep_domain::money::Usage;
use memsweep_domain::service::Operation;
use memsweep_domain::{Failure, Reason};
use reqwest::{Method, Url};
use serde_json::Value;

use crate::gateway::{Exchange, Prepared};
use crate::http::{HttpRequest, Response};
use crate::span::CallSpan;
use crate::wire::{errors, headers};
use crate::{Caller, Gateway, Secret};

/// What is the same in all of one service's requests and replies.
#[derive(Debug, Clone, Copy)]
pub struct Api {
    /// What its paths begin with. A `base_url` may end in it, or not.
    pub root: &'static str,
    /// The header for the key, and what comes before the key in it.
    pub auth: (&'static str, &'static str),
    /// The HTTP status that a reply really means, given the one that it has and its body.
    pub status: fn(u16, &Value) -> u16,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub operation: Operation,
    pub method: Method,
    /// The steps of its path after the root, unescaped. An empty last one is a final slash.
    pub path: Vec<String>,
    /// Its query, unescaped.
    pub query: Vec<(String, String)>,
    pub body: Option<Value>,
    pub idempotency_key: Option<String>,
    /// Whether sending it twice does no more than sending it once.
    pub repeatable: bool,
}

impl Gateway {
    /// Gives the reply's body. Await it to the end.
    ///
    /// It fails as [`Reason::Vanished`] on a second 404, and as [`Reason::InDoubt`] if it is not
    /// repeatable and may have had its effect. The caller's `variation` is the call's whole key.
    pub async fn request(
        &self,
        caller: Caller<'_>,
        service: &Model,
        api: Api,
        request: &Request,
    ) -> Result<Value, Failure> {
        let exchange = ServiceCall { gateway: self, service, api, request };
        let mut body = match self.call(caller, exchange).await {
            // One may be an ingress's, and a memory that is taken for lost is paid for again.
            Err(Failure { reason: Reason::Vanished, .. }) => self.call(caller, exchange).await,
            reply => reply,
        }?;
        if request.operation == Operation::List {
            let (lane, probe) = (caller.provider.lane(service), exchange.prepare(caller)?);
            self.service_probes.lock().unwrap_or_else(PoisonError::into_inner).insert(lane, probe);
        }
        caller.key.inspect(|key| redact(&mut body, key));
        Ok(body)
    }
}

/// Any part of a reply may be kept, as a hit or in an error, and a service may echo its key.
fn redact(value: &mut Value, key: &Secret) {
    match value {
        Value::String(text) => *text = key.redact(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, key)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, key)),
        _ => {}
    }
}

#[derive(Clone, Copy)]
struct ServiceCall<'a> {
    gateway: &'a Gateway,
    service: &'a Model,
    api: Api,
    request: &'a Request,
}

impl Exchange for ServiceCall<'_> {
    type Value = Value;

    fn prepare(&self, caller: Caller<'_>) -> Result<Prepared, Failure> {
        let Request { operation, method, path, query, body, idempotency_key, repeatable } =
            self.request;
        let Api { root, auth: (header, scheme), .. } = self.api;
        let base = &self.service.base_url;
        let mut url = Url::parse(&format!("{}{root}", base.strip_suffix(root).unwrap_or(base)))
            .map_err(Failure::internal)?;
        // A service's id is put in a path, and must not be able to lead out of it.
        if path.iter().any(|step| matches!(step.as_str(), "." | "..")) {
            return Err(Failure::new(Reason::BadReply, "the service gave `..` as an id"));
        }
        url.path_segments_mut()
            .map_err(|()| Failure::internal("not an address"))?
            .pop_if_empty()
            .extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let key = caller.key.map(|key| (header, format!("{scheme}{}", key.expose())));
        let outgoing = HttpRequest {
            method: method.clone(),
            url: url.into(),
            headers: key
                .into_iter()
                .chain(idempotency_key.clone().map(|key| ("idempotency-key", key)))
                .collect(),
            body: body.as_ref().map(|body| body.to_string().into_bytes()),
        };
        let request = CallRequest::new(caller.variation, self.service.operation(*operation), 0, 0);
        let request = CallRequest { skip_kept: true, ..request };
        Ok(Prepared { outgoing, request, repeatable: *repeatable })
    }

    fn probe(&self, caller: Caller<'_>) -> Result<Option<Prepared>, Failure> {
        let probes = self.gateway.service_probes.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(probes.get(&caller.provider.lane(self.service)).cloned())
    }

    fn span(&self) -> CallSpan {
        CallSpan::of_service(self.service, self.request.operation)
    }

    fn read_stored(&self, _: &[u8]) -> Option<Value> {
        None
    }

    fn read(
        &self,
        response: &Response,
        _: &WireOptions,
        _: &CallSpan,
    ) -> Result<(Outcome, Result<Value, Failure>), CallError> {
        let parsed = serde_json::from_slice::<Value>(&response.body);
        let readable = parsed.is_ok() || response.body.is_empty();
        let body = parsed.unwrap_or_default();
        let status = (self.api.status)(response.status, &body);
        let (class, reason) = match status {
            200..300 if readable => {
                // An empty reply marks the call as one that a result rests on.
                let (usage, reply) = (Some(Usage::default()), Some(Vec::new()));
                return Ok((
                    Outcome::Served { usage, served_by: None, host: None, reply },
                    Ok(body),
                ));
            }
            404 => (ErrorClass::Request, Reason::Vanished),
            // Other errors may quote a conversation, or come after a write.
            402 | 403 | 429 => errors::by_words(response, &body)
                .filter(|(_, reason)| *reason == Reason::Quota)
                .unwrap_or(errors::by_status(status)),
            _ => errors::by_status(status),
        };
        // A 503 says that the request was not taken up. Other server errors may come after a write.
        let may_have_written =
            !self.request.repeatable && matches!(status, 409 | 500..=502 | 504..);
        let words = excerpt(&String::from_utf8_lossy(&response.body), 4000);
        Err(CallError {
            class,
            failure: Failure::new(reason, format!("HTTP {}: {}", response.status, words.trim())),
            bill: if may_have_written { Bill::InDoubt } else { errors::bill_by_status(status) },
            wait: headers::wait(&response.headers, &body, class).unwrap_or_default(),
        })
    }
}
