//! `memsweep generate`.

mod args;
mod models;

use std::cell::Cell;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use memsweep_client::Error;
use memsweep_domain::Reason;
use memsweep_domain::money::dollars;
use memsweep_generate::{
    Card, Difficulty, Error as GenerateError, PassRate, Progress, Recipe, check_free, generate,
};
use tokio::time::{Instant, interval_at};
use tokio_util::sync::CancellationToken;

use self::args::Common;
pub(crate) use self::args::GenerateArgs;
use super::validate::{shortcuts, size};
use crate::exit::Exit;
use crate::output::{print, say, table};
use crate::signals::Signals;
use crate::telemetry;

const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) async fn command(args: GenerateArgs) -> Result<Exit, Error> {
    let (recipe, Common { out, models, .. }) = (args.recipe()?, args.common());
    check_free(out)?;
    let (stop, progress) = (CancellationToken::new(), Progress::default());
    let options = models
        .model
        .as_deref()
        .map(|writer| models.options(writer, args.embedder(), &stop))
        .transpose()?;
    // Templates make no paid calls, so Ctrl-C may simply end the process.
    let signals = options.as_ref().map(|_| Signals::listen()).transpose()?;
    if options.is_some() {
        telemetry::start("memsweep", None);
    }
    let work = generate(&recipe, options, out, &progress);
    let outcome = match signals {
        Some(signals) => run_with_progress(work, signals, &stop, &progress).await,
        None => Some(work.await),
    };
    let resume = "The replies so far are kept, and the same command goes on from them.";
    match outcome {
        Some(Ok(card)) => summarize(&card, &recipe, out).map(|()| Exit::Done),
        Some(Err(GenerateError::BadInput(bad))) => Err(bad.into()),
        Some(Err(GenerateError::Store(error))) => Err(error.into()),
        Some(Err(GenerateError::NothingPassed(rates))) => {
            say(pass_rates(&rates));
            Err(Error::other("no question passed the filters, so nothing was written"))
        }
        Some(Err(GenerateError::Stopped(failure))) if failure.reason != Reason::Pending => {
            say(format!("error: {} ({})\n\n{resume}", failure.detail, failure.reason));
            Ok(Exit::Unscored)
        }
        Some(Err(GenerateError::Stopped(_))) | None => {
            say(format!("Stopped. {resume}"));
            Ok(Exit::Unscored)
        }
        Some(Err(error)) => Err(Error::other(error)),
    }
}

/// Prints progress until the work ends. A signal asks it to stop, and a second gives `None`.
async fn run_with_progress<T>(
    work: impl Future<Output = T>,
    mut signals: Signals,
    stop: &CancellationToken,
    progress: &Progress,
) -> Option<T> {
    let (mut work, mut ticks) =
        (pin!(work), interval_at(Instant::now() + LINE_INTERVAL, LINE_INTERVAL));
    loop {
        tokio::select! {
            outcome = &mut work => return Some(outcome),
            _ = ticks.tick() => {
                let Progress { begun, kept, dropped } = progress;
                let [begun, kept, dropped] = [begun, kept, dropped].map(Cell::get);
                say(format!("Of {begun} sessions, {kept} are kept and {dropped} dropped"));
            }
            () = signals.next() => {
                if stop.is_cancelled() {
                    return None;
                }
                stop.cancel();
                say("Stopping once the calls in flight are kept. Press Ctrl-C again to drop them.");
            }
        }
    }
}

fn pass_rates(rates: &[PassRate]) -> String {
    let row = |PassRate { stage, filter, tried, passed }: &PassRate| {
        [stage.clone(), (*filter).to_owned(), format!("{passed} of {tried}")]
    };
    table(["Stage", "Filter", "Passed"], rates.iter().map(row)).unwrap_or_default()
}

fn difficulty(Difficulty { tokens, top_k, baselines, shortcuts: found }: &Difficulty) -> String {
    let recall = baselines["bm25"].get("evidence_recall").copied().unwrap_or_default();
    let found = shortcuts(found);
    format!(
        "A history has about {tokens} tokens, and bm25's top {top_k} recall {recall:.1}% of the evidence.\n{found}"
    )
}

fn summarize(card: &Card, recipe: &Recipe, out: &Path) -> Result<(), Error> {
    let (benchmark, difficulty) = (recipe.kind.name(), difficulty(&card.difficulty));
    let (out, size, rates) = (out.display(), size(&card.counts), pass_rates(&card.pass_rates));
    print(&format!("{out}: {size}, {}-made\n\n{rates}\n{difficulty}", card.made_by))?;
    if recipe.tokens.is_some_and(|asked| card.difficulty.tokens > asked + asked / 10) {
        say("\nwarning: the histories were already longer than --tokens, which never cuts one");
    }
    if let Some(paid) = card.paid {
        let unknown = paid.unpriced_calls + paid.unmetered_calls + paid.lost_calls;
        let (usd, calls) = (dollars(paid.usd), paid.calls + paid.lost_calls);
        say(format!(
            "\nThis seed has taken {calls} calls over all runs: {usd} is known, and {unknown} are of unknown cost."
        ));
    }
    say(format!(
        "\ncard.json says how it was made, and review.csv is a sample to check. To run it:\n  \
         memsweep run --benchmark {benchmark} --path {out} --system bm25"
    ));
    Ok(())
}
