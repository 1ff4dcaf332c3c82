//! Connects to Redis, and tries what a cluster will ask of it.

use std::path::Path;
use std::time::Duration;

use memsweep_domain::call::Charge;
use memsweep_domain::{BadInput, Key};
use memsweep_gateway::RedisLimiter;
use memsweep_planner::prepare::read_text;
use memsweep_queue::{Offer, Queue, RedisStreams, Ticket};
use memsweep_redis::{Error, Redis};

pub(crate) fn new(url: &str, ca: Option<&Path>) -> Result<Redis, BadInput> {
    Redis::new(url, ca.map(read_text).transpose()?).map_err(|error| error.at("--redis"))
}

/// For a coordinator or a worker. Any fault but a wrong password gives a warning, since Redis may
/// come up or be mended later.
pub(crate) async fn open(url: Option<&str>, ca: Option<&Path>) -> Result<Redis, BadInput> {
    let missing =
        || BadInput::new("--redis is needed").hint("as in --redis redis://127.0.0.1:6379");
    let redis = new(url.ok_or_else(missing)?, ca)?;
    match try_everything(&redis).await {
        Ok(()) => {}
        Err(error @ Error::WrongPassword) => return Err(error.into_bad_input().at("--redis")),
        Err(error) => tracing::warn!("waiting for Redis: {error}"),
    }
    Ok(redis)
}

/// Runs every command and script of the queue and the limiter, on keys of its own.
pub(crate) async fn try_everything(redis: &Redis) -> Result<(), Error> {
    let (name, queue) = (format!("check-{:.12}", Key::random()), RedisStreams::new(redis.clone()));
    let offer = Offer { ticket: Ticket { revision: 0, job: Key([0; 32]) }, traceparent: None };
    redis.ping().await?;
    let lane = async {
        queue.publish(&name, &[offer]).await?;
        queue.take(&name, 1, Duration::ZERO).await?;
        queue.waiting(&name).await.map(drop)
    };
    lane.await.and(queue.remove(&name).await)?;
    let charge = Charge { bucket: name, time: Duration::ZERO };
    RedisLimiter::new(redis.clone()).try_reserve(&[charge]).await.map(drop)
}
