//! Statistics, as plain functions of numbers. `docs/reference/statistics.md` explains each choice.

mod agreement;
mod interval;
mod observation;
mod sequential;
mod significance;
#[cfg(test)]
mod tests;

pub(crate) use agreement::ConfusionMatrix;
pub(crate) use interval::{
    MIN_FLIPS, Method, difference_interval, histories_needed, sample_interval, score_interval,
    sum_interval,
};
pub(crate) use observation::{ALPHA, Observation, RESAMPLES, SEED, mean};
pub(crate) use sequential::{MIN_HISTORIES, anytime_p, e_value};
pub(crate) use significance::{holm, mcnemar, permutation};
