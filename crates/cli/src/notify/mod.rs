//! `--notify`: tells a webhook what has become of a sweep.
//!
//! Commands pass on every `Progress` that they see. `events` finds the news in those, and `webhook`
//! posts it from a task of its own, so that no sweep waits for it.

mod events;
mod webhook;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use clap::Args;
use memsweep_client::Error;
use memsweep_proto::v1::Progress;
use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinHandle;

use self::events::Tracker;
use self::webhook::Webhook;
use crate::args::duration;
use crate::output::say;
use crate::target::is_from_variable;

const DEFAULT_STALL: Duration = Duration::from_mins(30);
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// The longest that an exiting process waits for the webhook.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

static RUNNING: Mutex<Option<Notifier>> = Mutex::new(None);

#[derive(Args)]
pub(crate) struct NotifyArgs {
    /// Post to this webhook when the sweep ends, runs out of money, has a lane stopped or stalls. Prefer the variable
    #[arg(long, env = "MEMSWEEP_NOTIFY", value_name = "URL", hide_env_values = true)]
    pub(crate) notify: Option<String>,
    /// How long without progress is a stall [default: 30m]
    #[arg(long, env = "MEMSWEEP_NOTIFY_STALL", value_name = "DURATION")]
    pub(crate) notify_stall: Option<String>,
}

struct Notifier {
    /// By revision.
    trackers: HashMap<u64, Tracker>,
    outbox: UnboundedSender<Value>,
    delivery: JoinHandle<()>,
}

impl NotifyArgs {
    pub(crate) fn is_typed(&self) -> bool {
        self.notify.as_ref().is_some_and(|url| !is_from_variable("MEMSWEEP_NOTIFY", url))
    }

    /// Does nothing if no webhook is named.
    pub(crate) fn start(&self) -> Result<(), Error> {
        let stall = duration("--notify-stall", self.notify_stall.as_deref(), DEFAULT_STALL)?;
        let Some(url) = &self.notify else { return Ok(()) };
        let (outbox, messages) = mpsc::unbounded_channel();
        let delivery = tokio::spawn(Webhook::new(url)?.deliver(messages));
        *running() = Some(Notifier { trackers: HashMap::new(), outbox, delivery });
        tokio::spawn(report_stalls(stall));
        Ok(())
    }
}

pub(crate) fn observe(progress: &Progress) {
    if let Some(Notifier { trackers, outbox, .. }) = &mut *running() {
        let tracker = trackers.entry(progress.revision_id).or_default();
        for message in tracker.observe(progress, Instant::now()) {
            let _ = outbox.send(message);
        }
    }
}

/// Posts what is left, if that is quick.
pub(crate) async fn finish() {
    let Some(Notifier { outbox, delivery, .. }) = running().take() else { return };
    drop(outbox);
    if tokio::time::timeout(FLUSH_TIMEOUT, delivery).await.is_err() {
        say("warning: the webhook was not notified: it did not reply in time");
    }
}

async fn report_stalls(limit: Duration) {
    loop {
        tokio::time::sleep(STALL_CHECK_INTERVAL).await;
        let Some(Notifier { trackers, outbox, .. }) = &mut *running() else { return };
        for message in trackers.values_mut().filter_map(|it| it.stall(limit, Instant::now())) {
            let _ = outbox.send(message);
        }
    }
}

fn running() -> MutexGuard<'static, Option<Notifier>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}
