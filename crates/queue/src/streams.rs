//! Lanes on Redis Streams.
//!
//! Each lane is the stream `memsweep:lane:NAME`, with the consumer group `workers`. Entries are read
//! without acknowledgement, because a second list of who holds what could only disagree with the
//! ledger's. Only the coordinator makes streams, so a worker that finds none is on the wrong Redis,
//! or on one that has just been emptied.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamReadOptions, StreamReadReply};
use redis::{AsyncCommands, AsyncConnectionConfig, Client, RedisError, RedisResult, Script};

use crate::queue::{Offer, Queue, Result, Ticket, Unavailable};

const GROUP: &str = "workers";
const FIELD: &str = "ticket";
/// On top of any time that a command is meant to block.
const TIMEOUT: Duration = Duration::from_secs(5);

static PUBLISH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("publish.lua")));
static WAITING: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("waiting.lua")));

/// Lanes in Redis 7 or later. It connects when it needs to, so Redis may come and go.
pub struct RedisStreams {
    client: Client,
    /// A blocking read needs a connection to itself, so each command borrows one. One that failed,
    /// or whose command was abandoned, is not put back.
    idle: Mutex<Vec<MultiplexedConnection>>,
}

impl RedisStreams {
    pub fn new(client: Client) -> Self {
        Self { client, idle: Mutex::default() }
    }

    async fn with_connection<T, F>(
        &self,
        blocks_for: Duration,
        command: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let borrowed = idle().pop();
        let exchange = async {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(None)
                .set_response_timeout(None);
            let connection = match borrowed {
                Some(connection) => connection,
                None => self.client.get_multiplexed_async_connection_with_config(&config).await?,
            };
            let reply = command(connection.clone()).await?;
            idle().push(connection);
            Ok::<T, RedisError>(reply)
        };
        match tokio::time::timeout(blocks_for + TIMEOUT, exchange).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) if error.code() == Some("NOGROUP") => Err(Unavailable(
                "Redis has no such lane; is it the one that the coordinator uses?".into(),
            )),
            Ok(Err(error)) => Err(Unavailable(format!("Redis is away: {error}"))),
            Err(_) => Err(Unavailable("Redis is away: it does not answer".into())),
        }
    }
}

#[async_trait]
impl Queue for RedisStreams {
    async fn publish(&self, lane: &str, offers: &[Offer]) -> Result<()> {
        let mut script = PUBLISH.key(stream(lane));
        script.arg(GROUP).arg(FIELD).arg(offers.iter().map(write).collect::<Vec<_>>());
        let invoke = async |mut redis| script.invoke_async(&mut redis).await;
        self.with_connection(Duration::ZERO, invoke).await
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
        let reply: Option<StreamReadReply> = self.with_connection(timeout, read).await?;
        let entries = reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids);
        Ok(entries.filter_map(|entry| parse(&entry.get::<String>(FIELD)?)).collect())
    }

    async fn waiting(&self, lane: &str) -> Result<Vec<Ticket>> {
        let mut script = WAITING.key(stream(lane));
        script.arg(GROUP);
        let invoke = async |mut redis| script.invoke_async(&mut redis).await;
        let tickets: Vec<String> = self.with_connection(Duration::ZERO, invoke).await?;
        Ok(tickets.iter().filter_map(|entry| Some(parse(entry)?.ticket)).collect())
    }

    async fn remove(&self, lane: &str) -> Result<()> {
        self.with_connection(Duration::ZERO, async |mut redis| redis.del(stream(lane)).await).await
    }
}

fn stream(lane: &str) -> String {
    format!("memsweep:lane:{lane}")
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
