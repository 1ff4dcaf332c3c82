//! A lane's circuit breaker: whether its model is worth calling, and from which workers. No I/O.
//!
//! A refused key or a dead connection may be one worker's own, so the breaker opens for each worker
//! apart. That worker stays out of the lane while another can serve it. When none can, the lane's
//! calls are refused, which parks its jobs with the reason.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use memsweep_domain::call::{FailureScope, Outcome};
use memsweep_domain::{Failure, Reason};

/// Failed calls with no success between them that open the breaker. One or two may be down to
/// their prompts.
const MAX_FAILURES: u32 = 3;
/// How long errors go on, with no success, before the user is told.
const NOTICE_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct CircuitBreaker {
    /// A spent quota is the account's, and so everyone's.
    quota_spent: Option<Failure>,
    /// Since the last success, with its time.
    first_error: Option<(String, Instant)>,
    workers: BTreeMap<String, WorkerState>,
}

#[derive(Debug, Default)]
struct WorkerState {
    last_served: Option<Instant>,
    failures: u32,
    open: Option<Failure>,
}

impl CircuitBreaker {
    pub(super) fn learn(&mut self, worker: &str, outcome: &Outcome, now: Instant) {
        let state = self.workers.entry(worker.to_owned()).or_default();
        match outcome {
            Outcome::Served { .. } => {
                (state.last_served, state.failures, self.first_error) = (Some(now), 0, None);
            }
            Outcome::Throttled { detail, .. }
            | Outcome::Failed {
                failure: Failure { detail, .. },
                scope: FailureScope::Retrying,
                ..
            } => {
                self.first_error.get_or_insert_with(|| (detail.clone(), now));
            }
            Outcome::Failed { scope: FailureScope::None, .. } => {}
            Outcome::Failed { failure, scope: FailureScope::Fatal, .. } => {
                let whose = if failure.reason == Reason::Quota {
                    &mut self.quota_spent
                } else {
                    &mut state.open
                };
                whose.get_or_insert_with(|| failure.clone());
            }
            Outcome::Failed { failure, scope: FailureScope::GaveUp(tried_for), .. } => {
                state.failures +=
                    u32::from(state.last_served.is_none_or(|at| now - at > *tried_for));
                if state.failures >= MAX_FAILURES {
                    state.open.get_or_insert_with(|| failure.clone());
                }
            }
        }
    }

    pub(crate) fn is_failing(&self, worker: &str) -> bool {
        self.workers.get(worker).is_some_and(|state| state.failures > 0 || state.open.is_some())
    }

    pub(crate) fn refusal(&self, worker: &str) -> Option<&Failure> {
        self.quota_spent.as_ref().or_else(|| self.workers.get(worker)?.open.as_ref())
    }

    /// Why the model is being retried, or has been given up, for people to read.
    pub(crate) fn notices(&self, now: Instant) -> Vec<String> {
        let stopped = |who: &str, Failure { reason, detail }: &Failure| {
            format!("{who}stopped calling {detail} ({reason})")
        };
        let of_workers = self.workers.iter().filter_map(|(name, state)| {
            Some(stopped(&format!("worker {name} "), state.open.as_ref()?))
        });
        let notices: Vec<_> = self
            .quota_spent
            .iter()
            .map(|quota_spent| stopped("", quota_spent))
            .chain(of_workers)
            .collect();
        let lasting = self
            .first_error
            .iter()
            .filter(|(_, since)| notices.is_empty() && now > *since + NOTICE_AFTER);
        let retrying: Vec<_> = lasting.map(|(detail, _)| format!("retrying {detail}")).collect();
        [notices, retrying].concat()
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
        let (mut breaker, start) = (CircuitBreaker::default(), Instant::now());
        let gave_up = failed(Reason::Unavailable, FailureScope::GaveUp(30 * SECOND));
        breaker.learn(
            "a",
            &Outcome::Served { usage: None, served_by: None, host: None, reply: None },
            start,
        );
        for (at, open) in [(10, false), (40, true)] {
            (0..MAX_FAILURES).for_each(|_| breaker.learn("a", &gave_up, start + at * SECOND));
            assert_eq!(breaker.refusal("a").is_some(), open);
        }
        assert_eq!(breaker.refusal("b"), None);
    }

    #[test]
    fn a_refused_key_is_one_workers_and_a_spent_quota_is_everyones() {
        for (reason, everyones) in [(Reason::Rejected, false), (Reason::Quota, true)] {
            let mut breaker = CircuitBreaker::default();
            breaker.learn("a", &failed(reason, FailureScope::Fatal), Instant::now());
            assert_eq!(
                [breaker.refusal("a").is_some(), breaker.refusal("b").is_some()],
                [true, everyones]
            );
        }
    }

    #[test]
    fn errors_are_reported_once_they_have_lasted() {
        let (mut breaker, now) = (CircuitBreaker::default(), Instant::now());
        breaker.learn("a", &failed(Reason::Unavailable, FailureScope::Retrying), now);
        assert!(breaker.notices(now + SECOND).is_empty());
        assert_eq!(breaker.notices(now + 6 * SECOND), ["retrying m"]);
    }
}
