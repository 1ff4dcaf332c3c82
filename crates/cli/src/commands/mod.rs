//! The commands, each in a module with its own flags. The comments on `Command` are the help.

mod bundle;
mod calibrate;
mod clean;
mod debug;
mod doctor;
mod export;
mod generate;
mod import;
pub(crate) mod init;
mod models;
mod plan;
mod rejudge;
mod report;
mod run;
mod serve;
mod spend;
mod status;
mod systems;
mod ui;
mod validate;
mod watch;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use memsweep_client::Error;

use self::serve::{CoordinatorFlags, WorkerFlags};
use self::systems::SystemsCommand;
use crate::args::{SweepArgs, SweepFlags};
use crate::download::{self, DataCommand};
use crate::exit::Exit;
use crate::notify::NotifyArgs;
use crate::output::{print, print_json};
use crate::target::{RevisionArgs, TargetArgs};

/// Runs long-term-memory benchmarks against memory systems.
///
/// Start with `memsweep run`, which needs no file, key or network.
#[derive(Parser)]
#[command(name = "memsweep", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a sweep, or resume it and retry what failed
    ///
    /// With no file and no --benchmark, runs the built-in sample. Flags replace what a file says.
    /// With a file, --benchmark and --system keep the tables of that name or label, and add a default one for any other name.
    /// --path, --horizon, --persona and --judge apply to every benchmark, and one that has none of those horizons or personas is
    /// left out. --top-k applies to every system that ranks, and --setting to all but `oracle` and `no-context`.
    ///
    /// Exits with 0 if nothing is unscored, 3 if something is, 2 on bad input and 1 otherwise.
    Run(Box<run::RunArgs>),
    /// Say what a sweep would take in jobs, calls, tokens, dollars and time, without a call
    Plan(Box<plan::PlanArgs>),
    /// Check a sweep's keys, models and data, and Redis, the coordinator and the collector
    ///
    /// Reads the sweep and its data as `run` would, and downloads nothing. Sends each model one request of a few tokens, which
    /// no store books, and prints its cost and limits. With --system, has that hosted or bridged system keep a fact and find
    /// it, and sees that a second memory cannot. Reads all of the store to find damage, runs every script that a cluster does
    /// on --redis, and sends the collector a span and a metric. A cluster's keys are its workers', so run it there to try the
    /// models. Exits with 1 if anything needs mending.
    Doctor(Box<doctor::DoctorArgs>),
    /// Measure a sweep's judges on answers that are known to be right or wrong
    ///
    /// Plants seven kinds of answer to 100 questions of each benchmark, or to --limit, and pays for the verdicts alone.
    Calibrate(Box<calibrate::CalibrateArgs>),
    /// Write a commented sweep file to start from
    Init {
        /// Where to write it
        #[arg(default_value = "sweep.toml")]
        file: PathBuf,
    },
    /// Print the sweep file's JSON Schema, for editors to complete and check it
    ///
    /// Save it as sweep.schema.json, and begin a sweep file with the line `#:schema ./sweep.schema.json`.
    Schema,
    /// Print a shell's completions, as in `source <(memsweep completions bash)`
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// List the papers' experiments that --preset runs, or print one as a sweep file
    Presets {
        /// The one to print
        name: Option<String>,
    },
    /// Print a sweep's scores and cost
    Report(report::ReportArgs),
    /// Watch and explore sweeps in a browser
    ///
    /// It only reads. It prints its address with a new token, unless `MEMSWEEP_UI_TOKEN` or else `MEMSWEEP_TOKEN` gives one.
    Ui(ui::UiArgs),
    /// Say how two systems, sweeps or revisions differ, and how surely
    ///
    /// Only questions that are scored on both sides count. With --fail-on-regression it is a gate:
    /// it exits with 4 on a drop beyond --margin, and else with 3 if B lacks a score that A has.
    Compare(report::CompareArgs),
    /// Print every answer and its score, a sheet for people, or a reference harness's files
    Export(export::ExportArgs),
    /// Make a sweep of answers from another harness, another tool, or people. Exits as `run` does
    Import(Box<import::ImportArgs>),
    /// Print what one question retrieved, was asked, answered and judged
    ///
    /// Ids repeat across histories, so it prints the first that has the id, and lists the rest. The prompt is made again from the
    /// stored template and context. Last come the evidence sessions of which a system retrieved nothing.
    Show(report::ShowArgs),
    /// Print the last revisions, each with its note, its commit and its scores
    List(report::ListArgs),
    /// Print what a sweep's own systems printed, job by job
    Logs(report::LogsArgs),
    /// Put one question to a system of your own in this terminal, where `breakpoint()` works
    ///
    /// It runs today's code on the memory that the sweep kept. Nothing is stored, and no budget counts its model calls.
    Debug(debug::DebugArgs),
    /// Print how sweeps, lanes and workers stand, and which jobs are parked
    Status {
        /// One sweep [default: the latest revision of each]
        #[arg(value_name = "NAME[@REVISION]")]
        sweep: Option<String>,
        #[command(flatten)]
        target: TargetArgs,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Print what was spent, by sweep, owner, tag, provider, model or day, or call by call
    Spend(spend::SpendArgs),
    /// Book what an invoice shows for calls of unknown cost, and release the money held for them
    Settle(spend::SettleArgs),
    /// Erase a sweep's conversations and results for good. What it spent stays in the books
    Delete(clean::DeleteArgs),
    /// List, then delete, the namespaces and blobs that no kept sweep needs
    Clean(clean::CleanArgs),
    /// Copy a store as it is at one moment, even while sweeps run in it
    Backup {
        /// A new folder, which becomes a store of its own
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Copy this sweep alone, with nothing of the others
        #[arg(long, value_name = "NAME")]
        sweep: Option<String>,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Pack a sweep's settings, contexts, replies and verdicts into one file, without secrets
    Bundle(bundle::BundleArgs),
    /// Recompute a bundle's scores with no key or network. Exits with 1 if anything is amiss
    Verify(bundle::VerifyArgs),
    /// Verify a bundle and put its sweep in a store, to read or to judge again
    Seed(bundle::SeedArgs),
    /// Put a sweep's answers to other judges, and pay for that alone. Exits as `run` does
    Rejudge(Box<rejudge::RejudgeArgs>),
    /// Make fresh data in a benchmark's own layout, from a seed
    ///
    /// Exits with 3 if a model's failure, the budget or Ctrl-C stopped it. The same command then resumes.
    #[command(subcommand)]
    Generate(Box<generate::GenerateArgs>),
    /// Check a data set, generated or downloaded. Exits with 1 if it has faults
    Validate(validate::ValidateArgs),
    /// List the memory systems and what each can do
    #[command(args_conflicts_with_subcommands = true)]
    Systems {
        /// As JSON
        #[arg(long)]
        json: bool,
        #[command(subcommand)]
        command: Option<SystemsCommand>,
    },
    /// Show models' prices, windows and end dates, or download today's
    Models(models::ModelsArgs),
    /// Manage the benchmarks' data
    #[command(subcommand)]
    Data(DataCommand),
    /// Run a cluster's coordinator, which plans sweeps and keeps the store
    Coordinator(CoordinatorFlags),
    /// Run one of a cluster's workers, which calls providers with the keys in its environment
    Worker(WorkerFlags),
    /// Follow a sweep, on a cluster or in another terminal, to its end, then print its report and exit as `run` does
    Watch {
        #[command(flatten)]
        sweep: RevisionArgs,
        #[command(flatten)]
        notify: NotifyArgs,
    },
    /// Stop a running sweep. What it has paid for is kept
    Cancel(RevisionArgs),
    /// Resume a sweep on a cluster and retry its parked jobs, with no need of its file or data
    Retry(watch::RetryArgs),
    /// Change the priority of a sweep while it runs
    Priority {
        #[command(flatten)]
        sweep: RevisionArgs,
        /// Higher goes first. Sweeps begin at 0
        #[arg(value_name = "N", allow_negative_numbers = true)]
        priority: i32,
    },
}

impl Command {
    /// Exits by itself on `--help`, and with 2 on a flag that it cannot parse.
    pub(crate) fn parse() -> Self {
        let matches = without_empty_variables(Cli::command()).get_matches();
        let mut command =
            Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
        // The sample never calls out, so it ignores variables that were set for other sweeps.
        if let (Some(sweep), Some((_, given))) = (command.sweep_args(), matches.subcommand()) {
            let flags = SweepFlags::augment_args(clap::Command::new(""));
            let is_typed = |flag: &clap::Arg| {
                given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
            };
            let is_sample = sweep.file.is_none() && sweep.flags.benchmark.is_empty();
            if is_sample && !flags.get_arguments().any(is_typed) {
                sweep.flags = SweepFlags::default();
            }
        }
        command
    }

    /// The sweep file that the command reads, if any.
    pub(crate) fn sweep_file(&mut self) -> Option<&Path> {
        match self {
            Self::Rejudge(args) => args.providers.as_deref(),
            Self::Generate(args) => args.providers(),
            Self::Debug(args) => args.file(),
            Self::Import(args) => args.sweep.as_deref(),
            command => command.sweep_args()?.file.as_deref(),
        }
    }

    fn sweep_args(&mut self) -> Option<&mut SweepArgs> {
        match self {
            Self::Run(args) => Some(&mut args.sweep),
            Self::Plan(args) => Some(&mut args.sweep),
            Self::Doctor(args) => Some(&mut args.sweep),
            Self::Calibrate(args) => Some(&mut args.sweep),
            _ => None,
        }
    }

    pub(crate) async fn run(self) -> Result<Exit, Error> {
        // An update replaces a file that cannot be read.
        if !matches!(&self, Self::Models(args) if args.command.is_some()) {
            models::load()?;
        }
        match self {
            Self::Run(args) => return run::command(*args).await,
            Self::Calibrate(args) => return calibrate::command(*args).await,
            Self::Import(args) => return import::command(*args).await,
            Self::Watch { sweep, notify } => return watch::watch(sweep, notify).await,
            Self::Compare(args) => return report::compare(args).await,
            Self::Clean(args) => return clean::command(args).await,
            Self::Plan(args) => return plan::command(*args).await,
            Self::Doctor(args) => return doctor::command(*args).await,
            Self::Bundle(args) => return bundle::write(args).await,
            Self::Verify(args) => return bundle::verify(&args),
            Self::Seed(args) => return bundle::seed(args).await,
            Self::Rejudge(args) => return rejudge::command(*args).await,
            Self::Generate(args) => return generate::command(*args).await,
            Self::Validate(args) => return validate::command(args).await,
            Self::Retry(args) => return watch::retry(args).await,
            Self::Delete(args) => return clean::delete(args).await,
            Self::Priority { sweep, priority } => watch::set_priority(sweep, priority).await,
            Self::Spend(args) => spend::spend(args).await,
            Self::Settle(args) => spend::settle(args).await,
            Self::Models(args) => models::command(args).await,
            Self::Cancel(args) => watch::cancel(args).await,
            Self::Backup { folder, sweep, target } => bundle::backup(&folder, sweep, target).await,
            Self::Init { file } => init::write(&file),
            Self::Schema => print_json(&init::schema()),
            Self::Completions { shell } => completions(shell),
            Self::Ui(args) => ui::command(args).await,
            Self::Report(args) => report::report(args).await,
            Self::Export(args) => export::command(args).await,
            Self::Presets { name } => init::presets(name.as_deref()),
            Self::List(args) => report::list(args).await,
            Self::Logs(args) => report::logs(args).await,
            Self::Debug(args) => debug::command(args).await,
            Self::Show(args) => report::show(args).await,
            Self::Status { sweep, target, json } => status::command(sweep, target, json).await,
            Self::Systems { json, command: None } => systems::list(json),
            Self::Systems { command: Some(SystemsCommand::Prepare { names }), .. } => {
                systems::prepare(&names).await
            }
            Self::Data(DataCommand::Fetch { names, data }) => download::fetch(&names, &data).await,
            Self::Coordinator(flags) => serve::coordinator(flags).await,
            Self::Worker(flags) => serve::worker(flags).await,
        }
        .map(|()| Exit::Done)
    }
}

fn completions(shell: Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "memsweep", &mut script);
    print(&String::from_utf8_lossy(&script))
}

/// A variable that is empty is not set, as in a `.env` made from a template.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name: &OsStr| std::env::var(name).is_ok_and(|value| value.trim().is_empty());
    command
        .mut_args(|flag| if flag.get_env().is_some_and(is_empty) { flag.env(None) } else { flag })
        .mut_subcommands(without_empty_variables)
}
