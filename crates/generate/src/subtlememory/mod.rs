//! SubtleMemory: facts that complement, qualify or contradict one another, in the paper's five stages.
//!
//! 1. Seeds: the user's `habits`, and `records` that are not about them.
//! 2. Variants: each seed becomes a [`Case`], whose facts stand in one relation.
//! 3. Sessions: one chat for each fact.
//! 4. Questions: each with right and wrong answers.
//! 5. Assembly: one timeline for each persona.
//!
//! `filters` has what a case must pass at each stage.

mod filters;
mod habits;
mod records;

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::date;
use memsweep_benchmarks::References;
use memsweep_domain::history::Turn;
use memsweep_domain::{BadInput, Key};
use serde_json::{Value, json};

pub(crate) use self::habits::{Habit, Situation};
pub(crate) use self::records::Invention;
pub use self::records::Records;
use crate::folder::File;
use crate::pipeline::{Pipeline, each};
use crate::rng::Rng;
use crate::script::{Script, Utterance};
use crate::templates::{Templater, capital};
use crate::{Error, Recipe};

/// From 08:00 to 22:59.
const WAKING_SECONDS: usize = 15 * 3600;
const SESSIONS_A_DAY: usize = 3;
/// A wrong answer wherever the facts do agree.
const FALSE_ALARM: &str = "That can't be told, because what was said earlier conflicts.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subtype {
    Several,
    AnyOne,
    Temporal,
    Context,
    /// How many of its two claims are the assistant's, if it is not about the user.
    Contradictory(Option<usize>),
}

impl Subtype {
    /// The relation's name and the subtype's, as upstream spells them.
    fn names(self) -> (&'static str, &'static str) {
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
    fn planned(nth: usize) -> Self {
        let (relation, round) = (nth % 3, nth / 3);
        match (relation, round % 2) {
            (0, 0) => Self::Several,
            (0, _) => Self::AnyOne,
            (1, 0) => Self::Temporal,
            (1, _) => Self::Context,
            _ => Self::Contradictory(None),
        }
    }
}

/// Facts in one relation, and what can be asked of them.
struct Case {
    subtype: Subtype,
    is_about_user: bool,
    topic: String,
    description: String,
    /// Each as the judge is told it, and as it is said.
    facts: Vec<(String, Utterance)>,
    questions: Vec<(String, References)>,
}

/// A case with a script for each fact.
struct Draft {
    key: Key,
    case: Case,
    scripts: Vec<Script>,
}

/// A case that has passed every filter, with its chats.
type Kept<'a> = (&'a Draft, Vec<Vec<Turn>>, Vec<(String, References)>);

/// Three ways to give the right answer, and up to three wrong ones.
fn answers(right: &str, wrong: impl IntoIterator<Item = String>) -> References {
    let right = [
        capital(right),
        format!("It should be {right}."),
        format!("From what was said earlier, {right}."),
    ];
    let wrong = wrong.into_iter().map(|answer| capital(&answer)).chain([FALSE_ALARM.to_owned()]);
    References { right: right.into(), wrong: wrong.unique().take(3).collect() }
}

/// The right answer leaves the conflict open. It is wrong to take a side, or the later word.
fn conflict(one: &str, other: &str) -> References {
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

pub(crate) async fn make(
    recipe: &Recipe,
    cases: usize,
    records: Option<&Records>,
    rng: &Rng,
    pipeline: &Pipeline<'_>,
) -> Result<Vec<File>, Error> {
    let mut dealt =
        records.map(|records| records.deal(recipe.histories, cases, rng, &pipeline.stats));
    let persona = |index| {
        let mut templater = Templater::new(&recipe.pools, rng, index)?;
        let related = habits::cases(&mut templater, cases, index)?;
        let seeds = match &mut dealt {
            Some(dealt) => std::mem::take(&mut dealt[index]),
            None => records::invent(&mut templater, cases, index, &pipeline.stats)?,
        };
        let mut unrelated = records::cases(&mut templater, &seeds, index)?;
        unrelated.retain(|case| filters::is_distinct(case, &related, &pipeline.stats));
        let drafts =
            related.into_iter().chain(unrelated).map(|case| Draft::new(&mut templater, case));
        let drafts: Vec<_> = drafts.try_collect()?;
        Ok::<_, BadInput>((templater, drafts))
    };
    let (templaters, drafts): (Vec<_>, Vec<_>) =
        (0..recipe.histories).map(persona).try_collect::<_, Vec<_>, _>()?.into_iter().unzip();

    let mut outcomes =
        each(drafts.iter().flatten(), async |draft| filters::run(draft, pipeline).await)
            .await?
            .into_iter();
    let bundle = |(index, (templater, drafts)): (usize, (Templater<'_>, &Vec<Draft>))| {
        assemble(index, templater, &outcomes.by_ref().take(drafts.len()).flatten().collect_vec())
    };
    Ok(templaters.into_iter().zip(&drafts).enumerate().flat_map(bundle).collect())
}

impl Draft {
    fn new(templater: &mut Templater<'_>, case: Case) -> Result<Self, BadInput> {
        let script = |(_, utterance): &(_, Utterance)| {
            Script::new(templater, &filters::STYLE, None, vec![utterance.clone()])
        };
        let scripts = case.facts.iter().map(script).try_collect()?;
        Ok(Self { key: templater.rng.key(), case, scripts })
    }

    /// Upstream's ids tell the relation. These do not.
    fn id(&self) -> String {
        format!(
            "{}-{:.12}",
            if self.case.is_about_user { "related" } else { "unrelated" },
            self.key
        )
    }

    fn source(&self) -> &'static str {
        if self.case.is_about_user { "user-related" } else { "user-unrelated" }
    }

    fn session_id(&self, index: usize) -> String {
        format!("{}-s{}", self.id(), index + 1)
    }
}

/// A persona's two files, or neither if no case is left. The sessions are in random order, so
/// that the latest statement is not always the true one.
fn assemble(index: usize, mut templater: Templater<'_>, kept: &[Kept<'_>]) -> Vec<File> {
    if kept.is_empty() {
        return Vec::new();
    }
    let chats = kept
        .iter()
        .flat_map(|(draft, chats, _)| chats.iter().enumerate().map(move |it| (draft, it)));
    let chats = templater.rng.shuffled(chats);
    let (start, slot) = (date(2025, 4, 1).at(8, 0, 0, 0), WAKING_SECONDS / SESSIONS_A_DAY);
    let sessions = chats.into_iter().enumerate().map(|(order, (draft, (number, turns)))| {
        let (day, nth) = (order / SESSIONS_A_DAY, order % SESSIONS_A_DAY);
        // The last hour of a slot stays free, so that no two sessions overlap.
        let seconds = day * 24 * 3600 + nth * slot + templater.rng.below(slot - 3600);
        let time = start.saturating_add(i64::try_from(seconds).unwrap_or(0).seconds());
        json!({
            "session_id": draft.session_id(number),
            "case_id": draft.id(),
            "order": order,
            "timestamp": format!("{time}+00:00"),
            "persona_id": index.to_string(),
            "source": draft.source(),
            "conversation_type": null,
            "conversation_flow": null,
            "persona_signal_level": null,
            "history": turns.iter().map(|turn| json!({ "role": turn.speaker, "content": turn.text })).collect::<Value>(),
        })
    });
    let sessions: Value = sessions.collect();

    let profile =
        json!({ "name": templater.user, "short_persona": templater.introduction() }).to_string();
    let cases = kept.iter().sorted_by_key(|(draft, ..)| draft.id()).map(|(draft, chats, questions)| {
        let (case, (relation, subtype)) = (&draft.case, draft.case.subtype.names());
        let asked = questions.iter().map(|(query, References { right, wrong })| {
            json!({ "query": query, "correct_answers": right, "incorrect_answers": wrong })
        });
        json!({
            "case_id": draft.id(),
            "instance_id": draft.id(),
            "persona_id": index.to_string(),
            "persona_str": profile,
            "source": draft.source(),
            "relation_type": relation,
            "relation_subtype": subtype,
            "topic": case.topic,
            "case": case.description,
            "facts": case.facts.iter().map(|(fact, _)| fact).collect_vec(),
            "session_ids": (0..chats.len()).map(|number| draft.session_id(number)).collect_vec(),
            "qas": asked.collect::<Value>(),
        })
    });
    vec![
        (format!("persona_{index}/bench_instances.json"), cases.collect()),
        (format!("persona_{index}/history_sessions.json"), sessions),
    ]
}
