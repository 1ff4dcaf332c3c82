//! Agreement between two raters.

/// Counts, indexed by the first rater's vote and then the second's.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ConfusionMatrix(pub(super) [[usize; 2]; 2]);

impl ConfusionMatrix {
    pub(crate) fn add(&mut self, first: bool, second: bool) {
        self.0[usize::from(first)][usize::from(second)] += 1;
    }

    pub(crate) fn count(self) -> usize {
        self.0.as_flattened().iter().sum()
    }

    /// The fraction of votes on which they agree. There must be at least one.
    pub(crate) fn agreement(self) -> f64 {
        (self.0[0][0] + self.0[1][1]) as f64 / self.count() as f64
    }

    /// Cohen's kappa. `None` if both raters only ever gave one and the same vote.
    pub(crate) fn kappa(self) -> Option<f64> {
        let [[a, b], [c, d]] = self.0.map(|row| row.map(|count| count as f64));
        let denominator = (a + b) * (b + d) + (a + c) * (c + d);
        (denominator > 0.0).then(|| 2.0 * (a * d - b * c) / denominator)
    }
}
