//! A backup of a live store, and what comes of restoring it.

use memsweep_testkit::{Simulator, eventually, needs};
use serde_json::Value;

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE};

fn answered(rows: &[Value]) -> usize {
    rows.iter().filter(|row| !row["answer"].is_null()).count()
}

#[needs("python3", "redis-server")]
#[test]
fn a_backup_from_mid_sweep_finishes_elsewhere_with_the_same_export() {
    let sim = Simulator::start("--latency-ms 100");
    let rest = format!("concurrency = 1\n{SAMPLE}\njudges = 'p/judge-yes'\n{BM25}");
    let mut first = Cluster::with_workers(Project::with_sweep(&sim.url, &rest), 1);
    first.run("run s.toml --detach").exits(0);
    eventually("some answers", || (sim.count("calls") >= 3).then_some(()));
    // With its jobs leased and a call open, for as long as the copies take.
    first.workers[0].signal("STOP");
    let elsewhere = [Project::with_sweep(&sim.url, &rest), Project::with_sweep(&sim.url, &rest)];
    let [by_network, by_disk] = elsewhere.each_ref().map(|project| project.path(".memsweep"));
    first.run(&format!("backup {}", by_network.display())).exits(0);
    first.project.run(&format!("backup {}", by_disk.display())).exits(0);
    first.workers[0].signal("CONT");
    first.run("watch s").exits(0);
    first.coordinator = None;
    let (expected, calls) = (first.project.export("s"), sim.count("calls"));

    let [on_a_cluster, alone] = elsewhere;
    let kept = answered(&alone.export("s"));
    assert!((1..24).contains(&kept), "{kept}");
    alone.run("run s.toml").exits(0);
    assert_eq!(alone.export("s"), expected);
    assert!(
        sim.count("calls") - calls <= calls - kept as u64,
        "what it holds is not paid for again"
    );

    // A coordinator carries on with no word from anyone.
    let leftover = ".memsweep/unsent-backups/cut-short/ledger.sqlite";
    on_a_cluster.write(leftover, "");
    let second = Cluster::with_workers(on_a_cluster, 1);
    assert!(!second.project.path(leftover).exists());
    second.run("watch s").exits(0);
    assert_eq!(second.project.export("s"), expected);
}

#[test]
fn a_backup_replaces_nothing_and_leaves_nothing_when_it_fails() {
    let project = Project::new();
    assert!(project.run("backup out/copy").exits(2).stderr.contains("there is no store here"));
    assert_eq!(project.path("out").read_dir().unwrap().count(), 0);
    project.run("run").exits(0);
    for taken in ["sample", ".memsweep"] {
        assert!(project.run(&format!("backup {taken}")).exits(2).stderr.contains("exists already"));
    }
    project.run("backup file:copy").exits(0);
    let export = |store| project.run(&format!("export sample --store ./{store}")).exits(0).stdout;
    assert_eq!(export("file:copy"), export(".memsweep"));
}
