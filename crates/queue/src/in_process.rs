use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::queue::{Offer, Queue, Result, Ticket};

#[derive(Debug, Default)]
pub struct InProcess {
    lanes: Mutex<HashMap<String, VecDeque<Offer>>>,
    published: Notify,
}

impl InProcess {
    fn with_lane<T>(&self, lane: &str, act: impl FnOnce(&mut VecDeque<Offer>) -> T) -> T {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        act(lanes.entry(lane.to_owned()).or_default())
    }
}

#[async_trait]
impl Queue for InProcess {
    async fn publish(&self, lane: &str, offers: &[Offer]) -> Result<()> {
        self.with_lane(lane, |lane| lane.extend(offers.iter().cloned()));
        self.published.notify_waiters();
        Ok(())
    }

    async fn take(&self, lane: &str, most: usize, timeout: Duration) -> Result<Vec<Offer>> {
        let deadline = Instant::now() + timeout;
        loop {
            // Made before looking, so that a ticket published in between still wakes us.
            let published = self.published.notified();
            let taken: Vec<_> =
                self.with_lane(lane, |lane| lane.drain(..most.min(lane.len())).collect());
            if !taken.is_empty() || timeout_at(deadline, published).await.is_err() {
                return Ok(taken);
            }
        }
    }

    async fn waiting(&self, lane: &str) -> Result<Vec<Ticket>> {
        Ok(self.with_lane(lane, |lane| lane.iter().map(|offer| offer.ticket).collect()))
    }

    async fn remove(&self, lane: &str) -> Result<()> {
        self.with_lane(lane, VecDeque::clear);
        Ok(())
    }
}
