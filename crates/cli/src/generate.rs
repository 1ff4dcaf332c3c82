//! `memsweep generate`.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use memsweep_domain::model::{ModelName, Template};
use memsweep_domain::money::{Usd, dollars};
use memsweep_domain::sweep::{BenchmarkTable, List, Source, Sweep, SystemTable};
use memsweep_domain::{BadInput, Reason};
use memsweep_generate::{
    Card, Crew, Kind, Member, PassRate, Pools, Progress, Prompts, Recipe, Records, check_free,
    generate,
};
use memsweep_planner::prepare::read_text;
use memsweep_store::Ledger;
use tokio::time::{Instant, interval_at};
use tokio_util::sync::CancellationToken;

use crate::default_store::DEFAULT_STORE;
use crate::outcome::{Error, Exit};
use crate::output::{print, say, table};
use crate::signals::Signals;
use crate::sweep::{self, Written};
use crate::validate::size;
use crate::{args, systems, telemetry};

const LINE_INTERVAL: Duration = Duration::from_secs(10);
/// For a writer whose table gives none. At 0, every chat would open the same way.
const WRITERS_TEMPERATURE: f64 = 0.8;

#[derive(Subcommand)]
pub(crate) enum Generate {
    /// Preferences, tasks, documents and goals that keep changing, over any number of days
    Memora {
        /// How long each history is. The published horizons have 7, 28 and 92
        #[arg(long, env = "MEMSWEEP_DAYS", default_value_t = 7, value_parser = value_parser!(u16).range(1..=3660))]
        days: u16,
        /// The percentage of operations that update or delete, where they could add
        #[arg(long, env = "MEMSWEEP_CHANGE", value_name = "PERCENT", default_value_t = 55, value_parser = value_parser!(u8).range(0..=100))]
        change: u8,
        #[command(flatten)]
        common: Common,
    },
    /// Worlds of linked facts, with probes for six pillars
    Atlas {
        /// The sizes of world to make
        #[arg(long, value_delimiter = ',', default_value = "simple,complex")]
        horizon: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Facts that complement, qualify or contradict one another
    Subtlememory {
        /// Cases about each user. Each gets up to as many that are not about them
        #[arg(long, env = "MEMSWEEP_CASES", value_name = "N", default_value_t = 18, value_parser = value_parser!(u16).range(1..))]
        cases: u16,
        /// Seed records for those others, as JSON or JSON lines [default: invented ones]
        #[arg(long, env = "MEMSWEEP_RECORDS", value_name = "FILE")]
        records: Option<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    /// The same seed gives the same set. For a private one, take a large number and keep it private
    #[arg(long, value_name = "N")]
    seed: u64,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Personas or worlds, for each horizon
    #[arg(long, env = "MEMSWEEP_HISTORIES", value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    histories: u16,
    /// Your own personas, values and templates, laid over the built-in ones. Give it again for more
    #[arg(long, env = "MEMSWEEP_POOLS", value_name = "TOML")]
    pools: Vec<PathBuf>,
    #[command(flatten)]
    models: ModelFlags,
}

// No variable names a model here: one that was set for sweeps must not start spending.
#[derive(Args)]
#[command(next_help_heading = "With a model (without one, templates write the dialogue)")]
struct ModelFlags {
    /// The model that writes the dialogue, as provider/model
    #[arg(long, requires = "grader")]
    model: Option<String>,
    /// The models that check it, all of which must agree
    #[arg(long, value_name = "MODEL", value_delimiter = ',', requires = "model")]
    grader: Vec<String>,
    /// A sweep file whose tables of providers, models and prices describe them
    #[arg(long, value_name = "SWEEP.toml", requires = "model")]
    providers: Option<PathBuf>,
    /// Your own template of the writer's prompt
    #[arg(long, value_name = "FILE", requires = "model")]
    writer_prompt: Option<PathBuf>,
    /// Your own template of the graders' prompt
    #[arg(long, value_name = "FILE", requires = "model")]
    grader_prompt: Option<PathBuf>,
    /// How often a session that fails is written again before it is dropped
    #[arg(long, env = "MEMSWEEP_REWRITES", value_name = "N", default_value_t = 2)]
    rewrites: u8,
    /// The most that this benchmark and seed may cost over all runs, in US dollars
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", alias = "budget", value_parser = args::cap)]
    budget_usd: Option<Usd>,
    /// The folder that keeps replies, so that nothing is paid for twice
    #[arg(long, env = "MEMSWEEP_STORE", value_name = "DIR", default_value = DEFAULT_STORE)]
    store: PathBuf,
}

impl Generate {
    fn common(&self) -> &Common {
        let (Self::Memora { common, .. }
        | Self::Atlas { common, .. }
        | Self::Subtlememory { common, .. }) = self;
        common
    }

    pub(crate) fn providers(&self) -> Option<&Path> {
        self.common().models.providers.as_deref()
    }

    fn recipe(&self) -> Result<Recipe, BadInput> {
        let kind = match self {
            Self::Memora { days, change, .. } => {
                Kind::Memora { days: *days, change_percent: *change }
            }
            Self::Atlas { horizon, .. } => Kind::Atlas { horizons: horizon.clone() },
            Self::Subtlememory { cases, records, .. } => {
                let records = records.as_deref().map(Records::read).transpose()?;
                for record in records.iter().flat_map(|records| &records.set_aside) {
                    say(format!("warning: {record}, so the record is left out"));
                }
                Kind::SubtleMemory { cases: (*cases).into(), records }
            }
        };
        let Common { seed, histories, pools, .. } = self.common();
        let own = pools.iter().map(|file| sweep::source(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(Recipe { seed: *seed, histories: (*histories).into(), kind, pools: Pools::read(&own)? })
    }
}

pub(crate) async fn command(args: Generate) -> Result<Exit, Error> {
    let (recipe, Common { out, models, .. }) = (args.recipe()?, args.common());
    check_free(out)?;
    let (stop, progress) = (CancellationToken::new(), Progress::default());
    let crew = models.model.as_deref().map(|writer| models.crew(writer, &stop)).transpose()?;
    // Templates have nothing to keep, so with them Ctrl-C is left to end the process.
    let signals = crew.as_ref().map(|_| Signals::listen()).transpose()?;
    if crew.is_some() {
        telemetry::start("memsweep", None);
    }
    let work = generate(&recipe, crew, out, &progress);
    let outcome = match signals {
        Some(signals) => watch(work, signals, &stop, &progress).await,
        None => Some(work.await),
    };
    let resume = "The replies so far are kept, and the same command goes on from them.";
    match outcome {
        Some(Ok(card)) => summarize(&card, recipe.kind.name(), out).map(|()| Exit::Done),
        Some(Err(memsweep_generate::Error::BadInput(bad))) => Err(bad.into()),
        Some(Err(memsweep_generate::Error::Store(error))) => Err(error.into()),
        Some(Err(memsweep_generate::Error::NothingPassed(rates))) => {
            say(pass_rates(&rates));
            Err(Error::other("no question passed the filters, so nothing was written"))
        }
        Some(Err(memsweep_generate::Error::Stopped(failure)))
            if failure.reason != Reason::Pending =>
        {
            say(format!("error: {} ({})\n\n{resume}", failure.detail, failure.reason));
            Ok(Exit::Unscored)
        }
        Some(Err(memsweep_generate::Error::Stopped(_))) | None => {
            say(format!("Stopped. {resume}"));
            Ok(Exit::Unscored)
        }
        Some(Err(error)) => Err(Error::other(error)),
    }
}

/// `None` if a second signal dropped the work.
async fn watch<T>(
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
                let [begun, kept, dropped] = progress.sessions();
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

impl ModelFlags {
    /// The writer and the graders are resolved as a sweep's reader and judges are.
    fn crew(&self, writer: &str, stop: &CancellationToken) -> Result<Crew, Error> {
        let written = self.as_a_sweep(writer)?;
        let draft = written.resolve()?;
        let member = |given: &str| {
            let name: ModelName = given.parse()?;
            let found = draft.models().into_iter().find(|(model, _)| model.name == name);
            let Some((model, Some(decoding))) = found else {
                return Err(BadInput::new(format!(
                    "`{given}` cannot write or grade: name a model"
                )));
            };
            let provider = draft.providers()[&name.provider].clone();
            let (key, price) =
                (written.key(&name.provider, &provider)?, draft.price(&name).copied());
            Ok(Member { model, decoding, provider, key, price })
        };
        let graders =
            self.grader.iter().map(|grader| member(grader)).collect::<Result<Vec<_>, _>>()?;
        let mut writer = member(writer)?;
        let is_writer =
            |name: &str| name.parse::<ModelName>().is_ok_and(|name| name == writer.model.name);
        if self.grader.iter().any(|grader| is_writer(grader)) {
            say(format!("warning: {} grades its own writing", writer.model.name));
        }
        let table = written.sweep.models.iter().find(|(name, _)| is_writer(name));
        writer.decoding.temperature =
            table.and_then(|(_, table)| table.temperature).unwrap_or(WRITERS_TEMPERATURE);

        let usual = Prompts::default();
        let prompts = Prompts {
            writer: prompt(self.writer_prompt.as_deref())?.unwrap_or(usual.writer),
            grader: prompt(self.grader_prompt.as_deref())?.unwrap_or(usual.grader),
        };
        // A ledger of its own keeps a private set out of backups, and lets sweeps run meanwhile.
        if !self.store.exists() {
            Ledger::write(&self.store)?;
        }
        Ok(Crew {
            writer,
            graders,
            prompts,
            rewrites: self.rewrites,
            budget: written.sweep.budget_usd.map(Usd::from_dollars).transpose()?,
            store: self.store.join("generated"),
            stop: stop.clone(),
        })
    }

    fn as_a_sweep(&self, writer: &str) -> Result<Written, BadInput> {
        let mut source = Source { name: "the command line".into(), ..Source::default() };
        if let Some(file) = &self.providers {
            source = sweep::source(file)?;
        }
        source.flags.extend([("answer", "--model"), ("judges", "--grader")]);
        source.flags.extend(self.budget_usd.map(|_| ("budget_usd", "--budget-usd")));
        let Sweep { providers, models, prices, budget_usd, .. } = source.parse()?;
        let judges = Some(List(self.grader.clone()));
        let mut sweep = Sweep {
            name: Some("generate".into()),
            budget_usd: self.budget_usd.map(Usd::dollars).or(budget_usd),
            providers,
            models,
            prices,
            // Its answers have the most room, and no data is read.
            benchmarks: vec![BenchmarkTable {
                name: "memora".into(),
                judges,
                ..BenchmarkTable::default()
            }],
            systems: vec![SystemTable { name: "no-context".into(), ..SystemTable::default() }],
            ..Sweep::default()
        };
        sweep.answer.models = Some(List(vec![writer.to_owned()]));
        Ok(Written { sweep, source, site: systems::site(Path::new(""))?, file: None, sample: None })
    }
}

fn prompt(file: Option<&Path>) -> Result<Option<Template>, BadInput> {
    let read = |file: &Path| {
        let template = Template(read_text(file)?.into());
        memsweep_benchmarks::check_answer_template(&template)
            .map_err(|error| error.at(file.display()))?;
        Ok(template)
    };
    file.map(read).transpose()
}

fn pass_rates(rates: &[PassRate]) -> String {
    let row = |PassRate { stage, filter, tried, passed }: &PassRate| {
        [stage.clone(), (*filter).to_owned(), format!("{passed} of {tried}")]
    };
    table(["Stage", "Filter", "Passed"], rates.iter().map(row)).unwrap_or_default()
}

fn summarize(card: &Card, benchmark: &str, out: &Path) -> Result<(), Error> {
    let (out, size, rates) = (out.display(), size(&card.counts), pass_rates(&card.pass_rates));
    print(&format!("{out}: {size}, {}-made\n\n{rates}", card.made_by))?;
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
