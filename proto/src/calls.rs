//! Calls, to and from the wire. Replies are taken out of the JSON, which would triple their size.

use memsweep_domain::Failure;
use memsweep_domain::call::{Admission, Outcome, Receipt};
use tonic::Status;

use crate::{from_json, to_json, v1};

impl v1::OpenCallReply {
    pub fn new(answer: Result<Admission, Failure>) -> Self {
        let answer_json = to_json(&answer);
        let kept = if let Ok(Admission::Kept(reply)) = answer { Some(reply) } else { None };
        Self { answer_json, kept }
    }

    pub fn answer(self) -> Result<Admission, Failure> {
        match self.kept {
            Some(reply) => Ok(Admission::Kept(reply)),
            None => from_json(&self.answer_json).map_err(Failure::internal)?,
        }
    }
}

impl v1::RecordCallRequest {
    pub fn new(call: u64, receipt: Receipt) -> Self {
        let receipt_json = to_json(&receipt);
        let reply = if let Outcome::Served { reply, .. } = receipt.outcome { reply } else { None };
        Self { call, receipt_json, reply }
    }

    pub fn receipt(self) -> Result<Receipt, Status> {
        let mut receipt: Receipt = from_json(&self.receipt_json)?;
        if let Outcome::Served { reply, .. } = &mut receipt.outcome {
            *reply = self.reply;
        }
        Ok(receipt)
    }
}
