//! `memsweep calibrate`.

use std::path::PathBuf;

use clap::Args;
use memsweep_client::Error;
use memsweep_domain::saved::Planted;
use memsweep_domain::{BadInput, Format};
use memsweep_planner::prepare::Calibration;
use memsweep_report::{Query, render};

use crate::args::{SubmitFlags, SweepArgs, parse_name};
use crate::download::load_data;
use crate::exit::Exit;
use crate::output::print;
use crate::{execute, sweep};

#[derive(Args)]
pub(crate) struct CalibrateArgs {
    /// Your own answers of one kind, in a file that `import` reads, as in vague=answers.json. With no judge, its own verdicts are measured
    #[arg(long, value_name = "KIND=FILE", value_parser = parse_answers)]
    answers: Vec<(Planted, PathBuf)>,
    /// How to print it: text, json, md or latex
    #[arg(long, default_value = "text", value_parser = parse_name::<Format>)]
    format: Format,
    #[command(flatten)]
    submit: SubmitFlags,
    #[command(flatten)]
    pub(super) sweep: SweepArgs,
}

fn parse_answers(given: &str) -> Result<(Planted, PathBuf), String> {
    let (kind, file) = given.split_once('=').ok_or("write it as KIND=FILE")?;
    Ok((kind.parse().map_err(|error: BadInput| error.inline())?, file.into()))
}

pub(crate) async fn command(args: CalibrateArgs) -> Result<Exit, Error> {
    let SweepArgs { file, target, downloads, flags } = args.sweep;
    let calibration = Calibration::read(&args.answers)?;
    let mut loaded = sweep::load(file.as_deref(), flags).await?;
    calibration.strip(&mut loaded.sweep)?;
    // Under the sweep's own name, so that the judges get the prompts that it has kept.
    let (client, draft) = loaded.connect_and_resolve(&target, false).await?;
    let submission = calibration.plant(load_data(draft, &downloads).await?)?;
    loaded.check_keys(&submission.plan().providers, &client)?;
    let options = args.submit.options(&loaded);
    let revision = execute::run(&client, submission, &options, &loaded).await?;
    let rates = client.report(&revision, &Query::Calibration).await?;
    let exit = if rates.has_unscored() { Exit::Unscored } else { Exit::Done };
    print(&render(rates, args.format, false)?).map(|()| exit)
}
