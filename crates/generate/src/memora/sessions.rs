//! An event as what is said, and as a session's file.

use itertools::Itertools;
use memsweep_domain::Result;
use memsweep_domain::history::{Speaker, Turn};
use serde_json::{Value, json};

use super::reasoning;
use super::trace::{Action, Collection, Detail, Edit, Entry, Event, Operation, day};
use crate::entries::{Field, STEPS, slug};
use crate::script::Utterance;
use crate::templates::Templater;

pub(super) fn utterances(
    templater: &mut Templater<'_>,
    action: &Action<'_>,
) -> Result<Vec<Utterance>> {
    Ok(match action {
        Action::Chat => Vec::new(),
        Action::Log { measure, amount } => {
            let list = if *measure == STEPS { "log_steps" } else { "log_expense" };
            vec![figure(templater, list, measure, Some(*amount))?]
        }
        Action::Goal { operation, measure, amount } => {
            let subject = if *measure == STEPS { "step_goal" } else { "budget" };
            vec![figure(templater, &format!("{}_{subject}", verb(*operation)), measure, *amount)?]
        }
        Action::Edit(it) => edit(templater, it)?,
    })
}

fn verb(operation: Operation) -> &'static str {
    match operation {
        Operation::Add => "add",
        Operation::Update => "update",
        Operation::Delete => "delete",
    }
}

fn figure(
    templater: &mut Templater<'_>,
    list: &str,
    measure: &str,
    amount: Option<usize>,
) -> Result<Utterance> {
    let amount = amount.map(|amount| reasoning::spell(measure, amount));
    let expense = (measure != STEPS).then_some(("expense", measure));
    let slots = expense.into_iter().chain(amount.as_deref().map(|it| ("amount", it))).collect_vec();
    let utterance = Utterance::draw(templater, list, &slots)?;
    Ok(if slots.is_empty() { Utterance::new(utterance.line, &["goal"]) } else { utterance })
}

fn edit(templater: &mut Templater<'_>, edit: &Edit<'_>) -> Result<Vec<Utterance>> {
    let &Edit { operation, ref collection, ref removed, ref put } = edit;
    let Some(Entry { text, detail }) = put.first().or(removed.first()) else {
        return Ok(Vec::new());
    };
    let verb = verb(operation);
    let utterance = match (collection, *detail) {
        (Collection::Calendar, Detail::On(date)) if operation != Operation::Delete => {
            let list = format!("{verb}_appointment");
            Utterance::draw(templater, &list, &[("appointment", text), ("day", &day(date))])
        }
        (Collection::Calendar, _) => {
            Utterance::draw(templater, "delete_appointment", &[("appointment", text)])
        }
        (Collection::Tasks, _) => {
            Utterance::draw(templater, &format!("{verb}_task"), &[("task", text)])
        }
        (Collection::Taste(_, taste), detail) => {
            let list = match (operation, matches!(detail, Detail::Liked(true))) {
                (Operation::Update, _) if !removed.is_empty() => "swap_like".to_owned(),
                (_, true) => format!("{verb}_like"),
                (_, false) => format!("{verb}_dislike"),
            };
            let items = put.iter().chain(removed).map(|entry| &*entry.text).collect_vec();
            let word = |item: &&str| templater.fill(&taste.wording, &[("item", item)]);
            let worded: Vec<_> = items.iter().map(word).try_collect()?;
            let slots = ["taste", "old"].into_iter().zip(worded.iter().map(String::as_str));
            Ok(Utterance::new(templater.say(&list, &slots.collect_vec())?, &items))
        }
        (Collection::Document { kind, title, .. }, _) => {
            let list =
                if operation == Operation::Add { "start_document" } else { "reopen_document" };
            let opening = templater.say(list, &[("document", &kind.name), ("title", title)])?;
            let mut utterances = vec![Utterance::new(opening, &[title])];
            for (field, entries) in by_field(put.iter().chain(removed)) {
                let values = entries.iter().map(|entry| &*entry.text).collect_vec();
                let list = match operation {
                    Operation::Add => "state_field",
                    Operation::Update if field.many => "extend_field",
                    Operation::Update => "replace_field",
                    Operation::Delete => "trim_field",
                };
                let line = templater
                    .say(list, &[("field", &field.name), ("value", &values.join("; "))])?;
                utterances.push(Utterance::new(line, &values));
            }
            return Ok(utterances);
        }
    };
    utterance.map(|utterance| vec![utterance])
}

/// A document's entries, field by field.
pub(super) fn by_field<'e, 'a: 'e>(
    entries: impl Iterator<Item = &'e Entry<'a>>,
) -> Vec<(&'a Field, Vec<&'e Entry<'a>>)> {
    let mut fields: Vec<(&Field, Vec<_>)> = Vec::new();
    for entry in entries {
        let Detail::In(field) = entry.detail else { continue };
        match fields.iter_mut().find(|(known, _)| known.name == field.name) {
            Some((_, entries)) => entries.push(entry),
            None => fields.push((field, vec![entry])),
        }
    }
    fields
}

/// A document's entries, as upstream lays them out.
pub(super) fn content<'e, 'a: 'e>(
    title: &str,
    entries: impl Iterator<Item = &'e Entry<'a>>,
) -> Value {
    let mut content = json!({ "title": title });
    for (field, entries) in by_field(entries) {
        let values = entries.iter().map(|entry| &entry.text).collect_vec();
        content[slug(&field.name)] = if field.many { json!(values) } else { json!(values[0]) };
    }
    content
}

/// What ties a withdrawn entry to the sessions that stated it.
pub(super) fn value(Entry { text, detail }: &Entry<'_>) -> String {
    match detail {
        Detail::On(date) => format!("{text} on {date}"),
        _ => text.clone(),
    }
}

pub(super) fn file(
    id: usize,
    persona: &str,
    event: &Event<'_>,
    said: &[Utterance],
    turns: &[Turn],
) -> Value {
    let (kind, operation, details) = match &event.action {
        Action::Chat => ("no_memory", None, json!({})),
        Action::Log { measure, amount } => {
            let item = reasoning::item(measure, *amount);
            let details = json!({ "category": reasoning::category(measure), "item": item });
            ("activity", Some(Operation::Add), details)
        }
        Action::Goal { operation, measure, amount } => {
            let amount = amount.map(|amount| reasoning::number(measure, amount));
            ("goal", Some(*operation), json!({ "subcategory": measure, "item": amount }))
        }
        Action::Edit(edit) => {
            let is_taste = matches!(edit.collection, Collection::Taste(..));
            (if is_taste { "preference" } else { "activity" }, Some(edit.operation), details(edit))
        }
    };
    let turn = |(number, turn): (usize, &Turn)| {
        json!({
            "turn": number,
            "speaker": if turn.speaker == Speaker::User { "user_agent" } else { "ai_agent" },
            "message": turn.text,
            "share_memory": said.iter().any(|utterance| utterance.appears_in(turn)),
        })
    };
    json!({
        "session_id": id,
        "session_type": kind,
        "operation": operation.map(verb),
        "operation_details": details,
        "date": event.date.to_string(),
        "persona": persona,
        "conversation": (1..).zip(turns).map(turn).collect_vec(),
    })
}

fn details(Edit { operation, collection, removed, put }: &Edit<'_>) -> Value {
    let Some(entry) = put.first().or(removed.first()) else { return json!({}) };
    match (collection, entry.detail) {
        (Collection::Calendar, Detail::On(date)) => json!({
            "category": collection.id(),
            "item": { "event_name": entry.text, "date": date.to_string(), "value": value(entry) },
        }),
        (Collection::Tasks | Collection::Calendar, _) => {
            json!({ "category": collection.id(), "item": { "description": entry.text } })
        }
        (Collection::Taste(interest, taste), detail) => json!({
            "domain": interest.name,
            "subcategory": taste.name,
            "item": entry.text,
            "preference": if matches!(detail, Detail::Liked(true)) { "like" } else { "dislike" },
            "old_item": removed.first().filter(|_| !put.is_empty()).map(|old| &old.text),
        }),
        (Collection::Document { title, .. }, _) => {
            let key = match operation {
                Operation::Add => "content_data",
                Operation::Update => "content_added",
                Operation::Delete => "content_removed",
            };
            json!({ "item": collection.id(), key: content(title, put.iter().chain(removed)) })
        }
    }
}
