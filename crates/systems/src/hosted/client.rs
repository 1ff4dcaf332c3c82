//! The client that an adapter uses to call one namespace.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use async_trait::async_trait;
use http::Method;
use memsweep_domain::call::{Admission, Bill, CallError, CallRequest, Outcome, Receipt, Recorded};
use memsweep_domain::model::{Model, Options, merge};
use memsweep_domain::service::{Entry, Operation};
use memsweep_domain::{Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Caller, Gateway, Request};
use serde::Serialize;
use serde_json::Value;

use super::config::{Settings, Spec};

/// Created for each operation, such as one try of a step or one search.
pub(super) struct Client<'a> {
    pub(super) namespace: &'a str,
    /// What [`Adapter::create`](super::adapter::Adapter::create) gave.
    pub(super) handle: &'a Value,
    /// How often this step has failed, for services that need a new id on each retry.
    pub(super) retries: u32,
    link: Link<'a>,
    spec: Spec,
    pub(super) settings: &'a Settings,
    search_options: Option<&'a Options>,
    journal: Option<&'a dyn Journal>,
    /// Names the operation. It is part of its calls' keys.
    purpose: Key,
    calls: AtomicU32,
}

impl<'a> Client<'a> {
    pub(super) fn new(
        link: Link<'a>,
        spec: Spec,
        settings: &'a Settings,
        namespace: &'a str,
        handle: &'a Value,
        purpose: impl Serialize,
    ) -> Self {
        let purpose = Key::of("purpose", &purpose);
        let (search_options, journal, calls) = (None, None, 0.into());
        Self {
            namespace,
            handle,
            retries: 0,
            link,
            spec,
            settings,
            search_options,
            journal,
            purpose,
            calls,
        }
    }

    pub(super) fn writing(self, journal: &'a dyn Journal, retries: u32) -> Self {
        Self { journal: Some(journal), retries, ..self }
    }

    pub(super) fn searching(self, options: &'a Options) -> Self {
        Self { search_options: Some(options), ..self }
    }

    /// The handle, for services that address a namespace by an id of their own.
    pub(super) fn id(&self) -> &str {
        self.handle.as_str().unwrap_or_default()
    }

    /// A UUID derived from the step and its retry count, so it is the same after a crash.
    pub(super) fn uuid(&self) -> String {
        let Key(bytes) = Key::of("uuid", &(self.namespace, self.purpose, self.retries));
        uuid(*bytes.first_chunk().expect("a key has 32 bytes"))
    }

    pub(super) fn get(&self, operation: Operation, path: &[&str]) -> Call<'_> {
        self.call(operation, Method::GET, path, None)
    }

    /// Fields that are null are left out.
    pub(super) fn post(&self, operation: Operation, path: &[&str], mut body: Value) -> Call<'_> {
        drop_nulls(&mut body);
        self.call(operation, Method::POST, path, Some(body).filter(|body| !body.is_null()))
    }

    pub(super) fn delete(&self, path: &[&str]) -> Call<'_> {
        self.call(Operation::Delete, Method::DELETE, path, None)
    }

    fn call(
        &self,
        operation: Operation,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Call<'_> {
        let path = path.iter().map(ToString::to_string).collect();
        let repeatable = operation != Operation::Add || self.spec.can.idempotent;
        let (query, idempotency_key) = (Vec::new(), None);
        Call {
            client: self,
            request: Request { operation, method, path, query, body, idempotency_key, repeatable },
        }
    }
}

fn uuid(random: [u8; 16]) -> String {
    uuid::Builder::from_random_bytes(random).into_uuid().to_string()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub(super) struct Call<'a> {
    client: &'a Client<'a>,
    request: Request,
}

impl Call<'_> {
    pub(super) fn query(self, name: &str, value: impl ToString) -> Self {
        self.query_if(name, Some(value))
    }

    pub(super) fn query_if(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.request.query.retain(|(given, _)| given != name);
        self.request.query.extend(value.map(|value| (name.to_owned(), value.to_string())));
        self
    }

    /// The call's key: stable for a write, and unique for each read.
    pub(super) fn with_idempotency_key(mut self) -> Self {
        let is_read = matches!(self.request.operation, Operation::Search | Operation::List);
        let key = if is_read { uuid(fastrand::u128(..).to_le_bytes()) } else { self.client.uuid() };
        self.request.idempotency_key = Some(key);
        self
    }

    /// For a request other than an add that must not be sent twice.
    pub(super) fn only_once(mut self) -> Self {
        self.request.repeatable = false;
        self
    }

    /// Adds the user's own fields for this kind of request: to its body, or else to its query.
    pub(super) fn with_options(mut self) -> Self {
        let extra = match self.request.operation {
            Operation::Create => Some(&self.client.settings.create),
            Operation::Add => Some(&self.client.settings.add),
            _ => self.client.search_options,
        };
        let Some(extra) = extra else { return self };
        if let Some(body) = &mut self.request.body {
            merge(body, extra);
            return self;
        }
        extra.iter().fold(self, |call, (name, value)| {
            call.query(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        })
    }

    pub(super) async fn send(self) -> Result<Value> {
        let Client {
            link: Link { gateway, caller, service }, spec, journal, purpose, calls, ..
        } = self.client;
        // The namespace is not in the key, so the ledger can recognise a rebuild's calls as repeats.
        let variation = Key::of("call", &(caller.variation, purpose, calls.fetch_add(1, Relaxed)));
        let journal = journal.filter(|_| !self.request.repeatable);
        let ledger = JournalBeforeSend { ledger: caller.ledger, journal, announced: false.into() };
        let caller = Caller { ledger: &ledger, variation, ..*caller };
        let reply = gateway.request(caller, service, spec.api, &self.request).await;
        if reply
            .as_ref()
            .is_err_and(|failure| !matches!(failure.reason, Reason::InDoubt | Reason::Internal))
        {
            ledger.withdraw().await?;
        }
        reply
    }
}

/// Journals a request that must not be repeated, at the last moment before it leaves. Any earlier,
/// and a crash during a wait for a limit would leave it in doubt.
struct JournalBeforeSend<'a> {
    ledger: &'a dyn CallLedger,
    journal: Option<&'a dyn Journal>,
    announced: AtomicBool,
}

impl JournalBeforeSend<'_> {
    async fn withdraw(&self) -> Result<()> {
        match self.journal.filter(|_| self.announced.swap(false, Relaxed)) {
            Some(journal) => journal.append(Entry::Unsent).await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl CallLedger for JournalBeforeSend<'_> {
    async fn open(&self, intent: &CallRequest) -> Result<Admission> {
        self.ledger.open(intent).await
    }

    async fn may_send(&self) -> Result<()> {
        if let Some(journal) = self.journal {
            self.announced.store(true, Relaxed);
            journal.append(Entry::Sending).await?;
        }
        self.ledger.may_send().await
    }

    async fn record(&self, call: u64, receipt: Receipt) -> Result<Recorded> {
        let refused =
            matches!(receipt.outcome, Outcome::Failed(CallError { bill: Bill::None, .. }));
        let recorded = self.ledger.record(call, receipt).await?;
        if refused {
            self.withdraw().await?;
        }
        Ok(recorded)
    }

    async fn interrupted(&self) -> Failure {
        self.ledger.interrupted().await
    }
}

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub gateway: &'a Gateway,
    pub caller: Caller<'a>,
    pub service: &'a Model,
}

/// Where a build's progress is made durable.
#[async_trait]
pub trait Journal: Sync {
    /// Fails once the job is no longer ours, so only one worker ever continues a build.
    async fn append(&self, entry: Entry) -> Result<()>;
}
