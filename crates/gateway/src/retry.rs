//! What to do when a call does not come back with a reply.

use std::time::Duration;

use memsweep_domain::call::{Bill, FailureScope, Outcome};
use memsweep_domain::{Failure, Reason};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A time-out takes long and may be billed, so it gets fewer tries than other faults.
const MAX_TIMEOUTS: u32 = 3;
/// A limit that does not lift within this time is a spent quota in all but name.
const PATIENCE: Duration = Duration::from_mins(15);

/// Why a call gave no reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Setback {
    pub(crate) class: Class,
    /// What the call ends with, if it ends here.
    pub(crate) failure: Failure,
    pub(crate) bill: Bill,
    /// How long the provider asked us to wait.
    pub(crate) wait: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// The provider asked for patience. Uses no attempt.
    Throttled,
    /// Might work next time. Uses one attempt.
    Transient,
    /// This request would fail the same way again.
    Permanent,
    /// Every request to this model would, until someone acts.
    Hopeless,
}

/// The setbacks that one request has had so far.
#[derive(Debug, Default)]
pub(crate) struct Tries {
    failed: u32,
    timed_out: u32,
    throttled: u32,
    throttled_for: Duration,
}

impl Tries {
    /// Gives the outcome to book, and either the wait before the next try or the final failure.
    pub(crate) fn after(
        &mut self,
        setback: Setback,
        attempts: u32,
        elapsed: Duration,
    ) -> (Outcome, Result<Duration, Failure>) {
        let Setback { class, mut failure, bill, wait } = setback;
        let asked = wait.unwrap_or_default();
        let scope = match class {
            Class::Permanent => FailureScope::None,
            Class::Hopeless => FailureScope::Hopeless,
            Class::Throttled if asked > PATIENCE => {
                let asked = humantime::format_duration(Duration::from_secs(asked.as_secs()));
                failure.detail = format!("{}; it asks for a wait of {asked}", failure.detail);
                FailureScope::Hopeless
            }
            Class::Throttled if self.throttled_for > PATIENCE => FailureScope::GaveUp(elapsed),
            Class::Throttled => {
                let wait = asked.max(backoff(self.throttled));
                self.throttled += 1;
                self.throttled_for += wait;
                let outcome = match bill {
                    Bill::Stated(_) => {
                        Outcome::Failed { failure, bill, scope: FailureScope::Retrying }
                    }
                    Bill::None | Bill::PromptInDoubt | Bill::InDoubt => {
                        Outcome::Throttled { wait: asked, detail: failure.detail }
                    }
                };
                return (outcome, Ok(wait));
            }
            Class::Transient => {
                let wait = asked.min(PATIENCE).max(backoff(self.failed));
                self.failed += 1;
                self.timed_out += u32::from(failure.reason == Reason::Timeout);
                if self.failed < attempts && self.timed_out < MAX_TIMEOUTS {
                    return (
                        Outcome::Failed { failure, bill, scope: FailureScope::Retrying },
                        Ok(wait),
                    );
                }
                FailureScope::GaveUp(elapsed)
            }
        };
        (Outcome::Failed { failure: failure.clone(), bill, scope }, Err(failure))
    }
}

/// Doubles each time, less up to half at random so that calls that failed together come apart.
fn backoff(earlier_tries: u32) -> Duration {
    let doubled = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(earlier_tries));
    doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many times a request is sent if it always meets the same setback.
    fn sent(class: Class, reason: Reason, wait: Option<Duration>) -> usize {
        let setback = Setback { class, failure: Failure::new(reason, ""), bill: Bill::None, wait };
        let mut tries = Tries::default();
        (1..10_000).find(|_| tries.after(setback.clone(), 12, Duration::ZERO).1.is_err()).unwrap()
    }

    #[test]
    fn faults_use_attempts_and_time_outs_get_fewer() {
        assert_eq!(sent(Class::Transient, Reason::Unavailable, None), 12);
        assert_eq!(sent(Class::Transient, Reason::Timeout, None), 3);
    }

    #[test]
    fn waiting_for_a_limit_uses_no_attempt_but_does_end() {
        assert_eq!(sent(Class::Throttled, Reason::Quota, Some(Duration::from_secs(10))), 92);
    }

    #[test]
    fn a_wait_of_days_is_a_spent_quota() {
        assert_eq!(sent(Class::Throttled, Reason::Quota, Some(Duration::from_hours(114))), 1);
    }
}
