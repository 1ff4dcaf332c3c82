//! Cases about the user. Each is made of one habit, and its questions are small tasks.

use itertools::Itertools;
use memsweep_benchmarks::{References, mentions};
use memsweep_domain::BadInput;
use serde::{Deserialize, Serialize};

use super::{Case, Subtype, answers, conflict};
use crate::script::Utterance;
use crate::templates::{Slots, Templater, capital};

const OPTIONS: usize = 4;
/// January 2017, in months. The last period ends before any session takes place.
const EARLIEST_MONTH: usize = 2017 * 12;

/// Something that people do in different ways.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Habit {
    topic: String,
    /// Follows "for", as in "taking notes".
    pub(crate) activity: String,
    /// Each follows "I go with".
    options: Vec<String>,
}

impl Habit {
    pub(crate) fn fault(&self) -> Option<String> {
        let overlap =
            self.options.iter().array_combinations().any(|[a, b]| mentions(a, b) || mentions(b, a));
        (self.options.len() < OPTIONS || overlap).then(|| {
            format!("a habit needs {OPTIONS} options or more, none of which holds another")
        })
    }
}

/// As a fact puts it, and in the other words of a question.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Situation(pub(crate) String, pub(crate) String);

/// One habit, as one persona states it.
struct Variant<'v, 'a> {
    templater: &'v mut Templater<'a>,
    activity: &'a str,
    /// In no order. A case is about the first few, and the rest are distractors.
    options: Vec<&'a str>,
    facts: Vec<(String, Utterance)>,
    questions: Vec<(String, References)>,
}

/// `turn` says where in the round of subtypes this persona begins.
pub(super) fn cases<'a>(
    templater: &mut Templater<'a>,
    count: usize,
    turn: usize,
) -> Result<Vec<Case>, BadInput> {
    let habits = templater.rng.shuffled(&templater.pools.habits);
    if habits.len() < count {
        let cause =
            format!("each case needs a habit of its own, and the pools have {}", habits.len());
        return Err(BadInput::new(cause)
            .at("--cases")
            .hint("ask for fewer, or give more with --pools"));
    }
    let case = |(nth, habit): (usize, &'a Habit)| {
        let options = templater.rng.shuffled(habit.options.iter().map(String::as_str));
        let (activity, subtype) = (&*habit.activity, Subtype::planned(nth));
        let description = format!("What {} chooses for {activity}.", templater.user);
        let mut variant =
            Variant { templater, activity, options, facts: Vec::new(), questions: Vec::new() };
        variant.options.truncate(OPTIONS);
        match subtype {
            Subtype::Several => variant.several(),
            Subtype::AnyOne => variant.any_one(),
            Subtype::Temporal => variant.temporal(),
            Subtype::Context => variant.context(),
            Subtype::Contradictory(_) => variant.contradictory(),
        }?;
        let Variant { facts, questions, .. } = variant;
        Ok(Case {
            subtype,
            is_about_user: true,
            topic: habit.topic.clone(),
            description,
            facts,
            questions,
        })
    };
    (turn..).zip(habits).take(count).map(case).collect()
}

impl Variant<'_, '_> {
    /// Three facts, each of which fills one field of a form.
    fn several(&mut self) -> Result<(), BadInput> {
        let cap = 5 * self.templater.rng.within(3..=24);
        let [cap, other_cap] = [cap, cap + 15].map(|dollars| format!("${dollars}"));
        let days = self.templater.rng.shuffled([
            "Monday",
            "Tuesday",
            "Wednesday",
            "Thursday",
            "Friday",
            "Saturday",
            "Sunday",
        ]);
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
        let task = self
            .templater
            .say("ask_form", &[("activity", self.activity), ("situation", "for next month")])?;
        self.questions.push((
            format!("{task}\n- Choice:\n- Monthly limit:\n- Day for planning:"),
            References { right, wrong },
        ));
        Ok(())
    }

    /// Facts that each point to the same choice.
    fn any_one(&mut self) -> Result<(), BadInput> {
        let count = self.templater.rng.within(2..=3);
        for list in self
            .templater
            .rng
            .shuffled(["habit_choice", "habit_repeat", "habit_praise"])
            .into_iter()
            .take(count)
        {
            self.state(list, &[("option", self.options[0])])?;
        }
        self.ask_for_any_situation(self.choice(0))
    }

    /// Periods end to end. A question names a month within one, which no fact does.
    fn temporal(&mut self) -> Result<(), BadInput> {
        let mut first = EARLIEST_MONTH + self.templater.rng.below(24);
        for index in 0..self.templater.rng.within(2..=3) {
            let last = first + self.templater.rng.within(8..=22);
            self.state(
                "habit_period",
                &[("option", self.options[index]), ("from", &month(first)), ("to", &month(last))],
            )?;
            let asked = month(self.templater.rng.within(first + 1..=last - 1));
            self.ask(&format!("as it was in {asked}"), self.choice(index))?;
            first = last + 1;
        }
        Ok(())
    }

    fn context(&mut self) -> Result<(), BadInput> {
        let situations =
            self.templater.rng.pick(&self.templater.pools.situations).into_iter().flatten();
        for (index, Situation(said, asked)) in situations.take(OPTIONS).enumerate() {
            self.state("habit_situation", &[("option", self.options[index]), ("situation", said)])?;
            self.ask(asked, self.choice(index))?;
        }
        Ok(())
    }

    /// Two claims with no time or situation to tell them apart.
    fn contradictory(&mut self) -> Result<(), BadInput> {
        let [one, other] = [self.options[0], self.options[1]];
        self.state("habit_always", &[("option", one)])?;
        self.state("habit_never", &[("option", other), ("rival", one)])?;
        self.ask_for_any_situation(conflict(one, other))
    }

    /// The situation changes nothing, but without one the wording would tell the relation.
    fn ask_for_any_situation(&mut self, references: References) -> Result<(), BadInput> {
        let all = self.templater.pools.situations.iter().flatten().collect_vec();
        let asked = self.templater.rng.pick(&all).map_or("for next month", |it| &it.1);
        self.ask(asked, references)
    }

    fn choice(&self, index: usize) -> References {
        let others = self.options.iter().filter(|option| **option != self.options[index]);
        answers(self.options[index], others.map(|&option| option.to_owned()))
    }

    fn state(&mut self, list: &str, slots: &Slots<'_>) -> Result<(), BadInput> {
        let slots = [slots, &[("activity", self.activity)]].concat();
        let line = self.templater.say(list, &slots)?;
        let fact = format!("{} said: \"{line}\"", self.templater.user);
        self.facts.push((
            fact,
            Utterance::new(line, &slots.iter().map(|(_, value)| *value).collect_vec()),
        ));
        Ok(())
    }

    /// A form to fill in, or a list to pick from.
    fn ask(&mut self, situation: &str, references: References) -> Result<(), BadInput> {
        let listed = self
            .templater
            .rng
            .shuffled(&self.options)
            .into_iter()
            .map(|it| format!("\n- {}", capital(it)))
            .join("");
        let (list, rest) = self
            .templater
            .rng
            .one_of([("ask_form", "\n- Choice:".to_owned()), ("ask_pick", listed)]);
        let task =
            self.templater.say(list, &[("activity", self.activity), ("situation", situation)])?;
        self.questions.push((task + &rest, references));
        Ok(())
    }
}

/// As in "March 2021", from a count of months.
fn month(months: usize) -> String {
    const NAMES: &str =
        "January February March April May June July August September October November December";
    format!("{} {}", NAMES.split(' ').nth(months % 12).unwrap_or_default(), months / 12)
}
