//! `memsweep report`, `compare`, `list`, `show` and `logs`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_client::Error;
use memsweep_domain::{BadInput, Format, input};
use memsweep_report::{Data, Labels, Query, QuestionFilter, chart_files, render};

use crate::args::parse_name;
use crate::exit::Exit;
use crate::output::{print, say};
use crate::reports::{self, ReportOptions};
use crate::target::{RevisionArgs, TargetArgs};

#[derive(Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    revision: RevisionArgs,
    /// More sweeps, for one table of them all
    #[arg(value_name = "MORE", conflicts_with = "labels")]
    others: Vec<String>,
    /// How to print it: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = parse_name::<Format>)]
    format: Format,
    /// In text and md, add the finer slices and the difference between every two systems
    #[arg(long, env = "MEMSWEEP_FULL", value_parser = FalseyValueParser::new())]
    full: bool,
    /// Set the judges against your own labels: a filled-in sheet from `export --format verdicts`
    #[arg(long, env = "MEMSWEEP_LABELS", value_name = "CSV")]
    labels: Option<PathBuf>,
    /// Print one LaTeX table alone, by the end of its label: `main` is systems by benchmarks, and the rest are numbered
    #[arg(long, value_name = "LABEL")]
    table: Option<String>,
    /// Write each chart as an SVG file in this folder, and print their paths in place of the report
    #[arg(long, value_name = "DIR", conflicts_with_all = ["others", "table"])]
    charts: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct CompareArgs {
    /// The baseline, as NAME, NAME@REVISION or either with :SYSTEM. A system alone will do if one sweep has it
    #[arg(value_name = "A")]
    baseline: String,
    /// What is set against it, named likewise
    #[arg(value_name = "B")]
    other: String,
    #[command(flatten)]
    target: TargetArgs,
    /// How to print it: text, json, md or latex
    #[arg(long, env = "MEMSWEEP_COMPARE_FORMAT", default_value = "text", value_parser = parse_name::<Format>)]
    format: Format,
    /// The metric to compare, as reports name it [default: each benchmark's headline]
    #[arg(long, env = "MEMSWEEP_METRIC")]
    metric: Option<String>,
    /// Exit with 4 if a score dropped by more than the margin, or 3 if B lacks scores
    #[arg(long, env = "MEMSWEEP_FAIL_ON_REGRESSION", value_parser = FalseyValueParser::new())]
    fail_on_regression: bool,
    /// The drop, in points of 100, that is not yet a regression
    #[arg(
        long,
        env = "MEMSWEEP_MARGIN",
        value_name = "POINTS",
        default_value_t = 0.0,
        allow_negative_numbers = true
    )]
    margin: f64,
}

#[derive(Args)]
pub(crate) struct ShowArgs {
    #[command(flatten)]
    revision: RevisionArgs,
    /// The question's id, as `export` gives it
    question: String,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args)]
pub(crate) struct LogsArgs {
    #[command(flatten)]
    revision: RevisionArgs,
    /// One question, with the building of its memory [default: all]
    question: Option<String>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// One sweep [default: all]
    #[arg(value_name = "NAME")]
    sweep: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
    /// How many revisions to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    last: u32,
    /// As JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct FilterArgs {
    /// Its benchmark, where the id alone is not enough
    #[arg(long)]
    benchmark: Option<String>,
    /// Its horizon
    #[arg(long)]
    horizon: Option<String>,
    /// Its persona or world
    #[arg(long)]
    history: Option<String>,
    /// This system alone
    #[arg(long)]
    system: Option<String>,
}

impl FilterArgs {
    pub(super) fn of(self, question: String) -> QuestionFilter {
        let Self { benchmark, horizon, history, system } = self;
        QuestionFilter { question, benchmark, horizon, history, system }
    }
}

pub(crate) async fn report(args: ReportArgs) -> Result<(), Error> {
    let ReportArgs { revision, others, format, full, labels, table, charts } = args;
    let labels = labels.map(|file| read_labels(&file).map_err(|error| error.at(file.display())));
    let (labels, client) = (labels.transpose()?.unwrap_or_default(), revision.connect().await?);
    if let Some(folder) = charts {
        return write_charts(
            &client.report(&revision.sweep, &Query::Report { labels }).await?,
            &folder,
        );
    }
    let format = if table.is_some() { Format::Latex } else { format };
    let options = ReportOptions { format, full, labels, table };
    print(&reports::format(&client, &revision.sweep, &others, options).await?.0)
}

fn write_charts(report: &Data, folder: &Path) -> Result<(), Error> {
    let files = chart_files(report);
    if files.is_empty() {
        return Err(BadInput::new("the sweep has no ranked scores to draw").into());
    }
    for file in files {
        let path = folder.join(file.path);
        let written =
            std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, file.text));
        written.map_err(|error| {
            BadInput::new(format!("cannot be written: {error}")).at(path.display())
        })?;
        print(&format!("{}\n", path.display()))?;
    }
    Ok(())
}

/// Ids and labels are ASCII, so other text may be in any encoding.
fn read_labels(file: &Path) -> Result<Labels, BadInput> {
    let bytes =
        std::fs::read(file).map_err(|error| BadInput::new(format!("cannot be read: {error}")))?;
    let text = input::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
    memsweep_report::read_labels(&text)
}

pub(crate) async fn compare(args: CompareArgs) -> Result<Exit, Error> {
    let CompareArgs { baseline, other, target, format, metric, margin, fail_on_regression } = args;
    let query = Query::comparison(other, margin, metric)?;
    let comparison = target.connect(Some(&baseline)).await?.report(&baseline, &query).await?;
    let exit = match fail_on_regression {
        true if comparison.regressed() => Exit::Regressed,
        true if comparison.has_unscored() => Exit::Unscored,
        _ => Exit::Done,
    };
    print(&render(comparison, format, false)?).map(|()| exit)
}

pub(crate) async fn show(args: ShowArgs) -> Result<(), Error> {
    let ShowArgs { revision, question, filter } = args;
    let query = Query::Question(filter.of(question));
    let question = revision.connect().await?.report(&revision.sweep, &query).await?;
    print(&render(question, Format::Text, false)?)
}

pub(crate) async fn logs(LogsArgs { revision, question, filter }: LogsArgs) -> Result<(), Error> {
    let query = Query::Logs(filter.of(question.unwrap_or_default()));
    let (mut logs, mut is_empty) =
        (revision.connect().await?.pages(&revision.sweep, &query).await?, true);
    while let Some(log) = logs.next().await? {
        print(&render(log, Format::Text, false)?)?;
        is_empty = false;
    }
    if is_empty {
        say("No system of your own printed anything.");
    }
    Ok(())
}

pub(crate) async fn list(ListArgs { sweep, target, last, json }: ListArgs) -> Result<(), Error> {
    let client = target.connect(sweep.as_deref()).await?;
    let listing = client.report(&sweep.unwrap_or_default(), &Query::Listing { last }).await?;
    print(&render(listing, if json { Format::Json } else { Format::Text }, false)?)
}
