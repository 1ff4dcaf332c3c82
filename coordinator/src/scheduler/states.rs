//! The state of each job in a dependency graph. No I/O.
//!
//! ```text
//! waiting ──▶ ready ──▶ taken ──▶ done
//!    │          ▲─────────┤
//!    └─────▶ failed ◀─────┘
//! ```
//!
//! A job is ready once all of its dependencies have ended, unless it is held. It fails as soon as its
//! parent does. One that has not been taken can be skipped.

use memsweep_planner::dag::Dag;
use memsweep_planner::graph::JobState::{self, Done, Failed, Ready, Skipped, Waiting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Transition {
    pub(super) job: usize,
    pub(super) from: JobState,
    pub(super) to: JobState,
}

pub(super) struct JobStates {
    states: Vec<JobState>,
    is_held: Vec<bool>,
}

impl JobStates {
    /// All are waiting, and held.
    pub(super) fn new(jobs: usize) -> Self {
        Self { states: vec![Waiting; jobs], is_held: vec![true; jobs] }
    }

    pub(super) fn get(&self, job: usize) -> JobState {
        self.states[job]
    }

    pub(super) fn has_ended(&self, job: usize) -> bool {
        matches!(self.states[job], Done | Failed | Skipped)
    }

    /// Holds a job no longer, and says whether it should now be set as ready.
    pub(super) fn release(&mut self, dag: &Dag, job: usize) -> bool {
        self.is_held[job] = false;
        self.can_start(dag, job)
    }

    /// Moves a job that has not ended, and then the jobs that this readies or fails.
    pub(super) fn set(&mut self, dag: &Dag, job: usize, to: JobState) -> Vec<Transition> {
        let mut transitions = Vec::from_iter(self.transition(job, to));
        let mut next = 0;
        while let Some(&Transition { job, to, .. }) = transitions.get(next) {
            next += 1;
            for dependent in dag.dependents(job).filter(|_| matches!(to, Done | Failed)) {
                if to == Failed && dag.parent(dependent) == Some(job) {
                    transitions.extend(self.transition(dependent, Failed));
                } else if self.can_start(dag, dependent) {
                    transitions.extend(self.transition(dependent, Ready));
                }
            }
        }
        transitions
    }

    fn can_start(&self, dag: &Dag, job: usize) -> bool {
        self.states[job] == Waiting
            && !self.is_held[job]
            && dag.parent(job).is_none_or(|parent| self.states[parent] == Done)
            && dag.dependencies(job).all(|other| self.has_ended(other))
    }

    fn transition(&mut self, job: usize, to: JobState) -> Option<Transition> {
        (!self.has_ended(job)).then(|| Transition {
            job,
            from: std::mem::replace(&mut self.states[job], to),
            to,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An answer (0), two judges (1, 2), a third that waits for both (3), and a job after that (4).
    fn diamond() -> (Dag, JobStates) {
        let (mut dag, mut states) = (Dag::default(), JobStates::new(5));
        for (parent, others) in
            [(None, &[][..]), (Some(0), &[]), (Some(0), &[]), (Some(0), &[1, 2]), (Some(3), &[])]
        {
            dag.push(parent, others.iter().copied());
        }
        assert_eq!(
            [0, 1, 2, 3, 4].map(|job| states.release(&dag, job)),
            [true, false, false, false, false]
        );
        (dag, states)
    }

    #[test]
    fn a_job_is_ready_once_all_of_its_dependencies_have_ended() {
        for ([first, second], ending) in itertools::iproduct!([[1, 2], [2, 1]], [Done, Failed]) {
            let (dag, mut states) = diamond();
            states.set(&dag, 0, Done);
            assert_eq!(states.states, [Done, Ready, Ready, Waiting, Waiting]);
            states.set(&dag, first, ending);
            assert_eq!(states.get(3), Waiting);
            states.set(&dag, second, ending);
            assert_eq!(states.states, [Done, ending, ending, Ready, Waiting]);
        }
    }

    #[test]
    fn a_failed_parent_fails_all_that_follows_it_once() {
        let (dag, mut states) = diamond();
        assert_eq!(states.set(&dag, 0, Failed).len(), 5);
        assert_eq!(states.states, [Failed; 5]);
    }

    #[test]
    fn a_job_that_is_done_before_its_dependency_is_not_run_again() {
        let (dag, mut states) = diamond();
        states.set(&dag, 1, Done);
        states.set(&dag, 0, Done);
        assert_eq!(states.states, [Done, Done, Ready, Waiting, Waiting]);
    }

    #[test]
    fn a_held_job_waits_for_its_release() {
        let (dag, mut states) = (diamond().0, JobStates::new(5));
        states.set(&dag, 0, Done);
        assert!(states.get(1) == Waiting && states.release(&dag, 1));
    }
}
