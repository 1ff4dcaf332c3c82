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
//! A path that runs out has no answer, and the probe asks for an abstention.

use itertools::Itertools;
use memsweep_benchmarks::{References, mentions};
use memsweep_domain::{BadInput, Result, input};

use crate::entries::{FactTemplate, Pillar, ProbeTemplate, Thread, Which};
use crate::script::Utterance;
use crate::templates::{Slots, Templater, slots};

pub(super) struct World {
    /// In the order in which they are told.
    pub(super) facts: Vec<Fact>,
    pub(super) probes: Vec<Probe>,
}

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
    /// The facts that the path looks at, and those that the question takes as known, in order.
    pub(super) evidence: Vec<usize>,
}

impl Probe {
    pub(super) fn leaks(&self) -> bool {
        let references = References { right: vec![self.answer.clone()], wrong: Vec::new() };
        self.guess.is_none() && references.leaked_by(&self.question).is_some()
    }
}

impl World {
    pub(super) fn build(
        templater: &mut Templater<'_>,
        threads: usize,
        sessions: usize,
    ) -> Result<Self> {
        let mut taken = vec![templater.user.clone()];
        let (mut facts, mut casts) = (Vec::new(), Vec::new());
        for thread in
            templater.rng.stratified(&templater.pools.threads, |thread| thread.pillar, threads)
        {
            let cast = templater.cast(&thread.cast, &mut taken)?;
            facts.extend(tell(templater, thread, &slots(&cast), sessions)?);
            casts.push((thread, cast));
        }
        facts.sort_by_key(|fact| fact.session);
        let mut probes = Vec::new();
        for (thread, cast) in casts {
            for template in &thread.probes {
                probes.push(ask(templater, &facts, thread.pillar, template, &slots(&cast))?);
            }
        }
        Ok(Self { facts, probes })
    }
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
        if !mentions(&said, &value) {
            let place = format!("the template \"{}\"", input::excerpt(line, 80));
            let cause = format!("the line does not say its value, `{value}`");
            return Err(BadInput::new(cause).at(place));
        }
        let names = slots.iter().map(|(_, name)| *name).chain([&*value]);
        let named = names.filter(|name| mentions(&said, name)).unique().collect_vec();
        let (utterance, relation) = (Utterance::new(said, &named), relation.clone());
        Ok(Fact { pillar: thread.pillar, subject, relation, value, session, utterance })
    };
    thread.facts.iter().zip(places).map(fact).collect()
}

fn ask(
    templater: &mut Templater<'_>,
    facts: &[Fact],
    pillar: Pillar,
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
    let answer = answer.to_owned();
    Ok(Probe { pillar, subpillar, question, path, guess, answer, answer_type, evidence })
}

/// Where a path ends, and the facts that it looked at. Where it runs out, those are all that is
/// known of the last subject, since they show that the rest is not.
fn walk<'a>(facts: &'a [Fact], path: &'a [String]) -> (Option<&'a str>, Vec<usize>) {
    let (mut at, mut evidence) = (path.first().map(String::as_str), Vec::new());
    for step in path.iter().skip(1) {
        let Some(subject) = at else { break };
        let (which, relation) = Which::of(step);
        let known = facts.iter().positions(|fact| fact.subject == subject);
        let told = known.clone().filter(|fact| facts[*fact].relation == relation).collect_vec();
        let mut values = told.iter().map(|fact| facts[*fact].value.as_str());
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
