//! The state of each job in a dependency graph. No I/O.
//!
//! ```text
//! waiting ──▶ ready ──▶ taken ──▶ done
//!    │          ▲─────────┤
//!    └─────▶ failed ◀─────┘
//! ```
//!
//! A job is ready once all of its dependencies are done, and fails as soon as one of them does.

use memsweep_planner::dag::Dag;
use memsweep_planner::graph::JobState::{self, Done, Failed, Ready, Waiting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Transition {
    pub(super) job: usize,
    pub(super) from: JobState,
    pub(super) to: JobState,
}

pub(super) struct JobStates(Vec<JobState>);

impl JobStates {
    pub(super) fn waiting(jobs: usize) -> Self {
        Self(vec![Waiting; jobs])
    }

    pub(super) fn get(&self, job: usize) -> JobState {
        self.0[job]
    }

    /// Moves a job that has not finished, and then the jobs that this readies or fails.
    pub(super) fn set(&mut self, dag: &Dag, job: usize, to: JobState) -> Vec<Transition> {
        let mut transitions = Vec::from_iter(self.transition(job, to));
        let mut next = 0;
        while let Some(&Transition { job, to, .. }) = transitions.get(next) {
            next += 1;
            for dependent in dag.dependents(job).filter(|_| matches!(to, Done | Failed)) {
                if to == Failed {
                    transitions.extend(self.transition(dependent, Failed));
                } else if self.0[dependent] == Waiting
                    && dag.dependencies(dependent).all(|other| self.0[other] == Done)
                {
                    transitions.extend(self.transition(dependent, Ready));
                }
            }
        }
        transitions
    }

    fn transition(&mut self, job: usize, to: JobState) -> Option<Transition> {
        let is_open = !matches!(self.0[job], Done | Failed);
        is_open.then(|| Transition { job, from: std::mem::replace(&mut self.0[job], to), to })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An answer (0), two judges (1, 2), a third that needs both (3), and a job after that (4).
    fn diamond() -> (Dag, JobStates) {
        let mut dag = Dag::default();
        for dependencies in [&[][..], &[0], &[0], &[1, 2], &[3]] {
            dag.push(dependencies.iter().copied());
        }
        (dag, JobStates::waiting(5))
    }

    #[test]
    fn a_job_is_ready_once_all_of_its_dependencies_are_done() {
        for [first, second] in [[1, 2], [2, 1]] {
            let (dag, mut states) = diamond();
            states.set(&dag, 0, Done);
            assert_eq!(states.0, [Done, Ready, Ready, Waiting, Waiting]);
            states.set(&dag, first, Done);
            assert_eq!(states.get(3), Waiting);
            states.set(&dag, second, Done);
            assert_eq!(states.0, [Done, Done, Done, Ready, Waiting]);
        }
    }

    #[test]
    fn one_failed_dependency_fails_all_that_follows_it_once() {
        let (dag, mut states) = diamond();
        states.set(&dag, 0, Done);
        assert_eq!(states.set(&dag, 1, Failed).len(), 3);
        assert_eq!(states.set(&dag, 2, Done).len(), 1);
        assert_eq!(states.0, [Done, Failed, Done, Failed, Failed]);

        let (dag, mut states) = diamond();
        assert_eq!(states.set(&dag, 0, Failed).len(), 5);
    }

    #[test]
    fn a_job_that_is_done_before_its_dependency_is_not_run_again() {
        let (dag, mut states) = diamond();
        states.set(&dag, 1, Done);
        states.set(&dag, 0, Done);
        assert_eq!(states.0, [Done, Done, Ready, Waiting, Waiting]);
    }
}
