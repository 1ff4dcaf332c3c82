//! A sweep file has one store, from whichever folder it is run.

use memsweep_testkit::Server;

use crate::project::{BM25, Project, Ran, finish};
use crate::stand_in;

/// A sweep in `work/exp`, whose cap pays for two of its three calls.
fn project(server: &Server) -> Project {
    let project = Project::new();
    let data = "[[benchmarks]]\nname = 'atlas'\npath = '../../sample'\njudges = 'builtin/rules'";
    let rest = format!("[prices.p]\nrequest = 1\n{data}\n{BM25}");
    project.sweep("limit = 3\nbudget_usd = 2", &server.url, &rest);
    project.write("work/exp/s.toml", project.read("s.toml"));
    project.write("other/notes", "");
    project
}

fn run_in(project: &Project, folder: &str, args: &str) -> Ran {
    let args = args.replace("FILE", project.path("work/exp/s.toml").to_str().unwrap());
    finish(project.command(&args).current_dir(project.path(folder)))
}

#[test]
fn its_cap_holds_and_its_report_is_found_from_every_folder_that_it_was_run_in() {
    let folders = ["work/exp", "work", "other"];
    for first in folders {
        let server = stand_in::start();
        let project = project(&server);
        for folder in [first].into_iter().chain(folders) {
            run_in(&project, folder, "run FILE").exits(3);
            let report = run_in(&project, folder, "report s --format json").exits(0).json();
            assert_eq!(report["cost"]["usd"], 2.0);
            assert_eq!(server.requests().len(), 2, "in {first}, then in {folder}");
        }
        assert!(project.path(first).join(".memsweep/ledger.sqlite").exists());
    }
}

#[test]
fn a_store_that_no_link_names_is_found_in_the_current_folder_or_above_the_file() {
    for (first, second) in [("other", "other"), ("work", "work/exp"), ("work/exp", "work")] {
        let server = stand_in::start();
        let project = project(&server);
        run_in(&project, first, "run FILE --store .memsweep").exits(3);
        run_in(&project, second, "run FILE").exits(3);
        assert_eq!(server.requests().len(), 2, "in {first}, then in {second}");
    }
}

#[test]
fn a_sweep_that_is_in_two_stores_already_is_not_run_in_either_by_a_guess() {
    let server = stand_in::start();
    let project = project(&server);
    for folder in ["work", "work/exp"] {
        run_in(&project, folder, "run FILE --store .memsweep").exits(3);
    }
    assert!(run_in(&project, "work", "run FILE").exits(2).stderr.contains("with --store"));
}

#[test]
fn another_file_with_the_same_sweep_name_gets_a_store_of_its_own() {
    for (folder, flags) in [("work/exp", ""), ("work", ""), ("work/exp", "--store .memsweep")] {
        let server = stand_in::start();
        let project = project(&server);
        run_in(&project, folder, &format!("run FILE {flags}")).exits(3);
        project.write("work/exp/new/s.toml", project.read("s.toml").replace("../../", "../../../"));
        run_in(&project, "work/exp/new", "run s.toml --budget-usd 3").exits(0);
        assert_eq!(server.requests().len(), 2 + 3, "in {folder} {flags}");
    }
}
