//! A flipped bit fails only what needs it, is found by `doctor` and `backup`, and is mended by a run.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, thread};

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::job::Output;
use memsweep_store::Ledger;
use memsweep_testkit::needs;
use rusqlite::Connection;

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in;

const STORE: &str = ".memsweep";
const RAG: &str = "[[systems]]\nname = 'naive-rag'\noptions = { model = 'p/embedder' }";
const FINDING: &str = "blobs that do not have their hash: 1";
pub(crate) const REMEDY: &str = "does not have its hash; to replace it, `run` the sweep's file";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Blob {
    Sessions,
    Questions,
    Snapshot,
    Context,
}

impl Blob {
    pub(crate) const ALL: [Self; 4] =
        [Self::Sessions, Self::Questions, Self::Context, Self::Snapshot];
}

/// Flips a bit in the first blob of this kind that the sweep `s` has.
fn damage_first(project: &Project, kind: Blob) {
    damage(project, blobs(project, kind)[0]);
}

/// Flips a bit in a blob of the project's default store. A coordinator may be running.
pub(crate) fn damage(project: &Project, hash: Key) {
    let read = || Ledger::read(&project.path(STORE)).unwrap();
    let (sql, select) = (connect(project), "SELECT bytes FROM blobs WHERE hash = ? AND part = 0");
    let stored: Vec<u8> = sql.query_row(select, [hash.0], |row| row.get(0)).unwrap();
    // A few of a frame's bits make no difference to its content.
    let took_effect = (stored.len() / 2..stored.len()).any(|at| {
        let mut bytes = stored.clone();
        bytes[at] ^= 1;
        sql.execute("UPDATE blobs SET bytes = ? WHERE hash = ? AND part = 0", (bytes, hash.0))
            .unwrap();
        read().damaged_blobs([hash]).unwrap() == [hash]
    });
    assert!(took_effect);
}

/// The blobs of one kind that are stored for the sweep `s`, history by history.
pub(crate) fn blobs(project: &Project, kind: Blob) -> Vec<Key> {
    let ledger = Ledger::read(&project.path(STORE)).unwrap();
    let (revision, mut hashes) = (ledger.find("s").unwrap(), Vec::new());
    for (b, benchmark) in revision.plan.benchmarks.iter().enumerate() {
        for (h, history) in benchmark.histories.iter().enumerate() {
            let jobs = ledger.cells(revision.id, b, h).unwrap().into_iter().flat_map(|it| it.1);
            let outputs = jobs.filter_map(|job| ledger.result(job).unwrap());
            match kind {
                Blob::Sessions => hashes.push(history.sessions),
                Blob::Questions => hashes.push(history.questions),
                Blob::Snapshot => hashes.extend(outputs.filter_map(|output| output.snapshot())),
                Blob::Context => hashes.extend(outputs.filter_map(|output| match output {
                    Output::Context(hits) => Some(hits),
                    _ => None,
                })),
            }
        }
    }
    hashes.into_iter().unique().filter(|hash| ledger.has_blob(*hash).unwrap()).collect()
}

fn connect(project: &Project) -> Connection {
    Connection::open(Ledger::file(&project.path(STORE))).unwrap()
}

#[track_caller]
fn is_found_by_doctor_and_backup(project: &Project) {
    let said = project.run("doctor").exits(1).stdout;
    assert!(said.contains(&format!("FAULT  store: the store is damaged: {FINDING}")), "{said}");
    assert!(said.contains("hint: `run` or `seed` the sweeps that use them again (s)"), "{said}");
    let said = project.run("backup copy").exits(1).stderr;
    assert!(said.contains("copy.damaged") && said.contains(FINDING), "{said}");
    assert!(!project.path("copy").exists());
    project.run("status --store copy.damaged").exits(0);
    fs::remove_dir_all(project.path("copy.damaged")).unwrap();
}

#[track_caller]
fn is_sound(project: &Project) {
    project.run("doctor").exits(0);
    project.run("bundle s --out sound.gz").exits(0);
    fs::remove_file(project.path("sound.gz")).unwrap();
}

#[test]
fn a_run_mends_each_kind_of_damage_and_pays_nothing() {
    let server = stand_in::start();
    let rest = format!("{SAMPLE}\npersonas = 'benchmark_bakery'\njudges = 'p/judge'\n{RAG}");
    let project = Project::with_sweep(&server.url, &rest);
    project.run("run s.toml").exits(0);
    let (expected, calls) = (project.export("s"), server.requests().len());
    for blob in Blob::ALL {
        damage_first(&project, blob);
        is_found_by_doctor_and_backup(&project);
        if matches!(blob, Blob::Questions | Blob::Context) {
            assert!(project.run("report s").exits(1).stderr.contains(REMEDY));
        }
        let planned = project.run("plan s.toml").exits(0).stdout;
        let is_result = matches!(blob, Blob::Context | Blob::Snapshot);
        assert_eq!(planned.contains("damaged in the store"), is_result, "{planned}");
        project.run("run s.toml").exits(0);
        assert_eq!(project.export("s"), expected);
        assert_eq!(server.requests().len(), calls);
        is_sound(&project);
    }
}

#[needs("redis-server")]
#[test]
fn damage_under_a_running_sweep_spares_the_coordinator_and_its_neighbour() {
    let server = stand_in::start();
    for (blob, unscored) in [
        (Blob::Sessions, Some(8)),
        (Blob::Snapshot, Some(8)),
        (Blob::Context, None),
        (Blob::Questions, None),
    ] {
        let rest = format!("{SAMPLE}\njudges = 'builtin/rules'\n{RAG}");
        let project = Project::with_sweep(&server.url, &rest);
        let whole = project.read("s.toml");
        project.write("t.toml", whole.replace("judges", "personas = 'benchmark_choir'\njudges"));
        let (stop, top_k) =
            (whole.replace("['p/reader']", "[]"), usize::from(blob == Blob::Snapshot));
        if matches!(blob, Blob::Snapshot | Blob::Context) {
            // Leaves the memories, and unless it asks for one hit, the contexts.
            project.write("s.toml", stop + &"top_k = 1".repeat(top_k));
            project.run("run s.toml").exits(0);
            project.write("s.toml", whole);
        }
        let mut cluster = Cluster::with_workers(project, 0);
        cluster.run("run s.toml --detach").exits(0);
        cluster.run("run t.toml --detach").exits(0);
        damage_first(&cluster.project, blob);
        cluster.start_coordinator("");
        cluster.add_worker("");

        cluster.run("watch t").exits(0);
        let watched = cluster.run("watch s").exits(if unscored.is_some() { 3 } else { 1 });
        assert!((watched.stdout + &watched.stderr).contains(REMEDY), "{blob:?}");
        if let Some(unscored) = unscored {
            let rows = cluster.project.export("s");
            assert_eq!(rows.iter().filter(|row| row["score"].is_null()).count(), unscored);
        }
        assert!(cluster.run("doctor").exits(1).stdout.contains(FINDING));
        cluster.run("backup copy").exits(1);
        cluster.run("run s.toml").exits(0);
        cluster.run("backup copy").exits(0);
    }
}

#[needs("python3")]
#[test]
fn answers_do_not_outlive_a_context_that_comes_out_differently() {
    let server = stand_in::start();
    let system =
        format!("[[systems]]\nname = 'x'\nmodule = 'x:X'\npython = '{}'", crate::bridge::python());
    let rest = format!("{SAMPLE}\npersonas = 'benchmark_bakery'\njudges = 'p/judge'\n{system}");
    let project = Project::with_sweep(&server.url, &rest);
    let code = "import os, memsweep\nclass X(memsweep.System):\n  def add(self, session): pass\n  \
                def search(self, query, top_k): return [memsweep.Hit(os.urandom(9).hex())]";
    project.write("x.py", code);
    project.run("run s.toml").exits(0);
    damage_first(&project, Blob::Context);
    project.run("run s.toml").exits(0);
    assert_eq!(stand_in::asked(&server, "reader").len(), 8 + 1);
    is_sound(&project);
}

#[test]
fn seeding_a_bundle_again_mends_its_sweep() {
    let project = Project::new();
    project.run("run --store elsewhere").exits(0);
    project.run("bundle sample --store elsewhere --out s.gz").exits(0);
    project.run("seed s.gz --name s").exits(0);
    damage_first(&project, Blob::Context);
    is_found_by_doctor_and_backup(&project);
    project.run("seed s.gz --name s").exits(0);
    is_sound(&project);
}

#[test]
fn a_ledger_with_a_lost_page_or_no_bytes_is_an_error() {
    let (project, ledger) = (Project::new(), ".memsweep/ledger.sqlite");
    project.run("run").exits(0);
    let sql = "SELECT rootpage FROM sqlite_schema WHERE name = 'uses'";
    let page: usize = connect(&project).query_row(sql, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(project.path(ledger)).unwrap();
    bytes[(page - 1) * 4096..page * 4096].fill(0);
    project.write(ledger, bytes);
    assert!(project.run("doctor").exits(1).stdout.contains("hint: restore a backup"));
    project.run("backup copy").exits(1);

    project.write(ledger, "");
    project.write(".memsweep/ledger.sqlite-wal", "what is left");
    for command in ["run", "plan", "report sample", "status", "backup copy", "clean"] {
        let said = project.run(command).exits(2).stderr;
        assert!(
            said.contains("the ledger is empty") && said.contains("restore a backup"),
            "{said}"
        );
    }
    assert!(project.run("doctor").exits(1).stdout.contains("the ledger is empty"));
    assert_eq!(project.read(".memsweep/ledger.sqlite-wal"), "what is left");
    fs::remove_file(project.path(ledger)).unwrap();
    project.run("run").exits(0);
}

#[needs("redis-server")]
#[test]
fn a_worker_whose_result_is_refused_says_so_and_fails_the_job() {
    let rest = format!("{SAMPLE}\npersonas = 'benchmark_bakery'\njudges = 'builtin/rules'\n{BM25}");
    let server = stand_in::start();
    let mut cluster = Cluster::with_workers(Project::with_sweep(&server.url, &rest), 0);
    // Between the worker and the coordinator, it misspells the output of each injection.
    let (relay, to) = (TcpListener::bind("127.0.0.1:0").unwrap(), cluster.address.clone());
    cluster.add_worker(&format!("--coordinator http://{}", relay.local_addr().unwrap()));
    let (mut worker, mut coordinator) =
        (relay.accept().unwrap().0, TcpStream::connect(to).unwrap());
    let mut back = (coordinator.try_clone().unwrap(), worker.try_clone().unwrap());
    thread::spawn(move || std::io::copy(&mut back.0, &mut back.1));
    thread::spawn(move || {
        let mut bytes = vec![0; 1 << 20];
        while let Ok(length @ 1..) = worker.read(&mut bytes) {
            if let Some(at) = bytes[..length].windows(10).position(|it| it == br#"{"memory":"#) {
                bytes[at + 2] ^= 1;
            }
            let _ = coordinator.write_all(&bytes[..length]);
        }
    });
    let said = "the coordinator refused the result of job";
    assert!(cluster.run("run s.toml").exits(3).stdout.contains(said));
    let log = cluster.project.read("log");
    assert!(log.contains(said) && log.contains("unknown variant `lemory`"), "{log}");
}
