use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use memsweep_domain::call::Charge;
use memsweep_redis::{Error, Redis};
use redis::Script;

use super::{BURST, Limiter};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// Longer than a failed try takes. An older error is of a call that has been given up since.
const ERROR_LIFETIME: Duration = Duration::from_secs(6);

static RESERVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("reserve.lua")));

/// A limiter for a whole cluster. Each bucket is the Redis key `memsweep:bucket:{memsweep}:NAME`.
///
/// While Redis is away, calls wait for it: they do not go unlimited.
pub struct RedisLimiter {
    redis: Redis,
    last_error: Mutex<Option<(Instant, Error)>>,
}

impl RedisLimiter {
    pub fn new(redis: Redis) -> Self {
        Self { redis, last_error: Mutex::default() }
    }

    /// As [`Limiter::reserve`], once.
    pub async fn try_reserve(&self, charges: &[Charge]) -> Result<Duration, Error> {
        let mut script = RESERVE.arg(BURST.as_micros());
        for Charge { bucket, time } in charges {
            script.key(memsweep_redis::key("bucket", bucket)).arg(time.as_micros());
        }
        let invoke = async |mut redis| script.invoke_async(&mut redis).await;
        self.redis.run(None, invoke).await.map(Duration::from_micros)
    }
}

#[async_trait]
impl Limiter for RedisLimiter {
    async fn reserve(&self, charges: &[Charge]) -> Duration {
        loop {
            let outcome = self.try_reserve(charges).await;
            let error = outcome.as_ref().err().map(|error| (Instant::now(), error.clone()));
            let earlier = std::mem::replace(
                &mut *self.last_error.lock().unwrap_or_else(PoisonError::into_inner),
                error,
            );
            match outcome {
                Ok(wait) => return wait,
                Err(error) if earlier.is_none() => {
                    tracing::warn!("calls under a rate limit wait: {error}");
                }
                Err(_) => {}
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    fn outage(&self) -> Option<String> {
        let last_error = self.last_error.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, error) = last_error.as_ref().filter(|(time, _)| time.elapsed() < ERROR_LIFETIME)?;
        Some(error.to_string())
    }
}
