//! The chart and the Compose file, held against the binary and against their own tools.

mod api_server;
mod chart;
mod compose;
mod host;
mod release;
mod values;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::project::{Project, Ran, finish};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// One of those programs, in the project's folder. The only cluster that it can know is the test's.
fn tool(project: &Project, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words.map(|word| if word == "CHART" { in_repository("helm") } else { word.into() }));
    command
        .current_dir(project.path(""))
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", project.path("")).env("KUBECONFIG", project.path("kubeconfig"));
    command
}

fn run(project: &Project, line: &str) -> Ran {
    finish(&mut tool(project, line))
}

/// The items of a list, or none if it is left out.
fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
