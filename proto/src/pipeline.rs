//! The worker's end of `Work`, which multiplexes many requests on one stream.
//!
//! To a proxy a stream is one request, with a limit on its size and its time. So each is used only
//! for a while, and the next takes over.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures::{TryStreamExt, stream};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tonic::{Response, Status};

use crate::v1::work_reply::Reply;
use crate::v1::work_request::Request;
use crate::v1::{self, Refusal, WorkReply, WorkRequest};
use crate::{CHUNK_BYTES, Client, MAX_MESSAGE_BYTES, retry_while_unreachable, upload};

/// The most that a request's number and its framing add to its size.
const OVERHEAD_BYTES: usize = 16;
/// Below nginx's default limits of 1 MB and 60 s.
const MAX_STREAM_BYTES: usize = 900 << 10;
const MAX_STREAM_AGE: Duration = Duration::from_secs(30);
/// How long a stream that takes no more requests waits for replies. The rest are then sent again, or
/// calls that wait for long would keep more streams open than a proxy allows.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);

type Waiter = oneshot::Sender<Result<Reply, Status>>;
type Queued = (Request, Waiter);

/// Sends a worker's requests. They are idempotent, so they are retried until answered.
pub struct Pipeline {
    client: Client,
    /// The stream that takes requests, and the bytes that it has been given.
    current: Mutex<(mpsc::UnboundedSender<Queued>, usize)>,
}

macro_rules! requests {
    ($($(#[$about:meta])* $method:ident: $case:ident($request:ident) -> $reply:ident;)*) => {
        impl Pipeline {$(
            $(#[$about])*
            pub async fn $method(&self, request: v1::$request) -> Result<v1::$reply, Status> {
                match retry_while_unreachable(|| self.send(Request::$case(request.clone()))).await? {
                    Reply::$case(reply) => Ok(reply),
                    _ => Err(Status::data_loss("a reply does not fit its request")),
                }
            }
        )*}
    };
}

requests! {
    /// Trades a ticket for a job and a lease on it.
    claim: Claim(ClaimRequest) -> ClaimReply;
    /// Waits until a call is admitted.
    open_call: OpenCall(OpenCallRequest) -> OpenCallReply;
    record_call: RecordCall(RecordCallRequest) -> RecordCallReply;
    journal: Journal(JournalRequest) -> JournalReply;
    journal_batch: JournalBatch(JournalBatchRequest) -> JournalReply;
    /// Ends a lease.
    complete: Complete(CompleteRequest) -> Empty;
}

impl Pipeline {
    /// A stream is opened when there is something to send.
    pub fn new(client: Client) -> Self {
        Self { client, current: Mutex::new((mpsc::unbounded_channel().0, 0)) }
    }

    async fn send(&self, mut request: Request) -> Result<Reply, Status> {
        let bytes = request.encoded_len();
        if bytes > MAX_MESSAGE_BYTES {
            let cause = format!("a message has {bytes} bytes, and the most is {MAX_MESSAGE_BYTES}");
            return Err(Status::out_of_range(cause));
        }
        if bytes > CHUNK_BYTES {
            let whole = WorkRequest { number: 0, request: Some(request) }.encode_to_vec();
            request = Request::Uploaded(upload(&mut self.client.clone(), whole.as_slice()).await?);
        }
        let (waiter, reply) = oneshot::channel();
        self.enqueue(request, waiter);
        reply.await.unwrap_or_else(|_| Err(Status::unavailable("the stream has closed")))
    }

    fn enqueue(&self, request: Request, waiter: Waiter) {
        let (bytes, mut current) = (
            request.encoded_len() + OVERHEAD_BYTES,
            self.current.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if current.0.is_closed() || current.1 + bytes > MAX_STREAM_BYTES {
            let (sender, queued) = mpsc::unbounded_channel();
            tokio::spawn(run_stream(self.client.clone(), queued));
            *current = (sender, 0);
        }
        current.1 += bytes;
        // If this fails, the waiter is dropped with it.
        let _ = current.0.send((request, waiter));
    }
}

async fn run_stream(client: Client, queued: mpsc::UnboundedReceiver<Queued>) {
    let mut waiting = BTreeMap::new();
    let ended = exchange(client, queued, &mut waiting).await;
    for waiter in waiting.into_values() {
        let _ = waiter.send(Err(ended.clone()));
    }
}

/// Opens one stream and serves it. Returns the reason why it ended.
async fn exchange(
    mut client: Client,
    mut queued: mpsc::UnboundedReceiver<Queued>,
    waiting: &mut BTreeMap<u64, Waiter>,
) -> Status {
    let (outgoing, mut unsent) = mpsc::unbounded_channel();
    let requests = stream::poll_fn(move |context| unsent.poll_recv(context));
    let mut replies =
        pin!(stream::once(client.work(requests)).map_ok(Response::into_inner).try_flatten());
    let (mut outgoing, mut number, mut timer) = (Some(outgoing), 0, pin!(sleep(MAX_STREAM_AGE)));
    loop {
        tokio::select! {
            biased;
            request = queued.recv(), if outgoing.is_some() => if let Some((request, waiter)) = request {
                number += 1;
                waiting.insert(number, waiter);
                // If the stream has broken, its replies will say why.
                outgoing.as_ref().inspect(|it| _ = it.send(WorkRequest { number, request: Some(request) }));
            } else {
                outgoing = None;
                timer.as_mut().reset(Instant::now() + CLOSING_TIMEOUT);
            },
            () = &mut timer => match outgoing {
                Some(_) => queued.close(),
                None => return Status::unavailable("the stream has closed"),
            },
            reply = replies.try_next() => match reply {
                Ok(Some(reply)) => deliver(reply, waiting),
                Ok(None) => return Status::unavailable("the coordinator closed the stream"),
                Err(status) => return status,
            },
        }
    }
}

fn deliver(WorkReply { number, reply }: WorkReply, waiting: &mut BTreeMap<u64, Waiter>) {
    let reply = match reply {
        Some(Reply::Refusal(Refusal { code, message })) => Err(Status::new(code.into(), message)),
        reply => reply.ok_or_else(|| Status::unimplemented("a reply is of an unknown kind")),
    };
    if let Some(waiter) = waiting.remove(&number) {
        let _ = waiter.send(reply);
    }
}

impl WorkReply {
    /// The reply to the request of this number, or its refusal.
    pub fn to(number: u64, reply: Result<Reply, Status>) -> Self {
        let refusal = |status: Status| {
            Reply::Refusal(Refusal { code: status.code().into(), message: status.message().into() })
        };
        Self { number, reply: Some(reply.unwrap_or_else(refusal)) }
    }
}
