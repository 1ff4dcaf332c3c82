//! The retry policy of one run: what follows a 429, a time-out or any other error. No I/O.
//!
//! `wire::errors` classifies each error. A fault then stops only what shares its cause:
//!
//! - a request that fails while others are served uses up its own tries;
//! - a refused parameter stops the requests that send it;
//! - a run of failures opens a [`CircuitBreaker`], for one worker's calls to one model or service.
//!
//! Each run has a policy of its own, so no sweep is stopped by another's errors. The coordinator
//! keeps it, since it covers all workers.

mod breaker;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use memsweep_domain::call::{Bill, CallError, CallRequest, ErrorClass, Outcome, Receipt};
use memsweep_domain::model::{ModelName, Provider};
use memsweep_domain::{Failure, Key, Reason};

use self::breaker::{CircuitBreaker, RetryLimits, final_failure, may_be_billed};

/// How long a lane's calls go without any reply before the user is told, unless replies have been slow.
const MIN_SILENCE: Duration = Duration::from_secs(30);
/// The most tries of a request that may each be billed, or that are each refused.
const MAX_TRIES: u32 = 3;
/// Paid replies of no use, with no good one between them and the provider up, after which such requests stop.
const MAX_UNUSABLE: u32 = 12;
/// A request that has failed this often may be at fault itself, and proves nothing as a probe.
const SUSPECT_AFTER: u32 = 2;

/// What one circuit breaker covers. A refused key or a dead network may be one worker's own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Circuit {
    pub lane: String,
    pub worker: String,
    /// A model as `provider/model`, or a memory service's name. A bridged system's lane has several.
    pub target: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Send,
    /// Send it, to find out whether the provider is back.
    SendAsProbe,
    /// Have its worker find that out with a cheap request.
    RequestProbe,
    Wait,
    Refuse(Failure),
}

/// What has gone wrong with one request, or with one set of parameters.
#[derive(Debug, Default)]
struct Tries {
    failures: u32,
    /// Neither of these two counts a failure during an outage.
    attempts: u32,
    refusals: u32,
    billed: u32,
    failed_at: Option<Instant>,
    throttled_since: Option<Instant>,
    gave_up: Option<Failure>,
}

#[derive(Debug, Default)]
pub struct RetryPolicy {
    breakers: BTreeMap<Circuit, CircuitBreaker>,
    /// By call key, and by the hash of a call's parameters. A success clears both.
    tries: HashMap<Key, Tries>,
    /// The lanes in which a parameter is refused.
    refused_parameters: BTreeMap<String, Failure>,
    /// The circuits' targets that have served the sweep, in this run or an earlier one.
    served: HashSet<String>,
    /// When each circuit's provider was last seen to be up while some circuit was failing.
    seen_up: BTreeMap<Circuit, Instant>,
    /// By lane: when a call last ended, and the longest that a served one has taken.
    replies: HashMap<String, (SystemTime, Duration)>,
}

impl RetryPolicy {
    /// `serving` has the workers that may take the circuit's lane.
    pub fn check(
        &self,
        circuit: &Circuit,
        request: &CallRequest,
        serving: impl FnOnce() -> Vec<String>,
        now: Instant,
    ) -> Action {
        if let Some(failure) = self.gave_up(request) {
            return Action::Refuse(failure.clone());
        }
        let Some(breaker) = self.breakers.get(circuit).filter(|it| it.is_open()) else {
            let asks_first = !request.is_probe && self.follows_outage(circuit, request);
            return if asks_first { Action::RequestProbe } else { Action::Send };
        };
        let is_suspect =
            self.tries.get(&request.key).is_some_and(|it| it.failures >= SUSPECT_AFTER);
        match breaker.is_probe_due(now) {
            _ if request.is_probe => Action::SendAsProbe,
            true if is_suspect || breaker.is_costly() => Action::RequestProbe,
            true => Action::SendAsProbe,
            false if breaker.is_down() && self.has_healthy_worker(&circuit.lane, &serving()) => {
                Action::Refuse(Failure::new(Reason::Pending, "the job is left to another worker"))
            }
            false => breaker.stopped().cloned().map_or(Action::Wait, Action::Refuse),
        }
    }

    pub fn has_breakers(&self) -> bool {
        !self.breakers.is_empty()
    }

    pub fn has_served(&self, circuit: &Circuit) -> bool {
        self.served.contains(&circuit.target)
    }

    pub fn mark_served(&mut self, circuit: &Circuit) {
        self.served.insert(circuit.target.clone());
    }

    /// Follows [`Action::RequestProbe`]. If no probe comes, another worker is asked.
    pub fn probe_requested(&mut self, circuit: &Circuit, now: Instant) {
        self.breakers.entry(circuit.clone()).and_modify(|it| it.probe_requested(now));
    }

    pub fn probe_sent(&mut self, circuit: &Circuit) {
        self.breakers.entry(circuit.clone()).and_modify(CircuitBreaker::probe_sent);
    }

    pub fn probe_lost(&mut self, circuit: &Circuit, now: Instant) {
        self.breakers.entry(circuit.clone()).and_modify(|it| it.probe_ended(now));
    }

    /// Learns from a call's outcome, and gives a failure if its request has no tries left.
    ///
    /// Errors come fast and replies slowly, so a new lane is not taken for dead while `is_busy`
    /// says that it has another call out.
    pub fn learn(
        &mut self,
        circuit: &Circuit,
        request: &CallRequest,
        Receipt { outcome, duration, .. }: &Receipt,
        provider: &Provider,
        is_busy: bool,
        now: Instant,
    ) -> Option<Failure> {
        let mut slowest = self.replies.get(&circuit.lane).map_or(Duration::ZERO, |it| it.1);
        if matches!(outcome, Outcome::Served { .. }) {
            slowest = slowest.max(*duration);
            self.mark_served(circuit);
        }
        self.replies.insert(circuit.lane.clone(), (SystemTime::now(), slowest));
        let limits = RetryLimits {
            attempts: provider.attempts.get(),
            outage_timeout: (is_busy || self.has_served(circuit)).then(|| provider.max_outage()),
        };
        let error = match outcome {
            Outcome::Served { .. } => None,
            Outcome::Failed(error) => Some(error),
        };
        let follows_outage = self.follows_outage(circuit, request);
        let is_down = |it: &CallError| matches!(it.class, ErrorClass::Transient | ErrorClass::Lane);
        if self.has_breakers() && !error.is_some_and(is_down) {
            self.seen_up.insert(circuit.clone(), now);
        }
        let is_lanes =
            |it: &&CallError| !matches!(it.class, ErrorClass::Request | ErrorClass::Parameter);
        let is_outage = if let Some(error) = error.filter(is_lanes) {
            let breaker = self.breakers.entry(circuit.clone());
            let breaker = breaker.or_insert_with(|| CircuitBreaker::new(error.clone(), now));
            let was_open = breaker.is_open();
            breaker.fail(error, request.is_probe, limits, now);
            was_open || follows_outage || breaker.stopped().is_some()
        } else {
            // A call from before the breaker opened says nothing of now.
            if request.is_probe || self.breakers.get(circuit).is_some_and(|it| !it.is_open()) {
                self.breakers.remove(circuit);
            }
            false
        };
        match error {
            Some(error) => self.count(circuit, request, error, is_outage, limits, now),
            None => keys(request).for_each(|key| _ = self.tries.remove(&key)),
        }
        // A write in doubt has to end as that, and as nothing else.
        error.filter(|it| it.failure.reason != Reason::InDoubt).and(self.gave_up(request)).cloned()
    }

    /// Whether a worker is to take no job of a lane for now, since others can and it cannot.
    pub fn bars(&self, worker: &str, lane: &str, serving: &[String], now: Instant) -> bool {
        let mut down = self.down(lane).filter(|(circuit, _)| circuit.worker == worker);
        down.any(|(_, breaker)| !breaker.is_probe_due(now))
            && self.has_healthy_worker(lane, serving)
    }

    /// Why some of a lane's calls are refused until a person acts, if they are.
    pub fn stopped(&self, lane: &str, serving: &[String]) -> Option<&Failure> {
        let stopped = self.down(lane).find_map(|(_, breaker)| breaker.stopped());
        let stopped = stopped.filter(|_| !self.has_healthy_worker(lane, serving));
        stopped.or(self.refused_parameters.get(lane))
    }

    /// What a lane waits for or has given up, for people to read.
    pub fn notices(&self, lane: &str, serving: &[String], now: Instant) -> Vec<String> {
        let has_other = self.has_healthy_worker(lane, serving);
        let breakers = self.breakers.iter().filter(|(circuit, _)| circuit.lane == lane);
        let notices = breakers.filter_map(|(Circuit { worker, .. }, breaker)| {
            let has_left = has_other && breaker.is_down();
            let notice = breaker.notice(has_left, now)?;
            Some(if has_left { format!("worker {worker} {notice}") } else { notice })
        });
        let parameter = self.refused_parameters.get(lane).map(|Failure { detail, .. }| {
            format!("stopped the calls whose parameters are refused by {detail}")
        });
        notices.chain(parameter).collect()
    }

    /// A notice that a lane's oldest call, sent at that time, has had no reply for unusually long.
    pub fn silence(&self, lane: &str, model: &ModelName, sent: SystemTime) -> Option<String> {
        let (last_reply, slowest) =
            self.replies.get(lane).copied().unwrap_or((sent, Duration::ZERO));
        let since = last_reply.max(sent);
        (since.elapsed().ok()? > MIN_SILENCE.max(slowest.saturating_mul(2))).then(|| {
            format!(
                "waiting since {} for {model}: no reply yet",
                humantime::format_rfc3339_seconds(since)
            )
        })
    }

    fn count(
        &mut self,
        circuit: &Circuit,
        request: &CallRequest,
        error: &CallError,
        is_outage: bool,
        limits: RetryLimits,
        now: Instant,
    ) {
        let parameters = request.parameters.filter(|_| error.class == ErrorClass::Parameter);
        // Neither is sent again by the gateway: a write in doubt is looked for, or its memory rebuilt.
        if error.class == ErrorClass::Request || error.failure.reason == Reason::InDoubt {
            return drop(self.tries.remove(&request.key));
        }
        let is_unusable = !is_outage
            && error.class == ErrorClass::Transient
            && matches!(error.bill, Bill::Stated(_));
        if let Some(alike) = request.parameters.filter(|_| is_unusable) {
            let tries = self.tries.entry(alike).or_default();
            tries.billed += 1;
            if tries.billed >= MAX_UNUSABLE {
                tries.gave_up = Some(error.failure.clone());
                self.refused_parameters.insert(circuit.lane.clone(), error.failure.clone());
            }
        }
        let tries = self.tries.entry(parameters.unwrap_or(request.key)).or_default();
        tries.failures =
            tries.failures.saturating_add((error.class != ErrorClass::Throttled).into());
        tries.failed_at = Some(now);
        tries.billed += u32::from(may_be_billed(error));
        let is_over = match error.class {
            ErrorClass::Throttled => {
                limits.is_quota(now - *tries.throttled_since.get_or_insert(now), error.wait)
            }
            ErrorClass::Parameter => tries.failures > 1,
            _ if is_outage => false,
            ErrorClass::Lane => {
                tries.refusals += 1;
                tries.refusals >= MAX_TRIES
            }
            ErrorClass::Transient | ErrorClass::Request => {
                tries.attempts += 1;
                tries.attempts >= limits.attempts
            }
        };
        if is_over || tries.billed >= MAX_TRIES {
            let failure = tries.gave_up.get_or_insert_with(|| final_failure(error));
            if parameters.is_some() {
                self.refused_parameters.insert(circuit.lane.clone(), failure.clone());
            }
        }
    }

    /// Whether a request comes from another worker's outage, which this worker may well share. If it
    /// were simply sent, each worker in turn would use up some of its tries.
    fn follows_outage(&self, circuit: &Circuit, request: &CallRequest) -> bool {
        let Some(tries) = self.tries.get(&request.key).filter(|it| it.failures > 0) else {
            return false;
        };
        let is_other = |it: &Circuit| it.target == circuit.target && it.worker != circuit.worker;
        self.seen_up.get(circuit).copied() <= tries.failed_at
            && self.breakers.iter().any(|(other, breaker)| is_other(other) && breaker.is_open())
    }

    fn gave_up(&self, request: &CallRequest) -> Option<&Failure> {
        keys(request).find_map(|key| self.tries.get(&key)?.gave_up.as_ref())
    }

    fn down(&self, lane: &str) -> impl Iterator<Item = (&Circuit, &CircuitBreaker)> {
        self.breakers
            .iter()
            .filter(move |(circuit, breaker)| circuit.lane == lane && breaker.is_down())
    }

    fn has_healthy_worker(&self, lane: &str, serving: &[String]) -> bool {
        serving.iter().any(|worker| self.down(lane).all(|(circuit, _)| circuit.worker != *worker))
    }
}

fn keys(request: &CallRequest) -> impl Iterator<Item = Key> {
    [request.key].into_iter().chain(request.parameters)
}
