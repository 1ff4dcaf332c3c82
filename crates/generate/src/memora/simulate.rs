//! Draws a life week by week: what each day's sessions are about, then what happens in each.

use std::iter::repeat_n;

use itertools::Itertools;
use jiff::civil::Date;
use memsweep_domain::BadInput;

use super::reasoning::STEPS;
use super::trace::{Act, Calendar, Detail, Entry, Event, Operation, Shelf, State, later};
use super::{Document, Expense, Field, Interest};
use crate::voice::Voice;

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
    voice: &'v mut Voice<'a>,
    change_percent: u8,
    state: State<'a>,
    today: Date,
}

pub(super) fn run<'a>(
    voice: &mut Voice<'a>,
    calendar: Calendar,
    change_percent: u8,
) -> Result<Vec<Event<'a>>, BadInput> {
    let agenda =
        (0..calendar.days.div_ceil(7)).flat_map(|_| week(voice)).take(calendar.days).collect_vec();
    let mut simulation =
        Simulation { voice, change_percent, state: State::default(), today: calendar.first };
    let mut events = Vec::new();
    for (day, subjects) in agenda.into_iter().enumerate() {
        simulation.today = calendar.day(day);
        for subject in subjects {
            // Where a pool has run dry, there is only chat.
            let event = Event {
                date: simulation.today,
                act: simulation.act(subject)?.unwrap_or(Act::Chat),
            };
            simulation.state.apply(events.len(), &event);
            events.push(event);
        }
    }
    Ok(events)
}

fn week<'a>(voice: &mut Voice<'a>) -> [Vec<Subject<'a>>; 7] {
    let (pools, dice) = (voice.pools, &mut voice.dice);
    let counts = [(Subject::Chat, CHATS), (Subject::Task, TASKS), (Subject::Steps, 7)]
        .into_iter()
        .chain([(Subject::Appointment, APPOINTMENTS)])
        .chain(pools.expenses.iter().map(|it| (Subject::Expense(it), it.per_week.into())))
        .chain(pools.interests.iter().map(|it| (Subject::Interest(it), FOR_EACH_INTEREST)))
        .chain(pools.documents.iter().map(|it| (Subject::Document(it), FOR_EACH_DOCUMENT)));
    let mut days: [Vec<_>; 7] = Default::default();
    for (subject, count) in counts {
        // As evenly as they go, so that no day has two lunches or two counts of steps.
        for (day, subject) in dice.shuffled(0..7).into_iter().cycle().zip(repeat_n(subject, count))
        {
            days[day].push(subject);
        }
    }
    // Goals change on Mondays alone, so that each week has just one.
    let budgets = dice.shuffled(&pools.expenses).into_iter().take(BUDGETS).map(Some);
    days[0].extend(budgets.chain([None]).map(Subject::Goal));
    days.map(|day| dice.shuffled(day))
}

impl<'a> Simulation<'_, 'a> {
    fn act(&mut self, subject: Subject<'a>) -> Result<Option<Act<'a>>, BadInput> {
        let dice = &mut self.voice.dice;
        match subject {
            Subject::Chat => Ok(None),
            Subject::Expense(Expense { name, dollars, .. }) => {
                let [least, most] = dollars.map(|dollars| 100 * usize::from(dollars));
                Ok(Some(Act::Log { measure: name, amount: dice.within(least..=most) }))
            }
            Subject::Steps => {
                Ok(Some(Act::Log { measure: STEPS, amount: dice.within(3_000..=15_000) }))
            }
            Subject::Goal(expense) => Ok(self.goal(expense)),
            Subject::Task => self.task(),
            Subject::Appointment => self.appointment(),
            Subject::Interest(interest) => self.taste(interest),
            Subject::Document(kind) => self.document(kind),
        }
    }

    /// Whether to change something, where something could be added instead.
    fn changes(&mut self) -> bool {
        self.voice.dice.chance(self.change_percent)
    }

    /// One of these to change, if there are any and something is to be changed.
    fn one_to_change(&mut self, entries: &[Entry<'a>]) -> Option<Entry<'a>> {
        self.changes().then(|| self.voice.dice.pick(entries).cloned()).flatten()
    }

    fn held(&self, shelf: &Shelf<'_>) -> Vec<Entry<'a>> {
        let holdings = self.state.holdings(shelf).into_iter();
        holdings.flat_map(|it| &it.held).map(|(entry, _)| entry.clone()).collect()
    }

    /// An entry that is unlike those on a shelf, those lately taken off it, and `others`.
    fn fresh(
        &mut self,
        shelf: &Shelf<'_>,
        list: &str,
        detail: Detail<'a>,
        others: &[Entry<'_>],
    ) -> Result<Option<Entry<'a>>, BadInput> {
        // There are few things to like, and people do come back to them.
        let recent = if matches!(shelf, Shelf::Taste(..)) { 2 } else { RECENT };
        let holdings = self.state.holdings(shelf).into_iter();
        let known =
            holdings.flat_map(|it| it.held.iter().chain(it.withdrawn.iter().rev().take(recent)));
        let taken = known.map(|(entry, _)| &*entry.text).chain(others.iter().map(|it| &*it.text));
        Ok(self.voice.fresh(list, &taken.collect_vec())?.map(|text| Entry { text, detail }))
    }

    fn add(
        &mut self,
        shelf: Shelf<'a>,
        list: &str,
        detail: Detail<'a>,
    ) -> Result<Option<Act<'a>>, BadInput> {
        Ok(self.fresh(&shelf, list, detail, &[])?.map(|new| edit(shelf, None, Some(new), false)))
    }

    /// Near what a week is likely to come to, so that some are met and some are not.
    fn goal(&mut self, expense: Option<&'a Expense>) -> Option<Act<'a>> {
        let (measure, usual, round_to) = expense.map_or((STEPS, 9_000, 500), |it| {
            let sum: usize = it.dollars.map(usize::from).iter().sum();
            (&it.name, 50 * sum * usize::from(it.per_week), 500)
        });
        let amount = (usual / 100 * self.voice.dice.within(80..=115))
            .next_multiple_of(round_to)
            .max(round_to);
        let (operation, amount) =
            match self.state.goal(measure, self.today).and_then(|it| it.amount) {
                None => (Operation::Add, Some(amount)),
                Some(old) if old == amount || !self.changes() => return None,
                Some(_) if self.voice.dice.chance(20) => (Operation::Delete, None),
                Some(_) => (Operation::Update, Some(amount)),
            };
        Some(Act::Goal { operation, measure, amount })
    }

    fn task(&mut self) -> Result<Option<Act<'a>>, BadInput> {
        let open = self.held(&Shelf::Tasks);
        match self.one_to_change(&open).filter(|_| open.len() >= MIN_TASKS) {
            Some(done) => Ok(Some(edit(Shelf::Tasks, Some(done), None, false))),
            None => self.add(Shelf::Tasks, "tasks", Detail::None),
        }
    }

    fn appointment(&mut self) -> Result<Option<Act<'a>>, BadInput> {
        let (today, shelf) = (self.today, Shelf::Calendar);
        let mut upcoming = self.held(&shelf);
        upcoming.retain(|entry| matches!(entry.detail, Detail::On(day) if day > today));
        let day = later(today, self.voice.dice.within(1..=30));
        let Some(old) = self.one_to_change(&upcoming).filter(|_| upcoming.len() > 1) else {
            return self.add(shelf, "appointments", Detail::On(day));
        };
        let stays = matches!(old.detail, Detail::On(before) if before == day);
        Ok(Some(if stays || self.voice.dice.chance(40) {
            edit(shelf, Some(old), None, false)
        } else {
            edit(shelf, None, Some(Entry { detail: Detail::On(day), ..old }), true)
        }))
    }

    fn taste(&mut self, interest: &'a Interest) -> Result<Option<Act<'a>>, BadInput> {
        let Some(taste) = self.voice.dice.pick(&interest.tastes) else { return Ok(None) };
        let shelf = Shelf::Taste(interest, taste);
        let held = self.held(&shelf);
        let Some(old) = self.one_to_change(&held) else {
            if held.len() >= MAX_TASTES {
                return Ok(None);
            }
            let liked = self.voice.dice.chance(70);
            return self.add(shelf, &taste.list, Detail::Liked(liked));
        };
        let liked = matches!(old.detail, Detail::Liked(true));
        if !liked || self.voice.dice.chance(20) {
            return Ok(Some(edit(
                shelf,
                None,
                Some(Entry { detail: Detail::Liked(!liked), ..old }),
                true,
            )));
        }
        let swaps = self.voice.dice.chance(55);
        let new = if swaps { self.fresh(&shelf, &taste.list, old.detail, &[])? } else { None };
        Ok(Some(edit(shelf, Some(old), new, false)))
    }

    fn document(&mut self, kind: &'a Document) -> Result<Option<Act<'a>>, BadInput> {
        let own = self.state.shelves.values().filter_map(|holdings| match &holdings.shelf {
            Shelf::Document { kind: of, number, title } if of.name == kind.name => {
                Some((*number, title.as_str(), holdings))
            }
            _ => None,
        });
        let own = own.sorted_by_key(|(number, ..)| *number).collect_vec();
        if let Some((.., draft)) = own.last().filter(|(.., it)| it.sessions.len() < MAX_DRAFTS)
            && self.voice.dice.chance(80)
        {
            return self.revise(kind, draft.shelf.clone());
        }
        let titles = own.iter().map(|(_, title, _)| *title).collect_vec();
        let Some(title) = self.voice.fresh(&kind.titles, &titles)? else { return Ok(None) };
        let (shelf, mut put) = (Shelf::Document { kind, number: own.len() + 1, title }, Vec::new());
        for field in &kind.fields {
            for _ in 0..if field.many { self.voice.dice.within(2..=3) } else { 1 } {
                put.extend(self.fresh(&shelf, &field.list, Detail::In(field), &put)?);
            }
        }
        Ok(Some(Act::Edit { operation: Operation::Add, shelf, removed: Vec::new(), put }))
    }

    fn revise(
        &mut self,
        kind: &'a Document,
        shelf: Shelf<'a>,
    ) -> Result<Option<Act<'a>>, BadInput> {
        let changes = self.changes();
        let fields = kind.fields.iter().filter(|field| changes || field.many).collect_vec();
        let Some(&field) = self.voice.dice.pick(&fields) else { return Ok(None) };
        let mut values = self.held(&shelf);
        values.retain(
            |it| matches!(it.detail, Detail::In(Field { name, .. }) if *name == field.name),
        );
        // A list never loses its last item.
        if changes && values.len() > 1 {
            return Ok(Some(edit(shelf, self.voice.dice.pick(&values).cloned(), None, false)));
        }
        let new = self.fresh(&shelf, &field.list, Detail::In(field), &[])?;
        Ok(new.map(|new| edit(shelf, None, Some(new), true)))
    }
}

/// `revises` says that what is put changes something that was there.
fn edit<'a>(
    shelf: Shelf<'a>,
    removed: Option<Entry<'a>>,
    put: Option<Entry<'a>>,
    revises: bool,
) -> Act<'a> {
    let operation = match (&removed, &put) {
        (_, None) => Operation::Delete,
        (None, _) if !revises => Operation::Add,
        _ => Operation::Update,
    };
    Act::Edit {
        operation,
        shelf,
        removed: removed.into_iter().collect(),
        put: put.into_iter().collect(),
    }
}
