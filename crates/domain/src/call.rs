//! One request to a provider, as the ledger records it.
//!
//! A worker states its [`CallRequest`] and is given a kept reply or a [`Grant`]. It sends the request
//! and hands in a [`Receipt`] before it uses the reply. Each retry is a call of its own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Limits, ModelName};
use crate::money::{Usage, Usd};
use crate::{Failure, Key};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The hash of the request less its prompt. A refused parameter stops the calls that share it.
    pub parameters: Option<Key>,
    /// Set in answer to [`Admission::Probe`].
    pub is_probe: bool,
    /// Whether it would go in a batch.
    pub may_batch: bool,
}

impl CallRequest {
    pub fn new(key: Key, model: ModelName, prompt_bytes: usize, output_cap: u32) -> Self {
        let prompt_bytes = prompt_bytes.try_into().unwrap_or(u32::MAX);
        let (prefix, skip_kept, parameters, is_probe, may_batch) = <_>::default();
        Self {
            key,
            model,
            prompt_bytes,
            output_cap,
            prefix,
            skip_kept,
            parameters,
            is_probe,
            may_batch,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Admission {
    /// The same call was paid for before, and this was its reply.
    Kept(#[serde(skip)] Vec<u8>),
    Granted(Grant),
    /// The provider seems to be down: find out with a cheap request, then ask again.
    Probe,
}

/// Permission to make one call. Until recorded, it holds a share of the budget and, unless it is
/// batched, a concurrency slot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub call: u64,
    /// What to pay the limiter before sending.
    pub charges: Vec<Charge>,
    pub delivery: Delivery,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    #[default]
    Direct,
    NextBatch,
    /// An earlier holder of the call has put it in this one, so only its reply is left to fetch.
    InBatch(Batch),
}

/// A batch as it is journaled, which is just before it is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// Our own name for it.
    pub tag: Key,
    pub lines: usize,
    /// The provider's. Without it, nobody knows whether the batch was made.
    pub id: Option<String>,
    /// The time since it was journaled.
    pub age: Duration,
}

/// A call's share of one rate limit, as the time that the limit takes to earn it back.
///
/// At 1,200 requests a minute, a request is 50 ms. At 60,000 tokens, 500 tokens are 500 ms.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub bucket: String,
    /// The call's share of it.
    pub time: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// From sending to the end of the reply. Zero in a batch, where a call has no time of its own.
    pub duration: Duration,
    /// How long the request has waited for limits so far, its earlier tries included.
    pub waited: Duration,
    /// The limits that the reply states.
    pub advertised: Limits,
    /// What the provider calls it, as on an invoice.
    pub request_id: Option<String>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recorded {
    pub cost: Option<Usd>,
    /// Set if the request ends here: it has no tries left, or its reply must not be used.
    pub failure: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It did the work and will bill it.
    Served {
        /// `None` if the reply did not say.
        usage: Option<Usage>,
        served_by: Option<String>,
        /// Who ran that model, if the provider is a router.
        host: Option<String>,
        /// `None` if the reply is of no use: that is booked, and never served again.
        #[serde(skip)]
        reply: Option<Vec<u8>>,
    },
    Failed(CallError),
}

impl Outcome {
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Served { usage, .. } => *usage,
            Self::Failed(CallError { bill: Bill::Stated(usage), .. }) => Some(*usage),
            Self::Failed(_) => None,
        }
    }

    /// The wait that the provider asked for, if it rate-limited the call.
    pub fn throttled(&self) -> Option<Duration> {
        match self {
            Self::Failed(CallError { class: ErrorClass::Throttled, wait, .. }) => Some(*wait),
            _ => None,
        }
    }
}

/// Why a call gave no reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallError {
    pub class: ErrorClass,
    /// What the request ends with, if it ends here.
    pub failure: Failure,
    /// What the provider may bill for the call anyway.
    pub bill: Bill,
    /// How long the provider asked us to wait. Zero if it did not say.
    pub wait: Duration,
}

/// Whose fault an error is. The gateway's `RetryPolicy` acts on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorClass {
    /// A rate limit: HTTP 429.
    Throttled,
    /// The provider or the network failed, and may work next time.
    Transient,
    /// This request would fail the same way again, as when it is too long.
    Request,
    /// The provider refuses a parameter, and so all requests that send it.
    Parameter,
    /// It refuses the key, the model or the address, or the quota is spent.
    Lane,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
