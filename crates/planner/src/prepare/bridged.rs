//! Systems that run as programs: what is run, which files are its code, and which models it has.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::iproduct;
use memsweep_domain::bridge::{
    Abilities, Ability, Bridge, OtherModel, Program, Runtime, SEARCH_CODE, Start,
};
use memsweep_domain::job::{Stage, SystemSetup};
use memsweep_domain::model::{Decoding, Model, ModelName, Options, Origin, WireFormat};
use memsweep_domain::plan::{Plan, Pricing, SystemVariant};
use memsweep_domain::sweep::{List, Source, Sweep, SystemTable};
use memsweep_domain::{BadInput, Key, Result};
use memsweep_systems::bridge::{
    BridgeDirs, Library, describe, find_library, hash_sources, relative,
};
use memsweep_systems::{Configured, System};

use super::location::Location;
use super::models::Models;
use crate::lock::Subject;
use crate::tasks::decoding;

const DEFAULT_PROCESSES: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_SNAPSHOT_EVERY: NonZeroUsize = NonZeroUsize::new(50).unwrap();
/// Only a bound: the system chooses its temperature, and may choose a lower output cap.
const DEFAULT_DECODING: Decoding = Decoding::new(1.0, 8192);
/// The files that count as code in a maker's folder, which may hold data too.
const CODE_EXTENSIONS: [&str; 5] = ["py", "js", "mjs", "cjs", "ts"];

/// Starts each of the user's own programs, to learn what it declares and which files it is made of.
/// With `describe = false` the table is trusted, so a client need not be able to run the program.
pub async fn describe_systems(sweep: &mut Sweep, source: &Source, dirs: &BridgeDirs) -> Result<()> {
    for (index, table) in sweep.systems.iter_mut().enumerate() {
        let location = Location::root(source).key("systems").key(index);
        let is_declared = table.describe == Some(false);
        if is_declared && (table.can.is_none() || table.sources.is_none()) {
            let cause = "a system that is not asked needs `can`, and all its files in `sources`";
            return Err(location.key("describe").error(cause));
        }
        let Some(program) = program(table, &location)?.filter(|_| table.is_own() && !is_declared)
        else {
            continue;
        };
        let described = describe(&program, dirs, table.timeout.unwrap_or(DEFAULT_TIMEOUT)).await;
        let failed = |why| location.error(format!("`{}` did not start: {why}", table.name));
        let described = described.map_err(|failure| failed(failure.detail))?;
        table.can.get_or_insert(List(described.can().into_iter().collect()));
        let root = dirs.root.canonicalize().unwrap_or(dirs.root.clone());
        let name_of = |file: &PathBuf| relative(&root.join(file), &root);
        table.imported = described.sources.iter().map(name_of).collect();
        for file in &described.search_sources {
            table.search_sources.get_or_insert(List(Vec::new())).0.push(name_of(file));
        }
        let is_model = |key: &&String| ["model", "embedding_model"].contains(&key.as_str());
        if let Some(key) = described.search_options.iter().find(is_model) {
            let error = location.error(format!("`{key}` cannot be a search option"));
            return Err(
                error.hint("list a model for search in `models`, and name it in another option")
            );
        }
        table.declared_search_options = described.search_options;
        for (key, value) in std::mem::take(&mut table.options) {
            if table.declared_search_options.contains(&key) {
                table.search_options.get_or_insert_default().entry(key).or_insert(value);
            } else {
                table.options.insert(key, value);
            }
        }
    }
    Ok(())
}

/// An error for each maker's source that is not where the sweep says. It can be planned without.
pub fn missing_sources(sweep: &Sweep, source: &Source) -> Vec<BadInput> {
    let missing = |(index, table): (usize, &SystemTable)| {
        let (name, library) = (&table.name, library_of(table)?);
        let cause = match &table.path {
            Some(path) if source.folder.join(path).exists() => return None,
            Some(path) => format!("there is no folder `{path}` with the source of `{name}`"),
            None if library.path.is_none() => return None,
            None => format!("`{name}` has no package, so it needs a `path`"),
        };
        let hint = library.path.as_ref().map(|what| format!("fetch {what}, and name its folder"));
        let location = Location::root(source).key("systems").key(index).key("path");
        Some(location.annotate(BadInput { hint, ..BadInput::new(cause) }))
    };
    sweep.systems.iter().enumerate().filter_map(missing).collect()
}

fn library_of(table: &SystemTable) -> Option<&'static Library> {
    find_library(&table.name).ok().filter(|_| !table.is_own())
}

fn items<T>(list: Option<&List<T>>) -> &[T] {
    list.map_or(&[], |list| &list.0)
}

/// `None` if the system is not bridged.
pub(super) fn program(table: &SystemTable, location: &Location<'_>) -> Result<Option<Program>> {
    let refuse = |key: &str, cause: &str| location.key(key).error(cause);
    let SystemTable { command, module, url, python, path, .. } = table.clone();
    // One's own bridge to a library may well have that library's name.
    if table.is_own() && memsweep_systems::find(&table.name).is_ok_and(|it| !it.about().bridged) {
        return Err(refuse("name", "that name is a built-in system's").hint("give yours another"));
    }
    let is_local =
        |url: &str| url.starts_with("http:") && Origin::of(url).is_ok_and(|it| it.is_loopback());
    let start = match (command, module, url) {
        (None, None, None) => match find_library(&table.name) {
            Ok(library) if library.path.is_none() && path.is_some() => {
                let hint = "to run a copy of your own, install it and name its `python`";
                return Err(refuse("path", "this system comes as a package, and takes no `path`")
                    .hint(hint));
            }
            Ok(library) => Start::Library { name: library.about().name.into(), python, path },
            Err(_) => return Ok(None),
        },
        _ if path.is_some() => {
            return Err(refuse("path", "`path` is for a maker's source")
                .hint("name your own files in `sources`"));
        }
        (None, Some(module), None) => Start::Module { module, python },
        _ if python.is_some() => return Err(refuse("python", "`python` goes with `module`")),
        (Some(List(words)), None, None) => match &words[..] {
            [] => return Err(refuse("command", "the command is empty")),
            [one] if one.contains(' ') && !location.source.folder.join(one).is_file() => {
                return Err(refuse("command", "no shell splits a command")
                    .hint(r#"write it as ["node", "system.js"]"#));
            }
            _ => Start::Command(words),
        },
        (None, None, Some(url)) if is_local(&url) => Start::Url(url),
        (None, None, Some(_)) => {
            let cause = "a system's server shares its worker's folders and proxy, so it must be on loopback";
            return Err(refuse("url", cause).hint("write it as http://127.0.0.1:8000"));
        }
        _ => return Err(location.error("give only one of `module`, `command` and `url`")),
    };
    let (env, pass_env) =
        (table.env.clone().unwrap_or_default(), items(table.pass_env.as_ref()).to_vec());
    let is_name = |name: &String| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if !env.keys().chain(&pass_env).all(is_name) {
        return Err(location.error("a variable's name is made of letters, digits and `_`"));
    }
    if table.timeout.is_some_and(|it| it.is_zero() || it > Duration::from_hours(24)) {
        return Err(refuse("timeout", "a time-out is above 0 and at most 24h"));
    }
    Ok(Some(Program { start, env, pass_env }))
}

pub(super) fn variant(
    table: &SystemTable,
    program: Program,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<SystemVariant> {
    let (library, at_options) = (library_of(table), location.key("options"));
    let mut options = table.options.clone();
    let [chat, embedding] =
        named_models(&mut options, library).map_err(|error| at_options.annotate(error))?;
    let chat = chat.map(|name| models.remote(name, &at_options)).transpose()?;
    chat.iter().try_for_each(|it| check_relayed(&it.model, &at_options))?;

    let searching = table.search_options.clone().unwrap_or_default();
    let Configured { write_options, mut read_options, .. } = match library {
        Some(library) => library
            .configure(&options.into_iter().chain(searching).collect())
            .map_err(|e| at_options.annotate(e))?,
        None => Configured { write_options: options, read_options: searching, ..<_>::default() },
    };
    let can: Abilities = match (&table.can, library) {
        (None, Some(library)) => library.can.clone(),
        (given, _) => items(given.as_ref()).iter().copied().collect(),
    };
    if !can.contains(&Ability::Search) && !can.contains(&Ability::Answer) {
        let name = &table.name;
        return Err(location.error(format!("`{name}` has neither `search` nor `answer`")));
    }

    let [writing, searching] = sources(table, &program, location)?;
    let built_in = library.map(Library::fingerprint);
    if !searching.is_empty() {
        read_options.insert(SEARCH_CODE.into(), Key::of("code", &searching).to_string().into());
    }
    let (lock, subject) = (&mut models.lock, Subject::BridgedSystems);
    let bridge = Bridge {
        program: program.clone(),
        code: Key::of("code", &(&writing, built_in)),
        can,
        snapshot_every: table
            .snapshot_every
            .unwrap_or_else(|| lock.keep(subject, "snapshot_every", DEFAULT_SNAPSHOT_EVERY)),
        decoding: chat
            .as_ref()
            .map(|it| decoding(it, lock.keep(subject, "decoding", DEFAULT_DECODING))),
        temperature: chat.as_ref().and_then(|remote| remote.temperature),
        embedder: embedding.map(|name| models.embedder(name, &at_options)).transpose()?,
        other_models: other_models(table, &location.key("models"), models)?,
        environment: 0,
    };
    let runtime = Runtime {
        program,
        sources: writing.into_iter().chain(searching).collect(),
        built_in,
        processes: table.processes.unwrap_or(DEFAULT_PROCESSES),
        timeout: table.timeout.unwrap_or(DEFAULT_TIMEOUT),
    };
    let name =
        location.key("name").label(library.map_or(&table.name, |library| library.about().name))?;
    let (can, model, bridge) =
        ((&bridge.can).into(), chat.map(|it| it.model), Some(Box::new(bridge)));
    let setup = SystemSetup { name, write_options, model, bridge, ..SystemSetup::default() };
    let pricing = table.pricing.filter(|pricing| *pricing != Pricing::Listed);
    let plain = SystemVariant::new(setup, can, read_options);
    Ok(SystemVariant { runtime: Some(runtime), pricing, ..plain })
}

fn other_models(
    table: &SystemTable,
    location: &Location<'_>,
    models: &mut Models<'_>,
) -> Result<Vec<OtherModel>> {
    let one = |given: &String| {
        let name: ModelName = given.parse().map_err(|error| location.annotate(error))?;
        let remote = models.remote(name.clone(), location)?;
        check_relayed(&remote.model, location)?;
        let usual = models.lock.keep(Subject::BridgedSystems, "decoding", DEFAULT_DECODING);
        Ok(OtherModel {
            name,
            decoding: decoding(&remote, usual),
            temperature: remote.temperature,
            model: remote.model,
        })
    };
    location.distinct(items(table.models.as_ref()))?;
    items(table.models.as_ref()).iter().map(one).collect()
}

/// Takes the models for chat and embeddings out of a system's options.
fn named_models(
    options: &mut Options,
    library: Option<&Library>,
) -> Result<[Option<ModelName>; 2]> {
    let [chat, embedding] = library.map_or([None; 2], Library::default_models);
    let mut take = |key: &str, default: Option<&str>| match options.remove(key) {
        // A maker's system that calls no such model would only demand its key.
        Some(_) if library.is_some_and(|it| !it.has_optional_models()) && default.is_none() => {
            Err(BadInput::new(format!("this system has no use for `{key}`")))
        }
        Some(given) => given.as_str().map_or(given.to_string(), str::to_owned).parse().map(Some),
        None => default.map(str::parse).transpose(),
    };
    Ok([take("model", chat)?, take("embedding_model", embedding)?])
}

/// The files that decide what it keeps, and those that only affect search.
fn sources(
    table: &SystemTable,
    program: &Program,
    location: &Location<'_>,
) -> Result<[BTreeMap<String, Key>; 2]> {
    let root = &location.source.folder;
    let hash = |key: &str, paths: &[String]| {
        hash_sources(root, paths, |_| true).map_err(|e| location.key(key).annotate(e))
    };
    let mut writing = hash("sources", items(table.sources.as_ref()))?;
    writing.extend(hash("module", &table.imported)?);
    match &program.start {
        Start::Command(words) => {
            let is_file = |word: &&String| root.join(word).is_file();
            let arguments: Vec<_> = words.iter().skip(1).filter(is_file).cloned().collect();
            writing.extend(hash("command", &arguments)?);
            // An interpreter is no part of the source, and differs from machine to machine.
            let is_own = |word: &&String| {
                writing.is_empty()
                    || (Path::new(word).is_relative() && !root.join(word).is_symlink())
            };
            let program = words.first().filter(is_file).filter(is_own).cloned();
            writing.extend(hash("command", program.as_slice())?);
        }
        Start::Library { path: Some(path), .. } if root.join(path).exists() => {
            let is_code = |file: &Path| {
                file.extension().is_some_and(|it| CODE_EXTENSIONS.iter().any(|code| it == *code))
            };
            let code = hash_sources(root, std::slice::from_ref(path), is_code);
            writing.extend(code.map_err(|error| location.key("path").annotate(error))?);
        }
        _ => {}
    }
    let searching = hash("search_sources", items(table.search_sources.as_ref()))?;
    if table.is_own() && writing.is_empty() && table.version.is_none() {
        let error =
            location.error("no file of this system is known, so an edit would keep old scores");
        return Err(error.hint("name its files in `sources`, or give it a `version`"));
    }
    writing.retain(|file, _| !searching.contains_key(file));
    Ok([writing, searching])
}

/// The proxy passes a system's requests on as they are, tools and all.
fn check_relayed(Model { name, kind, .. }: &Model, at: &Location<'_>) -> Result<()> {
    if matches!(kind, WireFormat::Anthropic | WireFormat::Gemini | WireFormat::Responses) {
        let cause = format!("a bridged system speaks OpenAI's format, and `{name}` does not");
        let hint =
            "use its maker's OpenAI-compatible address with kind = \"openai\", or OpenRouter";
        return Err(at.error(cause).hint(hint));
    }
    Ok(())
}

/// An agent calls the answer model through the proxy, so each has to be one that can be relayed.
pub(super) fn check_agents(plan: &Plan, location: &Location<'_>) -> Result<()> {
    let agents = plan.systems.iter().filter(|system| system.is_agent() && plan.runs(Stage::Answer));
    for (agent, reader) in iproduct!(agents, &plan.readers) {
        let (agent, name) = (&agent.label, &reader.name);
        let cause = || format!("`{agent}` answers for itself, and `{name}` is no model");
        let remote = reader.remote.as_ref().ok_or_else(|| location.error(cause()))?;
        check_relayed(&remote.model, location)?;
    }
    Ok(())
}
