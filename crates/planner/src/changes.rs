//! What a plan changes from its sweep's last revision, which is why work would be done again.

use std::collections::HashSet;

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::plan::{Plan, Remote};
use serde_json::json;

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
    let mut add = |subject: &str, values: &[(&'static str, serde_json::Value)]| {
        all.extend(values.iter().map(|(name, it)| (subject.to_owned(), *name, Key::of(name, it))));
    };
    add(
        "the sweep",
        &[
            ("protocol", json!(plan.protocol)),
            ("stages", json!(plan.last_stage)),
            ("repeats", json!((plan.repeats, plan.repeat_from))),
            ("memsweep's rules", json!(plan.rules)),
        ],
    );
    for reader in &plan.readers {
        add("the sweep", &[("answer models", json!(reader.name))]);
    }
    for benchmark in &plan.benchmarks {
        let subject = &format!("benchmark {}", benchmark.label);
        add(subject, &[("answer prompt", json!(benchmark.answer_prompt.template))]);
        add(subject, &[("judge prompt", json!(benchmark.judge_prompt.template))]);
        if let Ok(known) = memsweep_benchmarks::find(&benchmark.name) {
            let defaults = lock.benchmark(known.about());
            add(subject, &[("default top_k", json!(defaults.top_k))]);
            add(
                subject,
                &[("decoding", json!([defaults.answer_decoding, defaults.judge_decoding]))],
            );
        }
        for judge in &benchmark.judges {
            add(subject, &[("judges", json!(judge.name))]);
        }
        for history in &benchmark.histories {
            add(subject, &[("sessions", json!(history.sessions))]);
            add(subject, &[("questions", json!(history.questions))]);
        }
    }
    let roles = plan.readers.iter().chain(plan.benchmarks.iter().flat_map(|it| &it.judges));
    for remote in roles.flat_map(|role| &role.remote) {
        let Remote { model, context_window, max_output_tokens, temperature, effort, .. } = remote;
        add(
            &format!("model {}", model.name),
            &[
                ("address", json!((&model.base_url, model.kind, &model.api_version))),
                ("version", json!(model.version)),
                ("route", json!(model.route)),
                ("extra_body", json!(model.extra_body)),
                ("context_window", json!(context_window)),
                ("max_output_tokens", json!(max_output_tokens)),
                ("temperature", json!((temperature, model.refuses_temperature))),
                ("reasoning", json!((effort, model.reasons, model.effort_as_budget))),
            ],
        );
    }
    for system in &plan.systems {
        let (subject, setup) = (&format!("system {}", system.table), &system.setup);
        let bridge = setup.bridge.as_deref();
        let is_uncut = system.is_fitted() && !plan.uncut_for.is_empty();
        add(
            subject,
            &[
                ("name", json!(setup.name)),
                ("version", json!(setup.version)),
                ("options", json!((&setup.write_options, system.reasoning))),
                ("search options", json!(system.read_options)),
                ("top_k", json!(system.top_k)),
                ("settings", json!(system.setting)),
                ("models", json!(setup.models().collect_vec())),
                ("decoding", json!(bridge.map(|it| (it.decoding, it.temperature)))),
                ("code", json!(bridge.map(|it| (&it.program, it.code, &it.can)))),
                ("packages or settings files", json!(bridge.map(|it| it.environment))),
                ("snapshot_every", json!(bridge.map(|it| it.snapshot_every))),
                ("imported answers", json!(setup.imported)),
                ("whether histories are cut to fit", json!(is_uncut.then_some(&plan.uncut_for))),
                ("--fresh", json!(setup.fresh)),
            ],
        );
        for overrides in &system.overrides {
            add(subject, &[("the paper's choices", json!(overrides))]);
        }
    }
    all
}
