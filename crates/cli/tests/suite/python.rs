//! The Python API and the worked notebook, over this binary.

use std::process::Command;

use memsweep_testkit::needs;
use serde_json::Value;

use crate::bridge::{python, repository};
use crate::project::{Project, finish};

/// Python in a project's folder, where the package finds this binary and providers lead nowhere.
fn interpreter(project: &Project, program: &str) -> Command {
    let (binary, mut python) = (project.command(""), Command::new(program));
    python.env_clear().envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    python.env("MEMSWEEP_BINARY", binary.get_program()).env("PYTHONDONTWRITEBYTECODE", "1");
    python.env("PYTHONPATH", repository().join("python")).current_dir(project.path(""));
    python
}

#[needs("python3")]
#[test]
fn the_api_passes_its_own_tests_with_nothing_installed() {
    let (project, tests) = (Project::new(), repository().join("python/tests/test_api.py"));
    finish(interpreter(&project, &python()).arg("-S").arg(tests)).exits(0);
}

#[needs("uv")]
#[test]
fn the_notebook_runs_and_shows_progress_the_report_and_frames() {
    let project = Project::new();
    let install = "uv venv --quiet && uv pip install --quiet ipykernel nbclient pandas";
    finish(Command::new("sh").args(["-c", install]).current_dir(project.path(""))).exits(0);
    project.write("n.ipynb", include_str!("../../../../python/examples/ablation.ipynb"));
    let jupyter = project.path(".venv/bin/jupyter-execute");
    finish(interpreter(&project, jupyter.to_str().unwrap()).args(["--inplace", "n.ipynb"]))
        .exits(0);

    let notebook: Value = serde_json::from_str(&project.read("n.ipynb")).unwrap();
    let cells = notebook["cells"].as_array().unwrap().iter();
    let shown: String = cells.map(|cell| cell["outputs"].to_string()).collect();
    for part in ["<progress", "<iframe sandbox", "dataframe", "mine@recency=0.5", "difference"] {
        assert!(shown.contains(part), "{part}: {shown:.3000}");
    }
}
