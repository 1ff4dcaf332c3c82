//! Checks, panels and scores.

use memsweep_benchmarks::{Check, decide};
use proptest::prelude::*;
use serde_json::json;

use crate::fixtures::{Data, QUESTIONS, hit, memora_question, ratios, seeded};

#[test]
fn an_answer_equal_to_a_reference_needs_no_judge() {
    let data = Data::subtlememory();
    let rubric = data.question(0).rubric;
    let settled = |answer| match &data.benchmark.checks("Which?", &rubric, answer).unwrap()[..] {
        [Check::Settled(verdict)] => Some(verdict.passed),
        _ => None,
    };
    assert_eq!(settled("they\nCONFLICT."), Some(true));
    assert_eq!(settled("the first."), Some(false));
    assert_eq!(settled("They conflict"), None);
}

#[test]
fn a_forgetting_criterion_passes_on_no() {
    let data = Data::memora();
    let checks = data.benchmark.checks("Which?", &data.question(0).rubric, "Noir.").unwrap();
    assert!(matches!(
        checks[..],
        [Check::Ask { passes_on: true, .. }, Check::Ask { passes_on: false, .. }]
    ));
}

#[test]
fn what_does_not_fit_the_rubric_is_a_failure_and_no_score() {
    for data in [Data::memora(), Data::atlas(), Data::subtlememory()] {
        let (benchmark, question) = (data.benchmark, data.question(0));
        assert!(benchmark.score(&question, "", &[true; 3]).is_err());
        assert!(benchmark.checks("Which?", &json!({}), "That.").is_err());
        let ruled = benchmark.apply_rules(&question.rubric, "That.");
        assert_eq!(ruled.is_ok(), benchmark.about().has_rules);
    }
}

#[test]
fn recall_counts_each_session_once() {
    let data = Data::memora();
    let measure =
        |hits| ratios(&data.benchmark.measure_retrieval(&data.question(0), hits).unwrap());
    assert_eq!(measure(&[]), [Some(0.0); 3]);
    assert_eq!(
        measure(&[hit("a", &[1, 5]), hit("b", &[1]), hit("c", &[])]),
        [Some(1.0), Some(0.5), Some(0.5)]
    );
}

#[test]
fn gold_is_in_context_only_as_whole_words() {
    let data = Data::atlas();
    let measure = |index, text| {
        ratios(&data.benchmark.measure_retrieval(&data.question(index), &[hit(text, &[])]).unwrap())
    };
    assert_eq!(measure(0, "It is ann\n LEE's."), [Some(1.0), None, None]);
    assert_eq!(measure(0, "Joann Lee and Ann Leeds"), [Some(0.0), None, None]);
    assert_eq!(measure(1, "Unknown"), [None; 3]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_decision_stands_just_when_no_missing_vote_could_change_it(
        votes in prop::collection::vec(any::<Option<bool>>(), 1..7),
    ) {
        let with = |filler| {
            let passes = votes.iter().filter(|vote| vote.unwrap_or(filler)).count();
            passes > votes.len() - passes
        };
        prop_assert_eq!(decide(&votes), (with(true) == with(false)).then(|| with(true)));
        prop_assert_eq!(decide(&[]), None);
    }

    #[test]
    fn fama_is_at_most_presence_and_never_falls_with_a_pass(
        presence in prop::collection::vec(any::<bool>(), 1..6),
        forgetting in prop::collection::vec(any::<bool>(), 0..6),
        improved in any::<prop::sample::Index>(),
    ) {
        let data = Data::memora();
        let asked = memora_question("q", presence.len(), forgetting.len());
        data.put(QUESTIONS, &json!({ "questions": { "reasoning": [asked] } }));
        let question = data.question(0);
        let score = |passed: &[bool]| ratios(&data.benchmark.score(&question, "", passed).unwrap());

        let mut passed = [presence, forgetting].concat();
        let before = score(&passed);
        prop_assert!(Some(0.0) <= before[0] && before[0] <= before[1]);
        *improved.get_mut(&mut passed) = true;
        prop_assert!(score(&passed)[0] >= before[0]);
    }
}
