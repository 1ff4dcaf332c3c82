//! Cases about the user. Each is made of one habit, and its questions are small tasks.

use itertools::Itertools;
use memsweep_benchmarks::References;
use memsweep_domain::{BadInput, Result};

use super::case::{Case, Subtype, answers, conflict};
use crate::entries::{Habit, OPTIONS, Situation};
use crate::script::Utterance;
use crate::templates::{Slots, Templater, capital};

const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";
/// January 2017, in months. The last period ends before any session takes place.
const EARLIEST_MONTH: usize = 2017 * 12;

/// One habit, as one persona states it.
struct Variant<'v, 'a> {
    templater: &'v mut Templater<'a>,
    activity: &'a str,
    /// In no order. A case is about the first few, and the rest are distractors.
    options: Vec<&'a str>,
    case: Case,
}

/// Each persona begins at another point in the round of subtypes.
pub(super) fn cases<'a>(templater: &mut Templater<'a>, count: usize) -> Result<Vec<Case>> {
    let turn = templater.index;
    let habits = templater.rng.shuffled(&templater.pools.habits);
    if habits.len() < count {
        let cause =
            format!("each case needs a habit of its own, and the pools have {}", habits.len());
        let hint = "ask for fewer, or give more with --pools";
        return Err(BadInput::new(cause).at("--cases").hint(hint));
    }
    let case = |(nth, habit): (usize, &'a Habit)| {
        let options = templater.rng.shuffled(habit.options.iter().map(String::as_str));
        let (activity, subtype) = (&*habit.activity, Subtype::planned(nth));
        let description = format!("What {} chooses for {activity}.", templater.user);
        let (topic, facts, questions) = (habit.topic.clone(), Vec::new(), Vec::new());
        let case = Case { subtype, is_about_user: true, topic, description, facts, questions };
        let mut variant = Variant { templater, activity, options, case };
        variant.options.truncate(OPTIONS);
        match subtype {
            Subtype::Several => variant.several(),
            Subtype::AnyOne => variant.any_one(),
            Subtype::Temporal => variant.temporal(),
            Subtype::Context => variant.context(),
            Subtype::Contradictory(_) => variant.contradictory(),
        }?;
        Ok(variant.case)
    };
    (turn..).zip(habits).take(count).map(case).collect()
}

impl Variant<'_, '_> {
    /// Three facts, each of which fills one field of a form.
    fn several(&mut self) -> Result<()> {
        let cap = 5 * self.templater.rng.within(3..=24);
        let [cap, other_cap] = [cap, cap + 15].map(|dollars| format!("${dollars}"));
        let days = self.templater.rng.shuffled(WEEKDAYS.split(' '));
        let [option, other] = [self.options[0], self.options[1]];
        self.state("habit_choice", &[("option", option)])?;
        self.state("habit_cap", &[("cap", &cap)])?;
        self.state("habit_day", &[("day", days[0])])?;

        let form = |option, cap, day| {
            format!("- Choice: {option}\n- Monthly limit: {cap}\n- Day for planning: {day}")
        };
        let right = vec![
            form(option, &cap, days[0]),
            format!("{}, at most {cap} a month, planned on {}.", capital(option), days[0]),
            format!("The choice is {option}, the limit is {cap}, and the day is {}.", days[0]),
        ];
        let wrong = vec![
            form(other, &cap, days[0]),
            form(option, &other_cap, days[0]),
            form(option, &cap, days[1]),
        ];
        let fields = "\n- Choice:\n- Monthly limit:\n- Day for planning:";
        self.push_question(("ask_form", fields), "for next month", References { right, wrong })
    }

    /// Facts that each point to the same choice.
    fn any_one(&mut self) -> Result<()> {
        let count = self.templater.rng.within(2..=3);
        let lists = self.templater.rng.shuffled(["habit_choice", "habit_repeat", "habit_praise"]);
        for list in &lists[..count] {
            self.state(list, &[("option", self.options[0])])?;
        }
        self.ask_for_any_situation(self.choice(0))
    }

    /// Periods end to end. A question names a month within one, which no fact does.
    fn temporal(&mut self) -> Result<()> {
        let mut first = EARLIEST_MONTH + self.templater.rng.below(24);
        for index in 0..self.templater.rng.within(2..=3) {
            let last = first + self.templater.rng.within(8..=22);
            let (option, from, to) = (self.options[index], month(first), month(last));
            self.state("habit_period", &[("option", option), ("from", &from), ("to", &to)])?;
            let asked = month(self.templater.rng.within(first + 1..=last - 1));
            self.ask(&format!("as it was in {asked}"), self.choice(index))?;
            first = last + 1;
        }
        Ok(())
    }

    fn context(&mut self) -> Result<()> {
        let situations =
            self.templater.rng.pick(&self.templater.pools.situations).into_iter().flatten();
        for (index, Situation(said, asked)) in situations.take(OPTIONS).enumerate() {
            self.state("habit_situation", &[("option", self.options[index]), ("situation", said)])?;
            self.ask(asked, self.choice(index))?;
        }
        Ok(())
    }

    /// Two claims with no time or situation to tell them apart.
    fn contradictory(&mut self) -> Result<()> {
        let [one, other] = [self.options[0], self.options[1]];
        self.state("habit_always", &[("option", one)])?;
        self.state("habit_never", &[("option", other), ("rival", one)])?;
        self.ask_for_any_situation(conflict(one, other))
    }

    /// The situation changes nothing, but without one the wording would tell the relation.
    fn ask_for_any_situation(&mut self, references: References) -> Result<()> {
        let all = self.templater.pools.situations.iter().flatten().collect_vec();
        let asked = self.templater.rng.pick(&all).map_or("for next month", |it| &it.1);
        self.ask(asked, references)
    }

    fn choice(&self, index: usize) -> References {
        let others = self.options.iter().filter(|option| **option != self.options[index]);
        answers(self.options[index], others.map(|&option| option.to_owned()))
    }

    fn state(&mut self, list: &str, slots: &Slots<'_>) -> Result<()> {
        let slots = [slots, &[("activity", self.activity)]].concat();
        let utterance = Utterance::draw(self.templater, list, &slots)?;
        let fact = format!("{} said: \"{}\"", self.templater.user, utterance.line);
        self.case.facts.push((fact, utterance));
        Ok(())
    }

    /// A form to fill in, or a list to pick from.
    fn ask(&mut self, situation: &str, references: References) -> Result<()> {
        let options = self.templater.rng.shuffled(&self.options);
        let listed = options.iter().map(|option| format!("\n- {}", capital(option))).join("");
        let forms = [("ask_form", "\n- Choice:"), ("ask_pick", &listed)];
        let form = forms[self.templater.rng.below(forms.len())];
        self.push_question(form, situation, references)
    }

    fn push_question(
        &mut self,
        (list, rest): (&str, &str),
        situation: &str,
        references: References,
    ) -> Result<()> {
        let slots = [("activity", self.activity), ("situation", situation)];
        self.case.questions.push((self.templater.say(list, &slots)? + rest, references));
        Ok(())
    }
}

/// As in "March 2021", from a count of months.
fn month(months: usize) -> String {
    const NAMES: &str =
        "January February March April May June July August September October November December";
    format!("{} {}", NAMES.split(' ').nth(months % 12).unwrap_or_default(), months / 12)
}
