//! An OpenAI-compatible server on loopback, for one child alone. It only takes calls: whichever job
//! the child is working for makes them.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use futures::stream;
use http::{Response, StatusCode};
use memsweep_domain::Failure;
use memsweep_domain::model::Options;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::{failed, responses, secret, streaming};

const RESPONSES: &str = "/v1/responses";
const JSON: &str = "application/json";
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// A call may wait for hours in an outage. A blank line this often keeps the child's client from
/// timing out, and means nothing in JSON or in an event stream.
const KEEP_ALIVE: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    Chat,
    Embeddings,
}

pub(super) struct Call {
    /// An invalid request fails its step, even if the child swallows the error.
    pub(super) request: Result<(Kind, Options), Failure>,
    pub(super) reply: oneshot::Sender<Result<Value, Failure>>,
    /// Set if the child stopped waiting.
    pub(super) given_up: Arc<AtomicBool>,
}

pub(super) struct Proxy {
    pub(super) base_url: String,
    pub(super) key: String,
    pub(super) calls: mpsc::UnboundedReceiver<Call>,
    _server: JoinSet<std::io::Result<()>>,
}

struct Shared {
    key: String,
    calls: mpsc::UnboundedSender<Call>,
    /// The calls in flight, and when the last one ended.
    activity: Mutex<(usize, Instant)>,
}

impl Proxy {
    pub(super) async fn start() -> Result<Self, Failure> {
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(Failure::internal)?;
        let base_url = format!("http://{}/v1", listener.local_addr().map_err(Failure::internal)?);
        let (key, (sender, calls)) = (format!("sk-{}", secret()), mpsc::unbounded_channel());
        let shared =
            Shared { key: key.clone(), calls: sender, activity: (0, Instant::now()).into() };
        let mut server = JoinSet::new();
        server.spawn(
            axum::serve(listener, Router::new().fallback(serve).with_state(Arc::new(shared)))
                .into_future(),
        );
        Ok(Self { base_url, key, calls, _server: server })
    }
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response<Body> {
    let given = request.headers().get("authorization").map(http::HeaderValue::as_bytes);
    if !bool::from(given.unwrap_or_default().ct_eq(format!("Bearer {}", shared.key).as_bytes())) {
        let cause = "the proxy takes only the key that it gave, which is in OPENAI_API_KEY";
        if request.method() == http::Method::POST {
            let (request, reply) = (Err(failed(cause)), oneshot::channel().0);
            let _ = shared.calls.send(Call { request, reply, given_up: Arc::default() });
        }
        return refusal(StatusCode::UNAUTHORIZED, cause);
    }
    let path = request.uri().path().trim_end_matches('/').to_owned();
    if request.method() == http::Method::GET {
        let (in_flight, since) = *shared.activity();
        let idle = if in_flight > 0 { 0.0 } else { since.elapsed().as_secs_f64() };
        return match &*path {
            "/v1/activity" => respond(
                StatusCode::OK,
                JSON,
                json!({"in_flight": in_flight, "idle_seconds": idle}).to_string(),
            ),
            _ => refusal(StatusCode::NOT_FOUND, "there is no such page"),
        };
    }
    let flight = InFlight::begin(Arc::clone(&shared));
    let request = read(&path, request.into_body()).await;
    let is_streamed =
        request.as_ref().is_ok_and(|(_, body)| body.get("stream") == Some(&true.into()));
    let (sender, replied) = oneshot::channel();
    let _ =
        shared.calls.send(Call { request, reply: sender, given_up: Arc::clone(&flight.given_up) });
    let kind = if is_streamed { "text/event-stream" } else { JSON };
    let mut body = Box::pin(async move {
        let replied = replied.await.unwrap_or_else(|_| Err(failed("its job has ended")));
        flight.finish();
        replied.map(|whole| match (path == RESPONSES, is_streamed) {
            (true, true) => responses::events(&responses::from_chat(&whole)),
            (true, false) => responses::from_chat(&whole).to_string(),
            (false, true) => streaming::events(&whole),
            (false, false) => whole.to_string(),
        })
    });
    match timeout(KEEP_ALIVE, &mut body).await {
        Ok(Ok(body)) => respond(StatusCode::OK, kind, body),
        // The gateway has retried already. A 400 stops the child's client from retrying too.
        Ok(Err(failure)) => refusal(StatusCode::BAD_REQUEST, &failure.to_string()),
        Err(_) => {
            let chunks = stream::unfold(Some(body), |body| async {
                let mut body = body?;
                let (chunk, rest) = match timeout(KEEP_ALIVE, &mut body).await {
                    Ok(body) => (body.unwrap_or_else(|why| error(&why.to_string())), None),
                    Err(_) => ("\n".into(), Some(body)),
                };
                Some((Ok::<_, Infallible>(chunk), rest))
            });
            respond(StatusCode::OK, kind, Body::from_stream(chunks))
        }
    }
}

async fn read(path: &str, body: Body) -> Result<(Kind, Options), Failure> {
    let kind = match path {
        "/v1/chat/completions" | RESPONSES => Kind::Chat,
        "/v1/embeddings" => Kind::Embeddings,
        _ => {
            return Err(failed(format!(
                "it called {path:?}, and the proxy has only /v1/chat/completions, /v1/responses and /v1/embeddings"
            )));
        }
    };
    let unreadable = |error: &dyn std::fmt::Display| {
        failed(format!("its request to {path} cannot be read: {error}"))
    };
    let body =
        axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|error| unreadable(&error))?;
    let request = serde_json::from_slice(&body).map_err(|error| unreadable(&error))?;
    Ok((kind, if path == RESPONSES { responses::to_chat(request)? } else { request }))
}

impl Shared {
    fn activity(&self) -> MutexGuard<'_, (usize, Instant)> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A call in flight. If the child disconnects, this is dropped before the reply arrives.
struct InFlight {
    shared: Arc<Shared>,
    given_up: Arc<AtomicBool>,
    has_reply: bool,
}

impl InFlight {
    fn begin(shared: Arc<Shared>) -> Self {
        shared.activity().0 += 1;
        Self { shared, given_up: Arc::default(), has_reply: false }
    }

    fn finish(mut self) {
        self.has_reply = true;
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.given_up.store(!self.has_reply, Ordering::Relaxed);
        let mut activity = self.shared.activity();
        *activity = (activity.0 - 1, Instant::now());
    }
}

fn error(message: &str) -> String {
    json!({"error": {"message": message, "type": "memsweep_proxy"}}).to_string()
}

fn refusal(status: StatusCode, message: &str) -> Response<Body> {
    respond(status, JSON, error(message))
}

fn respond(status: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response<Body> {
    let head = Response::builder().status(status).header("content-type", kind);
    head.body(body.into()).expect("the head is fixed")
}
