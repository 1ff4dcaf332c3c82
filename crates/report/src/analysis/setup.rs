//! What differs between two compared runs besides their scores: data, protocol, models and options.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::job::SystemSetup;
use memsweep_domain::plan::{NamedTemplate, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::series::{self, Series};
use crate::read::Revision;

#[derive(Serialize, Deserialize, Clone, PartialEq, Eq, Hash)]
pub(crate) struct SetupDifference {
    pub(crate) what: String,
    /// `None` where that run has no such setting.
    pub(crate) a: Option<String>,
    pub(crate) b: Option<String>,
}

pub(super) fn differences(
    revisions: [&Revision<'_>; 2],
    pairs: &[(&Series<'_>, Option<&Series<'_>>)],
) -> Vec<SetupDifference> {
    let mut differences = Vec::new();
    for (a, b) in pairs.iter().filter_map(|(a, b)| Some((a, (*b)?))) {
        let names = [&a.benchmark.label, &a.system.label];
        let (a, b) = (facts(revisions[0], a, names), facts(revisions[1], b, names));
        for what in a.keys().merge(b.keys()).dedup() {
            let (a, b) = (a.get(what).cloned(), b.get(what).cloned());
            differences.extend((a != b).then(|| SetupDifference { what: what.clone(), a, b }));
        }
    }
    differences.into_iter().unique().collect()
}

/// Every setting that can affect a score, by path. Both runs use A's names, so that paths match.
fn facts(
    revision: &Revision<'_>,
    series: &Series<'_>,
    [benchmark, system]: [&String; 2],
) -> BTreeMap<String, String> {
    let (plan, variant, own) = (&revision.plan, series.benchmark, series.system);
    let prompt =
        |it: &NamedTemplate| format!("{} {:.12}", it.name, Key::of_bytes(it.template.0.as_bytes()));
    let data = |horizon: &str| {
        let histories = variant.histories.iter().filter(|h| h.horizon == horizon);
        // `stop` shuffles them.
        let histories = histories.sorted_by_key(|history| &history.name).collect_vec();
        let hash = Key::of("data", &histories);
        (horizon.to_owned(), format!("{hash:.12} (histories: {})", histories.len()))
    };
    let mut facts = BTreeMap::new();
    let mut add = |path: &str, value: Value| flatten(path, &value, &mut facts);
    let sweep = json!({
        "memsweep": revision.version, "protocol": plan.protocol, "sampling": plan.sampling,
        "repeats": plan.repeats, "repeat_from": plan.repeat_from,
        "answer model": series.reader.map(describe_model),
    });
    add("", sweep);
    let data: BTreeMap<_, _> = series::horizons(variant).into_iter().map(data).collect();
    let [answer, judge] = [&variant.answer_prompt, &variant.judge_prompt].map(prompt);
    add(
        benchmark,
        json!({ "data": data, "answer prompt": answer, "judge prompt": judge, "excluded questions": variant.excluded.len() }),
    );
    for (number, judge) in (1..).zip(&variant.judges) {
        add(&format!("{benchmark} judge {number}"), describe_model(judge));
    }
    add(system, json!(SystemSetup { imported: None, ..own.setup.clone() }));
    let search = json!({
        "imported": own.is_imported(), "setting": own.setting, "top_k": own.top_k,
        "context_tokens": own.context_tokens, "layout": own.overrides(variant).layout.as_ref().map(|it| &it.entry),
        "read_options": own.read_options, "reasoning": own.reasoning,
    });
    add(system, search);
    facts
}

fn describe_model(Role { name, remote }: &Role) -> Value {
    let Some(remote) = remote else { return json!({"name": name}) };
    let mut facts = json!(remote.model);
    facts["context_window"] = remote.context_window.into();
    facts["max_output_tokens"] = remote.max_output_tokens.into();
    facts["temperature"] = remote.temperature.into();
    facts["reasoning_effort"] = json!(remote.effort);
    facts
}

fn flatten(path: &str, value: &Value, facts: &mut BTreeMap<String, String>) {
    let text = match value {
        Value::Null => return,
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(format!("{path} {key}").trim(), value, facts);
            }
            return;
        }
        Value::String(text) => text.clone(),
        // Printed as `f64`, an option that was an `f32` would show digits that nobody wrote.
        #[expect(clippy::cast_possible_truncation, reason = "only where nothing is lost")]
        other => match other.as_f64() {
            Some(n) if f64::from(n as f32).total_cmp(&n).is_eq() => (n as f32).to_string(),
            _ => other.to_string(),
        },
    };
    facts.insert(path.to_owned(), text);
}
