//! Under a cap on spending, starts no more jobs than the money can finish. No I/O.
//!
//! Otherwise a fast lane would spend the budget on answers that nobody has money to judge, or on one
//! system before another. So paid jobs are released a question at a time, for every system and
//! stage. Many questions run at once while the money surely covers them, and near the cap only one.

use std::collections::VecDeque;
use std::ops::Range;

use memsweep_domain::money::Usd;

#[derive(Debug, Default)]
pub(super) struct BudgetGate {
    /// The nodes of each question that is still held back.
    held: VecDeque<Range<usize>>,
    /// For each node that calls a provider and has not finished, a high estimate of its cost.
    costs: Vec<Option<Usd>>,
    /// The number of those that have been released, and their cost.
    released: (usize, Usd),
}

impl BudgetGate {
    pub(super) fn new(
        held: impl IntoIterator<Item = Range<usize>>,
        costs: Vec<Option<Usd>>,
    ) -> Self {
        Self { held: held.into_iter().collect(), costs, released: (0, Usd(0)) }
    }

    pub(super) fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn holds(&self, node: usize) -> bool {
        self.held.front().is_some_and(|first| node >= first.start)
            && self.costs.get(node).is_some_and(Option::is_some)
    }

    /// Releases what this much money covers, and says whether that was anything.
    pub(super) fn release(&mut self, left: Usd) -> bool {
        let before = self.held.len();
        while let Some(next) = self.held.front() {
            let costs = self.costs[next.clone()].iter().flatten();
            let (jobs, cost) = self.released;
            let with_next = (jobs + costs.clone().count(), cost + costs.copied().sum());
            if jobs > 0 && with_next.1 > left {
                break;
            }
            self.released = with_next;
            self.held.pop_front();
        }
        self.held.len() < before
    }

    /// Forgets what is held back, and gives the nodes of it that call a provider.
    pub(super) fn drain(&mut self) -> Vec<usize> {
        self.held.drain(..).flatten().filter(|node| self.costs[*node].take().is_some()).collect()
    }

    pub(super) fn finished(&mut self, node: usize) {
        let was_held = self.holds(node);
        if let Some(cost) = self.costs.get_mut(node).and_then(Option::take).filter(|_| !was_held) {
            self.released = (self.released.0 - 1, self.released.1 - cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_many_go_as_the_money_covers_and_always_one() {
        // Four questions, each of a local job and a job that costs 10.
        let costs = [None, Some(Usd(10))].repeat(4);
        let mut gate = BudgetGate::new([0..2, 2..4, 4..6, 6..8], costs);
        let held = |gate: &BudgetGate| (0..8).filter(|n| gate.holds(*n)).collect::<Vec<_>>();
        assert!(gate.release(Usd(25)));
        assert_eq!(held(&gate), [5, 7]);
        gate.finished(1);
        assert!(!gate.release(Usd(15)));
        gate.finished(3);
        assert!(gate.release(Usd(5)));
        assert_eq!(held(&gate), [7]);
        assert_eq!(gate.drain(), [7]);
        assert!(!gate.holds_any());
    }
}
