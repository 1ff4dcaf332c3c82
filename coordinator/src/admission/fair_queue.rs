//! The calls that wait for one account, in the order of start-time fair queuing. No I/O.
//!
//! Each sweep has a place on a virtual clock, and the earliest goes next. A call moves its sweep on
//! by one over the sweep's weight. A sweep that was idle starts from the present, so it saves up nothing.
//!
//! With weights 1 and 1/9, the second sweep moves on by 9 for each call, and so gets one in ten.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use memsweep_store::RevisionId;

/// How many times the calls of all lower priorities together a sweep gets.
const PRIORITY_RATIO: f64 = 9.0;
/// Of the highest weight, so that no number of priorities starves the lowest.
const MIN_WEIGHT: f64 = 0.001;

#[derive(Debug)]
pub(super) struct FairQueue<T> {
    clock: f64,
    flows: BTreeMap<RevisionId, Flow<T>>,
}

/// One sweep's calls.
#[derive(Debug)]
struct Flow<T> {
    weight: f64,
    /// When its last call started, on the virtual clock.
    last_start: f64,
    /// Ordinary calls and urgent ones, which take turns.
    waiting: [VecDeque<T>; 2],
    was_urgent: bool,
}

/// Where a call was in the queue.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    pub(super) revision: RevisionId,
    pub(super) is_urgent: bool,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { clock: 0.0, flows: BTreeMap::new() }
    }
}

impl<T> FairQueue<T> {
    /// Takes the running sweeps with their priorities. The calls of any other are dropped.
    pub(super) fn share_among(&mut self, priorities: &BTreeMap<RevisionId, i32>) {
        let (mut weights, mut below) = (BTreeMap::new(), 0.0);
        for (sweeps, priority) in priorities.values().sorted().dedup_with_count() {
            let weight = f64::max(1.0, PRIORITY_RATIO * below).min(1e300);
            below += weight * sweeps as f64;
            weights.insert(priority, weight);
        }
        let highest = weights.values().copied().fold(1.0, f64::max);
        for (revision, priority) in priorities {
            let new = || Flow {
                weight: 1.0,
                last_start: f64::MIN,
                waiting: <_>::default(),
                was_urgent: false,
            };
            self.flows.entry(*revision).or_insert_with(new).weight =
                MIN_WEIGHT.max(weights[priority] / highest);
        }
        self.flows.retain(|revision, _| priorities.contains_key(revision));
    }

    pub(super) fn push(&mut self, position: Position, call: T) {
        if let Some(line) = self.line(position) {
            line.push_back(call);
        }
    }

    /// The call whose turn it is. The turn passes on only once it has been [`Self::served`].
    pub(super) fn pop(&mut self) -> Option<(Position, T)> {
        let waiting =
            self.flows.iter_mut().filter(|(_, flow)| flow.waiting.iter().any(|it| !it.is_empty()));
        let (&revision, flow) =
            waiting.min_by(|a, b| a.1.next_start().total_cmp(&b.1.next_start()))?;
        [!flow.was_urgent, flow.was_urgent].into_iter().find_map(|is_urgent| {
            Some((
                Position { revision, is_urgent },
                flow.waiting[usize::from(is_urgent)].pop_front()?,
            ))
        })
    }

    /// Returns calls that could not start to the places that they were popped from.
    pub(super) fn put_back(&mut self, popped: Vec<(Position, T)>) {
        for (position, call) in popped.into_iter().rev() {
            if let Some(line) = self.line(position) {
                line.push_front(call);
            }
        }
    }

    pub(super) fn served(&mut self, Position { revision, is_urgent }: Position) {
        if let Some(flow) = self.flows.get_mut(&revision) {
            self.clock = self.clock.max(flow.next_start());
            (flow.last_start, flow.was_urgent) = (self.clock, is_urgent);
        }
    }

    fn line(&mut self, Position { revision, is_urgent }: Position) -> Option<&mut VecDeque<T>> {
        Some(&mut self.flows.get_mut(&revision)?.waiting[usize::from(is_urgent)])
    }
}

impl<T> Flow<T> {
    fn next_start(&self) -> f64 {
        self.last_start + self.weight.recip()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Serves calls while the sweeps with these priorities always have one waiting, and counts each one's.
    fn serve(queue: &mut FairQueue<()>, priorities: &[i32], calls: usize) -> Vec<usize> {
        queue.share_among(&(0..).zip(priorities.iter().copied()).collect());
        let mut served = vec![0; priorities.len()];
        for revision in 0..priorities.len() as u64 {
            queue.push(Position { revision, is_urgent: false }, ());
        }
        for _ in 0..calls {
            let (position, ()) = queue.pop().unwrap();
            queue.served(position);
            queue.push(position, ());
            served[usize::try_from(position.revision).unwrap()] += 1;
        }
        served
    }

    #[test]
    fn a_sweep_that_joins_or_changes_its_priority_gets_its_share_at_once() {
        let mut queue = FairQueue::default();
        assert_eq!(serve(&mut queue, &[0], 1000), [1000]);
        assert_eq!(serve(&mut queue, &[0, 0], 100), [50, 50]);
        assert_eq!(serve(&mut queue, &[0, 1], 100), [10, 90]);
        assert_eq!(serve(&mut queue, &[7, 1], 100), [90, 10]);
    }

    #[test]
    fn urgent_calls_go_first_and_leave_every_other_turn() {
        let mut queue = FairQueue::default();
        queue.share_among(&[(1, 0)].into());
        for call in "abcXY".chars() {
            queue.push(Position { revision: 1, is_urgent: call.is_uppercase() }, call);
        }
        let skipped = [(); 3].map(|()| queue.pop().unwrap());
        queue.put_back(skipped.into());
        let next = || queue.pop().map(|(position, call)| (queue.served(position), call).1);
        assert_eq!(std::iter::from_fn(next).collect::<String>(), "XaYbc");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), cases: 48, ..ProptestConfig::default() })]

        #[test]
        fn equals_share_equally_the_highest_get_most_and_nobody_starves(
            priorities in prop::collection::vec(-3..4, 2..9),
        ) {
            let served = serve(&mut FairQueue::default(), &priorities, 10_000);
            let of = |priority| priorities.iter().zip(&served).filter(move |it| *it.0 == priority).map(|it| *it.1);
            prop_assert!(of(*priorities.iter().max().unwrap()).sum::<usize>() > 8900);
            for (priority, calls) in priorities.iter().zip(&served) {
                prop_assert!(*calls > 1 && of(*priority).all(|other| other.abs_diff(*calls) <= 1));
            }
        }
    }
}
