//! Installing a built-in bridge's pinned packages, in a folder named after the pins.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use memsweep_domain::{Failure, Key};

use super::output::last_lines;
use super::package::write_package;
use super::{BridgeDirs, Library, failed};

/// Written last, so that an install which was cut short is begun again.
const READY: &str = "memsweep-ready";

impl Library {
    /// Whether packages must be installed. A user's own interpreter is expected to have them.
    pub fn needs_environment(&self, has_own_python: bool) -> bool {
        self.npm.is_some() || (self.requirements.is_some() && !has_own_python)
    }

    /// The folder of its environment, if that has been made. It may be read-only.
    pub fn environment(&self, dirs: &BridgeDirs) -> Option<PathBuf> {
        self.folder(dirs).ok().filter(|folder| folder.join(READY).exists())
    }

    /// Makes its environment unless that has been done, by this process or another. It may take minutes.
    pub fn prepare(&self, dirs: &BridgeDirs) -> Result<PathBuf, Failure> {
        if let Some(folder) = self.environment(dirs) {
            return Ok(folder);
        }
        let folder = self.folder(dirs)?;
        let unwritable = |error| {
            failed(format!(
                "cannot make {}: {error}; run `memsweep systems prepare {}` where that can be written, or set MEMSWEEP_ENVIRONMENTS",
                folder.display(),
                self.name
            ))
        };
        fs::create_dir_all(folder.parent().unwrap_or(&folder)).map_err(unwritable)?;
        let lock = File::create(folder.with_extension("lock")).map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        if self.environment(dirs).is_none() {
            if folder.exists() {
                fs::remove_dir_all(&folder).map_err(unwritable)?;
            }
            fs::create_dir(&folder).map_err(unwritable)?;
            self.pins()
                .into_iter()
                .try_for_each(|(name, text)| fs::write(folder.join(name), text))
                .map_err(unwritable)?;
            self.install(&folder)?;
            fs::write(folder.join(READY), "").map_err(unwritable)?;
        }
        Ok(folder)
    }

    fn folder(&self, dirs: &BridgeDirs) -> Result<PathBuf, Failure> {
        let nowhere =
            || failed("there is no home folder to keep environments in; set MEMSWEEP_ENVIRONMENTS");
        let pins = Key::of("environment", &(self.pins(), &self.python, &self.uv_args, &self.warm));
        let tag = self.requirements.as_deref().or(self.npm.as_deref()).unwrap_or(&self.name);
        let tag = tag.trim_end_matches(".txt");
        Ok(dirs.environments.as_ref().ok_or_else(nowhere)?.join(format!("{tag}-{pins:.12}")))
    }

    /// The installers see the user's own variables, since those say where packages come from.
    fn install(&self, folder: &Path) -> Result<(), Failure> {
        let python = python_in(folder);
        if self.requirements.is_some() {
            let version = self.python.iter().flat_map(|version| ["--python", version]);
            run(
                Command::new("uv")
                    .args(["venv", "--allow-existing", "--no-project"])
                    .args(version)
                    .arg(folder),
                folder,
            )?;
            let install =
                ["pip", "install", "--no-deps", "--compile-bytecode", "-r", "requirements.txt"];
            run(
                Command::new("uv").args(install).args(&self.uv_args).arg("--python").arg(&python),
                folder,
            )?;
        }
        if self.npm.is_some() {
            run(Command::new("npm").args(["ci", "--no-audit", "--no-fund"]), folder)?;
        }
        if !self.warm.is_empty() {
            let package = tempfile::tempdir().map_err(Failure::internal)?;
            write_package(package.path()).map_err(Failure::internal)?;
            let mut warm = Command::new(&python);
            run(
                warm.args(&self.warm)
                    .envs(self.variables(Some(folder)))
                    .env("PYTHONPATH", package.path()),
                folder,
            )?;
        }
        Ok(())
    }

    /// The environment variables that `bridges.toml` sets for it.
    pub(super) fn variables(&self, environment: Option<&Path>) -> Vec<(String, String)> {
        let folder = environment.map(|folder| folder.display().to_string());
        let filled = |(name, value): (&String, &String)| match &folder {
            Some(folder) => Some((name.clone(), value.replace("{environment}", folder))),
            None => (!value.contains("{environment}")).then(|| (name.clone(), value.clone())),
        };
        let own = folder.clone().map(|folder| ("MEMSWEEP_ENVIRONMENT".to_owned(), folder));
        self.env.iter().filter_map(filled).chain(own).collect()
    }
}

pub(super) fn python_in(environment: &Path) -> PathBuf {
    environment.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
}

fn run(command: &mut Command, folder: &Path) -> Result<(), Failure> {
    let program = command.get_program().display().to_string();
    let ended = command.current_dir(folder).stdin(Stdio::null()).output();
    let ended = ended
        .map_err(|error| failed(format!("making its environment needs `{program}`: {error}")))?;
    let why = || {
        failed(format!(
            "`{program}` could not make its environment:\n{}",
            last_lines(&ended.stderr)
        ))
    };
    ended.status.success().then_some(()).ok_or_else(why)
}
