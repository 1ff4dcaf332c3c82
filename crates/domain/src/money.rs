//! Tokens, prices and dollars. Money is an integer, so sums are exact in any order.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::{BadInput, is_default};

const PICO_PER_DOLLAR: f64 = 1e12;
const TOKENS_PER_PRICE: u128 = 1_000_000;

/// An amount of money, in pico-dollars. Sums stop at [`Usd::MAX`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usd(pub u64);

impl Usd {
    /// Nine million dollars, which a signed 64-bit column can still hold. As a cap, it is none.
    pub const MAX: Self = Self(9_000_000_000_000_000_000);

    /// Reads an amount that a user wrote.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "range checked")]
    pub fn from_dollars(dollars: f64) -> Result<Self, BadInput> {
        if (0.0..=Self::MAX.dollars()).contains(&dollars) {
            Ok(Self((dollars * PICO_PER_DOLLAR).round() as u64))
        } else {
            Err(BadInput::new(format!("{dollars} is not an amount from 0 to 9,000,000 dollars")))
        }
    }

    /// This many times as much, rounded up.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a cast saturates")]
    pub fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).ceil() as u64).min(Self::MAX)
    }

    /// The amount for display. Never calculate with it.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / PICO_PER_DOLLAR
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0)).min(Self::MAX)
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

impl Sub for Usd {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Usd {
    /// To the cent from a dollar up, and below that with enough digits to tell it from nothing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.dollars() {
            0.0 | 1.0.. => 2,
            0.001.. => 4,
            _ => 6,
        };
        f.pad(&format!("${:.digits$}", self.dollars().max(if self.0 > 0 { 1e-6 } else { 0.0 })))
    }
}

/// An amount from a report or an estimate, written as a [`Usd`] is.
pub fn dollars(amount: f64) -> String {
    Usd::from_dollars(amount).unwrap_or(Usd::MAX).to_string()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All of the prompt, what was read from or written to a cache included.
    pub input_tokens: u32,
    pub cached_tokens: u32,
    pub cache_write_tokens: u32,
    /// All of the reply, reasoning included.
    pub output_tokens: u32,
    pub reasoning_tokens: u32,
    pub stated_cost: Option<Usd>,
    /// `None` for the standard one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tier: Option<Tier>,
}

crate::words! {
    Tier as "service tier" {
        Flex = "flex",
        Priority = "priority",
        Ultrafast = "ultrafast",
        Batch = "batch",
    }
}

impl Usage {
    /// What the provider says that it charged, or else what the price makes it.
    pub fn cost(self, price: Option<&Price>) -> Option<Usd> {
        self.stated_cost.or_else(|| Some(price?.of(self)))
    }
}

/// What a million tokens of each kind cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Usd,
    pub cached_input: Usd,
    pub cache_write: Usd,
    pub output: Usd,
    pub reasoning: Usd,
}

/// What a call costs. The default is free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub rates: Rates,
    /// For all its tokens instead, if its prompt has more than this many.
    pub long_context: Option<(u32, Rates)>,
    /// For the request itself.
    pub request: Usd,
    /// What tokens cost in each [`Tier`], in percent of the rates, where that differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tiers: [Option<u32>; 4],
    /// Whether cache reads get no discount in any tier.
    #[serde(default, skip_serializing_if = "is_default")]
    pub full_price_cache: bool,
    /// Whether it is the catalogue's, found by the name that was asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_listed: bool,
}

impl Price {
    /// What calls cost in a tier, whichever their replies then name.
    pub fn in_tier(&self, tier: Tier) -> Self {
        // The catalogue lists flex for each model that has it.
        let is_half = tier == Tier::Batch || (tier == Tier::Flex && !self.is_listed);
        let percent = self.tiers[tier as usize].unwrap_or(if is_half { 50 } else { 100 });
        // A percentage, as a count of millionths.
        let scale = |rate| total(&[(percent.saturating_mul(10_000), rate)]);
        let scaled = |Rates { input, cached_input, cache_write, output, reasoning }| Rates {
            input: scale(input),
            cached_input: scale(cached_input).max(if self.full_price_cache {
                cached_input
            } else {
                Usd(0)
            }),
            cache_write: scale(cache_write),
            output: scale(output),
            reasoning: scale(reasoning),
        };
        let long_context = self.long_context.map(|(above, rates)| (above, scaled(rates)));
        Self { rates: scaled(self.rates), long_context, tiers: [Some(100); 4], ..*self }
    }

    pub fn of(&self, usage: Usage) -> Usd {
        let price = usage.tier.map_or(*self, |tier| self.in_tier(tier));
        let long = price.long_context.filter(|(above, _)| usage.input_tokens > *above);
        let rates = long.map_or(price.rates, |(_, rates)| rates);
        let cached = usage.cached_tokens.min(usage.input_tokens);
        let written = usage.cache_write_tokens.min(usage.input_tokens - cached);
        let reasoning = usage.reasoning_tokens.min(usage.output_tokens);
        let tokens = total(&[
            (usage.input_tokens - cached - written, rates.input),
            (cached, rates.cached_input),
            (written, rates.cache_write),
            (usage.output_tokens - reasoning, rates.output),
            (reasoning, rates.reasoning),
        ]);
        self.request + tokens
    }

    /// How many times this price, in the standard tier, a call has cost, and at least 1.
    pub fn markup(&self, usage: Usage, cost: Usd) -> f64 {
        match self.of(Usage { tier: None, ..usage }) {
            Usd(0) => 1.0,
            expected => (cost.0 as f64 / expected.0 as f64).max(1.0),
        }
    }

    /// The most that a call of up to this size can cost, whatever kinds its tokens turn out to be.
    pub fn most(&self, input_tokens: u32, output_tokens: u32) -> Usd {
        let dearest = |rates: Rates| {
            let input = rates.input.max(rates.cached_input).max(rates.cache_write);
            total(&[(input_tokens, input), (output_tokens, rates.output.max(rates.reasoning))])
        };
        let long = self.long_context.filter(|(above, _)| input_tokens > *above);
        self.request + dearest(self.rates).max(long.map_or(Usd(0), |(_, rates)| dearest(rates)))
    }
}

fn total(parts: &[(u32, Usd)]) -> Usd {
    let total: u128 = parts.iter().map(|&(n, rate)| u128::from(n) * u128::from(rate.0)).sum();
    u64::try_from(total.div_ceil(TOKENS_PER_PRICE)).map_or(Usd::MAX, Usd).min(Usd::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// In pico-dollars a token.
    fn rates(rates: [u64; 5]) -> Rates {
        let [input, cached_input, cache_write, output, reasoning] =
            rates.map(|rate| Usd(rate * 1_000_000));
        Rates { input, cached_input, cache_write, output, reasoning }
    }

    fn usage(tokens: [u32; 5]) -> Usage {
        let [input_tokens, cached_tokens, cache_write_tokens, output_tokens, reasoning_tokens] =
            tokens;
        let whole = Usage { input_tokens, output_tokens, ..Usage::default() };
        Usage { cached_tokens, cache_write_tokens, reasoning_tokens, ..whole }
    }

    #[test]
    fn each_token_is_charged_once_at_the_rate_of_its_kind() {
        let price = Price {
            rates: rates([10, 1, 12, 50, 70]),
            long_context: None,
            request: Usd(3),
            ..Price::default()
        };
        let expected = 500 * 10 + 400 + 100 * 12 + 6 * 50 + 4 * 70 + 3;
        assert_eq!(price.of(usage([1000, 400, 100, 10, 4])), Usd(expected));
    }

    #[test]
    fn one_token_past_the_tier_reprices_the_whole_call() {
        let long_context = Some((100, rates([2; 5])));
        let price =
            Price { rates: rates([1; 5]), long_context, request: Usd(0), ..Price::default() };
        assert_eq!(price.of(usage([100, 0, 0, 10, 0])), Usd(110));
        assert_eq!(price.of(usage([101, 90, 0, 10, 0])), Usd(222));
    }

    #[test]
    fn a_tier_scales_the_tokens_and_shows_as_a_markup() {
        let price = Price {
            rates: rates([10; 5]),
            tiers: [Some(50), Some(180), None, None],
            ..Price::default()
        };
        let served = |tier| Usage { tier: Some(tier), ..usage([10, 0, 0, 0, 0]) };
        let costs =
            [Tier::Flex, Tier::Priority, Tier::Ultrafast].map(|tier| price.of(served(tier)));
        assert_eq!(costs, [50, 180, 100].map(Usd));
        assert!((price.markup(served(Tier::Priority), costs[1]) - 1.8).abs() < 1e-9);
    }

    #[test]
    fn a_batch_is_halved_once_and_its_cache_reads_only_if_they_get_the_discount() {
        let price = Price { rates: rates([10, 2, 10, 40, 40]), ..Price::default() };
        let used = |tier| Usage { tier, ..usage([20, 10, 0, 1, 0]) };
        for tier in [None, Some(Tier::Flex), Some(Tier::Batch), Some(Tier::Priority)] {
            assert_eq!(price.in_tier(Tier::Batch).of(used(tier)), Usd(50 + 10 + 20));
        }
        let price = Price { full_price_cache: true, ..price };
        assert_eq!(price.in_tier(Tier::Batch).of(used(None)), Usd(50 + 20 + 20));
    }

    #[test]
    fn absurd_amounts_are_refused_or_capped() {
        for dollars in [-1.0, f64::NAN, f64::INFINITY, 1e7] {
            assert!(Usd::from_dollars(dollars).is_err());
        }
        let price = Price { rates: rates([Usd::MAX.0 / 1_000_000; 5]), ..Price::default() };
        assert_eq!(price.of(usage([u32::MAX, 0, 0, 0, 0])), Usd::MAX);
        assert_eq!(Usd::MAX + Usd::MAX + Usd::MAX, Usd::MAX);
    }

    #[test]
    fn no_amount_above_zero_is_shown_as_zero() {
        let shown = [0, 1, 25_000_000_000, 12_345_000_000_001].map(|n| Usd(n).to_string());
        assert_eq!(shown, ["$0.00", "$0.000001", "$0.0250", "$12.35"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn no_call_costs_more_than_was_reserved_for_it(
            short in prop::array::uniform5(0..99u64),
            long in prop::array::uniform5(0..99u64),
            tokens in prop::array::uniform5(0..200u32),
            spare in prop::array::uniform2(0..50u32),
        ) {
            let long_context = Some((100, rates(long)));
            let price = Price { rates: rates(short), long_context, request: Usd(7), ..Price::default() };
            prop_assert!(price.of(usage(tokens)) <= price.most(tokens[0] + spare[0], tokens[3] + spare[1]));
        }
    }
}
