//! PersonaMem's files and scores.

use memsweep_testkit::needs;
use serde_json::json;

use crate::fixtures::{Data, goldens_of, paper, refuses};

const SHEET: &str = "questions_1M.csv";

/// One session of three messages, with a question after the second and another at the end.
fn example(gold: &str) -> Data {
    let data = Data::empty("personamem");
    let said = [("system", "A profile"), ("user", "User: Hi"), ("assistant", "Yo")];
    let messages = said.map(|(role, content)| json!({"role": role, "content": content}));
    data.write("shared_contexts_1M.jsonl", json!({"abcdef0123456789": messages}).to_string());
    let header = "persona_id,question_id,question_type,user_question_or_message,correct_answer,all_options,\
                  shared_context_id,end_index_in_shared_context";
    let options = r#""['(a) It\'s', ""(b) Caf\xe9's"", '(c) x\ny', '(d) z']""#;
    let row = |id, end| format!("7,{id},recall,Well?,{gold},{options},abcdef0123456789,{end}");
    data.write(SHEET, [header.to_owned(), row("late", 3), row("early", 2)].join("\n"));
    data
}

#[needs("shared")]
#[test]
fn the_papers_rule_is_the_references() {
    let goldens = goldens_of("personamem");
    assert_eq!(goldens.len(), 20);
    for golden in goldens {
        let data = example(golden["gold"].as_str().unwrap());
        let rubric = &data.select("", &paper()).unwrap()[0].questions[0].rubric;
        let verdicts =
            data.benchmark.apply_rules(rubric, golden["reply"].as_str().unwrap()).unwrap();
        assert_eq!(golden["correct"], verdicts[0].passed, "{golden}");
    }
}

#[test]
fn a_session_is_split_where_a_question_is_asked() {
    let data = example("(a)");
    let [history] = &data.histories()[..] else { panic!("one history") };
    assert_eq!((&*history.horizon, &*history.name), ("1m", "7-abcdef01"));
    let sessions: Vec<_> =
        history.sessions.iter().map(|it| it.transcript().replace('\n', "|")).collect();
    assert_eq!(sessions, ["User: A profile|User: Hi", "Assistant: Yo"]);
    let asked: Vec<_> = history.questions.iter().map(|it| (&*it.id, it.cutoff)).collect();
    assert_eq!(asked, [("early", Some(1)), ("late", None)]);
    assert!(
        history.questions[0]
            .choices
            .as_ref()
            .unwrap()
            .starts_with("(a) It's\n(b) Café's\n(c) x\ny\n(d) z\n")
    );
    assert!(!data.rules_pass(0, "I do not have a clue."));
}

#[test]
fn a_fault_in_the_sheet_is_named_with_its_line() {
    for (old, new, cause) in [
        ("9,2", "9,4", "must be from 1 to 3"),
        ("9,2", "0,2", "context `abcdef0123456780` is not in"),
        ("early,recall,Well?,(a)", "early,recall,Well?,(e)", "none of the options"),
        ("early,recall,Well?", "early,recall,", "`user_question_or_message` is empty"),
    ] {
        refuses(example("(a)").replace(SHEET, old, new), "questions_1M.csv:3", cause);
    }
}
