//! Cases that are not about the user. Each is made of one record.

use std::path::PathBuf;

use itertools::Itertools;
use memsweep_benchmarks::mentions;
use memsweep_domain::{BadInput, Result, input};
use serde::Serialize;

use super::case::{Case, Subtype, answers, conflict};
use super::seed_sets;
use crate::entries::{Claim, Record, digest};
use crate::filter_stats::{Filter, FilterStats, Stage};
use crate::rng::Rng;
use crate::script::Utterance;
use crate::templates::Templater;

pub(super) const ENOUGH: Filter = Filter(Stage::Seeds, "a record has enough for its relation");
const SUBTYPES: [Subtype; 5] = [
    Subtype::Several,
    Subtype::AnyOne,
    Subtype::Temporal,
    Subtype::Context,
    Subtype::Contradictory(None),
];

#[derive(Debug, Serialize)]
pub struct Records {
    #[serde(rename = "digest", serialize_with = "digest")]
    usable: Vec<Record>,
    /// For each record that cannot make a case, where it is and why.
    #[serde(skip)]
    pub set_aside: Vec<String>,
}

impl Records {
    /// Each file has a JSON array of records, or one on each line.
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut records = Self { usable: Vec::new(), set_aside: Vec::new() };
        let mut questions = std::collections::HashSet::new();
        let mut take = |place: &str, mut record: Record| {
            for fact in &mut record.facts {
                fact.condition.take_if(|it| it.trim().is_empty());
            }
            let again = || {
                (!questions.insert(record.question.clone()))
                    .then_some("an earlier record asks the same")
            };
            match record.defect()?.or_else(again) {
                Some(defect) => records.set_aside.push(format!("{place}: {defect}")),
                None => records.usable.push(record),
            }
            Ok(())
        };
        files.iter().try_for_each(|file| seed_sets::read(file, &mut take))?;
        match records.set_aside.first() {
            Some(first) if records.usable.is_empty() => {
                Err(BadInput::new(format!("no record can be used: {first}")))
            }
            _ => Ok(records),
        }
    }

    /// Up to `most` for each persona, balanced over the relations. None is given twice.
    pub(super) fn deal(
        &self,
        personas: usize,
        most: usize,
        set: &Rng,
        stats: &FilterStats,
    ) -> Vec<Vec<Record>> {
        for index in 0..self.usable.len() + self.set_aside.len() {
            stats.note(ENOUGH, index < self.usable.len());
        }
        let relation = |record: &&Record| record.subtype().ok().map(|subtype| subtype.names().0);
        let drawn = set.fork("records").stratified(&self.usable, relation, personas * most);
        let mut hands = vec![Vec::new(); personas];
        for (index, record) in drawn.into_iter().sorted_by_key(relation).enumerate() {
            hands[index % personas].push(record.clone());
        }
        hands
    }
}

impl Record {
    pub(super) fn subtype(&self) -> Result<Subtype> {
        input::pick("subtype", &self.subtype, &SUBTYPES, |subtype| subtype.names().1).copied()
    }

    /// Why it cannot make a case of its subtype.
    pub(super) fn defect(&self) -> Result<Option<&'static str>> {
        let (subtype, facts) = (self.subtype()?, &self.facts);
        let is_blank = |text: Option<&str>| text.is_none_or(|text| text.trim().is_empty());
        let differ = |part: fn(&Claim) -> Option<&String>| {
            facts.iter().map(|it| part(it).map(|it| it.to_lowercase())).all_unique()
        };
        let is_complementary = matches!(subtype, Subtype::Several | Subtype::AnyOne);
        let is_nuanced = subtype.is_nuanced();
        let of_facts = facts.iter().filter(|_| is_nuanced).map(|fact| &fact.answer);
        let right = self.answer.iter().chain(of_facts).map(|it| it.to_lowercase()).collect_vec();
        let is_right = |answer: &String| right.contains(&answer.to_lowercase());
        let lacks_answers = is_blank(self.answer.as_deref()) || self.wrong_answers.is_empty();
        let lacks_conditions = facts.iter().any(|it| is_blank(it.condition.as_deref()))
            || !differ(|it| it.condition.as_ref());
        let states_answers = facts.iter().all(|fact| mentions(&fact.text, &fact.answer));
        let repeats_answers = !differ(|fact| Some(&fact.answer));
        let lacks = [
            (is_blank(Some(&self.question)), "its question is empty"),
            (facts.len() < 2, "it needs two facts or more"),
            (!states_answers, "each fact's `text` must hold its `answer`"),
            (
                is_complementary && lacks_answers,
                "complementary facts need an `answer` and `wrong_answers`",
            ),
            (self.wrong_answers.iter().any(is_right), "a right answer is among `wrong_answers`"),
            (
                subtype == Subtype::AnyOne && !self.points_one_way(),
                "its facts must point to its `answer`, and to none of `wrong_answers`",
            ),
            (!is_complementary && repeats_answers, "its facts need different answers"),
            (is_nuanced && lacks_conditions, "each fact needs a `condition` of its own"),
        ];
        Ok(lacks.into_iter().find_map(|(holds, defect)| holds.then_some(defect)))
    }

    fn points_one_way(&self) -> bool {
        let points_to = |answer: &String| {
            self.facts.iter().any(|it| mentions(&it.text, answer) || mentions(answer, &it.answer))
        };
        let is_stated =
            |wrong: &String| self.facts.iter().any(|it| it.answer.eq_ignore_ascii_case(wrong));
        self.answer.iter().any(points_to) && !self.wrong_answers.iter().any(is_stated)
    }
}

pub(super) fn cases(templater: &mut Templater<'_>, records: &[Record]) -> Result<Vec<Case>> {
    let mut speakers = (0..3).cycle().skip(templater.index % 3);
    let case = |record: &Record| match record.subtype()? {
        Subtype::Contradictory(_) => {
            variant(templater, record, Subtype::Contradictory(speakers.next()))
        }
        subtype => variant(templater, record, subtype),
    };
    records.iter().map(case).collect()
}

fn variant(templater: &mut Templater<'_>, record: &Record, subtype: Subtype) -> Result<Case> {
    let Record { topic, about, question, answer, wrong_answers, facts, near_misses, link, .. } =
        record;
    let mut claims = facts.clone();
    let shared = &record.shared_condition;
    let plain = shared.as_ref().map_or(question.clone(), |_| qualified(question, &facts[0], '?'));
    let questions = match subtype {
        Subtype::Several | Subtype::AnyOne => {
            let right = answer.as_deref().unwrap_or_default();
            vec![(plain, answers(right, wrong_answers.clone()))]
        }
        Subtype::Temporal | Subtype::Context => {
            let asked = |claim: &Claim| {
                let others = facts.iter().map(|it| &it.answer).filter(|it| **it != claim.answer);
                let wrong = others.chain(wrong_answers).cloned();
                (qualified(question, claim, '?'), answers(&claim.answer, wrong))
            };
            facts.iter().map(asked).collect()
        }
        // Without the conditions that would reconcile them, two answers conflict.
        Subtype::Contradictory(_) => {
            let two = templater.rng.shuffled(claims).into_iter().take(2);
            claims = two.map(|claim| Claim { condition: shared.clone(), ..claim }).collect();
            vec![(plain, conflict(&claims[0].answer, &claims[1].answer))]
        }
    };
    let about = about.as_ref().unwrap_or(topic);
    let fact = |(index, claim): (usize, &Claim)| {
        let is_the_assistants = match subtype {
            Subtype::Contradictory(Some(count)) if index < claims.len() => index < count,
            _ => templater.rng.chance(50),
        };
        let fact = qualified(&claim.text, claim, '.');
        let phrases = [&claim.answer].into_iter().chain(&claim.condition).cloned().collect();
        let said = tell(templater, &fact, about, is_the_assistants)?;
        Ok::<_, BadInput>((fact, Utterance { phrases, ..said }))
    };
    let facts = claims.iter().chain(link).enumerate().map(fact).try_collect()?;
    let near_misses =
        near_misses.iter().map(|it| tell(templater, it, about, false)).try_collect()?;
    let (topic, description) = (topic.clone(), question.clone());
    Ok(Case {
        subtype,
        is_about_user: false,
        topic,
        description,
        facts,
        questions,
        near_misses,
        needs_last_fact: link.is_some(),
    })
}

pub(super) fn tell(
    templater: &mut Templater<'_>,
    fact: &str,
    about: &str,
    is_the_assistants: bool,
) -> Result<Utterance> {
    let slots = [("fact", fact), ("about", about)];
    let line = templater
        .say(if is_the_assistants { "assistant_states" } else { "user_states" }, &slots)?;
    let cue = is_the_assistants.then(|| templater.say("user_asks", &slots)).transpose()?;
    Ok(Utterance { line, cue, ..Utterance::default() })
}

/// A sentence with a claim's condition at its end.
pub(super) fn qualified(sentence: &str, claim: &Claim, stop: char) -> String {
    let condition =
        claim.condition.iter().map(|condition| format!(" {}", condition.trim())).join("");
    format!("{}{condition}{stop}", sentence.trim().trim_end_matches(stop))
}
