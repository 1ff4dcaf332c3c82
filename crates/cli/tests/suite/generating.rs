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
fn each_kind_validates_and_its_card_has_the_scores_that_a_sweep_gives() {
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
        assert!(project.run(&format!("validate {set}")).exits(0).stdout.contains("; no faults\n"));

        project.run(&format!("run --benchmark {kind} --path {set} --system oracle")).exits(0);
        let report = project.report(kind);
        let recall = overall(&report, "evidence_recall");
        assert!(recall.iter().all(|score| score["value"] == 100.0), "{recall:?}");
        let scored: u64 = recall.iter().map(|score| score["n"].as_u64().unwrap()).sum();
        assert_eq!(card["counts"]["questions"], scored);
        assert_eq!(card["difficulty"]["baselines"]["oracle"]["evidence_recall"], 100.0);

        project
            .run(&format!("run --name k{kind} --benchmark {kind} --path {set} --system bm25"))
            .exits(0);
        let report = project.report(&format!("k{kind}"));
        let recall = overall(&report, "evidence_recall");
        let sum: f64 = recall.iter().map(|it| number(&it["value"]) * number(&it["n"])).sum();
        let on_card = number(&card["difficulty"]["baselines"]["bm25"]["evidence_recall"]);
        assert!((sum / scored as f64 - on_card).abs() < 0.06, "{recall:?} {on_card}");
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
fn a_model_writes_subtlememorys_facts_and_questions_and_an_embedder_drops_the_alike() {
    // The texts on herons have the vector of those about the user, and the rest one at right angles.
    let server = Server::start(|request| {
        let Some(texts) = request.json["input"].as_array() else { return scribe(request) };
        let is_near = |text: &str| text.contains(" said: ") || text.contains("herons");
        let row = |it: &Value| json!({ "embedding": if is_near(it.as_str().unwrap()) { [1, 0] } else { [0, 1] } });
        Reply::new(200, json!({ "data": texts.iter().map(row).collect::<Value>() }).to_string())
    });
    let project = with_provider(&server.url, "");
    let record = |about: &str| {
        let facts = ["two", "six"]
            .map(|it| json!({ "text": format!("There are {it} {about}"), "answer": it, "condition": "" }));
        json!({ "subtype": "contradictory", "topic": about, "question": format!("How many {about}?"), "facts": facts })
    };
    project.write("records.json", json!([record("herons"), record("gates")]).to_string());
    let command = "generate subtlememory --seed 1 --histories 1 --cases 6 --records records.json \
        --providers p.toml --model p/writer --grader p/easy --embedder p/vectors";
    project.run(&format!("{command} --out one")).exits(0);
    let calls = server.requests().len();
    project.run(&format!("{command} --out two")).exits(0);
    assert!(server.requests().len() == calls && files(&project, "one") == files(&project, "two"));

    let cases = json(&project, "one/persona_0/bench_instances.json");
    let cases = cases.as_array().unwrap();
    assert_eq!((cases.len(), &cases[6]["topic"]), (7, &json!("gates")));
    for case in cases {
        assert!(case["facts"][1].as_str().unwrap().starts_with("Written anew: "), "{case}");
        assert!(case["qas"][0]["query"].as_str().unwrap().starts_with("What of x"), "{case}");
    }
    assert_eq!(json(&project, "one/card.json")["models"]["embedder"], "p/vectors");
    project.run("validate one").exits(0);

    let mute = command.replace("p/writer", "p/mute");
    assert!(project.run(&format!("{mute} --out none")).exits(1).stderr.contains("0 of 21"));
}

#[test]
fn the_public_seed_sets_are_read_in_their_own_formats() {
    let project = Project::new();
    let steps = json!([{ "question": "Who built Orm?", "answer": "Ada" }, { "question": "#1 >> birthplace", "answer": "Kell" }]);
    let musique = json!({ "question": "Where is Orm's builder from?", "answer": "Kell", "question_decomposition": steps, "paragraphs": [{ "title": "Tull" }] });
    let part =
        |question, answer| json!({ "question": question, "answer": answer, "decomposition": [] });
    let parts = [
        part("Which towers are there?", json!(["Eb", "Fo"])),
        part("How tall is Eb?", json!(31)),
        part("How tall is Fo?", json!(4.5)),
    ];
    let fan_out = json!([{ "question": "How tall is each tower?", "answer": { "Fo": 4.5, "Eb": 31 }, "decomposition": parts }]);
    let readings = json!([{ "question": "When did it open to cars?|x", "answer": ["1901"] }, { "question": "To carts?", "answer": ["1901"] }, { "question": "To trams?", "answer": ["1950"] }]);
    let ambig = json!([{ "question": "When did Gil open?", "annotations": [{ "answer": ["1901"] }, { "qaPairs": readings }] }]);
    let qacc = r#"[{"question": "Who won?", "contexts": ["Ivo won.", "Jo or Ivo won.", "Victory belonged to Ivo."],
        "firstAnswer": "Ivo", "secondAnswer": "Jo", "thirdAnswer": NaN, "correctAnswer": "Ivo ", "ambigqa_answer": ["Ivo"]},
        {"question": "Who lost?", "contexts": ["Al lost.", "It was Al."], "firstAnswer": "Al",
        "secondAnswer": "Bo", "thirdAnswer":NaN, "correctAnswer": "Al", "ambigqa_answer": ["Bo"]}]"#;
    for (name, text) in [
        ("a", musique.to_string()),
        ("b", fan_out.to_string()),
        ("c", ambig.to_string()),
        ("d", qacc.into()),
    ] {
        project.write(name, text);
    }
    let records = "--records a --records b --records c --records d";
    project
        .run(&format!("generate subtlememory --seed 1 --histories 1 --cases 5 {records} --out set"))
        .exits(0);

    let cases = json(&project, "set/persona_0/bench_instances.json");
    assert!(!cases.to_string().contains("Who lost?"));
    let read = |set: &str| {
        let case = cases.as_array().unwrap().iter().find(|it| it["topic"] == set).unwrap();
        let asked = case["qas"].as_array().unwrap().last().unwrap();
        json!([case["facts"][1], asked["correct_answers"][0], asked["incorrect_answers"][0]])
    };
    assert_eq!(read("MuSiQue"), json!(["Ada, birthplace: Kell.", "Kell", "Ada"]));
    assert_eq!(
        read("FanOutQA"),
        json!(["The answer to \"How tall is Eb?\" is 31.", "Eb: 31; Fo: 4.5", "Only Eb: 31"])
    );
    let sense = "The answer to \"When did Gil open?\" is 1950 in the sense of \"To trams?\".";
    assert_eq!(read("AmbigQA"), json!([sense, "1950", "1901"]));
    assert_eq!(read("QACC"), json!(["Victory belonged to Ivo.", "Ivo", "Jo"]));
}

#[test]
fn a_report_shows_score_against_length() {
    let project = Project::new();
    let table = |tokens| {
        project.run(&format!("{WORLD} --tokens {tokens} --out {tokens}")).exits(0);
        format!("[[benchmarks]]\nname = 'atlas'\nlabel = 'at-{tokens}'\npath = '{tokens}'\n")
    };
    project.write("s.toml", ["10k", "0.1M"].map(table).concat() + "[[systems]]\nname = 'bm25'");
    project.run("run s.toml").exits(0);
    let report = project.report("s");
    let recall = overall(&report, "evidence_recall");
    let [short, long] = ["at-10k", "at-0.1M"]
        .map(|label| recall.iter().find(|it| it["benchmark"] == label).unwrap());
    assert!(
        short["n"] == long["n"] && number(&short["value"]) > number(&long["value"]),
        "{recall:?}"
    );

    let stderr = project.run(&format!("{WORLD} --tokens 1k --out uncut")).exits(0).stderr;
    assert!(stderr.contains("already longer"), "{stderr}");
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
    project.write("mute.toml", "[[voices]]\nname = 'v'\nlists.asking = ['Well?']");
    let facts = "facts = [['a', 'not in', 'b', 'a has left']]";
    project.write(
        "not.toml",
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
        ("--out set --pools mute.toml", "`Well?` leaves out `{turn}`"),
        ("--out set --pools not.toml", "`not in` matches no earlier fact"),
        ("--out set --tokens 11m", "from 1k to 10m"),
        ("--out set --tokens 1,5m", "from 1k to 10m"),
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
