//! Fills in the pools' templates for one persona.
//!
//! | In a template | Gives |
//! |---|---|
//! | `{name}` | The slot of that name, or else a draw from the list of that name |
//! | `{Name}` | The same, with a capital |
//! | `{this\|that}` | One of the two, which may have gaps of its own |
//! | `{10-99}` | A number |
//! | `{{` | A brace |
//!
//! What goes into a slot is never read as a template.

use std::collections::BTreeMap;

use itertools::Itertools;
use memsweep_domain::{BadInput, Result, input};

use crate::entries::{Voice, overlap};
use crate::pools::{Persona, Pools};
use crate::rng::Rng;

/// Gaps may hold gaps and lists draw on lists, but not round in a circle or without end.
const MAX_DRAWS: usize = 200;
/// Tries at a value that is not taken, on top of one for each entry of the list.
const EXTRA_TRIES: usize = 100;

pub(crate) type Slots<'a> = [(&'a str, &'a str)];

pub(crate) struct Templater<'a> {
    pub(crate) rng: Rng,
    pub(crate) pools: &'a Pools,
    pub(crate) persona: &'a Persona,
    pub(crate) voice: &'a Voice,
    /// Which of the set's histories it is for.
    pub(crate) index: usize,
    pub(crate) user: String,
    /// The persona's name, with a number once the personas have all had a turn.
    pub(crate) label: String,
}

impl<'a> Templater<'a> {
    pub(crate) fn new(pools: &'a Pools, set: &Rng, index: usize) -> Result<Self> {
        let personas = set.fork("personas").shuffled(&pools.personas);
        let (round, persona) = (index / personas.len(), personas[index % personas.len()]);
        let label = match round {
            0 => persona.name.clone(),
            round => format!("{}.{}", persona.name, round + 1),
        };
        let voice = set.fork("voices").shuffled(&pools.voices)[index % pools.voices.len()];
        let (rng, user) = (set.fork(index), String::new());
        let mut templater = Self { rng, pools, persona, voice, index, user, label };
        templater.user = templater.say("first_names", &[])?;
        Ok(templater)
    }

    /// The same persona, whose draws leave this one's as they were.
    pub(crate) fn fork(&self, purpose: &str) -> Self {
        let (user, label) = (self.user.clone(), self.label.clone());
        Self { rng: self.rng.fork(purpose), user, label, ..*self }
    }

    pub(crate) fn introduction(&self) -> String {
        format!("{} is {}.", self.user, self.persona.role)
    }

    /// Fills in one of a list's templates.
    pub(crate) fn say(&mut self, list: &str, slots: &Slots<'_>) -> Result<String> {
        self.fill(&format!("{{{list}}}"), slots)
    }

    /// Puts a turn into one of a voice's frames.
    pub(crate) fn frame(&mut self, frames: &[String], turn: &str) -> Result<String> {
        let frame = self.rng.pick(frames).map_or("{turn}", String::as_str);
        self.fill(frame, &[("turn", turn)])
    }

    pub(crate) fn fill(&mut self, template: &str, slots: &Slots<'_>) -> Result<String> {
        let mut draws = 0;
        self.expand(template, slots, &mut draws).map(|text| text.trim().to_owned())
    }

    /// A value that could not be mistaken for any that is taken, if the list has one left.
    pub(crate) fn fresh(&mut self, list: &str, taken: &[&str]) -> Result<Option<String>> {
        let entries = self.list(list).map_err(|error| error.at("the pools"))?;
        for entry in self.rng.shuffled(entries).iter().cycle().take(entries.len() + EXTRA_TRIES) {
            let value = self.fill(entry, &[])?;
            if !taken.iter().any(|other| overlap(other, &value)) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Gives each slot a fresh value from its list, and adds those to the taken ones.
    pub(crate) fn cast<'s>(
        &mut self,
        lists: &'s BTreeMap<String, String>,
        taken: &mut Vec<String>,
    ) -> Result<Vec<(&'s str, String)>> {
        let mut cast = Vec::new();
        for (slot, list) in lists {
            let value = self.fresh(list, &taken.iter().map(String::as_str).collect_vec())?;
            let too_few = || BadInput::new(format!("the list `{list}` has too few values"));
            taken.push(value.ok_or_else(|| too_few().at("the pools"))?);
            cast.extend(taken.last().map(|value| (slot.as_str(), value.clone())));
        }
        Ok(cast)
    }

    fn expand(&mut self, template: &str, slots: &Slots<'_>, draws: &mut usize) -> Result<String> {
        let place = || format!("the template \"{}\"", input::excerpt(template, 80));
        let (mut text, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('{') {
            text.push_str(before);
            if let Some(after) = after.strip_prefix('{') {
                text.push('{');
                rest = after;
                continue;
            }
            let unclosed = || BadInput::new("a `{` is never closed").hint("write `{{` for a brace");
            let (choices, after) = split_gap(after).ok_or_else(|| unclosed().at(place()))?;
            let filled = match choices[..] {
                [gap] => self.gap(gap, slots, draws),
                _ => self.draw(&choices, slots, draws),
            };
            text.push_str(&filled.map_err(|error| error.at(place()))?);
            rest = after;
        }
        Ok(text + rest)
    }

    fn gap(&mut self, gap: &str, slots: &Slots<'_>, draws: &mut usize) -> Result<String> {
        let number = |text: &str| text.parse::<usize>().ok();
        if let Some((low, high)) = gap.split_once('-').and_then(|(a, b)| number(a).zip(number(b))) {
            if low > high {
                return Err(BadInput::new(format!("`{gap}` runs backwards")));
            }
            return Ok(self.rng.within(low..=high).to_string());
        }
        let name = gap.to_lowercase();
        let value = if let Some((_, value)) = slots.iter().find(|(slot, _)| *slot == name) {
            (*value).to_owned()
        } else {
            self.draw(self.list(&name)?, slots, draws)?
        };
        Ok(if gap.starts_with(char::is_uppercase) { capital(&value) } else { value })
    }

    fn draw(
        &mut self,
        templates: &[impl AsRef<str>],
        slots: &Slots<'_>,
        draws: &mut usize,
    ) -> Result<String> {
        let template = templates[self.rng.below(templates.len())].as_ref();
        *draws += usize::from(template.contains('{'));
        if *draws > MAX_DRAWS {
            return Err(BadInput::new("its lists draw on one another without end"));
        }
        self.expand(template, slots, draws)
    }

    /// Never empty.
    fn list(&self, name: &str) -> Result<&'a [String]> {
        match self.persona.lists.get(name).or(self.pools.lists.get(name)) {
            Some(entries)
                if entries.is_empty() || entries.iter().any(|it| it.trim().is_empty()) =>
            {
                Err(BadInput::new(format!("the list `{name}` is empty, or has an empty entry")))
            }
            Some(entries) => Ok(entries),
            None => {
                let known = self.pools.lists.keys().chain(self.persona.lists.keys());
                Err(input::unknown("list or slot", name, &known.map(String::as_str).collect_vec()))
            }
        }
    }
}

/// Given what follows a gap's `{`, its choices and what follows its `}`.
fn split_gap(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, sign) in text.char_indices() {
        match (sign, depth) {
            ('{', _) => depth += 1,
            ('}', 1..) => depth -= 1,
            ('|' | '}', 0) => {
                choices.push(&text[start..at]);
                start = at + 1;
                if sign == '}' {
                    return Some((choices, &text[start..]));
                }
            }
            _ => {}
        }
    }
    None
}

/// What [`Templater::cast`] gave, as slots.
pub(crate) fn slots<'a>(cast: &'a [(&str, String)]) -> Vec<(&'a str, &'a str)> {
    cast.iter().map(|(slot, value)| (*slot, value.as_str())).collect()
}

pub(crate) fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use memsweep_domain::sweep::Source;

    use super::*;

    fn fill(template: &str, slot: &str) -> Result<String, String> {
        let text = "[lists]\none = ['a {two}']\ntwo = ['pear']\nring = ['{ring}']".to_owned();
        let pools = Pools::read(&[Source { text, ..Source::default() }]).unwrap();
        let mut templater = Templater::new(&pools, &Rng::new(1), 0).unwrap();
        templater.fill(template, &[("slot", slot)]).map_err(|error| error.cause)
    }

    #[test]
    fn lists_nest_and_a_slot_stays_text() {
        assert_eq!(fill("{One}, {7-7} {x|x} {{{slot}", "{two}").unwrap(), "A pear, 7 x {{two}");
        assert_eq!(fill("{is {one}|is {a|a} {slot}}{|}.", "pear").unwrap(), "is a pear.");
    }

    #[test]
    fn a_template_that_cannot_be_filled_says_why() {
        assert_eq!(fill("{ring}", "").unwrap_err(), "its lists draw on one another without end");
        assert_eq!(fill("{one", "").unwrap_err(), "a `{` is never closed");
        assert_eq!(fill("{a|{one}", "").unwrap_err(), "a `{` is never closed");
        assert_eq!(fill("{90-10}", "").unwrap_err(), "`90-10` runs backwards");
        assert_eq!(fill("{won}", "").unwrap_err(), "unknown list or slot `won`");
    }
}
