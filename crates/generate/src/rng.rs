//! Random numbers that are the same on every platform and with every release of every crate.
//!
//! The stream is BLAKE3's, which its specification fixes, and all that is made of it is integer
//! arithmetic in this file.

use std::fmt::Display;
use std::ops::RangeInclusive;

use memsweep_domain::Key;

pub(crate) struct Rng {
    key: [u8; 32],
    stream: blake3::OutputReader,
}

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self::keyed(blake3::derive_key("memsweep generate", &seed.to_le_bytes()))
    }

    fn keyed(key: [u8; 32]) -> Self {
        Self { key, stream: blake3::Hasher::new_keyed(&key).finalize_xof() }
    }

    /// A stream of its own, whatever has been drawn from this one.
    pub(crate) fn fork(&self, label: impl Display) -> Self {
        Self::keyed(blake3::keyed_hash(&self.key, format!("/{label}").as_bytes()).into())
    }

    pub(crate) fn key(&mut self) -> Key {
        let mut bytes = [0; 32];
        self.stream.fill(&mut bytes);
        Key(bytes)
    }

    /// From 0 up to `bound`, or 0 if that is 0.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        let mut bytes = [0; 8];
        self.stream.fill(&mut bytes);
        let scaled = (u128::from(u64::from_le_bytes(bytes)) * bound as u128) >> 64;
        usize::try_from(scaled).expect("it is below the bound")
    }

    pub(crate) fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end().saturating_sub(*range.start()).saturating_add(1))
    }

    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.below(100) < percent.into()
    }

    pub(crate) fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    pub(crate) fn shuffled<T>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
        items
    }

    /// Up to `most` of them, taking from each group in turn, so that no group crowds out the rest.
    pub(crate) fn stratified<T, G: Ord>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        group: impl Fn(&T) -> G,
        most: usize,
    ) -> Vec<T> {
        let mut taken = std::collections::BTreeMap::new();
        let ranked = self.shuffled(items).into_iter().map(|item| {
            (*taken.entry(group(&item)).and_modify(|count| *count += 1).or_insert(0_usize), item)
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().take(most).map(|(_, item)| item).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fork_does_not_depend_on_what_was_drawn_before() {
        let (fresh, mut used) = (Rng::new(1), Rng::new(1));
        used.key();
        assert_eq!(fresh.fork("a").key(), used.fork("a").key());
        assert_ne!(fresh.fork("a").key(), fresh.fork("b").key());
    }

    #[test]
    fn every_group_is_served_before_any_is_served_twice() {
        let mut picked = Rng::new(1).stratified([1, 1, 1, 1, 1, 2, 3], |item| *item, 4);
        picked.sort_unstable();
        assert_eq!(picked, [1, 1, 2, 3]);
    }
}
