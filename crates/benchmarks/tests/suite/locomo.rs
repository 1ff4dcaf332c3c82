//! LoCoMo: its file's quirks, its categories and its official score.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixtures::{Data, hit, ids, refuses, seeded};

const FILE: &str = "locomo10.json";

fn with_questions(qa: &Value) -> Data {
    let turn = |speaker, id, text| json!({ "speaker": speaker, "dia_id": id, "text": text });
    let mut photo = turn("Bo", "D2:2", "Look!");
    photo["blip_caption"] = "a red boat".into();
    let sample = json!({
        "sample_id": "conv-1", "qa": qa, "session_summary": { "session_2_summary": "A SUMMARY" },
        "conversation": {
            "speaker_a": "Ann", "speaker_b": "Bo",
            "session_10": [turn("Ann", "D10:1", "I moved to Oslo.")],
            "session_10_date_time": "12:05 am on 1 June, 2023",
            "session_2": [turn("Ann", "D2:1", "I sail."), photo],
            "session_2_date_time": "1:56 pm on 8 May, 2023",
            "session_11_date_time": "1:00 pm on 2 June, 2023",
        },
    });
    let data = Data::empty("locomo");
    data.put(FILE, &json!([sample]));
    data
}

fn asking(category: u8, gold: impl Into<Value>, evidence: &[&str]) -> Data {
    let gold = gold.into();
    let key = if category == 5 { "adversarial_answer" } else { "answer" };
    with_questions(&json!([
        { "question": "What?", key: gold, "evidence": evidence, "category": category },
    ]))
}

#[test]
fn sessions_go_by_number_and_hold_the_dialogue_alone() {
    let sessions = asking(4, "Oslo", &[]).histories().remove(0).sessions;
    let read: Vec<_> =
        sessions.iter().map(|s| (s.date.clone().unwrap().to_string(), s.transcript())).collect();
    let first = "User: Ann: I sail.\nUser: Bo: Look! [shares an image: a red boat]";
    assert_eq!(
        read,
        [("2023-05-08T13:56:00", first), ("2023-06-01T00:05:00", "User: Ann: I moved to Oslo.")]
            .map(|(date, text)| (date.to_owned(), text.to_owned()))
    );
}

#[test]
fn categories_have_their_true_names_and_a_repeated_question_its_own_id() {
    let asked = |n| json!({ "question": "What?", "answer": 2022, "evidence": [], "category": n });
    let questions = with_questions(&(1..=5).map(asked).collect()).histories().remove(0).questions;
    let named: Vec<_> = questions.iter().map(|q| format!("{} {}", q.id, q.slices[0])).collect();
    assert_eq!(
        named.join(", "),
        "conv-1_qa0 multi-hop, conv-1_qa1 temporal, conv-1_qa2 open-domain, \
         conv-1_qa3 single-hop, conv-1_qa4 adversarial"
    );
}

#[test]
fn slips_in_the_evidence_are_read_or_flagged() {
    for (evidence, sessions, is_flagged) in [
        (&["D10:1; D2:1"][..], &[1, 2][..], false),
        (&["D2:1 D2:2"], &[1], false),
        (&["D:10:1", "D2:02"], &[1, 2], false),
        (&["D", "D2:1"], &[1], true),
        (&["D10:9"], &[2], true),
    ] {
        let question = asking(1, "x", evidence).question(0);
        let found = (question.evidence, question.caveat.is_some());
        assert_eq!(found, (ids(sessions), is_flagged), "{evidence:?}");
    }
}

#[test]
fn retrieval_is_measured_by_session_and_by_turn() {
    let data = asking(1, "x", &["D2:1", "D10:1"]);
    let hits = [hit("User: Ann: I sail.", &[1]), hit("Ann lives in Oslo", &[2])];
    assert_eq!(data.retrieval(0, &hits), [Some(0.5), Some(1.0), Some(1.0)]);
    assert_eq!(asking(3, "x", &[]).retrieval(0, &hits), [None; 3]);
}

#[test]
fn each_category_has_its_official_score() {
    for (category, gold, answer, expected) in [
        (4, "the red cars", "A car!", 2.0 / 3.0),
        (4, "salt and pepper", "Pepper, salt", 1.0),
        (4, "no no yes", "no yes yes", 2.0 / 3.0),
        (4, "self-care", "self care", 0.0),
        (4, "“the end", "“ end", 1.0),
        (4, "the", "the", 0.0),
        // NLTK's stemmer joins the first pair and not the second. Snowball's does the reverse.
        (4, "generous", "general", 1.0),
        (4, "fairly", "fair", 0.0),
        (2, "7 May 2023", "May 2023", 0.8),
        (1, "pottery, camping trips, chess", "camped, pottery", (1.0 + 2.0 / 3.0) / 3.0),
        (3, "Likely no; she never says so", "likely no", 1.0),
        (4, "likely no; never", "likely no", 0.8),
        (5, "sailing", "That is Not Mentioned.", 1.0),
        (5, "sailing", "No information available", 1.0),
        (5, "sailing", "sailing", 0.0),
        (5, "sailing", "I don't know", 0.0),
    ] {
        let data = asking(category, gold, &[]);
        let f1 = data.scores(0, answer, true)[2].unwrap();
        assert!((f1 - expected).abs() < 1e-12, "{gold} / {answer}: {f1}");
        assert_eq!(data.rules_pass(0, answer), expected >= 1.0, "{gold} / {answer}");
    }
}

#[test]
fn any_one_of_a_list_of_gold_answers_is_right() {
    assert_eq!(asking(2, json!([2021]), &[]).question(0), asking(2, 2021, &[]).question(0));
    let data = asking(4, json!(["Oslo", "the capital"]), &[]);
    assert!(data.rules_pass(0, "Oslo") && data.rules_pass(0, "Capital"));
    assert!(data.told(0).contains("Oslo\nOr, just as right: the capital"));
}

#[test]
fn an_adversarial_answer_is_the_trap_and_counts_apart() {
    let (trapped, plain) = (asking(5, "sailing", &[]), asking(2, 2022, &[]));
    assert_eq!(trapped.scores(0, "Bo never said", true), [Some(1.0), None, Some(0.0)]);
    assert_eq!(plain.scores(0, "2022", false), [Some(0.0), Some(0.0), Some(1.0)]);
    let (trapped, plain) = (trapped.told(0), plain.told(0));
    assert!(trapped.contains("<wrong_answer>\nsailing") && !trapped.contains("<reference>"));
    assert!(plain.contains("<reference>\n2022") && plain.contains("generously"));
}

#[test]
fn faults_are_refused() {
    for (old, new, cause) in [
        ("\"category\": 4", "\"category\": 6", "qa[0].category: expected a number from 1 to 5"),
        ("\"answer\"", "\"reply\"", "at qa[0]: the question has no answer"),
        ("8 May", "31 June", "`1:56 pm on 31 June, 2023` is not a date"),
        ("session_2_date_time", "session_3_date_time", "`session_2_date_time` is missing"),
        ("\"session_10\"", "\"session_2\"", "`session_2` comes twice"),
        ("D2:9", "D7:1", "names session `7`, which is missing"),
    ] {
        refuses(asking(4, "x", &["D2:9"]).replace(FILE, old, new), FILE, cause);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn f1_is_a_symmetric_share_and_full_on_the_gold_itself(
        one in "sail(ed|ing|s| the|,|;|é|“|İ| ){0,8}",
        other in "y(y|ies|ing| sail|,| ){0,8}",
    ) {
        let f1 = |category, gold: &str, answer| asking(category, gold, &[]).scores(0, answer, true)[2];
        prop_assert_eq!(f1(4, &one, &other), f1(4, &other, &one));
        prop_assert_eq!(f1(4, &one, &one), Some(1.0));
        for category in 1..=5 {
            prop_assert!((Some(0.0)..=Some(1.0)).contains(&f1(category, &one, &other)));
        }
    }
}
