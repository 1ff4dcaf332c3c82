//! Putting kept answers to a new judge.

use memsweep_testkit::{Reply, Server, Simulator, needs};
use serde_json::{Value, json};

use super::{PRICES, author, by_chance, reader_of};
use crate::project::{BM25, Project, SAMPLE, column, number, overall};
use crate::stand_in::{self, asked};

#[needs("python3")]
#[test]
fn a_reader_pays_for_the_new_judge_alone_and_at_their_own_address() {
    let sim = Simulator::start("");
    let (author, theirs) = author();
    let (reader, calls) = (reader_of(&author), theirs.requests().len());
    reader.run("seed s.gz").exits(0);
    // The bundle has a provider of this name, which is not the reader's to use.
    let said = reader.run("rejudge s --judge p/judge-yes").exits(2).stderr;
    assert!(said.contains("--judge: unknown provider `p`"), "{said}");

    let table = format!("[providers.p]\nbase_url = '{}'\napi_key_env = 'MY_KEY'", sim.url);
    reader.write("own/unpriced.toml", &table);
    reader.write("own/mine.toml", format!("{table}\n{PRICES}"));
    let command =
        "rejudge s --judge p/judge-yes --providers own/mine.toml --budget-usd 1 --format json";
    assert!(reader.run(command).exits(2).stderr.contains("`MY_KEY` is not set"));
    reader.write("own/.env", "MY_KEY=the-readers-own-key");
    let unpriced =
        reader.run("rejudge s --judge p/judge --providers own/unpriced.toml --budget-usd 1");
    assert!(unpriced.exits(2).stderr.contains("has no price"), "the author's price is not taken");

    let report = reader.run(command).exits(0).json();
    assert_eq!((&report["sweep"], &report["complete"]), (&json!("s-rejudged"), &json!(true)));
    assert_eq!(column(overall(&report, "accuracy"), "value")[0], 100.0);
    assert_eq!((sim.count("calls"), theirs.requests().len()), (24, calls));
    for count in ["calls", "input_tokens", "output_tokens"] {
        assert_eq!(report["cost"][count], sim.count(count));
    }
    assert_eq!(report["breakdown"][0]["usd_paid"], report["cost"]["usd"]);
    let answers = |sweep| column(&reader.export(sweep), "answer");
    assert_eq!(answers("s-rejudged"), answers("s"));

    assert_eq!(reader.run(command).exits(0).json()["revision"], 1);
    assert_eq!(sim.count("calls"), 24, "nothing is paid for twice");
    assert!(reader.run("compare s s-rejudged").exits(0).stdout.contains("p/judge-yes"));
    reader.run("bundle s-rejudged --out reply.gz").exits(0);
    author.run(&format!("seed {}", reader.path("reply.gz").display())).exits(0);
    assert_eq!(author.report("s-rejudged")["scores"], report["scores"]);
}

#[test]
fn any_sweep_with_answers_is_judged_and_one_without_stays_unscored() {
    let server = Server::start(|request| match &request.json["model"] {
        model if model == "reader" && by_chance(request) => Reply::new(200, "?"),
        _ => stand_in::reply(request),
    });
    let rest = format!("attempts = 1\n{PRICES}\n{SAMPLE}\njudges = 'p/judge'\n{BM25}\ntop_k = 1");
    let project = Project::with_sweep(&server.url, &rest);
    project.run("run s.toml --stages search").exits(0);
    project.run("run s.toml --stages answer").exits(3);
    std::fs::remove_dir_all(project.path("sample")).unwrap();
    project.run("clean --sweep s --yes").exits(0);
    let reasons = || project.export("s-rejudged").into_iter().map(|row| row["reason"].clone());
    let answered = project.export("s").iter().filter(|row| !row["answer"].is_null()).count();
    let asked_before = asked(&server, "reader").len();
    assert!((1..24).contains(&answered));

    let rejudge =
        |flags: &str| project.run(&format!("rejudge {flags} --judge p/judge --providers s.toml"));
    assert!(rejudge("s@1").exits(2).stderr.contains("`s@1` has no answers"));
    assert!(rejudge("s --name s").exits(2).stderr.contains("a sweep of their own"));
    rejudge("s --budget-usd 0.0001").exits(3);
    assert!(reasons().any(|reason| reason == "budget"));
    assert!(number(&project.report("s-rejudged")["cost"]["usd"]) <= 0.0001);

    rejudge("s --budget-usd none").exits(3);
    assert_eq!(reasons().filter(Value::is_null).count(), answered);
    assert_eq!(project.report("s-rejudged")["unscored"], project.report("s")["unscored"]);
    assert_eq!(
        (asked(&server, "judge").len(), asked(&server, "reader").len()),
        (answered, asked_before)
    );
    project.run("bundle s-rejudged --out s.gz").exits(0);
}

#[test]
fn imported_answers_are_bundled_seeded_and_judged_again() {
    let (author, server) = super::importer();
    let reader = reader_of(&author);
    reader.run("seed s.gz").exits(0);
    assert_eq!(reader.export("imported"), author.export("imported"));
    reader.write("mine.toml", format!("[providers.mine]\nbase_url = '{}'", server.url));
    let command = "rejudge imported --judge mine/judge-new --providers mine.toml --format json";
    let report = reader.run(command).exits(0).json();
    assert_eq!((&report["cost"]["calls"], asked(&server, "judge-new").len()), (&json!(24), 24));
    assert_eq!(overall(&report, "accuracy")[0]["n"], 24);
    reader.run("bundle imported-rejudged --out again.gz").exits(0);
}
