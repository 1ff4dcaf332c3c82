//! `stop = "decided"`.

use itertools::Itertools;
use memsweep_testkit::{Reply, Request, Server, needs, shared};
use serde_json::{Value, json};

use crate::project::{BM25, Project, SAMPLE, column, number};
use crate::stand_in::{chat, prompt};

const FLOOR: &str = "[[systems]]\nname = 'no-context'";

fn atlas() -> String {
    format!(
        "[[benchmarks]]\nname = 'atlas'\npath = '{}'\njudges = 'builtin/rules'",
        shared().join("datasets/atlas").display()
    )
}

/// A reader that is right when its context has the answer.
fn reader(project: &Project) -> Server {
    project.write("keys.toml", format!("{}\n{FLOOR}", atlas()));
    project.run("run keys.toml").exits(0);
    let rows = project.run("export keys --full").exits(0).stdout;
    let key = |line| {
        let row: Value = serde_json::from_str(line).unwrap();
        Some((row["question"].as_str()?.to_owned(), row["gold"].as_str()?.to_lowercase()))
    };
    let keys = rows.lines().filter_map(key).collect_vec();
    Server::start(move |request| {
        let prompt = prompt(request);
        let is_found = |(question, gold): &&(String, String)| {
            prompt.contains(question) && prompt.replace(question, "").to_lowercase().contains(gold)
        };
        chat(keys.iter().find(is_found).map_or("I don't know.", |(_, gold)| gold))
    })
}

#[needs("shared")]
#[test]
fn bm25_against_no_context_on_atlas_stops_early_and_the_rest_is_paid_for_once() {
    let project = Project::new();
    let server = reader(&project);
    project.sweep(
        "stop = 'decided'",
        &server.url,
        &format!("[prices.p]\nrequest = 1\n{}\n{BM25}\n{FLOOR}", atlas()),
    );
    let answers = number(&project.run("plan s.toml --json").exits(0).json()["calls"]);
    let report = project.run("run s.toml --format json").exits(0).json();
    let bought = server.requests().len();
    assert!(bought as f64 <= 0.3 * answers, "{bought} of {answers}");
    assert!(
        report["complete"] == true && report["notes"].to_string().contains("likely overstated")
    );
    assert_eq!(report["stopped"].as_array().unwrap().len(), 4);
    let saved: f64 =
        report["stopped"].as_array().unwrap().iter().map(|it| number(&it["rows_saved"])).sum();
    assert_eq!(json!(saved + project.export("s").len() as f64), json!(answers));
    for board in report["leaderboards"].as_array().unwrap() {
        assert_eq!(column(board["systems"].as_array().unwrap(), "rank"), json!([[1, 1], [2, 2]]));
        assert_eq!(
            (&board["systems"][0]["system"], &board["pairs"][0]["ci95_method"]),
            (&json!("bm25"), &json!("anytime_valid"))
        );
    }
    assert_eq!(project.run("status s --json").json()["sweeps"][0]["progress"]["state"], "finished");

    let again = project.run("run s.toml --format json").exits(0).json();
    assert_eq!((server.requests().len(), &again["scores"]), (bought, &report["scores"]));
    project.run("bundle s --out s.bundle").exits(0);
    project.run("verify s.bundle").exits(0);

    project.edit("s.toml", "stop = 'decided'", "");
    project.run("run s.toml").exits(0);
    assert!(server.requests().iter().map(prompt).all_unique());
    assert_eq!(json!(project.export("s").len() as f64), json!(answers));
    assert_eq!(
        project.report("s@1")["scores"],
        report["scores"],
        "more results do not move the stop"
    );
}

/// Each has 12 questions, of which `bm25` finds 9 to 11, and `no-context` none.
fn made_up(server: &Server, systems: &str) -> Project {
    let project = Project::new();
    let benchmark = "[[benchmarks]]\nname = 'custom'\npath = 'data'\njudges = 'builtin/rules'";
    project.sweep(
        "stop = 'decided'",
        &server.url,
        &format!("attempts = 1\n{benchmark}\n{systems}"),
    );
    let (mut sessions, mut questions) = (Vec::new(), Vec::new());
    for (history, item) in itertools::iproduct!(0..30, 0..12) {
        let place = if item > history % 3 { "Oslo" } else { "a van" };
        let (name, parcel) = (format!("h{history}"), format!("parcel p{history}x{item}"));
        sessions.push(json!({"history": name, "messages": [{"role": "user", "content": format!("{parcel} is in {place}")}]}));
        questions.push(
            json!({"history": name, "question": format!("Where is {parcel}?"), "answer": "Oslo"}),
        );
    }
    project.write("data/sessions.jsonl", sessions.iter().join("\n"));
    project.write("data/questions.jsonl", questions.iter().join("\n"));
    project
}

fn copy(request: &Request) -> Reply {
    chat(if prompt(request).contains("Oslo") { "Oslo" } else { "Elsewhere" })
}

#[test]
fn only_a_system_whose_every_pair_is_decided_is_dropped_whatever_the_cap() {
    let server = Server::start(copy);
    let twins = format!("{BM25}\ntop_k = 1\n{BM25}\nlabel = 'twin'\ntop_k = 1\n{FLOOR}");
    let stopped = ["", "--budget-usd 5000"].map(|cap| {
        let project = made_up(&server, &format!("{twins}\n[prices.p]\nrequest = 1"));
        project.run(&format!("run s.toml --format json {cap}")).exits(0).json()["stopped"].take()
    });
    assert_eq!(column(stopped[0].as_array().unwrap(), "system"), json!(["no-context"]));
    assert!(number(&stopped[0][0]["histories"]) < 10.0 && stopped[0] == stopped[1], "{stopped:?}");
}

#[test]
fn failed_questions_count_at_their_worst() {
    let is_refused = |prompt: String| !prompt.contains(" is in ") && !prompt.contains("x0?");
    let server =
        Server::start(
            move |it| if is_refused(prompt(it)) { Reply::new(400, "{}") } else { copy(it) },
        );
    let project = made_up(&server, &format!("{BM25}\ntop_k = 1\n{FLOOR}"));
    assert!(project.run("run s.toml --format json").exits(3).json()["stopped"].is_null());
    assert_eq!(project.export("s").len(), 2 * 30 * 12);
}

#[test]
fn a_cap_that_is_spent_ends_the_run_and_one_system_is_no_ranking() {
    let server = Server::start(copy);
    let project = made_up(&server, &format!("{BM25}\ntop_k = 1\n{FLOOR}\n[prices.p]\nrequest = 1"));
    assert!(
        project.run("run s.toml --budget-usd 60 --format json").exits(3).json()["stopped"]
            .is_null()
    );
    project.run("run s.toml --budget-usd 400").exits(0);

    project.write("one.toml", format!("stop = 'decided'\n{SAMPLE}\n{BM25}"));
    assert!(project.run("run one.toml").exits(2).stderr.contains("two systems"));
}
