//! Checks the coordinator, Redis and the collector.

use std::path::Path;

use memsweep_client::{Client, Error};
use memsweep_domain::BadInput;
use redis::{InfoDict, RedisResult};

use super::checks::CheckResult;
use crate::telemetry;

const MIN_REDIS_VERSION: u32 = 7;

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
    let client = crate::redis::client(url, ca)?;
    let exchange = async {
        let mut redis = client.get_multiplexed_async_connection().await?;
        let info: InfoDict = redis::cmd("INFO").arg("server").query_async(&mut redis).await?;
        // Lanes and the limiter write from scripts, which a replica or a strict ACL refuses.
        let script = redis::Script::new("redis.call('SET', KEYS[1], 1, 'PX', 1000)");
        script.key("memsweep:doctor").invoke_async::<()>(&mut redis).await?;
        RedisResult::Ok(info.get::<String>("redis_version").unwrap_or_default())
    };
    let version = exchange.await.or_else(|error| {
        crate::redis::check_password(&error)?;
        let hint = if error.is_io_error() {
            "check that it runs at that address, and whether it needs rediss://"
        } else {
            "memsweep needs a primary with free memory, and leave to run scripts on `memsweep:*`"
        };
        Err(BadInput::new(error.to_string()).hint(hint))
    })?;
    if version.split('.').next().and_then(|major| major.parse().ok()) < Some(MIN_REDIS_VERSION) {
        return Err(BadInput::new(format!("it is version {version}")).hint("upgrade to 7 or later"));
    }
    Ok(format!("version {version} runs scripts and takes writes"))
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
