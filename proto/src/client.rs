//! The gRPC client, with retries and blob transfers.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Request, Response};
use memsweep_domain::Key;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};
use tracing::Span;

use crate::trace::{TRACEPARENT, traceparent};
use crate::v1::coordinator_client::CoordinatorClient;
use crate::v1::{BlobRef, Chunk};
use crate::{CHUNK_BYTES, MAX_MESSAGE_BYTES};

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
        .map_err(|error: S::Error| Status::from_error(error.into()));
    CoordinatorClient::new(BoxCloneSyncService::new(transport))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Retries a request, with exponential backoff, for as long as the coordinator is unreachable.
pub async fn retry_while_unreachable<T, F>(send: impl Fn() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<T, Status>>,
{
    let mut backoff = Duration::from_millis(20);
    loop {
        match send().await {
            Err(status) if is_unreachable(&status) => tokio::time::sleep(backoff).await,
            outcome => return outcome,
        }
        backoff = (backoff * 2).min(Duration::from_millis(500));
    }
}

/// Whether a request failed because the coordinator could not be reached, rather than refusing it.
pub fn is_unreachable(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal)
}

/// The innermost cause of an error. The outer ones say little more than "transport error".
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    root.downcast_ref::<Status>()
        .map_or_else(|| root.to_string(), |status| status.message().to_owned())
}

pub fn chunks<C: AsRef<[u8]>>(content: C) -> impl Stream<Item = Chunk> {
    futures::stream::iter((0..content.as_ref().len()).step_by(CHUNK_BYTES).map(move |start| {
        let rest = &content.as_ref()[start..];
        Chunk { data: rest[..rest.len().min(CHUNK_BYTES)].to_vec() }
    }))
}

pub async fn put_blob(mut client: Client, content: Arc<[u8]>) -> Result<Key, Status> {
    let hash = Key::of_bytes(&content);
    let stored = client.put_blob(chunks(content)).await?.into_inner();
    check_hash(hash, crate::key(&stored.hash)?).map(|()| hash)
}

pub async fn get_blob(mut client: Client, hash: Key) -> Result<Vec<u8>, Status> {
    let chunks = client.get_blob(BlobRef { hash: hash.0.to_vec() }).await?.into_inner();
    let content = chunks.map_ok(|chunk| chunk.data).try_concat().await?;
    check_hash(hash, Key::of_bytes(&content)).map(|()| content)
}

fn check_hash(sent: Key, received: Key) -> Result<(), Status> {
    if sent == received { Ok(()) } else { Err(Status::unavailable("a blob did not arrive whole")) }
}
