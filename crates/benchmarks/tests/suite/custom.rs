//! A user's own sessions and questions.

use memsweep_benchmarks::Selection;

use crate::fixtures::{Data, hit, ids, ratios, refuses};

const SESSIONS: &str = "sessions.jsonl";
const QUESTIONS: &str = "questions.jsonl";

/// The manual's example, so that it cannot go stale.
fn example() -> Data {
    let blocks = include_str!("../../../../docs/guides/own-data.md").split(".jsonl\"\n").skip(1);
    let data = Data::empty("custom");
    for (file, block) in [SESSIONS, QUESTIONS].into_iter().zip(blocks) {
        data.write(file, block.split_once("```").unwrap().0);
    }
    data
}

#[test]
fn the_manuals_example_loads() {
    let [history] = &example().histories()[..] else { panic!("one history") };
    assert_eq!((&*history.name, history.sessions.len()), ("ada", 2));
    assert_eq!(history.sessions[1].transcript(), "User: I moved to Oslo.\nAssistant: Welcome!");
    let [first, second] = &history.questions[..] else { panic!("two questions") };
    assert_eq!([&first.id, &second.id], ["1", "2"]);
    assert_eq!((&first.evidence, &first.slices), (&ids(&[2]), &vec!["update".to_owned()]));
    assert!(second.evidence.is_empty() && second.slices.is_empty());
}

#[test]
fn nearly_every_key_may_be_left_out_or_null() {
    let data = Data::empty("custom");
    let session = r#"{"id": null, "messages": [{"role": "USER", "content": "Hi", "name": "x"}]}"#;
    data.write(SESSIONS, [session; 2].join("\n"));
    data.write(QUESTIONS, r#"{"question": "When?", "answer": 2022, "evidence": [2], "meta": {}}"#);
    assert_eq!(data.histories()[0].name, "default");
    assert_eq!(data.question(0).evidence, ids(&[2]));
    assert!(data.told(0).contains("<reference>\n2022\n"));
}

#[test]
fn a_chat_log_gives_what_was_said_however_its_app_wrote_it() {
    let transcript = |messages: &str| {
        let data = Data::empty("custom");
        data.write(SESSIONS, format!(r#"{{"model": "m", "messages": [{messages}]}}"#));
        data.write(QUESTIONS, r#"{"question": "Where?", "answer": ["Oslo"]}"#);
        data.histories()[0].sessions[0].transcript()
    };
    for messages in [
        r#"{"role": "system", "content": "Be kind"}, {"role": "user", "content": "Hi", "name": null},
           {"role": "assistant", "content": null, "tool_calls": [{}]}, {"role": "tool", "content": {}},
           {"role": "assistant", "content": [{"type": "output_text", "text": "Yo"}]}"#,
        r#"{"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": "Hi"}]},
           {"role": "user", "content": [{"type": "tool_result", "content": "7"}]},
           {"role": "assistant", "content": [{"type": "reasoning", "text": "Hm"}, "Yo"]}"#,
        r#"{"role": "user", "parts": [{"text": "Hi"}, {"inlineData": {}}]},
           {"role": "model", "parts": [{"text": "Hm", "thought": true}, {"text": "Yo"}]}"#,
        r#"{"type": "message", "role": "user", "content": "Hi"}, {"type": "function_call", "name": "f"},
           {"type": "function_call_output", "output": "7"}, {"type": "reasoning", "summary": []},
           {"role": "assistant", "content": [{"type": "reasoning_text", "text": "Hm"}, "Yo"]}"#,
        r#"{"sender": "Ida", "isCreatedByUser": true, "content": [], "text": "Hi"},
           {"sender": "GPT-5", "isCreatedByUser": false, "content": "", "text": "Yo"}"#,
        r#"{"type": "human", "data": {"type": "human", "content": "Hi"}},
           {"type": "ai", "data": {"content": [{"type": "text", "text": {"value": "Yo"}}]}}"#,
        r#"{"from": "human", "value": "Hi"}, {"type": "ai", "content": "Yo"}"#,
        r#"{"author": {"role": "user"}, "content": {"content_type": "text", "parts": ["Hi"]}},
           {"sender": "Assistant", "text": "Yo"}"#,
    ] {
        assert_eq!(transcript(messages), "User: Hi\nAssistant: Yo", "{messages}");
    }
    let named = r#"{"role": "user", "name": "Per", "content": ["Cut \ud83d", "\ud83d\ude00"]}"#;
    assert_eq!(transcript(named), "User: Per: Cut \u{fffd}\n😀");
}

#[test]
fn sessions_go_by_date_and_an_undated_one_never_upsets_that() {
    let data = example();
    data.replace(SESSIONS, "2025-03-01", "2025-12-01");
    assert_eq!(data.question(0).evidence, ids(&[1]));
    let undated = r#"{"history": "ada", "messages": [{"role": "user", "content": "Hi"}]}"#;
    data.write(SESSIONS, data.text(SESSIONS) + undated);
    refuses(&data, "sessions.jsonl:3:", "this session has no `date`");
    data.replace(SESSIONS, "2025-12-01", "2025-03-01");
    assert_eq!(data.question(0).evidence, ids(&[2]));
}

#[test]
fn answers_are_ruled_on_and_scored() {
    let data = example();
    assert!(data.rules_pass(0, "In OSLO, now.") && !data.rules_pass(0, "Oslofjord"));
    assert!(data.rules_pass(1, "Not mentioned.") && !data.rules_pass(1, "Rex"));
    assert_eq!(data.scores(0, "Oslo, in Norway", true), [Some(1.0), Some(0.5)]);
    assert_eq!(data.scores(1, "Rex", false), [Some(0.0), None]);
    assert!(data.told(1).contains("not knowing") && !data.told(1).contains("<reference>"));
    let hits = [hit("Lives in Oslo.", &[1])];
    assert_eq!(data.retrieval(0, &hits), [Some(1.0), Some(0.0), Some(0.0)]);
    assert_eq!(data.retrieval(1, &hits), [None; 3]);

    data.replace(QUESTIONS, "Oslo", "🙂");
    assert!(data.rules_pass(0, "🙂") && !data.rules_pass(0, "?"));
}

#[test]
fn faults_are_refused_with_their_line() {
    for (file, old, new, line, cause) in [
        (SESSIONS, "\"move\"", "\"intro\"", 2, "`intro` is also in sessions.jsonl:1:1"),
        (SESSIONS, "2025-06-01", "01/06/2025", 2, "date: `01/06/2025` is not a date"),
        (SESSIONS, "assistant", "asistant", 2, "messages[1]: unknown role `asistant`; did you"),
        (SESSIONS, "content", "contnet", 1, "messages[0]: missing key `content`"),
        (SESSIONS, "\"Welcome!\"", "[{\"type\": \"text\"}]", 2, "has no `text`"),
        (SESSIONS, "\"ada\", \"id\": \"intro\"", "\"bo\"", 1, "no question is about history `bo`"),
        (QUESTIONS, "evidence", "evidance", 1, "did you mean `evidence`?"),
        (QUESTIONS, "\"move\"", "\"moved\"", 1, "names session `moved`, which is missing"),
        (QUESTIONS, "\"ada\"", "\"adda\"", 1, "unknown history `adda`; did you mean `ada`?"),
        (QUESTIONS, "\"history\": \"ada\", ", "", 1, "missing key `history`"),
        (QUESTIONS, "\"Oslo\"", "[\"Oslo\", \"Bergen\"]", 1, "answer: expected text or a number"),
        (QUESTIONS, "\"Oslo\"", "\" \"", 1, "answer: the text is empty"),
        (QUESTIONS, "update", "All", 1, "`all` is what reports call"),
        (QUESTIONS, "true", "false", 2, "the question has no `answer`"),
        (QUESTIONS, "true", "true, \"answer\": 1", 2, "cannot have an `answer`"),
        (QUESTIONS, "true", "true, \"id\": 1", 2, "two questions have the id `1`"),
    ] {
        refuses(example().replace(file, old, new), &format!("{file}:{line}:"), cause);
    }
    refuses(example().write(SESSIONS, r#"{"messages": []}"#), SESSIONS, "has no messages");
    refuses(example().rename(QUESTIONS, ".gone"), "", "`questions.jsonl` is missing");
    let error = example().select(SESSIONS, &Selection::default()).unwrap_err();
    assert_eq!(error, "sessions.jsonl: is a file, but this benchmark's data is a folder");
}

fn asking(fields: &str) -> Data {
    let data = example();
    data.write(QUESTIONS, format!(r#"{{"history": "ada", "question": "Where?", {fields}}}"#));
    data
}

#[test]
fn a_question_may_have_several_answers_a_rubric_or_choices() {
    let several = asking(r#""answers": ["Oslo", "the capital"]"#);
    assert!(several.rules_pass(0, "In the capital.") && !several.rules_pass(0, "Bergen"));
    assert_eq!(several.scores(0, "Oslo", true), [Some(1.0); 2]);
    assert!(several.told(0).contains("- Oslo\n- the capital"));

    let rubric = asking(r#""rubric": ["Names Oslo", "Is brief"]"#);
    assert!(rubric.told(0).contains("is a requirement") && rubric.told(0).contains("Names Oslo"));
    let shares = rubric.benchmark.score(&rubric.question(0), "", &[true, false]).unwrap();
    assert_eq!(ratios(&shares), [Some(0.5), None]);

    for answer in ["oslo", "B"] {
        let choice = asking(&format!(r#""choices": ["Bergen", "Oslo"], "answer": "{answer}""#));
        assert!(choice.rules_pass(0, "(b)") && !choice.rules_pass(0, "Bergen"));
        assert!(!choice.benchmark.choice(&choice.question(0)).unwrap().is_longest_right());
    }
}

#[test]
fn a_question_may_be_asked_after_a_session_or_a_message() {
    let data = asking(
        r#""answer": "Oslo", "after_session": "move", "after_message": 1, "evidence": ["move"]"#,
    );
    let history = &data.histories()[0];
    assert_eq!((history.sessions.len(), history.questions[0].cutoff), (3, Some(2)));
    assert_eq!(
        (&history.questions[0].evidence, &history.sessions[2].date),
        (&ids(&[2]), &history.sessions[1].date)
    );
    for (fields, cause) in [
        (
            r#""answer": 1, "after_session": "intro", "evidence": ["move"]"#,
            "comes after the question",
        ),
        (r#""answer": 1, "after_session": "move", "after_message": 3"#, "from 1 to 2"),
        (r#""answer": 1, "after_session": "gone""#, "`gone`, which is missing"),
        (r#""answer": 1, "after_message": 1"#, "needs `after_session`"),
        (r#""answer": 1, "rubric": ["x"]"#, "more than one way"),
        (r#""answer": "Pune", "choices": ["Bergen", "Oslo"]"#, "none of the options"),
        (r#""answers": []"#, "`answers` is empty"),
    ] {
        refuses(&asking(fields), "questions.jsonl:1:", cause);
    }
}

#[test]
fn a_session_that_another_question_splits_is_still_one_piece_of_evidence() {
    let data = example();
    let splits = r#"{"history": "ada", "question": "?", "answer": 1, "after_session": "move", "after_message": 1}"#;
    data.write(QUESTIONS, data.text(QUESTIONS) + splits);
    assert_eq!(data.question(1).evidence, ids(&[2, 3]));
    for part in [2, 3] {
        assert_eq!(data.retrieval(1, &[hit("Oslo", &[part])]), [Some(1.0); 3]);
    }
}
