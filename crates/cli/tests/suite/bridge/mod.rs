//! Bridged systems, as real child processes.

mod debugging;
mod dependencies;
mod forgetting;
mod grids;
mod libraries;
mod lifetime;
mod mistakes;
mod own;
mod privacy;
mod proxy;
mod reading;
mod spending;
mod warm;

use std::path::Path;
use std::process::Command;

use memsweep_testkit::{Process, eventually, free_port};
use serde_json::Value;

use crate::project::{Project, SAMPLE};

/// One world of the sample: 6 sessions and 8 questions.
const BAKERY: &str = "personas = 'benchmark_bakery'\njudges = 'builtin/rules'";

pub(crate) fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The interpreter itself, since a version manager's shim is slow and needs its user's variables.
pub(crate) fn python() -> String {
    let asked = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(asked.unwrap().stdout).unwrap().trim().to_owned()
}

/// A `PATH` on which `python3` is that interpreter.
pub(crate) fn path_to_python() -> String {
    format!("{}:/usr/bin:/bin", Path::new(&python()).parent().unwrap().display())
}

/// A project with `systems.py`.
fn project() -> Project {
    let project = Project::new();
    project.write("systems.py", include_str!("systems.py"));
    project
}

/// The table of one of its classes, under its name in lower case. `options` are in braces.
fn system(project: &Project, class: &str, options: &str) -> String {
    let (name, log, python) = (class.to_lowercase(), project.path("calls.jsonl"), python());
    let options = [format!("log = '{}'", log.display()), options.to_owned()].join(", ");
    format!(
        "[[systems]]\nname = '{name}'\nmodule = 'systems:{class}'\npython = '{python}'\noptions = {{ {options} }}\n"
    )
}

/// A sweep of the bakery, answered by `p/reader` at `url`.
fn on_the_bakery(project: &Project, url: &str, systems: &str) {
    project.sweep("", url, &format!("{SAMPLE}\n{BAKERY}\n{systems}"));
}

/// A sweep of the bakery that stops after search.
fn searching(project: &Project, systems: &str) {
    project.write("s.toml", format!("{SAMPLE}\npersonas = 'benchmark_bakery'\n{systems}"));
}

/// Serves a class over HTTP, from the project's folder. Gives its address too.
fn serve(project: &Project, class: &str) -> (Process, String) {
    let port = free_port();
    (serve_at(project, class, port), format!("http://127.0.0.1:{port}"))
}

fn serve_at(project: &Project, class: &str, port: u16) -> Process {
    let mut command = Command::new(python());
    command.args(["-B", "-m", "memsweep", class, "--port", &port.to_string()]);
    command.current_dir(project.path("")).env("PYTHONPATH", repository().join("python"));
    let server =
        Process::start(command.env("TMPDIR", project.path("")), &project.path("server.log"))
            .unwrap();
    eventually("the server", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    server
}

/// The table of a system that is started in another way than by `module`.
fn started_by(project: &Project, how: &str, options: &str) -> String {
    let log = project.path("calls.jsonl");
    format!(
        "[[systems]]\nname = 'x'\n{how}\noptions = {{ log = '{}', {options} }}\n",
        log.display()
    )
}

/// The table of `plain.py`, which speaks the protocol without the package.
fn plain(project: &Project, options: &str) -> String {
    project.write("plain.py", include_str!("plain.py"));
    started_by(project, &format!("command = ['{}', '-I', 'plain.py']", python()), options)
}

/// What the systems noted under one word: each one's process id, the word, and the rest.
fn noted(project: &Project, word: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(project.path("calls.jsonl")).unwrap_or_default();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line[1] == word).collect()
}

/// A process that has ended stays listed until it is reaped, which in a container may be never.
fn is_alive(id: &Value) -> bool {
    let listed = Command::new("ps").args(["-o", "stat=", "-p", &id.to_string()]).output().unwrap();
    listed.status.success() && !String::from_utf8_lossy(&listed.stdout).trim().starts_with('Z')
}
