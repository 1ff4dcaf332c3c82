//! A circuit breaker: whether a provider is worth calling. No I/O.
//!
//! ```text
//! closed ── a run of failures ──▶ open ── its time is up ──▶ stopped
//!    ▲                        calls wait                 calls are refused
//!    └──────────────────── a probe is served ◀───────────────┘
//! ```
//!
//! A breaker exists from a first error to the next success, so a healthy lane has none.

use std::time::{Duration, Instant, SystemTime};

use memsweep_domain::call::{Bill, CallError, ErrorClass};
use memsweep_domain::{Failure, Reason};

/// The weight of failures in a row that opens the breaker: four that cost nothing, or two that may
/// have been billed. So it opens before any one request has used its last try.
const THRESHOLD: u32 = 4;
const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(50);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(15);
/// Failed probes after which a refusal, or a lane that has never worked, is believed: about six seconds.
const MAX_PROBES: u32 = 7;
/// Failed probes after which a worker leaves the lane to others. One may be down to its request.
const PROBES_BEFORE_LEAVING: u32 = 2;
/// How long errors go on, with no success, before the user is told.
const NOTICE_AFTER: Duration = Duration::from_secs(5);
/// A rate limit is waited for at least this long, whatever `outage_timeout` is.
const MIN_THROTTLE_TIMEOUT: Duration = Duration::from_mins(15);

/// How long a lane's errors are put up with.
#[derive(Debug, Clone, Copy)]
pub(super) struct RetryLimits {
    pub(super) attempts: u32,
    /// `None` if the lane has never served this sweep, so that its address is probably wrong.
    pub(super) outage_timeout: Option<Duration>,
}

impl RetryLimits {
    /// Whether a rate limit that has lasted this long will end too late, and counts as a spent quota.
    pub(super) fn is_quota(self, lasted: Duration, wait: Duration) -> bool {
        lasted.saturating_add(wait)
            > self.outage_timeout.unwrap_or_default().max(MIN_THROTTLE_TIMEOUT)
    }
}

#[derive(Debug)]
pub(super) struct CircuitBreaker {
    /// The first error of the latest kind. Later ones differ in details, which would repeat the notice.
    error: CallError,
    since: (Instant, SystemTime),
    weight: u32,
    billed: u32,
    failed_probes: u32,
    /// The latest of those that were refused in a row. An outage may end with a stray refusal.
    refused_probes: u32,
    /// `None` while a probe is in flight.
    next_probe: Option<Instant>,
    stopped: Option<Failure>,
}

impl CircuitBreaker {
    pub(super) fn new(error: CallError, now: Instant) -> Self {
        let (since, next_probe) = ((now, SystemTime::now()), Some(now));
        Self {
            error,
            since,
            weight: 0,
            billed: 0,
            failed_probes: 0,
            refused_probes: 0,
            next_probe,
            stopped: None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.weight >= THRESHOLD
    }

    /// Whether the trouble has been confirmed, so that another worker had better take the jobs.
    pub(super) fn is_down(&self) -> bool {
        self.stopped.is_some() || self.failed_probes >= PROBES_BEFORE_LEAVING
    }

    pub(super) fn stopped(&self) -> Option<&Failure> {
        self.stopped.as_ref()
    }

    /// Whether these failures may cost money, so that no real request should be risked as a probe.
    pub(super) fn is_costly(&self) -> bool {
        self.billed >= 2
    }

    pub(super) fn is_probe_due(&self, now: Instant) -> bool {
        self.next_probe.is_some_and(|due| due <= now)
    }

    pub(super) fn probe_requested(&mut self, now: Instant) {
        self.next_probe = Some(now + MAX_PROBE_INTERVAL);
    }

    pub(super) fn probe_sent(&mut self) {
        self.next_probe = None;
    }

    pub(super) fn probe_ended(&mut self, now: Instant) {
        let doubled = MIN_PROBE_INTERVAL.saturating_mul(2u32.saturating_pow(self.failed_probes));
        let interval = if self.stopped.is_some() { MAX_PROBE_INTERVAL } else { doubled };
        self.next_probe = Some(now + interval.min(MAX_PROBE_INTERVAL));
    }

    /// Counts a failure, and stops the lane if waiting is of no more use.
    pub(super) fn fail(
        &mut self,
        error: &CallError,
        is_probe: bool,
        limits: RetryLimits,
        now: Instant,
    ) {
        let is_repeat = self.weight > 0 && self.error.failure == error.failure;
        if (self.error.class, self.error.failure.reason) != (error.class, error.failure.reason) {
            self.error = error.clone();
        }
        let is_billed = may_be_billed(error);
        self.billed = self.billed.saturating_add(is_billed.into());
        self.failed_probes = self.failed_probes.saturating_add(is_probe.into());
        self.refused_probes = match error.class {
            ErrorClass::Lane => self.refused_probes.saturating_add(is_probe.into()),
            _ => 0,
        };
        self.weight = THRESHOLD.min(
            self.weight
                + match error.class {
                    ErrorClass::Throttled => 0,
                    // Another write in doubt could cost another rebuild.
                    _ if error.failure.reason == Reason::InDoubt => THRESHOLD,
                    ErrorClass::Transient if !is_billed => 1,
                    _ => 2,
                },
        );
        let lasted = now - self.since.0;
        let is_over = match (error.class, limits.outage_timeout) {
            (ErrorClass::Throttled, _) => limits.is_quota(lasted, error.wait),
            (ErrorClass::Transient, Some(timeout)) => is_probe && lasted > timeout,
            (ErrorClass::Transient, None) => self.failed_probes >= MAX_PROBES.min(limits.attempts),
            (_, None) if is_repeat => true,
            _ => self.refused_probes >= MAX_PROBES,
        };
        if is_over && self.stopped.is_none() {
            // The calls that are refused from now on are never sent, so they are in no doubt.
            let Failure { reason, detail } = final_failure(error);
            let reason = if reason == Reason::InDoubt { Reason::Unavailable } else { reason };
            (self.stopped, self.weight) = (Some(Failure { reason, detail }), THRESHOLD);
            self.next_probe = self.next_probe.map(|_| now + MAX_PROBE_INTERVAL);
        }
        if is_probe {
            self.probe_ended(now);
        }
    }

    /// What it waits for or has given up, for people to read. `has_left` says that other workers
    /// have taken over.
    pub(super) fn notice(&self, has_left: bool, now: Instant) -> Option<String> {
        let Failure { reason, detail } = self.stopped.as_ref().unwrap_or(&self.error.failure);
        if has_left || self.stopped.is_some() {
            return Some(format!("stopped calling {detail} ({reason})"));
        }
        let since = humantime::format_rfc3339_seconds(self.since.1);
        (now > self.since.0 + NOTICE_AFTER).then(|| format!("waiting since {since} for {detail}"))
    }
}

/// An error inside a 200 says that no reply was written, so it is retried like a 500.
pub(super) fn may_be_billed(error: &CallError) -> bool {
    matches!(error.bill, Bill::InDoubt | Bill::Stated(_))
}

/// An error's failure, with the wait that it asked for if that is why it ends here.
pub(super) fn final_failure(CallError { class, failure, wait, .. }: &CallError) -> Failure {
    if *class != ErrorClass::Throttled || wait.as_secs() == 0 {
        return failure.clone();
    }
    let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
    Failure::new(failure.reason, format!("{}; it asks for a wait of {wait}", failure.detail))
}
