//! Other users of the machine can read nothing, and cannot use a coordinator on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use walkdir::WalkDir;

use memsweep_testkit::needs;

use crate::cluster::harness::{Cluster, OWN_TOKEN};
use crate::project::{Project, finish};

/// What a group or everyone may use, at or below a path.
fn exposed(project: &Project, path: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(project.path(path)).into_iter().map(Result::unwrap);
    let is_open = |entry: &walkdir::DirEntry| {
        entry.path().metadata().unwrap().permissions().mode() & 0o077 != 0
    };
    entries.filter(is_open).map(walkdir::DirEntry::into_path).collect()
}

#[test]
fn what_memsweep_writes_is_its_owners_alone_under_any_umask() {
    let project = Project::new();
    for (args, written) in [
        ("run", ".memsweep"),
        ("backup copy", "copy"),
        ("bundle sample --out sample.gz", "sample.gz"),
        ("export sample --format reference --out results", "results"),
        ("generate atlas --seed 1 --histories 1 --out fresh", "fresh"),
    ] {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!("umask 0 && exec \"$0\" {args}"),
            env!("CARGO_BIN_EXE_memsweep"),
        ]);
        finish(shell.current_dir(project.path("")).env_clear()).exits(0);
        assert_eq!(exposed(&project, written), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_store_that_everyone_can_read_is_closed_to_them_and_a_groups_is_left() {
    let project = Project::new();
    project.run("run").exits(0);
    let ledger = project.path(".memsweep/ledger.sqlite");
    for (args, before, after) in
        [("run", 0o644, 0o600), ("status", 0o664, 0o600), ("run", 0o660, 0o660)]
    {
        fs::set_permissions(&ledger, fs::Permissions::from_mode(before)).unwrap();
        project.run(args).exits(0);
        assert_eq!(ledger.metadata().unwrap().permissions().mode() & 0o777, after);
    }
}

#[needs("redis-server")]
#[test]
fn a_coordinator_that_is_given_no_token_serves_its_own_user_alone() {
    let mut cluster = Cluster::new(Project::new());
    cluster.add_worker("");
    cluster.start_coordinator("");
    cluster.run("run").exits(0);
    assert_eq!(exposed(&cluster.project, OWN_TOKEN), [] as [PathBuf; 0]);

    let stranger = Project::new();
    for args in ["status", "export sample", "run", "backup stolen", "worker"] {
        let refused = finish(stranger.command(args).envs(cluster.env.clone())).exits(2).stderr;
        assert!(refused.contains("refused the token"), "{args}: {refused}");
    }

    let token = cluster.project.path(OWN_TOKEN);
    fs::set_permissions(token, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(cluster.run("status").exits(2).stderr.contains("other users can read this token"));
}
