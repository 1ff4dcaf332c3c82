//! Draws a history week by week: what each day's sessions are about, then what happens in each.

use std::iter::repeat_n;

use itertools::Itertools;
use jiff::civil::Date;
use memsweep_domain::Result;

use super::trace::{
    Action, Calendar, Collection, Detail, Edit, Entry, Event, Operation, State, later,
};
use crate::entries::{Document, Expense, Field, Interest, STEPS};
use crate::templates::Templater;

// Sessions a week. With the built-in pools they come to some 22 a day, as in the published data.
const CHATS: usize = 42;
const TASKS: usize = 21;
const APPOINTMENTS: usize = 5;
const FOR_EACH_INTEREST: usize = 7;
const FOR_EACH_DOCUMENT: usize = 6;
const BUDGETS: usize = 2;

/// A document is finished after this many sessions at most.
const MAX_DRAFTS: usize = 5;
/// Nothing is struck off a list of tasks that is shorter.
const MIN_TASKS: usize = 4;
/// Of one kind, at one time. With more, naming the whole pool would be a good recommendation.
const MAX_TASTES: usize = 4;
/// A name is not used again while it is among the last so many withdrawn.
const RECENT: usize = 24;

#[derive(Clone, Copy)]
enum Subject<'a> {
    Chat,
    Expense(&'a Expense),
    Steps,
    /// For an expense, or else for steps.
    Goal(Option<&'a Expense>),
    Task,
    Appointment,
    Interest(&'a Interest),
    Document(&'a Document),
}

struct Simulation<'v, 'a> {
    templater: &'v mut Templater<'a>,
    change_percent: u8,
    state: State<'a>,
    today: Date,
}

pub(super) fn run<'a>(
    templater: &mut Templater<'a>,
    calendar: Calendar,
    change_percent: u8,
) -> Result<Vec<Event<'a>>> {
    let weeks = 0..calendar.days.div_ceil(7);
    let agenda = weeks.flat_map(|_| week(templater)).take(calendar.days).collect_vec();
    let mut simulation =
        Simulation { templater, change_percent, state: State::default(), today: calendar.first };
    let mut events = Vec::new();
    for (day, subjects) in agenda.into_iter().enumerate() {
        simulation.today = calendar.day(day);
        for subject in subjects {
            let event = Event { date: simulation.today, action: simulation.action(subject)? };
            simulation.state.apply(events.len(), &event);
            events.push(event);
        }
    }
    Ok(events)
}

fn week<'a>(templater: &mut Templater<'a>) -> [Vec<Subject<'a>>; 7] {
    let (pools, rng) = (templater.pools, &mut templater.rng);
    let counts = [(Subject::Chat, CHATS), (Subject::Task, TASKS), (Subject::Steps, 7)]
        .into_iter()
        .chain([(Subject::Appointment, APPOINTMENTS)])
        .chain(pools.expenses.iter().map(|it| (Subject::Expense(it), it.per_week.into())))
        .chain(pools.interests.iter().map(|it| (Subject::Interest(it), FOR_EACH_INTEREST)))
        .chain(pools.documents.iter().map(|it| (Subject::Document(it), FOR_EACH_DOCUMENT)));
    let mut days: [Vec<_>; 7] = Default::default();
    for (subject, count) in counts {
        // As evenly as they go, so that no day has two lunches or two counts of steps.
        for (day, subject) in rng.shuffled(0..7).into_iter().cycle().zip(repeat_n(subject, count)) {
            days[day].push(subject);
        }
    }
    // Goals change on Mondays alone, so that each week has just one.
    let budgets = rng.shuffled(&pools.expenses).into_iter().take(BUDGETS).map(Some);
    days[0].extend(budgets.chain([None]).map(Subject::Goal));
    days.map(|day| rng.shuffled(day))
}

impl<'a> Simulation<'_, 'a> {
    /// Where a pool has run dry, there is only chat.
    fn action(&mut self, subject: Subject<'a>) -> Result<Action<'a>> {
        let rng = &mut self.templater.rng;
        match subject {
            Subject::Chat => Ok(Action::Chat),
            Subject::Expense(Expense { name, dollars, .. }) => {
                let [least, most] = dollars.map(|dollars| 100 * usize::from(dollars));
                Ok(Action::Log { measure: name, amount: rng.within(least..=most) })
            }
            Subject::Steps => {
                Ok(Action::Log { measure: STEPS, amount: rng.within(3_000..=15_000) })
            }
            Subject::Goal(expense) => Ok(self.goal(expense).unwrap_or(Action::Chat)),
            Subject::Task => self.task(),
            Subject::Appointment => self.appointment(),
            Subject::Interest(interest) => self.taste(interest),
            Subject::Document(kind) => self.document(kind),
        }
    }

    /// Whether to change something, where something could be added instead.
    fn changes(&mut self) -> bool {
        self.templater.rng.chance(self.change_percent)
    }

    /// One of these to change, if there are any and something is to be changed.
    fn one_to_change(&mut self, entries: &[Entry<'a>]) -> Option<Entry<'a>> {
        self.changes().then(|| self.templater.rng.pick(entries).cloned()).flatten()
    }

    fn held(&self, collection: &Collection<'_>) -> Vec<Entry<'a>> {
        let contents = self.state.contents(collection).into_iter();
        contents.flat_map(|it| &it.held).map(|(entry, _)| entry.clone()).collect()
    }

    /// An entry that is unlike those on a collection, those lately taken off it, and `others`.
    fn fresh(
        &mut self,
        collection: &Collection<'_>,
        list: &str,
        detail: Detail<'a>,
        others: &[Entry<'_>],
    ) -> Result<Option<Entry<'a>>> {
        // There are few things to like, and people do come back to them.
        let recent = if matches!(collection, Collection::Taste(..)) { 2 } else { RECENT };
        let contents = self.state.contents(collection).into_iter();
        let known =
            contents.flat_map(|it| it.held.iter().chain(it.withdrawn.iter().rev().take(recent)));
        let taken = known.map(|(entry, _)| &*entry.text).chain(others.iter().map(|it| &*it.text));
        Ok(self.templater.fresh(list, &taken.collect_vec())?.map(|text| Entry { text, detail }))
    }

    fn add(
        &mut self,
        collection: Collection<'a>,
        list: &str,
        detail: Detail<'a>,
    ) -> Result<Action<'a>> {
        let new = self.fresh(&collection, list, detail, &[])?;
        Ok(new.map_or(Action::Chat, |new| edit(collection, None, Some(new), false)))
    }

    /// Near what a week is likely to come to, so that some are met and some are not.
    fn goal(&mut self, expense: Option<&'a Expense>) -> Option<Action<'a>> {
        let (measure, usual, round_to) = expense.map_or((STEPS, 9_000, 500), |it| {
            let sum: usize = it.dollars.map(usize::from).iter().sum();
            (&it.name, 50 * sum * usize::from(it.per_week), 500)
        });
        let amount = (usual / 100 * self.templater.rng.within(80..=115))
            .next_multiple_of(round_to)
            .max(round_to);
        let (operation, amount) =
            match self.state.goal(measure, self.today).and_then(|it| it.amount) {
                None => (Operation::Add, Some(amount)),
                Some(old) if old == amount || !self.changes() => return None,
                Some(_) if self.templater.rng.chance(20) => (Operation::Delete, None),
                Some(_) => (Operation::Update, Some(amount)),
            };
        Some(Action::Goal { operation, measure, amount })
    }

    fn task(&mut self) -> Result<Action<'a>> {
        let open = self.held(&Collection::Tasks);
        match self.one_to_change(&open).filter(|_| open.len() >= MIN_TASKS) {
            Some(done) => Ok(edit(Collection::Tasks, Some(done), None, false)),
            None => self.add(Collection::Tasks, "tasks", Detail::None),
        }
    }

    fn appointment(&mut self) -> Result<Action<'a>> {
        let (today, collection) = (self.today, Collection::Calendar);
        let mut upcoming = self.held(&collection);
        upcoming.retain(|entry| matches!(entry.detail, Detail::On(day) if day > today));
        let day = later(today, self.templater.rng.within(1..=30));
        let Some(old) = self.one_to_change(&upcoming).filter(|_| upcoming.len() > 1) else {
            return self.add(collection, "appointments", Detail::On(day));
        };
        let stays = matches!(old.detail, Detail::On(before) if before == day);
        Ok(if stays || self.templater.rng.chance(40) {
            edit(collection, Some(old), None, false)
        } else {
            edit(collection, None, Some(Entry { detail: Detail::On(day), ..old }), true)
        })
    }

    fn taste(&mut self, interest: &'a Interest) -> Result<Action<'a>> {
        let Some(taste) = self.templater.rng.pick(&interest.tastes) else {
            return Ok(Action::Chat);
        };
        let collection = Collection::Taste(interest, taste);
        let held = self.held(&collection);
        let Some(old) = self.one_to_change(&held) else {
            if held.len() >= MAX_TASTES {
                return Ok(Action::Chat);
            }
            let liked = self.templater.rng.chance(70);
            return self.add(collection, &taste.list, Detail::Liked(liked));
        };
        let liked = matches!(old.detail, Detail::Liked(true));
        if !liked || self.templater.rng.chance(20) {
            let flipped = Entry { detail: Detail::Liked(!liked), ..old };
            return Ok(edit(collection, None, Some(flipped), true));
        }
        let swaps = self.templater.rng.chance(55);
        let new = if swaps { self.fresh(&collection, &taste.list, old.detail, &[])? } else { None };
        Ok(edit(collection, Some(old), new, false))
    }

    fn document(&mut self, kind: &'a Document) -> Result<Action<'a>> {
        let all = self.state.collections.values();
        let own = all.filter_map(|contents| match &contents.collection {
            Collection::Document { kind: of, number, title } if of.name == kind.name => {
                Some((*number, title.as_str(), contents))
            }
            _ => None,
        });
        let own = own.sorted_by_key(|(number, ..)| *number).collect_vec();
        if let Some((.., draft)) = own.last().filter(|(.., it)| it.sessions.len() < MAX_DRAFTS)
            && self.templater.rng.chance(80)
        {
            return self.revise(kind, draft.collection.clone());
        }
        let titles = own.iter().map(|(_, title, _)| *title).collect_vec();
        let Some(title) = self.templater.fresh(&kind.titles, &titles)? else {
            return Ok(Action::Chat);
        };
        let (collection, mut put) =
            (Collection::Document { kind, number: own.len() + 1, title }, Vec::new());
        for field in &kind.fields {
            for _ in 0..if field.many { self.templater.rng.within(2..=3) } else { 1 } {
                put.extend(self.fresh(&collection, &field.list, Detail::In(field), &put)?);
            }
        }
        Ok(Action::Edit(Edit { operation: Operation::Add, collection, removed: Vec::new(), put }))
    }

    fn revise(&mut self, kind: &'a Document, collection: Collection<'a>) -> Result<Action<'a>> {
        let changes = self.changes();
        let fields = kind.fields.iter().filter(|field| changes || field.many).collect_vec();
        let Some(&field) = self.templater.rng.pick(&fields) else { return Ok(Action::Chat) };
        let mut values = self.held(&collection);
        values.retain(
            |it| matches!(it.detail, Detail::In(Field { name, .. }) if *name == field.name),
        );
        // A list never loses its last item.
        if changes && values.len() > 1 {
            return Ok(edit(collection, self.templater.rng.pick(&values).cloned(), None, false));
        }
        let new = self.fresh(&collection, &field.list, Detail::In(field), &[])?;
        Ok(new.map_or(Action::Chat, |new| edit(collection, None, Some(new), true)))
    }
}

/// `revises` says that what is put changes something that was there.
fn edit<'a>(
    collection: Collection<'a>,
    removed: Option<Entry<'a>>,
    put: Option<Entry<'a>>,
    revises: bool,
) -> Action<'a> {
    let operation = match (&removed, &put) {
        (_, None) => Operation::Delete,
        (None, _) if !revises => Operation::Add,
        _ => Operation::Update,
    };
    let (removed, put) = (Vec::from_iter(removed), Vec::from_iter(put));
    Action::Edit(Edit { operation, collection, removed, put })
}
