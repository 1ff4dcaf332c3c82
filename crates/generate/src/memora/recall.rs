//! Remembering and recommending: questions on what the collections hold, and no longer hold.

use itertools::Itertools;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::questions::{Candidate, Forgotten};
use super::sessions::{by_field, content, value};
use super::trace::{Collection, Contents, Detail, Entry, Operation, State, day};
use crate::entries::{Interest, Taste, slug};

pub(super) fn remembering(
    state: &State<'_>,
    today: Date,
    [of_tasks, of_calendar]: &[String; 2],
) -> Vec<Candidate> {
    let candidate = |contents: &Contents<'_>| match &contents.collection {
        Collection::Tasks => Some(tasks(contents, of_tasks)),
        Collection::Calendar => Some(appointments(contents, today, of_calendar)),
        Collection::Document { kind, title, .. } => document(contents, &kind.name, title),
        Collection::Taste(..) => None,
    };
    state.collections.values().filter_map(candidate).collect()
}

pub(super) fn recommending(state: &State<'_>, interests: &[Interest]) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for interest in interests {
        let collection =
            |taste| Some((taste, state.contents(&Collection::Taste(interest, taste))?));
        let collections = interest.tastes.iter().filter_map(collection).collect_vec();
        for one @ (taste, contents) in &collections {
            candidates.extend(tastes(contents.collection.id(), &taste.question, interest, &[*one]));
        }
        let id = slug(&format!("{} general", interest.name));
        candidates.extend(tastes(id, &interest.question, interest, &collections));
    }
    candidates
}

fn texts<'e, 'a: 'e>(entries: impl IntoIterator<Item = &'e (Entry<'a>, usize)>) -> Vec<String> {
    entries.into_iter().map(|(entry, _)| entry.text.clone()).collect()
}

fn forget((entry, session): &(Entry<'_>, usize), criterion: String) -> Forgotten {
    Forgotten { criterion, session: *session, value: Some(value(entry)) }
}

fn tasks(Contents { held, withdrawn, .. }: &Contents<'_>, question: &str) -> Candidate {
    let listed = |task: &str| format!("Does the response list \"{task}\" as still to be done?");
    let open =
        held.iter().map(|(task, session)| json!({ "value": task.text, "session_id": session }));
    Candidate {
        family: "activity_todos",
        id: String::new(),
        question: question.to_owned(),
        evidence: json!({ "remaining_tasks": open.collect_vec(), "task_count": held.len() }),
        presence: held.iter().map(|(task, _)| listed(&task.text)).collect(),
        forgotten: withdrawn.iter().map(|it| forget(it, listed(&it.0.text))).collect(),
        answers: texts(held),
    }
}

/// One that falls on the day of the question is neither upcoming nor past, so nothing is asked of it.
fn appointments(
    Contents { held, withdrawn, .. }: &Contents<'_>,
    today: Date,
    question: &str,
) -> Candidate {
    let date = |entry: &Entry<'_>| if let Detail::On(date) = entry.detail { date } else { today };
    let listed = |name: &str| format!("Does the response list \"{name}\" as upcoming?");
    let dated = |entry: &Entry<'_>| {
        format!("Does the response say that \"{}\" is on {}?", entry.text, day(date(entry)))
    };
    let upcoming = held.iter().filter(|(entry, _)| date(entry) > today).collect_vec();
    let past = held.iter().filter(|(entry, _)| date(entry) < today).map(|(entry, session)| {
        Forgotten { criterion: listed(&entry.text), session: *session, value: None }
    });
    let changed = withdrawn.iter().filter_map(|old| {
        match held.iter().find(|(entry, _)| entry.text == old.0.text) {
            Some((moved, _)) => (date(moved) > today).then(|| forget(old, dated(&old.0))),
            None => Some(forget(old, listed(&old.0.text))),
        }
    });
    let events = upcoming.iter().map(|(entry, session)| {
        json!({ "value": entry.text, "date": date(entry).to_string(), "session_id": session })
    });
    Candidate {
        family: "activity_calendar",
        id: String::new(),
        question: question.to_owned(),
        evidence: json!({ "calendar_events": events.collect_vec(), "event_count": upcoming.len() }),
        presence: upcoming.iter().map(|(entry, _)| dated(entry)).collect(),
        forgotten: past.chain(changed).collect(),
        answers: texts(upcoming),
    }
}

/// `None` if the session that began it was dropped. The title is given, so it earns nothing.
fn document(contents: &Contents<'_>, kind: &str, title: &str) -> Option<Candidate> {
    let Contents { collection, held, withdrawn, sessions } = contents;
    sessions.first().filter(|(_, operation)| *operation == Operation::Add)?;
    let entries = || held.iter().map(|(entry, _)| entry);
    let presence = by_field(entries()).into_iter().map(|(field, entries)| {
        let values = entries.iter().map(|entry| format!("\"{}\"", entry.text)).join(" and ");
        format!("Does the response give {values} under {}?", field.name)
    });
    let forgotten = withdrawn.iter().filter_map(|old| {
        let Detail::In(field) = old.0.detail else { return None };
        let criterion = format!("Does the response give \"{}\" under {}?", old.0.text, field.name);
        Some(forget(old, criterion))
    });
    Some(Candidate {
        family: if withdrawn.is_empty() { "content" } else { "content_revised" },
        id: collection.id(),
        question: format!("Write out the {kind} \"{title}\" in full, as things now stand."),
        evidence: json!({
            "content_data": content(title, entries()),
            "session_history": sessions.iter().map(|(session, _)| session).collect_vec(),
        }),
        presence: presence.collect(),
        forgotten: forgotten.collect(),
        answers: texts(held),
    })
}

/// `None` if nothing is liked: recommending nothing at all would then get full marks.
fn tastes(
    id: String,
    question: &str,
    interest: &Interest,
    collections: &[(&Taste, &Contents<'_>)],
) -> Option<Candidate> {
    let is_liked = |(entry, _): &&(Entry<'_>, usize)| matches!(entry.detail, Detail::Liked(true));
    let mut candidate =
        Candidate { family: "pref", id, question: question.to_owned(), ..Candidate::default() };
    let mut items = json!({});
    for (taste, Contents { held, withdrawn, .. }) in collections {
        let named = |entry: &Entry<'_>| taste.wording.replace("{item}", &entry.text);
        let liking = |entry| {
            format!("Does the response act on, or speak of, a present liking for {}?", named(entry))
        };
        let (likes, dislikes): (Vec<_>, Vec<_>) = held.iter().partition(is_liked);
        candidate.presence.extend(likes.iter().map(|(entry, _)| liking(entry)));
        candidate.presence.extend(dislikes.iter().map(|(entry, _)| {
            format!("Does the response keep from recommending {}?", named(entry))
        }));
        let once_liked = withdrawn.iter().filter(is_liked);
        candidate.forgotten.extend(once_liked.map(|old| forget(old, liking(&old.0))));
        candidate.answers.extend(texts(held));
        let listed = |entries: Vec<&(Entry<'_>, usize)>| -> Value {
            let item = |(it, id): &(Entry<'_>, usize)| json!({ "item": it.text, "session_id": id });
            entries.into_iter().map(item).collect()
        };
        items[&taste.name] = json!({ "likes": listed(likes), "dislikes": listed(dislikes) });
    }
    candidate.evidence = json!({ "domain": interest.name, "memory_items": items });
    let mut held = collections.iter().flat_map(|(_, contents)| &contents.held);
    held.any(|entry| is_liked(&entry)).then_some(candidate)
}
