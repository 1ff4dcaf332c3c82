//! Which sessions hold a question's answer, and which hold what it must forget.

use std::collections::BTreeSet;

use memsweep_domain::BadInput;
use memsweep_domain::history::SessionId;
use serde::Deserialize;
use serde_json::Value;

use crate::load::Timeline;

/// A value that no longer holds.
#[derive(Deserialize)]
#[serde(expecting = "a forgotten item, as an object")]
pub(super) struct Forgotten {
    /// The session that withdrew it, not the one that stated it.
    session_id: u64,
    /// Past calendar events have none.
    value: Option<Value>,
}

/// What one session did to the persona's state.
pub(super) struct Operation {
    /// The list, kind of preference or document that it touched.
    stream: Option<Value>,
    /// Its details, in some twenty shapes, less what it withdrew.
    stated: Value,
}

impl Operation {
    pub(super) fn new(name: Option<&str>, mut details: Value) -> Self {
        let stream = ["category", "subcategory", "item"].iter().find_map(|key| details.get(key));
        let stream = stream.cloned();
        if let Some(replaced) = details.get_mut("old_item") {
            replaced.take();
        }
        let deletes = name.is_some_and(|name| name.eq_ignore_ascii_case("delete"));
        Self { stream, stated: if deletes { Value::Null } else { details } }
    }
}

/// The sessions that `memory_evidence` names, wherever its dozen shapes put them.
pub(super) fn current(evidence: &Value, timeline: &Timeline) -> Result<Vec<SessionId>, BadInput> {
    let mut ids = Vec::new();
    visit_leaves("", evidence, &mut |key, leaf| {
        if matches!(key, "session_id" | "session_history") && !leaf.is_null() {
            ids.push(leaf.as_str().map_or_else(|| leaf.to_string(), str::to_owned));
        }
    });
    timeline.locate_all(&ids)
}

/// The sessions that stated a value before it was withdrawn. `operations` has one for each session.
///
/// Only the withdrawal's own stream counts: two proposals can have the same budget.
pub(super) fn outdated(
    forgotten: &[Forgotten],
    timeline: &Timeline,
    operations: &[Operation],
) -> Result<Vec<SessionId>, BadInput> {
    let mut sessions = BTreeSet::new();
    for Forgotten { session_id, value } in forgotten {
        let SessionId(position) = timeline.locate(&session_id.to_string())?;
        let (Some(value), [earlier @ .., withdrawal]) = (value, &operations[..position]) else {
            continue;
        };
        for (position, operation) in (1..).zip(earlier) {
            if operation.stream == withdrawal.stream && holds(&operation.stated, value) {
                sessions.insert(SessionId(position));
            }
        }
    }
    Ok(sessions.into_iter().collect())
}

fn holds(details: &Value, value: &Value) -> bool {
    let mut found = false;
    visit_leaves("", details, &mut |_, leaf| found |= leaf == value);
    found
}

fn visit_leaves(key: &str, value: &Value, visit: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, at)| visit_leaves(key, at, visit)),
        Value::Array(items) => items.iter().for_each(|item| visit_leaves(key, item, visit)),
        leaf => visit(key, leaf),
    }
}
