//! For an event, the same kind of thing said of someone else.

use memsweep_domain::Result;

use super::reasoning::spell;
use super::trace::{Action, Collection, Detail, Edit, Event, day, later};
use crate::entries::STEPS;
use crate::script::Utterance;
use crate::templates::Templater;

/// It has no exact phrase, so no turn is marked as a memory for saying it.
pub(super) fn of(templater: &mut Templater<'_>, event: &Event<'_>) -> Result<Option<Utterance>> {
    let mut figure = |lists: [&str; 2], measure: &str, amount: usize, round_to: usize| {
        let other = (amount * templater.rng.within(60..=160) / 100).next_multiple_of(round_to);
        let slots = [("expense", measure), ("amount", &spell(measure, other))];
        templater.say(lists[usize::from(measure == STEPS)], &slots).map(Some)
    };
    let line = match &event.action {
        Action::Chat | Action::Goal { amount: None, .. } => Ok(None),
        Action::Log { measure, amount } => {
            figure(["near_expense", "near_steps"], measure, *amount, 1)
        }
        Action::Goal { measure, amount: Some(amount), .. } => {
            figure(["near_budget", "near_step_goal"], measure, *amount, 500)
        }
        Action::Edit(edit) => of_edit(templater, event, edit),
    };
    Ok(line?.map(|line| Utterance::new(line, &[])))
}

fn of_edit(
    templater: &mut Templater<'_>,
    event: &Event<'_>,
    edit: &Edit<'_>,
) -> Result<Option<String>> {
    // What was taken back comes first, so that its latest mention is not its withdrawal.
    let Some(entry) = edit.removed.first().or(edit.put.first()) else { return Ok(None) };
    let line = match (&edit.collection, entry.detail) {
        (Collection::Tasks, _) => templater.say("near_task", &[]),
        (Collection::Calendar, _) => {
            let date = later(event.date, templater.rng.within(1..=30));
            templater.say("near_appointment", &[("day", &day(date))])
        }
        (Collection::Taste(_, taste), _) => {
            let taste = templater.fill(&taste.wording, &[("item", &entry.text)])?;
            templater.say("near_taste", &[("taste", &taste)])
        }
        (Collection::Document { kind, .. }, Detail::In(field)) => {
            let value = templater.say(&field.list, &[])?;
            let slots = [("document", &*kind.name), ("field", &field.name), ("value", &value)];
            templater.say("near_document", &slots)
        }
        (Collection::Document { .. }, _) => return Ok(None),
    };
    line.map(Some)
}
