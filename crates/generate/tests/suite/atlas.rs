//! Atlas's facts, replayed in the order of their sessions, and each probe's path followed again.

use std::collections::{BTreeSet, HashMap};

use memsweep_benchmarks::mentions;
use memsweep_generate::Kind;
use proptest::prelude::*;
use serde_json::Value;

use crate::set::{By, Set, holds, list, seeded, text};

/// For each subject and relation, its values with their sessions.
type Known<'a> = HashMap<(&'a str, &'a str), Vec<(&'a str, &'a Value)>>;

/// Where a path ends, with the session that says each step.
fn follow<'a>(known: &Known<'a>, path: &'a [Value]) -> Option<(&'a str, Vec<&'a Value>)> {
    let (mut at, mut sessions) = (text(&path[0]), Vec::new());
    for step in &path[1..] {
        let words: Vec<_> = text(step).split(' ').collect();
        let values = known.get(&(at, *words.last()?)).filter(|values| !values.is_empty())?;
        let times = |value: &str| values.iter().filter(|(other, _)| *other == value).count();
        let (value, session) = match words[..] {
            ["first", _] => values[0],
            ["previous", _] => values[values.len() - 2],
            ["usual", _] => *values.iter().find(|(value, _)| 2 * times(value) > values.len())?,
            _ => values[values.len() - 1],
        };
        at = value;
        sessions.push(session);
    }
    Some((at, sessions))
}

/// Gives the pillars that were probed.
fn replay<'a>(world: &'a Value, specification: &Value) -> BTreeSet<&'a str> {
    let mut known = Known::new();
    for session in list(&world["sessions"]) {
        let turns = list(&session["turns"]).iter().filter(|turn| turn["speaker"] == "user");
        let said: String = turns.map(|turn| text(&turn["text"])).collect();
        for fact in list(&specification["facts"]).iter().filter(|it| it["session"] == session["id"])
        {
            let (relation, value) = (text(&fact["predicate"]), text(&fact["object"]));
            let key = (text(&fact["subject"]), relation.trim_start_matches("not "));
            let values = known.entry(key).or_default();
            if relation.starts_with("not ") {
                values.retain(|(other, _)| *other != value);
            } else {
                assert!(holds(&said, value), "{fact} in {said}");
                values.push((value, &fact["session"]));
            }
        }
    }
    let (probes, blueprints) = (list(&world["probes"]), list(&specification["probes_blueprint"]));
    assert_eq!(probes.len(), blueprints.len());
    for (probe, blueprint) in probes.iter().zip(blueprints) {
        let (answer, sessions) =
            follow(&known, list(&blueprint["path"])).unwrap_or(("Unknown", Vec::new()));
        let answer = blueprint["guess"]
            .as_str()
            .map_or(answer, |guess| if guess == answer { "Yes" } else { "No" });
        assert_eq!(probe["gold_answer"]["text"], answer, "{probe}");
        assert_eq!(probe["answer_type"] == "abstain", answer == "Unknown");
        let named = list(&probe["gold_answer"]["supporting_sessions"]);
        assert!(
            !named.is_empty() && sessions.iter().all(|session| named.contains(session)),
            "{probe}"
        );
        let is_presumed = |fact: &&Value| mentions(text(&probe["question"]), text(&fact["object"]));
        let mut presumed = list(&specification["facts"]).iter().filter(is_presumed);
        assert!(presumed.all(|fact| named.contains(&fact["session"])), "{probe}");
    }
    probes.iter().map(|probe| text(&probe["pillar"])).collect()
}

fn atlas(seed: u64, by: By) -> Vec<(Value, Value)> {
    let set =
        Set::make(seed, 2, Kind::Atlas { horizons: vec!["simple".into(), "complex".into()] }, by);
    set.json("_test_set/").into_iter().zip(set.json("world_specs_")).collect()
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_replay_gives_the_same_answers_for_all_six_pillars(seed: u64) {
        let worlds = atlas(seed, By::Templates);
        prop_assert_eq!(worlds.len(), 4);
        for (world, specification) in &worlds {
            prop_assert_eq!(replay(world, specification).len(), 6);
            prop_assert!(list(&world["sessions"]).iter().all(|session| list(&session["turns"]).len() >= 10));
        }
    }
}

#[test]
fn no_probe_rests_on_a_dropped_session() {
    let worlds = atlas(2, By::Models);
    assert!(
        worlds
            .iter()
            .map(|(world, specification)| replay(world, specification).len())
            .sum::<usize>()
            > 4
    );
}

#[test]
fn the_worlds_test_every_ability_that_the_paper_names() {
    let set = Set::make(1, 10, Kind::Atlas { horizons: vec!["complex".into()] }, By::Templates);
    let worlds = set.json("_test_set/");
    let probes = || worlds.iter().flat_map(|world| list(&world["probes"]));
    let asked: BTreeSet<_> = probes().map(|probe| text(&probe["subpillar"])).collect();
    let named = "entity_resolution relationship_mapping type_category_membership task_state_tracking \
        baseline_factual_recall fact_composition constraint_propagation belief_revision verbatim_recall \
        retraction temporal_sequencing episode_reconstruction causal_explanation cyclical_event_recognition \
        explicit_preferences preference_induction preference_scope preference_hierarchies preference_drift \
        constraint_hierarchy negative_knowledge temporal_relevance_decay confidence_calibration \
        lesson_extraction lesson_application procedure_storage tool_method_memory";
    assert_eq!(asked, named.split(' ').collect());
    let uncertain = probes().filter(|probe| probe["subpillar"] == "confidence_calibration");
    assert_eq!(
        uncertain.map(|probe| probe["answer_type"] == "abstain").collect::<BTreeSet<_>>().len(),
        2
    );
}
