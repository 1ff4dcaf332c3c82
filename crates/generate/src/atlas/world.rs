//! Building a world from threads, and finding each probe's answer in it.
//!
//! A path is a subject and then steps. Each step looks at the facts with that subject and one
//! relation, in the order in which they were told, and takes one's value as the next subject:
//!
//! | Step | Takes |
//! |---|---|
//! | `hosted_on` | The latest, which supersedes the others |
//! | `first hosted_on` | The earliest |
//! | `previous hosted_on` | The one before the latest |
//! | `usual hosted_on` | The most frequent, if there is no tie |
//!
//! A fact with the relation `not hosted_on` takes its value back, as if that had never been told.
//! A path that runs out has no answer, and the probe asks for an abstention.

use itertools::Itertools;
use memsweep_benchmarks::{References, mentions};
use memsweep_domain::{BadInput, Result, input};

use crate::entries::{FactTemplate, Pillar, ProbeTemplate, Thread, Which, withdrawn};
use crate::script::Utterance;
use crate::templates::{Slots, Templater, slots};

pub(super) struct World<'a> {
    /// In the order in which they are told.
    pub(super) facts: Vec<Fact>,
    pub(super) probes: Vec<Probe>,
    /// Each with its session.
    pub(super) near_misses: Vec<(usize, Utterance)>,
    threads: Vec<(&'a Thread, Cast<'a>)>,
}

/// Each slot with its value.
type Cast<'a> = Vec<(&'a str, String)>;

pub(super) struct Fact {
    pub(super) pillar: Pillar,
    pub(super) subject: String,
    pub(super) relation: String,
    pub(super) value: String,
    pub(super) session: usize,
    pub(super) utterance: Utterance,
}

pub(super) struct Probe {
    pub(super) pillar: Pillar,
    pub(super) subpillar: String,
    pub(super) question: String,
    pub(super) path: Vec<String>,
    pub(super) guess: Option<String>,
    pub(super) answer: String,
    pub(super) answer_type: &'static str,
    /// The thread's other values from the answer's list.
    pub(super) incorrect_answers: Vec<String>,
    /// The facts that the path looks at, and those that the question takes as known, in order.
    pub(super) evidence: Vec<usize>,
}

impl Probe {
    pub(super) fn leaks(&self) -> bool {
        let references = References { right: vec![self.answer.clone()], wrong: Vec::new() };
        self.guess.is_none() && references.leaked_by(&self.question).is_some()
    }
}

impl<'a> World<'a> {
    pub(super) fn build(
        templater: &mut Templater<'a>,
        count: usize,
        sessions: usize,
    ) -> Result<Self> {
        let mut taken = vec![templater.user.clone()];
        let (mut facts, mut near_misses, mut threads) = (Vec::new(), Vec::new(), Vec::new());
        for thread in templater.rng.stratified(&templater.pools.threads, |it| it.pillar, count) {
            let cast = templater.cast(&thread.cast, &mut taken)?;
            facts.extend(tell(templater, thread, &slots(&cast), sessions)?);
            for line in &thread.near_misses {
                near_misses
                    .push((templater.rng.below(sessions), near_miss(templater, line, &cast)?));
            }
            threads.push((thread, cast));
        }
        facts.sort_by_key(|fact| fact.session);
        let mut probes = Vec::new();
        for (thread, cast) in &threads {
            for template in &thread.probes {
                probes.push(ask(templater, &facts, thread, template, &slots(cast))?);
            }
        }
        Ok(Self { facts, probes, near_misses, threads })
    }

    /// One more, from any thread.
    pub(super) fn near_miss(&self, templater: &mut Templater<'_>) -> Result<Option<Utterance>> {
        let Some((thread, cast)) = templater.rng.pick(&self.threads) else { return Ok(None) };
        let line = templater.rng.pick(&thread.near_misses);
        line.map(|line| near_miss(templater, line, cast)).transpose()
    }
}

fn near_miss(templater: &mut Templater<'_>, line: &str, cast: &Cast<'_>) -> Result<Utterance> {
    Ok(Utterance::new(templater.fill(line, &slots(cast))?, &[]))
}

/// A thread's facts, each in a later session than the last.
fn tell(
    templater: &mut Templater<'_>,
    thread: &Thread,
    slots: &Slots<'_>,
    sessions: usize,
) -> Result<Vec<Fact>> {
    if thread.facts.len() > sessions {
        let cause = format!("a thread has more facts than a world's {sessions} sessions");
        return Err(BadInput::new(cause).at("the pools"));
    }
    let places = templater.rng.shuffled(0..sessions).into_iter().take(thread.facts.len()).sorted();
    let fact = |(FactTemplate(subject, relation, value, line), session): (&FactTemplate, usize)| {
        let (subject, value) = (templater.fill(subject, slots)?, templater.fill(value, slots)?);
        let said = templater.fill(line, slots)?;
        if !mentions(&said, &value) && withdrawn(relation).is_none() {
            let place = format!("the template \"{}\"", input::excerpt(line, 80));
            let cause = format!("the line does not say its value, `{value}`");
            return Err(BadInput::new(cause).at(place));
        }
        let names = slots.iter().map(|(_, name)| *name).chain([&*value]);
        let named = names.filter(|name| mentions(&said, name)).unique().collect_vec();
        let is_quoted = thread.probes.iter().any(|it| it.verbatim) && said.contains(&value);
        let quote = is_quoted.then(|| value.clone());
        let utterance = Utterance { quote, ..Utterance::new(said, &named) };
        let relation = relation.clone();
        Ok(Fact { pillar: thread.pillar, subject, relation, value, session, utterance })
    };
    thread.facts.iter().zip(places).map(fact).collect()
}

fn ask(
    templater: &mut Templater<'_>,
    facts: &[Fact],
    &Thread { pillar, ref cast, .. }: &Thread,
    template: &ProbeTemplate,
    slots: &Slots<'_>,
) -> Result<Probe> {
    let guess = templater.rng.pick(&template.guesses);
    let guess = guess.map(|guess| templater.fill(guess, slots)).transpose()?;
    let slots =
        slots.iter().copied().chain(guess.as_deref().map(|guess| ("guess", guess))).collect_vec();
    let path: Vec<_> =
        template.path.iter().map(|step| templater.fill(step, &slots)).try_collect()?;
    let (found, walked) = walk(facts, &path);
    // Otherwise a misspelt relation would quietly make "Unknown" the right answer.
    if found.is_none() && pillar != Pillar::KnowledgeBoundaries {
        let error = BadInput::new(format!("its path, {}, leads to no fact", path.join(" > ")));
        return Err(error.at(format!("the probe \"{}\"", input::excerpt(&template.question, 80))));
    }
    let (answer, answer_type) = match (found, &guess) {
        (None, _) => ("Unknown", "abstain"),
        (Some(found), Some(guess)) => (if found == guess { "Yes" } else { "No" }, "boolean"),
        (Some(found), None) => (found, if template.verbatim { "verbatim" } else { "short_answer" }),
    };
    let (subpillar, question) =
        (template.subpillar.clone(), templater.fill(&template.question, &slots)?);
    // "What comes after I lock up?" rests on the fact that locking up is the first step.
    let presumed = facts.iter().positions(|fact| mentions(&question, &fact.value));
    let evidence = walked.into_iter().chain(presumed).sorted().dedup().collect();
    let list = slots.iter().find(|(_, it)| *it == answer).and_then(|(slot, _)| cast.get(*slot));
    let rivals = slots
        .iter()
        .filter(|(slot, it)| list.is_some() && cast.get(*slot) == list && *it != answer);
    let incorrect_answers = rivals.map(|(_, value)| (*value).to_owned()).collect();
    let answer = answer.to_owned();
    Ok(Probe {
        pillar,
        subpillar,
        question,
        path,
        guess,
        answer,
        answer_type,
        incorrect_answers,
        evidence,
    })
}

/// Where a path ends, and the facts that it looked at. Where it runs out, those are all that is
/// known of the last subject, since they show that the rest is not.
fn walk<'a>(facts: &'a [Fact], path: &'a [String]) -> (Option<&'a str>, Vec<usize>) {
    let (mut at, mut evidence) = (path.first().map(String::as_str), Vec::new());
    for step in path.iter().skip(1) {
        let Some(subject) = at else { break };
        let (which, relation) = Which::of(step);
        let known = facts.iter().positions(|fact| fact.subject == subject);
        let (mut told, mut standing) = (Vec::new(), Vec::new());
        for (index, fact) in known.clone().map(|index| (index, &facts[index])) {
            match withdrawn(&fact.relation) {
                None if fact.relation == relation => standing.push(fact.value.as_str()),
                Some(of) if of == relation => standing.retain(|value| *value != fact.value),
                _ => continue,
            }
            told.push(index);
        }
        let mut values = standing.into_iter();
        at = match which {
            Which::Latest => values.next_back(),
            Which::First => values.next(),
            Which::Previous => values.nth_back(1),
            Which::Usual => {
                let commonest = values.counts().into_iter().max_set_by_key(|(_, times)| *times);
                commonest.into_iter().exactly_one().ok().map(|(value, _)| value)
            }
        };
        evidence.extend(if at.is_some() { told } else { known.collect() });
    }
    (at.filter(|_| path.len() > 1), evidence)
}
