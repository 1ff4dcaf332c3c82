//! The gRPC client, and which of its errors are worth retrying.

use std::error::Error;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};
use tracing::Span;

use crate::MAX_MESSAGE_BYTES;
use crate::trace::{TRACEPARENT, traceparent};
use crate::v1::coordinator_client::CoordinatorClient;

/// How often in a row a request fails before anyone is told: about three seconds' worth.
const SILENT_RETRIES: u32 = 10;
const CUT_OFF_AFTER: Duration = Duration::from_secs(5);

/// A client of the coordinator. Clones are cheap, and share one connection.
pub type Client = CoordinatorClient<BoxCloneSyncService<Request<Body>, Response<Body>, Status>>;

/// A client over any transport: a network channel, or the server itself.
///
/// With the server as the transport it needs no port, but still encodes and decodes every message.
pub fn client<S>(transport: S, token: Option<&str>) -> Client
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
{
    // A token that is not a valid header is left out, and the coordinator then refuses the request.
    let bearer = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
    let add_headers = move |mut request: Request<Body>| {
        request.headers_mut().extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        let parent = traceparent(&Span::current()).and_then(|parent| parent.try_into().ok());
        request.headers_mut().extend(parent.map(|p| (HeaderName::from_static(TRACEPARENT), p)));
        request
    };
    let transport = transport
        .map_request(add_headers)
        .map_err(|error: S::Error| Status::from_error(error.into()))
        .map_result(|response| response.and_then(check_http_status));
    CoordinatorClient::new(BoxCloneSyncService::new(transport))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// The coordinator answers everything with HTTP 200, so any other status is a proxy's.
fn check_http_status(response: Response<Body>) -> Result<Response<Body>, Status> {
    let status = response.status();
    let answered = |rest| format!("a proxy before the coordinator answered HTTP {status}{rest}");
    match status {
        StatusCode::OK => Ok(response),
        StatusCode::PAYLOAD_TOO_LARGE => {
            Err(Status::out_of_range(answered("; let it take bodies of 1 MB")))
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            Err(Status::permission_denied(answered("")))
        }
        _ => Err(Status::unavailable(answered(""))),
    }
}

/// Retries a request, with exponential backoff, for as long as the coordinator is unreachable.
pub async fn retry_while_unreachable<T, F>(send: impl Fn() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<T, Status>>,
{
    let (mut backoff, mut failures) = (Duration::from_millis(20), 0);
    loop {
        let sent = Instant::now();
        match send().await {
            Err(status) if is_unreachable(&status) => {
                // A request that has waited long for its reply, and was then cut off, begins anew.
                failures = if sent.elapsed() > CUT_OFF_AFTER { 0 } else { failures + 1 };
                if failures == SILENT_RETRIES {
                    warn_of(&status);
                }
                tokio::time::sleep(backoff).await;
            }
            outcome => return outcome,
        }
        backoff = (backoff * 2).min(Duration::from_millis(500));
    }
}

/// Once for all the requests that wait for one reason.
fn warn_of(status: &Status) {
    static LAST_CAUSE: Mutex<String> = Mutex::new(String::new());
    let cause = root_cause(status);
    if LAST_CAUSE.lock().is_ok_and(|mut last| std::mem::replace(&mut *last, cause.clone()) != cause)
    {
        tracing::warn!("waiting for the coordinator: {cause}");
    }
}

/// Whether a request failed because the coordinator could not be reached, rather than refusing it.
pub fn is_unreachable(status: &Status) -> bool {
    use Code::{Cancelled, DeadlineExceeded, Internal, Unavailable, Unknown};
    matches!(status.code(), Unavailable | Unknown | Cancelled | Internal | DeadlineExceeded)
        || has_no_route(status)
}

/// Envoy answers so until it has been told of the coordinator.
fn has_no_route(status: &Status) -> bool {
    status.code() == Code::Unimplemented && status.message().is_empty()
}

/// The innermost cause of an error. The outer ones say little more than "transport error".
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    match root.downcast_ref::<Status>() {
        Some(status) if has_no_route(status) => {
            "a proxy has no route to it, or it is an older memsweep (gRPC status 12)".into()
        }
        Some(status) if status.message().is_empty() => status.code().to_string(),
        Some(status) => status.message().to_owned(),
        None => root.to_string(),
    }
}
