//! What a system gets of its user's machine, and the warm process that spares it its imports.

use memsweep_testkit::needs;
use serde_json::json;

use super::{noted, project, searching, system};
use crate::project::{Project, SAMPLE, column};

const USER: &str = "
import heavy
import os, random
from pathlib import Path
from systems import Keeper

class User(Keeper):
    def open(self):
        super().open()
        mark = Path.home() / 'mark'
        self.note('found', len(heavy.seen), mark.exists(), random.random())
        heavy.seen.append(1)
        mark.touch()
";

/// Builds three memories, one at a time, with a package that runs `code` as it is imported. Gives
/// how often that was.
fn imports_of_a_package(code: &str) -> usize {
    let project = project();
    let counter = project.path("imports");
    let heavy =
        format!("seen = []\nwith open('{}', 'a') as f: f.write('x')\n{code}", counter.display());
    project.write("lib/site-packages/heavy.py", heavy);
    project.write("user.py", USER);
    let table = system(&project, "User", "").replace("systems:", "user:");
    let packages = project.path("lib/site-packages");
    let more = format!("processes = 1\nenv.PYTHONPATH = '{}'", packages.display());
    project.write("s.toml", format!("{SAMPLE}\n{table}{more}"));
    project.run("run s.toml").exits(0);
    assert_each_memory_began_afresh(&project);
    project.read("imports").len()
}

fn assert_each_memory_began_afresh(project: &Project) {
    let found = noted(project, "found");
    assert!(found.len() >= 6 && found.iter().all(|it| it[2] == 0 && it[3] == false), "{found:?}");
    let mut drawn: Vec<_> = found.iter().map(|it| it[4].to_string()).collect();
    drawn.sort();
    drawn.dedup();
    assert_eq!(drawn.len(), found.len());
}

#[cfg(target_os = "linux")]
#[needs("python3")]
#[test]
fn packages_are_imported_once_for_all_memories_and_once_to_describe_the_system() {
    assert_eq!(imports_of_a_package(""), 2);
}

#[needs("python3")]
#[test]
fn a_package_that_a_fork_would_break_is_imported_for_each_memory() {
    let thread = "import threading, time\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()";
    for code in [
        thread,
        "import random; random.seed()",
        "held = open(__file__)",
        "open('in-the-state', 'w').close()",
    ] {
        assert!(imports_of_a_package(code) > 6, "{code}");
    }
}

#[needs("python3")]
#[test]
fn a_system_finds_its_users_gpus_and_model_caches_and_nothing_else() {
    let project = project();
    searching(&project, &system(&project, "Keeper", ""));
    let given = [("CUDA_VISIBLE_DEVICES", "1"), ("TORCH_HOME", "models"), ("HF_TOKEN", "hf_x")];
    project.run_with(&given, "run s.toml").exits(0);
    let seen = &noted(&project, "open")[0][2];
    let names = ["CUDA_VISIBLE_DEVICES", "TORCH_HOME", "HF_HOME", "HF_TOKEN"];
    let (models, hub) = (project.path("models"), project.path(".cache/huggingface"));
    assert_eq!(json!(names.map(|name| &seen[name])), json!(["1", models, hub, null]));

    project.run_with(&[("CUDA_VISIBLE_DEVICES", "0")], "run s.toml").exits(0);
    assert_eq!(column(&noted(&project, "add"), 2), json!([1, 2, 3, 4, 5, 6]), "no second build");
}
