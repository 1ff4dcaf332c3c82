//! `.env` files.

use std::path::Path;
use std::sync::OnceLock;

use itertools::Itertools;
use memsweep_data::Environment;
use memsweep_domain::BadInput;
use memsweep_planner::prepare::read_text;

use crate::output::say;

static ENVIRONMENT: OnceLock<Environment> = OnceLock::new();

/// The process's variables, each with the place where it was set.
pub(crate) fn environment() -> &'static Environment {
    ENVIRONMENT.get().expect("it is set before any command runs")
}

pub(crate) fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Reads `.env` files into the process's environment, and remembers what came from where.
pub(crate) struct Loader(Environment);

impl Loader {
    pub(crate) fn new() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut environment = Environment::default();
        environment.add("the shell", std::env::vars_os().map(|(n, v)| (text(n), text(v))));
        Self(environment)
    }

    /// Reads a folder's `.env`, if it has one. Variables that are already set are kept.
    ///
    /// Other programs often share the file, so a bad line is skipped with a warning. It is an error if
    /// it has one of our addresses or settings, since a default would silently replace it.
    pub(crate) fn load(&mut self, folder: &Path) -> Result<(), BadInput> {
        let path = folder.join(".env");
        // A Python environment is often a folder of this name.
        if !path.is_file() {
            return Ok(());
        }
        let Ok(text) = read_text(&path).inspect_err(|error| say(format!("warning: {error}")))
        else {
            return Ok(());
        };
        let (mut variables, mut unread) = (Vec::new(), Vec::new());
        for (number, line) in (1_usize..).zip(text.split(['\n', '\r']).map(escape_dollars)) {
            variables.extend(dotenvy::from_read_iter(line.as_bytes()).flatten());
            if line.contains('\0') || dotenvy::from_read(line.as_bytes()).is_err() {
                if line.contains("MEMSWEEP_") || Environment::names_an_address(&line) {
                    let error = BadInput::new("this is not NAME=value")
                        .hint("a value with spaces needs quotes");
                    return Err(error.at(format!("{}:{number}", path.display())));
                }
                // Report only the number, since the line may hold a key.
                unread.push(number.to_string());
            }
        }
        // Shells take the last line and we take the first, so a key could go to the wrong address.
        let ours = variables.iter().filter(|(name, _)| Environment::is_key_or_address(name));
        if let Some((name, _)) = ours.unique().duplicates_by(|(name, _)| name).next() {
            let error = BadInput::new(format!("`{name}` is set twice, to different values"));
            return Err(error.at(path.display()).hint("delete the line that you do not mean"));
        }
        // Reversed, so that the first line that sets a variable wins.
        self.0.add(&path.display().to_string(), variables.into_iter().rev());
        if !unread.is_empty() {
            let (path, numbers) = (path.display(), unread.join(", "));
            say(format!(
                "warning: {path}: line {numbers} is not NAME=value; a value with spaces needs quotes"
            ));
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) {
        self.0.fill_in_keys();
        ENVIRONMENT.get_or_init(|| self.0);
    }
}

/// A `$` in a key is part of the key. Only `${NAME}` is a variable.
fn escape_dollars(line: &str) -> String {
    let as_written = line.contains("${") || line.contains("\\$") || line.contains("='");
    if as_written { line.to_owned() } else { line.replace('$', "\\$") }
}
