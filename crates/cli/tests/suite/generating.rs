//! `generate`, with templates and with a stand-in for the models.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use memsweep_testkit::{Reply, Server, Simulator, eventually, needs, scribe};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::project::{Project, column, number, overall};
use crate::stand_in::{asked, prompt};

const WORLD: &str = "generate atlas --seed 7 --histories 1 --horizon simple";
const CREW: &str = "--providers p.toml --model p/writer --grader p/easy,p/picky";

/// Each call that is served costs a tenth of a cent.
fn with_provider(url: &str, more: &str) -> Project {
    let project = Project::new();
    project.write(
        "p.toml",
        format!("[prices.p]\nrequest = 0.001\n[providers.p]\nbase_url = '{url}'\n{more}"),
    );
    project
}

fn files(project: &Project, folder: &str) -> BTreeMap<String, String> {
    let root = project.path(folder);
    let files =
        WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file());
    let name =
        |file: walkdir::DirEntry| file.path().strip_prefix(&root).unwrap().display().to_string();
    files.map(name).map(|name| (name.clone(), project.read(&format!("{folder}/{name}")))).collect()
}

fn json(project: &Project, file: &str) -> Value {
    serde_json::from_str(&project.read(file)).unwrap()
}

#[test]
fn each_kind_validates_and_the_oracle_recalls_all_of_its_evidence() {
    let project = Project::new();
    for kind in ["memora", "atlas", "subtlememory"] {
        for out in [kind, "again"] {
            project
                .run(&format!("generate {kind} --seed 1 --histories 2 --out {kind}/{out}"))
                .exits(0);
        }
        let set = format!("{kind}/{kind}");
        assert!(files(&project, &set) == files(&project, &format!("{kind}/again")));
        let card = json(&project, &format!("{set}/card.json"));
        assert_eq!(
            json!([card["format_version"], card["seed"], card["made_by"]]),
            json!([1, 1, "template"])
        );
        assert!(project.run(&format!("validate {set}")).exits(0).stdout.ends_with("no faults\n"));

        project.run(&format!("run --benchmark {kind} --path {set} --system oracle")).exits(0);
        let report = project.report(kind);
        let recall = overall(&report, "evidence_recall");
        assert!(recall.iter().all(|score| score["value"] == 100.0), "{recall:?}");
        let scored: u64 = recall.iter().map(|score| score["n"].as_u64().unwrap()).sum();
        assert_eq!(card["counts"]["questions"], scored);
    }
    assert!(!project.path(".memsweep/generated").exists());
}

#[test]
fn kept_replies_give_the_same_bytes_and_the_card_has_their_cost() {
    let server = Server::start(scribe);
    let project = with_provider(&server.url, "");
    project.run(&format!("{WORLD} {CREW} --out one")).exits(0);
    let calls = server.requests().len();
    project.run(&format!("{WORLD} {CREW} --out two")).exits(0);
    assert_eq!(server.requests().len(), calls);
    assert!(files(&project, "one") == files(&project, "two"));

    let card = json(&project, "one/card.json");
    assert_eq!(
        json!([card["made_by"], card["models"]["graders"]]),
        json!(["model", ["p/easy", "p/picky"]])
    );
    assert_eq!(card["cost"]["calls"], calls);
    assert!((number(&card["cost"]["usd"]) - 0.001 * calls as f64).abs() < 1e-9);
    // One grader's no is enough, and the writer is told what it was to.
    let rewrites = asked(&server, "writer")
        .iter()
        .filter(|it| prompt(it).contains("did not say yes to this"))
        .count();
    assert_eq!(asked(&server, "writer").len(), 10 + rewrites);
    assert!(rewrites > 0);
    project.run("validate one").exits(0);
    project.run("status").exits(0);
}

#[test]
fn a_stop_a_failure_and_a_budget_each_lose_no_call() {
    let reference = Server::start(scribe);
    let whole = with_provider(&reference.url, "");
    whole.run(&format!("{WORLD} {CREW} --out set")).exits(0);

    let (served, is_held, is_down) = (
        Arc::new(AtomicUsize::new(0)),
        Arc::new(AtomicBool::new(true)),
        Arc::new(AtomicBool::new(false)),
    );
    let state = (Arc::clone(&served), Arc::clone(&is_held), Arc::clone(&is_down));
    let server = Server::start(move |request| {
        let (served, is_held, is_down) = &state;
        if is_down.load(SeqCst) && request.json["model"] == "picky" {
            return Reply::new(401, "{}");
        }
        if served.fetch_add(1, SeqCst) >= 5 {
            eventually("the test to let go", || (!is_held.load(SeqCst)).then_some(()));
        }
        scribe(request)
    });
    let (project, command) =
        (with_provider(&server.url, "concurrency = 2"), format!("{WORLD} {CREW} --out set"));

    let mut process = project.start(&command);
    eventually("two calls in flight", || (served.load(SeqCst) == 7).then_some(()));
    process.signal("INT");
    eventually("it to hear", || project.read("log").contains("Stopping").then_some(()));
    is_held.store(false, SeqCst);
    assert_eq!((process.wait().code(), served.load(SeqCst)), (Some(3), 7));

    let stderr = project.run(&format!("{command} --budget-usd 0.02")).exits(3).stderr;
    assert!(stderr.contains("is left of the budget") && served.load(SeqCst) == 20, "{stderr}");
    let stderr = project.run(&command).exits(3).stderr;
    assert!(
        stderr.contains("is left of the budget") && served.load(SeqCst) == 20,
        "the cap stands"
    );
    is_down.store(true, SeqCst);
    assert!(
        project.run(&format!("{command} --budget-usd none")).exits(3).stderr.contains("(rejected)")
    );
    assert!(files(&project, "set").is_empty());

    is_down.store(false, SeqCst);
    project.write("set/.unfinished-killed/half.json", "{");
    project.run(&command).exits(0);
    assert_eq!(served.load(SeqCst), reference.requests().len());
    assert!(files(&project, "set") == files(&whole, "set"));
}

#[test]
fn empty_replies_drop_their_sessions_and_are_not_paid_for_again() {
    let server = Server::start(scribe);
    let project = with_provider(&server.url, "");
    for _ in 0..2 {
        let ran = project
            .run(&format!("{WORLD} --providers p.toml --model p/mute --grader p/easy --out set"))
            .exits(1);
        assert!(
            ran.stderr.contains("no question passed") && ran.stderr.contains("0 of 30"),
            "{}",
            ran.stderr
        );
        assert_eq!(server.requests().len(), 30);
    }
    assert!(files(&project, "set").is_empty());
}

#[test]
fn a_grader_that_gives_no_verdicts_is_stopped_early() {
    let server = Server::start(scribe);
    let project = with_provider(&server.url, "concurrency = 1");
    let crew = "--providers p.toml --model p/writer --grader p/vague --rewrites 9";
    let stderr = project.run(&format!("{WORLD} {crew} --out set")).exits(3).stderr;
    assert!(
        stderr.contains("p/vague gave no YES or NO") && stderr.contains("Perhaps."),
        "{stderr}"
    );
    assert_eq!(asked(&server, "vague").len(), 20);
}

#[test]
fn a_kill_leaves_no_charge_for_calls_that_were_waiting_their_turn() {
    let server = Server::start(scribe);
    let (project, command) =
        (with_provider(&server.url, "rpm = 20"), format!("{WORLD} {CREW} --out set"));
    let mut process = project.start(&command);
    eventually("a second call", || (server.requests().len() > 1).then_some(()));
    process.signal("KILL");
    process.wait();
    project.edit("p.toml", "rpm = 20", "");
    let stderr = project.run(&command).exits(0).stderr;
    // One may have been booked in the instant before it was sent.
    let has_taken = |calls| stderr.contains(&format!("has taken {calls} calls"));
    let sent = server.requests().len();
    assert!(has_taken(sent) || has_taken(sent + 1), "{sent}: {stderr}");
}

#[test]
fn the_sheet_marks_what_must_be_forgotten_and_shows_where_it_was_withdrawn() {
    let project = Project::new();
    project.write("said.toml", "[lists]\ndelete_task = ['Withdrawn: {task}.']");
    project.run("generate memora --seed 1 --histories 1 --pools said.toml --out set").exits(0);
    let sheet = project.read("set/review.csv");
    let mut rows = csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap);
    let row = rows.find(|row| &row[2] == "activity_todos").unwrap();
    let forgotten = row[5].lines().filter(|line| line.starts_with("Must be answered NO"));
    let tasks: Vec<_> = forgotten.map(|line| line.split('"').nth(1).unwrap()).collect();
    assert!(!tasks.is_empty() && tasks.len() < row[5].lines().count());
    assert!(tasks.iter().all(|task| row[6].contains(&format!("Withdrawn: {task}."))), "{row:?}");
}

#[needs("python3")]
#[test]
fn calls_keep_to_the_providers_limits() {
    let sim = Simulator::start("--rpm 600 --concurrency 2");
    let project = with_provider(&sim.url, "rpm = 600\nconcurrency = 2");
    // Its replies are no dialogue, so each session is tried twice and dropped.
    project.run(&format!("{WORLD} {CREW} --rewrites 1 --out set")).exits(1);
    assert_eq!((sim.count("calls"), sim.count("refused")), (20, 0));
}

#[test]
fn own_pools_and_records_are_used_and_stay_text() {
    let project = Project::new();
    project.write("pools.toml", "[[personas]]\nname = 'sweep'\nrole = 'a chimney sweep'");
    let facts = json!([
        { "text": "Gate {a} opens at nine", "answer": "nine", "condition": "in summer" },
        { "text": "Gate {a} opens at ten", "answer": "ten", "condition": "in winter" },
    ]);
    let record = json!({ "subtype": "context", "topic": "Gates", "question": "=When does {a} open?", "facts": facts });
    let thin = json!({ "subtype": "K>1", "topic": "Gates", "question": "Why?", "facts": [] });
    let astray = json!({ "subtype": "any_one", "topic": "Gates", "question": "When?", "facts": facts, "answer": "six", "wrong_answers": ["two"] });
    project.write("records.jsonl", format!("{record}\n{thin}\n{astray}"));
    let flags =
        "--seed 1 --histories 1 --cases 1 --pools pools.toml --records records.jsonl --out set";
    let stderr = project.run(&format!("generate subtlememory {flags}")).exits(0).stderr;
    assert!(stderr.contains("records.jsonl:2:1: it needs two facts or more"), "{stderr}");
    assert!(stderr.contains("records.jsonl:3:1: its facts must point to its `answer`"), "{stderr}");

    let case = &json(&project, "set/persona_0/bench_instances.json")[1];
    let queries = column(case["qas"].as_array().unwrap(), "query");
    assert_eq!(
        queries,
        json!(["=When does {a} open in summer?", "=When does {a} open in winter?"])
    );
    assert!(case["persona_str"].as_str().unwrap().contains("a chimney sweep"));
    assert!(project.read("set/review.csv").contains(",'=When does {a} open in winter?,"));
}

#[test]
fn bad_input_is_named_before_any_call_and_no_folder_is_touched() {
    let server = Server::start(scribe);
    let project = with_provider(&server.url, "");
    project.write("mine/notes.txt", "mine");
    project.write("path.toml", "[[personas]]\nname = '../up'\nrole = 'x'");
    project.write("typo.toml", "[lists]\ngreetings = ['{surname}']");
    project.write("few.toml", "[lists]\nfirst_names = ['Ann']");
    project.write("spare.toml", "[lists]\nlog_step = ['{amount}']");
    project.write("twice.toml", "expenses = [\n{name = 'tea', per_week = 1, dollars = [1, 2]},\n{name = 'Tea', per_week = 1, dollars = [1, 2]}]");
    let taste = "{name = 't', list = 'drinks', wording = '{cups|pots} of {item}', question = '?'}";
    project.write(
        "loose.toml",
        format!("interests = [{{name = 'i', question = '?', tastes = [{taste}]}}]"),
    );
    let facts = "facts = [['a', 'lives in', 'b', 'a lives in b']]";
    project.write(
        "words.toml",
        format!("[[threads]]\npillar = 'world_modeling'\ncast = {{}}\nprobes = []\n{facts}"),
    );
    project.write("blind.jinja", "{{ question }}");
    let cases = [
        ("--out mine", "mine: the folder is not empty"),
        ("--out set --pools path.toml", "path.toml:1:1: a persona's name is"),
        ("--out set --pools typo.toml", "did you mean `surnames`?"),
        ("--out set --pools few.toml", "the list `first_names` has too few values"),
        ("--out set --pools spare.toml", "did you mean `log_steps`?"),
        ("--out set --pools twice.toml", "twice.toml:3:1: `Tea` is blank, or listed twice"),
        ("--out set --pools loose.toml", "has `{item}`, and no other gap"),
        ("--out set --pools words.toml", "`lives in` is not one word"),
        ("--out set --horizon hard", "--horizon: unknown horizon `hard`"),
        ("--out set --writer-prompt blind.jinja", "blind.jinja: the template never uses `context`"),
        ("--out set --grader q/x", "--grader: unknown provider `q`"),
    ];
    for (flags, message) in cases {
        let stderr = project.run(&format!("{WORLD} {CREW} {flags}")).exits(2).stderr;
        assert!(stderr.contains(message), "{flags}: {stderr}");
    }
    assert!(server.requests().is_empty());
    assert_eq!(files(&project, "mine").into_values().collect::<Vec<_>>(), ["mine"]);
}
