//! A bundle in another store.

use memsweep_testkit::needs;
use serde_json::Value;

use super::{PRICES, author, reader_of, unpacked};
use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, number, real_slice};
use crate::stand_in::{self, asked};

/// All but its first note, which says where a seeded sweep is from.
fn without_origin(mut report: Value) -> Value {
    let origin = report["notes"].as_array_mut().unwrap().remove(0);
    assert!(origin.as_str().unwrap().contains("are from bundle"), "{origin}");
    report
}

#[needs("shared")]
#[test]
fn a_seeded_sweep_reads_as_it_did_on_real_data() {
    let (slice, server) = (real_slice("['p/judge-a', 'p/judge-b']"), stand_in::start());
    let systems = "settings = ['search', 'readback']\n[[systems]]\nname = 'oracle'
                   [[systems]]\nname = 'full-context'\n[[systems]]\nname = 'naive-rag'
                   options = { embedding_model = 'p/embedder' }";
    let author = Project::new();
    let rest = format!("context_window = 16000\n{PRICES}\n{slice}\n{BM25}\n{systems}");
    author.sweep("limit = 4\nsmoke = true\nrepeats = 2", &server.url, &rest);
    // What it reuses of another sweep and of its own first revision, and what that one alone paid for.
    author.run("run s.toml --name earlier --system oracle").exits(0);
    author.run("run s.toml --system bm25 --judge p/judge-dropped --fresh bm25").exits(0);
    author.run("run s.toml").exits(0);
    author.run("bundle s --out s.gz").exits(0);

    let reader = reader_of(&author);
    assert_eq!(reader.run("seed s.gz").exits(0).stdout, "s@2\n");
    assert_eq!(without_origin(reader.report("s@2")), author.report("s"));
    let rows = author.export("s");
    assert_eq!(reader.export("s"), rows);
    let show = format!("show s {}", rows[0]["question_id"].as_str().unwrap());
    for command in [&*show, "compare s:bm25 s:oracle"] {
        let [ours, theirs] = [&reader, &author].map(|it| it.run(command).exits(0).stdout);
        // A bundle holds no conversations.
        let evidence = "\nMissed evidence";
        assert_eq!(ours.split(evidence).next(), theirs.split(evidence).next());
    }
    reader.run("report s --format html").exits(0);
    reader.run("clean --yes").exits(0);
    reader.run("bundle s --out again.gz").exits(0);

    let text = unpacked(&author, "s.gz");
    let mut dropped = text.lines().filter(|line| line.contains("p/judge-dropped")).peekable();
    assert!(dropped.peek().is_some() && dropped.all(|call| call.contains(r#""reply":null"#)));
}

#[test]
fn seeding_replaces_nothing_and_lends_nothing() {
    let (author, server) = author();
    let before = author.report("s");
    assert!(author.run("seed s.gz").exits(2).stderr.contains("has a sweep called `s` already"));
    for _ in 0..2 {
        assert_eq!(author.run("seed s.gz --name copy").exits(0).stdout, "copy@1\n");
    }
    assert_eq!(
        (author.report("s"), &author.report("copy")["cost"]),
        (before.clone(), &before["cost"])
    );

    let reader = Project::new();
    reader.write("s.toml", author.read("s.toml"));
    reader.run(&format!("seed {}", author.path("s.gz").display())).exits(0);
    assert!(reader.run("run s.toml").exits(2).stderr.contains("came from a bundle"));
    let own = reader.run("run s.toml --name own --format json").exits(0).json();
    assert_eq!((asked(&server, "reader").len(), &own["cost"]), (48, &before["cost"]));
}

#[needs("redis-server")]
#[test]
fn a_cluster_seeds_judges_and_bundles_and_its_ceiling_counts_its_own_calls_alone() {
    let server = stand_in::start();
    let dear =
        format!("[prices.p]\ninput = 100000\noutput = 0\n{SAMPLE}\njudges = 'p/judge'\n{BM25}");
    let author = Project::with_sweep(&server.url, &dear);
    author.run("run s.toml").exits(0);
    author.run("bundle s --out s.gz").exits(0);
    assert!(number(&author.report("s")["cost"]["usd"]) > 400.0);

    let mut cluster = Cluster::new(reader_of(&author));
    let ceilings = "[ceilings]\nbudget_usd = 1\n[[ceilings.providers]]";
    let price = "prices.'judge-new' = { input = 1, output = 2 }";
    cluster.project.write("c.toml", format!("{ceilings}\norigin = '{}'\n{price}", server.url));
    cluster.project.write("mine.toml", format!("[providers.mine]\nbase_url = '{}'", server.url));
    cluster.start_coordinator("--config c.toml");
    cluster.add_worker("");
    assert_eq!(cluster.run("seed s.gz --name paper").exits(0).stdout, "paper@1\n");
    assert_eq!(cluster.project.export("paper"), author.export("s"));
    assert!(cluster.run("retry paper").exits(2).stderr.contains("came from a bundle"));

    let judged =
        cluster.run("rejudge paper --judge mine/judge-new --providers mine.toml --format json");
    assert_eq!(judged.exits(0).json()["cost"]["calls"], 24);
    assert_eq!((asked(&server, "judge-new").len(), server.requests().len()), (24, 72));

    cluster.run("bundle paper-rejudged --out by-network.gz").exits(0);
    cluster.project.run("bundle paper-rejudged --out by-disk.gz").exits(0);
    assert_eq!(
        unpacked(&cluster.project, "by-network.gz"),
        unpacked(&cluster.project, "by-disk.gz")
    );
    assert!(cluster.run("bundle absent --out no.gz").exits(2).stderr.contains("unknown sweep"));
}

#[test]
fn an_export_that_needs_the_conversations_says_that_a_bundle_has_none() {
    let reader = reader_of(&author().0);
    reader.run("seed s.gz").exits(0);
    for format in ["questions", "reference --out saved"] {
        let refusal = reader.run(&format!("export s --format {format}")).exits(2).stderr;
        assert!(refusal.contains("a bundle holds none"), "{refusal}");
    }
}
