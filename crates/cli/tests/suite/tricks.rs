//! Ways to look better than one is, and to conclude more than the evidence shows. Each must lose.

use std::collections::HashSet;

use itertools::Itertools;
use memsweep_testkit::{needs, shared};
use serde_json::{Value, json};

use crate::bridge::python;
use crate::project::{Project, SAMPLE, column, memora_weekly, number, overall};
use crate::stand_in;

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().join("\n")
}

fn entries(board: &Value) -> &[Value] {
    board["systems"].as_array().unwrap()
}

/// Data of one's own, with this many histories of this many questions.
fn own_data(histories: usize, questions: usize) -> Project {
    let project = Project::new();
    let said = |history| json!([{"role": "user", "content": format!("I live in house {history} in Tromso.")}]);
    let session = |history| json!({"history": format!("h{history}"), "messages": said(history)});
    project.write("data/sessions.jsonl", lines((0..histories).map(session)));
    let question = |n| json!({"id": format!("q{n}"), "history": format!("h{}", n / questions), "question": format!("Where ({n})?"), "answer": "Tromso"});
    project.write("data/questions.jsonl", lines((0..histories * questions).map(question)));
    project
}

const IMPORT: &str = "import rows.jsonl --benchmark custom --path data --name s --format json";

fn row(system: &str, question: usize, is_right: bool) -> Value {
    json!({"system": system, "question_id": format!("q{question}"), "answer": "There", "score": u8::from(is_right)})
}

#[needs("shared")]
#[test]
fn a_system_that_drops_its_wrong_answers_gains_no_place() {
    let (project, atlas) = (Project::new(), shared().join("datasets/atlas"));
    project.run(&format!("import {}/results --name real", atlas.display())).exits(0);
    let mut wrong = 0;
    let is_kept = |row: &Value| {
        let is_wrong = row["system"] == "mem0" && number(&row["score"]) < 0.5;
        wrong += usize::from(is_wrong);
        !is_wrong || wrong % 5 == 0
    };
    project.write("rows.jsonl", lines(project.export("real").into_iter().filter(is_kept)));
    let import = format!("import rows.jsonl --path {} --name s --format json", atlas.display());
    let report = project.run(&import).exits(3).json();

    let board = &report["leaderboards"][2];
    assert_eq!(
        column(entries(board), "system"),
        json!(["nebula", "supermemory", "naive-rag", "mem0"])
    );
    let mem0 = &entries(board)[3];
    assert!(number(&mem0["value"]) > number(&entries(board)[0]["value"]));
    // 565 right of 1,092, and 422 left out.
    let bounds = [0, 1].map(|end| (number(&mem0["bounds"][end]) * 10.92).round());
    assert_eq!(json!([bounds, mem0["rank"]]), json!([[565.0, 987.0], [1, 4]]));
    for pair in board["pairs"].as_array().unwrap() {
        let expected =
            if pair["baseline"] == "mem0" { "depends_on_failures" } else { "significant" };
        assert_eq!(pair["conclusion"], expected, "{pair}");
    }
    assert!(
        report["published"][0]["figures"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["within"].is_null() == (it["unscored"] != 0))
    );
    assert!(project.run("report s").stdout.contains("bounds 51.7 to 90.4"));

    for sides in ["s:naive-rag s:mem0", "s:mem0 s:naive-rag"] {
        let compared =
            project.run(&format!("compare {sides} --fail-on-regression")).exits(3).stdout;
        assert!(
            !compared.contains("B is better") && !compared.contains("B is worse"),
            "{compared}"
        );
    }
}

#[test]
fn rows_that_an_import_leaves_out_have_failed() {
    let project = own_data(2, 5);
    let excused =
        json!({"system": "a", "question_id": "q3", "reason": "not_applicable", "answer": null});
    project.write("rows.jsonl", lines((0..3).map(|n| row("a", n, true)).chain([excused])));
    let report = project.run(IMPORT).exits(3).json();
    let score = overall(&report, "accuracy")[0];
    assert_eq!(
        json!([report["complete"], score["value"], score["bounds"], score["unscored"]]),
        json!([false, 100.0, [30.0, 100.0], 7])
    );

    project.write("rows.jsonl", lines((0..3).map(|n| row("a", n, true))));
    let report = project.run(&format!("{IMPORT} --subset")).exits(0).json();
    assert!(report["notes"].to_string().contains("cover 3 of 10 questions"));
}

#[test]
fn questions_that_the_money_did_not_reach_are_in_neither_bound() {
    let server = stand_in::start();
    let project = Project::with_sweep(
        &server.url,
        &format!("[prices.p]\ninput = 1\noutput = 1\n{SAMPLE}\njudges = 'builtin/rules'"),
    );
    let report =
        project.run("run s.toml --system bm25 --budget-usd 0.003 --format json").exits(3).json();
    let score = overall(&report, "accuracy")[0];
    assert!(score["n"] != 0 && score["unscored"] != 0, "{score}");
    assert_eq!(score["bounds"], json!([score["value"], score["value"]]));
}

#[test]
fn failing_turns_no_loss_into_a_tie() {
    let project = own_data(10, 10);
    let rows =
        (0..100).flat_map(|n| [Some(row("a", n, true)), (n % 2 == 0).then(|| row("b", n, true))]);
    project.write("rows.jsonl", lines(rows.flatten()));
    let pair = &project.run(IMPORT).exits(3).json()["leaderboards"][0]["pairs"][0];
    assert_eq!(
        json!([pair["difference"], pair["conclusion"]]),
        json!([0.0, "depends_on_failures"])
    );
}

#[needs("shared")]
#[test]
fn a_system_that_skips_the_hard_horizon_is_not_ranked_on_both() {
    let (project, results) = (Project::new(), shared().join("datasets/atlas/results"));
    project.run(&format!("import {} --name real", results.display())).exits(0);
    let is_kept = |row: &Value| row["system"] != "mem0" || row["horizon"] == "simple";
    project.write("rows.jsonl", lines(project.export("real").into_iter().filter(is_kept)));
    let report = project
        .run(&format!("import rows.jsonl --path {}/.. --format json", results.display()))
        .exits(0)
        .json();
    assert_eq!(
        column(entries(&report["leaderboards"][2]), "system"),
        json!(["nebula", "supermemory", "naive-rag"])
    );
}

#[test]
fn too_little_evidence_is_no_tie() {
    let project = own_data(2, 100);
    // 105 wins to 0, of which 70 are in one history.
    let rows = (0..200).flat_map(|n| [row("a", n, !(70..165).contains(&n)), row("b", n, false)]);
    project.write("rows.jsonl", lines(rows));
    let pair = &project.run(IMPORT).exits(0).json()["leaderboards"][0]["pairs"][0];
    assert_eq!(
        json!([pair["better"], pair["conclusion"], pair["histories_needed"]]),
        json!([105, "too_few_histories", 4])
    );
    for command in ["report s", "compare s:b s:a"] {
        let text = project.run(command).exits(0).stdout;
        assert!(
            text.contains("too few histories: about 4 would do") && !text.contains("a tie"),
            "{text}"
        );
    }
}

#[needs("shared")]
#[test]
fn a_partial_figure_gets_its_counts_and_no_verdict_and_any_system_gets_the_papers_rows() {
    let (project, atlas) = (Project::new(), shared().join("datasets/atlas"));
    project.run(&format!("import {}/results --name real", atlas.display())).exits(0);
    let is_some = |row: &Value| row["system"] == "mem0" && row["horizon"] == "simple";
    project.write("rows.jsonl", lines(project.export("real").into_iter().filter(is_some).take(55)));
    let import = format!("import rows.jsonl --path {} --subset", atlas.display());
    let text = project.run(&import).exits(0).stdout;
    assert!(text.contains("55 of 589") && !text.contains("outside our interval"), "{text}");

    let report = project.run(&format!("{import} --system mine --format json")).exits(0).json();
    let reference = report["published"][0]["reference"].as_array().unwrap();
    assert_eq!(column(reference, "system"), json!(["mem0", "naive-rag", "nebula", "supermemory"]));
    assert_eq!(reference[0]["values"], json!({"all": 55.35}));
}

const NAMES_ALL: &str = r#"
from memsweep import Hit, System

class NamesAll(System):
    provenance = True

    def add(self, session):
        (self.state / "last").write_text(str(session.id))

    def search(self, query, top_k):
        last = int((self.state / "last").read_text())
        return [Hit("The user likes things.", list(range(1, last + 1)))]
"#;

const NAMES_NONE: &str = r#"
from memsweep import Hit, System

class NamesNone(System):
    def add(self, session):
        pass

    def search(self, query, top_k):
        return [Hit("The user likes things.")]
"#;

fn own_system(project: &Project, source: &str) -> String {
    project.write("mine.py", source);
    format!(
        "[[systems]]\nname = 'bm25'\n[[systems]]\nname = 'mine'\nmodule = 'mine'\npython = '{}'\n",
        python()
    )
}

#[needs("python3", "shared")]
#[test]
fn a_system_that_names_every_session_comes_last() {
    let project = Project::new();
    let locomo = shared().join("datasets/locomo");
    let locomo = format!(
        "[[benchmarks]]\nname = 'locomo'\npath = '{}'\npersonas = 'conv-26'\n",
        locomo.display()
    );
    project.write("s.toml", memora_weekly("") + &locomo + &own_system(&project, NAMES_ALL));
    let report = project.run("run s.toml --format json").exits(0).json();
    let boards = report["leaderboards"].as_array().unwrap();
    assert_eq!(column(boards, "metric"), json!(["evidence_recall", "evidence_in_context"]));
    for board in boards {
        assert_eq!(
            json!([entries(board)[1]["system"], entries(board)[1]["rank"]]),
            json!(["mine", [2, 2]])
        );
    }
    let precision = overall(&report, "evidence_precision");
    assert!(number(&precision[0]["value"]) > number(&precision[1]["value"]));

    // Nor does it help to be asked for more hits than there are sessions.
    project.write("s.toml", project.read("s.toml") + "top_k = 200");
    let report = project.run("run s.toml --benchmark memora --format json").exits(0).json();
    assert_eq!(entries(&report["leaderboards"][0])[1]["system"], "mine");
    assert!(report["notes"].to_string().contains("differ in `top_k`"));
}

#[test]
fn context_sizes_are_shown_and_can_be_held_equal() {
    let server = stand_in::start();
    let project = Project::with_sweep(&server.url, &format!("{SAMPLE}\njudges = 'builtin/rules'"));
    let run = |flags: &str| {
        let run = format!("run s.toml --system bm25,full-context,no-context --format json {flags}");
        let report = project.run(&run).exits(0).json();
        let size =
            |it: &Value| (it["system"].as_str().unwrap().to_owned(), number(&it["context_tokens"]));
        let sizes: std::collections::BTreeMap<_, _> =
            entries(&report["leaderboards"][0]).iter().map(size).collect();
        (sizes, report["notes"].to_string().contains("holds them to one budget"))
    };
    let (sizes, warns) = run("--top-k 1");
    assert!(
        warns && sizes["full-context"] > 4.0 * sizes["bm25"] && sizes["no-context"] < 0.5,
        "{sizes:?}"
    );

    let before = server.requests().len();
    let (sizes, warns) = run("--context-tokens 20,30 --top-k 9");
    assert_eq!(sizes.len(), 5);
    for (system, budget) in [
        ("bm25@t20", 20.0),
        ("bm25@t30", 30.0),
        ("full-context@t20", 20.0),
        ("full-context@t30", 30.0),
    ] {
        assert!((budget - 5.0..=budget).contains(&sizes[system]), "{sizes:?}");
    }
    // The reader really was given no more.
    let lengths = server.requests().iter().map(|it| stand_in::prompt(it).len()).collect_vec();
    assert!(
        !warns
            && *lengths[before..].iter().max().unwrap()
                <= lengths[..before].iter().min().unwrap() + 200
    );
}

#[needs("python3")]
#[test]
fn headers_that_only_some_systems_get_are_noted_and_can_be_turned_off() {
    let (project, server) = (Project::new(), stand_in::start());
    project.sweep(
        "",
        &server.url,
        &format!("{SAMPLE}\njudges = 'builtin/rules'\n{}", own_system(&project, NAMES_NONE)),
    );
    let notes = || project.run("run s.toml --format json").exits(0).json()["notes"].to_string();
    assert!(notes().contains("above the hits of bm25, and not of mine"));

    let before = server.requests().len();
    project.edit("s.toml", "[answer]", "[answer]\nheaders = false");
    assert!(!notes().contains("above the hits"));
    let prompts = server.requests()[before..].iter().map(stand_in::prompt).collect_vec();
    assert!(
        prompts.len() > 24
            && prompts.iter().all(|it| !it.contains("[Session") && !it.contains("[Memory"))
    );
}

#[test]
fn a_sample_says_what_it_opens_and_whom_it_speaks_for() {
    let project = own_data(40, 5);
    let flags = "--benchmark custom --path data --system bm25 --model builtin/extractive --name s";
    let notes = |limit| {
        project.run(&format!("run {flags} --limit {limit} --format json")).exits(0).json()["notes"]
            .to_string()
    };
    assert!(notes(2).contains("speaks for those alone") && !notes(30).contains("speaks for"));

    let opened: HashSet<_> = project.export("s").iter().map(|row| row["history"].clone()).collect();
    let plan = project.run(&format!("plan {flags} --limit 30")).exits(0).stdout;
    assert!(
        plan.contains(&format!("histories opened: {0}, with {0} sessions", opened.len())),
        "{plan}"
    );
}
