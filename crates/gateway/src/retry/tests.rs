use std::num::NonZeroU32;

use memsweep_domain::model::{Limits, TokenRule};
use memsweep_domain::money::Usage;

use super::*;

const TICK: Duration = Duration::from_millis(50);
const HOUR: Duration = Duration::from_hours(1);

fn error(class: ErrorClass, bill: Bill) -> Outcome {
    let failure = Failure::new(Reason::Unavailable, "p/m: no");
    Outcome::Failed(CallError { class, failure, bill, wait: Duration::ZERO })
}

fn down() -> Outcome {
    error(ErrorClass::Transient, Bill::None)
}

fn served() -> Outcome {
    Outcome::Served { usage: None, served_by: None, host: None, reply: None }
}

fn circuit(worker: &str) -> Circuit {
    Circuit { lane: "lane".into(), worker: worker.into(), target: "p/m".into() }
}

fn request(number: u64) -> CallRequest {
    CallRequest::new(Key::of("call", &number), "p/m".parse().unwrap(), 1, 1)
}

/// One worker's calls under a policy, on a clock of their own.
struct Lane {
    policy: RetryPolicy,
    provider: Provider,
    worker: String,
    now: Instant,
    /// When each call was sent, with its request unless that was a cheap probe.
    sent: Vec<(Instant, Option<Key>)>,
}

impl Lane {
    fn new(has_served: bool) -> Self {
        let provider = Provider {
            origin: "http://127.0.0.1".parse().unwrap(),
            api_key_env: None,
            limits: Limits::default(),
            model_limits: [].into(),
            served_as: [].into(),
            model_options: [].into(),
            token_rule: TokenRule::default(),
            unpriced: false,
            timeout: HOUR,
            index_timeout: HOUR,
            outage_timeout: Some(HOUR),
            batch_poll: None,
            attempts: NonZeroU32::new(12).unwrap(),
        };
        let mut policy = RetryPolicy::default();
        if has_served {
            policy.mark_served(&circuit("a"));
        }
        Self { policy, provider, worker: "a".into(), now: Instant::now(), sent: Vec::new() }
    }

    /// Does what the policy says, once. Gives the request's end, if that is it.
    fn step(
        &mut self,
        request: &CallRequest,
        reply: &mut impl FnMut(Instant, Option<Key>) -> Outcome,
    ) -> Option<Result<(), Failure>> {
        let circuit = circuit(&self.worker);
        self.now += TICK;
        let (key, is_probe) = match self.policy.check(&circuit, request, Vec::new, self.now) {
            Action::Wait => return None,
            Action::Refuse(failure) => return Some(Err(failure)),
            Action::Send => (Some(request.key), false),
            Action::SendAsProbe => (Some(request.key), true),
            Action::RequestProbe => (None, true),
        };
        let sent = CallRequest {
            key: key.unwrap_or(Key::of("probe", &self.sent.len())),
            is_probe,
            parameters: key.and(request.parameters),
            ..request.clone()
        };
        self.sent.push((self.now, key));
        let receipt = Receipt {
            request_id: None,
            duration: TICK,
            waited: TICK,
            advertised: Limits::default(),
            outcome: reply(self.now, key),
        };
        let failure = self.policy.learn(&circuit, &sent, &receipt, &self.provider, false, self.now);
        key?;
        failure.map(Err).or(matches!(receipt.outcome, Outcome::Served { .. }).then_some(Ok(())))
    }

    fn call(
        &mut self,
        request: &CallRequest,
        mut reply: impl FnMut(Instant, Option<Key>) -> Outcome,
    ) -> Result<(), Failure> {
        loop {
            if let Some(end) = self.step(request, &mut reply) {
                return end;
            }
        }
    }
}

#[test]
fn any_outage_within_its_timeout_costs_no_request_and_is_probed_at_most_15_s_apart() {
    for seed in 0..100 {
        let (mut random, mut lane) = (fastrand::Rng::with_seed(seed), Lane::new(true));
        let (ends, bill) =
            (lane.now + TICK * random.u32(1..4000), [Bill::None, Bill::InDoubt][random.usize(..2)]);
        let mut reply =
            |now, _| if now < ends { error(ErrorClass::Transient, bill) } else { served() };
        let mut waiting: Vec<_> = (0..random.u64(1..5)).map(request).collect();
        while !waiting.is_empty() {
            let next = random.usize(..waiting.len());
            if let Some(end) = lane.step(&waiting[next], &mut reply) {
                assert_eq!(end, Ok(()), "seed {seed}");
                waiting.remove(next);
            }
        }
        assert!(
            lane.sent.windows(2).all(|it| it[1].0 - it[0].0 <= Duration::from_secs(15)),
            "seed {seed}"
        );
        assert!(lane.sent.len() <= 32, "seed {seed}");
        assert!(!lane.policy.has_breakers());
    }
}

#[test]
fn whatever_the_errors_no_request_is_billed_more_than_three_times() {
    for seed in 0..200 {
        let (mut random, mut lane, mut billed) =
            (fastrand::Rng::with_seed(seed), Lane::new(seed % 2 == 0), 0);
        let _ = lane.call(&request(0), |_, key| {
            let draw = random.u8(..12);
            billed += u32::from(key.is_some() && draw < 6);
            match draw {
                0 => served(),
                1..6 => error(ErrorClass::Transient, Bill::InDoubt),
                6 => error(ErrorClass::Lane, Bill::None),
                7 => error(ErrorClass::Throttled, Bill::None),
                _ => down(),
            }
        });
        assert!(billed <= 3, "seed {seed}");
    }
}

#[test]
fn only_a_lane_that_has_served_waits_for_its_timeout() {
    for (has_served, expected) in [(false, 1..15), (true, 3600..3616)] {
        let mut lane = Lane::new(has_served);
        let began = lane.now;
        assert!(lane.call(&request(0), |_, _| down()).is_err());
        assert!(expected.contains(&(lane.now - began).as_secs()));
        assert!(lane.policy.stopped("lane", &[]).is_some());
    }
}

#[test]
fn a_request_that_fails_while_probes_pass_is_no_outage() {
    let mut lane = Lane::new(true);
    assert!(
        lane.call(&request(0), |_, key| if key.is_some() { down() } else { served() }).is_err()
    );
    assert_eq!(lane.sent.iter().filter(|(_, key)| key.is_some()).count(), 12);
    assert_eq!(lane.call(&request(1), |_, _| served()), Ok(()));
}

#[test]
fn a_refused_parameter_is_believed_the_second_time_and_stops_only_its_requests() {
    let mut lane = Lane::new(true);
    let odd = |number| CallRequest { parameters: Some(Key([1; 32])), ..request(number) };
    assert!(lane.call(&odd(0), |_, _| error(ErrorClass::Parameter, Bill::None)).is_err());
    assert!(lane.call(&odd(1), |_, _| served()).is_err());
    assert_eq!(lane.sent.len(), 2);
    assert_eq!(lane.call(&request(2), |_, _| served()), Ok(()));
}

#[test]
fn a_worker_that_is_refused_leaves_the_lane_to_others_until_a_probe_passes() {
    let (mut lane, both) = (Lane::new(true), ["a".to_owned(), "b".to_owned()]);
    assert!(lane.call(&request(0), |_, _| error(ErrorClass::Lane, Bill::None)).is_err());
    let bars =
        |lane: &Lane| both.each_ref().map(|it| lane.policy.bars(it, "lane", &both, lane.now));
    assert_eq!((bars(&lane), lane.policy.stopped("lane", &both)), ([true, false], None));
    lane.now += Duration::from_secs(15);
    assert_eq!(bars(&lane), [false, false]);
    assert_eq!(lane.call(&request(1), |_, _| served()), Ok(()));
    assert!(lane.policy.notices("lane", &both, lane.now).is_empty());
}

#[test]
fn a_stray_refusal_at_the_end_of_an_outage_is_not_believed() {
    let mut lane = Lane::new(true);
    let mut replies =
        std::iter::repeat_with(down).take(12).chain([error(ErrorClass::Lane, Bill::None)]);
    assert_eq!(lane.call(&request(0), |_, _| replies.next().unwrap_or_else(served)), Ok(()));
}

#[test]
fn replies_that_are_all_paid_for_and_of_no_use_are_soon_asked_for_no_more() {
    let mut lane = Lane::new(true);
    let unusable = || error(ErrorClass::Transient, Bill::Stated(Usage::default()));
    for number in 0..100 {
        let alike = CallRequest { parameters: Some(Key([1; 32])), ..request(number) };
        assert!(
            lane.call(&alike, |_, key| if key.is_some() { unusable() } else { served() }).is_err()
        );
    }
    assert!(lane.sent.iter().filter(|(_, key)| key.is_some()).count() <= 24);
}

#[test]
fn a_request_that_goes_from_worker_to_worker_in_an_outage_keeps_its_tries() {
    for bill in [Bill::None, Bill::InDoubt] {
        let mut lane = Lane::new(true);
        for worker in 0..20 {
            lane.worker = worker.to_string();
            for _ in 0..20 {
                assert_eq!(
                    lane.step(&request(0), &mut |_, _| error(ErrorClass::Transient, bill)),
                    None
                );
            }
        }
        lane.worker = "another".into();
        assert_eq!(lane.call(&request(0), |_, _| served()), Ok(()));
    }
}
