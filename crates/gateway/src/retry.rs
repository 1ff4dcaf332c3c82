//! The retry policy: what follows a 429, a time-out or another error.
//!
//! `wire::errors` gives each response its class, and `limits` slows the whole account after a 429.

use std::time::Duration;

use memsweep_domain::call::{Bill, FailureScope, Outcome};
use memsweep_domain::{Failure, Reason};

const INITIAL_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A time-out takes long and may be billed, so it gets fewer tries than other faults.
const MAX_TIMEOUTS: u32 = 3;
/// A rate limit that lasts longer than this counts as a spent quota.
const MAX_THROTTLE_WAIT: Duration = Duration::from_mins(15);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CallError {
    pub(crate) class: ErrorClass,
    /// What the call ends with, if it ends here.
    pub(crate) failure: Failure,
    pub(crate) bill: Bill,
    pub(crate) wait: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// A rate limit: HTTP 429. The call waits, and uses no attempt.
    Throttled,
    /// Might work next time. Uses one attempt.
    Transient,
    /// This request would fail the same way again.
    Permanent,
    /// Every request to this model will fail until someone acts.
    Fatal,
}

#[derive(Debug, Default)]
pub(crate) struct RetryState {
    failed: u32,
    timed_out: u32,
    throttled: u32,
    throttled_for: Duration,
}

impl RetryState {
    /// Gives the outcome to record, and either the wait before the next try or the final failure.
    pub(crate) fn after(
        &mut self,
        call_error: CallError,
        attempts: u32,
        elapsed: Duration,
    ) -> (Outcome, Result<Duration, Failure>) {
        let CallError { class, mut failure, bill, wait } = call_error;
        let asked = wait.unwrap_or_default();
        let scope = match class {
            ErrorClass::Permanent => FailureScope::None,
            ErrorClass::Fatal => FailureScope::Fatal,
            ErrorClass::Throttled if asked > MAX_THROTTLE_WAIT => {
                let asked = humantime::format_duration(Duration::from_secs(asked.as_secs()));
                failure.detail = format!("{}; it asks for a wait of {asked}", failure.detail);
                FailureScope::Fatal
            }
            ErrorClass::Throttled if self.throttled_for > MAX_THROTTLE_WAIT => {
                FailureScope::GaveUp(elapsed)
            }
            ErrorClass::Throttled => {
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
            ErrorClass::Transient => {
                let wait = asked.min(MAX_THROTTLE_WAIT).max(backoff(self.failed));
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

/// Exponential, with jitter of up to half, so that calls that failed together retry apart.
fn backoff(retries: u32) -> Duration {
    let doubled = INITIAL_BACKOFF.saturating_mul(2u32.saturating_pow(retries));
    doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many times a request is sent if it always meets the same error.
    fn sent(class: ErrorClass, reason: Reason, wait: Option<Duration>) -> usize {
        let call_error =
            CallError { class, failure: Failure::new(reason, ""), bill: Bill::None, wait };
        let mut retries = RetryState::default();
        (1..10_000)
            .find(|_| retries.after(call_error.clone(), 12, Duration::ZERO).1.is_err())
            .unwrap()
    }

    #[test]
    fn faults_use_attempts_and_time_outs_get_fewer() {
        assert_eq!(sent(ErrorClass::Transient, Reason::Unavailable, None), 12);
        assert_eq!(sent(ErrorClass::Transient, Reason::Timeout, None), 3);
    }

    #[test]
    fn waiting_for_a_limit_uses_no_attempt_but_does_end() {
        assert_eq!(sent(ErrorClass::Throttled, Reason::Quota, Some(Duration::from_secs(10))), 92);
    }

    #[test]
    fn a_wait_of_days_is_a_spent_quota() {
        assert_eq!(sent(ErrorClass::Throttled, Reason::Quota, Some(Duration::from_hours(114))), 1);
    }
}
