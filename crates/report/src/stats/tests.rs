use itertools::{Itertools, izip};
use memsweep_benchmarks::Selection;
use memsweep_domain::history::{History, Query, Question};
use memsweep_domain::plan::Sampling;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::interval::Interval;
use super::*;

fn one(value: f64, history: usize) -> Observation {
    Observation { value, weight: 1.0, history, stratum: 0 }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small counts")]
fn whole(number: f64) -> usize {
    number as usize
}

fn right_of(counts: &[f64], stratum: usize) -> impl Iterator<Item = Observation> {
    let right = move |question| f64::from(question < whole(counts[0]));
    (0..whole(counts[1])).map(move |question| Observation { stratum, ..one(right(question), 0) })
}

#[test]
fn the_published_vectors_hold() {
    assert!((mcnemar(10, 2) - 0.038_574_218_75).abs() < 1e-13);
    assert!((mcnemar(0, 0) - 1.0).abs() < 1e-13);
    assert_eq!(
        format!("{:.12?}", holm(&[0.01, 0.04, 0.03])),
        format!("{:.12?}", [0.03, 0.06, 0.06])
    );
}

/// `tests/record.py` made the cases, with SciPy and statsmodels.
#[test]
fn recorded_cases_agree() {
    #[derive(serde::Deserialize)]
    struct Case {
        kind: String,
        given: Vec<Vec<f64>>,
        expected: Vec<f64>,
    }
    let lines = include_str!("../../tests/recorded.jsonl").lines();
    assert_eq!(lines.clone().count(), 43);
    for line in lines {
        let Case { kind, given, expected } = serde_json::from_str(line).unwrap();
        let score = |scores: Vec<_>, method| score_interval(&scores, method).ends.to_vec();
        let first = &given[0];
        let ours = match &*kind {
            "clustered" => {
                let each = izip!(first, &given[1], &given[2]);
                score(
                    each.map(|(v, &weight, h)| Observation { weight, ..one(*v, whole(*h)) })
                        .collect(),
                    Method::ClusteredT,
                )
            }
            "paired" => {
                let differences = first.iter().map(|value| one(*value, 0)).collect_vec();
                difference_interval(&differences, Method::ClusteredT).0.ends.to_vec()
            }
            "wilson" => score(right_of(first, 0).collect(), Method::ClusteredT),
            "bootstrap" => score(
                given.iter().zip(0..).flat_map(|(it, n)| right_of(it, n)).collect(),
                Method::Bootstrap,
            ),
            "mcnemar" => vec![mcnemar(whole(first[0]) as u64, whole(first[1]) as u64)],
            "permutation" | "resampled" => vec![permutation(first.iter().copied())],
            "holm" => holm(first),
            "kappa" => {
                vec![
                    ConfusionMatrix([0, 1].map(|a| [0, 1].map(|b| whole(given[a][b]))))
                        .kappa()
                        .unwrap(),
                ]
            }
            other => panic!("{other}"),
        };
        assert_eq!(ours.len(), expected.len());
        for (ours, theirs) in ours.into_iter().zip(expected) {
            let tolerance = match &*kind {
                // Four standard errors of our resamples.
                "resampled" => 4.0 * (theirs * (1.0 - theirs) / RESAMPLES as f64).sqrt(),
                // One question of 400.
                "bootstrap" => 0.002_51,
                "mcnemar" => theirs * 1e-9,
                _ => 1e-9,
            };
            assert!((ours - theirs).abs() <= tolerance, "{ours} for {line}");
        }
    }
}

/// Each history has a difficulty of its own, spread evenly round `truth`, and 6 to 14 questions.
fn coverage(
    histories: usize,
    truth: f64,
    covers: impl Fn(&[Observation], &mut fastrand::Rng) -> bool,
) -> f64 {
    const SWEEPS: u32 = 4000;
    let mut random = fastrand::Rng::with_seed(1);
    let covered = (0..SWEEPS).filter(|_| {
        let mut scores = Vec::new();
        for history in 0..histories {
            let chance = truth + 0.6 * (random.f64() - 0.5);
            for _ in 0..random.usize(6..=14) {
                scores.push(one(f64::from(random.f64() < chance), history));
            }
        }
        covers(&scores, &mut random)
    });
    covered.count() as f64 / f64::from(SWEEPS)
}

#[test]
fn intervals_cover_the_truth_though_questions_are_correlated() {
    let holds = |interval: Interval, truth| (interval.ends[0]..=interval.ends[1]).contains(&truth);
    for histories in [10, 50] {
        let pooled = coverage(histories, 0.65, |scores, _| {
            holds(score_interval(scores, Method::ClusteredT), 0.65)
        });
        let by_history = coverage(histories, 0.5, |scores, random| {
            let sizes = scores.iter().counts_by(|o| o.history);
            let partial = |o: &Observation| Observation {
                value: o.value * random.f64().sqrt(),
                weight: 1.0 / sizes[&o.history] as f64,
                ..*o
            };
            holds(
                score_interval(&scores.iter().map(partial).collect_vec(), Method::ClusteredT),
                1.0 / 3.0,
            )
        });
        let paired = coverage(histories, 0.6, |scores, random| {
            let less = |o: &Observation| one(o.value - f64::from(random.bool()), o.history);
            holds(
                difference_interval(&scores.iter().map(less).collect_vec(), Method::ClusteredT).0,
                0.1,
            )
        });
        let naive = coverage(histories, 0.65, |scores, _| {
            holds(score_interval(scores, Method::Questions), 0.65)
        });
        let all = [pooled, by_history, paired];
        assert!(all.iter().all(|share| (0.93..=0.97).contains(share)), "{histories}: {all:?}");
        assert!(naive < 0.87, "the questions are not correlated enough to test anything: {naive}");
    }
}

#[test]
fn a_drop_of_the_detectable_size_is_detected_four_times_in_five() {
    let detected = coverage(50, 0.5, |scores, _| {
        let noise = scores.iter().map(|o| one(o.value - 0.5, o.history)).collect_vec();
        let (Interval { ends, .. }, drop) = difference_interval(&noise, Method::ClusteredT);
        ends[1] - drop < 0.0
    });
    assert!((0.77..=0.83).contains(&detected), "{detected}");
}

#[test]
fn errors_of_a_sum_add_as_squares() {
    assert_eq!(
        format!("{:.9?}", sum_interval(&[(50.0, [47.0, 55.0]), (20.0, [16.0, 32.0])])),
        format!("{:.9?}", [65.0, 83.0])
    );
}

#[test]
fn two_raters_who_never_vary_have_no_kappa() {
    assert_eq!(ConfusionMatrix([[0, 0], [0, 9]]).kappa(), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn an_interval_has_width_and_holds_its_figure(rows in prop::collection::vec((0..3u8, 0..3usize), 1..12)) {
        let scores = rows.iter().map(|(value, history)| one(f64::from(*value) / 2.0, *history)).collect_vec();
        for method in [Method::ClusteredT, Method::Bootstrap] {
            for Interval { ends: [low, high], .. } in [score_interval(&scores, method), difference_interval(&scores, method).0] {
                prop_assert!(low < high && (low..=high).contains(&mean(&scores)) && high <= 1.0);
            }
        }
    }

    /// On wins and losses the permutation test is McNemar's, so that gives its exact value.
    #[test]
    fn the_permutation_test_never_overstates(worse in 0..60u64, better in 0..200u64) {
        let changes = (0..worse).map(|_| -0.25).chain((0..better).map(|_| 0.25));
        let (p, exact) = (permutation(changes), mcnemar(worse, better));
        let error = 4.0 * (exact / RESAMPLES as f64).sqrt();
        let least = if p < 9e-5 { exact } else { exact - error };
        prop_assert!((least..=exact + error + 2e-4).contains(&p));
    }
}

/// The scores of the questions that `--limit` draws, of a benchmark whose scores are given by history.
fn drawn(scores: &[Vec<bool>], limit: usize, seed: u64) -> Vec<Observation> {
    let question = |(id, is_right): (usize, &bool)| Question {
        id: id.to_string(),
        query: Query { text: String::new(), date: None },
        // The wrong ones are a category of their own.
        slices: vec![is_right.to_string()],
        evidence: Vec::new(),
        outdated: Vec::new(),
        rubric: (*is_right).into(),
        caveat: None,
        ..Question::default()
    };
    let load = |_: &Selection, each: &mut dyn FnMut(History)| {
        for (name, scores) in scores.iter().enumerate() {
            let questions = scores.iter().enumerate().map(question).collect();
            each(History {
                horizon: String::new(),
                name: name.to_string(),
                sessions: Vec::new(),
                questions,
            });
        }
        Ok(())
    };
    let (sampling, mut drawn) = (
        Sampling { limit: limit.try_into().unwrap(), seed, smoke: false, uniform: true },
        Vec::new(),
    );
    let mut keep = |History { name, questions, .. }| {
        drawn.extend(
            questions.iter().map(|it| one(f64::from(it.rubric == true), name.parse().unwrap())),
        );
    };
    memsweep_benchmarks::sample(load, &Selection::default(), sampling, &mut keep).unwrap();
    drawn
}

#[test]
fn small_samples_average_the_whole() {
    // Nine in ten are right, and the small histories have most of the wrong ones.
    let history = |(right, wrong)| [vec![true; right], vec![false; wrong]].concat();
    let scores = [(40, 1), (3, 2), (2, 2)].map(history);
    let average = (0..500).map(|seed| mean(&drawn(&scores, 6, seed))).sum::<f64>() / 500.0;
    assert!((average - 0.9).abs() < 0.015, "{average}");
}

#[test]
fn a_samples_interval_covers_the_whole() {
    let mut random = fastrand::Rng::with_seed(0);
    for (histories, questions, centre, spread) in
        [(10, 40, 0.5, 0.6), (10, 40, 0.92, 0.1), (80, 5, 0.7, 0.5)]
    {
        let mut history = |_| {
            let chance = centre + spread * (random.f64() - 0.5);
            (0..questions).map(|_| random.f64() < chance).collect_vec()
        };
        let scores = (0..histories).map(&mut history).collect_vec();
        let whole = scores.iter().flatten().filter(|it| **it).count() as f64 / 400.0;
        let covers = |seed: &u64| {
            let [low, high] = sample_interval(&drawn(&scores, 50, *seed), Method::ClusteredT).ends;
            (low..=high).contains(&whole)
        };
        let covered = (0..300).filter(covers).count();
        assert!(covered >= 279, "{covered} of 300, with {histories} histories at {whole}");
    }
}
