//! BEAM and PersonaMem, on their real excerpts.

use std::fs;

use itertools::Itertools;
use memsweep_testkit::{Reply, Request, Server, needs, shared};
use serde_json::{Value, json};

use crate::project::{Project, number, overall};
use crate::stand_in::{asked, chat, prompt};

fn table(name: &str, more: &str) -> String {
    let data = shared().join("datasets").join(name);
    format!("[[benchmarks]]\nname = '{name}'\npath = '{}'\n{more}", data.display())
}

fn score(report: &Value, slice: &str) -> f64 {
    let scores = report["scores"].as_array().unwrap().iter();
    number(
        &{ scores }.find(|it| it["slice"] == slice && it["metric"] == "accuracy").unwrap()["value"],
    )
}

/// The three judges rate each item 0, 0.5 and 1, and find each event on the one line of the answer.
fn rate(request: &Request) -> Reply {
    match request.json["model"].as_str().unwrap().strip_prefix("judge-") {
        None => chat("It is so."),
        Some(_) if prompt(request).contains("<event>") => chat(r#"{"line": 1}"#),
        Some(score) => chat(&format!(r#"{{"reason": "Some.", "score": {score}}}"#)),
    }
}

#[needs("shared")]
#[test]
fn beams_items_take_the_panels_median_which_the_paper_rounds_down() {
    let server = Server::start(rate);
    let judges = "judges = ['p/judge-0', 'p/judge-1', 'p/judge-0.5']";
    let project = Project::with_sweep(
        &server.url,
        &format!("context_window = 400000\n{}", table("beam", judges)),
    );
    let report = project.run("run s.toml --system bm25 --top-k 3 --format json").exits(0).json();
    assert_eq!(overall(&report, "accuracy")[0]["n"], 80);
    assert!((score(&report, "all") - 50.0).abs() < 1e-9, "{}", score(&report, "all"));
    assert!(number(&overall(&report, "evidence_in_context")[0]["value"]) > 10.0);
    assert!(asked(&server, "reader").iter().all(|it| !prompt(it).contains("->-> 1,")));
    assert!(report["published"][0]["source"].as_str().unwrap().contains("second-hand"));
    project.run("bundle s --out s.bundle").exits(0);
    project.run("verify s.bundle").exits(0);

    project.write("rows.jsonl", project.run("export s").exits(0).stdout);
    let data = shared().join("datasets/beam");
    let imported =
        project.run(&format!("import rows.jsonl --benchmark beam --path {}", data.display()));
    assert!(imported.exits(3).stdout.contains("scored by ratings"));

    project.write("paper.toml", format!("protocol = 'paper'\n{}", project.read("s.toml")));
    let paper = project
        .run("run paper.toml --system bm25 --top-k 3 --persona 1 --format json")
        .exits(0)
        .json();
    assert!(score(&paper, "summarization").abs() < 1e-9 && score(&paper, "event_ordering") > 75.0);
}

#[needs("shared")]
#[test]
fn personamem_needs_no_judge_shows_no_later_turn_and_gives_its_floor() {
    let server = Server::start(|request| {
        let text = prompt(request);
        let options = text
            .lines()
            .filter(|line| ["(a) ", "(b) ", "(c) ", "(d) "].iter().any(|it| line.starts_with(it)));
        chat(&format!(
            "<final_answer>{:.3}",
            options.rev().max_by_key(|it| it.chars().count()).unwrap()
        ))
    });
    let project = Project::with_sweep(
        &server.url,
        &format!("context_window = 400000\n{}", table("personamem", "")),
    );
    let report = project.run("run s.toml --system full-context,bm25 --format json").exits(0).json();
    assert_eq!((&overall(&report, "accuracy")[0]["n"], server.requests().len()), (&json!(22), 44));
    let floor = format!(
        "Always picking the longest option scores {:.1} on these 22",
        score(&report, "all")
    );
    assert!(report["notes"].to_string().contains(&floor), "{floor}: {}", report["notes"]);

    let folder = shared().join("datasets/personamem");
    let contexts = fs::read_to_string(folder.join("shared_contexts_32k.jsonl")).unwrap();
    let contexts =
        contexts.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect_vec();
    let sheet = fs::read_to_string(folder.join("questions_32k.csv")).unwrap();
    let rows = project.run("export s --full").exits(0).stdout;
    let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect_vec();
    for row in memsweep_benchmarks::spreadsheet::read(&sheet, &[&["question_id"]]).unwrap() {
        let messages =
            contexts.iter().find_map(|it| it[row.get("shared_context_id")].as_array()).unwrap();
        let seen = &messages[..row.get("end_index_in_shared_context").parse().unwrap()];
        let words = |text: &str| {
            text.split_whitespace().filter(|it| !["User:", "Assistant:"].contains(it)).join(" ")
        };
        let expected = words(&seen.iter().map(|it| it["content"].as_str().unwrap()).join("\n"));
        let ours = rows.iter().find(|it| {
            it["question_id"] == row.get("question_id") && it["system"] == "full-context"
        });
        let hits = ours.unwrap()["hits"].as_array().unwrap();
        assert_eq!(words(&hits.iter().map(|it| it["text"].as_str().unwrap()).join("\n")), expected);
    }
    let search =
        project.run("run s.toml --name search --system bm25 --stages inject,search").exits(0);
    assert!(!search.stdout.contains("NaN"), "{}", search.stdout);
}

#[needs("shared")]
#[test]
fn only_the_chosen_size_is_downloaded_and_a_changed_file_is_refused() {
    let data = shared().join("datasets/personamem");
    let mirror = Server::start(move |request| {
        let name = request.path.rsplit('/').next().unwrap().replace("128k", "32k");
        Reply::new(200, fs::read(data.join(name)).unwrap())
    });
    let project = Project::new();
    let plan = |horizon: &str| {
        let flags = format!(
            "--benchmark personamem --horizon {horizon} --system bm25 --stages search --json"
        );
        project.run_with(&[("MEMSWEEP_DATA_MIRROR", &mirror.url)], &format!("plan {flags}"))
    };
    for _ in 0..2 {
        // Two of the 22 questions have the same words and cut-off, and so one search.
        assert_eq!(plan("128K").exits(0).json()["jobs"], 3 + 21);
    }
    let pinned =
        "/datasets/bowen-upenn/PersonaMem-v1/resolve/73dfd752d477d0c466cd441f1669397f5726d7ab/";
    let paths = mirror.requests().into_iter().map(|it| it.path.replace(pinned, "")).collect_vec();
    assert_eq!(paths, ["questions_128k.csv", "shared_contexts_128k.jsonl"]);
    assert!(plan("32k").exits(1).stderr.contains("does not have the pinned SHA-256"));
    assert!(plan("64k").exits(2).stderr.contains("unknown horizon"));
}
