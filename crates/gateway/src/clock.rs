//! Time limits that leave out the time in which this process was frozen or its machine asleep.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const TICK: Duration = Duration::from_millis(250);
/// A tick that takes longer than this was slept through.
const MAX_TICK: Duration = Duration::from_secs(1);

/// Times one wait. Whoever waits must also wake on [`Self::tick`].
#[derive(Debug, Clone, Copy)]
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// Sleeps for a short while, and no longer than `left`.
    pub async fn tick(left: Duration) {
        sleep(left.min(TICK)).await;
    }

    pub fn elapsed(self) -> Duration {
        Some(self.0.elapsed()).filter(|time| *time < MAX_TICK).unwrap_or_default()
    }
}

/// `None` if the time runs out. A reply that came during a long sleep is still read.
pub(crate) async fn timeout<T>(mut left: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    while !left.is_zero() {
        let stopwatch = Stopwatch::start();
        tokio::select! {
            biased;
            value = &mut work => return Some(value),
            () = Stopwatch::tick(left) => left = left.saturating_sub(stopwatch.elapsed()),
        }
    }
    None
}
