//! The published datasets load with the counts that a separate scan of them found.

use std::path::Path;

use memsweep_benchmarks::Selection;
use memsweep_domain::history::{History, Question};
use memsweep_testkit::{needs, shared};

use crate::fixtures::{benchmark, ids, load, only, told_to_judge};

fn read(name: &str, root: &Path, horizon: &str) -> Vec<History> {
    load(benchmark(name), root, &only(&[horizon], &[])).unwrap()
}

fn questions(histories: &[History]) -> impl Iterator<Item = &Question> {
    histories.iter().flat_map(|history| &history.questions)
}

fn in_slice(histories: &[History], slice: &str) -> usize {
    questions(histories).filter(|question| question.slices.iter().any(|name| name == slice)).count()
}

/// Histories, sessions, turns, characters, questions and checks.
fn census(name: &str, histories: &[History]) -> [usize; 6] {
    let sessions = || histories.iter().flat_map(|history| &history.sessions);
    let turns = || sessions().flat_map(|session| &session.turns);
    let checks = |question: &Question| benchmark(name).checks("", &question.rubric, "a").unwrap();
    [
        histories.len(),
        sessions().count(),
        turns().count(),
        turns().map(|turn| turn.text.chars().count()).sum(),
        questions(histories).count(),
        questions(histories).flat_map(checks).count(),
    ]
}

#[needs("shared")]
#[test]
fn memora_weekly() {
    let shared = shared();
    let weekly = read("memora", &shared.join("datasets/memora"), "weekly");
    assert_eq!(census("memora", &weekly), [10, 1_551, 24_451, 2_731_694, 150, 735]);
    let tasks = ["remembering", "reasoning", "recommending"];
    assert_eq!(tasks.map(|task| in_slice(&weekly, task)), [50; 3]);
    assert!(questions(&weekly).all(|question| question.caveat.is_none()));
}

#[needs("shared", "xz")]
#[test]
fn memora_monthly_and_quarterly() {
    let shared = shared();
    let root = tempfile::tempdir().unwrap();
    let archive = shared.join("datasets/memora/monthly-quarterly.tar.xz");
    let tar = std::process::Command::new("tar").arg("-xf").arg(archive).current_dir(&root).status();
    assert!(tar.unwrap().success());

    let monthly = read("memora", root.path(), "monthly");
    assert_eq!(census("memora", &monthly), [10, 6_150, 95_944, 10_553_717, 150, 1_315]);
    let quarterly = read("memora", root.path(), "quarterly");
    assert_eq!(census("memora", &quarterly), [10, 19_913, 311_718, 34_801_869, 300, 4_365]);
    assert_eq!(questions(&quarterly).filter(|question| question.caveat.is_some()).count(), 14);
}

#[needs("shared")]
#[test]
fn atlas() {
    let shared = shared();
    let root = shared.join("datasets/atlas");
    let (simple, complex) = (read("atlas", &root, "simple"), read("atlas", &root, "complex"));
    assert_eq!(census("atlas", &simple), [50, 500, 7_213, 625_913, 589, 589]);
    assert_eq!(census("atlas", &complex), [50, 1_376, 19_719, 1_755_268, 503, 503]);
    for (slice, counts) in [
        ("knowledge_boundaries", [98, 90]),
        ("answer_type:abstain", [83, 73]),
        ("answer_type:generation", [8, 2]),
    ] {
        assert_eq!([in_slice(&simple, slice), in_slice(&complex, slice)], counts);
    }

    let passes = |question: &&Question| {
        benchmark("atlas").apply_rules(&question.rubric, "Unknown").unwrap()[0].passed
    };
    assert_eq!([simple, complex].map(|all| questions(&all).filter(passes).count()), [118, 107]);
}

#[needs("shared")]
#[test]
fn subtlememory_excerpt() {
    let shared = shared();
    let (subtle, root) = (benchmark("subtlememory"), shared.join("datasets/subtlememory-excerpt"));
    let all = load(subtle, &root, &Selection::default()).unwrap();
    assert!(matches!(census("subtlememory", &all), [1, 9, 106, _, 5, 5]));
    let slices = ["subtype:contradictory", "subtype:K>1", "subtype:Context"];
    assert_eq!(slices.map(|slice| in_slice(&all, slice)), [2, 1, 2]);

    let id = "persona_0__unrelated_ctr_a_00057__unrelated_f87534c08894_qa0";
    let question = questions(&all).find(|question| question.id == id).unwrap();
    assert_eq!(question.evidence, ids(&[1, 2]));
    assert!(!format!("{:?}", all[0].sessions).contains("ctr-a"));
    let checks = subtle.checks(&question.query.text, &question.rubric, "a").unwrap();
    assert!(told_to_judge(subtle, &checks[0]).contains("Subtype: a_user_vs_user"));
}

#[needs("shared")]
#[test]
fn locomo() {
    let shared = shared();
    let all = read("locomo", &shared.join("datasets/locomo"), "full");
    assert!(matches!(census("locomo", &all), [10, 272, 5_882, _, 1_986, 1_986]));
    let categories = ["multi-hop", "temporal", "open-domain", "single-hop", "adversarial"];
    assert_eq!(categories.map(|category| in_slice(&all, category)), [282, 321, 96, 841, 446]);
    assert_eq!(questions(&all).filter(|question| question.evidence.is_empty()).count(), 4);
    // Of the nine entries that match no turn as written, six can be read.
    assert_eq!(questions(&all).filter(|question| question.caveat.is_some()).count(), 3);
}
