//! A change to a system's packages, variables or settings files keeps no old score.

use memsweep_testkit::{eventually, free_port, needs};
use serde_json::Value;

use super::{noted, plain, project, python, searching, serve_at, started_by};
use crate::cluster::harness::Cluster;
use crate::project::{Project, Ran, finish, number, overall};

const SETTINGS: [&str; 4] = ["at_import.cfg", "in_open.cfg", "in_add.cfg", "in_search.cfg"];
const PACKAGES: &str = "env = { PYTHONPATH = 'lib/site-packages:checkout' }";

/// A project with `tuned.py`, and all that it uses at 6.
fn tuned() -> Project {
    let project = project();
    project.write("tuned.py", include_str!("tuned.py"));
    for file in SETTINGS {
        project.write(file, "limit = 6\napi_key = \"0a1b2c3d4e5f\"\n");
    }
    let ranker = "import pathlib, scorer\ndef limit():\n    data = pathlib.Path(__file__).with_name('limit.dat')\n    return min(6, scorer.LIMIT, int(data.read_text()))";
    project.write("lib/site-packages/ranker/__init__.py", ranker);
    project.write("lib/site-packages/ranker/limit.dat", "6");
    for module in
        ["lib/site-packages/scorer.py", "lib/site-packages/unused.py", "checkout/editable.py"]
    {
        project.write(module, "LIMIT = 6");
    }
    project
}

fn as_module(project: &Project, more: &str) {
    let how = format!("module = 'tuned:Tuned'\npython = '{}'\n{PACKAGES}\n{more}", python());
    searching(project, &started_by(project, &how, ""));
}

/// The revision that a run reported on, and whether it found all of the evidence.
fn outcome(ran: Ran) -> (Value, bool) {
    let report = ran.exits(0).json();
    let recall = number(&overall(&report, "gold_in_context")[0]["value"]);
    (report["revision"].clone(), recall > 99.0)
}

const RUN: &str = "run s.toml --format json";

#[needs("python3")]
#[test]
fn an_upgraded_package_or_an_edited_settings_file_runs_the_system_again() {
    let project = tuned();
    as_module(&project, "");
    assert_eq!(outcome(project.run(RUN)), (1.into(), true));
    let packages = ["ranker/__init__.py", "ranker/limit.dat", "scorer.py"];
    let packages = packages.map(|file| format!("lib/site-packages/{file}"));
    for file in packages.iter().map(String::as_str).chain(SETTINGS).chain(["checkout/editable.py"])
    {
        project.edit(file, "6", "1");
        assert!(!outcome(project.run(RUN)).1, "{file}");
        project.edit(file, "1", "6");
    }
    project.write("lib/site-packages/extra.py", "LIMIT = 1");
    let planned = project.run("plan s.toml").exits(0).stdout;
    assert!(planned.contains("x runs again, since the package `extra` has changed"), "{planned}");
    assert!(!outcome(project.run(RUN)).1);

    std::fs::remove_file(project.path("lib/site-packages/extra.py")).unwrap();
    project.write("calls.jsonl", "");
    assert!(outcome(project.run(RUN)).1);
    assert!(noted(&project, "open").is_empty(), "the first results are used again");
}

#[needs("python3")]
#[test]
fn a_changed_variable_runs_it_again_and_a_rotated_key_or_its_own_output_does_not() {
    let project = tuned();
    as_module(&project, "pass_env = ['LIMIT', 'MY_API_KEY', 'DATABASE']");
    let run = |limit, key, database| {
        let env = [("LIMIT", limit), ("MY_API_KEY", key), ("DATABASE", database)];
        let ran = project.run_with(&env, RUN);
        project.write("report.json", &ran.stdout);
        outcome(ran)
    };
    assert_eq!(run("6", "first-key", "postgres://me:one@a/db"), (1.into(), true));
    project.write("calls.jsonl", "");
    project.edit("lib/site-packages/unused.py", "6", "1");
    project.edit("in_open.cfg", "0a1b2c3d4e5f", "9z8y7x6w5v4u");
    project.write("s.toml", project.read("s.toml") + "# edited");
    assert_eq!(run("6", "second-key", "postgres://me:two@a/db"), (1.into(), true));
    assert!(noted(&project, "open").is_empty());
    assert_eq!(run("6", "second-key", "postgres://me:two@b/db"), (2.into(), true));
    assert_eq!(run("1", "second-key", "postgres://me:two@b/db"), (3.into(), false));
    assert_eq!(run("1", "second-key", "postgres://me:two@b/db"), (3.into(), false));
}

#[needs("python3")]
#[test]
fn a_program_that_is_not_traced_depends_on_the_files_that_it_names() {
    let project = project();
    searching(&project, &plain(&project, ""));
    assert_eq!([(); 2].map(|()| outcome(project.run(RUN)).0), [1, 1]);
    project.write("limits.json", "1");
    assert_eq!(outcome(project.run(RUN)), (2.into(), false));
}

#[needs("python3")]
#[test]
fn a_server_must_be_restarted_after_a_change_and_then_keeps_no_old_score() {
    let (project, port) = (tuned(), free_port());
    let paths =
        "import sys\nsys.path += ['lib/site-packages', 'checkout']\nfrom tuned import Tuned";
    project.write("served.py", paths);
    project.edit("tuned.py", "*HERE.glob(\".memsweep/*\")", "");
    searching(&project, &started_by(&project, &format!("url = 'http://127.0.0.1:{port}'"), ""));
    let mut server = serve_at(&project, "served:Tuned", port);
    assert_eq!([(); 2].map(|()| outcome(project.run(RUN))), [(); 2].map(|()| (1.into(), true)));
    for file in ["lib/site-packages/scorer.py", "in_search.cfg"] {
        project.edit(file, "6", "1");
        assert!(project.run(RUN).exits(2).stderr.contains("restart the server"), "{file}");
        drop(server);
        server = serve_at(&project, "served:Tuned", port);
        assert!(!outcome(project.run(RUN)).1, "{file}");
        project.edit(file, "1", "6");
    }
}

#[needs("python3", "redis-server")]
#[test]
fn on_a_cluster_the_packages_and_variables_are_the_workers() {
    let project = tuned();
    as_module(&project, "pass_env = 'LIMIT'");
    let mut cluster = Cluster::with_workers(project, 0);
    let start_worker = |cluster: &mut Cluster, limit: &str| {
        cluster.workers.clear();
        let worker = cluster.start(cluster.command("worker --allow-system *").env("LIMIT", limit));
        cluster.workers.push(worker);
    };
    start_worker(&mut cluster, "6");
    assert_eq!(outcome(cluster.run(RUN)), (1.into(), true));
    assert_eq!(outcome(finish(cluster.command(RUN).env("LIMIT", "1"))), (1.into(), true));
    cluster.project.edit("lib/site-packages/scorer.py", "6", "1");
    assert_eq!(outcome(cluster.run(RUN)), (2.into(), false));
    cluster.project.edit("lib/site-packages/scorer.py", "1", "6");
    start_worker(&mut cluster, "1");
    assert_eq!(outcome(cluster.run(RUN)), (3.into(), false));

    cluster.workers.clear();
    cluster.add_worker("");
    let refusal = cluster.run(RUN).exits(2).stderr;
    assert!(
        refusal.contains("cannot tell whether") && refusal.contains("may not run"),
        "{refusal}"
    );
}

#[needs("python3")]
#[test]
fn a_change_during_a_run_is_not_mixed_into_its_score() {
    let project = tuned();
    let wait = "        self.note('closing')\n        while not (HERE / 'go').exists():\n            time.sleep(0.01)\n";
    let close = format!("\n    def close(self):\n        super().close()\n{wait}");
    project.write("tuned.py", project.read("tuned.py") + &close);
    as_module(&project, "");
    let ran = std::thread::scope(|scope| {
        let run = scope.spawn(|| project.run("run s.toml"));
        eventually("the build's end", || noted(&project, "closing").pop());
        project.edit("in_open.cfg", "6", "1");
        project.write("go", "");
        run.join().unwrap()
    });
    assert!(ran.exits(3).stdout.contains("the file `in_open.cfg` is not as it was"));
    assert_eq!(outcome(project.run(RUN)), (2.into(), false));
}

#[needs("python3")]
#[test]
fn results_with_no_record_of_their_dependencies_stand_until_one_changes() {
    let project = tuned();
    project.edit("tuned.py", "import ranker\n", "");
    project.edit("tuned.py", "super().open()", "super().open()\n        import ranker");
    as_module(&project, "pass_env = 'LIMIT'");
    let run = || outcome(project.run_with(&[("LIMIT", "6")], RUN));
    assert_eq!(run(), (1.into(), true));
    // This is all that a store of version 0.1 lacks.
    let forget = "import sqlite3\nwith sqlite3.connect('.memsweep/ledger.sqlite') as it: assert it.execute('DELETE FROM journal').rowcount";
    let mut python = std::process::Command::new(python());
    finish(python.args(["-c", forget]).current_dir(project.path(""))).exits(0);
    project.write("calls.jsonl", "");
    assert_eq!([run(), run()], [(); 2].map(|()| (1.into(), true)));
    assert!(noted(&project, "open").is_empty());
    project.edit("lib/site-packages/scorer.py", "6", "1");
    assert_eq!(run(), (2.into(), false));
}

#[needs("python3")]
#[test]
fn an_edited_database_runs_it_again_and_one_that_it_writes_does_not() {
    let project = tuned();
    let sql = |file: &str, statement: &str| {
        let code =
            format!("import sqlite3\nsqlite3.connect('{file}').executescript('{statement}')");
        let mut python = std::process::Command::new(python());
        finish(python.args(["-c", &code]).current_dir(project.path(""))).exits(0);
    };
    sql("limits.db", "CREATE TABLE t AS SELECT 6 n");
    sql("log.db", "CREATE TABLE t (n)");
    let search = "import sqlite3
        sqlite3.connect(HERE / 'log.db').executescript('INSERT INTO t VALUES (1)')
        self.limits[0] = sqlite3.connect(HERE / 'limits.db').execute('SELECT n FROM t').fetchone()[0]
        editable =";
    project.edit("tuned.py", "editable =", search);
    as_module(&project, "");
    assert_eq!([(); 2].map(|()| outcome(project.run(RUN))), [(1.into(), true), (1.into(), true)]);
    sql("limits.db", "UPDATE t SET n = 1");
    assert_eq!(outcome(project.run(RUN)), (2.into(), false));
}
