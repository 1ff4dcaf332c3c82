//! LoCoMo, LongMemEval and a user's own data, from file to report.

use memsweep_testkit::{Server, needs, shared};
use serde_json::{Value, json};

use crate::project::{BM25, Project, column, number, overall};
use crate::stand_in;

#[needs("shared")]
#[test]
fn bm25_finds_most_of_locomos_evidence_with_no_key() {
    let shared = shared();
    let (project, file) = (Project::new(), shared.join("datasets/locomo/locomo10.json"));
    let benchmark = format!("[[benchmarks]]\nname = 'locomo'\npath = '{}'", file.display());
    project.write("s.toml", format!("[answer]\nmodels = []\n{benchmark}\n{BM25}"));
    let report = project.run("run s.toml --format json").exits(0).json();

    let scores = report["scores"].as_array().unwrap().iter();
    let recall: Vec<_> = scores.filter(|score| score["metric"] == "evidence_recall").collect();
    assert_eq!(
        column(recall.clone(), "slice"),
        json!(["all", "adversarial", "multi-hop", "open-domain", "single-hop", "temporal"])
    );
    assert_eq!(column(recall.clone(), "n"), json!([1982, 446, 282, 92, 841, 321]));
    assert_eq!(column(recall.clone(), "not_applicable"), json!([4, 0, 0, 4, 0, 0]));
    let by_turn = number(&overall(&report, "evidence_in_context")[0]["value"]);
    assert!(50.0 < by_turn && by_turn < number(&recall[0]["value"]), "{by_turn}");
    assert_eq!(report["cost"]["calls"], 0);
}

#[test]
fn longmemeval_gives_its_three_figures_and_shows_no_model_a_label() {
    let server = Server::start(|request| match request.json["model"].as_str() {
        Some("judge") if stand_in::prompt(request).contains("Oslo") => stand_in::chat("Yes."),
        Some("judge") => stand_in::chat("No."),
        _ => stand_in::reply(request),
    });
    let instance = |(id, question_type, gold)| {
        json!({
            "question_id": id, "question_type": question_type, "answer": gold,
            "question": "Where do I live?", "question_date": "2023/05/30 (Tue) 23:17",
            "answer_session_ids": ["answer_1"], "haystack_session_ids": ["answer_1"],
            "haystack_dates": ["2023/05/01 (Mon) 09:00"],
            "haystack_sessions": [[{ "role": "user", "content": "I live here.", "has_answer": true }]],
        })
    };
    let instances = [
        ("a", "multi-session", "Oslo"),
        ("b", "multi-session", "Oslo"),
        ("c_abs", "multi-session", "Oslo was never named"),
        ("d", "knowledge-update", "Bergen"),
    ];
    let benchmark = "[[benchmarks]]\nname = 'longmemeval'\npath = 'm.json'\njudges = ['p/judge']";
    let project = Project::with_sweep(&server.url, &format!("{benchmark}\n{BM25}"));
    project.write("m.json", Value::from(instances.map(instance)).to_string());
    let report = project.run("run s.toml --format json").exits(0).json();

    let metrics = ["accuracy", "task_averaged_accuracy", "abstention_accuracy", "recall_all@5"];
    let figures = metrics.map(|metric| overall(&report, metric)[0]);
    assert_eq!(column(figures, "value"), json!([75.0, 50.0, 100.0, 100.0]));
    assert_eq!(column(figures, "n"), json!([4, 4, 1, 3]));
    // The four differ only in their labels, so the reader is asked one and the same thing.
    let [asked] = &stand_in::asked(&server, "reader")[..] else { panic!("one request") };
    assert!(stand_in::prompt(asked).contains("[Session 1 | 2023-05-01T09:00:00]\nUser: I live"));

    let limited = project.run("run s.toml --limit 2 --format json").exits(0).json();
    assert_eq!(overall(&limited, "accuracy")[0]["n"], 2);
}

#[test]
fn a_users_own_data_is_scored_with_no_key_and_needs_a_path() {
    let project = Project::new();
    let session = json!({ "messages": [{ "role": "user", "content": "My dog is called Rex." }] });
    project.write("own/sessions.jsonl", session.to_string());
    let asked = |gold| json!({ "question": "What is my dog called?", "answer": gold });
    project.write("own/questions.jsonl", format!("{}\n{}\n", asked("Rex"), asked("Fido")));

    let run = "run --benchmark custom --system bm25 --model builtin/extractive --format json";
    assert!(project.run(run).exits(2).stderr.contains("`custom` has no download"));
    let report = project.run(&format!("{run} --path own")).exits(0).json();
    assert_eq!(overall(&report, "accuracy")[0]["value"], 50.0);
    assert!(number(&overall(&report, "f1")[0]["value"]) > 0.0);
    let name = report["sweep"].as_str().unwrap();
    assert_eq!(column(&project.export(name), "score"), json!([1.0, 0.0]));
}
