//! A crew's books: kept replies, the budget and the rate limits, over a store's ledger.

use std::collections::HashMap;
use std::fs;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_data::{is_uncertain, price_as_served};
use memsweep_domain::call::{Admission, CallRequest, Charge, Grant, Outcome, Receipt, Recorded};
use memsweep_domain::model::{Limits, ModelName};
use memsweep_domain::money::Usd;
use memsweep_domain::{BadInput, Failure, Key, Reason};
use memsweep_gateway::{CallLedger, InProcessLimiter, Limiter};
use memsweep_store::{Error, Ledger, OpenCall};
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::card::Cost;
use crate::{Crew, Member};

/// A minute and a hundredth, for the difference between our clock and the provider's.
const MINUTE: f64 = 60.6;
/// English has about four bytes to a token. Fewer errs on the side of the limit.
const BYTES_PER_TOKEN: f64 = 3.5;

pub(crate) struct Accounts {
    ledger: Mutex<Ledger>,
    /// The name that calls are booked under, and that the budget is for.
    payer: String,
    /// What the calls are tied to, whether they are made or were kept.
    set: Key,
    budget: Option<Usd>,
    /// The limits that each model's latest reply stated.
    stated: Mutex<HashMap<ModelName, Limits>>,
    limiter: InProcessLimiter,
    recorded: Notify,
    stop: CancellationToken,
    /// Why the crew stopped, unless it was told to.
    cause: OnceLock<Failure>,
}

/// The books, as one member's calls see them.
pub(crate) struct Page<'a> {
    accounts: &'a Accounts,
    member: &'a Member,
}

impl Accounts {
    pub(crate) fn open(crew: &Crew, payer: String, set: Key) -> Result<Self, Error> {
        let ledger = Ledger::write(&crew.store)?;
        ledger.add_payer(&payer)?;
        let budget = standing_budget(crew, &payer)?;
        // They were in flight at a crash, and may be billed.
        abandon_open_calls(&ledger, false)?;
        Ok(Self {
            ledger: Mutex::new(ledger),
            payer,
            set,
            budget,
            stated: Mutex::default(),
            limiter: InProcessLimiter::default(),
            recorded: Notify::new(),
            stop: crew.stop.child_token(),
            cause: OnceLock::new(),
        })
    }

    /// What the set's replies cost, whenever they were paid for, and all that its seed has cost.
    pub(crate) fn close(self) -> Result<(Cost, memsweep_store::Cost), Error> {
        let ledger = self.ledger();
        // Every call that was sent has been recorded, so these were stopped at the last moment.
        abandon_open_calls(&ledger, true)?;
        Ok((Cost::of(&ledger.served_to(self.set, &self.payer)?), ledger.cost(&self.payer)?))
    }

    pub(crate) fn of<'a>(&'a self, member: &'a Member) -> Page<'a> {
        Page { accounts: self, member }
    }

    /// Lets nothing more be sent, and gives the first cause of that.
    pub(crate) fn halt(&self, failure: Failure) -> Failure {
        let cause = self.cause.get_or_init(|| failure).clone();
        self.stop.cancel();
        cause
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stated(&self) -> MutexGuard<'_, HashMap<ModelName, Limits>> {
        self.stated.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A cap is for all runs, so one that is not given again stands. The highest amount is no cap.
fn standing_budget(crew: &Crew, payer: &str) -> Result<Option<Usd>, Error> {
    let file = crew.store.join(format!("budget-{:.16}", Key::of("payer", &payer)));
    if let Some(budget) = crew.budget {
        fs::write(&file, budget.0.to_string())?;
    }
    let kept = file.exists().then(|| fs::read_to_string(&file)).transpose()?;
    let budget = kept.map(|kept| Usd(kept.parse().unwrap_or(0))).filter(|it| *it < Usd::MAX);
    let mut members = crew.graders.iter().chain([&crew.writer]).filter(|_| budget.is_some());
    match members.find(|member| member.price.is_none() && !member.provider.unpriced) {
        Some(Member { model, .. }) => {
            let cause =
                format!("this set's budget cannot hold while `{}` has no price", model.name);
            Err(BadInput::new(cause).hint("give it one, or add --budget-usd none").into())
        }
        None => Ok(budget),
    }
}

fn abandon_open_calls(ledger: &Ledger, never_sent: bool) -> Result<(), Error> {
    ledger.open_calls()?.iter().try_for_each(|(call, _)| ledger.abandon_call(*call, never_sent))
}

impl Page<'_> {
    /// The reply that was paid for before, if there is one.
    fn kept(&self, intent: &CallRequest) -> Result<Option<Vec<u8>>, Failure> {
        let reply = self.accounts.ledger().use_kept_reply(self.accounts.set, intent.key);
        match reply.map_err(Failure::internal)? {
            Some(reply) if reply.is_empty() => {
                Err(Failure::new(Reason::EmptyReply, "it was empty before"))
            }
            reply => Ok(reply.filter(|_| !intent.skip_kept)),
        }
    }

    /// The call's number. `None` if it must wait for the budget that open calls hold.
    fn book(
        &self,
        ledger: &Ledger,
        intent: &CallRequest,
    ) -> Result<Option<Result<u64, Failure>>, Error> {
        let (Accounts { payer, set, budget, .. }, price) =
            (self.accounts, self.member.price.as_ref());
        let markup = match price.filter(|price| is_uncertain(&self.member.model, price)) {
            Some(price) => ledger.markup(payer, &intent.model, price)?,
            None => Some(1.0),
        };
        // One call finds out what the model really costs before others are reserved for.
        if markup.is_none() && budget.is_some() && ledger.reserved(payer)? > Usd(0) {
            return Ok(None);
        }
        let most = price.map_or(Usd(0), |price| price.most(intent.prompt_bytes, intent.output_cap));
        let most = most.times(markup.unwrap_or(1.0));
        let charged = ledger.charged(payer)?;
        if let Some(budget) = budget.filter(|budget| charged + most > *budget) {
            let left = budget - charged;
            let detail = format!("a call may cost up to {most}, and {left} is left of the budget");
            let refusal = Err(Failure::new(Reason::Budget, detail));
            return Ok((ledger.reserved(payer)? == Usd(0)).then_some(refusal));
        }
        let call = OpenCall {
            sweep: payer.clone(),
            job: *set,
            lease: 0,
            nonce: 0,
            key: intent.key,
            account: self.member.provider.account(),
            model: intent.model.clone(),
            prompt_bytes: intent.prompt_bytes,
        };
        Ok(Some(Ok(ledger.open_call(&call, price, most, false)?)))
    }

    /// Prices a call by the model that its reply names.
    fn reprice(&self, ledger: &Ledger, call: u64, outcome: &Outcome) -> Result<(), Error> {
        let Member { model, price, .. } = self.member;
        let (Some(price), Outcome::Served { served_by: Some(name), usage, .. }) = (price, outcome)
        else {
            return Ok(());
        };
        let actual = price_as_served(model, price, name);
        let is_known = actual.is_some() || usage.is_some_and(|usage| usage.stated_cost.is_some());
        if !is_known && self.accounts.budget.is_some() {
            let detail = format!("`{}` is served by `{name}`, which has no price", model.name);
            self.accounts.halt(Failure::new(Reason::Budget, detail));
        }
        ledger.reprice_call(call, actual.as_ref())
    }

    /// What a call owes each rate limit: the account's, the model's, and what replies have stated.
    fn charges(&self, intent: &CallRequest) -> Vec<Charge> {
        let (provider, model) = (&self.member.provider, &intent.model);
        let (input, cap) =
            (f64::from(intent.prompt_bytes) / BYTES_PER_TOKEN, intent.output_cap.into());
        let output = provider.token_rule.output(cap, cap);
        let groups = [
            ("all", Some(provider.limits)),
            (&model.id, provider.model_limits.get(&model.id).copied()),
            ("stated", self.accounts.stated().get(model).copied()),
        ];
        let mut charges = Vec::new();
        for (group, limits) in groups {
            for (unit, limit, amount) in limits.unwrap_or_default().rates(1.0, input, output) {
                charges.extend(limit.map(|limit| Charge {
                    bucket: format!("{} {group} {limit} {unit}", provider.account()),
                    time: Duration::from_secs_f64(amount * MINUTE / limit.get() as f64),
                }));
            }
        }
        charges
    }
}

#[async_trait]
impl CallLedger for Page<'_> {
    async fn open(&self, intent: &CallRequest) -> Result<Admission, Failure> {
        if let Some(reply) = self.kept(intent)? {
            return Ok(Admission::Kept(reply));
        }
        // It waits for its turn before it is booked, since a crash leaves booked calls charged.
        sleep(self.accounts.limiter.reserve(&self.charges(intent)).await).await;
        loop {
            let recorded = self.accounts.recorded.notified();
            let booked = {
                let ledger = self.accounts.ledger();
                ledger.atomically(|| self.book(&ledger, intent))
            };
            match booked.map_err(Failure::internal)? {
                Some(call) => {
                    return Ok(Admission::Granted(Grant { call: call?, charges: Vec::new() }));
                }
                None => recorded.await,
            }
        }
    }

    async fn may_send(&self) -> Result<(), Failure> {
        Ok(())
    }

    async fn record(&self, call: u64, mut receipt: Receipt) -> Result<Recorded, Failure> {
        // An empty reply decides what is asked next as any other does, so it is kept too.
        if let Outcome::Served { reply, .. } = &mut receipt.outcome {
            reply.get_or_insert_default();
        }
        if receipt.advertised != Limits::default() {
            self.accounts.stated().insert(self.member.model.name.clone(), receipt.advertised);
        }
        let ledger = self.accounts.ledger();
        let cost = (self.reprice(&ledger, call, &receipt.outcome))
            .and_then(|()| ledger.record_call(call, &receipt))
            .and_then(|_| ledger.cost_of_call(call));
        self.accounts.recorded.notify_waiters();
        Ok(Recorded { cost: cost.map_err(Failure::internal)?, discarded: None })
    }

    async fn interrupted(&self) -> Failure {
        self.accounts.stop.cancelled().await;
        Failure::new(Reason::Pending, "it was told to stop")
    }
}
