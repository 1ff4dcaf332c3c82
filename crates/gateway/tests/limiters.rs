//! What every limiter must do, checked in process and on a real Redis.
//!
//! Nothing here sleeps or races the clock. Charges are whole hours, and so are the waits compared.

#![allow(clippy::unwrap_used, reason = "a test's helpers may fail the test")]

use std::time::Duration;

use memsweep_domain::call::Charge;
use memsweep_gateway::{InProcessLimiter, Limiter, RedisLimiter};
use memsweep_testkit::{Redis, needs};

/// Reserves hours in buckets, and gives the wait to the nearest hour.
async fn reserve(limiter: &dyn Limiter, charges: &[(&str, u64)]) -> u64 {
    let charge = |&(bucket, hours): &(&str, u64)| Charge {
        bucket: bucket.into(),
        time: Duration::from_hours(hours),
    };
    (limiter.reserve(&charges.iter().map(charge).collect::<Vec<_>>()).await.as_secs() + 1800) / 3600
}

fn shared(redis: &Redis) -> RedisLimiter {
    RedisLimiter::new(memsweep_redis::Redis::new(&redis.url(), None).unwrap())
}

async fn contract(limiter: &dyn Limiter) {
    // A call waits for what was charged before it, not for its own charge.
    assert_eq!(reserve(limiter, &[("a", 2)]).await, 0);
    assert_eq!(reserve(limiter, &[("a", 5)]).await, 2);
    assert_eq!(reserve(limiter, &[("b", 1)]).await, 0);
    // The slowest bucket decides, and the others are charged from that start.
    assert_eq!(reserve(limiter, &[("a", 1), ("b", 3)]).await, 7);
    assert_eq!(reserve(limiter, &[("b", 1)]).await, 10);

    // Small calls may start together, up to the burst.
    let small = [Charge { bucket: "small".into(), time: Duration::from_millis(100) }];
    for _ in 0..5 {
        assert_eq!(limiter.reserve(&small).await, Duration::ZERO);
    }

    // Calls that come at once each get a start of their own.
    let mut waits =
        futures::future::join_all((0..50).map(|_| reserve(limiter, &[("crowd", 1)]))).await;
    waits.sort_unstable();
    assert_eq!(waits, (0..50).collect::<Vec<_>>());
}

#[tokio::test]
async fn in_process() {
    contract(&InProcessLimiter::default()).await;
}

#[needs("redis-server")]
#[tokio::test]
async fn on_redis() {
    let redis = Redis::start(&[]);
    contract(&shared(&redis)).await;
    assert_eq!(reserve(&shared(&redis), &[("crowd", 1)]).await, 50, "another process shares it");
}

#[needs("redis-server")]
#[tokio::test]
async fn while_redis_is_away_calls_wait() {
    let mut redis = Redis::start(&[]);
    let limiter = shared(&redis);
    reserve(&limiter, &[("a", 1)]).await;
    redis.kill();
    let mut waiting = std::pin::pin!(reserve(&limiter, &[("a", 1)]));
    assert!(tokio::time::timeout(Duration::from_millis(600), &mut waiting).await.is_err());
    redis.restart();
    assert_eq!(waiting.await, 0);
}
