//! The events of a history, and the state that they leave.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::{Date, date};

use crate::entries::{Document, Field, Interest, Taste, slug};
use crate::rng::Rng;

/// A history's days. The first is a Monday, so that its weeks are calendar weeks.
#[derive(Clone, Copy)]
pub(super) struct Calendar {
    pub(super) first: Date,
    pub(super) days: usize,
}

impl Calendar {
    pub(super) fn draw(rng: &mut Rng, days: u16) -> Self {
        Self { first: later(date(2024, 1, 1), 7 * rng.below(104)), days: days.into() }
    }

    pub(super) fn day(self, index: usize) -> Date {
        later(self.first, index)
    }

    pub(super) fn last(self) -> Date {
        self.day(self.days.saturating_sub(1))
    }
}

pub(super) fn later(date: Date, days: usize) -> Date {
    date.saturating_add(u16::try_from(days).map_or(0, i32::from).days())
}

/// What one session is about.
pub(super) struct Event<'a> {
    pub(super) date: Date,
    pub(super) action: Action<'a>,
}

pub(super) enum Action<'a> {
    /// Small talk, which changes nothing.
    Chat,
    /// Cents on an expense, or a day's steps.
    Log { measure: &'a str, amount: usize },
    /// A week's cents or a day's steps to aim for from now on, or `None` for no aim any more.
    Goal { operation: Operation, measure: &'a str, amount: Option<usize> },
    /// A change to a collection's entries.
    Edit(Edit<'a>),
}

pub(super) struct Edit<'a> {
    pub(super) operation: Operation,
    pub(super) collection: Collection<'a>,
    pub(super) removed: Vec<Entry<'a>>,
    pub(super) put: Vec<Entry<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Add,
    Update,
    Delete,
}

/// Where entries are kept.
#[derive(Clone)]
pub(super) enum Collection<'a> {
    Tasks,
    Calendar,
    Taste(&'a Interest, &'a Taste),
    Document { kind: &'a Document, number: usize, title: String },
}

impl Collection<'_> {
    pub(super) fn id(&self) -> String {
        match self {
            Self::Tasks => "todo_list".to_owned(),
            Self::Calendar => "calendar_event".to_owned(),
            Self::Taste(interest, taste) => slug(&format!("{} {}", interest.name, taste.name)),
            Self::Document { kind, number, .. } => slug(&format!("{} {number}", kind.name)),
        }
    }
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    /// A task, an appointment, something to like, or a field's value.
    pub(super) text: String,
    pub(super) detail: Detail<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Detail<'a> {
    None,
    On(Date),
    Liked(bool),
    In(&'a Field),
}

impl Entry<'_> {
    /// Whether a collection has room for only one of the two.
    fn displaces(&self, other: &Self) -> bool {
        match (self.detail, other.detail) {
            (Detail::In(ours), Detail::In(theirs)) => {
                ours.name == theirs.name && (!ours.many || self.text == other.text)
            }
            _ => self.text == other.text,
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.text == other.text
            && match (self.detail, other.detail) {
                (Detail::On(ours), Detail::On(theirs)) => ours == theirs,
                (Detail::Liked(ours), Detail::Liked(theirs)) => ours == theirs,
                _ => self.displaces(other),
            }
    }
}

/// One collection's entries, oldest first.
pub(super) struct Contents<'a> {
    pub(super) collection: Collection<'a>,
    /// Each with the session that stated it.
    pub(super) held: Vec<(Entry<'a>, usize)>,
    /// Each with the session that withdrew it. None of them is held again.
    pub(super) withdrawn: Vec<(Entry<'a>, usize)>,
    /// All that touched it, and what each did.
    pub(super) sessions: Vec<(usize, Operation)>,
}

/// An amount, or the end of a goal, and where it was said.
#[derive(Clone, Copy)]
pub(super) struct Dated<'a, T> {
    pub(super) session: usize,
    pub(super) date: Date,
    pub(super) measure: &'a str,
    pub(super) amount: T,
}

#[derive(Default)]
pub(super) struct State<'a> {
    pub(super) collections: BTreeMap<String, Contents<'a>>,
    pub(super) log: Vec<Dated<'a, usize>>,
    pub(super) goals: Vec<Dated<'a, Option<usize>>>,
}

impl<'a> State<'a> {
    /// Any event can follow any other, since those between them may have been dropped.
    pub(super) fn apply(&mut self, session: usize, &Event { date, ref action }: &Event<'a>) {
        match *action {
            Action::Chat => {}
            Action::Log { measure, amount } => {
                self.log.push(Dated { session, date, measure, amount });
            }
            Action::Goal { measure, amount, .. } => {
                self.goals.push(Dated { session, date, measure, amount });
            }
            Action::Edit(Edit { operation, ref collection, ref removed, ref put }) => {
                let Contents { held, withdrawn, sessions, .. } =
                    self.collections.entry(collection.id()).or_insert_with(|| Contents {
                        collection: collection.clone(),
                        held: Vec::new(),
                        withdrawn: Vec::new(),
                        sessions: Vec::new(),
                    });
                let is_out =
                    |old: &Entry<'_>| removed.iter().chain(put).any(|it| it.displaces(old));
                withdrawn.extend(
                    held.extract_if(.., |(old, _)| is_out(old)).map(|(old, _)| (old, session)),
                );
                withdrawn.retain(|(old, _)| !put.iter().any(|new| new.is(old)));
                held.extend(put.iter().map(|new| (new.clone(), session)));
                sessions.push((session, operation));
            }
        }
    }

    pub(super) fn contents(&self, collection: &Collection<'_>) -> Option<&Contents<'a>> {
        self.collections.get(&collection.id())
    }

    /// A goal as it stands at the end of a day.
    pub(super) fn goal(&self, measure: &str, day: Date) -> Option<&Dated<'a, Option<usize>>> {
        self.goals.iter().rfind(|goal| goal.measure == measure && goal.date <= day)
    }
}

/// As in "June 4".
pub(super) fn day(date: Date) -> String {
    date.strftime("%B %-d").to_string()
}
