//! `memsweep import`.

use std::path::PathBuf;

use clap::Args;
use memsweep_domain::money::Usd;
use memsweep_domain::sweep::{Source, Sweep};
use memsweep_domain::{BadInput, Format};
use memsweep_planner::RunOptions;
use memsweep_planner::prepare::{Given, Import};

use crate::args::{Downloads, cap, word};
use crate::outcome::{Error, Exit};
use crate::place::Place;
use crate::run::{self, Ending};
use crate::sweep::{self, Written};
use crate::systems;

#[derive(Args)]
pub(crate) struct Flags {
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
    #[arg(long, value_name = "PATH", alias = "data")]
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
    /// The most that judging may cost, in US dollars
    #[arg(long, value_name = "USD", alias = "budget", value_parser = cap)]
    budget_usd: Option<Usd>,
    /// A sweep file to take providers, prices, and benchmarks' labels and paths from
    #[arg(long, value_name = "SWEEP.toml")]
    pub(crate) sweep: Option<PathBuf>,
    /// How to print the report: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = word::<Format>)]
    format: Format,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    downloads: Downloads,
}

pub(crate) async fn command(flags: Flags) -> Result<Exit, Error> {
    let Flags { benchmark, system, model, judge: judges, .. } = flags;
    let path = flags.path.map(std::path::absolute).transpose();
    let path = path.map_err(|error| BadInput::new(error.to_string()).at("--path"))?;
    let import = Import::read(&flags.files, Given { benchmark, path, system, model, judges })?;

    let file = flags.sweep.as_deref().map(sweep::source).transpose()?;
    let mut source = file.unwrap_or(Source { name: "the import".into(), ..Source::default() });
    source.flags.extend([("judges", "--judge"), ("benchmarks", "the import"), ("name", "--name")]);
    let budget_usd = flags.budget_usd.map(Usd::dollars);
    let mut sweep = Sweep { name: flags.name, budget_usd, ..source.parse()? };
    let draft = import.resolve(&mut sweep, &source, &sweep::env)?;
    let written =
        Written { site: systems::site(&source.folder)?, sweep, source, file: None, sample: None };

    let found = flags.place.find_for(&written).await?;
    run::check_keys(draft.providers(), &written, &found)?;
    let submission = import.adopt(run::load(draft, &flags.downloads).await?)?;
    let ending = Ending { detach: false, format: flags.format };
    run::submit(submission, &RunOptions::new(Vec::new(), None), &written, found, ending).await
}
