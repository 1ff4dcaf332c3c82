//! What the loaders make of good files, however they were saved.

use memsweep_benchmarks::Selection;
use memsweep_domain::history::{History, Speaker};

use crate::fixtures::{CASES, CHATS, Data, QUESTIONS, SESSION, WORLD, ids, only};

fn names(histories: &[History]) -> Vec<String> {
    histories.iter().map(|history| format!("{}/{}", history.horizon, history.name)).collect()
}

#[test]
fn memora_keeps_the_users_turns_and_numbers_sessions_without_gaps() {
    let history = &Data::memora().histories()[0];
    let third = &history.sessions[2];
    assert_eq!((third.id.0, third.date.as_ref().unwrap().to_string()), (3, "2025-06-01".into()));
    let turns: Vec<_> = third.turns.iter().map(|turn| (turn.speaker, &*turn.text)).collect();
    assert_eq!(turns, [(Speaker::Assistant, "Hello."), (Speaker::User, "Café 4")]);
    assert_eq!(history.questions[0].query.date, "2025-06-07".parse().ok());
}

#[test]
fn outdated_sessions_stated_the_value_in_the_same_stream() {
    let question = Data::memora().question(0);
    assert_eq!(question.evidence, ids(&[5]));
    // Not 2, which is about books, nor 3, which withdrew it once before.
    assert_eq!(question.outdated, ids(&[1, 4]));
}

#[test]
fn current_evidence_is_never_outdated() {
    let data = Data::memora();
    data.replace(QUESTIONS, r#""likes": ["#, r#""session_history": [1], "likes": ["#);
    let question = data.question(0);
    assert_eq!((question.evidence, question.outdated), (ids(&[1, 5]), ids(&[4])));
}

#[test]
fn atlas_keeps_identical_sessions_and_gives_them_no_date() {
    let history = &Data::atlas().histories()[0];
    assert_eq!(
        history.sessions.iter().map(|session| &session.date).collect::<Vec<_>>(),
        [&None; 2]
    );
    assert_eq!(history.questions[1].slices, ["world_modeling", "answer_type:abstain"]);
}

#[test]
fn subtlememory_orders_sessions_and_builds_the_references_ids() {
    let history = &Data::subtlememory().histories()[0];
    let first = &history.sessions[0];
    assert_eq!(first.turns[0].text, "Said at 3.");
    assert_eq!(first.date.as_ref().unwrap().to_string(), "2025-04-01T10:01:36+08:00");
    let question = &history.questions[0];
    assert_eq!(question.id, "persona_0__ctr_a_1__ctr_a_1_qa0");
    assert_eq!(question.evidence, ids(&[1, 3]));
    let slices = ["contradictory", "subtype:contradictory", "source:user-unrelated", "topic:Film"];
    assert_eq!(question.slices, slices);
}

#[test]
fn bundles_are_found_at_any_depth() {
    let data = Data::subtlememory();
    for file in [CHATS, CASES] {
        data.write(&format!("more/{file}"), data.text(file));
    }
    let histories = data.histories();
    assert_eq!(names(&histories), ["full/more/persona_0", "full/persona_0"]);
    assert!(histories[0].questions[0].id.starts_with("more__persona_0__"));
    let alone = data.select("persona_0", &Selection::default()).unwrap();
    assert!(alone[0].questions[0].id.starts_with("root__"));
}

#[test]
fn the_root_may_be_a_repository_or_one_horizon() {
    for (data, folder, moved, roots) in [
        (Data::memora(), "weekly", "data/weekly", ["", "data/weekly"]),
        (Data::atlas(), "simple_test_set", "data/Simple_Test_Set", ["", "data/Simple_Test_Set"]),
        (
            Data::subtlememory(),
            "persona_0",
            "data/subtlememory/persona_0",
            ["", "data/subtlememory"],
        ),
    ] {
        let expected = data.histories();
        data.rename(folder, moved);
        for root in roots {
            assert_eq!(data.select(root, &Selection::default()).unwrap(), expected);
        }
    }
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    for (data, file) in
        [(Data::memora(), SESSION), (Data::atlas(), WORLD), (Data::subtlememory(), CASES)]
    {
        let expected = data.histories();
        let marked = format!("\u{feff}{}", data.text(file).replace('\n', "\r\n"));
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(data.write(file, &marked).histories(), expected);
        assert_eq!(data.write(file, utf16).histories(), expected);
    }
}

#[test]
fn letter_case_changes_nothing() {
    let data = Data::memora();
    let expected = data.histories();
    data.replace(SESSION, "user_agent", "User_Agent")
        .replace(QUESTIONS, "memory_presence", "MEMORY_PRESENCE")
        .replace(QUESTIONS, r#""no""#, r#""No""#)
        .rename(SESSION, "weekly/ada/conversations/SESSION_0002.JSON")
        .rename("weekly/ada/conversations", "weekly/ada/Conversations")
        .rename("weekly/ada", "weekly/Ada")
        .rename("weekly", "WEEKLY");
    assert_eq!(data.histories(), expected);

    let data = Data::subtlememory();
    data.replace(CASES, "contradictory", "Nuanced").replace(CASES, "a_user_vs_user", "TEMPORAL");
    assert_eq!(data.question(0).slices[..2], ["nuanced", "subtype:Temporal"]);
}

#[test]
fn clutter_and_spare_copies_change_nothing() {
    for (data, file) in [
        (Data::memora(), SESSION),
        (Data::memora(), QUESTIONS),
        (Data::atlas(), WORLD),
        (Data::subtlememory(), CHATS),
    ] {
        let (expected, text) = (data.histories(), data.text(file));
        let (folder, name) = file.rsplit_once('/').unwrap();
        let stem = name.strip_suffix(".json").unwrap();
        for copy in [
            "@ copy.json",
            "@ (1).json",
            "@ - Copy.json",
            "Copy of @.json",
            "@_old.json",
            "@ 2.json",
            "@ - Kopie.json",
            "@.json~",
            "@.json.bak",
            "._@.json",
            "#@.json#",
            "__MACOSX/@.json",
        ] {
            data.write(&format!("{folder}/{}", copy.replace('@', stem)), &text);
        }
        for stray in [".DS_Store", "notes.txt", "notes.json", "eval_results/run/report.json"] {
            data.write(&format!("{folder}/{stray}"), "{}").write(stray, "?");
        }
        assert_eq!(data.histories(), expected, "{file}");
    }
}

#[test]
fn a_name_that_only_begins_like_anothers_is_no_copy() {
    let data = Data::atlas();
    let edited = data.text(WORLD) + "\n";
    for rest in [" maria", " (maria)", " 2", "_old_friend", " copy", " - Copy (2)", " (1)", "-bak"]
    {
        data.write(&WORLD.replace(".json", &format!("{rest}.json")), &edited);
    }
    let kept = ["", " (1)", " (maria)", " 2", " maria", "_old_friend"];
    assert_eq!(names(&data.histories()), kept.map(|rest| format!("simple/benchmark_a{rest}")));
}

#[test]
fn a_renamed_file_is_not_lost() {
    for name in ["session_0002 copy.json", "second.json"] {
        let data = Data::memora();
        let expected = data.histories();
        data.rename(SESSION, &format!("weekly/ada/conversations/{name}"));
        assert_eq!(data.histories(), expected);
    }
}

#[cfg(unix)]
#[test]
fn links_neither_loop_nor_double() {
    for (data, history) in [(Data::memora(), "weekly/ada"), (Data::subtlememory(), "persona_0")] {
        let expected = data.histories();
        let link = |name| std::os::unix::fs::symlink(data.path(history), name).unwrap();
        link(data.path(history).join("loop"));
        link(data.path(history).with_file_name("alias"));
        assert_eq!(data.histories(), expected);
    }
}

#[test]
fn a_selection_picks_by_name_and_keeps_the_benchmarks_order() {
    let data = Data::atlas();
    data.write("complex_test_set/benchmark_b.json", data.text(WORLD));
    data.write("complex_test_set/benchmark_broken.json", "{");
    let select = |horizons, personas| data.select("", &only(horizons, personas));

    let both = select(&["COMPLEX", "simple", "simple"], &["benchmark_b", "Benchmark_A"]).unwrap();
    assert_eq!(names(&both), ["simple/benchmark_a", "complex/benchmark_b"]);
    assert_eq!(
        select(&["simple"], &["benchmark_b"]).unwrap_err(),
        "--persona: unknown persona `benchmark_b`; did you mean `benchmark_a`?"
    );
    assert_eq!(
        select(&["simpel"], &[]).unwrap_err(),
        "--horizon: unknown horizon `simpel`; did you mean `simple`?"
    );
}
