//! Cases that are not about the user. Each is made of one record: a user's own, or an invented one.

use std::path::Path;

use itertools::{Itertools, chain};
use memsweep_benchmarks::{mentions, read_records};
use memsweep_domain::{BadInput, Result, input};
use serde::Serialize;

use super::case::{Case, Subtype, answers, conflict};
use crate::entries::{Claim, Invention, Record, digest};
use crate::filter_stats::{Filter, FilterStats, Stage};
use crate::rng::Rng;
use crate::script::Utterance;
use crate::templates::{Slots, Templater, slots};

const ENOUGH: Filter = Filter(Stage::Seeds, "a record has enough for its relation");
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
    /// Reads a JSON array of records, or one on each line.
    pub fn read(file: &Path) -> Result<Self> {
        let mut records = Self { usable: Vec::new(), set_aside: Vec::new() };
        let mut questions = std::collections::HashSet::new();
        read_records(file, |place, record: Record| {
            let again = || {
                (!questions.insert(record.question.clone()))
                    .then_some("an earlier record asks the same")
            };
            match record.defect()?.or_else(again) {
                Some(defect) => records.set_aside.push(format!("{place}: {defect}")),
                None => records.usable.push(record),
            }
            Ok(())
        })?;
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
    fn subtype(&self) -> Result<Subtype> {
        input::pick("subtype", &self.subtype, &SUBTYPES, |subtype| subtype.names().1).copied()
    }

    /// Why it cannot make a case of its subtype.
    fn defect(&self) -> Result<Option<&'static str>> {
        let (subtype, facts) = (self.subtype()?, &self.facts);
        let is_blank = |text: Option<&str>| text.is_none_or(|text| text.trim().is_empty());
        let differ = |part: fn(&Claim) -> Option<&String>| {
            facts.iter().map(|it| part(it).map(|it| it.to_lowercase())).all_unique()
        };
        let is_complementary = matches!(subtype, Subtype::Several | Subtype::AnyOne);
        let is_nuanced = matches!(subtype, Subtype::Temporal | Subtype::Context);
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

    /// Without its conditions, a record of contexts is a conflict, or with one answer throughout an
    /// agreement. One question so serves all three, and does not tell which it is.
    fn can_be(&self, subtype: Subtype) -> bool {
        let is_derived = matches!(subtype, Subtype::AnyOne | Subtype::Contradictory(_));
        self.subtype().is_ok_and(|own| own == subtype || (own == Subtype::Context && is_derived))
    }

    fn recast(mut self, subtype: Subtype) -> Self {
        if let (Ok(Subtype::Context), Subtype::AnyOne, [first, others @ ..]) =
            (self.subtype(), subtype, &mut self.facts[..])
        {
            first.condition = None;
            for Claim { text, answer, condition } in others {
                (*text, *condition) = (text.replace(&*answer, &first.answer), None);
                self.wrong_answers.push(std::mem::replace(answer, first.answer.clone()));
            }
            self.answer = Some(first.answer.clone());
        }
        Self { subtype: subtype.names().1.to_owned(), ..self }
    }

    fn filled(&self, templater: &mut Templater<'_>, slots: &Slots<'_>) -> Result<Self> {
        let mut record = self.clone();
        let Self { about, question, answer, wrong_answers, facts, .. } = &mut record;
        let of_facts = facts
            .iter_mut()
            .flat_map(|it| chain([&mut it.text, &mut it.answer], &mut it.condition));
        for text in chain!(about, [question], answer, wrong_answers, of_facts) {
            *text = templater.fill(text, slots)?;
        }
        Ok(record)
    }
}

/// Records for a persona of a set that was given none. No model can know their answers.
pub(super) fn invent(
    templater: &mut Templater<'_>,
    count: usize,
    stats: &FilterStats,
) -> Result<Vec<Record>> {
    let (mut records, mut taken) = (Vec::new(), vec![templater.user.clone()]);
    let inventions = &templater.pools.inventions;
    // One with a misspelt subtype would otherwise never be drawn.
    for Invention { record, .. } in inventions {
        record.subtype().map_err(|error| error.at("the pools"))?;
    }
    for subtype in (templater.index..).take(count).map(Subtype::planned) {
        let fitting = inventions.iter().filter(|it| it.record.can_be(subtype)).collect_vec();
        let Some(Invention { cast, record }) = templater.rng.pick(&fitting) else { continue };
        // Only names have to be a record's own. Years and figures may come again.
        let cast = templater.cast(cast, &mut taken.clone())?;
        let record = record.filled(templater, &slots(&cast))?.recast(subtype);

        let is_name =
            |it: &String| it.starts_with(char::is_uppercase) || mentions(&record.question, it);
        taken.extend(cast.into_iter().map(|(_, value)| value).filter(is_name));
        if stats.note(ENOUGH, record.defect().map_err(|error| error.at("the pools"))?.is_none()) {
            records.push(record);
        }
    }
    Ok(records)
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
    let Record { topic, about, question, answer, wrong_answers, facts, .. } = record;
    let mut claims = facts.clone();
    let questions = match subtype {
        Subtype::Several | Subtype::AnyOne => {
            let right = answer.as_deref().unwrap_or_default();
            vec![(question.clone(), answers(right, wrong_answers.clone()))]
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
            claims = two.map(|claim| Claim { condition: None, ..claim }).collect();
            vec![(question.clone(), conflict(&claims[0].answer, &claims[1].answer))]
        }
    };
    let fact = |(index, claim): (usize, &Claim)| {
        let is_the_assistants = match subtype {
            Subtype::Contradictory(Some(claims)) => index < claims,
            _ => templater.rng.chance(50),
        };
        let fact = qualified(&claim.text, claim, '.');
        let slots = [("fact", &*fact), ("about", about.as_ref().unwrap_or(topic))];
        let line = templater
            .say(if is_the_assistants { "assistant_states" } else { "user_states" }, &slots)?;
        let cue = is_the_assistants.then(|| templater.say("user_asks", &slots)).transpose()?;
        let phrases = [&claim.answer].into_iter().chain(&claim.condition).cloned().collect();
        Ok::<_, BadInput>((fact, Utterance { line, phrases, cue }))
    };
    let facts = claims.iter().enumerate().map(fact).try_collect()?;
    let (topic, description) = (topic.clone(), question.clone());
    Ok(Case { subtype, is_about_user: false, topic, description, facts, questions })
}

/// A sentence with a claim's condition at its end.
fn qualified(sentence: &str, claim: &Claim, stop: char) -> String {
    let condition =
        claim.condition.iter().map(|condition| format!(" {}", condition.trim())).join("");
    format!("{}{condition}{stop}", sentence.trim().trim_end_matches(stop))
}
