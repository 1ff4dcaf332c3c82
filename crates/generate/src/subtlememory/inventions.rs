//! Records about things that do not exist, for a set that was given none. No model can know their answers.
//!
//! An invention with times or contexts serves every relation, so its topic and wording tell none.

use itertools::{Itertools, chain};
use memsweep_benchmarks::mentions;
use memsweep_domain::{BadInput, Result};

use super::case::Subtype;
use super::records::{ENOUGH, qualified, tell};
use crate::entries::{Claim, Invention, Link, Record};
use crate::filter_stats::FilterStats;
use crate::script::Utterance;
use crate::templates::{Templater, slots};

/// For each record, how many others of its kind are near misses.
const SIBLINGS: usize = 2;

pub(super) fn records(
    templater: &mut Templater<'_>,
    count: usize,
    stats: &FilterStats,
) -> Result<Vec<Record>> {
    let (mut records, mut taken) = (Vec::new(), vec![templater.user.clone()]);
    let with_subtype = |it| Ok((it, Invention::subtype(it)?));
    let inventions =
        templater.pools.inventions.iter().map(with_subtype).collect::<Result<Vec<_>>>()?;
    for subtype in (templater.index..).take(count).map(Subtype::planned) {
        let serves = |(invention, own): &&(&Invention, Subtype)| {
            let is_derived =
                !subtype.is_nuanced() && (subtype != Subtype::Several || invention.link.is_some());
            *own == subtype || (own.is_nuanced() && is_derived)
        };
        let fitting = inventions.iter().filter(serves).collect_vec();
        let Some(&&(invention, own)) = templater.rng.pick(&fitting) else { continue };
        let is_linked = subtype.has_third_fact(&mut templater.rng);
        let mut draw = || {
            let mut record = invention.draw(templater, is_linked, &mut taken)?;
            if own.is_nuanced() {
                record.facts = templater.rng.shuffled(record.facts);
                record.recast(subtype);
            }
            Ok::<_, BadInput>(record)
        };
        let mut record = draw()?;
        // They stand in the same relation, so that counting how often a value is said tells nothing.
        for _ in 0..SIBLINGS {
            let Record { facts, link, .. } = draw()?;
            record.add_near_misses(if own.is_nuanced() { facts } else { Vec::new() });
            record.near_misses.extend(link.as_ref().map(sentence));
        }
        if stats.note(ENOUGH, record.defect()?.is_none()) {
            records.push(record);
        }
    }
    Ok(records)
}

/// A fact about something new, unless a name that it drew is among the `known` facts.
pub(super) fn near_miss(templater: &mut Templater<'_>, known: &str) -> Result<Option<Utterance>> {
    let Some(invention) = templater.rng.pick(&templater.pools.inventions) else { return Ok(None) };
    let mut names = Vec::new();
    let Record { about, topic, facts, .. } = invention.draw(templater, false, &mut names)?;
    let is_new = !names.is_empty() && !names.iter().any(|name| known.contains(name));
    let (claim, is_the_assistants) = (templater.rng.pick(&facts), templater.rng.chance(50));
    let told =
        |claim| tell(templater, &sentence(claim), &about.unwrap_or(topic), is_the_assistants);
    claim.filter(|_| is_new).map(told).transpose()
}

impl Invention {
    fn subtype(&self) -> Result<Subtype> {
        self.record.subtype().map_err(|error| error.at("the pools"))
    }

    /// Its record, with the gaps filled. Only names have to be new: years and figures may come again.
    fn draw(
        &self,
        templater: &mut Templater<'_>,
        is_linked: bool,
        taken: &mut Vec<String>,
    ) -> Result<Record> {
        let cast = templater.cast(&self.cast, &mut taken.clone())?;
        let mut record = self.record.clone();
        if let Some(Link { text, answer, question }) = self.link.as_ref().filter(|_| is_linked) {
            record.link =
                Some(Claim { text: text.clone(), answer: answer.clone(), condition: None });
            record.question.clone_from(question);
        }
        let Record { about, question, answer, wrong_answers, facts, near_misses, link, .. } =
            &mut record;
        let claims = chain(facts, link);
        let of_claims =
            claims.flat_map(|it| chain([&mut it.text, &mut it.answer], &mut it.condition));
        for text in chain!(about, [question], answer, wrong_answers, near_misses, of_claims) {
            *text = templater.fill(text, &slots(&cast))?;
        }
        let is_name = |it: &String| {
            mentions(&record.question, it) || record.about.iter().any(|about| mentions(about, it))
        };
        taken.extend(cast.into_iter().map(|(_, value)| value).filter(is_name));
        Ok(record)
    }
}

impl Record {
    /// Keeps two facts, and gives the second the condition and the answer that the subtype needs.
    fn recast(&mut self, subtype: Subtype) {
        let spare = self.facts.split_off(self.facts.len().min(2));
        self.subtype = subtype.names().1.to_owned();
        if let ([first, second], false) = (&mut self.facts[..], subtype.is_nuanced()) {
            second.condition.clone_from(&first.condition);
            self.shared_condition.clone_from(&first.condition);
            if !matches!(subtype, Subtype::Contradictory(_)) {
                second.text = second.text.replace(&second.answer, &first.answer);
                self.wrong_answers
                    .push(std::mem::replace(&mut second.answer, first.answer.clone()));
                self.answer = Some(first.answer.clone());
            }
        }
        self.add_near_misses(spare);
    }

    /// Their answers go first among the wrong ones, since the history does say them.
    fn add_near_misses(&mut self, claims: Vec<Claim>) {
        for claim in claims {
            self.near_misses.push(sentence(&claim));
            if !self.facts.iter().any(|fact| mentions(&fact.answer, &claim.answer)) {
                self.wrong_answers.insert(0, claim.answer);
            }
        }
    }
}

fn sentence(claim: &Claim) -> String {
    qualified(&claim.text, claim, '.')
}
