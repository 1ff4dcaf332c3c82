//! Checks the coordinator, Redis and the collector.

use std::path::Path;

use memsweep_client::{Client, Error};
use memsweep_domain::BadInput;

use super::checks::CheckResult;
use crate::telemetry;

pub(super) async fn coordinator(client: &Client) -> CheckResult {
    let status = client.status(None).await.map_err(Error::into_bad_input)?;
    if status.workers.is_empty() {
        let hint = "start one with `memsweep worker --coordinator URL --redis URL`";
        return Err(BadInput::new("it has no worker").hint(hint));
    }
    match status.lanes.iter().find(|lane| lane.workers == 0 && lane.ready > 0) {
        Some(lane) => {
            Err(BadInput::new(format!("the lane {} waits for {}", lane.name, lane.waits_for))
                .hint("give a worker that key, or start one that has it"))
        }
        None => Ok(format!("it took the token, and has {} workers", status.workers.len())),
    }
}

pub(super) async fn redis(url: &str, ca: Option<&Path>) -> CheckResult {
    let tried = crate::redis::try_everything(&crate::redis::new(url, ca)?).await;
    tried.map_err(|error| error.into_bad_input().at("--redis"))?;
    Ok("it ran the scripts of the queue and the limiter".into())
}

pub(super) async fn collector() -> Vec<(String, CheckResult)> {
    let only = |finding| vec![("collector".to_owned(), finding)];
    let check_signal = |(signal, failure): (&str, Option<String>)| {
        let hint = format!(
            "check OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL (gRPC is usually on 4317, HTTP on 4318), \
             or set OTEL_{}_EXPORTER=none if it takes no {signal}",
            signal.to_uppercase()
        );
        let fault = failure.map(|failure| BadInput::new(failure).hint(hint));
        (format!("collector of {signal}"), fault.map_or(Ok("it took a sample".into()), Err))
    };
    match telemetry::probe().await {
        Ok(signals) if signals.is_empty() => only(Ok("none is named, so telemetry is off".into())),
        Ok(signals) => signals.into_iter().map(check_signal).collect(),
        Err(cause) => only(Err(BadInput::new(cause).hint("mend the OTEL_* variables"))),
    }
}
