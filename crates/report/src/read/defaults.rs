//! A benchmark's defaults as a sweep used them, which may differ from today's.

use memsweep_benchmarks::Benchmark;
use memsweep_domain::job::Stage;
use memsweep_domain::plan::{BenchmarkVariant, Plan, SystemVariant};
use serde_json::Value;

/// What the planner's lock recorded, by name. Plans of the first release have no record.
fn recorded<'a>(
    plan: &'a Plan,
    benchmark: &BenchmarkVariant,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    plan.defaults.get(&format!("benchmark {}", benchmark.name)).into_iter().flatten()
}

/// How many hits a system is asked for.
pub(crate) fn top_k(
    plan: &Plan,
    benchmark: &BenchmarkVariant,
    system: &SystemVariant,
) -> Option<usize> {
    let given = system.top_k.or(system.overrides(benchmark).top_k);
    given.map(usize::from).or_else(|| usual_top_k(plan, benchmark))
}

pub(crate) fn usual_top_k(plan: &Plan, benchmark: &BenchmarkVariant) -> Option<usize> {
    match recorded(plan, benchmark).find(|(name, _)| *name == "top_k") {
        Some((_, top_k)) => top_k.as_u64()?.try_into().ok(),
        None => Some(memsweep_benchmarks::find(&benchmark.name).ok()?.about().top_k),
    }
}

/// Whether the prompt of the answer or judge stage is a built-in one, of that time or of today.
pub(crate) fn has_built_in_prompt(plan: &Plan, benchmark: &BenchmarkVariant, stage: Stage) -> bool {
    let Ok(about) = memsweep_benchmarks::find(&benchmark.name).map(Benchmark::about) else {
        return false;
    };
    let (prompt, today) = match stage {
        Stage::Judge => (&benchmark.judge_prompt, &[("", about.judge_prompt)][..]),
        _ => (&benchmark.answer_prompt, about.answer_prompts),
    };
    let text = &*prompt.template.0;
    recorded(plan, benchmark).any(|(_, value)| value == text) || today.iter().any(|it| it.1 == text)
}
