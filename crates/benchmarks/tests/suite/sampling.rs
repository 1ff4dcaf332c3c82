//! Which questions a limit draws.

use std::collections::BTreeSet;

use memsweep_benchmarks::{Selection, sample};
use memsweep_domain::history::{History, Query, Question, Session, SessionId, Speaker, Turn};
use memsweep_domain::plan::Sampling;
use proptest::prelude::*;

use crate::fixtures::{ids, seeded};

/// Two horizons of three histories, each with 20 sessions and 6 questions in 3 slices.
fn histories() -> Vec<History> {
    let session = |n: usize| Session {
        id: SessionId(n),
        date: None,
        turns: vec![Turn { speaker: Speaker::User, text: n.to_string() }],
    };
    let question = |n: usize| Question {
        id: n.to_string(),
        query: Query { text: "Why?".into(), date: None },
        slices: vec![(n / 2).to_string()],
        evidence: ids(&[3, 9]),
        outdated: ids(&[1, 17]),
        rubric: serde_json::Value::Null,
        caveat: None,
        ..Question::default()
    };
    let history = |(horizon, name): (&str, &str)| History {
        horizon: horizon.into(),
        name: name.into(),
        sessions: (1..=20).map(session).collect(),
        questions: (0..6).map(question).collect(),
    };
    ["short", "long"]
        .into_iter()
        .flat_map(|h| ["a", "b", "c"].map(|n| (h, n)))
        .map(history)
        .collect()
}

fn draw(limit: usize, seed: u64, smoke: bool) -> Vec<History> {
    draw_by(Sampling { limit: limit.try_into().unwrap(), seed, smoke, uniform: false })
}

fn draw_uniformly(limit: usize, seed: u64) -> Vec<History> {
    draw_by(Sampling { limit: limit.try_into().unwrap(), seed, smoke: false, uniform: true })
}

fn draw_by(sampling: Sampling) -> Vec<History> {
    let load = |selection: &Selection, each: &mut dyn FnMut(History)| {
        let is_wanted = |history: &History| {
            selection.personas.as_ref().is_none_or(|wanted| wanted.names.contains(&history.name))
        };
        histories().into_iter().filter(is_wanted).for_each(each);
        Ok(())
    };
    let mut drawn = Vec::new();
    sample(load, &Selection::default(), sampling, &mut |history| drawn.push(history)).unwrap();
    drawn
}

fn names(histories: &[History]) -> Vec<String> {
    let name =
        |of: &History, question: &Question| format!("{}/{}/{}", of.horizon, of.name, question.id);
    histories.iter().flat_map(|of| of.questions.iter().map(move |q| name(of, q))).collect()
}

/// If this fails, every limited sweep in the world would draw other questions and pay again.
#[test]
fn the_draw_never_changes() {
    assert_eq!(names(&draw(3, 0, false)), ["short/a/3", "short/a/5", "long/a/1"]);
    assert_eq!(names(&draw_uniformly(3, 0)), ["long/a/2", "long/a/3", "long/c/3"]);
    assert_ne!(names(&draw(3, 1, false)), names(&draw(3, 0, false)));
}

#[test]
fn smoke_keeps_the_evidence_and_the_last_sessions() {
    let [History { sessions, questions, .. }] = &draw(1, 0, true)[..] else {
        panic!("one history")
    };
    let kept: Vec<_> = sessions.iter().map(|kept| (kept.id.0, &*kept.turns[0].text)).collect();
    assert_eq!(kept, (1..).zip(["3", "9", "16", "17", "18", "19", "20"]).collect::<Vec<_>>());
    assert_eq!((&questions[0].evidence, &questions[0].outdated), (&ids(&[1, 2]), &ids(&[4])));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_larger_limit_contains_a_smaller_in_the_datas_order(limit in 1..40_usize, seed: u64, uniform: bool) {
        let draw = |n| if uniform { draw_uniformly(n, seed) } else { draw(n, seed, false) };
        let [smaller, mut larger] = [limit, limit + 1].map(|n| names(&draw(n)));
        prop_assert_eq!(smaller.len(), limit.min(36));
        larger.retain(|name| smaller.contains(name));
        prop_assert_eq!(&larger, &smaller);
        let mut all = names(&histories());
        all.retain(|name| smaller.contains(name));
        prop_assert_eq!(all, smaller);
    }

    #[test]
    fn a_smoke_runs_draw_spans_horizons_and_slices_in_few_histories(limit in 1..=36_usize, seed: u64) {
        let drawn = draw(limit, seed, false);
        for (horizon, due) in [("short", limit.div_ceil(2)), ("long", limit / 2)] {
            let own = || drawn.iter().filter(|history| history.horizon == horizon);
            prop_assert_eq!(own().map(|history| history.questions.len()).sum::<usize>(), due);
            prop_assert_eq!(own().count(), due.div_ceil(6));
        }
        let questions = drawn.iter().flat_map(|history| &history.questions);
        let slices: BTreeSet<_> = questions.map(|question| &question.slices).collect();
        prop_assert_eq!(slices.len(), limit.min(3));
    }
}
