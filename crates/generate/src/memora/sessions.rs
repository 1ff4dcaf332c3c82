//! An event as a script, and as a session's file.

use itertools::Itertools;
use jiff::civil::Date;
use memsweep_domain::BadInput;
use memsweep_domain::history::{Speaker, Turn};
use serde_json::{Value, json};

use super::reasoning::{self, STEPS};
use super::trace::{Action, Collection, Detail, Entry, Event, Operation};
use crate::filter_stats::{Filter, Stage};
use crate::pools::slug;
use crate::script::{Script, SessionStyle, Utterance};
use crate::templates::Templater;

/// One made-up lunch would make a total wrong.
static STYLE: SessionStyle = SessionStyle {
    exchanges: 4..=8,
    rule: "Beyond those points the user says nothing of their own spending, steps, goals, tasks, \
           appointments, documents or tastes. The rest is impersonal small talk.",
    checks: &[(
        Filter(Stage::Sessions, "graders find nothing added"),
        "Leaving aside the points that follow, is the chat free of any statement of the user's own \
         spending, steps, goals, tasks, appointments or tastes? The points: {points}",
    )],
    banned: &[],
};

pub(super) fn script(templater: &mut Templater<'_>, event: &Event<'_>) -> Result<Script, BadInput> {
    let utterances = match &event.action {
        Action::Chat => Vec::new(),
        Action::Log { measure, amount } => {
            let list = if *measure == STEPS { "log_steps" } else { "log_expense" };
            vec![figure(templater, list, measure, Some(*amount))?]
        }
        Action::Goal { operation, measure, amount } => {
            let subject = if *measure == STEPS { "step_goal" } else { "budget" };
            vec![figure(templater, &format!("{}_{subject}", verb(*operation)), measure, *amount)?]
        }
        Action::Edit { operation, collection, removed, put } => {
            edit(templater, *operation, collection, removed, put)?
        }
    };
    Script::new(templater, &STYLE, Some(event.date), utterances)
}

fn verb(operation: Operation) -> &'static str {
    match operation {
        Operation::Add => "add",
        Operation::Update => "update",
        Operation::Delete => "delete",
    }
}

/// A line from a list, in which every slot's value must be said.
fn utterance(
    templater: &mut Templater<'_>,
    list: &str,
    slots: &[(&str, &str)],
) -> Result<Utterance, BadInput> {
    Ok(Utterance::new(
        templater.say(list, slots)?,
        &slots.iter().map(|(_, value)| *value).collect_vec(),
    ))
}

fn figure(
    templater: &mut Templater<'_>,
    list: &str,
    measure: &str,
    amount: Option<usize>,
) -> Result<Utterance, BadInput> {
    let amount = amount.map(|amount| reasoning::spell(measure, amount));
    let expense = (measure != STEPS).then_some(("expense", measure));
    let slots = expense.into_iter().chain(amount.as_deref().map(|it| ("amount", it))).collect_vec();
    let utterance = utterance(templater, list, &slots)?;
    Ok(if slots.is_empty() { Utterance::new(utterance.line, &["goal"]) } else { utterance })
}

fn edit(
    templater: &mut Templater<'_>,
    operation: Operation,
    collection: &Collection<'_>,
    removed: &[Entry<'_>],
    put: &[Entry<'_>],
) -> Result<Vec<Utterance>, BadInput> {
    let (verb, Some(Entry { text, detail })) = (verb(operation), put.first().or(removed.first()))
    else {
        return Ok(Vec::new());
    };
    let utterance = match (collection, *detail) {
        (Collection::Calendar, Detail::On(date)) if operation != Operation::Delete => utterance(
            templater,
            &format!("{verb}_appointment"),
            &[("appointment", text), ("day", &day(date))],
        ),
        (Collection::Calendar, _) => {
            utterance(templater, "delete_appointment", &[("appointment", text)])
        }
        (Collection::Tasks, _) => utterance(templater, &format!("{verb}_task"), &[("task", text)]),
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
) -> Vec<(&'a super::Field, Vec<&'e Entry<'a>>)> {
    let mut fields: Vec<(&super::Field, Vec<_>)> = Vec::new();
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

/// As in "June 4".
pub(super) fn day(date: Date) -> String {
    date.strftime("%B %-d").to_string()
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
    script: &Script,
    turns: &[Turn],
) -> Value {
    let (kind, operation, details) = match &event.action {
        Action::Chat => ("no_memory", None, json!({})),
        Action::Log { measure, amount } => {
            let item = reasoning::item(measure, *amount);
            (
                "activity",
                Some(Operation::Add),
                json!({ "category": reasoning::category(measure), "item": item }),
            )
        }
        Action::Goal { operation, measure, amount } => {
            let amount = amount.map(|amount| reasoning::number(measure, amount));
            ("goal", Some(*operation), json!({ "subcategory": measure, "item": amount }))
        }
        Action::Edit { operation, collection, removed, put } => {
            let kind =
                if matches!(collection, Collection::Taste(..)) { "preference" } else { "activity" };
            (kind, Some(*operation), details(*operation, collection, removed, put))
        }
    };
    let turn = |(number, turn): (usize, &Turn)| {
        json!({
            "turn": number,
            "speaker": if turn.speaker == Speaker::User { "user_agent" } else { "ai_agent" },
            "message": turn.text,
            "share_memory": script.utterances.iter().any(|utterance| utterance.appears_in(turn)),
        })
    };
    json!({
        "session_id": id,
        "session_type": kind,
        "operation": operation,
        "operation_details": details,
        "date": event.date.to_string(),
        "persona": persona,
        "conversation": (1..).zip(turns).map(turn).collect_vec(),
    })
}

fn details(
    operation: Operation,
    collection: &Collection<'_>,
    removed: &[Entry<'_>],
    put: &[Entry<'_>],
) -> Value {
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
