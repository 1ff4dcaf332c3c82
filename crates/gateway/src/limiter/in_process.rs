use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::call::Charge;
use tokio::time::Instant;

use super::{BURST, Limiter};

#[derive(Debug, Default)]
pub struct InProcessLimiter {
    arrival_times: Mutex<HashMap<String, Instant>>,
}

#[async_trait]
impl Limiter for InProcessLimiter {
    async fn reserve(&self, charges: &[Charge]) -> Duration {
        let mut arrival_times = self.arrival_times.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let waits = charges.iter().filter_map(|charge| {
            let debt = arrival_times.get(&charge.bucket)?.saturating_duration_since(now);
            Some(debt.saturating_sub(BURST.saturating_sub(charge.time)))
        });
        let wait = waits.max().unwrap_or_default();
        for charge in charges {
            let arrival_times = arrival_times.entry(charge.bucket.clone()).or_insert(now);
            *arrival_times = (*arrival_times).max(now + wait) + charge.time;
        }
        wait
    }
}
