//! Calls, to and from the wire.

use std::num::NonZeroU64;
use std::time::Duration;

use memsweep_domain::Failure;
use memsweep_domain::call::{
    Admission, Bill, CallRequest, Charge, FailureScope, Grant, Outcome, Receipt,
};
use memsweep_domain::model::Limits;
use memsweep_domain::money::Usage;
use tonic::Status;

use crate::v1::{self, failed, open_call_reply, record_call_request};
use crate::{key, micros, money};

impl v1::OpenCallRequest {
    pub fn new(lease: u64, nonce: u32, call: &CallRequest) -> Self {
        let CallRequest { key, ref model, prompt_bytes, output_cap, prefix, skip_kept } = *call;
        let (key, model) = (key.0.to_vec(), model.to_string());
        let prefix = prefix.map(|prefix| prefix.0.to_vec());
        Self { lease, nonce, key, model, prompt_bytes, output_cap, skip_kept, prefix }
    }

    pub fn call(&self) -> Result<CallRequest, Status> {
        let Self { prompt_bytes, output_cap, skip_kept, .. } = *self;
        let model =
            self.model.parse().map_err(|_| Status::invalid_argument("not a model's name"))?;
        let prefix = self.prefix.as_deref().map(key).transpose()?;
        Ok(CallRequest { key: key(&self.key)?, model, prompt_bytes, output_cap, prefix, skip_kept })
    }
}

impl From<Result<Admission, Failure>> for v1::OpenCallReply {
    fn from(admission: Result<Admission, Failure>) -> Self {
        let charge = |Charge { bucket, time }| v1::Charge { bucket, micros: micros(time) };
        let admission = match admission {
            Ok(Admission::Kept(reply)) => open_call_reply::Admission::Kept(reply),
            Ok(Admission::Granted(Grant { call, charges })) => {
                let charges = charges.into_iter().map(charge).collect();
                open_call_reply::Admission::Granted(v1::Grant { call, charges })
            }
            Err(failure) => open_call_reply::Admission::Refused(failure.into()),
        };
        Self { admission: Some(admission) }
    }
}

impl From<v1::OpenCallReply> for Result<Admission, Failure> {
    fn from(reply: v1::OpenCallReply) -> Self {
        let charge =
            |v1::Charge { bucket, micros }| Charge { bucket, time: Duration::from_micros(micros) };
        match reply.admission {
            Some(open_call_reply::Admission::Kept(reply)) => Ok(Admission::Kept(reply)),
            Some(open_call_reply::Admission::Granted(v1::Grant { call, charges })) => {
                let charges = charges.into_iter().map(charge).collect();
                Ok(Admission::Granted(Grant { call, charges }))
            }
            Some(open_call_reply::Admission::Refused(failure)) => Err(failure.into()),
            None => Err(Failure::internal("the coordinator neither granted nor refused a call")),
        }
    }
}

impl v1::RecordCallRequest {
    pub fn new(call: u64, Receipt { duration, waited, advertised, outcome }: Receipt) -> Self {
        let outcome = match outcome {
            Outcome::Served { usage, served_by, host, reply } => {
                let usage = usage.map(Into::into);
                record_call_request::Outcome::Served(v1::Served { usage, served_by, host, reply })
            }
            Outcome::Throttled { wait, detail } => {
                record_call_request::Outcome::Throttled(v1::Throttled {
                    wait_micros: micros(wait),
                    detail,
                })
            }
            Outcome::Failed { failure, bill, scope } => {
                let bill = match bill {
                    Bill::None => None,
                    Bill::PromptInDoubt => Some(failed::Bill::PromptInDoubt(v1::Empty {})),
                    Bill::InDoubt => Some(failed::Bill::InDoubt(v1::Empty {})),
                    Bill::Stated(usage) => Some(failed::Bill::Stated(usage.into())),
                };
                let scope = match scope {
                    FailureScope::None => None,
                    FailureScope::Retrying => Some(failed::Scope::Retrying(v1::Empty {})),
                    FailureScope::GaveUp(after) => Some(failed::Scope::GaveUpMicros(micros(after))),
                    FailureScope::Fatal => Some(failed::Scope::Fatal(v1::Empty {})),
                };
                record_call_request::Outcome::Failed(v1::Failed {
                    failure: Some(failure.into()),
                    bill,
                    scope,
                })
            }
        };
        Self {
            call,
            duration_micros: micros(duration),
            advertised_rpm: advertised.rpm.map_or(0, NonZeroU64::get),
            advertised_tpm: advertised.tpm.map_or(0, NonZeroU64::get),
            advertised_input_tpm: advertised.input_tpm.map_or(0, NonZeroU64::get),
            advertised_output_tpm: advertised.output_tpm.map_or(0, NonZeroU64::get),
            waited_micros: micros(waited),
            outcome: Some(outcome),
        }
    }

    pub fn receipt(self) -> Result<Receipt, Status> {
        let outcome =
            self.outcome.ok_or_else(|| Status::invalid_argument("a call has an outcome"))?;
        let outcome = match outcome {
            record_call_request::Outcome::Served(v1::Served { usage, served_by, host, reply }) => {
                Outcome::Served { usage: usage.map(Into::into), served_by, host, reply }
            }
            record_call_request::Outcome::Throttled(v1::Throttled { wait_micros, detail }) => {
                Outcome::Throttled { wait: Duration::from_micros(wait_micros), detail }
            }
            record_call_request::Outcome::Failed(v1::Failed { failure, bill, scope }) => {
                let bill = match bill {
                    None => Bill::None,
                    Some(failed::Bill::PromptInDoubt(_)) => Bill::PromptInDoubt,
                    Some(failed::Bill::InDoubt(_)) => Bill::InDoubt,
                    Some(failed::Bill::Stated(usage)) => Bill::Stated(usage.into()),
                };
                let scope = match scope {
                    None => FailureScope::None,
                    Some(failed::Scope::Retrying(_)) => FailureScope::Retrying,
                    Some(failed::Scope::GaveUpMicros(after)) => {
                        FailureScope::GaveUp(Duration::from_micros(after))
                    }
                    Some(failed::Scope::Fatal(_)) => FailureScope::Fatal,
                };
                Outcome::Failed { failure: failure.unwrap_or_default().into(), bill, scope }
            }
        };
        let advertised = Limits {
            rpm: NonZeroU64::new(self.advertised_rpm),
            tpm: NonZeroU64::new(self.advertised_tpm),
            input_tpm: NonZeroU64::new(self.advertised_input_tpm),
            output_tpm: NonZeroU64::new(self.advertised_output_tpm),
            concurrency: None,
        };
        let [duration, waited] =
            [self.duration_micros, self.waited_micros].map(Duration::from_micros);
        Ok(Receipt { duration, waited, advertised, outcome })
    }
}

impl From<Usage> for v1::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            stated_cost: usage.stated_cost.map(|cost| cost.0),
        }
    }
}

impl From<v1::Usage> for Usage {
    fn from(usage: v1::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            stated_cost: usage.stated_cost.map(money),
        }
    }
}
