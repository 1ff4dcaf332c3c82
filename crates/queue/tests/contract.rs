//! What every queue must do, checked in process and on a real Redis.

#![allow(clippy::unwrap_used, reason = "a test's helpers may fail the test")]

use std::time::Duration;

use memsweep_domain::Key;
use memsweep_queue::{InProcess, Offer, Queue, RedisStreams, Ticket};
use memsweep_testkit::{Redis, needs};

const BRIEFLY: Duration = Duration::from_millis(20);
const AS_LONG_AS_IT_TAKES: Duration = Duration::from_mins(5);

fn tickets(numbers: std::ops::Range<u64>) -> Vec<Ticket> {
    numbers.map(|n| Ticket { revision: n, job: Key::of("job", &n) }).collect()
}

/// Every other one is traced.
fn offers(numbers: std::ops::Range<u64>) -> Vec<Offer> {
    let traceparent = |n: u64| n.is_multiple_of(2).then(|| format!("00-{n:032x}-{n:016x}-01"));
    let offer = |ticket: Ticket| Offer { ticket, traceparent: traceparent(ticket.revision) };
    tickets(numbers).into_iter().map(offer).collect()
}

fn streams(redis: &Redis) -> RedisStreams {
    RedisStreams::new(memsweep_redis::Redis::new(&redis.url(), None).unwrap())
}

/// Makes each function of a queue into a test of both kinds.
macro_rules! on_both {
    ($($check:ident),+) => {$(
        mod $check {
            #[tokio::test]
            async fn in_process() {
                super::$check(&super::InProcess::default()).await;
            }

            #[super::needs("redis-server")]
            #[tokio::test]
            async fn on_redis() {
                let redis = super::Redis::start(&[]);
                super::$check(&super::streams(&redis)).await;
            }
        }
    )+};
}

on_both!(
    first_in_first_out,
    lanes_are_apart,
    a_taker_wakes_for_a_ticket,
    each_ticket_is_taken_once,
    a_removed_lane_starts_anew
);

async fn first_in_first_out(queue: &dyn Queue) {
    queue.publish("a", &offers(0..3)).await.unwrap();
    queue.publish("a", &offers(3..5)).await.unwrap();
    assert_eq!(queue.waiting("a").await.unwrap(), tickets(0..5));
    assert_eq!(queue.take("a", 2, BRIEFLY).await.unwrap(), offers(0..2));
    assert_eq!(queue.waiting("a").await.unwrap(), tickets(2..5));
    assert_eq!(queue.take("a", 9, BRIEFLY).await.unwrap(), offers(2..5));
    assert_eq!(queue.take("a", 9, Duration::ZERO).await.unwrap(), []);
}

async fn lanes_are_apart(queue: &dyn Queue) {
    queue.publish("http://a (KEY)", &offers(0..1)).await.unwrap();
    assert_eq!(queue.waiting("http://a").await.unwrap(), []);
    assert_eq!(queue.take("http://a", 1, BRIEFLY).await.unwrap(), []);
}

async fn a_taker_wakes_for_a_ticket(queue: &dyn Queue) {
    queue.waiting("a").await.unwrap();
    let publish = async {
        tokio::time::sleep(BRIEFLY).await;
        queue.publish("a", &offers(0..1)).await.unwrap();
    };
    assert_eq!(
        tokio::join!(queue.take("a", 5, AS_LONG_AS_IT_TAKES), publish).0.unwrap(),
        offers(0..1)
    );
}

async fn each_ticket_is_taken_once(queue: &dyn Queue) {
    queue.publish("a", &offers(0..300)).await.unwrap();
    let takers = (0..100).map(|_| queue.take("a", 3, AS_LONG_AS_IT_TAKES));
    let mut taken = futures::future::try_join_all(takers).await.unwrap().concat();
    taken.sort_by_key(|offer| offer.ticket.revision);
    assert_eq!(taken, offers(0..300));
}

async fn a_removed_lane_starts_anew(queue: &dyn Queue) {
    queue.publish("a", &offers(0..2)).await.unwrap();
    queue.remove("a").await.unwrap();
    queue.publish("a", &offers(2..3)).await.unwrap();
    assert_eq!(queue.take("a", 9, BRIEFLY).await.unwrap(), offers(2..3));
}

#[needs("redis-server")]
#[tokio::test]
async fn a_stream_is_trimmed_as_it_drains() {
    let redis = Redis::start(&[]);
    let queue = streams(&redis);
    queue.publish("a", &offers(0..5)).await.unwrap();
    for left in [":2", ":0"] {
        queue.take("a", 3, BRIEFLY).await.unwrap();
        queue.waiting("a").await.unwrap();
        assert_eq!(redis.say("XLEN memsweep:lane:{memsweep}:a"), left);
    }
}

#[needs("redis-server")]
#[tokio::test]
async fn redis_may_go_and_come_back_empty() {
    let mut redis = Redis::start(&[]);
    let queue = streams(&redis);
    queue.publish("a", &offers(0..2)).await.unwrap();
    redis.kill();
    assert!(queue.publish("a", &offers(2..3)).await.is_err());
    redis.restart();
    assert!(queue.take("a", 1, BRIEFLY).await.unwrap_err().to_string().contains("no such lane"));
    assert_eq!(queue.waiting("a").await.unwrap(), []);
}
