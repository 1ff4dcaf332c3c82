//! The command line. These comments are its help.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use memsweep_domain::job::Stage;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Setting;
use memsweep_domain::{BadInput, Format};

use crate::outcome::Error;
use crate::place::{Found, Place, Remote};
use crate::settings::{CoordinatorFlags, WorkerFlags};
use crate::{bundle, rejudge};

/// Runs long-term-memory benchmarks against memory systems.
///
/// Start with `memsweep run`, which needs no file, key or network.
#[derive(Parser)]
#[command(name = "memsweep", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a sweep, or resume it and retry what failed
    ///
    /// With no file and no --benchmark, runs the built-in sample. Flags replace what a file says.
    /// Exits with 0 if nothing is unscored, 3 if something is, 2 on bad input and 1 otherwise.
    Run(Box<Run>),
    /// Say what a sweep would take in jobs, calls, tokens, dollars and time, without a call
    Plan(Box<Plan>),
    /// Check a sweep's keys, models and data, and Redis, the coordinator and the collector
    ///
    /// Sends each model one request of a few tokens. With --system, also has that hosted or bridged system keep
    /// a fact, find it and delete it. Exits with 1 if anything needs mending.
    Doctor(Box<Doctor>),
    /// Write a commented sweep file to start from
    Init {
        /// Where to write it
        #[arg(default_value = "sweep.toml")]
        file: PathBuf,
    },
    /// List the papers' experiments that --preset runs, or print one as a sweep file
    Presets {
        /// The one to print
        name: Option<String>,
    },
    /// Print a sweep's scores and cost
    Report(Report),
    /// Say how two systems, sweeps or revisions differ, and how surely
    ///
    /// Only questions that are scored on both sides count. With --fail-on-regression it is a gate:
    /// it exits with 4 on a drop beyond --margin, and else with 3 if B lacks a score that A has.
    Compare(Compare),
    /// Print every answer and its score, a sheet for people, or a reference harness's files
    Export(crate::export::Flags),
    /// Make a sweep of answers from another harness, another tool, or people. Exits as `run` does
    Import(Box<crate::import::Flags>),
    /// Print what one question retrieved, was asked, answered and judged
    Show(Show),
    /// Print how sweeps, lanes and workers stand, and which jobs are parked
    Status {
        /// One sweep [default: the latest revision of each]
        #[arg(value_name = "NAME[@REVISION]")]
        sweep: Option<String>,
        #[command(flatten)]
        place: Place,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// List, then delete, the namespaces and blobs that no kept sweep needs
    Clean(Clean),
    /// Copy a store as it is at one moment, even while sweeps run in it
    Backup {
        /// A new folder, which becomes a store of its own
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Pack a sweep's settings, contexts, replies and verdicts into one file, without secrets
    Bundle(bundle::Bundle),
    /// Recompute a bundle's scores with no key or network. Exits with 1 if anything is amiss
    Verify(bundle::Verify),
    /// Verify a bundle and put its sweep in a store, to read or to judge again
    Seed(bundle::Seed),
    /// Put a sweep's answers to other judges, and pay for that alone. Exits as `run` does
    Rejudge(Box<rejudge::Rejudge>),
    /// Make fresh data in a benchmark's own layout, from a seed
    ///
    /// Exits with 3 if a model's failure, the budget or Ctrl-C stopped it. The same command then resumes.
    #[command(subcommand)]
    Generate(Box<crate::generate::Generate>),
    /// Check a data set, generated or downloaded. Exits with 1 if it has faults
    Validate(crate::validate::Validate),
    /// List the memory systems and what each can do
    #[command(args_conflicts_with_subcommands = true)]
    Systems {
        /// As JSON
        #[arg(long)]
        json: bool,
        #[command(subcommand)]
        command: Option<SystemsCommand>,
    },
    /// Manage the benchmarks' data
    #[command(subcommand)]
    Data(DataCommand),
    /// Run a cluster's coordinator, which plans sweeps and keeps the store
    Coordinator(CoordinatorFlags),
    /// Run one of a cluster's workers, which calls providers with the keys in its environment
    Worker(WorkerFlags),
    /// Follow a sweep on a cluster to its end, then print its report and exit as `run` does
    Watch(OnCluster),
    /// Stop a sweep on a cluster. What it has paid for is kept
    Cancel(OnCluster),
    /// Resume a sweep on a cluster and retry its parked jobs, with no need of its file or data
    Retry {
        #[command(flatten)]
        target: OnCluster,
        /// Return at once, and leave it running
        #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
        detach: bool,
        #[command(flatten)]
        budget: RunBudget,
    },
}

#[derive(Subcommand)]
pub(crate) enum SystemsCommand {
    /// Make libraries' pinned environments ahead of time, with uv or npm, and print their folders
    ///
    /// They are kept in `MEMSWEEP_ENVIRONMENTS`, or else in the user's cache folder, and may then be read-only.
    Prepare {
        /// The systems
        #[arg(required = true, value_delimiter = ',')]
        names: Vec<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum DataCommand {
    /// Download pinned datasets, check them, and print their folders
    Fetch {
        /// The benchmarks whose data to fetch [default: all]
        names: Vec<String>,
        #[command(flatten)]
        data: Downloads,
    },
}

/// A sweep, and where it runs.
#[derive(Args)]
pub(crate) struct Subject {
    /// The sweep file
    #[arg(value_name = "SWEEP.toml")]
    pub(crate) file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) place: Place,
    #[command(flatten)]
    pub(crate) downloads: Downloads,
    #[command(flatten)]
    pub(crate) sweep: SweepFlags,
}

#[derive(Args)]
pub(crate) struct Run {
    /// How to print the report: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = word::<Format>)]
    pub(crate) format: Format,
    /// With --coordinator: print the revision and return at once, leaving the sweep running
    #[arg(long, env = "MEMSWEEP_DETACH", value_parser = FalseyValueParser::new())]
    pub(crate) detach: bool,
    /// Run a preset without asking, once its cost is shown
    #[arg(long, env = "MEMSWEEP_YES", value_parser = FalseyValueParser::new())]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
    #[command(flatten)]
    pub(crate) subject: Subject,
}

#[derive(Args)]
pub(crate) struct Plan {
    /// As JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// First run a few sessions and questions of each system, keep them, and extrapolate
    #[arg(long, env = "MEMSWEEP_PILOT", value_parser = FalseyValueParser::new(), conflicts_with = "fresh")]
    pub(crate) pilot: bool,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
    #[command(flatten)]
    pub(crate) subject: Subject,
}

#[derive(Args)]
pub(crate) struct Doctor {
    /// A Redis to check, as in `redis://:PASSWORD@HOST:6379/0`
    #[arg(long, env = "MEMSWEEP_REDIS", value_name = "URL", hide_env_values = true)]
    pub(crate) redis: Option<String>,
    /// The certificate that signed Redis's [default: the system's]
    #[arg(long, env = "MEMSWEEP_REDIS_CA", value_name = "PEM")]
    pub(crate) redis_ca: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) subject: Subject,
}

#[derive(Args)]
pub(crate) struct Clean {
    /// Keep this sweep's memories no longer. Its scores, answers and books stay
    #[arg(long, value_name = "NAME[@REVISION]")]
    pub(crate) sweep: Vec<String>,
    /// The same for every revision last run longer ago than this, as in 30d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(crate) older_than: Option<Duration>,
    /// Delete without asking
    #[arg(long)]
    pub(crate) yes: bool,
    /// In a copy of a store, also delete the original's namespaces, as when the original is lost
    #[arg(long)]
    pub(crate) adopt: bool,
    /// Stop listing the namespaces that cannot be found or deleted from here. Any data in them stays
    #[arg(long)]
    pub(crate) forget: bool,
    /// With --coordinator: let the key in a variable be sent to an origin, as for a worker
    #[arg(
        long,
        env = "MEMSWEEP_KEY_ORIGIN",
        value_name = "VARIABLE=ORIGIN",
        value_delimiter = ','
    )]
    pub(crate) key_origin: Vec<String>,
    #[command(flatten)]
    pub(crate) place: Place,
}

#[derive(Args)]
pub(crate) struct RunFlags {
    /// Run this system again from the start, and pay again for its answers
    #[arg(long, env = "MEMSWEEP_FRESH", value_name = "SYSTEM", value_delimiter = ',')]
    pub(crate) fresh: Vec<String>,
    #[command(flatten)]
    pub(crate) budget: RunBudget,
}

#[derive(Args)]
pub(crate) struct RunBudget {
    /// The most that this one run may spend, in US dollars
    #[arg(long, env = "MEMSWEEP_RUN_BUDGET", value_name = "USD", value_parser = dollars)]
    pub(crate) run_budget: Option<Usd>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "The sweep (lists take commas, or the flag again)")]
pub(crate) struct SweepFlags {
    /// A paper's experiment, in place of a file: see `memsweep presets`
    #[arg(long, env = "MEMSWEEP_PRESET", value_name = "NAME", conflicts_with = "file")]
    pub(crate) preset: Option<String>,
    /// Its name [default: the file's, or the benchmarks']
    #[arg(long, env = "MEMSWEEP_NAME")]
    pub(crate) name: Option<String>,
    /// The most that it may spend over all its runs and revisions, in US dollars. It stands until changed; `none` lifts it
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", alias = "budget", value_parser = cap)]
    pub(crate) budget_usd: Option<Usd>,
    /// Benchmarks, by name or by their label in the file
    #[arg(long, env = "MEMSWEEP_BENCHMARK", value_delimiter = ',')]
    pub(crate) benchmark: Vec<String>,
    /// The benchmark's data, in its own layout [default: the pinned download]
    #[arg(long, env = "MEMSWEEP_PATH", value_name = "PATH", alias = "data")]
    pub(crate) path: Option<PathBuf>,
    /// Horizons [default: all]
    #[arg(long, env = "MEMSWEEP_HORIZON", value_delimiter = ',')]
    pub(crate) horizon: Vec<String>,
    /// Personas or worlds [default: all]
    #[arg(long, env = "MEMSWEEP_PERSONA", value_delimiter = ',')]
    pub(crate) persona: Vec<String>,
    /// Memory systems, by name or by their label in the file
    #[arg(long, env = "MEMSWEEP_SYSTEM", value_delimiter = ',')]
    pub(crate) system: Vec<String>,
    /// Hits for each question [default: the benchmark's]
    #[arg(long, env = "MEMSWEEP_TOP_K", value_name = "N", value_delimiter = ',')]
    pub(crate) top_k: Vec<NonZeroUsize>,
    /// Where contexts come from: search, or also readback for the waterfall [default: search]
    #[arg(long, env = "MEMSWEEP_SETTING", value_delimiter = ',', value_parser = word::<Setting>)]
    pub(crate) setting: Vec<Setting>,
    /// Answer models, as provider/model [default: none, which measures retrieval alone]
    #[arg(long, env = "MEMSWEEP_MODEL", value_delimiter = ',')]
    pub(crate) model: Vec<String>,
    /// The panel of judges [default: the first answer model]
    #[arg(long, env = "MEMSWEEP_JUDGE", value_name = "MODEL", value_delimiter = ',')]
    pub(crate) judge: Vec<String>,
    /// Use another model wherever the sweep names this one, as in gpt-4.1=openai/gpt-5.4
    #[arg(long, env = "MEMSWEEP_SUBSTITUTE", value_name = "OLD=NEW", value_delimiter = ',', value_parser = pair)]
    pub(crate) substitute: Vec<(String, String)>,
    /// Draw this many questions of each benchmark, across its slices and from few histories
    #[arg(long, env = "MEMSWEEP_LIMIT", value_name = "N")]
    pub(crate) limit: Option<NonZeroUsize>,
    /// Draw a few questions and trim their histories too, to test a set-up
    #[arg(long, env = "MEMSWEEP_SMOKE", value_parser = FalseyValueParser::new())]
    pub(crate) smoke: bool,
    /// The seed of that draw [default: 0]
    #[arg(long, env = "MEMSWEEP_SEED", value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// How often to answer and judge each question [default: 1]
    #[arg(long, env = "MEMSWEEP_REPEATS", value_name = "N")]
    pub(crate) repeats: Option<NonZeroU32>,
    /// Stop after the last of these: inject, search, answer, judge
    #[arg(long, env = "MEMSWEEP_STAGES", value_delimiter = ',', value_parser = word::<Stage>)]
    pub(crate) stages: Vec<Stage>,
}

#[derive(Args)]
pub(crate) struct Downloads {
    /// Where downloads are kept [default: the user's cache folder]
    #[arg(long, env = "MEMSWEEP_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// A server to download from in place of GitHub
    #[arg(long, env = "MEMSWEEP_DATA_MIRROR", value_name = "URL", hide_env_values = true)]
    pub(crate) data_mirror: Option<String>,
}

/// One revision of one sweep.
#[derive(Args)]
pub(crate) struct Target {
    /// The sweep. Without a revision, its latest
    #[arg(value_name = "NAME[@REVISION]")]
    pub(crate) sweep: String,
    #[command(flatten)]
    pub(crate) place: Place,
}

impl Target {
    pub(crate) async fn find(&self) -> Result<Found, Error> {
        self.place.find(Some(&self.sweep)).await
    }
}

/// One sweep on a cluster.
#[derive(Args)]
pub(crate) struct OnCluster {
    /// The sweep
    #[arg(value_name = "NAME")]
    pub(crate) sweep: String,
    #[command(flatten)]
    pub(crate) remote: Remote,
}

#[derive(Args)]
pub(crate) struct Report {
    #[command(flatten)]
    pub(crate) target: Target,
    /// How to print it: text, json, md, csv, html or latex
    #[arg(long, env = "MEMSWEEP_FORMAT", default_value = "text", value_parser = word::<Format>)]
    pub(crate) format: Format,
    /// In text and md, add the finer slices and the difference between every two systems
    #[arg(long, env = "MEMSWEEP_FULL", value_parser = FalseyValueParser::new())]
    pub(crate) full: bool,
    /// Set the judges against your own labels: a filled-in sheet from `export --format verdicts`
    #[arg(long, env = "MEMSWEEP_LABELS", value_name = "CSV")]
    pub(crate) labels: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Compare {
    /// The baseline, as NAME, NAME@REVISION or either with :SYSTEM. A system alone will do if one sweep has it
    #[arg(value_name = "A")]
    pub(crate) baseline: String,
    /// What is set against it, named likewise
    #[arg(value_name = "B")]
    pub(crate) other: String,
    #[command(flatten)]
    pub(crate) place: Place,
    /// How to print it: text, json, md or latex
    #[arg(long, env = "MEMSWEEP_COMPARE_FORMAT", default_value = "text", value_parser = word::<Format>)]
    pub(crate) format: Format,
    /// Exit with 4 if a score dropped by more than the margin, or 3 if B lacks scores
    #[arg(long, env = "MEMSWEEP_FAIL_ON_REGRESSION", value_parser = FalseyValueParser::new())]
    pub(crate) fail_on_regression: bool,
    /// The drop, in points of 100, that is not yet a regression
    #[arg(
        long,
        env = "MEMSWEEP_MARGIN",
        value_name = "POINTS",
        default_value_t = 0.0,
        allow_negative_numbers = true
    )]
    pub(crate) margin: f64,
}

#[derive(Args)]
pub(crate) struct Show {
    #[command(flatten)]
    pub(crate) target: Target,
    /// The question's id, as `export` gives it
    pub(crate) question: String,
    /// Its benchmark, where the id alone is not enough
    #[arg(long)]
    pub(crate) benchmark: Option<String>,
    /// Its horizon
    #[arg(long)]
    pub(crate) horizon: Option<String>,
    /// Its persona or world
    #[arg(long, alias = "persona")]
    pub(crate) history: Option<String>,
    /// Show this system alone
    #[arg(long)]
    pub(crate) system: Option<String>,
}

/// One of the domain's words, with the nearest if it is misspelt.
pub(crate) fn word<T: FromStr<Err = BadInput>>(given: &str) -> Result<T, String> {
    given.parse().map_err(|error: BadInput| error.inline())
}

fn dollars(given: &str) -> Result<Usd, String> {
    let amount = given.trim().trim_start_matches('$').parse();
    Usd::from_dollars(amount.map_err(|_| "write it as 25 or 0.50")?).map_err(|error| error.inline())
}

/// A cap that stands from run to run, and so needs a word to lift it.
pub(crate) fn cap(given: &str) -> Result<Usd, String> {
    if given.trim().eq_ignore_ascii_case("none") { Ok(Usd::MAX) } else { dollars(given) }
}

fn pair(given: &str) -> Result<(String, String), String> {
    let (old, new) = given.split_once('=').ok_or("write it as OLD=provider/model")?;
    Ok((old.to_owned(), new.to_owned()))
}

impl Command {
    /// The sweep that it is about, if it reads one.
    pub(crate) fn subject(&mut self) -> Option<&mut Subject> {
        match self {
            Self::Run(run) => Some(&mut run.subject),
            Self::Plan(plan) => Some(&mut plan.subject),
            Self::Doctor(doctor) => Some(&mut doctor.subject),
            _ => None,
        }
    }
}

/// Exits by itself on `--help`, and with 2 on a flag that it cannot read.
pub(crate) fn parse() -> Command {
    let matches = Cli::command().get_matches();
    let mut command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    // The bare sample never calls out, whatever variables were set for other sweeps.
    if let (Some(run), Some((_, given))) = (command.subject(), matches.subcommand()) {
        let flags = SweepFlags::augment_args(clap::Command::new(""));
        let typed = |flag: &clap::Arg| {
            given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        if run.file.is_none() && run.sweep.benchmark.is_empty() && !flags.get_arguments().any(typed)
        {
            run.sweep = SweepFlags::default();
        }
    }
    command
}
