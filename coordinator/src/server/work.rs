//! The coordinator's end of `Work`: what workers ask about their jobs.

use std::time::Duration;

use futures::{Stream, TryStreamExt};
use memsweep_proto::v1::complete_request::Ending as WireEnding;
use memsweep_proto::v1::work_reply::Reply;
use memsweep_proto::v1::work_request::Request;
use memsweep_proto::{MAX_ENCLOSED_BYTES, continue_trace, from_json, key, to_json, v1};
use memsweep_queue::Ticket;
use memsweep_store::Blob;
use prost::Message;
use tokio::sync::oneshot;
use tonic::{Status, Streaming};

use super::uploads::Uploads;
use crate::scheduler::Ending;
use crate::writer::{self, Handle};

/// Answers each request as soon as it can be. When the stream is dropped, as it is with a dead
/// worker's connection, its calls stop waiting for admission.
pub(crate) fn serve(
    writer: Handle,
    uploads: Uploads,
    requests: Streaming<v1::WorkRequest>,
) -> impl Stream<Item = Result<v1::WorkReply, Status>> {
    let reply = move |v1::WorkRequest { number, request }| {
        let (writer, uploads) = (writer.clone(), uploads.clone());
        async move { Ok(v1::WorkReply::to(number, answer(&writer, &uploads, request).await)) }
    };
    // Any bound could fill with calls that wait for a slot, and keep out the receipt that frees one.
    requests.map_ok(reply).try_buffer_unordered(usize::MAX)
}

async fn answer(
    writer: &Handle,
    uploads: &Uploads,
    mut request: Option<Request>,
) -> Result<Reply, Status> {
    if let Some(Request::Uploaded(last)) = request {
        let whole = v1::WorkRequest::decode(uploads.bytes(Some(last)).await?.as_slice());
        request = whole.map_err(|error| Status::invalid_argument(error.to_string()))?.request;
    }
    match request.ok_or_else(|| Status::unimplemented("a request is of an unknown kind"))? {
        Request::Claim(request) => claim(writer, request).await.map(Reply::Claim),
        Request::OpenCall(request) => open_call(writer, request).await.map(Reply::OpenCall),
        Request::RecordCall(request) => record_call(writer, request).await.map(Reply::RecordCall),
        Request::Journal(request) => journal(writer, request).await.map(Reply::Journal),
        Request::JournalBatch(request) => {
            journal_batch(writer, request).await.map(Reply::JournalBatch)
        }
        Request::Complete(request) => complete(writer, request).await.map(Reply::Complete),
        Request::Uploaded(_) => Err(Status::invalid_argument("an upload holds another")),
    }
}

async fn claim(writer: &Handle, request: v1::ClaimRequest) -> Result<v1::ClaimReply, Status> {
    let worker = v1::Worker::check_version(request.worker)?.name;
    let ticket = Ticket { revision: request.revision_id, job: key(&request.job)? };
    let claimed = writer.ask(move |state| state.claim(worker, ticket, request.nonce)).await?;
    // A damaged blob is left out. The worker then asks for it, and gets the error.
    let enclose = |(job, blob): (_, Option<Blob>)| v1::Job {
        enclosed: blob.and_then(|blob| blob.unpack_within(MAX_ENCLOSED_BYTES)),
        ..job
    };
    Ok(v1::ClaimReply { job: claimed.map(enclose) })
}

async fn open_call(
    writer: &Handle,
    request: v1::OpenCallRequest,
) -> Result<v1::OpenCallReply, Status> {
    let (call, (reply, answer)) = (from_json(&request.request_json)?, oneshot::channel());
    let v1::OpenCallRequest { lease, nonce, worker_slots, .. } = request;
    let worker_slots = worker_slots.and_then(|slots| slots.try_into().ok());
    writer.tell(move |state| state.open_call(lease, nonce, call, worker_slots, reply));
    answer.await.map(v1::OpenCallReply::new).map_err(|_| writer::stopped())
}

async fn record_call(
    writer: &Handle,
    request: v1::RecordCallRequest,
) -> Result<v1::RecordCallReply, Status> {
    let (call, receipt) = (request.call, request.receipt()?);
    let recorded = writer.ask(move |state| state.record_call(call, receipt)).await?;
    Ok(v1::RecordCallReply { recorded_json: to_json(&recorded) })
}

async fn journal(writer: &Handle, request: v1::JournalRequest) -> Result<v1::JournalReply, Status> {
    let entry = from_json(&request.entry_json)?;
    let accepted = writer.ask(move |state| state.journal(request.lease, request.number, &entry));
    Ok(v1::JournalReply { accepted: accepted.await? })
}

async fn journal_batch(
    writer: &Handle,
    request: v1::JournalBatchRequest,
) -> Result<v1::JournalReply, Status> {
    let tag = key(&request.tag)?;
    let accepted = writer.ask(move |state| match &request.id {
        Some(id) => state.ledger.put_batch_id(tag, id).map(|()| true),
        None => state.ledger.journal_batch(tag, &request.calls),
    });
    Ok(v1::JournalReply { accepted: accepted.await? })
}

async fn complete(writer: &Handle, request: v1::CompleteRequest) -> Result<v1::Empty, Status> {
    let v1::CompleteRequest { lease, ending, own_micros, enclosed, traceparent, log } = request;
    let _span = traceparent.map(|parent| {
        let span = tracing::info_span!(parent: None, "complete", otel.kind = "server", openinference.span.kind = "CHAIN");
        continue_trace(&span, &parent);
        span
    });
    let ending = match ending.ok_or_else(|| Status::invalid_argument("a lease has an ending"))? {
        WireEnding::OutputJson(output) => {
            Ending::Output(from_json(&output)?, Duration::from_micros(own_micros))
        }
        WireEnding::Failure(failure) => Ending::Failure(failure.into()),
        WireEnding::Released(_) => Ending::Released,
    };
    let blob = enclosed.as_deref().map(Blob::pack);
    let ended = writer.ask(move |state| {
        // Its sweep may have been deleted since the lease ended.
        if let Some(job) = state.leased_job(lease) {
            blob.map(|blob| state.ledger.put_blob(&blob)).transpose()?;
            log.map(|log| state.ledger.put_log(job, &log)).transpose()?;
        }
        state.end_lease(lease, ending)
    });
    ended.await.map(|()| v1::Empty {})
}
