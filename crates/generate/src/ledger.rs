//! What generation adds to the call ledger that it is given: a cap that stands, and a way to stop.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use async_trait::async_trait;
use memsweep_domain::call::{Admission, CallRequest, Outcome, Receipt, Recorded};
use memsweep_domain::money::Usd;
use memsweep_domain::{BadInput, Failure, Key, Reason};
use memsweep_gateway::{CallLedger, Payer};
use memsweep_store::{Error, Ledger};
use tokio_util::sync::CancellationToken;

/// Makes the call ledger that admits a payer's calls, for one job and under a cap.
pub type OpenLedger = fn(Ledger, Payer, Key, Option<Usd>) -> Result<Box<dyn CallLedger>, Error>;

pub(crate) struct GenerationLedger {
    inner: Box<dyn CallLedger>,
    stop: CancellationToken,
    /// Why generation stopped, unless it was told to.
    cause: OnceLock<Failure>,
}

impl GenerationLedger {
    pub(crate) fn new(inner: Box<dyn CallLedger>, stop: &CancellationToken) -> Self {
        Self { inner, stop: stop.child_token(), cause: OnceLock::new() }
    }

    /// Lets nothing more be sent, and gives the first cause of that.
    pub(crate) fn halt(&self, failure: Failure) -> Failure {
        let cause = self.cause.get_or_init(|| failure).clone();
        self.stop.cancel();
        cause
    }
}

/// An empty reply decides what is asked next, as any other does. So it is stored too, and never
/// paid for again.
#[async_trait]
impl CallLedger for GenerationLedger {
    async fn open(&self, request: &CallRequest) -> Result<Admission, Failure> {
        match self.inner.open(request).await? {
            Admission::Kept(reply) if reply.is_empty() => {
                Err(Failure::new(Reason::EmptyReply, "it was empty before"))
            }
            admission => Ok(admission),
        }
    }

    async fn record(&self, call: u64, mut receipt: Receipt) -> Result<Recorded, Failure> {
        if let Outcome::Served { reply, .. } = &mut receipt.outcome {
            reply.get_or_insert_default();
        }
        self.inner.record(call, receipt).await
    }

    async fn interrupted(&self) -> Failure {
        self.stop.cancelled().await;
        Failure::new(Reason::Pending, "it was told to stop")
    }

    fn close(&self) -> Result<(), Failure> {
        self.inner.close()
    }
}

/// A cap covers all runs, so one that is not given again stands. `Usd::MAX` lifts it.
pub(crate) fn standing_cap(
    store: &Path,
    payer: &Payer,
    given: Option<Usd>,
) -> Result<Option<Usd>, Error> {
    let file = store.join(format!("budget-{:.16}", Key::of("payer", &payer.name)));
    if let Some(cap) = given {
        fs::write(&file, cap.0.to_string())?;
    }
    let stored = file.exists().then(|| fs::read_to_string(&file)).transpose()?;
    let cap = stored.map(|text| Usd(text.parse().unwrap_or(0))).filter(|it| *it < Usd::MAX);
    let unpriced = payer.models.iter().map(|model| &model.name).find(|name| {
        payer.price(name).is_none() && !payer.provider(name).is_some_and(|it| it.unpriced)
    });
    match unpriced.filter(|_| cap.is_some()) {
        Some(name) => {
            let cause = format!("this set's budget cannot hold while `{name}` has no price");
            Err(BadInput::new(cause).hint("give it one, or add --budget-usd none").into())
        }
        None => Ok(cap),
    }
}
