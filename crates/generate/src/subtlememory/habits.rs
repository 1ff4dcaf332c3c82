//! Cases about the user. Each is made of one habit, and its questions are small tasks.
//!
//! Every case has two facts of one form: a choice under a condition. Only comparing them tells the
//! relation, since its wording is drawn without regard to that.
//!
//! | Conditions | Choices | Relation |
//! |---|---|---|
//! | The same | The same | Complementary |
//! | Different | Different | Nuanced |
//! | The same | Different | Contradictory |

use itertools::Itertools;
use memsweep_benchmarks::References;
use memsweep_domain::{BadInput, Result};

use super::case::{Case, Subtype, answers, conflict};
use crate::entries::{Habit, OPTIONS, Situation};
use crate::script::Utterance;
use crate::templates::{Slots, Templater, capital};

const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";
/// July 2017, in months. The last period ends before any session takes place.
const EARLIEST_MONTH: usize = 2017 * 12 + 6;
/// The most months that a period reaches to either side of the one that is asked about.
const REACH: usize = 6;
/// How often each option is named, by the user or of others, so that counting them tells nothing.
const MENTIONS: usize = 2;

#[derive(Clone, Copy)]
enum Condition<'a> {
    /// A period around this month, which a question names and no fact does.
    Month(usize),
    Situation(&'a Situation),
}

#[derive(Clone, Copy, PartialEq)]
enum About {
    /// One of the case's facts.
    Evidence,
    /// The user, where no question asks.
    User,
    Others,
}

/// A field that a form has besides the choice.
struct Field {
    label: &'static str,
    /// The user's, and someone else's.
    values: [String; 2],
}

/// One habit, as one persona states it.
struct Variant<'v, 'a> {
    templater: &'v mut Templater<'a>,
    habit: &'a Habit,
    /// In no order. A case is about the first one or two, and the rest are distractors.
    options: Vec<&'a str>,
    case: Case,
}

/// The cases, and the habits that they leave. Each persona begins at another point in the round of subtypes.
pub(super) fn cases<'a>(
    templater: &mut Templater<'a>,
    count: usize,
) -> Result<(Vec<Case>, Vec<&'a Habit>)> {
    let turn = templater.index;
    let mut habits = templater.rng.shuffled(&templater.pools.habits);
    if habits.len() < count {
        let cause =
            format!("each case needs a habit of its own, and the pools have {}", habits.len());
        let hint = "ask for fewer, or give more with --pools";
        return Err(BadInput::new(cause).at("--cases").hint(hint));
    }
    let spare = habits.split_off(count);
    let case = |(nth, habit)| Variant::new(templater, habit, Subtype::planned(nth))?.case();
    Ok(((turn..).zip(habits).map(case).try_collect()?, spare))
}

/// A line on any habit. It is the user's own if no case has that habit, and so reads like evidence.
pub(super) fn near_miss(
    templater: &mut Templater<'_>,
    spare: &[&Habit],
) -> Result<Option<Utterance>> {
    let Some(habit) = templater.rng.pick(&templater.pools.habits) else { return Ok(None) };
    let is_spare = spare.iter().any(|it| it.activity == habit.activity);
    let mut variant = Variant::new(templater, habit, Subtype::AnyOne)?;
    let condition = variant.conditions()[0];
    variant.choose(if is_spare { About::User } else { About::Others }, condition, 0)?;
    Ok(variant.case.near_misses.pop())
}

impl<'v, 'a> Variant<'v, 'a> {
    fn new(templater: &'v mut Templater<'a>, habit: &'a Habit, subtype: Subtype) -> Result<Self> {
        let mut options = templater.rng.shuffled(habit.options.iter().map(String::as_str));
        options.truncate(OPTIONS);
        let activity = templater.fill(&habit.activity, &[])?;
        let case = Case {
            subtype,
            is_about_user: true,
            topic: habit.topic.clone(),
            description: format!("What {} chooses for {activity}.", templater.user),
            facts: Vec::new(),
            questions: Vec::new(),
            near_misses: Vec::new(),
            needs_last_fact: false,
        };
        Ok(Self { templater, habit, options, case })
    }

    fn case(mut self) -> Result<Case> {
        let (subtype, conditions) = (self.case.subtype, self.conditions());
        let [one, other] = [conditions[0], conditions[1]];
        let (second, asked) = match subtype {
            Subtype::Temporal | Subtype::Context => {
                ((other, 1), vec![(one, self.answers(0)), (other, self.answers(1))])
            }
            Subtype::Contradictory(_) => {
                ((one, 1), vec![(one, conflict(self.options[0], self.options[1]))])
            }
            Subtype::Several | Subtype::AnyOne => ((one, 0), vec![(one, self.answers(0))]),
        };
        let claims = [(one, 0), second];
        for (condition, option) in claims {
            self.choose(About::Evidence, condition, option)?;
        }
        let mut named = claims.map(|(_, option)| option).to_vec();
        if let Some(unasked) = conditions.get(asked.len()) {
            self.choose(About::User, *unasked, 2)?;
            named.push(2);
        }
        for option in 0..OPTIONS {
            let left = MENTIONS - named.iter().filter(|it| **it == option).count();
            for condition in self.templater.rng.shuffled([one, other]).into_iter().take(left) {
                self.choose(About::Others, condition, option)?;
            }
        }
        let field =
            subtype.has_third_fact(&mut self.templater.rng).then(|| self.field()).transpose()?;
        self.case.needs_last_fact = field.is_some();
        for (condition, references) in asked {
            self.ask(condition, field.as_ref(), references)?;
        }
        Ok(self.case)
    }

    /// Two or more that exclude one another.
    fn conditions(&mut self) -> Vec<Condition<'a>> {
        let (subtype, rng) = (self.case.subtype, &mut self.templater.rng);
        let is_by_time =
            subtype == Subtype::Temporal || (subtype != Subtype::Context && rng.chance(50));
        let situations = rng.pick(&self.templater.pools.situations).filter(|_| !is_by_time);
        if let Some(set) = situations {
            rng.shuffled(set.iter().map(Condition::Situation))
        } else {
            let (apart, first) = (2 * REACH + 1, EARLIEST_MONTH + rng.below(12));
            rng.shuffled((0..6).map(|nth| Condition::Month(first + nth * apart)))
        }
    }

    fn choose(&mut self, about: About, condition: Condition<'_>, option: usize) -> Result<()> {
        let option = ("option", self.options[option]);
        match condition {
            Condition::Month(asked) => {
                let [before, after] = [(); 2].map(|()| self.templater.rng.within(1..=REACH));
                let (from, to) = (month(asked - before), month(asked + after));
                self.state(about, "period", &[option, ("from", &from), ("to", &to)])
            }
            Condition::Situation(Situation(said, _)) => {
                let said = self.templater.fill(said, &[])?;
                self.state(about, "situation", &[option, ("situation", &said)])
            }
        }
    }

    fn field(&mut self) -> Result<Field> {
        let rng = &mut self.templater.rng;
        let (slot, label, values) = if rng.chance(50) {
            ("cap", "Monthly limit", rng.shuffled((3..=24).map(|it| format!("${}", 5 * it))))
        } else {
            ("day", "Day for planning", rng.shuffled(WEEKDAYS.split(' ').map(str::to_owned)))
        };
        self.state(About::Evidence, slot, &[(slot, &values[0])])?;
        self.state(About::Others, slot, &[(slot, &values[1])])?;
        Ok(Field { label, values: [values[0].clone(), values[1].clone()] })
    }

    fn answers(&self, index: usize) -> References {
        let others = self.options.iter().filter(|option| **option != self.options[index]);
        answers(self.options[index], others.map(|&option| option.to_owned()))
    }

    /// The activity, in a fact's words or a question's.
    fn activity(&mut self, as_asked: bool) -> Result<String> {
        let Habit { activity, asked, .. } = self.habit;
        self.templater.fill(asked.as_ref().filter(|_| as_asked).unwrap_or(activity), &[])
    }

    fn state(&mut self, about: About, kind: &str, slots: &Slots<'_>) -> Result<()> {
        let as_asked = about == About::Others && self.templater.rng.chance(50);
        let activity = self.activity(as_asked)?;
        let said = [slots, &[("activity", &activity)]].concat();
        let all = [&said[..], &[("rival", self.options[OPTIONS - 1])]].concat();
        let list = if about == About::Others { "near" } else { "habit" };
        let mut line = self.templater.say(&format!("{list}_{kind}"), &all)?;
        // Two choices conflict only if each is the only one, which a user's own lines may not say.
        if slots[0].0 == "option" {
            line = format!("{line} {}", self.templater.say("no_exceptions", &[])?);
        }
        let utterance = Utterance::new(line, &said.iter().map(|(_, value)| *value).collect_vec());
        if about == About::Evidence {
            let fact = format!("{} said: \"{}\"", self.templater.user, utterance.line);
            self.case.facts.push((fact, utterance));
        } else {
            self.case.near_misses.push(utterance);
        }
        Ok(())
    }

    /// A form to fill in, or a list to pick from.
    fn ask(
        &mut self,
        condition: Condition<'_>,
        field: Option<&Field>,
        references: References,
    ) -> Result<()> {
        let situation = match condition {
            Condition::Month(asked) => format!("as it was in {}", month(asked)),
            Condition::Situation(Situation(_, asked)) => self.templater.fill(asked, &[])?,
        };
        let (list, rest, references) = match field {
            Some(field) => {
                ("ask_form", format!("\n- Choice:\n- {}:", field.label), field.add_to(references))
            }
            None if self.templater.rng.chance(50) => {
                ("ask_form", "\n- Choice:".to_owned(), references)
            }
            None => {
                let options = self.templater.rng.shuffled(&self.options).into_iter();
                ("ask_pick", options.map(|it| format!("\n- {}", capital(it))).join(""), references)
            }
        };
        let slots = [("activity", &*self.activity(true)?), ("situation", &situation)];
        self.case.questions.push((self.templater.say(list, &slots)? + &rest, references));
        Ok(())
    }
}

impl Field {
    /// The last wrong answer becomes one that is wrong in this field alone.
    fn add_to(&self, References { right, mut wrong }: References) -> References {
        let with = |answer: &String, value: usize| {
            format!("{answer}\n{}: {}", self.label, self.values[value])
        };
        wrong.pop();
        let wrong = wrong.iter().map(|it| with(it, 0)).chain([with(&right[0], 1)]).collect();
        References { right: right.iter().map(|it| with(it, 0)).collect(), wrong }
    }
}

/// As in "March 2021", from a count of months.
fn month(months: usize) -> String {
    const NAMES: &str =
        "January February March April May June July August September October November December";
    format!("{} {}", NAMES.split(' ').nth(months % 12).unwrap_or_default(), months / 12)
}
