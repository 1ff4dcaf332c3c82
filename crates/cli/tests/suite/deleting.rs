//! `delete` and `backup --sweep`: what must be gone, and what must stay.

use std::io::Read;
use std::sync::atomic::Ordering;

use memsweep_testkit::{Server, Simulator, eventually, needs};
use serde_json::json;
use walkdir::WalkDir;

use crate::bridge::python;
use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in::{self, chat, prompt};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const PRIVATE: &str = "The-heron-nests-behind-the-clinic";
const PUBLIC: &str = "The-ferry-leaves-at-nine";

/// Its replies quote their prompts, so a marker is in sessions, contexts, replies and answers.
fn echo() -> Server {
    Server::start(|request| {
        if request.json["input"].is_array() {
            stand_in::reply(request)
        } else {
            chat(&prompt(request))
        }
    })
}

/// Writes the sweep file `NAME.toml`, whose data and note have this marker.
fn write_sweep(project: &Project, name: &str, url: &str, marker: &str) {
    let history = |n| {
        let said = format!("{marker}. {}", format!("Filler {n} of the story. ").repeat(40));
        let session =
            json!({"history": format!("h{n}"), "messages": [{"role": "user", "content": said}]});
        let question = json!({"history": format!("h{n}"), "question": format!("{marker} {n}?"), "answer": marker});
        (format!("{session}\n"), format!("{question}\n"))
    };
    let (sessions, questions): (String, String) = (0..40).map(history).unzip();
    project.write(&format!("{name}/sessions.jsonl"), sessions);
    project.write(&format!("{name}/questions.jsonl"), questions);
    let benchmark =
        format!("[[benchmarks]]\nname = 'custom'\npath = '{name}'\njudges = 'builtin/rules'");
    let systems =
        "[[systems]]\nname = 'bm25'\n[[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'";
    project.sweep(
        &format!("note = '{marker}'"),
        url,
        &format!("[prices.p]\ninput = 1\noutput = 1\n{benchmark}\n{systems}"),
    );
    project.write(&format!("{name}.toml"), project.read("s.toml"));
}

/// Whether a folder's files have a marker as it is, and whether they have it compressed.
fn has(project: &Project, folder: &str, marker: &str) -> [bool; 2] {
    let files = WalkDir::new(project.path(folder)).into_iter().flatten();
    let bytes: Vec<u8> =
        files.flat_map(|file| std::fs::read(file.path()).unwrap_or_default()).collect();
    let is_in = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(marker);
    let mut frames = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&ZSTD_MAGIC));
    let is_packed = frames.any(|at| {
        let mut content = Vec::new();
        let _ = zstd::Decoder::new(&bytes[at..]).unwrap().single_frame().read_to_end(&mut content);
        is_in(&content)
    });
    [is_in(&bytes), is_packed]
}

#[needs("redis-server")]
#[test]
fn on_a_busy_cluster_delete_leaves_no_trace_and_changes_nothing_else() {
    let (server, (busy, hold)) = (echo(), stand_in::holding());
    let project = Project::new();
    write_sweep(&project, "private", &server.url, PRIVATE);
    write_sweep(&project, "kept", &server.url, PUBLIC);
    write_sweep(&project, "busy", &busy.url, "busy");
    let cluster = Cluster::with_workers(project, 1);
    let project = &cluster.project;
    for run in
        ["private.toml --top-k 1", "kept.toml", "private.toml --fresh bm25", "busy.toml --detach"]
    {
        cluster.run(&format!("run {run}")).exits(0);
    }
    eventually("a call", || busy.requests().pop());
    let seen = || {
        ["export kept", "spend --sweep private --calls"].map(|it| cluster.run(it).exits(0).stdout)
    };
    let size = || project.store_as_text().len();
    let (before, size_before) = (seen(), size());
    assert_eq!(has(project, ".memsweep", PRIVATE), [true; 2]);

    assert!(cluster.run("delete busy --yes").exits(2).stderr.contains("cancel it first"));
    assert!(cluster.run("delete private").exits(2).stderr.contains("nothing was deleted"));
    cluster.run("delete private@1 --yes").exits(2);
    assert_eq!(has(project, ".memsweep", PRIVATE), [true; 2]);
    cluster.run("delete private --yes").exits(0);
    cluster.run("backup copy").exits(0);
    assert_eq!([".memsweep", "copy"].map(|it| has(project, it, PRIVATE)), [[false; 2]; 2]);
    assert!(seen() == before && size() < size_before / 2);
    assert!(cluster.run("report private").exits(2).stderr.contains("unknown sweep"));
    cluster.run("delete private --yes").exits(0);

    hold.store(false, Ordering::Relaxed);
    cluster.run("watch busy").exits(0);
    let again = cluster.run("run private.toml --format json --owner another").exits(0).json();
    assert_eq!(
        json!([again["revision"], again["cost"]["calls"]]),
        json!([1, cluster.project.report("kept")["cost"]["calls"]])
    );
    cluster.run("doctor").exits(0);
}

#[test]
fn what_another_sweep_shares_stays_until_that_is_deleted_too() {
    let (server, project) = (echo(), Project::new());
    write_sweep(&project, "first", &server.url, PRIVATE);
    project.run("run first.toml").exits(0);
    project.run("run first.toml --name second --system bm25").exits(0);
    let seen = || {
        ["export second", "report second --format json"].map(|it| project.run(it).exits(0).stdout)
    };
    let (before, calls) = (seen(), server.requests().len());

    assert!(project.run("delete first --yes").exits(0).stderr.contains("stays for them: second"));
    assert_eq!(seen(), before);
    // Another window makes every answer a new job, which finds the reply that `first` paid for.
    project.edit("first.toml", "[providers.p]", "[providers.p]\ncontext_window = 100_000");
    project.run("run first.toml --name second --system bm25").exits(0);
    assert_eq!(server.requests().len(), calls);

    project.run("delete second --yes").exits(0);
    assert_eq!(has(&project, ".memsweep", PRIVATE), [false; 2]);
    assert_eq!(project.run("spend --format json").exits(0).json()[0]["calls"], calls);
}

#[needs("redis-server")]
#[test]
fn a_backup_of_one_sweep_has_all_of_it_and_nothing_of_the_others() {
    let (server, project) = (echo(), Project::new());
    write_sweep(&project, "secret-plans", &server.url, PRIVATE);
    write_sweep(&project, "shown", &server.url, PUBLIC);
    let cluster = Cluster::with_workers(project, 1);
    let project = &cluster.project;
    cluster.run("run secret-plans.toml --owner secret-owner").exits(0);
    cluster.run("run shown.toml --name secret-lender --owner secret-owner --system bm25").exits(0);
    cluster.run("run shown.toml").exits(0);
    cluster.run("backup by-network --sweep shown").exits(0);
    project.run("backup by-disk --sweep shown").exits(0);
    assert!(
        cluster.run("backup none --sweep shwn").exits(2).stderr.contains("did you mean `shown`")
    );

    let calls = server.requests().len();
    for copy in ["by-network", "by-disk"] {
        assert_eq!(
            [PUBLIC, PRIVATE, "secret-"].map(|it| has(project, copy, it)),
            [[true; 2], [false; 2], [false; 2]]
        );
        for read in ["export shown", "report shown --format json", "spend --sweep shown --calls"] {
            assert_eq!(
                project.run(&format!("{read} --store {copy}")).exits(0).stdout,
                cluster.run(read).stdout
            );
        }
        assert_eq!(
            project.run(&format!("run shown.toml --store {copy} --format json")).exits(0).json()["revision"],
            1
        );
    }
    assert_eq!(server.requests().len(), calls);
}

#[needs("python3")]
#[test]
fn the_checkpoints_of_a_run_that_was_killed_are_deleted_too() {
    let project = Project::new();
    let system = format!(
        "import pathlib, time, memsweep\nclass Slow(memsweep.System):\n\
         \tdef search(self, query, top_k): return []\n\
         \tdef add(self, session):\n\
         \t\t(self.state / 'notes').write_text('{PRIVATE}'[::-1] * 99)\n\
         \t\tif session.id == 3: pathlib.Path('{}').touch(); time.sleep(600)\n",
        project.path("reached").display()
    );
    project.write("slow.py", system);
    let table =
        format!("name = 'slow'\nmodule = 'slow'\nsnapshot_every = 1\npython = '{}'", python());
    project.write("s.toml", format!("{SAMPLE}\n[[systems]]\n{table}"));
    let (run, kept) = (project.start("run s.toml"), PRIVATE.chars().rev().collect::<String>());
    eventually("a checkpoint", || project.path("reached").exists().then_some(()));
    drop(run);
    assert!(has(&project, ".memsweep", &kept)[1]);
    project.run("delete s --yes").exits(0);
    assert_eq!(has(&project, ".memsweep", &kept), [false; 2]);
}

#[needs("redis-server")]
#[test]
fn the_replies_that_a_deleted_sweep_bought_for_a_shared_job_stay() {
    let sim = Simulator::start("--latency-ms 700");
    let rest = format!(
        "concurrency = 2\n{SAMPLE}\npersonas = 'benchmark_bakery'\njudges = 'builtin/rules'\n{BM25}"
    );
    let cluster = Cluster::with_workers(Project::with_sweep(&sim.url, &rest), 1);
    cluster.run("run s.toml --detach").exits(0);
    cluster.run("run s.toml --detach --name Gone --priority 1").exits(0);
    let has_called = || cluster.run("spend --sweep Gone --format json").json()[0].is_object();
    eventually("its call", || (has_called() || sim.count("calls") == 8).then_some(()));
    cluster.run("cancel Gone").exits(0);
    cluster.run("delete gone --yes").exits(0);
    cluster.run("watch s").exits(0);
    cluster.run("bundle s --out b").exits(0);

    cluster.run("run s.toml --name gone").exits(0);
    assert!(cluster.run("delete GONE --yes").exits(2).stderr.contains("may mean `gone` or `Gone`"));
    assert_eq!(cluster.run("status gone --json").json()["sweeps"][0]["progress"]["revision_id"], 3);
}
