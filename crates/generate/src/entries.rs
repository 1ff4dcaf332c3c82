//! The entries of a pools file, each with the checks that serde cannot make.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use memsweep_benchmarks::mentions;
use memsweep_domain::Key;
use serde::{Deserialize, Serialize, Serializer};

/// The one measure that is not in cents.
pub(crate) const STEPS: &str = "daily_steps";
/// How many of a habit's options a case uses.
pub(crate) const OPTIONS: usize = 4;

/// A persona's manner of writing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Voice {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) lists: Frames,
}

/// Templates around `{turn}`, for each kind of turn.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Frames {
    pub(crate) asking: Vec<String>,
    pub(crate) following: Vec<String>,
    pub(crate) telling: Vec<String>,
}

impl Voice {
    pub(crate) fn fault(&self) -> Option<String> {
        let Frames { asking, following, telling } = &self.lists;
        let frame = chain!(asking, following, telling).find(|frame| !frame.contains("{turn}"))?;
        Some(format!("`{frame}` leaves out `{{turn}}`"))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Expense {
    pub(crate) name: String,
    pub(crate) per_week: u8,
    /// The least and the most, each time.
    pub(crate) dollars: [u16; 2],
}

impl Expense {
    pub(crate) fn fault(&self) -> Option<String> {
        let [least, most] = self.dollars;
        if ["food", STEPS].contains(&&*slug(&self.name)) {
            return Some(format!("an expense cannot be called `{}`", self.name));
        }
        let is_fine = (1..=most).contains(&least) && (1..=35).contains(&self.per_week);
        (!is_fine).then(|| {
            "`per_week` is 1 to 35, and `dollars` the least and the most, above 0".to_owned()
        })
    }
}

/// Something to have tastes in, such as films.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Interest {
    pub(crate) name: String,
    pub(crate) question: String,
    pub(crate) tastes: Vec<Taste>,
}

impl Interest {
    pub(crate) fn fault(&self) -> Option<String> {
        // Criteria repeat the wording, so nothing in it may be left to chance.
        let is_fixed =
            |it: &Taste| it.wording.contains("{item}") && it.wording.matches('{').count() == 1;
        if !self.tastes.iter().all(is_fixed) {
            return Some("a taste's `wording` has `{item}`, and no other gap".to_owned());
        }
        find_duplicate(&self.tastes, |taste| &taste.name).map(|(_, cause)| cause)
    }
}

/// One side of an interest, such as directors.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Taste {
    pub(crate) name: String,
    pub(crate) list: String,
    /// How an item is spoken of, as in "films by {item}".
    pub(crate) wording: String,
    pub(crate) question: String,
}

/// A kind of document that is drafted over several sessions.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Document {
    pub(crate) name: String,
    pub(crate) titles: String,
    pub(crate) fields: Vec<Field>,
}

impl Document {
    pub(crate) fn fault(&self) -> Option<String> {
        if self.fields.iter().any(|field| slug(&field.name) == "title") {
            return Some("a field cannot be called `title`, which every document has".to_owned());
        }
        find_duplicate(&self.fields, |field| &field.name).map(|(_, cause)| cause)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) list: String,
    /// Whether it holds several, which are added and removed. Otherwise its one value is replaced.
    #[serde(default)]
    pub(crate) many: bool,
}

/// A little story: facts in the order in which they are told, and what can then be asked.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Thread {
    pub(crate) pillar: Pillar,
    /// For each slot, the list that it is drawn from. No two slots of a world get the same value.
    pub(crate) cast: BTreeMap<String, String>,
    pub(crate) facts: Vec<FactTemplate>,
    pub(crate) probes: Vec<ProbeTemplate>,
    /// Lines on the same topic that change no answer.
    #[serde(default)]
    pub(crate) near_misses: Vec<String>,
}

impl Thread {
    /// A step that no fact could match would quietly make "Unknown" the right answer.
    pub(crate) fn fault(&self) -> Option<String> {
        for (index, FactTemplate(subject, relation, value, _)) in self.facts.iter().enumerate() {
            let Some(relation) = withdrawn(relation) else { continue };
            let mut earlier = self.facts[..index].iter();
            if !earlier.any(|it| (&it.0, &*it.1, &it.2) == (subject, relation, value)) {
                return Some(format!("`not {relation}` matches no earlier fact of its thread"));
            }
        }
        let of_facts = self.facts.iter().map(|it| withdrawn(&it.1).unwrap_or(&it.1));
        let steps = self.probes.iter().flat_map(|probe| probe.path.iter().skip(1));
        let mut relations = of_facts.chain(steps.map(|step| Which::of(step).1));
        let relation = relations.find(|relation| relation.contains(char::is_whitespace))?;
        Some(format!(
            "`{relation}` is not one word. A step is a relation, perhaps after `first`, `previous` or `usual`"
        ))
    }
}

/// For `not hosted_on`, the relation whose value it takes back.
pub(crate) fn withdrawn(relation: &str) -> Option<&str> {
    relation.strip_prefix("not ")
}

/// Subject, relation, value, and the line that says so.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FactTemplate(pub String, pub String, pub String, pub String);

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ProbeTemplate {
    pub(crate) subpillar: String,
    pub(crate) question: String,
    /// A subject, then the relations to follow from it.
    pub(crate) path: Vec<String>,
    /// If there are any, one becomes `{guess}`, and the answer is whether the path leads to it.
    #[serde(default)]
    pub(crate) guesses: Vec<String>,
    #[serde(default)]
    pub(crate) verbatim: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pillar {
    WorldModeling,
    DeclarativeReasoning,
    TemporalEpisodic,
    PreferenceLearning,
    KnowledgeBoundaries,
    ProceduralKnowledge,
}

/// Of a relation's values.
pub(crate) enum Which {
    Latest,
    First,
    Previous,
    Usual,
}

impl Which {
    /// Reads a step, and gives its relation too.
    pub(crate) fn of(step: &str) -> (Self, &str) {
        match step.split_once(' ') {
            Some(("first", relation)) => (Self::First, relation),
            Some(("previous", relation)) => (Self::Previous, relation),
            Some(("usual", relation)) => (Self::Usual, relation),
            _ => (Self::Latest, step),
        }
    }
}

/// Something that people do in different ways.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Habit {
    pub(crate) topic: String,
    /// Follows "for", as in "taking notes".
    pub(crate) activity: String,
    /// The same in other words, for questions.
    pub(crate) asked: Option<String>,
    /// Each follows "I go with".
    pub(crate) options: Vec<String>,
}

impl Habit {
    pub(crate) fn fault(&self) -> Option<String> {
        let any_overlap = self.options.iter().array_combinations().any(|[a, b]| overlap(a, b));
        (self.options.len() < OPTIONS || any_overlap).then(|| {
            format!("a habit needs {OPTIONS} options or more, none of which holds another")
        })
    }
}

/// As a fact puts it, and in the other words of a question.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Situation(pub(crate) String, pub(crate) String);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a record, as an object")]
pub(crate) struct Record {
    pub(crate) subtype: String,
    pub(crate) topic: String,
    /// What the user would ask the assistant about, as in "the Velmar footbridge".
    pub(crate) about: Option<String>,
    pub(crate) question: String,
    /// For complementary facts. The others have their own.
    pub(crate) answer: Option<String>,
    #[serde(default)]
    pub(crate) wrong_answers: Vec<String>,
    pub(crate) facts: Vec<Claim>,
    /// Sentences on the same topic that change no answer.
    #[serde(default)]
    pub(crate) near_misses: Vec<String>,
    /// The fact through which its question names what it is about. Only inventions have one.
    #[serde(skip)]
    pub(crate) link: Option<Claim>,
    /// What its question and all its facts hold under. Likewise.
    #[serde(skip)]
    pub(crate) shared_condition: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a fact, as an object")]
pub(crate) struct Claim {
    /// A sentence with no condition in it.
    pub(crate) text: String,
    /// The words of the text that matter.
    pub(crate) answer: String,
    /// When or where it holds. It is put at the end of the text, and of the question.
    pub(crate) condition: Option<String>,
}

/// A record with gaps, about things that do not exist.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Invention {
    pub(crate) cast: BTreeMap<String, String>,
    pub(crate) record: Record,
    pub(crate) link: Option<Link>,
}

/// A way to ask a record's question without naming its subject.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Link {
    /// A sentence that ties the subject to something else.
    pub(crate) text: String,
    /// The subject, as the sentence names it.
    pub(crate) answer: String,
    pub(crate) question: String,
}

/// The first of some items whose name is blank, or would make the same id as an earlier one's.
pub(crate) fn find_duplicate<T>(
    items: &[T],
    name: impl Fn(&T) -> &String,
) -> Option<(usize, String)> {
    let mut ids = BTreeSet::new();
    let is_bad = |name: &&String| name.trim().is_empty() || !ids.insert(slug(name));
    let (index, name) = items.iter().map(name).find_position(is_bad)?;
    Some((index, format!("`{name}` is blank, or listed twice")))
}

/// Whether one value could be taken for the other.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    mentions(one, other) || mentions(other, one)
}

/// A name as ids have it.
pub(crate) fn slug(name: &str) -> String {
    name.to_lowercase().replace(' ', "_")
}

/// For `serialize_with`: a hash in place of something large, or private.
pub(crate) fn digest<S: Serializer>(
    value: &impl Serialize,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Key::of("digest", value).serialize(serializer)
}
