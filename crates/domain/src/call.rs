//! One request to a provider, as the ledger records it.
//!
//! A worker states its [`CallRequest`] and is given a kept reply or a [`Grant`]. It sends the request
//! and hands in a [`Receipt`] before it uses the reply. Each retry is a call of its own.

use std::time::Duration;

use crate::model::{Limits, ModelName};
use crate::money::{Usage, Usd};
use crate::{Failure, Key};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallRequest {
    /// The hash of endpoint, model, body and repeat. Calls with one key have one reply.
    pub key: Key,
    pub model: ModelName,
    /// The size of the prompt. No tokenizer makes more tokens than bytes, so it bounds the bill.
    pub prompt_bytes: u32,
    pub output_cap: u32,
    /// Names the start of the prompt, if other calls share it and a provider might cache it.
    pub prefix: Option<Key>,
    /// Set when the kept reply has been tried and could not be read.
    pub skip_kept: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Admission {
    /// The same call was paid for before, and this was its reply.
    Kept(Vec<u8>),
    Granted(Grant),
}

/// Permission to make one call. It holds a concurrency slot and a share of the budget until recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub call: u64,
    /// What to pay the limiter before sending.
    pub charges: Vec<Charge>,
}

/// A call's share of one rate limit, as the time that the limit takes to earn it back.
///
/// At 1,200 requests a minute, a request is 50 ms. At 60,000 tokens, 500 tokens are 500 ms.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Charge {
    pub bucket: String,
    /// The call's share of it.
    pub time: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    /// From sending to the end of the reply.
    pub duration: Duration,
    /// How long the request has waited for limits so far, its earlier tries included.
    pub waited: Duration,
    /// The limits that the reply states.
    pub advertised: Limits,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Recorded {
    pub cost: Option<Usd>,
    /// Why its reply must not be used, if it must not.
    pub discarded: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// It did the work and will bill it.
    Served {
        /// `None` if the reply did not say.
        usage: Option<Usage>,
        served_by: Option<String>,
        /// Who ran that model, if the provider is a router.
        host: Option<String>,
        /// `None` if the reply is of no use: that is booked, and never served again.
        reply: Option<Vec<u8>>,
    },
    /// It rate-limited the call, as with a 429, and bills nothing.
    Throttled { wait: Duration, detail: String },
    Failed {
        failure: Failure,
        /// What it may bill for the call anyway.
        bill: Bill,
        /// What this says about other calls to the model.
        scope: FailureScope,
    },
}

impl Outcome {
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Served { usage, .. } => *usage,
            Self::Failed { bill: Bill::Stated(usage), .. } => Some(*usage),
            Self::Failed { .. } | Self::Throttled { .. } => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bill {
    /// Nothing: it was refused, or never arrived.
    None,
    /// Perhaps its prompt, and no more: an error came in place of any reply.
    PromptInDoubt,
    /// Perhaps all that it could, as after a time-out.
    InDoubt,
    /// This, by the provider's own account.
    Stated(Usage),
}

/// What one call's failure says about the calls after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureScope {
    /// Nothing: the fault was in this prompt.
    None,
    /// Nothing yet: it will be tried again.
    Retrying,
    /// Retries ended after this long. If other calls fail too, the model is down.
    GaveUp(Duration),
    /// They will all fail until someone acts: a bad key, an unknown model, a spent quota.
    Fatal,
}
