//! What a child is given, what its failures cost, and that it ends.

use std::fs::DirEntry;
use std::os::unix::fs::FileTypeExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;
use memsweep_testkit::{Server, eventually, needs};
use serde_json::{Value, json};

use super::{
    is_alive, noted, on_the_bakery, project, python, searching, serve, started_by, system,
};
use crate::cluster::harness::{Cluster, lane};
use crate::project::{Project, SAMPLE, column, overall, wrapped};
use crate::stand_in::{self, asked};

#[needs("python3")]
#[test]
fn a_child_has_a_home_of_its_own_and_none_of_the_workers_keys() {
    let (project, server) = (project(), stand_in::start());
    let table = system(&project, "Keeper", "")
        + "env = { GIVEN = 'a' }\npass_env = 'PASSED'\nprocesses = 2";
    project.sweep(
        "",
        &server.url,
        &format!("api_key_env = 'KEY'\n{SAMPLE}\njudges = 'builtin/rules'\n{table}"),
    );
    project
        .run_with(
            &[("KEY", "the-real-key"), ("OPENAI_API_KEY", "the-real-key"), ("PASSED", "b")],
            "run s.toml",
        )
        .exits(0);

    let opened = noted(&project, "open");
    assert!(!project.read("calls.jsonl").contains("the-real-key"));
    assert_eq!([&opened[0][2]["GIVEN"], &opened[0][2]["PASSED"]], ["a", "b"]);
    // Forks of one warm process, which run one at a time, share these.
    let own = |line: &Value| ["HOME", "TMPDIR", "OPENAI_API_KEY"].map(|it| line[2][it].to_string());
    let children = opened.iter().map(own).unique().collect_vec();
    assert!(children.len() > 1 && children.iter().flatten().all_unique(), "{children:?}");
    assert!(opened.len() < 3 + 24, "a child serves more than one question");
    for line in &opened {
        let home = std::path::Path::new(line[2]["HOME"].as_str().unwrap());
        eventually("each child to be gone", || {
            (!is_alive(&line[0]) && !home.exists()).then_some(())
        });
    }
}

#[needs("python3", "redis-server")]
#[test]
fn no_more_children_run_at_once_than_the_worker_allows() {
    let project = project();
    let systems = system(&project, "Keeper", "") + &system(&project, "Vague", "");
    project.write("s.toml", format!("{SAMPLE}\n{systems}"));
    let mut cluster = Cluster::with_workers(project, 0);
    cluster.add_worker("--allow-system * --children 1");
    cluster.run("run s.toml").exits(0);
    let log = cluster.project.read("calls.jsonl");
    let turns = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[0].to_string());
    assert!(turns.dedup().all_unique(), "a child worked again after another had begun");
}

#[needs("python3")]
#[test]
fn a_child_that_raises_crashes_hangs_or_garbles_costs_its_own_job_only() {
    let (project, server) = (project(), stand_in::start());
    let faults = [
        ("raise", "failed at `add` of session 2: ValueError: no good"),
        ("crash", "it ended (exit status: 7)"),
        ("hang", "no reply within its `timeout` of 8s"),
        ("garble", "{not json\", and no object with `id` 3"),
        ("link", "its state cannot be copied: `state/link` is a link"),
    ];
    let table = |(fault, _)| {
        let table = system(&project, "Faulty", &format!("fault = '{fault}', when = 'bakery'"));
        let timeout = if fault == "hang" { "8s" } else { "5m" };
        format!("{table}label = '{fault}'\ntimeout = '{timeout}'\npass_env = 'SECRET'\n")
    };
    project.sweep(
        "",
        &server.url,
        &format!("{SAMPLE}\njudges = 'builtin/rules'\n{}", faults.map(table).concat()),
    );
    project.run_with(&[("SECRET", "not-to-be-kept")], "run s.toml").exits(3);

    let report = project.report("s");
    assert_eq!(column(overall(&report, "accuracy"), "n"), json!([16, 16, 16, 16, 16]));
    assert_eq!(column(report["unscored"].as_array().unwrap(), "reason"), json!(["system_failed"]));
    for (fault, said) in faults {
        let shown = project
            .run(&format!("show s probe-1 --history benchmark_bakery --system {fault}"))
            .exits(0)
            .stdout;
        assert!(shown.contains(said), "{shown}");
        assert!(
            fault == "link" || shown.contains(&format!("about to {fault} [hidden]")),
            "{shown}"
        );
    }
    assert!(!project.store_as_text().contains("not-to-be-kept"));
    assert!(!is_alive(&noted(&project, "helper")[0][2]));
}

#[needs("python3")]
#[test]
fn a_hung_child_and_its_own_children_end_with_a_killed_worker() {
    let (project, server) = (project(), stand_in::start());
    on_the_bakery(
        &project,
        &server.url,
        &system(&project, "Faulty", "fault = 'hang', when = 'bakery'"),
    );
    let run = project.start("run s.toml");
    let helper = eventually("the child to hang", || noted(&project, "helper").pop());
    assert!(is_alive(&helper[0]) && is_alive(&helper[2]));
    drop(run);
    let state = noted(&project, "open")[0][3].as_str().unwrap().to_owned();
    let is_left =
        || is_alive(&helper[0]) || is_alive(&helper[2]) || std::path::Path::new(&state).exists();
    eventually("all to be gone", || (!is_left()).then_some(()));
}

#[needs("python3")]
#[test]
fn helpers_that_leave_their_group_end_with_their_child_and_with_a_killed_worker() {
    let project = project();
    let are_gone = || noted(&project, "helper").iter().all(|line| !is_alive(&line[2]));
    searching(&project, &system(&project, "Spawning", ""));
    project.run("run s.toml").exits(0);
    assert!(noted(&project, "helper").len() >= 6 && are_gone());

    project.write("calls.jsonl", "");
    searching(&project, &system(&project, "Spawning", "sleep = 600"));
    let run = project.start("run s.toml");
    eventually("the helpers", || noted(&project, "started").pop());
    assert!(noted(&project, "helper").iter().all(|line| is_alive(&line[2])));
    drop(run);
    eventually("all to be gone", || are_gone().then_some(()));
}

#[cfg(target_os = "linux")]
#[needs("python3", "redis-server")]
#[test]
fn a_worker_that_adopts_orphans_as_process_1_does_is_left_no_zombie_or_pipe() {
    let project = project();
    searching(&project, &system(&project, "Spawning", ""));
    let mut cluster = Cluster::with_workers(project, 0);
    // 36 is PR_SET_CHILD_SUBREAPER.
    let adopt = "import ctypes, os, sys\nassert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0\n\
                 os.execv(sys.argv[1], sys.argv[1:])";
    let worker = cluster.command("worker --allow-system *");
    let worker = cluster.start(&mut wrapped(&[&python(), "-c", adopt], &worker));
    let id = worker.0.id().to_string();
    cluster.workers.push(worker);
    let is_pipe = |file: &DirEntry| file.path().metadata().is_ok_and(|it| it.file_type().is_fifo());
    let pipes =
        || std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().flatten().filter(is_pipe).count();
    eventually("the worker", || cluster.project.read("log").contains("has joined").then_some(()));
    let inherited = pipes();
    cluster.run("run s.toml").exits(0);

    let has_child = || Command::new("ps").args(["--ppid", &id]).output().unwrap().status.success();
    eventually("nothing to be left", || (!has_child() && pipes() == inherited).then_some(()));
    assert!(noted(&cluster.project, "helper").len() >= 6);
}

#[needs("python3")]
#[test]
fn a_server_has_closed_every_memory_when_a_run_ends() {
    let project = project();
    let (_server, url) = serve(&project, "systems:SlowToClose");
    searching(&project, &started_by(&project, &format!("url = '{url}'"), ""));
    project.run("run s.toml").exits(0);
    assert_eq!(noted(&project, "close").len(), noted(&project, "open").len());
}

#[needs("python3", "redis-server")]
#[test]
fn hung_children_make_room_for_another_sweep_which_is_told_why_it_waits() {
    let project = project();
    project.write("hung.toml", format!("{SAMPLE}\n{}", system(&project, "Stuck", "")));
    searching(&project, &system(&project, "Keeper", ""));
    let mut cluster = Cluster::with_workers(project, 0);
    cluster.add_worker("--allow-system * --children 3");
    cluster.run("run hung.toml --detach").exits(0);
    let stuck = || noted(&cluster.project, "stuck");
    eventually("all to hang", || (stuck().len() == 3).then_some(()));

    let healthy = cluster.run("run s.toml").exits(0).stderr;
    assert!(healthy.contains("other systems have all 3 of the worker's --children"), "{healthy}");
    assert_eq!(stuck().iter().filter(|line| is_alive(&line[0])).count(), 2);
    cluster.project.write("mended", "");
    cluster.run("watch hung").exits(0);
}

#[needs("python3")]
#[test]
fn a_run_says_when_all_of_a_systems_processes_are_silent() {
    let project = project();
    searching(&project, &(system(&project, "Stuck", "") + "processes = 1"));
    let mut run = project.start("run s.toml");
    let notice = "its processes (1) have all been silent for over 20s";
    eventually("a notice", || project.read("log").contains(notice).then_some(()));
    assert!(project.run("status").stdout.contains(notice));
    project.write("mended", "");
    assert_eq!(run.wait().code(), Some(0));
}

#[needs("python3", "redis-server")]
#[test]
fn a_killed_worker_is_taken_over_from_the_last_snapshot() {
    let project = project();
    let (hold, log) = (Arc::new(AtomicBool::new(true)), project.path("calls.jsonl"));
    let held = Arc::clone(&hold);
    let server = Server::start(move |request| {
        let is_at_the_sixth = std::fs::read_to_string(&log).unwrap().contains("\"add\", 6");
        eventually("leave to reply", || {
            (!is_at_the_sixth || !held.load(Ordering::Relaxed)).then_some(())
        });
        stand_in::reply(request)
    });
    on_the_bakery(
        &project,
        &server.url,
        &(system(&project, "Keeper", "model = 'p/writer'") + "snapshot_every = 2"),
    );
    let mut cluster = Cluster::new(project);
    cluster.start_coordinator("--lease 3s");
    cluster.add_worker("--allow-system module:*systems:Keeper*");
    cluster.run("run s.toml --detach").exits(0);
    eventually("the sixth session", || (asked(&server, "writer").len() == 6).then_some(()));
    cluster.workers.clear();
    hold.store(false, Ordering::Relaxed);
    cluster.add_worker("--allow-system *");
    let report = cluster.run("watch s").exits(0).stdout;

    let project = &cluster.project;
    assert_eq!(column(&noted(project, "add"), 2), json!([1, 2, 3, 4, 5, 6, 5, 6]));
    assert_eq!(column(&noted(project, "search"), 2), json!(vec![[1, 2, 3, 4, 5, 6]; 8]));
    assert_eq!(asked(&server, "writer").len(), 7, "only the call in flight is repeated");
    assert!(
        report.contains("keeper was replayed from its last snapshot for simple benchmark_bakery"),
        "{report}"
    );
    let spare = cluster.run("clean --yes").exits(0);
    assert!(spare.stdout.contains(", 0 blobs"), "no checkpoint is left: {spare:?}");
}

#[needs("python3", "redis-server")]
#[test]
fn a_worker_runs_only_what_is_allowed_and_only_the_sweeps_own_code() {
    let project = project();
    project.write("s.toml", format!("{SAMPLE}\n{}", system(&project, "Keeper", "")));
    project.write("copy/systems.py", project.read("systems.py") + "# older");
    let mut cluster = Cluster::with_workers(project, 0);
    cluster.run("run s.toml --detach").exits(0);
    for (flags, why) in [
        ("", "may not run `module: systems:Keeper python="),
        ("--allow-system mem0-oss,command:*", "may not run `module: systems:Keeper python="),
        (
            "--allow-system module:* --systems-dir copy",
            "this copy of `systems.py` differs from the sweep's",
        ),
    ] {
        cluster.workers.clear();
        cluster.project.write("log", "");
        cluster.add_worker(flags);
        eventually(why, || cluster.project.read("log").contains(why).then_some(()));
    }
    cluster.until("the reason", |status| {
        lane(status, "system:keeper#").to_string().contains("differs")
    });
    assert!(noted(&cluster.project, "open").is_empty());

    cluster.project.write("copy/systems.py", cluster.project.read("systems.py"));
    cluster.run("watch s").exits(0);
}

#[needs("python3", "redis-server")]
#[test]
fn a_system_in_a_config_map_is_the_same_in_every_pod() {
    let (project, python) = (Project::new(), python());
    let system = "import json, pathlib\nfrom systems import Keeper\nclass Mine(Keeper):\n    \
                  SETTINGS = json.loads((pathlib.Path(__file__).resolve().parent / 'settings.json').read_text())\n";
    let (log, sample) = (project.path("calls.jsonl"), project.path("sample"));
    let sweep = format!(
        "[[benchmarks]]\nname = 'atlas'\npath = '{}'\n[[systems]]\nname = 'mine'\nmodule = 'mine.py'\npython = '{python}'\noptions.log = '{}'",
        sample.display(),
        log.display()
    );
    // As the kubelet lays a volume out.
    for pod in ["job", "worker"] {
        let link = |to: &str, name: &str| {
            std::os::unix::fs::symlink(to, project.path(&format!("{pod}/{name}"))).unwrap();
        };
        let files = [
            ("mine.py", system),
            ("systems.py", include_str!("systems.py")),
            ("settings.json", "{}"),
            ("s.toml", &sweep),
        ];
        for (name, content) in files {
            project.write(&format!("{pod}/..2027_01_31.{pod}/{name}"), content);
            link(&format!("..data/{name}"), name);
        }
        link(&format!("..2027_01_31.{pod}"), "..data");
    }
    let mut cluster = Cluster::with_workers(project, 0);
    cluster.add_worker("--allow-system * --systems-dir worker");
    cluster.run("run job/s.toml").exits(0);
    cluster.workers.clear();
    cluster.add_worker("--allow-system * --systems-dir job");
    assert_eq!(cluster.run("run worker/s.toml --format json").exits(0).json()["revision"], 1);
    assert!(!cluster.project.store_as_text().contains("..2027"));
}
