//! Every fault in the data is refused, with its place and cause.

use std::fs;

use serde_json::json;

use crate::fixtures::{
    CASES, CHATS, Data, QUESTIONS, SESSION, WORLD, memora_question, only, refuses,
};

#[test]
fn broken_json() {
    let data = Data::atlas();
    let at = |place| format!("{WORLD}:{place}: ");
    refuses(data.write(WORLD, "{\n \"sessions\": [{\"id\": \"a"), &at("2:23"), "JSON is cut off");
    refuses(data.write(WORLD, ""), &at("1:1"), "the file is empty");
    refuses(data.write(WORLD, "{'a'}"), &at("1:2"), "not valid JSON: key must be a string");
    refuses(data.write(WORLD, "7"), &at("1:1"), "expected a world, as an object");
    refuses(data.write(WORLD, b"\n\"caf\xe9\""), WORLD, "line 2 is not valid UTF-8");
}

#[test]
fn wrong_values() {
    for (data, file, old, new, cause) in [
        (Data::memora(), SESSION, "\"Hello.\"", "7", "conversation[0].message: invalid type"),
        (Data::memora(), SESSION, "\"date\"", "\"day\"", "missing key `date`"),
        (Data::memora(), SESSION, "2025-06-01", "01/06/2025", "date: `01/06/2025` is not a date"),
        (Data::memora(), SESSION, "ai_agent", "bot", "[0].speaker: unknown value `bot`"),
        (Data::memora(), QUESTIONS, "recommending", "recomending", "did you mean `recommending`?"),
        (Data::memora(), QUESTIONS, "\"no\"", "\"maybe\"", "unknown value `maybe`"),
        (Data::atlas(), WORLD, "abstain", "essay", "probes[1].answer_type: unknown value"),
        (Data::atlas(), WORLD, "Ann Lee", " ", "gold_answer.text: the text is empty"),
        (Data::subtlememory(), CHATS, "assistant", "system", "role: unknown value `system`"),
        (Data::subtlememory(), CASES, "\"qas\"", "\"qa\"", "[0]: missing key `qas`"),
    ] {
        refuses(data.replace(file, old, new), &format!("{file}:"), cause);
    }
}

#[test]
fn ids_used_twice() {
    let data = Data::memora();
    let again = "weekly/ada/conversations/session_0009.json";
    refuses(data.write(again, data.text(SESSION)), again, &format!("`2` is also in {SESSION}"));
    let place = format!("{WORLD} at probes[1]");
    refuses(Data::atlas().replace(WORLD, "p2", "p1"), &place, "two questions have the id `p1`");
    refuses(Data::subtlememory().replace(CHATS, "other", "ctr-s1"), CHATS, "`ctr-s1` is also in");
}

#[test]
fn evidence_that_is_not_there() {
    let data = Data::memora();
    fs::remove_file(data.path("weekly/ada/conversations/session_0006.json")).unwrap();
    refuses(&data, &format!("{QUESTIONS} at questions.recommending[0]"), "names session `6`");
    let place = format!("{CASES} at [0].qas[0]");
    refuses(Data::subtlememory().replace(CHATS, "ctr-s1", "x"), &place, "names session `ctr-s1`");
}

#[test]
fn half_a_history() {
    for (data, part, place, cause) in [
        (Data::memora(), QUESTIONS, "weekly/ada", "`evaluation_questions_ada.json` is missing"),
        (Data::memora(), "weekly/ada/conversations", "weekly/ada", "`conversations` is missing"),
        (Data::subtlememory(), CHATS, "persona_0", "`history_sessions.json` is missing"),
        (Data::subtlememory(), CASES, "persona_0", "`bench_instances.json` is missing"),
    ] {
        refuses(data.rename(part, ".gone"), place, cause);
    }
    refuses(Data::subtlememory().write(CHATS, "[]"), CHATS, "has no sessions");
    refuses(Data::subtlememory().write(CASES, "[]"), CASES, "has no questions");
}

#[test]
fn a_question_that_cannot_be_judged() {
    let questions = json!({ "questions": { "reasoning": [memora_question("q", 0, 0)] } });
    refuses(Data::memora().put(QUESTIONS, &questions), QUESTIONS, "has no criteria");
    let data = Data::subtlememory();
    data.replace(CASES, "Unclear.", "").replace(CASES, "They  conflict.", " ");
    refuses(&data, CASES, "has no correct answer");
}

#[test]
fn two_files_where_one_belongs() {
    let data = Data::memora();
    let rival = "weekly/ada/evaluation_questions_bob.json";
    refuses(data.write(rival, data.text(QUESTIONS)), rival, "cannot tell whether to read this or");
}

#[test]
fn no_data() {
    for benchmark in memsweep_benchmarks::all() {
        let data = Data::empty(benchmark.about().name);
        refuses(&data, "", "found no data for this benchmark here; expected files such as");
        let error = data.select("absent", &only(&[], &[])).unwrap_err();
        assert!(error.starts_with("absent: cannot be read"), "{error}");
    }
    let error = Data::memora().select("", &only(&["weekly", "monthly"], &[])).unwrap_err();
    assert!(error.contains("found no data for horizon `monthly`"), "{error}");
}

#[test]
fn files_past_the_limits() {
    let nested = |depth| {
        let data = Data::atlas();
        let ignored = format!(r#""x": {}"[\"["{}, "probes""#, "[".repeat(depth), "]".repeat(depth));
        data.replace(WORLD, r#""probes""#, &ignored);
        data
    };
    assert_eq!(nested(63).histories().len(), 1);
    refuses(&nested(64), &format!("{WORLD}:2:71"), "nests more than 64 levels deep");

    let data = Data::atlas();
    fs::File::create(data.path(WORLD)).unwrap().set_len((256 << 20) + 1).unwrap();
    refuses(&data, WORLD, "larger than 256 MB");
}

#[cfg(unix)]
#[test]
fn a_named_pipe_does_not_block() {
    let data = Data::atlas();
    let pipe = |file| std::process::Command::new("mkfifo").arg(data.path(file)).status().unwrap();
    assert!(pipe("simple_test_set/stray.json").success());
    assert_eq!(data.histories().len(), 1);
    assert!(pipe("simple_test_set/benchmark_b.json").success());
    refuses(&data, "simple_test_set/benchmark_b.json", "not a regular file");
}
