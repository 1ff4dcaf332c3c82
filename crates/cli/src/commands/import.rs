//! `memsweep import`.

use std::path::PathBuf;

use clap::Args;
use memsweep_client::Error;
use memsweep_domain::money::Usd;
use memsweep_domain::sweep::{Source, Sweep};
use memsweep_domain::{BadInput, Format};
use memsweep_planner::prepare::{Given, Import};

use crate::args::{Downloads, SubmitFlags, parse_budget, parse_name};
use crate::dotenv::env;
use crate::download::load_data;
use crate::execute::{RunOutput, run_and_report};
use crate::exit::Exit;
use crate::sweep::{self, LoadedSweep};
use crate::target::TargetArgs;

#[derive(Args)]
pub(crate) struct ImportArgs {
    /// A reference harness's result files or their folders, or answers as JSON lines or CSV
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The new sweep's name [default: BENCHMARK-imported]
    #[arg(long)]
    name: Option<String>,
    /// The benchmark, where the files do not say
    #[arg(long)]
    benchmark: Option<String>,
    /// Its data [default: the checkout that the files are in, or the pinned download]
    #[arg(long, value_name = "PATH")]
    path: Option<PathBuf>,
    /// Whose answers they are [default: what the files say, or their names]
    #[arg(long, value_name = "LABEL")]
    system: Option<String>,
    /// The model that wrote them, for reports to name
    #[arg(long)]
    model: Option<String>,
    /// Have this panel judge them, in place of any saved verdicts
    #[arg(long, value_name = "MODEL", value_delimiter = ',')]
    judge: Vec<String>,
    /// Score only the questions that the files cover. Without this, the rest count as failed
    #[arg(long)]
    subset: bool,
    /// The most that judging may cost, in US dollars
    #[arg(long, value_name = "USD", value_parser = parse_budget)]
    budget_usd: Option<Usd>,
    /// A sweep file to take providers, prices, and benchmarks' labels and paths from
    #[arg(long, value_name = "SWEEP.toml")]
    pub(crate) sweep: Option<PathBuf>,
    /// How to print the report: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = parse_name::<Format>)]
    format: Format,
    #[command(flatten)]
    submit: SubmitFlags,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    downloads: Downloads,
}

pub(crate) async fn command(flags: ImportArgs) -> Result<Exit, Error> {
    let ImportArgs { benchmark, system, model, judge: judges, subset, .. } = flags;
    let path = flags.path.map(std::path::absolute).transpose();
    let path = path.map_err(|error| BadInput::new(error.to_string()).at("--path"))?;
    let import =
        Import::read(&flags.files, Given { benchmark, path, system, model, judges, subset })?;

    let file = flags.sweep.as_deref().map(sweep::source).transpose()?;
    let mut source = file.unwrap_or(Source { name: "the import".into(), ..Source::default() });
    source.flags.extend([("judges", "--judge"), ("benchmarks", "the import"), ("name", "--name")]);
    let budget_usd = flags.budget_usd.map(Usd::dollars);
    let is_for_cluster = flags.target.coordinator().is_some();
    let mut sweep = Sweep { name: flags.name, budget_usd, is_for_cluster, ..source.parse()? };
    let draft = import.resolve(&mut sweep, &source, &env)?;
    let folder = source.folder.clone();
    let loaded = LoadedSweep::new(sweep, source, &folder)?;

    let client = loaded.connect(&flags.target).await?;
    loaded.check_keys(draft.providers(), &client)?;
    let submission = import.adopt(load_data(draft, &flags.downloads).await?)?;
    let output = RunOutput { detach: false, format: flags.format };
    run_and_report(&client, submission, &flags.submit.options(&loaded), &loaded, output).await
}
