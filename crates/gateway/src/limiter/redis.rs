use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::call::Charge;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, Script};
use tokio::sync::Mutex;

use super::{BURST, Limiter};

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(5));
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

static RESERVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("reserve.lua")));

/// A limiter for a whole cluster. Each bucket is the Redis key `memsweep:bucket:NAME`.
///
/// While Redis is away, calls wait for it: they do not go unlimited.
pub struct RedisLimiter {
    client: Client,
    /// `None` until it is first needed, and after it has failed.
    connection: Mutex<Option<MultiplexedConnection>>,
    /// So that an outage is logged once.
    away: AtomicBool,
}

impl RedisLimiter {
    pub fn new(client: Client) -> Self {
        Self { client, connection: Mutex::default(), away: false.into() }
    }

    async fn connection(&self) -> RedisResult<MultiplexedConnection> {
        let mut kept = self.connection.lock().await;
        if let Some(connection) = &*kept {
            return Ok(connection.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(TIMEOUT)
            .set_response_timeout(TIMEOUT);
        Ok(kept
            .insert(self.client.get_multiplexed_async_connection_with_config(&config).await?)
            .clone())
    }

    async fn try_reserve(&self, charges: &[Charge]) -> RedisResult<Duration> {
        let mut script = RESERVE.arg(BURST.as_micros());
        for Charge { bucket, time } in charges {
            script.key(format!("memsweep:bucket:{bucket}")).arg(time.as_micros());
        }
        script.invoke_async(&mut self.connection().await?).await.map(Duration::from_micros)
    }
}

#[async_trait]
impl Limiter for RedisLimiter {
    async fn reserve(&self, charges: &[Charge]) -> Duration {
        loop {
            match self.try_reserve(charges).await {
                Ok(wait) => {
                    self.away.store(false, Ordering::Relaxed);
                    return wait;
                }
                Err(error) => {
                    *self.connection.lock().await = None;
                    if !self.away.swap(true, Ordering::Relaxed) {
                        tracing::warn!("calls are waiting for Redis: {error}");
                    }
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }
}
