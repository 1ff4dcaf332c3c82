//! Intervals, ranks, `compare` and its gate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memsweep_testkit::{Reply, Server, needs};
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::project::{BM25, Project, SAMPLE, column, memora_weekly, number, overall};
use crate::stand_in;

const KEYLESS: &str = "--benchmark atlas --model builtin/extractive --name s";

fn scores_of(project: &Project, system: &str, horizon: &str) -> Vec<(String, f64)> {
    let rows = project.export("s").into_iter();
    let own = rows.filter(|row| row["system"] == system && row["horizon"] == horizon);
    let mut scores: Vec<_> = own
        .map(|row| (format!("{} {}", row["history"], row["question_id"]), number(&row["score"])))
        .collect();
    scores.sort_by(|a, b| a.0.cmp(&b.0));
    scores
}

#[needs("shared")]
#[test]
fn real_gaps_are_ranked_and_equals_tie() {
    let shared = memsweep_testkit::shared();
    let (data, project) = (shared.join("datasets/atlas"), Project::new());
    let run =
        format!("run {KEYLESS} --path {} --system bm25,full-context,no-context", data.display());
    let report = project.run(&format!("{run} --format json")).exits(0).json();
    for score in report["scores"].as_array().unwrap() {
        let [low, high] = [0, 1].map(|end| number(&score["ci95"][end]));
        assert!(low < high && (low..=high).contains(&number(&score["value"])), "{score}");
    }
    let pooled = report["over_horizons"].as_array().unwrap();
    let pooled = pooled.iter().find(|it| it["system"] == "bm25" && it["slice"] == "all").unwrap();
    let right: f64 = ["simple", "complex"]
        .iter()
        .flat_map(|h| scores_of(&project, "bm25", h))
        .map(|it| it.1)
        .sum();
    assert_eq!((&pooled["horizon"], &pooled["n"]), (&json!("simple+complex"), &json!(1092)));
    assert!((number(&pooled["value"]) - right / 10.92).abs() < 1e-9);

    // The extractive reader does no better than the floor, though the contexts differ plainly.
    let ranks =
        |report: &Value| column(report["leaderboards"][0]["systems"].as_array().unwrap(), "rank");
    assert_eq!(ranks(&report), json!([[1, 3], [1, 3], [1, 3]]));

    let compared = project.run("compare bm25 s@1:no-context --format json").exits(0).json();
    let (a, b) =
        (scores_of(&project, "bm25", "simple"), scores_of(&project, "no-context", "simple"));
    let flips = |to: f64| a.iter().zip(&b).filter(|(a, b)| (b.1 - a.1 - to).abs() < 1e-9).count();
    let row = &compared["rows"][0];
    assert_eq!([&row["overall"]["better"], &row["overall"]["worse"]], [flips(1.0), flips(-1.0)]);
    assert_eq!(row["flipped"].as_array().unwrap().len(), flips(1.0) + flips(-1.0));
    assert!(
        (number(&row["overall"]["difference"]) - (flips(1.0) as f64 - flips(-1.0) as f64) / 5.89)
            .abs()
            < 1e-9
    );
    assert_eq!(
        (&row["overall"]["test"], &row["overall"]["significant"]),
        (&json!("mcnemar"), &json!(false))
    );

    let retrieval = project.run(&format!("{run} --stages search --format json")).exits(0).json();
    assert_eq!(ranks(&retrieval), json!([[1, 1], [2, 2], [3, 3]]));
}

#[needs("shared")]
#[test]
fn memoras_figures_add_up_and_repeats_show_their_spread() {
    let memora =
        memora_weekly("personas = ['software_engineer', 'sales_manager']\njudges = 'p/judge'");
    // Each repeat is a new request, and gets a new verdict.
    let server = Server::start(|_| {
        stand_in::chat(
            &json!({"answer": if fastrand::u8(..4) > 0 { "yes" } else { "no" }}).to_string(),
        )
    });
    let project = Project::with_sweep(&server.url, &memora);
    let report = project
        .run("run s.toml --system bm25,no-context --repeats 3 --format json")
        .exits(0)
        .json();
    let value = |metric| number(&overall(&report, metric)[0]["value"]);
    assert!((value("mpa") - value("forgetting_penalty") - value("fama")).abs() < 1e-9);
    assert!((value("errors_not_recalled") + value("errors_not_forgotten") - 100.0).abs() < 1e-9);
    assert_eq!(report["leaderboards"][0]["pairs"][0]["test"], "permutation");

    let rows = project.export("s");
    for repeat in 0..3 {
        let own = rows.iter().filter(|row| row["system"] == "bm25" && row["repeat"] == repeat);
        let alone = own.map(|row| number(&row["score"])).sum::<f64>() / 0.3;
        assert!(
            (number(&overall(&report, "fama")[0]["repeats"]["values"][repeat]) - alone).abs()
                < 1e-9
        );
    }
}

#[needs("shared")]
#[test]
fn the_papers_protocol_has_the_papers_bootstrap() {
    let shared = memsweep_testkit::shared();
    let (server, data) = (stand_in::start(), shared.join("datasets/subtlememory-excerpt"));
    let tables = format!(
        "[[benchmarks]]\nname = 'subtlememory'\npath = '{}'\njudges = 'p/judge'\n{BM25}",
        data.display()
    );
    let project = Project::new();
    for (protocol, method) in [("standard", "questions"), ("paper", "bootstrap")] {
        // The two questions of one stratum get unlike verdicts, or there would be nothing to resample.
        let flip = AtomicBool::new(true);
        let judge = Server::start(move |request| {
            let passes = stand_in::prompt(request).contains("Context")
                && flip.swap(false, Ordering::Relaxed);
            stand_in::chat(&json!({"label": if passes { "CORRECT" } else { "WRONG" }}).to_string())
        });
        let judges = format!("[providers.j]\nbase_url = '{}'\n", judge.url);
        project.sweep(
            &format!("protocol = '{protocol}'"),
            &server.url,
            &(judges + &tables.replace("p/judge", "j/judge")),
        );
        let report = project.run("run s.toml --format json").exits(0).json();
        assert_eq!(overall(&report, "accuracy")[0]["ci95_method"], method);
    }
}

#[test]
fn the_gate_fails_on_a_drop_and_never_passes_an_outage() {
    let project = Project::new();
    let run = |flags: &str| project.run(&format!("run {KEYLESS} --path sample {flags}"));
    run("--system bm25").exits(0);
    run("--system no-context").exits(0);
    let gate = |args: &str| project.run(&format!("compare {args} --fail-on-regression")).code;
    // From 15 of 24 to 4.
    assert_eq!(
        ["s@1 s@2", "s@1 s@2 --margin 45", "s@1 s@2 --margin 46", "s@2 s@1", "s@1 s@1"].map(gate),
        [4, 4, 0, 0, 0]
    );
    insta::assert_snapshot!("a_drop", project.run("compare s@1 s").exits(0).stdout);

    run("--system bm25 --limit 10").exits(0);
    run("--system bm25,no-context").exits(0);
    run("--system bm25 --stages search").exits(0);
    assert_eq!(
        ["s@1 s@3 --margin 100", "s@3 s@1", "s@4 s@1", "s@4:bm25 s@1", "s@1 s@4", "s@1 s@5"]
            .map(gate),
        [3, 0, 3, 0, 0, 2]
    );

    let is_down = Arc::new(AtomicBool::new(false));
    let down = Arc::clone(&is_down);
    let server = Server::start(move |request| {
        if down.load(Ordering::Relaxed) { Reply::new(401, "{}") } else { stand_in::reply(request) }
    });
    for (version, code) in [(1, 0), (2, 3), (3, 3)] {
        project.sweep(
            "name = 'n'",
            &server.url,
            &format!("version = {version}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
        );
        project.run("run s.toml").exits(code);
        is_down.store(true, Ordering::Relaxed);
    }
    assert_eq!(["n@1 n@2 --margin 100", "n@2 n@3"].map(gate), [3, 3]);
    // What was scored before is kept, so only the new system meets the outage.
    project.edit("s.toml", "version = 3", "version = 1");
    project.run("run s.toml --system bm25,no-context").exits(3);
    assert_eq!(["n@1 n@4", "n@4 n@4", "n@1 n@4:bm25", "s@4:bm25 s@2"].map(gate), [3, 3, 0, 2]);
    assert!(project.run("compare s@1 s@3").stdout.contains("B: Limited run"));
    let compared = project.run("compare n@1 n@2 --format json").exits(0).json();
    assert_eq!(
        (&compared["rows"][0]["became_unscored"], &compared["rows"][0]["overall"]),
        (&json!(24), &Value::Null)
    );
    assert_eq!(
        compared["differences"],
        json!([{"what": "answer model version", "a": "1", "b": "2"}])
    );
}

#[test]
fn a_question_whose_key_changed_is_not_compared() {
    let project = Project::new();
    let run = || project.run(&format!("run {KEYLESS} --path sample --system bm25")).exits(0);
    run();
    let world = std::fs::read_dir(project.path("sample/simple_test_set"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let mut data: Value = serde_json::from_slice(&std::fs::read(&world).unwrap()).unwrap();
    data["probes"][0]["gold_answer"]["text"] = "another".into();
    std::fs::write(world, data.to_string()).unwrap();
    run();
    let compared =
        project.run("compare s@1 s@2 --format json --fail-on-regression").exits(3).json();
    assert_eq!([&compared["rows"][0]["overall"]["n"], &compared["rows"][0]["missing"]], [23, 1]);
    assert_eq!(compared["differences"][0]["what"], "atlas data simple");
}

#[needs("redis-server")]
#[test]
fn a_cluster_gives_the_same_views_and_exit_codes() {
    let cluster = Cluster::with_workers(Project::new(), 1);
    cluster.run(&format!("run {KEYLESS} --path sample --system bm25,no-context")).exits(0);
    let sheet = cluster.run("export s --format verdicts --size 5 --seed 2").exits(0).stdout;
    cluster.project.write("labels.csv", sheet.replace(",\n", ",yes\n"));
    for (command, code) in [
        ("compare bm25 no-context --fail-on-regression --margin 3", 4),
        ("report s --full --labels labels.csv", 0),
        ("export s --format verdicts --size 5 --seed 2", 0),
    ] {
        assert_eq!(
            cluster.run(command).exits(code).stdout,
            cluster.project.run(command).exits(code).stdout
        );
    }
}

#[test]
fn a_lead_within_one_history_says_that_it_speaks_for_no_other() {
    let project = Project::new();
    let run = "run --benchmark atlas --path sample --system full-context,no-context";
    let says_so = |flags: &str| {
        project.run(&format!("{run} {flags}")).exits(0);
        let compared = project.run("compare no-context full-context").exits(0).stdout;
        assert!(compared.contains("B is better"), "{compared}");
        compared.contains("says nothing of other histories")
    };
    assert_eq!([says_so("--persona benchmark_bakery"), says_so("")], [true, false]);
}
