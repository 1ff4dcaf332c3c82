//! What an orchestrator asks of a process. It is plain HTTP, which a kubelet and KEDA both speak.

use std::time::Duration;

use axum::Router;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use memsweep_coordinator::Service;
use memsweep_domain::LaneFilter;
use memsweep_worker::Liveness;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const REDIS_PATIENCE: Duration = Duration::from_secs(2);

type Verdict = Result<&'static str, (StatusCode, &'static str)>;

/// Answers until the process ends.
pub(crate) fn serve(listener: Option<TcpListener>, routes: Router) {
    listener.map(|listener| tokio::spawn(axum::serve(listener, routes).into_future()));
}

/// Every answer has been through a commit. Redis plays no part: while it is away, workers still
/// need the coordinator to take their replies.
pub(crate) fn of_coordinator(service: Service) -> Router {
    let asked = service.clone();
    let check = async move || {
        verdict([(asked.demand(LaneFilter::default()).await.is_ok(), "the store has failed\n")])
    };
    let demand = async move |RawQuery(query): RawQuery| {
        let query = query.unwrap_or_default();
        let lanes = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "lanes");
        let lanes = LaneFilter::new(lanes.iter().flat_map(|(_, lanes)| lanes.split(',')));
        let jobs = service.demand(lanes).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE);
        jobs.map(|jobs| ([(CONTENT_TYPE, "application/json")], format!("{{\"jobs\":{jobs}}}\n")))
    };
    Router::new()
        .route("/live", get(check.clone()))
        .route("/ready", get(check))
        .route("/demand", get(demand))
}

/// One that is out of touch is still live: it may hold paid replies, which a restart would lose.
pub(crate) fn of_worker(
    liveness: Liveness,
    redis: redis::Client,
    stop: CancellationToken,
) -> Router {
    let ready = async move || {
        let has_redis =
            matches!(timeout(REDIS_PATIENCE, crate::redis::ping(&redis)).await, Ok(Ok(())));
        verdict([
            (!stop.is_cancelled(), "it is draining\n"),
            (liveness.is_in_touch(), "the coordinator does not answer\n"),
            (has_redis, "Redis does not answer\n"),
        ])
    };
    Router::new().route("/live", get(async || verdict([]))).route("/ready", get(ready))
}

/// Each check is whether something holds, and what to say if it does not.
fn verdict<const N: usize>(checks: [(bool, &'static str); N]) -> Verdict {
    let failed = checks.into_iter().find(|(holds, _)| !holds);
    failed.map_or(Ok("ok\n"), |(_, why)| Err((StatusCode::SERVICE_UNAVAILABLE, why)))
}
