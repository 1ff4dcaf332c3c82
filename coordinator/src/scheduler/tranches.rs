//! Under a cap on spending: beginning no more than can be finished. No I/O.
//!
//! Left alone, a fast lane would spend the budget on answers that nobody has money to judge, or on
//! one system before another. So paid jobs are let go a tranche at a time: one question, through
//! every system and stage, history by history. Many are under way while the money surely covers
//! them, and near the cap only one is.

use std::collections::VecDeque;
use std::ops::Range;

use memsweep_domain::money::Usd;

#[derive(Debug, Default)]
pub(crate) struct Tranches {
    /// The nodes of each tranche that is still held back.
    held: VecDeque<Range<usize>>,
    /// For each node that calls a provider and has not settled, a generous estimate of its cost.
    costs: Vec<Option<Usd>>,
    /// The number of those that have been let go, and their cost.
    under_way: (usize, Usd),
}

impl Tranches {
    pub(crate) fn new(
        held: impl IntoIterator<Item = Range<usize>>,
        costs: Vec<Option<Usd>>,
    ) -> Self {
        Self { held: held.into_iter().collect(), costs, under_way: (0, Usd(0)) }
    }

    pub(crate) fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub(crate) fn holds(&self, node: usize) -> bool {
        self.held.front().is_some_and(|first| node >= first.start)
            && self.costs.get(node).is_some_and(Option::is_some)
    }

    /// Lets go of what this much money covers, and says whether that was anything.
    pub(crate) fn release(&mut self, left: Usd) -> bool {
        let before = self.held.len();
        while let Some(next) = self.held.front() {
            let costs = self.costs[next.clone()].iter().flatten();
            let (jobs, cost) = self.under_way;
            let with_next = (jobs + costs.clone().count(), cost + costs.copied().sum());
            if jobs > 0 && with_next.1 > left {
                break;
            }
            self.under_way = with_next;
            self.held.pop_front();
        }
        self.held.len() < before
    }

    /// Forgets what is held back, and gives the nodes of it that call a provider.
    pub(crate) fn give_up(&mut self) -> Vec<usize> {
        self.held.drain(..).flatten().filter(|node| self.costs[*node].take().is_some()).collect()
    }

    pub(crate) fn settled(&mut self, node: usize) {
        let was_held = self.holds(node);
        if let Some(cost) = self.costs.get_mut(node).and_then(Option::take).filter(|_| !was_held) {
            self.under_way = (self.under_way.0 - 1, self.under_way.1 - cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_many_go_as_the_money_covers_and_always_one() {
        // Four tranches, each of a local job and a job that costs 10.
        let costs = [None, Some(Usd(10))].repeat(4);
        let mut tranches = Tranches::new([0..2, 2..4, 4..6, 6..8], costs);
        let held = |tranches: &Tranches| (0..8).filter(|n| tranches.holds(*n)).collect::<Vec<_>>();
        assert!(tranches.release(Usd(25)));
        assert_eq!(held(&tranches), [5, 7]);
        tranches.settled(1);
        assert!(!tranches.release(Usd(15)));
        tranches.settled(3);
        assert!(tranches.release(Usd(5)));
        assert_eq!(held(&tranches), [7]);
        assert_eq!(tranches.give_up(), [7]);
        assert!(!tranches.holds_any());
    }
}
