//! The worker's end of `Work`, which multiplexes many requests on one stream.

use std::collections::HashMap;

use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use crate::v1::work_reply::Reply;
use crate::v1::work_request::Request;
use crate::v1::{self, Refusal, WorkReply, WorkRequest};
use crate::{Client, MAX_MESSAGE_BYTES, retry_while_unreachable};

/// The most that a request's number adds to its size.
const NUMBER_BYTES: usize = 11;

type Waiter = oneshot::Sender<Result<Reply, Status>>;

/// Sends a worker's requests. They are idempotent, so they are retried until answered.
pub struct Pipeline(mpsc::UnboundedSender<(Request, Waiter)>);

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
    /// Ends a lease.
    complete: Complete(CompleteRequest) -> Empty;
}

impl Pipeline {
    /// Its stream is opened when there is something to send, and closed when this is dropped.
    pub fn new(client: Client) -> Self {
        let (sender, mut queued) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(first) = queued.recv().await {
                let mut waiting = HashMap::new();
                let ended = run_stream(client.clone(), first, &mut queued, &mut waiting).await;
                for waiter in waiting.into_values() {
                    let _ = waiter.send(Err(ended.clone()));
                }
            }
        });
        Self(sender)
    }

    async fn send(&self, request: Request) -> Result<Reply, Status> {
        // An oversized message would close the stream, and fail every other request on it.
        let bytes = request.encoded_len() + NUMBER_BYTES;
        if bytes > MAX_MESSAGE_BYTES {
            let cause = format!("a message has {bytes} bytes, and the most is {MAX_MESSAGE_BYTES}");
            return Err(Status::out_of_range(cause));
        }
        let (waiter, reply) = oneshot::channel();
        // If this fails, the waiter is dropped with it.
        let _ = self.0.send((request, waiter));
        reply.await.unwrap_or_else(|_| Err(Status::aborted("the process is ending")))
    }
}

/// Opens one stream and serves it. Returns the reason why it ended.
async fn run_stream(
    mut client: Client,
    first: (Request, Waiter),
    queued: &mut mpsc::UnboundedReceiver<(Request, Waiter)>,
    waiting: &mut HashMap<u64, Waiter>,
) -> Status {
    let ((outgoing, mut unsent), mut number) = (mpsc::unbounded_channel(), 0);
    let mut send = |(request, waiter), waiting: &mut HashMap<_, _>| {
        number += 1;
        waiting.insert(number, waiter);
        // If the stream has broken, its replies will say why.
        let _ = outgoing.send(WorkRequest { number, request: Some(request) });
    };
    send(first, waiting);
    let requests = futures::stream::poll_fn(move |context| unsent.poll_recv(context));
    let mut replies = match client.work(requests).await {
        Ok(replies) => replies.into_inner(),
        Err(status) => return status,
    };
    loop {
        tokio::select! {
            biased;
            request = queued.recv() => match request {
                Some(request) => send(request, waiting),
                None => return Status::aborted("the worker has ended"),
            },
            reply = replies.message() => match reply {
                Ok(Some(reply)) => deliver(reply, waiting),
                Ok(None) => return Status::unavailable("the coordinator closed the stream"),
                Err(status) => return status,
            },
        }
    }
}

fn deliver(WorkReply { number, reply }: WorkReply, waiting: &mut HashMap<u64, Waiter>) {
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
