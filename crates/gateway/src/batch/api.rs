//! What a provider's batch API has to do, and the pieces that all share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::call::{Batch, Bill, CallError, ErrorClass};
use memsweep_domain::input::mend_surrogates;
use memsweep_domain::model::{DEFAULT_BATCH_POLL, Model, Origin, Provider, WireFormat};
use memsweep_domain::{Failure, Key, Reason};
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{anthropic, gemini, openai};
use crate::http::{Http, HttpRequest, Response, call_error};
use crate::{Secret, wire};

pub(super) type Result<T> = std::result::Result<T, CallError>;

#[async_trait]
pub(super) trait BatchApi: Sync {
    /// One call, as a line of JSON. `id` needs no escaping.
    fn line(&self, at: &Endpoint, id: &str, body: &str) -> String;

    /// Uploads the lines if they go in a file, and gives the request that makes the batch.
    async fn upload(&self, at: &Endpoint, tag: Key, lines: &str) -> Result<HttpRequest>;

    /// Whether a batch can be told by its tag.
    fn keeps_tags(&self) -> bool {
        true
    }

    /// The ids of the listed batches that may be this one.
    async fn candidates(&self, at: &Endpoint, batch: &Batch) -> Result<Vec<String>>;

    /// `None` until it has ended.
    async fn poll(&self, at: &Endpoint, id: &str) -> Result<Option<Ended>>;
}

/// Where one model's batches go.
pub(super) struct Endpoint {
    pub(super) api: &'static dyn BatchApi,
    pub(super) model: Model,
    /// That of an ordinary call.
    pub(super) url: String,
    pub(super) poll: Duration,
    pub(super) max_outage: Duration,
    http: Arc<Http>,
    origin: Origin,
    key: Option<Secret>,
    headers: Vec<(&'static str, String)>,
    timeout: Duration,
}

impl Endpoint {
    pub(super) fn new(
        http: Arc<Http>,
        model: &Model,
        provider: &Provider,
        key: Option<&Secret>,
        call: &HttpRequest,
    ) -> Self {
        Self {
            api: match model.kind {
                WireFormat::Anthropic => &anthropic::Anthropic,
                WireFormat::Gemini => &gemini::Gemini,
                _ => &openai::OpenAi,
            },
            model: model.clone(),
            url: call.url.clone(),
            poll: provider.batch_poll.unwrap_or(DEFAULT_BATCH_POLL),
            max_outage: provider.max_outage(),
            http,
            origin: provider.origin.clone(),
            key: key.cloned(),
            headers: call.headers.clone(),
            timeout: provider.timeout,
        }
    }

    pub(super) fn line(&self, id: &str, body: &str) -> String {
        self.api.line(self, id, body) + "\n"
    }

    pub(super) fn request(&self, method: Method, url: String, body: Option<String>) -> HttpRequest {
        HttpRequest { method, url, headers: self.headers.clone(), body: body.map(Vec::from) }
    }

    /// Anything but a success is an error.
    pub(super) async fn send(&self, request: HttpRequest) -> Result<Response> {
        self.check(self.exchange(&request).await?)
    }

    /// It follows one redirect, as a download may have.
    pub(super) async fn get(&self, url: String) -> Result<Response> {
        let reply = self.exchange(&self.request(Method::GET, url.clone(), None)).await?;
        let moved = wire::headers::text(&reply.headers, "location")
            .filter(|_| (300..400).contains(&reply.status));
        match moved.and_then(|to| reqwest::Url::parse(&url).ok()?.join(to).ok()) {
            Some(to) => self.send(self.request(Method::GET, to.into(), None)).await,
            None => self.check(reply),
        }
    }

    /// Every item of a list. `next` gives the query for the page after one, if there is any.
    pub(super) async fn list(
        &self,
        url: &str,
        field: &str,
        next: fn(&Value) -> Option<(&'static str, &str)>,
    ) -> Result<Vec<Value>> {
        let (mut items, mut page_url) = (Vec::new(), url.to_owned());
        loop {
            let page = json_of(&self.get(page_url.clone()).await?);
            // Taking a page that cannot be read for an empty one would have a batch made twice.
            if !page.as_object().is_some_and(|it| it.is_empty() || page[field].is_array()) {
                return Err(unreadable("the list of batches"));
            }
            items.extend(page[field].as_array().into_iter().flatten().cloned());
            let following =
                next(&page).and_then(|query| reqwest::Url::parse_with_params(url, [query]).ok());
            match following.map(String::from).filter(|it| *it != page_url) {
                Some(following) => page_url = following,
                None => return Ok(items),
            }
        }
    }

    /// The lines of a file of results. One that cannot be read leaves its call unanswered.
    pub(super) async fn download(&self, url: String) -> Result<Vec<Value>> {
        let text =
            mend_surrogates(&String::from_utf8_lossy(&self.get(url).await?.body)).to_string();
        let lines: Vec<Value> =
            text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        if lines.is_empty() && !text.trim().is_empty() {
            Err(unreadable("the results"))
        } else {
            Ok(lines)
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.key.as_ref().map_or(text.to_owned(), |key| key.redact(text))
    }

    async fn exchange(&self, request: &HttpRequest) -> Result<Response> {
        // Some addresses come from the server, and the key goes along.
        if !self.origin.has(&request.url) {
            let failure =
                Failure::new(Reason::Rejected, "the provider named an address at another origin");
            return Err(call_error(ErrorClass::Lane, failure, Bill::None));
        }
        self.http.send(request, self.timeout).await
    }

    fn check(&self, reply: Response) -> Result<Response> {
        if (200..300).contains(&reply.status) {
            return Ok(reply);
        }
        Err(wire::read(wire::format(&self.model), &reply, &[])
            .err()
            .unwrap_or_else(|| unreadable("an error")))
    }
}

/// A batch that has ended.
pub(super) struct Ended {
    pub(super) id: String,
    /// By line: the status and the body that an ordinary call would have had.
    pub(super) lines: HashMap<String, (u16, Vec<u8>)>,
    /// What became of a call that has no line.
    pub(super) otherwise: CallError,
}

impl Ended {
    pub(super) fn without_lines(otherwise: CallError) -> Self {
        Self { id: String::new(), lines: HashMap::new(), otherwise }
    }

    /// `read` gives a line's id, status and body. `state` is the provider's word for the end.
    pub(super) fn new(
        lines: &[Value],
        read: impl Fn(&Value) -> Option<(&str, u16, Value)>,
        state: &str,
        if_missing: Bill,
    ) -> Self {
        let line = |(id, status, body): (&str, _, Value)| {
            (id.to_owned(), (status, body.to_string().into()))
        };
        let failure = Failure::new(
            Reason::Unavailable,
            format!("its batch ended as `{state}`, with no reply to it"),
        );
        // Somebody meant to stop the spending, so nothing of it is sent again.
        let is_cancelled = state.to_lowercase().starts_with("cancel");
        let (class, failure, if_missing) = if is_cancelled {
            let detail = "its batch was cancelled at the provider; run again to send it anew";
            (ErrorClass::Request, Failure::new(Reason::Rejected, detail), Bill::None)
        } else {
            (ErrorClass::Transient, failure, if_missing)
        };
        let lines =
            lines.iter().filter_map(read).filter(|(_, status, _)| !is_cancelled || *status == 200);
        Self {
            lines: lines.map(line).collect(),
            ..Self::without_lines(call_error(class, failure, if_missing))
        }
    }

    pub(super) fn found_queue_full(&self) -> bool {
        self.otherwise.class == ErrorClass::Throttled
    }

    pub(super) fn response(&self, line: &str) -> Result<Response> {
        let (status, body) = self.lines.get(line).cloned().ok_or_else(|| self.otherwise.clone())?;
        // An invoice knows the batch, and not its lines.
        let id = self
            .id
            .parse()
            .ok()
            .map(|id| (reqwest::header::HeaderName::from_static("x-request-id"), id));
        Ok(Response { status, headers: id.into_iter().collect::<HeaderMap>(), body })
    }
}

/// At most 64 letters, digits and `-`, as Anthropic demands.
pub(super) fn line_id(tag: Key, call: u64) -> String {
    format!("{tag:.24}-{call}")
}

pub(super) fn is_line_of(tag: Key, id: &str) -> bool {
    id.starts_with(&format!("{tag:.24}-"))
}

/// Null if it is none.
pub(super) fn json_of(reply: &Response) -> Value {
    serde_json::from_slice(&reply.body).unwrap_or_default()
}

pub(super) fn text<'a>(value: &'a Value, what: &str) -> Result<&'a str> {
    value.as_str().ok_or_else(|| unreadable(what))
}

pub(super) fn unreadable(what: &str) -> CallError {
    let failure = Failure::new(Reason::BadReply, format!("{what} cannot be read"));
    call_error(ErrorClass::Transient, failure, Bill::InDoubt)
}
