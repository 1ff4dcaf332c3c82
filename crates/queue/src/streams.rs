//! Lanes on Redis Streams.
//!
//! Each lane is the stream `memsweep:lane:{memsweep}:NAME`, with the consumer group `workers`. Entries are read
//! without acknowledgement, because a second list of who holds what could only disagree with the
//! ledger's. Only the coordinator makes streams, so a worker that finds none is on the wrong Redis,
//! or on one that has just been emptied.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use memsweep_redis::Redis;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamReadOptions, StreamReadReply};
use redis::{AsyncCommands, Script};

use crate::queue::{Offer, Queue, Result, Ticket};

const GROUP: &str = "workers";
const FIELD: &str = "ticket";

static PUBLISH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("publish.lua")));
static WAITING: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("waiting.lua")));

/// Lanes in Redis 7 or later.
pub struct RedisStreams(Redis);

impl RedisStreams {
    pub fn new(redis: Redis) -> Self {
        Self(redis)
    }
}

#[async_trait]
impl Queue for RedisStreams {
    async fn publish(&self, lane: &str, offers: &[Offer]) -> Result<()> {
        let mut script = PUBLISH.key(stream(lane));
        script.arg(GROUP).arg(FIELD).arg(offers.iter().map(write).collect::<Vec<_>>());
        let invoke = async |mut redis| script.invoke_async(&mut redis).await;
        self.0.run(None, invoke).await
    }

    async fn take(&self, lane: &str, most: usize, timeout: Duration) -> Result<Vec<Offer>> {
        // To Redis, 0 means for ever.
        let milliseconds = timeout.as_millis().try_into().unwrap_or(usize::MAX).max(1);
        let options = StreamReadOptions::default()
            .group(GROUP, "any")
            .noack()
            .count(most)
            .block(milliseconds);
        let read = async |mut redis: MultiplexedConnection| {
            redis.xread_options(&[stream(lane)], &[">"], &options).await
        };
        let reply: Option<StreamReadReply> = self.0.run(Some(timeout), read).await?;
        let entries = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids);
        Ok(entries.filter_map(|entry| parse(&entry.get::<String>(FIELD)?)).collect())
    }

    async fn waiting(&self, lane: &str) -> Result<Vec<Ticket>> {
        let mut script = WAITING.key(stream(lane));
        script.arg(GROUP);
        let invoke = async |mut redis| script.invoke_async(&mut redis).await;
        let tickets: Vec<String> = self.0.run(None, invoke).await?;
        Ok(tickets.iter().filter_map(|entry| Some(parse(entry)?.ticket)).collect())
    }

    async fn remove(&self, lane: &str) -> Result<()> {
        self.0.run(None, async |mut redis| redis.del(stream(lane)).await).await
    }
}

fn stream(lane: &str) -> String {
    memsweep_redis::key("lane", lane)
}

/// `REVISION:JOB:TRACEPARENT`, of which the last may be empty.
fn write(Offer { ticket, traceparent }: &Offer) -> String {
    format!("{}:{}:{}", ticket.revision, ticket.job, traceparent.as_deref().unwrap_or_default())
}

fn parse(entry: &str) -> Option<Offer> {
    let mut parts = entry.split(':');
    let ticket = Ticket { revision: parts.next()?.parse().ok()?, job: parts.next()?.parse().ok()? };
    Some(Offer { ticket, traceparent: parts.next().filter(|p| !p.is_empty()).map(str::to_owned) })
}
