//! What one run may spend.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use itertools::Itertools;
use memsweep_domain::job::Stage;
use memsweep_domain::model::{ModelName, WireFormat};
use memsweep_domain::money::{Price, Tier, Usage, Usd};
use memsweep_domain::{Day, Failure, Key};
use memsweep_gateway::Payer;
use memsweep_planner::budget::{Cap, Caps, Room};
use memsweep_planner::{Ceiling, Ceilings};
use memsweep_store::{Ledger, OpenCall, Result, Revision};

use super::served_models::ServedModels;

/// The share of what a cap still allows that open calls may have reserved. If they are all lost at
/// once, as when connections are reset, that much stays held.
const MAX_RESERVED_SHARE: f64 = 1.0 / 3.0;
/// How long jobs get to pick up the calls that were left in a batch, whose true cost will free money.
const PICK_UP_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reserved {
    usd: Usd,
    /// Whether it counts against the operator's ceilings.
    is_operator_priced: bool,
}

pub(super) enum Reservation {
    /// The call is open in the ledger under this number.
    Made(u64, Reserved),
    /// It may fit once an open call has been recorded.
    Wait,
    Refused(Failure),
}

#[derive(Debug)]
pub(crate) struct Budget {
    pub(super) payer: Payer,
    pub(super) owner: Option<String>,
    pub(super) caps: Caps,
    /// By model: a price that takes over on a day still to come.
    later_prices: BTreeMap<String, (Day, Price)>,
    /// The models whose calls count against the operator's ceiling.
    operator_priced: HashSet<ModelName>,
    /// Whether a reply is discarded when another model than before has served it.
    pins_models: bool,
    served: ServedModels,
    /// Set once a call has not fitted. What is left then goes to judging the answers already bought.
    exhausted: Option<Failure>,
    /// Since when calls have not fitted, with none open to wait for.
    short_since: Option<Instant>,
}

impl Budget {
    pub(crate) fn new(payer: Payer, caps: Caps) -> Self {
        Self {
            payer,
            owner: None,
            caps,
            later_prices: BTreeMap::new(),
            operator_priced: HashSet::new(),
            pins_models: false,
            served: ServedModels::default(),
            exhausted: None,
            short_since: None,
        }
    }

    pub(crate) fn of_sweep(
        revision: &Revision,
        owner: Option<String>,
        ceilings: &Ceilings,
    ) -> Self {
        let mut plan = revision.plan.clone();
        ceilings.apply(&mut plan);
        let payer = Payer {
            name: plan.name.clone(),
            models: plan.models().cloned().collect(),
            providers: plan.providers.clone(),
            prices: plan.prices.clone(),
        };
        let operator_priced = plan
            .models()
            .flat_map(|model| model.names().filter(|name| ceilings.price_of(model, name).is_some()))
            .collect();
        let caps = Caps::new(&plan, owner.as_deref(), revision.run_cap, ceilings);
        let later_prices = plan.later_prices.clone();
        Self { owner, later_prices, operator_priced, pins_models: true, ..Self::new(payer, caps) }
    }

    /// Takes the caps, limits and prices of another, and keeps what replies have taught it.
    pub(super) fn update(&mut self, new: Self) {
        let Self { served, exhausted, .. } = std::mem::replace(self, new);
        (self.served, self.exhausted) = (served, exhausted);
    }

    pub(crate) fn exhausted(&self) -> Option<&Failure> {
        self.exhausted.as_ref()
    }

    /// Why a model is called no more, as when another has taken its name.
    pub(crate) fn stopped(&self, model: &ModelName) -> Option<&Failure> {
        self.served.stopped(model)
    }

    /// What is left under the tightest cap, at the plan's prices, as estimates are.
    pub(crate) fn left(&self, ledger: &Ledger) -> Result<Usd> {
        let room = self.caps.tightest(ledger, &self.payer.name, true)?;
        Ok(room.map_or(Usd::MAX, |room| room.left.times(self.served.max_markup().recip())))
    }

    /// Why it has stopped the sweep, or calls to some of its models.
    pub(crate) fn notices(&self) -> impl Iterator<Item = String> {
        let stopped = self.exhausted.iter().map(|Failure { detail, .. }| {
            format!(
                "the budget stops the sweep: {detail}. A higher cap, such as --budget-usd gives, \
                 resumes it, and a lower `max_output_tokens` reserves less for each call"
            )
        });
        stopped.chain(self.served.notices().sorted())
    }

    /// Opens a call in the ledger, charged at its highest possible cost, if that fits.
    pub(super) fn reserve<'a>(
        &mut self,
        ledger: &Ledger,
        call: &OpenCall,
        output_cap: u32,
        stage: Option<Stage>,
        open: impl Iterator<Item = (&'a OpenCall, Reserved)> + Clone,
    ) -> Result<Reservation> {
        let exhausted = self.exhausted.as_ref().filter(|_| stage != Some(Stage::Judge));
        if let Some(failure) = exhausted.or(self.served.stopped(&call.model)) {
            return Ok(Reservation::Refused(failure.clone()));
        }
        let due = self.later_prices.extract_if(.., |_, (from, _)| *from <= Day::today());
        self.payer.prices.extend(due.map(|(model, (_, price))| (model, price)));
        let markup = self.served.markup(ledger, &self.payer, &call.model)?;
        // Under a cap, one call finds out what the model really costs before others are reserved for.
        let is_alike =
            |(other, _): (&OpenCall, _)| other.sweep == call.sweep && other.model == call.model;
        if markup.is_none() && !self.caps.is_empty() && open.clone().any(is_alike) {
            return Ok(Reservation::Wait);
        }
        let price = self.payer.price(&call.model).map(|price| as_sent(*price, call));
        let cost = price.map_or(Usd(0), |price| price.most(call.prompt_bytes, output_cap));
        let cost = cost.times(markup.unwrap_or(1.0));
        let is_operator_priced = self.operator_priced.contains(&call.model);
        let room = self.caps.tightest(ledger, &call.sweep, is_operator_priced)?;
        let mut own = open.clone().filter(|(other, _)| other.sweep == call.sweep);
        let is_too_much = |room: &Room| {
            // A batch is not lost with a connection.
            let reserved: Usd = own
                .clone()
                .filter(|(other, _)| !other.is_batched)
                .map(|(_, reserved)| reserved.usd)
                .sum();
            reserved.min(cost) > Usd(0)
                && reserved + cost > (room.left + reserved).times(MAX_RESERVED_SHARE)
        };
        let room = match room {
            Some(room) if !room.fits(cost) || (!call.is_batched && is_too_much(&room)) => room,
            _ => {
                self.short_since = None;
                let number = ledger.open_call(call, price.as_ref(), cost, is_operator_priced)?;
                return Ok(Reservation::Made(number, Reserved { usd: cost, is_operator_priced }));
            }
        };
        // Other sweeps' calls are waited for only if what they have reserved could make the difference.
        let is_under_the_cap = |(other, reserved): &(&OpenCall, Reserved)| {
            let covers = |ceiling: Ceiling| !ceiling.per_owner || other.owner == call.owner;
            reserved.is_operator_priced && matches!(room.cap, Cap::Ceiling(it) if covers(it))
        };
        let may_be_freed: Usd = open.filter(is_under_the_cap).map(|(_, it)| it.usd).sum();
        if own.next().is_some() || (may_be_freed > Usd(0) && cost <= room.left + may_be_freed) {
            self.short_since = None;
            return Ok(Reservation::Wait);
        }
        let has_batch = ledger.has_left_in_batch(&call.sweep)?;
        if has_batch && self.short_since.get_or_insert_with(Instant::now).elapsed() < PICK_UP_TIME {
            return Ok(Reservation::Wait);
        }
        let refusal = match self.exhausted.take() {
            Some(first) => first,
            None => room.refusal(cost, &ledger.cost(&call.sweep)?, has_batch),
        };
        Ok(Reservation::Refused(self.exhausted.insert(refusal).clone()))
    }

    /// Prices a call by the model that its reply names. Gives a failure if the reply must not be used.
    pub(super) fn check_served(
        &mut self,
        ledger: &Ledger,
        call: u64,
        entry @ OpenCall { model: name, .. }: &OpenCall,
        served_by: &str,
        has_job: impl Fn(Key) -> bool,
    ) -> Result<Option<Failure>> {
        let Some(model) = self.payer.model(name) else { return Ok(None) };
        if let Some(price) = self.payer.price(name) {
            let actual = memsweep_data::price_as_served(model, price, served_by);
            if actual != Some(*price) {
                ledger.reprice_call(call, actual.map(|price| as_sent(price, entry)).as_ref())?;
            }
            // A router states each call's cost, and needs no price.
            if actual.is_none() && !self.caps.is_empty() && model.kind != WireFormat::OpenRouter {
                self.served.stop_unpriced(name, served_by);
            }
        }
        if !self.pins_models {
            return Ok(None);
        }
        self.served.check_name(ledger, &self.payer, model, served_by, has_job)
    }

    pub(super) fn learn_cost(&mut self, name: &ModelName, usage: Option<Usage>, cost: Option<Usd>) {
        self.served.learn_cost(&self.payer, name, usage, cost);
    }
}

/// A batch's lines are priced by their route, since a reply may name another tier.
fn as_sent(price: Price, call: &OpenCall) -> Price {
    if call.is_batched { price.in_tier(Tier::Batch) } else { price }
}
