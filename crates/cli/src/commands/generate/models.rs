//! The models that write and grade generated dialogue.

use std::path::{Path, PathBuf};

use clap::Args;
use memsweep_benchmarks::check_answer_template;
use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::model::{Decoding, ModelName, Template};
use memsweep_domain::money::Usd;
use memsweep_domain::sweep::{BenchmarkTable, List, Sweep, SystemTable};
use memsweep_generate::{ModelOptions, Prompts, RemoteModel};
use memsweep_planner::Lock;
use memsweep_planner::prepare::read_text;
use memsweep_store::Ledger;
use tokio_util::sync::CancellationToken;

use crate::args::parse_budget;
use crate::default_store::DEFAULT_STORE;
use crate::output::say;
use crate::sweep::{self, LoadedSweep};

/// At 0, every chat would open the same way.
const DEFAULT_WRITER_TEMPERATURE: f64 = 0.8;

// The model flags have no variables, so that one set for sweeps cannot start spending here.
#[derive(Args)]
#[command(next_help_heading = "With a model (without one, templates write the dialogue)")]
pub(super) struct ModelFlags {
    /// The model that writes the dialogue, and SubtleMemory's facts and questions, as provider/model
    #[arg(long, requires = "grader")]
    pub(super) model: Option<String>,
    /// The models that check it, all of which must agree
    #[arg(long, value_name = "MODEL", value_delimiter = ',', requires = "model")]
    grader: Vec<String>,
    /// A sweep file whose tables of providers, models and prices describe them
    #[arg(long, value_name = "SWEEP.toml", requires = "model")]
    pub(super) providers: Option<PathBuf>,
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
    #[arg(long, env = "MEMSWEEP_BUDGET_USD", value_name = "USD", value_parser = parse_budget)]
    budget_usd: Option<Usd>,
    /// The folder that keeps replies, so that nothing is paid for twice
    #[arg(long, env = "MEMSWEEP_STORE", value_name = "DIR", default_value = DEFAULT_STORE)]
    store: PathBuf,
}

impl ModelFlags {
    /// Resolves the writer as a sweep's answer model, the graders as its judges, and the embedder as
    /// `naive-rag`'s.
    pub(super) fn options(
        &self,
        writer: &str,
        embedder: Option<&str>,
        stop: &CancellationToken,
    ) -> Result<ModelOptions, Error> {
        let loaded = self.as_a_sweep(writer, embedder)?;
        let draft = loaded.resolve(Lock::default())?;
        let remote = |given: &str| {
            let name: ModelName = given.parse()?;
            let found = draft.models().into_iter().find(|(model, _)| model.name == name);
            let found = found.filter(|(_, decoding)| decoding.is_some() || Some(given) == embedder);
            let Some((model, decoding)) = found else {
                let cause = format!("`{given}` cannot write or grade: name a model");
                return Err(BadInput::new(cause));
            };
            let decoding = decoding.unwrap_or(Decoding::new(0.0, 0));
            let provider = draft.providers()[&name.provider].clone();
            let (key, price) =
                (loaded.key(&name.provider, &provider)?, draft.price(&name).copied());
            Ok(RemoteModel { model, decoding, provider, key, price })
        };
        let graders =
            self.grader.iter().map(|grader| remote(grader)).collect::<Result<Vec<_>, _>>()?;
        let mut writer = remote(writer)?;
        let is_writer =
            |name: &str| name.parse::<ModelName>().is_ok_and(|name| name == writer.model.name);
        if self.grader.iter().any(|grader| is_writer(grader)) {
            say(format!("warning: {} grades its own writing", writer.model.name));
        }
        let table = loaded.sweep.models.iter().find(|(name, _)| is_writer(name));
        writer.decoding.temperature =
            table.and_then(|(_, table)| table.temperature).unwrap_or(DEFAULT_WRITER_TEMPERATURE);

        let usual = Prompts::default();
        let prompts = Prompts {
            writer: prompt(self.writer_prompt.as_deref(), usual.writer)?,
            grader: prompt(self.grader_prompt.as_deref(), usual.grader)?,
            ..usual
        };
        // A ledger of its own keeps a private set out of backups, and lets sweeps run meanwhile.
        if !self.store.exists() {
            Ledger::write(&self.store)?;
        }
        Ok(ModelOptions {
            writer,
            graders,
            embedder: embedder.map(remote).transpose()?,
            prompts,
            rewrites: self.rewrites,
            budget: loaded.sweep.budget_usd.map(Usd::from_dollars).transpose()?,
            store: self.store.join("generated"),
            open_ledger: memsweep_coordinator::standalone_ledger,
            stop: stop.clone(),
        })
    }

    fn as_a_sweep(&self, writer: &str, embedder: Option<&str>) -> Result<LoadedSweep, BadInput> {
        let mut source = sweep::source_or_flags(self.providers.as_deref())?;
        source.flags.extend([
            ("answer", "--model"),
            ("judges", "--grader"),
            ("systems", "--embedder"),
        ]);
        source.flags.extend(self.budget_usd.map(|_| ("budget_usd", "--budget-usd")));
        let Sweep { providers, models, prices, budget_usd, .. } = source.parse()?;
        // Memora allows the longest answers. Its data is never read.
        let (name, judges) = ("memora".into(), Some(List(self.grader.clone())));
        let mut sweep = Sweep {
            name: Some("generate".into()),
            budget_usd: self.budget_usd.map(Usd::dollars).or(budget_usd),
            providers,
            models,
            prices,
            benchmarks: vec![BenchmarkTable { name, judges, ..BenchmarkTable::default() }],
            systems: vec![SystemTable {
                name: if embedder.is_some() { "naive-rag" } else { "no-context" }.into(),
                options: embedder.map(|it| ("model".to_owned(), it.into())).into_iter().collect(),
                ..SystemTable::default()
            }],
            ..Sweep::default()
        };
        sweep.answer.models = Some(List(vec![writer.to_owned()]));
        LoadedSweep::new(sweep, source, Path::new(""))
    }
}

fn prompt(file: Option<&Path>, usual: Template) -> Result<Template, BadInput> {
    let Some(file) = file else { return Ok(usual) };
    let template = Template(read_text(file)?.into());
    check_answer_template(&template).map_err(|error| error.at(file.display()))?;
    Ok(template)
}
