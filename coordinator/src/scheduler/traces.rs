//! A run's traces: one for each memory, and one for each question that a system is asked.
//!
//! ```text
//! sweep ◀╌ link ╌ memory ── inject ── embeddings …
//!                   ▲ link
//!                 question ─┬─ search
//!                           ├─ answer ── chat
//!                           └─ judge ─── chat …
//! ```
//!
//! Roots are made here, because a question's jobs run on many workers. One begins when its first job
//! is offered, and ends when its last has finished.

use std::collections::HashMap;

use memsweep_domain::job::Stage;
use memsweep_domain::plan::Cell;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use memsweep_planner::graph::{Graph, Node};
use memsweep_planner::tasks::Tasks;

/// Names a trace: benchmark, history, system, repeat, and the question unless it is a memory's.
type Subject = (usize, usize, usize, u32, Option<usize>);

fn subject(node: &Node) -> Subject {
    let Cell { benchmark, history, system, question, repeat, .. } = node.cell;
    (benchmark, history, system, repeat, (node.stage != Stage::Inject).then_some(question))
}

pub(super) struct Traces {
    sweep: Span,
    revision: String,
    /// For each trace, its jobs that have not finished, and its root once it has begun.
    open: HashMap<Subject, (usize, Option<Span>)>,
    /// The root of each memory's trace, by its node.
    memories: HashMap<usize, SpanContext>,
}

impl Traces {
    /// It holds nothing while telemetry is off.
    pub(super) fn new(revision: String, graph: &Graph) -> Self {
        let sweep = tracing::info_span!(
            parent: None,
            "sweep",
            openinference.span.kind = "CHAIN",
            memsweep.sweep = revision
        );
        let mut open = HashMap::<_, (usize, _)>::new();
        for node in graph.nodes.iter().take_while(|_| !sweep.is_disabled()) {
            open.entry(subject(node)).or_default().0 += 1;
        }
        Self { sweep, revision, open, memories: HashMap::new() }
    }

    pub(super) fn traceparent(
        &mut self,
        tasks: &Tasks,
        graph: &Graph,
        index: usize,
    ) -> Option<String> {
        let node = &graph.nodes[index];
        let root = self.open.get_mut(&subject(node))?.1.get_or_insert_with(|| {
            let root = root(&self.revision, tasks, node);
            root.add_link(context(&self.sweep));
            let first = std::iter::successors(Some(index), |at| graph.parent(*at)).last();
            if node.stage == Stage::Inject {
                self.memories.insert(index, context(&root));
            } else if let Some(memory) = first.and_then(|inject| self.memories.get(&inject)) {
                root.add_link(memory.clone());
            }
            root
        });
        memsweep_proto::traceparent(root)
    }

    pub(super) fn finished(&mut self, node: &Node) {
        let Some((left, _)) = self.open.get_mut(&subject(node)) else { return };
        *left -= 1;
        if *left == 0 {
            self.open.remove(&subject(node));
        }
    }
}

fn root(revision: &str, tasks: &Tasks, node: &Node) -> Span {
    let (cell, history) = (node.cell, tasks.history(node.cell));
    let question = (node.stage != Stage::Inject).then(|| &*tasks.question(cell).id);
    tracing::info_span!(
        parent: None,
        "root",
        otel.name = if question.is_some() { "question" } else { "memory" },
        otel.kind = "producer",
        openinference.span.kind = "CHAIN",
        memsweep.sweep = revision,
        memsweep.benchmark = tasks.plan.benchmarks[cell.benchmark].label,
        memsweep.horizon = history.horizon,
        memsweep.history = history.name,
        memsweep.system = tasks.plan.systems[cell.system].label,
        memsweep.question = question,
        memsweep.repeat = i64::from(cell.repeat),
    )
}

fn context(span: &Span) -> SpanContext {
    span.context().span().span_context().clone()
}
