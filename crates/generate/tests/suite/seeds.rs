//! What a seed decides.

use std::collections::BTreeSet;

use memsweep_domain::Key;
use memsweep_generate::Kind;

use crate::set::{By, Set, list};

fn kinds() -> [Kind; 3] {
    [
        Kind::Memora { days: 3, change_percent: 55 },
        Kind::Atlas { horizons: vec!["simple".into()] },
        Kind::SubtleMemory { cases: 6, records: None },
    ]
}

/// If these change, so has every user's set: do it on purpose, and say so in the release.
#[test]
fn a_seed_gives_the_same_bytes_on_every_machine() {
    let digests = kinds().map(|kind| {
        let mut set = Set::make(1, 1, kind, By::Templates);
        // It has memsweep's version.
        set.0.remove("card.json").unwrap();
        format!("{:.16}", Key::of("set", &set.0))
    });
    assert_eq!(digests, ["d6411d402a41796b", "56abcf2cad5fd7c4", "83703894c9177d9a"]);
}

#[test]
fn another_seed_gives_other_facts() {
    let facts = |set: Set| -> BTreeSet<String> {
        let edits = set.json("session_").into_iter().filter(|it| !it["operation"].is_null());
        let (worlds, bundles) = (set.json("world_specs"), set.json("bench_instances"));
        let of_worlds = worlds.iter().flat_map(|world| list(&world["facts"]));
        let of_cases = bundles.iter().flat_map(list).flat_map(|case| list(&case["facts"]));
        (edits.map(|edit| edit["operation_details"].to_string()))
            .chain(of_worlds.map(|fact| {
                format!("{} {} {}", fact["subject"], fact["predicate"], fact["object"])
            }))
            .chain(of_cases.map(ToString::to_string))
            .collect()
    };
    for (one, other) in kinds().into_iter().zip(kinds()) {
        let [one, other] = [(1, one), (2, other)]
            .map(|(seed, kind)| facts(Set::make(seed, 1, kind, By::Templates)));
        assert!(one.len() > 15 && 10 * one.intersection(&other).count() < one.len());
    }
}

#[test]
fn more_histories_leave_the_first_as_they_were() {
    for (few, many) in kinds().into_iter().zip(kinds()) {
        let (few, many) =
            (Set::make(5, 1, few, By::Templates), Set::make(5, 2, many, By::Templates));
        assert!(
            few.0
                .iter()
                .filter(|(name, _)| name.contains('/'))
                .all(|(name, text)| many.0[name] == *text)
        );
    }
}
