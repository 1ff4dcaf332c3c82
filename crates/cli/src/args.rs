//! The flags that several commands share. The comments on fields are their help.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use clap::builder::FalseyValueParser;
use memsweep_domain::BadInput;
use memsweep_domain::job::Stage;
use memsweep_domain::money::Usd;
use memsweep_domain::plan::Setting;
use memsweep_planner::RunOptions;
use memsweep_planner::prepare::Draft;
use memsweep_store::{Annotation, UNKNOWN_OWNER};
use serde_json::Value;

use crate::dotenv::env;
use crate::sweep::LoadedSweep;
use crate::system_flags::{parse_grid, parse_option};
use crate::target::TargetArgs;

#[derive(Args)]
pub(crate) struct SweepArgs {
    /// The sweep file
    #[arg(value_name = "SWEEP.toml")]
    pub(crate) file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) target: TargetArgs,
    #[command(flatten)]
    pub(crate) downloads: Downloads,
    #[command(flatten)]
    pub(crate) flags: SweepFlags,
}

#[derive(Args)]
pub(crate) struct RunFlags {
    /// Run this system again from the start, and pay again for its answers
    #[arg(long, env = "MEMSWEEP_FRESH", value_name = "SYSTEM", value_delimiter = ',')]
    pub(crate) fresh: Vec<String>,
    /// Take this version's prompts, default models and other defaults, in place of those that the sweep has kept
    #[arg(long, env = "MEMSWEEP_UPGRADE", value_parser = FalseyValueParser::new())]
    pub(crate) upgrade: bool,
    #[command(flatten)]
    pub(crate) submit: SubmitFlags,
}

impl RunFlags {
    pub(crate) fn options(
        &self,
        draft: &Draft,
        loaded: &LoadedSweep,
    ) -> Result<RunOptions, BadInput> {
        let mut fresh = Vec::new();
        for system in &self.fresh {
            fresh.extend(draft.systems_called(system).map_err(|error| error.at("--fresh"))?);
        }
        Ok(RunOptions { fresh, ..self.submit.options(loaded) })
    }
}

/// For every command that submits a sweep.
#[derive(Args)]
pub(crate) struct SubmitFlags {
    /// Whose sweep it is, for `spend` and the operator's ceilings [default: your user name]
    #[arg(long, env = "MEMSWEEP_OWNER", value_name = "NAME")]
    owner: Option<String>,
    /// If another owner has a sweep of this name, stop it and take the name over
    #[arg(long, env = "MEMSWEEP_REPLACE", value_parser = FalseyValueParser::new())]
    replace: bool,
    /// Labels that `spend` can group by, in place of the file's `tags`
    #[arg(long, env = "MEMSWEEP_TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// What this revision tries, for `memsweep list`
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    run: RunLimits,
}

impl SubmitFlags {
    pub(crate) fn options(&self, loaded: &LoadedSweep) -> RunOptions {
        let user =
            || ["USER", "LOGNAME"].into_iter().find_map(env).or_else(|| whoami::username().ok());
        let in_file = || loaded.sweep.tags.as_ref().map(|tags| tags.0.clone());
        RunOptions {
            owner: self.owner.clone().or_else(user).or(Some(UNKNOWN_OWNER.into())),
            tags: Some(self.tag.clone()).filter(|tags| !tags.is_empty()).or_else(in_file),
            replace: self.replace,
            annotation: Annotation { note: self.note.clone(), git_commit: loaded.git_commit() },
            ..self.run.options()
        }
    }
}

#[derive(Args)]
pub(crate) struct RunLimits {
    /// The most that this one run may spend, in US dollars
    #[arg(long, env = "MEMSWEEP_RUN_BUDGET", value_name = "USD", value_parser = parse_usd)]
    run_budget: Option<Usd>,
    /// Of two sweeps, the higher gets nine in ten of a provider's calls. It stands until changed [default: 0]
    #[arg(long, env = "MEMSWEEP_PRIORITY", value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
}

impl RunLimits {
    pub(crate) fn options(&self) -> RunOptions {
        RunOptions { run_budget: self.run_budget, priority: self.priority, ..RunOptions::default() }
    }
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
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", value_parser = parse_budget)]
    pub(crate) budget_usd: Option<Usd>,
    /// Benchmarks, by name or by their label in the file
    #[arg(long, env = "MEMSWEEP_BENCHMARK", value_delimiter = ',')]
    pub(crate) benchmark: Vec<String>,
    /// The benchmark's data, in its own layout [default: the pinned download]
    #[arg(long, env = "MEMSWEEP_PATH", value_name = "PATH")]
    pub(crate) path: Option<PathBuf>,
    /// Horizons [default: all]
    #[arg(long, env = "MEMSWEEP_HORIZON", value_delimiter = ',')]
    pub(crate) horizon: Vec<String>,
    /// Personas or worlds [default: all]
    #[arg(long, env = "MEMSWEEP_PERSONA", value_delimiter = ',')]
    pub(crate) persona: Vec<String>,
    /// Memory systems: by name, by their label in the file, or your own as FILE.py or MODULE[:CLASS]
    #[arg(long, env = "MEMSWEEP_SYSTEM", value_delimiter = ',')]
    pub(crate) system: Vec<String>,
    /// An option of every system that has it, or of one as SYSTEM.KEY. The value is JSON, or else text
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_option)]
    pub(crate) option: Vec<(String, Value)>,
    /// Likewise, with a variant for each value and for each combination with other grids
    #[arg(long, value_name = "KEY=A,B", value_parser = parse_grid)]
    pub(crate) grid: Vec<(String, Vec<Value>)>,
    /// Hits for each question [default: the benchmark's]
    #[arg(long, env = "MEMSWEEP_TOP_K", value_name = "N", value_delimiter = ',')]
    pub(crate) top_k: Vec<NonZeroUsize>,
    /// Cut every system's context to this many tokens [default: no cut]
    #[arg(long, env = "MEMSWEEP_CONTEXT_TOKENS", value_name = "N", value_delimiter = ',')]
    pub(crate) context_tokens: Vec<NonZeroUsize>,
    /// Where contexts come from: search, or also readback for the waterfall [default: search]
    #[arg(long, env = "MEMSWEEP_SETTING", value_delimiter = ',', value_parser = parse_name::<Setting>)]
    pub(crate) setting: Vec<Setting>,
    /// Answer models, as provider/model [default: none, which measures retrieval alone]
    #[arg(long, env = "MEMSWEEP_MODEL", value_delimiter = ',')]
    pub(crate) model: Vec<String>,
    /// The panel of judges [default: the first answer model]
    #[arg(long, env = "MEMSWEEP_JUDGE", value_name = "MODEL", value_delimiter = ',')]
    pub(crate) judge: Vec<String>,
    /// Use another model wherever the sweep names this one, as in gpt-4.1=openai/gpt-6.1-terra
    #[arg(long, env = "MEMSWEEP_SUBSTITUTE", value_name = "OLD=NEW", value_delimiter = ',', value_parser = parse_pair)]
    pub(crate) substitute: Vec<(String, String)>,
    /// Draw this many questions of each benchmark, at random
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
    #[arg(long, env = "MEMSWEEP_STAGES", value_delimiter = ',', value_parser = parse_name::<Stage>)]
    pub(crate) stages: Vec<Stage>,
}

#[derive(Args)]
pub(crate) struct Downloads {
    /// Where downloads are kept [default: the user's cache folder]
    #[arg(long, env = "MEMSWEEP_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// A server to download from in place of GitHub and Hugging Face
    #[arg(long, env = "MEMSWEEP_DATA_MIRROR", value_name = "URL", hide_env_values = true)]
    pub(crate) data_mirror: Option<String>,
}

/// Parses the name of a format, setting or stage. The error suggests the closest name.
pub(crate) fn parse_name<T: FromStr<Err = BadInput>>(given: &str) -> Result<T, String> {
    given.parse().map_err(|error: BadInput| error.inline())
}

pub(crate) fn parse_usd(given: &str) -> Result<Usd, String> {
    let amount = given.trim().trim_start_matches('$').parse();
    Usd::from_dollars(amount.map_err(|_| "write it as 25 or 0.50")?).map_err(|error| error.inline())
}

/// A budget carries over from run to run, so `none` is needed to lift it.
pub(crate) fn parse_budget(given: &str) -> Result<Usd, String> {
    if given.trim().eq_ignore_ascii_case("none") { Ok(Usd::MAX) } else { parse_usd(given) }
}

fn parse_pair(given: &str) -> Result<(String, String), String> {
    let (old, new) = given.split_once('=').ok_or("write it as OLD=provider/model")?;
    Ok((old.to_owned(), new.to_owned()))
}

pub(crate) fn duration(
    setting: &str,
    given: Option<&str>,
    default: Duration,
) -> Result<Duration, BadInput> {
    let allowed = Duration::from_millis(100)..=Duration::from_hours(24);
    let duration = given.map_or(Some(default), |given| humantime::parse_duration(given).ok());
    let error = BadInput::new("this is not a duration from 100ms to 24h").at(setting);
    duration.filter(|duration| allowed.contains(duration)).ok_or(error.hint("write it as 30s"))
}
