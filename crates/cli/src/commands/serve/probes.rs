//! Liveness, readiness, autoscaling and metrics, in plain HTTP for the kubelet, KEDA and Prometheus.

use std::time::Duration;

use axum::Router;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use memsweep_coordinator::Service;
use memsweep_domain::LaneFilter;
use memsweep_redis::Redis;
use memsweep_worker::Liveness;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::telemetry::SweepMeters;

const REDIS_TIMEOUT: Duration = Duration::from_secs(2);

type ProbeResult = Result<&'static str, (StatusCode, &'static str)>;

/// Answers until the process ends.
pub(crate) fn serve(listener: Option<TcpListener>, routes: Router) {
    listener.map(|listener| tokio::spawn(axum::serve(listener, routes).into_future()));
}

/// A probe passes only if the store can commit. Redis is not checked, since workers must be able to
/// record replies while it is down.
pub(crate) fn coordinator_routes(service: Service, meters: &'static SweepMeters) -> Router {
    let asked = service.clone();
    let check = async move || {
        check_all([(asked.demand(LaneFilter::default()).await.is_ok(), "the store has failed\n")])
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
        .route(
            "/metrics",
            get(async || ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], meters.scrape())),
        )
}

/// A disconnected worker is still live: it may hold paid replies, which a restart would lose.
pub(crate) fn worker_routes(liveness: Liveness, redis: Redis, stop: CancellationToken) -> Router {
    let ready = async move || {
        let has_redis = matches!(timeout(REDIS_TIMEOUT, redis.ping()).await, Ok(Ok(())));
        check_all([
            (!stop.is_cancelled(), "it is draining\n"),
            (liveness.is_connected(), "the coordinator does not answer\n"),
            (has_redis, "Redis does not answer\n"),
        ])
    };
    Router::new().route("/live", get(async || check_all([]))).route("/ready", get(ready))
}

fn check_all<const N: usize>(checks: [(bool, &'static str); N]) -> ProbeResult {
    let failed = checks.into_iter().find(|(holds, _)| !holds);
    failed.map_or(Ok("ok\n"), |(_, why)| Err((StatusCode::SERVICE_UNAVAILABLE, why)))
}
