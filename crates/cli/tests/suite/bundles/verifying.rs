//! What a bundle holds, and what is found once it has been altered.

use memsweep_domain::Key;
use memsweep_testkit::{Reply, Server, needs};
use serde_json::{Value, json};

use super::{author, by_chance, first, flip, forge, importer, output, packed, reader_of, unpacked};
use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in;

/// Of a forged bundle, which must not verify.
fn faults(project: &Project, change: impl FnOnce(&mut Vec<Value>)) -> Vec<Value> {
    forge(project, change);
    project.run("verify forged.gz --json").exits(1).json()["faults"].as_array().unwrap().clone()
}

#[track_caller]
fn finds(project: &Project, what: &str, change: impl FnOnce(&mut Vec<Value>)) -> Value {
    let faults = faults(project, change);
    let found = faults.iter().find(|fault| fault["what"].as_str().unwrap().contains(what));
    found.unwrap_or_else(|| panic!("no `{what}` in {faults:#?}")).clone()
}

#[test]
fn a_bundle_verifies_with_no_store_key_or_call() {
    let (author, server) = author();
    let (reader, calls) = (reader_of(&author), server.requests().len());
    let findings = reader.run("verify s.gz --json").exits(0).json();
    let report = author.report("s");
    let scores = ["scores", "over_horizons"].map(|rows| report[rows].as_array().unwrap().len());
    let all = json!({
        "cells": 24, "contexts": 24, "answers": 24, "verdicts": 72, "calls": 72,
        "scores": scores[0] + scores[1],
    });
    assert_eq!((&findings["checked"], &findings["unchecked"]), (&all, &json!({})));
    assert_eq!(server.requests().len(), calls);
    assert!(!reader.path(".memsweep").exists());

    // Writing it again with no change is no fault, so the forgeries below fail for what they change.
    forge(&reader, |_| {});
    reader.run("verify forged.gz").exits(0);
    reader.write("plain.jsonl", unpacked(&reader, "s.gz"));
    assert_eq!(reader.run("verify plain.jsonl --json").exits(0).json(), findings);
    author.run("bundle s@1 --out again.gz").exits(0);
    assert_eq!(unpacked(&author, "again.gz"), unpacked(&author, "s.gz"));
}

#[test]
fn one_altered_verdict_fails_and_is_named_even_under_a_new_digest() {
    let (project, _server) = author();
    let text = unpacked(&project, "s.gz").replacen(r#""passed":false"#, r#""passed":true"#, 1);
    project.write("edited.gz", packed(text.as_bytes()));
    assert!(project.run("verify edited.gz").exits(1).stdout.contains("does not have its digest"));

    let row = project.run("export s").exits(0).stdout.lines().next().unwrap().parse::<Value>();
    let row = row.unwrap();
    for (judge, name, what) in [
        (0, "p/judge", "is not what the judge's kept reply says"),
        (2, "builtin/rules", "is not what the rules give"),
    ] {
        let fault = finds(&project, what, |lines| flip(lines, judge));
        assert_eq!(fault["judge"], name);
        for field in ["history", "question_id", "system", "answer_model"] {
            assert_eq!(fault[field], row[field]);
        }
    }
    finds(&project, "recomputed it is", |lines| (0..3).for_each(|judge| flip(lines, judge)));
    finds(&project, "does not quote the judge's kept reply", |lines| {
        let verdict = &mut output(lines, 3)["votes"][0]["Ok"];
        verdict["passed"] = (verdict["passed"] == false).into();
        verdict["grounds"] = if verdict["passed"] == true { "yes" } else { "no" }.into();
    });
    let said = project.run("verify forged.gz").exits(1).stdout;
    let question = row["question_id"].as_str().unwrap();
    assert!(
        said.contains(&format!("{question}, bm25 (search), p/reader, judge p/judge:")),
        "{said}"
    );
    project.run("seed forged.gz --store other").exits(1);
    assert!(!project.path("other").exists());
}

#[test]
fn an_altered_answer_context_plan_or_figure_is_named() {
    let (project, _server) = author();
    let alter_answer = |lines: &mut Vec<Value>| output(lines, 2)["answer"]["text"] = "Paris".into();
    finds(&project, "its answer is not the reader's kept reply", alter_answer);
    finds(&project, "has no kept reply to this answer", alter_answer);

    finds(&project, "its context does not have its hash", |lines| {
        let hash = output(lines, 1)["context"].clone();
        let blob = lines.iter_mut().find(|line| line["blob"]["hash"] == hash).unwrap();
        blob["blob"]["text"] = "[]".into();
    });
    finds(&project, "no reply is kept to its context and question", |lines| {
        let hash = Key::of_bytes(b"[]");
        output(lines, 1)["context"] = json!(hash);
        lines.push(json!({"blob": {"hash": hash, "text": "[]"}}));
    });
    finds(&project, "its search job is not the one that the plan gives", |lines| {
        first(lines, "plan")["systems"][0]["top_k"] = 1.into();
    });
    finds(&project, "has `value` 101", |lines| {
        first(lines, "figures")["scores"][0]["value"] = 101.into();
    });
    finds(&project, "the cost has `usd` 0,", |lines| {
        first(lines, "figures")["cost"]["usd"] = 0.into();
    });
    finds(&project, "is not charged what its tokens cost", |lines| {
        first(lines, "call")["charge"] = 1.into();
    });
    finds(&project, "1 of the bundle's cells belong to no row", |lines| {
        let mut stray = first(lines, "cell").clone();
        stray["at"]["system"] = 7.into();
        lines.push(json!({"cell": stray}));
    });
    finds(&project, "0 votes on 1 checks", |lines| output(lines, 3)["votes"] = json!([]));
    finds(&project, "another stage's output", |lines| *output(lines, 1) = json!({"votes": []}));

    forge(&project, |lines| lines[0]["memsweep"] = "1\nIt verifies.\u{1b}[2J".into());
    let said = project.run("verify forged.gz").exits(0).stdout;
    assert!(said.contains("memsweep 1 It verifies.\\u{1b}[2J\n"), "{said}");
}

#[test]
fn an_import_is_held_to_what_was_imported() {
    let (project, _server) = importer();
    let fault = finds(&project, "its verdicts are not those that were imported", |it| flip(it, 0));
    assert_eq!(fault["judge"], "saved");
    finds(&project, "its answer is not the one that was imported", |lines| {
        output(lines, 2)["answer"]["text"] = "Paris".into();
    });
}

/// Never write this file again: if it fails, so do the bundles that people have published.
#[test]
fn a_bundle_of_the_first_format_still_verifies_and_seeds() {
    let project = Project::new();
    project.write("first.jsonl", include_str!("format-1.jsonl"));
    assert_eq!(project.run("seed first.jsonl").exits(0).stdout, "first@1\n");
    assert_eq!(project.report("first")["cost"]["calls"], 6);
}

#[test]
fn a_missing_line_of_any_kind_is_named() {
    let (project, _server) = author();
    for (kind, nth, what) in [
        ("blob", 0, "the list of questions of atlas"),
        ("blob", 3, "its context is missing"),
        ("cell", 0, "its row is missing"),
        ("call", 0, "call 1 of its answer job is missing"),
        ("job", 3, "its judge job is missing"),
        ("figures", 0, "the scores and cost as reported are missing"),
    ] {
        finds(&project, what, |lines| {
            let mut places = (0..lines.len()).filter(|at| lines[*at].get(kind).is_some());
            let place = places.nth(nth).unwrap();
            lines.remove(place);
        });
    }
    finds(&project, "all, accuracy is missing", |lines| {
        first(lines, "figures")["scores"].as_array_mut().unwrap().remove(0);
    });
}

#[test]
fn a_file_that_is_no_whole_bundle_gets_its_cause() {
    let (project, _server) = author();
    let (bytes, text) = (std::fs::read(project.path("s.gz")).unwrap(), unpacked(&project, "s.gz"));
    let edited = |from: &str, to: &str| packed(text.replacen(from, to, 1).as_bytes());
    let mut flipped = bytes.clone();
    flipped[bytes.len() - 6] ^= 1;
    let head: String = text.split_inclusive('\n').take(2).collect();
    let spaces = packed(&vec![b' '; 1 << 20]);
    let filler = packed(
        format!("{}{}", " ".repeat(1 << 20), text.split_inclusive('\n').nth(2).unwrap()).as_bytes(),
    );
    for (content, cause) in [
        (Vec::new(), "this is not a memsweep bundle"),
        (packed(b"{\"format_version\": 1}\n"), "this is not a memsweep bundle"),
        (bytes[..bytes.len() / 2].to_vec(), "the bundle is cut short"),
        (bytes[..bytes.len() - 1].to_vec(), "the bundle is cut short"),
        (packed(head.as_bytes()), "the bundle is cut short at line 3"),
        (flipped, "the file is damaged"),
        (bytes.repeat(2), "more follows the digest"),
        (edited(r#""format_version":1"#, r#""format_version":2"#), "has format 2"),
        (edited(r#""repeats":1"#, r#""repeats":0"#), "no sweep has such a plan"),
        (edited(r#""seconds":"#, r#""seconds":-1,"was":"#), "a time that nothing can have taken"),
        (edited(r#""system":0"#, r#""system":-1"#), "line 6 of the bundle cannot be used"),
        (edited(r#""number":2"#, r#""number":1"#), "an earlier line is about the same thing"),
        (edited("{{ question }}", &"{{ question }}".repeat(400)), "more than 300 tags"),
        (spaces.repeat(65), "longer than the limit of 64 MB"),
        ([packed(head.as_bytes()), filler.repeat(200)].concat(), "unpacks to far more"),
    ] {
        project.write("bad.gz", content);
        let said = project.run("verify bad.gz").exits(2).stderr;
        assert!(said.starts_with("error: bad.gz: ") && said.contains(cause), "{cause}: {said}");
    }
    assert!(project.run("verify absent.gz").exits(2).stderr.contains("cannot be read"));
    assert!(project.run("bundle s --out s.gz").exits(2).stderr.contains("exists already"));
    assert!(project.run("bundle t --out out.gz").exits(2).stderr.contains("unknown sweep `t`"));
    let files = project.path("").read_dir().unwrap().map(|file| file.unwrap().file_name());
    assert!(
        files
            .into_iter()
            .all(|name| name != "out.gz" && !name.to_string_lossy().contains("partial"))
    );
}

#[needs("python3")]
#[test]
fn no_secret_is_in_the_file() {
    const SECRETS: [&str; 6] = [
        "key-of-the-provider",
        "in-env",
        "in-options",
        "in-an-address",
        "in-a-body",
        "in-a-failure",
    ];
    let python = crate::bridge::python();
    let server = Server::start(|request| match &request.json["model"] {
        model if model == "judge" && by_chance(request) => stand_in::chat(SECRETS[5]),
        _ => stand_in::reply(request),
    });
    let rest = format!(
        "api_key_env = 'KEY'\n[models.'p/reader']\nextra_body = {{ api_key = 'in-a-body' }}
         {SAMPLE}\npersonas = 'benchmark_bakery'\njudges = 'p/judge'
         [[systems]]\nname = 'agent'\nmodule = 'systems:Agent'\npython = '{python}'\nenv = {{ DB = 'in-env' }}
         options = {{ log = '/dev/null', token = 'in-options', db = 'pg://me:in-an-address@db/x' }}\n{BM25}"
    );
    let project = Project::with_sweep(&server.url, &rest);
    project.write("systems.py", include_str!("../bridge/systems.py"));
    project.run_with(&[("KEY", SECRETS[0])], "run s.toml").exits(3);
    project.run_with(&[("KEY", SECRETS[0])], "bundle s --out s.gz").exits(0);
    let (stored, bundled) = (project.store_as_text(), unpacked(&project, "s.gz"));
    for secret in SECRETS {
        assert!(stored.contains(secret) == (secret != SECRETS[0]), "{secret}");
        assert!(!bundled.contains(secret), "{secret}");
    }
    assert!(bundled.contains("]@db/x"));

    let reader = reader_of(&project);
    let unchecked = &reader.run("verify s.gz --json").exits(0).json()["unchecked"];
    assert_eq!(unchecked.as_object().unwrap().values().collect::<Vec<_>>(), [8, 8]);
    reader.run("seed s.gz").exits(0);
    assert_eq!(reader.export("s"), project.export("s"));
    // The reader has neither the program nor its key.
    let judged = reader.run("rejudge s --judge builtin/rules --format json").exits(0).json();
    assert_eq!(judged["complete"], true);
}

#[test]
fn a_secret_that_came_back_in_a_reply_stops_the_bundle() {
    const SECRET: &str = "a-token-that-is-echoed";
    let server = Server::start(|request| -> Reply {
        stand_in::chat(request.json["token"].as_str().unwrap())
    });
    let body = format!("[models.'p/reader']\nextra_body = {{ token = '{SECRET}' }}");
    let project = Project::with_sweep(
        &server.url,
        &format!("{body}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}"),
    );
    project.run("run s.toml").exits(0);
    let said = project.run("bundle s --out s.gz").exits(2).stderr;
    assert!(said.contains("a secret of the sweep's settings") && !said.contains(SECRET), "{said}");
    assert!(!project.path("s.gz").exists());
}
