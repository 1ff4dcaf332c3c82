//! `memsweep run`.

use std::io::IsTerminal;
use std::path::Path;

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_client::Error;
use memsweep_domain::{BadInput, Format};
use memsweep_proto::v1::Estimate;
use memsweep_systems::bridge::Console;

use crate::args::{RunFlags, SweepArgs, parse_name};
use crate::download::load_data;
use crate::execute::{RunOutput, run_and_report};
use crate::exit::Exit;
use crate::notify::NotifyArgs;
use crate::output::{confirm, say};
use crate::{estimate, progress, sweep};

const NEXT_STEPS: &str = "
Next, try a real benchmark. With no key, this measures retrieval:
  memsweep run --benchmark memora --horizon weekly --system bm25
With OPENAI_API_KEY set, this answers and judges five questions:
  memsweep run --benchmark memora --system bm25 --model openai/gpt-6-luna --limit 5
For anything larger, `memsweep init` writes a sweep file.";

#[derive(Args)]
#[allow(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct RunArgs {
    /// How to print the report: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = parse_name::<Format>)]
    format: Format,
    /// With --coordinator: print the revision and return at once, leaving the sweep running
    #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
    detach: bool,
    /// Run a preset without asking, once its cost is shown
    #[arg(long, env = "MEMSWEEP_YES", value_parser = FalseyValueParser::new())]
    yes: bool,
    /// Show what systems of your own print, as they print it
    #[arg(long, short, env = "MEMSWEEP_VERBOSE", value_parser = FalseyValueParser::new())]
    verbose: bool,
    /// Serve the page of `memsweep ui` for as long as it runs
    #[arg(long, conflicts_with = "detach")]
    ui: bool,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    notify: NotifyArgs,
    #[command(flatten)]
    pub(super) sweep: SweepArgs,
}

pub(crate) async fn command(args: RunArgs) -> Result<Exit, Error> {
    let SweepArgs { file, target, downloads, flags } = args.sweep;
    let is_preset = flags.preset.is_some();
    let mut loaded = sweep::load(file.as_deref(), flags).await?;
    let (client, draft) = loaded.connect_and_resolve(&target, args.flags.upgrade).await?;
    let options = args.flags.options(&draft, &loaded)?;
    let output = RunOutput { detach: args.detach, format: args.format }.check(&client)?;
    if args.verbose {
        loaded.dirs.console = Console::Echoed(progress::say_above);
        if !client.is_local() {
            say("warning: on a cluster, only `memsweep logs` shows what systems print");
        }
    }
    if args.detach && args.notify.is_typed() {
        let error = BadInput::new("a detached run does not stay to post anything").at("--notify");
        return Err(error.hint("give it to `memsweep watch`, or to the coordinator").into());
    }
    // The sample never calls out because of a variable.
    if loaded.sample.is_none() || args.notify.is_typed() {
        args.notify.start()?;
    }
    // A preset's cost is shown even if its keys or sources are missing.
    let ready = loaded.check_sources().and_then(|()| loaded.check_keys(draft.providers(), &client));
    if !is_preset {
        ready.clone()?;
    }
    let submission = load_data(draft, &downloads).await?;
    if is_preset {
        let estimate = client.estimate(&submission, &options, &loaded.dirs).await?;
        confirm_cost(&estimate, args.yes || ready.is_err())?;
        ready?;
    }
    target.remember(&client, &submission.plan().name, file.as_deref());
    if args.ui {
        super::ui::beside_run(&client, &submission.plan().name).await?;
    }
    let exit = run_and_report(&client, submission, &options, &loaded, output).await?;
    match loaded.sample {
        Some(_) if Path::new("sweep.toml").exists() => {
            say("\nThat was the sample. Next:\n  memsweep run sweep.toml");
        }
        Some(_) => say(NEXT_STEPS),
        None => {}
    }
    Ok(exit)
}

/// Shows a preset's cost, and asks whether to go on. With no terminal, it needs --yes or a budget.
fn confirm_cost(estimate: &Estimate, yes: bool) -> Result<(), Error> {
    say(estimate::page(estimate));
    if yes || estimate.calls == 0 {
        return Ok(());
    }
    if std::io::stdin().is_terminal() {
        return if confirm("Run it?") { Ok(()) } else { Err(Error::other("nothing was run")) };
    }
    let error = BadInput::new("a preset asks before it spends, and there is no terminal to ask at");
    estimate.usd_left.map(drop).ok_or(error.hint("add --yes, or a cap with --budget-usd").into())
}
