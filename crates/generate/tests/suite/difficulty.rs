//! How varied, how hard and how long a set is.

use std::collections::HashSet;

use itertools::Itertools;
use memsweep_domain::history::{History, Question};
use memsweep_generate::{Kind, Recipe};

use crate::set::{By, Set, list, recipe};

/// With the command's defaults.
fn kinds() -> [Kind; 3] {
    [
        Kind::Memora { days: 7, change_percent: 55 },
        Kind::Atlas { horizons: vec!["simple".into(), "complex".into()] },
        Kind::SubtleMemory { cases: 18, records: None },
    ]
}

#[test]
fn two_seeds_share_at_most_a_fifth_of_their_turns() {
    let turns = |seed, kind| {
        let sessions = Set::make(seed, 3, kind, By::Templates)
            .histories()
            .into_iter()
            .flat_map(|it| it.sessions);
        sessions.flat_map(|it| it.turns).map(|it| it.text).filter(|it| it.chars().count() > 40)
    };
    for (one, other) in kinds().into_iter().zip(kinds()) {
        let (name, one, other) =
            (one.name(), turns(1, one).collect_vec(), turns(2, other).collect::<HashSet<_>>());
        let shared = one.iter().filter(|turn| other.contains(*turn)).count();
        assert!(one.len() > 1000 && 5 * shared <= one.len(), "{name}: {shared} of {}", one.len());
    }
}

#[test]
fn neither_keywords_nor_shortcuts_solve_subtlememory() {
    for seed in 1..=2 {
        let set =
            Set::make(seed, 10, Kind::SubtleMemory { cases: 18, records: None }, By::Templates);
        let difficulty = &set.json("card.json")[0]["difficulty"];
        let recall =
            |system: &str| difficulty["baselines"][system]["evidence_recall"].as_f64().unwrap();
        assert!(recall("bm25") <= 85.0 && recall("oracle") >= 100.0, "{difficulty}");
        assert_eq!(list(&difficulty["shortcuts"]).len(), 4);
        for shortcut in list(&difficulty["shortcuts"]) {
            let [accuracy, chance] =
                ["accuracy", "chance"].map(|it| shortcut[it].as_f64().unwrap());
            assert!((accuracy - chance).abs() <= 10.0, "{shortcut}");
        }
    }
}

#[test]
fn padding_reaches_the_length_and_keeps_each_question_with_its_evidence() {
    let asked = |history: &History| {
        let with_evidence = |it: &Question| {
            let evidence = it
                .evidence
                .iter()
                .chain(&it.outdated)
                .map(|id| history.sessions[id.0 - 1].transcript());
            (it.id.clone(), it.query.clone(), it.rubric.clone(), evidence.collect_vec())
        };
        history.questions.iter().map(with_evidence).collect_vec()
    };
    for (short, long) in kinds().into_iter().zip(kinds()) {
        let [short, long] = [(short, None), (long, Some(100_000))].map(|(kind, tokens)| {
            Set::of(&Recipe { tokens, ..recipe(4, 1, kind) }, By::Templates).histories()
        });
        assert_eq!(short.len(), long.len());
        for (short, long) in short.iter().zip(&long) {
            let bytes: usize = long.sessions.iter().map(|it| it.transcript().len()).sum();
            assert!(
                (400_000..404_000).contains(&bytes) && short.sessions.len() < long.sessions.len()
            );
            assert!(long.sessions.is_sorted_by_key(|it| it.date.as_ref().map(ToString::to_string)));
            assert_eq!(asked(short), asked(long));
        }
    }
}
