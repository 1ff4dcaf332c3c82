//! What differs between the two sides besides their scores: data, protocol, models and options.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::job::SystemSetup;
use memsweep_domain::plan::{NamedTemplate, Role};
use serde::Serialize;
use serde_json::{Value, json};

use super::lineup::Lineup;
use crate::marks::{self, Series};
use crate::redacted::Revision;

#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub(super) struct Differs {
    pub(super) what: String,
    /// `None` where that side has no such thing.
    pub(super) a: Option<String>,
    pub(super) b: Option<String>,
}

pub(super) fn differences([of_a, of_b]: [&Revision; 2], lineup: &Lineup<'_>) -> Vec<Differs> {
    let mut differences = Vec::new();
    for (a, b) in lineup.iter().filter_map(|(a, b)| Some((a, (*b)?))) {
        let names = [&a.benchmark.label, &a.system.label];
        let (a, b) = (facts(of_a, a, names), facts(of_b, b, names));
        for what in a.keys().merge(b.keys()).dedup().filter(|what| a.get(*what) != b.get(*what)) {
            differences.push(Differs {
                what: what.clone(),
                a: a.get(what).cloned(),
                b: b.get(what).cloned(),
            });
        }
    }
    differences.into_iter().unique().collect()
}

/// All that can move a score, by its path. Both sides go under A's names.
fn facts(
    revision: &Revision,
    series: &Series<'_>,
    [benchmark, system]: [&String; 2],
) -> BTreeMap<String, String> {
    let (plan, variant, own) = (&revision.plan, series.benchmark, series.system);
    let prompt =
        |it: &NamedTemplate| format!("{} {:.12}", it.name, Key::of_bytes(it.template.0.as_bytes()));
    let data = |horizon: &str| {
        let histories = variant.histories.iter().filter(|h| h.horizon == horizon).collect_vec();
        (
            horizon.to_owned(),
            format!("{:.12} (histories: {})", Key::of("data", &histories), histories.len()),
        )
    };
    let mut facts = BTreeMap::new();
    let mut add = |path: &str, value: Value| flatten(path, &value, &mut facts);
    add(
        "",
        json!({
            "memsweep": revision.version, "protocol": plan.protocol, "sampling": plan.sampling,
            "repeats": plan.repeats, "repeat_from": plan.repeat_from,
        }),
    );
    add("answer model", json!(series.reader.map(described)));
    add(
        benchmark,
        json!({
            "data": marks::horizons(variant).into_iter().map(data).collect::<BTreeMap<_, _>>(),
            "answer prompt": prompt(&variant.answer_prompt),
            "judge prompt": prompt(&variant.judge_prompt),
        }),
    );
    for (number, judge) in (1..).zip(&variant.judges) {
        add(&format!("{benchmark} judge {number}"), described(judge));
    }
    add(system, json!(SystemSetup { imported: None, ..own.setup.clone() }));
    add(system, json!({ "imported": own.is_imported() }));
    add(
        system,
        json!({
            "setting": own.setting, "top_k": own.top_k, "read_options": own.read_options, "reasoning": own.reasoning,
        }),
    );
    facts
}

fn described(Role { name, remote }: &Role) -> Value {
    let Some(remote) = remote else { return json!({"name": name}) };
    let mut facts = json!(remote.model);
    facts["context_window"] = remote.context_window.into();
    facts["max_output_tokens"] = remote.max_output_tokens.into();
    facts["temperature"] = remote.temperature.into();
    facts["reasoning_effort"] = json!(remote.effort);
    facts
}

fn flatten(path: &str, value: &Value, facts: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(format!("{path} {key}").trim(), value, facts);
            }
        }
        Value::String(text) => drop(facts.insert(path.to_owned(), text.clone())),
        // An option that was single precision would get digits that nobody wrote.
        #[expect(clippy::cast_possible_truncation, reason = "only where nothing is lost")]
        Value::Number(n)
            if let Some(n) = n.as_f64()
                && f64::from(n as f32).total_cmp(&n).is_eq() =>
        {
            drop(facts.insert(path.to_owned(), (n as f32).to_string()));
        }
        other => drop(facts.insert(path.to_owned(), other.to_string())),
    }
}
