//! A case: facts in one relation, and the answers that are right and wrong about them.

use itertools::Itertools;
use memsweep_benchmarks::References;
use memsweep_domain::Key;
use memsweep_domain::history::Turn;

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
}

/// Facts in one relation, and what can be asked of them.
pub(super) struct Case {
    pub(super) subtype: Subtype,
    pub(super) is_about_user: bool,
    pub(super) topic: String,
    pub(super) description: String,
    /// Each as the judge is told it, and as it is said.
    pub(super) facts: Vec<(String, Utterance)>,
    pub(super) questions: Vec<(String, References)>,
}

/// A case with a script for each fact.
pub(super) struct Draft {
    pub(super) key: Key,
    pub(super) case: Case,
    pub(super) scripts: Vec<Script>,
}

/// A case that has passed every filter, with its chats.
pub(super) type Accepted<'a> = (&'a Draft, Vec<Vec<Turn>>, Vec<(String, References)>);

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
