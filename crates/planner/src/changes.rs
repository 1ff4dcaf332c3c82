//! What a plan changes from its sweep's last revision, which is why work would be done again.

use std::collections::HashSet;

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::plan::{Plan, Remote};
use serde_json::{Value, json};

use crate::lock::Lock;

/// One thing that enters job keys: what it belongs to, its name, and the hash of its value.
type Input = (String, &'static str, Key);

/// A line for each benchmark, model or system that is new or has changed. What was only removed
/// costs nothing, and is left out. So are the values, which may be secret.
pub(crate) fn since(last: &Plan, plan: &Plan) -> Vec<String> {
    let before: HashSet<_> = inputs(last).into_iter().collect();
    let changed = inputs(plan).into_iter().filter(|input| !before.contains(input));
    let changed = changed.map(|(subject, name, _)| (subject, name)).into_group_map();
    let line = |(subject, names): (String, Vec<_>)| {
        if before.iter().any(|(known, ..)| *known == subject) {
            format!("{subject}: {}", names.iter().unique().join(", "))
        } else {
            format!("{subject} is new")
        }
    };
    changed.into_iter().map(line).sorted().collect()
}

fn inputs(plan: &Plan) -> Vec<Input> {
    let (mut all, mut lock) = (Vec::new(), Lock::of(plan, false));
    let mut add = |subject: &str, name: &'static str, value: Value| {
        all.push((subject.to_owned(), name, Key::of(name, &value)));
    };
    add("the sweep", "protocol", json!(plan.protocol));
    add("the sweep", "stages", json!(plan.last_stage));
    add("the sweep", "repeats", json!((plan.repeats, plan.repeat_from)));
    add("the sweep", "stop", json!(plan.stop));
    add("the sweep", "full_panel", json!(!plan.third_judge_breaks_ties));
    for reader in &plan.readers {
        add("the sweep", "answer models", json!(reader.name));
    }
    for benchmark in &plan.benchmarks {
        let subject = &format!("benchmark {}", benchmark.label);
        add(subject, "answer prompt", json!(benchmark.answer_prompt.template));
        add(subject, "judge prompt", json!(benchmark.judge_prompt.template));
        if let Ok(known) = memsweep_benchmarks::find(&benchmark.name) {
            let defaults = lock.benchmark(known.about());
            add(subject, "default top_k", json!(defaults.top_k));
            add(subject, "decoding", json!([defaults.answer_decoding, defaults.judge_decoding]));
        }
        for judge in &benchmark.judges {
            add(subject, "judges", json!(judge.name));
        }
        for history in &benchmark.histories {
            add(subject, "sessions", json!(history.sessions));
            add(subject, "questions", json!(history.questions));
        }
    }
    let roles = plan.readers.iter().chain(plan.benchmarks.iter().flat_map(|it| &it.judges));
    for remote in roles.flat_map(|role| &role.remote) {
        let Remote { model, context_window, max_output_tokens, temperature, effort, .. } = remote;
        let subject = &format!("model {}", model.name);
        add(subject, "address", json!((&model.base_url, model.kind, &model.api_version)));
        add(subject, "version", json!(model.version));
        add(subject, "route", json!(model.route));
        add(subject, "extra_body", json!(model.extra_body));
        add(subject, "context_window", json!(context_window));
        add(subject, "max_output_tokens", json!(max_output_tokens));
        add(subject, "temperature", json!((temperature, model.refuses_temperature)));
        add(subject, "reasoning", json!((effort, model.reasons, model.effort_as_budget)));
    }
    for system in &plan.systems {
        let (subject, setup) = (&format!("system {}", system.table), &system.setup);
        let bridge = setup.bridge.as_deref();
        let is_uncut = system.is_fitted() && !plan.uncut_for.is_empty();
        add(subject, "name", json!(setup.name));
        add(subject, "version", json!(setup.version));
        add(subject, "options", json!((&setup.write_options, system.reasoning)));
        add(subject, "search options", json!(system.read_options));
        add(subject, "top_k", json!(system.top_k));
        add(subject, "context_tokens", json!(system.context_tokens));
        add(subject, "settings", json!(system.setting));
        add(subject, "models", json!(setup.models().collect_vec()));
        add(subject, "decoding", json!(bridge.map(|it| (it.decoding, it.temperature))));
        add(subject, "code", json!(bridge.map(|it| (&it.program, it.code, &it.can))));
        add(subject, "packages or settings files", json!(bridge.map(|it| it.environment)));
        add(subject, "snapshot_every", json!(bridge.map(|it| it.snapshot_every)));
        add(subject, "imported answers", json!(setup.imported));
        let uncut = is_uncut.then_some(&plan.uncut_for);
        add(subject, "whether histories are cut to fit", json!(uncut));
        add(subject, "--fresh", json!(setup.fresh));
        for overrides in &system.overrides {
            add(subject, "headers, or the paper's choices", json!(overrides));
        }
    }
    all
}
