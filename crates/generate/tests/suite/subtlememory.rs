//! SubtleMemory's cases, answered again from what their sessions say.

use std::collections::BTreeSet;

use jiff::civil::Date;
use memsweep_generate::Kind;
use proptest::prelude::*;
use serde_json::Value;

use crate::set::{By, Set, holds, list, seeded, text};

/// Those written as "March 2021".
fn months_in(text: &str) -> Vec<Date> {
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
    let month = |two: &[&str]| Date::strptime("%d %B %Y", format!("1 {} {}", two[0], two[1])).ok();
    words.windows(2).filter_map(month).collect()
}

/// A fact's own words, without who said them.
fn words(fact: &Value) -> &str {
    text(fact).split_once(" said: \"").map_or(text(fact), |(_, said)| said.trim_end_matches('"'))
}

/// The pools' situations, as a fact and as a question put them.
const SITUATIONS: [[&str; 2]; 13] = [
    ["weekdays", "Wednesday"],
    ["weekends", "Sunday"],
    ["summer", "hottest"],
    ["winter", "coldest"],
    ["at home", "own flat"],
    ["travelling", "on the road"],
    ["on my own", "nobody else"],
    ["family", "parents"],
    ["tight", "broke"],
    ["to spare", "bonus"],
    ["frantic", "deadlines"],
    ["quiet", "slow week"],
    ["on leave", "fortnight off"],
];

/// Whether a nuanced fact is the one that a question selects.
fn selects(case: &Value, query: &str, fact: &str) -> bool {
    match (text(&case["source"]), text(&case["relation_subtype"])) {
        ("user-related", "Temporal") => {
            (months_in(fact)[0]..=months_in(fact)[1]).contains(&months_in(query)[0])
        }
        ("user-related", _) => {
            SITUATIONS.iter().any(|[said, asked]| holds(fact, said) && query.contains(asked))
        }
        _ => {
            let condition = query.strip_prefix(text(&case["case"]).trim_end_matches('?')).unwrap();
            fact.ends_with(&condition.replace('?', "."))
        }
    }
}

fn answer_again(case: &Value, facts: &[&str], asked: &Value) {
    let (right, wrong) = (text(&asked["correct_answers"][0]), list(&asked["incorrect_answers"]));
    let stated = |value: &str| {
        facts.iter().filter(|fact| holds(fact, value.trim_start_matches("The "))).count()
    };
    match text(&case["relation_subtype"]) {
        "Temporal" | "Context" => {
            let selected: Vec<_> =
                facts.iter().filter(|it| selects(case, text(&asked["query"]), it)).collect();
            assert!(selected.len() == 1 && holds(selected[0], right), "{case}");
            assert!(
                wrong.iter().all(|answer| !holds(selected[0], &format!(" {}", text(answer)))),
                "{case}"
            );
        }
        "any_one" => assert!(
            stated(right) == facts.len() && wrong.iter().all(|it| stated(text(it)) == 0),
            "{case}"
        ),
        "K>1" if case["source"] == "user-related" => {
            let is_borne_out = |form: &str| {
                form.lines().all(|field| stated(field.split_once(": ").unwrap().1) == 1)
            };
            assert!(
                is_borne_out(right) && !wrong.iter().any(|form| is_borne_out(text(form))),
                "{case}"
            );
        }
        // Only the last link of the chain has the answer, and it does not name what is asked about.
        "K>1" => {
            assert!(stated(right) == 1 && holds(facts[facts.len() - 1], &right[4..]), "{case}");
        }
        _ => {
            let sides = [text(&wrong[0]), text(&wrong[1])];
            assert!(
                sides[0] != sides[1]
                    && facts.iter().zip(sides).all(|(fact, side)| holds(fact, side)),
                "{case}"
            );
            let answers = list(&asked["correct_answers"]);
            assert!(
                answers.iter().all(|answer| sides.iter().all(|side| holds(text(answer), side))),
                "{case}"
            );
        }
    }
}

/// Gives each source and subtype that there was.
fn replay(set: &Set, has_every_answer: bool) -> BTreeSet<String> {
    let mut subtypes = BTreeSet::new();
    for (cases, sessions) in set.json("bench_instances").iter().zip(&set.json("history_sessions")) {
        let sessions = list(sessions);
        assert!(sessions.is_sorted_by_key(|session| text(&session["timestamp"])));
        assert_eq!(
            sessions.len(),
            list(cases).iter().map(|case| list(&case["facts"]).len()).sum::<usize>()
        );
        for case in list(cases) {
            let facts: Vec<_> = list(&case["facts"]).iter().map(words).collect();
            let speaker = |(id, fact): (&Value, &&str)| {
                let session = sessions.iter().find(|session| session["session_id"] == *id).unwrap();
                let turn =
                    list(&session["history"]).iter().find(|it| holds(text(&it["content"]), fact));
                text(&turn.unwrap_or_else(|| panic!("{fact} in {session}"))["role"])
            };
            let speakers: Vec<_> =
                list(&case["session_ids"]).iter().zip(&facts).map(speaker).collect();
            let by_assistant = speakers.iter().filter(|role| **role == "assistant").count();
            let subtype = text(&case["relation_subtype"]);
            if let Some(expected) =
                ["a_", "b_", "c_"].iter().position(|start| subtype.starts_with(start))
            {
                assert_eq!(by_assistant, expected, "{case}");
            }
            for asked in list(&case["qas"]) {
                assert!(!list(&asked["incorrect_answers"]).is_empty());
                if has_every_answer {
                    answer_again(case, &facts, asked);
                }
            }
            subtypes.insert(format!("{} {subtype}", case["source"]));
        }
    }
    subtypes
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_replay_gives_the_same_answers_for_every_subtype(seed: u64, cases in 12_usize..=24) {
        let set = Set::make(seed, 2, Kind::SubtleMemory { cases, records: None }, By::Templates);
        prop_assert_eq!(replay(&set, true).len(), 5 + 7);
    }
}

#[test]
fn what_a_question_is_about_does_not_tell_that_it_is_a_conflict() {
    let set = Set::make(3, 12, Kind::SubtleMemory { cases: 24, records: None }, By::Templates);
    let bundles = set.json("bench_instances");
    let topics = |subtype: &str| -> BTreeSet<_> {
        let unrelated =
            bundles.iter().flat_map(list).filter(|case| case["source"] == "user-unrelated");
        unrelated
            .filter(|case| case["relation_subtype"] == subtype)
            .map(|case| text(&case["topic"]))
            .collect()
    };
    assert!(
        topics("a_user_vs_user").len() > 3
            && topics("a_user_vs_user").is_subset(&topics("any_one"))
    );
}

#[test]
fn a_case_that_lost_a_session_is_gone_whole() {
    let set = Set::make(2, 2, Kind::SubtleMemory { cases: 18, records: None }, By::Models);
    assert!(replay(&set, false).len() > 1);
}
