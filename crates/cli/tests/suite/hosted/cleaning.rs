//! `clean` deletes what is this store's to delete, and forgets only what is gone.

use std::fs;

use memsweep_store::Ledger;
use memsweep_testkit::{Fate, MemoryService, needs};

use super::{ONE_WORLD, assert_searched, histories, label, only, sweep_of};
use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project};

const CLEAN: &str = "clean --sweep s --yes";

fn held(services: &[MemoryService]) -> usize {
    services.iter().map(|service| service.namespaces().len()).sum()
}

/// A sweep whose services all take the key in `KEY`.
fn sweep_with_key(services: &[MemoryService]) -> Project {
    let project = sweep_of(services, [ONE_WORLD, "", ""]);
    project
        .write("s.toml", project.read("s.toml").replace("api_key_env = ''", "api_key_env = 'KEY'"));
    project
}

/// As `cp -r` does.
fn copy_store(project: &Project, to: &str) {
    for file in fs::read_dir(project.path(".memsweep")).unwrap().map(Result::unwrap) {
        project
            .write(&format!("{to}/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
}

#[test]
fn clean_deletes_what_this_store_made_and_no_kept_sweep_needs() {
    let services = MemoryService::start_all();
    for service in &services {
        service.plant("memsweep-of-another-store");
    }
    services
        .iter()
        .find(|service| service.system == "mirix-server")
        .unwrap()
        .fate(2, Fate::Dropped);
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    project.write("s.toml", project.read("s.toml") + BM25);
    let report = project.run("run s.toml").exits(0).stdout;
    project.run("run s.toml --name zep-alone --system zep").exits(0);
    let held = || services.iter().map(|service| service.namespaces().len() - 1).collect::<Vec<_>>();

    assert!(project.run("clean").exits(0).stdout.contains("1 namespaces, 0 blobs"));
    assert!(project.run("clean --sweep s").exits(0).stderr.contains("Nothing was deleted"));
    assert_eq!(held(), [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 1]);
    project.run("clean --older-than 1h --yes").exits(0);
    assert_eq!(held(), [1; 12]);

    let cleaned = project.run("clean --sweep s --yes").exits(0).stderr;
    assert!(
        cleaned.contains("cannot delete") && cleaned.contains("Deleted 10 namespaces and 11 blobs"),
        "{cleaned}"
    );
    assert_eq!(held(), [0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0]);
    project.run("clean --older-than 0s --yes").exits(0);
    assert!(
        services
            .iter()
            .all(|service| service.namespaces().contains(&"memsweep-of-another-store".into()))
    );

    // The results stand, and only new work needs a memory again.
    assert_eq!(project.run("report s").exits(0).stdout, report);
    project.run("run s.toml").exits(0);
    assert_eq!(held(), [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
    project.run("run s.toml --system zep,bm25 --top-k 2").exits(0);
    assert_eq!(held()[6], 1);
}

#[needs("redis-server")]
#[test]
fn clean_on_a_cluster_spares_a_running_sweep() {
    let services = only(&["hindsight"]);
    services[0].fate(2, Fate::StoredAndHeld);
    let cluster = Cluster::with_workers(sweep_of(&services, [ONE_WORLD, "", ""]), 1);
    cluster.run("run s.toml --detach").exits(0);
    cluster.until("a write", |_| services[0].writes() == 2);
    assert!(cluster.run("clean --sweep s --yes").exits(2).stderr.contains("`s` is running"));
    cluster.run("clean --older-than 0s --yes").exits(0);
    services[0].release();
    cluster.run("watch s").exits(0);
    assert_eq!(services[0].namespaces().len(), 1);
    cluster.run("clean --sweep s --yes").exits(0);
    assert!(services[0].namespaces().is_empty());
}

#[test]
fn another_accounts_key_forgets_nothing_and_a_rotated_key_deletes() {
    let mut services = MemoryService::start_all();
    services.retain(|service| label(service) != "evermemos-own");
    let project = sweep_with_key(&services);
    project.run_with(&[("KEY", "first-key")], "run s.toml").exits(0);
    assert!(!project.store_as_text().contains("first-key"));

    for service in &services {
        service.owner("rotated-key");
    }
    let refused = project.run_with(&[("KEY", "other-key")], CLEAN).exits(2).stderr;
    assert_eq!(refused.matches("may be another account's").count(), services.len(), "{refused}");
    assert_eq!(held(&services), services.len());
    project.run_with(&[("KEY", "rotated-key")], CLEAN).exits(0);
    assert_eq!(held(&services), 0);
}

#[test]
fn a_namespace_that_is_gone_is_forgotten_under_the_key_that_wrote_it_or_on_request() {
    for (key, flag) in [("first-key", ""), ("other-key", "--forget")] {
        let services = only(&["mem0", "zep"]);
        let project = sweep_with_key(&services);
        project.run_with(&[("KEY", "first-key")], "run s.toml").exits(0);
        services.iter().for_each(MemoryService::wipe);
        project.run_with(&[("KEY", key)], &format!("{CLEAN} {flag}")).exits(0);
        assert!(project.run("clean").exits(0).stdout.contains("needs: 0 namespaces"));
    }
}

#[test]
fn a_copy_deletes_its_own_namespaces_and_the_originals_only_when_it_adopts_them() {
    let services = only(&["mem0"]);
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    project.run("run s.toml").exits(0);
    let originals = services[0].namespaces();
    project.run("backup backup").exits(0);
    copy_store(&project, "copy");
    for store in ["backup", "copy"] {
        project.run(&format!("run s.toml --fresh mem0 --store {store}")).exits(0);
        assert_eq!(held(&services), 2);
        let refused = project.run(&format!("{CLEAN} --store {store}")).exits(2).stderr;
        assert!(refused.contains("this store is a copy"), "{refused}");
        assert_eq!(services[0].namespaces(), originals);
    }

    fs::remove_dir_all(project.path(".memsweep")).unwrap();
    fs::rename(project.path("backup"), project.path(".memsweep")).unwrap();
    project.run(CLEAN).exits(2);
    project.run(&format!("{CLEAN} --adopt")).exits(0);
    assert_eq!(held(&services), 0);
}

/// Earlier releases numbered namespaces from 1.
#[test]
fn an_earlier_releases_store_is_told_from_its_copy_even_once_it_is_renamed() {
    let services = only(&["mem0"]);
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    project.run("run s.toml").exits(0);
    let ledger = rusqlite::Connection::open(Ledger::file(&project.path(".memsweep"))).unwrap();
    assert_eq!(ledger.execute("UPDATE namespaces SET id = 1", []), Ok(1));
    drop(ledger);
    copy_store(&project, "copy");
    fs::rename(project.path(".memsweep"), project.path("renamed")).unwrap();
    project.run(&format!("{CLEAN} --store copy")).exits(2);
    assert_eq!(held(&services), 1);
    project.run(&format!("{CLEAN} --store renamed")).exits(0);
    assert_eq!(held(&services), 0);
}

#[test]
fn a_copy_from_mid_build_neither_writes_into_the_originals_namespace_nor_deletes_it() {
    let services = only(&["mem0"]);
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    let prices = "prices.'mem0/add'.request = 1\nprices.mem0.request = 0\n";
    project.write("s.toml", prices.to_owned() + &project.read("s.toml"));
    project.run("run s.toml --run-budget 3").exits(3);
    project.run("backup backup").exits(0);
    copy_store(&project, "copy");
    project.run("run s.toml").exits(0);
    for store in ["backup", "copy"] {
        project.run(&format!("run s.toml --store {store}")).exits(0);
        project.run(&format!("clean --yes --store {store}")).exits(2);
    }
    assert_searched(&services[0], &vec![histories(&project).swap_remove(0); 3]);
}

#[test]
fn delete_takes_a_sweeps_namespaces_once_no_other_needs_them() {
    let services = only(&["mem0", "zep"]);
    let project = sweep_of(&services, [ONE_WORLD, "", ""]);
    project.run("run s.toml").exits(0);
    project.run("run s.toml --name zep-alone --system zep").exits(0);
    assert!(project.run("delete s --yes").exits(0).stderr.contains("Deleted 1 of its 1 hosted"));
    assert_eq!(held(&services), 1);
    project.run("run s.toml --name zep-alone --system zep --top-k 2").exits(0);
    project.run("delete zep-alone --yes").exits(0);
    assert_eq!(held(&services), 0);

    project.run("run s.toml").exits(0);
    assert_eq!(held(&services), 2);
}
