//! Systems, providers, metrics and codes, from their registries.

use itertools::{Itertools, chain};
use memsweep_benchmarks::{About, Metric};
use memsweep_data::KnownProvider;
use memsweep_domain::saved::Planted;
use memsweep_domain::{Reason, State};
use memsweep_systems::bridge::{Library, find_library};
use schemars::{Schema, schema_for};

use super::sweep_file::description;
use super::{code, table};

pub(super) fn systems() -> Vec<String> {
    let all = memsweep_systems::all().iter().map(|it| it.about()).collect_vec();
    let system = |it: &memsweep_systems::About| {
        let kind = match (it.hosted, it.bridged) {
            (true, _) => "[Hosted](../guides/hosted-systems.md)",
            (_, true) => "[Library](../guides/libraries.md)",
            _ => "[Baseline](baselines.md)",
        };
        let can = [
            (it.can.dates, "dates"),
            (it.can.provenance, "provenance"),
            (it.can.readback, "readback"),
            (it.agent, "answers"),
        ];
        let can = can.iter().filter_map(|(can, name)| can.then_some(name)).join(", ");
        [code(it.name), kind.into(), it.summary.into(), can]
    };
    let provider = |(name, it): (&String, &KnownProvider)| {
        let cell = |text: &Option<String>| text.as_ref().map(code).unwrap_or_default();
        [code(name), cell(&it.table.api_key_env), cell(&it.table.base_url), cell(&it.base_url_env)]
    };
    let head = [
        "# Systems and providers".into(),
        table(["System", "Kind", "What it is", "Has"], all.iter().map(system)),
        "## Well-known providers".into(),
        "These model APIs and memory services need no table, only their key.".into(),
        table(
            ["Provider", "Key", "Address", "Another address"],
            memsweep_data::providers().iter().map(provider),
        ),
        "## Libraries' options".into(),
        "A change to one that is for search keeps the memory.".into(),
    ];
    let libraries = all.iter().filter_map(|it| Some(library(it.name, find_library(it.name).ok()?)));
    chain(head, libraries.flatten()).collect()
}

fn library(name: &str, library: &Library) -> [String; 3] {
    let models = library.default_models().into_iter().flatten().map(code).join(" and ");
    let models = if models.is_empty() {
        "It calls no model of its own.".into()
    } else {
        format!("By default it calls {models}.")
    };
    let path = library.path.as_ref().map(|it| format!(" Its `path` is {it}.")).unwrap_or_default();
    let options = [(&library.options, ""), (&library.search_options, "search")].into_iter();
    let rows = options.flat_map(|(options, purpose)| {
        options.iter().map(move |(key, default)| {
            [code(key), code(default), purpose.into(), library.help[key].clone()]
        })
    });
    [format!("### `{name}`"), models + &path, table(["Option", "Default", "For", "Meaning"], rows)]
}

pub(super) fn metrics() -> Vec<String> {
    let all = memsweep_benchmarks::all().iter().map(|it| it.about()).collect_vec();
    let defaults = |it: &&About| {
        let prompts = it.answer_prompts.iter().map(|(name, _)| code(name)).join(", ");
        let caps = [it.answer_decoding, it.judge_decoding]
            .map(|it| it.max_output_tokens)
            .iter()
            .join(", ");
        let rules = if it.has_rules { "yes" } else { "no" };
        [code(it.name), code(it.metrics[0].name), it.top_k.to_string(), prompts, caps, rules.into()]
    };
    let of_kind = |metrics: fn(&About) -> &[Metric]| {
        let row = |metric: &Metric| {
            let users =
                all.iter().filter(|it| metrics(it).contains(metric)).map(|it| it.name).join(", ");
            let direction = if metric.measures_errors {
                " It counts errors, so more is not better."
            } else {
                ""
            };
            [code(metric.name), users, format!("{}{direction}", metric.meaning)]
        };
        table(
            ["Metric", "Of", "Meaning"],
            all.iter().flat_map(|it| metrics(it)).unique_by(|it| it.name).map(row),
        )
    };
    let header = [
        "Benchmark",
        "Headline",
        "`top_k`",
        "Prompts, the default first",
        "Tokens for an answer, a verdict",
        "`builtin/rules`",
    ];
    vec![
        "# Metrics and defaults".into(),
        "[Benchmarks](benchmarks.md) describes each one's data and protocol.".into(),
        table(header, all.iter().map(defaults)),
        "## Of answers".into(),
        of_kind(|it| it.metrics),
        "## Of retrieval".into(),
        "These need no model. Each is averaged over the questions that it applies to.".into(),
        of_kind(|it| it.retrieval_metrics),
    ]
}

pub(super) fn codes() -> Vec<String> {
    let cases = |schema: Schema| {
        let cases = schema.as_value()["oneOf"].as_array().unwrap().iter();
        table(
            ["Code", "Meaning"],
            cases.map(|it| [code(it["const"].as_str().unwrap()), description(it)]),
        )
    };
    vec![
        "# Codes".into(),
        "## Why a question has no score".into(),
        cases(schema_for!(Reason)),
        "## A sweep's state".into(),
        cases(schema_for!(State)),
        "## The answers that `calibrate` plants".into(),
        cases(schema_for!(Planted)),
    ]
}
