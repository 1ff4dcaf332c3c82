//! LongMemEval: a history for each question, the labels kept out of it, and its metrics.

use memsweep_benchmarks::{Selection, Share};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixtures::{Data, benchmark, hit, ids, only, refuses, seeded};

pub(crate) const FILE: &str = "longmemeval_oracle.json";

/// Out of order, and with one filler twice. In time order, the evidence is sessions 2 and 4.
pub(crate) fn instance(id: &str, question_type: &str) -> Value {
    let said = |text| json!([{ "role": "user", "content": text, "has_answer": true }]);
    let filler = json!([{ "role": "assistant", "content": "Café." }]);
    json!({
        "question_id": id, "question_type": question_type, "question": "How many?", "answer": 3,
        "question_date": "2023/05/30 (Tue) 23:17", "answer_session_ids": ["answer_b", "answer_a"],
        "haystack_session_ids": ["answer_b", "filler", "answer_a", "filler"],
        "haystack_dates": [
            "2023/05/04 (Thu) 09:00", "2023/05/03 (Wed) 09:00",
            "2023/05/01 (Mon) 10:00", "2023/05/01 (Mon) 09:00",
        ],
        "haystack_sessions": [said("Two more."), filler, said("One."), filler],
    })
}

fn asking(id: &str, question_type: &str) -> Data {
    let data = Data::empty("longmemeval");
    data.put(FILE, &json!([instance(id, question_type), instance("other", "multi-session")]));
    data
}

#[test]
fn sessions_are_in_time_order_and_carry_no_label() {
    let [history, other] = &asking("q1", "multi-session").histories()[..] else { panic!("two") };
    assert_eq!([&history.name, &other.name], ["q1", "other"]);
    let said: Vec<_> = history.sessions.iter().map(|session| &session.turns[0].text).collect();
    assert_eq!(said, ["Café.", "One.", "Café.", "Two more."]);
    assert!(!serde_json::to_string(&history.sessions).unwrap().contains("answer"));
    let [question] = &history.questions[..] else { panic!("one question") };
    assert_eq!(question.evidence, ids(&[2, 4]));
    assert_eq!(question.query.date, "2023-05-30T23:17:00".parse().ok());
}

#[test]
fn the_judge_gets_the_rule_of_the_questions_type() {
    let rules = ["only a part", "off by one", "older states", "only some", "cannot be answered"];
    for (id, question_type, expected) in [
        ("q", "single-session-user", &[0][..]),
        ("q", "single-session-assistant", &[0]),
        ("q", "multi-session", &[0]),
        ("q", "temporal-reasoning", &[0, 1]),
        ("q", "knowledge-update", &[2]),
        ("q", "single-session-preference", &[3]),
        ("q_abs", "temporal-reasoning", &[4]),
    ] {
        let told = asking(id, question_type).told(0);
        let given: Vec<_> = (0..rules.len()).filter(|&rule| told.contains(rules[rule])).collect();
        assert_eq!(given, expected, "{told}");
        assert!(told.contains("<reference>\n3\n") && told.contains("How many?"));
    }
}

#[test]
fn an_abstention_counts_in_its_type_and_apart_but_not_in_retrieval() {
    let (abstention, plain) = (asking("q_abs", "multi-session"), asking("q", "multi-session"));
    assert_eq!(abstention.question(0).slices, ["multi-session", "answer_type:abstain"]);
    assert_eq!(abstention.scores(0, "", true), [Some(1.0); 3]);
    assert_eq!(plain.scores(0, "", false), [Some(0.0), Some(0.0), None]);
    assert_eq!(abstention.retrieval(0, &[hit("", &[2, 4])]), [None; 6]);
}

#[test]
fn types_weigh_alike_in_the_task_average() {
    let share = |earned| Share { earned, possible: 1.0 };
    let shares = [(0, 1.0), (0, 1.0), (0, 1.0), (1, 0.0)];
    let shares: Vec<_> = (0..).zip(shares).map(|(h, (kind, x))| ((h, kind), share(x))).collect();
    let metrics = benchmark("longmemeval").about().metrics;
    assert_eq!([metrics[0].pool(&shares), metrics[1].pool(&shares)], [Some(0.75), Some(0.5)]);
}

#[test]
fn ranks_count_each_session_once() {
    let hits = [9, 9, 2, 2, 8, 7, 6, 1, 3, 4].map(|session| hit("", &[session]));
    // The evidence comes 2nd and 8th, which gain 1 and 1/3. At best it would gain 1 and 1.
    let expected = [1.0, 0.0, 0.5, 1.0, 2.0 / 3.0, 2.0 / 8.0].map(Some);
    assert_eq!(asking("q", "multi-session").retrieval(0, &hits), expected);
}

#[test]
fn a_path_is_a_file_or_a_folder_with_just_one() {
    let data = asking("Q1", "multi-session");
    let count = |path, selection| data.select(path, &selection).map(|all| all.len());
    assert_eq!(count(FILE, only(&["full"], &["q1"])), Ok(1));
    assert!(count("", only(&[], &["q2"])).unwrap_err().contains("unknown persona `q2`"));
    assert!(count("", only(&["s"], &[])).unwrap_err().contains("unknown horizon `s`"));

    data.rename(FILE, "data/longmemeval_s.json");
    assert_eq!(count("", Selection::default()), Ok(2));
    data.write("data/longmemeval_m.json", "");
    assert!(data.error().ends_with("data/longmemeval_m.json; name one in `path`"));
}

#[test]
fn faults_are_refused() {
    for (old, new, cause) in [
        ("\"other\"", "\"Q\"", "`q` is also in longmemeval_oracle.json:2:3"),
        ("multi-session", "two_hop", "question_type: unknown value `two_hop`"),
        ("2023/05/03", "03/05/2023", "haystack_dates[1]: `03/05/2023 (Wed) 09:00` is not a date"),
        ("\"2023/05/04 (Thu) 09:00\",", "", "the haystack has 4 ids, 3 dates and 4 sessions"),
        ("\"answer_a\",", "\"x\",", "names session `answer_a`, which is missing"),
    ] {
        refuses(asking("q", "multi-session").replace(FILE, old, new), FILE, cause);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_deeper_look_never_finds_less(sessions in prop::collection::vec(1..16_usize, 0..30)) {
        let hits: Vec<_> = sessions.iter().map(|&session| hit("", &[session])).collect();
        let scores = asking("q", "multi-session").retrieval(0, &hits);
        let [recall, all_5, ndcg_5, all_10, ndcg_10, _] = scores[..] else { panic!("six metrics") };
        prop_assert!(all_5 <= all_10 && all_10 <= recall && ndcg_5 <= ndcg_10);
        prop_assert!(scores.iter().all(|score| (Some(0.0)..=Some(1.0)).contains(score)));
    }
}
