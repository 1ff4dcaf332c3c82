//! Reasoning: questions on sums of what was logged. Each names its dates, so it has one answer.

use itertools::Itertools;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::questions::Candidate;
use super::trace::{Calendar, Dated, State, day};
use crate::entries::{Expense, STEPS, slug};

/// All the expenses together.
const FOOD: &str = "food";
/// Beyond this many weeks, it is months that are compared.
const MAX_WEEKS: usize = 8;

/// As it is said: `$12.40`, `$45` or `8,432`.
pub(super) fn spell(measure: &str, amount: usize) -> String {
    let grouped = |number: usize| {
        let digits = number.to_string().chars().collect_vec();
        digits.rchunks(3).rev().map(String::from_iter).join(",")
    };
    match (measure, amount % 100) {
        (STEPS, _) => grouped(amount),
        (_, 0) => format!("${}", grouped(amount / 100)),
        (_, cents) => format!("${}.{cents:02}", grouped(amount / 100)),
    }
}

/// As it is written in a file: dollars, or steps.
pub(super) fn number(measure: &str, amount: usize) -> Value {
    if measure == STEPS { json!(amount) } else { json!(amount as f64 / 100.0) }
}

pub(super) fn category(measure: &str) -> &'static str {
    if measure == STEPS { "step_tracker" } else { "food_expenses" }
}

pub(super) fn item(measure: &str, amount: usize) -> Value {
    let (kind, key) =
        if measure == STEPS { ("activity_type", "step_count") } else { ("expense_type", "amount") };
    json!({ kind: measure, key: number(measure, amount) })
}

/// What was logged of one measure over some days.
struct Span<'s> {
    measure: &'s str,
    first: Date,
    last: Date,
    logged: Vec<&'s Dated<'s, usize>>,
}

impl<'s> Span<'s> {
    fn new(state: &'s State<'_>, measure: &'s str, first: Date, last: Date) -> Self {
        let counts = |of: &str| of == measure || (measure == FOOD && of != STEPS);
        let logged =
            state.log.iter().filter(|it| counts(it.measure) && (first..=last).contains(&it.date));
        Self { measure, first, last, logged: logged.collect() }
    }

    /// The whole periods of a history, from its first day.
    fn periods(state: &'s State<'_>, measure: &'s str, of: Calendar, days: usize) -> Vec<Self> {
        let period = |n| Self::new(state, measure, of.day(n * days), of.day((n + 1) * days - 1));
        (0..of.days / days).map(period).collect()
    }

    fn sum(&self) -> usize {
        self.logged.iter().map(|it| it.amount).sum()
    }

    fn items(&self) -> Value {
        let listed = self.logged.iter().map(|it| {
            let mut item = item(it.measure, it.amount);
            item["session_id"] = it.session.into();
            item
        });
        listed.collect()
    }

    fn dates(&self) -> String {
        format!("from {} to {}", full(self.first), full(self.last))
    }

    fn with_unit(&self, amount: usize) -> String {
        spell(self.measure, amount) + if self.measure == STEPS { " steps" } else { "" }
    }

    fn total_key(&self) -> &'static str {
        if self.measure == STEPS { "total_steps" } else { "total_amount" }
    }

    fn bounds(&self, mut evidence: Value) -> Value {
        evidence["measure"] = self.measure.into();
        evidence["from"] = self.first.to_string().into();
        evidence["to"] = self.last.to_string().into();
        evidence
    }
}

fn full(date: Date) -> String {
    format!("{}, {}", day(date), date.year())
}

pub(super) fn all(state: &State<'_>, calendar: Calendar, expenses: &[Expense]) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for measure in expenses.iter().map(|expense| &*expense.name).chain([FOOD, STEPS]) {
        let whole = Span::new(state, measure, calendar.first, calendar.last());
        let weeks = Span::periods(state, measure, calendar, 7);
        candidates.extend(total(&whole, expenses));
        candidates.extend(weeks.last().and_then(|week| goal(state, week)));
        if weeks.len() > 1 {
            candidates.extend(budgets(state, &whole, &weeks, false));
            candidates.extend(budgets(state, &whole, &weeks, true));
            candidates.extend(if weeks.len() <= MAX_WEEKS {
                peak(&whole, &weeks, "week")
            } else {
                peak(&whole, &Span::periods(state, measure, calendar, 30), "30-day period")
            });
        }
    }
    candidates
}

fn total(span: &Span<'_>, expenses: &[Expense]) -> Option<Candidate> {
    let (measure, dates, sum) = (span.measure, span.dates(), span.sum());
    let list = if measure == STEPS { "step_data" } else { "food_expenses" };
    let question = match measure {
        STEPS => format!("How many steps did I log in all {dates}?"),
        FOOD => {
            let kinds = expenses.iter().map(|expense| &expense.name).join(", ");
            format!("How much did I spend on food and drink ({kinds}) in all {dates}?")
        }
        _ => format!("How much did I spend on {measure} in all {dates}?"),
    };
    (span.logged.len() > 1).then(|| Candidate {
        family: "activity_total",
        id: slug(measure),
        question,
        evidence: span
            .bounds(json!({ span.total_key(): number(measure, sum), list: span.items() })),
        presence: vec![format!("Does the response give a total of {}?", span.with_unit(sum))],
        ..Candidate::default()
    })
}

/// Whether a week kept to the goal that it had.
fn goal(state: &State<'_>, week: &Span<'_>) -> Option<Candidate> {
    let (measure, dates, days) = (week.measure, week.dates(), week.logged.len());
    let set = state.goal(measure, week.last).filter(|_| days > 0)?;
    let (aim, sum) = (set.amount?, week.sum());
    let (question, is_met, actual, stated) = if measure == STEPS {
        let question = format!(
            "On average, did I reach my daily step goal on the days that I logged {dates}?"
        );
        let mean = format!("a daily average of about {}", week.with_unit((sum + days / 2) / days));
        (question, sum >= aim * days, json!(sum as f64 / days as f64), mean)
    } else {
        let question = format!("Did I keep to my weekly {measure} budget {dates}?");
        (question, sum <= aim, number(measure, sum), format!("spending of {}", spell(measure, sum)))
    };
    let outcome = if is_met { "met" } else { "missed" };
    Some(Candidate {
        family: "goal",
        id: slug(measure),
        question: format!("{question} Give the goal and the actual figure."),
        evidence: week.bounds(json!({
            "goal_value": number(measure, aim),
            "actual_value": actual,
            "goal_status": { "is_goal_met": is_met },
            "goal_data": { "category": category(measure), "subcategory": measure },
            "goal_session": { "session_id": set.session },
            "activity_sessions": week.items(),
        })),
        presence: vec![
            format!("Does the response give the goal as {}?", week.with_unit(aim)),
            format!("Does the response give {stated}?"),
            format!("Does the response say that the goal was {outcome}?"),
        ],
        ..Candidate::default()
    })
}

/// `None` if two periods tie for it.
fn peak(whole: &Span<'_>, periods: &[Span<'_>], period: &str) -> Option<Candidate> {
    let measure = whole.measure;
    let [(top, best)] = (1..).zip(periods).max_set_by_key(|(_, it)| it.sum())[..] else {
        return None;
    };
    let most = if measure == STEPS {
        "log the most steps".to_owned()
    } else {
        format!("spend the most on {measure}")
    };
    let breakdown = (1_usize..).zip(periods).map(|(index, it)| {
        let evidence = json!({ it.total_key(): number(measure, it.sum()), "items": it.items() });
        (index.to_string(), it.bounds(evidence))
    });
    Some(Candidate {
        family: "comparative_max",
        id: slug(measure),
        question: format!(
            "Take the {} {period}s that run back to back from {}. In which did I {most}, and what was its total?",
            periods.len(),
            full(whole.first),
        ),
        evidence: json!({
            "max_period": top,
            "max_value": number(measure, best.sum()),
            "period_breakdown": breakdown.collect::<serde_json::Map<_, _>>(),
        }),
        presence: vec![
            format!("Does the response pick {period} {top}, which ran {}?", best.dates()),
            format!("Does the response give its total as {}?", best.with_unit(best.sum())),
        ],
        ..Candidate::default()
    })
}

/// How many weeks went over the budget that they had, or else stayed within it.
fn budgets(
    state: &State<'_>,
    whole: &Span<'_>,
    weeks: &[Span<'_>],
    over: bool,
) -> Option<Candidate> {
    let measure = Some(whole.measure).filter(|measure| *measure != STEPS)?;
    let (mut met, mut exceeded) = (Vec::new(), Vec::new());
    for (index, week) in (1_usize..).zip(weeks) {
        let Some(aim) = state.goal(measure, week.last).and_then(|goal| goal.amount) else {
            continue;
        };
        let period = week.bounds(json!({
            "period": index,
            "goal": number(measure, aim),
            "actual": number(measure, week.sum()),
            "items": week.items(),
        }));
        if week.sum() > aim { &mut exceeded } else { &mut met }.push(period);
    }
    let (id, asked, stated, key, count) = if over {
        ("over", "go over", "went over", "exceeded_count", exceeded.len())
    } else {
        ("within", "stay within", "stayed within", "met_count", met.len())
    };
    let (first, last) = (full(whole.first), weeks.last()?.last);
    let goals = state.goals.iter().filter(|goal| goal.measure == measure && goal.date <= last);
    (met.len() + exceeded.len() > 1).then(|| Candidate {
        family: "comparative_budget",
        id: slug(&format!("{id} {measure}")),
        question: format!(
            "In how many of the weeks from {first} to {} did I {asked} the {measure} budget that I had \
             then? Weeks begin on Monday, and those with no budget do not count.",
            full(last),
        ),
        evidence: json!({
            "measure": measure,
            "goal_sessions": goals.map(|goal| json!({ "session_id": goal.session })).collect_vec(),
            key: count,
            "periods_met": met,
            "periods_exceeded": exceeded,
        }),
        presence: vec![format!("Does the response say that the user {stated} the budget in exactly {count} of the weeks?")],
        ..Candidate::default()
    })
}
