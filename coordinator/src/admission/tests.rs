use std::num::NonZeroU32;
use std::time::Duration;

use memsweep_domain::call::{Bill, CallError, ErrorClass};
use memsweep_domain::model::{Limits, Provider, TokenRule};
use memsweep_domain::money::{Price, Rates, Usage, Usd};
use memsweep_gateway::Payer;
use memsweep_planner::budget::Caps;
use oneshot::Receiver;

use super::*;

const SECOND: Duration = Duration::from_secs(1);
/// A call reserves 10 and costs 3, at one unit a token.
const RESERVED: Usd = Usd(10);
const COST: Usd = Usd(3);

struct Fixture {
    ledger: Ledger,
    admission: AdmissionControl,
    now: Instant,
    /// The leases that have ended.
    ended: Vec<u64>,
}

impl Workers for Vec<u64> {
    fn wants(&self, call: &CallContext) -> bool {
        !self.contains(&call.lease)
    }

    fn serving(&self, _: u64, _: &str) -> Vec<String> {
        vec!["w".into()]
    }
}

impl Fixture {
    fn payer(name: &str, concurrency: u32) -> Payer {
        let provider = Provider {
            origin: "http://127.0.0.1".parse().unwrap(),
            api_key_env: None,
            limits: Limits { concurrency: NonZeroU32::new(concurrency), ..Limits::default() },
            model_limits: [].into(),
            served_as: [].into(),
            model_options: [].into(),
            token_rule: TokenRule::default(),
            unpriced: false,
            timeout: SECOND,
            index_timeout: SECOND,
            outage_timeout: None,
            batch_poll: None,
            attempts: NonZeroU32::MIN,
        };
        let rates = Rates { input: Usd(1_000_000), ..Rates::default() };
        Payer {
            name: name.into(),
            models: Vec::new(),
            providers: [("p".into(), provider)].into(),
            prices: [("p/m".into(), Price { rates, ..Price::default() })].into(),
        }
    }

    fn new(concurrency: u32, cap: Option<Usd>) -> Self {
        let (ledger, admission) = (Ledger::scratch().unwrap(), AdmissionControl::default());
        let mut it = Self { ledger, admission, now: Instant::now(), ended: Vec::new() };
        it.start(1, "s", concurrency, cap);
        it
    }

    fn start(&mut self, revision: RevisionId, name: &str, concurrency: u32, cap: Option<Usd>) {
        self.ledger.add_payer(name).unwrap();
        let budget = Budget::new(Self::payer(name, concurrency), Caps::standalone(cap));
        self.admission.start(revision, budget, 0);
    }

    fn context(revision: RevisionId, lease: u64) -> CallContext {
        let (worker, lane) = ("w".into(), "lane".into());
        CallContext {
            revision,
            job: Key([0; 32]),
            lease,
            worker,
            lane,
            kind: None,
            is_critical: false,
        }
    }

    fn request(&mut self, lease: u64, key: u8) -> Receiver<Answer> {
        let context = Self::context(1, lease);
        let request = CallRequest::new(Key([key; 32]), "p/m".parse().unwrap(), 10, 0);
        let (reply, answer) = oneshot::channel();
        let call = PendingCall { context, nonce: key.into(), request, worker_slots: None, reply };
        let decision = self.admission.request(&self.ledger, call, Vec::new(), self.now).unwrap();
        decision.into_iter().for_each(Decision::send);
        self.admit();
        answer
    }

    fn admit(&mut self) {
        let decisions = self.admission.admit(&self.ledger, self.now, &self.ended).unwrap();
        decisions.into_iter().for_each(Decision::send);
    }

    fn record(&mut self, call: u64, outcome: Outcome) -> Recorded {
        let mut receipt = Receipt {
            duration: SECOND,
            waited: SECOND,
            advertised: Limits::default(),
            request_id: None,
            outcome,
        };
        let recorded =
            self.admission.record(&self.ledger, call, &mut receipt, self.now, |_, _| true);
        self.admit();
        recorded.unwrap().0
    }

    fn charged(&self) -> Usd {
        self.ledger.totals("s").unwrap().charged
    }
}

fn served() -> Outcome {
    let usage = Some(Usage { input_tokens: 3, ..Usage::default() });
    Outcome::Served { usage, served_by: None, host: None, reply: Some(b"reply".into()) }
}

pub(super) fn throttled(wait: Duration) -> Outcome {
    let failure = Failure::new(Reason::Quota, "slow down");
    Outcome::Failed(CallError { class: ErrorClass::Throttled, failure, bill: Bill::None, wait })
}

fn granted(answer: &mut Receiver<Answer>) -> u64 {
    match answer.try_recv() {
        Ok(Ok(Admission::Granted(grant))) => grant.call,
        other => panic!("{other:?}"),
    }
}

fn refused(answer: &mut Receiver<Answer>) -> Reason {
    answer.try_recv().unwrap().unwrap_err().reason
}

#[test]
fn an_admitted_call_outlives_its_lease_and_a_waiting_one_does_not() {
    let mut it = Fixture::new(1, None);
    let call = granted(&mut it.request(1, 1));
    let (mut same_lease, mut same_request) = (it.request(1, 2), it.request(2, 1));
    it.ended.push(1);
    it.admit();
    assert!(same_request.is_empty(), "the call still holds the only slot");
    assert_eq!(it.ledger.reserved("s").unwrap(), RESERVED);

    assert_eq!(it.record(call, served()).cost, Some(COST));
    assert_eq!((it.charged(), it.ledger.totals("s").unwrap().calls), (COST, 1));
    assert_eq!(refused(&mut same_lease), Reason::Pending);
    assert_eq!(same_request.try_recv().unwrap(), Ok(Admission::Kept(b"reply".into())));
}

#[test]
fn an_abandoned_call_frees_its_slot_and_stays_charged_unless_it_was_never_sent() {
    for (never_sent, charged) in [(true, Usd(0)), (false, RESERVED)] {
        let mut it = Fixture::new(1, None);
        granted(&mut it.request(1, 1));
        it.admission.abandon(&it.ledger, 1, never_sent).unwrap();
        assert_eq!(it.charged(), charged);
        granted(&mut it.request(2, 1));
    }
}

#[test]
fn asking_twice_opens_one_call_and_another_job_waits_for_its_reply() {
    let mut it = Fixture::new(9, None);
    let call = granted(&mut it.request(1, 1));
    assert_eq!(granted(&mut it.request(1, 1)), call);
    assert!(it.request(2, 1).is_empty());
    assert_eq!(it.charged(), RESERVED);
}

#[test]
fn a_call_waits_for_reserved_money_and_is_refused_only_when_none_is_reserved() {
    let mut it = Fixture::new(9, Some(Usd(15)));
    let first = granted(&mut it.request(1, 1));
    let (mut second, mut third) = (it.request(1, 2), it.request(1, 3));
    assert!(second.is_empty());
    it.record(first, served());
    assert!(third.is_empty());
    it.record(granted(&mut second), served());
    assert_eq!(refused(&mut third), Reason::Budget);
    assert!(it.admission.budget(1).unwrap().exhausted().is_some());
}

#[test]
fn open_calls_reserve_no_more_than_a_third_of_what_is_left() {
    let mut it = Fixture::new(99, Some(Usd(100)));
    let answers: Vec<_> = (0..9).map(|key| it.request(1, key)).collect();
    assert_eq!(answers.iter().filter(|answer| !answer.is_empty()).count(), 3);
}

#[test]
fn a_429_with_a_long_wait_holds_back_other_calls() {
    let mut it = Fixture::new(9, None);
    let call = granted(&mut it.request(1, 1));
    it.record(call, throttled(5 * SECOND));
    let mut next = it.request(2, 2);
    assert!(next.is_empty());
    it.now += 5 * SECOND;
    it.admit();
    granted(&mut next);
}

#[test]
fn a_call_that_a_slow_sweep_holds_goes_in_the_turn_of_another_that_wants_it_and_can_pay() {
    let mut it = Fixture::new(1, None);
    it.start(2, "poor", 9, Some(Usd(1)));
    it.start(3, "fast", 9, None);
    granted(&mut it.request(1, 1));
    let mut shared = it.request(2, 2);
    it.admission.follow(&Fixture::context(2, 2));
    it.admit();
    assert!(shared.is_empty(), "a follower's budget fails nobody else's job");

    it.admission.follow(&Fixture::context(3, 2));
    it.admit();
    it.record(granted(&mut shared), served());
    assert_eq!((it.charged(), it.ledger.totals("fast").unwrap().paid), (RESERVED, COST));
}

#[test]
fn the_waiting_calls_of_a_sweep_that_ends_are_answered() {
    let mut it = Fixture::new(1, None);
    granted(&mut it.request(1, 1));
    let mut waiting = it.request(2, 2);
    it.admission.stop(1);
    it.admit();
    assert_eq!(refused(&mut waiting), Reason::Pending);
}
