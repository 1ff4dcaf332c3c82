//! Pacing under rate limits, by the generic cell rate algorithm (GCRA).
//!
//! A bucket is its theoretical arrival time: when all that was charged to it is paid off. A call
//! is told when it may start and is charged at once, so calls start in order and nobody polls.
//!
//! At 600 requests a minute each request is 100 ms. Five may start together, which is the burst;
//! the sixth starts 100 ms later, the seventh 200 ms later.

mod in_process;
mod redis;

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::call::Charge;

pub use self::redis::RedisLimiter;
pub use in_process::InProcessLimiter;

/// How far calls may run ahead of an even pace. Some providers check their limits second by
/// second; half of that leaves the other half for delays on the way.
const BURST: Duration = Duration::from_millis(500);

#[async_trait]
pub trait Limiter: Send + Sync {
    /// Charges all of a call's buckets at once, and says how long to wait before sending.
    async fn reserve(&self, charges: &[Charge]) -> Duration;

    /// Why calls are waiting for it, if it does not work.
    fn outage(&self) -> Option<String> {
        None
    }
}
