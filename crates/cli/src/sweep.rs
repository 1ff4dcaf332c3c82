//! Loads a sweep from a file, flags or both. With neither, it is the sample.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use memsweep_client::{Client, Error};
use memsweep_data::{PRESETS, Preset};
use memsweep_domain::model::Provider;
use memsweep_domain::plan::Access;
use memsweep_domain::sweep::{BenchmarkTable, List, Source, Sweep};
use memsweep_domain::{BadInput, input};
use memsweep_gateway::Secret;
use memsweep_planner::Lock;
use memsweep_planner::prepare::{self, Draft, fill_from_env, read_text};
use memsweep_systems::bridge::BridgeDirs;
use memsweep_worker::Keys;
use tempfile::TempDir;

use crate::args::SweepFlags;
use crate::dotenv::{env, environment};
use crate::output::say;
use crate::target::TargetArgs;
use crate::{libraries, system_flags};

pub(crate) struct LoadedSweep {
    pub(crate) sweep: Sweep,
    pub(crate) source: Source,
    /// Its file, if it is in one.
    pub(crate) file: Option<PathBuf>,
    /// Where its bridged systems are, on this machine.
    pub(crate) dirs: BridgeDirs,
    /// The temporary folder that holds the sample's data, if this is the sample.
    pub(crate) sample: Option<TempDir>,
}

impl LoadedSweep {
    /// A sweep that a command has put together, with its systems relative to `folder`.
    pub(crate) fn new(sweep: Sweep, source: Source, folder: &Path) -> Result<Self, BadInput> {
        Ok(Self { sweep, source, dirs: libraries::bridge_dirs(folder)?, file: None, sample: None })
    }

    fn name(&self) -> &str {
        self.sweep.name.as_deref().unwrap_or_default()
    }

    /// The commit of the repository that its folder is in. It ends in `-dirty` if files have been
    /// edited since, or if there is Python that the commit lacks.
    pub(crate) fn git_commit(&self) -> Option<String> {
        let git = |args: &[&str]| {
            let output =
                Command::new("git").args(args).current_dir(&self.dirs.root).output().ok()?;
            output
                .status
                .success()
                .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        let commit = git(&["describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"])?;
        let untracked = git(&["ls-files", "--others", "--exclude-standard", "*.py"])?;
        Some(if untracked.is_empty() || commit.ends_with("-dirty") {
            commit
        } else {
            commit + "-dirty"
        })
    }

    pub(crate) async fn connect(&self, target: &TargetArgs) -> Result<Client, Error> {
        target.connect_to_run(self.name(), self.file.as_deref()).await
    }

    /// Connects, and resolves the sweep with the defaults that its last revision had.
    pub(crate) async fn connect_and_resolve(
        &mut self,
        target: &TargetArgs,
        upgrade: bool,
    ) -> Result<(Client, Draft), Error> {
        let client = self.connect(target).await?;
        self.sweep.is_for_cluster = !client.is_local();
        let draft = self.resolve(client.lock(self.name().trim(), upgrade).await?)?;
        Ok((client, draft))
    }

    /// Checks everything but its data, and prints warnings about likely mistakes.
    pub(crate) fn resolve(&self, lock: Lock) -> Result<Draft, BadInput> {
        let draft = prepare::resolve(&self.sweep, &self.source, lock, &env)?;
        draft.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
        Ok(draft)
    }

    /// An error for each system whose source code is needed and is not on this machine.
    pub(crate) fn missing_sources(&self) -> Vec<BadInput> {
        prepare::missing_sources(&self.sweep, &self.source)
    }

    pub(crate) fn check_sources(&self) -> Result<(), BadInput> {
        self.missing_sources().into_iter().next().map_or(Ok(()), Err)
    }

    /// Checks that this process has the API keys for a run. On a cluster the workers have them.
    pub(crate) fn check_keys(
        &self,
        providers: &BTreeMap<String, Provider>,
        client: &Client,
    ) -> Result<(), BadInput> {
        if !client.is_local() {
            return Ok(());
        }
        let mut passed = self.sweep.systems.iter().flat_map(|system| &system.pass_env);
        passed.try_for_each(|names| environment().check_together(&names.0))?;
        providers.iter().try_for_each(|(name, provider)| self.key(name, provider).map(drop))
    }

    pub(crate) fn key(&self, name: &str, provider: &Provider) -> Result<Option<Secret>, BadInput> {
        let Some(variable) = &provider.api_key_env else { return Ok(None) };
        if let Some(address) = self.address_variable(name, provider) {
            environment().paired(address, variable)?;
        }
        // Two keys that conflict are not a missing key, and have their own hint.
        environment().key(variable, &provider.origin)?;
        Keys::unbound(environment()).read(variable, &provider.origin).map(Some).map_err(|error| {
            let declared = self.sweep.providers.contains_key(name);
            BadInput {
                place: declared.then(|| self.source.place(&["providers", name, "api_key_env"])),
                cause: format!("provider `{name}` needs an API key, but {}", error.cause),
                hint: Some("export it, or put it in a .env file".into()),
            }
        })
    }

    /// The variable that set a provider's address. `None` if that is the default, or is in the sweep.
    fn address_variable(&self, name: &str, provider: &Provider) -> Option<&'static str> {
        let table = self.sweep.providers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
        if let Some((_, table)) = table.filter(|(_, table)| table.base_url.is_some()) {
            return table.base_url_from;
        }
        let known = memsweep_data::providers().get(name)?;
        let is_usual = known.table.base_url.as_ref().is_some_and(|url| provider.origin.has(url));
        known.base_url_env.as_deref().filter(|_| !is_usual)
    }
}

pub(crate) fn find_preset(name: &str) -> Result<&'static Preset, BadInput> {
    input::pick("preset", name, PRESETS, |preset| preset.name)
}

pub(crate) fn source(file: &Path) -> Result<Source, BadInput> {
    let (name, folder) = (file.display().to_string(), file.parent().unwrap_or(file).to_owned());
    Ok(Source { text: read_text(file)?, name, folder, ..Source::default() })
}

/// The name of the sweep in a file.
pub(crate) fn name_in(file: &Path) -> Result<String, BadInput> {
    Ok(source(file)?.parse::<Sweep>()?.name.unwrap_or_else(|| stem(file)))
}

fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A file's text, or none, for a sweep that flags alone make.
pub(crate) fn source_or_flags(file: Option<&Path>) -> Result<Source, BadInput> {
    file.map_or_else(|| Ok(Source { name: "the command line".into(), ..Source::default() }), source)
}

pub(crate) async fn load(file: Option<&Path>, flags: SweepFlags) -> Result<LoadedSweep, Error> {
    let (mut source, mut sample) = (source_or_flags(file)?, None);
    let mut default_name = flags.benchmark.join("+").to_lowercase();
    if let Some(file) = file {
        default_name = stem(file);
    } else if let Some(name) = &flags.preset {
        let preset = find_preset(name).map_err(|error| error.at("--preset"))?;
        (source.text, source.name) = (preset.text.to_owned(), format!("preset {}", preset.name));
        preset.name.clone_into(&mut default_name);
    } else if flags.benchmark.is_empty() {
        if flags.path.is_some() {
            let error = BadInput::new("whose data is this?").at("--path");
            return Err(error.hint("add --benchmark").into());
        }
        let unwritable = |error| Error::other(format!("cannot write the sample's data: {error}"));
        let folder = sample.insert(tempfile::tempdir().map_err(unwritable)?).path();
        memsweep_data::sample::write(folder).map_err(unwritable)?;
        source.text = memsweep_data::sample::SWEEP.to_owned();
        "the sample".clone_into(&mut source.name);
    }
    let mut sweep: Sweep = source.parse()?;
    sweep.name.get_or_insert(default_name);
    if let Some(data) = &sample {
        sweep
            .benchmarks
            .iter_mut()
            .for_each(|it| it.path = it.path.take().map(|path| data.path().join(path)));
    }
    apply(flags, &mut sweep, &mut source)?;
    if sample.is_none() {
        fill_from_env(&mut sweep, &mut source, &env)?;
    }
    let dirs = libraries::bridge_dirs(&source.folder)?;
    prepare::describe_systems(&mut sweep, &source, &dirs).await?;
    Ok(LoadedSweep { sweep, source, file: file.map(Path::to_owned), dirs, sample })
}

fn apply(flags: SweepFlags, sweep: &mut Sweep, source: &mut Source) -> Result<(), BadInput> {
    let given = [
        ("benchmarks", "--benchmark", !flags.benchmark.is_empty()),
        ("budget_usd", "--budget-usd", flags.budget_usd.is_some()),
        ("path", "--path", flags.path.is_some()),
        ("horizons", "--horizon", !flags.horizon.is_empty()),
        ("personas", "--persona", !flags.persona.is_empty()),
        ("judges", "--judge", !flags.judge.is_empty()),
        ("systems", "--system", !flags.system.is_empty()),
        ("options", "--option", !flags.option.is_empty()),
        ("grid", "--grid", !flags.grid.is_empty()),
        ("top_k", "--top-k", !flags.top_k.is_empty()),
        ("context_tokens", "--context-tokens", !flags.context_tokens.is_empty()),
        ("settings", "--setting", !flags.setting.is_empty()),
        ("answer", "--model", !flags.model.is_empty()),
        ("substitute", "--substitute", !flags.substitute.is_empty()),
        ("repeats", "--repeats", flags.repeats.is_some()),
        ("stages", "--stages", !flags.stages.is_empty()),
    ];
    let given = given.into_iter().filter(|(.., is_given)| *is_given);
    source.flags.extend(given.map(|(key, flag, _)| (key, flag)));

    let new = |name| BenchmarkTable { name, ..BenchmarkTable::default() };
    choose(&mut sweep.benchmarks, &flags.benchmark, |it| (&it.name, it.label.as_ref()), new);
    let path = flags.path.map(std::path::absolute).transpose();
    let path = path.map_err(|error| BadInput::new(error.to_string()).at("--path"))?;
    for table in &mut sweep.benchmarks {
        table.path = path.clone().or(table.path.take());
        replace(&mut table.horizons, &flags.horizon);
        replace(&mut table.personas, &flags.persona);
        replace(&mut table.judges, &flags.judge);
    }
    let new = |name| system_flags::new_table(name, &source.folder);
    let in_file =
        |given: &String| sweep.systems.iter().find(|it| it.module.as_ref() == Some(given));
    let name =
        |given| in_file(given).map_or(given, |it| it.label.as_ref().unwrap_or(&it.name)).clone();
    let wanted: Vec<_> = flags.system.iter().map(name).collect();
    choose(&mut sweep.systems, &wanted, |table| (&table.name, table.label.as_ref()), new);
    if !wanted.is_empty() {
        system_flags::label_namesakes(&mut sweep.systems);
    }
    if !flags.top_k.is_empty() && flags.grid.iter().any(|(key, _)| key.ends_with("top_k")) {
        return Err(BadInput::new("give `top_k` with --top-k or --grid, not both"));
    }
    system_flags::apply(&mut sweep.systems, flags.option, flags.grid)?;
    for table in &mut sweep.systems {
        let known = memsweep_systems::find(&table.name);
        let access = known.map_or(Access::Ranked, |system| system.about().access);
        if access == Access::Ranked {
            replace(&mut table.top_k, &flags.top_k);
            table.grid.retain(|key, _| key != "top_k" || flags.top_k.is_empty());
        }
        // The oracle and the no-context baseline have no memory of their own to read back.
        if !matches!(access, Access::Evidence | Access::Nothing) {
            replace(&mut table.settings, &flags.setting);
        }
    }
    replace(&mut sweep.answer.models, &flags.model);
    replace(&mut sweep.context_tokens, &flags.context_tokens);
    replace(&mut sweep.stages, &flags.stages);
    sweep.substitute.extend(flags.substitute);
    sweep.name = flags.name.or(sweep.name.take());
    sweep.override_budget(flags.budget_usd);
    sweep.limit = flags.limit.or(sweep.limit);
    sweep.smoke |= flags.smoke;
    sweep.seed = flags.seed.unwrap_or(sweep.seed);
    sweep.repeats = flags.repeats.or(sweep.repeats);
    Ok(())
}

fn replace<T: Clone>(setting: &mut Option<List<T>>, flag: &[T]) {
    if !flag.is_empty() {
        *setting = Some(List(flag.to_vec()));
    }
}

/// Keeps the tables that a flag names by name or label, and adds one for each other name.
fn choose<T>(
    tables: &mut Vec<T>,
    wanted: &[String],
    names: impl Fn(&T) -> (&String, Option<&String>),
    new: impl Fn(String) -> T,
) {
    let is_called = |table: &T, given: &String| {
        let ((name, label), given) = (names(table), given.trim().to_lowercase());
        label.into_iter().chain([name]).any(|known| known.to_lowercase() == given)
    };
    tables.retain(|table| wanted.is_empty() || wanted.iter().any(|given| is_called(table, given)));
    for given in wanted {
        if !tables.iter().any(|table| is_called(table, given)) {
            tables.push(new(given.clone()));
        }
    }
}
