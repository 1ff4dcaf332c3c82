//! Whole benchmarks, embedded.

use std::fs;

use memsweep_testkit::{Simulator, shared};
use serde_json::Value;
use walkdir::WalkDir;

use crate::project::{BM25, Project};
use crate::usage::{cpu_of, measure};

const MEMORA: &str = "[[benchmarks]]\nname = 'memora'\npath = 'memora'";

pub(crate) fn memora() {
    let (project, sim) = (Project::new(), Simulator::start(""));
    project.unpack_memora();
    let files = WalkDir::new(project.path("memora")).follow_links(true).into_iter();
    let files = files.map(|file| file.unwrap().into_path());
    let files: Vec<_> = files.filter(|it| it.extension().is_some_and(|it| it == "json")).collect();
    let parse = |file| drop(serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap());
    let parsing = cpu_of(|| files.iter().for_each(parse));

    project.write("s.toml", format!("[answer]\nmodels = []\n{MEMORA}\n{BM25}"));
    let (used, _) = measure(&project, &mut project.command("run s.toml --store searched"));
    println!("  bm25, injection and search: {used}, {:.1} times parsing alone", used.cpu / parsing);

    let whole =
        "horizons = 'quarterly'\njudges = 'p/judge-yes'\n[[systems]]\nname = 'full-context'";
    project.sweep("", &sim.url, &format!("{MEMORA}\n{whole}"));
    let (used, _) = measure(&project, &mut project.command("run s.toml"));
    let stored = fs::metadata(project.path(".memsweep/ledger.sqlite")).unwrap().len() / 1_000_000;
    println!("  full-context on quarterly: {used}, and a store of {stored} MB");
}

pub(crate) fn rerun() {
    let (sim, data) = (Simulator::start(""), shared().join("datasets"));
    let table = |name, folder| {
        let path = data.join(folder);
        format!(
            "[[benchmarks]]\nname = '{name}'\npath = '{}'\njudges = 'p/judge-yes'",
            path.display()
        )
    };
    let others =
        [table("atlas", "atlas"), table("subtlememory", "subtlememory-excerpt")].join("\n");
    let panel = "judges = ['p/judge-yes-a', 'p/judge-yes-b', 'p/judge-no']";
    let project = Project::with_sweep(&sim.url, &format!("{MEMORA}\n{panel}\n{others}\n{BM25}"));
    project.unpack_memora();
    let [first, again] = [(); 2].map(|()| measure(&project, &mut project.command("run s.toml")).1);
    println!("  {first:.1} s, then {again:.2} s: {:.1}% of the first", 100.0 * again / first);
}
