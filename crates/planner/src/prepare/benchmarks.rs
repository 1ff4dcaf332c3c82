//! Benchmarks: where their data is, which part of it is wanted, and their prompts and judges.

use std::path::{Path, PathBuf};

use memsweep_benchmarks::{Benchmark, Names, Selection};
use memsweep_data::Dataset;
use memsweep_domain::job::Stage;
use memsweep_domain::model::Template;
use memsweep_domain::plan::{NamedTemplate, Plan, Role};
use memsweep_domain::sweep::{BenchmarkTable, List};
use memsweep_domain::{BadInput, input};

use super::models::{Models, RULES};
use super::place::Place;
use super::read_text;

/// A benchmark's table, checked, with its data still unread.
pub(super) struct Wanted {
    pub(super) benchmark: &'static dyn Benchmark,
    pub(super) label: String,
    pub(super) place: String,
    pub(super) data: Data,
    pub(super) selection: Selection,
    pub(super) answer_prompts: Vec<NamedTemplate>,
    pub(super) judge_prompt: NamedTemplate,
    pub(super) judges: Vec<Role>,
}

pub(super) enum Data {
    Local(PathBuf),
    Pinned(&'static Dataset),
}

pub(super) fn wanted(
    tables: &[BenchmarkTable],
    place: &Place<'_>,
    plan: &Plan,
    models: &mut Models<'_>,
) -> Result<Vec<Wanted>, BadInput> {
    if tables.is_empty() {
        let error = BadInput::new("the sweep has no benchmark");
        return Err(place.blame(error.hint("add a [[benchmarks]] table, or pass --benchmark")));
    }
    let one = |(index, table): (usize, &BenchmarkTable)| {
        let place = place.key(index);
        let benchmark =
            memsweep_benchmarks::find(&table.name).map_err(|e| place.key("name").blame(e))?;
        let name = benchmark.about().name;
        Ok(Wanted {
            benchmark,
            label: place.key("label").label(table.label.as_deref().unwrap_or(name))?,
            place: place.to_string(),
            data: data(name, table.path.as_deref(), &place.key("path"))?,
            selection: Selection {
                horizons: names(table.horizons.as_ref(), &place.key("horizons"))?,
                personas: names(table.personas.as_ref(), &place.key("personas"))?,
            },
            answer_prompts: answer_prompts(benchmark, table, &place.key("prompts"))?,
            judge_prompt: judge_prompt(benchmark, table, &place.key("judge_prompt"))?,
            judges: judges(benchmark, table, &place.key("judges"), plan, models)?,
        })
    };
    tables.iter().enumerate().map(one).collect()
}

fn data(name: &str, path: Option<&Path>, place: &Place<'_>) -> Result<Data, BadInput> {
    let pinned = memsweep_data::datasets().iter().find(|dataset| dataset.name == name);
    let Some(path) = path else {
        let error = || {
            let error = BadInput::new(format!("`{name}` has no download, so it needs a `path`"));
            place.blame(error.hint("name its file or folder in `path`, or with --path"))
        };
        return pinned.map(Data::Pinned).ok_or_else(error);
    };
    let path = place.source.folder.join(path);
    if !path.exists() {
        let error = BadInput::new(format!("there is no file or folder `{}`", path.display()));
        let hint = pinned.map(|_| "leave the path out to download the data".to_owned());
        return Err(place.blame(BadInput { hint, ..error }));
    }
    Ok(Data::Local(path))
}

fn names(given: Option<&List<String>>, place: &Place<'_>) -> Result<Option<Names>, BadInput> {
    Ok(place.list(given)?.map(|names| Names { names: names.to_vec(), place: place.to_string() }))
}

fn judges(
    benchmark: &dyn Benchmark,
    table: &BenchmarkTable,
    place: &Place<'_>,
    plan: &Plan,
    models: &mut Models<'_>,
) -> Result<Vec<Role>, BadInput> {
    let about = benchmark.about();
    let given = table.judges.as_ref().map_or(&[][..], |list| &list.0);
    let mut judges = models.roles(given, RULES, place)?;
    if !plan.runs(Stage::Judge) {
        return Ok(Vec::new());
    }
    if place.list(table.judges.as_ref())?.is_none() {
        let first_model = plan.readers.iter().find(|reader| reader.remote.is_some()).cloned();
        judges.push(first_model.unwrap_or(Role { name: RULES.to_owned(), remote: None }));
    }
    if !about.has_rules && judges.iter().any(|judge| judge.remote.is_none()) {
        let error = BadInput::new(format!("`{}` has no rules to judge by", about.name));
        return Err(place.blame(error.hint("name a model in `judges`, or with --judge")));
    }
    Ok(judges)
}

fn answer_prompts(
    benchmark: &dyn Benchmark,
    table: &BenchmarkTable,
    place: &Place<'_>,
) -> Result<Vec<NamedTemplate>, BadInput> {
    let built_in = benchmark.about().answer_prompts;
    let default = [built_in[0].0.to_owned()];
    let given = place.list(table.prompts.as_ref())?.unwrap_or(&default);
    let prompt = |(index, given): (usize, &String)| {
        template(benchmark, Stage::Answer, given, built_in, &place.key(index))
    };
    let prompts = given.iter().enumerate().map(prompt).collect::<Result<Vec<_>, _>>()?;
    place.distinct(prompts.iter().map(|prompt| &prompt.name)).map(|()| prompts)
}

fn judge_prompt(
    benchmark: &dyn Benchmark,
    table: &BenchmarkTable,
    place: &Place<'_>,
) -> Result<NamedTemplate, BadInput> {
    let built_in = [("standard", benchmark.about().judge_prompt)];
    let given = table.judge_prompt.as_deref().unwrap_or(built_in[0].0);
    template(benchmark, Stage::Judge, given, &built_in, place)
}

/// A built-in prompt by its name, or a file by a path that has a dot or a slash. A YAML file is the
/// reference harness's own, and may be followed by `#KEY`.
fn template(
    benchmark: &dyn Benchmark,
    stage: Stage,
    given: &str,
    built_in: &[(&str, &str)],
    place: &Place<'_>,
) -> Result<NamedTemplate, BadInput> {
    if !given.contains(['.', '/', '\\']) {
        let (name, text) =
            input::pick("prompt", given, built_in, |p| p.0).map_err(|e| place.blame(e))?;
        return Ok(NamedTemplate { name: (*name).to_owned(), template: Template((*text).into()) });
    }
    let is_yaml =
        |file: &str| Path::new(file).extension().is_some_and(|it| it == "yaml" || it == "yml");
    let (file, key) = given.rsplit_once('#').filter(|(file, _)| is_yaml(file)).unzip();
    let path = place.source.folder.join(file.unwrap_or(given));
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
    Ok(NamedTemplate { name: place.label(&name)?, template })
}
