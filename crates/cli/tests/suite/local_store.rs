//! Which commands need a store's lock, and which may create a store.

use memsweep_store::Ledger;

use crate::project::Project;

const READS: [&str; 5] =
    ["report sample", "export sample", "status", "bundle sample --out b.gz", "backup copy"];

#[test]
fn reads_work_while_another_process_holds_the_lock_and_writes_are_refused() {
    let project = Project::new();
    project.run("run").exits(0);
    let _writer = Ledger::write(&project.path(".memsweep")).unwrap();
    for command in READS {
        project.run(command).exits(0);
    }
    let plan = project.run("plan --json").exits(0).json();
    assert_eq!(plan["cached_jobs"], plan["jobs"]);
    for command in ["run", "clean", "seed b.gz --name other"] {
        assert!(
            project.run(command).exits(2).stderr.contains("in use by another run"),
            "{command}"
        );
    }
}

#[test]
fn a_command_that_needs_a_store_creates_none() {
    let project = Project::new();
    for command in READS.into_iter().chain(["clean --yes", "rejudge sample --judge p/judge"]) {
        let stderr = project.run(command).exits(2).stderr;
        assert!(stderr.contains("there is no store here\n\nhint: run a sweep first"), "{stderr}");
        assert!(!project.path(".memsweep").exists(), "{command}");
    }
}
