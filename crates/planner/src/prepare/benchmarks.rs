//! Benchmarks: where their data is, which part of it is wanted, and their prompts and judges.

use std::path::{Path, PathBuf};

use memsweep_benchmarks::{Benchmark, Names, Selection};
use memsweep_data::Dataset;
use memsweep_domain::job::Stage;
use memsweep_domain::model::Template;
use memsweep_domain::plan::{NamedTemplate, Plan, Role, Stop};
use memsweep_domain::sweep::{BenchmarkTable, List};
use memsweep_domain::{BadInput, Result, input};

use super::location::Location;
use super::models::{Models, RULES};
use super::text_file::read_text;
use crate::lock::{BenchmarkDefaults, Lock, Subject};

/// The name of every built-in judge prompt.
const STANDARD: &str = "standard";

/// A benchmark's table after validation, before its data is read.
pub(super) struct BenchmarkSpec {
    pub(super) benchmark: &'static dyn Benchmark,
    pub(super) label: String,
    pub(super) location: String,
    pub(super) data: Data,
    pub(super) selection: Selection,
    pub(super) exclude: Option<Names>,
    pub(super) errata: Option<PathBuf>,
    pub(super) answer_prompts: Vec<NamedTemplate>,
    pub(super) judge_prompt: NamedTemplate,
    pub(super) judges: Vec<Role>,
    pub(super) defaults: BenchmarkDefaults,
}

pub(super) enum Data {
    Local(PathBuf),
    /// The downloads that have the selected horizons. They share a folder.
    Pinned(Vec<&'static Dataset>),
}

pub(super) fn specs(
    tables: &[BenchmarkTable],
    location: &Location<'_>,
    plan: &Plan,
    models: &mut Models<'_>,
) -> Result<Vec<BenchmarkSpec>> {
    if tables.is_empty() {
        let error = location.error("the sweep has no benchmark");
        return Err(error.hint("add a [[benchmarks]] table, or pass --benchmark"));
    }
    let one = |(index, table): (usize, &BenchmarkTable)| {
        let location = location.key(index);
        let benchmark =
            memsweep_benchmarks::find(&table.name).map_err(|e| location.key("name").annotate(e))?;
        let (name, lock) = (benchmark.about().name, &mut models.lock);
        let names = |key: &str, given: &Option<List<String>>| {
            let location = location.key(key);
            let are_shared = tables.len() > 1 && location.source.flags.contains_key(key);
            let names = |names: &[String]| Names {
                names: names.to_vec(),
                place: location.to_string(),
                are_shared,
            };
            location.list(given.as_ref()).map(|given| given.map(names))
        };
        let (judge, at_judge) =
            (table.judge_prompt.as_deref().unwrap_or(STANDARD), location.key("judge_prompt"));
        if plan.stop == Stop::Decided && benchmark.about().reporting.clusters_by_persona {
            let cause =
                format!("`{name}` cannot stop early, since its histories are not independent");
            return Err(location.error(cause).hint("remove `stop`"));
        }
        if plan.readers.is_empty()
            && plan.last_stage > Stage::Search
            && benchmark.about().retrieval_metrics.is_empty()
        {
            let cause = format!("`{name}` has no retrieval metrics, so it needs an answer model");
            return Err(location.error(cause).hint("name one in [answer], or with --model"));
        }
        let selection = Selection {
            horizons: names("horizons", &table.horizons)?,
            personas: names("personas", &table.personas)?,
            protocol: plan.protocol,
        };
        Ok(BenchmarkSpec {
            benchmark,
            label: location.key("label").label(table.label.as_deref().unwrap_or(name))?,
            location: location.to_string(),
            data: data(name, table.path.as_deref(), &selection, &location.key("path"))?,
            selection,
            exclude: names("exclude", &table.exclude)?,
            errata: table.errata.as_ref().map(|file| location.source.folder.join(file)),
            answer_prompts: answer_prompts(benchmark, table, &location.key("prompts"), lock)?,
            judge_prompt: template(benchmark, Stage::Judge, judge, &at_judge, lock)?,
            judges: judges(benchmark, table, &location.key("judges"), plan, models)?,
            defaults: models.lock.benchmark(benchmark.about()),
        })
    };
    tables.iter().enumerate().map(one).collect()
}

/// Refuses a horizon or a persona from a flag that none of the benchmarks has.
pub(super) fn check_shared_names(selection: &Selection, plan: &Plan) -> Result<()> {
    let histories = || plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
    let check = |kind: &str, given: &Option<Names>, found: Vec<&String>| {
        let is_found =
            |name: &&String| found.iter().any(|it| it.to_lowercase() == name.trim().to_lowercase());
        let shared = given.as_ref().filter(|given| given.are_shared);
        let Some((name, place)) =
            shared.and_then(|it| Some((it.names.iter().find(|name| !is_found(name))?, &it.place)))
        else {
            return Ok(());
        };
        let error = BadInput::new(format!("no history that was chosen has the {kind} `{name}`"));
        Err(error.at(place).hint("choose one --benchmark, to be told the names that it has"))
    };
    check("persona", &selection.personas, histories().map(|it| &it.name).collect())?;
    check("horizon", &selection.horizons, histories().map(|it| &it.horizon).collect())
}

fn data(
    name: &str,
    path: Option<&Path>,
    selection: &Selection,
    location: &Location<'_>,
) -> Result<Data> {
    let mut pinned: Vec<_> = memsweep_data::datasets_of(name).collect();
    let Some(path) = path else {
        if pinned.is_empty() {
            let error = location.error(format!("`{name}` has no download, so it needs a `path`"));
            return Err(error.hint("name its file or folder in `path`, or with --path"));
        }
        let known: Vec<_> = pinned.iter().filter_map(|dataset| dataset.horizon()).collect();
        if !known.is_empty() {
            let wanted = selection.horizons_among(&known)?;
            pinned.retain(|dataset| dataset.horizon().is_some_and(|it| wanted.contains(&it)));
        }
        return Ok(Data::Pinned(pinned));
    };
    let path = location.source.folder.join(path);
    if !path.exists() {
        let error = BadInput::new(format!("there is no file or folder `{}`", path.display()));
        let hint = pinned.first().map(|_| "leave the path out to download the data".to_owned());
        return Err(location.annotate(BadInput { hint, ..error }));
    }
    Ok(Data::Local(path))
}

fn judges(
    benchmark: &dyn Benchmark,
    table: &BenchmarkTable,
    location: &Location<'_>,
    plan: &Plan,
    models: &mut Models<'_>,
) -> Result<Vec<Role>> {
    let about = benchmark.about();
    // --judge may be meant for the sweep's other benchmarks.
    let needs_judge = !about.judge_prompt.is_empty();
    let given = table.judges.as_ref().filter(|_| needs_judge).map_or(&[][..], |list| &list.0);
    let mut judges = models.roles(given, RULES, location)?;
    if !plan.runs(Stage::Judge) {
        return Ok(Vec::new());
    }
    if location.list(table.judges.as_ref())?.is_none() || !needs_judge {
        let first_model =
            plan.readers.iter().find(|it| needs_judge && it.remote.is_some()).cloned();
        judges.push(first_model.unwrap_or(Role { name: RULES.to_owned(), remote: None }));
    }
    if !about.has_rules && judges.iter().any(|judge| judge.remote.is_none()) {
        let error = location.error(format!("`{}` has no rules to judge by", about.name));
        return Err(error.hint("name a model in `judges`, or with --judge"));
    }
    Ok(judges)
}

fn answer_prompts(
    benchmark: &dyn Benchmark,
    table: &BenchmarkTable,
    location: &Location<'_>,
    lock: &mut Lock,
) -> Result<Vec<NamedTemplate>> {
    let (subject, built_in) =
        (Subject::Benchmark(benchmark.about().name), benchmark.about().answer_prompts);
    let default = || vec![lock.keep(subject, "default prompt", built_in[0].0.to_owned())];
    let given = location.list(table.prompts.as_ref())?.map_or_else(default, <[_]>::to_vec);
    let prompt = |(index, given): (usize, &String)| {
        template(benchmark, Stage::Answer, given, &location.key(index), lock)
    };
    let prompts = given.iter().enumerate().map(prompt).collect::<Result<Vec<_>, _>>()?;
    location.distinct(prompts.iter().map(|prompt| &prompt.name)).map(|()| prompts)
}

/// A built-in prompt by its name, or a file by a path that has a dot or a slash. A YAML file is the
/// reference harness's own, and may be followed by `#KEY`.
fn template(
    benchmark: &dyn Benchmark,
    stage: Stage,
    given: &str,

    location: &Location<'_>,
    lock: &mut Lock,
) -> Result<NamedTemplate> {
    if !given.contains(['.', '/', '\\']) {
        let about = benchmark.about();
        let (name, text, entry) = if stage == Stage::Judge {
            input::pick("prompt", given, &[STANDARD], |it| it).map_err(|e| e.at(location))?;
            (STANDARD, about.judge_prompt, "judge prompt".to_owned())
        } else {
            let found = input::pick("prompt", given, about.answer_prompts, |it| it.0);
            let &(name, text) = found.map_err(|error| error.at(location))?;
            (name, text, format!("answer prompt `{name}`"))
        };
        let template = lock.keep(Subject::Benchmark(about.name), &entry, Template(text.into()));
        return Ok(NamedTemplate { name: name.to_owned(), template });
    }
    let is_yaml =
        |file: &str| Path::new(file).extension().is_some_and(|it| it == "yaml" || it == "yml");
    let (file, key) = given.rsplit_once('#').filter(|(file, _)| is_yaml(file)).unzip();
    let path = location.source.folder.join(file.unwrap_or(given));
    let (text, at_file) = (read_text(&path)?, |error: BadInput| error.at(path.display()));
    let NamedTemplate { name, template } =
        match benchmark.harness().filter(|_| is_yaml(file.unwrap_or(given))) {
            Some(harness) => harness.prompt(&text, stage, key).map_err(at_file)?,
            None => NamedTemplate {
                name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
                template: Template(text.into()),
            },
        };
    match stage {
        Stage::Judge => memsweep_benchmarks::check_judge_template(benchmark, &template),
        _ => memsweep_benchmarks::check_answer_template(&template),
    }
    .map_err(at_file)?;
    Ok(NamedTemplate { name: location.label(&name)?, template })
}
