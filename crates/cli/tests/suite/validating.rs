//! `validate`, on the real data and on generated sets with one thing broken.

use std::collections::BTreeMap;

use memsweep_testkit::{needs, shared};
use serde_json::{Value, json};

use crate::project::Project;

/// How many faults there are of each kind.
fn faults(project: &Project, path: &str) -> Value {
    let ran = project.run(&format!("validate {path} --json"));
    let mut counts = BTreeMap::<String, usize>::new();
    for fault in ran.json()["faults"].as_array().unwrap() {
        *counts.entry(fault["kind"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    ran.exits(i32::from(!counts.is_empty()));
    json!(counts)
}

#[needs("shared", "xz")]
#[test]
fn the_published_data_has_its_known_faults() {
    let (shared, project) = (shared(), Project::new());
    let of = |name: &str| faults(&project, shared.join("datasets").join(name).to_str().unwrap());
    // The complex worlds have 149 and 7 of them. A simple one has a reply that was cut and padded.
    assert_eq!(of("atlas"), json!({ "stub_session": 150, "internal_id": 9 }));
    assert_eq!(of("subtlememory-excerpt"), json!({}));
    project.unpack_memora();
    // Fourteen questions on overspending, one history that lacks a session, and one coffee in three sums twice.
    assert_eq!(
        faults(&project, "memora"),
        json!({ "flagged": 15, "repeated_criterion": 25, "wrong_sum": 3 })
    );
}

/// A change to a file, and the faults that it should bring.
type Change<'a> = (&'a dyn Fn(&mut Value), Value);

/// Generates a set, and makes each change in turn to one of its files.
fn after_changes(generate: &str, file: &str, changes: &[Change<'_>]) {
    let project = Project::new();
    project.write("one.toml", "[[personas]]\nname = 'ada'\nrole = 'a clerk'");
    project
        .run(&format!("generate {generate} --seed 1 --histories 1 --pools one.toml --out set"))
        .exits(0);
    // Or else a history that is unreadable would also be missed from its counts.
    std::fs::remove_file(project.path("set/card.json")).unwrap();
    let file = format!("set/{file}");
    let sound: Value = serde_json::from_str(&project.read(&file)).unwrap();
    for (change, expected) in changes {
        let mut broken = sound.clone();
        change(&mut broken);
        project.write(&file, broken.to_string());
        assert_eq!(faults(&project, "set"), *expected);
    }
}

fn first_with<'a>(list: &'a mut Value, key: &str, start: &str) -> &'a mut Value {
    list.as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|it| it[key].as_str().unwrap().starts_with(start))
        .unwrap()
}

#[test]
fn a_figure_is_followed_from_its_sessions_to_its_criterion() {
    fn total(file: &mut Value) -> &mut Value {
        first_with(&mut file["questions"]["reasoning"], "question_id", "activity_total")
    }
    fn first_item(file: &mut Value) -> &mut Value {
        let lists = total(file)["memory_evidence"].as_object_mut().unwrap().values_mut();
        &mut lists.into_iter().find(|value| value.is_array()).unwrap()[0]
    }
    let reword = |file: &mut Value| {
        total(file)["evaluation"]["evaluation_questions"][0]["evaluation_question"] =
            json!("Is it $1?");
    };
    let leak = |file: &mut Value| {
        let question =
            first_with(&mut file["questions"]["remembering"], "question_id", "activity_todos");
        question["question"] = question["memory_evidence"]["remaining_tasks"][0]["value"].clone();
    };
    let flip = |file: &mut Value| {
        let goal = first_with(&mut file["questions"]["reasoning"], "question_id", "goal");
        let is_met = &mut goal["memory_evidence"]["goal_status"]["is_goal_met"];
        *is_met = json!(*is_met == false);
    };
    let stray = |file: &mut Value| {
        let question =
            first_with(&mut file["questions"]["remembering"], "question_id", "activity_todos");
        question["memory_evidence"]["remaining_tasks"][0]["value"] = json!("tame a lion");
    };
    after_changes(
        "memora",
        "weekly/ada/evaluation_questions_ada.json",
        &[
            (&|file| first_item(file)["amount"] = json!(0.01), json!({ "wrong_sum": 2 })),
            (&|file| first_item(file)["session_id"] = json!(9999), json!({ "unreadable": 1 })),
            (
                &|file| total(file)["evaluation"]["memory_presence_questions"] = json!(9),
                json!({ "wrong_count": 1 }),
            ),
            (&flip, json!({ "wrong_key": 1 })),
            (&stray, json!({ "unsupported": 1 })),
            (&reword, json!({ "wrong_key": 1 })),
            (&leak, json!({ "leak": 1 })),
        ],
    );
}

#[test]
fn a_world_is_checked_for_ids_evidence_and_leaks() {
    fn short(world: &mut Value) -> &mut Value {
        first_with(&mut world["probes"], "answer_type", "short_answer")
    }
    after_changes(
        "atlas --horizon simple",
        "simple_test_set/benchmark_simple_001.json",
        &[
            (
                &|world| world["probes"][1]["id"] = world["probes"][0]["id"].clone(),
                json!({ "unreadable": 1 }),
            ),
            (
                &|world| short(world)["gold_answer"]["supporting_sessions"] = json!(["x"]),
                json!({ "unreadable": 1 }),
            ),
            (
                &|world| short(world)["gold_answer"]["text"] = json!("Zanzibar"),
                json!({ "unsupported": 1 }),
            ),
            (
                &|world| short(world)["question"] = short(world)["gold_answer"]["text"].clone(),
                json!({ "leak": 1 }),
            ),
            (&|world| world["num_probes"] = json!(1), json!({ "wrong_count": 1 })),
        ],
    );
}

#[test]
fn a_case_is_checked_for_evidence_and_a_key_at_odds_with_itself() {
    let both = |cases: &mut Value| {
        cases[0]["qas"][0]["incorrect_answers"][0] =
            cases[0]["qas"][0]["correct_answers"][0].clone();
    };
    after_changes(
        "subtlememory --cases 2",
        "persona_0/bench_instances.json",
        &[
            (
                &|cases| cases[0]["session_ids"][0] = cases[1]["session_ids"][0].clone(),
                json!({ "unsupported": 1 }),
            ),
            (
                &|cases| cases[0]["instance_id"] = cases[1]["instance_id"].clone(),
                json!({ "repeated_id": 1 }),
            ),
            (&both, json!({ "wrong_key": 1 })),
        ],
    );
}

#[test]
fn a_session_that_says_too_little_and_a_missing_history_are_found() {
    let cut = |sessions: &mut Value| sessions[0]["history"].as_array_mut().unwrap().truncate(2);
    after_changes(
        "subtlememory --cases 2",
        "persona_0/history_sessions.json",
        &[(&cut, json!({ "stub_session": 1 }))],
    );

    let project = Project::new();
    project.write("one.toml", "[[personas]]\nname = 'ada'\nrole = 'a clerk'");
    project.run("generate memora --seed 1 --histories 2 --pools one.toml --out set").exits(0);
    std::fs::remove_dir_all(project.path("set/weekly/ada.2")).unwrap();
    assert_eq!(faults(&project, "set"), json!({ "wrong_count": 1 }));

    for file in std::fs::read_dir(project.path("set/weekly/ada/conversations")).unwrap() {
        let file = file.unwrap().path();
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace('$', "$9")).unwrap();
    }
    assert!(faults(&project, "set")["wrong_sum"].is_number());
}

/// Each shortcut of a set, by its rule and target.
fn shortcuts(project: &Project, path: &str) -> Value {
    let found: Value =
        serde_json::from_str(&project.run(&format!("validate {path} --json")).stdout).unwrap();
    let named =
        |it: &Value| (format!("{} {}", it["rule"], it["target"]).replace('"', ""), it.clone());
    Value::Object(found["shortcuts"].as_array().unwrap().iter().map(named).collect())
}

#[test]
fn one_word_that_marks_a_relation_is_found_among_the_small_talk() {
    let project = Project::new();
    project.run("generate subtlememory --seed 1 --histories 3 --out set").exits(0);
    for persona in 0..3 {
        let [cases, sessions] = ["bench_instances", "history_sessions"]
            .map(|it| format!("set/persona_{persona}/{it}.json"));
        let [cases, mut all] = [&cases, &sessions]
            .map(|it| serde_json::from_str::<Vec<Value>>(&project.read(it)).unwrap());
        for case in cases.iter().filter(|it| it["relation_type"] == "contradictory") {
            let session =
                all.iter_mut().find(|it| it["session_id"] == case["session_ids"][1]).unwrap();
            session["history"][0]["content"] = json!("Nevermore.");
        }
        project.write(&sessions, json!(all).to_string());
    }
    let found = &shortcuts(&project, "set")["classifier relation"];
    assert!(found["accuracy"].as_f64() > Some(55.0) && found["chance"] == 33.3, "{found}");
    assert_eq!(found["cues"][0], "nevermore");
    assert!(project.run("validate set").exits(0).stdout.contains("nevermore"));
}

#[test]
fn the_longest_option_and_the_latest_mention_are_scored_with_ties_as_guesses() {
    let project = Project::new();
    let question = |choices: Value, answer| json!({ "question": "Where?", "choices": choices, "answer": answer });
    let questions = [
        question(json!(["Oslo", "Valparaiso"]), "Oslo"),
        question(json!(["Oslo", "Lima"]), "Lima"),
        question(json!(["Rome", "Timbuktu", "Bern", "Graz"]), "Timbuktu"),
    ];
    let sessions = ["I live in Lima, not Valparaiso.", "Now it is Oslo."]
        .map(|it| json!({ "messages": [{ "role": "user", "content": it }] }));
    project.write("own/sessions.jsonl", sessions.map(|it| format!("{it}\n")).concat());
    project.write("own/questions.jsonl", questions.map(|it| format!("{it}\n")).concat());
    let found = shortcuts(&project, "own");
    let figures =
        |rule: &str| json!([found[rule]["n"], found[rule]["accuracy"], found[rule]["chance"]]);
    assert_eq!(figures("longest_option option"), json!([3, 50.0, 41.7]));
    assert_eq!(figures("latest_mention option"), json!([2, 50.0, 50.0]));
    assert_eq!(found.as_object().unwrap().len(), 2);
}

#[test]
fn a_folder_with_no_data_is_bad_input() {
    let project = Project::new();
    project.write("empty/notes.txt", "");
    assert!(
        project.run("validate empty").exits(2).stderr.contains("found no benchmark's data here")
    );
    assert!(project.run("validate nowhere").exits(2).stderr.contains("nowhere"));
}
