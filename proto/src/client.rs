//! The gRPC client, with retries and blob transfers.

use std::error::Error;
use std::io::{Read, Write};
use std::time::Duration;

use futures::Stream;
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

/// Reads as the chunks are taken. A read error ends them early, which a hash or a digest then shows.
pub fn chunks(mut content: impl Read) -> impl Stream<Item = Chunk> {
    futures::stream::iter(std::iter::from_fn(move || {
        let mut data = Vec::with_capacity(CHUNK_BYTES);
        let bytes = content.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut data).ok()?;
        (bytes > 0).then_some(Chunk { data })
    }))
}

pub async fn put_blob(
    mut client: Client,
    hash: Key,
    content: impl Read + Send + 'static,
) -> Result<(), Status> {
    let stored = client.put_blob(chunks(content)).await?.into_inner();
    check_hash(hash, crate::key(&stored.hash)?)
}

/// Gives `out` back with the blob's content written to it.
pub async fn get_blob<W: Write>(mut client: Client, hash: Key, mut out: W) -> Result<W, Status> {
    let mut chunks = client.get_blob(BlobRef { hash: hash.0.to_vec() }).await?.into_inner();
    let mut hasher = blake3::Hasher::new();
    while let Some(Chunk { data }) = chunks.message().await? {
        hasher.update(&data);
        out.write_all(&data)
            .map_err(|why| Status::aborted(format!("cannot keep a blob: {why}")))?;
    }
    check_hash(hash, Key(hasher.finalize().into())).map(|()| out)
}

fn check_hash(sent: Key, received: Key) -> Result<(), Status> {
    if sent == received { Ok(()) } else { Err(Status::unavailable("a blob did not arrive whole")) }
}
