//! SubtleMemory's cases, answered again from what their sessions say.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::civil::Date;
use memsweep_benchmarks::mentions;
use memsweep_domain::sweep::Source;
use memsweep_generate::{Kind, Pools, Recipe};
use proptest::prelude::*;
use serde_json::Value;

use crate::set::{By, Set, holds, list, recipe, seeded, text};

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

static POOLS: LazyLock<toml::Table> =
    LazyLock::new(|| include_str!("../../pools/subtlememory.toml").parse().unwrap());

/// The wordings of a flat choice, such as `{a|b}`.
fn wordings(template: &toml::Value) -> impl Iterator<Item = &str> {
    template.as_str().unwrap().trim_matches(['{', '}']).split('|')
}

/// Whether a fact holds under the condition that a question names.
fn applies(case: &Value, query: &str, fact: &str) -> bool {
    if case["source"] == "user-unrelated" {
        let condition = query.strip_prefix(text(&case["case"]).trim_end_matches('?')).unwrap();
        assert!(condition.len() > 3, "{case}");
        return fact.ends_with(&condition.replace('?', "."));
    }
    if let [asked] = months_in(query)[..] {
        let period = months_in(fact);
        return period.iter().any(|it| *it < asked) && period.iter().any(|it| *it > asked);
    }
    let sets = POOLS["situations"].as_array().unwrap().iter();
    sets.flat_map(|set| set.as_array().unwrap()).any(|it| {
        wordings(&it[0]).any(|said| mentions(fact, said))
            && wordings(&it[1]).any(|asked| mentions(query, asked))
    })
}

/// Works the relation and the answer out from the facts that apply.
fn answer_again(case: &Value, facts: &[&str], asked: &Value) {
    let (query, right) = (text(&asked["query"]), text(&asked["correct_answers"][0]));
    let (right, field) =
        right.split_once('\n').map_or((right, None), |(it, field)| (it, Some(field)));
    let wrong = list(&asked["incorrect_answers"]).iter().map(text).collect_vec();
    let applying = facts[..2].iter().filter(|fact| applies(case, query, fact)).collect_vec();
    let says = |fact: &str, answer: &str| mentions(fact, answer.lines().next().unwrap());
    if case["relation_type"] == "contradictory" {
        assert!(
            applying.len() == 2 && !says(facts[0], wrong[1]) && !says(facts[1], wrong[0]),
            "{case}"
        );
        assert!(says(facts[0], wrong[0]) && says(facts[1], wrong[1]), "{case}");
        assert!(says(right, wrong[0]) && says(right, wrong[1]), "{case}");
    } else {
        assert_eq!(
            applying.len(),
            if case["relation_type"] == "nuanced" { 1 } else { 2 },
            "{case}"
        );
        assert!(
            applying.iter().all(|fact| says(fact, right)) && !says(applying[0], wrong[0]),
            "{case}"
        );
    }
    if let Some(field) = field {
        let (label, value) = field.split_once(": ").unwrap();
        assert!(query.contains(label) && mentions(facts[2], value), "{case}");
    }
    if case["relation_type"] == "complementary" {
        assert_eq!(facts.len() == 3, case["relation_subtype"] == "K>1", "{case}");
    }
}

/// Gives each source and subtype that there was.
fn replay(set: &Set, has_every_answer: bool) -> BTreeSet<String> {
    let mut subtypes = BTreeSet::new();
    for (cases, sessions) in set.json("bench_instances").iter().zip(&set.json("history_sessions")) {
        let sessions = list(sessions);
        assert!(sessions.is_sorted_by_key(|session| text(&session["timestamp"])));
        let is_evidence =
            |it: &&Value| list(cases).iter().any(|case| case["case_id"] == it["case_id"]);
        assert_eq!(
            sessions.iter().filter(is_evidence).count(),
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
            let by_assistant = speakers[..2].iter().filter(|role| **role == "assistant").count();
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
fn a_case_that_lost_a_session_is_gone_whole() {
    // The grader passes only about one case in thirty.
    let set = Set::make(2, 8, Kind::SubtleMemory { cases: 18, records: None }, By::Models);
    assert!(replay(&set, false).len() > 1);
}

#[test]
fn what_else_the_user_says_of_a_habit_never_holds_under_a_questions_condition() {
    let pools =
        Pools::read(&[Source { text: "lists.others = ['Zed']".into(), ..Source::default() }])
            .unwrap();
    let kind = Kind::SubtleMemory { cases: 30, records: None };
    let set =
        Set::of(&Recipe { tokens: Some(150_000), pools, ..recipe(5, 1, kind) }, By::Templates);
    let [cases, sessions] =
        ["bench_instances", "history_sessions"].map(|it| set.json(it).remove(0));
    let mut compared = 0;
    for case in list(&cases).iter().filter(|case| case["source"] == "user-related") {
        let mut activities = POOLS["habits"].as_array().unwrap().iter().map(|it| &it["activity"]);
        let is_its = |it: &str| text(&case["case"]).ends_with(&format!(" for {it}."));
        let activity = activities.find(|it| wordings(it).any(is_its)).unwrap();
        let elsewhere = list(&sessions).iter().filter(|it| it["case_id"] != case["case_id"]);
        let turns =
            elsewhere.flat_map(|it| list(&it["history"])).map(|turn| text(&turn["content"]));
        for turn in turns
            .filter(|turn| !turn.contains("Zed") && wordings(activity).any(|it| turn.contains(it)))
        {
            assert!(
                !list(&case["qas"]).iter().any(|it| applies(case, text(&it["query"]), turn)),
                "{turn} {case}"
            );
            compared += 1;
        }
    }
    assert!(compared >= 20, "{compared}");
}
