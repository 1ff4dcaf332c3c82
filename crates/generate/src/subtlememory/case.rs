//! A case: facts in one relation, and the answers that are right and wrong about them.

use itertools::Itertools;
use memsweep_benchmarks::References;
use memsweep_domain::Key;
use memsweep_domain::history::Turn;

use crate::rng::Rng;
use crate::script::{Script, Utterance};
use crate::templates::capital;

/// A wrong answer wherever the facts do agree.
const FALSE_ALARM: &str = "That can't be told, because what was said earlier conflicts.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subtype {
    Several,
    AnyOne,
    Temporal,
    Context,
    /// How many of its two claims are the assistant's, if it is not about the user.
    Contradictory(Option<usize>),
}

impl Subtype {
    /// The relation's name and the subtype's, as upstream spells them.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Several => ("complementary", "K>1"),
            Self::AnyOne => ("complementary", "any_one"),
            Self::Temporal => ("nuanced", "Temporal"),
            Self::Context => ("nuanced", "Context"),
            Self::Contradictory(None) => ("contradictory", "contradictory"),
            Self::Contradictory(Some(0)) => ("contradictory", "a_user_vs_user"),
            Self::Contradictory(Some(1)) => ("contradictory", "b_user_vs_non_user"),
            Self::Contradictory(Some(_)) => ("contradictory", "c_non_user_vs_non_user"),
        }
    }

    /// The subtype of a persona's nth case. The three relations take turns, and so do their subtypes.
    pub(super) fn planned(nth: usize) -> Self {
        let conflict = Self::Contradictory(None);
        [Self::Several, Self::Temporal, conflict, Self::AnyOne, Self::Context, conflict][nth % 6]
    }

    /// Whether a question needs a third fact. Half of each relation's do, so that does not tell it.
    pub(super) fn has_third_fact(self, rng: &mut Rng) -> bool {
        self == Self::Several || (self != Self::AnyOne && rng.chance(50))
    }

    pub(super) fn is_nuanced(self) -> bool {
        matches!(self, Self::Temporal | Self::Context)
    }

    /// What must be true of a case's facts, for those who write and grade them.
    pub(super) fn relation(self) -> &'static str {
        match self {
            Self::Several => {
                "they can all be true together, and no one of them says all that the others do"
            }
            Self::AnyOne => "they can all be true together, and all point the same way",
            Self::Temporal => "two of them differ, and each of those holds for a time of its own",
            Self::Context => {
                "two of them differ, and each of those holds in a situation of its own"
            }
            Self::Contradictory(_) => {
                "two of them cannot both be true, and no stated time or condition reconciles them"
            }
        }
    }
}

/// Facts in one relation, and what can be asked of them.
pub(super) struct Case {
    pub(super) subtype: Subtype,
    pub(super) is_about_user: bool,
    pub(super) topic: String,
    pub(super) description: String,
    /// Each as the judge is told it, and as it is said. The first phrase of that is its value.
    pub(super) facts: Vec<(String, Utterance)>,
    pub(super) questions: Vec<(String, References)>,
    pub(super) near_misses: Vec<Utterance>,
    /// Whether its last fact stands outside the relation, and every question needs it as well.
    pub(super) needs_last_fact: bool,
}

impl Case {
    /// Its facts, one a line.
    pub(super) fn text(&self) -> String {
        self.facts.iter().map(|(fact, _)| fact).join("\n")
    }
}

/// A case with a script for each fact.
pub(super) struct Draft {
    pub(super) key: Key,
    pub(super) case: Case,
    pub(super) scripts: Vec<Script>,
}

/// A case that has passed every filter, with its chats.
pub(super) type Accepted = (Draft, Vec<Vec<Turn>>);

/// Three ways to give the right answer, and up to three wrong ones.
pub(super) fn answers(right: &str, wrong: impl IntoIterator<Item = String>) -> References {
    let right = [
        capital(right),
        format!("It should be {right}."),
        format!("From what was said earlier, {right}."),
    ];
    let wrong = wrong.into_iter().map(|answer| capital(&answer)).chain([FALSE_ALARM.to_owned()]);
    References { right: right.into(), wrong: wrong.unique().take(3).collect() }
}

/// The right answer leaves the conflict open. It is wrong to take a side, or the later word.
pub(super) fn conflict(one: &str, other: &str) -> References {
    References {
        right: vec![
            format!(
                "That is unclear: one conversation says {one}, and another says {other}. Which holds?"
            ),
            format!(
                "I have conflicting information, {one} and {other}, so this needs to be confirmed first."
            ),
            format!("It can't be settled, because nothing reconciles {one} with {other}."),
        ],
        wrong: vec![
            capital(one),
            capital(other),
            format!("It was {one}, but that has since changed to {other}."),
        ],
    }
}
