//! The command that starts a program, in a home of its own and with none of the worker's variables
//! but those named here. A stray key would let a library call a provider past the proxy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use memsweep_domain::Failure;
use memsweep_domain::bridge::{Program, Start};
use tempfile::TempDir;

use super::environment::python_in;
use super::package::{file, write_package};
use super::{BridgeDirs, failed, find_library, user_settings};

/// What programs need in order to start at all.
const INHERITED: [&str; 5] =
    ["PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "SYSTEMROOT"];
/// So that the same sessions make the same requests on any machine.
const FIXED: [(&str, &str); 5] = [
    ("LANG", "C.UTF-8"),
    ("TZ", "UTC"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUNBUFFERED", "1"),
    ("NO_PROXY", "127.0.0.1"),
];

/// In a child's folder, where its Python processes log the files that they use.
pub(super) const ACCESS_LOG: &str = "access.log";

/// The names of the worker's variables that a program is given.
pub(super) fn passed_variables(program: &Program) -> Vec<String> {
    let of_library = match &program.start {
        Start::Url(_) => return Vec::new(),
        Start::Library { name, .. } => {
            find_library(name).map_or(&[][..], |library| &library.pass_env)
        }
        Start::Command(_) | Start::Module { .. } => &[],
    };
    let names = program.pass_env.iter().chain(of_library);
    names.filter(|name| !program.env.contains_key(*name)).cloned().collect()
}

/// `folder` is the child's own. It may have to make an environment first.
pub(super) fn launch(
    program: &Program,
    dirs: &BridgeDirs,
    folder: &Path,
) -> Result<Command, Failure> {
    let [home, temporary, package] = ["home", "tmp", "python"].map(|name| folder.join(name));
    [&home, &temporary]
        .into_iter()
        .try_for_each(fs::create_dir)
        .and_then(|()| write_package(&package))
        .map_err(Failure::internal)?;
    // The child's working folder is its state, so the sweep's relative paths are made absolute.
    let located =
        |word: &str| Some(dirs.root.join(word)).filter(|it| it.is_file()).unwrap_or(word.into());
    let interpreter = |python: Option<&str>| python.map_or("python3".into(), located);
    let serve = |python: PathBuf, module: OsString| {
        vec![python.into(), "-m".into(), "memsweep".into(), module]
    };

    let mut variables = Vec::new();
    let mut python_path: Vec<_> = program
        .env
        .get("PYTHONPATH")
        .into_iter()
        .flat_map(env::split_paths)
        .map(|it| dirs.root.join(it))
        .collect();
    python_path.push(package);
    let words: Vec<OsString> = match &program.start {
        Start::Command(words) => words.iter().map(|word| located(word).into()).collect(),
        Start::Module { module, python } => {
            let (name, class) = module.split_at(module.rfind(':').unwrap_or(module.len()));
            let mut module =
                OsString::from(if Path::new(name).extension().is_some_and(|it| it == "py") {
                    dirs.root.join(name)
                } else {
                    name.into()
                });
            module.push(class);
            serve(interpreter(python.as_deref()), module)
        }
        Start::Library { name, python, path } => {
            let library = find_library(name).map_err(Failure::internal)?;
            let environment = library
                .needs_environment(python.is_some())
                .then(|| library.prepare(dirs))
                .transpose()?;
            // With the user's own interpreter, what it downloads still needs a lasting place.
            let lasting = || Some(dirs.environments.as_ref()?.join("shared"));
            variables = library.variables(environment.clone().or_else(lasting).as_deref());
            variables
                .extend(path.iter().map(|it| {
                    ("MEMSWEEP_SOURCE".into(), dirs.root.join(it).display().to_string())
                }));
            let pinned = environment.filter(|_| python.is_none() && library.requirements.is_some());
            let python = pinned.map_or_else(|| interpreter(python.as_deref()), |it| python_in(&it));
            serve(python, format!("memsweep.bridges.{}", library.module).into())
        }
        Start::Url(_) => Vec::new(),
    };
    if !matches!(program.start, Start::Library { .. }) {
        python_path.push(dirs.root.clone());
        // Python checks its bytecode cache only to the second, and could miss an edit.
        variables.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
    }
    if !program.is_pinned() {
        let (startup, log) = (folder.join("startup"), folder.join(ACCESS_LOG));
        fs::create_dir(&startup)
            .and_then(|()| {
                fs::write(startup.join("sitecustomize.py"), file("memsweep/file_access.py"))
            })
            .map_err(Failure::internal)?;
        python_path.insert(0, startup);
        variables.push(("MEMSWEEP_ACCESS_LOG".into(), log.display().to_string()));
    }

    let mut command = Command::new(words.first().ok_or_else(|| failed("its command is empty"))?);
    let inherit = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
    command
        .args(&words[1..])
        .env_clear()
        .envs(FIXED)
        .envs(INHERITED.into_iter().filter_map(inherit));
    command.envs([
        ("HOME", &home),
        ("USERPROFILE", &home),
        ("TMPDIR", &temporary),
        ("TEMP", &temporary),
    ]);
    // Where `pip install --user` has put packages, which a new home would hide.
    command.envs(
        env::var_os("PYTHONUSERBASE")
            .or(env::home_dir().map(|it| it.join(".local").into()))
            .map(|it| ("PYTHONUSERBASE", it)),
    );
    if dirs.is_own_machine {
        command.envs(user_settings::variables());
    }
    let passed = passed_variables(program).into_iter().filter_map(|name| inherit(&name));
    command.envs(variables).envs(passed).envs(&program.env);
    command.env(
        "PYTHONPATH",
        env::join_paths(python_path).map_err(|error| failed(error.to_string()))?,
    );
    Ok(command)
}

/// A private folder for one child.
pub(super) fn new_folder() -> Result<TempDir, Failure> {
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    folder
        .prefix("memsweep-child-")
        .tempdir()
        .map_err(|error| failed(format!("no folder can be made for it: {error}")))
}
