use memsweep_domain::call::{Bill, CallError, ErrorClass};
use memsweep_domain::money::Usage;
use memsweep_domain::{Failure, Key, Reason};
use serde_json::{Value, json};

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const ACCOUNT: &str = "http://127.0.0.1";

/// A sweep that calls these models, each with its own limits.
fn payer(name: &str, limits: &Value, models: &Value) -> Payer {
    let provider = json!({
        "origin": ACCOUNT, "limits": limits, "model_limits": models, "token_rule": "prompt-and-cap",
        "unpriced": false, "timeout": SECOND, "index_timeout": SECOND, "attempts": 1,
    });
    let model = |id| json!({"name": format!("p/{id}"), "kind": "openai", "base_url": ACCOUNT});
    let models = models.as_object().unwrap().keys().map(model).collect();
    Payer {
        name: name.into(),
        models: serde_json::from_value(models).unwrap(),
        providers: serde_json::from_value(json!({"p": provider})).unwrap(),
        prices: [].into(),
    }
}

/// With sweeps named 0, 1 and so on, which declare these limits and call `m`.
fn account(limits: &[Value]) -> AccountLimits {
    let payers =
        limits.iter().enumerate().map(|(n, it)| payer(&n.to_string(), it, &json!({"m": {}})));
    let mut account = AccountLimits::default();
    account.declare(ACCOUNT, payers.collect::<Vec<_>>().iter());
    account
}

fn slot(sweep: &str) -> Slot<'_> {
    Slot { sweep, worker: "w", model: "m" }
}

fn request(model: &str) -> CallRequest {
    CallRequest::new(Key([0; 32]), format!("p/{model}").parse().unwrap(), 400, 100)
}

fn receipt(advertised: Value, outcome: Outcome) -> Receipt {
    let advertised = serde_json::from_value(advertised).unwrap();
    Receipt { duration: SECOND, waited: SECOND, advertised, request_id: None, outcome }
}

/// The calls to `m` that each sweep gets in 60.6 s, if each asks whenever it may, in this order.
fn calls_in_a_minute<const N: usize>(account: &mut AccountLimits, sweeps: [&str; N]) -> [u32; N] {
    let (start, mut calls) = (Instant::now(), [0; N]);
    for now in (0..6060).map(|step| start + step * SECOND / 100) {
        for (sweep, calls) in sweeps.iter().zip(&mut calls) {
            if account.allows(slot(sweep), None, now) {
                account.charge(ACCOUNT, sweep, &request("m"), false, now);
                *calls += 1;
            }
        }
    }
    calls
}

#[test]
fn a_sweeps_limit_binds_it_alone_and_the_highest_binds_the_account() {
    let rpm = |rpm| json!({"rpm": rpm});
    assert_eq!(calls_in_a_minute(&mut account(&[rpm(30), rpm(500)]), ["0", "1"]), [31, 473]);
    assert_eq!(calls_in_a_minute(&mut account(&[rpm(30), json!({})]), ["0", "1"]), [31, 6060]);
    let shared = calls_in_a_minute(&mut account(&[rpm(500), rpm(500)]), ["0", "1"]);
    assert_eq!(shared.iter().sum::<u32>(), 504);
}

#[test]
fn a_models_limit_is_shared_by_the_sweeps_that_call_it() {
    let limited = |name| payer(name, &json!({}), &json!({"m": {"rpm": 60}}));
    let payers = [limited("0"), limited("1"), payer("2", &json!({}), &json!({"other": {}}))];
    let mut account = AccountLimits::default();
    account.declare(ACCOUNT, payers.iter());
    assert_eq!(calls_in_a_minute(&mut account, ["0", "1"]).iter().sum::<u32>(), 61);
}

#[test]
fn slots_are_counted_for_the_sweep_the_worker_and_the_account() {
    let (mut account, now) =
        (account(&[json!({"concurrency": 1}), json!({"concurrency": 3})]), Instant::now());
    account.acquire(slot("0"));
    assert_eq!(["0", "1"].map(|it| account.allows(slot(it), None, now)), [false, true]);
    assert_eq!(account.bottleneck("0", "m", now), Some(Bottleneck::SweepSlots));
    assert!(!account.allows(slot("1"), Some(1), now));
    assert!(account.allows(Slot { worker: "another", ..slot("1") }, Some(1), now));
    (0..2).for_each(|_| account.acquire(slot("1")));
    assert_eq!(account.bottleneck("1", "m", now), Some(Bottleneck::AccountSlots(3)));
}

#[test]
fn a_sweep_that_declares_nothing_takes_no_slots_from_one_that_declares_many() {
    let mut account = account(&[json!({"concurrency": 100}), json!({})]);
    (0..99).for_each(|_| account.acquire(slot("0")));
    assert!(!account.is_full() && account.allows(slot("0"), None, Instant::now()));
}

#[test]
fn rates_and_token_sizes_are_learned_from_replies() {
    let (mut account, now) = (account(&[json!({})]), Instant::now());
    let charges = |account: &mut AccountLimits, model| {
        let charges = account.charge("a", "0", &request(model), false, now).into_iter();
        charges.map(|it| format!("{}: {:.2?}", it.bucket, it.time)).collect::<Vec<_>>()
    };
    assert!(charges(&mut account, "m").is_empty());
    let usage = Some(Usage { input_tokens: 500, ..Usage::default() });
    let served = Outcome::Served { usage, served_by: None, host: None, reply: None };
    account.learn("m", 1000, &receipt(json!({"tpm": 6000}), served), now);
    assert_eq!(charges(&mut account, "m"), ["a stated 6000 tokens: 3.03s"]);
    assert_eq!(charges(&mut account, "untried"), ["a stated 6000 tokens: 2.02s"]);
}

#[test]
fn a_long_wait_pauses_every_call_to_the_model() {
    let (mut account, now) = (account(&[json!({})]), Instant::now());
    let failure = Failure::new(Reason::Quota, "");
    let error =
        CallError { class: ErrorClass::Throttled, failure, bill: Bill::None, wait: 5 * SECOND };
    account.learn("m", 1, &receipt(json!({}), Outcome::Failed(error)), now);
    assert_eq!([4, 5].map(|it| account.allows(slot("0"), None, now + it * SECOND)), [false, true]);
}

#[test]
fn a_call_is_not_granted_long_before_its_turn_and_a_raised_limit_holds_at_once() {
    let (mut account, now) = (account(&[json!({"rpm": 6})]), Instant::now());
    account.charge(ACCOUNT, "0", &request("m"), false, now);
    assert_eq!([9, 10].map(|it| account.allows(slot("0"), None, now + it * SECOND)), [false, true]);
    account.declare(ACCOUNT, [payer("0", &json!({"rpm": 600}), &json!({"m": {}}))].iter());
    assert!(account.allows(slot("0"), None, now));
}
