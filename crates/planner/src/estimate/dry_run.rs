//! Running a system on one history, with a model that only counts what it is asked.

use std::sync::{Mutex, PoisonError};

use futures::executor::block_on;
use memsweep_benchmarks::lay_out;
use memsweep_domain::history::Session;
use memsweep_domain::job::Recall;
use memsweep_domain::plan::{Cell, HistoryRef};
use memsweep_domain::{Failure, Key};
use memsweep_systems::{Backend, Embedder};

use crate::tasks::Tasks;

/// A history's contexts are of similar size, so more questions would add little.
const MAX_QUESTIONS: usize = 16;

/// Calls to a system's own model.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Traffic {
    pub(super) calls: f64,
    pub(super) bytes: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct DryRun {
    /// Embedding calls per byte of history.
    pub(super) inject: Traffic,
    /// Embedding calls per search.
    pub(super) search: Traffic,
    /// Bytes of context, for each unit of [`extent`].
    pub(super) context: f64,
    /// Writes per session, and all requests per session. A hosted or bridged system has only this.
    pub(super) steps: Option<[f64; 2]>,
}

/// What a context's size is in proportion to: the text that is read back, or nothing if it is ranked.
pub(super) fn extent(recall: &Recall, history: &HistoryRef) -> f64 {
    let (bytes, sessions) = (history.bytes.max(1) as f64, history.session_count.max(1) as f64);
    match recall {
        Recall::Search { .. } => 1.0,
        Recall::Readback(some) => bytes * some.len() as f64 / sessions,
        Recall::Everything => bytes,
    }
}

impl DryRun {
    /// Runs a cell's system on the `sessions` of its history.
    pub(super) fn of(tasks: &Tasks, cell: Cell, sessions: Vec<Session>) -> Result<Self, Failure> {
        let (variant, history) = (&tasks.plan.systems[cell.system], tasks.history(cell));
        if variant.is_imported() {
            return Ok(Self::default());
        }
        let system = match memsweep_systems::backend(&variant.setup)? {
            Backend::Local(system) => system,
            Backend::Bridged => return Ok(Self { steps: Some([1.0; 2]), ..Self::default() }),
            Backend::Hosted(system) => {
                let (adds, steps) = system.count_steps(&sessions);
                let each = |count: usize| count as f64 / sessions.len().max(1) as f64;
                return Ok(Self { steps: Some([each(adds), each(steps)]), ..Self::default() });
            }
        };
        let counter = Counter::default();
        let snapshot = block_on(system.build(sessions, &variant.setup.write_options, &counter))?;
        let memory = system.open(&snapshot, &variant.read_options, None)?;
        let inject = counter.take(history.bytes);

        let questions = tasks.questions_of(cell).len();
        let cells = (0..questions).map(|question| Cell { question, ..cell });
        let cells = cells.step_by(questions.div_ceil(MAX_QUESTIONS)).chain([cell]);
        let layout = tasks.overrides(cell).layout.as_ref();
        let (mut searches, mut bytes, mut extents) = (0, 0, 0.0);
        for recall in cells.filter(|cell| tasks.applies(*cell)).map(|cell| tasks.recall(cell)) {
            bytes += lay_out(&block_on(memory.recall(&recall, &counter))?, 0, layout).len();
            (searches, extents) = (searches + 1, extents + extent(&recall, history));
        }
        let (search, context) = (counter.take(searches), bytes as f64 / extents);
        Ok(Self { inject, search, context, steps: None })
    }
}

#[derive(Default)]
struct Counter(Mutex<Traffic>);

impl Counter {
    /// Resets the counts, and returns them divided by `things`.
    fn take(&self, things: usize) -> Traffic {
        let Traffic { calls, bytes } =
            std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        Traffic { calls: calls / things.max(1) as f64, bytes: bytes / things.max(1) as f64 }
    }
}

#[tonic::async_trait]
impl Embedder for Counter {
    /// Vectors that mean nothing, so hits are passages picked by chance.
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let mut traffic = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        traffic.calls += 1.0;
        traffic.bytes += texts.iter().map(String::len).sum::<usize>() as f64;
        let vector = |text: &String| Key::of_bytes(text.as_bytes()).0.map(f32::from).into();
        Ok(texts.iter().map(vector).collect())
    }
}
