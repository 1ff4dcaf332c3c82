//! An axis: where values lie on it, and its ticks.

use itertools::Itertools;

const TICKS: f64 = 5.0;
/// Values that are further apart than this get a logarithmic scale.
const MAX_LINEAR_RATIO: f64 = 30.0;

pub(super) struct Scale {
    pub(super) ticks: Vec<(f64, String)>,
    ends: [f64; 2],
    is_logarithmic: bool,
}

impl Scale {
    /// With round ticks that cover all the values. `None` if there are none.
    pub(super) fn linear(
        values: impl Iterator<Item = f64>,
        format: fn(f64) -> String,
    ) -> Option<Self> {
        let (min, max) = values.minmax_by(f64::total_cmp).into_option()?;
        let rough = [max - min, max, 1.0].into_iter().find(|size| *size > 0.0)? / TICKS;
        let unit = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|times| times * unit)
            .find(|it| *it >= rough)
            .unwrap_or(10.0 * unit);
        let first = (min / step + 1e-9).floor();
        let last = (max / step - 1e-9).ceil().max(first + 1.0);
        Some(Self::with_ticks(whole_numbers(first, last).map(|n| n * step), format, false))
    }

    /// From 0, or logarithmic if the prices are far apart.
    pub(super) fn of_prices(prices: &[f64], format: fn(f64) -> String) -> Self {
        let (min, max) =
            prices.iter().copied().minmax_by(f64::total_cmp).into_option().unwrap_or_default();
        let linear = Self::linear([0.0, max].into_iter(), format);
        linear.filter(|_| min <= 0.0 || max < MAX_LINEAR_RATIO * min).unwrap_or_else(|| {
            let powers = whole_numbers(min.log10().floor(), max.log10().ceil());
            Self::with_ticks(powers.map(|power| 10_f64.powf(power)), format, true)
        })
    }

    /// Each name lies at its index.
    pub(super) fn of_names(names: Vec<String>) -> Self {
        let ends = [-0.25, names.len() as f64 - 0.75];
        Self {
            ticks: whole_numbers(0.0, ends[1]).zip(names).collect(),
            ends,
            is_logarithmic: false,
        }
    }

    fn with_ticks(
        values: impl Iterator<Item = f64>,
        format: fn(f64) -> String,
        is_logarithmic: bool,
    ) -> Self {
        let ticks = values.map(|value| (value, format(value))).collect_vec();
        let ends = [ticks.first(), ticks.last()].map(|tick| tick.map_or(0.0, |tick| tick.0));
        Self { ticks, ends, is_logarithmic }
    }

    /// Where a value lies between two coordinates.
    pub(super) fn at(&self, value: f64, [from, to]: [f64; 2]) -> f64 {
        let [value, low, high] = [value, self.ends[0], self.ends[1]]
            .map(|it| if self.is_logarithmic { it.ln() } else { it });
        from + (value - low) / (high - low) * (to - from)
    }
}

fn whole_numbers(first: f64, last: f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(first), |n| Some(n + 1.0)).take_while(move |n| *n <= last)
}

/// To three decimals at most.
pub(super) fn number(value: f64) -> String {
    ((value * 1000.0).round() / 1000.0 + 0.0).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_price_lies_on_its_axis_which_has_a_few_ticks(
            prices in prop::collection::vec(prop_oneof![Just(0.0), 1e-9..1e-3, 1e-3..1e4], 1..6),
        ) {
            let scale = Scale::of_prices(&prices, number);
            prop_assert!((2..=15).contains(&scale.ticks.len()));
            prop_assert!(prices.iter().all(|it| (-1e-6..=1.000_001).contains(&scale.at(*it, [0.0, 1.0]))));
        }
    }
}
