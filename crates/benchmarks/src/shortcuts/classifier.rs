//! A few keyword rules, learnt from some histories and tried on the others.
//!
//! It is naive Bayes over the features that best tell the labels apart, by chi-squared. With all
//! features, small talk would drown a single telling word.

use std::collections::HashMap;

use itertools::Itertools;

const FOLDS: usize = 5;
const FEATURES: usize = 20;
/// A label with fewer examples is left out: its accuracy would be mostly luck.
const MIN_EXAMPLES: usize = 10;

#[derive(Default)]
pub(super) struct Examples {
    features: HashMap<String, u32>,
    all: Vec<Example>,
}

struct Example {
    fold: usize,
    label: String,
    /// Sorted, and each once.
    features: Vec<u32>,
}

pub(super) struct Outcome {
    pub(super) examples: usize,
    pub(super) labels: usize,
    /// The mean of each label's accuracy, so that always naming the commonest earns nothing.
    pub(super) accuracy: f64,
    /// The most telling first.
    pub(super) features: Vec<String>,
}

/// For each chosen feature, the share of each label's examples that have it.
type Model = Vec<(u32, Vec<f64>)>;

impl Examples {
    pub(super) fn add<'a>(
        &mut self,
        history: usize,
        label: &str,
        features: impl Iterator<Item = &'a str>,
    ) {
        let number = |feature: &str| {
            let next = u32::try_from(self.features.len()).unwrap_or(u32::MAX);
            let known = self.features.get(feature).copied();
            known.unwrap_or_else(|| *self.features.entry(feature.to_owned()).or_insert(next))
        };
        let features = features.map(number).sorted_unstable().dedup().collect();
        self.all.push(Example { fold: history % FOLDS, label: label.to_owned(), features });
    }

    /// `None` if there are not two labels and two histories to learn from.
    pub(super) fn cross_validate(&self) -> Option<Outcome> {
        let by_label = self.all.iter().into_group_map_by(|it| &it.label);
        let groups = by_label.into_iter().sorted_by_key(|(label, _)| *label).map(|(_, all)| all);
        let is_enough = |all: &Vec<&Example>| {
            all.len() >= MIN_EXAMPLES && !all.iter().map(|it| it.fold).all_equal()
        };
        let groups = groups.filter(is_enough).collect_vec();
        if groups.len() < 2 {
            return None;
        }
        let models = (0..FOLDS).map(|fold| train(&groups, Some(fold))).collect_vec();
        let accuracies = groups.iter().enumerate().map(|(label, all)| {
            let right = all.iter().filter(|it| predict(&models[it.fold], it) == Some(label));
            right.count() as f64 / all.len() as f64
        });
        let names: HashMap<_, _> = self.features.iter().map(|(name, it)| (it, name)).collect();
        Some(Outcome {
            examples: groups.iter().map(Vec::len).sum(),
            labels: groups.len(),
            accuracy: accuracies.sum::<f64>() / groups.len() as f64,
            features: train(&groups, None).iter().map(|(it, _)| names[it].clone()).collect(),
        })
    }
}

fn train(groups: &[Vec<&Example>], held_out: Option<usize>) -> Model {
    let (mut sizes, mut counts) = (vec![0.0; groups.len()], HashMap::new());
    for (label, all) in groups.iter().enumerate() {
        for example in all.iter().filter(|it| Some(it.fold) != held_out) {
            sizes[label] += 1.0;
            for feature in &example.features {
                counts.entry(*feature).or_insert_with(|| vec![0.0; groups.len()])[label] += 1.0;
            }
        }
    }
    let ranked = counts.into_iter().map(|(it, counts)| (chi_squared(&counts, &sizes), it, counts));
    let best = ranked.k_smallest_by(FEATURES, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let smoothed = |(count, size): (&f64, &f64)| (count + 0.5) / (size + 1.0);
    best.map(|(_, it, counts)| (it, counts.iter().zip(&sizes).map(smoothed).collect())).collect()
}

fn chi_squared(counts: &[f64], sizes: &[f64]) -> f64 {
    let share = counts.iter().sum::<f64>() / sizes.iter().sum::<f64>();
    let deviations = counts.iter().zip(sizes).map(|(it, size)| (it - size * share).powi(2) / size);
    deviations.sum::<f64>() / (share * (1.0 - share)).max(f64::EPSILON)
}

fn predict(model: &Model, example: &Example) -> Option<usize> {
    let likelihood = |label: usize| {
        let terms = model.iter().map(|(feature, shares)| {
            let has_it = example.features.binary_search(feature).is_ok();
            if has_it { shares[label] } else { 1.0 - shares[label] }
        });
        terms.product::<f64>()
    };
    (0..model.first()?.1.len()).map(likelihood).position_max_by(f64::total_cmp)
}
