//! Whether a lane's model is worth calling, and from which workers. No I/O.
//!
//! A refused key or a dead connection may be one worker's own, so each is judged by its own calls.
//! One that has given up is kept out of the lane while another can serve it. When none can, the
//! lane's calls are refused, which parks its jobs with the reason.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use memsweep_domain::call::{FailureScope, Outcome};
use memsweep_domain::{Failure, Reason};

use crate::state::State;

/// Calls that a worker gave up, with none served to it meanwhile, before it gives up the model.
/// One or two may be down to their prompts.
const STRIKES: u32 = 3;
/// Setbacks with nothing served are worth telling of once they have gone on for this long.
const WORRYING: Duration = Duration::from_secs(5);

/// It is forgotten when a sweep that uses the lane is submitted, since someone may have acted.
#[derive(Debug, Default)]
pub(crate) struct Health {
    /// A spent quota is the account's, and so everyone's.
    spent: Option<Failure>,
    /// The first setback since a call was last served, and when it came.
    setback: Option<(String, Instant)>,
    workers: BTreeMap<String, Record>,
}

#[derive(Debug, Default)]
struct Record {
    last_served: Option<Instant>,
    strikes: u32,
    given_up: Option<Failure>,
}

impl Health {
    pub(crate) fn learn(&mut self, worker: &str, outcome: &Outcome, now: Instant) {
        let record = self.workers.entry(worker.to_owned()).or_default();
        match outcome {
            Outcome::Served { .. } => {
                (record.last_served, record.strikes, self.setback) = (Some(now), 0, None);
            }
            Outcome::Throttled { detail, .. }
            | Outcome::Failed {
                failure: Failure { detail, .. },
                scope: FailureScope::Retrying,
                ..
            } => {
                self.setback.get_or_insert_with(|| (detail.clone(), now));
            }
            Outcome::Failed { scope: FailureScope::None, .. } => {}
            Outcome::Failed { failure, scope: FailureScope::Hopeless, .. } => {
                let whose = if failure.reason == Reason::Quota {
                    &mut self.spent
                } else {
                    &mut record.given_up
                };
                whose.get_or_insert_with(|| failure.clone());
            }
            Outcome::Failed { failure, scope: FailureScope::GaveUp(tried_for), .. } => {
                record.strikes +=
                    u32::from(record.last_served.is_none_or(|at| now - at > *tried_for));
                if record.strikes >= STRIKES {
                    record.given_up.get_or_insert_with(|| failure.clone());
                }
            }
        }
    }

    /// Why this worker's calls are hopeless, if they are.
    pub(crate) fn refusal(&self, worker: &str) -> Option<&Failure> {
        self.spent.as_ref().or_else(|| self.workers.get(worker)?.given_up.as_ref())
    }

    /// Why the model is being retried, or has been given up, for people to read.
    pub(crate) fn notices(&self, now: Instant) -> Vec<String> {
        let stopped = |who: &str, Failure { reason, detail }: &Failure| {
            format!("{who}stopped calling {detail} ({reason})")
        };
        let of_workers = self.workers.iter().filter_map(|(name, record)| {
            Some(stopped(&format!("worker {name} "), record.given_up.as_ref()?))
        });
        let notices: Vec<_> =
            self.spent.iter().map(|spent| stopped("", spent)).chain(of_workers).collect();
        let worrying =
            self.setback.iter().filter(|(_, since)| notices.is_empty() && now > *since + WORRYING);
        let retrying: Vec<_> = worrying.map(|(detail, _)| format!("retrying {detail}")).collect();
        [notices, retrying].concat()
    }
}

impl State {
    /// Whether a worker has given up a lane that another can still serve.
    pub(crate) fn is_barred(&self, worker: &str, lane: &str) -> bool {
        self.health.get(lane).is_some_and(|health| health.refusal(worker).is_some())
            && self.has_stand_in(worker, lane)
    }

    /// Whether a job's failure may be its worker's own, and another worker could try.
    pub(crate) fn may_be_the_workers(&self, failure: &Failure, worker: &str, lane: &str) -> bool {
        let record = self.health.get(lane).and_then(|health| health.workers.get(worker));
        matches!(failure.reason, Reason::Rejected | Reason::Unavailable | Reason::Timeout)
            && record.is_some_and(|record| record.strikes > 0 || record.given_up.is_some())
            && self.has_stand_in(worker, lane)
    }

    fn has_stand_in(&self, worker: &str, lane: &str) -> bool {
        let able = |other: &str| {
            self.health.get(lane).is_none_or(|health| health.refusal(other).is_none())
        };
        self.workers.serving(lane).any(|other| other != worker && able(other))
    }
}

#[cfg(test)]
mod tests {
    use memsweep_domain::call::Bill;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn failed(reason: Reason, scope: FailureScope) -> Outcome {
        Outcome::Failed { failure: Failure::new(reason, "m"), bill: Bill::None, scope }
    }

    #[test]
    fn a_worker_gives_up_only_if_nothing_was_served_to_it_while_its_calls_were_failing() {
        let (mut health, start) = (Health::default(), Instant::now());
        let gave_up = failed(Reason::Unavailable, FailureScope::GaveUp(30 * SECOND));
        health.learn(
            "a",
            &Outcome::Served { usage: None, served_by: None, host: None, reply: None },
            start,
        );
        for (at, given_up) in [(10, false), (40, true)] {
            (0..STRIKES).for_each(|_| health.learn("a", &gave_up, start + at * SECOND));
            assert_eq!(health.refusal("a").is_some(), given_up);
        }
        assert_eq!(health.refusal("b"), None);
    }

    #[test]
    fn a_refused_key_is_one_workers_and_a_spent_quota_is_everyones() {
        for (reason, everyones) in [(Reason::Rejected, false), (Reason::Quota, true)] {
            let mut health = Health::default();
            health.learn("a", &failed(reason, FailureScope::Hopeless), Instant::now());
            assert_eq!(
                [health.refusal("a").is_some(), health.refusal("b").is_some()],
                [true, everyones]
            );
        }
    }

    #[test]
    fn setbacks_are_told_of_once_they_have_gone_on() {
        let (mut health, now) = (Health::default(), Instant::now());
        health.learn("a", &failed(Reason::Unavailable, FailureScope::Retrying), now);
        assert!(health.notices(now + SECOND).is_empty());
        assert_eq!(health.notices(now + 6 * SECOND), ["retrying m"]);
    }
}
