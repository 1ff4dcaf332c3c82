//! Leases, with the test itself as a worker that speaks the contract.

use std::time::Duration;

use memsweep_domain::call::{Admission, CallRequest, Outcome, Receipt};
use memsweep_domain::job::Output;
use memsweep_domain::model::Limits;
use memsweep_domain::service::Entry;
use memsweep_domain::{Failure, Key};
use memsweep_proto::v1::complete_request::Ending;
use memsweep_proto::{Client, Pipeline, to_json, v1};
use memsweep_queue::{Offer, Queue, RedisStreams};
use memsweep_testkit::needs;
use tonic::transport::Endpoint;

use super::harness::{Cluster, OWN_TOKEN};
use crate::project::{Project, SAMPLE};

pub(super) fn client(cluster: &Cluster) -> Client {
    let endpoint = Endpoint::from_shared(format!("http://{}", cluster.address)).unwrap();
    memsweep_proto::client(endpoint.connect_lazy(), Some(cluster.project.read(OWN_TOKEN).trim()))
}

fn pipeline(cluster: &Cluster) -> Pipeline {
    Pipeline::new(client(cluster))
}

/// A cluster with no worker, whose one job that is ready would call `p/embedder`.
fn with_one_job(lease: &str) -> Cluster {
    let rag = "[[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'";
    let mut cluster =
        Cluster::new(Project::with_sweep("http://127.0.0.1:9", &format!("{SAMPLE}\n{rag}")));
    cluster.start_coordinator(&format!("--lease {lease}"));
    cluster.run("run s.toml --detach --limit 1 --stages inject").exits(0);
    cluster
}

/// Waits for the job to be offered, and gives the token of a lease on it.
async fn claim(cluster: &Cluster) -> u64 {
    let queue = RedisStreams::new(memsweep_redis::Redis::new(&cluster.redis.url(), None).unwrap());
    for _ in 0..600 {
        let Ok(tickets) =
            queue.take("http://127.0.0.1:9#embedder@1", 1, Duration::from_millis(100)).await
        else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        for Offer { ticket, .. } in tickets {
            let worker = Some(v1::Worker::new("test".into()));
            let request = v1::ClaimRequest {
                worker,
                revision_id: ticket.revision,
                job: ticket.job.0.into(),
                nonce: None,
            };
            if let Some(job) = pipeline(cluster).claim(request).await.unwrap().job {
                return job.lease;
            }
        }
    }
    panic!("the job was not offered");
}

async fn open(cluster: &Cluster, lease: u64) -> Result<Admission, Failure> {
    let model = "p/embedder".parse().unwrap();
    let request_json = memsweep_proto::to_json(&CallRequest::new(Key([1; 32]), model, 1, 0));
    let request = v1::OpenCallRequest { lease, nonce: 0, request_json, worker_slots: None };
    pipeline(cluster).open_call(request).await.unwrap().answer()
}

async fn record(cluster: &Cluster, call: u64) {
    let outcome =
        Outcome::Served { usage: None, served_by: None, host: None, reply: Some(b"late".into()) };
    let receipt = Receipt {
        request_id: None,
        duration: Duration::ZERO,
        waited: Duration::ZERO,
        advertised: Limits::default(),
        outcome,
    };
    pipeline(cluster).record_call(v1::RecordCallRequest::new(call, receipt)).await.unwrap();
}

async fn complete(cluster: &Cluster, lease: u64) {
    let ending = Some(Ending::OutputJson(to_json(&Output::Memory(Key::of_bytes(b"memory")))));
    pipeline(cluster)
        .complete(v1::CompleteRequest {
            lease,
            ending,
            enclosed: Some(b"memory".into()),
            ..<_>::default()
        })
        .await
        .unwrap();
}

#[needs("redis-server")]
#[tokio::test]
async fn a_request_that_is_too_large_fails_alone() {
    let cluster = with_one_job("30s");
    let (pipeline, enclosed) = (pipeline(&cluster), vec![0; memsweep_proto::MAX_MESSAGE_BYTES]);
    let small =
        v1::CompleteRequest { ending: Some(Ending::Released(v1::Empty {})), ..<_>::default() };
    let large = v1::CompleteRequest { enclosed: Some(enclosed), ..small.clone() };
    let (large, small) = tokio::join!(biased; pipeline.complete(large), pipeline.complete(small));
    assert_eq!(large.unwrap_err().code(), tonic::Code::OutOfRange);
    small.unwrap();
}

#[needs("redis-server")]
#[tokio::test]
async fn an_old_token_opens_no_call_and_gives_no_result_but_its_paid_reply_is_kept() {
    let cluster = with_one_job("3s");
    let old = claim(&cluster).await;
    let Ok(Admission::Granted(grant)) = open(&cluster, old).await else { panic!("no grant") };
    let new = claim(&cluster).await;
    assert!(new > old);

    assert!(open(&cluster, old).await.is_err());
    record(&cluster, grant.call).await;
    assert_eq!(open(&cluster, new).await, Ok(Admission::Kept(b"late".into())));

    complete(&cluster, old).await;
    let report = cluster.project.report("s");
    assert!(report["provenance"]["jobs"] == 0 && report["cost"]["calls"] == 1, "{report}");
}

#[needs("redis-server")]
#[tokio::test]
async fn a_lease_and_its_open_call_outlive_the_coordinator() {
    let mut cluster = with_one_job("1h");
    let lease = claim(&cluster).await;
    let grant = open(&cluster, lease).await;
    cluster.start_coordinator("--lease 1h");
    cluster.until("the new coordinator", |_| true);

    assert!(grant.is_ok() && open(&cluster, lease).await == grant, "asking twice opens one call");
    complete(&cluster, lease).await;
    cluster.run("watch s").exits(0);
}

#[needs("redis-server")]
#[tokio::test]
async fn a_job_that_loses_every_worker_is_parked() {
    let cluster = with_one_job("100ms");
    for _ in 0..8 {
        claim(&cluster).await;
    }
    assert!(cluster.run("watch s").exits(3).stdout.contains("worker_lost: 8 workers took it"));
}

#[needs("redis-server")]
#[tokio::test]
async fn what_a_worker_holds_from_one_store_counts_for_nothing_in_another() {
    let (first, second) = (with_one_job("1h"), with_one_job("1h"));
    let lease = claim(&first).await;
    let Ok(Admission::Granted(grant)) = open(&first, lease).await else { panic!("no grant") };
    open(&second, claim(&second).await).await.unwrap();

    record(&second, grant.call).await;
    complete(&second, lease).await;
    let report = second.project.report("s");
    assert!(report["provenance"]["jobs"] == 0 && report["cost"]["calls"] == 0, "{report}");
}

#[needs("redis-server")]
#[tokio::test]
async fn a_stall_of_the_coordinators_own_lapses_no_lease() {
    let cluster = with_one_job("3s");
    let lease = claim(&cluster).await;
    let coordinator = cluster.coordinator.as_ref().unwrap();
    coordinator.signal("STOP");
    tokio::time::sleep(Duration::from_secs(4)).await;
    coordinator.signal("CONT");
    cluster.until("it to wake", |_| true);
    assert!(open(&cluster, lease).await.is_ok());
}

#[needs("redis-server")]
#[tokio::test]
async fn a_request_that_is_refused_fails_no_other_on_its_stream() {
    let cluster = with_one_job("1h");
    let (lease, pipeline) = (claim(&cluster).await, pipeline(&cluster));
    let worker = Some(v1::Worker::new("test".into()));
    let garbled =
        pipeline.claim(v1::ClaimRequest { worker, revision_id: 1, job: vec![7], nonce: None });
    let entry_json = to_json(&Entry::Started);
    let sound = pipeline.journal(v1::JournalRequest { lease, number: 0, entry_json });
    let (garbled, sound) = tokio::join!(biased; garbled, sound);
    assert_eq!(garbled.unwrap_err().message(), "a key is 32 bytes");
    assert!(sound.unwrap().accepted);
}
