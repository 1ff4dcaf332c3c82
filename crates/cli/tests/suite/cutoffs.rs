//! Questions asked in mid-history, of every kind of system. Each message is a word of its own.

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_testkit::{Fate, MemoryService, Server, eventually, needs};
use serde_json::json;

use crate::bridge::python;
use crate::project::Project;
use crate::stand_in::{self, asked, prompt};

const SESSIONS: usize = 3;
const MESSAGES: usize = 4;
const QUESTIONS: usize = 5;
const LOCAL: &str = "[[systems]]\nname = 'bm25'\n[[systems]]\nname = 'full-context'\n\
    [[systems]]\nname = 'oracle'\n[[systems]]\nname = 'naive-rag'\noptions.model = 'p/embedder'\n";

/// One history for each seed, with cut-offs drawn from it. A question says how many messages it may see.
fn project(seeds: usize, reader: &Server, systems: impl Fn(&Project) -> String) -> Project {
    let (project, mut sessions, mut questions) = (Project::new(), String::new(), String::new());
    for seed in 0..seeds {
        for session in 0..SESSIONS {
            let message = |n| json!({"role": "user", "content": format!("topic word-{}-h{seed}", session * MESSAGES + n)});
            let messages = (1..=MESSAGES).map(message).collect_vec();
            sessions += &(json!({"history": seed, "messages": messages}).to_string() + "\n");
        }
        for number in 0..QUESTIONS {
            let draw =
                usize::from(Key::of("cut-off", &(seed, number)).0[0]) % (SESSIONS * MESSAGES);
            let draw = if number == 0 { SESSIONS * MESSAGES - 1 } else { draw };
            let question = json!({
                "history": seed, "question": format!("Which topic, h{seed} q{number} seen-{}-?", draw + 1),
                "answer": "x", "evidence": [draw / MESSAGES + 1],
                "after_session": draw / MESSAGES + 1, "after_message": draw % MESSAGES + 1,
            });
            questions += &(question.to_string() + "\n");
        }
    }
    project.write("data/sessions.jsonl", sessions);
    project.write("data/questions.jsonl", questions);
    let benchmark = "[[benchmarks]]\nname = 'custom'\npath = 'data'\njudges = 'builtin/rules'";
    project.sweep(
        "",
        &reader.url,
        &format!("pricing = 'free'\n{benchmark}\n{}", systems(&project)),
    );
    project
}

fn hosted(services: &[MemoryService]) -> String {
    let table = |(n, MemoryService { system, self_hosted, server, .. }): (
        usize,
        &MemoryService,
    )| {
        format!(
            "[providers.h{n}]\nbase_url = '{}'\napi_key_env = ''\nindex_timeout = '10s'\npricing = 'free'\n\
             [[systems]]\nname = '{system}'\nlabel = 'h{n}'\n\
             options = {{ provider = 'h{n}', self_hosted = {self_hosted} }}\n",
            server.url
        )
    };
    services.iter().enumerate().map(table).collect()
}

fn bridged(project: &Project) -> String {
    project.write("cutoffs.py", include_str!("cutoffs.py"));
    let table = |class: &str| {
        let (log, python) = (project.path(class), python());
        format!(
            "[[systems]]\nname = '{}'\nmodule = 'cutoffs:{class}'\npython = '{python}'\noptions.log = '{}'\n",
            class.to_lowercase(),
            log.display()
        )
    };
    table("InState") + &table("AtService")
}

fn hindsight() -> Vec<MemoryService> {
    MemoryService::start_all().into_iter().filter(|it| it.system == "hindsight").collect()
}

fn numbers(text: &str, mark: &str) -> Vec<usize> {
    text.split(mark).skip(1).map(|rest| rest.split('-').next().unwrap().parse().unwrap()).collect()
}

/// Every prompt has the message just before its question, and none after it.
#[track_caller]
fn assert_cut_off(reader: &Server) {
    let prompts = asked(reader, "reader").iter().map(prompt).collect_vec();
    assert!(prompts.len() >= QUESTIONS);
    for prompt in prompts {
        assert_eq!(
            numbers(&prompt, "word-").into_iter().max(),
            numbers(&prompt, "seen-").pop(),
            "{prompt}"
        );
    }
}

fn assert_written_once(service: &MemoryService, histories: usize) {
    assert_eq!(service.namespaces().len(), histories, "{}", service.system);
    for writes in service.searched() {
        let text = writes.iter().flat_map(|write| &write.texts).join(" ");
        assert_eq!(
            numbers(&text, "word-"),
            (1..=SESSIONS * MESSAGES).collect_vec(),
            "{}",
            service.system
        );
    }
}

#[needs("python3")]
#[test]
fn no_system_of_any_kind_sees_past_a_cut_off_and_each_is_given_a_message_once() {
    let (reader, services, seeds) = (stand_in::start(), MemoryService::start_all(), 3);
    let project = project(seeds, &reader, |it| [LOCAL, &bridged(it), &hosted(&services)].concat());
    let report = project.run("run s.toml --format json").exits(0).json();
    assert_cut_off(&reader);
    for service in &services {
        assert_written_once(service, seeds);
    }
    let messages = seeds * SESSIONS * MESSAGES;
    for log in ["InState", "AtService"].map(|log| project.read(log)) {
        assert_eq!((log.lines().count(), log.lines().unique().count()), (messages, messages));
    }
    let embedded = asked(&reader, "embedder").iter().map(prompt).join("\n");
    assert_eq!(numbers(&embedded, "word-").len(), messages);

    let requests: usize = services.iter().map(|it| it.server.requests().len()).sum();
    let pooled = crate::project::pooled_by(&report, &[]);
    assert_eq!(pooled[0]["paid_calls"], requests + reader.requests().len());
    assert_eq!(project.run("plan s.toml --json").exits(0).json()["calls"], 0);
    project.run("bundle s --out s.bundle").exits(0);
    project.run("verify s.bundle").exits(0);
}

#[needs("python3")]
#[test]
fn a_memory_at_a_service_is_built_again_for_new_questions_about_its_past() {
    let (reader, services) = (stand_in::start(), hindsight());
    let project = project(1, &reader, |it| bridged(it) + &hosted(&services));
    project.run("run s.toml").exits(0);
    project.run("run s.toml --top-k 19").exits(0);
    assert_cut_off(&reader);
    assert_written_once(&services[0], 2);
    let added = ["InState", "AtService"].map(|log| project.read(log).lines().count());
    assert_eq!(added, [1, 2].map(|times| times * SESSIONS * MESSAGES));
}

#[test]
fn a_kill_during_any_write_changes_nothing() {
    for write in 2..=4 {
        let (reader, services) = (stand_in::start(), hindsight());
        let project = project(1, &reader, |_| hosted(&services));
        services[0].fate(write, Fate::StoredAndHeld);
        let run = project.start("run s.toml");
        eventually("the write", || (services[0].writes() >= write).then_some(()));
        drop(run);
        services[0].release();
        project.run("run s.toml").exits(0);
        assert_cut_off(&reader);
        assert_written_once(&services[0], 1);
    }
}

#[test]
fn a_sweep_that_lags_behind_another_on_one_memory_scores_nothing_from_it() {
    let (reader, services) = (stand_in::start(), hindsight());
    let project = project(1, &reader, |_| hosted(&services));
    // Both plan on the same build, since its first write is held.
    services[0].fate(1, Fate::StoredAndHeld);
    let mut first = project.start("run s.toml");
    eventually("the first write", || (services[0].writes() == 1).then_some(()));
    let mut second = project.start("run s.toml --name slow --top-k 12,13,14,15,16,17,18,19");
    eventually("the second sweep", || {
        project.run("status slow").stdout.contains("running").then_some(())
    });
    services[0].release();
    assert!(first.wait().success());
    second.wait();
    project.run("run s.toml --name slow --top-k 12,13,14,15,16,17,18,19").exits(0);
    assert_cut_off(&reader);
}

#[needs("python3")]
#[test]
fn a_part_that_fails_counts_as_a_failure_for_the_questions_after_it() {
    let reader = stand_in::start();
    let project = project(1, &reader, bridged);
    project.edit(
        "cutoffs.py",
        "    def add(self, session):\n",
        "    def add(self, session):\n        assert session.id != 2\n",
    );
    project.run("run s.toml").exits(3);
    let rows = project.export("s");
    let failed =
        rows.iter().filter(|row| row["score"].is_null()).map(|row| &row["reason"]).collect_vec();
    assert!(failed.len() > 2 && failed.iter().all(|it| **it == "system_failed"), "{failed:?}");
}

#[test]
fn histories_with_the_same_sessions_take_each_cut_off_together() {
    let (reader, services) = (stand_in::start(), hindsight());
    let project = project(1, &reader, |_| hosted(&services));
    for file in ["data/sessions.jsonl", "data/questions.jsonl"] {
        let twin =
            project.read(file).replace(r#""history":0"#, r#""history":1"#).replace("Which", "What");
        project.write(file, project.read(file) + &twin);
    }
    project.run("run s.toml --run-budget 1").exits(0);
    assert_cut_off(&reader);
    assert_written_once(&services[0], 1);
}

#[test]
fn what_could_give_no_result_is_refused_before_any_call_and_a_sheet_ends_at_the_cut_off() {
    let (reader, services) = (stand_in::start(), hindsight());
    let project = project(1, &reader, |_| hosted(&services));
    assert!(project.run("run s.toml --stages inject").exits(2).stderr.contains("must be searched"));
    let early = r#"{"history": 0, "question": "?", "after_session": 1, "after_message": 2, "#;
    project.write("data/questions.jsonl", format!(r#"{early} "rubric": ["Is kind"]}}"#));
    assert!(project.run("run s.toml").exits(2).stderr.contains("needs a model"));
    assert_eq!(services[0].writes(), 0);

    project.write(
        "data/questions.jsonl",
        format!(r#"{early} "choices": ["Oslo", "Lima"], "answer": "a"}}"#),
    );
    assert!(project.run("run s.toml").exits(0).stdout.contains("pick no option"));
    let sheet = project.run("export s --format questions").exits(0).stdout;
    assert!(numbers(&sheet, "word-") == [1, 2] && sheet.contains("(b) Lima"), "{sheet}");
}
